"""Weights that arrive in FP8 keep their codes."""

import json
import struct

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fp8opt

E4M3 = jnp.float8_e4m3fn
RNG = np.random.default_rng(0)
# FP8 holds it exactly under every recipe, so any error is the weight's.
IDENTITY = np.eye(160, dtype=np.float32)


def make_weight(block, stack=(), shape=(160, 160)):
    codes = jnp.asarray(20 * RNG.standard_normal((*stack, *shape)), E4M3)
    counts = [
        -(-size // extent) if extent else 1 for size, extent in zip(shape, block, strict=True)
    ]
    return fp8opt.Quantized(codes, jnp.asarray(RNG.uniform(0.1, 3, (*stack, *counts)), "f4"), block)


def list_gemms(step):
    return {(g["site"], g["role"]): g for g in step.report["gemms"]}


@pytest.mark.parametrize(
    ("block", "recipe", "has_dgrad"),
    [
        ((128, 128), "blockwise", True),
        ((1, 0), "rowwise", False),
        pytest.param((0, 0), None, True, marks=pytest.mark.exhaustive),
        pytest.param((1, 32), "mxfp8", False, marks=pytest.mark.exhaustive),
    ],
)
def test_codes_choose_their_recipe_and_serve_both_passes(block, recipe, has_dgrad):
    def both(params, x):
        y, pull = jax.vjp(lambda x: x @ params["w"].T, x)
        return y, pull(x)[0]

    params, step = {"w": make_weight(block)}, fp8opt.jit(both, strict=True)
    y, dx = step(params, IDENTITY)
    np.testing.assert_allclose([y.T, dx], [params["w"].widen()] * 2, rtol=1e-6)
    gemms = list_gemms(step)
    assert gemms["w", "fprop"]["stored"]
    assert gemms["w", "fprop"].get("recipe", {}).get("recipe") == recipe
    assert gemms["w", "dgrad"]["converted"] == has_dgrad


def test_a_scan_takes_each_layers_codes():
    def forward(params, x):
        return jax.lax.scan(lambda _, w: (None, x @ w), None, params["w"])[1]

    params, step = {"w": make_weight((0, 1), stack=(3,))}, fp8opt.jit(forward, strict=True)
    np.testing.assert_allclose(step(params, IDENTITY), params["w"].widen(), rtol=1e-6)


@pytest.mark.parametrize(
    ("widen", "is_converted"),
    [
        (lambda w, s: w, True),
        (lambda w, s: w * s[0, 0], True),
        (lambda w, s: s[0] * w, True),
        (lambda w, s: w * s, False),
    ],
)
def test_a_models_own_dequantization_is_not_rounded_again(widen, is_converted):
    params = {"w": make_weight((0, 0)).value, "s": RNG.uniform(0.1, 3, (160, 160)).astype("f4")}

    def forward(params, x):
        return x @ widen(params["w"].astype(jnp.float32), params["s"])

    step = fp8opt.jit(forward, target="portable")
    np.testing.assert_allclose(step(params, IDENTITY), forward(params, IDENTITY), rtol=1e-6)
    assert list_gemms(step)["w", "fprop"]["converted"] == is_converted


def test_reused_frozen_weights_are_held_once():
    def loss(adapter, base, x):
        return jnp.sum(jnp.tanh((x + x @ adapter) @ base["w"]))

    arguments = IDENTITY / 9, {"w": RNG.standard_normal((160, 160)).astype("f4")}, IDENTITY[:8]
    step = fp8opt.jit(jax.grad(loss), reuse_weights=True)
    packed = step.pack(*arguments)
    assert sum(x.nbytes for x in jax.tree.leaves(packed[1])) < 160 * 160 + 64
    np.testing.assert_array_equal(step(*packed), fp8opt.jit(jax.grad(loss))(*arguments))


def test_a_checkpoint_loads_as_a_tree(tmp_path):
    weight = make_weight((128, 128))
    tensors = {
        "up.weight": ("F8_E4M3", weight.value),
        "up.weight_scale_inv": ("F32", weight.scale),
        "up.bias": ("BF16", jnp.arange(160, dtype=jnp.bfloat16)),
    }
    header, data = {}, b""
    for name, (dtype, array) in tensors.items():
        offsets = [len(data), len(data := data + array.tobytes())]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    (tmp_path / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    settings = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": settings}))

    params = fp8opt.load_weights(tmp_path, dtype=jnp.float32)
    assert params.keys() == {"up.weight", "up.bias"}
    step = fp8opt.jit(lambda params, x: x @ params["up.weight"].T + params["up.bias"], strict=True)
    np.testing.assert_allclose(step(params, IDENTITY), weight.widen().T + np.arange(160), atol=1e-4)
