"""What ATen's ops compute, in StableHLO. As in PyTorch, arithmetic on 16-bit floats is f32.

A rule returns None for a form that it does not know, and the node is then opaque.
"""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, is_concrete_int
from torch.utils import _pytree as pytree

from fp8opt.torch import _target
from fp8opt.torch._mlir import Type, spell_integers
from fp8opt.torch._writer import Term, Writer, fix, get_type, get_value

aten, prims = torch.ops.aten, torch.ops.prims
_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_UNARY = {
    aten.abs: "abs",
    aten.erf: "erf",
    aten.erfc: "erfc",
    aten.exp: "exponential",
    aten.expm1: "exponential_minus_one",
    aten.log: "log",
    aten.log1p: "log_plus_one",
    aten.neg: "negate",
    aten.rsqrt: "rsqrt",
    aten.sigmoid: "logistic",
    aten.sqrt: "sqrt",
    aten.tanh: "tanh",
}
_BINARY = {
    aten.add: "add",
    aten.sub: "subtract",
    aten.mul: "multiply",
    aten.div: "divide",
    aten.maximum: "maximum",
    aten.minimum: "minimum",
    aten.clamp_min: "maximum",
    aten.clamp_max: "minimum",
}
_COMPARISONS = (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
_RESHAPES = (aten.view, aten.reshape, aten._unsafe_view, aten.unsqueeze, aten.squeeze)
_COPIES = (aten.clone, aten.alias, aten.detach)
PRODUCTS = (aten.mm, aten.bmm, aten.addmm, aten.baddbmm)
# By name, since libraries have their own versions of these.
_CLOSED = re.compile(r"mm(_|$)|attention|rnn")


def get_packet(node: fx.Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def describe_arithmetic(w: Writer, node: fx.Node) -> Term | dict[int, Term] | None:
    rule = _RULES.get(get_packet(node))
    leaves = pytree.tree_leaves([get_value(node), *map(get_value, node.all_input_nodes)])
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    if not rule or not tensors or any(tensor.device != w.device for tensor in tensors):
        return None
    # fp8-opt reports a product of any type, and can take any size from its operands.
    if rule is _product:
        return rule(w, node) if get_type(tensors[0]).shape else None
    is_known = all(tensor.dtype in (*_FLOATS, torch.bool) for tensor in tensors)
    is_sized = rule is _permute or not free_unbacked_symbols(tensors)
    return rule(w, node) if is_known and is_sized else None


def _are_plain(operands: Sequence[Any]) -> bool:
    return all(isinstance(get_value(x), torch.Tensor | int | float) for x in operands)


def _widen(w: Writer, operand: Any, element: str = "f32") -> Term:
    """A tensor or a number, in the shape of the node's result."""
    is_node = isinstance(operand, fx.Node)
    term = w.convert(w.use(operand), element) if is_node else w.constant(operand, element)
    return w.broadcast(term, get_value(w.node).shape)


def _apply(w: Writer, name: str, *operands: Term) -> Term:
    return w.write(name, operands, operands[-1].type)


def _round(w: Writer, x: Term) -> Term:
    return w.convert(x, get_type(get_value(w.node)).element)


def _scale(w: Writer, x: Term, factor: float) -> Term:
    return x if factor == 1 else _apply(w, "multiply", x, _widen(w, factor))


def _elementwise(w: Writer, node: fx.Node) -> Term | None:
    packet, options = get_packet(node), dict(node.kwargs)
    alpha: Any = options.pop("alpha", 1)
    count = 2 if packet in _BINARY or packet is aten.pow else 1
    if options or len(node.args) != count or not _are_plain([*node.args, alpha]):
        return None
    if get_value(node).dtype not in _FLOATS:
        return None
    if packet is aten.pow and (isinstance(node.args[1], fx.Node) or node.args[1] not in (2, 3)):
        return None
    x = _widen(w, node.args[0])
    if packet in _UNARY:
        y = _apply(w, _UNARY[packet], x)
    elif packet in _BINARY:
        y = _apply(w, _BINARY[packet], x, _scale(w, _widen(w, node.args[1]), alpha))
    elif packet is aten.relu:
        y = _apply(w, "maximum", x, _widen(w, 0))
    elif packet is aten.reciprocal:
        y = _apply(w, "divide", _widen(w, 1), x)
    else:
        y = _apply(w, "multiply", x, x)
        y = _apply(w, "multiply", y, x) if node.args[1] == 3 else y
    return _round(w, y)


def _compare(w: Writer, node: fx.Node) -> Term | None:
    # The other side would be rounded to a narrower type first.
    is_wide = all(get_value(x).dtype == torch.float32 for x in node.all_input_nodes[:1])
    if not _are_plain(node.args) or not (is_wide or node.args[1] == 0):
        return None
    return w.compare(get_packet(node).__name__.upper(), *(_widen(w, x) for x in node.args))


def _multiply_add(w: Writer, node: fx.Node) -> Term | None:
    """The derivative of a softmax has one."""
    if not _are_plain(node.args) or get_value(node).dtype not in _FLOATS:
        return None
    a, b, c = (_widen(w, x) for x in node.args)
    return _round(w, _apply(w, "add", _apply(w, "multiply", a, b), c))


def _where(w: Writer, node: fx.Node) -> Term | None:
    if len(node.args) != 3 or not _are_plain(node.args) or get_value(node).dtype not in _FLOATS:
        return None
    choices = [_widen(w, x) for x in node.args[1:]]
    return _round(w, _apply(w, "select", _widen(w, node.args[0], "i1"), *choices))


def _convert(w: Writer, node: fx.Node) -> Term | None:
    if get_value(node).dtype not in _FLOATS:
        return None
    return w.write("convert", [w.use(node.args[0])], get_type(get_value(node)))


def _fill(w: Writer, node: fx.Node) -> Term | None:
    number = node.args[-1]
    if isinstance(number, fx.Node) or get_value(node).dtype not in _FLOATS:
        return None
    return _widen(w, number, get_type(get_value(node)).element)


def _reshape(w: Writer, node: fx.Node) -> Term | None:
    if get_value(node).dtype != get_value(node.args[0]).dtype:
        return None
    return w.write_shaped("reshape", w.use(node.args[0]), get_value(node).shape)


def _take_columns(w: Writer, node: fx.Node) -> Term | dict[int, Term] | None:
    """It stays opaque, since its rows may be symbolic, but says where it starts."""
    whole, value = get_value(node.args[0]), get_value(node)
    length = fix(whole.shape)[-1] if whole.dim() else None
    if not length or len(node.all_input_nodes) > 1 or node.kwargs:
        return None

    def write(part: torch.Tensor, start: int) -> Term:
        starts = f"torch.starts = {spell_integers([0] * (whole.dim() - 1) + [start])}"
        return w.write_opaque([w.use(node.args[0])], get_type(part), starts)

    arguments: Any = node.args
    if get_packet(node) is aten.slice:
        if len(arguments) != 4 or arguments[1] not in (-1, whole.dim() - 1):
            return None
        return write(value, slice(*arguments[2:]).indices(length)[0])
    if len(arguments) != 3 or arguments[2] not in (-1, whole.dim() - 1):
        return None
    starts = itertools.accumulate((int(part.shape[-1]) for part in value), initial=0)
    return dict(enumerate(map(write, value, starts)))


def _expand(w: Writer, node: fx.Node) -> Term | None:
    x, sizes = w.use(node.args[0]), get_value(node).shape
    return _reshape(w, node) if x.type.shape == fix(sizes) else w.broadcast(x, sizes)


def _permute(w: Writer, node: fx.Node) -> Term:
    x, axes = w.use(node.args[0]), _get_axes(node)
    permutation = f"permutation = {spell_integers(axes)}"
    return w.write("transpose", [x], get_type(get_value(node)), permutation)


def _get_axes(node: fx.Node) -> list[int]:
    rank = get_value(node.args[0]).dim()
    axes: Any = node.args[1] if len(node.args) > 1 else node.kwargs.get("dim")
    return [axis % rank for axis in axes] if axes and rank else list(range(rank))


def _reduce(w: Writer, node: fx.Node) -> Term | dict[int, Term] | None:
    packet, source, axes = get_packet(node), get_value(node.args[0]), sorted(_get_axes(node))
    count = math.prod(source.shape[axis] for axis in axes)
    is_mean = packet in (aten.mean, aten.var_mean)
    if source.dtype not in _FLOATS or not axes or (is_mean and not is_concrete_int(count)):
        return None
    if packet is aten.var_mean and (node.kwargs.get("correction") != 0):
        return None
    result = pytree.tree_leaves(get_value(node))[0]
    if node.kwargs.get("dtype") not in (None, torch.float32, source.dtype):
        return None
    kept = [1 if axis in axes else size for axis, size in enumerate(source.shape)]

    def combine(x: Term) -> Term:
        y = w.reduce("maximum" if packet is aten.amax else "add", x, axes)
        sizes = [size for axis, size in enumerate(source.shape) if axis not in axes]
        return _apply(w, "divide", y, w.broadcast(w.constant(int(count)), sizes)) if is_mean else y

    def finish(y: Term) -> Term:
        y = w.write_shaped("reshape", y, result.shape)
        return w.convert(y, get_type(result).element)

    x = w.convert(w.use(node.args[0]), "f32")
    y = combine(x)
    if packet is not aten.var_mean:
        return finish(y)
    mean = w.broadcast(w.write_shaped("reshape", y, kept), source.shape)
    centered = _apply(w, "subtract", x, mean)
    return {0: finish(combine(_apply(w, "multiply", centered, centered))), 1: finish(y)}


def _find_repeated_matrix(node: Any) -> fx.Node | None:
    """`matmul` repeats a frozen weight for each batch, where the input's strides suggest it."""
    value = get_value(node)
    while get_packet(node) in (aten.expand, aten.view):
        node = node.args[0]
        if fix(get_value(node).shape[-2:]) != fix(value.shape[1:]):
            return None
    return node if get_value(node).dim() == 2 and None not in fix(value.shape[1:]) else None


def _product(w: Writer, node: fx.Node) -> Term | None:
    *biases, lhs, rhs = [x for x in node.args if isinstance(x, fx.Node)]
    factors: list[Any] = [node.kwargs.get(name, 1) for name in ("alpha", "beta")]
    if not _are_plain(factors):
        return None
    if get_value(lhs).dim() == 2:
        axes = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]"
    elif matrix := _find_repeated_matrix(rhs):
        rhs, axes = matrix, "lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [0]"
    else:
        axes = "lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], "
        axes += "lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [1]"
    type_ = get_type(get_value(node))
    # A bias is added before the one rounding, but a GPU's library would have to write f32 for that.
    is_summed = biases and get_value(node).dtype in _FLOATS
    wide = "f32" if is_summed and not _target.find_gpu(w.device) else type_.element
    numbers = f"dot_dimension_numbers = #stablehlo.dot<{axes}>"
    y = w.write("dot_general", [w.use(lhs), w.use(rhs)], Type(type_.shape, wide), numbers)
    if biases and not is_summed:
        return w.write_opaque([y, *map(w.use, node.all_input_nodes)], type_)
    y = _scale(w, w.convert(y, "f32") if biases else y, factors[0])
    if biases and factors[1]:
        y = _apply(w, "add", y, _scale(w, _widen(w, biases[0]), factors[1]))
    return _round(w, y)


def describe_closed_product(node: fx.Node) -> str | None:
    """For the report, if the node multiplies matrices and has to stay as it is."""
    name = str(get_packet(node))
    if name.startswith("aten.convolution"):
        return "a convolution"
    return f"inside the op {name}" if _CLOSED.search(name) else None


def is_grouped_product(node: fx.Node) -> bool:
    """Of rows in groups, with the groups' ends as its third operand."""
    is_named = str(get_packet(node)) in ("aten._grouped_mm", "fp8opt.grouped_mm")
    return is_named and len(node.all_input_nodes) == 3 and get_value(node.args[0]).dim() == 2


VIEWS: dict[Any, Callable[[Writer, fx.Node], Any]] = {
    **dict.fromkeys([*_RESHAPES, *_COPIES], _reshape),
    aten.expand: _expand,
    aten.permute: _permute,
}
_RULES: dict[Any, Callable[[Writer, fx.Node], Any]] = {
    **VIEWS,
    **dict.fromkeys([aten.slice, aten.split, aten.split_with_sizes], _take_columns),
    **dict.fromkeys([*_UNARY, *_BINARY, aten.relu, aten.reciprocal, aten.pow], _elementwise),
    **dict.fromkeys(_COMPARISONS, _compare),
    **dict.fromkeys([aten.sum, aten.mean, aten.amax, aten.var_mean], _reduce),
    **dict.fromkeys([aten.full, aten.scalar_tensor], _fill),
    **dict.fromkeys(PRODUCTS, _product),
    aten.where: _where,
    prims.fma: _multiply_add,
    prims.convert_element_type: _convert,
}
