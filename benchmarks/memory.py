"""What each further layer adds to XLA's temporary memory, against BF16. Nothing is run."""

import functools
from collections.abc import Callable
from typing import Any

import jax

import fp8opt
from benchmarks import llama, timing

TOKENS = 2048, 4096

Jit = Callable[..., Any]


def bytes_per_layer(jit: Jit, layer: llama.Layer, depth: int, tokens: int, scanned: bool) -> float:
    """The difference between `depth` and twice that, which drops the buffers that layers share."""

    def measure(depth: int) -> int:
        loss, *arguments = llama.make_loss(layer, depth, tokens, scanned)
        # LLVM runs after buffers are assigned, so its effort changes no size.
        step = jit(jax.grad(loss), compiler_options={"xla_backend_optimization_level": 0})
        return step.lower(*arguments).compile().memory_analysis().temp_size_in_bytes

    # A few layers' residuals would fit in the gaps between other buffers. A scan's depth is free.
    depth = 64 if scanned else depth
    return (measure(2 * depth) - measure(depth)) / depth


def saved_input(jit: Jit, scanned: bool) -> float:
    """Bytes for each element. The difference in tokens drops the copies of the weight."""
    few, many = (bytes_per_layer(jit, llama.LINEAR, 8, tokens, scanned) for tokens in TOKENS)
    return (many - few) / (TOKENS[1] - TOKENS[0]) / llama.WIDTH


def whole_layer(jit: Jit, scanned: bool) -> float:
    return bytes_per_layer(jit, llama.LLAMA, 3, TOKENS[1], scanned) / 2**20


def _print_table(
    title: str, unit: str, measure: Callable[[Jit, bool], float], *cases: tuple[str, str]
) -> None:
    timing.print_header(title, "", f"unrolled, {unit}", "of BF16", f"scanned, {unit}", "of BF16")
    rivals: dict[str, Jit] = {"XLA BF16": jax.jit}
    for target, recipe in cases:
        rivals[f"{target}, {recipe}"] = functools.partial(
            fp8opt.jit, target=target, recipe=recipe, strict=True
        )
    bf16: dict[bool, float] = {}
    for name, jit in rivals.items():
        cells = []
        for scanned in False, True:
            size = measure(jit, scanned)
            cells += [f"{size:.2f}", f"{size / bf16.setdefault(scanned, size):.0%}"]
        timing.print_row(name, *cells)


def main() -> None:
    cases = ("cpu", "delayed"), ("portable", "delayed")
    title = f"Memory of a Llama layer, d = {llama.WIDTH}, {TOKENS[1]} tokens"
    _print_table(title, "MiB", whole_layer, *cases)
    title = "Memory of a linear layer's saved input, for each element"
    _print_table(title, "bytes", saved_input, ("cpu", "current"), ("cpu", "mxfp8"), *cases)
