"""One attention layer, with each usual way to write its core."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from models.common import BATCH, WIDTH, mean_square, normal, weights

# The sequence is longer than an MXFP8 block, and no multiple of one.
LENGTH, HEADS, HEAD = 40, 4, 16


def make_params(kv_heads=HEADS, *leading):
    narrow = (*leading, WIDTH, kv_heads * HEAD)
    return weights(
        q=(*leading, WIDTH, HEADS * HEAD), k=narrow, v=narrow, o=(*leading, HEADS * HEAD, WIDTH)
    )


def make_batch(step=0):
    return normal(f"batch{step}", BATCH, LENGTH, WIDTH, scale=1 + step / 4)


def causal():
    return jnp.tri(LENGTH, dtype=bool)


def softmax(scores):
    return jax.nn.softmax(jnp.where(causal(), scores * HEAD**-0.5, -1e30))


def einsum(q, k, v):
    return jnp.einsum("bnts,bsnh->btnh", softmax(jnp.einsum("btnh,bsnh->bnts", q, k)), v)


def matmul(q, k, v):
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    return (softmax(q @ k.swapaxes(2, 3)) @ v).swapaxes(1, 2)


def repeated(q, k, v):
    return einsum(q, *(jnp.repeat(x, HEADS // x.shape[2], 2) for x in (k, v)))


def grouped(q, k, v):
    groups = q.reshape(BATCH, LENGTH, k.shape[2], -1, HEAD)
    scores = softmax(jnp.einsum("btkgh,bskh->bkgts", groups, k))
    return jnp.einsum("bkgts,bskh->btkgh", scores, v).reshape(q.shape)


def spelled_out(q, k, v):
    scores = jnp.einsum("btnh,bsnh->bnts", q, k) * HEAD**-0.5 + np.triu(
        np.full((LENGTH, LENGTH), -1e30, np.float32), 1
    )
    powers = jnp.exp(scores - scores.max(-1, keepdims=True))
    return jnp.einsum("bnts,bsnh->btnh", powers / powers.sum(-1, keepdims=True), v)


def from_jax(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def from_flax(q, k, v):
    return nn.dot_product_attention(q, k, v, mask=causal())


def layer(x, w, core=einsum):
    q, k, v = ((x @ w[name]).reshape(BATCH, LENGTH, -1, HEAD) for name in "qkv")
    return x + core(q, k, v).reshape(BATCH, LENGTH, -1) @ w["o"]


def gradients(layer):
    return jax.value_and_grad(lambda params, x: mean_square(layer(x, params)))
