"""A job whose workers may die, freeze, leave and join. A worker is a replica, or a whole island.

All that its members do together is a transaction, which counts only once it is committed. A worker
joins in the hook where the members commit, so its loop goes on from the same line as theirs.
"""

import atexit
import contextlib
import ctypes
import json
import math
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from . import _resharding, _saving, _state
from ._agreement import check_alike
from ._carried import Carried
from ._command import File
from ._errors import Disconnected, Error, InputError, Left
from ._job import Job, Request
from ._native import Bridge, NativeTurn
from ._records import Archive
from ._team import Team
from ._view import Motion, Move, Phase, Register, Role, View

# What a member knows of the job's common state.
_NOTHING, _ALL_BUT_VOTES, _ALL = range(3)
_RECORDS_A_BATCH = 256  # which bounds what a join must archive


class ElasticJob(Job):
    """Its subclasses call `_enter` once they are set up."""

    _commits = True
    _worker_name = "rank"

    def __init__(self, parameters: list[torch.Tensor], request: Request) -> None:
        self._is_in = False  # it takes part, as far as it knows
        self._has_been_in = False
        self._must_leave = self._leaves_now = False  # told to; and so its whole island is
        self._received: Any = None
        self._knows = _NOTHING
        self._ending: BaseException | None = None  # what its next step will raise
        self._is_closing = self._is_over = False
        self._reunion: Any = None  # what it got at a reunion that came in the midst of its step
        self._archived = 0  # how many records it had when it last added to the archive
        self._workers = 0  # with a seat in the bridge
        super().__init__(parameters, request)

    # What a subclass gives

    _carried: Carried
    _model: torch.nn.Module

    def _abandon(self) -> None:
        """Drops the reduction under way, if any, whose connections are closed."""

    def _await_reduction(self) -> None:
        """Waits for one that travels beside the steps."""

    def _lay_out_again(self) -> None:
        """The bridge has started afresh."""

    def _gift(self, is_new: bool) -> Any:
        """What a worker that joins is sent."""

    def _take_gift(self, gift: Any) -> None:
        pass

    def _on_return(self) -> None:
        """All the worker's ranks have taken theirs."""

    def _settle_reunion(self) -> None:
        """The members' last work together, which may be done more than once."""

    # Starting

    @property
    def _size(self) -> int:
        """The ranks of a worker."""
        return int(self._bridge.facts["ranks"] // self._bridge.facts["workers"])

    def _enter(self, model: torch.nn.Module, carried: Carried, may_lose: bool = True) -> None:
        self._model, self._carried = model, carried
        facts, size, timeout = self._bridge.facts, self._size, self._request.timeout
        self._workers, self._place = facts["workers"], self._rank % size
        register = Register(self._store)
        if self._request.store:
            self._check_same_as_first(register.store)
        tokens = self._from_all(0 if self._place else register.add("tokens", 1))
        token = tokens[self._rank - self._place]
        self._island_store = dist.PrefixStore(f"island {token}", register.store)
        self._island = self._network.new_group(self._island_store, self._place, size)
        deadline_s = facts["deadline_s"] if may_lose else timeout.total_seconds()
        self._team = team = Team(
            self._store,
            token,
            self._place,
            size,
            self._network,
            deadline_s,
            timeout,
            self._abandon,
            self._synchronise,
        )
        atexit.register(self._withdraw)
        self._hears_sigterm = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        )
        if self._hears_sigterm:
            signal.signal(signal.SIGTERM, self._on_sigterm)
        least = facts["least_workers"] if may_lose else self._workers
        self._as_island(lambda: team.found(self._wanted_seat(), self._workers, least))
        self._is_in = self._has_been_in = team.takes_part
        self._knows = _ALL if self._is_in else _NOTHING
        self._name = f"{self._name}x{team.view.run}"
        self._archive = Archive(register, team.view.run)

    def _wanted_seat(self) -> int:
        if self._group or self._has_been_in:
            return self._rank // self._size
        return int(dist.get_rank()) if dist.is_initialized() else -1

    def _check_same_as_first(self, store: dist.Store) -> None:
        """A job that starts anew in the same store may differ from the last."""
        view = Register(store).read()
        is_over = view.phase not in (Phase.GATHERING, Phase.RUNNING)
        first = store.compare_set(f"job/{view.run + is_over}", "", json.dumps(self._description))
        check_alike([json.loads(first), self._description], ["the first worker", "this one"])

    def _as_island(self, action: Callable[[], object]) -> None:
        """The first rank acts, and all then have its view."""
        failure = None
        try:
            if self._place == 0:
                action()
        except Error as raised:
            failure = raised
        said = self._team.view.data, failure and str(failure)
        data, cause = self._island.broadcast_value(said, 0)
        if cause:
            raise failure or Error(cause)
        self._team.adopt(View(data))

    # Regrouping

    def _changes_for(self, workers: int) -> dict[str, Any]:
        """Of the scenario, for at least so many. The last group of nodes grows."""
        changes = dict(self._request.changes or {})
        added = workers * self._size - self._description["ranks"]
        if added > 0:
            groups = {k.split(".")[2] for k in self._description if k.startswith("cluster.nodes.")}
            last = f"cluster.nodes.{len(groups) - 1}"
            nodes = math.ceil(added / self._description.get(f"{last}.gpus", 1))
            changes[f"{last}.count"] = self._description[f"{last}.count"] + nodes
        return changes

    def _may_grow(self, seats: int) -> bool:
        """Whether the scenario is the same job with another worker."""
        changes, facts = self._changes_for(seats + 1), self._bridge.facts
        try:
            with contextlib.closing(Bridge(self._request.scenario, changes)) as bridge:
                kept = "batch", "accumulate", "outer", "shards"
                return all(bridge.facts[key] == facts[key] for key in kept)
        except InputError:
            return False

    def _take_place(self, rank: int, workers: int) -> None:
        """Opens the bridge again, as another rank or of a larger job."""
        if (rank, workers) == (self._rank, self._workers):
            return
        bridge, before = self._bridge, self._workers
        own = _state.copies(_state.own_fields(bridge, self._device))
        common = _state.copies(_state.common_fields(bridge))
        bridge.load(self._request.scenario, self._changes_for(workers))
        self._rank, self._workers = rank, bridge.facts["workers"]
        self._open_bridge()
        self._lay_out_again()
        fields = _state.common_fields(bridge)
        fields["decision.member"][before:] = False
        _resharding.overlay(fields | _state.own_fields(bridge, self._device), common | own)
        bridge.call("restore", False)
        bridge.call("set_clock")

    def _synchronise(self, view: View, joins: bool) -> None:
        network, size, seat = self._network, self._size, self._team.seat
        assert seat is not None
        members = network.group(s * size + p for s in view.taking_part for p in range(size))
        knows = _NOTHING if joins else self._knows
        table = members.share_numbers(knows, self._workers, self._has_been_in)
        network.epoch.members = members
        self._team.heartbeat.answer_pings(network.epoch, members)
        workers = max(view.taking_part[-1] + 1, *(row[1] for row in table))
        self._take_place(seat * size + self._place, workers)
        self._bridge.call("take_view", view.data)
        self._connected_view = view
        source = max(range(members.size), key=lambda member: table[member][0])
        common = members.broadcast_value(_state.common_fields(self._bridge), source)
        if view.having(Role.JOINING):
            if members.member == source:  # the joiners may outlast all who have these records
                self._add_to_archive()
            self._pass_state(view, [not row[2] for row in table[self._place :: size]])
        _state.fill(_state.common_fields(self._bridge), common)
        self._bridge.call("restore", False)
        if joins:
            self._bridge.call("set_clock")
        self._bridge.call("follow_view", view.data, joins)
        self._knows = _ALL
        if view.having(Role.JOINING):
            self._deal(view.taking_part)
        self._bridge.call("end_wait")

    def _add_to_archive(self) -> None:
        assert self._archive
        self._archive.add(self._records, self.steps)
        self._archived = len(self._records)

    def _pass_state(self, view: View, is_new: list[bool]) -> None:
        """The members who have it take the joiners in turn. Places here are among the peers."""
        peers, roles = self._network.peers, [view.seats[s].role for s in view.taking_part]
        givers = [peer for peer, role in enumerate(roles) if role == Role.MEMBER]
        joiners = [peer for peer, role in enumerate(roles) if role == Role.JOINING]
        if peers.member in joiners:
            giver = givers[joiners.index(peers.member) % len(givers)]
            self._is_closing, self._loss_scale, self._received = peers.receive_value(giver)
            self._take_gift(self._received)
        elif served := joiners[givers.index(peers.member) :: len(givers)]:
            gift = self._gift(any(is_new[joiner] for joiner in served))
            peers.send_value((self._is_closing, self._loss_scale, gift), served)

    def _deal(self, seats: list[int]) -> None:
        marks = (ctypes.c_bool * self._workers)()
        for seat in seats:
            marks[seat] = True
        self._bridge.call("deal", marks)

    # Committing

    def _check_going_on(self) -> None:
        if self._ending:
            raise self._ending

    @contextlib.contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        """A worker that raises must not keep the others waiting."""
        try:
            yield
        except BaseException as raised:
            self._withdraw()
            self._ending = self._ending or raised
            raise

    def _vote_plainly(self) -> None:
        self._network.members.share_number(0)

    def _vote_on_round(self) -> None:
        leads = self._network.members.member == 0
        probes_s = self._team.read_probes(self._workers) if leads else None
        self._bridge.call("vote", probes_s and (ctypes.c_double * len(probes_s))(*probes_s))

    def _transact(self, work: Callable[[], object], kind: Motion, steps: int = 0) -> bool:
        """Whether it was committed with this worker. With `steps`, it ends a round of so many."""
        self._check_going_on()

        def attempt() -> None:
            work()
            self._streams.complete()
            self._network.peers.check()
            self._streams.check()
            if steps:
                self._mark_end(steps)

        with self._ending_on_error():
            vote = self._vote_on_round if steps else self._vote_plainly
            has_votes = self._team.transact(attempt, vote, kind)
            if has_votes is None and self._team.move == Move.STOP:
                self._team.raise_if_over()
            # An island's ranks read the view at different times, and must act on it together.
            answers = self._island.share_numbers(has_votes is not None, self._must_leave)
            self._leaves_now = any(row[1] for row in answers)
            if not all(row[0] for row in answers):
                self._step_out()
                return False
            if steps:
                self._bridge.call("commit", has_votes)
                self._knows, self._passed_over = _ALL if has_votes else _ALL_BUT_VOTES, 0
        return True

    def _among_members(self, work: Callable[[], object], kind: Motion = Motion.COMMIT) -> bool:
        """A transaction that is no reduction."""

        def in_turn() -> None:
            self._await_reduction()
            work()

        return self._is_in and not self._is_over and self._transact(in_turn, kind)

    def _step_out(self) -> None:
        self._is_in = False
        self._network.epoch.abort()
        self._abandon()
        self._bridge.call("probe")

    def _follow_policies(self) -> None:
        if self._bridge.facts["leaves_out"] and self._knows == _ALL:
            chosen = _state.common_fields(self._bridge)["decision.member"].nonzero()
            self._team.choose(set(chosen.flatten().tolist()))

    def _after_round(self) -> None:
        """Call once the worker's state has followed the commit that ended a round."""
        with self._ending_on_error():
            self._deal(self._connected_view.taking_part)
            if self.leads and len(self._records) >= self._archived + _RECORDS_A_BATCH:
                self._add_to_archive()
            self._follow_policies()
            self._team.let_joiners_in()
            self._step_out_if_unwanted()
        if self._leaves_now:
            self._leave()

    def _step_out_if_unwanted(self) -> None:
        if self._bridge.facts["leaves_out"] and not all(
            self._island.share_number(self._team.takes_part)
        ):
            self._step_out()

    # Standing by, and coming back

    def _stand_by(self) -> None:
        """Ends a step that is thrown away. The worker is then in, or is to take another."""
        own_s = self._bridge.call("probe")
        answers = self._island.share_numbers(round(1e9 * own_s), self._must_leave)
        if any(row[1] for row in answers):
            self._leave()
            return
        with self._ending_on_error():
            if self._place == 0:
                self._team.post_probe(max(row[0] for row in answers) / 1e9)
            self._come_back(is_finished=False)

    def _come_back(self, is_finished: bool) -> None:
        team = self._team
        while not self._is_in:
            self._as_island(
                lambda: team.await_call(self._wanted_seat(), self._may_grow, is_finished)
            )
            team.raise_if_over()
            if team.move == Move.PROBE:
                self._bridge.call("probe")
                return
            self._is_in = all(self._island.share_number(team.join()))
            self._has_been_in |= self._is_in
            received, self._received = self._received, None
            if self._is_in:
                self._passed_over = 0
                self._streams.call("keep")
                self._on_return()
            if self._is_in and team.is_finished:
                self._meet_again()
                self._reunion = None if is_finished else received

    def _meet_again(self) -> None:
        """Takes part in a reunion until it is over, or the others have gone on without it."""

        def settle() -> None:
            if self._is_closing:
                super(ElasticJob, self).write_results()
            self._settle_reunion()

        while self._team.is_finished and self._among_members(
            settle, Motion.CLOSE if self._is_closing else Motion.REUNITE
        ):
            self._team.let_joiners_in()
        if self._is_in and self._is_closing:
            self._is_over = True
            self._team.heartbeat.stop()
            with contextlib.suppress(Disconnected):  # a member may be the store's host
                self._network.members.part(self._team.heartbeat.deadline.seconds)

    def _reunite(self, is_closing: bool) -> None:
        """Waits for every loop to end, and leaves the same state on all workers."""
        self._check_going_on()
        self._is_closing = is_closing
        with self._ending_on_error():
            if self._is_in:
                self._team.propose(Motion.FINISH)
                self._meet_again()
            self._come_back(is_finished=True)

    def _take_reunion_again(self) -> None:
        """The rest of its step has been taken since."""
        if self._reunion is not None:
            self._take_gift(self._reunion)
        self._reunion = None

    # Leaving

    def _on_sigterm(self, *_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self.leave()

    def leave(self) -> None:
        """Leaves the job at the next commit, as on SIGTERM. The step after that raises `Left`."""
        self._must_leave = True

    def _leave(self) -> None:
        self._withdraw()
        self._ending = Left(0)

        def refuse_training(*_: object) -> None:
            if torch.is_grad_enabled():
                self._check_going_on()

        eager = torch.compiler.disable(refuse_training)
        self._hooks.append(self._model.register_forward_pre_hook(eager))

    def _withdraw(self) -> None:
        """Leaves the team at once, and keeps the state of its last commit."""
        atexit.unregister(self._withdraw)
        if self._hears_sigterm and threading.current_thread() is threading.main_thread():
            self._hears_sigterm = False
            if signal.getsignal(signal.SIGTERM) == self._on_sigterm:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if not self._closed:
            self._team.leave()
            self._abandon()

    # What the user sees

    def _turn(self) -> NativeTurn:
        if self._is_in:
            return super()._turn()
        return NativeTurn(self.steps, 0, self._rank, self._bridge.facts["batch"], 1)

    @property
    def left_out(self) -> bool:
        return not self._is_in

    @property
    def members(self) -> int:
        return len(self._team.view.taking_part)

    @property
    def leads(self) -> bool:
        return self._is_in and self._network.members.member == 0

    def write_results(self) -> dict[str, Any] | None:
        self._among_members(super().write_results)
        return self.summary

    def state_dict(self) -> dict[str, Any]:
        if not self._is_in:
            raise Error(
                f"this {self._worker_name} is left out and has no current state. Save only the "
                "members; any of their states will do for it on a resume"
            )
        return super().state_dict()

    def load_state_dict(self, state: dict[str, Any] | Sequence[dict[str, Any]]) -> None:
        super().load_state_dict(state)
        self._archived = 0
        if self.leads and self._archive:
            self._archive.clear()
        if self._is_in:
            decision = _state.common_fields(self._bridge)["decision.member"]
            decision[self._connected_view.taking_part] |= not self._bridge.facts["leaves_out"]
            self._bridge.call("follow_view", self._connected_view.data, False)

    def _carried_to_save(self) -> Any:
        return self._carried.state()

    def _saved_in(self, folder: File) -> _saving.Saved:
        return _saving.Saved(folder, self._size, carries=True)

    def save(self, folder: File) -> Path | None:
        self._carried.find_schedulers()
        return super().save(folder) if self._is_in else None

    def _load_carried(self, saved: _saving.Saved) -> None:
        self._carried.find_schedulers()
        self._carried.load(saved.carried(self._rank))

    def close(self) -> dict[str, Any] | None:
        if self._closed:
            return self.summary
        try:
            if not self._ending:
                self._conclude()
            if not self._ending and not self._is_over:
                self._reunite(is_closing=True)
            self._take_reunion_again()
            if not self._ending:
                self._hand_back()
        finally:
            if not isinstance(self._ending, Error):  # after which the state is to be saved
                self._release()
        return self.summary

    def _hand_back(self) -> None:
        """Leaves the job's result in the model."""

    def _release(self) -> None:
        self._withdraw()
        self._island.close()
        super()._release()

    def __exit__(self, raised: type[BaseException] | None, *others: object) -> None:
        if raised is not None:
            self._withdraw()
            self._ending = self._ending or Error("this worker has left the job after an error")
        super().__exit__(raised, *others)
