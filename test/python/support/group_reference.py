"""Casts and products of rows in groups, in NumPy: each group is a matrix of its own."""

import numpy as np

import reference


def cut(x, ends):
    """The G + 1 groups of rows, each with its first row."""
    ends = np.clip(ends, 0, len(x))
    return list(zip([0, *ends], np.split(x, ends), strict=True))


def get_slot(extent):
    return extent if extent > 1 else 128


def _place_blocks(group, start, rows, extent):
    if extent == 0:
        return slice(group, group + 1)
    first = start if extent == 1 else start // extent + group
    return slice(first, first - (-rows // extent))


def _each(x, ends, block):
    """For each group: its rows, and where its scales are."""
    for group, (start, rows) in enumerate(cut(x, ends)):
        yield rows, _place_blocks(group, start, len(rows), block[0])


def amax(x, ends, block):
    """`block` is (0, 0) for one scale in each group."""
    rows, cols = reference.scale_shape(x.shape, block)
    if block[0] != 1:
        rows = (block[0] and len(x) // block[0]) + len(ends) + 1
    result = np.zeros((rows, cols), np.float32)
    for own, place in _each(x, ends, block):
        result[place] = reference.amax(own, block)
    return result


def quantize(x, scale, fmt, ends, block):
    parts = _each(x, ends, block)
    return np.concatenate([reference.quantize(own, scale[at], fmt, block) for own, at in parts])


def exact_value(codes, inverse, fmt, ends, block):
    parts = _each(codes, ends, block)
    return np.concatenate([reference.exact_value(q, inverse[at], fmt, block) for q, at in parts])


def transpose(codes, ends, slot):
    result = np.zeros((slot * (len(codes) // slot + len(ends) + 1), codes.shape[1]), np.uint8)
    for group, (start, own) in enumerate(cut(codes.view(np.uint8), ends)):
        result[slot * (start // slot + group) :][: len(own)] = own
    return result.T.view(codes.dtype)


def multiply_rows(x, weights, ends):
    """[M, K] by [G, N, K]."""
    entries = [*weights, np.zeros_like(weights[0])]
    return np.concatenate([own @ w.T for (_, own), w in zip(cut(x, ends), entries, strict=True)])


def multiply_columns(x, y, ends):
    """[M, K] by [M, N], as [G, K, N]."""
    pairs = zip(cut(x, ends), cut(y, ends), strict=True)
    return np.stack([a.T @ b for (_, a), (_, b) in pairs][:-1])
