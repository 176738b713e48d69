"""A policy as a Python class, which the C code calls as it calls its own."""

import ctypes
import json
import re
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args, get_origin, get_type_hints

from . import _policy_structs as structs
from ._command import define_policy
from ._errors import InputError
from ._policy_structs import NativeAction, NativeDecision, Observation, Setup, array_at

_CONTROLS = {"level": 1, "members": 2, "batch": 4}
_NEEDS_LOSS = 8
# A setting's gt_option_type, and its field in a slot of the configuration.
_TYPES: dict[type, tuple[int, Any]] = {
    int: (0, ctypes.c_int64),
    float: (1, ctypes.c_double),
    bool: (2, ctypes.c_bool),
    str: (7, ctypes.c_int),
}
_SLOT_BYTES, _MOST_SETTINGS, _LARGEST = 8, 256, 1e18
_REASON_BYTES, _MESSAGE_BYTES = 255, 600


@dataclass(slots=True)
class Decision:
    """What the next step does. A policy gets the one in force, and edits it."""

    level: float
    compress: bool
    members: list[bool]
    batches: list[int]
    probe_links: bool
    redistribute: bool
    quiet_steps: int


class Policy:
    """Subclass this, and a scenario in this process can name the class as a policy's `kind`.

    Class attributes that are numbers, booleans or a `Literal` of words are its settings, which the
    scenario may give. What it assigns to `self` is its state, and must suit JSON. Every rank runs
    it, so it may depend only on its arguments and that state.
    """

    name: ClassVar[str]  # by default the class's, as in loss-plateau for LossPlateau
    controls: ClassVar[tuple[str, ...]] = ("level",)  # of "level", "members" and "batch"
    needs_loss: ClassVar[bool] = False
    state_bytes: ClassVar[int] = 16384  # the room for its state

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).strip("_").lower()
        define_policy(cls.name, _Definition(cls).row)

    def check(self, setup: Setup) -> None:
        """Raises ValueError for settings or a job that it cannot work with."""

    def start(self, setup: Setup, decision: Decision) -> str | None:
        """Sets up its state, and may edit the first step's decision."""
        return None

    def decide(self, setup: Setup, seen: Observation, decision: Decision) -> str | None:
        """Edits the next step's decision. What it returns goes on record as the reason."""
        raise NotImplementedError("a policy needs a method decide(self, setup, seen, decision)")


@dataclass(frozen=True)
class _Setting:
    name: str
    default: Any
    choices: tuple[str, ...]

    def option(self, offset: int) -> structs.NativeOption:
        text = self.default if self.choices else json.dumps(self.default)
        place = self.name.encode(), _TYPES[type(self.default)][0], offset
        choices = "|".join(self.choices).encode() or None
        return structs.NativeOption(*place, -_LARGEST, _LARGEST, text.encode(), choices, b"")

    def read(self, address: int) -> Any:
        value = _TYPES[type(self.default)][1].from_address(address).value
        return self.choices[value] if self.choices else value


def _settings_of(kind: type[Policy]) -> list[_Setting]:
    hints, reserved, found = get_type_hints(kind), get_type_hints(Policy), []
    for name in dir(kind):
        default, hint = getattr(kind, name), hints.get(name)
        default = float(default) if hint is float and type(default) is int else default
        choices = get_args(hint) if get_origin(hint) is Literal and type(default) is str else ()
        is_own = not (name.startswith("_") or name in reserved)
        if is_own and (choices or type(default) in (int, float, bool)):
            found.append(_Setting(name, default, choices))
    if len(found) > _MOST_SETTINGS:
        raise InputError(f"{kind.__name__} has over {_MOST_SETTINGS} settings")
    return found


def _encoded(text: str, most_bytes: int) -> bytes:
    return text.encode()[:most_bytes].decode(errors="ignore").encode()


def _cause(raised: BaseException) -> bytes:
    """With the line of the policy's that raised, since no traceback gets through the C code."""
    frames = traceback.extract_tb(raised.__traceback__)
    own = [frame for frame in frames if frame.filename != __file__]
    place = f" ({own[0].filename}:{own[0].lineno})" if own and "json" not in own[0].filename else ""
    return _encoded(f"{type(raised).__name__}: {raised}{place}", _MESSAGE_BYTES)


def _changes(setup: Setup, old: Decision, new: Decision) -> Iterator[tuple[str, NativeAction]]:
    """Each with what a policy must control to make it."""
    if new.level != old.level:
        key, value = (b"bits", 32 * new.level) if setup.level_is_bits else (b"keep", new.level)
        yield "level", NativeAction(b"set-" + key, -1, key, value)
    if new.compress != old.compress:
        yield "level", NativeAction(b"compression-on" if new.compress else b"compression-off", -1)
    if (new.members, new.batches) == (old.members, old.batches):
        return
    for rank in range(setup.ranks):
        if new.members[rank] != old.members[rank]:
            yield "members", NativeAction(b"rejoin" if new.members[rank] else b"exclude", rank)
        if new.batches[rank] != old.batches[rank]:
            yield "batch", NativeAction(b"set-batch", rank, b"batch", new.batches[rank])


