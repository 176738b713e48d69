"""Local SGD with islands and streaming: times, bytes, weights and policies."""

import numpy as np
import pytest
from builders import GB, SYNTHETIC, actions, merged, ring_s, step_s
from test_checkpoint_format import read_fields
from test_low_communication import FOLDER, SMALL

SIZE, COMPUTE_S, WAN, WAN_LATENCY_S, NIC = 96e6, 0.09, 0.1 * GB, 0.01, 100 * GB


def sites(sizes, strategy=None, **changes):
    """A site for each size, of that many nodes of one GPU. A round is 12 steps."""
    nodes = [{"site": f"s{i}", "count": n, "nic": "100GB/s"} for i, n in enumerate(sizes)]
    network = {"topology": "sites", "wan": "100MB/s", "wan_latency": "10ms"}
    base = {
        "steps": 24,
        "cluster": {"nodes": nodes, "network": {**network, "transport": "ideal", "latency": "0s"}},
        "workload": {"gradient": "96MB", "forward": "30ms", "backward": "60ms", "layers": 8},
        "strategy": {
            "kind": "local-sgd",
            "local_steps": 12,
            "island": "site",
            "algorithm": "ring",
            "overlap": False,
            "bucket": "1GB",
            **(strategy or {}),
        },
    }
    return merged(base, **changes)


def wan_s(islands, size=SIZE):
    return ring_s(islands, size, WAN, WAN_LATENCY_S)


def round_s(result):
    return 12 * step_s(result)


@pytest.mark.parametrize("detail", ["auto", "message"])
@pytest.mark.parametrize(("islands", "ranks"), [(4, 1), (4, 2), (2, 4), (3, 3)])
def test_a_site_sends_the_model_once(gradtwin, islands, ranks, detail):
    result = gradtwin.sim(sites([ranks] * islands, detail=detail))
    inside_s = ring_s(ranks, SIZE, NIC, 0)
    expected_s = 12 * (COMPUTE_S + inside_s) + wan_s(islands) + inside_s / 2
    assert round_s(result) == pytest.approx(expected_s, rel=1e-3)
    inside, between = 2 * SIZE * (ranks - 1) / ranks, 2 * SIZE * (islands - 1) / islands / ranks
    assert result["bytes_sent_per_rank"] / 2 == pytest.approx(12.5 * inside + between)


@pytest.mark.parametrize(
    "parallel",
    [{"zero": 1}, {"zero": 3}, {"tp": 2}, {"pp": 2}, {"zero": 2, "shard": 2}, {"tp": 2, "pp": 2}],
    ids=str,
)
def test_any_mesh_inside_takes_as_long_between_sites(gradtwin, parallel):
    scenario = sites([4] * 3, parallel=parallel, workload={"activation": "1kB"})
    alone = merged(scenario, strategy={"local_steps": 1200}, steps=1200)
    extra_s = (step_s(gradtwin.sim(scenario)) - step_s(gradtwin.sim(alone))) / (1 / 12 - 1 / 1200)
    # A pipeline's last stage ends first, and starts to send while the others still compute.
    head_start_s = 0.06 if "pp" in parallel else 0
    assert 0.99 * wan_s(3) - head_start_s < extra_s < 1.01 * wan_s(3)


@pytest.mark.parametrize("detail", ["auto", "message"])
@pytest.mark.parametrize("parallel", [{}, {"zero": 1}, {"tp": 2}], ids=str)
def test_islands_of_different_sizes_and_speeds_send_the_model_once(gradtwin, parallel, detail):
    scenario = sites([2, 6, 4], parallel=parallel, detail=detail, workload={"activation": "1kB"})
    scenario["cluster"]["nodes"][1]["speed"] = 0.5
    for group in scenario["cluster"]["nodes"]:
        group["nic"] = "10TB/s"
    expected_s = 12 * 2 * COMPUTE_S / parallel.get("tp", 1) + wan_s(3)
    assert round_s(gradtwin.sim(scenario)) == pytest.approx(expected_s, rel=0.005)


