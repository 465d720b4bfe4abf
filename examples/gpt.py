"""GPT-2 in plain JAX: f32 parameters, with the compute type as an argument."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import DTypeLike

Params = dict[str, Any]

EXPERTS_PER_TOKEN = 2


@dataclass(frozen=True)
class Config:
    vocabulary: int
    context: int
    width: int
    heads: int
    layers: int
    # If not 0, a mixture of this many gated experts takes the place of each MLP.
    experts: int = 0


def init(config: Config, seed: int) -> Params:
    rng = np.random.default_rng(seed)
    width = config.width

    def normal(std: float, *shape: int) -> np.ndarray:
        return std * rng.standard_normal(shape, np.float32)

    def dense(inputs: int, outputs: int, gain: float = 1.0) -> Params:
        kernel = normal(gain * inputs**-0.5, inputs, outputs)
        return {"kernel": kernel, "bias": np.zeros(outputs, np.float32)}

    def norm() -> Params:
        return {"scale": np.ones(width, np.float32), "bias": np.zeros(width, np.float32)}

    def mlp() -> Params:
        if not config.experts:
            return {"c_fc": dense(width, 4 * width), "c_proj": dense(4 * width, width, 0.1)}
        return {
            "router": normal(width**-0.5, width, config.experts),
            "gate_up": normal(width**-0.5, config.experts, width, 2 * width),
            "down": normal(0.1 * width**-0.5, config.experts, width, width),
        }

    params = {
        "wte": normal(0.05, config.vocabulary, width),
        "wpe": normal(0.05, config.context, width),
        "ln_f": norm(),
    }
    for layer in range(config.layers):
        params[f"h_{layer}"] = {
            "ln_1": norm(),
            "attn": {"c_attn": dense(width, 3 * width), "c_proj": dense(width, width, 0.1)},
            "ln_2": norm(),
            "mlp": mlp(),
        }
    return params


def _project(x: jax.Array, kernel: jax.Array, result: DTypeLike) -> jax.Array:
    return jnp.matmul(x, kernel.astype(x.dtype), preferred_element_type=result)


def _dense(p: Params, x: jax.Array) -> jax.Array:
    return _project(x, p["kernel"], x.dtype) + p["bias"].astype(x.dtype)


def _layer_norm(p: Params, x: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    wide -= wide.mean(-1, keepdims=True)
    wide *= jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-5)
    return (wide * p["scale"] + p["bias"]).astype(x.dtype)


def _attention(p: Params, x: jax.Array, heads: int) -> jax.Array:
    batch, length, width = x.shape
    qkv = _dense(p["c_attn"], x).reshape(batch, length, 3, heads, width // heads)
    q, k, v = qkv.transpose(2, 0, 3, 1, 4)
    scores = (q @ k.mT).astype(jnp.float32) * (width // heads) ** -0.5
    weights = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e30))
    mixed = weights.astype(x.dtype) @ v
    return _dense(p["c_proj"], mixed.transpose(0, 2, 1, 3).reshape(x.shape))


def _mlp(p: Params, x: jax.Array) -> jax.Array:
    return _dense(p["c_proj"], jax.nn.gelu(_dense(p["c_fc"], x)))


def _mixture(p: Params, x: jax.Array) -> jax.Array:
    """Sorts the tokens by their experts, so that each expert multiplies one run of rows."""
    tokens = x.reshape(-1, x.shape[-1])
    scores, chosen = jax.lax.top_k(_project(tokens, p["router"], jnp.float32), EXPERTS_PER_TOKEN)
    order = jnp.argsort(chosen.ravel())
    sizes = jnp.bincount(chosen.ravel(), length=len(p["down"]))

    def experts(rows: jax.Array, name: str) -> jax.Array:
        return jax.lax.ragged_dot(rows, p[name].astype(x.dtype), sizes)

    gate, up = jnp.split(experts(tokens[order // EXPERTS_PER_TOKEN], "gate_up"), 2, -1)
    outputs = experts(jax.nn.silu(gate) * up, "down")[jnp.argsort(order)]
    shares = jax.nn.softmax(scores)[..., None].astype(x.dtype)
    return (outputs.reshape(*chosen.shape, -1) * shares).sum(1).reshape(x.shape)


def forward(params: Params, tokens: jax.Array, config: Config, dtype: DTypeLike) -> jax.Array:
    """The f32 logits of the token after each of `tokens`."""
    x = (jnp.take(params["wte"], tokens, axis=0) + params["wpe"][: tokens.shape[1]]).astype(dtype)
    for layer in range(config.layers):
        p = params[f"h_{layer}"]
        x += _attention(p["attn"], _layer_norm(p["ln_1"], x), config.heads)
        x += (_mixture if config.experts else _mlp)(p["mlp"], _layer_norm(p["ln_2"], x))
    x = _layer_norm(params["ln_f"], x)
    # Pretrained GPT-2's logits lie near -100, where bf16 has steps of 0.5.
    return _project(x, params["wte"].T, jnp.float32)


def loss(params: Params, tokens: jax.Array, config: Config, dtype: DTypeLike) -> jax.Array:
    """The mean cross-entropy, in nats, of each token given those before it."""
    logits = forward(params, tokens[:, :-1], config, dtype)
    return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()
