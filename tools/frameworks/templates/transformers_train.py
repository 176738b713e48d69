"""Trains model.py's model with trainer.json's settings, as gradtwin simulated it."""

import json
from pathlib import Path
from typing import Any

import model as recipe
import torch
import transformers

# The predicted memory rests on this.
OPTIMIZER_IN_BACKWARD = False


def type_of_weights() -> Any:
    """Under autocast those that train are float32, which PEFT sees to for its adapters."""
    narrow = recipe.LORA or not recipe.MASTER_WEIGHTS
    return getattr(torch, recipe.PRECISION if narrow else "float32")


def update_in_backward(trainer: Any) -> None:
    """An optimiser skips weights without a gradient, so each call updates just one."""
    optimizer = trainer.create_optimizer()
    step = optimizer.step

    def update(weight: Any) -> None:
        step()
        weight.grad = None

    for group in optimizer.param_groups:
        for weight in group["params"]:
            weight.register_post_accumulate_grad_hook(update)


def training_arguments(checkpoints: Path, steps: int | None) -> Any:
    settings = json.loads((recipe.HERE / "trainer.json").read_text())
    settings["max_steps"] = steps or settings["max_steps"]
    settings["use_cpu"] = not torch.cuda.is_available()
    return transformers.TrainingArguments(checkpoints, **settings)


def samples_for(model: Any, training: Any, weights: str, data: Path | None) -> Any:
    each_step = training.train_batch_size * training.gradient_accumulation_steps
    count = training.max_steps * each_step * training.world_size
    return recipe.Samples(weights, data, model.config.get_text_config().vocab_size, count)


def main() -> None:
    parser = recipe.command_line()
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    training = training_arguments(arguments.checkpoints, arguments.steps)
    model = recipe.build(arguments.model, type_of_weights())
    samples = samples_for(model, training, arguments.model, arguments.data)
    trainer = transformers.Trainer(model, training, train_dataset=samples)
    # Otherwise DDP keeps a second copy of the gradients.
    trainer.accelerator.ddp_handler.gradient_as_bucket_view = True
    if OPTIMIZER_IN_BACKWARD:
        update_in_backward(trainer)
    trainer.train(resume_from_checkpoint=any(arguments.checkpoints.glob("checkpoint-*")))
    trainer.save_model()


if __name__ == "__main__":
    main()
