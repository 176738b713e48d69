"""Brings gradients, however they arrive, into the scenario's buckets and back."""

import math

import torch

from ._errors import Error
from ._native import Bridge
from ._network import Network
from ._streams import Streams


def matrix_of(tensor: torch.Tensor) -> tuple[int, int]:
    return math.prod(tensor.shape[:1]), math.prod(tensor.shape[1:])


class Buckets:
    """The buckets never change once `order` is known, so error feedback stays with its parameter.

    A float32 buffer that is exactly one bucket is reduced where it lies, if it may be `in_place`.
    Anything else is copied.
    Tensors are named by their index in `parameters`.
    """

    def __init__(
        self,
        bridge: Bridge,
        streams: Streams,
        network: Network,
        parameters: list[torch.Tensor],
        order: list[int],
        in_place: bool,
    ) -> None:
        self._in_place = in_place
        self._bridge, self._streams, self._network, self.order = bridge, streams, network, order
        self._uncompressed = bridge.facts["scenario"]["compressor"]["kind"] == "none"
        self._sizes = [parameter.numel() for parameter in parameters]
        bucket_of = bridge.lay_out([matrix_of(parameters[tensor]) for tensor in order])
        self._tensors: list[list[int]] = [[] for _ in range(bucket_of[-1] + 1)]
        self._lengths = [0] * len(self._tensors)
        self._places: dict[int, tuple[int, int]] = {}
        for tensor, bucket in zip(order, bucket_of, strict=True):
            self._places[tensor] = bucket, self._lengths[bucket]
            self._tensors[bucket].append(tensor)
            self._lengths[bucket] += self._sizes[tensor]
        self.copied_values = 0  # in the last step
        self.reset()

    def reset(self) -> None:
        """Forgets the gradients in hand."""
        self._missing = [len(tensors) for tensors in self._tensors]
        self._values: dict[int, torch.Tensor] = {}
        self._copies: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._started = 0

    def _copy_in(self, tensor: int, gradient: torch.Tensor) -> None:
        bucket, offset = self._places[tensor]
        if bucket not in self._values:
            self._values[bucket] = gradient.new_empty(self._lengths[bucket], dtype=torch.float32)
        copy = self._values[bucket][offset : offset + len(gradient)].copy_(gradient)
        self._copies.append((gradient, copy))
        self._missing[bucket] -= 1

    def add(self, tensors: list[int], buffer: torch.Tensor) -> None:
        """Takes gradients that lie one after another in a flat buffer."""
        bucket = self._places[tensors[0]][0]
        if self._in_place and buffer.dtype == torch.float32 and tensors == self._tensors[bucket]:
            self._values[bucket], self._missing[bucket] = buffer, 0
            return
        gradients = buffer.split([self._sizes[tensor] for tensor in tensors])
        for tensor, gradient in zip(tensors, gradients, strict=True):
            self._copy_in(tensor, gradient)

    def start_ready(self, weight: float) -> None:
        while self._started < len(self._missing) and self._missing[self._started] == 0:
            values = self._values[self._started]
            if weight != 1:
                values.mul_(weight)
            if self._uncompressed:
                self._network.begin_all_reduce(values)
            self._streams.call("start", self._started, values.data_ptr())
            self._started += 1

    def finish(self) -> None:
        """Leaves the mean over the ranks in every bucket."""
        if self._started < len(self._missing):
            raise Error("the backward pass ended without giving every gradient exactly once")
        scale = self._streams.finish()
        if scale != 1:
            for values in self._values.values():
                values.mul_(scale)

    def hand_back(self) -> None:
        """Puts it in the gradients that were copied."""
        for gradient, copy in self._copies:
            gradient.copy_(copy)
        self.copied_values = sum(len(copy) for _, copy in self._copies)
        self.reset()
