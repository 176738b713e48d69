"""What `ptxas` makes of the kernels for sm_90. It needs nvcc, and no GPU."""

import math
import re
import shutil
import subprocess

import pytest
from conftest import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

# One multiprocessor of compute capability 9.0, from NVIDIA's programming guide.
WARPS, BLOCKS, REGISTERS, SHARED_BYTES = 64, 32, 65536, 228 * 1024
REGISTER_UNIT, RESERVED_BYTES = 256, 1024  # of a warp; of a block
SOURCES = sorted((ROOT / "exec/cuda").rglob("*.cu"))


def kernels_of(source, folder):
    """By name: its registers, its bytes of local and of shared memory, and its launch bound."""
    ptx = folder / "kernels.ptx"
    includes = [f"-I{ROOT / part}" for part in ("", "shared", "shared/include")]
    flags = ["-std=c++17", "-O3", "-arch=sm_90", "--fmad=false", *includes]
    subprocess.run(["nvcc", *flags, "-ptx", source, "-o", ptx], check=True)
    assemble = ["nvcc", "-arch=sm_90", "--fmad=false", "-cubin", "-Xptxas=-v", ptx, "-o", "k.cubin"]
    report = subprocess.run(assemble, cwd=folder, check=True, capture_output=True, text=True).stderr
    bounds = dict(re.findall(r"\.entry (\w+)\([^{]*?\.maxntid (\d+)", ptx.read_text()))

    def most(pattern, text):
        return max(map(int, re.findall(pattern, text)), default=0)

    parts = re.split(r"Compiling entry function '(\w+)'", report)[1:]
    return {
        name: {
            "registers": most(r"Used (\d+) registers", text),
            "local": most(r"(\d+) bytes (?:stack frame|cumulative stack|spill)", text),
            "shared": most(r"(\d+) bytes smem", text),
            "threads": int(bounds.get(name, 0)),
        }
        for name, text in zip(parts[::2], parts[1::2], strict=True)
        if not name.startswith("_ZN3cub")
    }


def resident_warps(kernel, threads):
    warps = threads // 32
    registers = math.ceil(32 * kernel["registers"] / REGISTER_UNIT) * REGISTER_UNIT * warps
    by_shared = SHARED_BYTES // (kernel["shared"] + RESERVED_BYTES)
    return warps * min(BLOCKS, WARPS // warps, REGISTERS // registers, by_shared)


def faults_of(kernel):
    """Without a launch bound, a block may be as small as one warp."""
    return {
        "local memory": kernel["local"] > 0,
        "registers": kernel["registers"] > 64,
        "occupancy": resident_warps(kernel, kernel["threads"] or 32) < WARPS // 2,
    }


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_each_kernel_is_in_registers_and_keeps_half_the_warps_resident(source, tmp_path):
    kernels = kernels_of(source, tmp_path)
    assert len(kernels) >= source.read_text().count("__global__")
    assert {
        name: kernel for name, kernel in kernels.items() if any(faults_of(kernel).values())
    } == {}


def test_the_check_finds_planted_faults(tmp_path):
    (source := tmp_path / "planted.cu").write_text("""
        extern "C" __global__ void indexed(float *x, const int *at) {
            float own[64];
            for (int i = 0; i < 64; i++) own[at[i]] = x[i];
            x[threadIdx.x] = own[at[threadIdx.x]];
        }
        extern "C" __global__ void __launch_bounds__(64) roomy(float *x) {
            __shared__ float room[8192];
            room[threadIdx.x] = x[threadIdx.x];
            __syncthreads();
            x[threadIdx.x] = room[(int)x[0]];
        }""")
    kernels = kernels_of(source, tmp_path)
    assert faults_of(kernels["indexed"])["local memory"]
    assert resident_warps(kernels["roomy"], kernels["roomy"]["threads"]) == 12
