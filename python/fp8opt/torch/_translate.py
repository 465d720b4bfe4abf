"""StableHLO's ops as ATen's: those that fp8-opt adds, and what is left of a node that it took
into a kernel in part.

A value is a node, or a list of integers that are known as the graph is built, such as a shape.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import fx
from torch._inductor import inductor_prims
from torch.utils._python_dispatch import _disable_current_modes

from fp8opt._errors import Error
from fp8opt.torch._cuda_libraries import multiply
from fp8opt.torch._emitter import Emitter
from fp8opt.torch._mlir import DTYPES, Type, get_storage
from fp8opt.torch._module import Op, Value
from fp8opt.torch._siblings import is_join, join
from fp8opt.torch._writer import get_value

aten = torch.ops.aten
Operand: TypeAlias = fx.Node | list[Any]

_ELEMENTWISE = {
    "abs": aten.abs.default,
    "add": aten.add.Tensor,
    "and": aten.bitwise_and.Tensor,
    "erf": aten.erf.default,
    "erfc": aten.erfc.default,
    "exponential": aten.exp.default,
    "exponential_minus_one": aten.expm1.default,
    "log": aten.log.default,
    "log_plus_one": aten.log1p.default,
    "logistic": aten.sigmoid.default,
    "maximum": aten.maximum.default,
    "minimum": aten.minimum.default,
    "multiply": aten.mul.Tensor,
    "negate": aten.neg.default,
    "not": aten.bitwise_not.default,
    "or": aten.bitwise_or.Tensor,
    "remainder": aten.fmod.Tensor,
    "rsqrt": aten.rsqrt.default,
    "select": aten.where.self,
    "shift_left": aten.bitwise_left_shift.Tensor,
    "sqrt": aten.sqrt.default,
    "subtract": aten.sub.Tensor,
    "tanh": aten.tanh.default,
    "xor": aten.bitwise_xor.Tensor,
}
# Sizes are not negative, so rounding down is truncating.
_ON_SIZES = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.floordiv,
}


def translate(emit: Emitter, op: Op, operands: list[Operand]) -> Operand:
    if op.name == "get_dimension_size":
        return [get_value(operands[0]).shape[op.attributes["dimension"]]]
    if op.name == "constant":
        return _constant(emit, op)
    if (sizes := _compute_sizes(op, operands)) is not None:
        return sizes
    name = op.name.removeprefix("dynamic_") if op.name.endswith(_SHAPED) else op.name
    # The last operand gives a shape.
    count = len(operands) - 1 if name != op.name else _DATA_OPERANDS.get(name, len(operands))
    for index in range(count):
        operands[index] = materialize(emit, operands[index], op.operands[index].type)
    if name in _ELEMENTWISE:
        return emit(_ELEMENTWISE[name], *operands)
    if name not in _RULES:
        raise Error(f"these options need the op 'stablehlo.{op.name}', which PyTorch cannot run")
    return _RULES[name](emit, op, *operands)


def materialize(emit: Emitter, value: Operand, type_: Type) -> fx.Node:
    if isinstance(value, fx.Node):
        return value
    if not all(isinstance(entry, int) for entry in value):
        entries = [_full(emit, (1,), entry, "i32") for entry in value]
        return emit.reshape(emit(aten.cat.default, entries), type_.shape)
    return _embed(emit, np.array(value, np.int32), type_)


def _compute_sizes(op: Op, operands: Sequence[Any]) -> list[Any] | None:
    if not operands or not all(isinstance(operand, list) for operand in operands):
        return None
    if op.name in ("reshape", "concatenate") and len(op.results[0].type.shape) <= 1:
        return [entry for operand in operands for entry in operand]
    # Other integers are bit patterns, which must wrap around.
    is_size = all(not isinstance(x, int) or 0 <= x < 1 << 15 for xs in operands for x in xs)
    is_size |= any(isinstance(x, torch.SymInt) for xs in operands for x in xs)
    return [*map(_ON_SIZES[op.name], *operands)] if op.name in _ON_SIZES and is_size else None


def _full(emit: Emitter, shape: Sequence[Any], number: Any, element: str) -> fx.Node:
    dtype = get_storage(element)
    return emit(aten.full.default, list(shape), number, dtype=dtype, device=emit.device)


def _embed(emit: Emitter, elements: np.ndarray, type_: Type) -> fx.Node:
    data, storage = bytearray(elements.tobytes()), get_storage(type_.element)
    if not data:
        return _full(emit, type_.shape, 0, type_.element)
    with _disable_current_modes():
        flat = torch.frombuffer(data, dtype=storage)
        if data != data[: elements.itemsize] * len(elements):
            return emit.constant(flat.clone().reshape(type_.shape))
        number = flat[0].item()
    return _full(emit, type_.shape, number, type_.element)


def _constant(emit: Emitter, op: Op) -> Operand:
    type_, elements = op.results[0].type, op.get_elements()
    if type_.element != "i32" or len(type_.shape) > 1:
        return _embed(emit, elements, type_)
    return np.resize(elements, type_.shape[0] if type_.shape else 1).tolist()  # type: ignore[arg-type]


def _get_shape(op: Op, shape: Sequence[Any] | None) -> list[Any]:
    return list(op.results[0].type.shape if shape is None else shape)


def _reshape(emit: Emitter, op: Op, x: fx.Node, shape: Any = None) -> fx.Node:
    return emit.reshape(x, _get_shape(op, shape))


def _broadcast(emit: Emitter, op: Op, x: fx.Node, shape: Any = None) -> fx.Node:
    shape, axes = _get_shape(op, shape), op.attributes["broadcast_dimensions"]
    if axes != sorted(axes):
        x = emit(aten.permute.default, x, sorted(range(len(axes)), key=axes.__getitem__))
    for axis in range(len(shape)):
        if axis not in axes:
            x = emit(aten.unsqueeze.default, x, axis)
    return emit(aten.expand.default, x, shape)


def _transpose(emit: Emitter, op: Op, x: fx.Node) -> fx.Node:
    return emit(aten.permute.default, x, op.attributes["permutation"])


def _convert(emit: Emitter, op: Op, x: fx.Node) -> fx.Node:
    source, target = op.operands[0].type.element, op.results[0].type.element
    converted = emit.convert(emit.bitcast(x, DTYPES[source]), DTYPES[target])
    return emit.bitcast(converted, get_storage(target))


def _bitcast(emit: Emitter, op: Op, x: fx.Node) -> fx.Node:
    return emit.bitcast(x, get_storage(op.results[0].type.element))


def _compare(emit: Emitter, op: Op, a: fx.Node, b: fx.Node) -> fx.Node:
    direction = op.attributes["comparison_direction"]
    return emit(getattr(aten, direction.lower()).Tensor, a, b)


def _divide(emit: Emitter, op: Op, a: fx.Node, b: fx.Node) -> fx.Node:
    if get_value(a).is_floating_point():
        return emit(aten.div.Tensor, a, b)
    return emit(aten.div.Tensor_mode, a, b, rounding_mode="trunc")


def _shift_right(emit: Emitter, op: Op, x: fx.Node, amount: fx.Node) -> fx.Node:
    """PyTorch shifts the sign in."""
    dtype = get_value(x).dtype
    wide = emit(aten.bitwise_and.Scalar, emit.convert(x, torch.int64), 256**dtype.itemsize - 1)
    return emit.convert(emit(aten.bitwise_right_shift.Tensor, wide, amount), dtype)


def _reduce(emit: Emitter, op: Op, x: fx.Node, _start: fx.Node) -> fx.Node:
    target = {"add": aten.sum.dim_IntList, "maximum": aten.amax.default}[op.body]
    axes = op.attributes["dimensions"]
    return emit.convert(emit(target, x, axes), get_value(x).dtype) if axes else x


def _is_repeated(value: Value) -> bool:
    if not value.op or not value.op.name.endswith("reshape"):
        return False
    source = value.op.operands[0].op
    return source is not None and source.name.endswith("broadcast_in_dim")


def _slice(emit: Emitter, op: Op, x: fx.Node, *bounds: list[Any]) -> fx.Node:
    # On a CPU, Inductor splits a loop that reads each scale for a block of elements, and then
    # leaves a last partial block unwritten. So those scales are spread in memory first.
    if emit.device.type == "cpu" and _is_repeated(op.operands[0]):
        x = emit(inductor_prims.force_stride_order, x, get_value(x).stride())
    starts, limits = bounds[:2] or (op.attributes[f"{x}_indices"] for x in ("start", "limit"))
    for axis, (start, limit) in enumerate(zip(starts, limits, strict=True)):
        x = emit(aten.slice.Tensor, x, axis, start, limit)
    return x


def _pad(emit: Emitter, op: Op, x: fx.Node, _zero: Any, *edges: list[Any]) -> fx.Node:
    extra = edges[1] if edges else op.attributes["edge_padding_high"]
    # The real op keeps its operand's strides if it adds nothing, and the fake one does not.
    x = emit.reshape(x, get_value(x).shape)
    return emit(aten.constant_pad_nd.default, x, [n for size in extra[::-1] for n in (0, size)])


def _iota(emit: Emitter, op: Op, shape: Any = None) -> fx.Node:
    shape, axis = _get_shape(op, shape), op.attributes["iota_dimension"]
    options = {"dtype": get_storage(op.results[0].type.element), "device": emit.device}
    x = emit(
        torch.ops.prims.iota.default, shape[axis], start=0, step=1, requires_grad=False, **options
    )
    x = emit.reshape(x, [size if i == axis else 1 for i, size in enumerate(shape)])
    return emit(aten.expand.default, x, shape)


def _gather(emit: Emitter, op: Op, x: fx.Node, indices: fx.Node, _sizes: Any = None) -> fx.Node:
    """fp8-opt gathers and scatters only entries of the first axis."""
    return emit(aten.index.Tensor, x, [indices])


def _scatter(emit: Emitter, op: Op, start: fx.Node, indices: fx.Node, x: fx.Node) -> fx.Node:
    shape = list(get_value(x).shape)
    indices = emit.reshape(emit.convert(indices, torch.int64), [shape[0], *[1] * (len(shape) - 1)])
    start, indices = (
        emit.reshape(start, get_value(start).shape),
        emit(aten.expand.default, indices, shape),
    )
    return emit(
        aten.scatter_reduce.two, start, 0, indices, x, {"add": "sum", "maximum": "amax"}[op.body]
    )


def _concatenate(emit: Emitter, op: Op, *parts: fx.Node) -> fx.Node:
    if is_join(op):
        return emit(join, list(parts))
    return emit(aten.cat.default, list(parts), op.attributes["dimension"])


def _multiply_heads(emit: Emitter, op: Op, *operands: fx.Node) -> fx.Node:
    matrices, batch, shape = [], get_value(operands[0]).shape[:2], []
    for side, x in zip(("lhs", "rhs"), operands, strict=True):
        sizes = get_value(x).shape
        summed = op.attributes["dot_dimension_numbers"][f"{side}_contracting_dimensions"]
        free = [axis for axis in range(2, len(sizes)) if axis not in summed]
        groups = [[0, 1], free, summed] if side == "lhs" else [[0, 1], summed, free]
        x = emit(aten.permute.default, x, [axis for group in groups for axis in group])
        matrices.append(emit.reshape(x, [math.prod(sizes[axis] for axis in g) for g in groups]))
        shape += [sizes[axis] for axis in free]
    product = emit.reshape(emit(aten.bmm.default, *matrices), [*batch, *shape])
    return emit.convert(product, get_storage(op.results[0].type.element))


def _dot(emit: Emitter, op: Op, lhs: fx.Node, rhs: fx.Node) -> fx.Node:
    """Apart from attention's, each operand has a batch axis first or none, and sums one axis."""
    if len(op.attributes["dot_dimension_numbers"].get("lhs_batching_dimensions", ())) > 1:
        return _multiply_heads(emit, op, lhs, rhs)
    operands = [lhs, rhs]
    for side, name in enumerate(("lhs", "rhs")):
        x, element = operands[side], op.operands[side].type.element
        if element.startswith("f8"):
            x = emit.convert(emit.bitcast(x, DTYPES[element]), torch.float32)
        last = get_value(x).dim() - 1
        if op.attributes["dot_dimension_numbers"][f"{name}_contracting_dimensions"] != [
            last - side
        ]:
            x = emit(aten.permute.default, x, [*range(last - 1), last, last - 1])
        operands[side] = x
    # The model's own product keeps its operands' type. One that fp8-opt made is summed in f32,
    # which only CUDA can write from narrower operands.
    (lhs, rhs), dtype = operands, get_storage(op.results[0].type.element)
    # Inductor then widens each code as it multiplies, and writes no wide copy of the weight.
    if "torch.part" not in op.attributes and op.operands[0].type.shape[:-1] == (1,):
        rows = (
            emit.convert(x, torch.float32) for x in (lhs, emit(aten.permute.default, rhs, [1, 0]))
        )
        sums = emit(aten.sum.dim_IntList, emit(aten.mul.Tensor, *rows), [1])
        return emit.convert(emit(aten.unsqueeze.default, sums, 0), dtype)
    overload, extra = "default", []
    if "torch.part" not in op.attributes and get_value(lhs).dtype != dtype:
        if emit.device.type == "cuda":
            overload, extra = "dtype", [dtype]
        else:
            lhs, rhs = emit.convert(lhs, dtype), emit.convert(rhs, dtype)
    if get_value(rhs).dim() == 3:
        return emit.convert(emit(getattr(aten.bmm, overload), lhs, rhs, *extra), dtype)
    *rows, depth = get_value(lhs).shape
    y = emit(getattr(aten.mm, overload), emit.reshape(lhs, [math.prod(rows), depth]), rhs, *extra)
    return emit.convert(emit.reshape(y, [*rows, get_value(rhs).shape[1]]), dtype)


_SHAPED = "shape", "in_dim", "iota", "gather"
_DATA_OPERANDS = {"real_dynamic_slice": 1, "dynamic_pad": 1}
_RULES: dict[str, Callable[..., fx.Node]] = {
    "bitcast_convert": _bitcast,
    "broadcast_in_dim": _broadcast,
    "compare": _compare,
    "concatenate": _concatenate,
    "convert": _convert,
    "custom_call": multiply,
    "divide": _divide,
    "dot_general": _dot,
    "dynamic_pad": _pad,
    "gather": _gather,
    "iota": _iota,
    "pad": _pad,
    "real_dynamic_slice": _slice,
    "reduce": _reduce,
    "reshape": _reshape,
    "scatter": _scatter,
    "shift_right_logical": _shift_right,
    "slice": _slice,
    "transpose": _transpose,
}
