"""Persistent products and their tensor descriptors, through libfp8rt and the recording driver."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from fp8opt._errors import Error
from fp8opt._runtime import Kernel
from recording_driver import PROCESSORS, TensorMap
from simulated_gpu import SimulatedGpu

SAMPLES = Path(__file__).parents[2] / "data/formats"
STEADY = ["cuCtxGetCurrent", "cuCtxGetId", *2 * ["cuTensorMapEncodeTiled"], "cuLaunchKernel"]


def image(version=2, **launch):
    fields = json.loads((SAMPLES / f"kernel_cuda_v{version}.json").read_text())
    assert fields["version"] == version
    fields["launch"] |= launch
    return json.dumps(fields)


def operands(m, n, k):
    """Small integers, whose product is exact."""
    rng = np.random.default_rng(0)
    lhs, rhs = (rng.integers(-3, 4, (rows, k)).astype(ml_dtypes.float8_e4m3fn) for rows in (m, n))
    return [lhs, np.array(2, np.float32), rhs, np.array(0.25, np.float32)]


def product(lhs, lhs_inverse, rhs, rhs_inverse):
    return lhs.astype(np.float32) @ rhs.astype(np.float32).T * lhs_inverse * rhs_inverse


@pytest.fixture
def gpu():
    with SimulatedGpu() as simulated:
        yield simulated


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "sizes", [(200, 136, 256), (3, 8, 0), (0, 8, 128), (1024, 8, 128)], ids=str
)
def test_a_sample_of_each_version_runs(gpu, version, sizes):
    inputs = operands(*sizes)
    np.testing.assert_array_equal(*Kernel(image(version))(*inputs), product(*inputs))


def test_descriptors_have_tritons_layout_and_need_no_scratch(gpu):
    inputs = operands(5, 8, 256)
    Kernel(image())(*inputs)
    [launch] = gpu.launches
    operand = [128, 4, 4, 8, 8, 8]
    assert launch.function.entry.parameter_bytes == [*operand, *operand, 8, 4, 4, 4, 8, 8]
    expected = TensorMap(inputs[0].ctypes.data, [256, 5], [256], [128, 64], 128)
    assert TensorMap.unpack(launch.parameters[0]) == expected
    assert launch.parameters[1:5] == [5, 256, 256, 1] and launch.parameters[-2:] == [0, 0]


@pytest.mark.parametrize(("rows", "blocks"), [(64, 1), (64 * 20, 3 * PROCESSORS)])
def test_no_more_blocks_run_than_the_card_holds(gpu, rows, blocks):
    Kernel(image(resident=3))(*operands(rows, 8, 128))
    assert gpu.launches[0].grid == (blocks, 1, 1)


def test_captured_launches_keep_their_own_descriptors(gpu):
    kernel, launches = Kernel(image()), [operands(m, 8, 128) for m in (3, 70)]
    results = [np.zeros((len(inputs[0]), 8), np.float32) for inputs in launches]
    gpu.cuStreamBeginCapture_v2(gpu.stream, 0)
    for inputs, result in zip(launches, results, strict=True):
        gpu.calls.clear()
        kernel.launch(*inputs, result, stream=gpu.stream)
    assert gpu.calls == STEADY
    gpu.cuGraphLaunch(gpu.cuStreamEndCapture(gpu.stream, None), gpu.stream)
    for inputs, result in zip(launches, results, strict=True):
        np.testing.assert_array_equal(result, product(*inputs))


def test_a_refused_descriptor_is_reported_and_queues_nothing(gpu):
    gpu.failing["cuTensorMapEncodeTiled"] = "INVALID_VALUE"
    with pytest.raises(Error, match=r"cannot describe an operand of kernel .*INVALID_VALUE"):
        Kernel(image())(*operands(3, 8, 128))
    assert not gpu.launches


def descriptor(**fields):
    return {"buffer": 0, "box": [64, 128], "swizzle": 128} | fields


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ({"resident": 0}, "resident"),
        ({"descriptors": {}}, "descriptors"),
        ({"descriptors": [descriptor(buffer=4)]}, "buffer"),
        ({"descriptors": [descriptor(buffer=1)]}, "does not fit a matrix of codes"),
        ({"descriptors": [descriptor(box=[1, 64, 128])]}, "does not fit a matrix of codes"),
        ({"descriptors": [descriptor(box=[512, 128])]}, "a side of a box"),
        ({"descriptors": [descriptor(swizzle=3)]}, "not 0, 32, 64 or 128"),
        ({"descriptors": 2 * [descriptor()]}, "not in the order of their buffers"),
        ({"descriptors": 9 * [descriptor()]}, "more than 8"),
    ],
)
def test_a_malformed_image_is_refused(gpu, launch, message):
    with pytest.raises(Error, match=message):
        Kernel(image(**launch))
