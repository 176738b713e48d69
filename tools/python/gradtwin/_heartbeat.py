"""Gives signs of life, and listens for those of others, beside the training loop.

A rank beats in the store, whatever its loop is doing. One whose beat is late is pinged, and Gloo's
own thread answers that, so a call that keeps Python's lock for long is no silence either.
"""

import collections
import contextlib
import ctypes
import threading
import time
from ctypes import byref, c_double, c_int64

import torch.distributed as dist

from ._errors import Disconnected, Error, Stopped
from ._group import Group
from ._native import library
from ._network import Epoch, Network
from ._view import Motion, Phase, Register, Role, View, Voter

_ANSWERS_READY = 128
_PINGED_AFTER = 0.25  # of the deadline
_OUTSIDERS_DEADLINE_S = 60  # for the first member, whom they cannot ping
_CLOSING_S = 0.02  # between the ends of a dead process's connections


class Deadline(ctypes.Structure):
    _fields_ = [("fixed_s", c_double), ("step_s", c_double), ("silence_s", c_double)]

    @property
    def seconds(self) -> float:
        return float(library().gt_bridge_deadline(byref(self)))


class _Listening(ctypes.Structure):
    _fields_ = [("sign", c_int64), ("looked_s", c_double), ("silent_s", c_double)]


def report_break(register: Register, voter: Voter, epoch: Epoch) -> None:
    """Ends an epoch whose connections have failed, without the workers who closed theirs. A live
    one does that only once the epoch is over, so the first to report blames none wrongly."""
    lost = epoch.closed_tokens()
    if not lost and epoch.members and register.read().epoch == epoch.number:
        time.sleep(_CLOSING_S)
        lost = epoch.closed_tokens()
    mover = Voter(voter.run, epoch.number, voter.commits, voter.token)
    register.propose(mover, Motion.BREAK, lost=lost)
    epoch.abort()


class Heartbeat:
    """The rank is at `place` in a worker of `size` ranks. While its loop waits for the others, it
    sets `waiting_since`, and also `is_working` if that is for a step."""

    def __init__(
        self,
        store: dist.Store,
        voter: Voter,
        network: Network,
        place: int,
        size: int,
        deadline_s: float,
        timeout_s: float,
    ) -> None:
        self.deadline = Deadline(deadline_s)
        self.waiting_since: float | None = None
        self.is_working = False
        self.failure: Error | None = None
        self._register, self._voter, self._network = Register(store), voter, network
        self._place, self._size, self._timeout_s = place, size, timeout_s
        self._beats, self._stepped_at, self._seen_at = 0, 0.0, time.monotonic()
        self._listening: dict[tuple[int, int], _Listening] = {}
        self._broken: Epoch | None = None
        self._overdue: float | None = None  # the wait for which it has regrouped
        self._wake, self._is_stopped = threading.Event(), False
        self._threads: list[threading.Thread] = []
        self._start(self._run)

    def _start(self, *call: object) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        target, *arguments = call
        assert callable(target)
        self._threads.append(threading.Thread(None, target, "gradtwin", arguments, daemon=True))
        self._threads[-1].start()

    def note_step(self) -> None:
        now = self._seen_at = time.monotonic()
        if self._stepped_at:
            library().gt_bridge_learn(byref(self.deadline), c_double(now - self._stepped_at))
        self._stepped_at = now

    def answer_pings(self, epoch: Epoch, members: Group) -> None:
        """Those of the member before, whose closing is thus noticed at once."""

        def answer() -> None:
            with contextlib.suppress(Disconnected):
                ready = collections.deque(members.offer_answer() for _ in range(_ANSWERS_READY))
                while True:
                    members.await_taking(ready.popleft())
                    ready.append(members.offer_answer())
            self._broken = epoch
            self._wake.set()

        if members.size > 1:
            self._start(answer)

    def stop(self) -> None:
        """Stops beating and listening, and leaves the connections open."""
        self._is_stopped = True
        self._wake.set()

    def join(self) -> None:
        """Call once the connections are closed."""
        for thread in self._threads:
            thread.join(self.deadline.seconds)

    def _run(self) -> None:
        try:
            while not self._is_stopped:
                self._look()
                self._wake.wait(library().gt_bridge_heartbeat(byref(self.deadline)))
                self._wake.clear()
        except Error as failure:
            self.failure = failure
            if not self._is_stopped:
                self._network.epoch.abort()

    def _look(self) -> None:
        epoch, voter, since = self._network.epoch, self._voter, self.waiting_since
        view, now = self._register.read(), time.monotonic()
        # A loop that the others have waited for past the timeout is taken to hang.
        if since or view.epoch == epoch.number or now - self._seen_at < self._timeout_s:
            self._beats += 1
            self._register.put(f"beat/{voter.token}/{self._place}", str(self._beats))
        if self._is_stopped or view.phase == Phase.CLOSED:
            return
        if view.epoch != epoch.number:
            epoch.abort()
        elif self._broken is epoch:
            report_break(self._register, voter, epoch)
        elif self.is_working and any(view.seats[seat].finished for seat in view.taking_part):
            self._register.propose(voter, Motion.GO_ON)
            self._wake.set()
        seat = view.seat_of(voter.token)
        if seat is not None:
            self._listen(view, seat, epoch)
        if since and seat in view.taking_part and now - since > self._timeout_s:
            self._give_up(epoch, since, now)

    def _give_up(self, epoch: Epoch, since: float, now: float) -> None:
        if self._overdue != since:
            self._overdue = since
            report_break(self._register, self._voter, epoch)
        elif now - since > self._timeout_s + max(self._timeout_s, 5 * self.deadline.seconds):
            raise Stopped(
                f"the workers are alive, and have not all come or reached each other in "
                f"{now - since:.0f} s; if such a wait is normal, raise the timeout"
            )

    def _listened_for(self, view: View, seat: int) -> list[tuple[int, int]]:
        """Seats and places. Each member has the next, and the first also has those outside."""
        members = view.taking_part
        if seat not in members:
            return [(first, self._place) for first in members[:1]]
        after = members[(members.index(seat) + 1) % len(members)]
        successor = (seat, self._place + 1) if self._place + 1 < self._size else (after, 0)
        outsiders = view.having(Role.APPLICANT, Role.STANDBY) if seat == members[0] else []
        return [successor, *((outsider, self._place) for outsider in outsiders)]

    def _listen(self, view: View, own: int, epoch: Epoch) -> None:
        is_member, listening, lost = own in view.taking_part, {}, []
        deadline = self.deadline if is_member else Deadline(_OUTSIDERS_DEADLINE_S)
        for seat, place in self._listened_for(view, own):
            token, can_ping = view.seats[seat].token, is_member and seat in view.taking_part
            heard = listening[token, place] = self._listening.get((token, place), _Listening(-1))
            sign = int(self._register.look(f"beat/{token}/{place}") or 0)
            if can_ping and epoch.members:
                sign += epoch.members.answers(ask=heard.silent_s > _PINGED_AFTER * deadline.seconds)
            is_silent = library().gt_bridge_is_silent(
                byref(deadline), byref(heard), c_int64(sign), c_double(time.monotonic())
            )
            # A member's silence costs nothing until somebody waits, or its own worker does.
            if is_silent and (self.waiting_since or not can_ping or seat == own):
                lost.append(token)
        self._listening = listening
        if lost:
            self._register.propose(self._voter, Motion.EVICT, lost=lost)
            self._wake.set()
