"""A job of whole replicas, which reduces their gradients in buckets as they become ready."""

import functools
from typing import Any

import torch

from . import _state
from ._buckets import Buckets
from ._job import Request
from ._reducing import ReducingJob
from ._replicas import check_replicas

_CHECKED_EVERY = 100  # steps


class GradientJob(ReducingJob):
    _cure = "Every rank must step its optimiser alike, or skip the step together."

    def __init__(self, parameters: list[torch.Tensor], request: Request) -> None:
        self._buckets: Buckets | None = None
        self._held: list[tuple[list[int], torch.Tensor]] = []
        self._arrivals: dict[int, None] = {}
        self._witness: torch.Tensor | None = None
        super().__init__(parameters, request)
        self._arrival_hooks = [
            parameter.register_post_accumulate_grad_hook(functools.partial(self._arrived, index))
            for index, parameter in enumerate(parameters)
        ]
        self._hooks += self._arrival_hooks

    def _arrived(self, index: int, parameter: torch.Tensor) -> None:
        self._arrivals[index] = None

    def _lay_out(self, order: list[int]) -> Buckets:
        self._buckets = Buckets(
            self._bridge,
            self._streams,
            self._network,
            self._parameters,
            order,
            in_place=not self._commits,
        )
        return self._buckets

    def _begin(self) -> None:
        super()._begin()
        self._weight: float = self._turn().weight
        if self._is_check_due():
            self._check_replicas()

    def _is_check_due(self) -> bool:
        return self.steps % _CHECKED_EVERY == _CHECKED_EVERY - 1

    def _check_replicas(self) -> None:
        when = f"after {self.steps} steps"
        with self._waiting():
            check_replicas(self._parameters, self._network.members, when, self._cure)

    def _check_result(self) -> None:
        self._check_replicas()

    def _conclude(self) -> None:
        self._await_closing()

    def _note_gradient(self) -> None:
        """The first to arrive is the witness, so that it is seen before any other is reduced."""
        if self._witness is None:
            self._witness = self._parameters[(self._order() or [*self._arrivals])[0]]
            self._hooks.append(self._witness.register_hook(self._updates.look_at_gradient))
        self._updates.reduced(self._witness)

    def _add(self, tensors: list[int], buffer: torch.Tensor) -> None:
        if not self._buckets:
            self._held.append((tensors, buffer))
            return
        self._buckets.add(tensors, buffer)
        if self._bridge.facts["overlap"]:
            self._buckets.start_ready(self._weight)

    def _agree_on_order(self) -> Buckets:
        """The first member's order of arrival holds for all, as in DDP."""
        order = [*self._arrivals]
        order += [i for i in range(len(self._parameters)) if i not in self._arrivals]
        return self._lay_out(self._network.members.broadcast_value(order, 0))

    def _finish(self) -> None:
        buckets = self._buckets or self._agree_on_order()
        while self._held:
            buckets.add(*self._held.pop())
        buckets.start_ready(self._weight)
        buckets.finish()
        buckets.hand_back()
        self._end_reduction()

    @property
    def copied_values(self) -> int:
        return self._buckets.copied_values if self._buckets else 0

    def _order(self) -> list[int] | None:
        return list(self._buckets.order) if self._buckets else None

    def _fields_to_load(self, state: dict[str, Any]) -> _state.Fields:
        if order := state["order"] or self._order():
            self._lay_out(order)
        return super()._fields_to_load(state) if state["order"] else {}
