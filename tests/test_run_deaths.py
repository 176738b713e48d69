"""The executor goes on after a process dies, where its MPI has ULFM; `.ci/ulfm` builds with one.

The simulator, told to lose the same workers after the same steps, gives the expected weights."""

import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from builders import SYNTHETIC, local, merged
from test_run_faults import processes_naming, wait_until

MPI = subprocess.run(["mpirun", "--version"], capture_output=True, text=True, check=True).stdout
HAS_ULFM = ") 4." not in MPI
needs_ulfm = pytest.mark.skipif(not HAS_ULFM, reason="this MPI has no ULFM")

DILOCO = {"kind": "local-sgd", "local_steps": 4, "outer_momentum": 0.9}
JOBS = {
    "plain": {},
    "topk": {"compressor": {"kind": "topk", "keep": "5%"}},
    "powersgd": {"compressor": {"kind": "powersgd"}},
    "diloco": {"strategy": DILOCO},
    "streaming": {"strategy": DILOCO | {"fragments": 2, "delay": 1}, "compressor": {"kind": "fp4"}},
}


def job(name="plain", ranks=4, steps=120, **changes):
    workload = {**SYNTHETIC, "optimizer": "adam", "forward": "4ms", "backward": "6ms"}
    scenario = local(ranks, workload, steps, membership={"min_workers": 1})
    scenario["cluster"]["nodes"] = [{"count": ranks, "nic": "10Gbps"}]
    return merged(merged(scenario, **JOBS[name]), **changes)


def failure(node, time_s, **more):
    return {"kind": "failure", "node": node, "from": f"{time_s:.6f}s", **more}


def steps_of(gradtwin, folder="out"):
    return np.genfromtxt(gradtwin.folder / folder / "steps.csv", delimiter=",", names=True)


def losses(result):
    return [(a["step"], a["rank"]) for a in result["decisions"] if a["action"] == "exclude"]


def simulated(gradtwin, scenario, lost):
    """With each of these nodes lost late in the round that ends at its step."""
    events = []
    for step, node in sorted(lost):
        gradtwin.sim(scenario | {"events": events}, "--numeric", "-o", "twin")
        end_s = steps_of(gradtwin, "twin")["step_time_s"][:step].sum()
        events.append(failure(node, end_s - 1e-4))
    result = gradtwin.sim(scenario | {"events": events}, "--numeric")
    assert sorted(losses(result)) == sorted(lost)
    return result


def assert_is_whole(gradtwin, scenario, result):
    assert list(steps_of(gradtwin)["step"]) == list(range(scenario["steps"]))
    assert result["final"]["replicas_identical"]
    assert result["final"] == simulated(gradtwin, scenario, losses(result))["final"]


@pytest.mark.skipif(HAS_ULFM, reason="this MPI has ULFM")
def test_an_mpi_without_ulfm_says_that_it_only_acts_failures_out(gradtwin):
    scenario = job(steps=40, events=[failure(0, 0.2)])
    result = gradtwin.run(scenario, "-o", "out")
    assert any("cannot go on after a death" in warning for warning in result["warnings"])
    assert [node for _, node in losses(result)] == [0]
    assert_is_whole(gradtwin, scenario, result)


@needs_ulfm
@pytest.mark.parametrize("name", JOBS)
def test_failure_events_kill_and_the_rest_go_on(gradtwin, name):
    scenario = job(name, events=[failure(0, 0.3), failure(2, 0.9)])
    result = gradtwin.run(scenario, "-o", "out")
    assert [(a["rank"], a["reason"]) for a in result["decisions"]] == [
        (node, "its process has died") for node in (0, 2)
    ]
    assert not any("ULFM" in warning for warning in result["warnings"])
    assert_is_whole(gradtwin, scenario, result)


@needs_ulfm
def test_an_island_is_lost_as_a_whole_and_evaluations_outlive_the_leader(gradtwin):
    scenario = job("diloco", strategy={"island": 2}, parallel={"zero": 3})
    scenario = merged(scenario, workload={"evaluate_every": 8}, events=[failure(0, 0.5)])
    result = gradtwin.run(scenario, "-o", "out")
    assert_is_whole(gradtwin, scenario, result)
    assert [e["step"] for e in result["evaluations"]] == list(range(8, 121, 8))


@needs_ulfm
@pytest.mark.parametrize("name", ["topk", "diloco"])
def test_nccl_is_aborted_and_made_again(emulated, name):
    scenario = job(name, events=[failure(0, 0.5)])
    result = emulated.run(scenario)
    expected = simulated(emulated.gradtwin, scenario, losses(result))["final"]["loss"]
    assert [a["reason"] for a in result["decisions"]] == ["its process has died"]
    assert result["final"]["replicas_identical"]
    assert result["final"]["loss"] == pytest.approx(expected, rel=1e-2)


