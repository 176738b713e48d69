"""Times virtual replicas of an 80M-parameter transformer beside as many plain steps, in turns, and
reads the memory that each replica adds."""

import argparse
import itertools
import resource
import statistics
import time

import byte_model
import gradtwin
import torch
from harness import print_table

WIDTH, DEPTH, STEPS = 832, 10, 4


def build() -> tuple[torch.nn.Module, torch.optim.Optimizer]:
    model = byte_model.ByteModel(WIDTH, DEPTH)
    return model, torch.optim.AdamW(model.parameters(), 1e-4, fused=True)


def plain_step_s(batch: int) -> float:
    (model, optimizer), starts = build(), []
    for _ in range(STEPS + 2):
        starts.append(time.perf_counter())
        optimizer.zero_grad()
        byte_model.loss(model, batch).backward()
        optimizer.step()
    return statistics.median(b - a for a, b in itertools.pairwise(starts[1:]))


def virtual_step_s(batch: int, replicas: int) -> float:
    starts: dict[int, float] = {}

    def loss(model: torch.nn.Module, rank: int, step: int, samples: int) -> torch.Tensor:
        starts.setdefault(step, time.perf_counter())
        return byte_model.loss(model, samples)

    scenario = {
        "steps": STEPS + 3,
        "cluster": {"nodes": [{"count": replicas, "gpu": "h100", "nic": "10Gbps"}]},
        "workload": {"model": "gpt2", "batch": batch, "evaluate_every": 100},
        "compressor": {"kind": "topk", "keep": "1%"},
    }
    gradtwin.simulate(scenario, train=gradtwin.Training(build, loss, lambda _: 1))
    return statistics.median(starts[step + 1] - starts[step] for step in range(2, STEPS + 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replicas", nargs="*", type=int, default=[2, 4, 16], help="rising")
    parser.add_argument("--batch", type=int, default=4, help="windows of 64 bytes")
    arguments = parser.parse_args()
    parameters, rows = sum(p.numel() for p in build()[0].parameters()), []
    for replicas in arguments.replicas:
        plain_s = plain_step_s(arguments.batch)
        virtual_s = virtual_step_s(arguments.batch, replicas)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        times = f"{plain_s:.2f} s", f"{virtual_s:.2f} s", f"{virtual_s / plain_s / replicas:.2f}"
        rows.append([str(replicas), *times, f"{peak / 1e9:.2f} GB"])
    print(f"{parameters:,} parameters, on {torch.get_num_threads()} threads")
    print_table(
        ["Replicas", "A plain step", "Their step", "Over as many plain", "Peak memory"], rows
    )


if __name__ == "__main__":
    main()
