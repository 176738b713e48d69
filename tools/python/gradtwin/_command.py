"""Runs the program's commands: in this process, or for those that start ranks in another."""

import contextlib
import ctypes
import functools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ._errors import Error, Failure, InputError

File = str | os.PathLike[str]
Changes = Mapping[str, Any]
Scenario = File | Mapping[str, Any]

_BAD_INPUT = 2
_policies: list[tuple[str, ctypes.Structure]] = []  # a running job may point to any of them
_UNNAMED = "scenario"  # the name of a dictionary
_ERROR_LINE = re.compile(r"^(.*?)(?::(\d+):(\d+))?: error: (.*)$", re.MULTILINE)


def native_file(name: str) -> Path:
    """A compiled file of the wheel. In a checkout it is in GT_BUILD, or else in build/."""
    package = Path(__file__).resolve().parent
    folder = package / "native"
    if not folder.is_dir():
        folder = Path(os.environ.get("GT_BUILD", package.parent.parent.parent / "build"))
    if not (folder / name).exists():
        raise Error(f"{folder / name} was not built")
    return folder / name


def get_include() -> str:
    """The folder of the C headers, for building a compressor or a policy."""
    package = Path(__file__).resolve().parent
    wheel = package / "native" / "include"
    return str(wheel if wheel.is_dir() else package.parents[2] / "shared" / "include")


def _environment() -> dict[str, str]:
    """A self-contained wheel has its own Open MPI, which must not take the machine's parts."""
    mpi = Path(__file__).resolve().parent / "native" / "mpi"
    if not mpi.is_dir():
        return dict(os.environ)
    settings = {
        "OPAL_PREFIX": mpi,
        "OPAL_PKGDATADIR": mpi / "share",
        "OPAL_SYSCONFDIR": mpi,
        "OMPI_MCA_mca_base_component_path": mpi / "components",
        "PMIX_PKGDATADIR": mpi / "share",
        "PMIX_MCA_mca_base_component_path": mpi,  # which has none, and PMIx needs none
        "PMIX_MCA_pcompress_base_silence_warning": 1,  # only a large cluster gains by zlib
        "HWLOC_PLUGINS_PATH": mpi / "bin",  # which has none
        "PATH": f"{mpi / 'bin'}:{os.environ.get('PATH', os.defpath)}",
    }
    return {**os.environ, **{name: str(value) for name, value in settings.items()}}


def main() -> NoReturn:
    program = native_file("gradtwin")
    os.environ.setdefault("GRADTWIN_PYTHON", sys.executable)
    os.execve(program, [str(program), *sys.argv[1:]], _environment())


def _plain(value: Any) -> Any:
    """Paths and NumPy's numbers, for JSON."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"a scenario cannot hold a {type(value).__name__}")


def as_yaml(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, default=_plain, ensure_ascii=False)


def assignments(changes: Changes | None) -> list[str]:
    """What `--set` takes. A string is YAML already, and None removes its key."""
    return [f"{key}={as_yaml(value)}" for key, value in (changes or {}).items()]


def _without_none(value: Any) -> Any:
    """None leaves a key out, as it does in `changes`."""
    if isinstance(value, Mapping):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [*map(_without_none, value)] if isinstance(value, list | tuple) else value


def _words(command: Sequence[File], changes: Changes | None, flags: dict[str, Any]) -> list[str]:
    """A flag with a list of values is repeated."""
    words = [os.fspath(word) for word in command]
    for name, given in {"json": True, "quiet": True, "set": assignments(changes), **flags}.items():
        flag = "-o" if name == "output" else "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                words += [flag] if value is True else [flag, str(value)]
    return words


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(native_file("libgradtwin_commands.so")))


def _fork() -> int:
    """A child only simulates and exits, so Python's warning about other threads does not apply."""
    with warnings.catch_warnings(), contextlib.suppress(OSError):
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()
    return -1


_FORK = ctypes.CFUNCTYPE(ctypes.c_int)(_fork)


def define_policy(name: str, row: ctypes.Structure) -> None:
    """Makes a gt_policy known to the commands and to the bridge."""
    _policies.append((name, row))
    _library().gt_python_fork_with(_FORK)


def own_policies() -> Any:
    """The latest of each name, as a gt_scenario_source has them."""
    rows = dict(_policies).values()
    return (ctypes.c_void_p * (len(rows) + 1))(*map(ctypes.addressof, rows))


def call(
    command: Sequence[File],
    scenario: Scenario | None = None,
    changes: Changes | None = None,
    user_model: ctypes.Structure | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """The command's JSON document. Warnings that are not part of it become Python's."""
    text = None
    if isinstance(scenario, Mapping):
        scenario, text = _UNNAMED, as_yaml(_without_none(scenario)).encode()
    words = _words(["gradtwin", *command, *([scenario] if scenario else [])], changes, flags)
    interruptible = threading.current_thread() is threading.main_thread() and callable(
        signal.getsignal(signal.SIGINT)
    )
    answer, failure = ctypes.c_char_p(), Failure()
    status = _library().gt_python_call(
        len(words),
        (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words)),
        text,
        own_policies(),
        user_model and ctypes.byref(user_model),
        interruptible,
        ctypes.byref(answer),
        ctypes.byref(failure),
    )
    if status != 0:
        error = failure.exception(status)
        if text and isinstance(error, InputError) and error.file == _UNNAMED:
            error = InputError(error.cause)  # a dictionary has no lines
        raise error
    heard = json.loads(answer.value or b"")
    for sentence in heard["warnings"]:
        warnings.warn(sentence, stacklevel=3)
    return heard["documents"][0] if heard["documents"] else {}


def launch(
    command: Sequence[File],
    scenario: Scenario | None = None,
    changes: Changes | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """The same from the program. Ranks read a dictionary from a file in the current folder."""
    with contextlib.ExitStack() as stack:
        if isinstance(scenario, Mapping):
            file = stack.enter_context(tempfile.NamedTemporaryFile(dir=".", suffix=".yaml"))
            file.write(as_yaml({"name": _UNNAMED} | _without_none(scenario)).encode())
            file.flush()
            scenario = file.name
        line = [native_file("gradtwin"), *command, *([scenario] if scenario else [])]
        done = subprocess.run(
            _words(line, changes, flags),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=_environment(),
        )
    if done.stdout:
        document: dict[str, Any] = json.loads(done.stdout)
        return document
    found = _ERROR_LINE.search(done.stderr)
    if not found:
        raise Error(f"gradtwin {command[0]} ended with status {done.returncode}\n{done.stderr}")
    name, line_number, column, cause = found.groups()
    if done.returncode != _BAD_INPUT:
        raise Error(cause)
    place = (int(line_number), int(column)) if line_number else ()
    raise InputError(cause, None if name == "gradtwin" else name, *place)
