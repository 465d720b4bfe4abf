"""Runs generated GPU kernels on host memory, in a corrected Triton interpreter.

As shipped, the interpreter rounds FP8 and bf16 wrongly and lacks `tl.dot_scaled`. The corrections
use Triton 3.6's private names, and hold only while a kernel runs. They need no TRITON_INTERPRET.

Interpreting checks indexing, masks and formulas. It cannot show races, miscompiles or the
narrow accumulator of a tensor core.
"""

import contextlib
import functools
import itertools
import json
import math
import threading
from typing import NamedTuple
from unittest import mock

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorDescHandle, TensorHandle, interpreter_builder

_FLOATS = {
    tl.float32: np.float32,
    tl.float16: np.float16,
    tl.bfloat16: ml_dtypes.bfloat16,
    tl.float8e4nv: ml_dtypes.float8_e4m3fn,
    tl.float8e5: ml_dtypes.float8_e5m2,
}
_BYTES = {"f32": 4, "i32": 4, "bf16": 2, "f16": 2}

# So few that a persistent program takes several tiles even of a small product.
PROCESSORS = 3

# The interpreter's state is global, and XLA launches from threads of its own.
_lock = threading.Lock()


class Described(NamedTuple):
    """What a tensor descriptor says of a buffer of bytes. Axes go from the outermost."""

    address: int
    shape: tuple
    strides: tuple


def _convert_float(data, source, result, rounding=None):
    values = np.asarray(data).view(_FLOATS[source]).astype(np.float32)
    if not result.is_fp8():
        return values.astype(_FLOATS[result])
    # cvt.rn.satfinite: infinities saturate too, and every NaN becomes 0x7F.
    largest = float(ml_dtypes.finfo(_FLOATS[result]).max)
    codes = np.clip(values, -largest, largest).astype(_FLOATS[result]).view(np.uint8)
    return np.where(np.isnan(values), np.uint8(0x7F), codes)


def _assemble(text, constraints, operands, dtype, is_pure, pack):
    """The only assembly in kernels is the cast of four values."""
    [values], name = operands, {tl.float8e4nv: "e4m3", tl.float8e5: "e5m2"}[dtype]
    assert text.count(f"cvt.rn.satfinite.{name}x2.f32") == 2 and values.dtype == tl.float32
    return tl.cast(values, dtype)


def _decode(codes):
    return codes.data.view(_FLOATS[codes.dtype]).astype(np.float64)


def _dot(lhs, rhs, acc, precision, imprecise):
    return TensorHandle((_decode(lhs) @ _decode(rhs) + acc.data).astype(np.float32), tl.float32)


def _dot_scaled(lhs, lhs_scale, lhs_format, rhs, rhs_scale, rhs_format, fast, lhs_k, rhs_k, acc):
    def factors(scale):
        return scale.data.view(ml_dtypes.float8_e8m0fnu).astype(np.float64).repeat(32, axis=1)

    product = (_decode(lhs) * factors(lhs_scale)) @ (_decode(rhs) * factors(rhs_scale).T)
    return TensorHandle((product + acc.data).astype(np.float32), tl.float32)


def _reduce_max(reduction, values, val_reduce_op, idx_reduce_op):
    """max.f32 skips a signalling NaN too. NumPy's maximum may not, so adding 0 quiets it."""
    assert (val_reduce_op, idx_reduce_op) == (np.nanmax, None)
    peak = np.fmax.reduce(values.handle.data + 0, reduction.axis, keepdims=reduction.keep_dims)
    return reduction.to_tensor(peak, values.dtype)


def _fma(x, y, z):
    return TensorHandle(
        (x.data.astype(np.float64) * y.data + z.data).astype(np.float32), tl.float32
    )


def _extreme(choose, merge_signs):
    """max.NaN.f32 or min.NaN.f32, for which -0 is less than +0."""

    def function(a, b):
        zero = merge_signs(a.view(np.int32), b.view(np.int32)).view(np.float32)
        return np.where(a == b, zero, choose(a, b))

    return function


def _with_constant_strings(function):
    return lambda *args: function(*(tl.constexpr(a) if isinstance(a, str) else a for a in args))


def _elementwise(function):
    return lambda lhs, rhs: interpreter_builder.binary_op(lhs, rhs, function)


def _checked(name, mask_position, spans):
    """The builder's memory operation `name`, refusing addresses outside `spans`."""
    # From the class, since another thread may have the instance patched for its own buffers.
    operation = functools.partial(getattr(type(interpreter_builder), name), interpreter_builder)

    def check(*args, **kwargs):
        pointers = next(arg for arg in args if isinstance(arg, TensorHandle))
        live = pointers.data[np.asarray(args[mask_position].data, bool)]
        if live.size and not any(low <= live.min() and live.max() < high for low, high in spans):
            raise IndexError(f"{name} reaches outside the kernel's buffers")
        return operation(*args, **kwargs)

    return check