def test_four_sites_of_h100_wait_for_one_copy_of_the_model(gradtwin):
    nodes = [{"site": name, "machine": "dgx-h100", "count": 8} for name in "abcd"]
    network = {"topology": "sites", "wan": "1Gbps", "wan_latency": "30ms"}
    scenario = {
        "cluster": {"nodes": nodes, "network": network},
        "workload": {"model": "llama3-8b", "batch": 1, "sequence": 8192, "precision": "bf16"},
        "strategy": {"kind": "local-sgd", "local_steps": 100, "bucket": "1GB", "island": "site"},
        "job": {"tokens": 2e12},
    }
    plain = gradtwin.sim(scenario)
    small = gradtwin.sim(merged(scenario, compressor={"kind": "fp8"}))
    # Each link carries 2 (M - 1) / M of 4 bytes a weight. Of 1 byte it carries 1 / M to an owner
    # and (M - 1) / M back. Headers and latency add a little.
    for result, bytes_each in (plain, 6), (small, 1):
        ideal_s = bytes_each * result["parameters"] / 125e6
        waited_s = 100 * result["breakdown_s"]["exposed_communication"]
        assert ideal_s < waited_s < 1.25 * ideal_s
    assert small["job"]["time_s"] < plain["job"]["time_s"] < 70 * 86400


@pytest.mark.parametrize("detail", ["auto", "message"])
@pytest.mark.parametrize("parallel", [{}, {"tp": 2}], ids=str)
@pytest.mark.parametrize(("fragments", "delay"), [(1, 0), (4, 0), (4, 1), (3, 4), (1, 12)])
def test_streaming_exposes_what_its_delay_does_not_hide(
    gradtwin, fragments, delay, parallel, detail
):
    strategy = {"fragments": fragments, "delay": delay}
    scenario = sites([2] * 3, strategy, parallel=parallel, detail=detail)
    scenario["workload"]["activation"] = "1kB"
    compute_s = COMPUTE_S / parallel.get("tp", 1)
    exposed_s = max(0, wan_s(3, SIZE / fragments) - delay * compute_s)
    for group in scenario["cluster"]["nodes"]:
        group["nic"] = "10TB/s"
    result = gradtwin.sim(scenario)
    assert round_s(result) == pytest.approx(12 * compute_s + fragments * exposed_s, rel=0.005)


def test_streaming_hides_a_transfer_that_fits_until_other_traffic_takes_the_link(gradtwin):
    scenario = sites([1] * 4, {"fragments": 4, "delay": 2}, workload={"gradient": "24MB"})
    assert wan_s(4, 6e6) < 2 * COMPUTE_S
    hidden = gradtwin.sim(scenario)
    assert step_s(hidden) == pytest.approx(COMPUTE_S)
    assert hidden["bytes_sent_per_rank"] == pytest.approx(2 * 1.5 * 24e6)
    brief = [{"kind": "bandwidth", "site": "all", "share": "25%", "until": "0.1ms"}]
    assert step_s(gradtwin.sim(merged(scenario, events=brief))) == pytest.approx(COMPUTE_S)
    shared = gradtwin.sim(merged(scenario, events=[SHARED_LINK]))
    expected_s = 4 * (COMPUTE_S + ring_s(4, 6e6, WAN / 4, WAN_LATENCY_S))
    assert round_s(shared) == pytest.approx(expected_s, rel=0.005)


SHARED_LINK = {"kind": "bandwidth", "site": "s1", "share": "25%"}
DILOCO = {"local_steps": 4, "outer_learning_rate": 0.7, "outer_momentum": 0.9, "bucket": "2kB"}
STREAMING = {"fragments": 2, "delay": 1}


def training(sizes, strategy=None, **changes):
    scenario = sites(sizes, {**DILOCO, "overlap": True, **(strategy or {})}, steps=11)
    scenario["workload"] = dict(SYNTHETIC)
    return merged(scenario, **changes)


@pytest.mark.parametrize(
    "scenario",
    [
        training([2, 2]),
        training([2, 2], STREAMING, compressor={"kind": "fp4"}),
        training([1, 1, 1], {"fragments": 4, "delay": 1}, compressor={"kind": "topk"}),
        training([2, 2], {**STREAMING, "accumulate": 2}, parallel={"zero": 3}),
        training([1, 2], compressor={"kind": "topk", "keep": "10%", "bits": 2}),
        training([2, 4], STREAMING, parallel={"zero": 2}, workload={"clip": 0.1}),
        training([2, 2], STREAMING, workload={"timed_as": "resnet32"}),
    ],
    ids=["plain", "streaming", "ranks", "zero-3", "unequal", "unequal-zero-2", "timed-as"],
)
def test_both_engines_end_with_the_same_weights(gradtwin, scenario):
    if "timed_as" in scenario["workload"]:
        scenario = merged(scenario, strategy={"bucket": "200kB"})
    real = gradtwin.run(scenario)["final"]
    assert real["replicas_identical"]
    assert real == gradtwin.sim(scenario, "--numeric")["final"]


