"""Binds libfp8rt's statistics and reports, which own the sums, the ranking and the page."""

import atexit
import collections
import ctypes
import json
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fp8opt._errors import Error, warn
from fp8opt._files import PathLike
from fp8opt._runtime import call, call_for_text, encode_path, library, with_size

# Steps that a device may be behind before `add` waits for it.
_MOST_PENDING = 32
# For each path, the report of the latest step that named it.
_AT_EXIT: dict[str, Callable[[], Mapping[str, Any]]] = {}


class Stats:
    """An Fp8Stats, which reads each step's figures late so as not to wait for a device."""

    def __init__(self) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        call("fp8StatsCreate", ctypes.byref(self._as_parameter_))
        weakref.finalize(self, library().fp8StatsDestroy, self._as_parameter_).atexit = False
        self._pending: collections.deque[tuple[str, Callable[[], Any]]] = collections.deque()
        self._lock = threading.Lock()

    def add(self, layout: str, read: Callable[[], Any]) -> None:
        with self._lock:
            self._pending.append((layout, read))
            self._catch_up(_MOST_PENDING)

    def describe(self) -> list[dict[str, Any]]:
        """A report's `stats`."""
        with self._lock:
            self._catch_up(0)
            return json.loads(call_for_text("fp8StatsDescribe", self))

    def _catch_up(self, left: int) -> None:
        while len(self._pending) > left:
            layout, read = self._pending.popleft()
            values = np.ascontiguousarray(read(), np.float32)
            address = ctypes.c_void_p(values.ctypes.data)
            call("fp8StatsAdd", self, *with_size(layout), address, ctypes.c_size_t(values.size))


def save(report: Mapping[str, Any], path: PathLike, quiet: bool) -> None:
    text = with_size(json.dumps(report, indent=1) + "\n")
    call("fp8ReportSave", *text, encode_path(path))
    if not quiet:
        print(call_for_text("fp8ReportSummarize", *text), end="")


def save_at_exit(get_report: Callable[[], Mapping[str, Any]], path: str) -> None:
    """The compiler writes the file of the option `report` before there are statistics."""
    # Now and not at import, so that it runs before JAX shuts down.
    if not _AT_EXIT:
        atexit.register(_save_pending)
    _AT_EXIT[path] = get_report


def _save_pending() -> None:
    for path, get_report in _AT_EXIT.items():
        try:
            save(get_report(), path, quiet=False)
        except Error as error:
            warn(f"the report did not get its statistics: {error}")
