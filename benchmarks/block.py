"""An AdamW step of one transformer block, under each recipe and against BF16."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import fp8opt
from benchmarks import timing

WIDTH, HEADS, BATCH, LENGTH = 768, 12, 2, 256
RECIPES = ["delayed", "current", "rowwise", "blockwise", "mxfp8", "mxfp8-32x32"]
# The most that a step may take, as a share of XLA's best time.
TARGET = 0.87
OPTIMIZER = optax.adamw(1e-4)

Dot = Callable[[jax.Array, jax.Array], jax.Array]


def _dot_to_f32(x: jax.Array, w: jax.Array) -> jax.Array:
    return jnp.dot(x, w, preferred_element_type=jnp.float32).astype(x.dtype)


def _tune(hold: Callable[[jax.Array], jax.Array]) -> Dot:
    """XLA multiplies in BF16 only when asked for an f32 result, so the backward products ask too.

    `hold` is applied to the transposed input of wgrad.
    """
    dot = jax.custom_vjp(_dot_to_f32)
    dot.defvjp(
        lambda x, w: (_dot_to_f32(x, w), (x, w)),
        lambda saved, g: (_dot_to_f32(g, saved[1].T), _dot_to_f32(hold(saved[0].T), g)),
    )
    return dot


def _normalize(x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-5).astype(x.dtype)


def _loss(params: dict[str, jax.Array], x: jax.Array, dot: Dot) -> jax.Array:
    w = {name: value.astype(x.dtype) for name, value in params.items()}
    qkv = dot(_normalize(x), w["qkv"]).reshape(BATCH, LENGTH, 3, HEADS, -1)
    mixed = jax.nn.dot_product_attention(*jnp.unstack(qkv, axis=2), is_causal=True)
    x = x + dot(mixed.reshape(x.shape), w["out"])
    x = x + dot(jax.nn.gelu(dot(_normalize(x), w["up"])), w["down"])
    return jnp.square(x.astype(jnp.float32)).sum() / WIDTH


def _step(dot: Dot, params: Any, state: Any, x: jax.Array) -> tuple[Any, Any]:
    updates, state = OPTIMIZER.update(jax.grad(_loss)(params, x, dot), state, params)
    return optax.apply_updates(params, updates), state


class _Trainer:
    def __init__(self, jit: Callable[..., Any], dot: Dot, dtype: Any) -> None:
        rng = np.random.default_rng(0)
        shapes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
        self._params = {
            name: jnp.asarray(0.02 * rng.standard_normal((k * WIDTH, n * WIDTH), np.float32))
            for name, (k, n) in shapes.items()
        }
        self._state = OPTIMIZER.init(self._params)
        self._x = jnp.asarray(rng.standard_normal((BATCH * LENGTH, WIDTH)), dtype)
        self.step = jit(lambda *args: _step(dot, *args), donate_argnums=(0, 1))
        # The first step of delayed scaling has no scales yet.
        self()
        self()
        self.momentum = np.concatenate([np.ravel(m) for m in self._state[0].mu.values()])

    def __call__(self) -> None:
        results = self.step(self._params, self._state, self._x)
        self._params, self._state = jax.block_until_ready(results)


def main() -> None:
    rivals = {
        "XLA f32": _Trainer(jax.jit, jnp.dot, jnp.float32),
        "XLA BF16": _Trainer(jax.jit, jnp.dot, jnp.bfloat16),
        "XLA BF16, dots with f32 results": _Trainer(jax.jit, _tune(lambda x: x), jnp.bfloat16),
        "XLA BF16, also a transposed copy for wgrad": _Trainer(
            jax.jit, _tune(jax.lax.optimization_barrier), jnp.bfloat16
        ),
    }
    peers, exact = list(rivals), rivals["XLA f32"].momentum
    for recipe, fuse in itertools.product(RECIPES, (True, False)):
        jit = functools.partial(fp8opt.jit, recipe=recipe, target="cpu", fuse=fuse)
        rivals[recipe if fuse else f"{recipe}, unfused"] = ours = _Trainer(
            jit, jnp.dot, jnp.bfloat16
        )
        converted = sum(gemm["converted"] for gemm in ours.step.report["gemms"])
        # The first layer needs no dgrad. FP8's own rounding is about 10% of a gradient.
        error = np.linalg.norm(ours.momentum - exact) / np.linalg.norm(exact)
        timing.check(converted == 11 and error < 0.2, f"the gradient under {recipe}")

    times = timing.best_times(rivals, 24)
    best = min(times[peer] for peer in peers)
    title = f"Train step of one block, d = {WIDTH}, {BATCH * LENGTH} tokens"
    timing.print_header(
        title, "", "ms", "of XLA's best time", "target", "ms, `fuse=off`", "of XLA's best time"
    )

    def describe(name: str) -> tuple[str, str]:
        return f"{times[name] * 1e3:.0f}", f"{times[name] / best:.2f}"

    for name in peers:
        timing.print_row(name, *describe(name), "", "", "")
    for name in RECIPES:
        verdict = timing.judge(str(TARGET), times[name] / best <= TARGET)
        timing.print_row(name, *describe(name), verdict, *describe(f"{name}, unfused"))
