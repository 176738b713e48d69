"""Trains a small language model in the lab while its nodes are taken away and given back. It holds
the simulator's throughput to the real one, and the final loss to those of unbroken runs.

Run it as root, in a Python that has PyTorch and the gradtwin package."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gradtwin
import spot_job
from spot_job import BATCH, NODES

MEAN_UP_S, DOWN_S, SILENT_SHARE, LAST_S = 20, (3, 12), 0.3, 200
WARM_UP_STEPS = 2  # which the results leave out


def interruptions(seed: int) -> list[dict[str, Any]]:
    """Any that would leave fewer than two nodes is passed over."""
    draw, time_s = random.Random(seed), 2.0
    events: list[dict[str, Any]] = []
    while (time_s := time_s + draw.expovariate(NODES / MEAN_UP_S)) < LAST_S:
        away = [event["node"] for event in events if event["until"] + 1 > time_s]
        node, is_silent = draw.randrange(NODES), draw.random() < SILENT_SHARE
        span = {"from": round(time_s, 2), "until": round(time_s + draw.uniform(*DOWN_S), 2)}
        if node not in away and len(away) < NODES - 2:
            events.append({"kind": "failure", "node": node, "silent": is_silent, **span})
    return events


def scenario_of(events: list[dict[str, Any]], steps: int, strategy: dict[str, Any]) -> str:
    in_seconds = [e | {key: f"{e[key]}s" for key in ("from", "until")} for e in events]
    cluster = {"nodes": [{"count": NODES, "nic": "100Mbps"}], "network": {"transport": "tcp"}}
    return json.dumps(
        {
            "steps": steps,
            "cluster": cluster,
            "workload": {"model": "profile.yaml"},
            "strategy": strategy,
            "membership": {"min_workers": 2},
            "events": [event | {"restart": "0s"} for event in in_seconds],  # a worker is a fork
        }
    )


def compare(folder: Path, seed: int, arguments: argparse.Namespace) -> None:
    events = interruptions(seed) if seed else []
    strategy = {"kind": "local-sgd", "local_steps": 8} if arguments.local_sgd else {}
    (folder / "job.yaml").write_text(scenario_of(events, arguments.steps, strategy))
    (folder / "lab.yaml").write_text(scenario_of([], arguments.steps, {}))
    (folder / "plan.json").write_text(json.dumps({"seed": seed, "events": events}))
    lab = [sys.executable, "-m", "gradtwin", "lab", "lab.yaml", "--"]
    subprocess.run([*lab, sys.executable, spot_job.__file__], cwd=folder, check=True)
    real = json.loads((folder / "results/summary.json").read_text())
    predicted = gradtwin.simulate(folder / "job.yaml")
    outcome = json.loads((folder / "outcome.json").read_text())
    count = sum(event["from"] < real["total_time_s"] for event in events)
    print(
        f"seed {seed}: {count} interruptions; {real['samples_per_s']:.1f} samples/s, and "
        f"{predicted['samples_per_s'] / real['samples_per_s'] - 1:+.1%} predicted; "
        f"loss {outcome['loss']:.3f}",
        flush=True,
    )
    if seed and not arguments.local_sgd:
        samples = round(real["samples_per_s"] * real["total_time_s"])
        samples += WARM_UP_STEPS * NODES * BATCH
        for steps in round(samples / (NODES * BATCH)), WARM_UP_STEPS + arguments.steps:
            losses = sorted(spot_job.unbroken(n, samples, steps) for n in range(arguments.unbroken))
            shown = ", ".join(f"{loss:.3f}" for loss in losses)
            print(f"  unbroken, on {samples} samples in {steps} steps: {shown}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(4), help="0 has no losses")
    parser.add_argument("--steps", type=int, default=240)
    parser.add_argument("--unbroken", type=int, default=5, help="seeds to compare the loss with")
    parser.add_argument("--local-sgd", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        spot_job.capture(Path(folder, "profile.yaml"))
        for seed in arguments.seeds:
            compare(Path(folder), seed, arguments)


if __name__ == "__main__":
    main()
