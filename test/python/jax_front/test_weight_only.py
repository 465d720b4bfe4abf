"""Under weight-only, a model is the wide one with rounded weights."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fp8opt
from cpu_launches import ISAS

RNG = np.random.default_rng(0)
K, N = 300, 70


def draw(*shape, dtype=jnp.float32):
    return jnp.asarray(RNG.standard_normal(shape), dtype)


def round_weight(weight, recipe):
    """FP8 holds an identity exactly under every recipe."""
    step = fp8opt.jit(lambda params, x: x @ params["w"], recipe=recipe, target="portable")
    return np.asarray(step({"w": weight.astype("f4")}, np.eye(len(weight), dtype="f4")), "f8")


def jit(function, **options):
    return fp8opt.jit(function, **{"target": "cpu", **options}, weight_only=True, strict=True)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("recipe", ["rowwise", "blockwise", "mxfp8"])
def test_kernels_read_inputs_of_every_type(isa, recipe):
    def forward(params, inputs):
        return [
            jnp.dot(x, params[x.dtype.name], preferred_element_type=jnp.float32) for x in inputs
        ]

    dtypes = "float32", "bfloat16", "float16"
    # All three types hold it.
    weight = jnp.round(32 * draw(K, N)) / 32
    params = {dtype: weight.astype(dtype) for dtype in dtypes}
    inputs = [draw(rows, K, dtype=dtype) for rows in (3, 37) for dtype in dtypes]
    gains = [np.array([[1], [2.0**40], [2.0**-40]]), *[1] * 5]
    inputs = [(x * gain).astype(x.dtype) for x, gain in zip(inputs, gains, strict=True)]
    step = jit(forward, recipe=recipe, cpu_isa=isa, include="*")
    try:
        results = step(params, inputs)
    except (fp8opt.Error, jax.errors.JaxRuntimeError) as error:
        if "this processor lacks" not in str(error):
            raise
        pytest.skip(str(error))
    assert "stablehlo.dot_general" not in step.lower(params, inputs).as_text()
    rounded = round_weight(weight, recipe)
    for x, y, gain in zip(inputs, results, gains, strict=True):
        np.testing.assert_allclose(y / gain, np.asarray(x, "f8") / gain @ rounded, atol=1e-4)


@pytest.mark.parametrize("target", ["cpu", "portable"])
@pytest.mark.parametrize("recipe", ["rowwise", "current"])
def test_gradients_through_a_residual_stream(target, recipe):
    def loss(params, x):
        x = x + x @ params["a"]
        # Here the weight is the left operand.
        return jnp.sum(jnp.tanh(jnp.einsum("kn,mk->nm", params["b"], jax.nn.gelu(x))))

    params, x = {"a": draw(K, K) / 17, "b": draw(K, N) / 17}, draw(8, K)
    rounded = {name: round_weight(w, recipe).astype("f4") for name, w in params.items()}
    grad = jax.grad(loss, (0, 1))
    ours = jit(grad, recipe=recipe, target=target)(params, x)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, grad(rounded, x))


def test_an_input_that_the_result_replaces_is_read_whole():
    weight, x = draw(1024, 1024) / 32, draw(16, 1024)
    expected = np.asarray(x) + np.asarray(x) @ round_weight(weight, "rowwise")
    step = jit(lambda params, x: x + x @ params["w"], recipe="rowwise", donate_argnums=1)
    np.testing.assert_allclose(step({"w": weight}, x), expected, atol=1e-4)


def test_a_stack_of_experts():
    weights, x = draw(3, K, N), draw(3, 5, K)
    expected = np.asarray(x) @ np.stack([round_weight(w, "blockwise") for w in weights])
    step = jit(lambda params, x: x @ params["w"], recipe="blockwise")
    np.testing.assert_allclose(step({"w": weights}, x), expected, atol=1e-4)
