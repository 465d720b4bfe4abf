"""The custom ops that a rewritten graph calls for what is kept between its calls.

Their arguments hold nothing of this process, so Inductor can cache the graphs.
"""

import json
from collections.abc import Sequence
from typing import Any

import torch

from fp8opt.torch._binding import Ticket
from fp8opt.torch._launch import LIBRARY
from fp8opt.torch._mlir import get_storage


def _define(schema: str, run: Any, fake: Any, *tags: torch.Tag) -> Any:
    name = LIBRARY.define(schema, tags=tags)
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"fp8opt::{name}", fake, lib=LIBRARY)
    return getattr(torch.ops.fp8opt, name).default


def _read_scales(ticket: torch.Tensor, group: int, is_backward: bool, *_: Any) -> torch.Tensor:
    found = Ticket.find(ticket)
    if found.scales and not is_backward:
        # Inductor writes over the results of ops.
        return found.scales[group].clone()
    return found.binding.read_scales(group)


def _read_fake(_: Any, group: int, is_backward: bool, count: int, device: Any) -> torch.Tensor:
    return torch.empty(count, dtype=torch.float32, device=device)


def _commit(ticket: torch.Tensor, group: int, is_backward: bool, observed: Any, _: Any) -> None:
    found = Ticket.find(ticket)
    if is_backward or not found.scales:
        found.binding.commit(group, is_backward, observed)


def _record_stats(ticket: torch.Tensor, figures: torch.Tensor) -> None:
    Ticket.find(ticket).binding.record_stats(figures.clone())


def _reuse_casts(ticket: torch.Tensor, inputs: Sequence[torch.Tensor], _: str) -> Any:
    return Ticket.find(ticket).binding.casts.get(inputs)


def _reuse_fake(_: Any, inputs: Sequence[torch.Tensor], types: str) -> list[torch.Tensor]:
    return [inputs[0].new_empty(shape, dtype=get_storage(x)) for shape, x in json.loads(types)]


reuse_casts = _define(
    "reuse_casts(Tensor ticket, Tensor[] inputs, str types) -> Tensor[]",
    _reuse_casts,
    _reuse_fake,
    torch.Tag.cudagraph_unsafe,
)
# These two only queue work at fixed addresses, so a CUDA graph can hold them.
read_scales = _define(
    "read_scales(Tensor ticket, int group, bool is_backward, int count, Device device) -> Tensor",
    _read_scales,
    _read_fake,
)
# It must come `after` the reading of the scales that it changes.
commit = _define(
    "commit(Tensor ticket, int group, bool is_backward, Tensor[] observed, Tensor[] after) -> ()",
    _commit,
    lambda *_: None,
    torch.Tag.needs_contiguous_strides,
)
record_stats = _define(
    "record_stats(Tensor ticket, Tensor figures) -> ()",
    _record_stats,
    lambda *_: None,
    torch.Tag.cudagraph_unsafe,
)
# The partitioner honours the pass that an op is put in only if nothing could remove the op.
torch.fx.node.has_side_effect(read_scales)
torch.fx.node.has_side_effect(commit)
torch.fx.node.has_side_effect(record_stats)
