"""Describes one of Inductor's graphs to fp8-opt, in StableHLO.

Products, and the views and arithmetic around them, become the ops that say what they compute.
Any other node becomes an opaque call, so no graph is ever refused for an op that it holds.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

from fp8opt.torch import _attention, _masks
from fp8opt.torch._forms import E8M0, dequantize, spell_block
from fp8opt.torch._mlir import Type, quote
from fp8opt.torch._names import Names
from fp8opt.torch._rules import (
    describe_arithmetic,
    describe_closed_product,
    get_packet,
    is_grouped_product,
)
from fp8opt.torch._writer import Term, Writer, fix, get_type, get_value, is_tangent

# fp8-opt takes whatever follows from an integer argument for an activation.
_DATA = Term("%data", Type((1,), "i32"))


class Description:
    """The module for a graph whose placeholders `weights` are parameters, and `scales` those of
    the parameters that are held narrow."""

    def __init__(
        self,
        graph: fx.Graph,
        weights: Sequence[fx.Node],
        scales: Sequence[fx.Node],
        device: torch.device,
        has_fp8_attention: bool,
    ) -> None:
        self._has_fp8_attention = has_fp8_attention
        self.graph, self.weights, self.scales = graph, weights, scales
        self.arguments = [*weights, *scales]
        # By the name of their ops' location.
        self.nodes: dict[str, fx.Node] = {}
        self.outputs = graph.output_node().all_input_nodes
        self._writer = writer = Writer(device)
        self.parts = writer.parts
        self._forward: Term | None = None
        for index, argument in enumerate(self.arguments):
            writer.terms[argument] = Term(f"%weight{index}", _find_type(argument))
        for index, node in enumerate(graph.nodes):
            if node.op != "output" and node not in writer.terms and not is_tangent(node):
                is_backward = node.meta.get("partitioner_tag") == "is_backward"
                name = f"fp8.{'backward' if is_backward else 'forward'}/node {index}"
                self.nodes[name], writer.location = node, quote(name)
                self._write_tangents(node)
                self._write_node(node)
        self._write_tangents(graph.output_node())

    def spell(self, names: Names, is_training: bool, may_join: bool) -> str:
        terms = self._writer.terms
        arguments, results = ([terms[x] for x in xs] for xs in (self.arguments, self.outputs))
        marks = ["fp8.training"] * is_training + ["fp8.joins_arguments"] * may_join
        return _spell_module(self._writer, names, arguments, results, marks)

    def _write_tangents(self, user: fx.Node) -> None:
        """They follow from the forward pass, so that no kernel can serve both passes."""
        writer = self._writer
        for node in user.all_input_nodes:
            if node in writer.terms:
                continue
            writer.node = node
            if not self._forward:
                ready = [writer.use(output) for output in self.outputs if output in writer.terms]
                self._forward = writer.write_opaque([_DATA, *ready], _DATA.type)
            self._finish(node, writer.write_opaque([self._forward], get_type(get_value(node))))

    def _write_node(self, node: fx.Node) -> None:
        writer, value = self._writer, get_value(node)
        writer.node = node
        if node.target is operator.getitem and isinstance(
            elements := writer.terms[node.all_input_nodes[0]], Mapping
        ):
            writer.terms[node] = elements[node.args[1]]
        elif source := _find_untransposed(node):
            writer.terms[node] = writer.terms[source]
        elif node.op != "call_function":
            operands = [_DATA] if isinstance(value, torch.Tensor) else []
            self._finish(node, writer.write_opaque(operands, get_type(value)))
        elif node.target is dequantize:
            operands = [writer.use(operand) for operand in node.args[:2]]
            block = filter(None, [spell_block(node.args[3])])
            self._finish(node, writer.write("dequantize", operands, get_type(value), *block))
        elif (described := self._apply_rules(node)) is not None:
            self._finish(node, described)
        else:
            operands = [writer.use(operand) for operand in node.all_input_nodes]
            attributes = ["has_side_effect = true"] if node.is_impure(impure_random=True) else []
            if isinstance(node.target, torch._ops.OpOverload):
                attributes.append(f"fp8.op = {quote(str(node.target))}")
            if is_grouped_product(node):
                attributes.append("torch.grouped")
            if product := describe_closed_product(node):
                attributes.append(f"fp8.product = {quote(product)}")
            self._finish(node, writer.write_opaque(operands, get_type(value), *attributes))

    def _apply_rules(self, node: fx.Node) -> Any:
        if rule := _attention.RULES.get(get_packet(node)):
            return rule(self._writer, node)
        described = describe_arithmetic(self._writer, node)
        if described is None and self._has_fp8_attention:
            return _masks.describe(self._writer, node)
        return described

    def _finish(self, node: fx.Node, result: Any) -> None:
        self._writer.terms[node] = result
        for element, term in result.items() if isinstance(result, Mapping) else [(None, result)]:
            part = self.parts[term.source]
            part.is_last, part.element = True, element


def _find_type(argument: fx.Node) -> Type:
    """Graphs hold codes and their 8-bit scales as bytes."""
    value = get_value(argument)
    if value.dtype != torch.uint8:
        return get_type(value)
    pending = [argument]
    for node in pending:
        for user in node.users:
            if user.target is dequantize:
                return Type(fix(value.shape), str(user.args[2]) if node is user.args[0] else E8M0)
            pending += [user] if getattr(user.target, "is_view", False) else []
    return get_type(value)


def spell_products(names: Names, shapes: Sequence[Sequence[int]], is_training: bool) -> str:
    """A module with one product for each weight, to learn what options say of those."""
    writer = Writer(torch.device("cpu"))
    writer.node, writer.location = fx.Graph().placeholder("none"), "unknown"
    axes = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]"
    numbers = f"dot_dimension_numbers = #stablehlo.dot<{axes}>"
    weights, results = [], []
    for index, (*_, n, k) in enumerate(shapes):
        weights.append(Term(f"%weight{index}", Type((n, k), "bf16")))
        operands = [writer.write_opaque([_DATA], Type((None, k), "bf16")), weights[-1]]
        results.append(writer.write("dot_general", operands, Type((None, n), "bf16"), numbers))
    return _spell_module(writer, names, weights, results, ["fp8.training"] * is_training)


def _spell_module(
    writer: Writer,
    names: Names,
    weights: Sequence[Term],
    results: Sequence[Term],
    marks: Sequence[str],
) -> str:
    arguments = [
        f"{weight.name}: {weight.type} loc({quote(_spell_path(name))})"
        for weight, name in zip(weights, names.own, strict=False)
    ]
    for scale in weights[len(names.own) :]:
        arguments.append(f'{scale.name}: {scale.type} {{fp8.weight_scale}} loc("scale")')
    arguments.append(f'{_DATA.name}: {_DATA.type} loc("inputs")')
    attributes = list(marks)
    if names.others:
        sites = (quote(name.replace(".", "/")) for name in names.others)
        attributes.append(f"fp8.other_weights = [{', '.join(sites)}]")
    by_path = {name.replace(".", "/"): forms for name, forms in names.spellings.items() if name}
    lists = (f"{quote(path)} = [{', '.join(map(quote, x))}]" for path, x in by_path.items())
    attributes.append(f"fp8.weight_names = {{{', '.join(lists)}}}")
    types = ", ".join(str(term.type) for term in results)
    return "\n".join(
        [
            f"module attributes {{{', '.join(attributes)}}} {{",
            f"func.func @main({', '.join(arguments)}) -> ({types}) {{",
            *writer.lines,
            f'"func.return"({", ".join(term.name for term in results)}) : ({types}) -> ()',
            "}}",
        ]
    )


def _spell_path(name: str) -> str:
    """As one key, so that fp8-opt takes no part of a name for an index, or for Flax's `.value`."""
    path = name.replace(".", "/")
    return f'params["{path}"]' if "']" in path else f"params['{path}']"


def _find_untransposed(node: fx.Node) -> fx.Node | None:
    """Autograd transposes a linear layer's gradient twice. fp8-opt would spare just the first."""
    permute = torch.ops.aten.permute.default
    if node.target is not permute or (inner := node.all_input_nodes[0]).target is not permute:
        return None
    first: Any = inner.args[1]
    second: Any = node.args[1]
    is_identity = all(first[axis] % len(first) == place for place, axis in enumerate(second))
    return inner.all_input_nodes[0] if is_identity else None
