"""Values for another rank, as JSON and raw tensors. Nothing that a peer sends is unpickled."""

import base64
import collections
import ctypes
import json
from collections.abc import Callable
from typing import Any

import torch

from ._errors import Error

_LARGEST_INLINE_BYTES = 4096
_COLLECTIONS: dict[str, Callable[[Any], Any]] = {
    "Size": torch.Size,
    "tuple": tuple,
    "list": list,
    "set": set,
    "Counter": lambda items: collections.Counter(dict(items)),
    "dict": dict,
}
_ATOMS: dict[str, Callable[[Any], Any]] = {
    "bytes": base64.b64decode,
    "complex": complex,
    "device": torch.device,
    "dtype": lambda name: _dtype(name),
}


def _dtype(name: str) -> torch.dtype:
    found = getattr(torch, name.removeprefix("torch."), None)
    if not isinstance(found, torch.dtype):
        raise Error(f"a peer sent a tensor of the unknown type {name}")
    return found


def raw(tensor: torch.Tensor) -> torch.Tensor:
    """The bytes of a tensor in host memory, which are its own if it lies there in one piece."""
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8)


def to_bytes(tensor: torch.Tensor) -> bytes:
    flat = raw(tensor)
    return ctypes.string_at(flat.data_ptr(), len(flat)) if len(flat) else b""


def from_bytes(data: bytes) -> torch.Tensor:
    if not data:
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _tagged(value: Any, large: list[torch.Tensor]) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, torch.Tensor):
        is_small = value.nbytes <= _LARGEST_INLINE_BYTES
        large += [] if is_small else [value]
        inline = base64.b64encode(to_bytes(value)).decode() if is_small else None
        return {"tensor": [str(value.dtype), list(value.shape), inline]}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    kinds = [kind.__name__ for kind in type(value).__mro__]
    if atom := next((kind for kind in kinds if kind in _ATOMS), None):
        return {atom: str(value)}
    if collection := next((kind for kind in kinds if kind in _COLLECTIONS), None):
        items = value.items() if isinstance(value, dict) else value
        return {collection: [_tagged(item, large) for item in items]}
    if "generic" in kinds:  # a number of NumPy's
        return _tagged(value.item(), large)
    raise Error(f"a state holds a {kinds[0]}; only tensors and plain values can go to another rank")


def pack(value: Any) -> tuple[bytes, list[torch.Tensor]]:
    """The text, and the large tensors that must follow it."""
    large: list[torch.Tensor] = []
    return json.dumps(_tagged(value, large)).encode(), large


def unpack(text: bytes) -> tuple[Any, list[torch.Tensor]]:
    """The value, and its large tensors, which have yet to be filled."""
    large: list[torch.Tensor] = []

    def untagged(tagged: dict[str, Any]) -> Any:
        [(kind, content)] = tagged.items()
        if kind != "tensor":
            return (_COLLECTIONS | _ATOMS)[kind](content)
        dtype, shape, inline = content
        tensor = torch.empty(shape, dtype=_dtype(dtype), device="cpu")
        if inline is None:
            large.append(tensor)
        else:
            raw(tensor).copy_(from_bytes(base64.b64decode(inline)))
        return tensor

    return json.loads(text, object_hook=untagged), large
