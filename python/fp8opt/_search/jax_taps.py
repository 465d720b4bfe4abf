"""Runs a JAX step so that it also gives what each layer multiplies, and splits that by expert."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.mlir import ir
from jax.interpreters import mlir

from fp8opt._compiler import run_passes
from fp8opt._module import Module
from fp8opt._program import Program
from fp8opt._search.meter import Tap
from fp8opt._search.survey import Survey

_LOWERING = "--fp8-tap-sites", "--fp8-pipeline=target=portable", "--mlir-print-debuginfo"
_LEAST_ROWS = 32


class LayerRun(NamedTuple):
    name: str
    tap: Tap
    # Of a grouped product, where each expert's rows end. Only the weight then has a batch.
    ends: list[int] | None


class Tapped(NamedTuple):
    loss: float
    runs: list[LayerRun]
    # The indices from each top_k, argmax and sort.
    routes: Sequence[Any]


class Tapper:
    def __init__(self, text: str, flags: Sequence[str], argument_count: int) -> None:
        """`flags` select the sites of the step, whose first result is the loss."""
        compiled = run_passes(text, [*flags, *_LOWERING])
        with mlir.make_ir_context():
            attributes: Any = ir.Module.parse(compiled).operation.attributes
            # Each site's symbol, and the number of its results.
            self._sites = [
                (x["symbol"].value, 4 + x["grouped"].value) for x in attributes["fp8.taps"]
            ]
        program = Program(Module(compiled), None, ())
        routes = program.module.functions["main"].inputs[argument_count:]
        self._no_routes = [np.full(each.shape, -1, each.dtype) for each in routes]
        count = sum(each for _, each in self._sites) + len(routes)

        def run(*leaves: Any) -> Any:
            results = program.call("main", *leaves)
            return results[0], results[len(results) - count :]

        self._run = jax.jit(run)

    def run(self, leaves: Sequence[Any], survey: Survey, routes: Sequence[Any] | None) -> Tapped:
        """With another pass's `routes`, each token goes to the experts that it had there."""
        loss, results = self._run(*leaves, *(routes or self._no_routes))
        runs, rest = [], iter(results)
        for symbol, count in self._sites:
            x, w, slices, dy, *groups = itertools.islice(rest, count)
            names = survey.sites.get(symbol, [])
            for run, index in enumerate(slices.tolist() if names else ()):
                # A loop with too many slices to name has one name for all.
                if (name := names[index % len(names)]) in survey.layers:
                    ends = np.clip(groups[0][run], 0, x.shape[2]).tolist() if groups else None
                    runs.append(LayerRun(name, Tap(x[run], w[run], dy[-1 - run]), ends))
        return Tapped(float(loss), runs, list(rest))


@functools.partial(jax.jit, static_argnames="size")
def _cut(tap: Tap, nudged: Tap, group: int, start: int, end: int, size: int) -> Any:
    rows = start + jnp.arange(size)
    used = (rows < end)[:, None]

    def take(x: Any) -> Any:
        # Not a product with the mask, since rows that no expert takes need not be finite.
        return jnp.where(used, x.take(rows, 1, mode="clip"), 0)

    parts = (Tap(take(x), w[group][None], take(dy)) for x, w, dy in (tap, nudged))
    return *parts, used.astype("float32")


def split(run: LayerRun, nudged: LayerRun) -> Iterator[tuple[Tap, Tap, Any]]:
    """The parts that have scales of their own, from both passes, and which rows are no padding."""
    if run.ends is None:
        yield run.tap, nudged.tap, None
        return
    # A router that ranks in a way of its own may have sent other tokens to an expert.
    other = nudged.tap if nudged.ends == run.ends else run.tap
    for group, (start, end) in enumerate(itertools.pairwise([0, *run.ends])):
        if start < end:
            # Each size takes a compile. Rows of zeros change no scale.
            size = max(1 << (end - start - 1).bit_length(), _LEAST_ROWS)
            yield _cut(run.tap, other, group, start, end, size)
