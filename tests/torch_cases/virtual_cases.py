"""Real ranks under `attach`, and then the same job as virtual replicas on the first of them."""

import json
from pathlib import Path

import gradtwin
import torch
import torch.distributed as dist
from models import (
    RANK,
    RANKS,
    ResNet,
    Spare,
    Stack,
    Transformer,
    attach,
    fresh,
    gap,
    group_of,
    loss_of,
    sgd,
    weights,
)
from torch.nn.parallel import DistributedDataParallel as DDP

STEPS, CLIP = 12, 0.5
DILOCO = {"kind": "local-sgd", "local_steps": 4, "bucket": "2KB"}
TOPK = {"kind": "topk", "keep": "10%"}


class Script(gradtwin.Policy):
    """Rank 0 is out from step `leaves` until step `returns`. Its batch is `first`, and the step
    before `plain` is the last to be compressed."""

    controls = ("members", "batch", "level")
    leaves, returns, first, plain = 1000, 1000, 16, 1000

    def decide(self, setup, seen, decision):
        decision.members[0] = not self.leaves <= seen.step + 1 < self.returns
        decision.batches[0] = self.first
        decision.compress = seen.step + 1 != self.plain


def _built(kind, adam):
    model = fresh(kind)
    optimizer = torch.optim.AdamW(model.parameters(), 0.003, eps=1e-4) if adam else sgd(model)
    return model, optimizer, torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, STEPS)


def _for_real(changes, kind, adam, loss, clip, island):
    """Gives the model, and the steps that rank 0 took part in."""
    model, optimizer, scheduler = _built(kind, adam)
    wrapped = DDP(model, process_group=group_of(island)) if island > 1 else model
    taken = []
    with attach(wrapped, changes, optimizer=optimizer) as job:
        while job.steps < STEPS:
            taken += [] if job.left_out else [job.steps]
            optimizer.zero_grad()
            loss(wrapped, RANK, job.steps, job.batch).backward()
            if clip:
                torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
            scheduler.step()
    return model, taken


def _loss(model, rank, step, batch):
    return loss_of(model, step, rank, batch)


def _spiking(model, rank, step, batch):
    return _loss(model, rank, step, batch) * (1000 if (rank, step) == (1, 5) else 1)


def _compare(changes, kind=ResNet, adam=False, loss=_loss, clip=None, island=1):
    values = sum(p.numel() for p in fresh(kind).parameters() if p.requires_grad)
    changes = {"workload.gradient": f"{4 * values}B", "steps": STEPS, **changes}
    real, taken = _for_real(changes, kind, adam, loss, clip, island)
    seen = None
    if RANK == 0:
        out = sorted(set(range(STEPS)) - set(taken))
        if out:  # when a real rank gets back in depends on its timing
            changes["policies"] = [{"kind": "script", "leaves": out[0], "returns": out[-1] + 1}]
        training = gradtwin.Training(lambda: _built(kind, adam), loss, lambda _: 0, clip)
        gradtwin.simulate("job.yaml", changes | {"cluster.nodes.0.count": RANKS}, train=training)
        buffers = zip(real.buffers(), training.model.buffers(), strict=True)
        seen = {
            "gap": gap(real, training.model),
            "moved": float((weights(real) - weights(fresh(kind))).abs().max()),
            "buffers": max((float((a - b).abs().max()) for a, b in buffers), default=0),
            "out": out,
        }
    dist.barrier()
    return seen


def virtual_compressors():
    settings = json.loads(Path("compressors.json").read_text())
    seen = {name: _compare({"compressor": own}) for name, own in settings.items()}
    return seen | {
        "adam": _compare({"compressor": TOPK}, Transformer, adam=True),
        "unused": _compare({"compressor": TOPK}, Spare),
        "small": _compare({"compressor": TOPK | {"min_size": "1KB"}}),
        "spike": _compare({"compressor": TOPK}, loss=_spiking, clip=CLIP),
        "level": _compare({"compressor": TOPK, "policies": [{"kind": "script", "plain": 4}]}),
    }


def virtual_members():
    def scripted(**keys):
        return {"compressor": TOPK, "policies": [{"kind": "script", **keys}]}

    return {
        "shards": _compare({"compressor": TOPK | {"reduction": "shards"}}),
        "batches": _compare(scripted(first=5)),
        "left": _compare(scripted(leaves=4), Stack),
        "returned": _compare(scripted(leaves=3, returns=6), Stack, adam=True),
    }


def virtual_islands():
    wide = DILOCO | {"island": 2}
    streaming = {"fragments": 2, "delay": 1}
    sparse = TOPK | {"bits": 2, "chunk": 64}
    return {
        "diloco": _compare({"strategy": DILOCO}, Stack, adam=True),
        "wide": _compare({"strategy": wide}, Stack, island=2),
        "streaming": _compare({"strategy": DILOCO | streaming}, Stack),
        "wide streaming": _compare({"strategy": wide | streaming}, Stack, island=2),
        "sparse": _compare({"strategy": wide, "compressor": sparse}, Stack, island=2),
        "powersgd": _compare({"strategy": DILOCO, "compressor": {"kind": "powersgd"}}, Stack),
    }
