"""Traces of made-up jobs whose steps have a closed form. Times are in microseconds."""

import json
from collections import Counter

LAYERS, FORWARD, BACKWARD, UPDATE, TRANSFER = 4, 10_000, 20_000, 5_000, 8_000
HOP = 1_000  # of each call in a mesh
ELEMENTS = 1_000_000  # of a layer's gradient
HEALTHY = LAYERS * (FORWARD + BACKWARD) + TRANSFER + UPDATE


class Rank:
    """The host launches each kernel just as the GPU is free."""

    def __init__(self, rank, clock):
        self.rank, self.clock, self.now, self.events = rank, clock, 0, []

    def add(self, category, name, start, end, thread=1, **args):
        times = {"ts": 1e9 + start + self.clock, "dur": end - start}
        self.events.append(
            {"ph": "X", "cat": category, "name": name, "tid": thread, **times, "args": args}
        )

    def kernel(self, name, launch, start, end, stream=7):
        number = len(self.events)
        self.add("cuda_runtime", "cudaLaunchKernel", launch, launch, correlation=number)
        self.add("kernel", name, start, end, stream, correlation=number)

    def compute(self, time, rows):
        shapes = {"Input Dims": [[rows, 1000], [1000, 1000]]}
        self.add("cpu_op", "aten::mm", self.now, self.now + 1, **shapes)
        self.kernel("gemm", self.now + 1, self.now + 1, self.now + time)
        self.now += time

    def idle(self, time, name=None):
        if name:
            self.add("user_annotation", name, self.now, self.now + time)
        self.now += time


def texts_of(job):
    info = [{"rank": each.rank, "world_size": len(job)} for each in job]
    return [
        json.dumps({"distributedInfo": own, "traceEvents": each.events})
        for own, each in zip(info, job, strict=True)
    ]


def data_parallel(ranks=4, steps=5, fault=None, on=2, size=60_000, clocks=0, first_step=1):
    """A trace for each rank. The fault adds `size` to a step of rank `on`."""
    job = [Rank(rank, clocks * rank * (-1) ** rank) for rank in range(ranks)]
    for step in range(steps):
        starts, free = [each.now for each in job], 0
        faults = [fault if each.rank == on else None for each in job]
        factor = 1 + size / (LAYERS * (FORWARD + BACKWARD))
        paces = [factor if own in ("slow_gpu", "unequal_batches") else 1 for own in faults]
        rows = [round(64 * factor) if own == "unequal_batches" else 64 for own in faults]
        for each, own in zip(job, faults, strict=True):
            each.idle(size * (own == "input"), "enumerate(DataLoader)#_SingleProcess.__next__")
            each.idle(size * (own == "slow_host" or (own == "pause" and step == 2)))
            for _ in range(LAYERS):
                each.compute(FORWARD * paces[each.rank], rows[each.rank])
        for _ in range(LAYERS):
            for each in job:
                start = each.now
                each.compute(BACKWARD * paces[each.rank], rows[each.rank])
                name = "autograd::engine::evaluate_function: MmBackward0"
                each.add("cpu_op", name, start, each.now)
                shapes = {"Input Dims": [[ELEMENTS]], "Input type": ["float"]}
                each.add("cpu_op", "torch::autograd::AccumulateGrad", each.now, each.now, **shapes)
                each.add("user_annotation", "nccl:all_reduce", each.now, each.now, **shapes)
            end = max(free, *(each.now for each in job)) + TRANSFER
            for each in job:
                each.kernel("ncclKernel_AllReduce", each.now, max(each.now, free), end, 20)
            free = end
        for each, start in zip(job, starts, strict=True):
            each.add("user_annotation", "Optimizer.step#SGD.step", each.now + 1, free + UPDATE)
            each.kernel("sgd", each.now + 2, free, free + UPDATE)
            each.now = free + UPDATE
            each.add("user_annotation", f"ProfilerStep#{first_step + step}", start, each.now)
    return texts_of(job)


