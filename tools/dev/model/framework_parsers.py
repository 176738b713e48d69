#!/usr/bin/env python3
"""Loads exported settings in a framework's own parser, and prints the layout that it understood.

    framework_parsers.py torchtitan|megatron|deepspeed FILE RANKS

It needs that framework and PyTorch, and no GPU. tests/test_export.py calls it.
"""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any
from unittest import mock

Layout = dict[str, Any]


def torchtitan(path: Path, ranks: int) -> Layout:
    from torchtitan.config import ConfigManager
    from torchtitan.distributed import ParallelDims

    config = ConfigManager().parse_args([f"--job.config_file={path}"])
    axes = config.parallelism
    dims = ParallelDims(
        dp_replicate=axes.data_parallel_replicate_degree,
        dp_shard=axes.data_parallel_shard_degree,
        cp=axes.context_parallel_degree,
        tp=axes.tensor_parallel_degree,
        pp=axes.pipeline_parallel_degree,
        ep=axes.expert_parallel_degree,
        etp=axes.expert_tensor_parallel_degree,
        world_size=ranks,
    )
    return {
        "dp": dims.dp_replicate * dims.dp_shard,
        **{axis: getattr(dims, axis) for axis in ("tp", "pp", "cp", "ep")},
        "shard": dims.dp_shard * dims.cp,
        "vpp": len(axes.module_fqns_per_model_part or [0]) // dims.pp,
        "batch": axes.pipeline_parallel_microbatch_size
        if dims.pp > 1
        else config.training.local_batch_size,
        "global_batch": config.training.global_batch_size,
        "recompute": config.activation_checkpoint.mode,
    }


def megatron(path: Path, ranks: int) -> Layout:
    os.environ |= {"WORLD_SIZE": str(ranks), "CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    from megatron.training import arguments

    words = shlex.split(path.read_text())
    if "--use-megatron-fsdp" in words:
        del os.environ["CUDA_DEVICE_MAX_CONNECTIONS"]
    with (
        mock.patch.object(sys, "argv", ["pretrain_gpt.py", *words]),
        mock.patch.object(arguments, "get_device_arch_version", return_value=9),
        mock.patch("torch.cuda.get_device_capability", return_value=(9, 0)),
    ):
        args = arguments.validate_args(arguments.parse_args())
    sharding = {"optim_grads": 2, "optim_grads_params": 3}
    return {
        "dp": args.data_parallel_size,
        "tp": args.tensor_model_parallel_size,
        "pp": args.pipeline_model_parallel_size,
        "cp": args.context_parallel_size,
        "ep": args.expert_model_parallel_size,
        "vpp": args.virtual_pipeline_model_parallel_size or 1,
        "zero": sharding[args.data_parallel_sharding_strategy]
        if args.use_megatron_fsdp
        else int(args.use_distributed_optimizer),
        "sequence_parallel": args.sequence_parallel,
        "batch": args.micro_batch_size,
        "global_batch": args.global_batch_size,
        "recompute": args.recompute_granularity or "none",
        "recompute_layers": args.recompute_num_layers if args.recompute_method == "block" else None,
    }


def deepspeed(path: Path, ranks: int) -> Layout:
    from deepspeed.runtime.config import DeepSpeedConfig

    settings = json.loads(path.read_text())
    tp, pp = (
        settings.get("tensor_parallel", {}).get("autotp_size", 1),
        settings.get("pipeline", {}).get("stages", 1),
    )
    grid = mock.Mock(spec=["get_data_parallel_world_size"])
    grid.get_data_parallel_world_size.return_value = ranks // tp // pp
    with mock.patch("deepspeed.comm.get_rank", return_value=0):
        config = DeepSpeedConfig(str(path), mpu=grid)  # checks that the batches multiply out
    return {
        "dp": config.world_size,
        "tp": config.tensor_parallel_config.autotp_size or 1,
        "pp": pp if config.pipeline["stages"] == "auto" else config.pipeline["stages"],
        "zero": int(config.zero_optimization_stage),
        "batch": config.train_micro_batch_size_per_gpu,
        "global_batch": config.train_batch_size,
        "micro_batches": config.gradient_accumulation_steps,
    }


if __name__ == "__main__":
    parser = {reader.__name__: reader for reader in (torchtitan, megatron, deepspeed)}[sys.argv[1]]
    print(json.dumps(parser(Path(sys.argv[2]), int(sys.argv[3]))))
