"""When a result counts as right."""

import ml_dtypes
import numpy as np

# A large product is checked on this many rows, which still meets every tile.
_ROWS = 512
# With the split accumulator, a partial sum stays in the tensor core for at most this much of K.
_PROMOTION = 128
# The warnings of a step that does not run what it was meant to.
REFUSALS = r"fp8opt: (nothing|.*portable ops run in its place)"


class Mismatch(Exception):
    pass


def _require(right, actual, expected, what):
    if not right.all():
        at = tuple(map(int, np.argwhere(~right)[0])) if right.ndim else ()
        raise Mismatch(
            f"{what}: {np.count_nonzero(~right)} of {right.size} values are wrong; "
            f"the first, at {list(at)}, is {actual[at]} and should be {expected[at]}"
        )


def same_bits(actual, expected, what):
    """A NaN code has fixed bits, but a wide NaN may have any."""
    bits = f"u{actual.itemsize}"
    expected = np.asarray(expected).view(actual.dtype)
    right = actual.view(bits) == expected.view(bits)
    if actual.itemsize > 1:
        right = right | (np.isnan(actual) & np.isnan(expected))
    _require(np.asarray(right), actual, expected, what)


def within(actual, low, high, what):
    """Both bounds are NaN where NaN is due. The whole line allows NaN too."""
    right = (actual >= low) & (actual <= high)
    right |= np.isnan(actual) & (np.isnan(low) | (np.isneginf(low) & np.isposinf(high)))
    if not right.all():
        _require(np.asarray(right), actual, np.stack([low, high], -1), what)


def summation_error(lhs, rhs):
    """Of `lhs` times the transpose of `rhs`, summed in f32: K roundings, and two for the scales."""
    return (4 + np.sqrt(lhs.shape[-1])) * 2.0**-24 * (np.abs(lhs) @ np.abs(rhs).mT)


def cutting_error(lhs, rhs, split_accumulator):
    """The same on tensor cores.

    Hopper and Ada cut every term to 13 bits below the running sum's leading one. The running sum is
    a few times the root of the sum of the squared terms, and the cuts add like a random walk.
    """
    run = min(lhs.shape[-1], _PROMOTION) if split_accumulator else lhs.shape[-1]
    return 2.0**-9 * np.sqrt(run * (np.square(lhs) @ np.square(rhs).mT))


def same_product(actual, lhs, rhs, split_accumulator, what):
    """Compares with `lhs` times the transpose of `rhs`, both in float64."""
    if actual.shape[-2] > 2 * _ROWS:
        rows = np.linspace(0, actual.shape[-2] - 1, _ROWS).astype(int)
        actual, lhs, what = actual[..., rows, :], lhs[..., rows, :], f"{what}, on {_ROWS} rows"
    expected, cutting = lhs @ rhs.mT, cutting_error(lhs, rhs, split_accumulator)
    result = ml_dtypes.finfo(actual.dtype)
    rounding = float(result.eps) / 2 * np.abs(expected) + float(result.smallest_subnormal)
    actual = actual.astype(np.float64)
    _require(np.abs(actual - expected) <= cutting + rounding, actual, expected, what)