def _read(setup: Setup, native: NativeDecision) -> Decision:
    return Decision(
        native.level or setup.level,
        native.compress,
        array_at(native.member, ctypes.c_bool, setup.ranks)[:],
        array_at(native.batch, ctypes.c_int, setup.ranks)[:],
        native.probe_links,
        native.redistribute,
        native.quiet_steps,
    )


class _Definition:
    """A class as a gt_policy. Its state lives in the C code's memory between calls, so it goes to
    returning ranks and into checkpoints as any other policy's does."""

    def __init__(self, kind: type[Policy]) -> None:
        self._kind, self._fault = kind, b""
        if isinstance(kind.controls, str) or set(kind.controls) - _CONTROLS.keys():
            raise InputError(f"{kind.__name__}.controls must be a tuple of {', '.join(_CONTROLS)}")
        self._settings = _settings_of(kind)
        options = (structs.NativeOption * (len(self._settings) + 1))()
        for slot, setting in enumerate(self._settings):
            options[slot] = setting.option(slot * _SLOT_BYTES)
        self.row = structs.NativePolicy(
            kind.name.encode(),
            b"",
            options,
            sum(_CONTROLS[name] for name in set(kind.controls)) + _NEEDS_LOSS * kind.needs_loss,
            structs.CHECK(self._check),
            structs.STATE_BYTES(lambda *_: kind.state_bytes),
            structs.START(self._start),
            structs.DECIDE(self._decide),
        )

    def _instance(self, config: int) -> Policy:
        policy = object.__new__(self._kind)
        for slot, setting in enumerate(self._settings):
            setattr(policy, setting.name, setting.read(config + slot * _SLOT_BYTES))
        return policy

    def _check(self, config: int, setup: Any, failure: Any) -> int:
        try:
            self._instance(config).check(setup.contents)
        except Exception as raised:  # it cannot unwind through C
            cause = _encoded(f"{self._kind.name}: {raised}", _MESSAGE_BYTES)
            return int(failure.contents.refuse(cause))
        return 0

    def _start(self, config: int, setup: Any, state: int, native: Any) -> None:
        def call(policy: Policy, decision: Decision) -> str | None:
            policy.__init__()  # type: ignore[misc]
            return policy.start(setup.contents, decision)

        self._take_turn(config, setup.contents, state, native.contents, call)

    def _decide(self, config: int, setup: Any, state: int, seen: Any, native: Any) -> None:
        step = seen.contents
        step.ranks = array_at(step._ranks, structs.RankObservation, setup.contents.ranks)

        def call(policy: Policy, decision: Decision) -> str | None:
            return policy.decide(setup.contents, step, decision)

        self._take_turn(config, setup.contents, state, native.contents, call)

    def _take_turn(
        self,
        config: int,
        setup: Setup,
        state: int,
        native: NativeDecision,
        call: Callable[[Policy, Decision], str | None],
    ) -> None:
        try:
            memory = array_at(state, ctypes.c_char, self._kind.state_bytes)
            policy, decision = self._instance(config), _read(setup, native)
            settings = dict(vars(policy))
            vars(policy).update(json.loads(memory.value or b"{}"))
            reason = call(policy, decision)
            own = {k: v for k, v in vars(policy).items() if k not in settings or v != settings[k]}
            text = json.dumps(own).encode()
            if len(text) >= len(memory):
                raise ValueError(f"its state takes {len(text)} bytes; raise its state_bytes")
            memory.raw = text.ljust(len(memory), b"\0")
            self._write(setup, decision, str(reason or "its own rule"), native)
        except BaseException as raised:  # it cannot unwind through C
            native.fault = self._fault = _cause(raised)

    def _write(self, setup: Setup, new: Decision, reason: str, native: NativeDecision) -> None:
        old = _read(setup, native)
        if new.level != old.level and (setup.level == 0 or not 0 < new.level <= 1):
            raise ValueError("a level is above 0 and at most 1, for a compressor that has one")
        for needed, action in _changes(setup, old, new):
            if needed not in self._kind.controls:
                raise ValueError(f"to {action.action.decode()}, add {needed!r} to its controls")
            action.reason = _encoded(reason, _REASON_BYTES)
            native.explain(ctypes.addressof(native), action)
        native.level = native.level if new.level == old.level else new.level
        native.compress, native.quiet_steps = new.compress, new.quiet_steps
        native.probe_links, native.redistribute = new.probe_links, new.redistribute
        array_at(native.member, ctypes.c_bool, setup.ranks)[:] = new.members
        array_at(native.batch, ctypes.c_int, setup.ranks)[:] = new.batches
