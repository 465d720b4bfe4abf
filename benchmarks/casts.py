"""Quantize and amax, against XLA's own ops and against a plain copy."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import kernels, timing
from benchmarks.bodies import Block, Copy

SIDE = 8192
# The share of memcpy's bandwidth that a case must reach.
TARGETS = {
    "quantize + amax": 0.7,
    "quantize + amax, transposed": 0.55,
    "MXFP8, by rows and by columns": 0.55,
    "blockwise, by rows and by columns": 0.55,
}


def _both_ways(length: int, rule: str) -> list[Copy]:
    return [
        Copy(block=(1, length), rule=rule, given=False),
        Copy(block=(length, 1), rule=rule, given=False, transposed=True),
    ]


# The copies and the amaxes that a kernel makes.
CASES: dict[str, tuple[list[Copy], list[Block]]] = {
    "quantize + amax": ([Copy()], [None]),
    "quantize + amax, transposed": ([Copy(transposed=True)], [None]),
    "quantize + amax, HiF8": ([Copy("hif8")], [None]),
    "amax": ([], [None]),
    "MXFP8, by rows": (_both_ways(32, "rceil")[:1], []),
    "MXFP8, by rows and by columns": (_both_ways(32, "rceil"), []),
    "blockwise, by rows and by columns": (_both_ways(128, "ratio"), []),
}


def _quantize_in_xla(x: jax.Array, scale: jax.Array) -> tuple[jax.Array, jax.Array]:
    x = x.astype(jnp.float32)
    return jnp.clip(x * scale, -448, 448).astype(jnp.float8_e4m3fn), jnp.abs(x).max()


def _copier(x: np.ndarray) -> Callable[[], object]:
    """memcpy on every core. NumPy lets go of the GIL for it."""
    threads = len(os.sched_getaffinity(0))
    pool = ThreadPoolExecutor(threads)
    sources, targets = (np.array_split(a.view(np.uint8), threads) for a in (x, x.copy()))
    return lambda: list(pool.map(np.copyto, targets, sources))


def _check(name: str, inputs: list[np.ndarray], results: list[np.ndarray]) -> None:
    """The reference is slow, so the matrix repeats one square, and so must the results."""
    square = inputs[0][:512, :512]
    expected = kernels.expect_cast([square, *inputs[1:]], *CASES[name])
    for actual, wanted in zip(results, expected, strict=True):
        wanted = np.tile(wanted, (SIDE // 512,) * wanted.ndim)
        timing.check(actual.tobytes() == wanted.tobytes(), name)


def main() -> None:
    square = np.random.default_rng(0).standard_normal((512, 512)).astype(jnp.bfloat16)
    x, scale = np.tile(square, (SIDE // 512,) * 2), np.asarray(100, np.float32)
    loaded = kernels.load([kernels.cast(x.shape, "bf16", *case) for case in CASES.values()])
    rivals: dict[str, Callable[[], object]] = {
        "memcpy": _copier(x),
        "XLA: quantize + amax": timing.Compiled(_quantize_in_xla, x, scale),
    }
    moved = dict(zip(rivals, (2 * x.nbytes, x.nbytes + x.size), strict=True))
    for name, kernel in zip(CASES, loaded, strict=True):
        inputs = [x, scale][: kernel.image["inputs"]]
        rivals[name] = ours = timing.launch_in_xla(kernel, inputs)
        results = ours.results()
        _check(name, inputs, results)
        moved[name] = x.nbytes + sum(result.nbytes for result in results)

    times = timing.best_times(rivals, 6)
    speeds = {name: moved[name] / times[name] for name in rivals}
    title = f"Casts of {SIDE} x {SIDE} bf16"
    timing.print_header(title, "", "ms", "GB/s", "of memcpy", "target")
    for name, time in times.items():
        share = speeds[name] / speeds["memcpy"]
        target = TARGETS.get(name)
        verdict = timing.judge(f"{target:.0%}", share >= target) if target else ""
        timing.print_row(
            name, f"{time * 1e3:.1f}", f"{speeds[name] / 1e9:.1f}", f"{share:.0%}", verdict
        )
