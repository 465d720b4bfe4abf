"""Writes StableHLO ops, and notes for each which node of a graph it is a part of."""

import dataclasses
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import is_concrete_int

from fp8opt.torch._mlir import DTYPES, Type, spell_integers

_ELEMENTS = {dtype: name for name, dtype in DTYPES.items()}
_DIALECTS = {"erf": "chlo", "erfc": "chlo", "dequantize": "fp8"}
_OTHER = Type((), "i32")


class Term(NamedTuple):
    """A value in the text."""

    name: str
    type: Type
    # The number of the part that makes it, or the node that it stands for.
    source: int | fx.Node | None = None


@dataclasses.dataclass
class Part:
    """One op of those that describe a node. The op's attribute `torch.part` is its number."""

    node: fx.Node
    operands: list[int | fx.Node | None]
    # Whether its result is the node's, or an element of the node's tuple.
    is_last: bool = False
    element: int | None = None
    is_opaque: bool = False
    # For an op that gives only a shape.
    sizes: Sequence[Any] | None = None


def get_value(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, fx.Node) else node


def get_type(value: Any) -> Type:
    if not isinstance(value, torch.Tensor) or value.dtype not in _ELEMENTS:
        return _OTHER
    return Type(fix(value.shape), _ELEMENTS[value.dtype])


def fix(sizes: Sequence[Any]) -> tuple[int | None, ...]:
    return tuple(int(size) if is_concrete_int(size) else None for size in sizes)


def is_tangent(node: fx.Node) -> bool:
    return node.op == "placeholder" and "tangents" in str(node.target)


class Writer:
    """Writes the ops of one node after another."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.lines: list[str] = []
        self.parts: list[Part] = []
        self.terms: dict[fx.Node, Any] = {}
        # What the rules of several nodes use, by a key of their own.
        self.shared: dict[Any, Term] = {}
        self.node: fx.Node
        self.location = ""

    def use(self, node: Any) -> Term:
        return self.terms[node]._replace(source=node)

    def write(
        self, name: str, operands: Sequence[Term], type_: Type, *attributes: str, region: str = ""
    ) -> Term:
        number = len(self.parts)
        self.parts.append(Part(self.node, [operand.source for operand in operands]))
        dialect = _DIALECTS.get(name, "stablehlo")
        self.lines.append(
            f'%{number} = "{dialect}.{name}"({", ".join(term.name for term in operands)}) {region}'
            f"{{{', '.join([*attributes, f'torch.part = {number}'])}}} : "
            f"({', '.join(str(term.type) for term in operands)}) -> {type_} loc({self.location})"
        )
        return Term(f"%{number}", type_, number)

    def write_opaque(self, operands: Sequence[Term], type_: Type, *attributes: str) -> Term:
        term = self.write("custom_call", operands, type_, 'call_target_name = "torch"', *attributes)
        self.parts[-1].is_opaque = True
        return term

    def write_shaped(self, name: str, x: Term, sizes: Sequence[Any], *attributes: str) -> Term:
        return self._write_sized(name, [x], sizes, x.type.element, *attributes)

    def _write_sized(
        self, name: str, operands: list[Term], sizes: Sequence[Any], element: str, *attributes: str
    ) -> Term:
        type_ = Type(fix(sizes), element)
        if None not in type_.shape:
            return self.write(name, operands, type_, *attributes)
        shape = self.write_opaque([], Type((len(sizes),), "i32"))
        self.parts[-1].sizes = sizes
        return self.write(f"dynamic_{name}", [*operands, shape], type_, *attributes)

    def count(self, sizes: Sequence[Any], axis: int, element: str = "i32") -> Term:
        return self._write_sized("iota", [], sizes, element, f"iota_dimension = {axis}")

    def compare(self, direction: str, *operands: Term) -> Term:
        attribute = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
        return self.write("compare", operands, operands[0].type._replace(element="i1"), attribute)

    def convert(self, x: Term, element: str) -> Term:
        if x.type.element == element:
            return x
        return self.write("convert", [x], x.type._replace(element=element))

    def constant(self, number: float, element: str = "f32") -> Term:
        wide = struct.pack(">f", number if abs(number) < 3.4028235e38 else number * float("inf"))
        value = f"value = dense<0x{wide.hex()}> : tensor<f32>"
        return self.convert(self.write("constant", [], Type((), "f32"), value), element)

    def broadcast(self, x: Term, sizes: Sequence[Any]) -> Term:
        if x.type.shape == fix(sizes):
            return x
        axes = spell_integers(range(len(sizes) - len(x.type.shape), len(sizes)))
        return self.write_shaped("broadcast_in_dim", x, sizes, f"broadcast_dimensions = {axes}")

    def reduce(self, name: str, x: Term, axes: Sequence[int]) -> Term:
        start = self.constant(0.0 if name == "add" else -float("inf"))
        scalar = start.type
        region = (
            f'({{^bb0(%a: {scalar}, %b: {scalar}): %c = "stablehlo.{name}"(%a, %b) : '
            f'({scalar}, {scalar}) -> {scalar} "stablehlo.return"(%c) : ({scalar}) -> ()}}) '
        )
        shape = tuple(size for axis, size in enumerate(x.type.shape) if axis not in axes)
        dimensions = f"dimensions = {spell_integers(axes)}"
        return self.write("reduce", [x, start], Type(shape, "f32"), dimensions, region=region)
