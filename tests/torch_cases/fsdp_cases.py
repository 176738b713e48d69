"""What each of four ranks sees with `attach` under FSDP2 and HSDP."""

import json
from pathlib import Path

import gradtwin
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from models import (
    RANK,
    Stack,
    attach,
    fresh,
    gap,
    group_of,
    local_digest,
    loss_of,
    mesh_of,
    refusal,
    samples,
    sgd,
    shard,
    sharded,
    train,
    weights,
)
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel as DDP

LAYOUTS = {"fsdp": {"parallel": {"zero": 3}}, "hsdp": {"parallel": {"zero": 3, "shard": 2}}}
TOPK = {"compressor": {"kind": "topk", "keep": "10%"}}


def accumulate(model, steps, syncs):
    optimizer = sgd(model)
    for step in steps:
        optimizer.zero_grad()
        for last in False, True:
            model.set_requires_gradient_sync(syncs or last)
            loss_of(model, step + 100 * last).backward()
        optimizer.step()


def like_fsdp():
    def summing(model):
        for part in model.modules():
            if hasattr(part, "set_gradient_divide_factor"):
                part.set_gradient_divide_factor(8)
                part.set_force_sum_reduction_for_comms(True)

    twice = {"strategy.accumulate": 2}
    variants = {
        "plain": {},
        "accumulate": {"changes": twice, "train": lambda m, s: accumulate(m, s, True)},
        "no_sync": {
            "changes": twice | {"strategy.reduce": "step"},
            "train": lambda m, s: accumulate(m, s, False),
        },
        "summing": {"prepare": summing},
        "bitmap": {"changes": {"compressor.kind": "bitmap"}},
        "whole topk": {"changes": {"compressor": {"kind": "topk", "keep": 1}}},
        "bf16": {"changes": {"compressor.kind": "bf16"}},
        "mixed": {"fsdp": {"mp_policy": MixedPrecisionPolicy(torch.bfloat16)}},
    }
    seen = {}
    for layout, parallel in LAYOUTS.items():
        for name, variant in variants.items():
            run = variant.get("train", train)
            ours, theirs = (sharded(layout, **variant.get("fsdp", {})) for _ in range(2))
            for model in ours, theirs:
                variant.get("prepare", id)(model)
            with attach(ours, parallel | variant.get("changes", {})) as job:
                run(ours, range(3))
                steps = job.steps
            run(ours, range(3, 4))  # with FSDP's own collectives again
            run(theirs, range(3))
            run(theirs, range(3, 4))
            seen[f"{layout}/{name}"] = {"gap": gap(ours, theirs), "steps": steps}
            seen[f"{layout}/{name}"]["warnings"] = job.summary and job.summary["warnings"]
    return seen


def unequal_batches():
    batches = [24, 8, 20, 12]
    alone = fresh(Stack)
    optimizer = sgd(alone)
    for step in range(4):
        parts = [samples(step, rank, batch) for rank, batch in enumerate(batches)]
        tokens, labels = (torch.cat(part) for part in zip(*parts, strict=True))
        optimizer.zero_grad()
        cross_entropy(alone(tokens), labels).backward()
        optimizer.step()
    seen = {}
    for way, model, changes in (
        ("plain", fresh(Stack), {}),
        ("ddp", DDP(fresh(Stack)), {}),
        ("ddp, coded", DDP(fresh(Stack)), {"compressor.kind": "bitmap"}),
        ("fsdp", sharded("fsdp"), LAYOUTS["fsdp"]),
    ):
        optimizer, positions = sgd(model), []
        options = {"optimizer": optimizer} if way == "plain" else {}
        with attach(model, changes | {"parallel.batches": batches}, **options) as job:
            for step in range(4):
                positions.append(job.position)
                optimizer.zero_grad()
                loss_of(model, step, RANK, job.batch).backward()
                optimizer.step()
        seen[way] = {"gap": gap(model, alone), "positions": positions}
    return seen


