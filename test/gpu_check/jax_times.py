"""Experts and attention through `fp8opt.jit`, beside BF16."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import fp8opt
from fp8opt._race_jax import _find_drift

from . import layers
from .compare import REFUSALS


def run_experts(weights, x, loads):
    gate, up = jnp.split(jax.lax.ragged_dot(x, weights["gate_up"], loads), 2, -1)
    return jax.lax.ragged_dot(jax.nn.silu(gate) * up, weights["down"], loads)


def expert_step(weights, x, dy, loads):
    y, backward = jax.vjp(partial(run_experts, loads=loads), weights, x)
    return y, backward(dy)


def attention_step(q, k, v, dy=None, **settings):
    attend = partial(jax.nn.dot_product_attention, **settings)
    if dy is None:
        return attend(q, k, v)
    y, backward = jax.vjp(attend, q, k, v)
    return y, backward(dy)


def _draw(seed, *shape, size=1):
    return (size * jax.random.normal(jax.random.key(seed), shape)).astype(jnp.bfloat16)


def _compare(step, wide, arguments, flops):
    def find_drift(*trees):
        return float(_find_drift(*map(jax.tree.leaves, trees)))

    peers = {name: partial(jax.jit(each), *arguments) for name, each in wide.items()}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", REFUSALS)
        ours = partial(step, *arguments)
        return layers.compare(ours, peers, flops, jax.block_until_ready, find_drift)


def _time_experts(sizes, **options):
    experts, rows, width, hidden = sizes
    weights = {
        "gate_up": _draw(0, experts, width, 2 * hidden, size=width**-0.5),
        "down": _draw(1, experts, hidden, width, size=hidden**-0.5),
    }
    x, dy = (_draw(seed, experts * rows, width) for seed in (2, 3))
    arguments = weights, x, dy, jnp.asarray(layers.draw_loads(experts, rows))
    step, flops = fp8opt.jit(expert_step, **options), layers.count_expert_flops(*sizes)
    return _compare(step, {"XLA": expert_step}, arguments, flops)


def _time_attention(is_causal, has_backward, **masks):
    tokens, heads, key_heads, width = layers.HEADS
    counts = [heads, key_heads, key_heads, heads][: 3 + has_backward]
    arguments = [_draw(seed, 1, tokens, count, width) for seed, count in enumerate(counts)]
    function = partial(attention_step, is_causal=is_causal, **masks)
    wide = {"cuDNN": partial(function, implementation="cudnn")}
    flops = layers.count_attention_flops(is_causal, has_backward)
    return _compare(fp8opt.jit(function, dpa=True), wide, arguments, flops)


def list_checks():
    # XLA's wide product multiplies every row by every expert, so it gets only the few.
    # Any padding leaves both passes to our kernels.
    lengths = np.array([layers.HEADS[0] - 5], np.int32)
    padding = {"query_seq_lengths": lengths, "key_value_seq_lengths": lengths}
    return [
        (f"experts {layers.EXPERTS[0]}", partial(_time_experts, layers.EXPERTS[0])),
        *((name, partial(_time_attention, *form)) for name, form in layers.ATTENTIONS.items()),
        ("padded causal attention, step", partial(_time_attention, True, True, **padding)),
    ]
