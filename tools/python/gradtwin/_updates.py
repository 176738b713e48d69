"""Watches what a training loop does with a reduced gradient. It may apply it, clip it first, throw
it away, or add another micro-batch's to it."""

import math
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ._streams import Streams


def local(tensor: torch.Tensor) -> torch.Tensor:
    """The rank's own part of a DTensor, or else all of the tensor."""
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def flat(tensor: torch.Tensor) -> torch.Tensor:
    """A view of its values in the order that they lie in memory."""
    return tensor.detach().as_strided([tensor.numel()], [1])


def after_backward(callback: Callable[[], None]) -> None:
    """Queues it to run when the backward pass under way has ended."""
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def norm_of(tensors: list[torch.Tensor], device: torch.device) -> torch.Tensor:
    if not tensors:
        return torch.zeros((), device=device)
    return torch.stack(torch._foreach_norm(tensors, dtype=torch.float32)).norm()


class Updates:
    """`on_update` is called before an optimiser of these parameters steps, once for each gradient.
    Norms are taken only if it `measures`."""

    def __init__(
        self,
        parameters: list[torch.Tensor],
        streams: Streams,
        on_update: Callable[[], None],
        measures: bool,
    ) -> None:
        self.expects_optimizer = False
        self._parameters, self._streams = parameters, streams
        self._on_update, self._measures = on_update, measures
        self._is_ours: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()
        self._norms: list[Callable[[], float]] = []  # as reduced, and as applied
        self._stepped = True
        self._weights_mark = 0
        self._gradient_mark: tuple[torch.Tensor, weakref.ref[torch.Tensor], int] | None = None
        self._is_dropped = False
        self.hook = register_optimizer_step_pre_hook(torch.compiler.disable(self._before_step))

    def _norm(self) -> torch.Tensor:
        gradients = [local(p.grad) for p in self._parameters if p.grad is not None]
        return norm_of(gradients, self._parameters[0].device)

    def _version_of_weights(self) -> int:
        return sum(parameter._version for parameter in self._parameters)

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def reduced(self, witness: torch.Tensor) -> None:
        """Call once the parameters hold the mean. The gradient of `witness` stands for all."""
        self._stepped = self._is_dropped = False
        self._weights_mark = self._version_of_weights()
        gradient = witness.grad
        self._gradient_mark = (
            None if gradient is None else (witness, weakref.ref(gradient), gradient._version)
        )
        self._norms = [self._streams.read_later(self._norm())] if self._measures else []

    def look_at_gradient(self, *_: object) -> None:
        """Call before another backward pass adds to the witness's gradient."""
        self._is_dropped, self._gradient_mark = self.is_dropped, None

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def _before_step(self, optimizer: Any, *_: object) -> None:
        if optimizer not in self._is_ours:
            own = set(map(id, self._parameters))
            stepped = (p for group in optimizer.param_groups for p in group["params"])
            self._is_ours[optimizer] = not own.isdisjoint(map(id, stepped))
        if self._stepped or not self._is_ours[optimizer]:
            return
        self._stepped = self.expects_optimizer = True
        if self._norms:  # a fused optimiser is told by its scaler to do nothing
            norm, overflowed = self._norm(), getattr(optimizer, "found_inf", None)
            applied = norm if overflowed is None else norm * (overflowed.sum() == 0)
            self._norms.append(self._streams.read_later(applied))
        self._on_update()

    @property
    def is_applied(self) -> bool:
        return self._stepped or self._version_of_weights() != self._weights_mark

    @property
    def is_dropped(self) -> bool:
        """Whether the gradient has been zeroed or replaced."""
        if not self._gradient_mark:
            return self._is_dropped
        witness, gradient, version = self._gradient_mark
        kept = witness.grad
        return kept is None or kept._version != version or kept is not gradient()

    def take_share(self) -> float | None:
        """Of the gradient, that was applied; None if that has been asked before. An update through
        `.data` cannot be seen, so only a loop with an optimiser is taken to have skipped a step."""
        norms = [read() for read in self._norms]
        self._norms = []
        if not norms:
            return None
        skipped = self.expects_optimizer and not self.is_applied and self.is_dropped
        if skipped or not all(map(math.isfinite, norms)):
            return 0
        return norms[-1] / norms[0] if norms[0] else 1

    def end_step(self) -> None:
        """Nothing more will be done with the gradient."""
        self._is_dropped, self._gradient_mark = True, None

    def forget(self) -> None:
        self._norms, self._stepped = [], True
