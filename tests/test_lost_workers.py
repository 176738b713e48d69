"""Real PyTorch jobs whose workers die, freeze, leave and join."""

import collections
import itertools
import os
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, Program
from test_pytorch import ENVIRONMENT, JOB, PYTHON

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(not PYTHON, reason="needs PyTorch")]
ROUND = 3
CASES = ["lost_worker", "first_rank_dies", "newcomers", "spot_notice", "busy_workers"]
CASES += ["hung_loop", "stopped_and_resumed", "in_mid_message", "islands", "random_runs"]
CASES += ["all_are_replaced"]


@pytest.fixture(scope="module")
def seen(tmp_path_factory, pytestconfig):
    folder = Program(tmp_path_factory.mktemp("lost"))
    folder.write(JOB, "job.yaml")
    seeds = "0 100" if pytestconfig.getoption("--full") else "0 6"
    script = ROOT / "tests/torch_cases/lost_workers.py"
    environment = {"GT_SEEDS": seeds} | ENVIRONMENT
    subprocess.run([PYTHON, script, *CASES], cwd=folder.folder, env=environment, check=True)
    return folder.read_json("seen.json")


def having(key, log):
    return [entry for entry in log if key in entry]


def check_rules(run, steps, every=1, passes=1):
    """Weights are compared `every` so many steps, which is where they are committed."""
    weights, reads = collections.defaultdict(set), collections.defaultdict(list)
    for log in run["logs"]:
        taken = having("step", log)
        committed = [entry for entry in taken if every and entry["step"] % every == 0]
        assert all(a["step"] < b["step"] for a, b in itertools.pairwise(committed))
        for entry in committed:
            weights[entry["step"], entry["place"]].add(entry["weights"])
            assert entry["counts"][0] == entry["step"], "the scheduler has another step"
            assert every > 1 or entry["counts"][1] == entry["step"], "a step was applied twice"
            if entry["read"]:
                shard, position, batch = entry["read"]
                reads[shard].append((position, position + passes * batch))
    assert all(len(digests) == 1 for digests in weights.values()), "two groups committed one step"
    for spans in reads.values():
        assert all(a[1] <= b[0] for a, b in itertools.pairwise(sorted(spans))), "read twice"
    ends = [entry for log in run["logs"] for entry in having("end", log)]
    assert {entry["steps"] for entry in ends} == {steps}
    assert len({(entry["place"], entry["end"]) for entry in ends}) == len(
        {e["place"] for e in ends}
    )


def moves_of(run):
    decisions = run["written"]["decisions"]
    return [(d["action"], d["rank"]) for d in decisions if d["policy"] == "membership"]


def members_seen(log):
    return [count for count, _ in itertools.groupby(e["members"] for e in having("step", log))]


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGSTOP"])
def test_the_others_finish_without_a_lost_island(seen, signal):
    run = seen["lost_worker"][signal]
    assert run["statuses"] == [0, 0]
    check_rules(run, 60, every=4)
    assert moves_of(run) == [("exclude", 2)]


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGSTOP"])
def test_a_message_that_is_cut_short_hangs_nobody(seen, signal):
    run = seen["in_mid_message"][signal]
    assert run["statuses"] == [1]
    assert "Disconnected" in run["logs"][0][-1]["traceback"]


def test_random_kills_freezes_and_joins(seen):
    for run in seen["random_runs"]:
        errors = {entry["error"] for log in run["logs"] for entry in having("error", log)}
        assert None not in run["statuses"], "a worker hangs"
        assert run["statuses"][0] == 0, errors
        assert all("has ended" in error for error in errors), errors  # for one that comes too late
        every = {"allreduce": 1, "diloco": ROUND, "streaming": 0}[run["strategy"]]
        check_rules(run, 90, every, run["passes"])
        assert run["written"]["steps"] > 80
    assert sum(len(moves_of(run)) for run in seen["random_runs"]) > len(seen["random_runs"])


def test_results_are_whole_when_the_first_rank_dies(seen):
    run = seen["first_rank_dies"]
    assert run["statuses"] == [0, 0]
    check_rules(run, 60)
    assert (run["written"]["steps"], moves_of(run)) == (58, [("exclude", 0)])


