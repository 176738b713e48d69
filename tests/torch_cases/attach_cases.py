"""What each rank sees with `attach`."""

import copy
import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from models import (
    RANK,
    RANKS,
    ResNet,
    Spare,
    Transformer,
    attach,
    digest,
    distance,
    fresh,
    loss_of,
    refusal,
    saved_and_loaded,
    sgd,
    train,
    weights,
)
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel as DDP

RELEASE = Path(__file__).parent.parent / "data/release"


def like_ddp():
    variants = {
        "plain": {},
        "no_sync": {"passes": 3},
        "views": {"ddp": {"gradient_as_bucket_view": True}},
        "static": {"ddp": {"static_graph": True}},
        "unused": {"ddp": {"find_unused_parameters": True}, "kind": Spare},
        "serial": {"changes": {"strategy.overlap": False}},
        "bitmap": {"changes": {"compressor.kind": "bitmap"}},
        "shards": {"changes": {"compressor": {"kind": "topk", "keep": 1, "reduction": "shards"}}},
        "small": {"changes": {"compressor": {"kind": "topk", "keep": 1, "min_size": "1KB"}}},
        "fp16": {"changes": {"compressor.kind": "fp16"}, "hook": fp16_compress_hook},
        "bfloat16": {"kind": lambda: ResNet().bfloat16()},
    }
    seen = {}
    for name, variant in variants.items():
        kind = variant.get("kind", ResNet)
        ours, theirs = (DDP(fresh(kind), **variant.get("ddp", {})) for _ in range(2))
        if "hook" in variant:
            theirs.register_comm_hook(None, variant["hook"])
        with attach(ours, variant.get("changes")) as job:
            for model in ours, theirs:
                train(model, range(5), passes=variant.get("passes", 1))
            seen[name] = {"distance": distance(ours, theirs, kind), "weights": digest(ours)}
            seen[name] |= {"copied": job.copied_values, "steps": job.steps}
    return seen


def compressors():
    """Both models with --full. Otherwise two ranks take one, and three the other."""
    kinds = (
        [ResNet, Transformer] if os.environ.get("GT_FULL") else [[ResNet, Transformer][RANKS % 2]]
    )
    seen = {}
    for name, settings in json.loads(Path("compressors.json").read_text()).items():
        for kind in kinds:
            model = DDP(fresh(kind))
            with attach(model, {"compressor": settings, "strategy.bucket": "4KB"}) as job:
                losses = train(model, range(20), sgd(model, 0 if name == "dgc" else 0.5))
            seen[f"{name}/{kind.__name__}"] = {
                "weights": digest(model),
                "gain": sum(losses[-5:]) / sum(losses[:5]),
                "ratio": job.summary and job.summary["compression_ratio"],
            }
    return seen


def resume():
    planned = {"kind": "schedule", "warmup": 6, "off_when_slower": False}
    variants = {
        "topk": {"compressor.kind": "topk", "policies": [planned]},
        "powersgd": {"compressor": {"kind": "powersgd", "rank": 1}},
        "dgc": {"compressor": {"kind": "dgc", "keep": "5%"}},
        "qsgd": {"compressor.kind": "qsgd"},
    }
    seen = {}
    for name, changes in variants.items():
        model = DDP(fresh())
        optimizer = sgd(model)
        with attach(model, changes) as job:
            train(model, range(3), optimizer)
            saved = saved_and_loaded([part.state_dict() for part in (model, optimizer, job)])
            train(model, range(3, 8), optimizer)
        seen[name] = {"unbroken": digest(model)}
        for way, parts in ("resumed", 3), ("forgetful", 2):
            model = DDP(fresh())
            optimizer = sgd(model)
            with attach(model, changes) as job:
                for part, state in zip((model, optimizer, job)[:parts], saved, strict=False):
                    part.load_state_dict(copy.deepcopy(state))
                train(model, range(3, 8), optimizer)
            seen[name][way] = digest(model)
    return seen


def released():
    model = DDP(fresh())
    changes = {"compressor.kind": "topk", "policies": [{"kind": "schedule", "warmup": 6}]}
    state = torch.load(RELEASE / f"pytorch/state-{RANK}.pt", weights_only=True)
    del state["job"]["policies.0.warmup"]  # as if a later release had added that key
    with attach(model, changes | {"compressor.threads": 2}) as job:
        job.load_state_dict(state)
        own = dict(job.state_dict()[f"rank {RANK} of a job with as many ranks"])
        kept = torch.equal(own["error_feedback"], state["own"][0])
        train(model, range(3, 5))
        return {"kept": kept, "steps": job.steps, "weights": digest(model)}