@needs_ulfm
def test_too_few_workers_stop_with_a_checkpoint_to_resume_from(gradtwin):
    scenario = job(membership={"min_workers": 3}, events=[failure(1, 0.3), failure(2, 0.9)])
    saving = ["--checkpoint", "saved", "--checkpoint-every", 4]
    said = gradtwin("run", gradtwin.write(scenario), *saving, status=1).stderr
    assert said.count("too few workers") == 1
    resumed = gradtwin.run(scenario | {"events": []}, *saving)
    assert resumed["resumed_from_step"] > 30  # which is after the first death
    assert resumed["final"]["replicas_identical"]


@needs_ulfm
def test_a_job_that_loses_every_rank_says_so(gradtwin):
    path = gradtwin.write(job(ranks=2, events=[failure(0, 0.3), failure(1, 0.3)]))
    assert "every rank died" in gradtwin("run", path, status=1).stderr


@needs_ulfm
def test_a_divided_model_loses_a_whole_replica(gradtwin):
    scenario = job(ranks=6, steps=40, parallel={"tp": 2}, events=[failure(3, 0.3)])
    scenario["workload"] = {"model": "tiny.json", "sequence": 16, "batch": 1, "step_time": "20ms"}
    sizes = {"n_layer": 2, "n_embd": 32, "n_head": 2, "vocab_size": 64, "n_positions": 16}
    gradtwin.write({"model_type": "gpt2", **sizes}, "tiny.json")
    result = gradtwin.run(scenario, "-o", "out")
    assert [worker for _, worker in losses(result)] == [1]
    assert list(steps_of(gradtwin)["participants"][[0, 39]]) == [6, 4]


def test_a_checkpoint_is_saved_while_a_worker_is_out(gradtwin):
    scenario = job("topk", steps=60, events=[failure(0, 0.1, until="1h")])
    saving = ["--checkpoint", "saved", "--checkpoint-every", 10]
    first = gradtwin.run(scenario, *saving)
    assert len(list(gradtwin.folder.glob("saved/*"))) == 2 * 4
    (gradtwin.folder / "saved/step-000000060.rank-0.ckpt").unlink()
    resumed = gradtwin.run(scenario, *saving)
    assert resumed["resumed_from_step"] == 50
    assert resumed["final"] == first["final"]
    assert resumed["final"] == simulated(gradtwin, scenario, losses(first))["final"]


def test_a_worker_that_returns_saves_when_the_others_do(gradtwin):
    scenario = job(steps=150, events=[failure(1, 0, until="0.5s", restart="0s")])
    result = gradtwin.run(scenario, "--checkpoint", "saved", "--checkpoint-every", 7)
    assert [a["action"] for a in result["decisions"]] == ["exclude", "rejoin"]
    assert {path.name for path in gradtwin.folder.glob("saved/*")} == {
        f"step-{step:09}.rank-{rank}.ckpt" for step in (140, 147) for rank in range(4)
    }


def rank_of(pid):
    words = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    return next(int(w.partition(b"=")[2]) for w in words if w.startswith(b"OMPI_COMM_WORLD_RANK="))


@needs_ulfm
@pytest.mark.parametrize("seed", range(int(os.environ.get("GT_SEEDS", "10"))))
def test_kills_at_any_moment_and_during_a_recovery(gradtwin, seed):
    chance = random.Random(seed)
    scenario = job(chance.choice(list(JOBS)), ranks=5, steps=100)
    path = gradtwin.write(scenario)
    arguments = ["--checkpoint", "saved", "--checkpoint-every", "8", "--timeout", "20s"]
    run = subprocess.Popen(
        [gradtwin.path, "run", path, "--backend", "mpi", "--json", "-o", "out", *arguments],
        cwd=gradtwin.folder,
        stdout=subprocess.PIPE,
    )
    wait_until(lambda: any(gradtwin.folder.glob("saved/*")))
    pids = {rank_of(pid): pid for pid, is_rank in processes_naming(path).items() if is_rank}
    victims = chance.sample(range(5), 3)
    for rank in victims:
        time.sleep(chance.choice([0.002, 0.03, 0.2]) * chance.random())
        os.kill(pids[rank], signal.SIGKILL)
    result = json.loads(run.communicate(timeout=60)[0])
    assert run.returncode == 0
    assert sorted(node for _, node in losses(result)) == sorted(victims)
    assert_is_whole(gradtwin, scenario, result)
