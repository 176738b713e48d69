"""Holds `diagnose` to real PyTorch jobs with planted faults, in the lab. Run it as root, in a
Python that has PyTorch."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import gradtwin
from harness import Json, print_table

JOB = Path(__file__).with_name("planted_job.py")
RANKS, RATE = 4, 400  # in Mbit/s
EVERYWHERE = ["none", "slow_gpu", "slow_host", "input", "pause"]
FAULTS = {
    "ddp": [*EVERYWHERE, "unequal_batches"],
    "fsdp": [*EVERYWHERE, "unequal_batches"],
    "tp": EVERYWHERE,
    "pipeline": [*EVERYWHERE, "stage_imbalance"],
}
HEALTHY_RUNS = ["none", "second", "third"]  # one run varies by several percent on a small machine
TOPK = {"kind": "topk", "keep": "1%"}


@dataclass
class Run:
    name: str
    job: str
    fault: str = "none"
    rank: int = -1
    size: float = 1
    step: int = 0
    scenario: str | None = None


def launch(folder: Path, runs: list[Run], mbps: list[int]) -> None:
    """Runs those that the folder lacks, on nodes with these links."""
    nodes = [{"nic": f"{rate}Mbps"} for rate in mbps]
    lab = folder / "lab.yaml"
    lab.write_text(json.dumps({"cluster": {"nodes": nodes}, "workload": {"model": "resnet50"}}))
    if wanted := [asdict(run) for run in runs if not (folder / run.name / "step_s").exists()]:
        job = [sys.executable, str(JOB), str(folder), json.dumps(wanted)]
        subprocess.run([sys.executable, "-m", "gradtwin", "lab", lab, "--", *job], check=True)


def real_s(folder: Path, name: str) -> float:
    return float((folder / name / "step_s").read_text())


def usual_run(folder: Path, job: str) -> str:
    """The healthy one whose step is the median."""
    names = sorted((f"{job}-{name}" for name in HEALTHY_RUNS), key=lambda n: real_s(folder, n))
    return names[len(names) // 2]


def diagnose(folder: Path, name: str, output: Path | None = None) -> Json:
    return gradtwin.diagnose(
        *sorted((folder / name).glob("*.gz")), link=f"{RATE}Mbps", output=output
    )


def plant(folder: Path, draw: random.Random) -> list[Run]:
    runs = [
        Run(f"{job}-{fault}", job, fault, draw.randrange(RANKS), draw.uniform(1.4, 2.2))
        for job, faults in FAULTS.items()
        for fault in faults
    ]
    for run in runs:
        run.step = draw.randrange(2, 5)
    repeats = [Run(f"{job}-{name}", job) for name in HEALTHY_RUNS[1:] for job in FAULTS]
    launch(folder, runs + repeats, [RATE] * RANKS)
    slow = draw.randrange(RANKS)
    linked = [Run(f"{job}-slow_link", job, "slow_link", slow) for job in FAULTS]
    launch(folder, linked, [RATE // 20 if node == slow else RATE for node in range(RANKS)])
    return runs + linked


def score_faults(folder: Path, runs: list[Run]) -> None:
    rows, replays, repairs, right = [], [], [], 0
    for run in runs:
        answer = diagnose(folder, run.name)
        times = answer["step_time_s"]
        first = next((cause for cause in answer["causes"] if cause["fault"]), {"kind": "none"})
        right += first["kind"] == run.fault and (
            run.fault == "none" or first.get("rank") == run.rank
        )
        replays.append(times["replayed"] / times["measured"] - 1)
        repairs.append(times["healthy"] / real_s(folder, usual_run(folder, run.job)) - 1)
        planted = "none" if run.fault == "none" else f"{run.fault} {run.rank}"
        found = f"{first['kind']} {first.get('rank', '')}"
        rows.append([run.job, planted, found, f"{replays[-1]:+.1%}", f"{repairs[-1]:+.1%}"])
    print_table(["Job", "Planted", "First fault", "Replay", "Healthy"], rows)
    print(f"\n{right} of {len(runs)} are right.")
    for what, errors in (("replay", replays), ("healthy step", repairs)):
        sizes = [abs(error) for error in errors]
        print(f"The {what} is off by {statistics.mean(sizes):.1%}, and {max(sizes):.1%} at worst.")


def score_changes(folder: Path) -> None:
    """From each healthy trace, predicts the job on slower links, and DDP with topk there."""
    twins = {job: folder / f"{job}-twin/scenario.yaml" for job in FAULTS}
    for job, twin in twins.items():
        diagnose(folder, usual_run(folder, job), twin.parent)
    attached = folder / "topk.yaml"
    cluster = {"nodes": [{"count": RANKS, "nic": f"{RATE // 4}Mbps"}]}
    scenario = {"cluster": cluster, "workload": {"model": "resnet50"}, "compressor": TOPK}
    attached.write_text(json.dumps(scenario))
    runs = [Run(f"{job}-slower", job) for job in FAULTS]
    runs.append(Run("ddp-topk", "ddp", scenario=str(attached)))
    launch(folder, runs, [RATE // 4] * RANKS)
    rows = []
    for run in runs:
        changes: Json = {"events": [{"kind": "bandwidth", "node": "all", "share": "25%"}]}
        changes |= {"compressor": TOPK} if run.scenario else {}
        predicted_s = gradtwin.simulate(twins[run.job], changes)["step_time_s"]["mean"]
        step_s = real_s(folder, run.name)
        rows.append([run.name, f"{step_s * 1e3:.0f} ms", f"{predicted_s / step_s - 1:+.1%}"])
    print_table(["Job", "Real step", "Error"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the faults' ranks and sizes")
    parser.add_argument("--keep", type=Path, help="a folder for the traces, which are used again")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        score_faults(folder, plant(folder, random.Random(arguments.seed)))
        score_changes(folder)


if __name__ == "__main__":
    main()
