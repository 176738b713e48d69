"""What every kind of job shares: one rank's reducer, policies, state and records."""

import contextlib
import ctypes
import functools
import json
import os
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _get_process_group_store

from . import _resharding, _saving, _state
from ._agreement import Description, check_alike, check_same_job, failed, flatten, gather, identity
from ._command import Changes, File
from ._errors import Error, InputError
from ._live import Live, OnDecision
from ._native import STEP_RECORD, Bridge, NativeTurn
from ._network import Network, uses_nccl
from ._records import Archive, Record, gathered
from ._streams import QueuedStreams, streams_for

TIMEOUT = timedelta(minutes=30)
_Self = TypeVar("_Self", bound="Job")


@dataclass(frozen=True)
class Request:
    """The arguments of `attach`. `group` holds the ranks that start together: all of the
    scenario's, or with a `store` whole islands, or is None for a rank on its own."""

    scenario: File
    changes: Changes | None
    group: dist.ProcessGroup | None
    output: File | None
    scaler: torch.amp.GradScaler | None
    timeout: timedelta
    store: dist.Store | None = None
    on_decision: OnDecision | None = None


class Job:
    """What `attach` returns. Its subclasses touch the model only once all ranks have accepted."""

    _commits = False  # each step counts only once the members have voted for it

    def __init__(self, parameters: list[torch.Tensor], request: Request) -> None:
        self.summary: dict[str, Any] | None = None
        self._parameters, self._request = parameters, request
        self._group, self._output = request.group, request.output
        self._rank: int = request.group.rank() if request.group else 0
        self._scaler, self._loss_scale = request.scaler, 0.0
        self._records: list[Record] = []
        self._archive: Archive | None = None
        self._warnings: list[str] = []
        self._hooks: list[Any] = []
        self._other_bytes = 0.0  # sent in this step by collectives that are not the reducer's
        self._passed_over = 0  # batches, since the last commit
        self._checked = self._closed = False
        self._last_steps = 0  # once it is closed
        self._live = Live(request.on_decision)

        self._description = self._agree(self._load)
        self._name = self._from_all(uuid.uuid4().hex[:12])[0]
        if request.store:
            self._store = dist.PrefixStore("gradtwin", request.store)
            self._name = self._store.compare_set("name", "", self._name).decode()
        else:
            own_store = _get_process_group_store(self._group)
            self._store = dist.PrefixStore(f"gradtwin-{self._name}", own_store)
        nccl = uses_nccl(self._group, self._device)
        self._network = Network(self._store, self._rank, self._device, nccl, request.timeout)
        self._open_bridge()
        self._warn_of_gaps(sum(parameter.numel() for parameter in parameters))

    def _open_bridge(self) -> None:
        self._live.needs_loss = self._bridge.facts["needs_loss"]
        devices, values = self._streams.devices, self._reduced_values()
        self._bridge.open(self._host_calls(), self._rank, devices, values, self._commits)

    def _agree(self, describe: Callable[[], Description]) -> Description:
        """Raises the same on every rank if it fails on any, or if their descriptions differ."""
        try:
            own = describe()
        except Error as failure:  # the other ranks must hear of it, or they would wait
            if not self._group:
                raise
            own = failed(failure)
        descriptions = self._from_all(own)
        check_alike(descriptions, [f"rank {rank}" for rank in range(len(descriptions))])
        return own

    def _load(self) -> Description:
        self._bridge = Bridge(self._request.scenario, self._request.changes)
        facts, started = self._bridge.facts, self._group.size() if self._group else 1
        ranks = facts["ranks"]
        are_whole = started <= ranks and started % (ranks // facts["workers"]) == 0
        if ranks != started and not (self._request.store and are_whole):
            raise self._mismatch(
                f"the scenario has {ranks} ranks"
                + (f" in islands of {ranks // facts['workers']}" if self._request.store else "")
                + f", but the process group has {started}"
            )
        self._check_input()
        devices = {parameter.device for parameter in self._parameters}
        if len(devices) != 1:
            raise InputError(f"the trainable parameters are on {len(devices)} devices, not one")
        if any(p.is_complex() or p.numel() == 0 for p in self._parameters):
            raise InputError("gradtwin cannot reduce complex or empty parameters")
        if not facts["zero"] and any(hasattr(p, "device_mesh") for p in self._parameters):
            raise InputError("gradtwin cannot reduce DTensors, but for those of fully_shard")
        self._check_output()
        self._device = devices.pop()
        self._streams = streams_for(self._bridge, self._device)
        description = dict(flatten(facts["scenario"]), ranks=ranks, **self._layout())
        del description["name"]
        for index, parameter in enumerate(self._parameters):
            description[f"tensor {index}"] = str(list(parameter.shape))
        return description

    def _check_input(self) -> None:
        """Raises for what this kind of job cannot do."""

    def _layout(self) -> Description:
        """Under "layout", how the ranks divide the state, unless they are plain replicas."""
        return {}

    def _reduced_values(self) -> int:
        """How many values a rank gives to its compressor."""
        return sum(parameter.numel() for parameter in self._parameters)

    def _host_calls(self) -> dict[str, Callable[..., object]]:
        streams = self._streams
        calls = self._network.host_calls() | self._live.host_calls()
        calls |= {"start": streams.start, "wait": streams.wait, "publish": self._publish}
        if isinstance(streams, QueuedStreams):
            calls |= {"record_event": streams.record_event, "read_event": streams.read_event}
        return calls

    def _mismatch(self, cause: str) -> InputError:
        return InputError(cause, os.fspath(self._request.scenario))

    def _global_ranks(self, ranks: Iterable[int]) -> list[int]:
        return [dist.get_global_rank(self._group, rank) for rank in ranks]

    def _check_ranks(self, what: str, group: dist.ProcessGroup, ranks: Iterable[int]) -> None:
        found, wanted = dist.get_process_group_ranks(group), self._global_ranks(ranks)
        if found != wanted:
            raise self._mismatch(f"{what} spans ranks {found}, and the scenario needs {wanted}")

    def _check_output(self) -> None:
        """Now, and not when the job is over."""
        if not self._output or self._rank != 0:
            return
        try:
            os.makedirs(self._output, exist_ok=True)
            tempfile.TemporaryFile(dir=self._output).close()
        except OSError as cause:
            folder = os.fspath(self._output)
            raise InputError(f"cannot write results there: {cause.strerror}", folder) from cause

    def _from_all(self, value: Any) -> list[Any]:
        """Of the ranks that start together."""
        return gather(value, self._group) if self._group else [value]

    def _warn(self, sentence: str, speaker: int = 0) -> None:
        if sentence in self._warnings:
            return
        self._warnings.append(sentence)
        if self._rank == speaker:
            warnings.warn(sentence, stacklevel=2)

    def _warn_of_gaps(self, values: int) -> None:
        facts = self._bridge.facts
        if facts["parameters"] != values:
            self._warn(
                f"The scenario's model has {facts['parameters']:,} parameters and this one trains "
                f"{values:,}, so simulating or replaying the scenario describes another job."
            )
        if facts["scenario"].get("events"):
            self._warnings.append("A PyTorch job does not apply the scenario's events.")
        if facts["scenario"]["strategy"].get("algorithm", "auto") != "auto":
            self._warnings.append("PyTorch's back end chose the algorithm, not strategy.algorithm.")

    def _publish(self, kind: int, step: int, address: int, size: int) -> None:
        self._records.append((kind, step, ctypes.string_at(address, size)))

    def _check_same_step_once(self, own: int) -> None:
        steps = [own] if self._checked else self._network.members.share_number(own)
        if len(set(steps)) > 1:
            raise InputError(f"the ranks are at different steps, {steps}; each must load its state")
        self._checked = True

    def _follow_loss_scale(self) -> None:
        """What was held back is in units of the scale at that time."""
        scale = self._scaler.get_scale() if self._scaler else 0.0
        if scale and self._loss_scale and scale != self._loss_scale:
            for name, held in _state.own_fields(self._bridge, self._device).items():
                if name == "error_feedback" or self._bridge.facts["state_is_gradient"]:
                    held.mul_(scale / self._loss_scale)
        self._loss_scale = scale

    def _turn(self) -> NativeTurn:
        turn: NativeTurn = self._bridge.answer("turn", NativeTurn)
        return turn

    def _begin(self) -> None:
        self._follow_loss_scale()
        self._bridge.call("begin")

    def _mark_end(self, steps: int) -> None:
        self._live.check_loss()
        self._streams.call("end", steps, self._passed_over, self._other_bytes)
        self._live.end_step()
        self._other_bytes = 0

    def _end(self) -> None:
        self._mark_end(1)
        self._passed_over = 0
        self._streams.observe()

    @contextlib.contextmanager
    def _waiting(self, sent_bytes: float = 0) -> Iterator[None]:
        """For a collective that is not the reducer's. A CPU computes nothing meanwhile."""
        self._other_bytes += sent_bytes
        if self._streams.uses_events:
            yield
            return
        self._bridge.call("begin_wait")
        yield
        self._bridge.call("end_wait")

    @property
    def steps(self) -> int:
        """The job's steps so far, with those before a resume."""
        return self._last_steps if self._closed else int(self._bridge.call("steps"))

    @property
    def batch(self) -> int:
        """The samples that this rank is to take for each pass of its next step."""
        return int(self._turn().batch)

    @property
    def shard(self) -> int:
        """The shard of the data that it is to read them from. No other rank reads it meanwhile."""
        return int(self._turn().shard)

    @property
    def position(self) -> int:
        """How many samples of that shard have been used."""
        turn = self._turn()
        return int(
            turn.position + self._turns_read() * turn.batch * self._bridge.facts["accumulate"]
        )

    def report_loss(self, loss: torch.Tensor | float) -> None:
        """Shows this rank's loss to the policies, best before the backward pass. They see the mean
        over a step's calls and over the ranks. It does not wait for the device."""
        read = self._streams.read_later(torch.as_tensor(loss).detach())
        self._live.add_loss(read, counts=not self.left_out)

    def metrics(self) -> dict[str, float]:
        """Figures of the last step that the ranks have agreed on. It asks no other rank."""
        figures = self._live.metrics() | {"members": self.members}
        held = None if self._closed else _state.error_feedback(self._bridge, self._device)
        if held is not None:
            figures["error_feedback_norm"] = float(held.norm()) / (self._loss_scale or 1)
        return figures

    def _turns_read(self) -> int:
        """Since the bridge last counted samples."""
        return self._passed_over

    def pass_over(self) -> None:
        """Moves `position` past a step's samples that will not be used."""
        self._passed_over += 1

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """Backward passes in the block only accumulate. Under DDP or FSDP, use theirs."""
        return contextlib.nullcontext()

    def leave(self) -> None:
        raise Error("only a plain replica or an island can leave its job")

    @property
    def members(self) -> int:
        """The workers that take part: replicas, or islands."""
        return int(self._bridge.facts["workers"])

    @property
    def leads(self) -> bool:
        """Whether it is the first rank that takes part, and so the one to log."""
        return self._rank == 0

    @property
    def island(self) -> int:
        """Which island of local SGD this rank is in, from 0. Any other job is one island."""
        return 0

    @property
    def left_out(self) -> bool:
        """Whether it is left out for now, so that its updates will be thrown away."""
        return False

    @property
    def copied_values(self) -> int:
        """Values of DDP's last gradient that could not be reduced where they lay."""
        return 0

    def _order(self) -> list[int] | None:
        """The order of the tensors in the buckets, where the job has to find it."""
        return None

    def _own_state(self) -> _state.Fields | None:
        if not self._bridge.facts["keeps_memory"]:
            return None
        return _state.copies(_state.own_fields(self._bridge, self._device))

    def _fields_to_load(self, state: dict[str, Any]) -> _state.Fields:
        """Where the rank's own part of this state goes."""
        return _state.own_fields(self._bridge, self._device)

    def _settle(self) -> None:
        """Finishes with the last step, if it is over."""

    def _forget_step(self) -> None:
        """A state has taken the place of the step under way."""

    def state_dict(self) -> dict[str, Any]:
        """A copy of this rank's state, between steps. Error feedback differs from rank to rank."""
        self._settle()
        own = self._own_state()
        state = {
            "rank": self._rank,
            "job": identity(self._description),
            "order": self._order(),
            "loss_scale": self._loss_scale,
            "common": _state.copies(_state.common_fields(self._bridge)),
            "own": own,
        }
        return _state.packed(state)

    def _stride_in(self, saved: Description) -> int:
        """How many ranks apart were those that reduced together, in a job of that description."""
        if saved.get("layout") != self._description.get("layout"):
            was, now = (job.get("layout", "DDP") for job in (saved, self._description))
            raise InputError(
                f"the state cannot be resharded: layout was {was}, and is now {now}. It holds what "
                "each rank alone has yet to send, so load only the model and the optimiser"
            )
        return self._stride

    @property
    def _stride(self) -> int:
        return 1

    def _converted(self, saved: Description, rank: int, values: torch.Tensor) -> torch.Tensor:
        """A saved rank's error feedback, in this rank's layout."""
        return values

    def _sources(self, saved: Description) -> tuple[list[int], float]:
        """The saved ranks whose error feedback this one takes, and its factor."""
        stride, old = self._stride, self._stride_in(saved)
        peers = self._bridge.facts["ranks"] // stride
        share = _resharding.share_of(self._rank // stride, peers, saved["ranks"] // old)
        is_alike = saved.get("layout") == self._description.get("layout")
        places = [self._rank % stride] if is_alike else range(old)
        return [peer * old + place for peer in share.sources for place in places], share.factor

    def _own_part(self, states: list[dict[str, Any]], own: _state.Fields) -> _state.Fields:
        """What the rank takes of states that others saved."""
        saved, facts = states[0]["job"], self._bridge.facts
        ranks, factor = self._sources(saved)
        taken = [state for state in states if state["rank"] in ranks]
        convert = functools.partial(self._converted, saved)
        held = [(s["own"], functools.partial(convert, s["rank"])) for s in taken]
        if len(taken) < len(ranks) and "error_feedback" in own and not self._commits:
            self._warn(
                "Some saved ranks' error feedback was not given, and is lost; job.load(folder) "
                "reads that of all."
            )
        part = dict(self._model_state(states)["own"])
        for name, values in _state.own_fields(self._bridge, self._device).items():
            if name == "error_feedback" or facts["state_is_gradient"]:
                part[name] = _resharding.summed(own, name, held) * factor
            elif facts["has_owners"] or len(part.get(name, ())) != len(values):
                part[name] = torch.zeros_like(values)
        return part

    def _model_state(self, states: list[dict[str, Any]]) -> dict[str, Any]:
        """The one that this rank takes all but its error feedback from."""
        return next((state for state in states if state["rank"] == self._rank), states[0])

    def load_state_dict(self, state: dict[str, Any] | Sequence[dict[str, Any]]) -> None:
        """Resumes from this rank's state, or from those of several ranks, however many saved them.
        It needs the same model, compressor and policies."""
        states = [_state.unpacked(one) for one in ([state] if isinstance(state, dict) else state)]
        if not states:
            raise InputError("there is no state to load")
        for one in states:
            check_same_job(one["job"], self._description)
        states = [_state.upgraded(self._bridge, s) if s["version"] == 1 else s for s in states]
        first = self._model_state(states)
        by_rank = any(len(values) for values in first["own"].values())
        is_alike = first["job"]["ranks"] == self._bridge.facts["ranks"]
        is_own = is_alike and first["job"].get("layout") == self._description.get("layout")
        if by_rank and first["rank"] >= first["job"]["ranks"]:
            raise InputError(
                "this rank was not saved; job.load(folder) shares the others' state out"
            )
        if by_rank and is_own and first["rank"] != self._rank and not self._commits:
            raise InputError(
                f"rank {self._rank} was given the state of rank {first['rank']}; the compressor's "
                "memory differs between ranks, so each must save and load its own"
            )
        own, common = self._fields_to_load(first), _state.common_fields(self._bridge)
        takes_whole = not by_rank or (is_own and first["rank"] == self._rank)
        saved = _state.optional_fields(self._bridge) | first["common"]
        if not is_alike:
            saved = _resharding.for_other_ranks(common, saved)
        _state.fill(
            common | own, saved | (first["own"] if takes_whole else self._own_part(states, own))
        )
        self._forget_step()
        self._loss_scale, self._passed_over = first["loss_scale"], 0
        self._records.clear()
        self._bridge.call("restore", True)
        self._bridge.call("set_clock")

    def _carried_to_save(self) -> Any:
        return None

    def save(self, folder: File) -> Path | None:
        """Writes this rank's part of a checkpoint, between steps, without waiting for any other."""
        state, name = self.state_dict(), f"step-{self.steps}-{self._name}"
        return _saving.save(folder, name, self._rank, state, self._carried_to_save())

    def _saved_in(self, folder: File) -> _saving.Saved:
        return _saving.Saved(folder, 1, carries=False)

    def _load_carried(self, saved: _saving.Saved) -> None:
        pass

    def load(self, folder: File) -> None:
        """Resumes from the latest step that `save` left in the folder, or from the job's part of a
        torch.distributed.checkpoint, on any number of ranks."""
        is_dcp = Path(folder, ".metadata").exists()
        saved = _saving.DistributedCheckpoint(folder) if is_dcp else self._saved_in(folder)
        first = _state.unpacked(saved.states(saved.ranks[:1])[0])
        check_same_job(first["job"], self._description)
        wanted = self._sources(first["job"])[0] if first["own"] else []
        ranks = [rank for rank in wanted if rank in saved.ranks] or saved.ranks[: self._stride]
        if isinstance(saved, _saving.Saved):
            self._load_carried(saved)
        self.load_state_dict(saved.states(ranks))

    def _summarize(self, records: list[Record], said: list[str]) -> dict[str, Any] | None:
        if not any(kind == STEP_RECORD for kind, _, _ in records):
            return None
        folder = os.fsencode(self._output) if self._output else None
        values = sum(parameter.numel() for parameter in self._parameters)
        self._bridge.call("open_results", folder, json.dumps(said).encode(), values)
        for kind, step, data in sorted(records, key=lambda record: record[1]):
            self._bridge.call("add_record", kind, step, data, len(data))
        text = self._bridge.answer("close_results", ctypes.c_char_p).value
        summary: dict[str, Any] = json.loads(text)
        return summary

    def write_results(self) -> dict[str, Any] | None:
        """Every member calls this together. The first writes `output`, and gets the summary so far
        if any step has followed the warm-up."""
        self._bridge.settle()
        records, said = gathered(
            self._network.members, self._records, self._warnings, self._archive
        )
        if self._network.members.member == 0:
            if self._network.members.size < self._bridge.facts["ranks"]:
                said.append("Some ranks are left out or lost.")
            self.summary = self._summarize(records, said)
        return self.summary

    def _conclude(self) -> None:
        """Does what is left of the job, and gives the model back."""

    def _check_result(self) -> None:
        """Raises if the job has ended wrong, once its results are written."""

    def close(self) -> dict[str, Any] | None:
        """Does `write_results`, and frees the job's memory and connections."""
        if self._closed:
            return self.summary
        self._conclude()
        self.write_results()
        try:
            self._check_result()
        finally:
            self._release()
        return self.summary

    def _release(self) -> None:
        self._last_steps = int(self._bridge.call_unsettled("steps"))
        self._closed = True
        for hook in self._hooks:
            hook.remove()
        self._streams.stop()
        self._bridge.close()
        self._streams.free()
        self._network.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised is None:  # after a failure the other ranks may never come
            self.close()
