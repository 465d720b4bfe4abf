"""The op that launches kernels. libfp8rt implements it, so a launch runs no Python."""

import ctypes
import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import torch

from fp8opt import _runtime
from fp8opt.torch._mlir import get_storage

LIBRARY = torch.library.Library("fp8opt", "DEF")
_IMAGES: dict[str, dict[str, Any]] = {}


def find_function(name: str) -> int | None:
    """PyTorch's extension depends on all of its libraries, so it reaches their symbols."""
    function = getattr(ctypes.CDLL(torch._C.__file__), name, None)
    return function and ctypes.cast(function, ctypes.c_void_p).value


_FIND = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(lambda x: find_function(x.decode()))
_ENTER = ctypes.CFUNCTYPE(None, ctypes.c_int32)(lambda index: torch.cuda.set_device(index))


@functools.cache
def _register() -> None:
    _runtime.call("fp8TorchRegister", _FIND, _ENTER)


def add_kernel(text: str) -> tuple[str, dict[str, Any]]:
    """Returns the name that `launch` knows it by, and its image.

    The name holds nothing of this process, so Inductor can cache the graphs.
    """
    name = hashlib.sha256(text.encode()).hexdigest()[:32]
    if name not in _IMAGES:
        _register()
        _runtime.call("fp8TorchAddKernel", name.encode(), *_runtime.with_size(text))
        _IMAGES[name] = json.loads(text)
    return name, _IMAGES[name]


def _allocate(inputs: Sequence[torch.Tensor], name: str) -> list[torch.Tensor]:
    image = _IMAGES[name]
    shapes = _runtime.find_output_shapes(image, [x.shape for x in inputs])
    types = [get_storage(buffer["type"]) for buffer in image["buffers"][len(inputs) :]]
    return [inputs[0].new_empty(s, dtype=t) for s, t in zip(shapes, types, strict=True)]


LIBRARY.define(
    "launch(Tensor[] inputs, str kernel) -> Tensor[]", tags=[torch.Tag.needs_contiguous_strides]
)
torch.library.register_fake("fp8opt::launch", _allocate, lib=LIBRARY)
launch = torch.ops.fp8opt.launch.default
