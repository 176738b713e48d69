"""Capture a PyTorch job, simulate it on any cluster, and run the tuned scenario in it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._answers import (
    calibrate,
    check,
    codec,
    diagnose,
    export,
    import_,
    list_,
    plan,
    probe,
    replay,
    report,
    run,
    simulate,
    sweep,
    tune,
    validate,
)
from ._command import get_include
from ._errors import Error, InputError, Left, Stopped

if TYPE_CHECKING:
    from ._attach import Attachment as Attachment
    from ._attach import attach as attach
    from ._callback import TrainerCallback as TrainerCallback
    from ._capture import Capture as Capture
    from ._capture import capture as capture
    from ._policy import Decision, Policy
    from ._policy_structs import Observation, Setup
    from ._trainer import Trainer as Trainer
    from ._trainer import Turn as Turn
    from ._training import Training as Training

__all__ = [
    "Decision",
    "Error",
    "InputError",
    "Left",
    "Observation",
    "Policy",
    "Setup",
    "Stopped",
    "calibrate",
    "check",
    "codec",
    "diagnose",
    "export",
    "get_include",
    "import_",
    "list_",
    "plan",
    "probe",
    "replay",
    "report",
    "run",
    "simulate",
    "sweep",
    "tune",
    "validate",
]

_LIBRARIES = {"torch": "PyTorch", "transformers": "transformers"}
# Imported at their first use. All but those of a policy need PyTorch.
_MODULE_OF = {
    "Decision": "_policy",
    "Policy": "_policy",
    "Observation": "_policy_structs",
    "Setup": "_policy_structs",
    "Capture": "_capture",
    "capture": "_capture",
    "Attachment": "_attach",
    "attach": "_attach",
    "Trainer": "_trainer",
    "TrainerCallback": "_callback",
    "Training": "_training",
    "Turn": "_trainer",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gradtwin' has no attribute '{name}'")
    try:
        return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
    except ModuleNotFoundError as missing:
        if missing.name not in _LIBRARIES:
            raise
        cause = f"gradtwin.{name} needs {_LIBRARIES[missing.name]}: pip install {missing.name}"
        raise ImportError(cause) from missing
