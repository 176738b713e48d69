"""Collectives among some of a job's ranks, on connections of their own."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar

import torch
import torch.distributed as dist

from . import _wire
from ._errors import Disconnected, Error
from ._streams import CPU
from ._waiter import Waiter, within

# Tags of sends, past those that the collectives use.
_SHARED, _VALUE, _PING, _NEVER_SENT = (n << 24 for n in (1, 2, 3, 4))
_AT_ONCE, _FOR_EVER = timedelta(milliseconds=1), timedelta(days=3650)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _communicates(call: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Gloo and NCCL raise RuntimeError."""

    @functools.wraps(call)
    def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        try:
            return call(*arguments, **keywords)
        except (Error, torch.OutOfMemoryError):
            raise
        except RuntimeError as cause:
            raise Disconnected(str(cause)) from cause

    return checked


@contextlib.contextmanager
def _sparing_the_process() -> Iterator[None]:
    """By default, PyTorch ends the process when one of NCCL's groups fails."""
    name, clean_up_only = "TORCH_NCCL_ASYNC_ERROR_HANDLING", "2"
    before, os.environ[name] = os.environ.get(name), clean_up_only
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({} if before is None else {name: before})


class Group:
    """Tensors go by NCCL if there is a `gpu`, and everything else by Gloo. On a GPU, a call on
    tensors only queues its work on the current stream.

    Only the members take part in making it, which `new_group` does not allow. With `connecting`, it
    has so long to connect, and then outlives the loss of a member. If it takes longer, it may hold
    on to `store`.
    """

    @_communicates
    def __init__(
        self,
        store: dist.Store,
        member: int,
        size: int,
        gpu: torch.device | None,
        timeout: timedelta,
        connecting: timedelta | None = None,
    ) -> None:
        self.member, self.size, self._nccl = member, size, gpu is not None
        self._timeout, self._is_aborted = timeout, False
        self._ping: tuple[Any, torch.Tensor] | None = None
        self._answers = 0
        connect = functools.partial(dist.ProcessGroupGloo, store, member, size, timeout)
        self._control = self._data = within(connecting, connect) if connecting else connect()
        self._waiter = Waiter(self._control, timeout) if connecting and size > 1 else None
        if gpu is not None:
            options = dist.ProcessGroupNCCL.Options()
            options._timeout = timeout
            # PyTorch 2.16 binds it to a GPU now, and earlier ones at the first collective.
            binds = dist.ProcessGroupNCCL is getattr(dist, "ProcessGroupNCCL2", None)
            with _sparing_the_process() if connecting else contextlib.nullcontext():
                self._data = dist.ProcessGroupNCCL(
                    dist.PrefixStore("nccl", store),
                    member,
                    size,
                    options,
                    *([gpu] if binds else []),
                )

    def _wait(self, *works: Any) -> None:
        """For Gloo's work."""
        if self._waiter:
            self._waiter.wait(works)
            return
        for work in works:
            work.wait(self._timeout)

    def _begun(self, collective: Any, connection: Any) -> Any:
        if self._waiter and connection is self._control:
            self._waiter.note(collective)
        return collective

    def _end(self, collective: Any, connection: Any) -> None:
        """NCCL's only makes the current stream wait."""
        if connection is self._control:
            self._wait(collective)
        else:
            collective.wait()

    @_communicates
    def begin_all_reduce(self, values: torch.Tensor) -> Any:
        return self._begun(self._data.allreduce([values]), self._data)

    @_communicates
    def end_all_reduce(self, work: Any) -> None:
        self._end(work, self._data)

    @_communicates
    def reduce_scatter(self, values: torch.Tensor) -> torch.Tensor:
        """Leaves the sum in this member's part of `values`, and returns that part."""
        parts = values.view(self.size, -1)
        own = parts[self.member]
        if values.device.type != "cpu":
            self._data._reduce_scatter_base(own, values).wait()
            return own
        arrived = torch.empty_like(parts)  # Gloo's own reduce-scatter sends twice as much
        self.swap(list(parts), list(arrived))
        return torch.sum(arrived, 0, out=own)

    @_communicates
    def gather(self, slots: list[torch.Tensor]) -> None:
        """Fills each slot from its member. They are of one size."""
        if slots[0].device.type == "cpu":
            self._gather_in_ring(slots)
        else:
            self._data.allgather([slots], [slots[self.member]]).wait()

    def _gather_in_ring(self, slots: list[torch.Tensor]) -> None:
        """Gloo sends only once told that the receiver is ready. Its own all-gather says so after
        sending, so the notice queues behind the data and a link's two directions take turns."""
        before, after = (self.member - 1) % self.size, (self.member + 1) % self.size
        hops = range(self.size - 1)
        arrivals = [self._data.recv([slots[before - hop]], before, hop) for hop in hops]
        departures = []
        for hop in hops:
            departures.append(self._data.send([slots[self.member - hop]], after, hop))
            self._wait(arrivals[hop])
        self._wait(*departures)

    @_communicates
    def swap(self, outgoing: list[torch.Tensor], incoming: list[torch.Tensor]) -> None:
        """An all-to-all of flat tensors, any of which may be empty."""
        sent, received = [len(slot) for slot in outgoing], [len(slot) for slot in incoming]
        if outgoing[0].device.type == "cpu":  # receives first, as in the ring
            others = [m for m in range(self.size) if m != self.member]
            works = [self._data.recv([incoming[m]], m, 0) for m in others if received[m]]
            works += [self._data.send([outgoing[m]], m, 0) for m in others if sent[m]]
            incoming[self.member].copy_(outgoing[self.member])
            self._wait(*works)
            return
        packed = outgoing[0].new_empty(sum(received))
        self._data.alltoall_base(packed, torch.cat(outgoing), received, sent).wait()
        for slot, payload in zip(incoming, packed.split(received), strict=True):
            slot.copy_(payload)

    @_communicates
    def broadcast(self, values: torch.Tensor, root: int) -> None:
        connection = self._control if values.device.type == "cpu" else self._data
        self._end(self._begun(connection.broadcast(values, root), connection), connection)

    @_communicates
    def share(self, own: torch.Tensor, rows: list[torch.Tensor]) -> None:
        """An all-gather of a little host memory, in one hop where a ring would take many."""
        others = [m for m in range(self.size) if m != self.member]
        works = [self._control.recv([rows[m]], m, _SHARED) for m in others]
        works += [self._control.send([own], m, _SHARED) for m in others]
        rows[self.member].copy_(own)
        self._wait(*works)

    def share_numbers(self, *numbers: int) -> list[list[int]]:
        if self.size == 1:
            return [[*map(int, numbers)]]
        table = torch.zeros(self.size, len(numbers), dtype=torch.int64, device=CPU)
        self.share(table.new_tensor(numbers), list(table))
        rows: list[list[int]] = table.tolist()
        return rows

    def share_number(self, number: int) -> list[int]:
        return [row[0] for row in self.share_numbers(number)]

    def _pass_value(self, value: Any, sends: bool, carry: Callable[[torch.Tensor], object]) -> Any:
        """A value is made of tensors and plain Python. Its tensors arrive in host memory."""
        text, large = _wire.pack(value) if sends else (b"", [])
        length = torch.tensor([len(text)], device=CPU)
        carry(length)
        content = _wire.from_bytes(text or bytes(int(length)))
        carry(content)
        if not sends:
            value, large = _wire.unpack(_wire.to_bytes(content))
        for tensor in large:
            carry(_wire.raw(tensor))
        return value

    def broadcast_value(self, value: Any, root: int) -> Any:
        if self.size == 1:
            return value
        return self._pass_value(value, self.member == root, lambda part: self.broadcast(part, root))

    @_communicates
    def send_value(self, value: Any, receivers: Sequence[int]) -> None:
        def carry(part: torch.Tensor) -> None:
            self._wait(*[self._control.send([part], member, _VALUE) for member in receivers])

        self._pass_value(value, True, carry)

    @_communicates
    def receive_value(self, sender: int) -> Any:
        return self._pass_value(
            None, False, lambda part: self._wait(self._control.recv([part], sender, _VALUE))
        )

    # Losing members

    @_communicates
    def offer_answer(self) -> Any:
        """To a ping of the member before. Gloo's own thread sends it when that asks."""
        alive = torch.ones(1, dtype=torch.uint8, device=CPU)
        return self._control.send([alive], (self.member - 1) % self.size, _PING)

    @_communicates
    def await_taking(self, answer: Any) -> None:
        answer.wait(_FOR_EVER)

    def answers(self, ask: bool) -> int:
        """How many pings the next member has answered. Waiting for one would close the group."""
        if self._ping and self._ping[1].item():
            self._ping, self._answers = None, self._answers + 1
        if ask and not self._ping and self.size > 1:
            reply = torch.zeros(1, dtype=torch.uint8, device=CPU)
            with contextlib.suppress(RuntimeError):
                self._ping = (
                    self._control.recv([reply], (self.member + 1) % self.size, _PING),
                    reply,
                )
        return self._answers

    def _listen_in_vain(self, member: int, connection: int = 0) -> Any:
        """None if the connection is closed."""
        try:
            return self._control.recv(
                [torch.empty(1, device=CPU)], member, _NEVER_SENT + connection
            )
        except RuntimeError:
            return None

    def closed_members(self) -> list[int]:
        others = [m for m in range(self.size) if m != self.member]
        return [m for m in others if self._listen_in_vain(m) is None]

    @_communicates
    def part(self, patience_s: float) -> None:
        """Waits until all have called this."""
        self._begun(self._control.barrier(), self._control).wait(timedelta(seconds=patience_s))

    def check(self) -> None:
        """NCCL's work ends without an error when it has been given up."""
        if self._is_aborted or (self._nccl and self._data.get_error().value):
            raise Disconnected("the connections have been closed")

    def abort(self) -> None:
        """Makes all work fail, from any thread. Gloo has no such call, but a receive that times
        out closes every connection of one interface."""
        was_aborted, self._is_aborted = self._is_aborted, True
        if self._nccl and not was_aborted:
            self._data.abort()
        for connection in range(os.environ.get("GLOO_SOCKET_IFNAME", "").count(",") + 1):
            for member in set(range(self.size)) - {self.member}:
                with contextlib.suppress(RuntimeError):
                    if work := self._listen_in_vain(member, connection):
                        work.wait(_AT_ONCE)
        if self._waiter:
            self._waiter.give_up()

    def close(self) -> None:
        if self._nccl and not self._is_aborted:
            self._data.shutdown()
        if self._waiter and not self._is_aborted:
            self._waiter.give_up()
        self._control = self._data = None
