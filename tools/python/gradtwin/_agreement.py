"""Checks that all ranks, and any saved state, are of the same scenario and model."""

import json
import os
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _get_object_coll_device

from ._errors import Error, InputError
from ._wire import from_bytes, to_bytes

Description = dict[str, Any]

_SHAPE_STATE = (
    "layout",
    "tensor ",
    "compressor",
    "policies",
    "strategy.bucket",
    "strategy.first",
    "ranks",
)
_FAILURE = "has failed"
_ONLY_SPEED = ("threads", "speeds", "encode_speed", "decode_speed")


def flatten(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its KEY.PATH. Hosts may keep a file in different folders."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(item, f"{key}.{name}" if key else str(name))
    else:
        yield key, os.path.basename(value) if str(value).startswith("/") else value


def difference(first: Description, second: Description) -> tuple[str, Any, Any] | None:
    for key in {**first, **second}:
        if first.get(key) != second.get(key):
            return key, first.get(key, "not set"), second.get(key, "not set")
    return None


def identity(description: Description) -> Description:
    """What a saved state depends on."""
    return {
        key: value
        for key, value in description.items()
        if key.startswith(_SHAPE_STATE) and key.removeprefix("compressor.") not in _ONLY_SPEED
    }


def check_same_job(saved: Description, description: Description) -> None:
    """An option that the state does not name is one that a later release added. The ranks and their
    layout may differ."""
    known = {
        key: value
        for key, value in identity(description).items()
        if key in saved or key.startswith("tensor ") or key.endswith(".kind")
    }
    alike = dict.fromkeys(("ranks", "layout"))
    if found := difference(saved | alike, known | alike):
        raise InputError("the state is another job's: {} was {}, and is now {}".format(*found))


def failed(failure: Error) -> Description:
    """In the place of a description, for the other ranks to hear of."""
    if isinstance(failure, InputError):
        return {_FAILURE: [failure.cause, failure.file, failure.line, failure.column]}
    return {_FAILURE: [str(failure)]}


def check_alike(descriptions: list[Description], whose: list[str]) -> None:
    """Raises the same on every rank: the first rank's failure, or the first difference."""
    for who, description in zip(whose, descriptions, strict=True):
        if _FAILURE in description:
            cause, *place = description[_FAILURE]
            raise (InputError if place else Error)(f"{cause} (on {who})", *place)
    for who, description in zip(whose, descriptions, strict=True):
        if found := difference(descriptions[0], description):
            key, first, other = found
            raise InputError(
                f"the ranks were given different jobs: {key} is {first} on {whose[0]}, "
                f"but {other} on {who}"
            )


def gather(value: Any, group: dist.ProcessGroup) -> list[Any]:
    """Each rank's value, as JSON. PyTorch's all_gather_object would unpickle them."""
    device = _get_object_coll_device(group)

    def from_all(own: torch.Tensor) -> list[torch.Tensor]:
        rows = [torch.empty_like(own, device=device) for _ in range(group.size())]
        dist.all_gather(rows, own.to(device), group)
        return rows

    text = json.dumps(value).encode()
    longest = max(map(int, from_all(torch.tensor([len(text)]))))
    return [json.loads(to_bytes(row)) for row in from_all(from_bytes(text.ljust(longest)))]
