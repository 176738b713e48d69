"""What each rank sees with accelerate, and with transformers' Trainer."""

import copy
from pathlib import Path
from types import SimpleNamespace

import gradtwin
import torch
import torch.distributed as dist
from live_cases import HALVING
from models import RANKS, Stack, attach, digest, fresh, gap, loss_of, mesh_of, refusal, sgd, train
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel as DDP


def accelerated():
    import accelerate

    accelerator, model = accelerate.Accelerator(cpu=True), fresh(Stack)
    model, optimizer = accelerator.prepare(model, sgd(model))
    with attach(model, optimizer=optimizer) as job:
        for step in range(3):
            optimizer.zero_grad()
            accelerator.backward(loss_of(model, step))
            optimizer.step()
        steps = job.steps
    theirs = DDP(fresh(Stack))
    train(theirs, range(3))
    return {"gap": gap(model, theirs), "steps": steps}


def callback():
    import transformers
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    tokens = torch.randint(32, (64, 8), generator=torch.Generator().manual_seed(0))
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(vocab_size=32, num_attention_heads=2, **sizes)

    def trained(folder, changes, resume=None, sharded=False, **more):
        arguments = transformers.TrainingArguments(
            folder,
            use_cpu=True,
            max_steps=6,
            save_steps=3,
            save_strategy="no" if sharded else "steps",
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            learning_rate=0.01,
            disable_tqdm=True,
            **({"report_to": []} | more),
        )
        model = fresh(lambda: transformers.LlamaForCausalLM(copy.deepcopy(config)))
        for part in (*model.model.layers, model) if sharded else ():
            fully_shard(part, mesh=mesh_of(RANKS))
        if sharded:  # as from_pretrained marks it; accelerate has no FSDP on a CPU
            model._is_distributed_loading_by_transformers = True
            model.config.distributed_config = SimpleNamespace(dp_replicate_size=1)
        data = [{"input_ids": row, "labels": row} for row in tokens]
        trainer = transformers.Trainer(model, arguments, train_dataset=data)
        if changes is not None:
            job = {"cluster.nodes.0.count": RANKS, "workload.batch": 2, "strategy.accumulate": 2}
            trainer.add_callback(
                gradtwin.TrainerCallback(
                    trainer, "job.yaml", job | changes, output=f"{folder}-results"
                )
            )
        trainer.train(resume_from_checkpoint=resume)
        return model

    seen = {"gap": gap(trained("hf-none", {}), trained("hf-plain", None))}
    fsdp = {"strategy.kind": "sharded", "strategy.stage": 3, "strategy.reduce": "step"}
    if torch.__version__ >= "2.9":
        seen["sharded gap"] = gap(
            trained("hf-fsdp", fsdp, sharded=True), trained("hf-plain", None, sharded=True)
        )
    topk = {"compressor": {"kind": "topk", "keep": "10%"}}
    diloco = {"strategy.kind": "local-sgd", "strategy.local_steps": 2}
    for name, changes in ("topk", topk), ("diloco", diloco):
        ways = None, f"hf-{name}/checkpoint-3"
        seen[name] = [digest(trained(f"hf-{name}", changes, resume)) for resume in ways]
    trained("hf-board", HALVING, report_to=["tensorboard"], logging_steps=1)
    dist.barrier()
    (events,) = Path("hf-board").rglob("events.out.tfevents.*")
    board = EventAccumulator(str(events)).Reload()
    seen["board"] = {
        tag: [event.value for event in board.Scalars(tag)] for tag in board.Tags()["scalars"]
    }
    seen["batches"] = refusal(trained, "hf-none", {"parallel.batches": [2, 1]})
    return seen | {"batch": refusal(trained, "hf-none", {"workload.batch": 4})}
