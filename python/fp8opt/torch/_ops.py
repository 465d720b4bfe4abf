"""The custom ops that a rewritten graph calls: kernel launches, and access to scaling state.

Their arguments hold nothing of this process, so Inductor can cache the graphs.
"""

import functools
import hashlib
import json
import threading
from collections.abc import Sequence
from typing import Any

import torch

from fp8opt._runtime import Kernel, find_output_shapes
from fp8opt.torch._binding import Ticket
from fp8opt.torch._mlir import get_storage

_LIBRARY = torch.library.Library("fp8opt", "DEF")
_IMAGES: dict[str, dict[str, Any]] = {}
_THREAD = threading.local()


def _define(schema: str, run: Any, fake: Any, *tags: torch.Tag) -> Any:
    name = _LIBRARY.define(schema, tags=tags)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"fp8opt::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.fp8opt, name).default


def add_kernel(text: str) -> tuple[str, dict[str, Any]]:
    """Returns the name that `launch` knows it by, and its image."""
    name = hashlib.sha256(text.encode()).hexdigest()[:32]
    return name, _IMAGES.setdefault(name, json.loads(text))


@functools.cache
def _load(name: str) -> Kernel:
    """At the first launch, since a graph may be compiled where there is no driver."""
    return Kernel(json.dumps(_IMAGES[name]))


def _describe_outputs(name: str, shapes: Sequence[Sequence[Any]]) -> list[tuple[Any, torch.dtype]]:
    image = _IMAGES[name]
    types = [get_storage(buffer["type"]) for buffer in image["buffers"][len(shapes) :]]
    return list(zip(find_output_shapes(image, shapes), types, strict=True))


_describe_known_outputs = functools.lru_cache(4096)(_describe_outputs)


def _allocate(inputs: Sequence[torch.Tensor], name: str) -> list[torch.Tensor]:
    outputs = _describe_outputs(name, [x.shape for x in inputs])
    return [inputs[0].new_empty(shape, dtype=dtype) for shape, dtype in outputs]


def _launch(inputs: Sequence[torch.Tensor], name: str) -> list[torch.Tensor]:
    kernel, device = _load(name), inputs[0].device
    described = _describe_known_outputs(name, tuple(x.shape for x in inputs))
    outputs = [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in described]
    inputs = [x.contiguous() for x in inputs]
    stream = None
    if kernel.image["target"] != "cpu":
        alignment = kernel.image["launch"]["alignment"]
        inputs = [x.clone() if x.dim() > 1 and x.data_ptr() % alignment else x for x in inputs]
        stream = _enter_stream(device)
    kernel.launch_at([(x.data_ptr(), x.shape) for x in (*inputs, *outputs)], stream)
    return outputs


def _enter_stream(device: torch.device) -> int:
    # Inductor has chosen the device, but a thread of autograd's may have no context yet.
    if not getattr(_THREAD, "has_context", False):
        torch.cuda.set_device(device)
        _THREAD.has_context = True
    return torch.cuda.current_stream(device).cuda_stream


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


launch = _define(
    "launch(Tensor[] inputs, str kernel) -> Tensor[]",
    _launch,
    _allocate,
    torch.Tag.needs_contiguous_strides,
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
