"""One copy of a user's model with its optimiser, which any number of virtual replicas share."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from ._errors import InputError
from ._updates import flat, norm_of

_CLIP_EPSILON = 1e-6  # as in clip_grad_norm_


class ModelCopy:
    """`built` is what the user's `build` returned. Flat arrays follow the order of `lay_out`."""

    def __init__(self, built: Any) -> None:
        kinds = torch.nn.Module, torch.optim.Optimizer
        is_tuple = isinstance(built, tuple | list) and len(built) in (2, 3)
        if not is_tuple or not all(map(isinstance, built, kinds)):
            raise InputError(
                "build() must return a model and its optimiser, and may add a scheduler"
            )
        self.model: torch.nn.Module = built[0]
        self._optimizer, self._scheduler = built[1], built[2] if len(built) == 3 else None
        self.parameters = [p for p in self.model.parameters() if p.requires_grad]
        self._steps = 0  # of the scheduler
        self._check()
        self.device = self.parameters[0].device
        self.model.zero_grad()

    def _check(self) -> None:
        stepped = {id(p) for group in self._optimizer.param_groups for p in group["params"]}
        if stepped.isdisjoint(map(id, self.parameters)):
            raise InputError(
                "the optimiser of build() has none of its model's trainable parameters"
            )
        if isinstance(self.model, DistributedDataParallel) or any(
            hasattr(p, "device_mesh") for p in self.parameters
        ):
            raise InputError("build() must return the model without DDP or FSDP")
        if len({p.device for p in self.parameters}) != 1:
            raise InputError("the trainable parameters must be on one device")
        if any(p.is_complex() or p.numel() == 0 for p in self.parameters):
            raise InputError("gradtwin cannot reduce complex or empty parameters")
        if isinstance(self._scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
            raise InputError("a Training's scheduler must follow the steps, not a metric")

    def lay_out(self, order: list[int]) -> None:
        self._ordered = [self.parameters[index] for index in order]
        self._starts = [0, *itertools.accumulate(p.numel() for p in self._ordered)]
        self.values = self._starts[-1]

    def _parts(self, array: torch.Tensor, offset: int = 0) -> Iterator[tuple[Any, slice, Any]]:
        """Each parameter in a range of a flat array, with its values there and their place."""
        for p, start in zip(self._ordered, self._starts, strict=False):
            first, end = max(start, offset), min(start + p.numel(), offset + len(array))
            if first < end:
                yield p, slice(first - start, end - start), array[first - offset : end - offset]

    def read_weights(self, offset: int, array: torch.Tensor) -> None:
        for p, own, place in self._parts(array, offset):
            place.copy_(flat(p)[own])

    def write_weights(self, offset: int, array: torch.Tensor) -> None:
        for p, own, place in self._parts(array, offset):
            flat(p)[own].copy_(place)

    @contextlib.contextmanager
    def keeping_buffers(self) -> Iterator[None]:
        """As under DDP, only the first rank's passes move statistics such as BatchNorm's."""
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]
        yield
        for buffer, before in buffers:
            if buffer.shape == before.shape:
                buffer.detach().copy_(before)

    def move_gradient(self, array: torch.Tensor, weight: float) -> None:
        for p, _, place in self._parts(array):
            if p.grad is None:
                place.zero_()
            elif p.grad.is_sparse:
                raise InputError("gradtwin cannot reduce sparse gradients; use sparse=False")
            else:
                place.copy_(flat(p.grad))
            p.grad = None
        if weight != 1:
            array.mul_(weight)

    def take_gradient(self, array: torch.Tensor, scale: float) -> None:
        if scale != 1:
            array.mul_(scale)
        for p, _, place in self._parts(array):
            p.grad = place.to(p).as_strided(p.shape, p.stride())

    def _schedule_to(self, step: int) -> None:
        """After a skipped step too, and an island that returns catches up."""
        while self._scheduler and self._steps < step:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
                self._scheduler.step()
            self._steps += 1

    def update(self, step: int, clip: float | None) -> float:
        """Uses the gradient up. Gives the share that clipping left, or 0 if it is not finite."""
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        if clip:
            norm = float(torch.nn.utils.clip_grad_norm_(self.parameters, clip))
        else:
            norm = float(norm_of(gradients, self.device))
        self._schedule_to(step)
        if math.isfinite(norm):
            self._optimizer.step()
        self._schedule_to(step + 1)
        for p in self.parameters:
            p.grad = None
        return min(1, (clip or math.inf) / (norm + _CLIP_EPSILON)) if math.isfinite(norm) else 0
