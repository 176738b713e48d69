"""Policies in both engines, and the conditions that they are tested in."""

import csv
import json

import pytest
from builders import SYNTHETIC, actions, build_plugin, ideal, local, merged, ring_s, step_s

PARTIAL, DC2 = {"kind": "partial-allreduce"}, {"kind": "dc2", "max_keep": "10%"}
COMPUTE_BOUND = ideal(8, steps=300, workload={"gradient": "1MB"}, policies=[PARTIAL])
OVERLAPPED = {"overlap": True, "bucket": "10MB"}


def slowdown(rank, factor, start="0s", end="1000h"):
    return {"kind": "slowdown", "rank": rank, "factor": factor, "from": start, "until": end}


def steps_of(gradtwin, folder):
    with (gradtwin.folder / folder / "steps.csv").open() as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize("detail", ["auto", "message"])
@pytest.mark.parametrize("rank", [0, 5])
def test_a_straggler_leaves_and_returns(gradtwin, rank, detail):
    step = 0.09 + ring_s(8, 1e6)
    start, end = 100 * step, 200 * step
    events = [slowdown(rank, 4, f"{start}s", f"{end}s")]
    result = gradtwin.sim(merged(COMPUTE_BOUND, detail=detail, events=events))
    (left,), (back,) = actions(result, "exclude"), actions(result, "rejoin")
    assert left["rank"] == back["rank"] == rank
    assert 100 < left["step"] <= 105
    assert end < back["time_s"] <= end + 10 * step
    oracle = 64 * (8 * 200 + 7 * 100) / (200 * step + 100 * (0.09 + ring_s(7, 1e6)))
    assert 0.9 * oracle <= result["samples_per_s"] <= oracle


def test_slight_slowness_and_jitter_exclude_nobody(gradtwin):
    assert gradtwin.sim(merged(COMPUTE_BOUND, events=[slowdown(3, 1.05)]))["decisions"] == []
    noisy = merged(COMPUTE_BOUND, steps=10000, workload={"jitter": "5%"})
    assert gradtwin.sim(noisy)["decisions"] == []


def test_the_return_costs_a_transfer_of_state(gradtwin):
    scenario = ideal(4, steps=200, policies=[PARTIAL], events=[slowdown(1, 8, end="10s")])
    (back,) = actions(gradtwin.sim(scenario, "-o", "out"), "rejoin")
    times = [float(row["step_time_s"]) for row in steps_of(gradtwin, "out")]
    assert times[back["step"]] - times[back["step"] + 1] >= 0.1  # 100 MB of weights at 1 GB/s


def test_a_node_with_a_slow_link_leaves_as_a_whole(gradtwin):
    event = {"kind": "bandwidth", "node": 2, "to": "50MB/s", "from": "2s", "until": "30s"}
    nodes = [{"count": 4, "gpus": 2, "nic": "1GB/s"}]
    policies = [{**PARTIAL, "unit": "node"}]
    result = gradtwin.sim(
        ideal(4, steps=200, cluster={"nodes": nodes}, policies=policies, events=[event])
    )
    assert [d["rank"] for d in actions(result, "exclude")] == [4, 5]
    assert [d["rank"] for d in actions(result, "rejoin") if d["time_s"] > 30] == [4, 5]


def test_a_failure_costs_its_detection_and_no_restart(gradtwin):
    event = {"kind": "failure", "node": 2, "from": "1s", "detection": "4s", "restart": "6s"}
    result = gradtwin.sim(merged(COMPUTE_BOUND, events=[event]))
    assert [d["rank"] for d in result["decisions"]] == [2]
    assert result["step_time_s"]["max"] == pytest.approx(4.09, abs=0.01)
    stuck = gradtwin.write(merged(COMPUTE_BOUND, events=[event], policies=[]))
    assert "never returns" in gradtwin("sim", stuck, status=1).stderr


@pytest.mark.parametrize("rank", [0, 2])
def test_real_ranks_leave_return_and_replay(gradtwin, rank):
    workload = {**SYNTHETIC, "forward": "15ms", "backward": "30ms"}
    events = [slowdown(rank, 8, "0.2s", "5s")]  # far more than a busy machine adds
    # One node, so that a busy machine cannot pass for a slow link.
    scenario = local(4, workload, 130, policies=[PARTIAL], events=events)
    result = gradtwin.run(scenario | {"cluster": {"nodes": [{"gpus": 4}]}}, "-o", "out")
    assert [(d["action"], d["rank"]) for d in result["decisions"]] == [
        ("exclude", rank),
        ("rejoin", rank),
    ]
    assert result["final"]["replicas_identical"]
    assert gradtwin.json("replay", "out")["decisions"] == result["decisions"]
    assert gradtwin.json("replay", "out", "--set", "policies.0.patience=130")["decisions"] == []


