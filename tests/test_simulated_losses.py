"""What the simulator charges a job that goes on without lost workers, against closed forms."""

import numpy as np
import pytest
from builders import actions, ideal, merged

STEP_S, REGROUP_S = 0.09, 0.25
JOB = ideal(
    4,
    steps=100,
    workload={"gradient": "4kB", "forward": "30ms", "backward": "60ms"},
    membership={"regroup": f"{REGROUP_S}s"},
)


def failure(node, start_s, **more):
    return {"kind": "failure", "node": node, "from": f"{start_s}s", **more}


def lost_s(gradtwin, **changes):
    result = gradtwin.sim(merged(JOB, **changes))
    return result["total_time_s"] - gradtwin.sim(JOB)["total_time_s"]


def test_a_death_costs_one_regrouping(gradtwin):
    assert lost_s(gradtwin, events=[failure(1, 1)]) == pytest.approx(REGROUP_S, abs=0.005)


@pytest.mark.parametrize(
    ("changes", "step_s", "deadline_s"),
    [
        ({}, STEP_S, 1),
        ({"membership": {"deadline": "3s"}}, STEP_S, 3),
        ({"workload": {"backward": "1970ms"}}, 2, 2 * 2),
    ],
    ids=["the least", "given", "learnt"],
)
def test_a_freeze_is_noticed_at_the_deadline(gradtwin, changes, step_s, deadline_s):
    scenario = merged(JOB, events=[failure(1, 10.5 * step_s, silent=True)], **changes)
    longest_s = gradtwin.sim(scenario)["step_time_s"]["max"]
    assert longest_s == pytest.approx(0.5 * step_s + deadline_s + REGROUP_S, abs=0.01)


def test_a_node_joins_once_it_has_restarted_and_taken_a_step(gradtwin):
    event = failure(2, 1, until="3s", restart="2s")
    result = gradtwin.sim(merged(JOB, events=[event]), "-o", "out")
    (back,) = actions(result, "rejoin")
    assert 5 + STEP_S <= back["time_s"] <= 5 + 3 * STEP_S
    rows = np.genfromtxt(gradtwin.folder / "out/steps.csv", delimiter=",", names=True)
    assert list(rows["participants"][[0, back["step"] - 1, back["step"]]]) == [4, 3, 4]
    # The others also wait for the end of the step that it is timing itself on.
    assert 0 <= lost_s(gradtwin, events=[event]) - 2 * REGROUP_S < STEP_S


def test_a_lost_workers_samples_do_not_count(gradtwin):
    gradtwin.sim(merged(JOB, events=[failure(0, 10.5 * STEP_S)]), "-o", "out")
    samples = np.genfromtxt(gradtwin.folder / "out/steps.csv", delimiter=",", names=True)["samples"]
    assert list(samples / samples[0]) == [1] * 10 + [0.75] * 90


def test_with_too_few_left_the_job_waits_for_the_node(gradtwin):
    events = [failure(0, 1, until="4s", restart="2s")]
    assert lost_s(gradtwin, events=events, membership={"min_workers": 4}) == pytest.approx(
        5, abs=STEP_S
    )


def test_a_commit_takes_round_trips(gradtwin):
    far = merged(JOB, cluster={"network": {"latency": "5ms"}})
    plain = {key: value for key, value in far.items() if key != "membership"}
    added_s = gradtwin.sim(far)["step_time_s"]["p50"] - gradtwin.sim(plain)["step_time_s"]["p50"]
    assert 2 * 0.005 < added_s < 7 * 0.005  # to the store and back, after a vote


def test_a_plan_that_counts_on_surviving_says_that_it_needs_attach(gradtwin):
    scenario = {
        "cluster": {"nodes": [{"count": 4, "gpus": 1, "gpu": "h100", "nic": "100Gbps"}]},
        "workload": {"model": "gpt2", "global_batch": 32},
        "job": {"tokens": "1B"},
    }
    for more, says in ({}, False), ({"membership": {"min_workers": 1}}, True):
        shown = gradtwin("plan", gradtwin.write(scenario | more))
        assert ("gradtwin.attach" in shown.stdout + shown.stderr) == says


def test_more_workers_than_the_job_has_are_refused(gradtwin):
    path = gradtwin.write(merged(JOB, membership={"min_workers": 5}))
    assert "more than the job's 4 workers" in gradtwin("sim", path, status=2).stderr
