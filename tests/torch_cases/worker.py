"""The PyTorch side of test_pytorch.py: runs the named cases, and saves what each rank saw."""

import json
import sys
from pathlib import Path

import attach_cases
import bad_step_cases
import capture_cases
import fsdp_cases
import island_cases
import launch_cases
import live_cases
import torch
import torch.distributed as dist
import trainer_cases
import transformers_cases
import virtual_cases
from models import RANK

CASES = vars(attach_cases) | vars(trainer_cases) | vars(capture_cases) | vars(bad_step_cases)
CASES |= vars(fsdp_cases) | vars(island_cases) | vars(launch_cases) | vars(transformers_cases)
CASES |= vars(live_cases) | vars(virtual_cases)

torch.set_num_threads(1)
dist.init_process_group()
seen = {case: CASES[case]() for case in sys.argv[1:] if case != "capture" or RANK == 0}
Path(f"seen-{RANK}.json").write_text(json.dumps(seen))
dist.barrier()
dist.destroy_process_group()
