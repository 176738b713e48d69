"""Questions that `plan` once answered wrongly, and that more freedom never gives a worse plan."""

import json
import random
import shutil

import pytest
import yaml
from builders import merged, step_s
from cases import ANSWERS, LOGS
from test_plan import JOB, SMALL, as_flags, plan

DAY = 86400
H100, A100 = ({"machine": name, "price": 20} for name in ("dgx-h100", "dgx-a100"))


def best_job(document):
    return document["plans"][0]["result"]["job"]


@pytest.mark.heavy
def test_the_framework_chooses_the_stack(gradtwin):
    case = ANSWERS / "framework-without-stack.yaml"
    document = gradtwin.json("plan", case, "-o", "best.yaml")
    assert best_job(document)["time_s"] == pytest.approx(15.8 * DAY, rel=0.05)
    assert yaml.safe_load((gradtwin.folder / "best.yaml").read_text())["workload"]["stack"] == (
        "megatron"
    )
    other = gradtwin.json("plan", case, "--set", "workload.stack=pytorch")
    assert best_job(other) == best_job(document)
    assert "in place of pytorch" in other["warnings"][0]


def test_a_stack_chooses_its_framework_and_without_either_each_is_tried(gradtwin):
    own = {
        name: plan(gradtwin, merged(JOB, workload={"stack": name}))["plans"]
        for name in ("megatron", "torchtitan", "deepspeed", "transformers")
    }
    assert all(entry["framework"] == name for name, plans in own.items() for entry in plans)
    plans = plan(gradtwin, merged(JOB, workload={"stack": None}))["plans"]
    assert {entry["framework"] for entry in plans} == set(own)
    least_s = min(step_s(best["result"]) for best, *_ in own.values())
    assert step_s(plans[0]["result"]) == pytest.approx(least_s, rel=0.005)


def test_a_users_stack_is_never_taken_for_another_frameworks(gradtwin):
    gradtwin.write({"version": 1, "base": "torchtitan"}, "mine.yaml")
    scenario = merged(JOB, workload={"stack": "mine.yaml"}, plan={"framework": "megatron"})
    assert "not one of megatron" in gradtwin("plan", gradtwin.write(scenario), status=2).stderr


@pytest.mark.parametrize(
    "changes", [{"compressor": {"kind": "topk"}}, {"parallel": {"pp": 2, "schedule": "zb-2p"}}]
)
def test_what_no_framework_launches_is_planned_for_plain_pytorch(gradtwin, changes):
    scenario = merged(JOB, workload={"stack": None, "recompute": "none"}, **changes)
    best = plan(gradtwin, scenario)["plans"][0]
    assert (best["frameworks"], "framework" in best) == ([], False)
    assert "workload.stack" not in best["set"]


@pytest.mark.heavy
def test_the_readmes_plan_says_what_halves_the_time_and_where_it_runs(gradtwin):
    head = gradtwin("plan", gradtwin.root / "scenarios/llama3-70b.yaml", "-o", "best.yaml").stdout
    assert "more money halves the time: 128 nodes of dgx-h100" in head.splitlines()[1]
    assert "Runs in      megatron;" in head
    there = gradtwin.json("sim", "best.yaml", "--set", "workload.stack=torchtitan")
    assert not there["memory"]["fits"]


def test_another_framework_is_named_with_its_own_time(gradtwin):
    layout = {"tp": 2, "cp": 1, "pp": 1, "zero": 1, "sequence_parallel": True}
    best = plan(gradtwin, merged(JOB, parallel=layout, workload={"batch": 1}))["plans"][0]
    changes = as_flags(best["set"] | {"workload.stack": "torchtitan"})
    assert best["framework_times_s"] == {
        "megatron": best["result"]["job"]["time_s"],
        "torchtitan": gradtwin.json("sim", "scenario.yaml", *changes)["job"]["time_s"],
    }


def test_pytorchs_pipelines_keep_whole_weights_and_gradients(gradtwin):
    case = ANSWERS / "torchtitan-pipeline-zero3-oom.yaml"
    layouts = [entry["result"]["parallel"] for entry in gradtwin.json("plan", case)["plans"]]
    assert all(layout["pp"] == 1 or layout["zero"] < 2 for layout in layouts)
    result = gradtwin.json("sim", case, "--set", "parallel={pp: 2, zero: 3}")
    parts, of_a_stage = result["memory"]["parts_bytes"], result["parameters"] / 2
    assert parts["weights"] > 2 * 0.99 * of_a_stage
    assert parts["gradients"] > 4 * 0.99 * of_a_stage
    assert not result["memory"]["fits"]


