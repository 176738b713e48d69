"""`detail: auto` against the reference, and repeatability."""

import copy

import pytest
from builders import ideal, merged, ring_s, step_s
from random_scenarios import on_any_network, served, synchronous

SEEDS = [
    pytest.param(s, marks=pytest.mark.full if s >= 60 else pytest.mark.heavy if s >= 15 else ())
    for s in range(500)
]


@pytest.mark.parametrize("seed", SEEDS)
def test_auto_is_within_one_percent_of_message(gradtwin, seed):
    auto = gradtwin.sim(on_any_network(seed))
    message = gradtwin.sim(merged(on_any_network(seed), detail="message"))
    assert step_s(auto) == pytest.approx(step_s(message), rel=0.01)
    assert auto["bytes_sent_per_rank"] == pytest.approx(message["bytes_sent_per_rank"], rel=1e-3)


def test_many_unlike_nodes_keep_the_pace_of_the_slowest(gradtwin):
    """The slowest NIC is close enough to the one before it for `auto` to take them as one."""
    nodes = [{"nic": f"{1000 + (199 - k) / 4}MB/s"} for k in range(200)]
    result = gradtwin.sim(ideal(200, cluster={"nodes": nodes}))
    assert step_s(result) == pytest.approx(0.09 + ring_s(200, 1e8), rel=0.002)


def improvements(scenario):
    faster, more, calmer = (copy.deepcopy(scenario) for _ in range(3))
    for group in faster["cluster"]["nodes"]:
        group["nic"] = f"{4 * int(group['nic'].removesuffix('Gbps'))}Gbps"
    yield "faster NICs", faster
    for group in more["cluster"]["nodes"]:
        group["nics"] *= 2
    yield "more NICs", more
    # A factor of 1 keeps the event's place in the list, from which the others draw their bursts.
    slowdowns = [event for event in calmer["events"] if event["kind"] == "slowdown"]
    if slowdowns:
        slowdowns[0]["factor"] = 1
        yield "a slowdown removed", calmer


# Faster NICs can lose by bad luck, so these seeds have its cause taken out. In 162 they make the
# tuner take a ring, which a later spike of latency hurts more than a tree. In 206 they move a step
# into a burst.
UNLUCKY = {162: {"strategy": {"algorithm": "tree"}}, 206: {"events": []}}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_better_cluster_is_never_slower(gradtwin, seed):
    scenario = merged(on_any_network(seed), **UNLUCKY.get(seed, {}))
    before_s = step_s(gradtwin.sim(scenario))
    for change, better in improvements(scenario):
        assert step_s(gradtwin.sim(better)) <= 1.01 * before_s, change


@pytest.mark.parametrize("first", [0, 15])
def test_server_traffic_shares_links_as_simgrid_does(gradtwin, first):
    for seed in range(first, first + (3 if gradtwin.sanitized else 15)):
        auto = gradtwin.sim(served(seed))
        message = gradtwin.sim(merged(served(seed), detail="message"))
        for figure in ("mean", "max"):
            expected = pytest.approx(message["step_time_s"][figure], rel=1e-6)
            assert auto["step_time_s"][figure] == expected, seed


@pytest.mark.parametrize("detail", ["auto", "message"])
def test_the_same_scenario_gives_the_same_bytes(gradtwin, detail):
    path = gradtwin.write(merged(synchronous(7), detail=detail, workload={"jitter": "5%"}))
    texts = [gradtwin("sim", path, "-o", name).stdout for name in ("a", "b")]
    assert texts[0] == texts[1]
    for name in ("summary.json", "steps.csv", "timeline.json", "scenario.yaml"):
        assert (gradtwin.folder / "a" / name).read_bytes() == (
            gradtwin.folder / "b" / name
        ).read_bytes()
    assert gradtwin("sim", path, "--set", "seed=8").stdout != texts[0]
    assert gradtwin("sim", "a/scenario.yaml").stdout == texts[0]
