"""A reader's shell: a copy of the checkout, with the files and programs that the manual assumes."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from builders import SYNTHETIC, ideal, local
from conftest import PUBLIC_DATA
from doc_commands import FOLDERS, ROOT
from emulation import Emulated
from nccl_logs import log
from profiler_traces import gpu_step, trace
from test_import import INTERVALS, LLAMA

TORCH_PYTHON = os.environ.get("GT_TORCH_PYTHON") or (find_spec("torch") and sys.executable)
# What a command may need: why it is skipped without, and a line of shell that finds out.
NEEDS = {
    "lab": ("root, for the lab", "gradtwin lab job.yaml -- true"),
    "gpu": ("a GPU", "nvidia-smi"),
    "emulation": ("the GPU emulation, which needs FFTW", 'test -e "$GRADTWIN_CUDA_MODULE"'),
    "data": ("public measurements in GT_PUBLIC_DATA", 'test -d "$GT_PUBLIC_DATA"'),
    "fashion-mnist": ("dataset-fashion-mnist", "test -d /usr/share/datasets/fashion-mnist"),
    "python-manual": ("python3.11-doc", "test -d /usr/share/doc/python3.11/html/_sources"),
    "astra-sim": ("ASTRA-sim's program in GT_ASTRA_SIM", 'test -x "$GT_ASTRA_SIM"'),
    "nccl-tests": ("nccl-tests", "command -v all_reduce_perf"),
    "ci": ("to be outside the tests, which it runs", "false"),
    **{name: (name, f"command -v {name}") for name in ("clang", "gcovr", "iperf3")},
    **{
        name: (f"{name} in GT_TORCH_PYTHON", f"python -c 'import {name}'")
        for name in ("torch", "torchvision", "transformers", "peft")
    },
}


class Shell:
    def __init__(self, gradtwin):
        self.gradtwin, self.folder = gradtwin, gradtwin.folder
        self.copy_checkout()
        self.write_inputs()
        self.environment = os.environ | {
            "PATH": f"{self.write_programs()}:{os.environ['PATH']}",
            "CHECKOUT": str(ROOT),
            "GT_BUILD": str(gradtwin.build),
            "GT_PUBLIC_DATA": str(PUBLIC_DATA),
            "PYTHONPATH": str(ROOT / "tools/python"),
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
        }

    def copy_checkout(self):
        for name in FOLDERS:
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, self.folder / name, ignore=ignored)
        for path in ROOT.iterdir():
            if path.is_file() and path.name not in ("gradtwin", ".git"):
                shutil.copy(path, self.folder)
        (self.folder / "gradtwin").symlink_to(self.gradtwin.path)  # so that it builds nothing
        (self.folder / "scenario.yaml").unlink(missing_ok=True)  # a reader's own, from `init`
        (self.folder / "mine.yaml").unlink(missing_ok=True)

    def write_inputs(self):
        write = self.gradtwin.write
        for nodes in (2, 8, 64):
            write(log(nodes), f"{nodes}-nodes.log")
        traces = {"rank-0": trace(), "rank-1": trace(rank=1), "gpu": trace(gpu_step)}
        for name, content in traces.items():
            packed = gzip.compress(json.dumps(content).encode())
            (self.folder / f"{name}.json.gz").write_bytes(packed)
        write(LLAMA, "config.json")
        write({"intervals": INTERVALS}, "iperf3.json")
        write(local(2, SYNTHETIC, 2), "job.yaml")
        np.save(self.folder / "gradient.npy", np.arange(1000, dtype=np.float32))
        self.gradtwin("sim", write(ideal(2), "cluster.yaml"), "-o", "results/run")

    def write_programs(self):
        """The manual's `python` has PyTorch, and its `python3` has Debian's packages."""
        folder = self.folder / "bin"
        folder.mkdir()
        for name, line in {
            "gradtwin": f"'{self.gradtwin.path}'",
            "sudo": "",
            "python3": f"'{sys.executable}'",
            "pytest": "python3 -m pytest",
            "python": f"'{TORCH_PYTHON}'" if TORCH_PYTHON else "false",
            "torchrun": "python -m torch.distributed.run",
        }.items():
            Path(folder, name).write_text(f'#!/bin/sh\nexec {line} "$@"\n')
            Path(folder, name).chmod(0o755)
        return folder

    def __call__(self, script):
        return subprocess.run(
            ["bash", "-exc", script],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=1800,
            check=False,
        )

    def require(self, need):
        if need == "emulation":
            settings = {"GRADTWIN_CUDA_MODULE": str(Emulated(self.gradtwin).module)}
            self.environment |= settings | {"GT_EMULATION_GPUS": "2"}
        reason, check = NEEDS[need]
        if self(check).returncode != 0:
            pytest.skip(f"needs {reason}")

    def run(self, lines):
        """`validate` may miss its tolerance, since real times depend on how busy the machine is."""
        lenient = " 2>errors || grep 'past the tolerance' errors || { cat errors; false; }"
        lines = [line + lenient * ("gradtwin validate" in line) for line in lines]
        done = self("\n".join(f"{{ {line}\n}} || exit" for line in lines))
        assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
