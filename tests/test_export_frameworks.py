"""Each framework takes the export of its plan, as far as it goes without a GPU.

GT_MEGATRON_PYTHON, GT_TORCHTITAN_PYTHON, GT_DEEPSPEED_PYTHON and GT_TRANSFORMERS_PYTHON each name a
Python that has one. The last two also need peft, and the last bitsandbytes.
"""

import json
import os
import random
import re
import socket
import subprocess
from pathlib import Path

import pytest

JOBS = 100
RANDOM_LOSS = 5.545  # ln 256, on random tokens
GENERATIONS = {"dgx-a100": 8, "dgx-h100": 9, "dgx-h200": 9, "dgx-b200": 10}
# Each with the fewest nodes that hold it.
DENSE = {"llama3.2-1b": 1, "llama3-8b": 1, "llama2-13b": 1, "qwen3-4b": 1, "qwen3-32b": 2}
DENSE |= {"mistral-nemo-12b": 1, "llama3-70b": 4, "llama3-405b": 32}
EXPERTS = {"qwen3-30b-a3b": 2, "mixtral-8x7b": 4, "gpt-oss-20b": 2, "gpt-oss-120b": 8}
EXPERTS |= {"qwen3-235b-a22b": 16, "deepseek-v3": 64}
MEGATRON_ONLY = {"gpt3-13b": 1, "qwen2-7b": 1, "mistral-7b": 1, "qwen2-57b-a14b": 4}
MEGATRON_ONLY |= {"qwen3-next-80b-a3b": 4, "qwen3.5-9b": 1, "nemotron-h-8b": 1, "glm-4.5-air": 8}
MEGATRON_ONLY |= {"granite-4.0-h-small": 2, "deepseek-v3.2": 64}
# Settings that a plan does not choose, or seldom does.
RECIPES = {
    "megatron": [{"optimizer": "muon"}, {"moment_bits": 16}],
    "torchtitan": [{"moment_bits": 16}, {"loss": "chunked"}],
}


def python_of(framework):
    variable = f"GT_{framework.upper()}_PYTHON"
    if variable not in os.environ:
        pytest.skip(f"set {variable} to a Python that has it")
    return Path(os.environ[variable])


def seeded_job(seed, framework):
    rng = random.Random(seed)
    models = (EXPERTS if seed % 2 else DENSE) | (MEGATRON_ONLY if framework == "megatron" else {})
    model = rng.choice(sorted(models))
    nodes = models[model] * rng.choice([1, 2, 3, 4])
    workload = {
        "model": model,
        "sequence": 2048 if model == "gpt3-13b" else rng.choice([2048, 4096, 8192, 16384]),
        "global_batch": 8 * nodes * rng.choice([1, 2, 8]),
        "precision": "bf16",
    }
    machine = rng.choice(sorted(GENERATIONS))
    workload |= rng.choice([{}, {}, {"routing": "balanced"}, *RECIPES[framework]])
    if framework == "megatron":
        narrow = {"dgx-a100": "bf16", "dgx-b200": "mxfp8"}.get(machine, "fp8")
        workload["precision"] = rng.choice(
            ["bf16", "bf16" if "optimizer" in workload else "fp16", narrow]
        )
    # Left alone, plans are much alike, so half of the jobs fix an axis.
    parallel = rng.choice([{}, {}, {}, {"pp": 2}, {"cp": 2}, {"zero": 3}])
    if framework == "torchtitan" and rng.random() < 0.2:
        parallel = rng.choice([{"pp": 2, "schedule": "dualpipev"}, {"cp": 2, "cp_kind": "ulysses"}])
    if "gpt-oss" in model or model in ("mistral-7b", "llama3.2-1b", "qwen3-4b", "deepseek-v3.2"):
        parallel = {}
    if "optimizer" in workload:
        parallel.pop("zero", None)
    groups = [{"machine": machine, "count": nodes}]
    if seed % 3 == 2 and workload["precision"] == "bf16" and machine != "dgx-a100":
        groups.append({"machine": "dgx-a100", "count": nodes})
    return {
        "steps": 1,
        "cluster": {"nodes": groups},
        "workload": workload,
        "parallel": parallel,
        "job": {"tokens": "100B", "node_mtbf": "200d", "checkpoint_time": "1min"},
        "plan": {"framework": framework},
    }


