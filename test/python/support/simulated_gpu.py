"""Runs modules and images that were compiled for a GPU on the CPU. Call the results simulated.

    with SimulatedGpu("sm_90") as gpu:
        results = jax.block_until_ready(step(*args))

Inside the block, XLA on the CPU takes each `fp8_launch_cuda` through libfp8rt's handler and
launcher and the recording driver to the kernel's source, in Triton's interpreter. Compile the step
and wait for its results inside the same block.
"""

import base64
import ctypes
import functools
import itertools
import json
import math
from unittest import mock

import jax

import recording_driver
import triton_interpreter
from fp8opt import _program, _runtime
from recording_driver import RecordingDriver, TensorMap, require, store

_BYTES = {"f32": 4, "i32": 4, "bf16": 2, "f16": 2}
# The driver gets only a cubin, while the interpreter needs the image that it came from.
_images = {}


def _remember(text):
    image = json.loads(text)
    _images[base64.b64decode(image["binary"])] = image


def _read_parameters(image, parameters):
    """Each buffer's address or description, and the sizes."""
    descriptors = {each["buffer"]: each for each in image["launch"].get("descriptors", ())}
    rest, buffers = iter(parameters), []
    for index, first in zip(range(len(image["buffers"])), rest, strict=False):
        if index not in descriptors:
            buffers.append(first)
            continue
        given, wanted = TensorMap.unpack(first), descriptors[index]
        fits = (given.box[::-1], given.swizzle) == (wanted["box"], wanted["swizzle"])
        require(fits, "ILLEGAL_INSTRUCTION", "not the descriptor that the kernel expects")
        shape, strides = given.lengths[::-1], [*given.strides[::-1], 1]
        repeated = list(itertools.islice(rest, 2 * len(shape)))
        require(0 in repeated or repeated == shape + strides, "INVALID_VALUE", "two shapes")
        buffers.append(triton_interpreter.Described(given.address, shape, strides))
    return buffers, list(rest)


def _interpret(launch):
    image = _images[launch.function.binary]
    addresses, sizes = _read_parameters(image, launch.parameters[:-2])
    require(launch.parameters[-2:] == [0, 0], "INVALID_VALUE", "the scratch pointers are not null")
    require(launch.shared == image["launch"]["shared"], "ILLEGAL_ADDRESS", "wrong shared memory")
    lengths = []
    for buffer, address in zip(image["buffers"], addresses, strict=True):
        address = getattr(address, "address", address)
        width = _BYTES.get(buffer["type"], 1)
        alignment = image["launch"]["alignment"] if len(buffer["shape"]) > 1 else width
        require(address % alignment == 0, "MISALIGNED_ADDRESS", "misaligned address")
        lengths.append(width * math.prod(_runtime.find_shape(buffer, sizes)))
    source = image["launch"]["source"]
    triton_interpreter.run_kernel(source, launch.grid, addresses, sizes, lengths=lengths)


@functools.cache
def _register_with_xla():
    driver = recording_driver.library()
    driver.recordingSetXlaHandler(_runtime.library().fp8XlaLaunchCuda)
    handler = jax.ffi.pycapsule(driver.recordingXlaLaunch)
    stages = {"instantiate": handler, "execute": handler}
    jax.ffi.register_ffi_target("fp8_launch_cuda", stages, "cpu")


class SimulatedGpu(RecordingDriver):
    """One device, whose context is current in this thread, and XLA's `stream` on it."""

    def __init__(self, target="sm_90"):
        super().__init__(target, run=_interpret)
        self.stream = self.create_context()
        load = _runtime.Kernel.__init__

        def remember_and_load(kernel, image):
            load(kernel, image)
            _remember(image)

        self._patches = [
            mock.patch.object(_runtime.Kernel, "__init__", remember_and_load),
            mock.patch.dict(_program._LAUNCHES, fp8_launch_cuda="cpu"),
        ]

    def __enter__(self):
        _register_with_xla()
        for patch in self._patches:
            patch.start()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        for patch in self._patches:
            patch.stop()

    # test/runtime/cuda/XlaOnCpu.cpp makes these calls.

    def xlaInstantiate(self, image, length):
        _remember(ctypes.string_at(image, length))

    def xlaActivate(self):
        self.thread.context = self.streams[self.stream]

    def xlaGetStream(self, stream):
        store(stream, self.stream)

    def xlaExecute(self):
        """Marks in `calls` where XLA on a GPU may be capturing."""
