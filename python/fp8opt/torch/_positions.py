"""Folds what a mask computes from positions that only count.

Under torch.compile, transformers cannot test whether a row packs several sequences. So it looks up
the position and the sequence of each query and key, which would hide that the mask is causal.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import is_concrete_int, statically_known_true

from fp8opt.torch._rules import get_packet
from fp8opt.torch._writer import get_value

aten, prims = torch.ops.aten, torch.ops.prims


class _Line(NamedTuple):
    """Each element is `start` plus its index along `axis`, which counts from the end."""

    start: int
    # None for a constant.
    axis: int | None = None


def _from_end(node: fx.Node, axis: int) -> int:
    return axis - get_value(node).dim() if axis >= 0 else axis


def _add(node: fx.Node, a: _Line, b: _Line) -> _Line | None:
    return None if a.axis and b.axis else _Line(a.start + b.start, a.axis or b.axis)


def _subtract(node: fx.Node, a: _Line, b: _Line) -> _Line | None:
    if b.axis not in (None, a.axis):
        return None
    return _Line(a.start - b.start, None if b.axis else a.axis)


def _compare(node: fx.Node, a: _Line, b: _Line) -> _Line | None:
    is_true = (a.start == b.start) == (get_packet(node) is aten.eq)
    return _Line(int(is_true)) if a.axis == b.axis else None


def _unsqueeze(node: fx.Node, x: _Line, axis: _Line) -> _Line:
    return _Line(x.start, x.axis and x.axis - (_from_end(node, axis.start) >= x.axis))


def _slice(node: Any, x: _Line) -> _Line | None:
    given = dict(enumerate(node.args))
    axis, start, step = given.get(1, 0), given.get(2, 0), given.get(4, 1)
    if x.axis != _from_end(node, axis):
        return x
    is_plain = isinstance(start, int) and start >= 0 and step == 1
    return _Line(x.start + start, x.axis) if is_plain else None


def _concatenate(node: Any, parts: list[_Line | None], axis: _Line | None = None) -> _Line | None:
    """Of one element and the line that goes on from it."""
    along, first = _from_end(node, axis.start if axis else 0), get_value(node.args[0][0])
    if len(parts) != 2 or not parts[0] or parts[0].axis or first.dim() != get_value(node).dim():
        return None
    goes_on = _is_one(first.shape[along]) and parts[1] == (parts[0].start + 1, along)
    return _Line(parts[0].start, along) if goes_on else None


def _index(node: fx.Node, x: _Line, indices: list[_Line | None]) -> _Line | None:
    table = get_value(node.all_input_nodes[0])
    if any(get_value(each).dtype != torch.int64 for each in node.all_input_nodes):
        return None
    if not x.axis:
        return x
    chosen = indices[x.axis] if len(indices) == table.dim() and all(indices) else None
    return chosen if chosen and chosen.start >= 0 and not x.start else None


_RULES: dict[Any, Callable[..., _Line | None]] = {
    aten.add: _add,
    aten.sub: _subtract,
    **dict.fromkeys([aten.eq, aten.ne], _compare),
    **dict.fromkeys([aten.expand, aten.alias], lambda node, x, *_: x),
    aten.unsqueeze: _unsqueeze,
    aten.slice: _slice,
    aten.cat: _concatenate,
    aten.cumsum: lambda node, x, _: x if x == _Line(0) else None,
    aten.index: _index,
}


def _is_one(size: Any) -> bool:
    return is_concrete_int(size) and int(size) == 1


def _read(node: Any, lines: dict[fx.Node, _Line]) -> _Line | None:
    def look_up(x: Any) -> Any:
        if isinstance(x, list | tuple):
            return [look_up(each) for each in x]
        return _Line(x) if isinstance(x, int) else lines.get(x)

    packet, value = get_packet(node), get_value(node)
    if getattr(value, "dtype", None) not in (torch.int64, torch.bool):
        return None
    if packet is prims.iota:
        start = node.kwargs["start"]
        line = _Line(start, -1) if node.kwargs["step"] == 1 and isinstance(start, int) else None
    elif packet in _RULES and not node.kwargs:
        operands = look_up(node.args[:1] if packet is aten.slice else node.args)
        # A sum of truths is their `or`.
        is_known = all(operands) and not (packet is aten.add and value.dtype == torch.bool)
        line = _RULES[packet](node, *operands) if is_known else None
    else:
        return None
    # An axis of one element may be broadcast.
    return _Line(line.start) if line and line.axis and _is_one(value.shape[line.axis]) else line


def _insert(node: fx.Node, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
    with node.graph.inserting_before(node):
        made = node.graph.call_function(target, args, kwargs)
    with get_value(node).fake_mode:
        made.meta["val"] = target(*fx.map_arg(args, get_value), **kwargs)
    made.meta["partitioner_tag"] = node.meta.get("partitioner_tag")
    return made


def _spread(node: fx.Node, x: fx.Node, operands: list[fx.Node]) -> None:
    """Makes the node a copy of `x`, in the shape to which `operands` broadcast."""
    sizes: list[Any] = []
    for axis, size in enumerate(get_value(node).shape, -get_value(node).dim()):
        fitting = (y for y in operands if get_value(y).dim() >= -axis)
        same = [y for y in fitting if statically_known_true(get_value(y).shape[axis] == size)]
        if not same:
            return
        place = get_value(same[0]).dim() + axis
        is_fixed = is_concrete_int(size)
        sizes.append(int(size) if is_fixed else _insert(node, aten.sym_size.int, same[0], place))
    node.target, node.args = aten.clone.default, (_insert(node, aten.expand.default, x, sizes),)
    node.kwargs = {"memory_format": torch.contiguous_format}


def fold(graph: fx.Graph) -> None:
    """A lookup of positions becomes its indices, and a test that always holds a constant."""
    lines: dict[fx.Node, _Line] = {}
    node: Any
    for node in list(graph.nodes):
        if not (line := _read(node, lines)):
            continue
        lines[node] = line
        if get_packet(node) is aten.index and (axis := lines[node.args[0]].axis):
            _spread(node, node.args[1][axis], node.args[1])
        elif get_packet(node) is aten.eq and line.start:
            true = _insert(
                node, aten.full.default, [], True, dtype=torch.bool, device=get_value(node).device
            )
            _spread(node, true, node.all_input_nodes)
