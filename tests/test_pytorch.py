"""The PyTorch bridge under torchrun. GT_TORCH_PYTHON names a Python that has PyTorch."""

import functools
import itertools
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy
import pytest
import yaml
from conftest import BUILD, ROOT, Program

PYTHON = os.environ.get("GT_TORCH_PYTHON") or (find_spec("torch") and sys.executable)
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT / "tools/python"), "GT_BUILD": str(BUILD)}
ENVIRONMENT["GLOO_SOCKET_IFNAME"] = "lo"
pytestmark = [pytest.mark.heavy, pytest.mark.skipif(not PYTHON, reason="needs PyTorch")]

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
JOB = """
cluster: {nodes: [{count: 2, nic: 10Gbps}]}
workload: {gradient: 7KB, forward: 1ms, backward: 2ms, batch: 16}
strategy: {bucket: 2KB}
"""
# The defaults are for millions of values, and these models have two thousand.
SETTINGS = {
    "topk": {"keep": "10%"},
    "dgc": {"keep": "10%"},
    "randomk": {"keep": "25%"},
    "dct": {"keep": "2.5%"},
}
BOTH = ["like_ddp", "compressors", "resume", "results", "refusals", "trainer_like_ddp"]
RELEASED = ["released", "released_2"]  # states of each version
BAD_STEPS = ["skipped_batch", "clipped_spike", "accumulating", "unlike_rates"]
BAD_STEPS += ["trainer_passes_over", "backward_left_out"]
CASES = {
    2: [
        *BOTH,
        "loss_scaling",
        "overlap",
        "capture",
        *RELEASED,
        "accelerated",
        "callback",
        "live_view",
        "virtual_compressors",
        *BAD_STEPS,
    ],
    3: [*BOTH, "straggler", "rebalance", "virtual_members"],
    4: [
        *["like_fsdp", "sharded_compressors", "sharded_results", "sharded_refusals", "compiled"],
        *["through_checkpoints", "other_rank_counts", "shared_out", "sharded_capture", "traced"],
        *[
            "like_diloco",
            "sparseloco",
            "islands_resume",
            "late_island",
            "skipped_step",
            "unequal_batches",
            "launch_orders",
            "backends",
            "skipped_sharded_batch",
            "accumulating_in_shards",
            "bad_batches_on_an_island",
            "virtual_islands",
        ],
    ],
}


def torchrun(ranks):
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [PYTHON, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *loopback]


@functools.cache
def has_fsdp_hooks():
    script = "import sys, torch; sys.exit(torch.__version__ < '2.9')"
    return subprocess.run([PYTHON, "-c", script]).returncode == 0


class Job(Program):
    """One torchrun of torch_cases/worker.py. `job[case]` is what each rank saw."""

    def __init__(self, folder, ranks, full):
        super().__init__(folder)
        self.ranks = ranks
        self.names = [row["name"] for row in self.json("list", "compressors")["compressors"]]
        self.write(JOB, "job.yaml")
        settings = {name: {"kind": name, **SETTINGS.get(name, {})} for name in self.names}
        self.write(settings, "compressors.json")
        ran = subprocess.run(
            [
                "timeout",
                "600",
                *torchrun(ranks),
                ROOT / "tests/torch_cases/worker.py",
                *CASES[ranks],
            ],
            cwd=folder,
            env={**ENVIRONMENT, "GT_FULL": "1" if full else ""},
            stderr=subprocess.PIPE,
            text=True,
        )
        if ran.returncode != 0:  # every test of the job repeats this, so the cause comes first
            causes = re.findall(r"^\[rank\d+\]: [\w.]+(?:: .*)?$", ran.stderr, re.MULTILINE)
            pytest.fail("\n".join([*causes, ran.stderr]), pytrace=False)
        self.seen = [self.read_json(f"seen-{rank}.json") for rank in range(ranks)]

    def __getitem__(self, case):
        return [seen.get(case) for seen in self.seen]


@pytest.fixture(scope="module")
def two(tmp_path_factory, pytestconfig):
    return Job(tmp_path_factory.mktemp("two"), 2, pytestconfig.getoption("--full"))


@pytest.fixture(scope="module")
def three(tmp_path_factory, pytestconfig):
    return Job(tmp_path_factory.mktemp("three"), 3, pytestconfig.getoption("--full"))


@pytest.fixture(scope="module")
def four(tmp_path_factory, pytestconfig):
    if not has_fsdp_hooks():
        pytest.skip("FSDP2 needs PyTorch 2.9")
    return Job(tmp_path_factory.mktemp("four"), 4, pytestconfig.getoption("--full"))


