"""Binds libfp8rt's state API, which owns the file format and the matching of names."""

import collections
import ctypes
import functools
import hashlib
import json
import re
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fp8opt._files import PathLike
from fp8opt._runtime import Buffer, call, call_for_text, encode_path, library, with_size


class Slot(NamedTuple):
    group: int
    row: int
    name: str


def _order_name(slot: dict[str, str]) -> tuple[str, str, int]:
    """Puts layer 2 before layer 10, and a site's tensors in the order of a step."""
    padded = re.sub(r"\d+", lambda digits: digits[0].zfill(12), slot["site"])
    return padded, slot["site"], "input weight grad".find(slot["tensor"])


def find_other_uses(own: Iterable[str], trained: Iterable[str]) -> dict[str, list[str]]:
    """For each input among `own` whose weight has more uses in `trained`, the inputs of them all.

    A graph that only reads its state may have any of those uses, so its scale must fit each.
    """
    uses = collections.defaultdict(list)
    for name in trained:
        if name.endswith("/input"):
            uses[re.sub(r"#\d+|@\d+(?=/input$)", "", name)].append(name)
    own = set(own)
    found: dict[str, list[str]] = {}
    for names in uses.values():
        sites = {name: re.sub(r"@\d+/input$", "", name) for name in names}
        if {sites[name] for name in own.intersection(names)} != set(sites.values()):
            found |= dict.fromkeys(own.intersection(names), names)
    return found


class Layout:
    """A state layout. Equal texts give the same object, so JAX compares them cheaply."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.json: dict[str, Any] = json.loads(text)
        self.updates: bool = self.json["updates"]
        # For each group, the ranks that have slots of their own. They follow each other.
        self.ranks: list[int] = [group.get("ranks", 1) for group in self.json["groups"]]
        # The layers that the graphs which update it keep in high precision.
        self.wide: list[str] = self.json.get("wide", [])
        self.slots = [
            Slot(index, row, f"{slot['site']}/{slot['tensor']}")
            for index, group in enumerate(self.json["groups"])
            for row, slot in enumerate(group["slots"])
        ]

    @staticmethod
    @functools.cache
    def of(text: str) -> "Layout":
        return Layout(text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout.of, (self.text,)

    def __repr__(self) -> str:
        return f"<{len(self.slots)} slots>"

    def keeping(self, wide: Iterable[str]) -> "Layout":
        """This layout, with those layers in place of its wide ones."""
        if (names := sorted(set(wide))) == self.wide:
            return self
        return Layout.of(json.dumps({**self.json, "version": 2, "wide": names}))

    def sort(self) -> tuple["Layout", list[tuple[int, list[int]]]]:
        """The layout in the order of its names, and the group and rows that each group has here."""
        groups = self.json["groups"]
        order = []
        for index, (group, ranks) in enumerate(zip(groups, self.ranks, strict=True)):
            keys = [_order_name(slot) for slot in group["slots"]]
            rows = list(range(len(keys)))
            # To move the rows of a sharded array, XLA may gather it.
            if ranks == 1:
                rows.sort(key=keys.__getitem__)
            order.append((sorted(keys)[:1], index, rows))
        places = [(index, rows) for _, index, rows in sorted(order)]
        groups = [
            {**groups[index], "slots": [groups[index]["slots"][row] for row in rows]}
            for index, rows in places
        ]
        if groups == self.json["groups"]:
            return self, places
        return Layout.of(json.dumps({**self.json, "groups": groups})), places

    @functools.cached_property
    def keys(self) -> list[str]:
        """A name for each array, which differs wherever the meaning of its rows does."""
        texts = (json.dumps(group["slots"], sort_keys=True) for group in self.json["groups"])
        digests = (hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts)
        return [f"{part}_{each}" for each in digests for part in ("scales", "histories", "steps")]

    def zeros(self) -> list[np.ndarray]:
        arrays: list[np.ndarray] = []
        for group in self.json["groups"]:
            count, length = len(group["slots"]), group["history_len"]
            arrays += [np.zeros(shape, np.float32) for shape in (count, (count, length))]
            arrays.append(np.zeros(count, np.int32))
        return arrays

    def match(self, source: "Layout") -> list[Slot | None]:
        """For each slot, the one in `source` that has its name."""
        if source is self:
            return list(self.slots)
        if not self.slots or not source.slots:
            return [None] * len(self.slots)
        found = (ctypes.c_int64 * len(self.slots))()
        call("fp8StateMatch", HostState.create(self.text), HostState.create(source.text), found)
        return [source.slots[number] if number >= 0 else None for number in found]

    def check_sites(self, source: "Layout") -> None:
        """Raises Error unless `source` belongs to this layout's graph."""
        call("fp8StateAssign", HostState.create(self.text), HostState.create(source.text))


EMPTY = Layout.of('{"version": 1, "updates": false, "groups": []}')


class HostState:
    """An Fp8State, which can be passed to `call`."""

    def __init__(self, constructor: str, *arguments: Any) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        call(constructor, *arguments, ctypes.byref(self._as_parameter_))
        weakref.finalize(self, library().fp8StateDestroy, self._as_parameter_)
        library().fp8StateGetLayout.restype = ctypes.c_char_p
        library().fp8StateGetBuffer.restype = Buffer
        self.layout = Layout.of(library().fp8StateGetLayout(self).decode())

    @classmethod
    def create(cls, layout: str) -> "HostState":
        return cls("fp8StateCreate", *with_size(layout))

    def address(self, index: int) -> int:
        return library().fp8StateGetBuffer(self, ctypes.c_size_t(index)).data


def read_file(path: PathLike) -> tuple[Layout, list[np.ndarray]]:
    host = HostState("fp8StateCreateFromFile", encode_path(path))
    arrays = host.layout.zeros()
    for index, array in enumerate(arrays):
        ctypes.memmove(array.ctypes.data, host.address(index), array.nbytes)
    return host.layout, arrays


def _fill(layout: Layout, values: list[Any]) -> HostState:
    host = HostState.create(layout.text)
    for index, (array, value) in enumerate(zip(layout.zeros(), values, strict=True)):
        array[...] = np.asarray(value).reshape(array.shape)
        ctypes.memmove(host.address(index), array.ctypes.data, array.nbytes)
    return host


def write_file(path: PathLike, layout: Layout, values: list[Any]) -> None:
    call("fp8StateSave", _fill(layout, values), encode_path(path))


def summarize(layout: Layout, values: list[Any]) -> str:
    return call_for_text("fp8StateSummarize", _fill(layout, values)).rstrip()
