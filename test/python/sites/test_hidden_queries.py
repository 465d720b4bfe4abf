"""A query whose keys are all hidden gets the framework's output and gradients.

Those depend on how it is masked: a finite mask that is added hides nothing from such a query.
"""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphs
from layers import distance
from meshes import slow
from models.common import normal

LENGTH, HEAD = 40, 16
# Padded on the left, in part and wholly.
REAL = (np.arange(LENGTH) >= np.int32([[24], [LENGTH]]))[:, None, None]
f32, bf16, f16 = jnp.float32, jnp.bfloat16, jnp.float16
LEAST = float(jnp.finfo(bf16).min)


def tri():
    return jnp.tri(LENGTH, dtype=bool)


def add(s, mask, low):
    return s + jnp.where(mask, 0, low).astype(s.dtype)


def alibi(s):
    slopes = 2 ** -(1 + jnp.arange(2) / 2)[:, None, None]
    return s - (slopes * abs(jnp.arange(LENGTH)[:, None] - jnp.arange(LENGTH))).astype(s.dtype)


# Each takes the scores, the padding as truths and as a bias, and the value that hides a key.
MASKS = {
    "one": lambda s, real, bias, low: add(s, tri() & real, low),
    "two": lambda s, real, bias, low: add(add(s, tri(), low), real, low),
    "indices": lambda s, real, bias, low: add(s, tri() & (jnp.arange(LENGTH) >= 24), low),
    "only_earlier": lambda s, real, bias, low: add(s, jnp.tri(LENGTH, k=-24, dtype=bool), low),
    "product": lambda s, real, bias, low: s + (1 - (tri() & real).astype(s.dtype)) * low,
    "argument": lambda s, real, bias, low: s + bias,
    "rounded_later": lambda s, real, bias, low: (s.astype(f32) + bias).astype(s.dtype),
    "causal_and_argument": lambda s, real, bias, low: add(s, tri(), low) + bias,
    "with_alibi": lambda s, real, bias, low: add(alibi(s), tri() & real, low),
    "selected_infinite": lambda s, real, bias, low: jnp.where(tri(), s + bias, -jnp.inf),
    "selected_lower": lambda s, real, bias, low: jnp.where(tri(), add(s, real, low), -1e30),
    "selected_padding": lambda s, real, bias, low: jnp.where(real, add(s, tri(), low), -1e30),
    "selected_twice": lambda s, real, bias, low: jnp.where(tri(), jnp.where(real, s, low), low),
    "causal": lambda s, real, bias, low: add(s, tri(), low),
    "causal_alibi": lambda s, real, bias, low: add(alibi(s), tri(), low),
    "selected_alibi": lambda s, real, bias, low: jnp.where(tri(), alibi(s), low),
    # Here a query attends to keys whose scores get no gradient, and to others.
    "tie": lambda s, real, bias, low: jnp.where(tri(), add(s, real, low), low),
    "tie_with_argument": lambda s, real, bias, low: jnp.where(tri(), s, low) + bias,
    "two_values": lambda s, real, bias, low: jnp.where(tri(), jnp.where(real, s, low), -jnp.inf),
    "two_types": lambda s, real, bias, low: add((s + bias).astype(f32), tri(), low),
}


def make_step(name, low):
    def attend(q, k, v, real, bias):
        s = MASKS[name](-q @ -k.mT / 4, real, bias, low)
        return jax.nn.softmax(s.astype(f32)).astype(v.dtype) @ -v

    def step(q, k, v, dy, real, bias):
        y, backward = jax.vjp(lambda *qkv: attend(*qkv, real, bias), q, k, v)
        return y, *backward(dy)

    return step


def make_operands(dtype, low):
    qkv = (normal(name, 2, 2, LENGTH, HEAD).astype(dtype) for name in "qkvd")
    return *qkv, REAL, np.where(REAL, 0, low).astype(dtype)


