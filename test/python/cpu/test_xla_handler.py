"""A compiled kernel image, launched on NumPy arrays and by XLA."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.mlir import ir
from jax.interpreters import mlir

import fp8opt
import mlp
from fp8opt import _runtime


@pytest.fixture(scope="module")
def image():
    """A kernel with one matrix as its only input."""
    step = fp8opt.jit(mlp.forward, target="cpu", fuse=False)
    images = []

    def visit(op):
        if op.name == "stablehlo.custom_call":
            images.append(op.attributes["backend_config"]["image"].value)
        return ir.WalkResult.ADVANCE

    with mlir.make_ir_context():
        text = step.lower(mlp.make_params(), mlp.make_batch()).as_text()
        ir.Module.parse(text).operation.walk(visit)
    _runtime.register_ffi()
    return next(text for text in images if json.loads(text)["inputs"] == 1)


def launch_in_xla(image, results, *inputs):
    types = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results]
    return jax.block_until_ready(jax.ffi.ffi_call("fp8_launch_cpu", types)(*inputs, image=image))


def test_both_ways_give_the_amax(image):
    x = np.asarray(mlp.make_batch(rows=32))
    results = _runtime.Kernel(image)(x)
    assert results[0] == abs(x).max()
    mlp.assert_same_bits(list(launch_in_xla(image, results, x)), results)


def test_buffers_that_do_not_fit_are_refused(image):
    kernel, x = _runtime.Kernel(image), np.ones((32, 32), np.float32)
    results = kernel(x)
    for inputs, message in [
        ([x.astype(jnp.bfloat16)], "input 0 to hold f32"),
        ([x[0]], "input 0 to have rank 2"),
        ([x, x], "expects 1 inputs"),
    ]:
        with pytest.raises(jax.errors.JaxRuntimeError, match=message):
            launch_in_xla(image, results, *inputs)
    with pytest.raises(fp8opt.Error, match="must hold float32"):
        kernel(x.astype(np.float64))
    with pytest.raises(fp8opt.Error, match="row-major"):
        kernel.launch(x.T, *results)


def test_a_damaged_image_stops_the_build_of_the_executable(image):
    x = np.ones((32, 32), np.float32)
    with pytest.raises(jax.errors.JaxRuntimeError, match="kernel image is damaged"):
        launch_in_xla(image[:-9], [x], x)
