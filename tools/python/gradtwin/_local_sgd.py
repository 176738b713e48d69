"""Local SGD after an optimiser's steps: DiLoCo, its streaming form and SparseLoCo.

Islands keep in step inside by their own DDP or FSDP. Each rank exchanges its part of the outer
gradient with the rank at its place in every other island.
"""

import contextlib
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

from . import _state
from ._agreement import Description
from ._buckets import matrix_of
from ._carried import Buffers, Carried
from ._ddp import check_hookable
from ._elastic import ElasticJob
from ._errors import Disconnected, InputError
from ._job import Request
from ._outer import OuterOptimizer
from ._units import Unit, check_covered
from ._updates import flat, local
from ._view import Motion


class LocalSgdJob(ElasticJob):
    """A round is `local_steps` steps. In it each fragment in turn leaves, and arrives `delay` steps
    later, where it is committed. If a worker is lost meanwhile, the rest send theirs again."""

    _worker_name = "island"

    def __init__(
        self,
        model: torch.nn.Module,
        units: list[Unit],
        optimizer: Any,
        others: Sequence[Any],
        request: Request,
    ) -> None:
        self._model, self._units, self._optimizer = model, units, optimizer
        self._position = 0  # steps taken in this round
        self._fragment = 0  # the next to arrive
        self._gradient: torch.Tensor | None = None  # its outer gradient, once it is due to leave
        self._travelling: torch.Tensor | None = None  # a copy of that, or once here the mean
        self._failure: Disconnected | None = None  # of that
        self._arrived = self._started = False
        self._has_probed = False  # it has taken a whole step since it was left out
        sharded = [p for unit in units for p in unit.parameters]
        super().__init__(sharded or [p for p in model.parameters() if p.requires_grad], request)
        self._scaler = None  # an outer gradient is a change of weights, whatever the loss scale

        self._agree(self._lay_out)
        carried = Carried(Buffers(model), [optimizer, *others, *filter(None, [request.scaler])])
        self._enter(model, carried, may_lose=not self._narrows_ddp)
        shards = self._bridge.facts["shards"]
        store = dist.PrefixStore(f"copies {self._place % shards}", self._island_store)
        self._copies = self._network.new_group(store, self._place // shards, self._size // shards)
        self._outer = OuterOptimizer(
            self._flat, self._bridge.pieces(), self._copies, self._settings
        )
        first = self._outer.weights()
        self._among_members(lambda: self._network.peers.broadcast(first, 0))  # as DDP does
        self._outer.set_weights(first)
        if self._narrows_ddp:
            self._narrow_ddp()
        self._follow_steps(request.scaler)

    # Setting up

    def _follow_steps(self, scaler: torch.amp.GradScaler | None) -> None:
        """A scaler skips the optimiser's step after an overflow, and may do so on one island only.
        It is updated all the same, so then that counts the steps."""
        optimizer, eager = self._optimizer, torch.compiler.disable
        self._hooks.append(optimizer.register_step_pre_hook(eager(self._start)))
        if not scaler or not scaler.is_enabled():
            self._hooks.append(optimizer.register_step_post_hook(eager(self._stepped)))
            return
        update = scaler.update

        def update_and_count(*arguments: Any, **keywords: Any) -> None:
            update(*arguments, **keywords)
            self._start()
            self._stepped()

        scaler.update = update_and_count
        self._hooks.append(SimpleNamespace(remove=lambda: setattr(scaler, "update", update)))

    def _ranks_of_island(self) -> range:
        size = self._settings["island"]
        return range(self.island * size, (self.island + 1) * size)

    def _check_input(self) -> None:
        facts, model = self._bridge.facts, self._model
        self._settings: dict[str, Any] = facts["outer"]
        self._narrows_ddp = False
        ranks = self._ranks_of_island()
        if not isinstance(self._optimizer, torch.optim.Optimizer):
            raise self._mismatch("local-sgd follows the optimiser's steps; give attach optimizer=")
        if bool(self._units) != bool(facts["zero"]):
            raise self._mismatch(
                "an island under FSDP needs a strategy.island of several ranks with parallel.zero, "
                "and such a scenario needs fully_shard"
            )
        if self._units:
            self._check_shards()
        elif isinstance(model, DistributedDataParallel):
            self._check_ddp(model)
        elif len(ranks) > 1:
            raise self._mismatch(f"an island of {len(ranks)} ranks needs DDP or fully_shard inside")

    def _check_shards(self) -> None:
        ranks, shards = self._ranks_of_island(), self._bridge.facts["shards"]
        check_covered(self._model, self._units)
        first = self._rank - self._rank % shards
        for unit in self._units:
            if not unit.shards or (shards < len(ranks) and not unit.copies):
                raise self._mismatch("FSDP's mesh must be the ranks of one island")
            self._check_ranks("a copy of the model", unit.shards, range(first, first + shards))
            if unit.copies:
                copies = ranks[self._rank % shards :: shards]
                self._check_ranks("HSDP's all-reduce", unit.copies, copies)

    def _check_ddp(self, model: DistributedDataParallel) -> None:
        ranks, everyone = self._ranks_of_island(), range(self._bridge.facts["ranks"])
        if not self._group:
            self._check_alone(model.process_group)
            return
        self._narrows_ddp = len(ranks) < len(everyone) == model.process_group.size()
        if self._narrows_ddp and self._bridge.facts["moves_ranks"]:
            raise self._mismatch(
                "DDP over all ranks would wait for an island that is left out; give DDP its "
                "island's process_group"
            )
        if self._narrows_ddp:
            check_hookable(model)
        self._check_ranks("DDP", model.process_group, everyone if self._narrows_ddp else ranks)

    def _check_alone(self, group: dist.ProcessGroup) -> None:
        if group.size() > 1:
            raise self._mismatch(f"DDP spans {group.size()} ranks, and an island has one")

    def _narrow_ddp(self) -> None:
        """DDP spans all ranks, as accelerate builds it, so a hook keeps it to the island."""
        model = self._model
        if model.find_unused_parameters or (model.broadcast_buffers and model.modules_buffers):
            self._warn(
                "DDP spans all islands, so its broadcast of buffers or its search for unused "
                "parameters makes them wait for each other at every step. Turn those off, or give "
                "DDP its island's process_group."
            )
        model.register_comm_hook(None, self._reduce_in_island)

    def _reduce_in_island(
        self, _: object, bucket: dist.GradBucket
    ) -> torch.futures.Future[torch.Tensor]:
        if self._closed:
            return allreduce_hook(self._model.process_group, bucket)
        work = self._island.begin_all_reduce(bucket.buffer().div_(self._island.size))
        return work.get_future().then(lambda summed: summed.value()[0])

    def _local_tensors(self) -> list[torch.Tensor]:
        """From the last layer to the first and then FSDP's root, as the simulator has them."""
        tensors = [p.detach() for p in self._parameters]
        if self._units:  # FSDP may replace them when it first runs
            tensors = [p.detach().to_local() for unit in self._units for p in unit.parameters]
        return [tensor for tensor in reversed(tensors) if tensor.numel()]

    def _flat(self) -> list[torch.Tensor]:
        return [flat(tensor) for tensor in self._local_tensors()]

    def _lay_out(self) -> Description:
        shapes = [matrix_of(tensor) for tensor in self._local_tensors()]
        if not shapes:
            raise InputError("the model is so small that a rank holds none of its weights")
        self._bridge.lay_out(shapes)
        return {}

    def _reduced_values(self) -> int:
        return max(1, super()._reduced_values() // int(self._settings["island"]))

    def _layout(self) -> Description:
        shown = {
            key: self._settings[key] for key in ("island", "local_steps", "fragments", "delay")
        }
        return {"layout": f"local-sgd with {shown | {'shard': self._bridge.facts['shards']}}"}

    # A round

    def _start(self, *_: object) -> None:
        """Only now, so that weights may be loaded after `attach`."""
        self._check_going_on()
        self._carried.find_schedulers()
        if not self._started:
            self._started = True
            self._outer.shared.copy_(self._outer.weights())
            self._advance()

    def _stepped(self, *_: object) -> None:
        if self._is_over:
            return
        self._team.heartbeat.note_step()
        if self._is_in:
            self._position += 1
            self._advance()
        if not self._is_in and self._has_probed:
            self._stand_by()
            self._advance()
        self._has_probed = True

    def _step_out(self) -> None:
        super()._step_out()
        self._gradient, self._position, self._fragment = None, 0, 0
        self._has_probed = self._team.seat is None

    def _arrival(self) -> int:
        """The position at which the next fragment arrives."""
        steps, fragments = self._settings["local_steps"], self._settings["fragments"]
        return int(steps * (self._fragment + 1) // fragments)

    def _advance(self) -> None:
        """Does all that is due after `_position` steps."""
        delay = self._settings["delay"]
        while self._is_in and not self._is_over and not self._ending:
            arrival = self._arrival()
            if self._gradient is None and self._position >= arrival - delay:
                self._take_gradient()
                if delay > 0 and not self._network.epoch.is_over:
                    self._send()
            if self._position < arrival:
                return
            self._exchange(delayed=delay > 0)

    def _take_gradient(self) -> None:
        self._gradient = self._outer.gradient(self._fragment)
        if not self._is_finite(self._gradient):
            self._recover()
            self._gradient.zero_()

    def _send(self) -> None:
        assert self._gradient is not None
        self._begin()
        self._travelling, self._arrived = self._gradient * self._turn().weight, False
        self._streams.call("keep")
        buckets, address = self._outer.buckets_of(self._fragment), self._travelling.data_ptr()
        try:
            self._streams.call("exchange", buckets.start, len(buckets), address, 4)
        except Disconnected as failure:
            self._failure = failure

    def _await_reduction(self) -> None:
        if self._travelling is not None and not self._arrived and not self._failure:
            try:
                self._travelling.mul_(self._streams.finish())
                self._arrived = True
            except Disconnected as failure:
                self._failure = failure
        if self._failure:
            raise self._failure

    def _abandon(self) -> None:
        if self._travelling is not None:
            self._streams.drain()
            self._network.drain()
            self._streams.call("take_back", 0)
        self._travelling = self._failure = None

    def _is_finite(self, values: torch.Tensor) -> bool:
        """On all of the island's ranks."""
        return all(self._island.share_number(bool(values.isfinite().all())))

    def _recover(self) -> None:
        """Throws away the island's steps since it had the shared weights."""
        self._outer.set_weights(self._outer.shared)
        for state in self._optimizer.state.values():
            for moments in state.values():
                if torch.is_tensor(moments) and moments.is_floating_point():
                    local(moments).nan_to_num_(0, 0, 0)
        self._warn(
            f"The weights of island {self.island} were not finite, so it went back to the shared "
            "ones. Skip the optimiser's step when the loss or the gradient is not finite.",
            speaker=self._ranks_of_island()[0],
        )

    def _exchange(self, delayed: bool) -> None:
        """Commits the next fragment, and applies it."""

        def reduce() -> None:
            if self._travelling is None:
                self._send()
            self._await_reduction()

        ends_round = self._fragment + 1 == self._settings["fragments"]
        kind = Motion.COMMIT_AND_ADMIT if ends_round else Motion.COMMIT
        if not self._transact(reduce, kind, self._position * ends_round):
            return
        mean, self._travelling, self._gradient = self._travelling, None, None
        assert mean is not None
        if not self._is_finite(mean):  # as when a compressor overflows
            self._streams.call("take_back", 0)
            mean = None
        self._outer.step(self._fragment, mean, delayed)
        self._fragment += 1
        if ends_round:
            self._position = self._fragment = 0
            self._after_round()

    # Joining, and ending

    def _lay_out_again(self) -> None:
        self._lay_out()

    def _gift(self, is_new: bool) -> Any:
        """An island that has been in before keeps the moments of its inner optimiser."""
        return self._outer.shared, self._outer.momentum, self._carried.state(with_moments=is_new)

    def _take_gift(self, gift: Any) -> None:
        shared, momentum, carried = gift
        self._outer.shared.copy_(shared)
        self._outer.momentum.copy_(momentum)
        self._carried.load(carried)

    def _on_return(self) -> None:
        self._outer.set_weights(self._outer.shared)

    def _conclude(self) -> None:
        """Ends the round under way."""
        self._start()
        while self._is_in and self._position > 0:
            if self._gradient is None:
                self._take_gradient()
            self._exchange(delayed=False)

    def _hand_back(self) -> None:
        self._outer.set_weights(self._outer.shared)

    def _release(self) -> None:
        super()._release()
        self._copies.close()

    # What the user sees

    @property
    def steps(self) -> int:
        """It stands still while the island is left out, and jumps when it returns."""
        return super().steps + self._position

    def _turns_read(self) -> int:
        return super()._turns_read() + self._position

    @property
    def island(self) -> int:
        return int(self._rank // self._settings["island"])

    @property
    def _stride(self) -> int:
        return self._size

    def _outer_fields(self, gradient: torch.Tensor | None) -> _state.Fields:
        fields = {"shared_weights": self._outer.shared, "outer_momentum": self._outer.momentum}
        fields["island_weights"] = self._outer.weights()
        fields["round"] = torch.tensor([self._position, self._fragment, self._started])
        return fields | ({} if gradient is None else {"unsent_gradient": gradient})

    def _own_state(self) -> _state.Fields:
        """With the island's weights, which between outer steps are not those of any other. A
        fragment on its way is not committed, so it is saved as one that has yet to leave."""
        own = {}
        if self._bridge.facts["keeps_memory"]:
            fields = _state.own_fields if self._travelling is None else _state.kept_fields
            own = fields(self._bridge, self._device)
        return _state.copies(own | self._outer_fields(self._gradient))

    def _model_state(self, states: list[dict[str, Any]]) -> dict[str, Any]:
        at_place = [state for state in states if state["rank"] % self._size == self._place]
        if not at_place:
            raise InputError(
                f"rank {self._rank} was given the state of rank {states[0]['rank']}, which has "
                "another place in its island"
            )
        return super()._model_state(at_place)

    def _fields_to_load(self, state: dict[str, Any]) -> _state.Fields:
        self._stride_in(state["job"])
        with contextlib.suppress(Disconnected):
            self._await_reduction()
        own = state["own"]
        self._has_mean = "outer_gradient" in own  # which version 2 held in the gradient's place
        if self._has_mean:
            own["unsent_gradient"] = own["outer_gradient"]
        gradient = own.get("unsent_gradient")
        self._loaded = self._outer_fields(
            None if gradient is None else gradient.to(self._device, copy=True)
        )
        return super()._fields_to_load(state) | self._loaded

    def load_state_dict(self, state: dict[str, Any] | Sequence[dict[str, Any]]) -> None:
        """Every rank calls this together, after loading the model, whose weights it sets."""
        super().load_state_dict(state)
        loaded, self._loaded = self._loaded, {}
        self._position, self._fragment, started = loaded["round"].tolist()
        self._gradient, self._started = loaded.get("unsent_gradient"), bool(started)
        self._travelling, self._arrived = None, self._has_mean
        if self._has_mean and self._gradient is not None:
            self._travelling = self._gradient.clone()
            self._streams.call("keep")
        self._outer.set_weights(loaded["island_weights"])
        if not self._is_in:
            self._gradient, self._travelling, self._position, self._fragment = None, None, 0, 0