@pytest.fixture(params=["two", "three"])
def job(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("variant", "tolerance"),
    [
        *[(name, 1e-5) for name in ("plain", "no_sync", "views", "static", "unused", "serial")],
        *[(name, 1e-5) for name in ("bitmap", "shards", "small")],
        ("fp16", 2e-3),
        ("bfloat16", 0.1),
    ],
)
def test_training_matches_pytorch(job, variant, tolerance):
    ranks = [seen[variant] for seen in job["like_ddp"]]
    assert ranks[0]["distance"] < tolerance
    assert ranks[0]["steps"] == 5
    assert len({seen["weights"] for seen in ranks}) == 1


def test_float32_buckets_are_not_copied(job):
    seen = job["like_ddp"][0]
    assert [seen[name]["copied"] for name in ("plain", "views", "static", "fp16")] == [0] * 4
    assert seen["bfloat16"]["copied"] == job["results"][0]["values"]


def test_every_compressor_trains_identical_replicas(job):
    first, *others = job["compressors"]
    assert {name.split("/")[0] for name in first} == set(job.names)
    for name, seen in first.items():
        assert all(other[name]["weights"] == seen["weights"] for other in others), name
        assert seen["gain"] < 0.7, name
        if name.split("/")[0] not in ("none", "bitmap", "threshold"):
            assert seen["ratio"] > 1.3, name


def test_a_resumed_job_matches_an_unbroken_one(job):
    for name, seen in job["resume"][0].items():
        assert seen["resumed"] == seen["unbroken"] != seen["forgetful"], name


@pytest.mark.parametrize("case", RELEASED)
def test_a_released_state_still_loads(two, case):
    first, second = two[case]
    assert first == second
    assert (first["kept"], first["steps"]) == (True, 5)


def test_an_overflow_on_one_rank_skips_that_step_on_all(two):
    first, second = two["loss_scaling"]
    assert first == second
    for name, (growing, steady) in first.items():
        assert growing["skipped"] == steady["skipped"] == [4], name
        assert growing["weights"] == steady["weights"], name


@pytest.mark.parametrize(
    ("ranks", "case"), [("two", "skipped_batch"), ("four", "skipped_sharded_batch")]
)
def test_a_skipped_batch_leaves_no_trace(request, ranks, case):
    """The weights end as if the batch had never come, to the last bit."""
    for rank in request.getfixturevalue(ranks)[case]:
        for name, ways in rank.items():
            assert len(ways) >= 3
            assert set(ways.values()) == {ways["unseen"]}, (name, ways)


def test_a_clipped_spike_does_not_come_back(two):
    for name, seen in two["clipped_spike"][0].items():
        assert seen["spike"] > 100, name
        assert seen["after"] < 3, name


@pytest.mark.parametrize(
    ("ranks", "case"), [("two", "accumulating"), ("four", "accumulating_in_shards")]
)
def test_steps_are_the_optimisers_without_no_sync(request, ranks, case):
    assert request.getfixturevalue(ranks)[case][0] == {"steps": [1, 2, 3, 4, 5, 6], "measured": 4}


@pytest.mark.parametrize("way", ["attach", "trainer"])
def test_replicas_do_not_differ_in_silence(two, way):
    for seen in two["unlike_rates"]:
        assert "the weights of 1 of 2 ranks differ from the first one's after 3 steps" in seen[way]


def test_a_rank_that_leaves_out_a_backward_pass_is_told(two):
    waiting, closing = two["backward_left_out"]
    assert "rank 1 is closing the job after 4 reductions, and rank 0 waits in another" in closing
    assert "timed out" not in waiting.lower()


def test_the_trainer_tries_a_step_again_on_the_next_samples(two):
    first, second = two["trainer_passes_over"]
    assert first["turns"] == [[0, 0], [1, 16], [2, 32], [3, 48]]
    assert second["turns"] == [[0, 0], [1, 16], [2, 32], [2, 48], [3, 64]]
    assert first["weights"] == second["weights"]


