"""`plan` on unlike GPUs, slow nodes, several sites and offers that combine."""

import random

import pytest
import yaml
from builders import merged, step_s
from conftest import ROOT
from test_plan import as_flags, plan
from test_report import Page
from test_unlike import A100, H100

pytestmark = pytest.mark.heavy

FLEET = yaml.safe_load((ROOT / "scenarios/fleet.yaml").read_text())
TWO_NODES = {
    "steps": 2,
    "cluster": {"nodes": [H100, A100]},
    "workload": {"model": "qwen3-8b", "sequence": 4096, "global_batch": 128, "stack": "megatron"},
    "job": {"tokens": "100B"},
}
WAN = {"topology": "sites", "wan": "10Gbps", "wan_latency": "30ms"}
REGIONS = [H100 | {"site": site, "count": 8} for site in ("east", "west")]
TWO_REGIONS = merged(
    FLEET, cluster={"nodes": REGIONS, "network": WAN}, workload={"global_batch": 1024}
)


def best(gradtwin, scenario, *arguments):
    return plan(gradtwin, scenario, *arguments)["plans"][0]


def job_of(entry):
    return entry["result"]["job"]


@pytest.mark.parametrize(
    ("scenario", "guess"),
    [
        (TWO_NODES, {"pp": 2, "layers": [28, 8]}),
        (FLEET, {"tp": 8, "pp": 3, "sequence_parallel": True, "layers": [44, 19, 17]}),
    ],
)
def test_the_plan_beats_a_first_guess_by_hand(gradtwin, scenario, guess):
    by_hand = gradtwin.sim(merged(scenario, parallel=guess | {"zero": 1}, workload={"batch": 1}))
    found = best(gradtwin, scenario, "-o", "best.yaml")
    assert job_of(found)["time_s"] < by_hand["job"]["time_s"]
    assert gradtwin.json("sim", "best.yaml")["job"] == job_of(found)
    gradtwin("export", "megatron", "best.yaml", "-o", "launch")


def test_a_region_behind_a_slow_link_is_left_out(gradtwin):
    document = plan(gradtwin, TWO_REGIONS)
    alone = best(gradtwin, merged(TWO_REGIONS, cluster={"nodes": REGIONS[:1], "network": None}))
    both = best(gradtwin, merged(TWO_REGIONS, cluster={"use": "all"}))
    assert job_of(document["plans"][0])["cost"] <= 1.001 * job_of(alone)["cost"]
    assert document["plans"][0]["set"]["cluster.use"] == ["0..7"]
    (west,) = document["worth"]
    assert (west["used"], west["break_even_price"] < 0) == (False, True)
    assert west["time_s"] <= 1.01 * job_of(both)["time_s"]
    assert "plan.convergence" in document["across_sites"]


def small_sites(wan, **workload):
    nodes = [A100 | {"site": site} for site in "ab"]
    cluster = {"nodes": nodes, "network": WAN | {"wan": wan, "wan_latency": "1ms"}}
    return merged(TWO_NODES, cluster=cluster, workload=workload)


@pytest.mark.parametrize(
    ("workload", "stages"),
    [
        ({"global_batch": 128}, 2),  # a step's activations are fewer bytes than its gradients
        ({"model": "gpt2-medium", "sequence": 1024, "global_batch": 16384}, 1),
    ],
)
def test_the_axis_with_the_least_traffic_crosses_the_slow_link(gradtwin, workload, stages):
    result = best(gradtwin, small_sites("20Gbps", **workload))["result"]
    assert (result["ranks"], min(result["parallel"]["pp"], 2)) == (16, stages)


def test_local_steps_join_sites_only_where_their_cost_is_allowed(gradtwin):
    scenario = small_sites("10Gbps", model="gpt3-1.3b", sequence=2048, global_batch=32)
    scenario["job"] = {"tokens": "26B"}
    exact, published = (
        best(gradtwin, scenario | {"plan": {"convergence": allowed}})
        for allowed in ("exact", "published")
    )
    assert (exact["result"]["ranks"], exact["convergence"]["basis"]) == (8, "exact")
    assert (published["result"]["ranks"], published["convergence"]["basis"]) == (16, "published")
    factor = published["convergence"]["compute_factor"]
    assert factor * job_of(published)["time_s"] < job_of(exact)["time_s"]
    again = gradtwin.json("sim", "scenario.yaml", *as_flags(published["set"]))
    assert again["job"] == job_of(published)


def test_offers_with_few_nodes_combine_and_each_has_its_break_even_price(gradtwin):
    def asked(price, **settings):
        offers = [H100 | {"max_count": 1}, A100 | {"max_count": 1, "price": price}]
        return plan(
            gradtwin, TWO_NODES | {"plan": {"offers": offers} | settings}, "-o", "best.yaml"
        )

    document = asked(11)
    winner, (_, added) = document["plans"][0], document["worth"]
    assert [each["nodes"] for each in winner["used"]] == [1, 1]
    assert gradtwin.json("sim", "best.yaml")["job"] == job_of(winner)
    gradtwin("report", gradtwin.write(document, "plan.json"), "-o", "plan.html")
    assert added["sentence"] in Page((gradtwin.folder / "plan.html").read_text()).text
    alone = job_of(asked(11, combine=False)["plans"][0])
    assert added["time_without_s"] == pytest.approx(alone["time_s"], rel=0.01)
    at_that_price = job_of(asked(added["break_even_price"])["plans"][0])
    assert at_that_price["cost"] == pytest.approx(added["cost_without"])


