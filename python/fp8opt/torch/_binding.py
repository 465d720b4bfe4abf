"""Scaling state, kept with each parameter, and a graph's view of it."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import json
import re
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from fp8opt._errors import Error, warn
from fp8opt._host_state import Layout
from fp8opt._report import Stats

# What may follow a parameter's path in the name of a site.
_SUFFIX = re.compile(r"(#\d+|\[\d+\]|/attn(/[a-z]+)?)*")
# The calls that activation checkpointing can repeat with their own scales.
_REMEMBERED_CALLS = 64
_CLOCK = itertools.count(1)
_THREAD = threading.local()
_BINDINGS: weakref.WeakValueDictionary[int, "Binding"] = weakref.WeakValueDictionary()
_RECORDS = WeakIdKeyDictionary()


class Cell(NamedTuple):
    """The state of a slot: a row of scales, histories and step counts, which never change."""

    arrays: Sequence[torch.Tensor]
    row: int
    format: str


@dataclasses.dataclass
class Record:
    """What belongs to one parameter."""

    # By the site's suffix and the tensor.
    cells: dict[tuple[str, str], Cell] = dataclasses.field(default_factory=dict)
    # The file that must have had each of its sites.
    file: str | None = None
    # The last call that had a site for it.
    binding: "Binding | None" = None
    # Its sites go by their suffixes.
    stats: Stats | None = None


def get_record(parameter: torch.Tensor) -> Record:
    return _RECORDS.setdefault(parameter, Record())


def split_site(site: str, paths: Any) -> tuple[str, str] | None:
    """The longest of `paths` that a site's name starts with, and its suffix."""
    for end in range(len(site), 0, -1):
        if site[:end] in paths and _SUFFIX.fullmatch(site, end):
            return site[:end], site[end:]
    return None


class Compiled(NamedTuple):
    """What fp8-opt said of a graph."""

    report: dict[str, Any]
    layout: Layout
    # Of each weight, as sites spell them.
    paths: list[str]
    device: torch.device
    stats_layout: str | None


class _Slot(NamedTuple):
    record: Record
    key: tuple[str, str]
    format: str
    name: str


