"""Runs small modules that stand alone, such as a weight's cast or an optimizer's update."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor.compile_fx import compile_fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fp8opt._compiler import compile_module
from fp8opt.torch import _target
from fp8opt.torch._mlir import Type
from fp8opt.torch._module import Module
from fp8opt.torch._update import build_function


def spell_op(result: str, name: str, operands: Any, type_: Type | str, more: str = "") -> str:
    """A StableHLO op. `operands` are pairs of a name and a type."""
    names, types = (", ".join(map(str, part)) for part in zip(*operands, strict=True))
    return f'{result} = "stablehlo.{name}"({names}) {{{more}}} : ({types}) -> {type_}'


@functools.cache
def load(text: str, device: torch.device, *, fuses: bool, **options: str) -> Callable[..., Any]:
    """With `fuses`, Inductor compiles the ops between the kernels, which takes seconds."""
    spelled = {name.replace("_", "-"): value for name, value in options.items()}
    compiled = compile_module(
        text, _target.add_options(spelled, device), as_op_list=True, may_be_wide=True
    )
    module, fake_mode = Module(compiled), FakeTensorMode(shape_env=ShapeEnv())
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False):
        graph = build_function(module.ops, module.arguments, module.results, fake_mode, device)
        inputs = [node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")]
        return compile_fx(graph, inputs) if fuses else graph.forward
