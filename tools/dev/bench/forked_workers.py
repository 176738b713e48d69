"""Real PyTorch workers that meet in a TCPStore on loopback, for tests and benchmarks of lost
workers. They are forked from a process that has imported PyTorch, so they start at once."""

import contextlib
import faulthandler
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

Log = Callable[..., None]
Entry = dict[str, Any]
_FORK = multiprocessing.get_context("fork")

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
torch.set_num_threads(1)
torch.optim.AdamW([torch.ones(1, requires_grad=True)]).step()  # which imports a great deal


def _serve(ports: Any) -> None:
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    ports.put(store.port)
    signal.pause()


class Workers:
    """Each calls `work(store, log, *arguments)`, and `log(**fields)` adds to its entries."""

    def __init__(self, work: Callable[..., object]) -> None:
        self._work, self._scratch = work, tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        ports = _FORK.SimpleQueue()
        self.server = _FORK.Process(target=_serve, args=(ports,))
        self.server.start()
        self._port = ports.get()
        self.processes: list[Any] = []

    def _run(self, number: int, arguments: tuple[Any, ...]) -> None:
        warnings.simplefilter("ignore")
        faulthandler.register(signal.SIGUSR1)
        os.chdir(self.folder)
        status = 0
        with open(f"log-{number}", "w", buffering=1) as file:

            def log(**fields: Any) -> None:
                file.write(json.dumps({"time": time.monotonic(), **fields}) + "\n")

            try:
                self._work(dist.TCPStore("127.0.0.1", self._port), log, *arguments)
            except SystemExit:
                log(has_left=True)
            except Exception as raised:
                log(error=str(raised), traceback=traceback.format_exc())
                status = 1
        os._exit(status)

    def start(self, *arguments: Any) -> int:
        sys.stdout.flush()
        number = len(self.processes)
        self.processes.append(_FORK.Process(target=self._run, args=(number, arguments)))
        self.processes[number].start()
        return number

    def send(self, number: int, which: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self.processes[number].is_alive():
                os.kill(self.processes[number].pid, which)

    def entries(self, number: int, having: str = "time") -> list[Entry]:
        path = self.folder / f"log-{number}"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [entry for entry in map(json.loads, lines) if having in entry]

    def await_step(self, number: int, step: int, limit_s: float = 60) -> None:
        """Or its end."""
        end = time.monotonic() + limit_s
        while self.processes[number].is_alive() and time.monotonic() < end:
            if any(entry["step"] >= step for entry in self.entries(number, "step")[-1:]):
                return
            time.sleep(0.01)

    def await_ends(self, numbers: list[int], limit_s: float = 60) -> list[int | None]:
        """Their exit statuses; None for one that hangs, which prints where."""
        end = time.monotonic() + limit_s
        for number in numbers:
            self.processes[number].join(max(0, end - time.monotonic()))
            if self.processes[number].is_alive():
                self.send(number, signal.SIGUSR1)
                time.sleep(0.2)
        return [self.processes[number].exitcode for number in numbers]

    def longest_step_s(self, number: int, since: float = 0) -> float:
        times = [entry["time"] for entry in self.entries(number, "step")]
        return float(max(b - a for a, b in zip(times, times[1:], strict=False) if b > since))

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        for process in (*self.processes, self.server):
            process.kill()
            process.join()
        self._scratch.cleanup()
