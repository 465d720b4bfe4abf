"""Binds libfp8rt's kernel API. Imports no JAX until it must."""

import ctypes
import functools
import json
import os
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from fp8opt import _home
from fp8opt._errors import Error

PathLike = str | os.PathLike[str]

_DTYPES = {
    "f32": np.float32,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "i32": np.int32,
    "i8": np.int8,
    # MLIR's f8E5M2 is float8_e5m2, and so on.
    **{f"f8{n[7:].upper()}": getattr(ml_dtypes, n) for n in dir(ml_dtypes) if "float8_" in n},
}


def compiler_path() -> Path:
    return _home.find("bin/fp8-opt")


def library_path() -> Path:
    return _home.find("lib/libfp8rt.so")


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library_path()))
    loaded.fp8StatusGetMessage.restype = ctypes.c_char_p
    return loaded


def call(name: str, *arguments: Any) -> None:
    """Calls a C function that returns a status. Pointers and sizes must be ctypes values."""
    function = getattr(library(), name)
    function.restype = ctypes.c_void_p
    status = ctypes.c_void_p(function(*arguments))
    if status:
        message = library().fp8StatusGetMessage(status).decode(errors="replace")
        library().fp8StatusDestroy(status)
        raise Error(message)


def call_for_text(name: str, *arguments: Any) -> str:
    """Calls a C function whose last parameter is `outText`."""
    text = ctypes.c_char_p()
    call(name, *arguments, ctypes.byref(text))
    copy = text.value or b""
    library().fp8TextDestroy(text)
    return copy.decode()


def with_size(text: str | bytes) -> tuple[bytes, ctypes.c_size_t]:
    """The two arguments by which a C function takes text."""
    data = text.encode() if isinstance(text, str) else text
    return data, ctypes.c_size_t(len(data))


def encode_path(path: PathLike) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("a path cannot hold a NUL byte")
    return encoded


class Buffer(ctypes.Structure):
    """Fp8Buffer."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_size_t),
    )


def _find_length(sizes: Any, size: int, block: int, unit: int = 0, groups: int = 0) -> Any:
    if unit:
        return unit * ((sizes[size] // block if block else 0) + sizes[groups] + 1)
    return (sizes[size] + block - 1) // block if block else 1


def find_shape(buffer: Mapping[str, Any], sizes: Any) -> list[Any]:
    """Of one of an image's buffers, from the value of each of its sizes."""
    shape = [_find_length(sizes, *axis) for axis in buffer["shape"]]
    if parts := buffer.get("parts"):
        shape[parts[0]] *= parts[1]
    if pad := buffer.get("pad"):
        shape[-1] = (shape[-1] + pad - 1) // pad * pad
    return shape


def find_output_shapes(
    image: Mapping[str, Any], input_shapes: Sequence[Sequence[Any]]
) -> list[list[Any]]:
    """The sizes may be symbolic."""
    count, buffers = image["inputs"], image["buffers"]
    if len(input_shapes) != count:
        raise Error(f"the kernel takes {count} inputs, but got {len(input_shapes)}")
    # A size that is missing comes from an input of the wrong rank, which the launch names.
    sizes: list[Any] = [0] * len(image["sizes"])
    for buffer, shape in zip(buffers, input_shapes, strict=False):
        parts = dict([buffer.get("parts", (0, 1))])
        for index, (axis, length) in enumerate(zip(buffer["shape"], shape, strict=False)):
            if axis[1:] == [1]:
                sizes[axis[0]] = length // parts.get(index, 1)
    return [find_shape(buffer, sizes) for buffer in buffers[count:]]


class Kernel:
    """A loaded kernel image."""

    def __init__(self, image: str | bytes) -> None:
        data, size = with_size(image)
        self._handle = ctypes.c_void_p()
        call("fp8KernelLoad", data, size, ctypes.byref(self._handle))
        weakref.finalize(self, library().fp8KernelDestroy, self._handle)
        self.image: dict[str, Any] = json.loads(data)
        self.dtypes = [np.dtype(_DTYPES[buffer["type"]]) for buffer in self.image["buffers"]]

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        """Runs on NumPy arrays, and returns new outputs."""
        arrays = [np.asarray(array, order="C") for array in inputs]
        outputs = self.allocate_outputs([array.shape for array in arrays])
        self.launch(*arrays, *outputs)
        return outputs

    def allocate_outputs(self, input_shapes: Sequence[Sequence[int]]) -> list[np.ndarray]:
        shapes = find_output_shapes(self.image, input_shapes)
        dtypes = self.dtypes[len(input_shapes) :]
        return [np.empty(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]

    def launch(self, *arrays: np.ndarray, stream: int | None = None) -> None:
        """Runs on the inputs and then the outputs, in place."""
        for index, (array, dtype) in enumerate(zip(arrays, self.dtypes, strict=False)):
            if array.dtype != dtype and (array.dtype, dtype) != (np.uint8, np.int8):
                raise Error(f"buffer {index} must hold {dtype}, but holds {array.dtype}")
            if not array.flags.c_contiguous:
                raise Error(f"buffer {index} must be dense and row-major")
        self.launch_at([(array.ctypes.data, array.shape) for array in arrays], stream)

    def launch_at(
        self, buffers: Sequence[tuple[int, Sequence[int]]], stream: int | None = None
    ) -> None:
        """Runs on pairs of an address, in the memory of the kernel's device, and a shape."""
        described = (Buffer * len(buffers))(
            *(Buffer(at, (ctypes.c_int64 * len(dims))(*dims), len(dims)) for at, dims in buffers)
        )
        count = ctypes.c_size_t(len(buffers))
        call("fp8KernelLaunch", self._handle, described, count, ctypes.c_void_p(stream))


@functools.cache
def register_ffi() -> None:
    """Lets XLA run the custom calls `fp8_launch_cpu` and `fp8_launch_cuda`."""
    import jax

    if not hasattr(library(), "fp8XlaLaunchCpu"):
        raise Error(
            f"'{library_path()}' was built without jaxlib's headers; "
            "build it again with FP8_PYTHON set to a Python that has JAX"
        )
    cpu = jax.ffi.pycapsule(library().fp8XlaLaunchCpu)
    jax.ffi.register_ffi_target("fp8_launch_cpu", {"instantiate": cpu, "execute": cpu}, "cpu")
    cuda = jax.ffi.pycapsule(library().fp8XlaLaunchCuda)
    stages = dict.fromkeys(("instantiate", "initialize", "execute"), cuda)
    jax.ffi.register_ffi_target("fp8_launch_cuda", stages, "CUDA")
