"""`plan` on small seeded fleets of unlike GPUs, beside the best of every way to use them."""

import argparse
import itertools
import math
import random
from collections.abc import Iterator

from harness import Json, gradtwin, print_table

GPUS = ["h100", "a100-80gb", "a100-40gb", "l40s", "a10g", "l4", "rtx4090", "rtx3090"]
SCHEDULES: list[Json] = [{"schedule": name} for name in ("1f1b", "1f1b", "zb-1p", "zb-v")]
SCHEDULES.append({"schedule": "interleaved", "vpp": 2})
MOST_POINTS = 20_000  # of one sweep
TWO_CHUNKS = ("zb-v", "interleaved")


def fleet(seed: int) -> Json:
    """The seed fixes the schedule and ZeRO's stage, and with two chunks a stage the micro-batch."""
    rng = random.Random(seed)
    counts, gpus = rng.choice(
        [([1, 1], 2), ([1, 2], 1), ([1, 1, 1], 1), ([2, 2], 1), ([1, 3], 1), ([1, 1, 2], 1)]
    )
    nic = rng.choice(["10Gbps", "50Gbps", "200Gbps"])
    nodes = [
        {"count": count, "gpus": gpus, "gpu": gpu, "nic": nic}
        for count, gpu in zip(counts, rng.sample(GPUS, len(counts)), strict=True)
    ]
    hidden = rng.choice([2048, 4096, 5120])
    sizes = {"layers": rng.choice([6, 8]), "hidden": hidden, "ffn": 4 * hidden, "heads": 16}
    workload = {
        "architecture": sizes | {"kv_heads": 4, "vocab": rng.choice([32000, 128000])},
        "sequence": rng.choice([1024, 4096, 8192]),
        "global_batch": rng.choice([6, 9, 15] if sum(counts) == 3 else [8, 8, 14]),
        "stack": "pytorch",
        "offload": [],
        "loss": "auto",
    }
    parallel = {"cp": 1, "zero": rng.choice([0, 1, 1, 3])} | rng.choice(SCHEDULES)
    workload |= {"batch": 1} if parallel["schedule"] in TWO_CHUNKS else {}
    return {"steps": 1, "cluster": {"nodes": nodes}, "workload": workload, "parallel": parallel}


def divisors(number: int) -> list[int]:
    return [each for each in range(1, number + 1) if number % each == 0]


def splits(total: int, least: list[int]) -> Iterator[list[int]]:
    """Every way to deal `total` out, so that each place has its least."""
    for places in itertools.combinations_with_replacement(range(len(least)), total - sum(least)):
        yield [own + places.count(place) for place, own in enumerate(least)]


def orders(scenario: Json, count: int) -> list[list[int]]:
    """Nodes of one group are alike, so only one of the orders that swap them is kept."""
    groups = [
        g for g, group in enumerate(scenario["cluster"]["nodes"]) for _ in range(group["count"])
    ]
    every = itertools.permutations(range(len(groups)), count)
    first = {tuple(groups[node] for node in order): list(order) for order in reversed(list(every))}
    return list(first.values())


def meshes(scenario: Json, ranks: int) -> Iterator[Json]:
    given, layers = scenario["parallel"], scenario["workload"]["architecture"]["layers"]
    for tp, pp in itertools.product([1, 2, 4], divisors(ranks)):
        dp, rest = divmod(ranks, tp * pp)
        chunks = pp * (2 if given["schedule"] in TWO_CHUNKS else 1)
        # PyTorch's pipelines cannot shard more than the optimiser.
        if rest or (pp > 1 and (chunks > layers + 2 or given["zero"] > 1)):
            continue
        mesh = {"tp": tp, "pp": pp} | (given if pp > 1 else {"zero": given["zero"]})
        states: list[Json] = [{}] + ([{"shard": 2}] if dp == 4 and given["zero"] else [])
        overlaps: list[Json] = [{}]
        overlaps += [{"sequence_parallel": True, "tp_overlap": True}] if tp > 1 else []
        stages = [{"layers": each} for each in splits(layers, [0, *[1] * (chunks - 2), 0])]
        for state, overlap, split in itertools.product(
            states, overlaps, stages if pp > 1 else [{}]
        ):
            yield mesh | state | overlap | split


def layouts(scenario: Json, ranks: int) -> Iterator[Json]:
    """Each is a `parallel` section, with the `batch` of the workload."""
    total, given = scenario["workload"]["global_batch"], scenario["workload"].get("batch")
    for mesh in meshes(scenario, ranks):
        dp = ranks // (mesh["tp"] * mesh["pp"])
        for batch in [given] if given else divisors(total):
            yield from [mesh | {"batch": batch}] if total % (batch * dp) == 0 else []
        has_shares = dp == ranks and "shard" not in mesh and not given  # as `attach` runs them
        for samples in divisors(total) if has_shares else []:
            every = splits(samples, [1] * dp) if samples > dp else []
            yield from (mesh | {"batches": each} for each in every if len(set(each)) > 1)


