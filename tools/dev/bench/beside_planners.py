"""The CPU time of `plan`, beside that of other planners for the same jobs."""

import argparse
import contextlib
import itertools
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness import ROOT, Json, gradtwin, measure, print_table

SIMUMAX_SEARCH = """
import sys
from simumax.core import config, perf_llm
files = sys.argv[1] + "/configs/"
model = perf_llm.PerfLLM()
model.configure(
    strategy_config=config.StrategyConfig.init_from_config_file(
        files + "strategy/tp1_pp2_dp4_mbs1.json"),
    model_config=config.ModelConfig.init_from_config_file(files + "models/llama3-70b.json"),
    system_config=config.SystemConfig.init_from_config_file(
        files + "system/b200_bf16_ceperm.json"))
model.search_best_parallel_strategy(512, 6, 1, 1024, {}, verbose=False)
"""
SAILOR_SEARCH = """
import sys
import libplanner
root, model, job, a100, v100 = sys.argv[1:]
own = root + "/sailor/Planner/"
planner = libplanner.SailorPlanner(
    f"{own}sailor_planner/profiles/{model}/",
    root + "/sailor/providers/multizone_bandwidths_het.json",
    f"{own}simulations/configs/training_config_{job}.json",
    own + "llm_info.json",
    root + "/sailor/providers/gcp/communication_cost.json",
    True, False, own + "sailor_planner/dummy_quotas_dict.json", "throughput")
fleet = {"us-central1-a": {"A100-40": int(a100), "V100-16": int(v100)}}
assert planner.get_sorted_plans(fleet, 0.0, 0.0)
"""
LLAMA = {
    "cluster": {"nodes": [{"machine": "dgx-b200", "count": 64}]},
    "workload": {
        "model": "llama3-70b",
        "sequence": 4096,
        "global_batch": 1024,
        "stack": "megatron",
    },
}
TURING_SIZES = {"layers": 105, "hidden": 20480, "heads": 128, "ffn": 81920, "vocab": 51200}
# Calculon takes the largest batch up to 2,520 that its 641 replicas divide.
TURING_NODES: Json = {"machine": "dgx-a100", "count": 641}
TURING: Json = {
    "architecture": TURING_SIZES | {"gated_mlp": False},
    "sequence": 2048,
    "global_batch": 1923,
}


def three_kinds() -> Json:
    """4,096 GPUs on two sites."""
    counts = {"east": {"h100": 128, "a100": 128}, "west": {"b200": 64, "h100": 64, "a100": 128}}
    nodes = [
        {"site": site, "machine": f"dgx-{gpu}", "count": count}
        for site, own in counts.items()
        for gpu, count in own.items()
    ]
    network = {"topology": "sites", "wan": "1600Gbps", "wan_latency": "10ms"}
    job = {"model": "llama3-405b", "sequence": 8192, "global_batch": 2048, "stack": "megatron"}
    return {"cluster": {"nodes": nodes, "network": network}, "workload": job}


def beside(name: str, scenario: Json, modules: Path, command: Sequence[object]) -> list[str]:
    os.environ["PYTHONPATH"] = str(modules)
    # SimuMax's search deletes ./tmp.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        _, peer = measure([str(word) for word in command], warnings=False)
    ours = gradtwin("plan", scenario)
    times = [f"{peer.cpu_s:.3g} s", f"{ours.cpu_s:.2g} s", f"{peer.cpu_s / ours.cpu_s:.0f}"]
    return [name, *times, f"{ours.result['considered']:,}"]