def test_one_late_reduction_of_a_few_bytes_is_not_a_slow_link(gradtwin):
    """Delays of a real job on a busy machine, whose first rank is five times slower."""
    workload = {"gradient": "7kB", "forward": "20ms", "backward": "40ms"}
    gradtwin.sim(ideal(3, steps=100, workload=workload, policies=[PARTIAL]), "-o", "out")
    path = gradtwin.folder / "out/observations.jsonl"
    seen = json.loads(path.read_text().splitlines()[0]) | {"traffic_bytes": 416.0}
    seen["ranks"][0][0] = 0.3
    with path.open("w") as stream:
        for step, delay_s in enumerate([0.0062, 0.0075, 0.0188]):
            seen |= {"step": step, "time_s": 0.33 * (step + 1), "communication_s": delay_s}
            print(json.dumps(seen), file=stream)
    assert [d["rank"] for d in actions(gradtwin.json("replay", "out"), "exclude")] == [0]


def test_a_real_run_may_end_while_a_rank_is_out(gradtwin):
    workload = {"gradient": "100kB", "forward": "10ms", "backward": "20ms"}
    result = gradtwin.run(local(3, workload, 12, policies=[PARTIAL], events=[slowdown(0, 5)]))
    assert 0 in [d["rank"] for d in actions(result, "exclude")]
    assert 0 not in [d["rank"] for d in actions(result, "rejoin")]


def test_dc2_settles_at_its_lightest_on_a_fast_link(gradtwin):
    nodes = [{"count": 4, "nic": "10GB/s"}]
    scenario = ideal(4, steps=50, cluster={"nodes": nodes}, strategy=OVERLAPPED)
    result = gradtwin.sim(merged(scenario, compressor={"kind": "topk"}, policies=[DC2]))
    keeps = [decision["keep"] for decision in result["decisions"]]
    assert keeps == sorted(keeps)
    assert keeps[-1] == 0.1


def test_together_they_beat_either_and_tell_causes_apart(gradtwin):
    congestion = {"kind": "bandwidth", "node": "all", "share": "5%", "from": "30s", "until": "50s"}
    scenario = ideal(
        8,
        steps=600,
        strategy=OVERLAPPED,
        compressor={"kind": "topk", "keep": "2%"},
        events=[slowdown(3, 4, "5s", "25s"), congestion],
    )
    policy = {**DC2, "max_keep": "5%"}
    speeds = [
        gradtwin.sim(merged(scenario, policies=policies))["samples_per_s"]
        for policies in ([PARTIAL], [policy], [PARTIAL, policy])
    ]
    assert speeds[2] > 1.1 * max(speeds[:2])
    for policies in ([policy], [PARTIAL, policy]):
        result = gradtwin.sim(merged(scenario, policies=policies, events=scenario["events"][:1]))
        changes = [decision["time_s"] for decision in actions(result, "set-keep")]
        assert changes
        assert max(changes) < 5


def test_rebalance_beats_exclusion_on_unlike_gpus(gradtwin):
    nodes = [{"count": 6, "nic": "1GB/s"}, {"count": 2, "nic": "1GB/s", "speed": 0.4}]
    scenario = merged(COMPUTE_BOUND, cluster={"nodes": nodes})
    balanced = gradtwin.sim(merged(scenario, policies=[{"kind": "rebalance"}]))
    assert balanced["samples_per_s"] > 1.05 * gradtwin.sim(scenario)["samples_per_s"]
    assert balanced["scaling_efficiency"] > 0.93


def test_rebalanced_gradients_are_weighted_by_their_samples(gradtwin):
    # With the whole training set in each step, a rightly weighted mean barely depends on the split.
    workload = {**SYNTHETIC, "batch": 240, "forward": "10ms", "backward": "20ms"}
    scenario = local(2, workload, 30, events=[slowdown(1, 20)])
    even = gradtwin.sim(scenario, "--numeric")
    uneven = gradtwin.sim(merged(scenario, policies=[{"kind": "rebalance"}]), "--numeric")
    assert actions(uneven, "set-batch")[1]["batch"] == pytest.approx(480 / 21, abs=1)
    assert uneven["final"]["loss"] == pytest.approx(even["final"]["loss"], rel=0.05)