def planned_launches(gradtwin, framework, jobs):
    """The folder and the simulation of each job that fits in memory."""
    for number, job in enumerate(jobs):
        done = gradtwin("plan", gradtwin.write(job), "-o", "best.yaml", "--json", status=None)
        if "No layout fits in memory" in done.stderr:
            continue
        assert done.returncode == 0, done.stderr
        gradtwin("export", framework, "best.yaml", "-o", number)
        yield gradtwin.folder / str(number), job, json.loads(done.stdout)["plans"][0]["result"]


@pytest.mark.parametrize("framework", ["megatron", "torchtitan"])
@pytest.mark.parametrize("count", [8, pytest.param(JOBS, marks=pytest.mark.full)])
def test_the_framework_understands_the_job_as_planned(gradtwin, framework, count):
    python = python_of(framework)
    jobs = (seeded_job(seed, framework) for seed in range(2 * count))
    launches = [
        one
        for _, one in zip(range(count), planned_launches(gradtwin, framework, jobs), strict=False)
    ]
    places = [
        f"{GENERATIONS[job['cluster']['nodes'][0]['machine']]}:{at}" for at, job, _ in launches
    ]
    script = gradtwin.root / "tools/dev/model/framework_launches.py"
    done = subprocess.run(
        [python, script, framework, *places], capture_output=True, text=True, check=False
    )
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(answers) == count, done.stderr
    wrong = []
    for (folder, job, result), understood in zip(launches, answers, strict=True):
        ours = result | result["parallel"] | {"fused_loss": True}
        ours["global_batch"] = job["workload"]["global_batch"]
        ours["precision"] = job["workload"]["precision"]
        ours["recompute_modules"] = sorted(result.get("recompute_modules", []))
        if result["parallel"].get("recompute_layers", [1])[0] == 0:  # the first node was launched
            ours["recompute"] = "none"
        ours["cuda_graphs"] = result.get("cuda_graphs", False)
        ours = {"expert_tp": ours["tp"], "dispatcher": "all-to-all", "ep_overlap": False} | ours
        if understood != {key: ours.get(key) for key in understood}:
            wrong.append(f"{folder}: {job['workload']} {result['parallel']}\n{understood}")
    assert not wrong, "\n".join(wrong)


def small_job(seed):
    rng = random.Random(seed)
    sizes = {"layers": 2, "hidden": 64, "ffn": 128, "heads": 4, "kv_heads": 2, "vocab": 256}
    experts = {"experts": 4, "experts_per_token": 2}
    dense = [{"family": name} for name in ("llama", "qwen2", "qwen3", "gemma2", "olmo2")]
    dense += [{"family": "llama", "tied_embeddings": True}]
    sparse = [{"family": "mixtral"} | experts, {"family": "qwen3_moe", "expert_ffn": 32} | experts]
    traits = rng.choice(sparse if seed % 2 else dense)
    has_tp = traits in dense[:3]
    return {
        "steps": 1,
        "cluster": {"nodes": [{"gpu": "h100", "gpus": 2}]},
        "workload": {
            "architecture": sizes | traits,
            "sequence": rng.choice([32, 64]),
            "global_batch": rng.choice([4, 8]),
            "precision": rng.choice(["bf16", "bf16", "fp32"]),
        }
        | rng.choice([{}, {"batch": 1}, {"recompute": "full"}]),
        "parallel": rng.choice([{}, {"zero": 1}, {"zero": 2}, {"zero": 3}, {"tp": 1 + has_tp}]),
        "job": {"samples": 1000},
        "plan": {"framework": "deepspeed"},
    }


def train(python, folder, *command):
    """What two steps print."""
    with socket.create_server(("localhost", 0)) as free:
        port = free.getsockname()[1]
    done = subprocess.run(
        [*(command or [folder / "launch.sh"]), "--steps", "2"],
        env=os.environ
        | {"PATH": f"{python.parent}:{os.environ['PATH']}", "MASTER_PORT": str(port)},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def check_deepspeed(gradtwin, job):
    python = python_of("deepspeed")
    ((folder, _, _),) = planned_launches(gradtwin, "deepspeed", [job])
    losses = re.findall(r"^step \d: loss (.*)", train(python, folder), re.M)
    assert list(map(float, losses)) == pytest.approx([RANDOM_LOSS] * 2, abs=0.3)
    assert (folder / "checkpoints/latest").read_text() == "global_step2"


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, JOBS))]
)
def test_deepspeed_takes_two_steps_on_cpus(gradtwin, seed):
    check_deepspeed(gradtwin, small_job(seed))