def test_schedulers_are_found_while_another_thread_frees_others():
    """Freeing a tensor lets go of Python's lock, when the old scheduler has lost its attributes."""
    script = """
import gc, threading, types, torch
from torch.optim.lr_scheduler import LinearLR, SequentialLR, StepLR
from gradtwin._carried import _schedulers_of
gc.freeze()
def optimizer(): return torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.1)
one, other = optimizer(), optimizer()
outer, plain = SequentialLR(one, [LinearLR(one), StepLR(one, 2)], [3]), StepLR(other, 2)
for _ in range(10):
    old = LinearLR(optimizer())
    garbage = types.SimpleNamespace(tensors=[torch.ones(10**6) for _ in range(20)], old=old)
    garbage.cycle = garbage
    del garbage, old
    (collector := threading.Thread(target=gc.collect)).start()
    assert _schedulers_of([one, other]) == [outer, plain]
    while collector.is_alive():
        assert _schedulers_of([other]) == [plain] and _schedulers_of([one, outer]) == []
"""
    subprocess.run([PYTHON, "-c", script], env=ENVIRONMENT, check=True)


def test_nccl_takes_our_arguments():
    """With no GPU, PyTorch gives up only after it has read them."""
    script = """
import datetime, torch, torch.distributed as dist
from gradtwin._group import Group
assert dist.is_nccl_available(), "no NCCL"
calls = "allreduce _reduce_scatter_base allgather alltoall_base broadcast shutdown".split()
assert all(hasattr(dist.ProcessGroupNCCL, call) for call in calls)
Group(dist.HashStore(), 0, 1, torch.device("cuda:0"), datetime.timedelta(1)).close()
"""
    ran = subprocess.run([PYTHON, "-c", script], env=ENVIRONMENT, capture_output=True, text=True)
    if "AssertionError: no NCCL" in ran.stderr:
        pytest.skip("needs a PyTorch that has NCCL")
    assert ran.returncode == 0 or re.search("no NVIDIA driver|no GPUs found", ran.stderr), (
        ran.stderr
    )


def test_backward_goes_on_while_buckets_travel(two):
    assert two["overlap"][1]


def test_results_serve_replay_validate_and_report(job):
    folder, seen = f"results-{job.ranks}", job["results"][0]
    summary = job.read_json(f"{folder}/summary.json")
    assert summary == seen["dc2"]
    assert (summary["engine"], summary["steps"], summary["warmup_steps"]) == ("pytorch", 10, 2)
    assert sum(summary["breakdown_s"].values()) == pytest.approx(summary["step_time_s"]["mean"])
    ring = 2 * (job.ranks - 1) / job.ranks * 4 * seen["values"]
    assert seen["dense"]["bytes_sent_per_rank"] == pytest.approx(10 * ring)
    assert max(decision["step"] for decision in summary["decisions"]) > 5  # the scenario's steps
    assert job.json("replay", folder)["decisions"] == summary["decisions"]
    compared = job.validate(f"{folder}/scenario.yaml", "--against", folder)
    assert compared["run"] == summary
    job("report", folder, "-o", "report.html")
    assert "<svg" in (job.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("different", "compressor.kind is none on rank 0, but fp16 on rank 1"),
        ("broken on one", "(on rank 1)"),
        ("size", "the scenario has 7 ranks"),
        ("strategy", "is not sharded, as the scenario's is"),
        ("policy", "use gradtwin.Trainer"),
        ("output", "job.yaml/results: cannot write results there"),
        ("not ddp", "takes a DistributedDataParallel"),
        ("newer", "has version 99"),
        ("other job", "compressor.kind was sign, and is now none"),
    ],
)
def test_every_rank_hears_of_a_refusal(job, case, words):
    for seen in job["refusals"]:
        assert words in seen[case]


def test_error_feedback_belongs_to_its_rank(two):
    assert two["refusals"][0]["other rank"] is None
    assert "rank 1 was given the state of rank 0" in two["refusals"][1]["other rank"]


def test_trainer_matches_ddp(job):
    assert max(job["trainer_like_ddp"]) < 1e-5


def test_stragglers_leave_and_return(three):
    ranks = three["straggler"]
    decisions = ranks[0]["summary"]["decisions"]
    moves = [(d["action"], d["rank"]) for d in decisions if "rank" in d]
    assert moves == [("exclude", 0), ("rejoin", 0), ("exclude", 2)]
    assert [len(seen["hashes"]) < 78 for seen in ranks] == [True, False, True]
    for seen in ranks:
        assert seen["hashes"].items() <= ranks[1]["hashes"].items()
        assert (seen["weights"], seen["steps"]) == (ranks[1]["hashes"]["77"], 78)
    assert "75" not in ranks[2]["hashes"]
    assert three.json("replay", "straggler")["decisions"] == decisions


def test_rebalance_trains_as_one_large_batch_does(three):
    seen = three["rebalance"][0]
    assert sum(seen["batches"]) == 48
    assert seen["batches"][1] < 16
    assert seen["distance"] < 1e-4


