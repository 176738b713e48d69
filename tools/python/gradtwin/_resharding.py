"""Shares out what the saved ranks held back, among another number of ranks.

Ranks reduce with their peers, and what is still to be applied is the peers' mean. So each new peer
takes the sum of some old ones, scaled to keep that mean.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch.nn.functional import pad

from ._state import Fields


class Share(NamedTuple):
    sources: range  # among the saved peers
    factor: float


def share_of(peer: int, peers: int, saved_peers: int) -> Share:
    classes = min(peers, saved_peers)
    takers = len(range(peer % classes, peers, classes))
    return Share(range(peer % classes, saved_peers, classes), peers / (saved_peers * takers))


def summed(
    own: Fields, name: str, saved: Sequence[tuple[Fields, Callable[[torch.Tensor], torch.Tensor]]]
) -> torch.Tensor:
    """One field over the saved ranks, each with what puts its values in this rank's layout."""
    total = torch.zeros_like(own[name], device="cpu")
    for fields, convert in saved:
        if name in fields and len(values := convert(fields[name])) == len(total):
            total += values
    return total


def overlay(fields: Fields, saved: Fields) -> None:
    """Copies what there is room for. An entry for each rank stays as it is past the saved ones."""
    for name, values in fields.items():
        if name in saved and (len(saved[name]) == len(values) or not name.endswith("plugin")):
            count = min(len(values), len(saved[name]))
            values[:count] = saved[name][:count]


def for_other_ranks(fresh: Fields, saved: Fields) -> Fields:
    """What has an entry for each rank starts afresh, but for the positions in the data. A new shard
    starts past all that any has read, in case an earlier job had it."""
    fields = saved | {k: v for k, v in fresh.items() if k in saved and len(saved[k]) != len(v)}
    fields["positions"] = torch.full_like(fresh["positions"], int(saved["positions"].max()))
    overlay({"positions": fields["positions"]}, saved)
    return fields


def in_other_shards(
    values: torch.Tensor,
    units: list[list[torch.Size]],
    old: tuple[int, int | None],
    new: tuple[int, int | None],
) -> torch.Tensor:
    """FSDP lays a unit out shard by shard, each with as many rows of every tensor. `old` and `new`
    are the count of shards, and the one that the values are of, or None for all."""

    def widths(shapes: list[torch.Size], shards: int) -> list[int]:
        return [-(-shape[0] // shards) * shape[1:].numel() for shape in shapes]

    sizes = [sum(widths(unit, old[0])) * (old[0] if old[1] is None else 1) for unit in units]
    if sum(sizes) != len(values):
        return values[:0]
    converted = []
    for shapes, part in zip(units, values.split(sizes), strict=True):
        before = part.new_zeros(old[0], sum(widths(shapes, old[0])))
        before[slice(None) if old[1] is None else old[1]] = part.view(-1, before.shape[1])
        columns = zip(
            shapes, before.split(widths(shapes, old[0]), 1), widths(shapes, new[0]), strict=True
        )
        after = [
            pad(own.flatten()[: shape.numel()], (0, new[0] * width - shape.numel())).view(
                new[0], -1
            )
            for shape, own, width in columns
        ]
        converted.append(torch.cat(after, 1)[slice(None) if new[1] is None else new[1]].flatten())
    return torch.cat(converted)
