"""A scenario's compressor and policies as a DDP communication hook."""

import dataclasses
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

from ._errors import InputError
from ._gradients import GradientJob
from ._job import Request
from ._updates import after_backward


def check_hookable(model: DistributedDataParallel) -> None:
    if getattr(model, "_comm_hooks", None):
        raise InputError("the model already has a communication hook, and DDP allows one")
    if any(getattr(part, "sparse", None) is True for part in model.modules()):
        raise InputError("gradtwin cannot reduce sparse gradients; use sparse=False")


def _bucket_settings(model: Any, first_bytes: int, other_bytes: int) -> dict[str, Any] | None:
    """DDP's attributes for these sizes, or None if it cannot have them."""
    settings: dict[str, Any] = {"bucket_bytes_cap": other_bytes}
    if hasattr(model, "_bucket_config"):
        sizes = {"first_bucket_bytes_cap": first_bytes, "per_bucket_bytes_caps": (), **settings}
        return settings | {"_bucket_config": dataclasses.replace(model._bucket_config, **sizes)}
    if first_bytes not in (other_bytes, dist._DEFAULT_FIRST_BUCKET_BYTES):
        return None
    return settings | {"bucket_bytes_cap_default": first_bytes != other_bytes}


def _resize_buckets(model: Any, first_bytes: int, other_bytes: int) -> bool:
    """DDP takes its bucket sizes only when it is built, so this builds its reducer again.

    That needs DDP's private parts, as PyTorch 2.8 and 2.13 have them. False if the sizes differ.
    """
    settings = _bucket_settings(model, first_bytes, other_bytes)
    if settings and all(getattr(model, name, None) == value for name, value in settings.items()):
        return True
    spellings = "_build_params_for_reducer", "_build_parameters_for_reducer"
    listers = [getattr(model, name) for name in spellings if hasattr(model, name)]
    if not settings or not listers or model._has_rebuilt_buckets:
        return False
    model._remove_autograd_hooks()
    vars(model).update(settings)
    parameters, sparse = listers[0]()
    names = model._build_debug_param_to_name_mapping(parameters)
    model._ddp_init_helper(parameters, sparse, names, model.static_graph)
    if model.static_graph:
        model.reducer._set_static_graph()
        model.logger._set_static_graph()
    return True


class DdpJob(GradientJob):
    """Once this is closed, the model reduces its gradients as plain DDP does."""

    def __init__(self, model: DistributedDataParallel, request: Request) -> None:
        parameters: list[torch.Tensor] = [
            parameter
            for name, parameter in model.module.named_parameters()
            if parameter.requires_grad and name not in model.parameters_to_ignore
        ]
        self._model = model
        super().__init__(parameters, request)
        self._index = {id(parameter): index for index, parameter in enumerate(parameters)}
        self._pending: list[tuple[torch.futures.Future[torch.Tensor], torch.Tensor]] = []
        facts = self._bridge.facts
        if not _resize_buckets(model, int(facts["first_bucket_bytes"]), int(facts["bucket_bytes"])):
            self._warn(
                "DDP's buckets are not the scenario's, so gradients are copied and overlap may "
                f"suffer. Build DDP with bucket_cap_mb={facts['bucket_bytes'] / 2**20:g}."
            )
        model.register_comm_hook(None, self._reduce)

    def _check_input(self) -> None:
        facts, model = self._bridge.facts, self._model
        check_hookable(model)
        if facts["zero"]:
            raise self._mismatch(
                "a model under DDP is not sharded, as the scenario's is; apply fully_shard to it"
            )
        if facts["moves_ranks"] or facts["moves_batches"]:
            raise self._mismatch(
                "a hook cannot leave a rank out or change its batch, as this scenario "
                "does; give attach the model without DDP and optimizer=, or use gradtwin.Trainer"
            )
        self._check_ranks("DDP", model.process_group, range(facts["ranks"]))

    def _reduce(self, _: object, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
        if self._closed:
            return allreduce_hook(self._model.process_group, bucket)
        if not self._pending:
            self._begin_reduction()
        buffer = bucket.buffer()
        devices = [buffer.device] if buffer.is_cuda else None
        future: torch.futures.Future[torch.Tensor] = torch.futures.Future(devices=devices)
        self._pending.append((future, buffer))
        self._add([self._index[id(parameter)] for parameter in bucket.parameters()], buffer)
        if bucket.is_last():  # the backward pass is over, so there is nothing left to overlap
            self._finish()
            while self._arrival_hooks:
                self._arrival_hooks.pop().remove()
            # DDP has yet to queue the callback that gives the parameters their gradients.
            after_backward(lambda: after_backward(self._note_gradient))
            while self._pending:
                waiting, mean = self._pending.pop()
                waiting.set_result(mean)
        return future
