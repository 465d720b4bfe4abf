"""Finds the built tools, and starts them as the package's commands. Imports nothing slow."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from fp8opt._errors import Error

_BUNDLED = Path(__file__).resolve().parent / "_bundled"


def find(relative: str) -> Path:
    """In FP8_HOME, or else in the wheel, or else in the checkout's build."""
    default = _BUNDLED if _BUNDLED.is_dir() else _BUNDLED.parents[2] / "build"
    path = Path(os.environ.get("FP8_HOME") or default, relative).absolute()
    if not path.is_file():
        raise Error(
            f"cannot find '{path}'; run `make` in the fp8-opt checkout, "
            f"or set FP8_HOME to the folder that holds {relative}"
        )
    return path


def environment() -> dict[str, str]:
    """For the tools. A wheel's tools cannot know which Python they were installed for."""
    defaults = {"FP8_PYTHON": sys.executable} if _BUNDLED.is_dir() else {}
    return defaults | dict(os.environ)


def _become(tool: str) -> NoReturn:
    # Python ignores these, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(find(f"bin/{tool}"), [tool, *sys.argv[1:]], environment())
    except (Error, OSError) as error:
        sys.exit(f"{tool}: error: {error}")


def fp8_opt() -> NoReturn:
    _become("fp8-opt")


def fp8_run() -> NoReturn:
    _become("fp8-run")
