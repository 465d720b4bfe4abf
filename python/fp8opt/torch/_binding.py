"""A graph's view of the scaling state of one set of parameters."""

import collections
import functools
import itertools
import json
import re
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from fp8opt._errors import Error, warn
from fp8opt._host_state import Layout, find_other_uses
from fp8opt._report import Stats
from fp8opt.torch import _names, _peers
from fp8opt.torch._cells import (
    HISTORY,
    LOCK,
    SCALE,
    Cell,
    Column,
    Record,
    get_record,
    is_capturing,
    refuse_capture,
)
from fp8opt.torch._reuse import Casts

# What may follow a parameter's path in the name of a site.
_SUFFIX = re.compile(r"(#\d+|\[\d+\]|/attn(/[a-z]+)?)*")
# The calls that activation checkpointing can repeat with their own scales.
_REMEMBERED_CALLS = 64
_CLOCK = itertools.count(1)
# By the address of their tensors, and by minus their numbers.
_TICKETS: weakref.WeakValueDictionary[int, "Ticket"] = weakref.WeakValueDictionary()
# For each GPU, the stream that last updated state.
_STREAMS: dict[torch.device, Any] = {}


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
    # For each group, the function from its arrays and amaxes to its next arrays.
    updates: Sequence[Callable[..., Any]] = ()
    # Under `reuse-weights`, the function that casts the weights.
    pack: Callable[..., Any] | None = None


class _Slot(NamedTuple):
    record: Record
    key: tuple[str, str]
    format: str
    name: str


class Ticket:
    """Tells the ops of a graph whose state a call uses, since blocks share a graph.

    Its tensor is one of the graph's static inputs, so Inductor records a CUDA graph for each
    ticket. The backward pass gets it among the saved tensors.
    """

    def __init__(self, binding: "Binding", device: torch.device) -> None:
        self.binding, number = binding, next(_CLOCK)
        self.tensor = torch.full([1], number, device=device)
        # For a forward pass that is repeated, each group's scales as the first one read them.
        self.scales: list[torch.Tensor] = []
        _TICKETS[self.tensor.data_ptr()] = _TICKETS[-number] = self

    @staticmethod
    def find(tensor: torch.Tensor) -> "Ticket":
        # Reading the number waits for the device. Only a copy by a hook on saved tensors needs it.
        return _TICKETS.get(tensor.data_ptr()) or _TICKETS[-int(tensor)]


