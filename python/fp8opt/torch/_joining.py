"""Joins frozen weights with their codes kept, as transformers does to the experts that it loads."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from fp8opt.torch._stored import Stored


def spread_rows(x: Stored) -> Stored:
    """The same values, with scales of its own for each row."""
    rows, cols = x.form.block or (0, 0)
    scale = x.scale if x.form.block else x.scale.view([1] * x.dim())
    scale = scale.repeat_interleave(rows or x.shape[-2], -2).narrow(-2, 0, x.shape[-2])
    return Stored(x.held, scale.contiguous(), x.form._replace(block=(1, cols)), x.dtype)


def _can_join(parts: Any) -> bool:
    return all(isinstance(x, Stored) and not x.views and x.form == parts[0].form for x in parts)


def _join(join: Any, parts: Sequence[Stored], axis: int) -> Stored:
    """Along the rows, or along an axis before them."""
    rows = (parts[0].form.block or (0,))[0]
    cuts_blocks = not rows or any(x.shape[-2] % rows for x in parts[:-1])
    if not parts[0].form.block or (
        join is torch.cat and axis == parts[0].dim() - 2 and cuts_blocks
    ):
        parts = list(map(spread_rows, parts))
    held, scale = (join([getattr(x, name) for x in parts], axis) for name in ("held", "scale"))
    return Stored(held, scale, parts[0].form, parts[0].dtype)


class KeepCodes(TorchFunctionMode):
    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.cat, torch.stack) and _can_join(args[0]):
            rank, axis = args[0][0].dim(), kwargs.get("dim", args[1] if args[1:] else 0)
            if (rank, axis) == (2, 0) or (func is torch.cat and (rank, axis) == (3, 1)):
                return _join(func, args[0], axis)
        return func(*args, **kwargs)
