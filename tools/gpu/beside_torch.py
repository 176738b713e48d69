"""Times encoding beside the same steps in PyTorch: on a GPU, or else on one thread of the CPU."""

import argparse
import json
import math
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial

import torch

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
BLOCK, KEPT, BITS, MANTISSA = 1024, 76, 10, 5
DCT_SIDE, DCT_KEPT = 64, 32
CHUNK, DENSITY = 4096, 0.1
BIT_VALUES = torch.tensor([1 << bit for bit in range(8)], dtype=torch.uint8, device=DEVICE)


def topk(x: torch.Tensor, chunk: int) -> tuple[torch.Tensor, ...]:
    """Stops before ordering the positions."""
    rows = x.view(-1, chunk)
    indices = rows.abs().topk(round(chunk / 100), sorted=False).indices
    return rows.gather(1, indices), indices.int()


def packed(bits: torch.Tensor) -> torch.Tensor:
    return (bits.view(torch.uint8).view(-1, 8) * BIT_VALUES).sum(1, dtype=torch.uint8)


def sign(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return x.abs().mean(), packed(x < 0)


def bitmap(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
    mask = x != 0
    return packed(mask), x[mask]


def fft(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Stops before ordering the positions and packing the bits, which favours PyTorch."""
    spectra = torch.fft.rfft(x.view(-1, BLOCK))
    indices = (spectra.real.square() + spectra.imag.square()).topk(KEPT, sorted=False).indices
    parts = torch.view_as_real(spectra.gather(1, indices)).flatten(1)
    magnitudes = parts.abs()
    scales = magnitudes.amax(1, keepdim=True)
    patterns = ((magnitudes / scales).view(torch.int32) + (1 << 22 - MANTISSA)) >> 23 - MANTISSA
    levels = (patterns - ((127 << MANTISSA) - 2 ** (BITS - 1) + 1)).clamp_(min=0)
    return scales, indices, levels.short() | (parts < 0).short() << BITS - 1


def dct_with_feedback(
    x: torch.Tensor, memory: torch.Tensor, basis: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """DeMo's steps 1 to 3 on a square matrix. Stops before coding the positions."""
    side = len(basis)
    memory.add_(x)
    chunks = memory.view(len(x) // side, side, -1, side).transpose(1, 2)
    spectra = (basis @ chunks @ basis.T).flatten(2)
    indices = spectra.abs().topk(DCT_KEPT, sorted=False).indices
    sent = spectra.gather(2, indices)
    kept = torch.zeros_like(spectra).scatter_(2, indices, sent).unflatten(2, (side, side))
    chunks.sub_(basis.T @ kept @ basis)
    return sent, indices


def peers_for(side: int) -> dict[str, Callable[[], object]]:
    """On values like those of `gradtwin bench`, which are a square matrix too."""
    x = 1e-3 * torch.distributions.StudentT(torch.tensor(3.0, device=DEVICE)).sample((side, side))
    places = torch.arange(DCT_SIDE, device=DEVICE)
    basis = torch.cos(torch.pi * places[:, None] * (places + 0.5) / DCT_SIDE)
    basis /= basis.norm(dim=1, keepdim=True)
    return {
        "fp16": x.half,
        "topk:keep=1%": partial(topk, x, x.numel()),
        f"topk:keep=1%,chunk={CHUNK}": partial(topk, x, CHUNK),
        "bitmap": partial(bitmap, x * (torch.rand_like(x) < DENSITY)),
        "sign": partial(sign, x),
        f"fft:keep=15%,bits={BITS}": partial(fft, x),
        "dct": partial(dct_with_feedback, x, torch.zeros_like(x), basis),
    }


def least_seconds(peer: Callable[[], object]) -> float:
    def finish() -> None:
        peer()
        if ON_GPU:
            torch.cuda.synchronize()

    return min(timeit.repeat(finish, number=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=float, default=256 if ON_GPU else 25)
    side = math.isqrt(int(parser.parse_args().mebibytes * 2**18)) // DCT_SIDE * DCT_SIDE
    torch.set_num_threads(1)
    peers, size = peers_for(side), 4 * side**2
    flags = "--json", f"--size={size}B", "--backend=nccl" if ON_GPU else "--backend=mpi"
    command = [sys.executable, "-m", "gradtwin", "bench", *flags, *peers]
    ours = json.loads(subprocess.check_output(command))
    print(f"{ours['device']}, with PyTorch {torch.__version__}, in GB/s of float32\n")
    print("| Compressor | gradtwin | PyTorch | Times faster |\n| --- | --: | --: | --: |")
    for (spec, peer), row in zip(peers.items(), ours["compressors"], strict=True):
        has_feedback = spec == "dct"
        own = row["feedback_encode_gb_per_s" if has_feedback else "encode_gb_per_s"]
        theirs = size / least_seconds(peer) / 1e9
        name = f"`{spec}`" + (", with feedback" if has_feedback else "")
        print(f"| {name} | {own:.3g} | {theirs:.3g} | {own / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
