"""A stack of layers with f32 parameters and BF16 compute, by its shapes alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

WIDTH, HIDDEN, HEADS, KV_HEADS, LENGTH = 512, 1408, 8, 2, 128
_KV_WIDTH = WIDTH // HEADS * KV_HEADS

Weights = dict[str, jax.Array]


class Layer(NamedTuple):
    apply: Callable[[jax.Array, Weights], jax.Array]
    shapes: dict[str, tuple[int, ...]]


def _normalize(x: jax.Array, gain: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt(jnp.mean(wide**2, -1, keepdims=True) + 1e-6)).astype(
        x.dtype
    ) * gain


def _rotate(x: jax.Array) -> jax.Array:
    low, high = jnp.split(x, 2, -1)
    rates = 1e4 ** -jnp.linspace(0, 1, low.shape[-1], endpoint=False)
    angles = jnp.arange(LENGTH)[:, None, None] * rates
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def _llama(x: jax.Array, w: Weights) -> jax.Array:
    h = _normalize(x, w["attention_gain"])
    q, k, v = ((h @ w[name]).reshape(len(x), LENGTH, -1, WIDTH // HEADS) for name in "qkv")
    mixed = jax.nn.dot_product_attention(_rotate(q), _rotate(k), v, is_causal=True)
    x = x + mixed.reshape(x.shape) @ w["o"]
    h = _normalize(x, w["mlp_gain"])
    return x + (jax.nn.silu(h @ w["gate"]) * (h @ w["up"])) @ w["down"]


LLAMA = Layer(
    _llama,
    {
        **dict.fromkeys(["attention_gain", "mlp_gain"], (WIDTH,)),
        **dict.fromkeys("qo", (WIDTH, WIDTH)),
        **dict.fromkeys("kv", (WIDTH, _KV_WIDTH)),
        **dict.fromkeys(["gate", "up"], (WIDTH, HIDDEN)),
        "down": (HIDDEN, WIDTH),
    },
)
# Its backward pass needs nothing from the tokens but the product's input.
LINEAR = Layer(lambda x, w: x + x @ w["w"], {"w": (WIDTH, WIDTH)})


def make_loss(
    layer: Layer, depth: int, tokens: int, scanned: bool
) -> tuple[Callable[..., jax.Array], Any, jax.ShapeDtypeStruct]:
    """The loss, and the types of its parameters and of its input."""

    def apply(x: jax.Array, weights: Weights) -> tuple[jax.Array, None]:
        return layer.apply(x, {name: w.astype(x.dtype) for name, w in weights.items()}), None

    def loss(params: Any, x: jax.Array) -> jax.Array:
        if scanned:
            x, _ = jax.lax.scan(apply, x, params)
        else:
            for weights in params:
                x, _ = apply(x, weights)
        return jnp.square(x.astype(jnp.float32)).mean()

    stacked = (depth,) if scanned else ()
    weights = {n: jax.ShapeDtypeStruct(stacked + s, jnp.float32) for n, s in layer.shapes.items()}
    x = jax.ShapeDtypeStruct((tokens // LENGTH, LENGTH, WIDTH), jnp.bfloat16)
    return loss, weights if scanned else [weights] * depth, x