def released_2():
    """Saved after three steps. It holds its own error feedback, as a plain tensor."""
    model = DDP(fresh())
    changes = {"compressor.kind": "topk", "policies": [{"kind": "schedule", "warmup": 6}]}
    state = torch.load(RELEASE / f"pytorch-2/state-{RANK}.pt", weights_only=True)
    key = f"rank {RANK} of a job with as many ranks"
    stored = dict(state[key])["error_feedback"].clone()
    with attach(model, changes) as job:
        job.load_state_dict(state)
        kept = torch.equal(dict(job.state_dict()[key])["error_feedback"], stored)
        train(model, range(3, 5))
        return {"kept": kept and bool(stored.any()), "steps": job.steps, "weights": digest(model)}


def loss_scaling():
    """The scale is a power of two, so following it exactly makes its start irrelevant."""
    seen = {}
    for name in "topk", "powersgd", "dgc", "sign":
        seen[name] = []
        for growth_interval in 2, 1000:
            model = DDP(fresh())
            optimizer = sgd(model)
            scaler = torch.amp.GradScaler("cpu", 256, growth_interval=growth_interval)
            with attach(model, {"compressor.kind": name}, scaler=scaler):
                skipped = []
                for step in range(8):
                    before = digest(model)
                    optimizer.zero_grad()
                    with torch.autocast("cpu", torch.bfloat16):
                        loss = loss_of(model, step)
                    overflow = torch.inf if (step, RANK) == (4, 1) else 1
                    scaler.scale(loss * overflow).backward()
                    scaler.step(optimizer)
                    scaler.update()
                    skipped += [step] * (digest(model) == before)
            seen[name].append({"skipped": skipped, "weights": digest(model)})
    return seen


def overlap():
    """Rank 0's backward pass goes on although rank 1 has not begun its own."""
    model = DDP(fresh())
    store = dist.distributed_c10d._get_default_store()
    with attach(model, {"compressor.kind": "topk"}):
        train(model, range(3))
        loss = loss_of(model, 3)
        if RANK == 0:
            model.module.stem.weight.register_hook(lambda _: store.set("stem", "reached"))
        else:
            deadline = time.monotonic() + 60
            while not store.check(["stem"]) and time.monotonic() < deadline:
                time.sleep(0.01)
        reached_stem = store.check(["stem"])
        loss.backward()
    return reached_stem


def results():
    model = DDP(fresh())
    changes = {"compressor.kind": "topk", "steps": 5}
    changes["policies"] = [{"kind": "dc2", "law": "aimd", "budget": "10s"}]
    with attach(model, changes, output=f"results-{RANKS}") as job:
        train(model, range(12))
    model = DDP(fresh())
    with attach(model) as dense:
        train(model, range(12))
    return {"dc2": job.summary, "dense": dense.summary, "values": len(weights(model))}


def refusals():
    def state_of_rank_0():
        model = DDP(fresh())
        with attach(model, {"compressor.kind": "topk"}) as job:
            train(model, range(1))
            states = [job.state_dict()]
            dist.broadcast_object_list(states)
            return refusal(lambda: job.load_state_dict(states[0]))

    def attaching(changes):
        return refusal(lambda: attach(DDP(fresh()), changes))

    other = attach(DDP(fresh()), {"compressor.kind": "sign"}).state_dict()
    return {
        "different": attaching({"compressor.kind": "fp16" if RANK else "none"}),
        "broken on one": attaching({"compressor.kind": "tpok"} if RANK == 1 else {}),
        "size": attaching({"cluster.nodes.0.count": 7}),
        "strategy": attaching({"strategy.kind": "sharded"}),
        "policy": attaching({"policies": [{"kind": "partial-allreduce"}]}),
        "output": refusal(lambda: attach(DDP(fresh()), output="job.yaml/results")),
        "not ddp": refusal(lambda: attach(fresh())),
        "other job": refusal(lambda: attach(DDP(fresh())).load_state_dict(other)),
        "newer": refusal(lambda: attach(DDP(fresh())).load_state_dict(other | {"version": 99})),
        "other rank": state_of_rank_0(),
    }
