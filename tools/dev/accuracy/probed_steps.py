"""A probe of two layers beside real steps of the whole model, on a GPU or else on the CPU."""

import argparse
import os
import warnings
from typing import Any

import gradtwin

JOBS: dict[str, dict[str, Any]] = {
    "GPT-2, float32": {"model": "gpt2", "sequence": 512, "precision": "fp32"},
    "Qwen2.5 0.5B, autocast": {"model": "qwen2.5-0.5b", "sequence": 512},
    "Llama 3.2 1B, LoRA": {"model": "llama3.2-1b", "sequence": 512, "lora": {"rank": 16}},
    "Qwen3 0.6B, recomputed, in bf16": {
        "model": "qwen3-0.6b",
        "sequence": 512,
        "recompute": "full",
        "master_weights": False,
        "moment_bits": 16,
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="only these")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--time", default="15s")
    parser.add_argument("--plain-malloc", action="store_true", help="let glibc unmap freed memory")
    arguments = parser.parse_args()
    if not arguments.plain_malloc:  # as PyTorch's allocator on a GPU, which has no page faults
        os.environ |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
    warnings.simplefilter("ignore")
    print("| Job | Real step | Error | Real peak | Error | Peak's error without the probe |")
    print("| --- | --: | --: | --: | --: | --: |")
    for name, workload in JOBS.items():
        if arguments.models and workload["model"] not in arguments.models:
            continue
        scenario = {"cluster": {"nodes": [{"gpu": "h100"}]}, "workload": workload}
        seen = gradtwin.probe(scenario, check=True, compile=arguments.compile, time=arguments.time)
        whole, before = seen["whole"], seen["before"]
        print(
            f"| {name} | {whole['step_s']:.2f} s | {seen['step_error']:+.1%} "
            f"| {whole['peak_bytes'] / 1e9:.2f} GB | {seen['peak_error']:+.1%} "
            f"| {before['peak_bytes'] / whole['peak_bytes'] - 1:+.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
