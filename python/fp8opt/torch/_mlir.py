"""MLIR's types, and the little of its text that the backend writes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

DTYPES = {
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f64": torch.float64,
    "i1": torch.bool,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    # MLIR's f8E5M2 is float8_e5m2, and so on.
    **{f"f8{n[7:].upper()}": getattr(torch, n) for n in dir(torch) if n.startswith("float8_")},
}


def get_storage(element: str) -> torch.dtype:
    """Inductor holds 8-bit floats as bytes, since it can move only some of them."""
    return torch.uint8 if element.startswith("f8") else DTYPES[element]


def quote(text: str) -> str:
    escaped = (chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in text.encode())
    return '"' + "".join(escaped) + '"'


class Type(NamedTuple):
    """A size that is symbolic is None."""

    shape: tuple[int | None, ...]
    element: str

    def __str__(self) -> str:
        sizes = "".join(f"{'?' if size is None else size}x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>"


def spell_integers(values: Sequence[int]) -> str:
    return f"array<i64{': ' if values else ''}{', '.join(map(str, values))}>"
