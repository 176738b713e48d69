"""Chooses the kind of job for a model and a scenario."""

import contextlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ._carried import Stateful
from ._command import Changes, File
from ._ddp import DdpJob
from ._errors import Error, InputError
from ._fsdp import FsdpJob
from ._job import TIMEOUT, Job, Request
from ._live import OnDecision
from ._local_sgd import LocalSgdJob
from ._native import Bridge
from ._units import units_of
from ._whole_replicas import ReplicaJob

Attachment = Job


class _Refusal(Job):
    """Raises as any other job would, so that ranks with a fit model hear of it too."""

    def __init__(self, model: object, request: Request) -> None:
        self._model = model
        super().__init__([], request)

    def _check_input(self) -> None:
        raise InputError(
            "attach takes a DistributedDataParallel, a model under fully_shard, or with "
            "optimizer= a plain one, not a " + type(self._model).__name__
        )


def _island_ranks(scenario: File, changes: Changes | None) -> int:
    """0 without local SGD."""
    try:
        with contextlib.closing(Bridge(scenario, changes)) as bridge:
            return int((bridge.facts["outer"] or {"island": 0})["island"])
    except Error:  # the job loads it again, and tells every rank
        return 0


def attach(
    model: torch.nn.Module,
    scenario: File,
    changes: Changes | None = None,
    *,
    optimizer: Any = None,
    state: Stateful | Sequence[Stateful] = (),
    store: dist.Store | None = None,
    group: dist.ProcessGroup | None = None,
    output: File | None = None,
    scaler: torch.amp.GradScaler | None = None,
    timeout: timedelta = TIMEOUT,
    on_decision: OnDecision | None = None,
) -> Attachment:
    """Keeps the replicas in step as the scenario says. Every rank calls it, before training.

    The model is under DDP or FSDP2, or with `optimizer` it may be plain. Plain replicas, and the
    islands of `local-sgd`, go on when workers are lost. One that joins gets the model, the
    optimiser, its schedulers, and any other `state` that changes from step to step.

    Workers meet in `store`, and may then be started apart and at any time. Otherwise `group` holds
    the scenario's ranks: by default all, or for DDP without `optimizer` DDP's own. `close` writes
    the result files to `output`. With `scaler`, error feedback follows the loss scale. `timeout`
    is the longest that a rank waits for another that is alive. `on_decision` gets each decision of
    the policies, as results list them.
    """
    model = getattr(model, "_orig_mod", model)  # torch.compile's wrapper
    optimizer = getattr(optimizer, "optimizer", optimizer)  # accelerate's
    island = _island_ranks(scenario, changes)
    is_module, is_ddp = (
        isinstance(model, torch.nn.Module),
        isinstance(model, DistributedDataParallel),
    )
    units = units_of(model) if is_module else []
    if store and not island and (units or is_ddp):
        raise InputError(
            "DDP and FSDP over all ranks cannot lose one; with store=, give a plain model, or use "
            "them inside the islands of local-sgd"
        )
    if store and island <= 1:
        group = None
    elif not dist.is_initialized():
        raise InputError("call torch.distributed.init_process_group first, as under torchrun")
    elif group is None:
        group = model.process_group if is_ddp and optimizer is None else dist.group.WORLD
    request = Request(scenario, changes, group, output, scaler, timeout, store, on_decision)
    others = list(state) if isinstance(state, Sequence) else [state]
    if not is_module:
        return _Refusal(model, request)
    if island:
        return LocalSgdJob(model, units, optimizer, others, request)
    if units:
        return FsdpJob(model, units, request)
    if is_ddp:
        return DdpJob(model, request)
    if optimizer is None:
        return _Refusal(model, request)
    return ReplicaJob(model, [optimizer, *others], request)
