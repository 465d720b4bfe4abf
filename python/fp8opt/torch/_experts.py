"""Brings each way of running a mixture's experts to one grouped product."""

import itertools
import operator
import sys
import warnings
from typing import Any

import torch
from torch import Tensor, fx, nn

# transformers' own implementations, which all compute the same.
_TRACED = "auto", "batched_mm", "grouped_mm"
# A loop that Dynamo cannot trace, and closed kernels.
_HIDING = "eager", "deepgemm", "sonicmoe"


def _make_result(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    # Under `dynamic`, these also fix K and the number of groups, which fp8-opt must know.
    torch._check(a.shape[1] == b.shape[-2])
    if b.dim() == 3:
        torch._check(ends.shape[0] == b.shape[0])
    return a.new_empty((*ends.shape[: 3 - b.dim()], a.shape[0], b.shape[-1]))


@torch.library.custom_op("fp8opt::grouped_mm", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def grouped_mm(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    """As torch._grouped_mm, for any type and size. It runs only where a layer stays wide."""
    result = _make_result(a, b, ends).zero_()
    for group, (start, end) in enumerate(itertools.pairwise([0, *ends.tolist()])):
        if b.dim() == 3:
            torch.mm(a[start:end], b[group], out=result[start:end])
        else:
            torch.mm(a[:, start:end], b[start:end], out=result[group])
    return result


def _differentiate(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, weights, ends = context.saved_tensors
    # As the weights lie in memory, so that their gradient needs no copy.
    if weights.stride(1) == 1:
        by_weights = grouped_mm(grad.mT, x, ends).mT
    else:
        by_weights = grouped_mm(x.mT, grad, ends)
    return grouped_mm(grad, weights.mT, ends), by_weights, None


grouped_mm.register_fake(_make_result)
grouped_mm.register_autograd(
    _differentiate, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
)


def _multiply_groups(input: Tensor, weight: Tensor, offs: Tensor) -> Any:
    return grouped_mm(input, weight, offs)


def _multiply_chosen(x: Tensor, weights: Tensor, ids: Tensor, is_left: bool) -> Any:
    """`x @ weights[ids]` for a batch of single rows, or `weights[ids] @ x` for columns."""
    if torch.is_autocast_enabled(x.device.type):
        dtype = torch.get_autocast_dtype(x.device.type)
        x, weights = x.to(dtype), weights.to(dtype)
    ids, order = (ids % len(weights)).sort()
    experts = torch.arange(len(weights), device=ids.device)
    ends = (ids[:, None] <= experts).sum(0, dtype=torch.int32)
    y = grouped_mm(x.flatten(1)[order], weights.mT if is_left else weights, ends)
    return torch.empty_like(y).index_copy(0, order, y).unsqueeze(2 if is_left else 1)


def _find_chosen(node: fx.Node) -> tuple[Any, ...] | None:
    """The arguments of _multiply_chosen, for a bmm that gathers a weight for each token."""
    operands: Any = node.args
    for side, (chosen, x) in enumerate(itertools.permutations(operands[:2])):
        if chosen.target is not operator.getitem or len(chosen.all_input_nodes) != 2:
            continue
        weights, ids, row = (getattr(n, "meta", {}).get("example_value") for n in (*chosen.args, x))
        if (
            isinstance(weights, nn.Parameter)
            and isinstance(ids, Tensor)
            and isinstance(row, Tensor)
            and (weights.dim(), ids.dim()) == (3, 1)
            and ids.dtype in (torch.int32, torch.int64)
            and isinstance(length := row.shape[2 - side], int)
            and length == 1
        ):
            return x, *chosen.args, side == 0
    return None


def regroup(node: fx.Node) -> None:
    """Changes a node of Dynamo's if it multiplies by experts in a way that hides their groups."""
    # Its backward pass is one op for both gradients.
    if str(node.target).startswith("transformers.grouped_mm_fallback"):
        node.target = _multiply_groups
    elif node.target is torch.bmm and not node.kwargs and (arguments := _find_chosen(node)):
        node.target, node.args = _multiply_chosen, arguments


def _get_implementation(module: Any) -> str | None:
    """None for a module that is not transformers' experts."""
    if not hasattr(type(module), "_apply_gate") or not hasattr(module, "is_concatenated"):
        return None
    return module.config._experts_implementation or "eager"


def hides_products(module: nn.Module) -> bool:
    return _get_implementation(module) in _HIDING


def silence_dynamo(model: nn.Module) -> None:
    """The forward pass that we choose caches a test of PyTorch's version, which Dynamo warns of."""
    if any(map(_get_implementation, model.modules())):
        warnings.filterwarnings("ignore", r"Dynamo detected a call to .*lru_cache.* at 'moe\.py:")


def find_grouped_forward(module: Any) -> Any:
    """For transformers' experts, whichever of its own implementations they are set to."""
    if _get_implementation(module) not in (*_HIDING, *_TRACED):
        return None
    weight, moe = module.down_proj, sys.modules["transformers.integrations.moe"]
    if weight.dtype.itemsize == 1:
        return None
    # torch._grouped_mm takes only rows of a multiple of 16 bytes. `regroup` takes any.
    if any(size * weight.dtype.itemsize % 16 for size in weight.shape[1:]):
        return moe.batched_mm_experts_forward
    return moe.grouped_mm_experts_forward
