"""Turns what fp8-opt made of a description back into a graph.

A node whose ops are all still there comes back as it was, for Inductor's patterns to find.
"""

import json
import operator
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from fp8opt._host_state import Layout
from fp8opt.torch import _launch, _ops
from fp8opt.torch._cuda_libraries import differentiate_attention
from fp8opt.torch._describe import Description
from fp8opt.torch._emitter import Emitter, have_same_strides
from fp8opt.torch._module import Module, Op, Value
from fp8opt.torch._reuse import Packing
from fp8opt.torch._rules import PRODUCTS, get_packet
from fp8opt.torch._translate import Operand, materialize, translate
from fp8opt.torch._update import Update, emit_launch
from fp8opt.torch._writer import Part, get_value, is_tangent

aten = torch.ops.aten


def _find_base(node: fx.Node) -> fx.Node:
    while getattr(node.target, "is_view", False):
        node = node.all_input_nodes[0]
    return node


def _save_between_checkpoints(graph: fx.Graph) -> None:
    """The partitioner saves what one region gives to the next, unless its op has many results."""
    for launch in graph.find_nodes(op="call_function", target=_launch.launch):
        region = launch.meta.get("ac_graph_id")
        users = [user for result in launch.users for user in result.users]
        if region is not None and any(u.meta.get("ac_graph_id", region) > region for u in users):
            for node in launch, *launch.users:
                node.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _widen_again(graph: fx.Graph, weights: Sequence[fx.Node]) -> None:
    """The backward pass must save no wide copy of a weight that is held narrow."""
    derived = set(weights)
    for node in graph.nodes:
        is_aten = getattr(node.target, "namespace", None) in ("aten", "prims")
        if not is_aten or node.is_impure(impure_random=True) or get_packet(node) in PRODUCTS:
            continue
        if derived.issuperset(node.all_input_nodes):
            derived.add(node)
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
            # No region comes after it, so nothing is saved for one.
            node.meta["ac_graph_id"] = sys.maxsize


def _put_in_pass(node: fx.Node, is_backward: bool) -> fx.Node:
    """The partitioner then neither moves it to the other pass nor runs it twice."""
    node.meta["partitioner_tag"] = f"must_be_in_{'backward' if is_backward else 'forward'}"
    node.meta.pop("recompute", None)
    if not is_backward and get_value(node) is not None:
        node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return node


