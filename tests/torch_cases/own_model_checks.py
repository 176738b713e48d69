"""`train=` in one process. test_pytorch.py runs these under a Python that has PyTorch."""

import json
import math
import subprocess
import sys
from pathlib import Path

import gradtwin
import pytest
import torch
from models import Stack, fresh, gap, loss_of, sgd, weights

VALUES = sum(p.numel() for p in Stack().parameters())
TOPK = {"kind": "topk", "keep": "10%"}


def job(ranks=3, gradient=4 * VALUES, nic="10Mbps", **keys):
    workload = {"gradient": f"{gradient}B", "forward": "1ms", "backward": "2ms", "batch": 8}
    cluster = {"nodes": [{"count": ranks, "nic": nic}]}
    return {"steps": 10, "cluster": cluster, "workload": workload, **keys}


def build():
    model = fresh(Stack)
    return model, sgd(model)


def loss(model, rank, step, batch):
    return loss_of(model, step, rank, batch)


def evaluate(model):
    return loss_of(model, 999, 0, 256)


def trained(scenario, changes=None, build=build, loss=loss):
    training = gradtwin.Training(build, loss, evaluate)
    return gradtwin.simulate(scenario, changes, train=training), training.model


def by_hand(ranks_at, batch=8, steps=10):
    model, optimizer = build()
    for step in range(steps):
        optimizer.zero_grad()
        torch.stack([loss(model, rank, step, batch) for rank in ranks_at(step)]).mean().backward()
        optimizer.step()
    return model


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"gradient": 10**9},
        {"strategy": {"accumulate": 3}},
        {"strategy": {"kind": "sharded", "stage": 3, "accumulate": 2}},
        {"strategy": {"kind": "sharded", "stage": 1}, "compressor": {"kind": "bitmap"}},
        {"strategy": {"kind": "sharded", "stage": 2}, "compressor": {"kind": "topk", "keep": 1}},
    ],
)
def test_a_lossless_job_is_plain_sgd_on_the_mean_loss(keys):
    result, model = trained(job(**keys))
    reference = by_hand(lambda _: range(3), 8 * keys.get("strategy", {}).get("accumulate", 1))
    assert gap(model, reference) < 1e-6
    assert result["final"]["loss"] == pytest.approx(evaluate(reference).item(), rel=1e-5)
    assert [point["step"] for point in result["evaluations"]] == [*range(1, 11)]
    assert ("stand-in" in str(result["warnings"])) == ("gradient" in keys)


@pytest.mark.parametrize("model", ["resnet50", "gpt2", "qwen3-0.6b"])
@pytest.mark.parametrize("keys", [{}, {"compressor": TOPK}, {"strategy": {"kind": "local-sgd"}}])
def test_the_clock_is_that_of_the_larger_model(model, keys):
    scenario = job(nic="10Gbps", **keys) | {"workload": {"model": model, "batch": 2}, "steps": 8}
    times = [r["step_time_s"]["mean"] for r in (trained(scenario)[0], gradtwin.simulate(scenario))]
    assert times[0] == pytest.approx(times[1], rel=0.03)


def test_a_failed_node_stops_contributing():
    failure = {"kind": "failure", "node": 1, "from": "12ms"}
    called = []

    def noted(model, rank, step, batch):
        called.append((step, rank))
        return loss(model, rank, step, batch)

    scenario = job(nic="100Gbps", events=[failure], membership={"min_workers": 1})
    _, model = trained(scenario, loss=noted)
    assert (2, 1) in called
    assert not [step for step, rank in called if rank == 1 and step > 4]
    assert gap(model, by_hand(lambda step: {r for s, r in called if s == step})) < 1e-6


def test_a_gradient_that_is_not_finite_leaves_no_trace():
    def spoilt(model, rank, step, batch):
        value = loss(model, rank, step - (step > 4), batch)
        value.register_hook(lambda gradient: gradient * (math.inf if (rank, step) == (1, 4) else 1))
        return value

    scenario = job(compressor=TOPK)
    assert gap(trained(scenario, {"steps": 11}, loss=spoilt)[1], trained(scenario)[1]) == 0


