"""fp8-opt's calls to cuBLASLt and cuDNN, as ATen's ops. It has laid each operand out row by row."""

import operator

import torch
from torch import fx
from torch._inductor import inductor_prims

from fp8opt.torch._emitter import Emitter
from fp8opt.torch._mlir import DTYPES
from fp8opt.torch._module import Op
from fp8opt.torch._writer import get_value

aten = torch.ops.aten


def _write_out(emit: Emitter, x: fx.Node) -> fx.Node:
    """Inductor would write what it has yet to compute in the order of a later view."""
    x = emit.reshape(x, get_value(x).shape)
    return emit(inductor_prims.force_stride_order, x, get_value(x).stride())


def multiply(emit: Emitter, op: Op, *operands: fx.Node) -> fx.Node:
    arguments = []
    for index, (x, value) in enumerate(zip(operands, op.operands, strict=True)):
        x = emit.bitcast(_write_out(emit, x), DTYPES[value.type.element])
        is_transposed = index == 1 or index in op.attributes.get("torch.transposed", ())
        axes = [*range(get_value(x).dim())]
        swapped = [*axes[:-2], *axes[:-3:-1]]
        arguments.append(emit(aten.permute.default, x, swapped) if is_transposed else x)
    dtype, is_fast = DTYPES[op.results[0].type.element], op.attributes["torch.fast_accum"] == 1
    if op.attributes["call_target_name"] == "scaled_grouped_mm":
        return emit(aten._scaled_grouped_mm.default, *arguments, None, None, dtype, is_fast)
    return emit(aten._scaled_mm.default, *arguments, None, None, dtype, is_fast)


def differentiate_attention(emit: Emitter, op: Op, *operands: fx.Node) -> list[fx.Node]:
    q, k, v, logs, grad, output = (_write_out(emit, x) for x in operands)
    # Without dropout, nothing reads the seed and the offset.
    seed = emit(aten.full.default, [], 0, dtype=torch.int64, device=emit.device)
    grads = emit(
        aten._scaled_dot_product_cudnn_attention_backward.default,
        *(grad, q, k, v, output, emit(aten.unsqueeze.default, logs, 3), seed, seed),
        *(None, None, None, get_value(q).shape[2], get_value(k).shape[2]),
        *(0.0, op.attributes["torch.is_causal"] == 1),
        scale=op.attributes["torch.scale"],
    )
    return [emit(operator.getitem, grads, index) for index in range(3)]
