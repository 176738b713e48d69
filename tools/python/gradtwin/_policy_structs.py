"""gradtwin/policy.h for ctypes. A policy gets these for the length of one call."""

import ctypes
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint,
    c_void_p,
)
from typing import Any

from ._errors import Failure


def array_at(address: int, kind: Any, count: int) -> Any:
    return (kind * count).from_address(address)


class Setup(ctypes.Structure):
    """What does not change during a job."""

    _fields_ = [
        ("ranks", c_int),
        ("_node_of", c_void_p),
        ("batch", c_int),
        ("steps", c_int64),
        ("_trains", c_bool),
        ("level", c_double),
        ("level_is_bits", c_bool),
        ("dense_bytes", c_double),
        ("rejoin_bytes", c_double),
        ("link_rate", c_double),
        ("local_steps", c_int64),
        ("agreement_s", c_double),
        ("agreement_bytes", c_double),
    ]


class RankObservation(ctypes.Structure):
    _fields_ = [
        ("compute_s", c_double),
        ("link_rate", c_double),
        ("batch", c_int),
        ("member", c_bool),
        ("down", c_bool),
    ]


class Observation(ctypes.Structure):
    """One step, as all ranks agreed on it."""

    ranks: Any  # a RankObservation for each
    _fields_ = [
        ("step", c_int64),
        ("time_s", c_double),
        ("communication_s", c_double),
        ("compression_s", c_double),
        ("hideable_s", c_double),
        ("payload_bytes", c_double),
        ("traffic_bytes", c_double),
        ("loss", c_double),
        ("learning_rate", c_double),
        ("_ranks", c_void_p),
    ]


class NativeAction(ctypes.Structure):
    _fields_ = [
        ("action", c_char_p),
        ("rank", c_int),
        ("key", c_char_p),
        ("value", c_double),
        ("reason", c_char_p),
    ]


class NativeDecision(ctypes.Structure):
    _fields_ = [
        ("level", c_double),
        ("compress", c_bool),
        ("probe_links", c_bool),
        ("redistribute", c_bool),
        ("member", c_void_p),
        ("batch", c_void_p),
        ("explain", CFUNCTYPE(None, c_void_p, POINTER(NativeAction))),
        ("quiet_steps", c_int64),
        ("fault", c_char_p),
    ]


class NativeOption(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("type", c_int),
        ("offset", c_size_t),
        ("min", c_double),
        ("max", c_double),
        ("fallback", c_char_p),
        ("choices", c_char_p),
        ("help", c_char_p),
    ]


CHECK = CFUNCTYPE(c_int, c_void_p, POINTER(Setup), POINTER(Failure))
STATE_BYTES = CFUNCTYPE(c_size_t, c_void_p, c_void_p)
START = CFUNCTYPE(None, c_void_p, POINTER(Setup), c_void_p, POINTER(NativeDecision))
DECIDE = CFUNCTYPE(
    None, c_void_p, POINTER(Setup), c_void_p, POINTER(Observation), POINTER(NativeDecision)
)


class NativePolicy(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("help", c_char_p),
        ("options", POINTER(NativeOption)),
        ("controls", c_uint),
        ("check", CHECK),
        ("state_bytes", STATE_BYTES),
        ("start", START),
        ("decide", DECIDE),
    ]
