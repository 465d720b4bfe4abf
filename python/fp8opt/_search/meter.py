"""Weighs a layer's rounding errors by what the loss and its gradient make of them.

Each batch runs twice: as it is, and with every weight nudged at random. The nudge shows how sharply
the loss curves. By symmetry, how it moves a tensor also shows how an error in that tensor's
counterpart moves the weights' gradient.

The arithmetic here works on the arrays of both JAX and PyTorch.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

# Of each weight's size: about that of FP8's own rounding.
NUDGE = 2**-5
# The columns of a rounding's figures. The last three are squared errors of the gradient.
SLOPE, VARIANCE, FISHER, FPROP, DGRAD, WGRAD, COLUMNS = range(7)
# The columns of the last row, which tells of the nudge, beside its FISHER.
CURVATURE, NORM = 0, 1


class Tap(NamedTuple):
    """One run of a layer: [batch, M, K], [batch, N, K] and [batch, M, N]."""

    input: Any
    weight: Any
    grad: Any


def _estimate_square(terms: Any) -> Any:
    """Of their sum, over the signs that errors might have had.

    An input's errors are independent from row to row, and a weight's from column to column.
    """
    return (terms.sum(-1) ** 2).sum() + (terms.sum(-2) ** 2).sum() - (terms * terms).sum()


def weigh(
    tap: Tap,
    nudged: Tap,
    multiply: Callable[[int, str], Any],
    count: int,
    is_training: bool,
    used: Any = None,
) -> list[list[Any]]:
    """Takes f32 taps. `multiply` gives a product's result under one of `count` roundings.

    If rows of zeros pad the taps, `used` is [M, 1], with 0 for those and 1 for the others.
    """
    x, w, dy = tap
    nudge, y = nudged.weight - w, x @ w.mT
    moved = x @ nudge.mT
    zero = y[:0].sum()
    curvature = ((nudged.grad * (nudged.input @ nudge.mT)).sum() - (dy * moved).sum()) / 2
    # The nudged gradient, since the other is zero if the targets are the wide model's outputs.
    terms = nudged.grad * moved
    # Their mean is the nudge's own doing, which no rounding error shares.
    mean = terms.mean() if used is None else terms.mean() / used.mean() * used
    last = [curvature, zero, _estimate_square(terms - mean), zero, zero, zero]
    if is_training:
        dx, dw = dy @ w, dy.mT @ x
        x_shift, dy_shift = nudged.input - x, nudged.grad - dy
        last[NORM] = ((nudge * dw) ** 2).sum()

    rows = []
    for rounding in range(count):
        error = multiply(rounding, "fprop") - y
        terms, fisher = dy * error, _estimate_square(nudged.grad * error)
        row = [terms.sum(), _estimate_square(terms), fisher, zero, zero, zero]
        if is_training:
            row[FPROP] = _estimate_square(dy_shift * error)
            row[DGRAD] = _estimate_square(x_shift * (multiply(rounding, "dgrad") - dx))
            row[WGRAD] = ((nudge * (multiply(rounding, "wgrad") - dw)) ** 2).sum()
        rows.append(row)
    return [*rows, last]
