"""The PyTorch side of test_lost_workers.py: runs the named cases, and saves what was seen."""

import contextlib
import ctypes
import json
import os
import random
import shutil
import signal
import sys
import threading
import time
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

import gradtwin._attach
import torch
import torch.distributed as dist
from gradtwin._group import Group
from models import Stack, local_digest, loss_of, shard
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel as DDP

sys.path.append(str(Path(__file__).parents[2] / "tools/dev/bench"))
from forked_workers import Workers

JOB = Path("job.yaml").resolve()
ROUND = 3
PAUSES = range(280, 400, 20)  # steps that give a newcomer time to start
DILOCO = {"kind": "local-sgd", "local_steps": ROUND, "island": 1, "outer_momentum": 0.5}
STRATEGIES = {
    "allreduce": {},
    "diloco": {"strategy": DILOCO},
    "streaming": {"strategy": DILOCO | {"fragments": 3, "delay": 1, "bucket": "2KB"}},
}
COMPRESSORS = {
    "none": {},
    "topk": {"compressor": {"kind": "topk", "keep": "10%", "reduction": "all-gather"}},
    "shards": {"compressor": {"kind": "topk", "keep": "10%", "reduction": "shards"}},
    "powersgd": {"compressor": {"kind": "powersgd", "rank": 1}},
}


@dataclass
class Setup:
    ranks: int = 3
    changes: dict = field(default_factory=dict)
    steps: int = 60
    step_s: float = 0.02
    passes: int = 1
    inside: str = ""  # ddp or fsdp, in an island of two
    at: dict = field(default_factory=dict)  # what it does before some steps
    options: dict = field(default_factory=dict)
    load: str = ""


def build(store, setup, island, place):
    torch.manual_seed(os.getpid() if not setup.inside else island)
    model = Stack()
    if setup.inside:
        own = dist.PrefixStore(f"island-{island}", store)
        dist.init_process_group("gloo", store=own, rank=place, world_size=2)
        model = DDP(model) if setup.inside == "ddp" else shard(model, init_device_mesh("cpu", (2,)))
    return model, torch.optim.AdamW(model.parameters(), 0.01)


def work(store, log, setup, island=0, place=0):
    """An ordinary loop. Workers start from unlike weights, and `attach` is not told of the
    scheduler."""
    model, optimizer = build(store, setup, island, place)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, 1000)
    changes = {"cluster.nodes.0.count": setup.ranks, **setup.changes}
    options = {"optimizer": optimizer, "store": store, "output": "results", **setup.options}
    job = gradtwin.attach(model, JOB, changes, **options)
    if setup.load:
        job.load(setup.load)
    log(loaded=job.steps, weights=local_digest(model), rate=scheduler.get_last_lr())
    try:
        with job:
            while job.steps < setup.steps:
                read = None if job.left_out else [job.shard, job.position, job.batch]
                setup.at.pop(job.steps, lambda job: None)(job)
                optimizer.zero_grad()
                time.sleep(setup.step_s * job.batch / 16)
                for left in reversed(range(setup.passes)):
                    with job.no_sync() if left else contextlib.nullcontext():
                        loss_of(model, job.position + left, job.shard, job.batch).backward()
                optimizer.step()
                scheduler.step()
                if not job.left_out:
                    counts = [
                        scheduler.last_epoch,
                        int(optimizer.state[next(model.parameters())]["step"]),
                    ]
                    log(
                        step=job.steps,
                        weights=local_digest(model),
                        read=read,
                        counts=counts,
                        place=place,
                        members=job.members,
                    )
    except (gradtwin.Stopped, gradtwin.Left):
        log(saved=job.save(Path(JOB.parent, "saved")) and job.steps)
        raise
    log(end=local_digest(model), steps=job.steps, summary=job.summary, place=place)


def seen(workers, waited, since=0, limit_s=40):
    statuses = workers.await_ends(waited, limit_s)
    logs = [workers.entries(number) for number in range(len(workers.processes))]
    longest = [
        workers.longest_step_s(n, since) for n in waited if len(workers.entries(n, "step")) > 2
    ]
    summary = workers.folder / "results/summary.json"
    written = json.loads(summary.read_text()) if summary.exists() else None
    return {"statuses": statuses, "logs": logs, "longest_s": longest, "written": written}


