"""GPU kernels at the edges: padded K, scales far from 1, and the newest architectures."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import fp8opt
import harness
import kernel_oracle
from benchmarks.bodies import Body, Copy
from fp8opt._runtime import Kernel
from simulated_gpu import SimulatedGpu
from triton_builds import check_machine_code, compile_functions, read_dump, run

SAMPLE = Path(__file__).parents[2] / "data/formats/kernel_cuda_v3.json"
E4M3 = ml_dtypes.float8_e4m3fn


def gradient(w, x):
    return jax.grad(lambda w: jnp.square(jnp.tanh(jnp.tanh(x) @ w)).sum())(w)


def export(tokens):
    shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in [(35, 48), (tokens, 35)]]
    return jax.export.export(jax.jit(gradient))(*shapes).mlir_module()


@pytest.mark.parametrize(
    "recipe", ["delayed", pytest.param("blockwise", marks=pytest.mark.exhaustive)]
)
def test_casts_and_epilogues_pad_their_codes_with_zeros(recipe):
    dialect = harness.fp8_opt(export(37), f"--fp8-pipeline=recipe={recipe} target=dialect")
    flags = (
        f"--fp8-{name}=target=sm_90 gemm=kernel" for name in ("place-products", "form-kernels")
    )
    padding = [
        k for k in kernel_oracle.find_kernels(harness.fp8_opt(dialect, *flags)) if "pad" in k.names
    ]
    assert {"dot" in kernel.names for kernel in padding} == {True, False}
    kernel_oracle.check_kernels(padding, "target=sm_90")


def test_a_symbolic_k_gets_the_large_tiles(tmp_path):
    [tokens] = jax.export.symbolic_shape("tokens")
    options = f"target=sm_90 gemm=kernel dump-kernels={tmp_path} keep-gemms=fprop"
    (tmp_path / "step.mlir").write_text(
        harness.fp8_opt(export(tokens), f"--fp8-pipeline={options}")
    )
    [wgrad] = [k.record for k in read_dump(tmp_path) if "fp8.dot" in k.record["module"]]
    assert wgrad["sizes"][-1] is None and "descriptors" in wgrad["plan"]
    rng = np.random.default_rng(0)
    w, x = (rng.normal(0, 0.3, shape).astype(np.float32) for shape in [(35, 48), (21, 35)])
    with SimulatedGpu():
        ours = np.asarray(fp8opt.load(tmp_path / "step.mlir")(w, x))
    expected = fp8opt.jit(gradient, target="portable", keep_gemms="fprop")(w, x)
    np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize("rows", [0, 5, 16, 70])
def test_the_sample_of_version_3_runs(rows):
    assert json.loads(SAMPLE.read_text())["version"] == 3
    x = np.random.default_rng(0).integers(-8, 8, (rows, 16)).astype(ml_dtypes.bfloat16)
    with SimulatedGpu():
        [codes] = Kernel(SAMPLE.read_text())(x, np.array(2, np.float32))
    expected = np.pad(2 * x.T.astype(np.float32), [(0, 0), (0, -rows % 16)])
    np.testing.assert_array_equal(codes.astype(np.float32), expected)


def product(block=None):
    b = Body()
    return b.function([b.dot((16, 16, 128), Copy(block=block), Copy(block=block), "f32")])


@pytest.mark.parametrize("block", [None, (1, 0)], ids=["per tensor", "rowwise"])
def test_inverse_scales_whose_product_leaves_the_range_of_f32(tmp_path, block):
    [kernel] = compile_functions([product(block)], "sm_90", tmp_path)
    for code, left, right in [(448, 1.1e-22, 1.3e-22), (2**-9, 1e20, 3e19), (448, 1e37, 1e-37)]:
        codes = np.full((16, 128), code).astype(E4M3)
        scales = [np.full((16, 1) if block else (), each, np.float32) for each in (left, right)]
        [y] = run(kernel.image, [codes, scales[0], codes, scales[1]], [16, 16, 128])
        np.testing.assert_allclose(y, 128 * code**2 * left * right, rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "instruction"), [("sm_103", "tcgen05.mma"), ("sm_121", "mma.sync")]
)
def test_the_newest_architectures_multiply_on_their_tensor_cores(tmp_path, target, instruction):
    [kernel] = compile_functions([product()], target, tmp_path)
    check_machine_code(kernel)
    assert f".target {target}a" in kernel.ptx and instruction in kernel.ptx
