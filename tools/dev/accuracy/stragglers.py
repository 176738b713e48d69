"""ByteDance's three public traces of straggling pipelines, simulated from their operations' times.

A scenario gets each worker's mean pass, each micro-batch's compute over that mean, and the time
that each kind of transfer takes once both ends are ready.
"""

from dataclasses import dataclass
from typing import Any

from common import Bench, Json, UnavailableError, percent, table

PASSES = ["forward-compute", "backward-compute"]
CLOSING_SUMS = {
    "embedding-grads-all-reduce": "dp_rank",
    "layernorm-grads-all-reduce": "rank",
    "optimizer-clip-main-grad": "dp_rank",
}
LINK_RATE = 1e10  # any rate serves: sizes are chosen to give the recorded times


@dataclass
class Trace:
    name: str
    straggler: str
    step_s: float
    ideal_step_s: float  # the authors' replay, with each kind of operation made equal


TRACES = [
    Trace("AR", "a slowed worker", 46.65, 23.49),
    Trace("SE", "unequal sequences", 9.113, 5.897),
    Trace("ST", "a heavy last stage", 2.214, 1.843),
]


def transfer_s(operations: Any, kind: str, group: str, with_stragglers: bool) -> float:
    """From the arrival of the group's last member until the end. The median leaves out the slow."""
    rows = operations[operations.optype == kind].assign(end=lambda op: op.start_ts + op.duration)
    groups = rows.groupby(["step", group, "seq_id"])
    times = groups.end.max() - groups.start_ts.max()
    return float(times.mean() if with_stragglers else times.median())


def scenario_of(operations: Any, with_stragglers: bool) -> Json:
    stages, replicas = operations.stage.nunique(), operations.dp_rank.nunique()
    passes = operations[operations.optype.isin(PASSES)]
    forward_s, backward_s = (passes[passes.optype == kind].duration.mean() for kind in PASSES)
    sends = operations[operations.optype == "backward-send"]
    reduction_s = sum(
        transfer_s(operations, kind, "stage", with_stragglers)
        for kind in ("grads-reduce-scatter", "params-all-gather")
    )
    # The small sums that end a step wait for each other, as the update does.
    update_s = operations[operations.optype == "optimizer"].duration.mean() + sum(
        transfer_s(operations, kind, group, with_stragglers) for kind, group in CLOSING_SUMS.items()
    )
    gradient_bytes = stages * reduction_s * LINK_RATE * replicas / (2 * (replicas - 1))
    workload = {
        "forward": f"{stages * forward_s}s",
        "backward": f"{stages * backward_s}s",
        "optimizer_time": f"{stages * update_s}s",
        "gradient": f"{round(gradient_bytes)}B",
        "activation": f"{round(sends.duration.median() * LINK_RATE)}B",
        "layers": stages,
    }
    events = []
    if with_stragglers:
        work = passes.groupby(["stage", "dp_rank", "step", "mb_id"]).duration.sum()
        by_worker = work.groupby(["stage", "dp_rank"])
        lengths = (work / by_worker.transform("mean")).groupby(["step", "dp_rank", "mb_id"])
        workload["length_factors"] = lengths.mean().tolist()
        events = [
            {"kind": "slowdown", "rank": int(stage * replicas + replica), "factor": float(factor)}
            for (stage, replica), factor in (by_worker.mean() / work.mean()).items()
        ]
    return {
        "steps": operations.step.nunique(),
        "cluster": {
            "nodes": [{"count": stages * replicas, "nic": f"{8 * LINK_RATE / 1e9}Gbps"}],
            "network": {"transport": "ideal", "latency": "0s"},
        },
        "workload": workload,
        "strategy": {"accumulate": int(passes.mb_id.max()) + 1, "overlap": False},
        "parallel": {"pp": stages, "schedule": "1f1b"},
        "events": events,
    }


def compare(bench: Bench) -> dict[str, str]:
    try:
        import pandas  # noqa: PLC0415
    except ImportError as error:
        raise UnavailableError("reading the traces needs pandas and pyarrow") from error
    lines = []
    for trace in TRACES:
        operations = pandas.read_parquet(bench.public("stragglers") / f"trace-{trace.name}.parquet")
        line: list[object] = [trace.straggler]
        for with_stragglers, expected_s in ((True, trace.step_s), (False, trace.ideal_step_s)):
            step_s = bench.sim(scenario_of(operations, with_stragglers))["step_time_s"]["mean"]
            line += [expected_s, percent(step_s / expected_s - 1, signed=True)]
        lines.append(line)
    heading = ["Straggler", "Step, s", "Error", "Without it, s", "Error"]
    return {"stragglers": table(heading, lines)}
