"""The step that _race.py times, in JAX."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp

from fp8opt._errors import Error
from fp8opt._jit import jit


def _layer(weights: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    normal = wide * jax.lax.rsqrt(jnp.mean(wide**2, -1, keepdims=True) + 1e-5)
    h = normal.astype(x.dtype) * weights["gain"]
    return x + (jax.nn.silu(h @ weights["gate"].T) * (h @ weights["up"].T)) @ weights["down"].T


def step(weights: dict[str, jax.Array], x: jax.Array, dy: jax.Array) -> Any:
    y, backward = jax.vjp(_layer, weights, x)
    return y, backward(dy)


def make_arguments(tokens: int, width: int, hidden: int) -> tuple[Any, ...]:
    keys = iter(jax.random.split(jax.random.key(0), 5))

    def draw(rows: int, cols: int, size: float = 1) -> jax.Array:
        return size * jax.random.normal(next(keys), (rows, cols), jnp.bfloat16)

    weights = {name: draw(hidden, width, width**-0.5) for name in ("gate", "up")}
    weights |= {"down": draw(width, hidden, hidden**-0.5), "gain": jnp.ones(width, jnp.bfloat16)}
    return weights, draw(tokens, width), draw(tokens, width)


class Front:
    def __init__(self, *sizes: int) -> None:
        self._arguments = make_arguments(*sizes)

    def prepare(self, contenders: Sequence[Any]) -> None:
        self._steps = [jit(step, **options) for options in contenders]

        def fill_cache(compiled: Any) -> None:
            # The first call meets the same error, and reports it.
            with contextlib.suppress(Error):
                compiled.init(*self._arguments)

        with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 4)) as pool:
            list(pool.map(fill_cache, self._steps))

    def make_wide(self) -> list[Callable[[], Any]]:
        flags = [{"xla_gpu_enable_triton_gemm": allowed} for allowed in (True, False)]
        steps = (jax.jit(step, compiler_options=each) for each in flags)
        return [functools.partial(each, *self._arguments) for each in steps]

    def make(self, index: int) -> tuple[Callable[[], Any], Callable[[], dict[str, Any]]]:
        compiled = self._steps[index]
        return functools.partial(compiled, *self._arguments), lambda: compiled.report

    def wait(self, results: Any) -> None:
        jax.block_until_ready(results)

    def find_drift(self, results: Any, wanted: Any) -> float:
        return float(_find_drift(jax.tree.leaves(results), jax.tree.leaves(wanted)))


@jax.jit
def _find_drift(results: list[jax.Array], wanted: list[jax.Array]) -> jax.Array:
    pairs = [
        (a.astype(jnp.float32), b.astype(jnp.float32)) for a, b in zip(results, wanted, strict=True)
    ]
    return jnp.stack([jnp.linalg.norm(a - b) / jnp.linalg.norm(b) for a, b in pairs]).max()
