"""Loading CPU kernel images, and the contract between their code and the runtime."""

import json
import os
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import group_reference
import reference
from benchmarks import kernels
from benchmarks.bodies import Copy
from cpu_launches import run_backwards
from fp8opt import _runtime

SAMPLE = Path(__file__).parents[2] / "data/formats/kernel_cpu_v1.json"


@pytest.fixture(scope="module")
def amax_images():
    """Per tensor and per row, for sizes that are not known until the launch."""
    functions = [kernels.cast((77, 77), "f32", [], [block]) for block in (None, (1, 0))]
    return kernels.compile_images([text.replace("77x", "?x") for text in functions])


def load(image):
    return _runtime.Kernel(json.dumps(image))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the sample is x86-64 code")
def test_version_1_image_runs():
    x = np.float32([[1, -3, 500], [0.3, np.nan, 0]])
    codes, inverse, amax = _runtime.Kernel(SAMPLE.read_text())(x, np.float32(2))
    assert codes.tobytes().hex() == "40cc7e327f00"
    assert (inverse, amax) == (0.5, 500)


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ({"features": ["future"]}, "needs the instructions future.*lower cpu-isa"),
        ({"features": [3]}, "'features' holds something other than a name"),
        ({"arch": "vax"}, "is for vax, but this machine is .*compile the module again"),
        ({"scratch": 1 << 40}, "scratch"),
    ],
)
def test_image_for_another_machine_is_refused(amax_images, launch, message):
    image = amax_images[0]
    with pytest.raises(_runtime.Error, match=message):
        load(image | {"launch": image["launch"] | launch})


def test_damaged_code_is_refused(amax_images):
    image = amax_images[0]
    for length in 0, 40, 2000:
        with pytest.raises(_runtime.Error, match="not a whole shared object"):
            load(image | {"binary": image["binary"][:length]})
    with pytest.raises(_runtime.Error, match="has no function 'other_begin'"):
        load(image | {"entry": "other"})


def test_loaded_kernels_stay_apart_and_hold_no_descriptors(amax_images):
    x = np.float32([[1, 2], [3, 4]])
    before = len(os.listdir("/proc/self/fd"))
    loaded = [load(image) for image in amax_images * 20]
    assert len(os.listdir("/proc/self/fd")) <= before
    assert [kernel(x)[0].tolist() for kernel in loaded] == [4, [[2], [4]]] * 20


def test_threads_launch_one_kernel_at_once(amax_images):
    kernel = load(amax_images[1])
    matrices = list(np.random.default_rng(0).standard_normal((8, 300, 700), np.float32)) * 10
    with ThreadPoolExecutor(4) as pool:
        for x, (amax,) in zip(matrices, pool.map(kernel, matrices), strict=True):
            np.testing.assert_array_equal(amax, reference.amax(x, (1, 0)))


@pytest.mark.parametrize("rows", [3, 333])
@pytest.mark.parametrize(
    "copy", [Copy(block=(1, 0)), Copy(block=(1, 32)), Copy(block=(1, 32), rule="rceil")]
)
def test_product_is_the_same_for_any_thread_count(rows, copy):
    shape = rows, 1001, 3030
    (kernel,) = kernels.load([kernels.product(shape, copy, copy, "f32")])
    rng = np.random.default_rng(1)
    lhs, rhs = (rng.standard_normal((n, shape[2])) for n in shape[:2])
    # One row with extreme scales, which sends its neighbours down another path.
    lhs[rows // 2] *= 1e25
    rhs[500] *= 1e-25
    operands = [*kernels.operand(lhs, copy)[:2], *kernels.operand(rhs, copy)[:2]]
    inputs = kernels.as_inputs(kernel, operands)
    (expected,) = kernel(*inputs)
    assert np.isfinite(expected).all()

    counts = set()
    for threads in 1, 3, 64:
        (actual,), count = run_backwards(kernel, inputs, shape, threads)
        counts.add(count)
        assert actual.tobytes() == expected.tobytes()
    assert len(counts) > 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the sample is x86-64 code")
def test_version_5_image_casts_half_of_the_columns_in_groups():
    image = SAMPLE.with_name("kernel_cpu_v5.json").read_text()
    assert json.loads(image)["version"] == 5
    x = np.random.default_rng(0).standard_normal((70, 16), np.float32)
    scales, ends = np.float32([[2], [16], [64]]), np.int32([5, 61])
    codes, amax = _runtime.Kernel(image)(x, scales, ends)
    by_rows = group_reference.quantize(x[:, 8:], scales, "e4m3", ends, (0, 0))
    assert codes.tobytes() == group_reference.transpose(by_rows, ends, 32).tobytes()
    np.testing.assert_array_equal(amax, group_reference.amax(x[:, 8:], ends, (0, 0)))
    with pytest.raises(_runtime.Error, match="to be at least 1, but got 0"):
        _runtime.Kernel(image)(x, scales[:1], ends[:0])
