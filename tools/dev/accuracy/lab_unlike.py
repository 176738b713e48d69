"""Planned and even splits on ranks of unlike speed, simulated and run for real in the lab."""

import statistics
import sys

from common import Bench, Json, percent, table
from lab_runs import attempts, step_times, stolen

ARCHITECTURE = {"layers": 12, "hidden": 128, "ffn": 512, "heads": 2, "vocab": 1024}
UNEVEN = ("parallel.layers", "parallel.batches")
# Each rank's speed, and what `plan` is held to.
CASES: list[tuple[list[float], Json]] = [
    ([1, 0.5], {"pp": 2, "schedule": "1f1b"}),
    ([0.4, 1, 0.7], {"pp": 3, "schedule": "1f1b"}),
    ([1, 1, 0.5, 0.5], {"pp": 2, "schedule": "1f1b", "zero": 1}),
    ([1, 0.4], {"pp": 2, "schedule": "interleaved", "vpp": 2}),
    ([1, 0.5], {"pp": 1, "zero": 0}),
    ([1, 0.7, 0.3], {"pp": 1, "zero": 0}),
    ([1, 1, 0.5, 0.5], {"pp": 1, "zero": 3}),
]


def scenario(speeds: list[float], parallel: Json) -> Json:
    nodes = [{"gpu": "a100-80gb", "nic": "1Gbps", "speed": speed / 10} for speed in speeds]
    workload = {"architecture": ARCHITECTURE, "sequence": 8192, "global_batch": 12}
    return {
        "steps": 5,
        "cluster": {"nodes": nodes, "use": "all", "network": {"transport": "tcp"}},
        "workload": workload | {"stack": "pytorch", "recompute": "none"},
        "parallel": {"tp": 1, "cp": 1} | parallel,
    }


def changed(case: Json, changes: Json) -> Json:
    for key, value in changes.items():
        section, name = key.split(".")
        case = case | {section: case[section] | {name: value}}
    return case


def compare(bench: Bench) -> dict[str, str]:
    lines: list[list[object]] = []
    errors = []
    for speeds, parallel in CASES:
        case = scenario(speeds, parallel)
        planned = bench.json("plan", bench.write(case))["plans"][0]["set"]
        even = {"workload.batch": 12 // len(speeds)} | planned
        even = {key: value for key, value in even.items() if key not in UNEVEN}
        (simulated, real), (even_simulated, even_real) = (
            step_times(min(attempts(bench, changed(case, changes)), key=stolen))
            for changes in (planned, even)
        )
        errors += [simulated / real - 1, even_simulated / even_real - 1]
        split = (
            f"{key.split('.')[1]} {', '.join(map(str, planned[key]))}"
            for key in UNEVEN
            if key in planned
        )
        gains = f"{even_simulated / simulated:.2f}", f"{even_real / real:.2f}"
        signed = (percent(error, signed=True) for error in errors[-2:])
        lines.append([", ".join(map(str, speeds)), *split, f"{1e3 * real:.0f}", *signed, *gains])
        print(*lines[-1], file=sys.stderr)
    lines.append(["**Mean**", "", "", percent(statistics.mean(map(abs, errors))), "", "", ""])
    heading = [
        "Speeds",
        "Planned",
        "Real, ms",
        "Error",
        "Error if even",
        "Predicted gain",
        "Real gain",
    ]
    return {"lab-unlike": table(heading, lines)}
