"""The engine's collectives, on the back end and store of a PyTorch process group."""

import contextlib
import time
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ._errors import Disconnected, Error
from ._group import Group
from ._streams import bytes_at

_ELEMENTS = {1: torch.float32, 2: torch.float16, 3: torch.bfloat16}  # gt_element
_POLL_S, _LONGEST_POLL_S = 0.005, 0.5
_GRACE = timedelta(minutes=5)


def uses_nccl(group: dist.ProcessGroup | None, device: torch.device) -> bool:
    """`get_backend` would say "undefined" after a plain `init_process_group()`."""
    if group is None:
        return bool(device.type == "cuda" and dist.is_nccl_available())
    return f"{device.type}:nccl" in str(dist.get_backend_config(group)).split(",")


class Epoch:
    """The connections among one set of members, whose workers have these `tokens`."""

    def __init__(self, number: int, tokens: list[int]) -> None:
        self.number, self._tokens, self.is_over = number, tokens, False
        self.groups: dict[tuple[int, ...], Group] = {}
        self.members: Group | None = None  # once all are known to have connected
        self._aborted: set[int] = set()

    def closed_tokens(self) -> list[int]:
        return [self._tokens[m] for m in self.members.closed_members()] if self.members else []

    def abort(self) -> None:
        self.is_over = True
        for group in list(self.groups.values()):
            if id(group) not in self._aborted:
                group.abort()
                self._aborted.add(id(group))


class Network:
    """`members` take part in the step, and `peers` are those of them that this rank reduces with.

    They have connections of their own. On a CPU the job's collectives, such as SyncBatchNorm's,
    come from another thread, and would otherwise meet these in a different order on each rank.
    """

    def __init__(
        self, store: dist.Store, rank: int, device: torch.device, nccl: bool, timeout: timedelta
    ) -> None:
        self._store, self._rank, self._device = store, rank, device
        self._nccl, self._timeout = nccl, timeout
        self._connecting: timedelta | None = None
        self._begun: dict[int, tuple[Any, torch.Tensor]] = {}
        self.epoch = Epoch(0, [])

    def host_calls(self) -> dict[str, Callable[..., object]]:
        """Its part of gt_host."""
        names = "select select_peers all_reduce reduce_scatter gather swap share_sizes share"
        return {name: getattr(self, name) for name in f"{names} announce".split()}

    def new_group(self, store: dist.Store, member: int, size: int) -> Group:
        """One that outlasts the epochs, and is the caller's to close."""
        return Group(store, member, size, self._device if self._nccl else None, self._timeout)

    def group(self, ranks: Iterable[int]) -> Group:
        """The first call for these ranks in an epoch waits for all of them."""
        key, groups = tuple(ranks), self.epoch.groups
        if key not in groups:
            store = dist.PrefixStore(f"group-{hash(key)}", self._store)
            gpu = self._device if self._nccl else None
            # Gloo closes its connections at a timeout, which the others would take for a death. So
            # the heartbeat's comes first.
            timeout = 3 * self._timeout + _GRACE if self._connecting else self._timeout
            groups[key] = Group(
                store, key.index(self._rank), len(key), gpu, timeout, self._connecting
            )
        return groups[key]

    def renew(
        self, number: int, store: dist.Store, rank: int, tokens: list[int], connecting: timedelta
    ) -> Epoch:
        """Begins an epoch, in which this is `rank`."""
        self._store, self._rank, self._connecting = store, rank, connecting
        self.epoch = Epoch(number, tokens)
        return self.epoch

    def drain(self) -> None:
        """Waits for the all-reduces that have failed, which may still use their memory."""
        while self._begun:
            with contextlib.suppress(Disconnected):
                self.peers.end_all_reduce(self._begun.popitem()[1][0])

    def select(self, ranks: Any, count: int) -> None:
        self.members = self.group(ranks[:count])

    def select_peers(self, ranks: Any, count: int) -> None:
        self.peers = self.group(ranks[:count])

    def _values(self, address: int, count: int, element: int) -> torch.Tensor:
        kind = _ELEMENTS[element]
        return bytes_at(address, count * kind.itemsize, self._device).view(kind)

    def _slots(self, address: int, stride: int, sizes: list[int]) -> list[torch.Tensor]:
        return [bytes_at(address + m * stride, size, self._device) for m, size in enumerate(sizes)]

    def begin_all_reduce(self, values: torch.Tensor) -> None:
        """Queues the sum behind those under way, as DDP does, so that none waits for a thread to
        wake. `all_reduce` of the same memory then only waits for it."""
        self._begun[values.data_ptr()] = self.peers.begin_all_reduce(values), values

    def all_reduce(self, address: int, count: int, element: int) -> None:
        if count == 0:
            return
        if address not in self._begun:
            self.begin_all_reduce(self._values(address, count, element))
        self.peers.end_all_reduce(self._begun.pop(address)[0])

    def reduce_scatter(self, address: int, count: int, element: int) -> None:
        self.peers.reduce_scatter(self._values(address, count, element))

    def gather(self, address: int, stride: int, size: int) -> None:
        self.peers.gather(self._slots(address, stride, [size] * self.peers.size))

    def swap(self, source: int, sent: Any, target: int, received: Any, stride: int) -> None:
        outgoing = self._slots(source, stride, sent[: self.peers.size])
        self.peers.swap(outgoing, self._slots(target, stride, received[: self.peers.size]))

    @staticmethod
    def _share(group: Group, own: int, table: int, size: int) -> None:
        group.share(bytes_at(own, size), list(bytes_at(table, size * group.size).split(size)))

    def share_sizes(self, own: int, table: int, size: int) -> None:
        self._share(self.peers, own, table, size)

    def share(self, own: int, table: int, size: int) -> None:
        self._share(self.members, own, table, size)

    def announce(self, address: int, size: int) -> None:
        self.members.broadcast(bytes_at(address, size), 0)

    def post(self, name: str, text: str) -> None:
        """Leaves a note that any rank can read."""
        self._store.set(f"note/{name}", text)

    def read(self, name: str) -> str | None:
        key = f"note/{name}"
        return self._store.get(key).decode() if self._store.check([key]) else None

    def all_arrive(self, name: str, unless: Callable[[], object]) -> bool:
        """Waits until every member has called this with the same name, or else until `unless`."""
        key, deadline = f"arrivals/{name}", time.monotonic() + self._timeout.total_seconds()
        arrivals, pause_s = self._store.add(key, 1), _POLL_S
        while arrivals < self.members.size and not unless():
            if time.monotonic() > deadline:
                raise Error(f"only {arrivals} of {self.members.size} ranks have closed the job")
            time.sleep(pause_s := min(1.1 * pause_s, _LONGEST_POLL_S))
            arrivals = self._store.add(key, 0)
        return bool(arrivals >= self.members.size)

    def close(self) -> None:
        while self.epoch.groups:
            self.epoch.groups.popitem()[1].close()
