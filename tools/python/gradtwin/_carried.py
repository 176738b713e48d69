"""What a worker that joins needs besides the job's own state: the model, the optimiser, and
whatever else changes from step to step."""

import gc
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch.distributed.tensor import DTensor
from torch.optim.lr_scheduler import LRScheduler

from ._errors import Error
from ._updates import local


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


def _holders_of(objects: list[Any]) -> list[Any]:
    """What has one of them as an attribute, among other things. A list of all objects would also
    have those that another thread is in the midst of building or freeing."""
    direct = gc.get_referrers(*objects)
    return direct + gc.get_referrers(*(one for one in direct if type(one) is dict))


def _schedulers_of(parts: Sequence[Any]) -> list[LRScheduler]:
    """Those that set the rates of these optimisers, in the same order on every rank. An optimiser
    does not know its schedulers, so they are looked for among what holds it."""
    optimizers = [getattr(part, "optimizer", part) for part in parts]
    holders, own = _holders_of(optimizers), set(map(id, optimizers))
    found = {id(one): one for one in holders if issubclass(type(one), LRScheduler)}.values()
    inner = {id(child) for one in found for child in getattr(one, "_schedulers", ())}
    unlisted = [one for one in found if id(one) not in inner | set(map(id, parts))]

    def settings(one: LRScheduler) -> str:
        return str([type(one), *(v for v in vars(one).values() if isinstance(v, int | float))])

    return sorted((one for one in unlisted if id(one.optimizer) in own), key=settings)


def _local_state(part: Any) -> dict[str, Any]:
    state: dict[str, Any] = part.state_dict()
    if not isinstance(part, torch.optim.Optimizer):
        return state
    moments = {i: {k: local(v) for k, v in own.items()} for i, own in state["state"].items()}
    return state | {"state": moments}


def _in_shards(optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> dict[str, Any]:
    def like(p: torch.Tensor, value: Any) -> Any:
        if not isinstance(p, DTensor) or getattr(value, "shape", None) != local(p).shape:
            return value
        shard = value.to(p.device)
        return DTensor.from_local(
            shard, p.device_mesh, p.placements, shape=p.shape, stride=p.stride()
        )

    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    moments = state["state"].items()
    return state | {
        "state": {i: {k: like(parameters[i], v) for k, v in own.items()} for i, own in moments}
    }


class Buffers:
    """Stands for a model whose weights travel otherwise."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model

    def state_dict(self) -> dict[str, Any]:
        return dict(self._model.named_buffers())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, buffer in self._model.named_buffers():
            buffer.detach().copy_(state[name])


class Carried:
    def __init__(self, model: Stateful, others: Sequence[Any]) -> None:
        self._given = [model, *others]
        self._parts: list[Any] | None = None

    def find_schedulers(self, again: bool = False) -> None:
        """That takes a while, so call it before anybody waits for the state."""
        if again or self._parts is None:
            self._parts = [*self._given, *_schedulers_of(self._given[1:])]

    def state(self, with_moments: bool = True) -> list[dict[str, Any]]:
        """Without moments, an optimiser gives only its settings."""
        parts = self._parts or self._given
        states = [_local_state(part) for part in parts]
        for part, state in zip(parts, states, strict=True):
            if not with_moments and isinstance(part, torch.optim.Optimizer):
                state["state"] = None
        return states

    def load(self, states: list[dict[str, Any]]) -> None:
        parts = self._parts or self._given
        if len(states) != len(parts):
            raise Error(
                f"the state is of {len(states)} objects, and this worker has {len(parts)}; give "
                "each the same optimiser, schedulers and `state`"
            )
        for part, state in zip(parts, states, strict=True):
            if not isinstance(part, torch.optim.Optimizer):
                part.load_state_dict(state)
            elif state["state"] is None:
                for group, settings in zip(part.param_groups, state["param_groups"], strict=True):
                    group.update({k: v for k, v in settings.items() if k != "params"})
            else:
                part.load_state_dict(_in_shards(part, state))
