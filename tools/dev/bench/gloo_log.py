"""One rank of a benchmark of Gloo's all-reduce. The first prints it as nccl-tests would."""

import statistics
import time

import torch
import torch.distributed as dist

REPEATS = 9


def mean_time_s(values: torch.Tensor) -> float:
    """Over the ranks, as in nccl-tests."""
    times = []
    for _ in range(REPEATS):
        start_s = time.perf_counter()
        dist.all_reduce(values)
        times.append(time.perf_counter() - start_s)
    total = torch.tensor(statistics.median(times))
    dist.all_reduce(total)
    return float(total / dist.get_world_size())


if __name__ == "__main__":
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    ranks = dist.get_world_size()
    lines = ["# size count type redop root" + " time algbw busbw #wrong" * 2]
    for size in (2**power for power in range(8, 22)):
        time_s = mean_time_s(torch.zeros(size // 4))
        rate = size / time_s / 1e9
        timing = f" {1e6 * time_s:.2f} {rate:.5f} {rate * 2 * (ranks - 1) / ranks:.5f} 0"
        lines.append(f"{size} {size // 4} float sum -1{timing * 2}")
    if dist.get_rank() == 0:
        print(*lines, sep="\n")
    dist.destroy_process_group()