def fine_tuning_job(framework, gpus=1, parallel=None, traits=None, **workload):
    sizes = {"layers": 2, "hidden": 128, "ffn": 256, "heads": 4, "kv_heads": 2, "vocab": 256}
    job = {"architecture": sizes | (traits or {}), "sequence": 64, "global_batch": 4}
    return {
        "cluster": {"nodes": [{"gpu": "rtx4090", "gpus": gpus}]},
        "workload": job | workload,
        "parallel": parallel or {},
        "job": {"samples": 1000},
        "plan": {"framework": framework},
    }


LORA = {"lora": {"rank": 4}}


@pytest.mark.parametrize(
    ("zero", "savings"),
    [
        (2, {"offload": ["optimizer"], "loss": "chunked"}),
        (3, {"offload": ["optimizer", "weights", "activations"], "recompute": "full"}),
        (3, LORA | {"offload": ["weights"]}),
        (1, LORA | {"loss": "chunked"}),
    ],
)
def test_deepspeed_offloads_on_cpus(gradtwin, zero, savings):
    check_deepspeed(gradtwin, fine_tuning_job("deepspeed", 2, {"zero": zero}, **savings))


MIXTURE = {"family": "qwen2_moe", "experts": 4, "experts_per_token": 2, "expert_ffn": 32}
TRAINER_JOBS = {
    "every weight": {},
    "lora": {"lora": {"rank": 4, "targets": ["q", "v", "mlp"]}, "batch": 2, "loss": "chunked"},
    "qlora": LORA | {"frozen_bits": 4, "recompute": "full", "offload": ["activations"]},
    "8 bits": LORA | {"frozen_bits": 8, "moment_bits": 8, "document_length": 16},
    "in backward": {"optimizer_in_backward": True, "master_weights": False, "moment_bits": 16},
    "experts": LORA | {"traits": MIXTURE | {"shared_ffn": 64}},
    "two replicas": {"gpus": 2, "parallel": {"zero": 0}, "recompute": "full", "loss": "chunked"},
}
TRAINED = """
import model, train
built = model.build("", train.type_of_weights())
print(sum(weight.numel() for weight in built.parameters() if weight.requires_grad))
"""


@pytest.mark.parametrize("name", TRAINER_JOBS)
def test_the_trainer_takes_two_steps_on_cpus(gradtwin, name):
    python, job = python_of("transformers"), fine_tuning_job("transformers", **TRAINER_JOBS[name])
    ((folder, _, result),) = planned_launches(gradtwin, "transformers", [job])
    # accelerate starts several processes only on GPUs.
    several = ["torchrun", "--standalone", "--nproc-per-node", "2", "train.py"]
    printed = train(python, folder, *(several if name == "two replicas" else []))
    losses = re.findall(r"{'loss': '?([\d.]+)", printed)
    assert list(map(float, losses)) == pytest.approx([RANDOM_LOSS] * 2, abs=0.3)
    counted = subprocess.run([python, "-c", TRAINED], cwd=folder, capture_output=True, check=True)
    assert int(counted.stdout.split()[-1]) == result.get("lora", result)["parameters"]


SAME_GRADIENTS = """
import torch, model
words = torch.randint(256, (2, 64), generator=torch.Generator().manual_seed(1))
labels = words.masked_fill(words < 40, -100)
found = []
for model.CHUNKED_LOSS in (False, True):
    built = model.build("", torch.float32)
    built.get_output_embeddings().weight.data *= 100  # so that a cap on the logits matters
    loss = built(input_ids=words, labels=labels).loss
    (3 * loss).backward()
    found.append([loss, *(weight.grad for weight in built.parameters())])
torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)
"""


@pytest.mark.parametrize("family", ["llama", "gemma2", "cohere"])
def test_the_chunked_loss_has_the_gradients_of_the_models_own(gradtwin, family):
    python = python_of("transformers")
    job = fine_tuning_job("transformers", traits={"family": family}, precision="fp32")
    ((folder, _, _),) = planned_launches(gradtwin, "transformers", [job])
    done = subprocess.run(
        [python, "-c", SAME_GRADIENTS], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
