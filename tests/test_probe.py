"""`probe` with a stand-in for Python, whose measurements are known. See test_pytorch.py too."""

import json
import sys

import pytest

SIZES = {"layers": 12, "hidden": 1024, "ffn": 4096, "heads": 8, "vocab": 32000}
EMBEDDING, FIRST, LAYER, HEAD = (0.001, 0.004), (0.5, 0.5), (0.002, 0.005), (0.003, 0.007)
UPDATE_S, STEP_IDLE_S, MICRO_IDLE_S = 0.006, 0.002, 0.0005
LAYER_VALUES = 4 * 1024**2 + 3 * 1024 * 4096 + 2 * 1024
END_VALUES = 2 * 32000 * 1024 + 1024
CUT_VALUES = END_VALUES + 2 * LAYER_VALUES
KEPT_BYTES = 300e6

STAND_IN = """#!{python}
import json, pathlib, sys
here = pathlib.Path(sys.argv[1]).parent
config = json.loads((here / "config.json").read_text())
(here / "config.json").write_text(json.dumps(config | {{"num_hidden_layers": 2}}))
(here / "measured.json").write_text({measured!r})
texts = [(here / name).read_text() for name in ("probe.py", "model.py")]
pathlib.Path("script.py").write_text("".join(texts))
"""


def job(nodes=1, gpus=1, **more):
    workload = {"architecture": SIZES, "sequence": 4096, "stack": "transformers"}
    workload |= more.pop("workload", {})
    cluster = {"nodes": [{"count": nodes, "gpu": "h100", "gpus": gpus, "nic": "400Gbps"}]}
    return {"cluster": cluster, "workload": workload, **more}


def stand_in(gradtwin, text=None, **changes):
    blocks = [
        {"forward_s": forward, "backward_s": backward, "kept_bytes": KEPT_BYTES, "added_bytes": 2e9}
        for forward, backward in (EMBEDDING, FIRST, LAYER, HEAD)
    ]
    measured = {"blocks": blocks, "update_s": UPDATE_S, "trained": CUT_VALUES, "steps": 9}
    measured |= {"step_idle_s": STEP_IDLE_S, "micro_batch_idle_s": MICRO_IDLE_S, "step_spread": 0}
    measured |= {"resting_bytes": 12 * CUT_VALUES + 5e8, "peak_bytes": 5e9, "step_s": 1.0}
    measured |= {"device": "NVIDIA H100 80GB HBM3", "software": "a stand-in"} | changes
    path = gradtwin.folder / "python"
    path.write_text(text or STAND_IN.format(python=sys.executable, measured=json.dumps(measured)))
    path.chmod(0o755)
    return "--python", path


def probed(gradtwin, scenario, **changes):
    path = gradtwin.write(scenario, "probed.yaml")
    return gradtwin.json("probe", path, "-o", "stack.yaml", *stand_in(gradtwin, **changes))


def with_stack(gradtwin, scenario, stack="stack.yaml"):
    return gradtwin.json("sim", gradtwin.write(scenario), "--set", f"workload.stack={stack}")


def width(result):
    low, high = result["step_time_s"]["likely_range"]
    return (high - low) / result["step_time_s"]["mean"] / 2


@pytest.mark.parametrize("micro_batches", [1, 4])
def test_the_whole_step_is_the_sum_of_the_probed_parts(gradtwin, micro_batches):
    scenario = job(strategy={"accumulate": micro_batches})
    report = probed(gradtwin, scenario)
    micro_batch_s = sum(EMBEDDING) + 12 * sum(LAYER) + sum(HEAD) + MICRO_IDLE_S
    update_s = UPDATE_S * (END_VALUES + 12 * LAYER_VALUES) / CUT_VALUES
    expected_s = micro_batches * micro_batch_s + update_s + STEP_IDLE_S
    assert report["warnings"] == []
    assert len(report["factors"]) == 9  # two passes of three parts, two sizes and the update
    assert report["after"]["step_s"] == pytest.approx(expected_s, rel=1e-3)
    assert with_stack(gradtwin, scenario)["step_time_s"]["mean"] == pytest.approx(
        expected_s, rel=1e-3
    )


def test_each_further_layer_holds_what_the_probed_one_kept(gradtwin):
    probed(gradtwin, job())
    deeper = job(workload={"architecture": SIZES | {"layers": 13}})
    peaks = [with_stack(gradtwin, each)["memory"]["peak_bytes"] for each in (job(), deeper)]
    assert peaks[1] - peaks[0] == pytest.approx(12 * LAYER_VALUES + KEPT_BYTES, rel=1e-3)


def test_the_range_is_narrow_on_any_number_of_gpus_and_wide_at_other_shapes(gradtwin):
    probed(gradtwin, job())
    many = job(4, 8, parallel={"zero": 3})
    assert width(with_stack(gradtwin, job())) == pytest.approx(0.05, abs=0.001)
    assert (
        0.05 < width(with_stack(gradtwin, many)) < width(with_stack(gradtwin, many, "transformers"))
    )
    assert width(with_stack(gradtwin, job(workload={"sequence": 32768}))) > 0.19


