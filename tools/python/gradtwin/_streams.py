"""The compute and communication streams: on a CPU two threads, and on a GPU two CUDA streams."""

import ctypes
import functools
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import torch

from ._command import native_file
from ._errors import Error, InputError
from ._native import Bridge

CPU = torch.device("cpu")


def bytes_at(address: int, size: int, device: torch.device = CPU) -> torch.Tensor:
    """Memory of the C code as a tensor, without a copy."""
    if size == 0:
        return torch.empty(0, dtype=torch.uint8, device=device)
    if device.type == "cpu":
        return torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)
    array = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=array), device=device)


class Streams:
    """The streams of a CPU. Jobs run in the order that they were started."""

    devices: Any = None  # gt_device *[2]
    uses_events = False

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._thread = ThreadPoolExecutor(1, "gradtwin")
        self._jobs: dict[int, Any] = {}

    def call(self, name: str, *arguments: Any) -> None:
        """A call of the bridge that reads or writes PyTorch's tensors."""
        self._bridge.call(name, *arguments)

    def finish(self) -> float:
        """Ends the reduction that has started. The mean is its values times what this returns."""
        scale = ctypes.c_float()
        self.call("finish", ctypes.byref(scale))
        return scale.value

    def start(self, job: int) -> None:
        self._jobs[job] = self._thread.submit(self._bridge.call, "run_job", job)

    def wait(self, job: int) -> None:
        self._jobs.pop(job).result()

    def observe(self) -> None:
        """Has the ranks agree on the step that has ended, and asks the policies."""
        if self._bridge.facts["scenario"]["policies"]:
            self._bridge.call("observe")
        else:  # the reports only go on record, so the optimiser need not wait for them
            observed = self._thread.submit(self._bridge.call_unsettled, "observe")
            self._bridge.before_next_call(observed.result)

    def read_later(self, scalar: torch.Tensor) -> Callable[[], float]:
        """A call that gives the value, without waiting for work that was queued after it."""
        return functools.partial(float, scalar)

    def complete(self) -> None:
        """Waits until the device has done the reduction that has ended on the host."""

    def check(self) -> None:
        """Raises what the device has found wrong."""

    def drain(self) -> None:
        """Waits for the jobs of a reduction that has failed."""
        while self._jobs:
            self._jobs.popitem()[1].exception()

    def stop(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def free(self) -> None:
        """Call once the bridge has released its memory."""


class QueuedStreams(Streams):
    """Streams that run behind the host, which only queues their work. `api` is `torch.cuda`.

    NCCL needs every rank to launch the work of all its communicators in one order. So there is no
    second thread: each launch is made in program order by the caller, as PyTorch's own are.
    """

    uses_events = True

    def __init__(self, bridge: Bridge, device: torch.device, api: Any) -> None:
        super().__init__(bridge)
        self._device, self._api = device, api
        self._compute, self._aside = api.Stream(device), api.Stream(device)
        self._unread: deque[Any] = deque()
        self._last_read: Any = None
        self._device_s = 0.0

    def call(self, name: str, *arguments: Any) -> None:
        """The compute stream takes its turn in PyTorch's. It is a stream apart so that the host
        can wait for its work alone."""
        self._bridge.settle()
        current = self._api.current_stream(self._device)
        self._compute.wait_stream(current)
        self._bridge.call(name, *arguments)
        current.wait_stream(self._compute)

    def start(self, job: int) -> None:
        self._aside.wait_stream(self._compute)
        with self._api.stream(self._aside):
            self._bridge.call("run_job", job)
        self._jobs[job] = self._aside.record_event()

    def wait(self, job: int) -> None:
        self._compute.wait_event(self._jobs.pop(job))

    def record_event(self, aside: int) -> None:
        if not aside:
            self._compute.wait_stream(self._api.current_stream(self._device))
        event = self._api.Event(enable_timing=True)
        event.record(self._aside if aside else self._compute)
        self._unread.append(event)

    def read_event(self, seconds: Any) -> None:
        """Adds up short intervals, since CUDA gives each as a float32."""
        event = self._unread.popleft()
        event.synchronize()
        if self._last_read is not None:
            self._device_s += self._last_read.elapsed_time(event) / 1e3
        self._last_read, seconds[0] = event, self._device_s

    def observe(self) -> None:
        """This reads the step's events. So it waits until the next backward pass needs the
        decision, by when the device has more work queued."""
        self._bridge.before_next_call(self._observe_now)

    def _observe_now(self) -> None:
        self._bridge.call("observe")

    def complete(self) -> None:
        self._compute.record_event().synchronize()

    def drain(self) -> None:
        self._jobs.clear()
        self._aside.record_event().synchronize()
        self.complete()

    def read_later(self, scalar: torch.Tensor) -> Callable[[], float]:
        copy = scalar.to(CPU, non_blocking=True)
        copied = self._api.current_stream(self._device).record_event()

        def read() -> float:
            copied.synchronize()
            return float(copy)

        return read


@functools.cache
def _cuda_module() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(native_file("libgradtwin_cuda.so")))
    except (Error, OSError) as cause:
        raise Error(
            f"GPU tensors need gradtwin's CUDA module ({cause}); with the CUDA toolkit and NCCL "
            "installed, reinstall with pip's -C cmake.define.GT_CUDA=ON"
        ) from cause


class CudaStreams(QueuedStreams):
    """Gives the C code a gt_device on each stream."""

    def __init__(self, bridge: Bridge, device: torch.device) -> None:
        super().__init__(bridge, device, torch.cuda)
        self.devices = (ctypes.c_void_p * 2)()
        for index, stream in enumerate((self._compute, self._aside)):
            made = ctypes.c_void_p()
            handle = ctypes.c_void_p(stream.cuda_stream)
            bridge.check(
                _cuda_module().gt_cuda_device_create(
                    device.index, handle, ctypes.byref(made), ctypes.byref(bridge.failure)
                )
            )
            self.devices[index] = made

    def _finish_devices(self) -> int:
        """The status tells of any damaged payload."""
        failure, finish = ctypes.byref(self._bridge.failure), _cuda_module().gt_cuda_device_finish
        return int(max([finish(ctypes.c_void_p(device), failure) for device in self.devices]))

    def _observe_now(self) -> None:
        self.check()
        super()._observe_now()

    def check(self) -> None:
        self._bridge.check(self._finish_devices())

    def drain(self) -> None:
        super().drain()
        self._finish_devices()

    def free(self) -> None:
        for device in self.devices:
            _cuda_module().gt_cuda_device_destroy(ctypes.c_void_p(device))


def streams_for(bridge: Bridge, device: torch.device) -> Streams:
    if device.type == "cuda":
        return CudaStreams(bridge, device)
    if device.type != "cpu":
        raise InputError(f"gradtwin runs on CPUs and CUDA devices, but the model is on {device}")
    return Streams(bridge)
