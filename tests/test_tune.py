"""`tune`: what it may offer, and what it finds."""

import numpy as np
import pytest
from builders import SYNTHETIC, ideal, local, merged, step_s

SLOW_LINK = ideal(4, strategy={"overlap": True, "algorithm": "auto"})


def tuned(gradtwin, scenario, *flags):
    advice = gradtwin.json("tune", gradtwin.write(scenario), "-o", "best.yaml", *flags)
    return advice, gradtwin.json("check", "best.yaml")


def test_without_a_bound_nothing_lossy_is_offered(gradtwin):
    advice, best = tuned(gradtwin, SLOW_LINK)
    assert best["compressor"]["kind"] == "none"
    # At best the link starts with the first layer of backward and never rests.
    assert advice["held_out"]["after"] == pytest.approx(0.03 + 0.0012 + 0.15, rel=0.02)
    assert step_s(gradtwin.json("sim", "best.yaml")) == pytest.approx(advice["held_out"]["after"])


@pytest.mark.parametrize("ratio", [2, 12])
def test_the_ratio_bound_holds(gradtwin, ratio):
    scenario = merged(SLOW_LINK, cluster={"nodes": [{"count": 4, "nic": "1Gbps"}]})
    advice, _ = tuned(gradtwin, scenario, "--max-ratio", ratio)
    assert 0.8 * ratio <= advice["result"]["compression_ratio"] <= ratio
    assert any("convergence" in warning for warning in advice["result"]["warnings"])


def test_the_error_bound_holds_on_the_users_gradient(gradtwin):
    values = np.random.default_rng(1).standard_t(2, 20000).astype(np.float32)
    np.save(gradtwin.folder / "g.npy", values)
    scenario = merged(SLOW_LINK, cluster={"nodes": [{"count": 2, "nic": "100Mbps"}]})
    flags = ["--gradients", "g.npy", "--max-error", "50%", "--compressors", "topk"]
    keep = float(tuned(gradtwin, scenario, *flags)[1]["compressor"]["keep"].rstrip("%")) / 100
    squares = np.sort(values.astype(float) ** 2)

    def error(share):
        return np.sqrt(squares[: -round(share * len(values))].sum() / squares.sum())

    assert error(keep) <= 0.5 < error(0.85 * keep)


def test_a_given_compressor_past_the_bound_is_reported(gradtwin):
    scenario = merged(SLOW_LINK, compressor={"kind": "randomk", "keep": "1%"})
    np.save(gradtwin.folder / "g.npy", np.ones(10_000, np.float32))
    bounds = "--max-ratio", 2, "--gradients", "g.npy", "--max-error", "10%"
    advice, best = tuned(gradtwin, scenario, *bounds, "--compressors", "fp16")
    assert best["compressor"]["kind"] == "randomk"
    warnings = " ".join(advice["result"]["warnings"])
    assert "ratio of 100 is over --max-ratio" in warnings
    assert f"error of {0.99**0.5:.1%} is over --max-error" in warnings


@pytest.mark.parametrize(("value", "cause"), [(0, "all zeros"), (np.nan, "NaN")])
def test_a_gradient_without_a_relative_error_is_refused(gradtwin, value, cause):
    np.save(gradtwin.folder / "g.npy", np.full(100, value, np.float32))
    flags = "--gradients", "g.npy", "--max-error", "10%"
    assert cause in gradtwin("tune", gradtwin.write(SLOW_LINK), *flags, status=2).stderr


def test_it_says_to_leave_a_good_scenario_alone(gradtwin):
    fast = merged(SLOW_LINK, cluster={"nodes": [{"count": 4, "nic": "1TB/s"}]})
    assert "Leave it as it is" in gradtwin("tune", gradtwin.write(fast), "--max-ratio", 50).stdout


def test_the_winner_is_scored_on_unseen_seeds(gradtwin):
    events = [{"kind": "slowdown", "rank": 1, "factor": 3}]
    scenario = merged(SLOW_LINK, steps=40, workload={"jitter": "5%"}, events=events)
    advice, best = tuned(gradtwin, scenario, "--objective", "tail")
    assert "partial-allreduce" not in str(best["policies"])
    unseen = [gradtwin.sim(merged(scenario, seed=seed)) for seed in range(1001, 1007)]
    tails = [result["step_time_s"]["p99"] for result in unseen]
    assert advice["held_out"]["before"] == pytest.approx(np.mean(tails))