class Binding:
    """A compiled graph, with one set of parameters."""

    @torch.inference_mode(False)
    def __init__(
        self, compiled: Compiled, parameters: Sequence[torch.Tensor], ticket_device: torch.device
    ) -> None:
        refuse_capture(compiled.device, "the first call with a set of parameters")
        self.compiled, self.called_at = compiled, 0
        self._records = dict(zip(compiled.paths, map(get_record, parameters), strict=True))
        # Attention that follows no layer has no parameter of its own.
        self._spare = next(iter(self._records.values()), Record())
        sites = [gemm["site"] for gemm in compiled.report["gemms"] if gemm["site"]]
        self._users = [self.locate(site)[0] for site in dict.fromkeys(sites)]
        self._groups = [
            [self._make_slot(slot) for slot in group["slots"]]
            for group in compiled.layout.json["groups"]
        ]
        self._ticket, self._repeat = Ticket(self, ticket_device), Ticket(self, ticket_device)
        self._repeat.scales = [
            torch.zeros(len(slots), dtype=torch.float32, device=compiled.device)
            for slots in self._groups
        ]
        self._columns: list[list[Column]] = []
        # For each group of a graph that only reads: rows, and further scales that they must fit.
        self._other_uses: list[tuple[torch.Tensor, Column] | None] = []
        self._checked_at = -1
        self._calls: collections.deque[Any] = collections.deque(maxlen=_REMEMBERED_CALLS)
        self._has_warned = False
        self._peers: _peers.Peers | None = None
        self._channels: list[_peers.Channel] = []
        self._parameters = list(map(weakref.ref, parameters))
        self.casts: Any = compiled.pack and Casts(compiled.pack, parameters)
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
        refuse_capture(figures.device, "a step with stats=True")
        on_host = functools.cache(lambda: figures.cpu().numpy())
        for record, rows, layout in self._observed:
            record.stats = record.stats or Stats()
            record.stats.add(layout, functools.partial(lambda rows: on_host()[rows], rows))

    def start_call(self) -> torch.Tensor:
        """Comes before each forward pass, and returns its ticket.

        It is outside the graph that Inductor records. A user's CUDA graph holds what it queues.
        """
        self.called_at = next(_CLOCK)
        for record in self._users:
            record.binding = self
        if self._groups and self._checked_at != Cell.changes:
            self._attach()
            if not (self.compiled.updates or self._has_warned):
                self._warn_of_missing_scales()
        if self._groups and _peers.is_distributed():
            self._find_peers()
        if self.casts and torch._C._current_autograd_node() is None:
            self.casts.start_call()
        # Checkpointing collects what a pass saves through hooks. Its reentrant form has none,
        # and needs none: there the first pass has no gradients, and the second is the one.
        hooks = torch._C._autograd._top_saved_tensors_default_hooks
        if not self.compiled.updates or not hooks(True):
            return self._ticket.tensor
        if (node := torch._C._current_autograd_node()) is None:
            scales = [self.read_scales(group) for group in range(len(self._groups))]
            self._calls.append((torch.autograd._get_sequence_nr(), scales))
        elif self._calls:
            earlier = [scales for start, scales in self._calls if start <= node._sequence_nr()]
            torch._foreach_copy_(self._repeat.scales, earlier[-1] if earlier else self._calls[0][1])
            return self._repeat.tensor
        return self._ticket.tensor

    def _find_peers(self) -> None:
        records = self._records.values()
        # A pass that checkpointing repeats runs outside of the wrapper that ran the first.
        if torch._C._current_autograd_node() is None:
            replicator = _peers.find_replicator(_names.find_running_modules())
            for record in records:
                record.peers = replicator
        meshes = sorted((each.mesh for each in records if each.mesh), key=lambda x: -x.size())
        self._peers = self._spare.peers or (_peers.find_sharers(meshes[0]) if meshes else None)
        if self._peers and not self._channels:
            self._channels = self._make_channels()
        if self._peers and any(name for channel in self._channels for name in channel.names):
            self._peers.start_pass()
        else:
            self._peers = None

    def _make_channels(self) -> list[_peers.Channel]:
        """Blocks share a graph, so its own names do not tell their slots apart."""
        if not all(record.name for record in self._records.values()):
            parameters: list[Any] = [reference() for reference in self._parameters]
            names = _names.find_names(parameters, _names.find_models(), self.compiled.paths)
            for record, name in zip(self._records.values(), names.own, strict=True):
                record.name = record.name or name
        report = self.compiled.report
        apart = {
            gemm["site"]
            for gemm in report["gemms"]
            if not gemm.get("recipe", report["recipe"]).get("reduce-amax", True)
        }

        def get_name(slot: _Slot) -> str | None:
            is_apart = slot.name.rpartition("/")[0] in apart
            return None if is_apart else slot.record.name + "/".join(slot.key)

        return [
            _peers.Channel(tuple(map(get_name, slots)), functools.partial(self._update, group))
            for group, slots in enumerate(self._groups)
        ]

    @torch.inference_mode(False)
    def _attach(self) -> None:
        """Brings each slot's state to the graph's device. A slot that does not fit changes none."""
        layout, device = self.compiled.layout, self.compiled.device
        with LOCK:
            for slots, group in zip(self._groups, layout.json["groups"], strict=True):
                for slot in slots:
                    _check_fits(slot, group["history_len"] if layout.updates else None)
            arrays, columns = iter(layout.zeros()), []
            for slots in self._groups:
                cells = [s.record.cells.setdefault(s.key, Cell(s.format)) for s in slots]
                for cell, slot in zip(cells, slots, strict=True):
                    Cell.changes += cell.format != slot.format
                    cell.format = slot.format
                own = [torch.from_numpy(array) for array in itertools.islice(arrays, 3)]
                likes = [x.new_empty(0, *x.shape[1:], device=device) for x in own]
                kinds = range(3) if layout.updates else [SCALE]
                columns.append([Column(Cell.place(cells, kind, likes[kind])) for kind in kinds])
            self._other_uses = [self._place_other_uses(slots) for slots in self._groups]
            self._columns, self._checked_at = columns, Cell.changes

    def _place_other_uses(self, slots: Sequence[_Slot]) -> tuple[torch.Tensor, Column] | None:
        if self.compiled.updates:
            return None
        own = collections.defaultdict(list)
        for slot in itertools.chain(*self._groups):
            own[id(slot.record)].append("/".join(slot.key))
        rows, cells = [], []
        for row, slot in enumerate(slots):
            trained = {"/".join(key): cell for key, cell in slot.record.cells.items()}
            for name in find_other_uses(own[id(slot.record)], trained).get("/".join(slot.key), ()):
                rows.append(row)
                cells.append(trained[name])
        if not rows:
            return None
        like = torch.empty(0, dtype=torch.float32, device=self.compiled.device)
        return torch.tensor(rows, device=like.device), Column(Cell.place(cells, SCALE, like))

    def _warn_of_missing_scales(self) -> None:
        if is_capturing(self.compiled.device) or is_in_autograd_function():
            return
        missing = [
            f"'{slot.name}'"
            for group, slots in enumerate(self._groups)
            for slot, scale in zip(slots, self.read_scales(group).tolist(), strict=True)
            if not scale
        ]
        if missing:
            self._has_warned = True
            more = f" and {len(missing) - 8} more" if len(missing) > 8 else ""
            warn(
                f"no calibration for {', '.join(missing[:8])}{more}: these scales were never "
                "updated. Train first, load a state, or run with calibrate=True; until then each "
                "comes from its tensor's own amax, which is slower"
            )

    def read_scales(self, group: int) -> torch.Tensor:
        with LOCK:
            scales = self._columns[group][SCALE].read()
            if not (others := self._other_uses[group]):
                return scales
            # A scale of 0 was never updated.
            own, more = (x.where(x != 0, torch.inf) for x in (scales, others[1].read()))
            return own.scatter_reduce(0, others[0], more, "amin").nan_to_num(posinf=0)

    def commit(self, group: int, is_backward: bool, observed: Sequence[torch.Tensor]) -> None:
        if self._peers and is_backward:
            self._peers.add(self._channels[group], *observed)
        else:
            self._update(group, *observed)

    def _update(self, group: int, *observed: torch.Tensor) -> None:
        """Takes a group's state one step on, from where it is now."""
        columns = self._columns[group]
        with LOCK:
            _follow_last_update(self.compiled.device)
            arrays = self.compiled.updates[group](*(each.read() for each in columns), *observed)
            for column, array in zip(columns, arrays, strict=True):
                column.write(array)