def test_the_seed_sets_weights_and_samples_and_the_callers_own_are_kept():
    drawn = []

    def unseeded():
        model = Stack()
        return model, sgd(model)

    def random_loss(model, rank, step, batch):
        drawn.append(int(torch.randint(10**6, ())))
        return loss_of(model, drawn[-1], 0, batch)

    state = torch.get_rng_state()
    first, again, other = (
        weights(trained(job(seed=seed), build=unseeded, loss=random_loss)[1]) for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.allclose(first, other, atol=0.01)
    assert len(set(drawn)) == 2 * 3 * 10
    assert torch.equal(state, torch.get_rng_state())


def test_a_negative_loss_has_not_diverged():
    result, _ = trained(job(), loss=lambda *where: loss(*where) - 5)
    assert "diverged" not in result["final"]


@pytest.mark.parametrize("command", [gradtwin.simulate, gradtwin.tune])
@pytest.mark.parametrize("raised", [ZeroDivisionError, KeyboardInterrupt])
def test_the_users_own_exception_comes_back(command, raised):
    def failing(model, rank, step, batch):
        if step == 3:
            raise raised("mine")
        return loss(model, rank, step, batch)

    with pytest.raises(raised, match="mine"):
        command(job(target={"loss": 1}), train=gradtwin.Training(build, failing, evaluate))


ONE = build()
LOCAL = {"strategy": {"kind": "local-sgd"}}


@pytest.mark.parametrize(
    ("calls", "keys", "cause"),
    [
        ({"build": Stack}, {}, "must return a model and its optimiser"),
        ({"build": lambda: (Stack(), ONE[1])}, {}, "none of its model's"),
        ({"build": lambda: ONE}, LOCAL, "a new model each time"),
        ({"loss": lambda *where: loss(*where).item()}, {}, "has a gradient"),
        ({"loss": lambda *where: loss(*where).repeat(2)}, {}, "one number"),
        ({"evaluate": lambda _: None}, {}, "not a NoneType"),
        ({}, {"workload": {"train": "mlp"}}, "built-in network"),
        ({}, {"strategy": {"kind": "parameter-server"}}, "not parameter-server"),
        ({}, {"target": {"accuracy": "50%"}}, "give a target loss"),
    ],
)
def test_mistakes_are_named(calls, keys, cause):
    training = gradtwin.Training(**{"build": build, "loss": loss, "evaluate": evaluate, **calls})
    with pytest.raises(gradtwin.InputError, match=cause):
        gradtwin.simulate(job(**keys), train=training)


def test_tune_finds_a_faster_job_within_its_budget_and_writes_one_that_loads(tmp_path):
    steps = []

    def counted(model, rank, step, batch):
        steps.extend([step] * (rank == 1))
        return loss(model, rank, step, batch)

    scenario, path = job(2, nic="1Mbps", steps=60, target={"loss": 0.6}), tmp_path / "tuned.yaml"
    training = gradtwin.Training(build, counted, evaluate)
    advice = gradtwin.tune(scenario, train=training, budget=900, output=path)
    assert len(steps) == advice["training"]["used_steps"] <= 900
    before, after = (gradtwin.simulate(s, train=training)["target"] for s in (scenario, path))
    assert after["time_s"] < before["time_s"] / 2
    assert "target" not in gradtwin.simulate(path)


def test_a_sweep_trains_each_point():
    training = gradtwin.Training(build, loss, evaluate)
    rows = gradtwin.sweep(job(), {"cluster.nodes.0.count": [1, 2]}, train=training)
    expected = [evaluate(by_hand(lambda _, n=n: range(n))).item() for n in (1, 2)]
    assert [row["result"]["final"]["loss"] for row in rows] == pytest.approx(expected, rel=1e-5)


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/reference/own-model.md").read_text()
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    exec(page.split("```python")[1].split("```")[0], names := {})
    assert names["curve"][-1][1] < names["curve"][0][1] / 2
    assert names["advice"]["held_out"]["after"] < names["advice"]["held_out"]["before"] / 2


PEAK = """
import json, resource, sys, gradtwin, torch
def build():
    model = torch.nn.Linear(3000, 3000)
    return model, torch.optim.SGD(model.parameters(), 0.1, 0.9)
training = gradtwin.Training(build, lambda model, *_: model(torch.randn(3000)).sin().sum(), id)
for scenario in json.loads(sys.argv[1]):
    gradtwin.simulate(scenario, train=training)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


@pytest.mark.parametrize(("compressor", "copies"), [("none", 0), ("topk", 2)])
def test_a_replica_adds_only_its_error_feedback_and_the_copy_that_undoes_a_step(compressor, copies):
    size = 4 * 3000 * 3001
    scenarios = [job(n, size, compressor={"kind": compressor}, steps=3) for n in (2, 18)]
    few, many = subprocess.check_output([sys.executable, "-c", PEAK, json.dumps(scenarios)]).split()
    assert (int(many) - int(few)) / 16 / size == pytest.approx(copies, abs=0.2)