@contextlib.contextmanager
def started(*setups, step=10):
    with Workers(work) as workers:
        for setup in setups:
            workers.start(setup)
        workers.await_step(0, step)
        yield workers


def by_seat(workers):
    return sorted(
        range(len(workers.processes)), key=lambda n: workers.entries(n, "read")[0]["read"]
    )


def lost_worker():
    """On the default group's FileStore, with no store given."""

    def case(_, log, rank, which):
        dist.init_process_group(
            "gloo", init_method=f"file://{Path('store').resolve()}", rank=rank, world_size=3
        )
        strategy = {"kind": "local-sgd", "local_steps": 4}
        changes = {"strategy": strategy, "policies": [{"kind": "partial-allreduce"}]}
        dies = {20: lambda _: os.kill(os.getpid(), which)} if rank == 2 else {}
        work(None, log, Setup(changes=changes, step_s=0.05, at=dies))

    found = {}
    for which in signal.SIGKILL, signal.SIGSTOP:
        with Workers(case) as workers:
            for rank in range(3):
                workers.start(rank, which)
            found[which.name] = seen(workers, [0, 1])
    return found


def random_run(seed):
    """Up to three workers of five are away at a time, and none for good, so the job must end."""
    draw = random.Random(seed)
    strategy, compressor = [*STRATEGIES][seed % 3], [*COMPRESSORS][seed // 3 % 4]
    compressor = "topk" if (strategy, compressor) == ("streaming", "powersgd") else compressor
    changes = STRATEGIES[strategy] | COMPRESSORS[compressor] | {"membership.min_workers": 1}
    changes |= {"membership.deadline": "0.4s"}
    changes |= draw.choice(
        [{}, {}, {"policies": [{"kind": "partial-allreduce", "min_workers": 1}]}]
    )
    passes = draw.choice([1, 2])
    setup = Setup(4, changes | {"strategy.accumulate": passes}, steps=90, passes=passes)
    with started(*[setup] * 4, step=3) as workers:
        killed, frozen = set(), set()
        for _ in range(draw.randint(3, 7)):
            time.sleep(draw.choice([0.001, 0.01, 0.05, 0.3]) * draw.uniform(0.5, 1.5))
            victim = draw.randrange(1, len(workers.processes))
            action = draw.choice(["kill", "term", "freeze", "freeze", "thaw", "join", "join"])
            if action == "join":
                workers.start(setup)
            elif action == "thaw" and frozen:
                workers.send(frozen.pop(), signal.SIGCONT)
            elif action == "freeze":
                frozen.add(victim)
                workers.send(victim, signal.SIGSTOP)
            elif action != "thaw":
                killed.add(victim)
                workers.send(victim, signal.SIGKILL if action == "kill" else signal.SIGTERM)
        time.sleep(draw.choice([0.1, 1]))
        for number in frozen:
            workers.send(number, signal.SIGCONT)
        waited = [n for n in range(len(workers.processes)) if n not in killed]
        return seen(workers, waited) | {"strategy": strategy, "passes": passes}


def random_runs():
    first, count = map(int, os.environ["GT_SEEDS"].split())
    return [random_run(seed) for seed in range(first, first + count)]


def first_rank_dies():
    with started(
        *[Setup(changes={"policies": [{"kind": "dc2"}], **COMPRESSORS["topk"]})] * 3
    ) as workers:
        first, *others = by_seat(workers)
        workers.send(first, signal.SIGKILL)
        return seen(workers, others)


def all_are_replaced():
    """The first joins after the leader has archived a batch by itself."""
    setup = Setup(2, steps=500, step_s=0.002, at={n: lambda _: time.sleep(0.3) for n in PAUSES})
    with started(setup, setup, step=PAUSES[0]) as workers:
        for first in 0, 1:
            workers.send(first, signal.SIGKILL)
            workers.await_step(workers.start(setup), PAUSES[3 * first + 2])
        return seen(workers, [2, 3])


def newcomers():
    """One takes a dead worker's place, and another makes the job larger."""
    setup = Setup(changes=COMPRESSORS["topk"] | {"policies": [{"kind": "rebalance"}]}, steps=100)
    with started(*[setup] * 3) as workers:
        workers.send(2, signal.SIGKILL)
        workers.await_step(0, 20)
        waited = [0, 1, workers.start(setup), workers.start(replace(setup, step_s=0.08))]
        other = workers.start(replace(setup, changes=COMPRESSORS["powersgd"]))
        found = seen(workers, waited)
        late = workers.start(setup)
        workers.await_ends([other, late])
        return found | {"refused": [workers.entries(n)[-1]["error"] for n in (other, late)]}


def spot_notice():
    with started(*[Setup(changes=STRATEGIES["diloco"], steps=30)] * 3) as workers:
        workers.send(2, signal.SIGTERM)
        return seen(workers, [0, 1, 2])


def busy_workers():
    """One evaluates, and one keeps Python's lock, each for several deadlines."""
    sleeps = {5: lambda _: time.sleep(2.5)}
    hogs = {10: lambda _: ctypes.PyDLL(None).usleep(2_500_000)}
    with started(Setup(steps=15), Setup(steps=15, at=sleeps), Setup(steps=15, at=hogs)) as workers:
        return seen(workers, [0, 1, 2])


def hung_loop():
    setup = Setup(steps=15, options={"timeout": timedelta(seconds=3)})
    with started(setup, setup, replace(setup, at={5: lambda _: time.sleep(600)})) as workers:
        return seen(workers, [0, 1])


def stopped_and_resumed():
    """Each job stops in another way, and is resumed on another count of workers."""
    found = {}
    for name, ranks in ("allreduce", 2), ("diloco", 5):
        setup = Setup(changes=STRATEGIES[name] | COMPRESSORS["topk"], steps=10_000)
        shutil.rmtree("saved", ignore_errors=True)
        with started(*[setup] * 3) as workers:
            if name == "diloco":
                workers.server.kill()
            else:
                workers.send(1, signal.SIGKILL)
                workers.send(2, signal.SIGKILL)
            found[name] = seen(workers, [0, 1, 2] if name == "diloco" else [0])
        os.rename("saved", name)
        steps = found[name]["logs"][0][-2]["saved"] + 2 * ROUND
        again = replace(setup, ranks=ranks, load=str(JOB.parent / name), steps=steps)
        with started(*[again] * ranks) as workers:
            found[f"{name} again"] = seen(workers, list(range(ranks)))
    return found


def in_mid_message():
    """Gloo never ends the wait for a message that a closed connection has cut short."""

    def case(store, log, rank, which):
        group = Group(store, rank, 2, None, timedelta(days=1), timedelta(seconds=10))
        slots = list(torch.ones(2, 50_000_000))
        group.share_number(0)
        threading.Timer(
            *((0.5, group.abort) if rank == 0 else (0.03, lambda: os.kill(os.getpid(), which)))
        ).start()
        while True:
            group.gather(slots)

    found = {}
    for which in signal.SIGKILL, signal.SIGSTOP:
        with Workers(case) as workers:
            workers.start(0, which), workers.start(1, which)
            found[which.name] = seen(workers, [0], limit_s=20)
    return found


def islands():
    """One rank of an island dies, one of another freezes for a while, and a new island comes."""
    found = {}
    for inside in ["ddp", "fsdp"] if torch.__version__ >= "2.9" else ["ddp"]:
        changes = {"strategy": DILOCO | {"island": 2}, "membership.min_workers": 1}
        changes |= COMPRESSORS["topk"] | ({"parallel.zero": 3} if inside == "fsdp" else {})
        setup = Setup(6, changes, steps=75, inside=inside)
        with Workers(work) as workers:
            for rank in range(6):
                workers.start(setup, *divmod(rank, 2))
            workers.await_step(0, 6)
            workers.send(5, signal.SIGKILL)
            workers.await_step(0, 12)
            workers.send(3, signal.SIGSTOP)
            workers.await_step(0, 21)
            workers.send(3, signal.SIGCONT)
            waited = [0, 1, 2, 3, workers.start(setup, 3, 0), workers.start(setup, 3, 1)]
            found[inside] = seen(workers, waited) | {"sibling": workers.await_ends([4])}
    return found


if __name__ == "__main__":
    Path("seen.json").write_text(json.dumps({case: globals()[case]() for case in sys.argv[1:]}))