@pytest.mark.parametrize("way", ["plain", "ddp", "ddp, coded", "fsdp"])
def test_unequal_batches_train_as_one_large_batch_does(four, way):
    for batch, seen in zip([24, 8, 20, 12], four["unequal_batches"], strict=True):
        assert seen[way]["gap"] < 1e-6
        assert seen[way]["positions"] == [batch * step for step in range(4)]


def test_capture(two):
    seen = two["capture"][0]
    tensors = yaml.safe_load((two.folder / "timed.yaml").read_text())["tensors"]
    assert [t["name"] for t in tensors] == ["middle.weight", "first.weight", "unused.weight"]
    assert [t["backward"] for t in tensors] == pytest.approx([0.25, 0.75, 0])
    assert (seen["passes"], seen["batch"], seen["unused"]) == (5, 5, ["unused.weight"])
    for part, slept in ("forward_s", 0.04), ("backward_s", 0.08), ("input_s", 0.03):
        assert seen[part] == pytest.approx(slept)
    assert numpy.load(two.folder / "timed.npy").tolist() == seen["gradient"]
    assert seen["density"] == pytest.approx(2 / 3)
    assert not (two.folder / "never.yaml").exists()
    alone = two.sim({"cluster": {"nodes": [{"count": 1}]}, "workload": {"model": "timed.yaml"}})
    measured = seen["forward_s"] + seen["backward_s"] + seen["input_s"]
    assert alone["step_time_s"]["mean"] == pytest.approx(measured, rel=1e-3)
    assert two.json("codec", "fp16", "timed.npy")


@pytest.mark.parametrize("layout", ["fsdp", "hsdp"])
@pytest.mark.parametrize(
    ("variant", "tolerance"),
    [
        *[(name, 1e-6) for name in ("plain", "accumulate", "no_sync", "summing")],
        *[(name, 1e-6) for name in ("bitmap", "whole topk")],
        *[(name, 2e-3) for name in ("bf16", "mixed")],  # 8 bits of moves of up to 0.1
    ],
)
def test_sharded_training_matches_pytorch(four, layout, variant, tolerance):
    for seen in four["like_fsdp"]:
        seen = seen[f"{layout}/{variant}"]
        assert seen["gap"] < tolerance
        assert seen["steps"] == 3
        assert not any("Reductions" in warning for warning in seen["warnings"] or [])


def test_every_compressor_trains_a_sharded_model(four):
    ranks = four["sharded_compressors"]
    assert {name.split("/")[1] for name in ranks[0]} == set(four.names)
    for name, seen in ranks[0].items():
        layout, compressor = name.split("/")
        if compressor == "powersgd":  # as the simulator does
            assert "powersgd" in seen
            continue
        assert all(rank[name]["gain"] < 0.98 for rank in ranks), name
        if layout == "hsdp":
            shards = [rank[name]["shard"] for rank in ranks]
            assert shards[:2] == shards[2:], name
        if compressor not in ("none", "bitmap", "threshold"):
            assert seen["ratio"] > 1.1, name


@pytest.mark.parametrize(("layout", "sent"), [("fsdp", 3 * 3 / 4), ("hsdp", 3 / 2 + 1 / 2)])
def test_a_sharded_job_sends_what_is_simulated(four, layout, sent):
    """Two all-gathers and a reduce-scatter in a copy, and a shard's all-reduce between two."""
    seen = four["sharded_results"][0]
    dense, simulated = seen[f"{layout}-dense"], four.json("sim", f"{layout}-dense/scenario.yaml")
    assert dense["parameters"] == simulated["parameters"] == 30 * 17 + 30 * 31 + 4 * 31
    padded = 4 * {"fsdp": 32 * 17 + 32 * 31 + 4 * 31, "hsdp": 30 * 17 + 30 * 31 + 4 * 31}[layout]
    assert dense["bytes_sent_per_rank"] == pytest.approx(4 * sent * padded)
    unpadded = dense["bytes_sent_per_rank"] * simulated["gradient_bytes"] / padded
    assert simulated["bytes_sent_per_rank"] == pytest.approx(unpadded, rel=0.01)
    decisions = seen[f"{layout}-dc2"]["decisions"]
    assert decisions
    assert four.json("replay", f"{layout}-dc2")["decisions"] == decisions


