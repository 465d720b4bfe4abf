"""Writes single CPU kernels in the fp8 dialect, and loads them. The tests use these too."""

import json
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import reference
from fp8opt import _runtime

Block = tuple[int, ...] | None
Shape = tuple[int, ...]

_CODE_TYPES = {"e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "hif8": "i8"}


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


class _Body:
    def __init__(self) -> None:
        self.types: dict[str, str] = {}
        self.arguments: list[str] = []
        self.lines: list[str] = []

    def _value(self, shape: Shape, element: str) -> str:
        name = f"%v{len(self.types)}"
        self.types[name] = f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"
        return name

    def _types(self, values: Sequence[str]) -> str:
        return ", ".join(self.types[value] for value in values)

    def argument(self, shape: Shape, element: str) -> str:
        self.arguments.append(self._value(shape, element))
        return self.arguments[-1]

    def op(self, name: str, operands: list[str], attributes: str, *types: Any) -> list[str]:
        results = [self._value(*each) for each in types]
        self.lines.append(
            f"{', '.join(results)} = fp8.{name} {', '.join(operands)} {{{attributes}}} "
            f": ({self._types(operands)}) -> ({self._types(results)})"
        )
        return results

    def function(self, name: str, results: list[str]) -> str:
        inner = ", ".join(f"{value}: {self.types[value]}" for value in self.arguments)
        outer, types = inner.replace("%v", "%a"), self._types(results)
        operands = ", ".join(self.arguments).replace("%v", "%a")
        outputs = ", ".join(f"%r{i}" for i in range(len(results)))
        return "\n".join(
            [
                f"func.func @{name}({outer}) -> ({types}) {{",
                f"{outputs} = fp8.kernel({operands}) "
                f": ({self._types(self.arguments)}) -> ({types}) {{",
                f"^bb0({inner}):",
                *self.lines,
                f"fp8.yield {', '.join(results)} : {types} }}",
                f"return {outputs} : {types} }}",
            ]
        )


def _block(block: Block, name: str = "block") -> str:
    return f"{name} = array<i64: {', '.join(map(str, block))}>" if block else ""


def _swap(shape: Shape) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2])


def cast(
    shape: Shape, element: str, copies: Sequence[Copy] = (), amaxes: Sequence[Block] = ()
) -> str:
    """Takes the matrix and the given scales; yields each copy's codes and inverses, then amaxes."""
    body, results = _Body(), []
    x = body.argument(shape, element)

    def amax(block: Block) -> str:
        return body.op("amax", [x], _block(block), (reference.scale_shape(shape, block), "f32"))[0]

    for copy in copies:
        blocks, code = reference.scale_shape(shape, copy.block), _CODE_TYPES[copy.fmt]
        source = body.argument(blocks, "f32") if copy.given else amax(copy.block)
        target = f"target = {copy.target} : f32" if copy.target else ""
        types = (blocks, "f32"), (blocks, copy.inverse_type)
        scale, inverse = body.op(f"scale {copy.rule}", [source], target, *types)
        (codes,) = body.op("quantize", [x, scale], _block(copy.block), (shape, code))
        if copy.transposed:
            (codes,) = body.op("transpose", [codes], "", (_swap(shape), code))
        if copy.transposed and copy.block:
            (inverse,) = body.op("transpose", [inverse], "", (_swap(blocks), copy.inverse_type))
        results += [codes, inverse]
    return body.function("cast", results + [amax(block) for block in amaxes])


def expect_cast(
    inputs: Sequence[np.ndarray], copies: Sequence[Copy] = (), amaxes: Sequence[Block] = ()
) -> list[np.ndarray]:
    """What the reference gives for `cast`."""
    x, *given = inputs
    results = []
    for copy in copies:
        source = given.pop(0) if copy.given else reference.amax(x, copy.block)
        scale, inverse = reference.scales(copy.rule, source, copy.target)
        codes = reference.quantize(x, scale, copy.fmt, copy.block)
        results.append(codes.mT if copy.transposed else codes)
        results.append(inverse.mT if copy.transposed and copy.block else inverse)
    return results + [reference.amax(x, block) for block in amaxes]


def product(shape: Shape, lhs: Copy, rhs: Copy, element: str) -> str:
    """`shape` is ([B,] M, N, K). Takes each operand's codes and then its inverse scales."""
    *batch, m, n, k = shape
    body = _Body()
    for rows, copy in (m, lhs), (n, rhs):
        body.argument((*batch, rows, k), _CODE_TYPES[copy.fmt])
        body.argument(reference.scale_shape((*batch, rows, k), copy.block), copy.inverse_type)
    blocks = filter(None, [_block(lhs.block, "lhs_block"), _block(rhs.block, "rhs_block")])
    results = body.op("dot", body.arguments, ", ".join(blocks), ((*batch, m, n), element))
    return body.function("product", results)


def update(slots: int, length: int, interval: int) -> str:
    body = _Body()
    state = ((slots,), "f32"), ((slots, length), "f32"), ((slots,), "i32")
    operands = [body.argument(*each) for each in (*state, state[0], state[0])]
    rule = f"history_len = {length}, interval = {interval}, most_recent = false, pow2 = false"
    results = body.op("update_scale", operands, f"update = #fp8.update<{rule}>", *state)
    return body.function("update", results)


def operand(x: np.ndarray, copy: Copy) -> tuple[np.ndarray, np.ndarray, str, Block]:
    """`x` quantized by its own amax, as `reference.dot` takes it."""
    rule = "ratio" if copy.rule == "stored" else copy.rule
    amax = reference.amax(x, copy.block)
    scale, inverse = reference.scales(rule, amax, reference.LARGEST[copy.fmt])
    return reference.quantize(x, scale, copy.fmt, copy.block), inverse, copy.fmt, copy.block


def compile_images(functions: Sequence[str], isa: str = "native") -> list[dict[str, Any]]:
    """The kernel image of each function."""
    module = "\n".join(f"module {{ {function} }}" for function in functions)
    command = [str(_runtime.compiler_path()), f"--fp8-compile-kernels=target=cpu cpu-isa={isa}"]
    done = subprocess.run(command, input=module, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    texts = re.findall(r'image = "([^"]*)"', done.stdout)
    return [json.loads(text.replace("\\22", '"')) for text in texts]


def load(functions: Sequence[str], isa: str = "native") -> list[_runtime.Kernel]:
    return [_runtime.Kernel(json.dumps(image)) for image in compile_images(functions, isa)]


def as_inputs(kernel: _runtime.Kernel, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The reference keeps codes as bytes; the kernel wants its own types."""
    pairs = zip(arrays, kernel.dtypes, strict=False)
    return [np.asarray(array, order="C").view(dtype) for array, dtype in pairs]
