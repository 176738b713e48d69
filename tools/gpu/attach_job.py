"""Trains a small model under `gradtwin.attach` with every compressor, and takes a profiler trace.

tools/gpu/check starts it under torchrun, with a folder for the results. It uses NCCL, or gloo where
PyTorch finds no GPU.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import gradtwin
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

STEPS, BATCH = 20, 64
ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if ON_GPU else torch.device("cpu")
WIDTH = 2048 if ON_GPU else 64
# Twenty steps are too few for the defaults to send much.
SETTINGS: dict[str, dict[str, Any]] = {
    **{name: {"keep": "10%"} for name in ("topk", "randomk", "dct")},
    "dgc": {"keep": "10%", "momentum": 0},
    "threshold": {"above": 1e-6},
}


def fresh_model() -> DistributedDataParallel:
    torch.manual_seed(0)
    layers = torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh(), torch.nn.Linear(WIDTH, WIDTH)
    return DistributedDataParallel(torch.nn.Sequential(*layers).to(DEVICE))


def train(model: torch.nn.Module, profiler: Any = None) -> float:
    """Learns one batch of its own by heart. Gives the last loss as a share of the first."""
    torch.manual_seed(1 + dist.get_rank())
    inputs, targets = torch.randn(2, BATCH, WIDTH, device=DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=2)
    losses = []
    for _ in range(STEPS):
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if profiler:
            profiler.step()
    return float(losses[-1] / losses[0])


def weights_of(model: torch.nn.Module) -> torch.Tensor:
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


def try_compressor(name: str, scenario: Path, plain: torch.Tensor, plain_left: float) -> bool:
    """Replicas must end alike, and learn a twentieth of what DDP does; with `none`, all of it."""
    model = fresh_model()
    compressor = {"kind": name} | SETTINGS.get(name, {})
    with gradtwin.attach(model, scenario, {"compressor": compressor}):
        left = train(model)
    own, first = weights_of(model), weights_of(model)
    dist.broadcast(first, 0)
    passed = torch.equal(own, first) and 1 - left > (1 - plain_left) / 20
    passed &= name != "none" or torch.allclose(own, plain, atol=1e-5)
    verdict = torch.tensor([float(passed)], device=DEVICE)
    dist.all_reduce(verdict, dist.ReduceOp.MIN)
    if dist.get_rank() == 0:
        word = "passed" if verdict.item() else "FAILED"
        print(f"| `{name}` | {left:.3f} | {word} |", flush=True)
    return bool(verdict.item())


def main() -> None:
    results = Path(sys.argv[1])
    if ON_GPU:
        torch.cuda.set_device(DEVICE)
    dist.init_process_group("nccl" if ON_GPU else "gloo")
    rank, scenario = dist.get_rank(), results / "attach.yaml"
    if rank == 0:
        cluster = {"nodes": [{"gpus": dist.get_world_size()}]}
        workload = {"gradient": f"{8 * WIDTH * (WIDTH + 1)}B", "forward": "1ms", "backward": "2ms"}
        scenario.write_text(json.dumps({"cluster": cluster, "workload": workload}))
        (results / "traces").mkdir(exist_ok=True)
        print(f"{dist.get_world_size()} ranks over {dist.get_backend()}\n")
        print("| Compressor | Loss left | |\n| --- | --: | --- |")
    dist.barrier()
    model = fresh_model()
    with torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=5, warmup=2, active=5, repeat=1),
        record_shapes=True,
        on_trace_ready=lambda done: done.export_chrome_trace(f"{results}/traces/{rank}.json.gz"),
    ) as profiler:
        left = train(model, profiler)
    names = [row["name"] for row in gradtwin.list_("compressors")["compressors"]]
    passed = [try_compressor(name, scenario, weights_of(model), left) for name in names]
    dist.destroy_process_group()
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
