"""One node of spot.py's job. It starts a worker, and kills or freezes it as plan.json says."""

import json
import multiprocessing
import os
import signal
import time
from pathlib import Path
from pydoc_data.topics import topics

import gradtwin._attach
import torch
import torch.distributed as dist
from torch import nn

NODES, BATCH, SEQUENCE, WIDTH = 4, 8, 48, 64
FORWARD_S = 0.1  # mostly slept through, so that four ranks need not have four cores
TEXT = torch.tensor(list("".join(topics.values()).encode("ascii", "ignore")))  # Python's manual
FORK = multiprocessing.get_context("fork")
torch.set_num_threads(1)


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self, seed: int, forward_s: float = FORWARD_S) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.forward_s = forward_s
        self.tokens, self.places = nn.Embedding(128, WIDTH), nn.Embedding(SEQUENCE, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0, batch_first=True) for _ in range(2)
        )
        self.head = nn.Linear(WIDTH, 128)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        end = time.monotonic() + self.forward_s
        mask = nn.Transformer.generate_square_subsequent_mask(SEQUENCE)
        hidden = self.tokens(windows[:, :-1]) + self.places.weight
        for layer in self.layers:
            hidden = layer(hidden, mask, is_causal=True)
        loss = nn.functional.cross_entropy(self.head(hidden).mT, windows[:, 1:])
        time.sleep(max(0, end - time.monotonic()))
        return loss


def windows(shard: int, position: int, count: int, held_out: bool = False) -> torch.Tensor:
    """Of the text, of which each tenth stretch of 1,000 characters is held out."""
    draw = torch.Generator().manual_seed(shard << 20 | position)
    stretch = 10 * torch.randint(len(TEXT) // 10_000, (count, 1), generator=draw)
    stretch += 0 if held_out else torch.randint(1, 10, (count, 1), generator=draw)
    starts = 1000 * stretch + torch.randint(1000 - SEQUENCE, (count, 1), generator=draw)
    return TEXT[starts + torch.arange(SEQUENCE + 1)]


class Learner:
    def __init__(self, model: Model, steps: int) -> None:
        self.model, self.optimizer = model, torch.optim.AdamW(model.parameters(), 5e-3)
        self.scheduler = torch.optim.lr_scheduler.LinearLR(self.optimizer, 1, 0.05, steps)

    def step(self, batch: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        self.model(batch).backward()
        self.optimizer.step()
        self.scheduler.step()

    def held_out_loss(self) -> float:
        with torch.no_grad():
            return float(self.model(windows(0, 0, 1024, held_out=True)))


def capture(path: Path) -> None:
    learner = Learner(Model(0), 20)
    with gradtwin.capture(learner.model, path):
        for step in range(20):
            learner.step(windows(0, step, BATCH))


def unbroken(seed: int, samples: int, steps: int) -> float:
    """In plain PyTorch, on one process."""
    learner = Learner(Model(100 + seed, forward_s=0), steps)
    for step in range(steps):
        batch = (step + 1) * samples // steps - step * samples // steps
        learner.step(windows(100 + seed, step, batch))
    return learner.held_out_loss()


def connect() -> dist.Store:
    return dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))


def work(seed: int) -> None:
    store, scenario = connect(), json.loads(Path("job.yaml").read_text())
    warm_up = scenario["strategy"].get("local_steps", 2)
    steps = warm_up + scenario["steps"]
    learner = Learner(Model(seed), steps)
    options = {"optimizer": learner.optimizer, "store": store, "output": "results"}
    try:
        job = gradtwin.attach(learner.model, "job.yaml", **options)
    except gradtwin.Stopped:  # it has come too late
        return
    with job:
        while job.steps < steps:
            if job.steps == warm_up:  # which the results leave out
                store.compare_set("start", "", str(time.monotonic()))
            learner.step(windows(10 * seed + job.shard, job.position, job.batch))
    if job.summary:
        Path("outcome.json").write_text(json.dumps({"loss": learner.held_out_loss()}))
        store.set("end", "")


def serve() -> None:
    _store = dist.TCPStore("0.0.0.0", int(os.environ["MASTER_PORT"]), None, True)
    signal.pause()


def supervise(node: int) -> None:
    plan = json.loads(Path("plan.json").read_text())
    worker = FORK.Process(target=work, args=(plan["seed"],))
    worker.start()
    store = connect()
    start = float(store.get("start"))

    def lasts_until(time_s: float) -> bool:
        while not store.check(["end"]) and (left_s := start + time_s - time.monotonic()) > 0:
            time.sleep(min(left_s, 0.5))
        return not store.check(["end"])

    for event in plan["events"]:
        if event["node"] == node and lasts_until(event["from"]):
            os.kill(worker.pid or 0, signal.SIGSTOP if event["silent"] else signal.SIGKILL)
            if lasts_until(event["until"]):
                worker.kill()
                worker = FORK.Process(target=work, args=(plan["seed"],))
                worker.start()
    lasts_until(float("inf"))
    worker.kill()


if __name__ == "__main__":
    Learner(Model(0, forward_s=0), 1).step(windows(0, 0, 1))  # imports what each fork will need
    server = FORK.Process(target=serve, daemon=True)
    if os.environ["GRADTWIN_NODE"] == "0":
        server.start()
    supervise(int(os.environ["GRADTWIN_NODE"]))
    time.sleep(1)  # in which the other nodes see the end
