"""Jobs on unlike GPUs: chosen nodes, unequal stages and batches, and a neighbour on the uplinks."""

import json

import pytest
from builders import GB, ideal, merged, ring_s, step_s
from test_export import after, started
from test_report import HOSTILE, Page

COMPUTE_S, SIZE = 0.09, 1e8
H100, A100 = {"machine": "dgx-h100", "price": 20}, {"machine": "dgx-a100", "price": 11}
TWO_KINDS = {
    "steps": 1,
    "cluster": {"nodes": [H100, A100]},
    "workload": {"model": "qwen3-8b", "sequence": 4096, "global_batch": 64, "stack": "megatron"},
    "parallel": {"pp": 2, "zero": 1, "layers": [24, 12]},
}


def of_speeds(*speeds, **changes):
    nodes = [{"nic": "1GB/s", "speed": speed, "price": 10 * speed} for speed in speeds]
    return merged(ideal(1, cluster={"nodes": nodes}), **changes)


@pytest.mark.parametrize("use", [[0, 2], ["2", "0"], "0, 2", ["2..2", "0-0"]])
def test_nodes_that_are_left_out_cost_neither_time_nor_money(gradtwin, use):
    result = gradtwin.sim(of_speeds(1, 0.1, 2, cluster={"use": use}))
    assert step_s(result) == pytest.approx(COMPUTE_S + ring_s(2, SIZE))
    assert (result["ranks"], result["price_per_hour"]) == (2, 30)


@pytest.mark.parametrize("target", ["node", "rank"])
@pytest.mark.parametrize(("slow", "compute_s"), [(1, COMPUTE_S), (2, 3 * COMPUTE_S / 2)])
def test_an_event_keeps_to_the_node_as_it_is_listed(gradtwin, target, slow, compute_s):
    events = [{"kind": "slowdown", target: slow, "factor": 3}]
    result = gradtwin.sim(of_speeds(1, 1, 2, cluster={"use": [2, 0]}, events=events))
    assert step_s(result) == pytest.approx(compute_s + ring_s(2, SIZE))


def test_nodes_stay_in_their_racks(gradtwin):
    network = {"topology": "fat-tree", "nodes_per_rack": 2, "core_latency": "1ms"}
    for use, latency in ([2, 3], 1e-5), ([1, 2], 1.01e-3):
        result = gradtwin.sim(ideal(4, cluster={"network": network, "use": use}))
        assert step_s(result) == pytest.approx(COMPUTE_S + ring_s(2, SIZE, latency=latency))


@pytest.mark.parametrize("detail", ["auto", "message"])
@pytest.mark.parametrize(
    ("batches", "compute_s"), [(["2x64", 32], COMPUTE_S), ([32, 80, 48], 1.5 * COMPUTE_S)]
)
def test_each_replica_computes_its_own_batch(gradtwin, detail, batches, compute_s):
    result = gradtwin.sim(of_speeds(1, 1, 0.5, parallel={"batches": batches}, detail=detail))
    assert step_s(result) == pytest.approx(compute_s + ring_s(3, SIZE))
    assert result["assignment"][-1]["compute_s"] == pytest.approx(compute_s)
    assert result["samples_per_s"] * step_s(result) == pytest.approx(160)


def test_unequal_stages_on_unlike_speeds_follow_the_closed_form(gradtwin):
    """GPipe fills and drains through every stage, and the slowest sets the pace in between."""
    workload = {"layers": 9, "activation": "0B", "gradient": "36B"}
    for layers, stages_s in ([6, 3], (0.06, 0.06)), ([4, 5], (0.04, 0.1)):
        parallel = {"pp": 2, "schedule": "gpipe", "layers": layers}
        scenario = of_speeds(1, 0.5, workload=workload, parallel=parallel)
        result = gradtwin.sim(merged(scenario, strategy={"accumulate": 8}))
        assert step_s(result) == pytest.approx(sum(stages_s) + 7 * max(stages_s), rel=1e-3)


