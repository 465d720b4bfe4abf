"""The ops that masks are made of, in StableHLO, so that fp8-opt can tell a causal one.

A rule returns None for a form that it does not know.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true

from fp8opt.torch import _rules
from fp8opt.torch._mlir import Type
from fp8opt.torch._writer import Term, Writer, get_type, get_value

aten, prims = torch.ops.aten, torch.ops.prims
_NAMES = {
    **dict.fromkeys([aten.logical_and, aten.bitwise_and], "and"),
    **dict.fromkeys([aten.logical_or, aten.bitwise_or], "or"),
    **dict.fromkeys([aten.logical_not, aten.bitwise_not], "not"),
    **{aten.add: "add", aten.sub: "subtract", aten.where: "select"},
    **{aten.lt: "LT", aten.le: "LE", aten.gt: "GT", aten.ge: "GE"},
}


def _spread(w: Writer, operand: Any, element: str) -> Term:
    if isinstance(operand, fx.Node):
        term = w.use(operand)
    else:
        number = str(bool(operand)).lower() if element == "i1" else operand
        term = w.write(
            "constant", [], Type((), element), f"value = dense<{number}> : tensor<{element}>"
        )
    return w.broadcast(term, get_value(w.node).shape)


def _apply(w: Writer, node: fx.Node) -> Term | None:
    name = _NAMES[_rules.get_packet(node)]
    element = "i64" if name.isupper() or name in ("add", "subtract") else "i1"
    if node.kwargs or any(get_type(get_value(x)).element != element for x in node.all_input_nodes):
        return None
    if not all(isinstance(x, fx.Node | int) for x in node.args):
        return None
    operands = [_spread(w, x, element) for x in node.args]
    if name.isupper():
        return w.compare(name, *operands)
    return w.write(name, operands, operands[-1].type)


def _count(w: Writer, node: fx.Node) -> Term | None:
    start, step, value = node.kwargs["start"], node.kwargs["step"], get_value(node)
    if step != 1 or not isinstance(start, int) or value.dtype != torch.int64:
        return None
    indices = w.count(value.shape, 0, "i64")
    return w.write("add", [indices, _spread(w, start, "i64")], indices.type)


def _fill(w: Writer, node: fx.Node) -> Term | None:
    number = node.args[-1]
    is_truth = get_value(node).dtype == torch.bool and isinstance(number, int)
    return _spread(w, number, "i1") if is_truth else None


def _slice(w: Writer, node: fx.Node) -> Term | None:
    """With symbolic sizes, a `:` in an index stays in the graph."""
    pairs = zip(get_value(node.args[0]).shape, get_value(node).shape, strict=True)
    is_whole = all(statically_known_true(a == b) for a, b in pairs)
    return _rules.VIEWS[aten.alias](w, node) if is_whole else None


_RULES: dict[Any, Callable[[Writer, fx.Node], Any]] = {
    **dict.fromkeys(_NAMES, _apply),
    **dict.fromkeys([aten.full, aten.scalar_tensor], _fill),
    **_rules.VIEWS,
    aten.slice: _slice,
    prims.iota: _count,
}


def describe(w: Writer, node: fx.Node) -> Any:
    rule, value = _RULES.get(_rules.get_packet(node)), get_value(node)
    if not rule or not isinstance(value, torch.Tensor) or value.device != w.device:
        return None
    is_known = value.dtype in (torch.bool, torch.int64) and not free_unbacked_symbols(value)
    return rule(w, node) if is_known else None
