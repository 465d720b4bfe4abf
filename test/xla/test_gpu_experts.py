"""What XLA's GPU compiler makes of experts and of fused attention. Nothing runs."""

import jax
import jax.numpy as jnp
import pytest

import fp8opt
import xla_gpu

pytestmark = pytest.mark.filterwarnings("error:fp8opt")
CASES = [("H100", "current"), pytest.param("B200", "mxfp8", marks=pytest.mark.exhaustive)]


def squares(y):
    return jnp.square(y.astype(jnp.float32)).sum()


@pytest.mark.parametrize(("card", "recipe"), CASES)
def test_each_product_of_experts_is_one_kernel_of_ours(card, recipe):
    def loss(params, x, sizes):
        return squares(jax.lax.ragged_dot(jnp.tanh(x), params["w"], sizes))

    w, x = xla_gpu.describe([(16, 4096, 4096), (32768, 4096)], card)
    step = fp8opt.jit(jax.grad(loss, (0, 1)), recipe=recipe, strict=True)
    lowered = step.lower({"w": w}, x, jax.ShapeDtypeStruct((16,), "int32", sharding=x.sharding))
    products, _ = xla_gpu.read(lowered.compile())
    assert [product.who for product in products] == ["ours"] * 3
    assert [gemm["groups"] for gemm in step.report["gemms"] if gemm["converted"]] == [16] * 3


def test_small_experts_do_not_go_back_to_masked_dense_work():
    w, x = xla_gpu.describe([(128, 2048, 768), (8192, 2048)], "H100")
    step = fp8opt.jit(lambda w, x, sizes: jax.lax.ragged_dot(x, w["up"], sizes))
    step.lower({"up": w}, x, jax.ShapeDtypeStruct((128,), "int32", sharding=x.sharding))
    assert [gemm["converted"] for gemm in step.report["gemms"]] == [True]


@pytest.mark.exhaustive
@pytest.mark.parametrize(("card", "recipe"), CASES)
def test_attention_never_holds_its_scores(card, recipe):
    def loss(*qkv):
        return squares(jax.nn.dot_product_attention(*map(jnp.tanh, qkv), is_causal=True))

    length, heads = 16384, 8
    arguments = xla_gpu.describe([(1, length, n, 128) for n in (heads, 2, 2)], card)
    step = fp8opt.jit(jax.grad(loss, (0, 1, 2)), recipe=recipe, dpa=True)
    compiled = step.lower(*arguments).compile()
    assert [gemm.get("fused") for gemm in step.report["gemms"]] == [True] * 6
    assert xla_gpu.read(compiled)[0] == []
    assert compiled.memory_analysis().temp_size_in_bytes < heads * length**2 / 4
