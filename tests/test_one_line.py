"""`plan` and `sim` of a model and a few flags."""

import json
import os
import re
import shlex

import pytest
import yaml

LINE = ["meta-llama/Llama-3.1-8B", "--gpus", "rtx4090", "--lora", "16", "--tokens", "50M"]
CONFIG = {"model_type": "llama", "hidden_size": 256, "num_hidden_layers": 2, "vocab_size": 512}
CONFIG |= {"intermediate_size": 512, "num_attention_heads": 4}
CONFIG_PARAMETERS = 2 * 512 * 256 + 2 * (4 * 256 * 256 + 3 * 256 * 512 + 2 * 256) + 256


def test_the_plan_is_written_as_a_scenario_that_gives_the_same_answer(gradtwin):
    report = gradtwin.json("plan", *LINE, "--price", "0.5", "-o", "best.yaml")
    planned, again = report["plans"][0]["result"], gradtwin.json("sim", "best.yaml")
    assert planned["memory"]["fits"]
    assert again["job"] == planned["job"]
    assert again["job"]["time_s"] == pytest.approx(50e6 / again["tokens_per_s"], rel=2e-3)
    assert again["job"]["cost"] == pytest.approx(0.5 * again["job"]["time_s"] / 3600)
    assert (again["lora"]["rank"], "frozen_bits" in again) == (16, False)
    assert any("2,048 tokens" in line for line in report["assumed"])
    gradtwin("export", report["plans"][0]["framework"], "best.yaml", "-o", "launch")
    assert LINE[0] in (gradtwin.folder / "launch/model.py").read_text()


def test_sim_writes_its_scenario_and_assumes_only_what_is_not_given(gradtwin):
    flags = ["--gpus", "4xa100-80gb", "--sequence", "512", "--set", "workload.global_batch=8"]
    result = gradtwin.json("sim", "qwen3-8b", *flags, "-o", "job.yaml")
    assert (result["sequence"], result["parallel"]["micro_batches"]) == (512, 2)
    assert not any("sequence" in line for line in result.pop("assumed"))
    assert gradtwin.json("sim", "job.yaml") == result


@pytest.mark.parametrize(
    ("text", "ranks", "nodes"),
    [
        ("h100", 1, 1),
        ("8xh100", 8, 1),
        ("2 X RTX 4090", 2, 1),
        ("2\u00d7l40s", 2, 1),
        ("h100:4", 4, 1),
        ("4090", 1, 1),
        ("2x4090", 2, 1),
        ("32xh100", 32, 4),
        ("2xdgx-h100", 16, 2),
    ],
)
def test_gpus_as_people_type_them(gradtwin, text, ranks, nodes):
    result = gradtwin.json("sim", "qwen3-0.6b", "--gpus", text, "--price", "2")
    assert (result["ranks"], result["nodes"], result["price_per_hour"]) == (ranks, nodes, 2 * ranks)


@pytest.mark.parametrize(
    ("name", "built_in"),
    [
        ("meta-llama/Meta-Llama-3-8B-Instruct", "llama3-8b"),
        ("meta-llama/Llama-3.3-70B-Instruct", "llama3-70b"),
        ("meta-llama/Llama-2-7b-chat-hf", "llama2-7b"),
        ("Llama-3.1-8B", "llama3-8b"),
        ("Qwen/Qwen2.5-7B-Instruct", "qwen2-7b"),
        ("Qwen/Qwen3-4B-Instruct-2507", "qwen3-4b"),
        ("Qwen/Qwen3-30B-A3B", "qwen3-30b-a3b"),
        ("google/gemma-2-9b-it", "gemma2-9b"),
        ("mistralai/Mistral-7B-Instruct-v0.3", "mistral-7b-v0.3"),
        ("microsoft/phi-4", "phi4"),
        ("openai/gpt-oss-20b", "gpt-oss-20b"),
    ],
)
def test_the_names_that_people_know(gradtwin, name, built_in):
    scenario = {"cluster": {"nodes": [{"gpu": "h100"}]}, "workload": {"model": name}}
    assert gradtwin.json("check", gradtwin.write(scenario))["workload"]["model"] == built_in


def test_other_names_are_of_built_in_models(gradtwin):
    models = yaml.safe_load((gradtwin.root / "traces/architectures.yaml").read_text())
    assert set(models["other_names"].values()) <= set(models["architectures"])


def test_a_model_is_found_in_the_cache_or_the_download_is_named(gradtwin):
    environment = os.environ | {"HF_HUB_CACHE": str(gradtwin.folder / "hub")}
    line = ["sim", "someone/Tiny-1.5", "--gpus", "l4"]
    done = gradtwin(*line, env=environment, status=2)
    assert done.stderr.startswith("gradtwin: error: someone/Tiny-1.5 is no file")
    assert "hf download someone/Tiny-1.5 config.json" in done.stderr
    model = gradtwin.folder / "hub/models--someone--Tiny-1.5"
    for name, text in {
        "refs/main": "0a1b",
        "snapshots/0a1b/config.json": json.dumps(CONFIG),
    }.items():
        (model / name).parent.mkdir(parents=True)
        (model / name).write_text(text)
    assert gradtwin.json(*line, env=environment)["parameters"] == CONFIG_PARAMETERS


