"""The step that fp8opt/_race.py times, in PyTorch."""

import contextlib
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from fp8opt.torch._backend import compile_graph
from fp8opt.torch._state import report


class Layer(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        wide = x.float()
        normal = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)
        h = normal.to(x.dtype) * self.gain
        return x + self.down(nn.functional.silu(self.gate(h)) * self.up(h))


def _find_drift(results: Sequence[torch.Tensor], wanted: Sequence[torch.Tensor]) -> float:
    pairs = [(a.float(), b.float()) for a, b in zip(results, wanted, strict=True)]
    return float(torch.stack([(a - b).norm() / b.norm() for a, b in pairs]).max())


class Front:
    def __init__(self, tokens: int, width: int, hidden: int) -> None:
        torch.manual_seed(0)
        with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
            self._layer = Layer(width, hidden).bfloat16()
            self._x, self._dy = (torch.randn(tokens, width).bfloat16() for _ in range(2))
        self._x.requires_grad_()

    def _step(self, layer: Any) -> list[torch.Tensor]:
        y = layer(self._x)
        return [y.detach(), *torch.autograd.grad(y, [self._x, *layer.parameters()], self._dy)]

    def prepare(self, contenders: Sequence[Any]) -> None:
        torch._dynamo.config.recompile_limit += len(contenders)
        self._layers = [
            torch.compile(copy.deepcopy(self._layer), backend=compile_graph, options=dict(options))
            for options in contenders
        ]
        self._wide = [self._layer, torch.compile(self._layer)]
        for layer in *self._wide, *self._layers:
            # The next call meets the same error, and reports it.
            with contextlib.suppress(Exception):
                self._step(layer)

    def make_wide(self) -> list[Callable[[], Any]]:
        return [functools.partial(self._step, layer) for layer in self._wide]

    def make(self, index: int) -> tuple[Callable[[], Any], Callable[[], dict[str, Any]]]:
        layer: Any = self._layers[index]
        return functools.partial(self._step, layer), functools.partial(report, layer)

    def wait(self, results: Any) -> None:
        if self._x.is_cuda:
            torch.cuda.synchronize()

    def find_drift(self, results: Any, wanted: Any) -> float:
        return _find_drift(results, wanted)
