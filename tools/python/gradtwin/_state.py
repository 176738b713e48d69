"""A job's state as named tensors, which are views of the C code's memory."""

import json
from typing import Any

import torch

from ._errors import InputError
from ._native import Bridge, NativeField
from ._streams import CPU, bytes_at

VERSION = 2
Fields = dict[str, torch.Tensor]
# In the order of gt_state_type.
_DTYPES = (torch.uint8, torch.bool, torch.int32, torch.int64, torch.float32, torch.float64)
_DAMAGED = "the state is damaged, or from another version of gradtwin"


def _view(field: NativeField, device: torch.device) -> torch.Tensor:
    dtype = _DTYPES[field.type]
    size = (field.count - 1) * field.stride_bytes + dtype.itemsize
    return bytes_at(field.data, size, device).view(dtype)[:: field.stride_bytes // dtype.itemsize]


def common_fields(bridge: Bridge) -> Fields:
    """What all members hold alike: the progress, the decision and the policies' state."""
    return {f.name.decode(): _view(f, CPU) for f in bridge.fields() if not f.on_device}


def optional_fields(bridge: Bridge) -> Fields:
    """Those of the common ones that an earlier release did not save."""
    return {f.name.decode(): _view(f, CPU) for f in bridge.fields() if f.is_optional}


def own_fields(bridge: Bridge, device: torch.device) -> Fields:
    """The rank's error feedback, and the compressor's state for each bucket."""
    return {f.name.decode(): _view(f, device) for f in bridge.fields() if f.on_device}


def error_feedback(bridge: Bridge, device: torch.device) -> torch.Tensor | None:
    """Without a wait for the ranks' agreement on the last step, which does not change it."""
    fields = bridge.fields(settles=False)
    return next((_view(f, device) for f in fields if f.name == b"error_feedback"), None)


def kept_fields(bridge: Bridge, device: torch.device) -> Fields:
    """The same as they were before the reduction under way."""
    fields = [NativeField.from_buffer_copy(f) for f in bridge.fields() if f.on_device]
    for field in fields:
        field.data = bridge.call("kept_copy", field.data)
    return {f.name.decode(): _view(f, device) for f in fields}


def copies(fields: Fields) -> Fields:
    return {name: values.to(CPU, copy=True) for name, values in fields.items()}


def fill(fields: Fields, saved: Fields) -> None:
    for name, values in fields.items():
        found = saved.get(name)
        if found is None or (found.dtype, found.shape) != (values.dtype, values.shape):
            raise InputError(f"{_DAMAGED}: its {name} is missing or of another size")
    for name, values in fields.items():
        values.copy_(saved[name])


def _own_key(rank: int) -> str:
    """On more ranks than saved it, torch.distributed.checkpoint's error is that this is missing."""
    return f"rank {rank} of a job with as many ranks"


def packed(state: dict[str, Any]) -> dict[str, Any]:
    """The form that torch.distributed.checkpoint can take. That keeps one copy of each key, so a
    rank's own fields go under its number. It also loads only the keys that a job has already, and
    a tuple is one value to it, so a job that has yet to find its buckets can load theirs."""
    own = state["own"]
    return {
        "version": VERSION,
        "job": json.dumps(state["job"]),
        "order": state["order"],
        "loss_scale": state["loss_scale"],
        "common": tuple(state["common"].items()),
        **({} if own is None else {_own_key(state["rank"]): tuple(own.items())}),
    }


def unpacked(state: dict[str, Any]) -> dict[str, Any]:
    """Takes the packed form, and passes on any other."""
    if "version" not in state:
        raise InputError("this is not a gradtwin state")
    if state["version"] not in (1, VERSION):
        raise InputError(
            f"the state has version {state['version']}, and this gradtwin reads version {VERSION}"
        )
    if "own" in state:
        return state
    rank = next((int(key.split()[1]) for key in state if key.startswith("rank ")), None)
    own = {} if rank is None else dict(state[_own_key(rank)])
    common = dict(state["common"])
    return state | {"job": json.loads(state["job"]), "common": common, "rank": rank, "own": own}


def upgraded(bridge: Bridge, state: dict[str, Any]) -> dict[str, Any]:
    """A state of version 1 as one of today's. It held three structs as bytes, then the error
    feedback, then each bucket's state. The first two structs are read through the bridge."""
    progress, controller, positions = state["common"]
    structs = [bytes(stored.tolist()) for stored in (progress, controller)]
    if not bridge.call("read_version1", structs[0], len(structs[0]), structs[1], len(structs[1])):
        raise InputError(_DAMAGED)
    common = copies(common_fields(bridge)) | {"positions": positions.view(torch.int64)}
    names = ["error_feedback", *(f"compressor.{b}" for b in range(len(state["own"]) - 1))]
    own = {name: values for name, values in zip(names, state["own"], strict=True) if len(values)}
    return state | {"common": common, "own": own}
