"""Writes the body of an `fp8.kernel` in NumPy's notation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

import reference

Block = tuple[int, ...] | None
Shape = tuple[int, ...]

CODE_TYPES = {"e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "hif8": "i8"}


@dataclass(frozen=True)
class Copy:
    """One quantized copy of a matrix."""

    fmt: str = "e4m3"
    block: Block = None
    rule: str = "stored"
    # Where the scale comes from: an argument, or else the kernel's own amax.
    given: bool = True
    transposed: bool = False

    @property
    def inverse_type(self) -> str:
        return "f8E8M0FNU" if self.rule in ("rceil", "floor") else "f32"

    @property
    def target(self) -> float | None:
        return None if self.rule == "stored" else reference.LARGEST[self.fmt]


def _block(block: Block, name: str = "block") -> str:
    return f"{name} = array<i64: {', '.join(map(str, block))}>" if block else ""


def _types(values: Sequence["Value"]) -> str:
    return ", ".join(value.type for value in values)


def _names(values: Sequence["Value"]) -> str:
    return ", ".join(value.name for value in values)


@dataclass(frozen=True)
class Value:
    """Arithmetic on bf16 or f16 rounds after every op, as a model's own does."""

    body: "Body"
    name: str
    shape: Shape
    element: str

    @property
    def type(self) -> str:
        return f"tensor<{''.join(f'{n}x' for n in self.shape)}{self.element}>"

    def convert(self, name: str, element: str) -> "Value":
        return self.body.add(
            lambda type: f"arith.{name} {self.name} : {self.type} to {type}", self.shape, element
        )

    def to(self, element: str) -> "Value":
        if element == self.element:
            return self
        return self.convert("extf" if element == "f32" else "truncf", element)

    def apply(self, op: str, *others: "Value | float") -> "Value":
        """An elementwise op, such as `math.exp` or `arith.cmpf olt,`."""
        values = [self, *map(self.body.lift, others)]
        values = [v if v.element == "i1" else v.to("f32") for v in values]
        shape = np.broadcast_shapes(*(value.shape for value in values))
        values = [value.broadcast(shape) for value in values]
        types = _types(values[:2] if op == "arith.select" else values[:1])
        element = "i1" if "cmpf" in op else values[-1].element
        result = self.body.add(lambda _: f"{op} {_names(values)} : {types}", shape, element)
        return result.to(self.element) if "i1" not in (element, self.element) else result

    def broadcast(self, shape: Shape) -> "Value":
        if shape == self.shape:
            return self
        return self.body.op("broadcast", [self], "", (shape, self.element))[0]

    def reduce(self, kind: str, block: Shape = (1, 0)) -> "Value":
        block = (1,) * (len(self.shape) - 2) + block
        result = reference.scale_shape(self.shape, block), "f32"
        return self.body.op(f"reduce {kind}", [self.to("f32")], _block(block), result)[0]

    def amax(self, block: Block = None) -> "Value":
        result = reference.scale_shape(self.shape, block), "f32"
        return self.body.op("amax", [self], _block(block), result)[0]

    def transpose(self) -> "Value":
        shape = *self.shape[:-2], self.shape[-1], self.shape[-2]
        return self.body.op("transpose", [self], "", (shape, self.element))[0]

    def quantize(self, copy: Copy) -> list["Value"]:
        """The codes and the inverse scales. A given scale is a new argument."""
        body, blocks = self.body, reference.scale_shape(self.shape, copy.block)
        source = body.argument(blocks, "f32") if copy.given else self.amax(copy.block)
        target = f"target = {copy.target} : f32" if copy.target else ""
        types = (blocks, "f32"), (blocks, copy.inverse_type)
        scale, inverse = body.op(f"scale {copy.rule}", [source], target, *types)
        result = self.shape, CODE_TYPES[copy.fmt]
        (codes,) = body.op("quantize", [self, scale], _block(copy.block), result)
        if not copy.transposed:
            return [codes, inverse]
        return [codes.transpose(), inverse.transpose() if copy.block else inverse]

    def __add__(self, other: "Value | float") -> "Value":
        return self.apply("arith.addf", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.apply("arith.subf", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.apply("arith.mulf", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.apply("arith.divf", other)

    def __neg__(self) -> "Value":
        return self.apply("arith.negf")


class Body:
    def __init__(self) -> None:
        self.arguments: list[Value] = []
        self._lines: list[str] = []
        self._count = 0

    def _value(self, shape: Shape, element: str) -> Value:
        self._count += 1
        return Value(self, f"%v{self._count}", tuple(shape), element)

    def argument(self, shape: Shape, element: str) -> Value:
        self.arguments.append(self._value(shape, element))
        return self.arguments[-1]

    def add(self, text: Callable[[str], str], shape: Shape, element: str) -> Value:
        """An op with one result. `text` writes it, given the result's type."""
        result = self._value(shape, element)
        self._lines.append(f"{result.name} = {text(result.type)}")
        return result

    def lift(self, x: Value | float) -> Value:
        if isinstance(x, Value):
            return x
        bits = np.float32(x).view(np.uint32)
        return self.add(lambda type: f"arith.constant dense<0x{bits:08X}> : {type}", (), "f32")

    def op(
        self, name: str, operands: Sequence[Value], attributes: str, *types: tuple[Shape, str]
    ) -> list[Value]:
        results = [self._value(*each) for each in types]
        self._lines.append(
            f"{_names(results)} = fp8.{name} {_names(operands)} {{{attributes}}} "
            f": ({_types(operands)}) -> ({_types(results)})"
        )
        return results

    def dot(self, shape: Shape, lhs: Copy, rhs: Copy, element: str) -> Value:
        """`shape` is ([B,] M, N, K). Each operand's codes and inverse scales are new arguments."""
        *batch, m, n, k = shape
        for rows, copy in (m, lhs), (n, rhs):
            self.argument((*batch, rows, k), CODE_TYPES[copy.fmt])
            self.argument(reference.scale_shape((*batch, rows, k), copy.block), copy.inverse_type)
        blocks = filter(None, [_block(lhs.block, "lhs_block"), _block(rhs.block, "rhs_block")])
        return self.op("dot", self.arguments[-4:], ", ".join(blocks), ((*batch, m, n), element))[0]

    def function(self, results: Sequence[Value]) -> str:
        """A function that holds the kernel alone."""
        inner = ", ".join(f"{value.name}: {value.type}" for value in self.arguments)
        outer, types = inner.replace("%v", "%a"), _types(results)
        operands = _names(self.arguments).replace("%v", "%a")
        outputs = ", ".join(f"%r{i}" for i in range(len(results)))
        return "\n".join(
            [
                f"func.func @kernel({outer}) -> ({types}) {{",
                f"{outputs} = fp8.kernel({operands}) : ({_types(self.arguments)}) -> ({types}) {{",
                f"^bb0({inner}):",
                *self._lines,
                f"fp8.yield {_names(results)} : {types} }}",
                f"return {outputs} : {types} }}",
            ]
        )


def layer_norm(x: Value, gain: Value, bias: Value) -> list[Value]:
    """The result, the mean and the inverse deviation."""
    wide, share = x.to("f32"), 1 / x.shape[-1]
    mean = wide.reduce("sum") * share
    centred = wide - mean
    inverse = ((centred * centred).reduce("sum") * share + 1e-5).apply("math.rsqrt")
    return [(centred * inverse * gain + bias).to(x.element), mean, inverse]


def rms_norm(x: Value, gain: Value) -> Value:
    wide = x.to("f32")
    inverse = ((wide * wide).reduce("sum") * (1 / x.shape[-1]) + 1e-5).apply("math.rsqrt")
    return (wide * inverse).to(x.element) * gain


def gelu(x: Value) -> Value:
    return x * ((((x + x * x * x * 0.044715) * 0.7978846).apply("math.tanh") + 1) * 0.5)


def swiglu(gate: Value, up: Value) -> Value:
    return gate / ((-gate).apply("math.exp") + 1) * up
