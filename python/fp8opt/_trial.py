"""Runs rival images of one kernel on the same random inputs, compares them, and times them."""

import contextlib
import functools
import math
from collections.abc import Sequence

import numpy as np

from fp8opt._device import Device
from fp8opt._runtime import Kernel

_CALLS = 20
# Inputs repeat this many values. It is a prime, so that rows differ.
_POOL = 65521
# Plans add in different orders. That moves a wide result a little, a code to its neighbour and,
# where an amax lies at a power of two, a whole block.
_WIDE_STEP, _CODE_STEP, _OUTLIERS = 1 / 32, 1 / 3, 1e-3
# As any float type, this is NaN.
_UNWRITTEN = 0xFF


def _make_input(
    rng: np.random.Generator, shape: Sequence[int], dtype: np.dtype, depth: int
) -> np.ndarray:
    """Values for which sums over `depth`, and what a model computes from them, stay near 1."""
    count = math.prod(shape)
    pool: np.ndarray
    if dtype.kind == "i":
        pool = rng.integers(16, size=_POOL)
    elif dtype.itemsize == 1 and "e8m0" not in dtype.name:
        pool = rng.standard_normal(_POOL) * max(depth, 1) ** -0.25
    else:
        pool = rng.uniform(0.5, 2, _POOL)
    return np.resize(pool.astype(dtype), count)


def _differ(actual: np.ndarray, expected: np.ndarray) -> bool:
    if actual.tobytes() == expected.tobytes():
        return False
    step = _CODE_STEP if actual.itemsize == 1 else _WIDE_STEP
    with np.errstate(all="ignore"):
        a, b = actual.astype(np.float32), expected.astype(np.float32)
        typical = np.abs(b[np.isfinite(b)]).sum(dtype=np.float64) / b.size
        far = np.abs(a - b) > step * (np.abs(b) + typical / 4)
    return bool((np.isnan(a) != np.isnan(b)).any() or far.mean() > _OUTLIERS)


class _Buffers:
    """A kernel's buffers on the device, which last as long as `scope`."""

    def __init__(
        self, scope: contextlib.ExitStack, device: Device, kernel: Kernel, sizes: Sequence[int]
    ) -> None:
        self.device, self.placed, self.outputs = device, [], []
        rng = np.random.default_rng(0)
        for index, (buffer, dtype) in enumerate(
            zip(kernel.image["buffers"], kernel.dtypes, strict=True)
        ):
            shape = [-(-sizes[size] // block) if block else 1 for size, block in buffer["shape"]]
            length = math.prod(shape) * dtype.itemsize
            address = scope.enter_context(device.allocate(max(length, 1)))
            self.placed.append((address, shape))
            if index < kernel.image["inputs"]:
                device.upload(address, _make_input(rng, shape, dtype, sizes[-1]))
            else:
                self.outputs.append((address, length, dtype))

    def enqueue(self, kernel: Kernel) -> None:
        kernel.launch_at(self.placed, self.device.stream.value)

    def run(self, kernel: Kernel) -> list[np.ndarray]:
        results = []
        for address, length, dtype in self.outputs:
            results.append(np.full(length, _UNWRITTEN, np.uint8).view(dtype))
            self.device.upload(address, results[-1])
        self.enqueue(kernel)
        self.device.wait()
        for result, (address, _, _) in zip(results, self.outputs, strict=True):
            self.device.download(result, address)
        return results


def race(device: Device, images: Sequence[str], sizes: Sequence[int]) -> list[float | str]:
    """For each image, the seconds of a launch, or how its results differ from the first one's."""
    kernels = [Kernel(image) for image in images]
    outcomes: list[float | str] = []
    with contextlib.ExitStack() as scope:
        buffers = _Buffers(scope, device, kernels[0], sizes)
        expected = buffers.run(kernels[0])
        for kernel in kernels:
            wrong = [*map(_differ, buffers.run(kernel), expected)] if outcomes else []
            if any(wrong):
                outcomes.append(f"its output {wrong.index(True)} is not the default plan's")
            else:
                outcomes.append(device.time(functools.partial(buffers.enqueue, kernel), _CALLS))
    return outcomes