@pytest.mark.parametrize(
    ("case", "words"),
    [
        *[(axis, f"but not {axis} 2") for axis in ("tp", "pp", "cp", "ep")],
        ("unsharded", "set parallel.zero"),
        ("shard", "set parallel.shard: 4"),
        ("batches", "one copy over all the ranks"),
        ("root", "apply fully_shard to the root"),
        ("one rank", "not a Stack (on rank 2)"),
        ("no optimizer", "give attach optimizer="),
        ("island", "spans ranks [0, 1, 2, 3], and the scenario needs [0, 1]"),
        ("twice", "attached or being captured already"),
    ],
)
def test_a_refusal_is_the_same_on_every_rank_and_changes_nothing(four, case, words):
    ranks = four["sharded_refusals"]
    assert words in ranks[0][case]
    assert all((seen[case], seen["gap"]) == (ranks[0][case], 0) for seen in ranks)


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_a_compiled_model_is_captured_and_attached(four, wrapper):
    seen = four["compiled"][0][wrapper]
    assert (seen["gap"] < 1e-6, seen["steps"], seen["passes"]) == (True, 3, 1)
    profile = yaml.safe_load((four.folder / f"compiled-{wrapper}.yaml").read_text())
    assert profile["name"] == "Stack"
    assert {"head.weight", "blocks.0.0.bias"} <= {tensor["name"] for tensor in profile["tensors"]}


def test_a_job_resumes_from_a_distributed_checkpoint(four):
    for rank in four["through_checkpoints"]:
        for name, seen in rank.items():
            assert seen["resumed"] == seen["unbroken"] != seen["forgetful"], name


def test_a_distributed_checkpoint_loads_on_another_number_of_ranks(four):
    for seen in four["other_rank_counts"][:2]:
        assert seen["fewer-fp16"] == seen["more-fp16"] == seen["fewer-topk"] == 4
        assert "rank 2 of a job with as many ranks" in seen["more-topk"]  # which needs job.load


def test_error_feedback_keeps_its_mean_on_other_ranks_and_shards(four):
    seen = four["shared_out"][0]
    assert len(seen) == 6
    for name, (before, after) in seen.items():
        assert max(map(abs, before)) > 1e-3, name
        assert after == pytest.approx(before, abs=1e-6), name


def test_a_sharded_capture_leaves_out_the_network(four):
    seen = four["sharded_capture"][0]
    assert seen["collectives"] > 20
    assert (seen["batch"], seen["sequence"], seen["accumulate"]) == (5, 7, 3)
    for part, slept in ("forward_s", 0.02), ("backward_s", 0.04), ("optimizer_s", 2 * 0.005):
        assert seen[part] == pytest.approx(slept)
    profile = yaml.safe_load((four.folder / "sharded.yaml").read_text())
    assert profile["sequence"] == 7
    assert profile["peak_memory"] in [f"{rank['peak_bytes']}B" for rank in four["sharded_capture"]]
    assert seen["peak_bytes"] > 50e6  # PyTorch's own libraries are more
    shares = {tensor["name"]: tensor["backward"] for tensor in profile["tensors"]}
    assert shares["layers.1.weight"] == pytest.approx(0.5 * 36 / 42)
    assert len(numpy.load(four.folder / "sharded.npy")) == 48 + 2 * 42
    scenario = {"cluster": {"nodes": [{"count": 1}]}, "workload": {"model": "sharded.yaml"}}
    assert four.sim(scenario)["step_time_s"]["mean"] == pytest.approx(0.07, rel=1e-3)


def test_a_real_fsdp_trace_imports(four):
    report = four.json("import", "fsdp-trace.json", "-o", "traced.yaml")
    tensors = yaml.safe_load((four.folder / "traced.yaml").read_text())["tensors"]
    assert sorted(tensor["shape"] for tensor in tensors) == sorted(four["traced"][0])
    blocks, root = 4 * (32 * 17 + 32 * 31), 4 * 4 * 31  # the root stays gathered for backward
    assert report["fsdp"] == {
        "shards": 4,
        "all_gathers": 5,
        "gathered_bytes": 2 * blocks + root,
        "reduce_scatters": 3,
        "scattered_bytes": blocks + root,
    }
    parts = report["forward_s"] + report["backward_s"] + report["optimizer_s"] / 4
    assert report["exposed_communication_s"] > 0
    assert parts + report["exposed_communication_s"] == pytest.approx(report["step_time_s"])


def test_local_sgd_matches_plain_pytorch(four):
    for rank in four["like_diloco"]:
        gaps = {name: gap for name, gap in rank.items() if not name.startswith("steps")}
        assert len(gaps) == 8
        assert max(gaps.values()) < 1e-5, gaps
    assert four["like_diloco"][0]["steps of streaming/fsdp"] == 8  # after a round of warm-up