def beside_calculon(checkout: Path) -> list[list[str]]:
    """Its README's search, and the same without host memory. `plan` is given the same hosts."""
    system = json.loads((checkout / "systems/a100_80g.json").read_text())
    job: list[str | Path] = [checkout / "models/turing-530B.json", "5128", "2520", "float16"]
    search = [checkout / "bin/calculon", "llm-optimal-execution", *job]
    rows = []
    for name, host_gib in (
        ("Calculon: Turing 530B on 5,128 A100", system["mem2"]["GiB"]),
        ("the same, without offloading to the host", 0),
    ):
        system["mem2"]["GiB"] = host_gib
        with (
            tempfile.NamedTemporaryFile("w", suffix=".json") as file,
            tempfile.NamedTemporaryFile("w", suffix=".yaml") as stack,
        ):
            # With no framework's rules, every layout is searched.
            print("{version: 1, base: megatron, framework: none}", file=stack, flush=True)
            print(json.dumps(system), file=file, flush=True)
            rest = [file.name, "best.json", "--mbs-break", "--noneok"]
            link = system["mem2"]["GBps"] * max(
                share for _, share in system["mem2"]["MB_efficiency"]
            )
            host = {"host_link": f"{link}GB/s", "host_bandwidth": "120GB/s"}
            host["host_memory"] = f"{8 * host_gib}GiB" if host_gib else "1B"
            workload = TURING | {"stack": stack.name}
            cluster = {"nodes": [TURING_NODES | host], "use": "all"}  # as Calculon does
            scenario = {"cluster": cluster, "workload": workload}
            rows.append(beside(name, scenario, checkout, [sys.executable, *search, *rest]))
    return rows


def beside_sailor(checkout: Path, python: Path) -> list[list[str]]:
    """The smallest and the largest of its paper's fleets, in nodes of four GPUs."""
    rows = []
    own = checkout / "sailor/Planner"
    for job, (a100, v100) in itertools.product(("opt_350", "gpt_neo27"), ((32, 96), (128, 384))):
        given = json.loads((own / f"simulations/configs/training_config_{job}.json").read_text())
        sizes = {"layers": given["num_layers"], "hidden": given["hidden_size"]}
        sizes |= {"heads": given["heads"], "vocab": given["vocab_size"], "gated_mlp": False}
        workload = {"architecture": sizes, "sequence": given["sequence_length"]}
        workload |= {"global_batch": given["global_batch_size"], "precision": "fp16"}
        nodes = [
            {"count": gpus // 4, "gpus": 4, "gpu": gpu, "nic": nic}
            for gpus, gpu, nic in ((a100, "a100-40gb", "50Gbps"), (v100, "v100", "32Gbps"))
        ]
        cluster = {"nodes": nodes, "network": {"transport": "tcp"}}
        scenario = {"cluster": cluster, "workload": workload | {"stack": "megatron"}}
        name = f"Sailor: {given['model']} on {a100} A100 and {v100} V100"
        search = [python, "-c", SAILOR_SEARCH, checkout, given["model"], job, str(a100), str(v100)]
        rows.append(beside(name, scenario, own / "sailor_planner/cpp_src", search))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simumax", type=Path, help="a checkout of MooreThreads/SimuMax")
    parser.add_argument("--calculon", type=Path, help="a checkout of calculon-ai/calculon")
    parser.add_argument("--sailor", type=Path, help="eth-easl/sailor, with its libplanner built")
    parser.add_argument("--sailor-python", type=Path, default=sys.executable, help="built for this")
    arguments = parser.parse_args()
    rows = []
    if arguments.simumax:
        path = arguments.simumax.absolute()
        name = "SimuMax: Llama 3 70B on 512 B200"
        rows.append(beside(name, LLAMA, path, [sys.executable, "-c", SIMUMAX_SEARCH, path]))
    if arguments.calculon:
        rows += beside_calculon(arguments.calculon.absolute())
    if arguments.sailor:
        rows += beside_sailor(arguments.sailor.absolute(), arguments.sailor_python)
    print_table(["Peer and job", "Its CPU time", "`plan`", "Times faster", "Our layouts"], rows)
    offers = str(ROOT / "scenarios/llama3-70b.yaml")
    for name, changes in (
        ("Llama 3 70B", []),
        ("with 1% jitter", ["--set=workload.jitter=1%"]),
        ("Llama 3 405B", ["--set=workload.model=llama3-405b", "--set=plan.deadline=300d"]),
    ):
        cost = gradtwin("plan", None, offers, *changes)
        print(f"Three offers, {name}: {cost.wall_s:.3g} s, {cost.cpu_s:.3g} s of CPU")
    for name, cost in (
        ("scenarios/fleet.yaml", gradtwin("plan", None, str(ROOT / "scenarios/fleet.yaml"))),
        ("Three kinds on two sites", gradtwin("plan", three_kinds())),
    ):
        print(f"{name}: {cost.wall_s:.3g} s, {cost.cpu_s:.3g} s of CPU")


if __name__ == "__main__":
    main()
