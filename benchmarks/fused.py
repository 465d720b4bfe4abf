"""Fused kernels, against the same work with XLA doing all but the cast and the product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import kernel_oracle
from benchmarks import bodies, kernels, timing
from benchmarks.bodies import Body, Copy, Value
from fp8opt import _runtime
from gpu_check import body as oracle

SIDE = 4096
M, N, K = 512, 3072, 768
# The oracle is slow, so the operands repeat this many rows, and so must the results.
PERIOD = 128


@dataclass(frozen=True)
class Case:
    """The same ops twice: for a kernel's body, and for XLA."""

    ours: Callable[..., Value]
    theirs: Callable[..., jax.Array]
    # What follows the first operand: "m" for a matrix and "r" for a row.
    operands: str
    is_cast: bool = True


def _layer_norm(x: jax.Array, gain: jax.Array, bias: jax.Array) -> jax.Array:
    normal = jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-5)
    return (normal * gain + bias).astype(x.dtype)


def _rms_norm(x: jax.Array, gain: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-5)).astype(
        x.dtype
    ) * gain


PRODUCERS = {
    "LayerNorm": Case(lambda *xs: bodies.layer_norm(*xs)[0], _layer_norm, "rr"),
    "RMSNorm": Case(bodies.rms_norm, _rms_norm, "r"),
    "GELU": Case(bodies.gelu, jax.nn.gelu, ""),
    "SwiGLU": Case(bodies.swiglu, lambda gate, up: jax.nn.silu(gate) * up, "m"),
}
EPILOGUES = {
    "bias, residual": Case(lambda y, b, x: y + b + x, lambda y, b, x: y + b + x, "rm", False),
    "bias, GELU, cast": Case(lambda y, b: bodies.gelu(y + b), lambda y, b: jax.nn.gelu(y + b), "r"),
}


def _cast(y: Value) -> list[Value]:
    """As training under delayed scaling does: codes in both layouts, and amax."""
    codes, inverse = y.quantize(Copy())
    return [codes, codes.transpose(), inverse, y.amax()]


def _write(shape: tuple[int, ...], case: Case) -> str:
    """A product if `shape` has three sizes, and otherwise a cast."""
    b = Body()
    x = b.dot(shape, Copy(), Copy(), "bf16") if shape[2:] else b.argument(shape, "bf16")
    others = [
        b.argument((shape[0] if kind == "m" else 1, shape[1]), "bf16") for kind in case.operands
    ]
    y = case.ours(x, *others)
    return b.function(_cast(y) if case.is_cast else [y])


def _repeat(x: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return np.tile(x, [size // own for size, own in zip(shape, x.shape, strict=True)])


def _checked_inputs(name: str, text: str, kernel: _runtime.Kernel) -> list[np.ndarray]:
    (listed,) = kernel_oracle.find_kernels(text)
    rows = listed.shapes[0][0]
    shapes = [[PERIOD, *s[1:]] if s[:1] == [rows] else s for s in listed.shapes]
    rng = np.random.default_rng(0)
    few = [rng.standard_normal(s).astype(t) for s, t in zip(shapes, listed.dtypes, strict=True)]
    few = [x if x.ndim else np.asarray(0.2, np.float32) for x in few]
    expected = kernel(*few)
    oracle.check(listed.body, few, expected, tensor_cores=False)
    inputs = [_repeat(x, shape) for x, shape in zip(few, listed.shapes, strict=True)]
    for actual, wanted in zip(kernel(*inputs), expected, strict=True):
        timing.check(actual.tobytes() == _repeat(wanted, actual.shape).tobytes(), name)
    return inputs


def _rivals(name: str, shape: tuple[int, ...], case: Case) -> dict[str, timing.Compiled]:
    text, plain = _write(shape, case), _write(shape[:2], Case(lambda x: x, lambda x: x, ""))
    texts = [text, plain, kernels.product((M, N, K), Copy(), Copy(), "bf16")]
    fused, cast, product = kernels.load(texts)
    inputs = _checked_inputs(name, text, fused)
    first = 4 if shape[2:] else 1
    others = slice(first, first + len(case.operands))

    def unfused(*xs: Any) -> Any:
        x = timing.call_in_xla(product, *xs[:4])[0] if shape[2:] else xs[0]
        y = case.theirs(x, *xs[others])
        return timing.call_in_xla(cast, y, xs[-1]) if case.is_cast else y

    def in_bf16(axis: int) -> timing.Compiled:
        """With K as this axis of a product's weight."""
        wide = [x.astype(jnp.bfloat16) for x in inputs]
        if not shape[2:]:
            return timing.Compiled(lambda *xs: case.theirs(xs[0], *xs[others]), *wide)

        def run(x: jax.Array, w: jax.Array, *rest: jax.Array) -> jax.Array:
            y = jax.lax.dot_general(x, w, (((1,), (axis,)), ((), ())), None, jnp.float32)
            # Without the barrier, XLA takes a slower product.
            return case.theirs(jax.lax.optimization_barrier(y).astype(jnp.bfloat16), *rest)

        return timing.Compiled(run, wide[0], wide[2] if axis else wide[2].T.copy(), *wide[others])

    rivals = [timing.launch_in_xla(fused, inputs), timing.Compiled(unfused, *inputs)]
    rivals += map(in_bf16, (0, 1) if shape[2:] else (0,))
    return {str(index): rival for index, rival in enumerate(rivals)}


def main() -> None:
    for title, shape, cases in [
        (f"Producers of {SIDE} x {SIDE} bf16, with their cast", (SIDE, SIDE), PRODUCERS),
        (f"Product with an epilogue, M = {M}, N = {N}, K = {K}", (M, N, K), EPILOGUES),
    ]:
        timing.print_header(
            title, "", "ms", "ms, unfused", "gain", "ms, XLA BF16 with no cast", "gain"
        )
        for name, case in cases.items():
            ours, unfused, *wide = timing.best_times(_rivals(name, shape, case), 1).values()
            others = unfused, min(wide)
            cells = [cell for t in others for cell in (f"{t * 1e3:.1f}", f"{t / ours:.2f}x")]
            timing.print_row(name, f"{ours * 1e3:.1f}", *cells)
