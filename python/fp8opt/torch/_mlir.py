"""The little of MLIR's text that the backend writes and reads: tensors, and one op a line."""

import dataclasses
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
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
    "f8E4M3FN": torch.float8_e4m3fn,
    "f8E5M2": torch.float8_e5m2,
    "f8E8M0FNU": torch.float8_e8m0fnu,
}
_NUMPY = {
    "bf16": ml_dtypes.bfloat16,
    "i1": np.bool_,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
}
_STRING = r'"([^"]*)"'
_SYNTAX = {ord(c): f"\\{ord(c):02X}" for c in "%#=<("}
_OP = re.compile(
    r'\s*(?:(%\w+)(?::\d+)? = )?(?:"\w+\.(\w+)"|(?:func\.)?call @(\S+?))\(([^)]*)\)(.*)'
)
_FUNCTION = re.compile(r"\s*func\.func (?:\w+ )?@(\S+?)\((.*)")


def get_storage(element: str) -> torch.dtype:
    """Inductor holds 8-bit floats as bytes, since it can move only some of them."""
    return torch.uint8 if element.startswith("f8") else DTYPES[element]


def quote(text: str) -> str:
    escaped = (chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in text.encode())
    return '"' + "".join(escaped) + '"'


def _unquote(text: str) -> str:
    def decode(escape: re.Match[bytes]) -> bytes:
        return b"\\" if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())

    return re.sub(rb"\\(\\|\w\w)", decode, text.encode()).decode()


class Type(NamedTuple):
    """A size that is symbolic is None."""

    shape: tuple[int | None, ...]
    element: str

    def __str__(self) -> str:
        sizes = "".join(f"{'?' if size is None else size}x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>"


def _read_types(text: str) -> list[Type]:
    return [
        Type(tuple(None if size == "?" else int(size) for size in sizes.split("x")[:-1]), element)
        for sizes, element in re.findall(r"tensor<((?:[\d?]+x)*)(\w+)>", text)
    ]


@dataclasses.dataclass(eq=False)
class Value:
    type: Type
    # None for an argument.
    op: "Op | None" = None


@dataclasses.dataclass(eq=False)
class Op:
    # Without its dialect.
    name: str
    operands: list[Value]
    attributes: str
    location: str = ""
    results: list[Value] = dataclasses.field(default_factory=list)
    # The name of the first op in its region.
    body: str = ""

    def get_integers(self, name: str) -> list[int]:
        """Of an attribute, or a field of one, that is an integer or a list. Empty if absent."""
        found = re.search(rf"\b{name} = (?:array<i64|\[|dense<\[?)?([-:, \d]*)", self.attributes)
        return [int(number) for number in re.findall(r"-?\d+", found[1])] if found else []

    def get_text(self, name: str) -> str:
        return _get_text(self.attributes, name) or ""

    def get_elements(self) -> np.ndarray:
        """Of a constant, flat. One element stands for all."""
        element = self.results[0].type.element
        dtype = np.dtype(_NUMPY.get(element) or f"{element[0]}{int(element[1:]) // 8}")
        text = self.attributes.partition("dense<")[2].partition(">")[0]
        if text.startswith('"'):
            return np.frombuffer(bytes.fromhex(text[3:-1]), dtype)

        def read(word: str) -> Any:
            if word.startswith("0x"):
                return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
            return np.array(json.loads(word)).astype(dtype)

        return np.array([read(word) for word in re.findall(r"[^][, ]+", text)], dtype)


def _get_text(attributes: str, name: str) -> str | None:
    found = re.search(rf"\b{re.escape(name)} = {_STRING}", attributes)
    return _unquote(found[1]) if found else None


class Module:
    """What fp8-opt returns, with each launch in the place of the call that wraps it."""

    def __init__(self, text: str) -> None:
        # A name from the model must not look like the syntax that the patterns below search for.
        text = re.sub(_STRING, lambda string: string[0].translate(_SYNTAX), text)
        lines = text.split("\n")
        self._header = next(line for line in lines if line.startswith("module"))
        self._locations = dict(re.findall(r"^(#loc\d*) = (.*)", text, re.MULTILINE))
        starts = {m[1]: i for i, line in enumerate(lines) if (m := _FUNCTION.match(line))}
        self._launches = {name: lines[start + 1] for name, start in starts.items()}

        arguments = re.findall(r"(%arg\d+): (tensor<\S+?>)", lines[starts["main"]])
        self._values = {name: Value(_read_types(type_)[0]) for name, type_ in arguments}
        self.arguments = list(self._values.values())
        self.ops: list[Op] = []
        body = iter(lines[starts["main"] + 1 :])
        while found := _OP.match(line := next(body)):
            self.ops.append(self._read_op(found, body))
        assert line.lstrip().startswith("return"), line
        self.results = self._look_up(line.partition(" : ")[0])

    def get_text(self, name: str) -> str | None:
        return _get_text(self._header, name)

    def _look_up(self, operands: str) -> list[Value]:
        names = re.findall(r"%[\w#]+", operands)
        return [self._values[name.removesuffix("#0")] for name in names]

    def _read_op(self, found: re.Match[str], lines: Iterator[str]) -> Op:
        result, name, callee, operands, rest = found.groups()
        op = Op(name or "custom_call", self._look_up(operands), "")
        if rest.endswith("({"):
            region = [next(lines)]
            while not region[-1].lstrip().startswith("})"):
                region.append(next(lines))
            op.body = next(inner[2] for line in region if (inner := _OP.match(line)))
            rest += region[-1]
        attributes, _, signature = rest.rpartition(" : (")
        op.attributes = self._launches[callee] if callee else attributes
        types, _, location = signature.partition(" -> ")[2].partition(" loc(")
        op.location = self._expand(location)
        op.results = [Value(type_, op) for type_ in _read_types(types)]
        for index, value in enumerate(op.results):
            self._values[f"{result}#{index}" if index else result] = value
        return op

    def _expand(self, location: str) -> str:
        return re.sub(r"#loc\d*", lambda alias: self._expand(self._locations[alias[0]]), location)


def spell_integers(values: Sequence[int]) -> str:
    return f"array<i64{': ' if values else ''}{', '.join(map(str, values))}>"