def test_schedule_turns_off_compression_that_does_not_pay(gradtwin):
    compressor = {"kind": "topk", "encode_speed": "200MB/s"}
    scenario = ideal(4, steps=60, compressor=compressor, policies=[{"kind": "schedule"}])
    result = gradtwin.sim(scenario)
    assert [d["action"] for d in result["decisions"]] == ["compression-off"]
    assert result["step_time_s"]["p50"] == pytest.approx(0.09 + ring_s(4, 1e8), rel=2e-3)
    assert gradtwin.sim(merged(scenario, compressor={"encode_speed": "20GB/s"}))["decisions"] == []


def test_the_data_term_limits_what_exclusion_costs_on_skewed_shards(gradtwin):
    workload = {**SYNTHETIC, "skew": "100%", "samples": 2000, "forward": "10ms", "backward": "20ms"}
    scenario = local(4, workload, 200, events=[slowdown(3, 2)])

    def accuracy(**settings):
        result = gradtwin.sim(merged(scenario, policies=[PARTIAL | settings]), "--numeric")
        return result["final"]["accuracy"], len(result["decisions"])

    (lost, excluded), (kept, none) = accuracy(data_weight=0), accuracy(data_weight=2)
    assert (excluded, none) == (1, 0)
    assert lost < kept - 0.1
    assert accuracy(shard="redistribute")[0] > kept - 0.05


@pytest.mark.parametrize(
    ("rows", "line", "cause"),
    [
        ("0,10\n5,1\n4,1\n", 4, "backwards"),
        ("0,10\n5,-1\n", 3, "negative"),
        ("0,10\n5,\n", 3, "missing"),
        ("", 1, "no rows"),
        ("0,10\n#N/A,1\n", 3, "#N/A"),
        ("0;10\n5;1.250\n", 3, "ambiguous"),
    ],
)
def test_bad_traces(gradtwin, rows, line, cause):
    gradtwin.write("time_s,bandwidth_Gbps\n" + rows, "link.csv")
    path = gradtwin.write(ideal(2, events=[{"kind": "bandwidth", "node": 0, "trace": "link.csv"}]))
    first = gradtwin("sim", path, status=2).stderr.splitlines()[0]
    assert f"link.csv:{line}:" in first
    assert cause in first


@pytest.mark.parametrize(
    "changes",
    [{}, {"detail": "message"}, {"strategy": {"kind": "parameter-server", "algorithm": None}}],
)
def test_an_outage_that_never_ends_is_reported(gradtwin, changes):
    gradtwin.write("time_s,bandwidth_Gbps\n0,10\n0.1,0\n", "link.csv")
    event = {"kind": "bandwidth", "node": 1, "trace": "link.csv", "loop": False}
    path = gradtwin.write(ideal(3, events=[event], **changes))
    assert "node 1 is zero" in gradtwin("sim", path, status=1, timeout=30).stderr


def test_traces_loop_and_are_offset_by_node(gradtwin):
    gradtwin.write("time_s,factor\n0,1\n1,3\n", "slow.csv")
    event = {"kind": "slowdown", "rank": "all", "trace": "slow.csv"}
    scenario = ideal(
        2, steps=2000, workload={"gradient": "200B", "forward": "0s", "backward": "4ms"}
    )
    assert step_s(gradtwin.sim(merged(scenario, events=[event]))) == pytest.approx(0.006, rel=0.02)
    in_turn = merged(scenario, events=[{**event, "offset": "1s"}])
    assert step_s(gradtwin.sim(in_turn)) == pytest.approx(0.012, rel=0.02)


def test_the_example_policy_loads_in_both_engines(gradtwin):
    source = gradtwin.root / "examples/plugin.c"
    assert len(source.read_text().splitlines()) < 60
    build_plugin(gradtwin, source)
    policy = {"kind": "plateau", "library": "mine.so", "patience": 3}
    scenario = local(2, SYNTHETIC, 60, compressor={"kind": "topk"}, policies=[policy])
    real, simulated = gradtwin.run(scenario), gradtwin.sim(scenario, "--numeric")
    assert [d["keep"] for d in real["decisions"]][:2] == [0.02, 0.04]
    assert real["final"] == simulated["final"]


def test_a_compressor_loads_in_both_engines(gradtwin):
    build_plugin(gradtwin, gradtwin.root / "tests/data/plugin_compressor.c")
    scenario = local(2, SYNTHETIC, compressor={"kind": "upper-half", "library": "mine.so"})
    real = gradtwin.run(scenario)
    assert real["compression_ratio"] == 2
    assert real["final"] == gradtwin.sim(scenario, "--numeric")["final"]
