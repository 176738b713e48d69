"""The gradtwin program as functions. A process can simulate only once, so each call starts one."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from ._errors import Error, InputError

File = str | os.PathLike[str]
Changes = Mapping[str, Any]

_BAD_INPUT = 2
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
    os.execve(program, [str(program), *sys.argv[1:]], _environment())


def _plain(value: Any) -> Any:
    """Paths and NumPy's numbers, for JSON."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"a scenario cannot hold a {type(value).__name__}")


def _as_yaml(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, default=_plain, ensure_ascii=False)


def assignments(changes: Changes | None) -> list[str]:
    """What `--set` takes. A string is YAML already, and None removes its key."""
    return [f"{key}={_as_yaml(value)}" for key, value in (changes or {}).items()]


def _flags(**options: Any) -> list[str]:
    flags = []
    for name, value in options.items():
        flag = "-o" if name == "output" else "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            flags += [flag, str(value)]
    return flags


def _call(command: str, scenario: File, changes: Changes | None, flags: list[str]) -> Any:
    words = [str(native_file("gradtwin")), command, os.fspath(scenario), "--json", *flags]
    for assignment in assignments(changes):
        words += ["--set", assignment]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode == 0:
        return json.loads(done.stdout)
    found = _ERROR_LINE.search(done.stderr)
    if not found:
        raise Error(f"gradtwin {command} ended with status {done.returncode}\n{done.stderr}")
    file, line, column, cause = found.groups()
    if done.returncode != _BAD_INPUT:
        raise Error(cause)
    place = (int(line), int(column)) if line else ()
    raise InputError(cause, None if file == "gradtwin" else file, *place)


def simulate(
    scenario: File,
    changes: Changes | None = None,
    *,
    numeric: bool = False,
    output: File | None = None,
) -> dict[str, Any]:
    """The summary of `gradtwin sim`, after `changes` such as {"cluster.nodes.0.count": 16}."""
    summary: dict[str, Any] = _call(
        "sim", scenario, changes, _flags(numeric=numeric, output=output)
    )
    return summary


def sweep(
    scenario: File,
    vary: Mapping[str, str | Iterable[Any]] | None = None,
    changes: Changes | None = None,
    *,
    seeds: int | None = None,
    numeric: bool = False,
    jobs: int | None = None,
    output: File | None = None,
) -> list[dict[str, Any]]:
    """A row for each combination of values, as `pandas.DataFrame` takes them.

    A key of `vary` has a list, or a range such as "1..32:x2". A row has the varied keys, the means
    over the seeds, and the summary as "result". A point that cannot run has "error" instead.
    """
    flags = _flags(seeds=seeds, numeric=numeric, jobs=jobs, output=output)
    for key, values in (vary or {}).items():
        text = values if isinstance(values, str) else ",".join(map(_as_yaml, values))
        flags += ["--vary", f"{key}={text}"]
    points = _call("sweep", scenario, changes, flags)["points"]
    return [{**point.pop("set"), **point.pop("mean", {}), **point} for point in points]


def plan(
    scenario: File,
    changes: Changes | None = None,
    *,
    output: File | None = None,
    jobs: int | None = None,
) -> dict[str, Any]:
    """The report of `gradtwin plan`, which writes the best scenario to `output`.

    Its "plans" are best first. Each one's "set" is what `simulate` takes as `changes`.
    """
    report: dict[str, Any] = _call("plan", scenario, changes, _flags(output=output, jobs=jobs))
    return report


def tune(
    scenario: File,
    changes: Changes | None = None,
    *,
    output: File | None = None,
    objective: str | None = None,
    max_ratio: float | None = None,
    max_error: float | str | None = None,
    gradients: File | None = None,
    allow_exclusion: bool = False,
    compressors: Iterable[str] | None = None,
    jobs: int | None = None,
) -> dict[str, Any]:
    """The report of `gradtwin tune`, which writes the best scenario to `output`."""
    if compressors is not None and not isinstance(compressors, str):
        compressors = ",".join(compressors)
    flags = _flags(
        output=output,
        objective=objective,
        max_ratio=max_ratio,
        max_error=max_error,
        gradients=gradients,
        allow_exclusion=allow_exclusion,
        compressors=compressors,
        jobs=jobs,
    )
    report: dict[str, Any] = _call("tune", scenario, changes, flags)
    return report
