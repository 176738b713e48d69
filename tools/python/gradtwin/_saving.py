"""Saved states in a folder. Each rank writes a file of its own, so none waits for another."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp

from ._command import File
from ._errors import InputError

_CARRIED = "carried"


def _write(path: Path, value: Any) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        try:
            torch.save(value, file)
            os.fsync(file)
            os.chmod(file.name, path.parent.stat().st_mode & 0o666)
            os.replace(file.name, path)
        except BaseException:
            os.unlink(file.name)
            raise


def save(folder: File, name: str, rank: int, state: Any, carried: Any) -> Path:
    """`carried` is the model and optimiser, unless another rank saves the same."""
    path = Path(folder, name)
    path.mkdir(parents=True, exist_ok=True)
    _write(path / f"rank-{rank}.pt", state)
    if carried is not None:
        _write(path / f"{_CARRIED}-{rank}.pt", carried)
    return path


def _ranks_in(path: Path, stem: str) -> list[int]:
    return sorted(int(file.stem.rpartition("-")[2]) for file in path.glob(f"{stem}-[0-9]*.pt"))


class Saved:
    """What `save` left: the latest step in a folder for which a whole worker of `size` ranks has
    saved, with its model if the job `carries` one."""

    def __init__(self, folder: File, size: int, carries: bool) -> None:
        self._size = size
        steps = {
            path: int(found[1])
            for path in (Path(folder), *Path(folder).glob("step-*"))
            if (found := re.fullmatch(r"step-(\d+)-\w+", path.name))
            and self._whole(_ranks_in(path, _CARRIED if carries else "rank"))
        }
        if not steps:
            raise InputError("there is no whole state of `job.save` there", os.fspath(folder))
        self._path = max(steps, key=lambda path: (steps[path], path.stat().st_mtime))
        self.ranks = self._whole(_ranks_in(self._path, "rank"))

    def _whole(self, ranks: list[int]) -> list[int]:
        found, size = set(ranks), self._size
        return [r for r in ranks if found.issuperset(range(r - r % size, r - r % size + size))]

    def _read(self, stem: str, rank: int) -> Any:
        path = self._path / f"{stem}-{rank}.pt"
        try:
            return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        except (RuntimeError, ValueError, OSError) as cause:
            raise InputError("the state is damaged", os.fspath(path)) from cause

    def states(self, ranks: Iterable[int]) -> list[dict[str, Any]]:
        return [self._read("rank", rank) for rank in ranks]

    def carried(self, rank: int) -> Any:
        """That of this rank, or else of the first at its place."""
        ranks = self._whole(_ranks_in(self._path, _CARRIED))
        return self._read(_CARRIED, rank if rank in ranks else ranks[rank % self._size])


class DistributedCheckpoint:
    """A job's state in a folder of torch.distributed.checkpoint, which by itself gives a rank
    only what the same rank saved."""

    def __init__(self, folder: File) -> None:
        self._folder = folder
        keys = dcp.FileSystemReader(folder).read_metadata().state_dict_metadata
        jobs = [key.removesuffix("loss_scale") for key in keys if key.endswith("loss_scale")]
        jobs = [prefix for prefix in jobs if prefix + "common" in keys]
        if len(jobs) != 1:
            raise InputError(f"the checkpoint has {len(jobs)} gradtwin states", os.fspath(folder))
        self._prefix = jobs[0]
        names = [key.removeprefix(self._prefix) for key in keys if key.startswith(self._prefix)]
        self._own = {int(name.split()[1]): name for name in names if name.startswith("rank ")}
        self._common = ["version", "job", "order", "loss_scale", "common"]
        self.ranks = sorted(self._own) or [0]

    def states(self, ranks: Iterable[int]) -> list[dict[str, Any]]:
        names = [[*self._common, *([self._own[rank]] if self._own else [])] for rank in ranks]
        values = {self._prefix + name: None for own in names for name in own}
        dcp.load(values, checkpoint_id=self._folder, no_dist=True)
        return [{name: values[self._prefix + name] for name in own} for own in names]
