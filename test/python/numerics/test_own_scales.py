"""No tensor meets a scale that was not made for it."""

import contextlib
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import emulation
import fp8opt
import harness
import kernel_oracle
import reference
from fp8opt._runtime import Kernel
from golden import assert_same_bits
from layers import distance
from simulated_gpu import SimulatedGpu

FORMATS = Path(__file__).parents[2] / "data/formats"
f32 = np.float32
each_cpu_target = pytest.mark.parametrize("target", ["portable", "cpu"])


def draw_model(rng):
    """A loss, its weights, and a maker of batches. Its values stay far inside f32's range."""
    widths = rng.choice([32, 48, 64, 96], rng.integers(3, 6))
    input_size, loss_size = 10 ** rng.uniform(-6, 6), 10 ** rng.uniform(-9, 6)
    sizes = 10 ** rng.uniform(-4, 4, len(widths) - 1)
    activation = [jnp.tanh, jax.nn.gelu, jax.nn.silu][rng.integers(3)]
    params = {
        f"w{i}": (rng.standard_normal(widths[i : i + 2]) * size / widths[i] ** 0.5).astype(f32)
        for i, size in enumerate(sizes)
    }

    def loss(params, x, y):
        for i, size in enumerate(sizes):
            x = activation(x @ params[f"w{i}"] / (size * (1 if i else input_size)))
        return loss_size * jnp.mean((x - y) ** 2)

    def draw_batch():
        x, y = (rng.standard_normal((256, n), f32) for n in widths[[0, -1]])
        return x * f32(input_size), y

    return loss, params, draw_batch


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(6, 48))]
)
def test_every_gradient_from_the_first_is_within_the_noise_of_fp8(seed):
    rng = np.random.default_rng(seed)
    loss, params, draw_batch = draw_model(rng)
    options = emulation.RECIPES[rng.integers(len(emulation.RECIPES))]
    if seed % 3:
        options = {
            "recipe": "delayed",
            "format": ["hybrid", "e4m3"][rng.integers(2)],
            "margin": int(rng.integers(3)),
            "interval": int(rng.integers(1, 4)),
            "pow2": bool(rng.integers(2)),
        }
    step = fp8opt.jit(jax.grad(loss), target=["cpu", "portable"][seed % 2], **options)
    wide = jax.jit(jax.grad(loss))
    for number in range(4):
        batch = draw_batch()
        actual, expected = step(params, *batch), wide(params, *batch)
        worst = max(distance(actual[name], expected[name]) for name in params)
        # E5M2 has one bit less. An error of 0 would mean that nothing ran in FP8.
        assert 1e-3 < worst < (0.3 if options["format"] == "e5m2" else 0.2), (number, options)


def forward(params, x):
    return x @ params["w"]


def weight_gradient(params, x, dy):
    y, back = jax.vjp(lambda params: forward(params, x), params)
    return y, back(dy)[0]["w"]


W, X, DY = np.random.default_rng(0).standard_normal((3, 64, 64), f32)


@each_cpu_target
def test_an_evaluation_with_no_calibration_is_right(target):
    with pytest.warns(match="own amax"):
        y = fp8opt.jit(forward, recipe="delayed", target=target)({"w": W * 1e-6}, X * 1e6)
    assert distance(y, X @ W) < 0.06


@each_cpu_target
def test_each_step_in_a_scan_has_a_scale_of_its_own(target):
    def steps(params, dys):
        return jax.lax.map(lambda dy: weight_gradient(params, X, dy)[1], dys)

    dys = np.stack([DY * 1e-9, DY * 1e9])
    gradients = fp8opt.jit(steps, recipe="delayed", target=target)({"w": W}, dys)
    assert max(map(distance, gradients, X.T @ dys)) < 0.1


