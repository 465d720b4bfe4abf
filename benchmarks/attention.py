"""Both passes of causal attention against PyTorch's fused wide kernel, and how its memory grows."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import fp8opt
from benchmarks import onednn, timing

TOKENS, HEADS, KEY_HEADS = 4096, 32, 8
HEAD_SIZES = {"Llama 3.2 1B": 64, "Llama 3.1 8B": 128}
RECIPES = ["delayed", "current", "mxfp8"]
# The least speed, as a multiple of PyTorch's best, and the most memory for 4 times the tokens.
SPEED_TARGET, MEMORY_TARGET = 0.9, 4.2


def _step(q: Any, k: Any, v: Any, grad: Any) -> Any:
    y, backward = jax.vjp(functools.partial(jax.nn.dot_product_attention, is_causal=True), q, k, v)
    return y, *backward(grad)


def _get_shapes(tokens: int, size: int) -> list[tuple[int, ...]]:
    return [(1, tokens, heads, size) for heads in (HEADS, KEY_HEADS, KEY_HEADS, HEADS)]


def _get_jit(recipe: str) -> Any:
    return functools.partial(fp8opt.jit, recipe=recipe, target="cpu", dpa=True)


def _take_last_group(arrays: Any) -> list[Any]:
    """One head of keys with its queries, whose scores XLA has the memory to write out."""
    return [np.asarray(x[:, :, -x.shape[2] // KEY_HEADS :], np.float32) for x in arrays]


def _time(size: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    shapes = _get_shapes(TOKENS, size)
    inputs = [jnp.asarray(rng.standard_normal(shape, np.float32), jnp.bfloat16) for shape in shapes]
    exact = jax.jit(_step)(*_take_last_group(inputs))
    rivals = {}
    for recipe in RECIPES:
        rivals[recipe] = ours = timing.Compiled(_step, *inputs, jit=_get_jit(recipe))
        # The first step of delayed scaling has no scales yet.
        ours()
        is_fused = all(gemm.get("fused") for gemm in ours.step.report["gemms"])
        # FP8's own rounding is about 10% of a gradient.
        is_near = timing.is_near(_take_last_group(ours.results()), exact, 0.15)
        timing.check(is_fused and is_near, f"attention under {recipe}")
    sizes = TOKENS, HEADS, KEY_HEADS, size
    with onednn.start_each("attention", sizes, timing.clock.__name__) as peers:
        return timing.best_times(peers | rivals, 30)


def _measure_memory(recipe: str, tokens: int, size: int) -> float:
    inputs = [jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in _get_shapes(tokens, size)]
    step = _get_jit(recipe)(_step).lower(*inputs).compile()
    return step.memory_analysis().temp_size_in_bytes / 2**20


def main() -> None:
    for model, size in HEAD_SIZES.items():
        times = _time(size)
        title = f"Both passes of {model}'s attention, {TOKENS} tokens, heads of {size}"
        memory = "MiB", f"MiB, {4 * TOKENS} tokens", "growth", "target"
        timing.print_header(title, "", "ms", "speed, of PyTorch's best", "target", *memory)
        peers = {name: time for name, time in times.items() if name not in RECIPES}
        for name, time in peers.items():
            timing.print_row(name, f"{time * 1e3:.0f}", *[""] * 6)
        for recipe in RECIPES:
            speed = ("", "")
            if peers:
                speed = timing.judge_speed(min(peers.values()) / times[recipe], SPEED_TARGET)
            few, many = (_measure_memory(recipe, tokens, size) for tokens in (TOKENS, 4 * TOKENS))
            verdict = timing.judge(f"{MEMORY_TARGET}x", many / few <= MEMORY_TARGET)
            growth = f"{few:.0f}", f"{many:.0f}", f"{many / few:.2f}x", verdict
            timing.print_row(recipe, f"{times[recipe] * 1e3:.0f}", *speed, *growth)