@pytest.mark.parametrize("inside", ["ddp", "fsdp"])
def test_sparseloco_learns_and_ends_with_one_model(four, inside):
    ranks = [seen[inside] for seen in four["sparseloco"]]
    assert [seen["shard"] for seen in ranks[:2]] == [seen["shard"] for seen in ranks[2:]]
    assert max(seen["gain"] for seen in ranks) < 0.9
    assert ranks[0]["ratio"] > 4


def test_a_step_that_one_island_skips_still_counts(four):
    first, *others = four["skipped_step"]
    assert first["steps"] == 9
    assert all(seen == first for seen in others)


def test_bad_batches_on_one_island_stop_no_other(four):
    ranks = four["bad_batches_on_an_island"]
    for name, first in ranks[0].items():
        assert all(rank[name]["weights"] == first["weights"] for rank in ranks), name
        assert first["finite"], name
        assert first["gain"] < 0.9, name
        warned = any("were not finite" in warning for warning in first["warnings"])
        assert warned == name.startswith("unguarded"), name


def test_members_save_while_an_island_is_left_out(four):
    ranks = four["late_island"]
    at_saving = ranks[2]["ddp"]["hashes"]["18"]
    assert "18" not in ranks[0]["ddp"]["hashes"]
    for seen in ranks:
        assert (seen["saved"]["steps"], seen["saved"]["weights"]) == (18, at_saving)
    assert any("left out" in warning for warning in ranks[2]["saved"]["summary"]["warnings"])


def test_islands_resume_with_a_fragment_on_its_way(four):
    for rank in four["islands_resume"]:
        for unbroken, resumed in rank.values():
            assert resumed == unbroken


@pytest.mark.parametrize(
    ("inside", "moves"), [("fsdp", [("exclude", 0), ("rejoin", 0)]), ("ddp", [("exclude", 0)])]
)
def test_a_late_island_is_left_out(four, inside, moves):
    ranks = [seen[inside] for seen in four["late_island"]]
    decisions = ranks[0]["summary"]["decisions"]
    assert [(d["action"], d["rank"]) for d in decisions if "rank" in d] == moves
    for late, other in zip(ranks[:2], ranks[2:], strict=True):
        assert late["hashes"].items() < other["hashes"].items()
        assert (late["end"], late["steps"]) == (other["end"], other["steps"])
        assert "this island is left out" in late["refused"]
    assert four.json("replay", f"late-{inside}")["decisions"] == decisions


@pytest.mark.parametrize("job_name", ["powersgd", "shards", "hsdp", "streaming"])
def test_ranks_launch_in_one_order_under_random_delays(four, job_name):
    ranks = [seen[job_name] for seen in four["launch_orders"]]
    logs = [[entry for entry in seen["log"] if "host waits" not in entry] for seen in ranks]
    assert all(log == logs[0] for log in logs)
    assert "the job's own" in logs[0]
    assert any("among" in entry for entry in logs[0])
    assert not any("second thread" in entry for entry in logs[0])
    assert all(seen["weights"] == seen["on a thread"] for seen in ranks)


@pytest.mark.parametrize("job_name", ["powersgd", "shards", "hsdp"])
def test_a_gpu_is_timed_by_events_that_the_host_reads_a_step_later(four, job_name):
    seen = four["launch_orders"][0][job_name]
    log = seen["log"]
    assert "host waits" in log
    assert ("host waits", "backward returns") not in set(itertools.pairwise(log))
    assert log.index("backward returns") < log.index("host waits")
    # Every event is a millisecond after the last, whatever the host's clock says.
    events_a_step = log.count("host waits") / 8
    assert seen["summary"]["step_time_s"]["mean"] == pytest.approx(events_a_step / 1e3)
    assert seen["summary"]["breakdown_s"]["compression"] > 1e-3


def test_gpu_tensors_go_by_nccl_after_a_plain_init(four):
    assert four["backends"][0] == {
        "cpu:gloo,cuda:gloo": [False, False],
        "cpu:gloo,cuda:nccl": [False, True],
        "cuda:nccl": [False, True],
    }


def test_accelerate_matches_pytorch(two):
    for seen in two["accelerated"]:
        assert (seen["gap"] < 1e-6, seen["steps"]) == (True, 3)


def test_the_trainer_callback_trains_and_resumes(two):
    first, second = two["callback"]
    assert first == second
    assert first["gap"] < 1e-6
    if has_fsdp_hooks():
        assert first["sharded gap"] < 1e-6
        assert two.read_json("hf-fsdp-results/summary.json")["strategy"] == "sharded"
    for name in "topk", "diloco":
        unbroken, resumed = first[name]
        assert resumed == unbroken, name
    assert two.read_json("hf-none-results/summary.json")["steps"] == 4
    assert two.read_json("hf-topk-results/summary.json")["resumed_from_step"] == 3
    assert "per_device_train_batch_size is 2, and workload.batch is 4" in first["batch"]
    assert "parallel.batches differ" in first["batches"]