def mesh(steps_of, ranks, steps=5):
    """Traces as PyTorch 2.8 writes them on GPUs, of ranks that wait for each call. A rank's step is
    a list of a time to compute, ("allreduce", group), or a batch ([(send or recv, peer)], group).
    """
    job = [Rank(rank, 5_000 * rank) for rank in range(ranks)]
    for step in range(steps):
        starts, left = [each.now for each in job], [list(steps_of(each.rank)) for each in job]
        launches, posted, counts = list(starts), {}, Counter()
        while any(left):
            for each, ops in zip(job, left, strict=True):
                if ops and run_op(each, ops[0], launches, posted, counts):
                    ops.pop(0)
        for each, start in zip(job, starts, strict=True):
            each.add(
                "cuda_runtime",
                "cudaDeviceSynchronize",
                launches[each.rank],
                each.now,
                correlation=10**9,
            )
            each.add("user_annotation", f"ProfilerStep#{step}", start, each.now)
    return texts_of(job)


def run_op(each, op, launches, posted, counts):
    """False while the rank waits for another. The host launches far ahead of the GPU."""
    launch = launches[each.rank]
    if not isinstance(op, tuple):
        each.kernel("gemm", launch, each.now, each.now + op)
        each.now, launches[each.rank] = each.now + op, launch + 10
        return True
    calls, group = op
    calls = [(calls, None)] if isinstance(calls, str) else calls
    ways = [
        {"send": (each.rank, peer), "recv": (peer, each.rank)}.get(name, group)
        for name, peer in calls
    ]
    meetings = [posted.setdefault((way, group, counts[each.rank, way]), {}) for way in ways]
    for meeting in meetings:
        meeting[each.rank] = each.now
    if any(len(meeting) < len(way) for meeting, way in zip(meetings, ways, strict=True)):
        return False
    facts = {"Process Group Ranks": str(list(group)), "Group size": len(group), "dtype": "Float"}
    facts |= {"Global rank start": group[0], "Global rank stride": group[1] - group[0]}
    for place, ((name, peer), way) in enumerate(zip(calls, ways, strict=True)):
        counts[each.rank, way] += 1
        own = {"Collective name": name, "In msg nelems": ELEMENTS, "Seq": counts[each.rank, way]}
        own |= {} if peer is None else {"Dst Rank" if name == "send" else "Src Rank": peer}
        each.add("cpu_op", "record_param_comms", launch + place, launch + place + 1, **facts, **own)
    end = max(max(meeting.values()) for meeting in meetings) + HOP
    name = "ncclDevKernel_" + ("AllReduce" if peer is None else "SendRecv")
    each.kernel(name, launch + 5, each.now, end, 20 + len(group) * (group[1] - group[0]))
    each.now, launches[each.rank] = end, launch + 10
    return True


def gloo_ring(ends, clocks=0):
    """Four ranks compute, and then all-reduce until so long after they began it."""
    job = [Rank(rank, clocks * rank) for rank in range(len(ends))]
    for step in range(5):
        arrival = max(each.now for each in job) + FORWARD
        for each, end in zip(job, ends, strict=True):
            start, ready = each.now, each.now + FORWARD
            each.add("cpu_op", "aten::mm", start + 1, ready)
            each.add("cpu_op", "c10d::allreduce_", ready, ready + 1)
            shapes = {"Input Dims": [[ELEMENTS]], "Input type": ["float"]}
            each.now = arrival + end
            each.add("user_annotation", "gloo:all_reduce", ready + 1, each.now, 2, **shapes)
            each.add("user_annotation", f"ProfilerStep#{step}", start, each.now)
    return texts_of(job)


def pipeline(forwards, micro_batches=8, steps=4, sends=None):
    """A table of GPipe's passes in ms, with backward twice forward. `sends` are between stages."""
    stages, rows = len(forwards), ["rank,stage,step,operation,start_ms,end_ms"]
    sends = sends or [0] * (stages - 1)
    for step in range(steps):
        free = [0] * stages
        for name, cost, order in (("forward", 1, 1), ("backward", 2, -1)):
            for _ in range(micro_batches):
                before = None
                for stage in range(stages)[::order]:
                    start = free[stage]
                    if before is not None:
                        start = max(start, free[before] + sends[min(stage, before)])
                    free[stage], before = start + cost * forwards[stage], stage
                    rows.append(f"{stage},{stage},{step},{name},{start},{free[stage]}")
    return "\n".join(rows) + "\n"