@pytest.mark.parametrize(
    ("other", "combines"),
    [
        ({"machine": "dgx-h200"}, True),
        ({"machine": "aws-p5.48xlarge"}, False),
        ({"machine": "dgx-h200", "site": "far"}, False),
        ({"machine": "dgx-a100"}, False),  # it has no fp8
    ],
)
def test_only_offers_that_can_work_together_combine(gradtwin, other, combines):
    offers = [H100 | {"count": 1}, other | {"count": 1, "price": 30}]
    scenario = merged(TWO_NODES, cluster={"nodes": [H100]}, workload={"precision": "fp8"})
    document = plan(gradtwin, scenario | {"plan": {"offers": offers}})
    assert document["plans"][0]["result"]["nodes"] == 1 + combines
    assert len(document["worth"]) == 2 * combines


@pytest.mark.parametrize(("factor", "is_used"), [(1.5, True), (30, False)])
def test_a_slow_node_gets_fewer_layers_or_none(gradtwin, factor, is_used):
    events = [{"kind": "slowdown", "node": 1, "factor": factor}]
    scenario = merged(TWO_NODES, cluster={"nodes": [H100 | {"count": 2}]}, events=events)
    layers = {p["nodes"]: p["layers"] for p in best(gradtwin, scenario)["result"]["assignment"]}
    assert ("1" in layers) == is_used
    assert not is_used or 1.2 < layers["0"] / layers["1"] < 2


def test_a_heavy_head_gives_the_last_of_equal_stages_fewer_layers(gradtwin):
    scenario = merged(
        TWO_NODES,
        cluster={"nodes": [H100]},
        workload={"model": "llama3.2-1b"},
        parallel={"pp": 4, "tp": 1, "schedule": "1f1b"},
    )
    found = best(gradtwin, scenario)
    others = {key: value for key, value in found["set"].items() if key != "parallel.layers"}
    even = gradtwin.json("sim", "scenario.yaml", *as_flags(others))
    assert found["set"]["parallel.layers"][-1] < 3
    assert step_s(found["result"]) < 0.8 * step_s(even)


def test_replicas_get_batches_by_their_speed(gradtwin):
    nodes = [{"gpu": "a100-80gb", "nic": "400Gbps", "speed": speed} for speed in (1, 1, 0.5)]
    workload = {"model": "gpt2-medium", "sequence": 1024, "global_batch": 40, "stack": "pytorch"}
    scenario = merged(TWO_NODES, cluster={"nodes": nodes}, workload=workload, parallel={"pp": 1})
    assert best(gradtwin, scenario)["set"]["parallel.batches"] == ["2x16", 8]


def test_the_job_keeps_away_from_a_rack_with_a_neighbour(gradtwin):
    network = {"topology": "fat-tree", "nodes_per_rack": 1}
    events = [{"kind": "bandwidth", "uplink": 0, "share": "0.1%"}]
    cluster = {"nodes": [H100 | {"count": 3}], "network": network}
    found = best(gradtwin, merged(TWO_NODES, cluster=cluster, events=events))
    assert found["set"]["cluster.use"] == ["1..2"]


def seeded_growth(seed):
    """A job, and its nodes as more and more are added."""
    rng = random.Random(seed)
    machines = ["dgx-h100", "dgx-a100", "aws-p4d.24xlarge", "aws-g6e.48xlarge", "dgx-b200"]
    workload = {
        "model": rng.choice(["qwen3-4b", "llama3-8b", "llama3.2-1b", "olmoe-1b-7b"]),
        "sequence": rng.choice([2048, 4096]),
        "global_batch": rng.choice([96, 128, 240]),
        "stack": rng.choice(["megatron", "torchtitan", "pytorch"]),
    }
    network = rng.choice([{}, {}, WAN, {"topology": "fat-tree", "oversubscription": 4}])
    nodes = []
    for _ in range(4):
        if nodes and rng.random() < 0.4:
            nodes = [*nodes[:-1], nodes[-1] | {"count": nodes[-1]["count"] + rng.randint(1, 3)}]
        else:
            added = {"machine": rng.choice(machines), "count": rng.choice([1, 1, 2, 3, 4])}
            nodes = [*nodes, added | ({"site": rng.choice("ab")} if network == WAN else {})]
        has_links = network != WAN or len({group["site"] for group in nodes}) > 1
        cluster = {
            "nodes": nodes,
            "network": (network if has_links else {}) | {"transport": "rdma"},
        }
        yield {"steps": 1, "cluster": cluster, "workload": workload}


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 40))]
)
def test_adding_nodes_never_makes_the_fastest_plan_slower(gradtwin, seed):
    """A search stops at gains under half a percent."""
    least_s = float("inf")
    for scenario in seeded_growth(seed):
        seconds = step_s(best(gradtwin, scenario)["result"])
        assert seconds <= 1.005 * least_s, scenario
        least_s = min(least_s, seconds)