@pytest.mark.parametrize("model", ["mine/config.json", "mine"])
def test_a_config_or_its_folder_is_a_model(gradtwin, model):
    for folder in "mine", "elsewhere":
        (gradtwin.folder / folder).mkdir()
    gradtwin.write(CONFIG, "mine/config.json")
    gradtwin("plan", model, "--gpus", "l4", "-o", "elsewhere/best.yaml")
    assert gradtwin.json("sim", "elsewhere/best.yaml")["parameters"] == CONFIG_PARAMETERS


@pytest.mark.parametrize("command", [["sim"], ["plan"], ["check"], ["export", "transformers"]])
def test_a_scenario_on_standard_input(gradtwin, command):
    workload = {"model": "qwen3-0.6b", "sequence": 512, "global_batch": 2, "stack": "transformers"}
    text = json.dumps({"name": "a", "cluster": {"nodes": [{"gpu": "l4"}]}, "workload": workload})
    assert gradtwin.json(*command, "-", input=text) == gradtwin.json(*command, gradtwin.write(text))
    assert "stdin:2:" in gradtwin(*command, "-", input="steps: 1\nsteps: [", status=2).stderr


def test_flags_change_a_scenario_too(gradtwin):
    scenario = {"cluster": {"nodes": [{"gpu": "l4"}]}, "workload": {"model": "qwen3-0.6b"}}
    result = gradtwin.sim(scenario, "--gpus", "2xh100", "--lora", "4", "--sequence", "64")
    assert (result["ranks"], result["lora"]["rank"], result["sequence"]) == (2, 4, 64)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["qwen3-8b"], "a model needs --gpus"),
        (["qwen3-8c", "--gpus", "h100"], "did you mean 'qwen3-8b'"),
        (["qwen3-8b", "--gpus", "h1000"], "did you mean 'h100'"),
        (["qwen3-8b", "--gpus", "0xh100"], "is not such as rtx4090"),
        (["qwen3-8b", "--gpus", "12xh100"], "nodes of 8"),
        (["qwen3-8b", "--gpus", "h100", "--lora", "0"], "--lora"),
        (["qwen3-8b", "--gpus", "h100", "--tokens", "many"], "--tokens"),
        (["qwen3-8b", "--gpus", "h100", "--framework", "jax"], "--framework"),
    ],
)
def test_refusals(gradtwin, words, message):
    assert message in gradtwin("plan", *words, "-o", "best.yaml", status=2).stderr
    assert not (gradtwin.folder / "best.yaml").exists()


def test_what_changes_the_learning_is_offered_and_never_taken(gradtwin):
    line = ["plan", "qwen3-14b", "--gpus", "rtx4090", "--set", "cluster.nodes.0.host_memory=16GB"]
    report = gradtwin.json(*line, "-o", "best.yaml", status=1)
    assert report["plans"] == []
    assert not (gradtwin.folder / "best.yaml").exists()
    host, quantised = report["alternatives"]
    assert (host["changes_learning"], quantised["changes_learning"]) == (False, True)
    assert "LoRA of rank 16" in quantised["label"]
    assert "frozen in 4 bits" in quantised["label"]
    for words in re.findall(r"To plan it +add (.*)", gradtwin(*line, status=1).stdout):
        assert gradtwin.json(*line, *shlex.split(words))["plans"][0]["result"]["memory"]["fits"]


def test_a_plan_offloads_only_where_that_helps(gradtwin):
    def best(gpus):
        return gradtwin.json("plan", "qwen3-8b", "--gpus", gpus)["plans"][0]["result"]

    assert "optimizer" in best("a100-80gb")["offload"]
    assert "offload" not in best("8xa100-80gb")


def test_one_figure_stands_for_memory_and_its_parts_add_up_to_it(gradtwin):
    screen = gradtwin("sim", *LINE).stdout
    needs = re.search(r"it needs ([\d.]+) GB", screen)[1]
    shown, parts = re.search(r"Memory +([\d.]+) GB of 25.8 GB\n(.*)", screen).groups()
    sizes = [float(n) / (1 if u == "GB" else 1e3) for n, u in re.findall(r"([\d.]+) (.B)", parts)]
    assert shown == needs
    assert sum(sizes) == pytest.approx(float(shown), abs=0.2)
    remedies = re.findall(r"^  (--set .*)", screen, re.M)
    assert remedies
    for words in remedies:
        assert gradtwin.json("sim", *LINE, *shlex.split(words))["memory"]["fits"]