def test_results_outlast_all_the_workers_who_began(seen):
    run = seen["all_are_replaced"]
    assert run["statuses"] == [0, 0]
    assert run["written"]["steps"] == 498
    assert [action for action, _ in moves_of(run)] == ["exclude", "rejoin"] * 2


def test_newcomers_fill_a_seat_and_add_one(seen):
    run = seen["newcomers"]
    assert run["statuses"] == [0] * 4
    check_rules(run, 100)
    assert members_seen(run["logs"][0])[:2] == [3, 2]
    last = [having("step", run["logs"][number])[-1] for number in (0, 1, 3, 4)]
    assert sorted(entry["read"][0] for entry in last) == [0, 1, 2, 3]
    assert sum(entry["read"][2] for entry in last) == 4 * 16
    assert last[3]["read"][2] < 10  # the slow one's batch
    assert "compressor.kind is topk on the first worker, but powersgd" in run["refused"][0]
    assert "the job in this store has ended" in run["refused"][1]


def test_a_worker_leaves_at_the_commit_after_sigterm(seen):
    run = seen["spot_notice"]
    assert run["statuses"] == [0, 0, 0]
    check_rules(run, 30, ROUND)
    *_, last, saved, left = run["logs"][2]
    assert (last["step"] % ROUND, saved["saved"], left["has_left"]) == (0, last["step"], True)


def test_evaluating_or_keeping_pythons_lock_is_no_death(seen):
    run = seen["busy_workers"]
    assert (run["statuses"], moves_of(run)) == ([0, 0, 0], [])
    check_rules(run, 15)


def test_a_loop_that_hangs_is_dropped_after_the_timeout(seen):
    run = seen["hung_loop"]
    assert run["statuses"] == [0, 0]
    assert members_seen(run["logs"][0]) == [3, 2]


@pytest.mark.parametrize(
    ("name", "cause", "workers"),
    [
        ("allreduce", "too few workers are left: 1, and the job needs 2", 2),
        ("diloco", "store is lost", 5),
    ],
)
def test_a_job_that_stops_resumes_on_another_count(seen, name, cause, workers):
    first, again = (seen["stopped_and_resumed"][key] for key in (name, f"{name} again"))
    *_, last, saved, error = first["logs"][0]
    assert cause in error["error"]
    assert again["statuses"] == [0] * workers
    steps = {log[0]["loaded"] for log in again["logs"]}
    assert steps == {saved["saved"]}
    if name == "allreduce":
        assert {log[0]["weights"] for log in again["logs"]} == {last["weights"]}
        check_rules(again | {"logs": first["logs"] + again["logs"]}, last["step"] + 2 * ROUND)
    else:
        assert len({log[-1]["end"] for log in again["logs"]}) == 1


@pytest.mark.parametrize("inside", ["ddp", "fsdp"])
def test_an_island_leaves_and_joins_as_a_whole(seen, inside):
    run = seen["islands"].get(inside) or pytest.skip("FSDP2 needs PyTorch 2.9")
    assert (run["statuses"], run["sibling"]) == ([0] * 6, [1])
    check_rules(run, 75, ROUND)
    counts = members_seen(run["logs"][0])
    assert (counts[:3], counts[-1]) == ([3, 2, 1], 3)
    newcomer = having("step", run["logs"][6])[-1]
    assert newcomer["counts"][1] > 40  # it has taken an inner optimiser, and not only its own steps


@pytest.mark.full
def test_the_example_is_restarted_by_torchrun_and_joins(gradtwin):
    path = f"{Path(PYTHON).parent}:{os.environ['PATH']}"
    environment = ENVIRONMENT | {"PATH": path, "PORT": str(20000 + os.getpid() % 10000)}
    script = ROOT / "examples/spot/run.sh"
    subprocess.run([script], cwd=gradtwin.folder, env=environment, timeout=300, check=True)
    run = {"written": gradtwin.read_json("results/summary.json")}
    assert [action for action, _ in moves_of(run)] == ["exclude", "rejoin"]
