"""What passes between a running job and its owner: the loss, the decisions and the metrics."""

import json
import logging
import math
import statistics
from collections.abc import Callable
from typing import Any

from ._errors import InputError
from ._native import NativeView

OnDecision = Callable[[dict[str, Any]], object]
_LOGGER = logging.getLogger("gradtwin")
_COUNTS = ("step", "batch")


class Live:
    def __init__(self, on_decision: OnDecision | None) -> None:
        self._on_decision = on_decision
        self._view: NativeView | None = None
        # Each gives one loss. A step without any keeps those of the last that had some.
        self._given: list[Callable[[], float]] = []
        self._ended: list[Callable[[], float]] = []
        self._is_reported = False
        self.needs_loss: str | None = None  # a policy's name

    def host_calls(self) -> dict[str, Callable[..., object]]:
        return {"read_loss": self._read_loss, "show": self._show, "decided": self._decided}

    def add_loss(self, read: Callable[[], float], counts: bool) -> None:
        self._is_reported = True
        self._given += [read] if counts else []

    def end_step(self) -> None:
        self._ended, self._given = self._given or self._ended, []

    def check_loss(self) -> None:
        """A loss that is reported after the backward pass counts for the next step, so the first
        step may go without."""
        if self.needs_loss and self._view and not self._is_reported:
            raise InputError(
                f"policy {self.needs_loss} needs the loss; call job.report_loss(loss) in each step"
            )

    def _read_loss(self, loss: Any) -> None:
        losses = [read() for read in self._ended]
        is_known = losses and all(map(math.isfinite, losses))
        loss[0] = statistics.fmean(losses) if is_known else math.nan

    def _show(self, view: Any) -> None:
        self._view = NativeView.from_buffer_copy(view.contents)

    def _decided(self, text: bytes, leads: bool) -> None:
        decision = json.loads(text)
        if leads:
            named = (key for key in ("rank", "keep", "bits", "batch") if key in decision)
            what = " ".join([decision["action"], *(f"{key}={decision[key]:.4g}" for key in named)])
            said = decision["step"], decision["policy"], what, decision["reason"]
            _LOGGER.info("step %d, %s: %s (%s)", *said)
        if self._on_decision:
            self._on_decision(decision)

    def metrics(self) -> dict[str, float]:
        view = self._view
        figures = {field[0]: getattr(view, field[0]) for field in view._fields_} if view else {}
        known = {name: value for name, value in figures.items() if not math.isnan(value)}
        return {name: int(value) if name in _COUNTS else value for name, value in known.items()}
