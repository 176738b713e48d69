"""`attach` as a callback of transformers' Trainer."""

import contextlib
import os
import warnings
from pathlib import Path
from typing import Any

import torch.distributed.checkpoint as dcp
import transformers

from ._attach import Attachment, attach
from ._command import Changes, File
from ._errors import InputError
from ._live import OnDecision
from ._native import Bridge

_OPTIMIZER = "optimizer of rank "


class TrainerCallback(transformers.TrainerCallback):  # type: ignore[misc]
    """`trainer.add_callback(gradtwin.TrainerCallback(trainer, "tuned.yaml"))`

    It takes the trainer because callbacks are not shown DDP's wrapper. Its state goes in a folder
    `gradtwin` of each checkpoint. `job` is the attachment, once training has begun. Its
    metrics join the Trainer's own logs, and its policies see the loss one step late.
    """

    def __init__(
        self,
        trainer: Any,
        scenario: File,
        changes: Changes | None = None,
        *,
        output: File | None = None,
        on_decision: OnDecision | None = None,
    ) -> None:
        self.job: Attachment | None = None
        self._trainer, self._scenario, self._changes = trainer, scenario, changes
        self._output, self._on_decision = output, on_decision
        self._step_loss: Any = 0.0
        with contextlib.closing(Bridge(scenario, changes)) as bridge:
            facts = bridge.facts
        self._has_islands = facts["outer"] is not None
        if facts["unequal_batches"]:
            raise InputError(
                "the Trainer gives every rank one batch size, and parallel.batches differ; "
                "use attach in a loop of your own",
                os.fspath(scenario),
            )
        for argument, key, planned in (
            ("per_device_train_batch_size", "workload.batch", facts["batch"]),
            ("gradient_accumulation_steps", "strategy.accumulate", facts["accumulate"]),
        ):
            if (given := getattr(trainer.args, argument)) != planned:
                cause = f"the Trainer's {argument} is {given}, and {key} is {planned}"
                raise InputError(f"{cause}; make them equal", os.fspath(scenario))

        self._wrap(trainer)

    def _wrap(self, trainer: Any) -> None:
        """Callbacks are not shown each step's loss, and those that report get the logs first."""
        training_step, log = trainer.training_step, trainer.log

        def step_and_add_loss(*arguments: Any, **options: Any) -> Any:
            loss = training_step(*arguments, **options)  # this micro-batch's part of the step's
            self._step_loss = self._step_loss + loss
            return loss

        def log_with_metrics(logs: dict[str, float], *arguments: Any, **options: Any) -> None:
            own = self.job.metrics() if self.job and "loss" in logs else {}
            logs |= {f"gradtwin/{name}": own[name] for name in own if name not in ("step", "loss")}
            log(logs, *arguments, **options)

        trainer.training_step, trainer.log = step_and_add_loss, log_with_metrics

    def _state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"gradtwin": self.job}
        if self._has_islands:  # each has its own, and the Trainer saves only rank 0's
            key = f"{_OPTIMIZER}{self._trainer.args.process_index}"
            state[key] = (self._trainer.optimizer.state_dict(),)
        return state

    def _load_optimizer(self, folder: Path) -> None:
        """Islands past the saved ones take those in turn."""
        keys = dcp.FileSystemReader(folder).read_metadata().state_dict_metadata
        count = len({key.partition(".")[0] for key in keys if key.startswith(_OPTIMIZER)})
        key = f"{_OPTIMIZER}{self._trainer.args.process_index % count}"
        saved = {key: (self._trainer.optimizer.state_dict(),)}
        dcp.load(saved, checkpoint_id=folder, no_dist=True)
        self._trainer.optimizer.load_state_dict(saved[key][0])

    @staticmethod
    def _folder(args: Any, state: Any) -> Path:
        return Path(args.output_dir, f"checkpoint-{state.global_step}", "gradtwin")

    def _resume(self, args: Any, state: Any) -> None:
        named = args.resume_from_checkpoint
        folder = Path(named, "gradtwin") if isinstance(named, str) else self._folder(args, state)
        if not folder.is_dir():
            warnings.warn(
                f"{folder} does not exist, so error feedback and policies start afresh. For a "
                "checkpoint outside output_dir, set TrainingArguments.resume_from_checkpoint too.",
                stacklevel=2,
            )
            return
        assert self.job
        self.job.load(folder)
        if self._has_islands:
            self._load_optimizer(folder)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        trainer = self._trainer
        self.job = attach(
            trainer.model_wrapped,
            self._scenario,
            self._changes,
            optimizer=trainer.optimizer,
            output=self._output,
            scaler=trainer.accelerator.scaler,
            on_decision=self._on_decision,
        )
        if state.global_step > 0:
            self._resume(args, state)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        assert self.job
        self.job.report_loss(self._step_loss)
        self._step_loss = 0.0

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        dcp.save(self._state(), checkpoint_id=self._folder(args, state))

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.job:
            self.job.close()
