"""`import` of logs, scripts and settings."""

from pathlib import Path

import pytest
import yaml
from builders import step_s

JOBS = Path(__file__).parents[2] / "shared/data/jobs"
LAYOUTS = {
    "megatron": [
        ("llama3-8b", {"tp": 2, "pp": 2, "zero": 1, "schedule": "interleaved", "vpp": 4}, {}),
        ("qwen3-8b", {"tp": 2, "cp": 2, "zero": 3}, {"precision": "fp8"}),
        ("qwen3-30b-a3b", {"ep": 8, "pp": 2, "zero": 1}, {"recompute": "full"}),
        ("gpt-oss-20b", {"ep": 4, "zero": 1}, {"routing": "balanced"}),
        ("deepseek-v3", {"ep": 2, "pp": 8, "zero": 1}, {"recompute_modules": ["latent"]}),
        ("nemotron-h-8b", {"tp": 2, "zero": 1}, {}),
        ("gpt2", {"zero": 0}, {"sequence": 1024}),
    ],
    "torchtitan": [
        ("llama3-8b", {"zero": 3, "shard": 8}, {"recompute": "full"}),
        ("llama3-8b", {"pp": 2, "zero": 1, "schedule": "interleaved", "vpp": 4}, {}),
        ("qwen3-30b-a3b", {"ep": 8, "zero": 3}, {"loss": "chunked"}),
        ("mistral-nemo-12b", {"tp": 2, "sequence_parallel": True, "zero": 3}, {}),
    ],
    "deepspeed": [
        ("qwen3-8b", {"zero": 3}, {"offload": ["optimizer"], "recompute": "full"}),
        ("llama3-8b", {"zero": 1, "tp": 2}, {}),
    ],
    "transformers": [
        ("llama3-8b", {"zero": 0}, {"lora": {"rank": 8, "targets": ["q", "v"]}, "frozen_bits": 4}),
        ("qwen3-8b", {"zero": 3}, {"recompute": "full", "recompute_layers": 9, "loss": "chunked"}),
    ],
}


@pytest.mark.parametrize(
    ("framework", "model", "parallel", "more"),
    [(framework, *row) for framework, rows in LAYOUTS.items() for row in rows],
)
def test_an_export_comes_back_as_the_same_job(gradtwin, framework, model, parallel, more):
    workload = {"model": model, "sequence": 2048, "global_batch": 64, "stack": framework} | more
    nodes = [{"gpu": "h100", "gpus": 8, "count": 2, "nic": "400Gbps", "nics": 8}]
    scenario = {"steps": 4, "cluster": {"nodes": nodes}, "workload": workload, "parallel": parallel}
    path = gradtwin.write(scenario, "job.yaml")
    gradtwin("export", framework, path, "-o", "launch")
    files = sorted((path.parent / "launch").iterdir())
    gradtwin("import", *files, "--gpus", "h100", "-o", "back.yaml")
    first, back = gradtwin.json("sim", path), gradtwin.json("sim", "back.yaml")
    assert (back["ranks"], back["stack"]) == (16, first["stack"])
    assert back["parameters"] == pytest.approx(first["parameters"], rel=1e-4)
    assert step_s(back) == pytest.approx(step_s(first), rel=0.01)
    assert back["memory"]["peak_bytes"] == pytest.approx(first["memory"]["peak_bytes"], rel=0.01)


SCRIPT = """#!/bin/bash
TP=${TP:-2}
GPUS=4
rm -rf nothing  # --num-layers 99
torchrun --nproc_per_node $GPUS --nnodes=2 pretrain_gpt.py \\
    --num-layers 8 --hidden-size 1024 --num-attention-heads 16 --vocab-size 32000 \\
    --seq-length 512 --max-position-embeddings 512 --bf16 --lr 3e-4 \\
    --tensor-model-parallel-size ${TP} --micro-batch-size 2 --global-batch-size "$BATCH"
"""


def test_a_script_is_read_and_its_log_skips_warm_up(gradtwin):
    times = [9000, 700, 510, 490, 500, 4000, 500]
    line = "\x1b[32m[x]\x1b[0m iteration {:8}/ 7 | elapsed time per iteration (ms): {}.0 |\n"
    log = "".join(2 * line.format(step + 1, time) for step, time in enumerate(times))
    log += "node:1:1 [0] NCCL INFO Using network Socket\n"
    files = gradtwin.write("BATCH=16\n" + SCRIPT, "run.sh"), gradtwin.write(log, "run.log")
    answer = gradtwin.json("import", *files, "-o", "job.yaml")
    assert (answer["ranks"], answer["step_time_s"], answer["ignored"]) == (8, 0.5, ["lr"])
    assert "--gpus" in answer["assumed"][0]
    job = yaml.safe_load((files[0].parent / "job.yaml").read_text())
    assert (job["parallel"]["tp"], job["workload"]["architecture"]["layers"]) == (2, 8)
    assert job["cluster"]["network"] == {"transport": "tcp"}
    assert (job["cluster"]["nodes"][0]["gpus"], job["measured"]["step_time"]) == (4, "0.5s")


