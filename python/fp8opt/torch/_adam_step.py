"""One parameter's AdamW step, as a module whose storage and rounding fp8-opt chooses."""

import functools
import math
from collections.abc import Mapping
from typing import Any

from fp8opt.torch._mlir import Type
from fp8opt.torch._small import spell_op

_COEFFICIENTS = "b1", "c1", "b2", "c2", "decay", "rate", "unbias", "eps"
# Each is a result, an op and its operands.
_STEPS = (
    "m0 multiply b1 m",
    "dm multiply c1 g",
    "m1 add m0 dm",
    "v0 multiply b2 v",
    "gg multiply g g",
    "dv multiply c2 gg",
    "v1 add v0 dv",
    "root sqrt v1",
    "size multiply root unbias",
    "floor add size eps",
    "direction divide m1 floor",
    "step multiply rate direction",
    "w0 multiply decay w",
    "w1 subtract w0 step",
)


def find_coefficients(group: Mapping[str, Any], step: float) -> tuple[float, ...]:
    """In the order in which the module takes them."""
    lr, (b1, b2) = float(group["lr"]), map(float, group["betas"])
    c1 = b1 - 1 if group["maximize"] else 1 - b1
    decay, rate = 1 - lr * group["weight_decay"], lr / (1 - b1**step)
    return b1, c1, b2, 1 - b2, decay, rate, 1 / math.sqrt(1 - b2**step), group["eps"]


def _spell_coefficients(wide: Type) -> list[str]:
    vector, one, scalar = Type((len(_COEFFICIENTS),), "f32"), Type((1,), "f32"), Type((), "f32")
    lines = []
    for i, name in enumerate(_COEFFICIENTS):
        bounds = f"start_indices = array<i64: {i}>, limit_indices = array<i64: {i + 1}>"
        entry, number = f"%entry{i}", f"%number{i}"
        lines += [
            spell_op(entry, "slice", [("%all", vector)], one, f"{bounds}, strides = array<i64: 1>"),
            spell_op(number, "reshape", [(entry, one)], scalar),
            spell_op(
                f"%{name}",
                "broadcast_in_dim",
                [(number, scalar)],
                wide,
                "broadcast_dimensions = array<i64>",
            ),
        ]
    return lines


@functools.cache
def spell(parameter: Type, gradient: Type, is_weight: bool) -> str:
    """It takes the parameter, its two moments, the gradient and its scale, the coefficients, and a
    count that seeds the rounding. It returns the first three and the count."""
    wide, count = parameter._replace(element="f32"), "tensor<i32>"
    lines = _spell_coefficients(wide)
    lines.append(spell_op("%w", "convert", [("%p", parameter)], wide))
    if gradient.element.startswith("f8"):
        lines.append(f"%g = fp8.dequantize %d, %d_inv : ({gradient}, tensor<f32>) -> {wide}")
    else:
        lines.append(spell_op("%g", "convert", [("%d", gradient)], wide))
    for result, name, *operands in map(str.split, _STEPS):
        lines.append(spell_op(f"%{result}", name, [(f"%{x}", wide) for x in operands], wide))
    lines.append(spell_op("%p1", "convert", [("%w1", wide)], parameter))
    lines.append(spell_op("%count1", "add", [("%count", count)] * 2, count))
    types, body = f"{parameter}, {wide}, {wide}, {count}", "\n".join(lines)
    return f"""func.func @main(
        %p: {parameter} {{fp8.optimizer = "{"weight" if is_weight else "parameter"}"}},
        %m: {wide} {{fp8.optimizer = "first_moment"}},
        %v: {wide} {{fp8.optimizer = "second_moment"}},
        %d: {gradient}, %d_inv: tensor<f32>, %all: tensor<{len(_COEFFICIENTS)}xf32>,
        %count: {count}) -> ({types}) {{
      {body}
      return %p1, %m1, %v1, %count1 : {types}
    }}"""
