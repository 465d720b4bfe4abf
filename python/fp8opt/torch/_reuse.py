"""`reuse-weights`: keeps the casts of a graph's weights until one of those changes."""

import functools
import json
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from fp8opt.torch._cells import Cell, get_record
from fp8opt.torch._module import Module
from fp8opt.torch._update import build_function

# Inductor would write over the casts, which it takes for its own.
PATCHES = {"allow_buffer_reuse": False, "inplace_buffers": False}
_STEPS = [0]


class Packing(NamedTuple):
    """How fp8-opt has changed a module's arguments."""

    # The positions of the weights that it no longer takes, and the number of arrays in their place.
    dropped: Sequence[int] = ()
    arrays: int = 0
    # The positions, among the original arguments and the state, of what `function` takes.
    inputs: Sequence[int] = ()
    function: Any = None

    @staticmethod
    def read(module: Module, scales: range, fake_mode: Any, device: torch.device) -> "Packing":
        """`scales` are the positions of the weights' scales. The data and the state follow."""
        if "fp8.packing" not in module.attributes:
            return Packing()
        packing, pack = json.loads(module.attributes["fp8.packing"]), module.read("pack")
        positions = [*sorted(set(packing["packed"])), *scales]
        positions += range(scales.stop + 1, scales.stop + 1 + len(pack.arguments) - len(positions))
        read = {*pack.results, *(operand for op in pack.ops for operand in op.operands)}
        used = {i: x for i, x in zip(positions, pack.arguments, strict=True) if x in read}
        graph = build_function(pack.ops, list(used.values()), pack.results, fake_mode, device)
        return Packing(packing["dropped"], len(pack.results), list(used), graph.forward)


@functools.cache
def _count_steps() -> None:
    """A fused optimizer, or one that goes through `.data`, leaves a weight's version alone."""

    def count(*_: Any) -> None:
        _STEPS[0] += 1

    register_optimizer_step_post_hook(count)


def _get_owner(parameter: Any) -> Any:
    managed = get_record(parameter).managed()
    return managed.sharded_param if managed else parameter


def _describe(x: torch.Tensor) -> tuple[int, ...]:
    address = x.data_ptr() if type(x) is torch.nn.Parameter else x._cdata
    return address, 0 if x.is_inference() else x._version


class Casts:
    def __init__(self, pack: Callable[..., Any], parameters: Sequence[torch.Tensor]) -> None:
        _count_steps()
        self._pack, self._parameters = pack, list(map(weakref.ref, parameters))
        self._key: Any = None
        self._arrays: list[torch.Tensor] | None = None

    def start_call(self) -> None:
        owners = [_get_owner(reference()) for reference in self._parameters]
        key = _STEPS[0], Cell.changes, list(map(_describe, owners))
        is_first_batch = any(each.requires_grad and each.grad is None for each in owners)
        if key != self._key or (is_first_batch and torch.is_grad_enabled()):
            self._key, self._arrays = key, None

    def get(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        if (arrays := self._arrays) is None:
            arrays, seen = [], {x.untyped_storage().data_ptr() for x in inputs}
            with torch.inference_mode(False), torch.no_grad():
                # The results of an op must not share memory.
                for x in self._pack(*inputs):
                    address = x.untyped_storage().data_ptr()
                    arrays.append(x.clone().contiguous() if address in seen else x.contiguous())
                    seen.add(address)
            self._arrays = arrays
        # Autograd puts its own marks on what a graph saves.
        return [x.detach() for x in arrays]