def recomputations(scenario: Json, point: Json) -> Iterator[Json]:
    """Of a point that is too large. A stage that fits as it is recomputes nothing."""
    yield point["layout"] | {"recompute": "selective"}
    most = [0] * point["layout"]["pp"]
    for part in point["assignment"]:
        if part["needed_bytes"] > part["capacity_bytes"]:
            most[part["stage"]] = part["layers"]
    for counts in itertools.product(*(range(1, count + 1) or [0] for count in most)):
        yield point["layout"] | {"recompute": "full", "recompute_layers": list(counts)}


def simulate(scenario: Json, uses: list[list[int]], tried: list[Json]) -> list[Json]:
    """Gives the `use`, `layout`, `step_s`, `assignment` and `fits` of each that can run."""
    found = []
    of_workload = ("batch", "recompute")

    def workload_of(layout: Json) -> list[tuple[str, object]]:
        return [(key, layout[key]) for key in of_workload if key in layout]

    for keys, alike in itertools.groupby(sorted(tried, key=workload_of), workload_of):
        group, step = list(alike), MOST_POINTS // len(uses)
        for part in (group[first : first + step] for first in range(0, len(group), step)):
            sections = [{k: v for k, v in each.items() if k not in of_workload} for each in part]
            question = scenario | {
                "workload": scenario["workload"] | dict(keys),
                "sweep": {"vary": {"cluster.use": uses, "parallel": sections}},
            }
            points = gradtwin("sweep", question).result["points"]
            for point, (use, layout) in zip(points, itertools.product(uses, part), strict=True):
                if result := point.get("result"):
                    seconds, fits = result["step_time_s"]["mean"], result["memory"]["fits"]
                    facts = {"step_s": seconds, "fits": fits, "assignment": result["assignment"]}
                    found.append({"use": use, "layout": layout} | facts)
    return found


def fastest(points: list[Json]) -> Json:
    fitting = (point for point in points if point.get("fits"))
    return min(fitting, key=lambda point: point["step_s"], default={"step_s": math.inf})


def best_of_all(scenario: Json) -> tuple[Json, int]:
    """And how many were simulated. Recomputing only adds time, so it is tried only on a layout that
    is too large without it, and faster than the best that fits."""
    groups = scenario["cluster"]["nodes"]
    found = []
    for count in range(1, sum(group["count"] for group in groups) + 1):
        every = list(layouts(scenario, count * groups[0]["gpus"]))
        uses = orders(scenario, count)
        found += simulate(scenario, uses, [each for each in every if "batches" not in each])
        # Every order of the batches is there already, so one order of the nodes will do.
        uses = [use for use in uses if use == sorted(use)]
        found += simulate(scenario, uses, [each for each in every if "batches" in each])
    best, total = fastest(found), len(found)
    cramped = [point for point in found if point["step_s"] < best["step_s"]]
    for use in {tuple(point["use"]): point["use"] for point in cramped}.values():
        own = [point for point in cramped if point["use"] == use]
        least = simulate(scenario, [use], [p["layout"] | {"recompute": "full"} for p in own])
        best, total = fastest([best, *least]), total + len(least)
        fitting = [each["layout"] for each in least if each["fits"]]
        for point in own:
            point["can_fit"] = point["layout"] | {"recompute": "full"} in fitting
    for point in sorted(cramped, key=lambda point: point["step_s"]):
        if point["can_fit"] and point["step_s"] < best["step_s"]:
            more = simulate(scenario, [point["use"]], list(recomputations(scenario, point)))
            best, total = fastest([best, *more]), total + len(more)
    return best, total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=30)
    arguments = parser.parse_args()
    rows: list[list[str]] = []
    for seed in itertools.count(arguments.first):
        if len(rows) == arguments.count:
            break
        scenario = fleet(seed)
        best, total = best_of_all(scenario)
        if math.isinf(best["step_s"]):
            continue
        plan = gradtwin("plan", scenario | {"plan": {"headroom": 0}}).result["plans"][0]
        off = plan["result"]["step_time_s"]["mean"] / best["step_s"] - 1
        nodes = ", ".join(
            f"{g['count']} × {g['gpus']} {g['gpu']}" for g in scenario["cluster"]["nodes"]
        )
        rows.append([str(seed), nodes, f"{total:,}", f"{best['step_s']:.3f}", f"{off:+.2%}"])
        print(
            *rows[-1],
            *([best["use"], best["layout"], plan["set"]] if off > 0.01 else []),
            flush=True,
        )
    print_table(["Seed", "Nodes", "Simulated", "Best step, s", "`plan`"], rows)


if __name__ == "__main__":
    main()
