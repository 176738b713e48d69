"""Trains a few layers of model.py's model, and writes what they take to measured.json.

Blocks are the embedding, each layer, and the head with the loss. Each has the seconds of its two
passes in a mean micro-batch, the bytes that its forward pass leaves, and the most that either pass
adds to what was there before the first.
"""

import itertools
import json
import os
import statistics
import time
from collections import Counter
from typing import Any

# The Trainer would take every GPU, or look for the other ranks of a launcher.
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
os.environ.pop("LOCAL_RANK", None)
os.environ["HF_HUB_OFFLINE"] = "1"

import model as recipe
import torch
import train
import transformers

LAYERS = 2
TP = 1
EP = 1
EXPERT_TP = 1
MICRO_BATCHES = 1
COMPILE = False
SECONDS = 10.0

ON_GPU = torch.cuda.is_available()
SIZING_STEPS, WARMING_STEPS, LEAST_STEPS = 2, 1, 5
MARK = "probe mark"

# What a stretch of time was spent on: the micro-batch, the pass and the block.
Part = tuple[int, str, int]


def divide(settings: dict[str, Any], names: str, parts: int, least: int = 1) -> dict[str, Any]:
    sizes = {name: settings[name] for name in names.split() if isinstance(settings.get(name), int)}
    return settings | {name: max(size // parts, min(size, least)) for name, size in sizes.items()}


def cut_config() -> None:
    """Keeps the first layers, and one rank's share of each width that the config can state."""
    config = transformers.AutoConfig.from_pretrained(recipe.HERE).get_text_config()
    settings, kind = config.to_dict(), type(config)
    for name, value in settings.items():
        if isinstance(value, list) and len(value) == config.num_hidden_layers:
            settings[name] = value[:LAYERS]
    layers = kind.attribute_map.get("num_hidden_layers", "num_hidden_layers")
    settings |= {layers: LAYERS} if layers in settings else {}
    if unlike := settings.get("per_layer_config"):
        settings["per_layer_config"] = {at: own for at, own in unlike.items() if int(at) < LAYERS}
    elif config.model_type.startswith("qwen2"):  # which heeds a width that it does not state
        settings.setdefault("head_dim", config.hidden_size // config.num_attention_heads)
    if not unlike and (width := settings.get("head_dim")):
        fewer = divide(settings, "num_attention_heads num_key_value_heads", TP)
        settings = fewer if kind.from_dict(dict(fewer)).head_dim == width else settings
    chosen = (settings.get("num_experts_per_tok") or 1) * (settings.get("n_group") or 1)
    settings = divide(settings, "num_experts num_local_experts n_routed_experts", EP, chosen)
    settings = divide(settings, "moe_intermediate_size", EXPERT_TP)
    settings = divide(settings, "intermediate_size vocab_size", TP) | {"pad_token_id": None}
    kind.from_dict(settings).to_json_file(recipe.HERE / "config.json", use_diff=False)


class Marks:
    """Cuts each step into parts where a block begins or ends. A GPU is never waited for."""

    def __init__(self, model: Any, layers: list[Any]) -> None:
        self.steps: list[list[tuple[Part, Any]]] = [[]]
        self.micro_batch, self.kind, self.block = 0, "idle", 0
        model.register_forward_pre_hook(lambda *_: self.begin("forward", 0))
        for layer in layers:
            layer.register_forward_pre_hook(lambda _, inputs: self.pass_on(inputs))
        layers[-1].register_forward_hook(lambda _, __, output: self.pass_on(output))
        model.register_forward_hook(lambda *_: self.begin("backward", self.block))

    def begin(self, kind: str, block: int) -> None:
        """Notes the end of the part before."""
        with torch.profiler.record_function(MARK):
            clock: Any = torch.cuda.Event(enable_timing=True) if ON_GPU else time.perf_counter()
        if ON_GPU:
            clock.record()
        self.steps[-1].append(((self.micro_batch, self.kind, self.block), clock))
        self.kind, self.block = kind, block

    def pass_on(self, values: Any) -> None:
        if self.kind != "forward":  # the layer is being recomputed
            return
        hidden, block = values[0] if isinstance(values, tuple) else values, self.block
        if hidden.requires_grad:
            hidden.register_hook(lambda _: self.begin("backward", block))
        self.begin("forward", block + 1)

    def end_micro_batch(self, is_last: bool) -> None:
        self.begin("update" if is_last else "idle", 0)
        self.micro_batch = 0 if is_last else self.micro_batch + 1

    def seconds(self, step: int) -> dict[Part, float]:
        marks = [self.steps[step - 1][-1], *self.steps[step]]
        return {
            part: before.elapsed_time(after) / 1000 if ON_GPU else after - before
            for (_, before), (part, after) in itertools.pairwise(marks)
        }


class Stages(transformers.TrainerCallback):  # type: ignore[misc]
    """The first steps are for memory, since recording it takes time. The rest are timed."""

    def __init__(self, marks: Marks, recorder: Any) -> None:
        self.marks, self.recorder, self.start_s = marks, recorder, 0.0

    def on_step_end(self, _: Any, state: Any, control: Any, **__: Any) -> None:
        self.marks.begin("idle", 0)
        self.marks.steps.append([])
        timed = state.global_step - SIZING_STEPS - WARMING_STEPS
        if state.global_step == SIZING_STEPS:
            self.recorder.stop()
        if timed <= 0:
            self.start_s = time.monotonic()
        if timed >= LEAST_STEPS and time.monotonic() - self.start_s > SECONDS:
            control.should_training_stop = True


class MarkingTrainer(transformers.Trainer):  # type: ignore[misc]
    marks: Marks

    def training_step(self, *arguments: Any, **named: Any) -> Any:
        loss = super().training_step(*arguments, **named)
        self.marks.end_micro_batch(self.accelerator.sync_gradients)
        return loss


def bytes_of(model: Any) -> int:
    storages = [each.untyped_storage() for each in (*model.state_dict().values(), *model.buffers())]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def memory_of(marks: Marks, recorder: Any, weight_bytes: int) -> dict[Part, tuple[int, int]]:
    """The bytes in use at the end of each part of the last recorded step, and the most in it."""
    device = torch.autograd.DeviceType.CUDA if ON_GPU else torch.autograd.DeviceType.CPU
    levels, now, most = [], weight_bytes, 0
    for event in sorted(recorder.profiler.kineto_results.events(), key=lambda e: e.start_ns()):
        if event.name() == MARK:
            levels.append((now, most))
            most = now
        elif event.name() == "[memory]" and event.device_type() == device:
            now += event.nbytes()
            most = max(most, now)
    parts = [part for part, _ in marks.steps[SIZING_STEPS - 1]]
    return dict(zip(parts, levels[-len(parts) :], strict=True))


def mean_seconds(marks: Marks) -> tuple[Counter[Part], list[float]]:
    """Each part's mean over the middle half of the timed steps, and every step's whole time."""
    timed = range(SIZING_STEPS + WARMING_STEPS, len(marks.steps) - 1)
    steps = sorted(map(marks.seconds, timed), key=lambda step: sum(step.values()))
    middle = steps[len(steps) // 4 : len(steps) - len(steps) // 4]
    means: Any = Counter({part: statistics.fmean(s[part] for s in middle) for part in middle[0]})
    return means, [sum(step.values()) for step in steps]


def describe(marks: Marks, memory: dict[Part, tuple[int, int]]) -> dict[str, Any]:
    seconds, steps = mean_seconds(marks)
    later = range(1, 1 + max(micro_batch for micro_batch, _, _ in seconds))

    def later_s(kind: str, block: int) -> float:
        return sum(seconds[each, kind, block] for each in later) / max(len(later), 1)

    def mean_s(kind: str, block: int) -> float:
        """The first micro-batch has no gradients to add to."""
        return (
            seconds[0, kind, block] + (MICRO_BATCHES - 1) * later_s(kind, block)
        ) / MICRO_BATCHES

    blocks, before = [], memory[0, "idle", 0][0]
    for block in range(LAYERS + 2):
        after, most = memory[0, "forward", block]
        most = max(most, memory.get((0, "backward", block), (0, 0))[1])
        blocks.append(
            {f"{kind}_s": mean_s(kind, block) for kind in ("forward", "backward")}
            | {"kept_bytes": after - before, "added_bytes": most - before}
        )
        before = after
    return {
        "blocks": blocks,
        "update_s": seconds[0, "update", 0],
        "micro_batch_idle_s": later_s("idle", 0),
        "step_idle_s": seconds[0, "idle", 0] - later_s("idle", 0),
        "resting_bytes": memory[0, "idle", 0][0],
        "peak_bytes": max(most for _, most in memory.values()),
        "steps": len(steps),
        "step_s": sum(seconds.values()),
        "step_spread": (steps[-1 - len(steps) // 4] - steps[len(steps) // 4])
        / 2
        / statistics.median(steps),
    }


def main() -> None:
    cut_config()
    training = train.training_arguments(recipe.HERE / "checkpoints", None)
    with torch.device("cuda" if ON_GPU else "cpu"):
        model = recipe.build("", train.type_of_weights())
    layers = recipe.layers_of(model)
    if COMPILE:
        for layer in layers:
            layer.forward = torch.compile(layer.forward)
        if not recipe.CHUNKED_LOSS:
            inner = model.get_base_model() if recipe.LORA else model
            inner.loss_function = torch.compile(inner.loss_function)
    marks, weight_bytes = Marks(model, layers), bytes_of(model)
    recorder = torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    )
    samples = train.samples_for(model, training, "", None)
    trainer = MarkingTrainer(
        model, training, train_dataset=samples, callbacks=[Stages(marks, recorder)]
    )
    trainer.marks = marks
    recorder.start()
    trainer.train()
    if ON_GPU:
        torch.cuda.synchronize()
    measured = describe(marks, memory_of(marks, recorder, weight_bytes)) | {
        "device": torch.cuda.get_device_name()
        if ON_GPU
        else f"CPU, {torch.get_num_threads()} threads",
        "software": f"transformers {transformers.__version__} and PyTorch {torch.__version__}",
        "trained": sum(weight.numel() for weight in model.parameters() if weight.requires_grad),
    }
    (recipe.HERE / "measured.json").write_text(json.dumps(measured))


if __name__ == "__main__":
    main()
