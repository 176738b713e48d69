"""bridge.h for ctypes."""

import ctypes
import functools
import json
import os
import threading
from collections.abc import Callable, Mapping
from ctypes import (
    POINTER,
    byref,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any

from ._command import Changes, File, assignments, native_file, own_policies
from ._errors import Error, Failure

_RUN_FAILED = 6  # of gt_status
STEP_RECORD = 0
_SIZES = POINTER(c_size_t)


class NativeField(ctypes.Structure):
    _fields_ = [
        ("name", c_char * 96),
        ("data", c_void_p),
        ("count", c_size_t),
        ("stride_bytes", c_size_t),
        ("type", c_int),
        ("on_device", c_bool),
        ("is_optional", c_bool),
    ]


class NativeTurn(ctypes.Structure):
    _fields_ = [
        ("step", c_int64),
        ("position", c_uint64),
        ("shard", c_int),
        ("batch", c_int),
        ("weight", c_float),
    ]


class NativeView(ctypes.Structure):
    _fields_ = [
        (name, c_double)
        for name in (
            *("step", "batch", "level", "loss"),
            *("step_time_s", "delay_s", "compression_s", "waiting_s"),
            *("sent_bytes", "compression_ratio"),
        )
    ]


class NativePiece(ctypes.Structure):
    _fields_ = [("offset", c_size_t), ("count", c_size_t), ("fragment", c_int)]


_HOST_CALLS: dict[str, list[Any]] = {
    "start": [c_void_p],
    "wait": [c_void_p],
    "record_event": [c_int],
    "read_event": [POINTER(c_double)],
    "select": [POINTER(c_int), c_int],
    "select_peers": [POINTER(c_int), c_int],
    "all_reduce": [c_void_p, c_size_t, c_int],
    "reduce_scatter": [c_void_p, c_size_t, c_int],
    "gather": [c_void_p, c_size_t, c_size_t],
    "swap": [c_void_p, _SIZES, c_void_p, _SIZES, c_size_t],
    "share_sizes": [c_void_p, c_void_p, c_size_t],
    "share": [c_void_p, c_void_p, c_size_t],
    "announce": [c_void_p, c_size_t],
    "publish": [c_int, c_int64, c_void_p, c_size_t],
    "read_loss": [POINTER(c_double)],
    "show": [POINTER(NativeView)],
    "decided": [c_char_p, c_bool],
}

# The result, then the arguments after the bridge.
_BRIDGE_CALLS: dict[str, list[Any]] = {
    "describe": [c_char_p],
    "open": [c_int, c_void_p, c_int, c_void_p, c_size_t, c_bool, c_bool],
    "piece": [c_bool, c_int, c_void_p],
    "lay_out": [c_int, c_void_p, c_size_t, c_void_p],
    "destroy": [None],
    "field": [POINTER(NativeField), c_size_t],
    "read_version1": [c_bool, c_char_p, c_size_t, c_char_p, c_size_t],
    "kept_copy": [c_void_p, c_void_p],
    "restore": [None, c_bool],
    "set_clock": [None],
    "run_job": [c_int, c_void_p],
    "steps": [c_int64],
    "set_steps": [None, c_int64],
    "keep": [None],
    "take_back": [None, c_double],
    "turn": [None, c_void_p],
    "begin": [c_int],
    "start": [c_int, c_int, c_void_p],
    "finish": [c_int, c_void_p],
    "exchange": [c_int, c_int, c_int, c_void_p, c_int],
    "begin_wait": [None],
    "end_wait": [None],
    "end": [None, c_int64, c_int64, c_double],
    "vote": [c_int, c_void_p],
    "commit": [c_int, c_bool],
    "observe": [c_int],
    "take_view": [c_int, c_char_p],
    "follow_view": [None, c_char_p, c_bool],
    "deal": [None, c_void_p],
    "probe": [c_double],
    "open_results": [c_int, c_char_p, c_char_p, c_size_t],
    "add_record": [None, c_int, c_int64, c_char_p, c_size_t],
    "close_results": [c_int, c_void_p],
}


_PROTOCOL_RESULTS = {
    "amend": c_bool,
    "learn": None,
    "deadline": c_double,
    "heartbeat": c_double,
    "is_silent": c_bool,
}


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(native_file("libgradtwin_bridge.so")))
    for name, (result, *arguments) in _BRIDGE_CALLS.items():
        function = getattr(loaded, f"gt_bridge_{name}")
        function.restype, function.argtypes = result, [c_void_p, *arguments]
    for name, result in _PROTOCOL_RESULTS.items():
        getattr(loaded, f"gt_bridge_{name}").restype = result
    return loaded


