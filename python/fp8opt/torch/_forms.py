"""The narrow forms in which a tensor can be held, and the casts to and from them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch

from fp8opt.torch import _fitting, _small
from fp8opt.torch._launch import LIBRARY
from fp8opt.torch._mlir import DTYPES, Type, get_storage, spell_integers
from fp8opt.torch._module import Op
from fp8opt.torch._writer import get_type

E8M0 = "f8E8M0FNU"


class Form(NamedTuple):
    element: str
    # The rows and columns that share a scale, where 0 is all. A stack has them for each entry.
    block: tuple[int, ...] = ()
    # How `fp8.scale` finds the scales: its rule, and its attributes as text.
    rule: str = "ratio"
    attributes: str = "target = 448.0 : f32"
    # Whether the scales of E4M3 rows, or columns, are fitted instead.
    is_fitted: bool = False

    @staticmethod
    def find(cast: Op) -> "Form":
        """That of an `fp8.quantize`. A scale that is stored in a state comes from amax instead."""
        scale = cast.operands[1].op
        assert scale
        numbers = sorted(scale.attributes.keys() & {"target", "epsilon"})
        spelled = [f"{key} = {scale.attributes[key]:.9e} : f32" for key in numbers]
        spelled += scale.attributes.keys() & {"pow2"}
        rule = ("ratio", "ratio", "rceil", "floor")[scale.attributes["rule"]]
        block = tuple(cast.attributes.get("block", ()))
        return Form(cast.results[0].type.element, block, rule, ", ".join(spelled))

    @property
    def is_codes(self) -> bool:
        return self.element not in ("f16", "bf16")

    @property
    def scale_element(self) -> str:
        return "f32" if self.rule == "ratio" else E8M0

    def get_block(self, rank: int) -> list[int]:
        """As the dialect has it."""
        return [1, *self.block] if self.block and rank == 3 else list(self.block)

    def get_scale_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        pairs = zip(shape, self.get_block(len(shape)), strict=False)
        return tuple(-(-size // extent) if extent else 1 for size, extent in pairs)

    def fit(self) -> "Form":
        """With fitted scales, if it can have them."""
        is_rowwise = self.block in ((1, 0), (0, 1)) and self.rule == "ratio"
        return self._replace(is_fitted=is_rowwise and self.element == "f8E4M3FN")

    def transpose(self) -> "Form":
        return self._replace(block=self.block[::-1])


# What MS-AMP's levels hold.
MASTER = Form("f16", attributes="target = 65504.0 : f32, pow2")
CODES = Form("f8E4M3FN", attributes="target = 448.0 : f32, pow2")
SQUARES = Form("bf16")


def spell_block(block: Sequence[int]) -> str:
    return f"block = {spell_integers(block)}" if block else ""


@functools.cache
def _spell_cast(form: Form, wide: Type) -> str:
    scales = Type(form.get_scale_shape(wide.shape), "f32")  # type: ignore[arg-type]
    inverses = scales._replace(element=form.scale_element)
    block = f"{{{spell_block(form.get_block(len(wide.shape)))}}}"
    first = wide._replace(element=form.element) if form.is_codes else scales
    cast = f"%codes = fp8.quantize %x, %scale {block} : ({wide}, {scales}) -> {first}"
    return f"""func.func @main(%x: {wide}) -> ({first}, {inverses}) {{
      %amax = fp8.amax %x {block} : ({wide}) -> {scales}
      %scale, %inverse = fp8.scale {form.rule} %amax {{{form.attributes}}}
          : ({scales}) -> ({scales}, {inverses})
      {cast if form.is_codes else ""}
      return {"%codes" if form.is_codes else "%scale"}, %inverse : {first}, {inverses}
    }}"""


@functools.cache
def _spell_given_cast(form: Form, wide: Type) -> str:
    scales = Type(form.get_scale_shape(wide.shape), "f32")  # type: ignore[arg-type]
    block, codes = spell_block(form.get_block(len(wide.shape))), wide._replace(element=form.element)
    return f"""func.func @main(%x: {wide}, %scale: {scales}) -> {codes} {{
      %codes = fp8.quantize %x, %scale {{{block}}} : ({wide}, {scales}) -> {codes}
      return %codes : {codes}
    }}"""


def _narrow_fitted(x: torch.Tensor, form: Form) -> tuple[torch.Tensor, torch.Tensor]:
    fit = _fitting.fit_inverse_scales
    inverse = fit(x) if form.block[0] else fit(x.mT).mT.contiguous()
    cast = _small.load(_spell_given_cast(form, get_type(x)), x.device, fuses=False)
    return cast(x, 1 / inverse)[0].contiguous(), inverse


def as_matrix(x: torch.Tensor) -> torch.Tensor:
    return x.reshape(-1, x.shape[-1] if x.dim() else 1)


def narrow(x: torch.Tensor, form: Form) -> tuple[torch.Tensor, torch.Tensor]:
    """The values, rounded to nearest, and their inverse scales. 8-bit floats are bytes."""
    if form == SQUARES or not x.numel():
        values = x.to(get_storage(form.element), memory_format=torch.contiguous_format, copy=True)
        return values, x.new_ones((), dtype=torch.float32)
    if form.is_fitted:
        return _narrow_fitted(x, form)
    matrix = x if form.block else as_matrix(x)
    cast = _small.load(_spell_cast(form, get_type(matrix)), x.device, fuses=False)
    first, inverse = cast(matrix)
    values = first if form.is_codes else (matrix.float() * first).to(DTYPES[form.element])
    return values.contiguous().view(x.shape), inverse


def widen(
    values: torch.Tensor, scale: torch.Tensor, form: Form, dtype: torch.dtype
) -> torch.Tensor:
    if not form.is_codes:
        return (values.float() * scale).to(dtype)
    if form.block or values.dim() in (2, 3):
        return dequantize(values, scale, form.element, form.get_block(values.dim()), dtype)
    return dequantize(as_matrix(values), scale, form.element, [], dtype).view(values.shape)


def _dequantize(
    codes: torch.Tensor, scale: torch.Tensor, element: str, block: list[int], dtype: torch.dtype
) -> torch.Tensor:
    """Outside of a graph that fp8-opt has rewritten."""
    scale = scale.view(DTYPES[E8M0]).float() if scale.dtype == torch.uint8 else scale
    for axis, extent in enumerate(block):
        if extent > 1:
            scale = scale.repeat_interleave(extent, axis).narrow(axis, 0, codes.shape[axis])
    return codes.view(DTYPES[element]).float().mul_(scale).to(dtype)


LIBRARY.define(
    "dequantize(Tensor codes, Tensor scale, str element, int[] block, ScalarType dtype) -> Tensor",
    tags=[torch.Tag.needs_contiguous_strides],
)
LIBRARY.impl("dequantize", _dequantize, "CompositeExplicitAutograd")
torch.library.register_fake(
    "fp8opt::dequantize",
    lambda codes, scale, element, block, dtype: codes.new_empty(codes.shape, dtype=dtype),
    lib=LIBRARY,
)
dequantize = torch.ops.fp8opt.dequantize.default
