"""Brings a graph into the forms that torch-mlir lowers, and lowers correctly.

It guesses which symbolic axes a view merges, and with two of them it can guess wrong.
"""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental import symbolic_shapes
from torch.nn.attention import SDPBackend, sdpa_kernel

from fp8opt._errors import Error
from fp8opt.torch._hidden import multiply_by_vector

aten = torch.ops.aten
# torch-mlir would turn these back into views.
_KEPT_OPS = ["aten.flatten.using_ints", "aten.unflatten.int"]


@contextlib.contextmanager
def avoid_fused_ops() -> Iterator[None]:
    """torch-mlir lacks them, and attention's decomposition has other strides than it has."""
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    had_onednn = torch.backends.mkldnn.enabled
    torch.backends.mha.set_fastpath_enabled(False)
    torch._C._set_mkldnn_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
        torch._C._set_mkldnn_enabled(had_onednn)


def lower(module: fx.GraphModule) -> Any:
    """Returns torch-mlir's module, in linalg on tensors."""
    from torch_mlir import compiler_utils, ir
    from torch_mlir import fx as mlir_fx

    causes: list[str] = []

    def note(diagnostic: Any) -> bool:
        if diagnostic.severity == ir.DiagnosticSeverity.ERROR:
            op = re.search(r"torch\.((?:aten|prims)\.[\w.]+)", diagnostic.message)
            causes.append(f"the op {op[1]}" if op else f"this module: {diagnostic.message[:400]}")
        return True

    context = ir.Context()
    mlir_fx.torch_d.register_dialect(context)
    try:
        with context.attach_diagnostic_handler(note):
            importer = mlir_fx.FxImporter(context=context)
            return mlir_fx.stateless_fx_import(
                module, "linalg-on-tensors", importer, backend_legal_ops=_KEPT_OPS
            )
    except (compiler_utils.TorchMlirCompilerError, AssertionError, NotImplementedError) as error:
        cause = causes[0] if causes else f"this module: {str(error)[:4000]}"
        raise Error(
            f"torch-mlir cannot lower {cause}. Write that part of the model with other ops, or "
            'use torch.compile(model, backend="fp8"), which takes any op'
        ) from None


def find_decompositions() -> dict[Any, Any]:
    from torch_mlir.extras.fx_decomp_util import get_decomposition_table

    table = dict(get_decomposition_table())
    # PyTorch's addmm would widen its operands, and pass for a product that is meant to be f32.
    table.pop(aten.addmm.default, None)
    table[aten.mv.default] = multiply_by_vector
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
