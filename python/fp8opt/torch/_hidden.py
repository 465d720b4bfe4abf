"""Brings out the products that PyTorch hides inside other ops."""

import functools
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx
from torch._inductor.decomposition import select_decomp_table
from torch.nn import functional

from fp8opt.torch import _attention, _experts
from fp8opt.torch._rules import PRODUCTS

_FUSED_ATTENTION = functional.scaled_dot_product_attention


def open_fused_ops(module: fx.GraphModule, has_fp8_attention: bool) -> None:
    """Without gradients, nn.TransformerEncoderLayer and nn.MultiheadAttention are one op each."""
    # Checkpointed regions are graphs of their own.
    for part in (each for each in module.modules() if isinstance(each, fx.GraphModule)):
        for node in part.graph.nodes:
            _experts.regroup(node)
            if node.target is torch._transformer_encoder_layer_fwd:
                node.target = _encode
            elif node.target is torch._native_multi_head_attention and len({*node.args[:3]}) == 1:
                node.target, node.args = _attend, node.args[2:]
            if has_fp8_attention and node.target is _FUSED_ATTENTION:
                node.target = _write_out_attention
            elif has_fp8_attention and node.target in _ATTENDING:
                node.target = _without_fused_attention(node.target)
        part.recompile()


def _without_fused_attention(function: Callable[..., Any]) -> Callable[..., Any]:
    return mock.patch.object(functional, _FUSED_ATTENTION.__name__, _write_out_attention)(function)


def _weigh(q: Tensor, k: Tensor, mask: Tensor | None, scale: float | None = None) -> Tensor:
    scores = (q @ k.mT).to(torch.promote_types(q.dtype, torch.float32))
    scores = scores * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is None:
        return scores.softmax(-1).to(q.dtype)
    scores = torch.where(mask, scores, -torch.inf) if mask.dtype == torch.bool else scores + mask
    return torch._safe_softmax(scores, -1).to(q.dtype)


def _write_out_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """PyTorch's own plain form widens both products, and gives a result with other strides."""
    with torch.no_grad():
        fused = _FUSED_ATTENTION(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if not dropout_p and _attention.can_attend(query, key, value, attn_mask):
        q, k, v = (x.to(fused.dtype) for x in (query, key, value))
        scale = float(query.size(-1) ** -0.5 if scale is None else scale)
        mixed = _attention.attend(q, k, v, attn_mask, bool(is_causal), scale)
    else:
        if enable_gqa:
            heads = query.size(-3)
            key, value = (x.repeat_interleave(heads // x.size(-3), -3) for x in (key, value))
        if is_causal:
            attn_mask = query.new_ones(query.size(-2), key.size(-2), dtype=torch.bool).tril()
        mixed = functional.dropout(_weigh(query, key, attn_mask, scale), dropout_p) @ value
    order = torch._prims_common.compute_elementwise_output_logical_to_physical_perm(fused)[0]
    return mixed.permute(order).contiguous().permute([order.index(i) for i in range(len(order))])


def _attend(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    qkv = functional.linear(x, qkv_weight, qkv_bias)
    q, k, v = qkv.unflatten(2, (3, heads, width // heads)).permute(2, 0, 3, 1, 4)
    if mask is not None:
        # The fused ops leave out whatever is not 0. Type 1 masks the keys of each sequence.
        mask = (mask[:, None, None] if mask_type == 1 else mask) == 0
    if need_weights:
        weights = _weigh(q, k, mask)
        mixed, shown = weights @ v, weights.mean(1) if average_attn_weights else weights
    else:
        mixed, shown = functional.scaled_dot_product_attention(q, k, v, mask), None
    return functional.linear(mixed.transpose(1, 2).flatten(2), proj_weight, proj_bias), shown


def _encode(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    qkv_weight, qkv_bias, proj_weight, proj_bias, use_gelu, norm_first, eps = rest[:7]
    attention = qkv_weight, qkv_bias, proj_weight, proj_bias
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]
    activate: Any = functional.gelu if use_gelu else functional.relu
    layers = (
        lambda y: _attend(y, width, heads, *attention, mask, False, False, mask_type)[0],
        lambda y: functional.linear(activate(functional.linear(y, *up)), *down),
    )
    for layer, (gain, bias) in zip(layers, norms, strict=True):
        if norm_first:
            x = x + layer(functional.layer_norm(x, [width], gain, bias, eps))
        else:
            x = functional.layer_norm(x + layer(x), [width], gain, bias, eps)
    return x.contiguous()


_ATTENDING = (_attend, _encode, functional.multi_head_attention_forward)


def find_decompositions() -> dict[Any, Callable[..., Any]]:
    """Inductor's, less those that turn a product with a size of 1 into elementwise ops."""
    table = {
        op: rule
        for op, rule in select_decomp_table().items()
        if getattr(op, "overloadpacket", None) not in PRODUCTS
    }
    table[torch.ops.aten.mv.default] = multiply_by_vector
    table[torch.ops.aten.cat.default] = functools.partial(
        _concatenate, table[torch.ops.aten.cat.default]
    )
    return table


def _concatenate(rule: Callable[..., Any], parts: Sequence[Tensor], dim: int = 0) -> Any:
    """Inductor's gives a new cache other strides than eager mode, which costs another graph."""
    result = rule(parts, dim)
    starts_cache = result is not NotImplemented and any(x.dim() < result.dim() for x in parts)
    return result.contiguous() if starts_cache else result


def multiply_by_vector(matrix: Tensor, x: Tensor) -> Tensor:
    return torch.mm(matrix, x.unsqueeze(1)).squeeze(1)
