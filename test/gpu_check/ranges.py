"""Interval arithmetic for the elementwise ops of a kernel.

A value is a pair of f32 arrays, the least and the greatest that a right kernel may compute. They
are equal until a transcendental function or the order of a sum leaves some freedom. Both are NaN
where NaN is due, and the whole line stands for any value, NaN too. A mask is 0 or 1.
"""

import itertools
import operator

import ml_dtypes
import numpy as np
import scipy.special

WIDE = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "f16": np.float16}
# What the dialect means by "a few".
ULPS = 8
_TINY = float(np.finfo(np.float32).tiny)


def exact(x):
    x = np.asarray(x).astype(np.float32)
    return x, x


def hull(values):
    values = np.stack(np.broadcast_arrays(*values)).astype(np.float32)
    nan = np.isnan(values)
    return free((values.min(0), values.max(0)), nan.any(0) & ~nan.all(0))


def free(pair, where):
    return np.where(where, -np.float32("inf"), pair[0]), np.where(where, np.float32("inf"), pair[1])


def is_free(pair):
    return np.isneginf(pair[0]) & np.isposinf(pair[1])


def around(value, error):
    error = np.where(np.isfinite(value), error, 0)
    return hull([value - error, value + error])


def corners(function, *pairs):
    """For a function that is monotonic in each argument."""
    result = hull([function(*corner) for corner in itertools.product(*pairs)])
    for pair in pairs:
        result = free(result, is_free(pair))
    return result


def _approximate(function):
    def evaluate(op, x):
        ends = [function(end.astype(np.float64)) for end in x]
        # A subnormal result may be flushed.
        ends = [around(end, ULPS * 2.0**-23 * np.abs(end) + _TINY) for end in ends]
        return free(hull([*ends[0], *ends[1]]), is_free(x))

    return evaluate


def _spans_zero(x):
    return (x[0] <= 0) & (x[1] >= 0) & (x[0] < x[1])


def absolute(x):
    low, high = corners(np.abs, x)
    return np.where(_spans_zero(x) & ~is_free(x), np.float32(0), low), high


def _compare(op, a, b):
    predicate = op["predicate"]
    if predicate in (0, 15):
        return exact(np.full(a[0].shape, predicate == 15))
    # In arith's order, first false and then true where an operand is NaN.
    names = "eq", "gt", "ge", "lt", "le", "ne", None
    name, unordered = names[(predicate - 1) % 7], predicate > 7

    def test(x, y):
        ordered = getattr(operator, name)(x, y) if name else not unordered
        return np.where(np.isnan(x) | np.isnan(y), unordered, ordered)

    low, high = hull([test(x, y) for x in a for y in b])
    overlaps = (a[0] <= b[1]) & (b[0] <= a[1]) & ((a[0] < a[1]) | (b[0] < b[1]))
    return np.where(overlaps, np.float32(0), low), np.where(overlaps, np.float32(1), high)


def _select(op, mask, a, b):
    return hull([np.where(end != 0, x, y) for end in mask for x, y in zip(a, b, strict=True)])


def reduce(op, x):
    rows, cols = op["block"][-2:]
    if op["kind"] == 1:
        peak = hull([end.max(-1, keepdims=True, initial=-np.inf) for end in x])
        return free(peak, is_free(x).any(-1, keepdims=True))

    def add(end):
        end = end.astype(np.float64)
        if cols == 0:
            return end.sum(-1, keepdims=True)
        starts = np.arange(0, end.shape[-2], rows)
        return np.add.reduceat(end, starts, -2) if starts.size else end

    # Roundings of partial sums add like a random walk.
    count = rows if cols else x[0].shape[-1]
    error = (2 + np.sqrt(count)) * 2.0**-24 * add(np.maximum(np.abs(x[0]), np.abs(x[1])))
    total = hull([*around(add(x[0]), error), *around(add(x[1]), error)])
    # A partial sum may overflow where the whole does not.
    return free(total, np.isfinite(error) & (error > 1e30))


def _rounded(op, x):
    return corners(lambda end: end.astype(WIDE[op["type"]]), x)


def _plain(function):
    return lambda op, *pairs: corners(function, *pairs)


EVALUATORS = {
    "constant": lambda op: exact(op["value"] != 0 if op["type"] == "i1" else op["value"]),
    "addf": _plain(np.add),
    "subf": _plain(np.subtract),
    "mulf": _plain(np.multiply),
    "divf": lambda op, a, b: free(corners(np.divide, a, b), _spans_zero(b)),
    "negf": _plain(np.negative),
    "maximumf": _plain(np.maximum),
    "minimumf": _plain(np.minimum),
    "absf": lambda op, x: absolute(x),
    "sqrt": _plain(np.sqrt),
    "cmpf": _compare,
    "select": _select,
    "andi": _plain(np.minimum),
    "ori": _plain(np.maximum),
    "xori": _plain(np.not_equal),
    "truncf": _rounded,
    "trunci": _plain(lambda x: x % 2),
    **dict.fromkeys(["extf", "extui", "uitofp", "broadcast"], lambda op, x: x),
    "exp": _approximate(np.exp),
    "expm1": _approximate(np.expm1),
    "log": _approximate(np.log),
    "log1p": _approximate(np.log1p),
    "tanh": _approximate(np.tanh),
    "erf": _approximate(scipy.special.erf),
    "erfc": _approximate(scipy.special.erfc),
    "rsqrt": _approximate(lambda x: 1 / np.sqrt(x)),
    "reduce": reduce,
}