def test_tensorboard_has_the_metrics_and_policies_see_the_trainers_loss(two):
    board = two["callback"][0]["board"]
    assert board["train/gradtwin/level"] == [0.5, 0.5, 0.25, 0.25, 0.125, 0.125]
    assert board["train/gradtwin/members"] == [2] * 6
    for name in "sent_bytes", "delay_s", "error_feedback_norm":
        assert min(board[f"train/gradtwin/{name}"]) > 0
    decisions = two.read_json("hf-board-results/summary.json")["decisions"]
    seen = [float(each["reason"]) for each in decisions]
    assert seen == pytest.approx(board["train/loss"][::2], abs=1e-4)  # of the step before


@pytest.mark.parametrize("way", ["ddp", "plain"])
def test_a_policy_in_python_sees_the_mean_loss_and_the_metrics_follow_it(two, way):
    ranks = [seen[way] for seen in two["live_view"]]
    means = numpy.mean([seen["losses"] for seen in ranks], axis=0)
    for seen in ranks:
        metrics, decisions = seen["metrics"], seen["decisions"]
        assert seen["before"]["members"] == 2 and "level" not in seen["before"]
        assert [each["step"] for each in metrics] == [1, 2, 3, 4, 5, 6]
        assert [each["level"] for each in metrics] == [0.5, 0.5, 0.25, 0.25, 0.125, 0.125]
        assert [each["loss"] for each in metrics] == pytest.approx(means)
        assert [float(each["reason"]) for each in decisions] == pytest.approx(means[1::2])
        assert metrics[-1]["error_feedback_norm"] == pytest.approx(seen["norm"])
        assert decisions == ranks[0]["summary"]["decisions"]
    recorded = sum(each["sent_bytes"] for each in ranks[0]["metrics"][2:])  # after the warm-up
    assert recorded == pytest.approx(ranks[0]["summary"]["bytes_sent_per_rank"])


def test_islands_show_their_rounds(two):
    ranks = [seen["island"] for seen in two["live_view"]]
    means = numpy.mean([seen["losses"] for seen in ranks], axis=0).reshape(3, 2).mean(axis=1)
    assert [float(each["reason"]) for each in ranks[1]["decisions"]] == pytest.approx(means)
    assert [each["level"] for each in ranks[1]["metrics"][1::2]] == [0.5, 0.25, 0.125]


def test_decisions_are_logged_once_and_a_policy_in_python_resumes(two):
    first, second = two["live_view"]
    assert first["logged"][0].startswith("step 2, halve: set-keep keep=0.25")
    assert (len(first["logged"]), second["logged"]) == (3, [])
    assert first["resumed"] == [0.25, 0.125, 0.125]
    assert second["alone"][-1]["members"] == 2
    assert all(
        "halve needs the loss; call job.report_loss" in s["no loss"] for s in (first, second)
    )


PROBED = {"layers": 8, "hidden": 256, "ffn": 768, "heads": 4, "vocab": 4096}
EXPERTS = {"family": "qwen3_moe", "experts": 8, "experts_per_token": 2, "expert_ffn": 128}


@pytest.mark.parametrize(
    ("workload", "flags"),
    [
        ({"recompute": "full", "loss": "chunked"}, ["--set", "strategy.accumulate=3"]),
        pytest.param({}, [], marks=pytest.mark.full),
        pytest.param({"recompute": "full", "recompute_layers": 5}, [], marks=pytest.mark.full),
        pytest.param({"optimizer_in_backward": True}, [], marks=pytest.mark.full),
        pytest.param({}, ["--compile"], marks=pytest.mark.full),
        pytest.param({"architecture": PROBED | EXPERTS}, [], marks=pytest.mark.full),
    ],
)
def test_a_probe_predicts_the_whole_models_memory(gradtwin, workload, flags):
    workload = {"architecture": PROBED, "sequence": 256, "batch": 2} | workload
    scenario = gradtwin.write({"cluster": {"nodes": [{"gpu": "h100"}]}, "workload": workload})
    report = gradtwin.json("probe", scenario, "--python", PYTHON, "--time=0s", "--check", *flags)
    assert abs(report["peak_error"]) < 0.03
    assert [len(report[run]["blocks"]) for run in ("probe", "whole")] == [4, 10]
    assert all(block["backward_s"] > 0 for block in report["probe"]["blocks"])


