"""Both passes of a grouped product, against a dense one of the same work and against wide ones."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import fp8opt
from benchmarks import onednn, timing

# The up projection of OLMoE-1B-7B's experts.
EXPERTS, WIDTH, HIDDEN = 64, 2048, 1024
TOKENS = 256 * EXPERTS
RECIPES = ["delayed", "current", "rowwise", "blockwise", "mxfp8"]
# The least speeds, as multiples of the dense step's and of the best wide one's.
DENSE_TARGET, WIDE_TARGET = 0.8, 1.0
# XLA multiplies every token by every expert, and its masked copies of all the tokens would take
# 8 GiB each. So it gets this many experts with their tokens, and its time is scaled up.
XLA_EXPERTS = 4


def _differentiate(dot: Callable[..., Any], x: Any, w: Any, grad: Any, *loads: Any) -> Any:
    y, backward = jax.vjp(lambda x, w: dot(x, w, *loads), x, w)
    return y, *backward(grad)


_grouped = functools.partial(_differentiate, jax.lax.ragged_dot)
_dense = functools.partial(_differentiate, jnp.dot)


def _make_inputs() -> tuple[Any, ...]:
    rng = np.random.default_rng(0)
    shapes = (TOKENS, WIDTH), (EXPERTS, WIDTH, HIDDEN), (TOKENS, HIDDEN)
    values = [jnp.asarray(rng.standard_normal(shape, np.float32), jnp.bfloat16) for shape in shapes]
    return *values, rng.multinomial(TOKENS, rng.dirichlet(np.full(EXPERTS, 2))).astype(np.int32)


def _compute_exactly(x: Any, w: Any, grad: Any, loads: Any) -> list[np.ndarray]:
    cuts = np.cumsum(loads)[:-1]
    xs, grads = (np.split(np.asarray(rows, np.float32), cuts) for rows in (x, grad))
    groups = zip(xs, np.asarray(w, np.float32), grads, strict=True)
    y, dx, dw = zip(*((x @ w, g @ w.T, x.T @ g) for x, w, g in groups), strict=True)
    return [np.concatenate(y), np.concatenate(dx), np.stack(dw)]


def _compile(function: Any, inputs: Any, exact: Any, recipe: str) -> timing.Compiled:
    # The three results that are written over come before the inputs.
    jit = functools.partial(fp8opt.jit, recipe=recipe, target="cpu", weights="4")
    ours = timing.Compiled(function, *inputs, jit=jit)
    # The first step of delayed scaling has no scales yet.
    ours()
    converted = sum(gemm["converted"] for gemm in ours.step.report["gemms"])
    # FP8's own rounding is about 6% of a gradient.
    is_near = timing.is_near(ours.results(), exact, 0.1)
    timing.check(converted == 3 and is_near, f"a step under {recipe}")
    return ours


def _compile_xla(x: Any, w: Any, grad: Any, dtype: Any) -> timing.Compiled:
    load = TOKENS // EXPERTS
    inputs = x[: XLA_EXPERTS * load], w[:XLA_EXPERTS], grad[: XLA_EXPERTS * load]
    loads = np.full(XLA_EXPERTS, load, np.int32)
    return timing.Compiled(_grouped, *(each.astype(dtype) for each in inputs), loads)


def main() -> None:
    x, w, grad, loads = inputs = _make_inputs()
    exact = _compute_exactly(*inputs)
    dense_exact = _compute_exactly(x, w[:1], grad, [TOKENS])
    xla = {f"XLA {name}": _compile_xla(x, w, grad, dtype) for name, dtype in onednn.DTYPES.items()}
    ours = {}
    for recipe in RECIPES:
        ours[recipe] = _compile(_grouped, inputs, exact, recipe)
        ours[f"{recipe}, dense"] = _compile(_dense, (x, w[0], grad), dense_exact, recipe)
    with onednn.start_each("experts", [WIDTH, HIDDEN, *loads], timing.clock.__name__) as peers:
        times = timing.best_times(xla | peers | ours, 40)
    times |= {name: times[name] * EXPERTS / XLA_EXPERTS for name in xla}

    title = (
        f"Both passes of {EXPERTS} experts of {WIDTH} x {HIDDEN},"
        f" with {loads.min()} to {loads.max()} of {TOKENS} tokens each"
    )
    timing.print_header(
        title, "", "ms", "dense, ms", "speed, of dense", "target", "of the best wide", "target"
    )
    for name in xla | peers:
        label = f"{name}, {XLA_EXPERTS} experts at a time" if name in xla else name
        timing.print_row(label, f"{times[name] * 1e3:.0f}", *[""] * 5)
    wide = min(times[name] for name in xla | peers)
    for recipe in RECIPES:
        own, dense = times[recipe], times[f"{recipe}, dense"]
        timing.print_row(
            recipe,
            f"{own * 1e3:.0f}",
            f"{dense * 1e3:.0f}",
            *timing.judge_speed(dense / own, DENSE_TARGET),
            *timing.judge_speed(wide / own, WIDE_TARGET),
        )
