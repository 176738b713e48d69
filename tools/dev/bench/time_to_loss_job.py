"""The two models of time_to_loss.py, and one rank of their job in the lab.

Sleep stands in for most of a GPU's time, so that four ranks need not have four cores.
"""

import functools
import gzip
import json
import os
import struct
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import byte_model
import gradtwin
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
NODES, STEPS, EVALUATE_EVERY, WARMUP_STEPS = 4, 400, 10, 20
FORWARD_S, STRAGGLER, SLOWDOWN = 0.06, 3, 4
END = Path("end")  # appears with the step at which all ranks stop


@dataclass(frozen=True)
class Task:
    model: Callable[[], nn.Module]
    loss: Callable[[nn.Module, int, torch.Generator], Tensor]
    evaluate: Callable[[nn.Module], float]
    batch: int
    rate: float
    target: float

    def build(self) -> tuple[Any, ...]:
        model = self.model()
        optimizer = torch.optim.AdamW(model.parameters(), self.rate, fused=True)
        warmup = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / WARMUP_STEPS, 1, WARMUP_STEPS)
        return model, optimizer, warmup

    def rank_loss(self, model: nn.Module, seed: int, rank: int, step: int, batch: int) -> Tensor:
        return self.loss(model, batch, torch.Generator().manual_seed(seed << 16 | step << 4 | rank))


def cnn() -> nn.Module:
    stages = [(nn.Conv2d(n, m, 3, 2, 1), nn.ReLU()) for n, m in ((1, 16), (16, 32))]
    head = nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
    return nn.Sequential(*stages[0], *stages[1], *head)


@functools.cache
def idx_file(name: str, header: int) -> Tensor:
    content = gzip.decompress((FASHION_MNIST / f"{name}-ubyte.gz").read_bytes())
    return torch.frombuffer(bytearray(content[header:]), dtype=torch.uint8)


def image_loss(model: nn.Module, part: str, rows: Tensor) -> Tensor:
    pixels = idx_file(f"{part}-images-idx3", 16).view(-1, 1, 28, 28)[rows]
    labels = idx_file(f"{part}-labels-idx1", 8)[rows].long()
    return nn.functional.cross_entropy(model(pixels / 128 - 0.5), labels)


TASKS = {
    "transformer": Task(
        functools.partial(byte_model.ByteModel, width=64, depth=2),
        byte_model.loss,
        functools.partial(byte_model.held_out_loss, windows=64),
        batch=8,
        rate=0.003,
        target=2.7,
    ),
    "cnn": Task(
        cnn,
        lambda model, batch, random: image_loss(
            model, "train", torch.randint(60_000, (batch,), generator=random)
        ),
        lambda model: float(image_loss(model, "t10k", torch.arange(1000))),
        batch=32,
        rate=0.002,
        target=0.5,
    ),
}


def wrapped(model: nn.Module, way: str) -> nn.Module:
    """With one bucket, since PowerSGD's hook chains collectives whose order must be the same."""
    ddp = DistributedDataParallel(model, bucket_cap_mb=100)
    if way == "fp16":
        ddp.register_comm_hook(None, default_hooks.fp16_compress_hook)
    elif way.startswith("powersgd"):
        state = powerSGD_hook.PowerSGDState(None, int(way.split("-")[1]), start_powerSGD_iter=2)
        ddp.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return ddp


def start_together() -> float:
    dist.barrier()
    now = time.monotonic()
    if dist.get_rank() == 0:
        Path(os.environ["GRADTWIN_LAB_CLOCK"]).write_bytes(struct.pack("d", now))
    return now


def train(task: Task, way: str, seed: int) -> list[dict[str, float]]:
    """`way` is a scenario, ddp, fp16 or powersgd-RANK. Rank 0 evaluates in place of its sleep."""
    rank = dist.get_rank()
    torch.manual_seed(seed)
    model, optimizer, scheduler = task.build()
    with torch.no_grad():  # reads the data
        task.rank_loss(model, seed, rank, 0, 1)
        task.evaluate(model)
    job = gradtwin.attach(model, way, optimizer=optimizer) if way.endswith(".yaml") else None
    stepped = model if job else wrapped(model, way)
    curve: list[dict[str, float]] = []
    step, start = 0, start_together()
    while step < (int(END.read_text()) if END.exists() else STEPS + 1):
        began, batch = time.monotonic(), job.batch if job else task.batch
        if rank == 0 and step % EVALUATE_EVERY == 0 < step and not END.exists():
            with torch.no_grad():
                curve.append({"step": step, "time_s": began - start, "loss": task.evaluate(model)})
            if curve[-1]["loss"] <= task.target:
                END.with_suffix(".new").write_text(str(step + 3))
                END.with_suffix(".new").rename(END)
        optimizer.zero_grad()
        loss = task.rank_loss(stepped, seed, rank, step, batch)
        forward_s = FORWARD_S * batch / task.batch * (SLOWDOWN if rank == STRAGGLER else 1)
        time.sleep(max(0, began + forward_s - time.monotonic()))
        loss.backward()
        optimizer.step()
        scheduler.step()
        step = job.steps if job else step + 1
    if job:
        job.close()
    return curve


if __name__ == "__main__":
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    if evaluations := train(TASKS[sys.argv[1]], sys.argv[2], int(sys.argv[3])):
        Path("curve.json").write_text(json.dumps(evaluations))
    dist.barrier()
    dist.destroy_process_group()
