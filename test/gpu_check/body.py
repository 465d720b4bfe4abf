"""A kernel's body, as listing.py lists it: inputs that suit it, and its results by the reference.

A body is `{"ops": [...], "yields": [...]}`. Its values are numbered: inputs, then ops' results.
"""

import ml_dtypes
import numpy as np

import reference

from . import compare, ranges

_FORMATS = {np.dtype(dtype): fmt for fmt, dtype in reference.STORAGE.items()}
_TYPE_FORMATS = {"f8E4M3FN": "e4m3", "f8E5M2": "e5m2", "i8": "hif8"}
_READERS = "amax", "quantize", "dequantize"
_RULES = "ratio", "stored", "rceil", "floor"


def _scale(op, source, amax=None):
    if amax is not None:
        source = reference.delayed_scale(source, amax, op["target"], "pow2" in op, op.get("limit"))
    settings = op.get("target"), op.get("epsilon", 0.0), "pow2" in op
    return reference.scales(_RULES[op["rule"]], source, *settings)


def _quantize(op, x, scale):
    fmt = _TYPE_FORMATS[op["type"]]
    return [reference.quantize(x, scale, fmt, op.get("block")).view(reference.STORAGE[fmt])]


def _dequantize(op, codes, inverse):
    fmt, dtype = _FORMATS[codes.dtype], ranges.WIDE[op["type"]]
    return [reference.dequantize(codes, inverse, fmt, op.get("block"), dtype)]


def _factors(op, lhs, lhs_inverse, rhs, rhs_inverse):
    def widen(codes, inverse, block):
        if "depth_first" in op and block[-2] == 1:
            inverse = inverse.mT
        return reference.exact_value(codes, inverse, _FORMATS[codes.dtype], block)

    return widen(lhs, lhs_inverse, op.get("lhs_block")), widen(
        rhs, rhs_inverse, op.get("rhs_block")
    )


def _dot_range(op, operands, tensor_cores):
    lhs, rhs = _factors(op, *operands)
    error = compare.summation_error(lhs, rhs)
    if tensor_cores:
        error += compare.cutting_error(lhs, rhs, "split_accumulator" in op)
    return ranges.EVALUATORS["truncf"](op, ranges.around(lhs @ rhs.mT, error))


def _amax_range(op, x):
    """An element that may be infinite, and need not be, may have any amax or count for nothing."""
    low, high = ranges.absolute(x)
    is_open = np.isinf(high) & ~np.isposinf(low)
    low = reference.amax(np.where(is_open, 0, np.maximum(low, 0)), op.get("block"))
    high = reference.amax(high, op.get("block"))
    return low, np.where(reference.amax(is_open, op.get("block")) > 0, np.float32(np.inf), high)


def _scale_ranges(op, *operands):
    """An amax that may be 0 or infinite, and need not be, may have any scale."""
    *stored, (low, high) = operands
    stored = [scale for scale, _ in stored]
    corners = [_scale(op, *stored, amax) for amax in (low, high)]
    jumps = (low < high) & ((low == 0) | np.isinf(high))
    if stored and "limit" in op:
        # Between the ends, a weight's own scale takes over.
        edge = np.clip(np.float32(op["limit"]) / stored[0] * np.float32(1 + 2**-20), low, high)
        corners.append(_scale(op, *stored, edge))
    elif stored:
        jumps &= stored[0] == 0
    results = [ranges.hull([*map(_number, ends)]) for ends in zip(*corners, strict=True)]
    return [ranges.free(result, jumps) for result in results]


def _quantize_range(op, x, scale):
    codes = ranges.hull([_number(*_quantize(op, end, s)) for end in x for s in scale])
    any_scale = reference.expand(ranges.is_free(scale), x[0].shape, op.get("block"))
    return ranges.free(codes, any_scale | ranges.is_free(x))


def _pad(x):
    return np.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, -x.shape[-1] % 16)])


_EXACT = {
    "amax": lambda op, x: [reference.amax(x, op.get("block"))],
    "scale": _scale,
    "quantize": _quantize,
    "dequantize": _dequantize,
    "transpose": lambda op, x: [x.mT],
    "pad": lambda op, x: [_pad(x)],
    "update_scale": lambda op, *state: reference.update_scale(*state, **op["update"]),
}
_RANGES = {
    "amax": lambda op, x: [_amax_range(op, x)],
    "scale": _scale_ranges,
    "quantize": lambda op, x, scale: [_quantize_range(op, x, scale)],
    "transpose": lambda op, x: [(x[0].mT, x[1].mT)],
    "pad": lambda op, x: [(_pad(x[0]), _pad(x[1]))],
}


def _number(array):
    """What codes and exponents stand for."""
    if array.dtype in _FORMATS:
        return reference.decode(array, _FORMATS[array.dtype]).astype(np.float32)
    return reference.widen_scale(array) if array.itemsize == 1 else array.astype(np.float32)


def _evaluate(op, operands, tensor_cores):
    """A result is an array where its bits are specified, and otherwise a range."""
    name, is_range = op["op"], [isinstance(value, tuple) for value in operands]
    if name == "dot":
        return [_dot_range(op, operands, tensor_cores)]
    if name in _EXACT and not any(is_range):
        return _EXACT[name](op, *operands)
    pairs = [v if r else ranges.exact(v) for v, r in zip(operands, is_range, strict=True)]
    if name in _RANGES:
        return _RANGES[name](op, *pairs)
    return [tuple(ranges.EVALUATORS[name](op, *pairs))]


