"""How the package reports trouble."""

import sys
import warnings
from types import FrameType
from typing import Any

_INNER = ("fp8opt", "jax", "torch", "contextlib")


class Error(Exception):
    """A failure in the compiler or the runtime. The message names the cause."""

    __module__ = "fp8opt"


def spell(*arrays: Any) -> str:
    """Their types, as a message gives them."""
    return ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays)


def warn(message: str) -> None:
    """Warns at the user's line, whose depth below this package and the framework varies."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _INNER:
        frame, level = frame.f_back, level + 1
    warnings.warn(f"fp8opt: {message}", stacklevel=level)
