"""selftest and bench: the collectives on MPI, and everything on the emulation of a GPU."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml
from builders import SYNTHETIC, local

AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def results(report):
    return {check["spec"]: check["result"] for check in report["checks"]}


def test_selftest_checks_the_collectives_and_trains_on_mpi(gradtwin):
    checks = results(gradtwin.json("selftest", "--backend", "mpi", "--only", "collectives"))
    assert set(checks.values()) == {"ok"}
    assert {"all-gather on 1 of 2 ranks", "training with a server and fp16 on 2 ranks"} < set(
        checks
    )


def test_selftest_uses_every_gpu(emulated):
    report = emulated.json("selftest", "--only", "collectives", GT_EMULATION_GPUS="3")
    assert set(results(report).values()) == {"ok"}
    assert "exchanging payloads on 2 of 3 ranks" in results(report)
    report = emulated.json("selftest", "terngrad", GT_EMULATION_GPUS="2")
    assert [name[:5] for name in report["kernels"][1:]] == ["GPU 0", "GPU 1"]


@pytest.mark.parametrize(
    ("fault", "check", "result"),
    [
        pytest.param("", "all-reduce on 2 of 2 ranks", "ok", marks=pytest.mark.full),
        ("no-sharing", "collectives and training on 2 ranks", "skipped"),
    ],
)
def test_selftest_tries_two_ranks_on_a_lone_gpu(emulated, fault, check, result):
    settings = {"GT_EMULATION_GPUS": "1", "GT_EMULATION_FAULT": fault}
    report = emulated.json("selftest", "--backend", "nccl", "--only", "collectives", **settings)
    assert report["passed"]
    assert results(report)["all-reduce on 1 of 1 ranks"] == "ok"
    assert results(report)[check] == result


@pytest.mark.parametrize(
    "command", [("bench", "--size", "4KiB"), pytest.param(("selftest",), marks=pytest.mark.full)]
)
def test_wrong_sums_fail(emulated, command):
    settings = {"GT_EMULATION_GPUS": "2", "GT_EMULATION_FAULT": "no-stream-wait"}
    assert (
        "wrong values" in emulated(*command, "--only", "collectives", status=1, **settings).stderr
    )


def test_bench_saves_a_log_that_calibrate_reads(gradtwin):
    flags = ("--backend", "mpi", "--only", "collectives", "--ranks", 3, "--repeats", 1)
    rows = gradtwin.json("bench", *flags, "--size", "1MiB", "--log", "c.log")["collectives"]
    factors = {"all_reduce": 4 / 3, "reduce_scatter": 2 / 3, "all_gather": 2 / 3}
    assert {row["name"] for row in rows} == {*factors, "broadcast", "sendrecv"}
    assert max(row["bytes"] for row in rows) == 1 << 20
    for row in rows:
        expected = row["bytes"] / row["time_s"] / 1e9 * factors.get(row["name"], 1)
        assert row["busbw_gb_per_s"] == pytest.approx(expected)
    screen = gradtwin("calibrate", "c.log", "-o", "fit.yaml").stdout
    assert screen.startswith("Fitted mpi")
    assert "1 x 3" in screen


def test_bench_on_a_gpu_saves_speeds_under_its_name(emulated, gradtwin):
    flags = ("--backend", "nccl", "--size", "8KiB", "--repeats", 1, "-o", "speeds.yaml")
    report = emulated.json("bench", *flags, GT_EMULATION_GPUS="2")
    assert report["backend"] == "nccl"
    saved = yaml.safe_load((gradtwin.folder / "speeds.yaml").read_text())
    assert saved["device"] == "GPU 0 (host emulation, not a GPU)"
    assert len(saved["compressors"]) == len(report["compressors"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bench", "topk", "--log", "c.log"), "--log saves the collectives"),
        (("bench", "--only", "collectives", "-o", "s.yaml"), "-o saves the compressors"),
        (("bench", "--backend", "nccl", "--threads", "2"), "for the CPU"),
        (("selftest", "topk", "--only", "collectives"), "takes no compressors"),
        (("selftest", "--backend", "ncl"), "nccl"),
    ],
)
def test_flags_that_contradict_are_refused(gradtwin, arguments, message):
    assert message in gradtwin(*arguments, status=2).stderr
    assert not list(gradtwin.folder.iterdir())


@pytest.mark.full
def test_the_check_for_a_gpu_machine_passes_on_the_emulation(emulated, gradtwin):
    sizes = "{layers: 2, hidden: 2048, ffn: 8192, heads: 16, vocab: 8192}"
    model = f"architecture: {sizes}, sequence: 1024"
    settings = {
        "GT_BUILD": str(gradtwin.build),
        "GT_EMULATION_GPUS": "2",
        "GT_EMULATION_FLOPS": "5e13",
    }
    settings |= {"GT_CHECK_SIZE": "16KiB", "GT_CHECK_MODEL": model, "GT_CHECK_TOLERANCE": "100"}
    command = [gradtwin.root / "tools/gpu/check", gradtwin.folder]
    assert "All passed" in subprocess.check_output(command, env=emulated.env(**settings), text=True)
    assert (gradtwin.folder / "stack.yaml").exists()


@pytest.mark.full
@pytest.mark.skipif(not os.environ.get("GT_TORCH_PYTHON"), reason="needs GT_TORCH_PYTHON")
def test_the_checks_pytorch_parts_pass_on_the_cpu(emulated, gradtwin):
    path = f"{Path(os.environ['GT_TORCH_PYTHON']).parent}:{os.environ['PATH']}"
    sizes = "architecture: {layers: 3, hidden: 64, ffn: 128, heads: 2, vocab: 512}, sequence: 64"
    settings = {"GT_CHECK_PROBED": sizes, "GT_CHECK_TOLERANCE": "100", "GLOO_SOCKET_IFNAME": "lo"}
    env = emulated.env(GT_BUILD=str(gradtwin.build), GT_EMULATION_GPUS="0", PATH=path, **settings)
    command = [gradtwin.root / "tools/gpu/check", gradtwin.folder]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert "failed: selftest bench targets operators step collectives;" in done.stderr
    assert (gradtwin.folder / "attach.txt").read_text().count("| passed |") == 17
    assert (gradtwin.folder / "peers.txt").read_text().count("| `") == 7
    assert (gradtwin.folder / "probe-1b-stack.yaml").exists()
    assert (gradtwin.folder / "diagnosis/report.html").exists()


def test_the_check_goes_on_after_a_part_fails(emulated, gradtwin):
    env = emulated.env(GT_BUILD=str(gradtwin.build), GT_EMULATION_GPUS="0")
    command = [gradtwin.root / "tools/gpu/check", gradtwin.folder]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "failed: selftest bench targets operators step collectives" in done.stderr


def run_example(emulated, name, *arguments, **settings):
    gradtwin = emulated.gradtwin
    scenario = gradtwin.write(local(2, SYNTHETIC, 2))
    env = emulated.env(**AS_ROOT, **settings, GRADTWIN=str(gradtwin.path))
    command = ["sh", gradtwin.root / "examples" / name, *arguments, scenario]
    return subprocess.check_output(command, cwd=gradtwin.folder, env=env, text=True, timeout=60)


def test_the_mpirun_example_runs(emulated, tmp_path):
    output = run_example(emulated, "mpirun.sh", "localhost:2", BENCH_SIZE="1KiB")
    assert "Measured on nccl" in output
    assert (tmp_path / "collectives.log").read_text().count("Rank") == 2


@pytest.mark.heavy
def test_the_slurm_example_runs_with_mpirun_standing_in_for_srun(emulated, tmp_path):
    srun = tmp_path / "srun"
    srun.write_text('#!/bin/sh\nshift 3\nexec mpirun --oversubscribe -n 2 "$@"\n')
    srun.chmod(0o755)
    settings = {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "4"}
    path = f"{tmp_path}:{os.environ['PATH']}"
    assert "ok       all-reduce" in run_example(emulated, "slurm.sbatch", PATH=path, **settings)
    assert (tmp_path / "results-7" / "summary.json").exists()