def test_time_to_accuracy_measures_convergence_and_run_takes_the_result(gradtwin):
    scenario = slow_training()
    flags = ["--objective", "time-to-accuracy", "--compressors", "topk"]
    advice, best = tuned(gradtwin, scenario, *flags)
    assert best["compressor"]["kind"] == "topk"
    assert advice["held_out"]["after"] < advice["held_out"]["before"] / 2
    assert gradtwin.json("run", "best.yaml", "--backend", "mpi")["target"]["reached"]


def slow_training(nic="1Mbps", **keys):
    workload = {**SYNTHETIC, "forward": "1ms", "backward": "2ms", "evaluate_every": 4}
    scenario = local(2, workload, 100, **{"target": {"accuracy": "35%"}, **keys})
    scenario["cluster"]["nodes"][0]["nic"] = nic
    return scenario


@pytest.mark.parametrize("budget", [800, 1700, 4000])
def test_training_keeps_to_its_budget(gradtwin, budget):
    advice, _ = tuned(gradtwin, slow_training(), "--objective=time-to-accuracy", "--budget", budget)
    training = advice["training"]
    assert 0 < training["used_steps"] <= budget
    assert advice["held_out"]["seeds"] >= 3
    assert (training["untried"] > 0) == ("budget ran out" in str(advice["result"]["warnings"]))
    if budget == 800:
        assert training["untried"] > 0
    else:
        assert training["stopped_early"] > 0
        assert advice["held_out"]["after"] < advice["held_out"]["before"] / 2


def test_timing_alone_rules_out_compression_on_a_fast_link(gradtwin):
    advice, _ = tuned(gradtwin, slow_training("100Gbps"), "--objective=time-to-accuracy")
    assert not advice["changed"]
    assert advice["training"]["trained"] == 1
    assert advice["training"]["ruled_out"] > 20


def test_a_tie_keeps_the_given_format_where_only_its_reduction_is_slow(gradtwin):
    sites = gradtwin.root / "scenarios/four-sites.yaml"
    advice = gradtwin.json("tune", sites, "--max-ratio=8")
    assert advice["sets"] == ['compressor={"kind": "fp4", "reduction": "shards"}']
    assert advice["runners_up"][0]["tie"]


def test_the_spread_and_the_ties_are_those_of_unseen_seeds(gradtwin):
    scenario = slow_training()
    advice, _ = tuned(gradtwin, scenario, "--objective=time-to-accuracy", "--budget=6000")
    assert advice["held_out"]["seeds"] == 6

    def time_to_target(sets, seed):
        flags = [f"--set={change}" for change in [*sets, f"seed={seed}"]]
        curve = gradtwin.sim(scenario, "--numeric", *flags)["evaluations"]
        at = next(i for i, point in enumerate(curve) if point["accuracy"] >= 0.35)
        ends = curve[max(at - 1, 0) : at + 1]
        return np.interp(0.35, [p["accuracy"] for p in ends], [p["time_s"] for p in ends])

    def times(sets):
        return np.array([time_to_target(sets, seed) for seed in range(1001, 1007)])

    best = times(advice["sets"])
    assert advice["held_out"]["after_range"] == pytest.approx([min(best), max(best)])
    for other in advice["runners_up"]:
        own = times(other["sets"])
        assert other["score"] == pytest.approx(own.mean())
        gaps = np.log(own / best)
        margin = 2.5706 * gaps.std(ddof=1) / 6**0.5  # Student's t
        assert other["tie"] == (abs(gaps.mean()) < max(margin, 0.01))
    assert {other["tie"] for other in advice["runners_up"]} == {True, False}