def _follow_last_update(device: torch.device) -> None:
    """The lock orders only the queueing of updates, which two streams could still run at once."""
    if device.type == "cuda" and not is_capturing(device):
        stream = torch.cuda.current_stream(device)
        if _STREAMS.setdefault(device, stream) != stream:
            stream.wait_stream(_STREAMS[device])
            _STREAMS[device] = stream


def _check_fits(slot: _Slot, history_len: int | None) -> None:
    """A graph that only reads its state takes a history of any length."""
    cells = slot.record.cells
    if slot.record.file and not any(c.is_loaded and k[0] == slot.key[0] for k, c in cells.items()):
        raise Error(
            f"the state file '{slot.record.file}' does not match: it lacks '{slot.name}'. "
            "To take only the sites that match, load it with strict=False"
        )
    if not (cell := cells.get(slot.key)) or HISTORY not in cell.rows:
        return
    length = cell.rows[HISTORY].array.shape[1]
    if (cell.format != slot.format or history_len not in (None, length)) and cell.is_set():
        raise Error(
            f"the state of '{slot.name}' is for {cell.format} with a history of {length}, but "
            f"these options need {slot.format} with {history_len or length}; "
            "use the state's own options, or call fp8opt.torch.State(model).reset()"
        )


def is_in_autograd_function() -> bool:
    """As in the first pass of reentrant checkpointing, which is no evaluation."""
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
