"""The package's exceptions."""

import ctypes
import os

_BAD_INPUT = 1  # of gt_status


class Error(RuntimeError):
    """A simulation or a job failed."""


class InputError(Error, ValueError):
    """A file, a change to it or an argument is wrong. `line` and `column` count from 1."""

    def __init__(
        self,
        cause: str,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
    ) -> None:
        super().__init__(cause, file, line, column)
        self.cause, self.file, self.line, self.column = cause, file, line, column

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        return f"{place}: {self.cause}" if place else self.cause


class Stopped(Error):
    """The job cannot go on. A member's state is that of its last commit, and can be saved."""


class Disconnected(Error):
    """A connection to another rank has failed."""


class Left(SystemExit):
    """The worker has left the job, as it was told to. Its state can be saved."""


class Failure(ctypes.Structure):
    """A gt_error."""

    _fields_ = [
        ("status", ctypes.c_int),
        ("line", ctypes.c_int),
        ("column", ctypes.c_int),
        ("file", ctypes.c_char * 512),
        ("message", ctypes.c_char * 768),
    ]

    def refuse(self, cause: bytes) -> int:
        """Fills it in for the C code as an error of input, with no place yet. Gives the status."""
        self.status, self.line, self.file, self.message = _BAD_INPUT, 0, b"", cause
        return _BAD_INPUT

    def exception(self, status: int) -> Error:
        cause = self.message.decode(errors="replace")
        if status != _BAD_INPUT:
            return Error(cause)
        file = os.fsdecode(self.file) or None
        return InputError(cause, file, self.line or None, self.column or None)
