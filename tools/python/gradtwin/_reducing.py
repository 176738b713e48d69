"""A job that reduces gradients. Its steps are the optimiser's, however many reductions each has."""

import threading

import torch

from ._errors import Error
from ._job import Job, Request
from ._updates import Updates

_WATCH_S = 1.0


class ReducingJob(Job):
    """A step ends with its last reduction. Which that is shows only afterwards, so each step is
    expected to have as many as the longest before it, and the count is put right at the update."""

    def __init__(self, parameters: list[torch.Tensor], request: Request) -> None:
        super().__init__(parameters, request)
        keeps_memory = self._bridge.facts["keeps_memory"]
        self._updates = Updates(parameters, self._streams, self._close_step, keeps_memory)
        self._updates.expects_optimizer = bool(request.scaler)
        self._hooks.append(self._updates.hook)
        self._is_open = False  # the bridge has begun a step
        self._reductions = self._ends = 0  # since the last update
        self._expected_reductions = 1
        self._all_begun = self._all_ended = 0
        self._stop_watching = threading.Event()
        threading.Thread(target=self._watch, name="gradtwin watch", daemon=True).start()

    def _open_step(self) -> None:
        self._take_back()
        self._begin()
        self._streams.call("keep")
        self._is_open = True

    def _take_back(self) -> None:
        """What was not applied of the last step's gradient must not be sent later."""
        if (share := self._updates.take_share()) is not None:
            self._streams.call("take_back", share)

    def _begin_reduction(self) -> None:
        self._all_begun += 1
        self._updates.look_at_gradient()
        if self._updates.is_applied or self._updates.is_dropped:
            self._close_step()
        if not self._is_open:
            self._open_step()
            self._check_same_step_once(self.steps)

    def _end_reduction(self, may_end_step: bool = True) -> None:
        self._all_ended += 1
        self._reductions += 1
        if may_end_step and self._reductions >= self._expected_reductions:
            self._end_step()

    def _end_step(self) -> None:
        self._end()
        self._is_open = False
        self._ends += 1

    def _close_step(self) -> None:
        """The gradient has been applied or dropped."""
        if self._reductions == 0:
            return
        if self._is_open:
            self._end_step()
        if self._ends > 1:
            steps = self.steps - self._ends + 1
            self._bridge.call("set_steps", steps)
            self._records = [record for record in self._records if record[1] < steps]
        facts = self._bridge.facts
        planned = facts["accumulate"] if facts["reduces_each_pass"] else 1
        if self._reductions != planned and self._reductions >= self._expected_reductions:
            advice = "Set strategy.reduce" if facts["zero"] else "Accumulate under no_sync, and set"
            self._warn(
                f"Reductions in a step: {self._reductions} in the job and {planned} in the "
                f"scenario. {advice}{' and' if facts['zero'] else ''} strategy.accumulate to match."
            )
        self._expected_reductions = max(self._expected_reductions, self._reductions)
        self._reductions = self._ends = 0

    def _settle(self) -> None:
        if self._updates.is_applied or self._updates.is_dropped:
            self._take_back()

    def _forget_step(self) -> None:
        self._updates.forget()
        self._is_open, self._reductions, self._ends = False, 0, 0

    def _watch(self) -> None:
        """Tells the ranks that have closed the job of a reduction that does not end."""
        seen = 0
        while not self._stop_watching.wait(_WATCH_S):
            if self._all_ended < self._all_begun == seen:
                self._network.post("waiting", f"{self._rank} {seen}")
            seen = self._all_begun

    def _await_closing(self) -> None:
        """Raises if another rank waits in a reduction that this one will never make."""

        def waits_in_vain() -> bool:
            return int((self._network.read("waiting") or "0 0").split()[1]) > self._all_begun

        self._stop_watching.set()
        if self._network.all_arrive("closing", unless=waits_in_vain):
            if self._is_open and self._reductions:
                self._end_step()
            return
        rank = (self._network.read("waiting") or "").split()[0]
        self._network.close()
        raise Error(
            f"rank {self._rank} is closing the job after {self._all_begun} reductions, and rank "
            f"{rank} waits in another. Every rank must make every backward pass; to pass over a "
            "bad batch, make it all the same and skip the optimiser's step on all ranks"
        )