def sharded_compressors():
    seen = {}
    for name, settings in json.loads(Path("compressors.json").read_text()).items():
        for layout, parallel in LAYOUTS.items():
            model, changes = sharded(layout), parallel | {"compressor": settings}
            if name == "powersgd":
                seen[f"{layout}/{name}"] = refusal(attach, model, changes)
                continue
            with attach(model, changes) as job:
                losses = train(model, [0] * 8, sgd(model, 0 if name == "dgc" else 0.5))
            seen[f"{layout}/{name}"] = {
                "shard": local_digest(model),
                "gain": losses[-1] / losses[0],
                "ratio": job.summary and job.summary["compression_ratio"],
            }
    return seen


def sharded_results():
    seen = {}
    policy = {"policies": [{"kind": "dc2", "law": "aimd", "budget": "10s"}]}
    for layout, parallel in LAYOUTS.items():
        for name, changes in ("dense", {}), ("dc2", TOPK | policy):
            model = sharded(layout, reshard_after_forward=True)
            values = sum(parameter.numel() for parameter in model.parameters())
            changes = parallel | changes | {"workload.gradient": f"{4 * values}B", "steps": 4}
            changes["workload.layers"] = 2  # which divide the model evenly
            with attach(model, changes, output=f"{layout}-{name}") as job:
                train(model, range(6))
            seen[f"{layout}-{name}"] = job.summary
    return seen


def through_checkpoints():
    """Saves and loads as PyTorch's recipe does, with the job beside the model."""

    def state_of(model, optimizer, job):
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments} | ({"gradtwin": job} if job else {})

    planned = {"policies": [{"kind": "schedule", "warmup": 4, "off_when_slower": False}]}
    seen = {}
    for layout, changes in (
        ("fsdp", LAYOUTS["fsdp"] | TOPK | planned),
        ("hsdp", LAYOUTS["hsdp"] | {"compressor": {"kind": "dgc", "keep": "5%"}}),
        ("ddp", {"compressor": {"kind": "powersgd", "rank": 1}}),
    ):
        seen[layout] = {}
        for way in "unbroken", "resumed", "forgetful":
            model = DDP(fresh(Stack)) if layout == "ddp" else sharded(layout)
            optimizer = sgd(model)
            with attach(model, changes) as job:
                if way == "unbroken":
                    train(model, range(2), optimizer)
                    dcp.save(state_of(model, optimizer, job), checkpoint_id=f"saved-{layout}")
                else:
                    state = state_of(model, optimizer, job if way == "resumed" else None)
                    dcp.load(state, checkpoint_id=f"saved-{layout}")
                    set_state_dict(
                        model,
                        optimizer,
                        model_state_dict=state["model"],
                        optim_state_dict=state["optimizer"],
                    )
                train(model, range(2, 5), optimizer)
            seen[layout][way] = local_digest(model)
    return seen


def other_rank_counts():
    pair, seen = group_of(2), {}

    def job_on(group, kind):
        model = DDP(fresh(Stack), process_group=group)
        changes = {"cluster.nodes.0.count": group.size(), "compressor.kind": kind}
        return model, attach(model, changes)

    for kind in "fp16", "topk":
        for name, before, after in (
            ("fewer", dist.group.WORLD, pair),
            ("more", pair, dist.group.WORLD),
        ):
            folder = f"{name}-{kind}"
            model, job = job_on(before, kind)
            with job:
                train(model, range(3))
                if before is not pair or RANK < 2:
                    dcp.save({"gradtwin": job}, checkpoint_id=folder, process_group=before)
            dist.barrier()
            if after is pair and RANK >= 2:
                continue
            model, job = job_on(after, kind)
            with job:
                try:
                    dcp.load({"gradtwin": job}, checkpoint_id=folder, process_group=after)
                    train(model, range(1))
                    seen[folder] = job.steps
                except (gradtwin.Error, dcp.CheckpointException) as error:
                    seen[folder] = str(error)
    return seen