def test_one_rank_of_a_divided_model_is_built_with_16_bit_weights(gradtwin):
    probed(gradtwin, job(1, 8, parallel={"tp": 2, "cp": 2, "zero": 3}))
    lines = (gradtwin.folder / "script.py").read_text().splitlines()
    assert {"TP = 2", "LAYERS = 2", "SEQUENCE = 2048", "MASTER_WEIGHTS = False"} <= set(lines)


def test_a_job_with_no_stack_can_be_planned_and_exported_with_the_probed_one(gradtwin):
    scenario = job(1, 8)
    del scenario["workload"]["stack"]
    probed(gradtwin, scenario)
    line = gradtwin.write(scenario), "--set", "workload.stack=stack.yaml"
    gradtwin("plan", *line, "--set", "workload.global_batch=16", "-o", "best.yaml")
    assert "stack.yaml" in (gradtwin.folder / "best.yaml").read_text()
    assert gradtwin.json("export", "transformers", "best.yaml")["bf16"]


def test_a_model_and_flags_stand_for_a_scenario(gradtwin):
    probed(gradtwin, job())
    gradtwin("export", "transformers", "probed.yaml", "-o", "launch")
    line = "probe", "launch/config.json", "--gpus", "8xh100", "--sequence", "1024"
    report = gradtwin.json(*line, *stand_in(gradtwin))
    assert "SEQUENCE = 1024" in (gradtwin.folder / "script.py").read_text().splitlines()
    assert any("ZeRO 3" in assumed for assumed in report["assumed"])


def test_enough_layers_are_built_to_have_each_kind(gradtwin):
    scenario = {"cluster": job()["cluster"], "workload": {"model": "gemma3-1b", "sequence": 4096}}
    failed = gradtwin("probe", gradtwin.write(scenario), *stand_in(gradtwin), status=1)
    assert "LAYERS = 6" in (gradtwin.folder / "script.py").read_text().splitlines()
    assert "were expected" in failed.stderr  # the stand-in has another model


@pytest.mark.parametrize(
    ("scenario", "device", "words"),
    [
        (job(), "CPU, 2 threads", "describes the CPU"),
        (job(), "NVIDIA A100-SXM4-80GB", "ran on NVIDIA A100"),
        (job(workload={"stack": "megatron"}), "NVIDIA H100", "not one of megatron"),
    ],
)
def test_it_says_when_it_measured_something_else(gradtwin, scenario, device, words):
    (warning,) = probed(gradtwin, scenario, device=device)["warnings"]
    assert words in warning
    said = " ".join(with_stack(gradtwin, scenario)["warnings"])
    assert ("probed on a CPU" in said) == ("CPU" in device)


@pytest.mark.parametrize(
    ("scenario", "flags", "python", "status", "words"),
    [
        (job(workload={"precision": "fp8"}), [], {}, 2, "has no setting for this precision"),
        (
            {"cluster": job()["cluster"], "workload": {"model": "resnet50"}},
            [],
            {},
            2,
            "language model",
        ),
        (job(2), ["--check"], {}, 2, "must have one GPU"),
        (job(workload={"stack": "deepspeed"}), ["--check"], {}, 2, "not DeepSpeed's stack"),
        (job(workload={"master_weights": False}), ["--check"], {}, 2, "set moment_bits: 16"),
        (job(), ["--tolerance", "3%"], {}, 2, "without --check"),
        (job(), ["--python", "./absent"], {}, 2, "cannot start ./absent"),
        (job(), [], {"text": "#!/bin/sh\necho a; echo No torch >&2; exit 1"}, 1, ": No torch\n"),
        (job(), [], {"text": "#!/bin/sh\necho No module named x; exit 1"}, 1, "with --python"),
        (job(), [], {"text": "#!/bin/sh\nkill -9 $$"}, 1, "signal 9"),
        (job(), [], {"trained": 7}, 1, "trains 7 values"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_no_stack(
    gradtwin, scenario, flags, python, status, words
):
    line = "probe", gradtwin.write(scenario), "-o", "stack.yaml", *stand_in(gradtwin, **python)
    assert words in gradtwin(*line, *flags, status=status).stderr
    assert not (gradtwin.folder / "stack.yaml").exists()


def test_a_check_runs_the_job_with_the_savings_that_a_probe_leaves_out(gradtwin):
    savings = {"recompute": "full", "recompute_layers": 5, "optimizer_in_backward": True}
    gradtwin("probe", gradtwin.write(job(workload=savings)), *stand_in(gradtwin), "--check")
    lines = (gradtwin.folder / "script.py").read_text().splitlines()
    assert {"LAYERS = 12", "RECOMPUTED_LAYERS = 5"} <= set(lines)


def test_a_check_past_its_tolerance_fails(gradtwin):
    line = "probe", gradtwin.write(job()), *stand_in(gradtwin), "--check"
    assert "past the tolerance" in gradtwin(*line, "--tolerance", "3%", status=1).stderr
    assert gradtwin.json(*line)["step_error"] < -0.8
