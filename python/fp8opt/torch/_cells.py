"""Scaling state, kept with each parameter.

A captured CUDA graph keeps the addresses that it saw. So state that is on a device never moves,
and is only ever changed in place.
"""

import dataclasses
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from fp8opt._errors import Error
from fp8opt._report import Stats

# A slot has one row of each of its group's three arrays.
SCALE, HISTORY, STEPS = range(3)
# Whoever reads or changes state holds it.
LOCK = threading.RLock()
RECORDS = WeakIdKeyDictionary()


class Row(NamedTuple):
    array: torch.Tensor
    number: int

    def get(self) -> torch.Tensor:
        return self.array[self.number]


class Cell:
    """The state of a slot."""

    # Counts the changes to any cell that a graph must check before it runs again.
    changes = 0

    def __init__(self, format_: str) -> None:
        self.format, self.is_loaded = format_, False
        # By the kind of row. One that is absent is zero.
        self.rows: dict[int, Row] = {}
        # Each row that a graph has used, by its kind, shape and device.
        self._homes: dict[tuple[int, torch.Size, torch.device], Row] = {}

    def is_set(self) -> bool:
        """Asks the device, since the replay of a CUDA graph sets it unseen."""
        rows = (row for kind, row in self.rows.items() if kind != HISTORY)
        return self.is_loaded or any(row.get().item() for row in rows)

    def clear(self) -> None:
        Cell.changes += 1
        self.is_loaded = False
        self.rows = {
            kind: row
            for kind, row in self.rows.items()
            if any(row is home for home in self._homes.values())
        }
        for home in self._homes.values():
            home.get().zero_()

    def load(self, format_: str, rows: Sequence[Row]) -> None:
        Cell.changes += 1
        self.format, self.is_loaded = format_, True
        device = self.rows.get(SCALE, rows[SCALE]).array.device
        for kind, row in enumerate(rows):
            self.rows[kind] = row
            if home := self._homes.get((kind, row.array.shape[1:], device)):
                self._move(kind, home)

    def _move(self, kind: int, home: Row) -> None:
        old = self.rows.get(kind)
        if old is home:
            return
        refuse_capture(home.array.device, "the first call with a scaling state")
        Cell.changes += 1
        self.rows[kind] = home
        if old and old.get().shape == home.get().shape:
            home.get().copy_(old.get())
        else:
            home.get().zero_()

    @staticmethod
    def place(cells: Sequence["Cell"], kind: int, like: torch.Tensor) -> list[Row]:
        """Brings one row of each cell to a device. The same arguments give the same rows."""
        key = kind, like.shape[1:], like.device
        lacking = [cell for cell in cells if key not in cell._homes]
        array = like.new_empty(len(lacking), *like.shape[1:])
        for number, cell in enumerate(lacking):
            cell._homes[key] = Row(array, number)
        for cell in cells:
            cell._move(kind, cell._homes[key])
        return [cell._homes[key] for cell in cells]


class Column:
    """Rows that a graph takes for one array. Mostly they are one, as it has placed them."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._pieces = []
        runs = itertools.groupby(
            enumerate(rows), lambda at: (id(at[1].array), at[1].number - at[0])
        )
        for _, run in runs:
            first, *rest = (row for _, row in run)
            self._pieces.append(first.array.narrow(0, first.number, 1 + len(rest)))

    def read(self) -> torch.Tensor:
        """A copy."""
        return torch.cat(self._pieces)

    def write(self, array: torch.Tensor) -> None:
        torch._foreach_copy_(self._pieces, array.split([len(piece) for piece in self._pieces]))


class Use(NamedTuple):
    """What one graph, or one op in eager mode, does with a weight."""

    # Multiplications, in the forward pass.
    work: int
    # Why it is not in FP8.
    reason: str | None
    # fp8-opt never saw the product, so it has not said whether options want it in FP8.
    is_missed: bool


@dataclasses.dataclass
class Record:
    """What belongs to one parameter."""

    # By the site's suffix and the tensor.
    cells: dict[tuple[str, str], Cell] = dataclasses.field(default_factory=dict)
    # The file that must have had each of its sites.
    file: str | None = None
    # The Binding of the last call that had a site for it.
    binding: Any = None
    # Its sites go by their suffixes.
    stats: Stats | None = None
    # The mesh that it is sharded over, or else the ranks that replicate it.
    mesh: Any = None
    peers: Any = None
    # What those ranks all call it.
    name: str = ""
    # The type in which FP8 products take it in training, and whether anything else reads it then.
    product_type: Any = None
    is_read_wide: bool = False
    # Under `param-gather`: empty if FSDP2 sends its codes, and else why it does not.
    gather: str | None = None
    # Gives FSDP2's own object for it, or None.
    managed: Callable[[], Any] = lambda: None
    # The model's `msamp-level`, and whether that holds it as f16.
    level: str | None = None
    is_weight: bool = False
    # For training and for evaluation: the number of the last call that used it, and how it did.
    uses: dict[bool, tuple[int, list[Use]]] = dataclasses.field(default_factory=dict)

    def add_use(self, call: int, is_training: bool, use: Use) -> None:
        if self.uses.get(is_training, (None,))[0] != call:
            self.uses[is_training] = call, []
        self.uses[is_training][1].append(use)

    def get_uses(self, is_training: bool) -> list[Use]:
        return self.uses.get(is_training, (0, []))[1]

    def clear(self, file: str | None = None) -> None:
        Cell.changes += 1
        self.file = file
        for cell in self.cells.values():
            cell.clear()


def get_record(parameter: torch.Tensor) -> Record:
    return RECORDS.setdefault(parameter, Record())


def is_capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def refuse_capture(device: torch.device, what: str) -> None:
    if is_capturing(device):
        raise Error(f"{what} cannot be captured in a CUDA graph; run it before the capture")