@contextlib.contextmanager
def _corrected(kernel, spans):
    methods = {
        "create_dot": _dot,
        "create_dot_scaled": _dot_scaled,
        "create_fma": _fma,
        "create_maximumf": _elementwise(_extreme(np.maximum, np.bitwise_and)),
        "create_minimumf": _elementwise(_extreme(np.minimum, np.bitwise_or)),
        "create_maxnumf": _elementwise(lambda a, b: np.fmax(a * 1, b * 1)),
        "create_minnumf": _elementwise(np.fmin),
    }
    if spans is not None:
        for name, mask in (
            ("create_masked_load", 1),
            ("create_masked_store", 2),
            ("create_atomic_rmw", 3),
        ):
            methods[name] = _checked(name, mask, spans)

    def call(function, *args, **kwargs):
        return function.fn(*args, **kwargs)

    with (
        _lock,
        np.errstate(all="ignore"),
        mock.patch.multiple(interpreter_builder, create=True, **methods),
        mock.patch.object(interpreter, "_convert_float", _convert_float),
        mock.patch.object(triton.JITFunction, "__call__", call),
        mock.patch.object(interpreter.ReduceOps, "min_max", _reduce_max),
    ):
        scope = interpreter._patch_lang(kernel)
        scope.set_attr(tl.tensor, "__index__", lambda self: self.handle.data.item())
        scope.set_attr(tl, "inline_asm_elementwise", _assemble)
        scope.set_attr(tl, "dot_scaled", _with_constant_strings(tl.dot_scaled))
        try:
            yield
        finally:
            scope.restore()


@functools.cache
def _load(source):
    """The last function of `source`, as plain Python."""
    functions = []

    def keep(function):
        functions.append(function)
        return function

    # The interpreter patches the language modules that it finds among a kernel's globals.
    with _lock, mock.patch.object(triton, "jit", keep):
        exec(compile(source, "<kernel>", "exec"), {"_core": tl.core})
    return functions[-1]


def _scalar(value, dtype):
    return tl.tensor(
        TensorHandle(np.array([value], interpreter._get_np_dtype(dtype)), dtype), dtype
    )


def _argument(value, annotation):
    dtype = tl.str_to_ty(annotation, None)
    if not isinstance(value, Described):
        return _scalar(value, dtype)
    block = dtype.block_type
    base = _scalar(value.address, tl.pointer_type(block.element_ty))
    shape = [_scalar(length, tl.int32) for length in value.shape]
    strides = [_scalar(stride, tl.int64) for stride in value.strides]
    handles = ([each.handle for each in part] for part in (shape, strides))
    handle = TensorDescHandle(
        base.handle, *handles, list(block.shape), interpreter._ir.PADDING_OPTION.PAD_ZERO
    )
    handle.validate()
    return tl.tensor_descriptor(handle, shape, strides, block)


def run_kernel(source, grid, addresses, sizes, *, lengths=None, first=0):
    """Runs an image's `launch.source` over a grid of three integers, on raw host addresses.

    A buffer that the kernel takes by a descriptor is a `Described`. It clears nothing.
    With `lengths`,
    the buffers' sizes in bytes, an access outside them raises IndexError. Programs before the
    `first` are skipped.
    """
    kernel = _load(source)
    values = zip([*addresses, *sizes], kernel.__annotations__.values(), strict=True)
    arguments = [_argument(value, annotation) for value, annotation in values]
    starts = [getattr(address, "address", address) for address in addresses]
    spans = lengths and [(low, low + n) for low, n in zip(starts, lengths, strict=True)]
    with _corrected(kernel, spans):
        interpreter_builder.set_grid_dim(*grid)
        for index in itertools.product(range(first, grid[0]), *map(range, grid[1:])):
            interpreter_builder.set_grid_idx(*index)
            kernel(*arguments)


def _extent(axis, sizes):
    size, block = axis
    return -(-sizes[size] // block) if block else 1


def _read_sizes(image, arrays):
    found = {}
    for buffer, array in zip(image["buffers"], arrays, strict=True):
        for (size, block), length in zip(buffer["shape"], array.shape, strict=True):
            if block == 1:
                found.setdefault(size, length)
    sizes = [found[size] for size in range(len(image["sizes"]))]
    for size, value in zip(image["sizes"], sizes, strict=True):
        assert value % size["multiple"] == 0, f"{size} does not allow {value}"
    for buffer, array in zip(image["buffers"], arrays, strict=True):
        assert array.shape == tuple(_extent(axis, sizes) for axis in buffer["shape"]), buffer
        assert array.itemsize == _BYTES.get(buffer["type"], 1), buffer
        assert array.flags.c_contiguous, buffer
    return sizes


def _describe(array):
    """As libfp8rt does. An empty array is said to have one element."""
    if not array.size:
        return Described(0, (1,) * array.ndim, (16,) * (array.ndim - 1) + (1,))
    strides = [math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim)]
    return Described(array.ctypes.data, array.shape, strides)


def run_image(image_text, arrays, *, only_last_program=False):
    """Runs a CUDA kernel image on NumPy arrays: its inputs, then its outputs, which it fills.

    Only an array's shape and item size count, so codes may be uint8.
    """
    image = json.loads(image_text)
    launch = image["launch"]
    sizes = _read_sizes(image, arrays)
    for index in launch["zero"]:
        arrays[index].reshape(-1).view(np.uint8).fill(0)
    grid = [math.prod(max(_extent(axis, sizes), 1) for axis in axes) for axes in launch["grid"]]
    if "resident" in launch and not only_last_program:
        grid[0] = min(grid[0], PROCESSORS)
    addresses = [array.ctypes.data for array in arrays]
    for index in (descriptor["buffer"] for descriptor in launch.get("descriptors", ())):
        addresses[index] = _describe(arrays[index])
    for run in [[0], [1]] if "speculates" in image else [[]]:
        run_kernel(
            launch["source"],
            grid,
            addresses,
            sizes + run,
            lengths=[array.nbytes for array in arrays],
            first=grid[0] - 1 if only_last_program else 0,
        )
