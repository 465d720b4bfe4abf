"""Builds a graph whose nodes carry the fake values that Inductor's passes expect."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.symbolic_shapes import is_concrete_int, statically_known_true
from torch.utils import _pytree as pytree
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from fp8opt.torch._writer import get_value

aten = torch.ops.aten
# What says where a node came from: its pass, its checkpointed region and its source line.
_INHERITED = ("partitioner_tag", "recompute", "ac_graph_id", "stack_trace", "seq_nr", "custom")


class Emitter:
    def __init__(self, module: fx.GraphModule, fake_mode: Any, device: torch.device) -> None:
        self.graph, self.device = fx.Graph(), device
        self.origin: fx.Node | None = None
        self._module, self._fake_mode = module, fake_mode
        self._sizes: dict[Any, fx.Node] = {}
        self._axes: dict[Any, tuple[fx.Node, int]] = {}

    def __call__(self, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
        """Arguments may hold nodes and symbolic sizes."""
        args = pytree.tree_map_only(torch.SymInt, self.find_size, args)
        node = self.graph.call_function(target, args, kwargs)
        if self.origin:
            node.meta.update((k, v) for k, v in self.origin.meta.items() if k in _INHERITED)
        self.evaluate(node)
        return node

    def evaluate(self, node: Any) -> None:
        args, kwargs = fx.map_arg((node.args, node.kwargs), get_value)
        with self._fake_mode, enable_python_dispatcher():
            node.meta["val"] = node.target(*args, **kwargs)
        node.meta.pop("tensor_meta", None)
        self._note_sizes(node)

    def copy(self, node: fx.Node, inputs: dict[fx.Node, fx.Node]) -> fx.Node:
        copied = self.graph.node_copy(node, inputs.__getitem__)
        self._note_sizes(copied)
        return copied

    def constant(self, value: torch.Tensor) -> fx.Node:
        name = f"fp8_constant{len(self.graph.nodes)}"
        self._module.register_buffer(name, value.to(self.device))
        node = self.graph.get_attr(name)
        stored = getattr(self._module, name)
        node.meta["val"] = self._fake_mode.from_tensor(stored, static_shapes=True)
        return node

    def convert(self, x: fx.Node, dtype: torch.dtype) -> fx.Node:
        if get_value(x).dtype == dtype:
            return x
        return self(torch.ops.prims.convert_element_type.default, x, dtype)

    def bitcast(self, x: fx.Node, dtype: torch.dtype) -> fx.Node:
        return x if get_value(x).dtype == dtype else self(aten.view.dtype, x, dtype)

    def reshape(self, x: fx.Node, sizes: Sequence[Any]) -> fx.Node:
        if not torch._prims_common.is_contiguous_or_false(get_value(x)):
            x = self(aten.clone.default, x, memory_format=torch.contiguous_format)
        return self(aten.view.default, x, list(sizes))

    def restride(self, x: fx.Node, like: Any) -> fx.Node:
        """`x`, with its axes in memory as they are in the value `like`."""
        if not isinstance(like, torch.Tensor) or have_same_strides(get_value(x), like):
            return x
        order = torch._prims_common.compute_elementwise_output_logical_to_physical_perm(like)[0]
        x = self(aten.permute.default, x, order)
        x = self(aten.clone.default, x, memory_format=torch.contiguous_format)
        return self(aten.permute.default, x, [order.index(axis) for axis in range(len(order))])

    def _note_sizes(self, node: fx.Node) -> None:
        value = get_value(node)
        if isinstance(value, torch.SymInt):
            self._sizes.setdefault(value.node.expr, node)
        for axis, size in enumerate(value.shape if isinstance(value, torch.Tensor) else ()):
            if isinstance(size, torch.SymInt):
                self._axes.setdefault(size.node.expr, (node, axis))

    def find_size(self, size: torch.SymInt) -> fx.Node | int:
        """From the graph's symbols, so that no tensor has to exist just to be measured."""
        if is_concrete_int(size):
            return int(size)
        expression = size.node.expr
        for symbol in sorted(expression.free_symbols - self._sizes.keys(), key=str):
            if symbol not in self._axes:
                return self(aten.sym_size.int, *self._axes[expression])
            self(aten.sym_size.int, *self._axes[symbol])
        if expression not in self._sizes:
            tracer = _SizeTracer(self)
            symbols = {s: fx.Proxy(self._sizes[s], tracer) for s in expression.free_symbols}
            result: Any = sympy_interp(PythonReferenceAnalysis, symbols, expression)
            self._sizes[expression] = result.node
        return self._sizes[expression]


class _SizeTracer(fx.proxy.GraphAppendingTracer):
    def __init__(self, emit: Emitter) -> None:
        super().__init__(emit.graph)
        self._emit = emit

    def create_node(self, kind: str, target: Any, args: Any, *rest: Any, **options: Any) -> fx.Node:
        return self._emit(target, *args)


def have_same_strides(a: Any, b: Any) -> bool:
    if not isinstance(a, torch.Tensor):
        return True
    return all(
        statically_known_true(size <= 1) or statically_known_true(first == second)
        for size, first, second in zip(a.shape, a.stride(), b.stride(), strict=True)
    )
