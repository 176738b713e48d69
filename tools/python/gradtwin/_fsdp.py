"""A scenario's compressor and policies in place of FSDP2's reduce-scatter, or under HSDP of its
all-reduce between copies. Each unit is one bucket."""

import functools
import re
from typing import Any

import torch
import torch.distributed as dist

from ._agreement import Description
from ._errors import Error, InputError
from ._job import Request
from ._reducing import ReducingJob
from ._resharding import in_other_shards
from ._units import Unit, check_covered
from ._updates import after_backward


class FsdpJob(ReducingJob):
    """Once this is closed, FSDP has its own collectives back."""

    def __init__(self, model: torch.nn.Module, units: list[Unit], request: Request) -> None:
        self._model, self._units = model, units
        self._reduced = [unit for unit in units if unit.parameters]
        super().__init__([p for unit in units for p in unit.parameters], request)
        facts = self._bridge.facts
        self._bridge.lay_out([(1, self._values_of(unit)) for unit in self._reduced])
        self._copy = self._network.group(self._ranks_of_copy())
        self._weight: float = self._turn().weight  # of this rank's share of the batch
        self._passes = 0  # in this step
        self._pass_reduces = False
        if len(units) > 1 and any(unit.reshards for unit in units[1:]) != (facts["zero"] == 3):
            self._warn(
                f"The scenario has stage {facts['zero']}, so the simulator times a model built "
                f"with reshard_after_forward={facts['zero'] == 3}, and this one is not."
            )
        for unit in units:
            scatter = self._scatter_plainly if self._hybrid else self._scatter
            unit.intercept(
                self._gather,
                functools.partial(scatter, unit),
                functools.partial(self._all_reduce, unit),
            )
        self._hooks.append(
            model.register_forward_pre_hook(torch.compiler.disable(self._count_pass))
        )

    def _ranks_of_copy(self) -> range:
        first = self._rank - self._rank % self._shards
        return range(first, first + self._shards)

    def _check_input(self) -> None:
        facts = self._bridge.facts
        self._shards: int = facts["shards"]
        self._hybrid = self._shards < facts["ranks"]
        if not facts["zero"]:
            raise self._mismatch(
                "the model is under FSDP, and the scenario is not sharded; set parallel.zero: 3"
            )
        if facts["ranks"] == 1:
            raise self._mismatch("FSDP on one rank has nothing to reduce")
        if facts["moves_batches"]:
            raise self._mismatch(
                "attach cannot change a rank's batch, as this scenario's policies do"
            )
        if facts["unequal_batches"] and self._hybrid:
            raise self._mismatch(
                "unequal batches need one copy over all the ranks; leave out shard"
            )
        check_covered(self._model, self._units)
        for unit in self._units:
            if unit.is_intercepted:
                raise InputError("the model is attached or being captured already; end that first")
            shards = unit.shards.size() if unit.shards else 1
            if shards != self._shards:
                raise self._mismatch(
                    f"FSDP shards a copy among {shards} ranks, and the scenario among "
                    f"{self._shards}; set parallel.shard: {shards}"
                )
            if unit.shards:
                self._check_ranks("a copy of the model", unit.shards, self._ranks_of_copy())
            if self._hybrid and not unit.copies:
                raise self._mismatch(
                    "the scenario has several copies, so FSDP needs a mesh of two dimensions"
                )
            if self._hybrid:
                peers = range(self._rank % shards, facts["ranks"], shards)
                self._check_ranks("HSDP's all-reduce", unit.copies, peers)

    def _values_of(self, unit: Unit) -> int:
        return unit.shard_values * (1 if self._hybrid else self._shards)

    def _reduced_values(self) -> int:
        return sum(map(self._values_of, self._reduced))

    def _layout(self) -> Description:
        return {"layout": f"FSDP with {len(self._reduced)} units in {self._shards} shards"}

    @property
    def _stride(self) -> int:
        return self._shards if self._hybrid else 1

    def _shards_in(self, saved: Description) -> int | None:
        found = re.fullmatch(
            rf"FSDP with {len(self._reduced)} units in (\d+) shards", saved.get("layout", "")
        )
        by_rows = all(p.placements[-1].is_shard(0) for p in self._parameters)
        return int(found[1]) if found and by_rows else None

    def _stride_in(self, saved: Description) -> int:
        if not (shards := self._shards_in(saved)):
            return super()._stride_in(saved)
        return shards if shards < saved["ranks"] else 1

    def _converted(self, saved: Description, rank: int, values: torch.Tensor) -> torch.Tensor:
        shards = self._shards_in(saved)
        if not shards or (shards, self._stride_in(saved)) == (self._shards, self._stride):
            return values
        old = rank % shards if shards < saved["ranks"] else None
        new = self._rank % self._shards if self._hybrid else None
        shapes = [[p.shape for p in unit.parameters] for unit in self._reduced]
        return in_other_shards(values, shapes, (shards, old), (self._shards, new))

    def _count_pass(self, *_: object) -> None:
        self._passes += torch.is_grad_enabled()

    def _ring_bytes(self, whole: torch.Tensor, members: int) -> float:
        return float(whole.nbytes * (members - 1) / members)

    def _gather(self, original: Any, **call: Any) -> Any:
        """Gloo's all-gather and reduce-scatter are slower than a ring's, so a CPU's go through the
        job's own connections."""
        whole, members = call["output_tensor"], call["group"].size()
        with self._waiting(self._ring_bytes(whole, members)):
            if whole.device.type != "cpu" or members != self._shards:
                return original(**call)
            slots = list(whole.view(members, -1))
            slots[self._copy.member].copy_(call["input_tensor"])
            self._copy.gather(slots)
        return None

    def _scatter_plainly(self, unit: Unit, original: Any, **call: Any) -> Any:
        whole = call["input_tensor"]
        with self._waiting(self._ring_bytes(whole, self._shards)):
            if whole.device.type != "cpu":
                return original(**call)
            summed = self._copy.reduce_scatter(whole)
        scale = unit.factor(call["op"], self._shards) / self._shards
        torch.mul(summed, scale, out=call["output_tensor"])
        return None

    def _scatter(self, unit: Unit, _: Any, **call: Any) -> None:
        values, scale = self._reduce(unit, call["input_tensor"])
        own = values.view(self._shards, -1)[self._rank]
        call["output_tensor"].copy_(own.mul_(scale * unit.factor(call["op"], self._shards)))

    def _all_reduce(self, unit: Unit, _: Any, tensor: torch.Tensor, op: dist.ReduceOp) -> None:
        if not self._hybrid:  # a mesh with one copy
            return
        values, scale = self._reduce(unit, tensor)
        tensor.copy_(values.mul_(scale * unit.factor(op, self._network.peers.size)))

    def _reduce(self, unit: Unit, gradient: torch.Tensor) -> tuple[torch.Tensor, float]:
        """The mean is the values that this returns times its scale."""
        if len(gradient) != self._values_of(unit):
            raise Error(
                "some parameters of an FSDP unit got no gradient, or were frozen after attach; for "
                "the first, call set_reduce_scatter_unused_params(True) on the model"
            )
        if not self._pass_reduces:
            self._begin_pass()
        plain = self._bridge.facts["scenario"]["compressor"]["kind"] == "none"
        values = gradient if plain and gradient.dtype == torch.bfloat16 else gradient.float()
        if self._weight != 1:
            values.mul_(self._weight)
        bucket = self._reduced.index(unit)
        self._streams.call("exchange", bucket, 1, values.data_ptr(), values.element_size())
        return values, self._streams.finish()

    def _begin_pass(self) -> None:
        self._begin_reduction()
        self._pass_reduces = True
        after_backward(self._end_pass)

    def _end_pass(self) -> None:
        """A step is not expected to end before it has had the scenario's micro-batches."""
        self._pass_reduces = False
        self._updates.reduced(self._parameters[0])
        passes = max(self._passes, self._reductions + 1)
        self._end_reduction(may_end_step=passes >= self._bridge.facts["accumulate"])

    def _end_step(self) -> None:
        self._passes = 0
        super()._end_step()

    def _conclude(self) -> None:
        self._await_closing()
        for unit in self._units:
            unit.restore()
