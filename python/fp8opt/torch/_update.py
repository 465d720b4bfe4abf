"""The update of scaling state, as a small graph of its own.

One op runs it on the state of that moment, so that no update is lost to another one in flight.
"""

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from fp8opt.torch import _launch
from fp8opt.torch._emitter import Emitter
from fp8opt.torch._mlir import get_storage
from fp8opt.torch._module import Module, Op, Value
from fp8opt.torch._translate import Operand, materialize, translate


class Update(NamedTuple):
    # From a group's three arrays and then `observed`, to the three new arrays.
    module: fx.GraphModule
    # What it takes from the model's graph: the amaxes.
    observed: list[Value]


def emit_launch(emit: Emitter, op: Op, operands: Iterable[fx.Node]) -> list[fx.Node]:
    """Takes no more of `operands` than the kernel has inputs."""
    name, image = _launch.add_kernel(op.attributes["backend_config"]["image"])
    launch = emit(_launch.launch, list(itertools.islice(operands, image["inputs"])), name)
    return [emit(operator.getitem, launch, i) for i in range(len(op.results))]


def find_updates(module: Module, count: int, fake_mode: Any, device: torch.device) -> list[Update]:
    """For each of the `count` groups whose state ends the module's arguments and results."""
    state, results = module.arguments[-3 * count :], module.results[-3 * count :]
    needed = find_sources(module.ops, module.results[: -3 * count])
    # The update computes what is `late`. What is `fixed` follows from state and constants alone,
    # and is computed again even if the model uses it too.
    late, fixed = set(state), set(state)
    for op in module.ops:
        if "torch.part" not in op.attributes and fixed.issuperset(op.operands):
            fixed.update(op.results)
        is_ours = needed.isdisjoint(op.results) or fixed.issuperset(op.results)
        if is_ours and not late.isdisjoint(op.operands):
            late.update(op.results)
    late |= fixed
    ops = [op for op in module.ops if not late.isdisjoint(op.results)]
    return [
        _build(ops, state[start : start + 3], results[start : start + 3], fake_mode, device)
        for start in range(0, 3 * count, 3)
    ]


def find_sources(ops: Sequence[Op], results: Iterable[Value]) -> set[Value]:
    found = set(results)
    for op in reversed(ops):
        if not found.isdisjoint(op.results):
            found.update(op.operands)
    return found


def _build(
    ops: Sequence[Op], state: list[Value], results: list[Value], fake_mode: Any, device: Any
) -> Update:
    sources = find_sources(ops, results)
    ops = [op for op in ops if not sources.isdisjoint(op.results)]
    known = {*state, *(result for op in ops for result in op.results)}
    observed = list(dict.fromkeys(x for op in ops for x in op.operands if x not in known))
    return Update(build_function(ops, [*state, *observed], results, fake_mode, device), observed)


def build_function(
    ops: Sequence[Op], arguments: list[Value], results: list[Value], fake_mode: Any, device: Any
) -> fx.GraphModule:
    root: Any = torch.nn.Module()
    emit = Emitter(root, fake_mode, device)
    values: dict[Value, Operand] = {}
    for index, value in enumerate(arguments):
        values[value] = node = emit.graph.placeholder(f"x{index}")
        shape: Any = value.type.shape
        with fake_mode:
            dtype = get_storage(value.type.element)
            node.meta["val"] = torch.empty(shape, dtype=dtype, device=device)

    def get_node(value: Value) -> fx.Node:
        return materialize(emit, values[value], value.type)

    for op in ops:
        made: Sequence[Operand]
        if op.name == "custom_call":
            made = emit_launch(emit, op, map(get_node, op.operands))
        elif op.name == "optimization_barrier":
            made = [values[value] for value in op.operands]
        else:
            made = [translate(emit, op, [values[value] for value in op.operands])]
        values.update(zip(op.results, made, strict=True))
    emit.graph.output(list(map(get_node, results)))
    return fx.GraphModule(root, emit.graph)
