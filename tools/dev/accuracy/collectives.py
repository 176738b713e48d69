"""Predicted against measured collective times, on public nccl-tests logs."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from common import Bench, Json, percent, spread, table

LARGE = 16 * 2**20
ROW = re.compile(r"(\d+) +\d+ +float ")
SPREAD = ["Rows", "Median", "Mean", "Worst"]
HEADING = [*SPREAD, *(f"Smaller: {title.lower()}" for title in SPREAD)]


@dataclass
class Machine:
    name: str
    pattern: str  # of its logs
    node: Json  # what its description says
    transport: str = "rdma"


POLARIS = {"gpus": 4, "gpu": "a100-40gb", "nic": "200Gbps", "nics": 2}
MACHINES = [
    Machine("Alps", "alps-allreduce-*", {"gpus": 4, "gpu": "gh200", "nic": "200Gbps", "nics": 4}),
    Machine("Polaris, RDMA", "polaris-rdma-*", POLARIS),
    Machine("AWS p5", "p5-*", {"machine": "aws-p5.48xlarge"}),
    Machine("Polaris, TCP", "polaris-tcp-allreduce-*", POLARIS, "tcp"),
    Machine("Polaris, TCP, newer NCCL", "polaris-tcp-newer-*", POLARIS, "tcp"),
]


def logs_of(bench: Bench, machine: Machine) -> list[Path]:
    return sorted(bench.public("nccl-tests").glob(machine.pattern))


def nodes_of(log: Path) -> int:
    return int(log.stem.split("-")[-1].rstrip("n"))


def unseen_series(bench: Bench, fitted: list[Path], checked: list[Path]) -> list[Json]:
    checks = [word for log in checked for word in ("--check", log)]
    report = bench.json("calibrate", *fitted, *checks)
    return [series for series in report["series"] if not series["fitted"]]


def figures(rows: list[Json]) -> list[str]:
    errors = [(row["bytes"], row["predicted_s"] / row["measured_s"] - 1) for row in rows]
    large = [error for size, error in errors if size >= LARGE]
    return spread(large) + spread([error for size, error in errors if size < LARGE])


def half_of(log: Path, parity: int, folder: Path) -> Path:
    """A copy with only the sizes whose power of two is even, or odd."""
    lines = log.read_text().splitlines(keepends=True)
    sizes = [ROW.search(line) for line in lines]
    kept = [
        line
        for line, size in zip(lines, sizes, strict=True)
        if not size or int(size[1]).bit_length() % 2 == parity
    ]
    copy = folder / f"{parity}-{log.name}"
    copy.write_text("".join(kept))
    return copy


def sizes_left_out(bench: Bench) -> str:
    lines, everything = [], []
    for machine in MACHINES:
        rows = []
        for log in logs_of(bench, machine):
            halves = [half_of(log, parity, bench.folder) for parity in (0, 1)]
            for fitted, checked in (halves, halves[::-1]):
                rows += unseen_series(bench, [fitted], [checked])[0]["rows"]
        lines.append([machine.name, *figures(rows)])
        everything += rows
    return table(["Machine", *HEADING], [*lines, ["**All**", *figures(everything)]])


def nodes_left_out(bench: Bench) -> str:
    lines: list[list[object]] = []
    groups: dict[str, list[Json]] = {"up to 64": [], "over 64": []}
    for machine in MACHINES:
        logs = logs_of(bench, machine)
        reduces = [log for log in logs if "allreduce" in log.name]
        if len(reduces) < 2:
            continue
        counts = (2, 8) if len(reduces) > 2 else (2,)
        fitted = [log for log in reduces if nodes_of(log) in counts]
        for series in unseen_series(bench, fitted, [log for log in logs if log not in fitted]):
            names = [machine.name, " and ".join(map(str, counts)), series["collective"]]
            lines.append([*names, series["nodes"], *figures(series["rows"])])
            if series["nodes"] not in counts:
                groups["up to 64" if series["nodes"] <= 64 else "over 64"] += series["rows"]
    lines += [["**All**", "", "", name, *figures(rows)] for name, rows in groups.items()]
    return table(["Machine", "Fitted on nodes", "Collective", "Nodes", *HEADING], lines)


def all_reduce(bench: Bench, size: int, cluster: Json, algorithm: str = "auto") -> Json:
    """The time of a training step that does nothing but one all-reduce."""
    workload = {"gradient": f"{size}B", "forward": "0s", "backward": "0s", "layers": 1}
    sections = {"workload": workload, "strategy": {"bucket": "1000GB", "algorithm": algorithm}}
    step: Json = bench.sim({"steps": 1, "cluster": cluster, **sections})["step_time_s"]
    return step


def simulate_rows(bench: Bench, machine: Machine, log: Path) -> list[Json]:
    rows: list[Json] = bench.json("calibrate", log)["series"][0]["rows"]
    nodes = [{"count": nodes_of(log), **machine.node}]
    cluster = {"nodes": nodes, "network": {"transport": machine.transport}}
    for row in rows:
        step = all_reduce(bench, row["bytes"], cluster)
        low, high = step["likely_range"]
        row.update(predicted_s=step["mean"], covered=low <= row["measured_s"] <= high)
    return rows


def cluster_of(row: dict[str, str]) -> Json:
    node: Json = {"count": int(row["nodes"]), "gpus": int(row["gpus_per_node"]), "gpu": row["gpu"]}
    if row["nic"]:
        node |= {"nic": row["nic"], "nics": int(row["nics"])}
    if "p5.48xlarge" in row["note"]:
        node["machine"] = "aws-p5.48xlarge"
    inside = row["link_inside_node"]
    if "2 EPYC" in inside or "across sockets" in inside:
        node["pcie"] = "sockets"
    elif "patched P2P" in inside:
        node["pcie"] = "p2p"
    if row["transport"] == "nvlink":
        node["nvlink_domain"] = node["count"] * node["gpus"]
    return {"nodes": [node]}


def users_machines(bench: Bench) -> str:
    """Every all-reduce of 32 MiB or more that users published, with no calibration."""
    with (bench.public("nccl-tests") / "more-machines.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["collective"] == "all_reduce"]
    machines: dict[tuple[str, ...], list[float]] = {}
    healthy = []
    for row in rows:
        if int(row["bytes"]) >= 2 * LARGE:
            algorithm = "ring" if "NCCL_ALGO=RING" in row["note"] else "auto"
            seconds = all_reduce(bench, int(row["bytes"]), cluster_of(row), algorithm)["mean"]
            name = (row["source"], row["gpu"], f"{row['nodes']} \u00d7 {row['gpus_per_node']}")
            error = seconds * 1e6 / float(row["time_us"]) - 1
            machines.setdefault(name, []).append(error)
            healthy += [error] if row["note"].startswith("healthy") else []
    lines = [
        [*name, ", ".join(percent(error, signed=True) for error in errors)]
        for name, errors in machines.items()
    ]
    count, median, *_ = spread([error for errors in machines.values() for error in errors])
    lines.append([f"**Median of all {count}**", "", "", median])
    count, median, *_ = spread(healthy)
    lines.append([f"**Median of the {count} known to be healthy**", "", "", median])
    return table(["Source", "GPU", "Nodes \u00d7 GPUs", "Errors, by rising size"], lines)


def uncalibrated(bench: Bench) -> str:
    def line(name: str, rows: list[Json]) -> list[str]:
        large = [row["covered"] for row in rows if row["bytes"] >= LARGE]
        cells = figures(rows)
        return [name, *cells[:4], percent(sum(large) / len(large)), *cells[4:]]

    lines, rdma = [], []
    for machine in MACHINES:
        logs = [log for log in logs_of(bench, machine) if "allreduce" in log.name]
        rows = [row for log in logs for row in simulate_rows(bench, machine, log)]
        lines.append(line(machine.name, rows))
        rdma += rows if machine.transport == "rdma" else []
    heading = ["Machine", *HEADING[:4], "In the likely range", *HEADING[4:]]
    return table(heading, [*lines, line("**All RDMA**", rdma)])


def compare(bench: Bench) -> dict[str, str]:
    return {
        "sizes": sizes_left_out(bench),
        "nodes": nodes_left_out(bench),
        "uncalibrated": uncalibrated(bench),
        "users": users_machines(bench),
    }
