"""Tunes two PyTorch models on virtual replicas, and races the result in the lab against DDP and
PyTorch's hooks, on a varying link with a straggler.

Run it as root in an empty folder, with a Python that has PyTorch and gradtwin.
"""

import argparse
import itertools
import json
import math
import subprocess
import sys
import time
from pathlib import Path

import gradtwin
import time_to_loss_job as job
import torch
from harness import Json, print_table

SEEDS = 11, 12, 13  # which tuning never sees
RIVALS = "ddp", "fp16", "powersgd-4", "powersgd-16"
PROGRAM = [sys.executable, "-m", "gradtwin"]


def training_of(task: job.Task) -> gradtwin.Training:
    seed = [0]

    def build() -> tuple[object, ...]:
        seed[0] = torch.initial_seed()
        return task.build()

    return gradtwin.Training(
        build, lambda model, *where: task.rank_loss(model, seed[0], *where), task.evaluate
    )


def calibrate_links() -> None:
    """With Gloo, on the links at their full speed."""
    cluster = {"nodes": [{"count": job.NODES, "nic": "100Mbps"}], "network": {"transport": "tcp"}}
    Path("lab.yaml").write_text(json.dumps({"cluster": cluster, "workload": {"model": "resnet50"}}))
    ranks = [sys.executable, str(Path(__file__).with_name("gloo_log.py"))]
    with Path("links.log").open("w") as log:
        subprocess.run([*PROGRAM, "lab", "lab.yaml", "--", *ranks], stdout=log, check=True)
    flags: Json = {"nodes": job.NODES, "gpus": 1, "nic": "100Mbps", "transport": "tcp"}
    gradtwin.calibrate("links.log", output="links.yaml", collective="all_reduce", **flags)


def describe(name: str, task: job.Task) -> None:
    """Writes the scenario, with the times that `capture` sees on one rank."""
    model, optimizer, _ = task.build()
    began = 0.0
    model.register_forward_hook(
        lambda *_: time.sleep(max(0, began + job.FORWARD_S - time.monotonic()))
    )
    with gradtwin.capture(model, f"{name}-profile.yaml") as seen:
        for step in range(30):
            began = time.monotonic()
            optimizer.zero_grad()
            task.rank_loss(model, 0, 0, step, task.batch).backward()
            optimizer.step()
    step_s = seen.forward_s + seen.backward_s + seen.optimizer_s
    factor = 1 + (job.SLOWDOWN - 1) * job.FORWARD_S / step_s
    Path("swing.csv").write_text("time_s,bandwidth_Gbps\n0,0.1\n2,0.01\n")
    workload = {"model": f"{name}-profile.yaml", "evaluate_every": job.EVALUATE_EVERY}
    scenario = {
        "steps": job.STEPS,
        "cluster": {
            "nodes": [{"count": job.NODES, "nic": "100Mbps"}],
            "network": {"transport": "tcp", "calibration": "links.yaml"},
        },
        "workload": workload,
        "target": {"loss": task.target},
        "compressor": {"speeds": "speeds.yaml"},
        "events": [
            {"kind": "bandwidth", "node": "all", "trace": "swing.csv"},
            {"kind": "slowdown", "rank": job.STRAGGLER, "factor": round(factor, 2)},
        ],
    }
    Path(f"{name}.yaml").write_text(json.dumps(scenario))


def time_to(target: float, curve: list[Json]) -> float:
    """On a straight line between two evaluations."""
    for before, after in itertools.pairwise(curve):
        if after["loss"] <= target:
            back = (target - after["loss"]) / (before["loss"] - after["loss"])
            return float(after["time_s"] - back * (after["time_s"] - before["time_s"]))
    return math.inf


def in_the_lab(name: str, way: str, seed: int) -> tuple[float, float]:
    """The time to the target, and that of a mean step."""
    kept = Path(f"{name} {way} {seed}.json")
    if not kept.exists():
        job.END.unlink(missing_ok=True)
        ranks = [sys.executable, job.__file__, name, way, str(seed)]
        subprocess.run([*PROGRAM, "lab", f"{name}.yaml", "--", *ranks], check=True)
        Path("curve.json").rename(kept)
    curve = json.loads(kept.read_text())
    return time_to(job.TASKS[name].target, curve), curve[-1]["time_s"] / curve[-1]["step"]


def race(name: str, task: job.Task) -> list[list[str]]:
    tuned, training, rows = f"{name}-tuned.yaml", training_of(task), []
    if not Path(tuned).exists():
        describe(name, task)
        advice = gradtwin.tune(f"{name}.yaml", train=training, output=tuned)
        print(name, *advice["sets"], advice["training"], sep="\n  ", flush=True)
    for seed in SEEDS:
        result = gradtwin.simulate(tuned, {"seed": seed, "target.stop": True}, train=training)
        predicted = time_to(task.target, result["evaluations"])
        real, step_s = in_the_lab(name, tuned, seed)
        rivals, steps_s = zip(*(in_the_lab(name, way, seed) for way in RIVALS), strict=True)
        times = [f"{s:.1f} s" if s < math.inf else "not reached" for s in (*rivals, real)]
        rows.append([name, str(seed), *times, f"{predicted / real - 1:+.1%}"])
        rows[-1] += [f"{min(rivals) / real:.1f}", f"{min(steps_s) / step_s:.1f}"]
        print(*rows[-1], file=sys.stderr, flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=job.TASKS)
    torch.set_num_threads(1)
    if not Path("speeds.yaml").exists():
        subprocess.run(
            [*PROGRAM, "bench", "--only=kernels", "--quiet", "-o", "speeds.yaml"], check=True
        )
    if not Path("links.yaml").exists():
        calibrate_links()
    rows = [row for name in parser.parse_args().models for row in race(name, job.TASKS[name])]
    print_table(
        ["Model", "Seed", *RIVALS, "Tuned", "Its error", "Times sooner", "Its step alone"], rows
    )


if __name__ == "__main__":
    main()
