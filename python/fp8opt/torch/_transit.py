"""The casts at both ends of a weight's gather, as small modules that fp8-opt compiles.

What arrives is widened again, to values that the graph's own cast turns into the very codes that
were sent. So a step has the same bits whether or not its weights travelled in FP8.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from fp8opt.torch import _small
from fp8opt.torch._mlir import Type
from fp8opt.torch._module import Op
from fp8opt.torch._writer import get_type

_SCALAR = "tensor<f32>"


class Rule(NamedTuple):
    """How a recipe casts a weight that has one scale."""

    element: str
    is_stored: bool
    # Those of its `fp8.scale`, as text.
    attributes: str

    @staticmethod
    def find(cast: Op) -> "Rule | None":
        scale = cast.operands[1]
        if scale.type.shape or not scale.op:
            return None
        numbers = scale.op.attributes.keys() & {"target", "epsilon", "limit"}
        spelled = [f"{key} = {scale.op.attributes[key]:.9e} : f32" for key in sorted(numbers)]
        spelled += scale.op.attributes.keys() & {"pow2"}
        return Rule(cast.results[0].type.element, len(scale.op.operands) > 1, ", ".join(spelled))

    def spell_scale(self) -> str:
        operands = ["%stored", "%amax"] if self.is_stored else ["%amax"]
        return (
            f"%scale, %inverse = fp8.scale {'stored' if self.is_stored else 'ratio'} "
            f"{', '.join(operands)} {{{self.attributes}}} : "
            f"({', '.join([_SCALAR] * len(operands))}) -> ({_SCALAR}, {_SCALAR})"
        )


def send(rule: Rule, shard: torch.Tensor, *scaling: torch.Tensor) -> torch.Tensor:
    """The codes of a shard. `scaling` is the stored scale and the whole weight's amax."""
    cast = _small.load(_spell_send(rule, get_type(shard)), shard.device, fuses=True)
    return cast(shard, *scaling)[0]


def receive(
    rule: Rule, codes: torch.Tensor, dtype: torch.dtype, *scaling: torch.Tensor
) -> torch.Tensor:
    wide = get_type(codes.new_empty(0, dtype=dtype))._replace(shape=tuple(codes.shape))
    return _small.load(_spell_receive(rule, wide), codes.device, fuses=True)(codes, *scaling)[0]


def _spell_function(rule: Rule, source: Type, result: Type, lines: Sequence[str]) -> str:
    head = f"func.func @main(%x: {source}, %stored: {_SCALAR}, %amax: {_SCALAR}) -> {result} {{"
    return "\n".join([head, rule.spell_scale(), *lines, f"return %y : {result}", "}"])


@functools.cache
def _spell_send(rule: Rule, wide: Type) -> str:
    codes = wide._replace(element=rule.element)
    line = f"%y = fp8.quantize %x, %scale : ({wide}, {_SCALAR}) -> {codes}"
    return _spell_function(rule, wide, codes, [line])


@functools.cache
def _spell_receive(rule: Rule, wide: Type) -> str:
    """The largest codes become amax itself, so that the graph finds the same scale."""
    codes, mask = wide._replace(element=rule.element), wide._replace(element="i1")
    one, one_code = Type((1, 1), wide.element), Type((1, 1), rule.element)

    def write(
        result: str, name: str, operands: Mapping[str, Any], type_: Any, more: str = ""
    ) -> str:
        return _small.spell_op(result, name, operands.items(), type_, more)

    spread = "broadcast_dimensions = array<i64: 0, 1>"
    at_least = "comparison_direction = #stablehlo<comparison_direction GE>"
    lines = [
        write("%matrix", "reshape", {"%amax": _SCALAR}, Type((1, 1), "f32")),
        write("%peak", "convert", {"%matrix": Type((1, 1), "f32")}, one),
        f"%peak_code = fp8.quantize %peak, %scale : ({one}, {_SCALAR}) -> {one_code}",
        f"%top = fp8.dequantize %peak_code, %inverse : ({one_code}, {_SCALAR}) -> {one}",
        f"%v = fp8.dequantize %x, %inverse : ({codes}, {_SCALAR}) -> {wide}",
        write("%tops", "broadcast_in_dim", {"%top": one}, wide, spread),
        write("%peaks", "broadcast_in_dim", {"%peak": one}, wide, spread),
        write("%troughs", "negate", {"%peaks": wide}, wide),
        write("%opposite", "negate", {"%v": wide}, wide),
        write("%is_high", "compare", {"%v": wide, "%tops": wide}, mask, at_least),
        write("%is_low", "compare", {"%opposite": wide, "%tops": wide}, mask, at_least),
        write("%raised", "select", {"%is_high": mask, "%peaks": wide, "%v": wide}, wide),
        write("%y", "select", {"%is_low": mask, "%troughs": wide, "%raised": wide}, wide),
    ]
    return _spell_function(rule, codes, wide, lines)
