"""Brings a graph into the forms that torch-mlir lowers, and lowers correctly.

It guesses which symbolic axes a view merges, and with two of them it can guess wrong.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental import symbolic_shapes

aten = torch.ops.aten
# torch-mlir would turn these back into views.
KEPT_OPS = ["aten.flatten.using_ints", "aten.unflatten.int"]


def find_decompositions() -> dict[Any, Any]:
    from torch_mlir.extras.fx_decomp_util import get_decomposition_table

    table = dict(get_decomposition_table())
    # PyTorch's addmm would widen its operands, and pass for a product that is meant to be f32.
    table.pop(aten.addmm.default, None)
    for op in aten.index_put.default, aten._unsafe_index_put.default:
        table[op] = functools.partial(_flatten_indices, op)
    return table


def _flatten_indices(op: Any, x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    """As in an embedding's gradient. torch-mlir would flatten them with a view."""
    if not all(
        index is not None and index.dtype in (torch.int32, torch.int64) for index in indices
    ):
        return NotImplemented
    if all(index.dim() < 2 for index in indices):
        return NotImplemented
    indices = torch.broadcast_tensors(*indices)
    values = values.expand(*indices[0].shape, *x.shape[len(indices) :])
    flat = [index.flatten() for index in indices]
    return op(x, flat, values.flatten(0, indices[0].dim() - 1), accumulate)


def simplify_sizes(graph: fx.Graph) -> None:
    # torch-mlir does not know such ops as `sym_max(1, size)`.
    first: dict[Any, fx.Node] = {}
    for node in graph.nodes:
        if isinstance(size := node.meta.get("val"), torch.SymInt):
            node.replace_all_uses_with(first.setdefault(size.node.expr, node))
    for view in graph.find_nodes(op="call_function", target=aten.view.default):
        _spell_out_view(view)


def _spell_out_view(view: Any) -> None:
    """Merges the axes that change into one, and splits that."""
    x, sizes = view.args
    old, new = x.meta["val"].shape, view.meta["val"].shape
    if all(map(symbolic_shapes.is_concrete_int, old)) or not old or not new:
        return

    def count_equal(a: Sequence[Any], b: Sequence[Any]) -> int:
        equal = [symbolic_shapes.statically_known_true(i == j) for i, j in zip(a, b, strict=False)]
        # Each side keeps an axis, to merge or to split.
        return [*equal[:-1], False].index(False)

    def apply(target: Any, *args: Any) -> fx.Node:
        with view.graph.inserting_before(view):
            node = view.graph.call_function(target, args)
        node.meta["val"] = target(*fx.map_arg(args, lambda each: each.meta["val"]))
        return node

    start = count_equal(old, new)
    end = count_equal(old[start:][::-1], new[start:][::-1])
    if len(old) - end - start > 1:
        x = apply(aten.flatten.using_ints, x, start, len(old) - end - 1)
    if len(new) - end - start > 1:
        x = apply(aten.unflatten.int, x, start, sizes[start : len(new) - end])
    view.replace_all_uses_with(x)
