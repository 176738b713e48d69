"""Policies that are written in Python, in the simulator and the searches."""

import json
import re
import runpy
import threading

import pytest
from builders import SYNTHETIC, actions, ideal, local, merged, ring_s, step_s
from conftest import ROOT
from test_python import package

__all__ = ["package"]
pytestmark = pytest.mark.heavy  # Python cannot load a library with sanitizers

TOPK = {"kind": "topk", "keep": "10%"}
SWINGS = [{"kind": "bandwidth", "node": "all", "share": "4%", "every": "3s", "duration": "1500ms"}]
VARYING = ideal(
    4, steps=150, events=SWINGS, strategy={"overlap": True, "bucket": "25MB"}, compressor=TOPK
)


def without_words(decision):
    return {key: value for key, value in decision.items() if key not in ("policy", "reason")}


@pytest.mark.parametrize("compressor", [TOPK, {"kind": "qsgd", "bits": 6}])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_loss": 0.2},
        {"budget": 0.08},
        {"law": "aimd"},
        {"law": "proportional", "margin": 0.3},
        {"law": "gradient"},
    ],
)
def test_dc2_in_python_decides_as_the_one_in_c(package, settings, compressor):
    runpy.run_path(ROOT / "examples/policy.py")
    settings = settings | {"min_keep": 0.0625 if "bits" in compressor else 0.001}
    scenario = merged(VARYING | {"compressor": compressor}, cluster={"network": {"latency": "1ms"}})
    own = settings | ({"budget": "80ms"} if "budget" in settings else {})
    in_c = package.simulate(scenario | {"policies": [{"kind": "dc2", **own}]})
    in_python = package.simulate(scenario | {"policies": [{"kind": "python-dc2", **settings}]})
    assert len(in_c["decisions"]) > 10
    for ours, theirs in zip(in_python["decisions"], in_c["decisions"], strict=True):
        assert without_words(ours) == pytest.approx(without_words(theirs), rel=1e-9)


def test_both_record_that_they_replace_an_earlier_policys_first_level(package):
    runpy.run_path(ROOT / "examples/policy.py")
    warm_up = {"kind": "schedule", "warmup": 20}
    for kind in "dc2", "python-dc2":
        decisions = package.simulate(VARYING | {"policies": [warm_up, {"kind": kind}]})["decisions"]
        assert [d["keep"] for d in decisions if d["step"] == 0] == [0.25, 0.1]


def test_members_and_batches_follow_its_decisions(package):
    class Shed(package.Policy):
        controls = ("members", "batch")
        at = 0

        def decide(self, setup, seen, decision):
            if seen.step == self.at:
                decision.members[2] = False
                decision.batches[:2] = 96, 32
            return "told to"

    result = package.simulate(ideal(3, steps=400, policies=[{"kind": "shed", "at": 1}]))
    (left_out,) = actions(result, "exclude")
    assert (left_out["step"], left_out["rank"], left_out["reason"]) == (2, 2, "told to")
    assert [each["batch"] for each in actions(result, "set-batch")] == [96, 32]
    assert result["step_time_s"]["p50"] == pytest.approx(0.135 + ring_s(2, 1e8), rel=1e-3)


def test_it_runs_in_the_searches_beside_a_busy_thread(package):
    """Their children are forked, and a thread that holds Python's lock must not hang them."""

    class Fixed(package.Policy):
        keep = 0.5

        def decide(self, setup, seen, decision):
            decision.level = self.keep if setup.level else 0

    done = threading.Event()
    busy = threading.Thread(target=lambda: [None for _ in iter(done.is_set, True) if False])
    busy.start()
    try:
        scenario = ideal(2, compressor=TOPK, policies=[{"kind": "fixed"}])
        rows = package.sweep(scenario, {"policies.0.keep": [0.01, 0.02, 0.04, 0.08]})
    finally:
        done.set()
        busy.join()
    assert [row["result"]["decisions"][0]["keep"] for row in rows] == [0.01, 0.02, 0.04, 0.08]
    advice = package.tune(scenario, max_ratio=4)
    alone = package.simulate(scenario)
    assert advice["held_out"]["before"] == pytest.approx(step_s(alone))


def test_a_replay_gives_its_decisions_again(package, gradtwin):
    runpy.run_path(ROOT / "examples/policy.py")
    scenario = VARYING | {"policies": [{"kind": "python-dc2", "law": "aimd"}]}
    result = package.simulate(gradtwin.write(scenario), output=gradtwin.folder / "out")
    assert package.replay(gradtwin.folder / "out") == result["decisions"]


def test_one_that_needs_the_loss_gets_it_or_is_refused(package):
    class Watch(package.Policy):
        needs_loss = True

        def decide(self, setup, seen, decision):
            decision.level = 1 / (2 + seen.step)
            return json.dumps(seen.loss)

    times = {"forward": "1ms", "backward": "2ms"}
    scenario = local(2, SYNTHETIC | times, 40, compressor=TOPK, policies=[{"kind": "watch"}])
    with pytest.raises(package.InputError, match="watch needs the loss.*--numeric"):
        package.simulate(scenario)
    losses = [float(d["reason"]) for d in package.simulate(scenario, numeric=True)["decisions"]]
    assert 0 < losses[-1] < losses[0]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda self, decision: 1 / 0, r"ZeroDivisionError.*test_python_policy.py:\d+"),
        (lambda self, decision: setattr(decision, "keep", 0.1), "no attribute 'keep'"),
        (lambda self, decision: setattr(decision, "level", 2), "at most 1"),
        (lambda self, decision: decision.members.__setitem__(0, False), "add 'members'"),
        (lambda self, decision: setattr(self, "seen", {1}), "not JSON serializable"),
        (lambda self, decision: setattr(self, "log", "x" * 20000), "raise its state_bytes"),
    ],
)
def test_a_faulty_policy_ends_the_job_with_its_cause(package, body, cause):
    class Faulty(package.Policy):
        def decide(self, setup, seen, decision):
            body(self, decision)

    scenario = ideal(2, compressor=TOPK, policies=[{"kind": "faulty"}])
    with pytest.raises(package.Error, match=f"policy faulty failed: .*{cause}"):
        package.simulate(scenario)


def test_its_settings_and_name_are_checked_as_any_others(package, gradtwin):
    runpy.run_path(ROOT / "examples/policy.py")
    for policy, changes, cause in (
        ({"law": "amid"}, {}, r"scenario.yaml:\d+.*did you mean 'aimd'"),
        ({"margn": 1}, {}, "did you mean 'margin'"),
        ({"kind": "python-dc3"}, {}, "did you mean 'python-dc2'"),
        ({}, {"compressor": None}, r"scenario.yaml:\d+.*needs a compressor with a level"),
    ):
        scenario = merged(VARYING, policies=[{"kind": "python-dc2"} | policy], **changes)
        with pytest.raises(package.InputError, match=cause):
            package.simulate(gradtwin.write(scenario))
    type("Rebalance", (package.Policy,), {})
    try:
        with pytest.raises(package.InputError, match="two policies are called rebalance"):
            package.simulate(VARYING | {"policies": [{"kind": "rebalance"}]})
    finally:
        package._command._policies.pop()  # other tests in this process name the built-in one


def test_the_manuals_example(package):
    page = (ROOT / "docs/reference/python-policies.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert [each["keep"] for each in names["decisions"][:2]] == [0.002, 0.004]
