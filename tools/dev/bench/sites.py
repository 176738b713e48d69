"""Islands in the lab: the error of the simulated step time."""

import statistics
import sys

from harness import Json, gradtwin, print_table


def lab() -> None:
    """Two GPUs on each node, which is an island. It needs root."""
    cases: dict[str, tuple[int, Json, Json]] = {
        "2 islands": (2, {}, {}),
        "3 islands, fp8": (3, {}, {"kind": "fp8"}),
        "2 islands, 2 fragments, delay 1": (2, {"fragments": 2, "delay": 1}, {}),
        "2 islands, 2 fragments, delay 4": (2, {"fragments": 2, "delay": 4}, {}),
        "3 islands, 4 fragments, delay 1, fp4": (3, {"fragments": 4, "delay": 1}, {"kind": "fp4"}),
    }
    rows, errors = [], []
    for name, (islands, strategy, compressor) in cases.items():
        job = {
            "steps": 32,
            "cluster": {"nodes": [{"count": islands, "gpus": 2, "nic": "50Mbps"}]},
            "workload": {"gradient": "4MB", "forward": "30ms", "backward": "60ms", "layers": 16},
            "strategy": {"kind": "local-sgd", "island": "node", "local_steps": 8, **strategy},
            "compressor": compressor,
        }
        report = gradtwin("validate", job, "--lab", "--backend=mpi", "--tolerance=100").result
        simulated, real = (report[side]["step_time_s"]["mean"] for side in ("sim", "run"))
        errors.append(simulated / real - 1)
        rows.append([name, f"{1e3 * simulated:.1f}", f"{1e3 * real:.1f}", f"{errors[-1]:+.1%}"])
        print(*rows[-1], file=sys.stderr)
    print_table(["Job", "Simulated, ms", "Real, ms", "Error"], rows)
    print(f"Mean error: {statistics.mean(map(abs, errors)):.1%}")


if __name__ == "__main__":
    lab()
