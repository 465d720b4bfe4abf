"""Runs images of one kernel on the same random inputs, compares them, and times them."""

import contextlib
import functools
import math
from collections.abc import Sequence

import numpy as np

from fp8opt._device import Device
from fp8opt._runtime import Kernel, find_shape

_CALLS = 20
# Inputs repeat this many values. It is a prime, so that rows differ.
_POOL = 65521
# Kernels add in different orders, and approximate functions. That moves a wide result a little, a
# code to its neighbour and, where an amax lies at a power of two, a whole block.
_WIDE_STEP, _CODE_STEP, _OUTLIERS = 1 / 32, 1 / 3, 1e-4
# As any float type, this is NaN. It also lies on both sides of each buffer.
_UNWRITTEN, _GUARD = 0xFF, 256
# As HiF8 these are 0, 1, 1.125, 2, 0.5 and -1. As a mask, one of them is set.
_BYTES = np.array([0x00, 0x08, 0x09, 0x10, 0x18, 0x88], np.uint8).view(np.int8)


def _make_input(
    rng: np.random.Generator, shape: Sequence[int], dtype: np.dtype, kind: str
) -> np.ndarray:
    """Codes and scales have so few bits that a product's sums are exact in any accumulator."""
    pool: np.ndarray
    if dtype.kind == "i":
        pool = rng.choice(_BYTES, _POOL) if dtype.itemsize == 1 else rng.integers(16, size=_POOL)
    elif dtype.itemsize == 1 and "e8m0" not in dtype.name:
        # No sum of their products is 7 times a power of two, where a scale would jump.
        pool = rng.integers(-2, 3, _POOL) * 3 / 16
    elif kind == "matrix":
        pool = rng.standard_normal(_POOL)
    else:
        pool = 2.0 ** rng.integers(-1, 2, _POOL) if kind == "factor" else rng.uniform(0.5, 2, _POOL)
    array = np.resize(pool.astype(dtype), math.prod(shape))
    if kind == "matrix" and dtype.itemsize > 1 and array.size:
        # An amax must not be the same in every tile.
        array[rng.integers(array.size, size=4)] = -6, 5, 7, -8
    return array.reshape(shape)


def _make_ends(rng: np.random.Generator, sizes: dict[str, int]) -> np.ndarray:
    """Uneven groups. Along K they end where a GPU stops reading, since the gaps hold no zeros."""
    if "G" in sizes:
        ends = rng.integers(sizes.get("R", sizes.get("M", 0)) + 1, size=sizes["G"])
    else:
        ends = rng.integers(sizes["K"] // 256 + 1, size=sizes["B"]) * 128
    return np.sort(ends).astype(np.int32)


def make_inputs(kernel: Kernel, sizes: Sequence[int]) -> list[np.ndarray]:
    rng, image = np.random.default_rng(0), kernel.image
    names = [size["name"] for size in image["sizes"]]
    inputs = []
    for buffer, dtype in zip(image["buffers"][: image["inputs"]], kernel.dtypes, strict=False):
        axes = {names[axis[0]] for axis in buffer["shape"]}
        whole = {names[axis[0]] for axis in buffer["shape"] if axis[1] == 1}
        if whole in ({"G"}, {"B"}) and dtype == np.int32 and len(buffer["shape"]) == 1:
            inputs.append(_make_ends(rng, dict(zip(names, sizes, strict=True))))
            continue
        is_matrix = {"R", "C"} <= whole or {"M", "N"} <= whole or bool(whole & {"D", "E"})
        is_scale = "K" in names and not (whole & {"M", "N"} and "K" not in axes)
        kind = "matrix" if is_matrix else "factor" if is_scale else "other"
        inputs.append(_make_input(rng, find_shape(buffer, sizes), dtype, kind))
    return inputs


def count_wrong(actual: np.ndarray, expected: np.ndarray, *, exact: bool = False) -> int:
    """How many values differ by more than two right kernels can."""
    if actual.tobytes() == expected.tobytes():
        return 0
    with np.errstate(all="ignore"):
        a, b = actual.astype(np.float32), expected.astype(np.float32)
        if exact:
            return int(np.count_nonzero((a != b) & ~(np.isnan(a) & np.isnan(b))))
        step = _CODE_STEP if actual.itemsize == 1 else _WIDE_STEP
        typical = np.abs(b[np.isfinite(b)]).sum(dtype=np.float64) / b.size
        far = np.count_nonzero(np.abs(a - b) > step * (np.abs(b) + typical / 4))
    lost = np.count_nonzero(np.isfinite(a) != np.isfinite(b))
    return int(lost + (far if far > _OUTLIERS * b.size else 0))


class Buffers:
    """A kernel's buffers on the device, which last as long as `scope`."""

    def __init__(
        self,
        scope: contextlib.ExitStack,
        device: Device,
        kernel: Kernel,
        sizes: Sequence[int],
        inputs: Sequence[np.ndarray],
    ) -> None:
        self._device, self._placed, self._outputs = device, [], []
        for index, (buffer, dtype) in enumerate(
            zip(kernel.image["buffers"], kernel.dtypes, strict=True)
        ):
            shape = find_shape(buffer, sizes)
            length = math.prod(shape) * dtype.itemsize + 2 * _GUARD
            start = scope.enter_context(device.allocate(length))
            self._placed.append((start + _GUARD, shape))
            if index < len(inputs):
                device.upload(start + _GUARD, inputs[index])
            else:
                self._outputs.append((start, length, dtype, shape))
        self.overran = False

    def enqueue(self, kernel: Kernel) -> None:
        kernel.launch_at(self._placed, self._device.stream.value)

    def run(self, kernel: Kernel) -> list[np.ndarray]:
        """Also sets `overran`, if the kernel wrote just outside an output."""
        blocks = [np.full(length, _UNWRITTEN, np.uint8) for _, length, _, _ in self._outputs]
        for block, (start, *_) in zip(blocks, self._outputs, strict=True):
            self._device.upload(start, block)
        self.enqueue(kernel)
        self._device.wait()
        results = []
        for block, (start, _, dtype, shape) in zip(blocks, self._outputs, strict=True):
            self._device.download(block, start)
            self.overran |= bool((np.r_[block[:_GUARD], block[-_GUARD:]] != _UNWRITTEN).any())
            results.append(block[_GUARD:-_GUARD].view(dtype).reshape(shape))
        return results


def race(device: Device, images: Sequence[str], sizes: Sequence[int]) -> list[float | str]:
    """For each image, the seconds of a launch, or how its results differ from the first one's."""
    kernels = [Kernel(image) for image in images]
    outcomes: list[float | str] = []
    with contextlib.ExitStack() as scope:
        buffers = Buffers(scope, device, kernels[0], sizes, make_inputs(kernels[0], sizes))
        expected = buffers.run(kernels[0])
        for kernel in kernels:
            wrong = (
                [*map(bool, map(count_wrong, buffers.run(kernel), expected))] if outcomes else []
            )
            if any(wrong):
                outcomes.append(f"its output {wrong.index(True)} is not the default plan's")
            else:
                outcomes.append(device.time(functools.partial(buffers.enqueue, kernel), _CALLS))
    return outcomes
