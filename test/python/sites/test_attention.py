"""dpa and mha find attention however it is written, and match an emulation."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import attention_emulation
import graphs
from layers import distance
from meshes import slow
from models import attention, stacks

CURRENT, DELAYED, MXFP8 = ({"recipe": recipe} for recipe in ("current", "delayed", "mxfp8"))
MHA = {"mha": True}
# An f32 sum in another order tips a few codes. Leaving out one cast moves results by 2% or more.
TOLERANCE = 5e-3


def with_core(core):
    return functools.partial(attention.layer, core=core)


def scanned(layer):
    return lambda x, params: stacks.scanned(params, x, layer)


def unrolled(layer):
    return lambda x, params: functools.reduce(
        lambda x, i: layer(x, stacks.take(params, i)), (0, 1), x
    )


def emulate(layers, params, x, dy):
    stacked = params["q"].ndim == 3
    for index, layer in enumerate(layers):
        x = layer.forward(x, stacks.take(params, index) if stacked else params)
    grads = []
    for layer in reversed(layers):
        dy, grad = layer.backward(dy)
        grads.insert(0, grad)
    return x, (dy, jax.tree.map(lambda *g: np.stack(g), *grads) if stacked else grads[0])


def assert_matches_emulation(model, params, options, target, **emulated):
    def both_passes(params, x, dy):
        y, backward = jax.vjp(model, x, params)
        return y, backward(dy)

    step = graphs.jit(both_passes, dpa=True, target=target, strict=True, **options)
    depth = len(params["q"]) if params["q"].ndim == 3 else 1
    layers = [attention_emulation.Layer(options, **emulated) for _ in range(depth)]
    for number in range(3):
        inputs = attention.make_batch(number), attention.make_batch(number + 3)
        errors = jax.tree.map(distance, step(params, *inputs), emulate(layers, params, *inputs))
        assert max(jax.tree.leaves(errors)) < TOLERANCE * depth**2, (number, errors)

    products = [gemm for gemm in step.report["gemms"] if gemm["role"] == "activation"]
    assert {gemm.get("fused", False) for gemm in products} == {emulated.get("fused", True)}
    expected = {
        f"q/attn/{name}{f'[{index}]' * (depth > 1)}": float(quantizer.scale)
        for index, layer in enumerate(layers)
        for name, quantizer in layer.core.quantizers.items()
        if getattr(quantizer, "scale", 0)
    }
    scales = {k.rpartition("/")[0]: v for k, v in step.state.scales().items() if "/attn" in k}
    assert scales == pytest.approx(expected, rel=TOLERANCE * depth**2)


@pytest.mark.parametrize(
    ("core", "kv_heads", "options", "target"),
    [
        (attention.einsum, 4, CURRENT, "cpu"),
        (attention.einsum, 4, DELAYED, "portable"),
        (attention.matmul, 4, MXFP8, "cpu"),
        (attention.spelled_out, 4, CURRENT | MHA, "portable"),
        (attention.grouped, 2, DELAYED, "cpu"),
        (attention.repeated, 2, MXFP8, "portable"),
        (attention.from_jax, 2, CURRENT, "portable"),
        (attention.from_jax, 1, DELAYED | MHA, "cpu"),
        (attention.from_flax, 4, DELAYED, "cpu"),
    ],
    ids=graphs.describe,
)
def test_each_style(core, kv_heads, options, target):
    factor = attention.HEAD**-0.5 if core is attention.from_flax else 1
    params = attention.make_params(kv_heads)
    assert_matches_emulation(with_core(core), params, options, target, query_factor=factor)


@pytest.mark.parametrize(
    ("model", "depth", "options", "target"),
    [
        pytest.param(jax.checkpoint(attention.layer), (), DELAYED, "cpu", id="remat"),
        pytest.param(with_core(jax.checkpoint(attention.einsum)), (), CURRENT, "cpu", id="core"),
        pytest.param(unrolled(attention.layer), (2,), DELAYED, "cpu", id="unrolled"),
        pytest.param(scanned(attention.layer), (2,), DELAYED, "cpu", id="scan"),
        pytest.param(scanned(attention.layer), (2,), MXFP8, "cpu", id="scan-mxfp8"),
    ],
)
def test_scanned_and_recomputed(model, depth, options, target):
    assert_matches_emulation(model, attention.make_params(4, *depth), options, target)


def test_recomputing_the_layers_of_a_scan_changes_nothing():
    plain, again = (
        graphs.jit(attention.gradients(scanned(layer)), dpa=True, target="cpu", **CURRENT)
        for layer in (attention.layer, jax.checkpoint(attention.layer))
    )
    for number in range(3):
        arguments = attention.make_params(4, 2), attention.make_batch(number)
        graphs.assert_same(again(*arguments), plain(*arguments))
    assert again.state.scales() == pytest.approx(plain.state.scales())


@pytest.mark.parametrize("options", [CURRENT, DELAYED], ids=graphs.describe)
def test_the_variable_keeps_the_backward_pass_wide(options, monkeypatch):
    monkeypatch.setenv("NVTE_FP8_DPA_BWD", "0")
    params = attention.make_params()
    assert_matches_emulation(attention.layer, params, options, "cpu", fp8_backward=False)


@pytest.mark.parametrize(
    "other", [{"options": DELAYED | MHA}, {"fp8_backward": False}, {"fused": False}]
)
def test_the_tolerance_tells_the_modes_apart(other):
    def gradient(**arguments):
        layers = [attention_emulation.Layer(**{"options": DELAYED, **arguments})]
        inputs = attention.make_params(), attention.make_batch(), attention.make_batch(1)
        return [emulate(layers, *inputs) for _ in range(2)][-1][1][1]["q"]

    assert distance(gradient(**other), gradient()) > 3 * TOLERANCE


def _scores(q, k):
    return jnp.einsum("btnh,bsnh->bnts", q, k)


def _mix(s, v):
    return jnp.einsum("bnts,bsnh->btnh", s, v)


def rotary(q, k, v):
    q, k = (0.6 * x + 0.8 * jnp.concatenate([-x[..., 8:], x[..., :8]], -1) for x in (q, k))
    return attention.einsum(q, k, v)


def capped(q, k, v):
    return _mix(attention.softmax(30 * jnp.tanh(_scores(q, k) / 30)), v)


def dropout(q, k, v, kept=0.9):
    s = attention.softmax(_scores(q, k))
    return _mix(jnp.where(jax.random.bernoulli(jax.random.key(0), kept, s.shape), s / kept, 0), v)


@pytest.mark.parametrize(
    ("wrap", "depth", "options", "target", "fp8_backward"),
    [
        (lambda layer: layer, (), CURRENT, "portable", True),
        slow(lambda layer: layer, (), DELAYED, "cpu", False),
        slow(jax.checkpoint, (), DELAYED | MHA, "cpu", True),
        slow(scanned, (2,), DELAYED, "cpu", True),
        slow(scanned, (2,), MXFP8, "cpu", True),
    ],
    ids=graphs.describe,
)
def test_attention_that_writes_out_its_scores(
    wrap, depth, options, target, fp8_backward, monkeypatch
):
    monkeypatch.setenv("NVTE_FP8_DPA_BWD", str(int(fp8_backward)))
    model = wrap(with_core(functools.partial(dropout, kept=1.0)))
    params = attention.make_params(4, *depth)
    assert_matches_emulation(model, params, options, target, fp8_backward=fp8_backward, fused=False)


def normalized_last(q, k, v):
    powers = jnp.exp(_scores(q, k))
    return _mix(powers, v) / powers.sum(-1).swapaxes(1, 2)[..., None]


def in_bf16(q, k, v):
    return attention.from_jax(*(x.astype(jnp.bfloat16) for x in (q, k, v))).astype(q.dtype)


@pytest.mark.parametrize("core", [rotary, capped, dropout, normalized_last, in_bf16])
def test_variants_are_converted_only_on_request(core):
    arguments = attention.make_params(), attention.make_batch()
    source = graphs.export(attention.gradients(with_core(core)), *arguments)
    for flags, dpa, site in (
        ((), False, "q"),
        ((), True, "q"),
        (("--strip-debuginfo",), True, "arg2"),
    ):
        gemms = graphs.report_of(source, *flags, dpa=dpa)["gemms"]
        found = [(g["site"], g["converted"]) for g in gemms if g["role"] == "activation"]
        assert found == [(f"{site}/attn", dpa)] * 6


def test_a_product_of_activations_without_a_softmax_is_not_attention():
    layer = with_core(lambda q, k, v: _mix(_scores(q, k), v))
    source = graphs.export(
        attention.gradients(layer), attention.make_params(), attention.make_batch()
    )
    gemms = graphs.report_of(source, dpa=True)["gemms"]
    assert [g["converted"] for g in gemms if g["role"] == "activation"] == [False] * 6
