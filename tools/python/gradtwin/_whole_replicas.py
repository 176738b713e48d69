"""Data parallelism without DDP, whose own collectives would wait for a rank that is not there."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ._carried import Buffers, Carried
from ._elastic import ElasticJob
from ._errors import Disconnected, Error, InputError
from ._gradients import GradientJob
from ._job import Request
from ._replicas import check_replicas
from ._updates import after_backward, flat
from ._view import Motion

_CHECKED_AFTER_JOINING = 3  # steps, by when a counter of the joiner's own would have shown


class ReplicaJob(ElasticJob, GradientJob):
    """Each backward pass ends in a commit. The gradients are reduced in copies, so if a worker is
    lost the rest reduce theirs again, and the loop sees only a longer pass."""

    _cure = (
        "Every rank must step its optimiser alike, and `state` must list all that changes from "
        "step to step, such as a counter that sets the learning rate."
    )

    def __init__(self, model: torch.nn.Module, others: Sequence[Any], request: Request) -> None:
        self._reduces = True
        self._ready: dict[int, None] = {}  # the gradients of this pass
        self._is_launched = False  # a reduction, which is neither committed nor dropped
        self._failure: Disconnected | None = None  # of that, during the pass
        self._has_order = False  # that all members are known to share
        self._is_warm = False  # it has taken a whole step, and so knows the passes of one
        self._checked_step = -1
        super().__init__([p for p in model.parameters() if p.requires_grad], request)
        self._stop_watching.set()
        self._enter(model, Carried(model, [*others, *filter(None, [request.scaler])]))
        self._start_alike()

    def _check_input(self) -> None:
        if self._bridge.facts["zero"] or self._bridge.facts["outer"]:
            raise self._mismatch(
                "a plain model takes an all-reduce strategy or, with attach, local-sgd; for a "
                "sharded one, apply fully_shard and use attach"
            )

    def _start_alike(self) -> None:
        def copy() -> None:
            members = self._network.members
            state = members.broadcast_value(self._carried.state(), 0)
            if members.member != 0:
                self._carried.load(state)

        self._among_members(copy)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Backward passes in the block only accumulate, as in DDP's."""
        before, self._reduces = self._reduces, False
        try:
            yield
        finally:
            self._reduces = before

    # A backward pass

    def _arrived(self, index: int, parameter: torch.Tensor) -> None:
        if not self._reduces or self._is_over:
            return
        if not self._ready:
            self._begin_pass()
        if index in self._ready:
            raise Error("a gradient was ready twice; use checkpoint(use_reentrant=False)")
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
        if parameter.grad.is_sparse:
            raise InputError("gradtwin cannot reduce sparse gradients; use sparse=False")
        super()._arrived(index, parameter)
        self._ready[index] = None
        if self._is_launched and not self._failure:
            try:
                self._add([index], flat(parameter.grad))
            except Disconnected as failure:
                self._failure = failure

    def _await_end_of_pass(self) -> None:
        after_backward(self._end_pass)

    def _begin_pass(self) -> None:
        self._check_going_on()
        self._carried.find_schedulers()
        self._updates.look_at_gradient()
        if self._updates.is_applied or self._updates.is_dropped:
            self._close_step()
        if self._reductions == 0:
            self._team.heartbeat.note_step()
            self._take_back()
            self._follow_loss_scale()
        self._await_end_of_pass()
        if self._is_in and self._has_order and not self._network.epoch.is_over:
            self._launch()

    def _launch(self) -> None:
        self._bridge.call("begin")
        self._weight = self._turn().weight
        self._streams.call("keep")
        self._is_launched = True

    def _reduce(self) -> None:
        if self._failure:
            raise self._failure
        if not self._is_launched:
            if not self._has_order:
                self._agree_on_order()
            self._launch()
            for index in self._ready:
                self._add([index], flat(self._parameters[index].grad))
        assert self._buckets
        self._buckets.start_ready(self._weight)
        self._buckets.finish()
        if self._is_check_due() or self.steps == self._checked_step:
            self._check_replicas()

    def _end_pass(self) -> None:
        for index, parameter in enumerate(self._parameters):
            if index not in self._ready:
                self._arrived(index, parameter)
        ends_step = self._reductions + 1 >= self._expected_reductions
        kind = Motion.COMMIT_AND_ADMIT if ends_step else Motion.COMMIT
        try:
            is_committed = self._is_in and self._transact(self._reduce, kind, int(ends_step))
        finally:
            self._ready.clear()
        if is_committed:
            assert self._buckets
            self._is_launched, self._has_order, self._is_open = False, True, not ends_step
            self._buckets.hand_back()
            self._ends += ends_step
            if ends_step:
                self._after_round()
        elif ends_step and self._is_warm:
            self._stand_by()
        self._reductions += 1
        self._note_gradient()

    def _end_step(self) -> None:
        """The step has had fewer reductions than expected."""
        self._is_open = False
        if self._is_in and self._transact(lambda: None, Motion.COMMIT, 1):
            self._ends += 1

    def _close_step(self) -> None:
        self._is_warm |= self._reductions > 0
        super()._close_step()

    def _take_back(self) -> None:
        if self._is_in:
            super()._take_back()
        else:
            self._updates.take_share()

    def _abandon(self) -> None:
        if self._is_launched:
            assert self._buckets
            self._streams.drain()
            self._network.drain()
            self._buckets.reset()
            self._streams.call("take_back", 0)
        self._is_launched, self._failure = False, None

    # Joining

    def _lay_out_again(self) -> None:
        if order := self._order():
            self._lay_out(order)

    def _gift(self, is_new: bool) -> Any:
        """With the mean gradient, which the joiner's loop applies as the members' do."""
        in_step = not self._team.is_finished
        gradients = [p.grad for p in self._parameters] if in_step else None
        order = self._order() if self._has_order else None
        return self._carried.state(), gradients, order, self._expected_reductions

    def _take_gift(self, gift: Any) -> None:
        state, gradients, order, self._expected_reductions = gift
        self._carried.load(state)
        for index, parameter in enumerate(self._parameters):
            if gradients is None:
                parameter.grad = None
            else:
                parameter.grad = torch.empty_like(parameter).copy_(gradients[index])
        if order and not self._is_over:
            self._lay_out(order)
        self._has_order, self._is_open, self._ends = bool(order), False, 0

    def _synchronise(self, view: Any, joins: bool) -> None:
        super()._synchronise(view, joins)
        self._checked_step = self.steps + _CHECKED_AFTER_JOINING

    def _settle_reunion(self) -> None:
        members, buffers = self._network.members, Buffers(self._model)
        check_replicas(self._parameters, members, f"after {self.steps} steps", self._cure)
        buffers.load_state_dict(members.broadcast_value(buffers.state_dict(), 0))

    def _conclude(self) -> None:
        if not self._is_over:
            self._close_step()

    # Saving

    def _carried_to_save(self) -> Any:
        """After a stop, no worker knows who else can save."""
        return super()._carried_to_save() if self.leads or self._ending else None

    def _fields_to_load(self, state: dict[str, Any]) -> dict[str, torch.Tensor]:
        self._has_order |= bool(state["order"])
        return super()._fields_to_load(state)
