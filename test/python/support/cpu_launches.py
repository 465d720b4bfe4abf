"""Launches CPU kernels in ways that show what an ordinary launch would hide."""

import base64
import ctypes
import mmap
import tempfile

import numpy as np
import pytest

from benchmarks import kernels
from fp8opt import _runtime

ISAS = ["avx512bf16", "avx512", "avx2", "generic"]


def load_or_skip(functions, isa):
    """The kernel of each value of `functions`, under the same key."""
    try:
        loaded = kernels.load(list(functions.values()), isa)
    except (_runtime.Error, RuntimeError) as error:
        if "this processor lacks" in str(error) or "needs an x86-64" in str(error):
            pytest.skip(str(error))
        raise
    return dict(zip(functions, loaded, strict=True))


def before_guard_page(array):
    """A copy whose next byte faults, so that a vector which runs over is caught."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _spoilt_outputs(kernel, inputs):
    outputs = [before_guard_page(x) for x in kernel.allocate_outputs([x.shape for x in inputs])]
    for output in outputs:
        output.reshape(-1).view(np.uint8)[:] = 0x5A
    return outputs


def run(kernel, *inputs):
    inputs = [before_guard_page(x) for x in kernels.as_inputs(kernel, inputs)]
    outputs = _spoilt_outputs(kernel, inputs)
    kernel.launch(*inputs, *outputs)
    return outputs


def run_backwards(kernel, inputs, sizes, threads):
    """A launch as docs/formats.md describes it, with scratch memory full of NaN.

    Returns the outputs and the number of tasks.
    """
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(base64.b64decode(kernel.image["binary"]))
        file.flush()
        library, entry = ctypes.CDLL(file.name), kernel.image["entry"]
    outputs = _spoilt_outputs(kernel, inputs)
    addresses = [array.ctypes.data for array in (*inputs, *outputs)]
    buffers = (ctypes.c_void_p * len(addresses))(*addresses)
    arguments = buffers, (ctypes.c_int64 * len(sizes))(*sizes), ctypes.c_int64(threads)
    scratch = before_guard_page(np.empty(kernel.image["launch"]["scratch"], np.uint8))
    count = library[f"{entry}_begin"](*arguments)
    for task in reversed(range(count)):
        scratch[:] = 0xFF
        library[entry](*arguments, ctypes.c_int64(task), ctypes.c_void_p(scratch.ctypes.data))
    return outputs, count