class Rebuilder:
    def __init__(
        self,
        description: Description,
        module: Module,
        layout: Layout,
        packing: Packing,
        emit: Emitter,
        ticket: fx.Node,
    ) -> None:
        self._description, self._module, self._layout = description, module, layout
        self._emit = emit
        placeholders = description.graph.find_nodes(op="placeholder")
        self._copies = {node: emit.copy(node, {}) for node in placeholders}
        self._is_joint = any(map(is_tangent, placeholders))
        self._given = [self._copies[node] for node in description.arguments]
        kept = [node for i, node in enumerate(self._given) if i not in packing.dropped]
        self._values: dict[Value, Operand] = dict(zip(module.arguments, kept, strict=False))
        rest, self._packing = module.arguments[len(kept) + 1 :], packing
        self._packed, self._state = rest[: packing.arrays], rest[packing.arrays :]
        self._scales = {value: group for group, value in enumerate(self._state[::3])}
        self._ticket = self._copies[ticket]

    def run(self, updates: Sequence[Update], calibrates: bool) -> fx.Graph:
        # What follows from a history or a step count is left to the updates.
        skipped = set(self._state).difference(self._scales)
        if self._packed:
            self._reuse_casts()
        for op in self._module.ops:
            part = self._get_part(op)
            if not skipped.isdisjoint(op.operands):
                skipped.update(op.results)
            # A node's inner ops are built when they are needed, which most never are.
            elif not part or part.is_last:
                self._build(op)
        outputs, emit = self._description.outputs, self._emit
        results = {
            node: emit.restride(self._get_node(value), get_value(node))
            for node, value in zip(outputs, self._module.results, strict=False)
        }
        self._keep_apart(results)
        if "fp8.stats_layout" in self._module.attributes:
            figures = self._get_node(self._module.results[len(outputs)])
            self._emit_in_pass(self._is_joint, _ops.record_stats, self._ticket, figures)
        self._commit(updates, calibrates)
        emit.copy(self._description.graph.output_node(), results)
        _save_between_checkpoints(emit.graph)
        if self._is_joint and self._description.scales:
            _widen_again(emit.graph, self._given)
        emit.graph.set_codegen(self._description.graph._codegen)
        return emit.graph

    def _reuse_casts(self) -> None:
        sources = [*self._given, None, *self._state]
        inputs = [sources[i] for i in self._packing.inputs]
        nodes = [self._get_node(x) if isinstance(x, Value) else x for x in inputs]
        types = json.dumps([value.type for value in self._packed])
        casts = self._emit_in_pass(False, _ops.reuse_casts, self._ticket, nodes, types)
        for index, value in enumerate(self._packed):
            self._values[value] = self._emit_in_pass(False, operator.getitem, casts, index)

    def _keep_apart(self, results: dict[fx.Node, fx.Node]) -> None:
        """fp8-opt computes equal values once, but autograd adds to gradients in place."""
        owners: dict[fx.Node, fx.Node] = {}
        for old, new in results.items():
            if owners.setdefault(_find_base(new), _find_base(old)) is not _find_base(old):
                results[old] = self._emit(aten.clone.default, new)

    def _get_part(self, op: Op | None) -> Part | None:
        number = op.attributes.get("torch.part") if op else None
        return None if number is None else self._description.parts[number]

    def _get(self, value: Value) -> Operand:
        if value in self._scales and value not in self._values:
            self._values[value] = self._read_scales(self._scales[value])
        elif value not in self._values:
            assert value.op
            self._build(value.op)
        return self._values[value]

    def _get_node(self, value: Value) -> fx.Node:
        return materialize(self._emit, self._get(value), value.type)

    def _build(self, op: Op) -> None:
        emit, part = self._emit, self._get_part(op)
        outer, emit.origin = emit.origin, self._find_origin(op)
        if part and part.sizes is not None:
            results: list[Any] = [list(part.sizes)]
        elif part and part.is_last and (node := self._restore(op, part)):
            results = [node if part.element is None else emit(operator.getitem, node, part.element)]
        elif op.name == "custom_call" and op.attributes["call_target_name"].startswith("fp8_"):
            results = emit_launch(emit, op, map(self._get_node, op.operands))
        elif op.attributes.get("call_target_name") == "cudnn_attention_backward":
            results = differentiate_attention(emit, op, *map(self._get_node, op.operands))
        elif op.name == "reduce":
            operands, count = [self._get_node(value) for value in op.operands], len(op.results)
            results = [translate(emit, op, [*operands[i::count]]) for i in range(count)]
        else:
            results = [translate(emit, op, [self._get(value) for value in op.operands])]
        self._values.update(zip(op.results, results, strict=True))
        emit.origin = outer

    def _find_origin(self, op: Op) -> fx.Node | None:
        nodes = self._description.nodes
        return next((nodes[name] for name in op.locations if name in nodes), None)

    def _find_inputs(self, op: Op, part: Part, inputs: dict[fx.Node, Value]) -> bool:
        """False if fp8-opt has replaced one of the ops that lead from the inputs to `op`."""
        for value, source in zip(op.operands, part.operands, strict=True):
            if isinstance(source, fx.Node):
                inputs[source] = value
            elif source is not None and not part.is_opaque:
                inner = self._description.parts[source]
                if not value.op or self._get_part(value.op) is not inner:
                    return False
                if not self._find_inputs(value.op, inner, inputs):
                    return False
        return True

    def _restore(self, op: Op, part: Part) -> fx.Node | None:
        node, emit = part.node, self._emit
        if node in self._copies:
            return self._copies[node]
        values: dict[fx.Node, Value] = {}
        if not self._find_inputs(op, part, values):
            return None
        inputs: dict[fx.Node, Any] = {}
        for source in node.all_input_nodes:
            if source in values:
                inputs[source] = self._get_node(values[source])
            elif isinstance(get_value(source), torch.SymInt):
                inputs[source] = emit.find_size(get_value(source))
            else:
                return None
        moved = [x for x in values if x in inputs and not self._is_alike(inputs[x], x)]
        if moved and get_packet(node) in (aten.view, aten._unsafe_view):
            return emit.reshape(inputs[moved[0]], get_value(node).shape)
        # An op that we know nothing of may depend on strides.
        if part.is_opaque:
            inputs.update({x: emit.restride(inputs[x], get_value(x)) for x in moved})
        self._copies[node] = copy = emit.copy(node, inputs)
        if moved and not part.is_opaque:
            emit.evaluate(copy)
        return copy

    @staticmethod
    def _is_alike(new: fx.Node, old: fx.Node) -> bool:
        return have_same_strides(get_value(new), get_value(old))

    def _is_backward(self, group: int) -> bool:
        return self._is_joint and self._layout.json["groups"][group]["slots"][0]["tensor"] == "grad"

    def _emit_in_pass(self, is_backward: bool, target: Any, *args: Any) -> fx.Node:
        outer, self._emit.origin = self._emit.origin, None
        node = self._emit(target, *args)
        self._emit.origin = outer
        return _put_in_pass(node, is_backward)

    def _read_scales(self, group: int) -> fx.Node:
        count, is_late = len(self._layout.json["groups"][group]["slots"]), self._is_backward(group)
        arguments = self._ticket, group, is_late, count, self._emit.device
        return self._emit_in_pass(is_late, _ops.read_scales, *arguments)

    def _commit(self, updates: Sequence[Update], calibrates: bool) -> None:
        """The backward pass commits all state, so that a pass without one changes none."""
        if not self._is_joint and not calibrates:
            return
        observed = [[self._get_node(value) for value in update.observed] for update in updates]
        backward: set[fx.Node] = set()
        for node in self._emit.graph.nodes:
            is_late = is_tangent(node) or node.meta.get("partitioner_tag") == "must_be_in_backward"
            if is_late or not backward.isdisjoint(node.all_input_nodes):
                backward.add(node)
        for (scales, group), amaxes in zip(self._scales.items(), observed, strict=False):
            # A custom backward pass may have forward products of its own.
            is_late = self._is_backward(group) or not backward.isdisjoint(amaxes)
            is_late |= self._is_joint and not calibrates
            after = [self._values[scales]] if scales in self._values else []
            self._emit_in_pass(is_late, _ops.commit, self._ticket, group, is_late, amaxes, after)