class Binding:
    """A compiled graph, with one set of parameters."""

    def __init__(self, compiled: Compiled, parameters: Sequence[torch.Tensor]) -> None:
        self.compiled, self.number, self.called_at = compiled, next(_CLOCK), 0
        _BINDINGS[self.number] = self
        self._records = dict(zip(compiled.paths, map(get_record, parameters), strict=True))
        # Attention that follows no layer has no parameter of its own.
        self._spare = next(iter(self._records.values()), Record())
        sites = [gemm["site"] for gemm in compiled.report["gemms"] if gemm["site"]]
        self._users = [self.locate(site)[0] for site in dict.fromkeys(sites)]
        self._groups = [
            [self._make_slot(slot) for slot in group["slots"]]
            for group in compiled.layout.json["groups"]
        ]
        self._zeros = [torch.from_numpy(a).to(compiled.device) for a in compiled.layout.zeros()]
        self._calls: collections.deque[Any] = collections.deque(maxlen=_REMEMBERED_CALLS)
        self._has_warned = False
        self._observed = self._divide_stats(compiled.stats_layout) if compiled.stats_layout else []

    def locate(self, site: str) -> tuple[Record, str]:
        """The record that holds a site, and the site's suffix."""
        found = split_site(site, self._records)
        return (self._records[found[0]], found[1]) if found else (self._spare, f"/{site}")

    def _make_slot(self, slot: dict[str, str]) -> _Slot:
        record, suffix = self.locate(slot["site"])
        name = f"{slot['site']}/{slot['tensor']}"
        return _Slot(record, (suffix, slot["tensor"]), slot["format"], name)

    def _divide_stats(self, layout: str) -> list[tuple[Record, list[int], str]]:
        """For each record, its rows of the statistics, and a layout of those alone."""
        whole = json.loads(layout)
        parts: dict[int, tuple[Record, dict[int, Any]]] = {}
        for index, row in enumerate(whole["rows"]):
            if row:
                record, suffix = self.locate(row["site"])
                parts.setdefault(id(record), (record, {}))[1][index] = {**row, "site": suffix}
        return [
            (record, list(rows), json.dumps({**whole, "rows": list(rows.values())}))
            for record, rows in parts.values()
        ]

    def record_stats(self, figures: torch.Tensor) -> None:
        on_host = functools.cache(lambda: figures.cpu().numpy())
        for record, rows, layout in self._observed:
            record.stats = record.stats or Stats()
            record.stats.add(layout, functools.partial(lambda rows: on_host()[rows], rows))

    @contextlib.contextmanager
    def run(self) -> Iterator[None]:
        """Surrounds each forward pass."""
        self._check()
        self.called_at = next(_CLOCK)
        for record in self._users:
            record.binding = self
        _THREAD.binding, _THREAD.repeated = self, self._find_repeated_call()
        if self.compiled.layout.updates and torch._C._current_autograd_node() is None:
            scales = [self.read(group, 0) for group in range(len(self._groups))]
            self._calls.append((torch.autograd._get_sequence_nr(), scales))
        try:
            yield
        finally:
            _THREAD.binding = _THREAD.repeated = None

    def _find_repeated_call(self) -> list[torch.Tensor] | None:
        """The scales of the forward pass that checkpointing runs again, if it does so now.

        It collects what that saves through hooks. Its reentrant form has none, and needs none:
        there the first pass has no gradients, and so the second is the one that counts.
        """
        node = torch._C._current_autograd_node()
        if node is None or not torch._C._autograd._top_saved_tensors_default_hooks(True):
            return None
        earlier = [scales for start, scales in self._calls if start <= node._sequence_nr()]
        return earlier[-1] if earlier else self._calls[0][1] if self._calls else None

    def _check(self) -> None:
        updates, missing = self.compiled.layout.updates, []
        for slots, zeros in zip(self._groups, self._zeros[1::3], strict=True):
            for slot in slots:
                cell = slot.record.cells.get(slot.key)
                if not cell:
                    _check_was_not_expected(slot)
                    missing.append(f"'{slot.name}'")
                    continue
                length = cell.arrays[1].shape[1]
                if cell.format != slot.format or (updates and length != zeros.shape[1]):
                    raise Error(
                        f"the state of '{slot.name}' is for {cell.format} with a history of "
                        f"{length}, but these options need {slot.format} with {zeros.shape[1]}; "
                        "use the state's own options, or call fp8opt.torch.State(model).reset()"
                    )
        if missing and not updates and not self._has_warned and not _is_in_autograd_function():
            self._has_warned = True
            more = f" and {len(missing) - 8} more" if len(missing) > 8 else ""
            warn(
                f"no calibration for {', '.join(missing[:8])}{more}: these scales were never "
                "updated. Train first, load a state, or run with calibrate=True; until then they "
                "are 1"
            )

    def read(self, group: int, index: int) -> torch.Tensor:
        """One of a group's three arrays."""
        if index == 0 and (repeated := getattr(_THREAD, "repeated", None)):
            return repeated[group]
        zeros = self._zeros[3 * group + index]
        cells = [slot.record.cells.get(slot.key) for slot in self._groups[group]]
        if first := cells[0]:
            whole = first.arrays[index]
            rows = [cell.row if cell and cell.arrays is first.arrays else -1 for cell in cells]
            if rows == list(range(len(whole))):
                return whole.to(zeros.device)
        entries = [cell.arrays[index][cell.row] if cell else zeros[0] for cell in cells]
        return torch.stack([entry.to(zeros.device) for entry in entries])

    def write(self, group: int, arrays: Sequence[torch.Tensor]) -> None:
        if not getattr(_THREAD, "repeated", None):
            for row, slot in enumerate(self._groups[group]):
                slot.record.cells[slot.key] = Cell(arrays, row, slot.format)


def _check_was_not_expected(slot: _Slot) -> None:
    if slot.record.file and all(suffix != slot.key[0] for suffix, _ in slot.record.cells):
        raise Error(
            f"the state file '{slot.record.file}' does not match: it lacks '{slot.name}'. "
            "To take only the sites that match, load it with strict=False"
        )


def _is_in_autograd_function() -> bool:
    """As in the first pass of reentrant checkpointing, which is no evaluation."""
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()


def get_running() -> Binding:
    return _THREAD.binding


def find(number: int) -> Binding:
    return _BINDINGS[number]
