"""Sailor's eight runs of OPT-350M on unlike GPUs, simulated from its measured layer times."""

import json
import statistics

from common import Bench, Json, percent, table

LAYERS, HIDDEN, SEQUENCE, VOCABULARY = 24, 1024, 2048, 50272
# The embedding and the head count as a layer each, and do not share their weights.
PARAMETERS = 12 * LAYERS * HIDDEN**2 + (2 * VOCABULARY + SEQUENCE) * HIDDEN
FORWARD, BACKWARD = 0, 1


def scenario(plan: Json, profiles: Json) -> Json:
    """A node is one rank, since the layer times have its tensor parallelism in them. Its speed is
    what gives its stage's measured time."""
    (pipeline,) = plan["pipeline_list"]
    stages, batch = pipeline["layers_per_stage"], plan["mbs"]
    nodes = []  # in the order of the ranks: a stage's replicas follow each other
    for layers, replicas in zip(stages, pipeline["tmp_per_stage"], strict=True):
        for ((gpu, _, _),), tp in replicas:
            times = [profiles[gpu][str(batch)][str(tp)][str(layer)] for layer in layers]
            forward_s, backward_s = (
                sum(each[way] for each in times) for way in (FORWARD, BACKWARD)
            )
            nodes.append((len(layers), forward_s, backward_s))
    forward_share = statistics.mean(f / (f + b) for _, f, b in nodes)
    return {
        "steps": 2,
        "cluster": {
            "nodes": [{"nic": "116MB/s", "speed": n / (LAYERS + 2) / (f + b)} for n, f, b in nodes],
            "network": {"transport": "ideal", "latency": "100us"},
        },
        "workload": {
            "gradient": f"{4 * PARAMETERS}B",
            "layers": LAYERS + 2,
            "activation": f"{4 * batch * SEQUENCE * HIDDEN}B",
            "forward": f"{forward_share}s",
            "backward": f"{1 - forward_share}s",
            "batch": batch,
            "global_batch": plan["gbs"],
        },
        "strategy": {"overlap": False},
        "parallel": {"pp": len(stages)}
        | ({"layers": [len(each) for each in stages]} if len(stages) > 1 else {}),
    }


def compare(bench: Bench) -> dict[str, str]:
    folder = bench.public("mixed-gpus")
    profiles = {path.stem: json.loads(path.read_text()) for path in folder.glob("profiles/*.json")}
    rows: list[list[object]] = []
    errors = []
    for path in sorted(folder.glob("plans/*.json")):
        plan = json.loads(path.read_text())
        case = scenario(plan, profiles)
        simulated = bench.sim(case)["step_time_s"]["mean"]
        errors.append(simulated / plan["real"] - 1)
        stages = case["parallel"]["pp"]
        times = f"{simulated:.1f}", f"{plan['real']:.1f}"
        rows.append([stages, plan["N"] // stages, *times, percent(errors[-1], signed=True)])
    rows.append(["**Median**", "", "", "", percent(statistics.median(map(abs, errors)))])
    return {"mixed-gpus": table(["Stages", "Replicas", "Simulated, s", "Real, s", "Error"], rows)}
