"""A Llama block and its MLP in BF16, forward and backward, with no FP8 in them.

A step takes the weights, the gains of the norms, the input and a gradient for the output. It
returns the gradients of the weights, the gains and the input, and then the output.
"""

import jax
import jax.numpy as jnp

# Tokens, features and hidden features of Llama-3-8B, which has 32 heads and 8 of keys and values.
SIZES_8B = 8192, 4096, 14336
_LONGEST_HEAD, _GROUP, _LONGEST_SEQUENCE = 128, 4, 2048


def _normalize(x, gain):
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt(jnp.mean(wide**2, -1, keepdims=True) + 1e-5)).astype(
        x.dtype
    ) * gain


def _rotate(x):
    low, high = jnp.split(x, 2, -1)
    rates = 5e5 ** -jnp.linspace(0, 1, low.shape[-1], endpoint=False)
    angles = jnp.arange(x.shape[1])[:, None, None] * rates
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def _mlp(gate, up, down, gain, x):
    h = _normalize(x, gain)
    return x + (jax.nn.silu(h @ gate.T) * (h @ up.T)) @ down.T


def _block(wq, wk, wv, wo, gate, up, down, first_gain, second_gain, x):
    tokens, width = x.shape
    length, head = min(tokens, _LONGEST_SEQUENCE), min(width // _GROUP, _LONGEST_HEAD)
    h = _normalize(x, first_gain)
    q, k, v = ((h @ w.T).reshape(tokens // length, length, -1, head) for w in (wq, wk, wv))
    mixed = jax.nn.dot_product_attention(_rotate(q), _rotate(k), v, is_causal=True)
    return _mlp(gate, up, down, second_gain, x + mixed.reshape(x.shape) @ wo.T)


def _both_ways(layer, *arguments):
    y, backward = jax.vjp(layer, *arguments[:-1])
    return [*backward(arguments[-1]), y]


def mlp_step(*arguments):
    return _both_ways(_mlp, *arguments)


def block_step(*arguments):
    return _both_ways(_block, *arguments)


def mlp_shapes(tokens, width, hidden):
    """Of the weights, and of the other arguments."""
    return [(hidden, width), (hidden, width), (width, hidden)], [(width,), *2 * [(tokens, width)]]


def block_shapes(tokens, width, hidden):
    weights, others = mlp_shapes(tokens, width, hidden)
    rows = width, width // _GROUP, width // _GROUP, width
    return [*((n, width) for n in rows), *weights], [(width,), *others]