def shared_out():
    """What is still to be applied, before saving and after loading, as steps without a gradient
    show it."""

    def job_on(layout):
        ranks = {"pair": 2, "fsdp pair": 2}.get(layout, 4)
        changes = {"cluster.nodes.0.count": ranks, "compressor": {"kind": "topk", "keep": "25%"}}
        changes |= LAYOUTS.get(layout.split()[0], {})
        if layout in ("ddp", "pair"):
            model = DDP(fresh(Stack), process_group=group_of(ranks))
        else:
            model = sharded(layout) if ranks == 4 else shard(fresh(Stack), mesh_of(2, 2)["inner"])
        return model, attach(model, changes, group=group_of(ranks))

    def held_back(model, job):
        start = weights(model)
        for _ in range(12):  # each sends another quarter
            model.zero_grad()
            (0 * loss_of(model, 0)).backward()
            torch.optim.SGD(model.parameters(), 1).step()
        return (start - weights(model)).tolist()

    seen = {}
    for before, after, way in [
        ("ddp", "pair", "dcp"),
        ("pair", "ddp", "dcp"),
        ("pair", "ddp", "save"),
        ("fsdp", "fsdp pair", "save"),
        ("fsdp", "hsdp", "dcp"),
        ("hsdp", "fsdp", "save"),
    ]:
        name = f"{before} to {after} by {way}"
        model, job = job_on(before)
        with job:
            train(model, range(3))
            if way == "save" and (RANK < 2 or "pair" not in before):
                job.save(name)
            elif RANK < 2 or "pair" not in before:
                group = group_of(2) if "pair" in before else None
                dcp.save({"job": job}, checkpoint_id=name, process_group=group)
            seen[name] = [held_back(model, job)]
        dist.barrier()
        model, job = job_on(after)
        with job:
            job.load(name)
            seen[name].append(held_back(model, job))
    return seen


def sharded_refusals():
    model, fsdp = sharded("fsdp"), LAYOUTS["fsdp"]
    rootless = fresh(Stack)
    fully_shard(rootless.blocks[0], mesh=mesh_of(4))
    seen = {
        **{axis: refusal(attach, model, {"parallel": {axis: 2}}) for axis in ("tp", "pp")},
        "cp": refusal(attach, model, {"parallel": {"cp": 2}}),
        "ep": refusal(
            attach,
            model,
            {
                "workload": {"model": "mixtral-8x7b"},
                "parallel.ep": 2,
                "cluster.nodes.0.gpu": "h100",
            },
        ),
        "unsharded": refusal(attach, model),
        "shard": refusal(attach, model, LAYOUTS["hsdp"]),
        "batches": refusal(
            attach, sharded("hsdp"), LAYOUTS["hsdp"] | {"parallel.batches": ["2x8", "2x4"]}
        ),
        "root": refusal(attach, rootless, fsdp),
        "one rank": refusal(attach, fresh(Stack) if RANK == 2 else model, fsdp),
        "no optimizer": refusal(attach, fresh(Stack), {"strategy.kind": "local-sgd"}),
        "island": refusal(
            attach,
            model,
            fsdp | {"strategy": {"kind": "local-sgd", "island": 2}},
            optimizer=sgd(model),
        ),
    }
    untouched = sharded("fsdp")
    for one in model, untouched:
        train(one, range(2))
    with attach(model, fsdp):
        seen["twice"] = refusal(attach, model, fsdp)
    return seen | {"gap": gap(model, untouched)}


def compiled():
    """aot_eager traces both passes as inductor does, and needs no C++ compiler."""

    def compile_blocks(model):
        for block in model.blocks:
            block.compile(backend="aot_eager")
        return model

    seen = {}
    for name, build, changes in (
        ("ddp", lambda: torch.compile(DDP(fresh(Stack)), backend="aot_eager"), {}),
        ("fsdp", lambda: compile_blocks(sharded("fsdp")), LAYOUTS["fsdp"]),
    ):
        ours, theirs = build(), DDP(fresh(Stack))
        with gradtwin.capture(ours, f"compiled-{name}.yaml") as captured:
            train(ours, range(3))
        with attach(ours, changes) as job:
            train(ours, range(3, 6))
            steps = job.steps
        train(theirs, range(3))
        train(theirs, range(3, 6))
        seen[name] = {"gap": gap(ours, theirs), "steps": steps, "passes": captured.passes}
    return seen


def traced():
    model = sharded("fsdp")
    train(model, range(1))
    with torch.profiler.profile(record_shapes=True) as profiler:
        train(model, range(3))
    if RANK == 0:
        profiler.export_chrome_trace("fsdp-trace.json")
    return [list(parameter.shape) for parameter in model.parameters()]