def test_a_target_out_of_reach_is_reported_after_one_run(gradtwin):
    path = gradtwin.write(slow_training(target={"loss": 1e-6}))
    refused = gradtwin("tune", path, "--objective=time-to-accuracy", status=1)
    assert "even without compression the job ends at a loss of" in refused.stderr
    refused = gradtwin("tune", path, "--objective=time-to-accuracy", "--budget=799", status=2)
    assert "at least 800 steps" in refused.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--budget", "1000"], "of real training"),
        (["--objective", "cost"], "price"),
        (["--objective", "time-to-accuracy"], "target"),
        (["--objective", "costs"], "did you mean 'cost'"),
        (["--max-error", "10%"], "go together"),
        (["--compressors", "top-k"], "did you mean 'topk'"),
    ],
)
def test_bad_requests(gradtwin, flags, cause):
    assert cause in gradtwin("tune", gradtwin.write(SLOW_LINK), *flags, status=2).stderr


def test_a_ratio_alone_never_chooses_randomk_and_the_runners_up_are_shown(gradtwin):
    advice, _ = tuned(gradtwin, SLOW_LINK, "--max-ratio", 50)
    assert advice["convergence"]["basis"] == "unknown"
    assert len(advice["runners_up"]) == 3
    assert "randomk" not in str([advice["sets"], advice["runners_up"]])
    for other in advice["runners_up"]:
        again = gradtwin.sim(SLOW_LINK, *(f"--set={change}" for change in other["sets"]))
        assert step_s(again) == pytest.approx(other["score"])
        assert other["score"] >= 0.995 * advice["held_out"]["after"]


LOCAL_SGD = {"kind": "local-sgd", "local_steps": 4}


def test_local_steps_change_only_within_their_bound(gradtwin):
    scenario = merged(SLOW_LINK, steps=8, strategy=LOCAL_SGD)
    assert tuned(gradtwin, scenario)[1]["strategy"]["local_steps"] == 4
    advice, best = tuned(gradtwin, scenario, "--max-local-steps", 8)
    assert best["strategy"]["local_steps"] <= 8
    assert best["strategy"]["delay"] > 0
    assert advice["held_out"]["after"] == pytest.approx(0.09)  # the passes alone
    assert "streaming" in advice["convergence"]["note"]


def test_local_steps_are_ranked_by_time_to_the_target_when_a_model_trains(gradtwin):
    scenario = slow_training(strategy=LOCAL_SGD)
    advice, best = tuned(gradtwin, scenario, "--objective=time-to-accuracy", "--compressors=none")
    assert advice["convergence"]["basis"] == "trained"
    assert best["strategy"]["local_steps"] > 4
    assert advice["held_out"]["after"] < advice["held_out"]["before"]


def test_plan_lays_out_an_island_and_says_what_each_outer_step_costs(gradtwin):
    sizes = {"layers": 4, "hidden": 1024, "ffn": 4096, "heads": 8, "vocab": 11200}
    scenario = {
        "steps": 30,
        "cluster": {"nodes": [{"count": 4, "gpus": 2, "gpu": "h100", "nic": "1Gbps"}]},
        "workload": {"architecture": sizes, "sequence": 1024, "batch": 4, "global_batch": 32},
        "parallel": {"pp": 1, "cp": 1, "zero": 0},
        "strategy": {"kind": "local-sgd", "island": "node", "outer_momentum": 0.9},
    }
    answer = gradtwin.json("plan", gradtwin.write(scenario))
    best, (known, *others) = answer["plans"][0], answer["outer_steps"]
    assert best["set"]["strategy.local_steps"] == 30
    assert best["result"]["outer_steps"]["islands"] == 4
    # The paper's losses on four islands and with data parallelism, at 35M and at 90M parameters.
    assert 35e6 < best["result"]["parameters"] <= 90.5e6
    assert 3.213 / 3.167 - 1.0001 < best["convergence"]["loss_increase"] < 3.554 / 3.485 - 1
    assert known["convergence"] == best["convergence"]
    assert known["time_to_loss_s"] > known["time_s"] == pytest.approx(step_s(best["result"]))
    assert {other["convergence"]["basis"] for other in others} == {"unknown"}
    times = [other["time_s"] for other in others]
    assert len(times) == 3 * 2 * 4 - 1
    assert times == sorted(times)
