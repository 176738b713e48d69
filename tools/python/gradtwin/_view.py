"""The membership's view in a c10d store. Its rules are those of shared/runtime/view.h."""

import contextlib
import ctypes
import enum
import functools
import struct
from collections.abc import Collection, Iterator, Sequence
from ctypes import byref, c_bool, c_int32, c_int64, c_void_p
from typing import NamedTuple

import torch.distributed as dist

from ._errors import Error, Stopped
from ._native import library

Phase = enum.IntEnum("Phase", "UNUSED GATHERING RUNNING STOPPED CLOSED", start=0)
Role = enum.IntEnum("Role", "EMPTY APPLICANT STANDBY JOINING MEMBER", start=0)
Motion = enum.IntEnum(
    "Motion",
    "FOUND APPLY COMMIT COMMIT_AND_ADMIT REUNITE CLOSE CHOOSE BREAK EVICT FINISH GO_ON",
    start=0,
)
Move = enum.IntEnum(
    "Move", "TAKE_RESULT DROP_RESULT STOP END SIT WAIT PROBE JOIN CONNECT WORK REUNITE", start=0
)
_HEAD, _SEAT = struct.Struct("qqqiiq"), struct.Struct("ihh")
_UNSET = b"?"


class Voter(ctypes.Structure):
    _fields_ = [
        ("run", c_int64),
        ("epoch", c_int64),
        ("commits", c_int64),
        ("token", c_int32),
        ("has_voted", c_bool),
    ]


class _NativeMotion(ctypes.Structure):
    _fields_ = [
        ("kind", c_int32),
        ("seat", c_int32),
        ("seats", c_int32),
        ("least", c_int32),
        ("chosen", c_void_p),
        ("lost", c_void_p),
        ("lost_count", c_int32),
    ]


class Seat(NamedTuple):
    token: int
    role: int
    finished: int


class View:
    def __init__(self, data: bytes) -> None:
        self.data = data or bytes(_HEAD.size)
        head = _HEAD.unpack_from(self.data.ljust(_HEAD.size))
        self.run, self.epoch, self.commits, self.phase, self.least, self.seat_count = head
        if len(self.data) != _HEAD.size + self.seat_count * _SEAT.size:
            raise Error("the store's view of the job is damaged, or another version of gradtwin's")

    @functools.cached_property
    def seats(self) -> list[Seat]:
        return [Seat(*seat) for seat in _SEAT.iter_unpack(self.data[_HEAD.size :])]

    def having(self, *roles: int) -> list[int]:
        return [number for number, seat in enumerate(self.seats) if seat.role in roles]

    @functools.cached_property
    def taking_part(self) -> list[int]:
        return self.having(Role.JOINING, Role.MEMBER)

    def seat_of(self, token: int) -> int | None:
        return next((n for n, seat in enumerate(self.seats) if seat.token == token), None)

    def next_move(self, voter: Voter) -> Move:
        return Move(library().gt_bridge_next_move(self.data, byref(voter)))


class Register:
    """One thread's connection to the store, and the `view` that it last saw there."""

    def __init__(self, store: dist.Store) -> None:
        self.store, self.view = store.clone(), View(b"")

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as cause:
            reason = str(cause).partition("\n")[0]
            raise Stopped(f"the job's store is lost ({reason})") from cause

    def put(self, key: str, value: str | bytes) -> None:
        with self._asking():
            self.store.set(key, value)

    def add(self, key: str, amount: int) -> int:
        with self._asking():
            return int(self.store.add(key, amount))

    def look(self, key: str) -> bytes:
        """Empty if it has not been set. `get` would wait for it, and takes two round trips."""
        with self._asking():
            value: bytes = self.store.compare_set(key, _UNSET, _UNSET)
        return b"" if value == _UNSET else value

    def read(self) -> View:
        if (data := self.look("view")) != self.view.data:
            self.view = View(data)
        return self.view

    def propose(
        self,
        voter: Voter,
        kind: Motion,
        *,
        seat: int = -1,
        seats: int = 0,
        least: int = 0,
        chosen: Collection[int] = (),
        lost: Sequence[int] = (),
    ) -> View:
        """Carries the motion, unless it no longer applies. Gives the view after that."""
        tokens, is_fresh = (c_int32 * len(lost))(*lost), False
        while True:
            view = self.view
            room = max(seats, view.seat_count)
            amended = ctypes.create_string_buffer(view.data, _HEAD.size + room * _SEAT.size)
            marks = (c_bool * room)(*(n in chosen for n in range(room if chosen else 0)))
            pointers = ctypes.addressof(marks), ctypes.addressof(tokens)
            motion = _NativeMotion(kind, seat, seats, least, *pointers, len(lost))
            if not library().gt_bridge_amend(amended, byref(voter), byref(motion)):
                if is_fresh or self.read() is view:
                    return view
            else:
                wanted = amended.raw[: _HEAD.size + _HEAD.unpack_from(amended)[-1] * _SEAT.size]
                with self._asking():
                    now = self.store.compare_set("view", view.data if view.run else b"", wanted)
                self.view = View(now)
                if now == wanted:
                    return self.view
            is_fresh = True