def run(name, low, dtype, target="cpu"):
    """Compares both passes with JAX's, and returns True if they are fused, or else the reason."""
    function, operands = make_step(name, low), make_operands(dtype, low)
    step = graphs.jit(function, dpa=True, target=target)
    # Op by op, since jax.jit skips roundings to 16 bits that the graph has.
    wide = function(*map(jnp.asarray, operands))
    ours, wide = ([np.asarray(x, np.float32) for x in each] for each in (step(*operands), wide))
    # The first queries see no key, and the first keys are seen by no other query.
    for part in np.s_[:], np.s_[..., :24, :]:
        for actual, expected in zip(ours, wide, strict=True):
            if expected[part].any():
                assert distance(actual[part], expected[part]) < 0.16
            else:
                assert not actual[part].any()
    (outcome,) = {gemm.get("fused") or gemm["unfused"] for gemm in step.report["gemms"]}
    return outcome


QUICK = [
    ("one", -1e9, f32),
    ("two", LEAST, f32),
    ("causal_and_argument", -1e4, bf16),
    ("selected_lower", -1e9, f32),
]
ALL = [
    (name, low, dtype)
    for name in list(MASKS)[: list(MASKS).index("causal")]
    for low in (-1e4, -1e9, LEAST)
    for dtype in (f32, bf16)
    if low != LEAST or name not in ("selected_lower", "selected_padding")
] + [(name, low, f16) for name in ("one", "two", "argument") for low in (-1e4, -65504)]


@pytest.mark.parametrize(
    ("name", "low", "dtype"), [case if case in QUICK else slow(*case) for case in ALL]
)
def test_it_is_fused(name, low, dtype):
    assert run(name, low, dtype) is True


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "low", "dtype"), QUICK)
def test_in_plain_ops(name, low, dtype):
    assert run(name, low, dtype, "portable") is True


@pytest.mark.parametrize(
    ("name", "low", "dtype", "reason"),
    [
        ("tie", -1e9, f32, "finite value and not by -inf"),
        slow("tie_with_argument", LEAST, bf16, "finite value and not by -inf"),
        slow("selected_lower", LEAST, f32, "finite value and not by -inf"),
        slow("two_values", -1e9, f32, "finite value and not by -inf"),
        slow("two_types", -1e9, bf16, "in different types"),
    ],
)
def test_what_the_fused_op_cannot_compute_is_not_fused(name, low, dtype, reason):
    assert reason in run(name, low, dtype)


@pytest.mark.parametrize("low", [-1e4, -1e9, LEAST])
@pytest.mark.parametrize("name", ["causal", "causal_alibi", "selected_alibi"])
def test_a_causal_mask_that_no_bias_can_undo_skips_keys(name, low):
    source = graphs.export(make_step(name, low), *make_operands(f32, low))
    module = graphs.run_tool(source, dpa=True, target="dialect")[0]
    assert len(re.findall(r"fp8.attention(_grad)? .*last_key = 0", module)) == 2
    assert name != "causal" or f"{LENGTH}x{LENGTH}x" not in module


@pytest.mark.exhaustive
@pytest.mark.parametrize("wrap", [lambda layer: layer, jax.checkpoint], ids=["plain", "recomputed"])
def test_in_scanned_layers(wrap):
    def step(params, x, dy, real):
        def layer(x, w):
            q, k, v = (x @ w[name] for name in "qkv")
            y = jax.nn.softmax(MASKS["two"](q @ k.mT / 4, real, None, -1e9)) @ v
            return x + y, y

        y, backward = jax.vjp(lambda p: jax.lax.scan(wrap(layer), x, p)[1], params)
        return y, *backward(jnp.stack([dy, dy]))[0].values()

    params = {name: normal(name, 2, HEAD, HEAD) / 4 for name in "qkv"}
    operands = params, *make_operands(f32, -1e9)[2:5]
    fused = graphs.jit(step, dpa=True, target="cpu")
    assert max(map(distance, fused(*operands), graphs.run_wide(step, *operands))) < 0.2
    assert {g.get("fused") for g in fused.report["gemms"] if g["role"] == "activation"} == {True}
