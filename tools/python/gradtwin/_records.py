"""Brings the ranks' records together on the first member."""

import itertools

from ._group import Group
from ._wire import from_bytes, to_bytes

Record = tuple[int, int, bytes]  # its kind, its step, and a struct of the C code's
_SPAN = 4  # of gt_record_kind: each rank has its own, and all the rest are the job's


def _stints(steps: set[int]) -> list[tuple[int, int]]:
    runs = itertools.groupby(enumerate(sorted(steps)), lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1] + 1) for run in ([*pairs] for _, pairs in runs)]


def gathered(
    members: Group, records: list[Record], warnings: list[str]
) -> tuple[list[Record], list[str]]:
    """All members call this. Each may have the job's records of any steps that it took part in, so
    they send only those that the first still lacks, and the one who has most goes first."""
    steps = {step for kind, step, _ in records if kind != _SPAN}
    counts = members.share_number(len(steps))
    order = sorted(range(members.size), key=lambda member: -counts[member])
    if members.member != 0:
        had = [range(*stint) for stint in members.receive_value(0)]
        own = [r for r in records if r[0] == _SPAN or not any(r[1] in stint for stint in had)]
        heads = [number for kind, step, data in own for number in (kind, step, len(data))]
        members.send_value((heads, from_bytes(b"".join(r[2] for r in own)), warnings), [0])
        return [], []
    found: list[Record] = []
    said: list[str] = []
    for member in order:
        steps = {step for kind, step, _ in found if kind != _SPAN}
        if member == 0:
            found += [r for r in records if r[0] == _SPAN or r[1] not in steps]
            said = warnings + said
            continue
        members.send_value(_stints(steps), [member])
        heads, content, own_warnings = members.receive_value(member)
        data, at = to_bytes(content), 0
        for kind, step, size in zip(heads[::3], heads[1::3], heads[2::3], strict=True):
            found.append((kind, step, data[at : at + size]))
            at += size
        said += own_warnings
    return found, list(dict.fromkeys(said))