def test_each_stage_is_timed_and_sized_as_on_a_cluster_of_its_own_gpu(gradtwin):
    mixed, *alike = (
        gradtwin.sim(merged(TWO_KINDS, cluster={"nodes": nodes}))["assignment"]
        for nodes in ([H100, A100], [H100, H100], [A100, A100])
    )
    for stage, own in enumerate(alike):
        for figure in "compute_s", "needed_bytes", "capacity_bytes":
            assert mixed[stage][figure] == pytest.approx(own[stage][figure], rel=1e-6)
    # One factor for a node could not do that: the head gains otherwise than the layers do.
    ratios = [slow["compute_s"] / fast["compute_s"] for fast, slow in zip(*alike, strict=True)]
    assert ratios[0] != pytest.approx(ratios[1], rel=0.002)


def test_the_gpu_that_is_shortest_of_memory_decides_the_fit(gradtwin):
    small = {"machine": "aws-p4d.24xlarge"}
    fitting, cramped = (
        gradtwin.sim(merged(TWO_KINDS, cluster={"nodes": nodes}))["memory"]
        for nodes in ([H100, small], [small, H100])
    )
    assert (fitting["fits"], cramped["fits"]) == (True, False)
    assert cramped["capacity_bytes"] < 45e9


def test_each_stage_recomputes_its_own_count(gradtwin):
    def stages(**changes):
        parts = gradtwin.sim(merged(TWO_KINDS, **changes))["assignment"]
        return [(part["compute_s"], part["needed_bytes"]) for part in parts]

    full = {"recompute": "full"}
    own = stages(workload=full, parallel={"recompute_layers": [5, 0]})
    assert own[0] == pytest.approx(stages(workload=full | {"recompute_layers": 5})[0])
    assert own[1] == pytest.approx(stages()[1])


def racks(*events, **changes):
    network = {"topology": "fat-tree", "nodes_per_rack": 4, "placement": "scattered"}
    events = [{"kind": "bandwidth", **event} for event in events]
    return ideal(16, cluster={"network": network}, events=events, **changes)


@pytest.mark.parametrize("detail", ["auto", "message"])
@pytest.mark.parametrize("event", [{"uplink": "all", "share": "25%"}, {"uplink": 2, "to": "1GB/s"}])
def test_a_neighbour_takes_its_share_of_the_uplinks(gradtwin, detail, event):
    """All four messages of a ring leave each rack."""
    result = gradtwin.sim(racks(event, detail=detail))
    assert step_s(result) == pytest.approx(COMPUTE_S + ring_s(16, SIZE, GB / 4), rel=0.01)


def test_a_neighbour_spares_a_job_inside_one_rack(gradtwin):
    scenario = merged(racks({"uplink": "all", "share": "1%"}), cluster={"use": [0, 4, 8, 12]})
    assert step_s(gradtwin.sim(scenario)) == pytest.approx(COMPUTE_S + ring_s(4, SIZE))


@pytest.mark.parametrize(
    "event", [{"share": "20%", "every": "1s", "duration": "300ms"}, {"trace": "uplink.csv"}]
)
def test_a_neighbour_that_comes_and_goes_costs_part_of_that(gradtwin, event):
    gradtwin.write("time_s,bandwidth_Gbps\n0,32\n0.5,6.4\n1,32\n", "uplink.csv")
    auto, message = (
        step_s(gradtwin.sim(racks({"uplink": 1} | event, steps=20, detail=detail)))
        for detail in ("auto", "message")
    )
    assert auto == pytest.approx(message, rel=0.01)
    assert 1.1 * (COMPUTE_S + ring_s(16, SIZE)) < auto < ring_s(16, SIZE, GB / 5)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cluster": {"use": [0, 3]}}, "use: "),
        ({"cluster": {"use": ["0..1", 1]}}, "twice"),
        ({"cluster": {"use": []}}, "use: "),
        ({"parallel": {"batches": [8, 8]}}, "each of the 3 replicas, and not 2"),
        ({"parallel": {"batches": [8, 0, 8]}}, "a batch of 1 or more"),
        ({"parallel": {"batches": ["3x8"]}, "policies": [{"kind": "rebalance"}]}, "keep one"),
        ({"parallel": {"batches": ["3x8"]}, "workload": {"batch": None}}, "workload.batch too"),
        ({"parallel": {"recompute_layers": [1]}}, "recompute: full"),
        ({"events": [{"kind": "bandwidth", "uplink": 0, "share": "50%"}]}, "fat-tree"),
    ],
)
def test_what_cannot_be_is_refused_with_its_line(gradtwin, changes, cause):
    done = gradtwin("sim", gradtwin.write(of_speeds(1, 1, 1, **changes)), status=2)
    assert cause in done.stderr and "scenario.yaml:" in done.stderr