def test_a_twentieth_of_the_memory_stays_free(gradtwin):
    scenario = merged(JOB, parallel={"tp": 1, "cp": 1, "pp": 1, "zero": 3}, workload={"batch": 4})
    shares = [
        best["headroom_bytes"] / best["result"]["memory"]["capacity_bytes"]
        for limits in ({}, {"headroom": 0})
        for best in plan(gradtwin, scenario | {"plan": limits})["plans"][:1]
    ]
    assert shares[1] < 0.05 <= shares[0]


@pytest.mark.heavy
def test_every_count_of_a_range_is_tried(gradtwin):
    document = gradtwin.json("plan", ANSWERS / "wider-range-misses-deadline.yaml")
    assert document["plans"][0]["nodes"] == 120
    assert best_job(document)["time_s"] == pytest.approx(10.5 * DAY, rel=0.02)


def test_a_spare_is_rented_to_meet_the_deadline(gradtwin):
    document = gradtwin.json("plan", ANSWERS / "spares-ignore-deadline.yaml", "-o", "best.yaml")
    job = best_job(document)
    assert (job["spares"], job["time_s"]) == (1, pytest.approx(18.0 * DAY, rel=0.03))
    assert gradtwin.json("sim", "best.yaml")["job"] == job


@pytest.mark.heavy
def test_more_spot_nodes_are_the_cheapest_way_to_be_safe(gradtwin):
    document = gradtwin.json("plan", ANSWERS / "deadline-advice-ignores-more-spot-nodes.yaml")
    (safe,) = (entry for entry in document["plans"] if entry.get("advised"))
    assert safe["offer"] == "spot"
    assert safe["result"]["job"]["time_range_s"][1] <= 14 * DAY
    assert safe["result"]["job"]["cost"] <= 1.14 * best_job(document)["cost"]
    assert f"{safe['nodes']} nodes of spot" in document["deadline_risk"]


@pytest.mark.parametrize("case", ["same-machine-two-offers", "spot-beside-on-demand"])
def test_spot_and_on_demand_nodes_of_one_machine_are_both_named(gradtwin, case):
    plans = gradtwin.json("plan", ANSWERS / f"{case}.yaml")["plans"]
    assert plans[0]["offer"] == "dgx-h100 spot"
    on_demand = next(entry for entry in plans if entry["offer"] == "dgx-h100")
    again = gradtwin.json("sim", ANSWERS / f"{case}.yaml", *as_flags(on_demand["set"]))
    assert again == on_demand["result"]


def test_offers_that_differ_in_little_have_names_of_their_own(gradtwin):
    offers = [H100 | {"count": 1}, H100 | {"count": 2}, H100 | {"count": 2, "price": 25}]
    apart = {"offers": offers, "combine": False}
    plans = plan(gradtwin, merged(JOB, plan=apart, **SMALL))["plans"]
    names = {"dgx-h100 (offer 1)", "dgx-h100 (offer 2)", "dgx-h100 at 25"}
    assert {entry["offer"] for entry in plans} == names


