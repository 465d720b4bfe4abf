"""fp8rt/step.h, on libraries from fp8-run --emit-shared."""

import ctypes
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fp8opt
from fp8opt import _runtime

DATA = Path(__file__).parents[2] / "data"
MODULE = """
ml_program.global private mutable @calls(dense<0.0> : tensor<f32>) : tensor<f32>
func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<f32>, tensor<2xf32>) {
  %c1 = arith.constant 1 : index
  %second = tensor.extract %x[%c1] : tensor<?xf32>
  %y = math.tanh %x : tensor<?xf32>
  %step = tensor.from_elements %second : tensor<f32>
  %old = ml_program.global_load @calls : tensor<f32>
  %new = arith.addf %old, %step : tensor<f32>
  ml_program.global_store @calls = %new : tensor<f32>
  %weights = arith.constant dense<[3.0, 4.0]> : tensor<2xf32>
  return %y, %new, %weights : tensor<?xf32>, tensor<f32>, tensor<2xf32>
}"""


class Step:
    def __init__(self, path):
        self.handle = ctypes.c_void_p()
        _runtime.call("fp8StepLoad", bytes(path), ctypes.byref(self.handle))

    def __call__(self, *arrays, count=3):
        """Views of the step's own memory."""
        inputs = (_runtime.Buffer * len(arrays))(
            *((a.ctypes.data, (ctypes.c_int64 * a.ndim)(*a.shape), a.ndim) for a in arrays)
        )
        results = (_runtime.Buffer * count)()
        sizes = ctypes.c_size_t(len(arrays)), ctypes.c_size_t(count)
        _runtime.call("fp8StepRun", self.handle, inputs, sizes[0], results, sizes[1])
        floats = ctypes.POINTER(ctypes.c_float)
        return [
            np.ctypeslib.as_array(ctypes.cast(r.data, floats), tuple(r.shape[: r.rank]))
            for r in results
        ]

    def __del__(self):
        _runtime.library().fp8StepDestroy(self.handle)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("step") / "step.so"
    command = [_runtime.compiler_path().with_name("fp8-run"), "-", f"--emit-shared={path}"]
    subprocess.run(command, input=MODULE, text=True, check=True)
    return path


def test_steps_share_nothing(library):
    first, second = Step(library), Step(library)
    x = np.array([1, 2, 3], np.float32)
    y, _, weights = first(x)
    np.testing.assert_array_equal(weights, [3, 4])
    y, total, _ = first(y)
    np.testing.assert_allclose(y, np.tanh(np.tanh(x)), rtol=1e-6)
    np.testing.assert_allclose(total, 2 + np.tanh(2), rtol=1e-6)
    assert second(x)[1] == 2


def test_a_failure_keeps_the_earlier_results(library):
    step, x = Step(library), np.array([1, 2], np.float32)
    y = step(x)[0]
    for arguments, message in [
        ([x[:1]], "out-of-bounds"),
        ([x[None]], r"'arg0' must have the shape \[\?\], but has \[1, 2\]"),
        ([x, x], "has 1 arguments and 3 results, but got 2 and 3"),
    ]:
        with pytest.raises(fp8opt.Error, match=message):
            step(*arguments)
    np.testing.assert_allclose(y, np.tanh(x), rtol=1e-6)
    assert step(x)[1] == 4


def test_other_files_are_refused(library, tmp_path):
    path, whole = tmp_path / "other.so", library.read_bytes()
    binary = whole.rpartition(b"\n// fp8.crc32")[0]
    for contents, message in [
        (whole.replace(b'"arg0"', b'"arg1"'), "checksum does not match"),
        (binary[:-100], "not a whole library"),
        (MODULE.encode(), "not a whole library"),
        (binary.replace(b"fp8_step\0", b"fp8_stop\0"), "not a whole library"),
        (binary.replace(b'"version":1', b'"version":2'), "has version 2"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(fp8opt.Error, match=message):
            Step(path)
    with pytest.raises(fp8opt.Error, match="No such file"):
        Step(tmp_path / "absent.so")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the sample is x86-64 code")
def test_version_1_still_runs():
    # Small integers are exact in FP8 at the first step, whose scales are 1.
    x = np.random.default_rng(0).integers(-3, 4, (5, 32)).astype(np.float32)
    w, rate = np.eye(32, 16, dtype=np.float32), np.array(0.5, np.float32)
    step = Step(DATA / "formats/step_v1.so")
    loss, new = step(w, x, x @ w - 2, rate, count=2)
    assert loss == 5 * 16 * 4
    np.testing.assert_array_equal(new, w - x.T @ np.ones((5, 16)))
