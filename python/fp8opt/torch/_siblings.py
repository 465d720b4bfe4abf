"""Frozen weights that share a product lie one after another in memory, so joining them is free."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._inductor import lowering

from fp8opt.torch._launch import LIBRARY
from fp8opt.torch._module import Module, Op

LIBRARY.define("join(Tensor[] parts) -> Tensor")
LIBRARY.impl("join", torch.cat, "CompositeExplicitAutograd")
torch.library.register_fake("fp8opt::join", lambda parts: torch.cat(parts), lib=LIBRARY)
join = torch.ops.fp8opt.join.default


def _view_all(parts: Sequence[Any]) -> Any:
    """Right only for inputs that `lay_out` has seen."""
    rows, cols = sum(part.get_size()[0] for part in parts), parts[0].get_size()[1]
    return lowering.as_strided(parts[0], [rows, cols], [cols, 1])


lowering.register_lowering(join, type_promotion_kind=None)(_view_all)


def is_join(op: Op) -> bool:
    """fp8-opt concatenates no other matrices that are arguments."""
    is_given = all(each.op is None and len(each.type.shape) == 2 for each in op.operands)
    return op.name == "concatenate" and is_given


def find_groups(module: Module, count: int) -> list[list[int]]:
    """The positions of the weights that fp8-opt has joined, among the first `count` arguments."""
    positions = {value: i for i, value in enumerate(module.arguments[:count])}
    joins = (op.operands for op in module.ops if is_join(op))
    return [[positions[x] for x in parts] for parts in joins if parts[0] in positions]


def _are_adjacent(parts: Sequence[torch.Tensor]) -> bool:
    end = parts[0].data_ptr()
    for part in parts:
        if part.data_ptr() != end:
            return False
        end += part.nbytes
    storage = parts[0].untyped_storage()
    return end <= storage.data_ptr() + storage.nbytes()


def lay_out(weights: Sequence[Any]) -> None:
    for name in "held", "scale":
        parts = [getattr(weight, name) for weight in weights]
        if not _are_adjacent(parts):
            with torch.inference_mode(False):
                moved = torch.cat(parts).split([len(part) for part in parts])
                for weight, part in zip(weights, moved, strict=True):
                    # Dynamo traces a view through its base.
                    setattr(weight, name, part.new_empty(0).set_(part))