def test_the_trainer_example_goes_the_whole_way(gradtwin):
    """Its short form: a tiny model with no download, on loopback."""
    example = ROOT / "examples/transformers"
    environment = {
        **ENVIRONMENT,
        "PATH": f"{Path(PYTHON).parent}:{os.environ['PATH']}",
        "MODEL": str(example / "tiny"),
        "STEPS": "4",
        "LAUNCH": " ".join(torchrun(2)),
        "TOLERANCE": "100",
    }
    subprocess.run(
        [example / "run.sh"], cwd=gradtwin.folder, env=environment, timeout=600, check=True
    )
    real, simulated = gradtwin.read_json("results/summary.json"), gradtwin.json("sim", "tuned.yaml")
    weights = 384 * 128 + 2 * (4 * 128 * 128 + 3 * 128 * 384 + 2 * 128) + 128
    assert real["parameters"] == gradtwin.json("sim", "planned.yaml")["parameters"] == weights
    assert (real["model"], real["steps"]) == ("LlamaForCausalLM", 4)
    assert real["compression_ratio"] > 1.5
    assert real["bytes_sent_per_rank"] == pytest.approx(simulated["bytes_sent_per_rank"], rel=0.05)


@pytest.mark.full
def test_the_package_builds_and_runs_without_mpi(gradtwin):
    build = gradtwin.folder / "build"
    flags = ["-GNinja", "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON", "-DGT_CUDA=OFF", "-DGT_WERROR=ON"]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *flags], check=True)
    subprocess.run(["ninja", "-j2", "-C", build, "gradtwin", "gradtwin_bridge"], check=True)
    for name in "gradtwin", "libgradtwin_bridge.so":
        assert "libmpi" not in subprocess.check_output(["ldd", build / name], text=True)
    gradtwin.write(JOB, "job.yaml")
    options = {"cwd": gradtwin.folder, "env": ENVIRONMENT | {"GT_BUILD": str(build)}}
    subprocess.run(
        [*torchrun(2), ROOT / "tests/torch_cases/worker.py", "results"], check=True, **options
    )
    subprocess.run([build / "gradtwin", "sim", "results-2/scenario.yaml"], check=True, **options)
    refused = subprocess.run(
        [build / "gradtwin", "run", "job.yaml"], capture_output=True, **options
    )
    assert refused.returncode != 0
    assert b"built without MPI" in refused.stderr


@pytest.mark.full
def test_the_example_goes_the_whole_way(gradtwin):
    """tools/dev/bench/pytorch_bridge.py says how close the prediction comes."""
    has_torchvision = subprocess.run([PYTHON, "-c", "import torchvision"]).returncode == 0
    if not (has_torchvision and os.geteuid() == 0 and FASHION_MNIST.is_dir()):
        pytest.skip("needs torchvision, root and dataset-fashion-mnist")
    path = f"{Path(PYTHON).parent}:{os.environ['PATH']}"
    environment = {**ENVIRONMENT, "PATH": path, "STEPS": "6", "TOLERANCE": "100"}
    del environment["GLOO_SOCKET_IFNAME"]  # the lab has its own
    script = ROOT / "examples/pytorch/run.sh"
    subprocess.run([script], cwd=gradtwin.folder, env=environment, timeout=900, check=True)
    summary = gradtwin.read_json("results/summary.json")
    assert (summary["model"], summary["gradient_bytes"]) == ("ResNet", 4 * 11_181_642)
    assert summary["compression_ratio"] > 3


@pytest.mark.parametrize(
    ("ranks", "case"),
    [("two", "virtual_compressors"), ("three", "virtual_members"), ("four", "virtual_islands")],
)
def test_virtual_replicas_end_with_the_weights_of_real_ones(request, ranks, case):
    job = request.getfixturevalue(ranks)
    seen = job[case][0]
    for name, variant in seen.items():
        assert max(variant["gap"], variant["buffers"]) < 1e-6 < 0.01 < variant["moved"], name
    if case == "virtual_compressors":
        assert set(job.names) < set(seen)
    if case == "virtual_members":
        assert seen["left"]["out"] == [*range(4, 12)]
        assert seen["returned"]["out"][0] == 3
        assert seen["returned"]["out"][-1] < 11


def test_a_users_own_model_in_one_process():
    checks = ROOT / "tests/torch_cases/own_model_checks.py"
    subprocess.run(
        [PYTHON, "-m", "pytest", "-q", "--noconftest", checks], env=ENVIRONMENT, check=True
    )
