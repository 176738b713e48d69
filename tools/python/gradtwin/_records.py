"""Brings the ranks' records together on the first member."""

import itertools
import struct
from operator import itemgetter

from ._group import Group
from ._view import Register
from ._wire import from_bytes, to_bytes

Record = tuple[int, int, bytes]  # its kind, its step, and a struct of the C code's
_SPAN = 4  # of gt_record_kind: each rank has its own, and all the rest are the job's


_HEAD = struct.Struct("<qqq")  # a record's kind, step and size


def _packed(records: list[Record]) -> bytes:
    return b"".join(_HEAD.pack(kind, step, len(data)) + data for kind, step, data in records)


def _unpacked(content: bytes) -> list[Record]:
    records, at = [], 0
    while at < len(content):
        kind, step, size = _HEAD.unpack_from(content, at)
        at += _HEAD.size + size
        records.append((kind, step, content[at - size : at]))
    return records


def _lacking(records: list[Record], found: list[Record]) -> list[Record]:
    steps = {step for kind, step, _ in found if kind != _SPAN}
    return [record for record in records if record[0] == _SPAN or record[1] not in steps]


class Archive:
    """The job's records in its store, where they outlast all the workers who made them. Any member
    may add a batch. Batches may overlap, and one whose writer died is empty."""

    def __init__(self, register: Register, run: int) -> None:
        self._register, self._key = register, f"records/{run}/"

    def _number(self, name: str) -> int:
        return int(self._register.look(self._key + name) or 0)

    def add(self, records: list[Record], steps: int) -> None:
        """Those of the first `steps` steps that it lacks."""
        start = self._number("steps")
        recent = itertools.takewhile(lambda r: r[0] == _SPAN or r[1] >= start, reversed(records))
        batch = [record for record in recent if record[0] != _SPAN and record[1] < steps]
        number = self._register.add(self._key + "batches", 1)
        self._register.put(f"{self._key}{number}", _packed(batch[::-1]))
        self._register.put(self._key + "steps", str(steps))

    def clear(self) -> None:
        self._register.put(self._key + "cleared", str(self._register.add(self._key + "batches", 0)))
        self._register.put(self._key + "steps", "0")

    def read(self) -> list[Record]:
        by_step: dict[int, list[Record]] = {}
        count = self._register.add(self._key + "batches", 0)
        for number in range(self._number("cleared") + 1, count + 1):
            batch = _unpacked(self._register.look(f"{self._key}{number}"))
            for step, records in itertools.groupby(sorted(batch, key=itemgetter(1)), itemgetter(1)):
                by_step.setdefault(step, list(records))
        return [record for records in by_step.values() for record in records]


def _stints(steps: set[int]) -> list[tuple[int, int]]:
    runs = itertools.groupby(enumerate(sorted(steps)), lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1] + 1) for run in ([*pairs] for _, pairs in runs)]


def gathered(
    members: Group, records: list[Record], warnings: list[str], archive: Archive | None
) -> tuple[list[Record], list[str]]:
    """All members call this. Each may have the job's records of any steps that it took part in, so
    they send only those that the first still lacks, and the one who has most goes first."""
    steps = {step for kind, step, _ in records if kind != _SPAN}
    counts = members.share_number(len(steps))
    order = sorted(range(members.size), key=lambda member: -counts[member])
    if members.member != 0:
        had = [range(*stint) for stint in members.receive_value(0)]
        own = [r for r in records if r[0] == _SPAN or not any(r[1] in stint for stint in had)]
        members.send_value((from_bytes(_packed(own)), warnings), [0])
        return [], []
    found = archive.read() if archive else []
    said: list[str] = []
    for member in order:
        if member == 0:
            found += _lacking(records, found)
            said = warnings + said
            continue
        members.send_value(_stints({step for kind, step, _ in found if kind != _SPAN}), [member])
        content, own_warnings = members.receive_value(member)
        found += _unpacked(to_bytes(content))
        said += own_warnings
    return found, list(dict.fromkeys(said))