@pytest.mark.parametrize("command", ["plan", "tune"])
def test_a_written_scenario_follows_its_machine_and_moves_with_its_folder(gradtwin, command):
    for folder in ("project/models", "project/plans"):
        (gradtwin.folder / folder).mkdir(parents=True)
    sizes = {"hidden_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 8}
    gradtwin.write({"model_type": "llama"} | sizes, "project/models/config.json")
    scenario = merged(JOB, **SMALL)
    scenario = merged(scenario, workload={"model": "models/config.json", "batch": 4})
    gradtwin(command, gradtwin.write(scenario, "project/job.yaml"), "-o", "project/plans/best.yaml")
    shutil.move(gradtwin.folder / "project", gradtwin.folder / "moved")
    written = yaml.safe_load((gradtwin.folder / "moved/plans/best.yaml").read_text())
    assert written["cluster"] == JOB["cluster"]
    assert written["workload"]["model"] == "../models/config.json"
    machines = "cluster.nodes.0.machine=dgx-a100,dgx-b200"
    slow, fast = gradtwin.json("sweep", "moved/plans/best.yaml", "--vary", machines)["points"]
    assert step_s(slow["result"]) > 1.5 * step_s(fast["result"])


def test_a_written_scenario_keeps_the_conditions_of_a_measured_time(gradtwin):
    scenario = merged(JOB, workload={"step_time": "400ms"}, parallel={"cp": 1, "pp": 1})
    scenario["plan"] = {"offers": [A100 | {"count": 2}]}
    best = plan(gradtwin, scenario, "-o", "best.yaml")["plans"][0]
    assert step_s(gradtwin.json("sim", "best.yaml")) == step_s(best["result"])


@pytest.mark.parametrize("command", ["plan", "tune"])
@pytest.mark.parametrize("name", ["config.json", "stack.yaml", "network.yaml"])
def test_no_file_that_the_scenario_names_is_overwritten(gradtwin, command, name):
    shutil.copy(gradtwin.root / "scenarios/llama3-70b.config.json", gradtwin.folder / "config.json")
    gradtwin.write({"version": 1, "base": "megatron"}, "stack.yaml")
    gradtwin("calibrate", LOGS / "unnamed-alltoall.log", "-o", "network.yaml")
    scenario = merged(
        JOB,
        cluster={"network": {"calibration": "network.yaml"}},
        workload={"model": "config.json", "stack": "stack.yaml"},
    )
    before = (gradtwin.folder / name).read_bytes()
    done = gradtwin(command, gradtwin.write(scenario), "-o", name, status=2)
    assert "would be lost" in done.stderr
    assert (gradtwin.folder / name).read_bytes() == before


def test_a_network_calibration_stays_with_its_machine(gradtwin):
    gradtwin.write("version: 2\nnode_rate: 20GB/s\n", "network.yaml")
    offers = {"offers": [H100 | {"count": 2}, A100 | {"count": 2}]}

    def times(**network):
        document = plan(gradtwin, merged(JOB, cluster={"network": network}, plan=offers, **SMALL))
        best = {entry["offer"]: step_s(entry["result"]) for entry in reversed(document["plans"])}
        return best, document["warnings"]

    (plain, _), (calibrated, warnings) = times(), times(calibration="network.yaml")
    assert calibrated["dgx-a100"] == plain["dgx-a100"]
    assert calibrated["dgx-h100"] != plain["dgx-h100"]
    assert "dgx-a100 goes without it" in warnings[0]


def test_counts_and_offers_that_an_event_rules_out_are_named(gradtwin):
    offers = [H100 | {"max_count": 4}, A100 | {"max_count": 2}]
    events = [{"kind": "slowdown", "rank": 20, "factor": 1.2}]
    document = plan(gradtwin, merged(JOB, events=events, plan={"offers": offers}, **SMALL))
    left_out, too_few = document["warnings"]
    assert left_out.startswith("The offer dgx-a100 is left out") and "20" in left_out
    assert too_few.startswith("Plans on 1 to 2 nodes of dgx-h100 were left out") and "20" in too_few


def seeded_question(seed):
    """A job, and a plan section with all the freedom."""
    rng = random.Random(seed)
    offers = [
        {"name": machine, "machine": machine, "price": rng.uniform(*prices)}
        | {"min_count": rng.randint(1, 3), "max_count": rng.randint(12, 30)}
        | rng.choice([{}, {"interrupted_every": f"{rng.randint(1, 9)}d"}])
        for machine, prices in (("dgx-h100", (16, 24)), ("dgx-a100", (7, 12)))
    ]
    scenario = {
        "steps": 2,
        "workload": {
            "model": rng.choice(["llama3-8b", "llama2-13b", "qwen3-4b", "qwen3-30b-a3b"]),
            "sequence": rng.choice([2048, 4096]),
            "global_batch": rng.choice([120, 128, 192, 336]),
            "stack": rng.choice(["megatron", "torchtitan"]),
        },
        "job": {
            "tokens": "200B",
            "node_mtbf": f"{rng.randint(20, 300)}d",
            "repair": f"{rng.randint(2, 100)}h",
            "restart": "15min",
            "checkpoint_time": "1min",
        },
    }
    limit = rng.choice(
        [{}, {"deadline": f"{rng.randint(3, 12)}d"}, {"budget": rng.uniform(2e4, 5e4)}]
    )
    return scenario, {"offers": offers} | limit


def with_less_freedom(seed):
    scenario, question = seeded_question(seed)
    rng = random.Random(-seed)
    for offer in question["offers"]:
        for low, width in ((rng.randint(3, 9), 3), (offer["max_count"] - 3, 2)):
            counts = {"min_count": low, "max_count": low + width}
            yield scenario | {"plan": question | {"offers": [offer | counts]}}
    for spares in (0, 1, 3):
        yield merged(scenario, job={"spares": spares}) | {"plan": question}


def merit(document):
    """Lower is better: by how much the best plan misses its limit, and then its time or cost."""
    job = best_job(document)
    over = max(
        1,
        job["time_s"] / document.get("deadline_s", 1e99),
        job["cost"] / document.get("budget", 1e99),
    )
    return over, job["cost" if document["goal"] == "cheapest" else "time_s"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "seed", [0, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in (1, *range(3, 40)))]
)
def test_more_freedom_never_gives_a_worse_plan(gradtwin, seed):
    scenario, question = seeded_question(seed)
    over, score = merit(plan(gradtwin, scenario | {"plan": question}))
    for narrower in with_less_freedom(seed):
        document = plan(gradtwin, narrower, status=None)
        if not document["plans"]:
            continue
        its_over, its_score = merit(document)
        assert over <= (1.01 * its_over if its_over > 1 else 1), json.dumps(narrower)
        assert its_over > 1 or score <= 1.01 * its_score, json.dumps(narrower)
