"""Brings the ranks' records together on the first member."""

import collections
import itertools
import struct
from collections.abc import Hashable

from ._group import Group
from ._native import STEP_RECORD
from ._view import Register
from ._wire import from_bytes, to_bytes

Record = tuple[int, int, bytes]  # its kind, its step, and a struct of the C code's
# Of gt_record_kind. Each rank has its own spans, and all the rest are the job's.
_ACTION, _SPAN = 1, 4
_HEAD = struct.Struct("<qqq")  # a record's kind, step and size
_TIME_BYTES = 8  # with which an action begins


def _packed(records: list[Record]) -> bytes:
    return b"".join(_HEAD.pack(kind, step, len(data)) + data for kind, step, data in records)


def _unpacked(content: bytes) -> list[Record]:
    records, at = [], 0
    while at < len(content):
        kind, step, size = _HEAD.unpack_from(content, at)
        at += _HEAD.size + size
        records.append((kind, step, content[at - size : at]))
    return records


class _Merged:
    """Each of the job's records once, from any number of members' lists."""

    def __init__(self) -> None:
        self.records: dict[Hashable, Record] = {}

    def add(self, records: list[Record]) -> None:
        repeats: collections.Counter[Hashable] = collections.Counter()
        for record in records:
            kind, step, data = record
            key = kind, step, data[_TIME_BYTES:] if kind == _ACTION else b""
            repeats[key] += 1
            self.records.setdefault(object() if kind == _SPAN else (key, repeats[key]), record)

    def stints(self) -> list[tuple[int, int]]:
        """The ranges of steps that it has."""
        steps = sorted({step for kind, step, _ in self.records.values() if kind == STEP_RECORD})
        runs = itertools.groupby(enumerate(steps), lambda pair: pair[1] - pair[0])
        return [(run[0][1], run[-1][1] + 1) for run in ([*pairs] for _, pairs in runs)]


class Archive:
    """The job's records in its store, where they outlast all the workers who made them. Any member
    may add a batch. Batches may overlap, and one whose writer died is empty."""

    def __init__(self, register: Register, run: int) -> None:
        self._register, self._key = register, f"records/{run}/"

    def _number(self, name: str) -> int:
        return int(self._register.look(self._key + name) or 0)

    def add(self, records: list[Record], steps: int) -> None:
        """Those that it lacks, of a member that has finished `steps` steps."""
        start = self._number("steps")
        own = (record for record in reversed(records) if record[0] != _SPAN)
        batch = list(itertools.takewhile(lambda record: record[1] >= start - 1, own))
        number = self._register.add(self._key + "batches", 1)
        self._register.put(f"{self._key}{number}", _packed(batch[::-1]))
        self._register.put(self._key + "steps", str(steps))

    def clear(self) -> None:
        self._register.put(self._key + "cleared", str(self._register.add(self._key + "batches", 0)))
        self._register.put(self._key + "steps", "0")

    def batches(self) -> list[list[Record]]:
        numbers = range(self._number("cleared"), self._register.add(self._key + "batches", 0))
        return [_unpacked(self._register.look(f"{self._key}{n + 1}")) for n in numbers]


def gathered(
    members: Group, records: list[Record], warnings: list[str], archive: Archive | None
) -> tuple[list[Record], list[str]]:
    """All members call this. Each may have the job's records of any steps that it took part in, so
    they send only those that the first may still lack, and the one who has most goes first."""
    counts = members.share_number(sum(kind == STEP_RECORD for kind, _, _ in records))
    if members.member != 0:
        had = [range(*stint) for stint in members.receive_value(0)]
        own = [r for r in records if r[0] in (_SPAN, _ACTION) or not any(r[1] in s for s in had)]
        members.send_value((from_bytes(_packed(own)), warnings), [0])
        return [], []
    merged, said = _Merged(), list(warnings)
    for batch in archive.batches() if archive else []:
        merged.add(batch)
    for member in sorted(range(members.size), key=lambda member: -counts[member]):
        if member == 0:
            merged.add(records)
            continue
        members.send_value(merged.stints(), [member])
        content, own_warnings = members.receive_value(member)
        merged.add(_unpacked(to_bytes(content)))
        said += own_warnings
    return list(merged.records.values()), list(dict.fromkeys(said))
