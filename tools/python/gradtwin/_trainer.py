"""A job of plain replicas that calls the step function itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ._carried import Stateful
from ._command import Changes, File
from ._errors import Error, InputError
from ._job import TIMEOUT, Request
from ._live import OnDecision
from ._whole_replicas import ReplicaJob

_MOST_PASSED_OVER = 100  # batches in a row


@dataclass(frozen=True)
class Turn:
    """One step of one rank: train on `batch` samples from `position` in data shard `shard`.

    Call `backward(loss)` once, with the mean loss, and then step the optimiser. An ordinary
    `loss.backward()` before that only accumulates. To pass over a bad batch, return without either,
    and the step is tried again on the next samples. A `probe` times a rank that is left out; its
    samples are thrown away, so it should log and save nothing.
    """

    step: int
    batch: int
    shard: int
    position: int
    probe: bool
    backward: Callable[[torch.Tensor], None] = field(repr=False)


class Trainer(ReplicaJob):
    """Runs a step function under any policy, `partial-allreduce` and `rebalance` included.

    `state` is what a returning rank needs besides the model: the optimiser, and whatever else
    changes from step to step. PyTorch's schedulers of that optimiser are found without being named.
    The other arguments are those of `attach`.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        state: Stateful | Sequence[Stateful],
        scenario: File,
        changes: Changes | None = None,
        *,
        group: dist.ProcessGroup | None = None,
        output: File | None = None,
        scaler: torch.amp.GradScaler | None = None,
        timeout: timedelta = TIMEOUT,
        store: dist.Store | None = None,
        on_decision: OnDecision | None = None,
    ) -> None:
        if isinstance(model, DistributedDataParallel):
            raise InputError("Trainer takes the place of DDP; give it the model itself")
        group = None if store else group or dist.group.WORLD
        if group is None and store is None:
            raise InputError("call torch.distributed.init_process_group first, or give store=")
        others = state if isinstance(state, Sequence) else [state]
        self._has_reduced = False
        super().__init__(
            model,
            others,
            Request(scenario, changes, group, output, scaler, timeout, store, on_decision),
        )
        self._reduces = False

    def _await_end_of_pass(self) -> None:
        """`_backward` sees it."""

    def _backward(self, loss: torch.Tensor) -> None:
        if self._has_reduced:
            raise Error("turn.backward was called twice; accumulate with loss.backward() first")
        self._reduces = self._has_reduced = True
        try:
            loss.backward()
            self._end_pass()
        finally:
            self._reduces = False

    def _take_turn(self, step: Callable[[Turn], object]) -> None:
        self._check_going_on()
        self._has_reduced = False
        for _ in range(_MOST_PASSED_OVER):
            turn = self.steps, self.batch, self.shard, self.position, self.left_out
            step(Turn(*turn, self._backward))
            if self._has_reduced:
                self._close_step()
                self._updates.end_step()
                self._take_back()
                return
            self.pass_over()
        raise Error("the step function must call turn.backward(loss)")

    def run(self, step: Callable[[Turn], object], until: int) -> None:
        """Calls `step` until the job has made `until` steps in all. Every rank calls this, and
        starts and ends it with the same model and state."""
        self._carried.find_schedulers(again=True)
        self._start_alike()
        if self._is_in:
            self._follow_policies()
            self._step_out_if_unwanted()
        self._bridge.call("set_clock")
        while self.steps < until and self._reunion is None:
            self._take_turn(step)
        if self._reunion is None:
            self._reunite(is_closing=False)
        self._take_reunion_again()
