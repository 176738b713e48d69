"""A user's own model, as the simulator trains it: the gt_user_model of shared/learn."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, POINTER, c_bool, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass, field
from typing import Any

import torch

from ._buckets import matrix_of
from ._errors import Error, InputError
from ._model_copy import ModelCopy


@dataclass
class Training:
    """What `simulate`, `sweep` and `tune` take as `train`.

    `build()` returns an untrained model and its optimiser, and may add a scheduler.
    `loss(model, rank, step, batch)` returns that rank's mean loss on `batch` samples, which must
    depend only on those arguments and on PyTorch's own random numbers. `evaluate(model)` returns
    a number, the lower the better. `clip` is the largest norm of the gradient.

    Afterwards `model` is the one that the last simulation trained.
    """

    build: Callable[[], Any]
    loss: Callable[[Any, int, int, int], torch.Tensor]
    evaluate: Callable[[Any], float | torch.Tensor]
    clip: float | None = None
    model: torch.nn.Module | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        for name in "build", "loss", "evaluate":
            if not callable(given := getattr(self, name)):
                raise InputError(f"{name} must be a function, not a {type(given).__name__}")
        if self.clip is not None and not self.clip > 0:
            raise InputError(f"clip must be above 0, not {self.clip}")

    @contextlib.contextmanager
    def _lent(self) -> Iterator[ctypes.Structure]:
        """Raises what the user's code did, and leaves the caller's random numbers as they were."""
        replicas = _Replicas(self)
        gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
        with torch.random.fork_rng(gpus), torch.enable_grad():
            try:
                yield replicas.table()
            except Error:
                if not replicas.raised:
                    raise
        if replicas.raised:
            raise replicas.raised


class _Pass(ctypes.Structure):
    _fields_ = [
        ("step", c_int64),
        ("samples", c_int64),
        ("copy", c_int),
        ("shard", c_int),
        ("weight", c_float),
        ("leads", c_bool),
    ]


_MOVE = CFUNCTYPE(None, c_int, c_size_t, c_size_t, c_void_p)


class _Table(ctypes.Structure):
    _fields_ = [
        (
            "describe",
            CFUNCTYPE(c_bool, c_int64, c_int64, c_bool, POINTER(c_void_p), POINTER(c_size_t)),
        ),
        ("start", CFUNCTYPE(c_bool, c_int64, c_int, c_bool)),
        ("differentiate", CFUNCTYPE(c_bool, POINTER(_Pass), c_void_p, POINTER(c_double))),
        ("update", CFUNCTYPE(c_double, c_int, c_int64, c_void_p, c_float)),
        ("read_weights", _MOVE),
        ("write_weights", _MOVE),
        ("evaluate", CFUNCTYPE(c_bool, c_int, POINTER(c_double))),
    ]


def _floats(address: int, count: int) -> torch.Tensor:
    return torch.frombuffer((c_float * count).from_address(address), dtype=torch.float32)


def _number(value: Any, name: str) -> float:
    try:
        return float(value.detach() if torch.is_tensor(value) else value)
    except (TypeError, ValueError, RuntimeError):
        what = f"shape {list(value.shape)}" if torch.is_tensor(value) else type(value).__name__
        raise InputError(f"{name}() must return one number, not a {what}") from None


class _Replicas:
    """The calls of one command. Its simulations run one after another."""

    def __init__(self, training: Training) -> None:
        self.raised: BaseException | None = None
        self._training = training
        self._seed = 0
        self._copies: list[ModelCopy] = []
        self._unused: ModelCopy | None = None  # built to be described, with `_seed`
        self._layouts: dict[bool, tuple[list[int], Any]] = {}  # for islands or not

    def table(self) -> _Table:
        fields: Any = _Table._fields_
        calls = (kind(functools.partial(self._guarded, name)) for name, kind in fields)
        return _Table(*calls)

    def _guarded(self, name: str, *arguments: Any) -> float:
        """An exception cannot unwind through C."""
        try:
            answer = False if self.raised else getattr(self, f"_{name}")(*arguments)
        except BaseException as raised:
            self.raised, answer = raised, False
        return True if answer is None else answer

    def _build(self, seed: int) -> ModelCopy:
        torch.manual_seed(seed)
        copy = ModelCopy(self._training.build())
        taken = [self._training.model, *(other.model for other in self._copies)]
        own = set(map(id, copy.parameters))
        if any(id(p) in own for model in filter(None, taken) for p in model.parameters()):
            raise InputError("build() must make a new model each time, and it gave the last again")
        return copy

    def _backward(self, copy: ModelCopy, run: _Pass, weight: float = 1) -> float:
        """Each rank and step has its own random numbers, whatever the order of events."""
        seed = hash((self._seed, run.shard, run.step)) % 2**63
        torch.default_generator.manual_seed(seed)
        if copy.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)
        with contextlib.nullcontext() if run.leads else copy.keeping_buffers():
            loss = self._training.loss(copy.model, run.shard, run.step, run.samples)
            number = _number(loss, "loss")
            if not getattr(loss, "requires_grad", False):
                raise InputError(
                    "loss() must return a tensor that has a gradient, as before .item()"
                )
            (loss if weight == 1 else loss * weight).backward()
        return number

    def _order_of_arrival(self, copy: ModelCopy, samples: int) -> list[int]:
        arrived: dict[int, None] = {}
        hooks = [
            p.register_post_accumulate_grad_hook(lambda _, index=index: arrived.setdefault(index))
            for index, p in enumerate(copy.parameters)
        ]
        self._backward(copy, _Pass(samples=samples))
        for hook in hooks:
            hook.remove()
        copy.model.zero_grad()
        return [*(arrived | dict.fromkeys(range(len(copy.parameters))))]

    def _describe(self, seed: int, samples: int, islands: bool, shapes: Any, count: Any) -> None:
        if islands not in self._layouts:
            self._seed = seed
            copy = self._unused = self._build(seed)
            backwards = [*reversed(range(len(copy.parameters)))]
            order = backwards if islands else self._order_of_arrival(copy, samples)
            sizes = [size for index in order for size in matrix_of(copy.parameters[index])]
            self._layouts[islands] = order, (c_size_t * len(sizes))(*sizes)
        order, listed = self._layouts[islands]
        shapes[0], count[0] = ctypes.addressof(listed), len(order)

    def _start(self, seed: int, copies: int, islands: bool) -> None:
        self._copies = [self._unused] if self._unused and seed == self._seed else []
        self._seed, self._unused = seed, None
        while len(self._copies) < copies:
            self._copies.append(self._build(seed))
        first, order = self._copies[0].model, self._layouts[islands][0]
        for copy in self._copies:
            if len(copy.parameters) != len(order):
                raise InputError("build() must make the same kind of model each time")
            copy.lay_out(order)
            if copy.model is not first:
                copy.model.load_state_dict(first.state_dict())
        self._training.model = first

    def _differentiate(self, run: Any, gradient: int | None, loss: Any) -> None:
        copy, weight = self._copies[run[0].copy], run[0].weight
        loss[0] = self._backward(copy, run[0], 1 if gradient else weight)
        if gradient:
            copy.move_gradient(_floats(gradient, copy.values), weight)

    def _update(self, index: int, step: int, gradient: int | None, scale: float) -> float:
        copy = self._copies[index]
        if gradient:
            copy.take_gradient(_floats(gradient, copy.values), scale)
        return copy.update(step, self._training.clip)

    def _read_weights(self, index: int, offset: int, count: int, weights: int) -> None:
        self._copies[index].read_weights(offset, _floats(weights, count))

    def _write_weights(self, index: int, offset: int, count: int, weights: int) -> None:
        self._copies[index].write_weights(offset, _floats(weights, count))

    def _evaluate(self, index: int, loss: Any) -> None:
        model = self._copies[index].model
        modes = [(module, module.training) for module in model.modules()]
        model.eval()
        torch.default_generator.manual_seed(0)  # the same held-out samples each time
        with torch.no_grad():
            loss[0] = _number(self._training.evaluate(model), "evaluate")
        for module, was_training in modes:
            module.training = was_training
