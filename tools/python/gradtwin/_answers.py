"""The commands that give an answer, as functions.

A scenario is a path or a dictionary. Further keywords are the command's flags: `max_ratio=8` is
`--max-ratio 8`, and `output` is `-o`.
"""

import contextlib
import ctypes
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._command import Changes, File, Scenario, as_yaml, call, launch
from ._errors import InputError
from ._notebook import Answer, Report, Rows

if TYPE_CHECKING:
    from ._training import Training


def _model_of(
    train: "Training | None",
) -> contextlib.AbstractContextManager[ctypes.Structure | None]:
    if train is None:
        return contextlib.nullcontext()
    if not hasattr(train, "_lent"):
        raise InputError(f"train= takes a gradtwin.Training, not a {type(train).__name__}")
    return train._lent()


def check(scenario: Scenario, changes: Changes | None = None) -> dict[str, Any]:
    """The scenario with its defaults filled in."""
    return call(["check"], scenario, changes)


def simulate(
    scenario: Scenario,
    changes: Changes | None = None,
    *,
    train: "Training | None" = None,
    **flags: Any,
) -> Answer:
    """The summary of `gradtwin sim`, after `changes` such as {"cluster.nodes.0.count": 16}.

    With `train`, that model learns under the simulator's clock, and the summary has its losses.
    """
    with _model_of(train) as model:
        flags |= {"numeric": True} if model else {}
        return Answer(call(["sim"], scenario, changes, model, **flags), flags.get("output"))


def sweep(
    scenario: Scenario,
    vary: Mapping[str, str | Iterable[Any]] | None = None,
    changes: Changes | None = None,
    *,
    train: "Training | None" = None,
    **flags: Any,
) -> Rows:
    """A row for each combination of values, as `pandas.DataFrame` takes them.

    A key of `vary` has a list, or a range such as "1..32:x2". A row has the varied keys, the means
    over the seeds, and the summary as "result". A point that cannot run has "error" instead.
    """
    ranges = [
        f"{key}={values if isinstance(values, str) else ','.join(map(as_yaml, values))}"
        for key, values in (vary or {}).items()
    ]
    with _model_of(train) as model:
        flags |= {"numeric": True} if model else {}
        return Rows(call(["sweep"], scenario, changes, model, vary=ranges, **flags))


def plan(scenario: Scenario, changes: Changes | None = None, **flags: Any) -> Answer:
    """The report of `gradtwin plan`, which writes the best scenario to `output`.

    Its "plans" are best first. Each one's "set" is what `simulate` takes as `changes`.
    """
    return Answer(call(["plan"], scenario, changes, **flags))


def tune(
    scenario: Scenario,
    changes: Changes | None = None,
    *,
    compressors: Iterable[str] | None = None,
    train: "Training | None" = None,
    **flags: Any,
) -> Answer:
    """The report of `gradtwin tune`, which writes the best scenario to `output`.

    With `train`, it ranks by the time that this model takes to the scenario's `target.loss`, and
    trains it for at most `budget` steps in all.
    """
    if compressors is not None and not isinstance(compressors, str):
        compressors = ",".join(compressors)
    with _model_of(train) as model:
        flags = {"objective": "time-to-accuracy" if model else None} | flags
        return Answer(call(["tune"], scenario, changes, model, compressors=compressors, **flags))


def export(
    framework: str, scenario: Scenario, changes: Changes | None = None, output: File | None = None
) -> dict[str, str]:
    """The text of each file that launches the scenario. `output` is a folder to write them to."""
    with tempfile.TemporaryDirectory() as scratch:
        for folder in (scratch, output) if output else (scratch,):
            call(["export", framework], scenario, changes, output=folder, json=False)
        return {file.name: file.read_text() for file in sorted(Path(scratch).iterdir())}


def import_(*files: File, output: File, **flags: Any) -> dict[str, Any]:
    """`gradtwin import`, which writes a scenario, a profile or a trace to `output`."""
    return call(["import", *files], output=output, **flags)


def diagnose(*sources: Scenario, changes: Changes | None = None, **flags: Any) -> Answer:
    """Why a job is slow, from its traces or from one scenario with `measured`."""
    files = [source for source in sources if not isinstance(source, Mapping)]
    scenario = next((source for source in sources if isinstance(source, Mapping)), None)
    return Answer(call(["diagnose", *files], scenario, changes, **flags))


def calibrate(*files: File, changes: Changes | None = None, **flags: Any) -> dict[str, Any]:
    """The fit of nccl-tests logs or of measured scenarios. Without files, it measures."""
    return (call if files else launch)(["calibrate", *files], None, changes, **flags)


def probe(scenario: Scenario, changes: Changes | None = None, **flags: Any) -> dict[str, Any]:
    """Times a few layers of the real model in another process, and writes a stack to `output`."""
    flags.setdefault("python", sys.executable)
    return call(["probe"], scenario, changes, **flags)


def replay(result: File, changes: Changes | None = None) -> list[dict[str, Any]]:
    """What the policies decide on the observations in a result's folder."""
    decisions: list[dict[str, Any]] = call(["replay", result], None, changes)["decisions"]
    return decisions


def list_(what: str) -> dict[str, Any]:
    """`gradtwin list`, of "gpus", "models", "compressors" and so on."""
    return call(["list", what])


def codec(compressor: str, tensor: File, **flags: Any) -> dict[str, Any]:
    """What a compressor, such as "topk:keep=1%", does to the tensor in a .npy file."""
    return call(["codec", compressor, tensor], **flags)


def run(scenario: Scenario, changes: Changes | None = None, **flags: Any) -> Answer:
    """The summary of a real run, whose ranks are processes of their own."""
    return Answer(launch(["run"], scenario, changes, **flags), flags.get("output"))


def validate(scenario: Scenario, changes: Changes | None = None, **flags: Any) -> Answer:
    """A simulation beside a real run, whether or not they agree within the tolerance."""
    return Answer(launch(["validate"], scenario, changes, **flags), flags.get("output"))


def report(*results: Mapping[str, Any] | Rows | File, output: File | None = None) -> Report:
    """The HTML page of some answers, or of their files and folders."""
    page = Report.of(*results)
    if output:
        Path(output).write_text(page, encoding="utf-8")
    return page
