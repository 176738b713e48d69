"""What each rank sees of a running job: its metrics, its decisions, and a policy in Python."""

import logging.handlers

import gradtwin
from models import (
    RANK,
    Stack,
    attach,
    fresh,
    loss_of,
    refusal,
    saved_and_loaded,
    sgd,
    train,
)
from torch.nn.parallel import DistributedDataParallel as DDP

TOPK = {"compressor": {"kind": "topk", "keep": "50%"}}
HALVING = TOPK | {"policies": [{"kind": "halve", "every": 2}]}


class Halve(gradtwin.Policy):
    """Its reason is the loss that it saw."""

    needs_loss = True
    every = 1

    def __init__(self):
        self.calls = 0

    def decide(self, setup, seen, decision):
        self.calls += 1
        decision.level /= 2 if self.calls % self.every == 0 else 1
        return repr(seen.loss)


def _steps(model, job, optimizer, steps):
    losses, metrics = [], []
    for step in steps:
        optimizer.zero_grad()
        loss = loss_of(model, step)
        job.report_loss(loss)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        metrics.append(job.metrics())
    return losses, metrics


def _watched(wrap, changes):
    model, decisions = wrap(fresh(Stack)), []
    optimizer = sgd(model)
    options = {"optimizer": optimizer} if wrap is not DDP else {}
    with attach(model, changes, on_decision=decisions.append, **options) as job:
        before = job.metrics()
        losses, metrics = _steps(model, job, optimizer, range(6))
        held = gradtwin._state.unpacked(job.state_dict())["own"]["error_feedback"]
    seen = {"losses": losses, "metrics": metrics, "decisions": decisions, "before": before}
    return seen | {"norm": float(held.norm()), "summary": job.summary}


def live_view():
    records = logging.handlers.BufferingHandler(100)
    logger = logging.getLogger("gradtwin")
    logger.addHandler(records)
    logger.setLevel(logging.INFO)
    seen = {"ddp": _watched(DDP, HALVING)}
    seen["logged"] = [record.getMessage() for record in records.buffer]
    logger.removeHandler(records)
    seen["plain"] = _watched(lambda model: model, HALVING)
    seen["island"] = _watched(
        lambda model: model,
        HALVING | {"strategy": {"kind": "local-sgd", "local_steps": 2}, "policies.0.every": 1},
    )

    model = DDP(fresh(Stack))
    with attach(model, HALVING) as job:
        _steps(model, job, sgd(model), range(3))
        state = saved_and_loaded(job.state_dict())
    model = DDP(fresh(Stack))
    with attach(model, HALVING) as job:
        job.load_state_dict(state)
        seen["resumed"] = [each["level"] for each in _steps(model, job, sgd(model), range(3))[1]]

    model = DDP(fresh(Stack))
    with attach(model, TOPK) as job:  # this would hang if it asked the other
        for _ in range(3):
            train(model, range(1))
            seen["alone"] = [job.metrics() for _ in range(3 * RANK)]

    model = DDP(fresh(Stack))
    attach(model, HALVING)
    return seen | {"no loss": refusal(train, model, range(3))}
