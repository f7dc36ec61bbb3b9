"""The exceptions and the warning that carry the C code's messages."""

from __future__ import annotations

import inspect
import warnings
from types import FrameType


class Error(RuntimeError):
    """A job or a call failed. Another try may help, as after a deadline or a full disk."""


class InvalidError(Error, ValueError):
    """An option, a file or the data is wrong, so another try cannot help."""


class SounderWarning(UserWarning):
    """Something about the data or the options is probably not what was meant."""


def error_of(status: int, message: str) -> Error:
    """`status` is a program's exit status or an `enum sounder_status`, which agree."""
    return InvalidError(message) if status == 2 else Error(message)


def warn(message: str) -> None:
    """Warns at the line that called into the package."""
    level = 1
    frame: FrameType | None = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level += 1
        frame = frame.f_back
    warnings.warn(message, SounderWarning, stacklevel=level)
