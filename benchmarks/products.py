"""The FP8 GEMM, against XLA's FP8 and BF16 dots, and PyTorch's BF16 if it is installed."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import reference
from benchmarks import kernels, onednn, timing
from benchmarks.bodies import Copy

# M, N and K.
SHAPES = [(2048, 2048, 2048), (512, 3072, 768), (1, 8192, 16384), (4, 8192, 16384)]
SCALINGS = {
    "per tensor": (Copy(), Copy()),
    "rowwise": (Copy(block=(1, 0)), Copy(block=(1, 0))),
    "blockwise": (Copy(block=(1, 128)), Copy(block=(128, 128))),
    "MXFP8": (Copy(block=(1, 32), rule="rceil"), Copy(block=(1, 32), rule="rceil")),
}
# The reference is slow, so an operand repeats this many rows, and so must the result.
PERIOD = 128

Rivals = dict[str, Callable[[], object]]


def _repeat(rows: np.ndarray, total: int) -> np.ndarray:
    return np.tile(rows, (-(-total // PERIOD), 1)) if rows.ndim else rows


def _ours(shape: tuple[int, int, int], lhs: np.ndarray, rhs: np.ndarray) -> Rivals:
    m, n, _ = shape
    loaded = kernels.load([kernels.product(shape, *pair, "f32") for pair in SCALINGS.values()])
    rivals: Rivals = {}
    for (name, copies), kernel in zip(SCALINGS.items(), loaded, strict=True):
        a, b = kernels.operand(lhs, copies[0]), kernels.operand(rhs, copies[1])
        inputs = [_repeat(x, m) for x in a[:2]] + [_repeat(x, n) for x in b[:2]]
        rivals[name] = run = timing.launch_in_xla(kernel, inputs)
        expected = _repeat(_repeat(reference.dot(a, b), m).T, n).T
        error = np.abs(run.results()[0] - expected).max()
        timing.check(error <= 1e-5 * np.abs(expected).max(), f"the product {shape}, {name},")
    return rivals


def _xla_dot(lhs: np.ndarray, rhs: np.ndarray, rhs_axis: int, result: Any) -> timing.Compiled:
    axes = ((1,), (rhs_axis,)), ((), ())
    return timing.Compiled(
        lambda a, b: jax.lax.dot_general(a, b, axes, preferred_element_type=result),
        lhs,
        rhs if rhs_axis else np.ascontiguousarray(rhs.T),
    )


def _peers(shape: tuple[int, int, int], lhs: np.ndarray, rhs: np.ndarray) -> Rivals:
    """Each peer in every form that might be its fastest, as "peer/form"."""

    def operands(dtype: Any) -> tuple[np.ndarray, np.ndarray]:
        return _repeat(lhs.astype(dtype), shape[0]), _repeat(rhs.astype(dtype), shape[1])

    narrow, wide = operands(jnp.float8_e4m3fn), operands(jnp.bfloat16)
    rivals: Rivals = {}
    for axis in 0, 1:
        rivals[f"XLA FP8/{axis}"] = _xla_dot(*narrow, axis, jnp.float32)
        for result in "float32", "bfloat16":
            rivals[f"XLA BF16/{axis} {result}"] = _xla_dot(*wide, axis, result)
    return rivals


def _judge(rows: int, name: str, times: dict[str, float]) -> str:
    """A few rows compete with the fastest BF16, and many with oneDNN's."""
    if rows <= 4:
        best = min(time for peer, time in times.items() if peer.endswith("BF16"))
        return timing.judge("1.7x any BF16", best / times[name] >= 1.7)
    least = 0.9 if name in ("per tensor", "rowwise") else 0.75
    if "PyTorch BF16" not in times:
        return f"{least}x PyTorch: not installed"
    return timing.judge(f"{least}x PyTorch", times["PyTorch BF16"] / times[name] >= least)


def main() -> None:
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        m, n, k = shape
        lhs, rhs = (rng.standard_normal((min(rows, PERIOD), k), np.float32) for rows in (m, n))
        times: dict[str, float] = {}
        rivals = _peers(shape, lhs, rhs) | _ours(shape, lhs, rhs)
        with contextlib.ExitStack() as stack:
            if onednn.PYTHON.exists():
                peer = onednn.start("product", "bfloat16", shape, timing.clock.__name__)
                rivals = {"PyTorch BF16": stack.enter_context(peer)} | rivals
            forms = timing.best_times(rivals, 5)
        for form, time in forms.items():
            name = form.partition("/")[0]
            times[name] = min(time, times.get(name, time))
        peers = [name for name in times if name not in SCALINGS]
        title = f"Product, M = {m}, N = {n}, K = {k}"
        timing.print_header(title, "", "ms", "GFLOPS", *(f"vs {peer}" for peer in peers), "target")
        for name, time in times.items():
            cells = [""] * (len(peers) + 1)
            if name in SCALINGS:
                cells = [*(f"{times[peer] / time:.2f}x" for peer in peers), _judge(m, name, times)]
            timing.print_row(name, f"{time * 1e3:.2f}", f"{2e-9 * m * n * k / time:.0f}", *cells)
