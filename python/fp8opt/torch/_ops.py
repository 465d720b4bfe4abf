"""The custom ops that a rewritten graph calls: kernel launches, and access to scaling state.

Their arguments hold nothing of this process, so Inductor can cache the graphs.
"""

import functools
import hashlib
import threading
from collections.abc import Sequence
from typing import Any

import torch

from fp8opt._runtime import Kernel
from fp8opt.torch import _binding
from fp8opt.torch._mlir import get_storage

_LIBRARY = torch.library.Library("fp8opt", "DEF")
_KERNELS: dict[str, Kernel] = {}
_THREAD = threading.local()


def _define(schema: str, run: Any, fake: Any, *tags: torch.Tag) -> Any:
    name = _LIBRARY.define(schema, tags=tags)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"fp8opt::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.fp8opt, name).default


def load_kernel(image: str) -> tuple[str, Kernel]:
    """Also returns the name that `launch` knows it by."""
    name = hashlib.sha256(image.encode()).hexdigest()[:32]
    if name not in _KERNELS:
        _KERNELS[name] = Kernel(image)
    return name, _KERNELS[name]


def _describe_outputs(name: str, shapes: Sequence[Sequence[Any]]) -> list[tuple[Any, torch.dtype]]:
    kernel = _KERNELS[name]
    types = [get_storage(buffer["type"]) for buffer in kernel.image["buffers"][len(shapes) :]]
    return list(zip(kernel.find_output_shapes(shapes), types, strict=True))


_describe_known_outputs = functools.lru_cache(4096)(_describe_outputs)


def _allocate(inputs: Sequence[torch.Tensor], name: str) -> list[torch.Tensor]:
    outputs = _describe_outputs(name, [x.shape for x in inputs])
    return [inputs[0].new_empty(shape, dtype=dtype) for shape, dtype in outputs]


def _launch(inputs: Sequence[torch.Tensor], name: str) -> list[torch.Tensor]:
    kernel, device = _KERNELS[name], inputs[0].device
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


def _make_ticket(_anchor: torch.Tensor) -> torch.Tensor:
    return torch.tensor([_binding.get_running().number], device="cpu")


def _read(ticket: torch.Tensor, group: int, index: int, *_: Any) -> torch.Tensor:
    # Inductor writes over the results of ops.
    return _binding.find(int(ticket)).read(group, index).clone()


def _read_fake(_: Any, group: int, index: int, shape: list[int], device: Any) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.int32 if index == 2 else torch.float32, device=device)


def _write(ticket: torch.Tensor, group: int, arrays: Sequence[torch.Tensor]) -> None:
    _binding.find(int(ticket)).write(group, [array.clone() for array in arrays])


def _record_stats(ticket: torch.Tensor, figures: torch.Tensor) -> None:
    _binding.find(int(ticket)).record_stats(figures.clone())


launch = _define(
    "launch(Tensor[] inputs, str kernel) -> Tensor[]",
    _launch,
    _allocate,
    torch.Tag.needs_contiguous_strides,
)
# A ticket says whose state a call uses, since blocks share a graph. The backward pass gets it as
# one of the saved tensors.
get_ticket = _define(
    "get_ticket(Tensor anchor) -> Tensor",
    _make_ticket,
    lambda _: torch.empty(1, dtype=torch.int64, device="cpu"),
    torch.Tag.cudagraph_unsafe,
)
read_state = _define(
    "read_state(Tensor ticket, int group, int index, int[] shape, Device device) -> Tensor",
    _read,
    _read_fake,
    torch.Tag.cudagraph_unsafe,
)
write_state = _define(
    "write_state(Tensor ticket, int group, Tensor[] arrays) -> ()",
    _write,
    lambda *_: None,
    torch.Tag.cudagraph_unsafe,
)
record_stats = _define(
    "record_stats(Tensor ticket, Tensor figures) -> ()",
    _record_stats,
    lambda *_: None,
    torch.Tag.cudagraph_unsafe,
)
torch.fx.node.has_side_effect(write_state)
torch.fx.node.has_side_effect(record_stats)