class Bridge:
    """A gt_bridge. A failed call raises, and an exception in a host's call comes out of it."""

    def __init__(self, scenario: File, changes: Changes | None) -> None:
        self.failure = Failure()
        self._raised: dict[int, BaseException] = {}  # by thread
        self._pointer = c_void_p()
        self._callbacks: list[Any] = []
        self._unfinished: Callable[[], object] | None = None
        self.load(scenario, changes)

    def load(self, scenario: File, changes: Changes | None) -> None:
        """Starts afresh. It has then to be opened."""
        self.close()
        sets = [text.encode() for text in assignments(changes)]
        # The scenario points into these.
        texts = (c_char_p * len(sets))(*sets)
        self._sources = os.fsencode(scenario), texts, len(sets), own_policies()
        status = library().gt_bridge_load(*self._sources, byref(self.failure), byref(self._pointer))
        try:
            self.check(status)
        except Error:
            self.close()
            raise
        self.facts: dict[str, Any] = json.loads(self.call("describe"))

    def check(self, status: int) -> None:
        if status == 0:
            return
        raise self._raised.pop(threading.get_ident(), None) or self.failure.exception(status)

    def call(self, name: str, *arguments: Any) -> Any:
        self.settle()
        return self.call_unsettled(name, *arguments)

    def before_next_call(self, unfinished: Callable[[], object]) -> None:
        self.settle()
        self._unfinished = unfinished

    def settle(self) -> None:
        unfinished, self._unfinished = self._unfinished, None
        if unfinished:
            unfinished()

    def call_unsettled(self, name: str, *arguments: Any) -> Any:
        if not self._pointer:
            raise Error("this gradtwin job has been closed")
        result = getattr(library(), f"gt_bridge_{name}")(self._pointer, *arguments)
        if _BRIDGE_CALLS[name][0] is c_int:
            self.check(result)
        return result

    def answer(self, name: str, kind: Any) -> Any:
        """Makes a call whose one argument is its answer."""
        answer = kind()
        self.call(name, byref(answer))
        return answer

    def _guard(self, function: Callable[..., object]) -> Callable[..., int]:
        def guarded(*arguments: Any) -> int:
            try:
                function(*arguments)
            except BaseException as raised:  # it cannot unwind through C
                self._raised.setdefault(threading.get_ident(), raised)
                return _RUN_FAILED
            return 0

        return guarded

    def open(
        self,
        host: Mapping[str, Callable[..., object]],
        rank: int,
        devices: Any,
        values: int,
        commits: bool,
    ) -> None:
        """A host that has `record_event` is timed by its events."""
        self._callbacks = [
            ctypes.CFUNCTYPE(c_int, *arguments)(self._guard(host[name])) if name in host else None
            for name, arguments in _HOST_CALLS.items()
        ]
        table = [ctypes.cast(callback, c_void_p) for callback in self._callbacks]
        self.call(
            "open",
            (c_void_p * len(table))(*table),
            rank,
            devices,
            values,
            "record_event" in host,
            commits,
        )

    def lay_out(self, shapes: list[tuple[int, int]]) -> list[int]:
        """The bucket of each matrix."""
        flat = (c_size_t * (2 * len(shapes)))(*(side for shape in shapes for side in shape))
        buckets = (c_int * len(shapes))()
        self.call("lay_out", flat, len(shapes), buckets)
        return list(buckets)

    def pieces(self) -> list[NativePiece]:
        found: list[NativePiece] = []
        while self.call("piece", len(found), byref(piece := NativePiece())):
            found.append(piece)
        return found

    def fields(self, settles: bool = True) -> list[NativeField]:
        """Where each piece of state lies, until the next `lay_out`."""
        if settles:
            self.settle()
        found: list[NativeField] = []
        while field := self.call_unsettled("field", len(found)):
            found.append(field.contents)
        return found

    def close(self) -> None:
        library().gt_bridge_destroy(self._pointer)
        self._pointer = c_void_p()
