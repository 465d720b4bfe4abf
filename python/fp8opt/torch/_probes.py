"""Runs one product of one layer in the compiler's kernels, under any of a search's roundings."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.nn import functional

from fp8opt._compiler import compile_module
from fp8opt._search import probe
from fp8opt.torch import _target
from fp8opt.torch._module import Module
from fp8opt.torch._update import build_function, find_sources
from fp8opt.torch._writer import get_type


class Probes:
    def __init__(self, roundings: Sequence[str], is_training: bool) -> None:
        self._roundings = roundings
        self._roles = list(probe.ROLES) if is_training else ["fprop"]
        self._modules: dict[Any, Module] = {}
        self._functions: dict[Any, Callable[..., Any]] = {}
        self._fake_mode = FakeTensorMode(shape_env=ShapeEnv())

    def bind(self, x: Tensor, weight: Tensor, grad: Tensor | None) -> Callable[[int, str], Tensor]:
        """A function from a rounding and a role to that product's result, in f32."""
        rows, padded = x.shape[1], probe.round_up(x.shape[1])
        sizes = len(x), padded, *weight.shape[1:]
        x, grad = (
            functional.pad(each, (0, 0, 0, padded - rows)).contiguous()
            for each in (x, x[..., :0] if grad is None else grad)
        )
        operands = x, weight.contiguous(), grad

        def multiply(rounding: int, role: str) -> Tensor:
            place = rounding * len(self._roles) + self._roles.index(role)
            [result] = self._load((sizes, get_type(x).element, x.device), place)(*operands)
            return result if role == "wgrad" else result[:, :rows]

        return multiply

    def _load(self, key: tuple[Sequence[int], str, torch.device], place: int) -> Callable[..., Any]:
        sizes, element, device = key
        if key not in self._modules:
            text, options = probe.spell_probe(self._roundings, self._roles, sizes, element)
            compiled = compile_module(text, _target.add_options(options, device), as_op_list=True)
            self._modules[key] = Module(compiled)
        if (key, place) not in self._functions:
            module = self._modules[key]
            results = [module.results[place]]
            needed = find_sources(module.ops, results)
            ops = [op for op in module.ops if not needed.isdisjoint(op.results)]
            graph = build_function(ops, module.arguments, results, self._fake_mode, device)
            self._functions[key, place] = graph.forward
        return self._functions[key, place]