def test_explain_values_each_uneven_part_by_undoing_it(gradtwin):
    scenario = of_speeds(1, 1, 0.5, parallel={"batches": [80, 80, 32]})
    (undone,) = gradtwin.sim(scenario, "--explain")["undone"]
    assert undone["change"] == "equal batches"
    assert undone["step_time_s"] == pytest.approx(2 * COMPUTE_S + ring_s(3, SIZE))
    result = gradtwin.sim(TWO_KINDS, "--explain")
    even = gradtwin.sim(merged(TWO_KINDS, parallel={"layers": None}))
    assert result["undone"][0]["gain"] == pytest.approx(step_s(result) / step_s(even) - 1)


def test_explain_values_the_neighbour_and_the_sites(gradtwin):
    sites = {"network": {"topology": "sites", "wan": "100MB/s"}}
    for scenario, change, ranks in (
        (racks({"uplink": "all", "share": "25%"}), "no neighbour on the uplinks", 16),
        (of_speeds(1, 1, cluster=sites), "every node at one site", 2),
    ):
        gains = {each["change"]: each for each in gradtwin.sim(scenario, "--explain")["explain"]}
        assert gains[change]["step_time_s"] == pytest.approx(COMPUTE_S + ring_s(ranks, SIZE))


def test_megatron_gets_the_order_of_the_hosts_and_each_stages_recomputation(gradtwin):
    scenario = merged(
        TWO_KINDS,
        cluster={"nodes": [H100, A100 | {"count": 2, "name": "$(old)"}], "use": [2, 0]},
        workload={"recompute": "full"},
        parallel={"layers": [10, 26], "recompute_layers": [0, 7]},
    )
    gradtwin("export", "megatron", gradtwin.write(scenario), "-o", "out")
    script = (gradtwin.folder / "out/launch.sh").read_text()
    (first, _), (last, _) = (started(gradtwin, script, NODE=node) for node in "20")
    assert [after(words, "--node-rank") for words in (first, last)] == ["0", "1"]
    assert after(first, "--pipeline-model-parallel-layout") == "Et*10|t*26L"
    assert "--recompute-num-layers" not in first and after(last, "--recompute-num-layers") == "7"
    hosts = json.loads((gradtwin.folder / "out/hosts.json").read_text())
    assert [(h["node"], h["group"], h["stages"]) for h in hosts] == [
        (2, "$(old)", [0]),
        (0, "dgx-h100", [1]),
    ]


def test_no_framework_is_given_unequal_batches(gradtwin):
    scenario = merged(TWO_KINDS, parallel=None, workload={"global_batch": None})
    scenario["parallel"] = {"zero": 1, "batches": ["8x2", "8x1"]}
    assert "attach" in gradtwin("export", "megatron", gradtwin.write(scenario), status=2).stderr


def test_the_report_shows_which_gpu_does_what(gradtwin):
    gradtwin.sim(merged(TWO_KINDS, cluster={"nodes": [H100, A100 | {"name": HOSTILE}]}), "-o", "a")
    gradtwin("report", "a", "-o", "a.html")
    page = Page((gradtwin.folder / "a.html").read_text())
    assert "Which GPU does what" in page.text and HOSTILE in page.text
    assert "script" not in page.tags
