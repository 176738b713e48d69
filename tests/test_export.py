"""`export` gives each framework the scenario's layout, or says what the framework lacks."""

import json
import os
import shlex
import subprocess

import pytest
import tomllib
from builders import merged

BASE = {
    "steps": 1,
    "cluster": {"nodes": [{"machine": "dgx-h100", "count": 8}]},
    "workload": {"model": "llama3-70b", "sequence": 8192, "batch": 2, "global_batch": 256},
}
SP = {"sequence_parallel": True}
CASES = [
    ("torchtitan", {"zero": 3, "shard": 16}, {"recompute": "full"}),
    (
        "torchtitan",
        {"tp": 2, "cp": 2, "pp": 4, "vpp": 3, "zero": 1, "tp_overlap": True} | SP,
        {"precision": "fp8"},
    ),
    ("torchtitan", {"ep": 8, "pp": 2, "schedule": "zb-v", "zero": 3}, {"model": "qwen3-30b-a3b"}),
    ("megatron", {"tp": 4, "pp": 4, "vpp": 5, "cp": 2, "zero": 1} | SP, {"recompute": "selective"}),
    (
        "megatron",
        {"tp": 8, "pp": 8, "vpp": 8, "zero": 1} | SP,
        {"model": "llama3-405b", "recompute": "full", "precision": "fp8"},
    ),
    ("megatron", {"tp": 2, "zero": 3}, {"recompute": "full", "recompute_layers": 30}),
    ("megatron", {"pp": 4, "ep": 16, "zero": 1}, {"model": "deepseek-v3"}),
    ("megatron", {"ep": 8, "zero": 1, "shard": 32}, {"model": "gpt-oss-20b"}),
    (
        "megatron",
        {"tp": 8, "pp": 8},
        {"model": "gpt3-175b", "sequence": 2048, "precision": "fp16", "attention": "plain"},
    ),
    ("deepspeed", {"zero": 3}, {"recompute": "full"}),
    ("deepspeed", {"tp": 4, "zero": 2}, {}),
    ("deepspeed", {"pp": 8, "zero": 1}, {"precision": "fp16"}),
]


def export(gradtwin, framework, parallel, workload, **options):
    return gradtwin(
        "export",
        framework,
        gradtwin.write(merged(BASE, parallel=parallel, workload=workload)),
        **options,
    )


@pytest.mark.skipif(
    "GT_FRAMEWORKS_PYTHON" not in os.environ,
    reason="set GT_FRAMEWORKS_PYTHON to a Python that has the three frameworks",
)
@pytest.mark.parametrize(("framework", "parallel", "workload"), CASES)
def test_the_frameworks_own_parser_gives_back_the_layout(gradtwin, framework, parallel, workload):
    settings = gradtwin.write(export(gradtwin, framework, parallel, workload).stdout, "settings")
    script = gradtwin.root / "tools/dev/model/framework_parsers.py"
    done = subprocess.run(
        [os.environ["GT_FRAMEWORKS_PYTHON"], script, framework, settings, "64"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    understood, result = (
        json.loads(done.stdout.splitlines()[-1]),
        gradtwin.json("sim", "scenario.yaml"),
    )
    ours = result["parallel"] | {"batch": 2, "global_batch": 256, "recompute": result["recompute"]}
    ours["recompute_layers"] = workload.get("recompute_layers")
    assert understood == {key: ours[key] for key in understood}


def test_torchtitan_gets_every_layer_once_and_its_own_kind_of_batch(gradtwin):
    config = tomllib.loads(export(gradtwin, *CASES[1]).stdout)
    parts = config["parallelism"]["module_fqns_per_model_part"]
    assert len(parts) == 12
    assert [name for part in parts for name in part] == [
        "tok_embeddings",
        *(f"layers.{n}" for n in range(80)),
        "norm",
        "output",
    ]
    assert config["training"]["local_batch_size"] == 256 // 4
    assert (config["model"]["name"], config["model"]["flavor"]) == ("llama3", "70B")
    assert config["parallelism"]["data_parallel_shard_degree"] == 4


def test_megatrons_arguments_survive_a_shell(gradtwin):
    words = shlex.split(export(gradtwin, *CASES[4]).stdout)
    layout = words[words.index("--pipeline-model-parallel-layout") + 1]
    assert layout == "|".join(["Et", *["t*2"] * 62, "tL"])
    assert words[words.index("--fp8-format") + 1] == "hybrid"


def test_deepspeeds_batches_multiply_out(gradtwin):
    config = json.loads(export(gradtwin, *CASES[-1]).stdout)
    assert (
        config["gradient_accumulation_steps"] * config["train_micro_batch_size_per_gpu"] * 8 == 256
    )
    assert (config["pipeline"]["stages"], config["fp16"]["enabled"]) == (8, True)


@pytest.mark.parametrize(
    ("framework", "parallel", "workload", "key"),
    [
        ("megatron", {"pp": 4, "schedule": "zb-v"}, {}, "parallel.schedule"),
        ("megatron", {}, {"model": "gemma2-9b"}, "workload"),
        ("megatron", {}, {"lora": {"rank": 8}}, "workload.lora"),
        (
            "torchtitan",
            {"tp": 2, "zero": 3, "sequence_parallel": False},
            {},
            "parallel.sequence_parallel",
        ),
        ("torchtitan", {"zero": 1}, {}, "parallel.zero"),
        ("torchtitan", {"zero": 3}, {"precision": "fp16"}, "workload.precision"),
        *(
            (
                name,
                {"zero": 3},
                {"recompute": "full", "recompute_layers": 3},
                "workload.recompute_layers",
            )
            for name in ("torchtitan", "deepspeed")
        ),
        ("deepspeed", {"cp": 2}, {}, "parallel.cp"),
        ("deepspeed", {"pp": 2, "zero": 3}, {}, "parallel.zero"),
    ],
)
def test_a_setting_that_a_framework_lacks_is_an_error(gradtwin, framework, parallel, workload, key):
    done = export(gradtwin, framework, parallel, workload, status=2)
    assert f"{key}: {framework} has no setting for" in done.stderr
    assert done.stdout == ""


def test_a_compressor_is_not_dropped(gradtwin):
    scenario = gradtwin.write(BASE | {"compressor": {"kind": "topk"}})
    assert "a compressor" in gradtwin("export", "deepspeed", scenario, status=2).stderr