@each_cpu_target
@pytest.mark.parametrize("margin", [-1, 2])
def test_a_weight_is_never_clipped(target, margin):
    step = fp8opt.jit(weight_gradient, recipe="delayed", margin=margin, target=target)
    step({"w": W}, 2 * X, DY)
    assert distance(step({"w": 50 * W}, X, DY)[0], X @ (50 * W)) < 0.06


@each_cpu_target
@pytest.mark.parametrize("recipe", ["delayed", "current", "rowwise", "mxfp8"])
def test_an_infinity_shows_and_spoils_nothing_else(target, recipe):
    step = fp8opt.jit(weight_gradient, recipe=recipe, target=target)
    small = DY * 1e-9
    overflowed = small.copy()
    overflowed[3, 5] = np.inf
    gradient = np.asarray(step({"w": W}, X, overflowed)[1])
    assert np.isnan(gradient[:, 5]).all()
    assert distance(np.delete(gradient, 5, 1), np.delete(X.T @ small, 5, 1)) < 0.1
    step({"w": W}, X, 8 * small)
    assert distance(step({"w": W}, X, 8 * small)[1], X.T @ (8 * small)) < 0.1


def test_attention_over_many_keys_keeps_its_probabilities():
    def attention(params, x):
        q, k, v = (x @ params[name] for name in "qkv")
        return (jax.nn.softmax(q @ k.T / 8) @ v).mean()

    x = np.random.default_rng(0).standard_normal((2048, 64), f32)
    params = {"q": 0.08 * W, "k": 0.08 * X, "v": np.zeros_like(W)}
    params["v"][0], x[:, 0] = 1, 1
    value, _ = fp8opt.jit(jax.value_and_grad(attention), dpa=True)(params, x)
    assert value == pytest.approx(1, abs=0.07)


@each_cpu_target
@pytest.mark.parametrize("exponent", [-127, -126.5])
def test_the_least_scales_of_mxfp8(target, exponent):
    x, w = np.full((16, 32), 448 * 2**exponent, f32), np.full((32, 16), 2.0**100, f32)
    y = fp8opt.jit(forward, recipe="mxfp8", target=target)({"w": w}, x)
    np.testing.assert_allclose(y, x @ w, rtol=0.02)


@pytest.mark.parametrize("target", ["target=cpu", "target=sm_90 gemm=kernel"])
def test_a_cast_shares_the_kernel_of_its_amax_and_of_the_product_before_it(target):
    def loss(params, x):
        return jnp.square(jax.nn.relu(x @ params["a"]) @ params["b"]).sum()

    module = jax.export.export(jax.jit(jax.grad(loss)))({"a": W, "b": W}, X).mlir_module()
    dialect = harness.fp8_opt(module, "--fp8-pipeline=recipe=delayed target=dialect")
    kernels = kernel_oracle.find_kernels(harness.fp8_opt(dialect, f"--fp8-form-kernels={target}"))
    casts = [kernel for kernel in kernels if {"amax", "quantize"} & {*kernel.names}]
    assert all({"amax", "quantize"} <= {*kernel.names} for kernel in casts)
    products = [kernel for kernel in casts if "dot" in kernel.names]
    assert products
    kernel_oracle.check_kernels(products[:1], target.split()[0])


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_the_samples_of_version_4_run_again_only_for_a_scale_that_does_not_fit(name):
    image = (FORMATS / f"kernel_{name}_v4.json").read_text()
    assert json.loads(image)["version"] == 4
    x = np.random.default_rng(0).uniform(-7, 7, (160, 144)).astype(ml_dtypes.bfloat16)
    x[-1, -1] = 8
    with SimulatedGpu() if name == "cuda" else contextlib.nullcontext():
        kernel = Kernel(image)
        # The sample's target is 224, and its limit 448.
        for stored, used in (0, 28), (3, 3), (56, 56), (57, 28):
            codes, inverse, amax = kernel(x, np.array(stored, f32))
            assert (inverse, amax) == (1 / f32(used), 8)
            assert_same_bits(codes.view(np.uint8), reference.quantize(x, used, "e4m3"))
