"""Checks and times single kernels, through libfp8rt's C API and the CUDA driver."""

import contextlib
import functools
import json
import math

import numpy as np

from fp8opt._device import measure
from fp8opt._runtime import Kernel, find_shape

from . import body, peers
from .compare import Mismatch

# Around every buffer lie bytes that no kernel may change. As data of any float type, they are NaN.
_GUARD, _FILL = 256, 0xFF
# The oracle is slow, so a timed kernel is checked at sizes up to these. A product still has more
# tiles than a card has multiprocessors.
_MOST_CHECKED = {"R": 512, "M": 2304, "N": 2304, "K": 1024}


class Launch:
    """A kernel with buffers on the device, which last as long as `scope`."""

    def __init__(self, scope, device, kernel, sizes):
        self.device, self.body = device, kernel["body"]
        self.loaded = Kernel(kernel["image"])
        self.count = self.loaded.image["inputs"]
        self.shapes = [tuple(find_shape(buffer, sizes)) for buffer in self.loaded.image["buffers"]]
        self.lengths = [
            math.prod(shape) * dtype.itemsize
            for shape, dtype in zip(self.shapes, self.loaded.dtypes, strict=True)
        ]
        self.addresses = [
            scope.enter_context(device.allocate(length + 2 * _GUARD)) + _GUARD
            for length in self.lengths
        ]

    def refill(self, rng, extremes=False):
        """Sends new inputs, and spoils the outputs."""
        shapes, dtypes = self.shapes[: self.count], self.loaded.dtypes[: self.count]
        self._send(body.random_inputs(self.body, shapes, dtypes, rng, extremes))

    def repeat(self, inputs):
        """The same, with the inputs of a smaller launch repeated."""
        self._send([np.resize(*pair) for pair in zip(inputs, self.shapes, strict=False)])

    def _send(self, inputs):
        self.inputs = inputs
        for index, (address, length) in enumerate(zip(self.addresses, self.lengths, strict=True)):
            block = np.full(length + 2 * _GUARD, _FILL, np.uint8)
            if index < self.count:
                block[_GUARD:-_GUARD] = self.inputs[index].reshape(-1).view(np.uint8)
            self.device.upload(address - _GUARD, block)

    def enqueue(self):
        buffers = list(zip(self.addresses, self.shapes, strict=True))
        self.loaded.launch_at(buffers, self.device.stream.value)

    def _fetch(self, index):
        block = np.empty(self.lengths[index] + 2 * _GUARD, np.uint8)
        self.device.download(block, self.addresses[index] - _GUARD)
        if (block[:_GUARD] != _FILL).any() or (block[-_GUARD:] != _FILL).any():
            raise Mismatch(f"the kernel wrote outside output {index - self.count}")
        return block[_GUARD:-_GUARD].view(self.loaded.dtypes[index]).reshape(self.shapes[index])

    def check(self):
        self.device.wait()
        outputs = [self._fetch(index) for index in range(self.count, len(self.shapes))]
        try:
            body.check(self.body, self.inputs, outputs)
        except Mismatch as error:
            raise Mismatch(f"{self.loaded.image['entry']} on {self.shapes[0]}, {error}") from None


def _other_sizes(kernel):
    """An image promises to serve any multiples: try ones just past a tile, the least, and none."""
    sizes, multiples = kernel["sizes"], kernel["multiples"]
    past = [size + multiple for size, multiple in zip(sizes, multiples, strict=True)]
    if kernel["body"]["ops"][0]["op"] == "update_scale":
        # The history's length is part of the op.
        return [[200 * multiples[0], sizes[1]]]
    return [past, multiples, [0, *sizes[1:]], [*sizes[:-1], 0]]


def check_kernel(device, kernel):
    rng = np.random.default_rng(0)
    runs = [(kernel["sizes"], False), *((sizes, True) for sizes in _other_sizes(kernel))]
    for sizes, extremes in runs:
        with contextlib.ExitStack() as scope:
            launch = Launch(scope, device, kernel, sizes)
            launch.refill(rng, extremes)
            launch.enqueue()
            launch.check()


def check_graph(device, case):
    """Captures a step's launches in one graph. A replay must see new data, and forget the old."""
    rng = np.random.default_rng(1)
    with contextlib.ExitStack() as scope:
        launches = [Launch(scope, device, kernel, kernel["sizes"]) for kernel in case["kernels"]]
        replay = scope.enter_context(device.capture(lambda: [each.enqueue() for each in launches]))
        for extremes in True, False:
            for launch in launches:
                launch.refill(rng, extremes)
            replay()
            for launch in launches:
                launch.check()


def _time_copy(device, traffic, calls):
    """A copy that reads and writes `traffic` bytes in all."""
    count = traffic // 512 * 256 + 256
    with device.allocate(count) as source, device.allocate(count) as target:
        return device.time(lambda: device.copy(target, source, count), calls)


def _check_part(device, kernel):
    """Returns the inputs."""
    names = (size["name"] for size in json.loads(kernel["image"])["sizes"])
    sizes = [
        min(n, _MOST_CHECKED.get(name, n)) for name, n in zip(names, kernel["sizes"], strict=True)
    ]
    with contextlib.ExitStack() as scope:
        launch = Launch(scope, device, kernel, sizes)
        launch.refill(np.random.default_rng(2))
        launch.enqueue()
        launch.check()
    return launch.inputs


def time_kernel(device, kernel, calls, torch_device):
    inputs = _check_part(device, kernel)
    with contextlib.ExitStack() as scope:
        launch = Launch(scope, device, kernel, kernel["sizes"])
        launch.repeat(inputs)
        seconds = device.time(launch.enqueue, calls)
    if dot := next((op for op in kernel["body"]["ops"] if op["op"] == "dot"), None):
        rate = f"{2 * math.prod(kernel['sizes']) / seconds / 1e12:.0f} TFLOP/s"
        timer = functools.partial(measure, wait=device.wait, calls=calls)
        operands = [launch.inputs[index] for index in dot["operands"]]
        others = peers.time_products(dot, operands, torch_device, timer)
    else:
        rate = f"{sum(launch.lengths) / seconds / 1e9:.0f} GB/s"
        others = {"copy": _time_copy(device, sum(launch.lengths), calls)}
    return {"seconds": seconds, "rate": rate, "peers": others}
