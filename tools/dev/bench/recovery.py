"""Times how `attach` recovers from lost and new workers, beside torchft if that is installed, and
what its commits cost. Run it in a Python that has PyTorch."""

import argparse
import importlib.util
import json
import multiprocessing
import signal
import statistics
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import gradtwin._attach
import torch
import torch.distributed as dist
from forked_workers import Log, Workers
from harness import print_table

RANKS, STEP_S = 3, 0.1
TORCHFT_TIMEOUT_S = 10  # its default is 60 s
JOIN_TIMEOUT_MS = 60_000  # the default of its lighthouse command


def small_model() -> tuple[torch.nn.Module, torch.optim.Optimizer]:
    model = torch.nn.Sequential(*(torch.nn.Linear(128, 128) for _ in range(4)))
    return model, torch.optim.AdamW(model.parameters())


def passes(model: torch.nn.Module, optimizer: torch.optim.Optimizer, step_s: float) -> None:
    optimizer.zero_grad()
    time.sleep(step_s)
    model(torch.randn(8, 128)).square().mean().backward()


def write_scenario(workers: Workers) -> None:
    workload = {"gradient": "264KB", "step_time": "100ms", "batch": 8}
    scenario = {"cluster": {"nodes": [{"count": RANKS, "nic": "10Gbps"}]}, "workload": workload}
    (workers.folder / "job.yaml").write_text(json.dumps(scenario))


def ours(store: dist.Store, log: Log, steps: int = 10**6, step_s: float = STEP_S) -> None:
    model, optimizer = small_model()
    with gradtwin.attach(model, "job.yaml", optimizer=optimizer, store=store) as job:
        while job.steps < steps:
            passes(model, optimizer, step_s)
            optimizer.step()
            if not job.left_out:
                log(step=job.steps, members=job.members)


def plain_ddp(store: dist.Store, log: Log, steps: int) -> None:
    dist.init_process_group("gloo", store=store, rank=store.add("ranks", 1) - 1, world_size=RANKS)
    model, optimizer = small_model()
    model = torch.nn.parallel.DistributedDataParallel(model)
    for step in range(steps):
        passes(model, optimizer, STEP_S)
        optimizer.step()
        log(step=step + 1)
    dist.barrier()


def lighthouse(store: dist.Store, _: Log, heartbeat_ms: int) -> None:
    from torchft._torchft import LighthouseServer

    server = LighthouseServer("127.0.0.1:0", 2, JOIN_TIMEOUT_MS, heartbeat_timeout_ms=heartbeat_ms)
    store.set("lighthouse", "http://127.0.0.1:" + server.address().rpartition(":")[2])
    signal.pause()


def theirs(store: dist.Store, log: Log) -> None:
    import torchft

    model, optimizer = small_model()
    own = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    timeout = timedelta(seconds=TORCHFT_TIMEOUT_S)

    def load(state: Any) -> None:
        model.load_state_dict(state[0])
        optimizer.load_state_dict(state[1])

    manager = torchft.Manager(
        torchft.ProcessGroupGloo(timeout),
        load,
        lambda: (model.state_dict(), optimizer.state_dict()),
        min_replica_size=2,
        timeout=timeout,
        rank=0,
        world_size=1,
        store_addr="127.0.0.1",
        store_port=own.port,
        lighthouse_addr=store.get("lighthouse").decode(),
        replica_id=str(store.add("replicas", 1)),
        hostname="127.0.0.1",
    )
    while True:
        manager.start_quorum()
        passes(model, optimizer, STEP_S)
        gradients = [parameter.grad for parameter in model.parameters()]
        flat = torch.nn.utils.parameters_to_vector(gradients)
        manager.allreduce(flat).wait()
        if manager.should_commit():
            torch.nn.utils.vector_to_parameters(flat, gradients)
            optimizer.step()
            log(step=manager.current_step())


def stall_s(work: Callable[..., None], event: str, heartbeat_ms: int = 0) -> float:
    """The others' longest step after the event, less a usual one."""
    with Workers(lambda store, log, call, *rest: call(store, log, *rest)) as workers:
        write_scenario(workers)
        first = workers.start(work)
        others = [first, *(workers.start(work) for _ in range(RANKS - 2))]
        last = workers.start(work)
        if heartbeat_ms:
            workers.start(lighthouse, heartbeat_ms)
        workers.await_step(last, 15)
        if event == "join":
            workers.send(last, signal.SIGKILL)
            workers.await_step(first, 25)
            time.sleep(heartbeat_ms / 1000)  # until the dead one is forgotten
        since, step = time.monotonic(), workers.entries(first, "step")[-1]["step"]
        if event == "join":
            workers.await_step(workers.start(work), step + 1)
        else:
            workers.send(last, getattr(signal, event))
        workers.await_step(first, workers.entries(first, "step")[-1]["step"] + 10)
        times = [entry["time"] for entry in workers.entries(first, "step")]
        usual_s = statistics.median(b - a for a, b in zip(times, times[1:], strict=False))
        return float(max(workers.longest_step_s(number, since) for number in others) - usual_s)


def stalls(repeats: int) -> None:
    peers = [5000, 1000] if importlib.util.find_spec("torchft") else []
    rows = []
    for event in "SIGKILL", "SIGSTOP", "SIGTERM", "join":
        found = [[stall_s(ours, event) for _ in range(repeats)]]
        found += [[stall_s(theirs, event, ms) for _ in range(2)] for ms in peers]
        rows.append([event, *(f"{statistics.median(own):.2f} s ({max(own):.2f})" for own in found)])
    heading = ["Stall: median (longest)", "gradtwin", "torchft", "with a 1 s heartbeat timeout"]
    print_table(heading[: 2 + len(peers)], rows)


def overhead(repeats: int) -> None:
    def mean_step_s(work: Callable[..., None]) -> float:
        with Workers(work) as workers:
            write_scenario(workers)
            workers.await_ends([workers.start(60) for _ in range(RANKS)])
            times = [entry["time"] for entry in workers.entries(0, "step")][10:]
        return float(times[-1] - times[0]) / (len(times) - 1)

    pairs = [(mean_step_s(plain_ddp), mean_step_s(ours)) for _ in range(repeats)]
    ddp_s, ours_s = map(statistics.median, zip(*pairs, strict=True))
    print(f"A step takes {1e3 * ours_s:.1f} ms, and {1e3 * ddp_s:.1f} ms under DDP.\n")


def under_load(steps: int) -> None:
    def spin() -> None:
        while True:
            pass

    loads = [multiprocessing.Process(target=spin) for _ in range(4 * multiprocessing.cpu_count())]
    with Workers(ours) as workers:
        write_scenario(workers)
        for load in loads:
            load.start()
        statuses = workers.await_ends([workers.start(steps, 0) for _ in range(RANKS)], 3600)
        for load in loads:
            load.kill()
        counts = [entry["members"] for entry in workers.entries(0, "members")]
        print(f"Beside {len(loads)} busy processes, {counts.count(RANKS)} of {steps} steps had all")
        print(f"workers. The longest took {workers.longest_step_s(0):.2f} s; statuses {statuses}.")


def main() -> None:
    parts = {"stalls": (stalls, 5), "overhead": (overhead, 5), "load": (under_load, 10_000)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    for name in parser.parse_args().parts or parts:
        call, size = parts[name]
        call(size)


if __name__ == "__main__":
    main()