def _domain(body, inputs):
    for op in body["ops"]:
        if op["op"] == "dot":
            lhs, _, rhs, _ = (inputs[i].shape for i in op["operands"])
            return *lhs[:-1], rhs[-2]
    return np.broadcast_shapes(*(inputs[i].shape for i in _data(body) if i < len(inputs)))


def _data(body):
    """The values that are matrices, or that elementwise ops use."""
    readers = [op["operands"][:1] for op in body["ops"] if op["op"] in _READERS]
    others = [op["operands"] for op in body["ops"] if op["op"] in ranges.EVALUATORS]
    return {i for operands in readers + others for i in operands}


@reference.quiet
def check(body, inputs, outputs, tensor_cores=True):
    """Raises `compare.Mismatch` unless each output is one that the dialect allows."""
    inputs = list(inputs)
    for operand, axis, index, count in body.get("parts", ()):
        inputs[operand] = np.split(inputs[operand], count, axis)[index]
    if tensor_cores and [op["op"] for op in body["ops"]] == ["dot"]:
        [op] = body["ops"]
        factors = _factors(op, *(inputs[i] for i in op["operands"]))
        return compare.same_product(*outputs, *factors, "split_accumulator" in op, "output 0 (dot)")
    values, makers = list(inputs), ["input"] * len(inputs)
    for op in body["ops"]:
        results = _evaluate(op, [values[i] for i in op["operands"]], tensor_cores)
        if op["op"] == "broadcast":
            # A kernel also runs at other sizes than it was listed with.
            sizes = zip(op["shape"], _domain(body, inputs), strict=False)
            shape = [1 if listed == 1 else size for listed, size in sizes]
            results = [tuple(np.broadcast_to(end, shape) for end in results[0])]
        values += results
        makers += [op["op"]] * len(results)
    for index, (actual, value) in enumerate(zip(outputs, body["yields"], strict=True)):
        what = f"output {index} ({makers[value]})"
        if not isinstance(values[value], tuple):
            compare.same_bits(actual, values[value], what)
        else:
            actual = actual.astype(np.float32) if makers[value] == "extui" else _number(actual)
            compare.within(actual, *values[value], what)


@reference.quiet
def _wide_matrix(rng, shape, dtype, extremes):
    """Rows and columns of different sizes, so that a scale from the wrong block shows."""
    x = rng.standard_normal(shape, np.float32)
    x *= 2 ** rng.uniform(-6, 1, (*shape[:-1], 1)).astype(np.float32)
    x *= 2 ** rng.uniform(-6, 1, shape[-1]).astype(np.float32)
    if x.size > 1:
        x[..., : shape[-2] // 4, : shape[-1] // 3] *= 2.0**-128 if extremes else 0.0
        specials = (np.nan, -0.0, np.inf, -np.inf, -3e38) if extremes else (np.nan, -0.0)
        x.flat[rng.integers(x.size, size=len(specials))] = specials
    return x.astype(dtype)


@reference.quiet
def _activations(rng, shape, dtype, extremes):
    """Of the sizes at which activation functions bend."""
    x = rng.standard_normal(shape, np.float32) * 2 ** rng.uniform(-2, 2, (*shape[:-1], 1))
    if extremes and x.size:
        specials = np.nan, np.inf, -np.inf, 0.0, 1e-39, 60.0, -110.0, 3e38
        x.flat[rng.integers(x.size, size=len(specials))] = specials
    return x.astype(dtype)


def _by_type(rng, shape, dtype):
    if dtype in _FORMATS:
        codes = reference.encode(4 * rng.standard_normal(2**16), _FORMATS[dtype])
        return np.asarray(codes[rng.integers(2**16, size=shape, dtype=np.uint16)]).view(dtype)
    if dtype == ml_dtypes.float8_e8m0fnu:
        return rng.integers(122, 128, shape, np.uint8).view(dtype)
    if dtype == np.int32:
        return rng.integers(100, size=shape, dtype=dtype)
    # Scales and amaxes. Products of these stay far below the largest f16.
    return np.asarray(2 ** rng.uniform(-3, 2, shape), dtype)


def random_inputs(body, shapes, dtypes, rng, extremes):
    """With `extremes`, matrices hold subnormal, huge and infinite values, and no scale is set."""
    cast = {op["operands"][0] for op in body["ops"] if op["op"] in ("amax", "quantize")}
    masks = {op["operands"][0] for op in body["ops"] if op["op"] == "trunci"}

    stored = {op["operands"][0] for op in body["ops"] if op["op"] == "scale" and op["operands"][1:]}

    def make(i, shape, dtype):
        if i in stored and extremes:
            return np.zeros(shape, dtype)
        if i in masks:
            return rng.integers(2, size=shape, dtype=dtype)
        if i in cast:
            return _wide_matrix(rng, shape, dtype, extremes)
        if i in _data(body) and dtype.itemsize > 1 and len(shape) > 1 and min(shape[-2:]) > 1:
            return _activations(rng, shape, dtype, extremes)
        return _by_type(rng, shape, dtype)

    return [make(i, *buffer) for i, buffer in enumerate(zip(shapes, dtypes, strict=True))]
