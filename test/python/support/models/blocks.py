"""Transformer blocks with f32 parameters and BF16 compute, as people write them."""

import jax
import jax.numpy as jnp

from models.common import Model, mean_square, normal, trained

BATCH, SEQ, WIDTH, HIDDEN, HEADS = 2, 48, 64, 160, 2


def layer_norm(x, gain, bias):
    wide = x.astype(jnp.float32)
    centred = wide - wide.mean(-1, keepdims=True)
    normal = centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5)
    return normal.astype(x.dtype) * gain + bias


def rms_norm(x, gain):
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt(jnp.mean(wide**2, -1, keepdims=True) + 1e-6)).astype(
        x.dtype
    ) * gain


def _attend(q, k, v):
    heads = (x.reshape(*x.shape[:2], HEADS, -1) for x in (q, k, v))
    return jax.nn.dot_product_attention(*heads, is_causal=True).reshape(q.shape)


def _llama(x, w):
    h = rms_norm(x, w["attention_gain"])
    x = x + _attend(*(h @ w[name] for name in "qkv")) @ w["o"]
    h = rms_norm(x, w["mlp_gain"])
    return x + (jax.nn.silu(h @ w["gate"]) * (h @ w["up"])) @ w["down"]


def _gpt(x, w):
    h = layer_norm(x, w["attention_gain"], w["attention_bias"])
    x = x + (_attend(*(h @ w[name] for name in "qkv")) @ w["o"] + w["o_bias"])
    h = layer_norm(x, w["mlp_gain"], w["mlp_bias"])
    return x + (jax.nn.gelu(h @ w["up"] + w["up_bias"]) @ w["down"] + w["down_bias"])


def _stack(layer, depth, matrices, vectors):
    def loss(params, x):
        for w in params:
            x = layer(x, jax.tree.map(lambda array: array.astype(jnp.bfloat16), w))
        return mean_square(x)

    shapes = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | matrices
    params = [
        {name: normal(f"{name}{i}", *shape, scale=0.1) for name, shape in shapes.items()}
        | {
            name: normal(f"{name}{i}", n, scale=0.1) + ("gain" in name)
            for name, n in vectors.items()
        }
        for i in range(depth)
    ]
    x = normal("x", BATCH, SEQ, WIDTH).astype(jnp.bfloat16)
    return Model(loss, params, (x,), trained(*(f"{i}/{n}" for i in range(depth) for n in shapes)))


_MLP = {"up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
_GAINS = dict.fromkeys(["attention_gain", "mlp_gain"], WIDTH)


def llama(depth=1):
    return _stack(_llama, depth, _MLP | {"gate": _MLP["up"]}, _GAINS)


def gpt(depth=1):
    biases = dict.fromkeys(["attention_bias", "mlp_bias", "o_bias", "down_bias"], WIDTH)
    return _stack(_gpt, depth, _MLP, _GAINS | biases | {"up_bias": HIDDEN})