@pytest.mark.parametrize("line_end", ["  \n", "\r\n", "\r"])
def test_a_log_with_other_line_ends(gradtwin, line_end):
    text = (Path(__file__).parents[1] / "examples/megatron.log").read_text()
    for name, own in (("clean", text), ("other", text.replace("\n", line_end))):
        path = gradtwin.write(own, f"{name}.log")
        gradtwin("import", path, "-o", f"{name}.yaml")
    assert (path.parent / "other.yaml").read_text() == (path.parent / "clean.yaml").read_text()


@pytest.mark.parametrize(
    "text",
    [
        (Path(__file__).parents[1] / "examples/megatron.log").read_text() + "done\n" * 20_000,
        '{"train_micro_batch_size_per_gpu": 3, "zero_optimization": {"stage": 2}}',
        "# accelerate\ndistributed_type: FSDP\nnum_processes: 4\nper_device_train_batch_size: 3\n",
    ],
    ids=["log", "json", "yaml"],
)
def test_a_pipe_gives_what_its_file_does(gradtwin, request, text):
    path = gradtwin.write(text, f"job.{request.node.callspec.id}")
    gradtwin("import", path, "--model=gpt2", "-o", "file.yaml")
    gradtwin("import", "/dev/stdin", "--model=gpt2", "-o", "pipe.yaml", input=text)
    assert (path.parent / "pipe.yaml").read_text() == (path.parent / "file.yaml").read_text()


def test_an_error_names_the_pipe(gradtwin):
    error = gradtwin("import", "/dev/stdin", "-o", "job.yaml", input=SCRIPT, status=2).stderr
    assert error.startswith("/dev/stdin:8:1")


@pytest.mark.parametrize(
    ("mode", "is_ignored"), [("full", False), ("none", False), ("memory_budget", True)]
)
def test_an_unknown_choice_is_listed_as_ignored(gradtwin, mode, is_ignored):
    text = '[model]\nname = "llama3"\nflavor = "8B"\n[parallelism]\n[activation_checkpoint]\n'
    path = gradtwin.write(f'{text}mode = "{mode}"\n', "job.toml")
    ignored = gradtwin.json("import", path, "-o", "job.yaml")["ignored"]
    assert ignored == ["activation_checkpoint.mode"] * is_ignored


def test_a_value_that_only_running_would_give_is_refused(gradtwin):
    path = gradtwin.write(SCRIPT, "run.sh")
    error = gradtwin("import", path, "-o", "job.yaml", status=2).stderr
    assert "run.sh:8:1: error: global_batch_size: '$BATCH' is not a number" in error
    assert not (path.parent / "job.yaml").exists()


def test_the_trainers_arguments_and_state(gradtwin):
    command = "torchrun --nproc_per_node 4 sft.py --model_name_or_path Qwen/Qwen3-8B --bf16 True "
    command += "--per_device_train_batch_size 2 --max_length 1024 --lora_r 16 --fsdp full_shard"
    state = {"train_batch_size": 2, "log_history": [{"loss": 2}, {"train_steps_per_second": 0.8}]}
    files = gradtwin.write(command, "run.sh"), gradtwin.write(state, "trainer_state.json")
    assert gradtwin.json("import", *files, "-o", "job.yaml")["step_time_s"] == 1.25
    result = gradtwin.json("sim", "job.yaml")
    assert (result["ranks"], result["parallel"]["zero"], result["lora"]["rank"]) == (4, 3, 16)


# By the logs' own figures: tokens a second for torchtitan, and samples for DeepSpeed.
@pytest.mark.skipif(not JOBS.exists(), reason="the public logs are not beside the checkout")
@pytest.mark.parametrize(
    ("name", "ranks", "measured_s"),
    [
        ("torchtitan-logs/run28", 8, 5 * 4096 / 8378),
        ("torchtitan-logs/run26", 8, None),
        ("deepspeed-log/opt-1.3b", 16, 128 / 172),
        ("megatron-logs/short-run", 8, 0.504),
    ],
)
def test_public_logs(gradtwin, name, ranks, measured_s):
    answer = gradtwin.json("import", JOBS / f"{name}.log.gz", "-o", "job.yaml")
    assert gradtwin.json("sim", "job.yaml")["ranks"] == ranks
    assert answer.get("step_time_s") == pytest.approx(measured_s, rel=0.01)


def test_a_run_over_slow_sockets_calibrates_them_and_not_the_kernels(gradtwin):
    gradtwin("import", Path(__file__).parents[1] / "examples/megatron.log", "-o", "job.yaml")
    sets = ["--set=cluster.network.transport=tcp", "--set=strategy.overlap=false"]
    slow = gradtwin.write({"version": 1, "base": "megatron", "socket_rate": 0.3}, "slow.yaml")

    def simulated_s(stack, *more):
        return step_s(
            gradtwin.json("sim", "job.yaml", *sets, f"--set=workload.stack={stack}", *more)
        )

    measured = f"--set=measured.step_time={simulated_s(slow)}s"
    gradtwin("calibrate", "job.yaml", *sets, measured, "-o", "fit.yaml")
    other = "--set=workload.global_batch=32"
    assert simulated_s(slow, other) > 1.5 * simulated_s("megatron", other)
    assert simulated_s("fit.yaml", other) == pytest.approx(simulated_s(slow, other), rel=0.1)
