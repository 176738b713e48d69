"""Drives the membership protocol for one rank: takes a seat, connects each epoch, and commits."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from ._errors import Disconnected, Stopped
from ._heartbeat import Heartbeat, report_break
from ._network import Network
from ._view import Motion, Move, Phase, Register, Role, View, Voter

_FIRST_POLL_S, _LONGEST_POLL_S = 0.0005, 0.02
_LEAST_CONNECTING_S = 2.0  # once all have come; it doubles after each failure
_tokens_used: set[int] = set()  # by this process's jobs


class Team:
    """`abandon` drops the work under way, once its connections are closed. `synchronise` brings the
    members into line on new connections, and is told whether this rank joins them."""

    def __init__(
        self,
        store: dist.Store,
        token: int,
        place: int,
        size: int,
        network: Network,
        deadline_s: float,
        timeout: timedelta,
        abandon: Callable[[], None],
        synchronise: Callable[[View, bool], None],
    ) -> None:
        self._register, self._voter = Register(store), Voter(token=token)
        self._place, self._size, self._network = place, size, network
        self._abandon, self._synchronise = abandon, synchronise
        self._connecting_s = _LEAST_CONNECTING_S
        # A new connection to the store may wait seconds for a name lookup, so this one is kept.
        self._store_for_gloo = Register(store).store
        self._probes_sent = 0
        self._probes_read: dict[int, bytes] = {}
        self.heartbeat = Heartbeat(
            store, self._voter, network, place, size, deadline_s, timeout.total_seconds()
        )

    @property
    def view(self) -> View:
        return self._register.view

    @property
    def seat(self) -> int | None:
        return self.view.seat_of(self._voter.token)

    @property
    def move(self) -> Move:
        return self.view.next_move(self._voter)

    @property
    def takes_part(self) -> bool:
        """And has the state, as far as the last view shows."""
        return self.seat in self.view.taking_part and self.move != Move.JOIN

    @property
    def is_finished(self) -> bool:
        return self.seat is not None and bool(self.view.seats[self.seat].finished)

    def propose(self, kind: Motion, **terms: Any) -> None:
        self.adopt(self._register.propose(self._voter, kind, **terms))

    def adopt(self, view: View) -> None:
        """Takes a view that it, or the first rank of its island, has seen."""
        self._register.view = view
        if not self._voter.run and self.seat is not None:
            self._voter.run = view.run

    def read(self) -> View:
        if self.heartbeat.failure:
            raise self.heartbeat.failure
        return self._register.read()

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        self.heartbeat.waiting_since = time.monotonic()
        try:
            yield
        finally:
            self.heartbeat.waiting_since, self.heartbeat.is_working = None, False

    def _poll(self, is_done: Callable[[], bool]) -> None:
        pause_s = _FIRST_POLL_S
        while not is_done():
            time.sleep(pause_s)
            pause_s = min(1.2 * pause_s, _LONGEST_POLL_S)
            self.read()

    def raise_if_over(self) -> None:
        view = self.view
        if self.move == Move.END:
            raise Stopped("the job has ended without this worker")
        if self.move == Move.STOP:
            left = len(view.having(Role.MEMBER)) if view.run == self._voter.run else 0
            raise Stopped(
                f"too few workers are left: {left}, and the job needs {view.least} "
                "(membership.min_workers)"
            )

    # Coming in

    def found(self, seat: int, seats: int, least: int) -> None:
        """Waits for the job to start, with a seat, unless it is running already."""
        view = self.read()
        if view.phase == Phase.CLOSED and _tokens_used.isdisjoint(s.token for s in view.seats):
            raise Stopped("the job in this store has ended; give a new job a new store or prefix")
        _tokens_used.add(self._voter.token)

        def has_started() -> bool:
            if self.seat is None:
                self.propose(Motion.FOUND, seat=seat, seats=seats, least=least)
            return bool(self.view.phase != Phase.GATHERING)

        with self._waiting():
            self._poll(has_started)

    def await_call(self, seat: int, may_grow: Callable[[int], bool], is_finished: bool) -> None:
        """Applies for a seat, and waits until it is to join or to probe, or the job is over."""

        def is_called() -> bool:
            if self.move == Move.SIT:
                seats = self.view.seat_count
                is_full = not self.view.having(Role.EMPTY)
                self.propose(Motion.APPLY, seat=seat, seats=seats + (is_full and may_grow(seats)))
            if is_finished and self.seat is not None and not self.is_finished:
                self.propose(Motion.FINISH)
            return self.move not in (Move.SIT, Move.WAIT)

        self.read()
        with self._waiting():
            self._poll(is_called)

    def join(self) -> bool:
        self._voter.commits = self.view.commits
        with self._waiting():
            return self._connect(joins=True)

    def _connect(self, joins: bool) -> bool:
        view, seat = self.view, self.seat
        assert seat is not None
        self._network.epoch.abort()
        self._abandon()
        self._voter.epoch = view.epoch
        store = dist.PrefixStore(f"epoch {view.epoch}", self._store_for_gloo)
        tokens = [view.seats[s].token for s in view.taking_part for _ in range(self._size)]
        rank, patience = seat * self._size + self._place, timedelta(seconds=self._connecting_s)
        epoch = self._network.renew(view.epoch, store, rank, tokens, patience)
        # Gloo cannot be stopped while it connects, so it starts only once all have come.
        key = f"arrivals/{view.epoch}"
        self._register.add(key, 1)
        self._poll(
            lambda: self.view.epoch != view.epoch or self._register.add(key, 0) == len(tokens)
        )
        if self.view.epoch != view.epoch:
            return False
        began = time.monotonic()
        try:
            self._synchronise(view, joins)
        except Disconnected:
            report_break(self._register, self._voter, epoch)
            if time.monotonic() - began >= self._connecting_s:
                self._store_for_gloo = Register(self._register.store).store
            self._connecting_s *= 2
            return False
        self._connecting_s = _LEAST_CONNECTING_S
        return True

    def let_joiners_in(self) -> None:
        """Call straight after a commit, once the state has followed it."""
        if self.move == Move.CONNECT and self.view.having(Role.JOINING):
            with self._waiting():
                self._connect(joins=False)

    # Committing

    def _catch_up(self) -> bool:
        """Whether it still takes part, on connections that are not known to have failed."""
        if self._network.epoch.is_over or self.heartbeat.failure:
            self.read()
        while self.takes_part and self.move in (Move.CONNECT, Move.WAIT):
            if self.move == Move.CONNECT:
                self._connect(joins=False)
            else:
                self._poll(lambda: self.move != Move.WAIT or not self.takes_part)
        return self.move in (Move.WORK, Move.REUNITE)

    def transact(
        self, work: Callable[[], object], vote: Callable[[], object], kind: Motion
    ) -> bool | None:
        """Does the work among the members, again and again until it is committed. Gives whether it
        has heard all the votes, or None if the others have gone on without it."""
        with self._waiting():
            while self._catch_up():
                self.heartbeat.is_working, has_votes = self.move == Move.WORK, False
                try:
                    work()
                    self._voter.has_voted = True
                    vote()
                    has_votes = True
                    self.propose(kind)
                except Disconnected:
                    report_break(self._register, self._voter, self._network.epoch)
                finally:
                    is_committed = self._voter.has_voted and self.move == Move.TAKE_RESULT
                    self._voter.has_voted = False
                if is_committed:
                    self._voter.commits += 1
                    return has_votes
        return None

    def choose(self, chosen: Collection[int]) -> None:
        """Follows the policies, who want these workers."""
        view = self.view
        if any(seat not in chosen for seat in view.having(Role.MEMBER)) or any(
            seat in chosen for seat in view.having(Role.STANDBY)
        ):
            self.propose(Motion.CHOOSE, chosen=chosen)

    # Standing by

    def post_probe(self, compute_s: float) -> None:
        self._probes_sent += 1
        self._register.put(f"probe/{self._voter.token}", f"{self._probes_sent} {compute_s}")

    def read_probes(self, workers: int) -> list[float] | None:
        """As gt_bridge_vote takes them."""
        standbys = self.view.having(Role.STANDBY)
        probes_s = [float("inf")] * workers
        for seat in standbys:
            token = self.view.seats[seat].token
            probe = self._register.look(f"probe/{token}")
            is_new = probe != self._probes_read.get(token, b"")
            probes_s[seat] = float(probe.split()[1] if is_new else "nan")
            self._probes_read[token] = probe
        return probes_s if standbys else None

    def leave(self) -> None:
        """Gives up its seat, and closes its connections."""
        self.heartbeat.stop()
        with contextlib.suppress(Stopped):
            if self.view.phase != Phase.CLOSED and not self.heartbeat.failure:
                self.propose(Motion.EVICT, lost=[self._voter.token])
        self._network.epoch.abort()
        self.heartbeat.join()
