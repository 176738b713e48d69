"""A small language model over bytes, and the text that the benchmarks train it on."""

import functools
import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

# Python's manual, as Debian's python3.11-doc has its sources: 11 MB.
SOURCES = Path("/usr/share/doc/python3.11/html/_sources")
CONTEXT, HEAD_WIDTH, HELD_OUT_EVERY = 64, 64, 20


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.qkv, self.out = nn.Linear(width, 3 * width, False), nn.Linear(width, width, False)
        self.up, self.down = nn.Linear(width, 4 * width, False), nn.Linear(4 * width, width, False)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.norms[0](x)).unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norms[1](x))))


class ByteModel(nn.Module):  # type: ignore[misc]
    """GPT-2's blocks without biases. It has about 12 x depth x width^2 parameters."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(256, width), nn.Embedding(CONTEXT, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)), nn.LayerNorm(width))
        self.head = nn.Linear(width, 256, False)
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02)

    def forward(self, text: Tensor) -> Tensor:
        return self.head(self.blocks(self.tokens(text) + self.places.weight))


@functools.cache
def text(held_out: bool) -> Tensor:
    """Every twentieth file is held out."""
    files = sorted(SOURCES.rglob("*.rst.txt"))
    if not files:
        sys.exit("This needs Debian's package python3.11-doc.")
    chosen = [file for i, file in enumerate(files) if (i % HELD_OUT_EVERY == 0) == held_out]
    return torch.frombuffer(bytearray().join(map(Path.read_bytes, chosen)), dtype=torch.uint8)


def loss_at(model: nn.Module, data: Tensor, starts: Tensor) -> Tensor:
    """In nats a byte."""
    windows = data[starts[:, None] + torch.arange(CONTEXT + 1)].long()
    logits = model(windows[:, :-1])
    return functional.cross_entropy(logits.flatten(0, 1).float(), windows[:, 1:].flatten())


def loss(model: nn.Module, batch: int, random: torch.Generator | None = None) -> Tensor:
    data = text(False)
    return loss_at(model, data, torch.randint(len(data) - CONTEXT, (batch,), generator=random))


def held_out_loss(model: nn.Module, windows: int = 256) -> float:
    data = text(True)
    starts = torch.arange(windows) * ((len(data) - CONTEXT) // windows)
    return float(sum(loss_at(model, data, part) for part in starts.chunk(8)) / 8)