@pytest.mark.parametrize("sizes", [[2, 2], [1, 3], [2, 4]], ids=str)
@pytest.mark.parametrize("zero", [0, 2])
def test_an_outer_step_after_every_step_of_plain_sgd_is_data_parallelism(gradtwin, sizes, zero):
    every_step = {"local_steps": 1, "outer_learning_rate": 1, "outer_momentum": 0}
    workload = {"optimizer": "sgd", "momentum": 0}
    islands = training(sizes, every_step, workload=workload, parallel={"zero": zero})
    together = {**islands, "strategy": {}, "parallel": {}}
    losses = [gradtwin.sim(s, "--numeric")["final"]["loss"] for s in (islands, together)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_streaming_islands_end_with_pytorchs_weights(gradtwin):
    strategy = {**DILOCO, "local_steps": 10, "bucket": "1GB", "fragments": 2, "delay": 2}
    scenario = sites([2, 1], strategy, steps=20)
    gradtwin.run(scenario | {"workload": SMALL}, "--checkpoint", "saved", "--checkpoint-every", 20)
    checkpoint = max((gradtwin.folder / "saved").glob("*rank-0*"))
    weights = read_fields(checkpoint.read_bytes())["shared_weights"]
    assert np.abs(weights - np.load(FOLDER / "streaming.npy")).max() < 1e-4


@pytest.mark.parametrize(("sizes", "zero"), [([2, 2], 0), ([2, 2], 1), ([1, 2], 0)], ids=str)
def test_gpus_stream_to_the_same_loss(emulated, gradtwin, sizes, zero):
    scenario = training(sizes, STREAMING, parallel={"zero": zero}, compressor={"kind": "fp8"})
    gpu, cpu = emulated.run(scenario)["final"], gradtwin.sim(scenario, "--numeric")["final"]
    assert gpu["replicas_identical"]
    assert gpu["loss"] == pytest.approx(cpu["loss"], rel=1e-3)


def test_streaming_resumes_to_the_same_weights(gradtwin):
    scenario = training([2, 2], STREAMING, compressor={"kind": "topk"})
    whole = gradtwin.run(scenario, "--checkpoint", "saved", "--checkpoint-every", 8)["final"]
    for last in (gradtwin.folder / "saved").glob("step-000000011*"):
        last.unlink()
    resumed = gradtwin.run(scenario, "--checkpoint", "saved", "--checkpoint-every", 8)
    assert resumed["resumed_from_step"] == 8
    assert resumed["final"]["weights_hash"] == whole["weights_hash"]


@pytest.mark.parametrize("parallel", [{}, {"tp": 2}, {"zero": 1, "shard": 2}], ids=str)
@pytest.mark.parametrize("sizes", [[4, 4], [2, 4]], ids=str)
def test_the_executor_sends_the_simulated_bytes(gradtwin, sizes, parallel):
    workload = {"gradient": "960kB", "forward": "0s", "backward": "0s", "activation": "1kB"}
    strategy = {"local_steps": 4, **STREAMING}
    scenario = sites(sizes, strategy, steps=4, workload=workload, parallel=parallel)
    scenario["compressor"] = {"kind": "fp8"}
    real, simulated = gradtwin.run(scenario), gradtwin.sim(scenario)
    assert real["bytes_sent_per_rank"] == pytest.approx(simulated["bytes_sent_per_rank"], rel=1e-3)


def test_dc2_fits_the_outer_step_to_the_wide_area_link(gradtwin):
    policy = {"kind": "dc2", "slack": "0%", "margin": "2%"}
    compressor = {"kind": "topk", "keep": "25%", "encode_speed": "1TB/s", "decode_speed": "1TB/s"}
    scenario = sites([2] * 3, {"fragments": 2, "delay": 2}, steps=240, compressor=compressor)
    levels = []
    for events in [], [SHARED_LINK]:
        result = gradtwin.sim(merged(scenario, policies=[policy], events=events))
        # What is sent fills the delay. The ranks' agreement adds some latency to each round.
        assert result["step_time_s"]["p50"] == pytest.approx(COMPUTE_S, rel=0.07)
        assert result["communication_s"] > 4 * COMPUTE_S / 12
        levels.append(actions(result, "set-keep")[-1]["keep"])
    assert levels[1] < levels[0] / 2


PARTIAL = {"kind": "partial-allreduce", "patience": 1}


@pytest.mark.parametrize("detail", ["auto", "message"])
@pytest.mark.parametrize("parallel", [{}, {"tp": 2}], ids=str)
def test_a_late_island_is_left_out_and_taken_back(gradtwin, parallel, detail):
    events = [{"kind": "slowdown", "rank": 1, "factor": 8, "until": "40s"}]
    scenario = sites([2] * 4, steps=480, policies=[PARTIAL], events=events, detail=detail)
    result = gradtwin.sim(merged(scenario, parallel=parallel, workload={"activation": "1kB"}))
    (left,), (back,) = actions(result, "exclude"), actions(result, "rejoin")
    assert left["rank"] == back["rank"] == 0
    assert left["step"] == 12
    assert 40 < back["time_s"] < 40 + 4 * (12 * COMPUTE_S + wan_s(3))


def test_an_island_behind_a_busy_link_is_left_out_until_that_clears(gradtwin):
    events = [SHARED_LINK | {"share": "2%", "until": "100s"}]
    result = gradtwin.sim(sites([2] * 4, steps=600, policies=[PARTIAL], events=events))
    (left,), (back,) = actions(result, "exclude"), actions(result, "rejoin")
    assert left["rank"] == back["rank"] == 1
    assert 100 < back["time_s"] < 110


def test_an_island_returns_for_one_copy_of_the_weights_and_one_of_the_momentum(gradtwin):
    failure = {"kind": "failure", "node": 0, "from": "0.1s", "until": "6s"}
    failure |= {"detection": "0.5s", "restart": "0s"}
    scenario = sites([2] * 3, {"outer_momentum": 0.9}, steps=240, policies=[PARTIAL])
    at_once = {"regroup": "1us"}
    result = gradtwin.sim(merged(scenario, events=[failure], membership=at_once), "-o", "out")
    (left,), (back,) = actions(result, "exclude"), actions(result, "rejoin")
    assert "failed" in left["reason"]
    assert left["step"] == 12
    rows = np.genfromtxt(gradtwin.folder / "out/steps.csv", delimiter=",", names=True)
    extra_s = 12 * (rows["step_time_s"][back["step"]] - rows["step_time_s"][-1])
    # The chain through the third island takes a little while to fill.
    assert 2 * SIZE / WAN < extra_s < 1.1 * 2 * SIZE / WAN


@pytest.mark.parametrize("strategy", [{}, STREAMING], ids=str)
def test_a_spot_island_leaves_and_rejoins_with_real_weights(gradtwin, strategy):
    failure = {"kind": "failure", "node": 0, "from": "0.02s", "until": "0.3s"}
    failure |= {"detection": "0.01s", "restart": "0s"}
    workload = {"forward": "4ms", "backward": "4ms"}
    scenario = training([2, 1, 1], strategy, steps=120, workload=workload, events=[failure])
    scenario["cluster"]["network"]["wan_latency"] = "0s"
    scenario["policies"] = [PARTIAL]
    simulated = gradtwin.sim(scenario, "--numeric")
    assert len(actions(simulated, "exclude")) == len(actions(simulated, "rejoin")) == 1
    assert simulated["final"]["replicas_identical"]
    assert gradtwin.run(scenario)["final"]["replicas_identical"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strategy": {"island": "sight"}}, "choose from rank, node, site"),
        ({"strategy": {"island": 4}}, "island 4 does not divide the 6 ranks"),
        ({"strategy": {"fragments": 13}}, "local_steps is 12"),
        ({"strategy": {"fragments": 4, "delay": 4}}, "use at most 3"),
        ({"parallel": {"tp": 4}}, "block that divides every island, tp 4 does not divide the 2"),
        ({"parallel": {"zero": 1, "shard": 1}}, "a copy in each block of 2 ranks"),
        ({"events": [SHARED_LINK | {"site": "s2"}]}, "no node group is at the site 's2'"),
        ({"compressor": {"kind": "powersgd"}}, "needs whole tensors"),
        ({"policies": [{"kind": "rebalance"}]}, "needs islands of one size"),
        (
            {"cluster": {"network": {"topology": None, "wan": None, "wan_latency": None}}},
            "needs a network with topology: sites",
        ),
    ],
)
def test_islands_that_cannot_work_are_refused_at_their_line(gradtwin, changes, message):
    error = gradtwin("check", gradtwin.write(merged(sites([2, 4]), **changes)), status=2).stderr
    assert message in error
    assert "scenario.yaml:" in error
