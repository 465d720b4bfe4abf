"""A kernel's body, as generate.py lists it: inputs that suit it, and its results by the reference.

A body is `{"ops": [...], "yields": [...]}`. Its values are numbered: inputs, then ops' results.
"""

import ml_dtypes
import numpy as np

import reference

from . import compare

_FORMATS = {np.dtype(dtype): fmt for fmt, dtype in reference.STORAGE.items()}
_TYPE_FORMATS = {"f8E4M3FN": "e4m3", "f8E5M2": "e5m2", "i8": "hif8"}
_WIDE = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "f16": np.float16}
_RULES = "ratio", "stored", "rceil", "floor"


def _scale(op, source):
    settings = op.get("target"), op.get("epsilon", 0.0), "pow2" in op
    return reference.scales(_RULES[op["rule"]], source, *settings)


def _quantize(op, x, scale):
    fmt = _TYPE_FORMATS[op["type"]]
    return [reference.quantize(x, scale, fmt, op.get("block")).view(reference.STORAGE[fmt])]


def _dequantize(op, codes, inverse):
    fmt, dtype = _FORMATS[codes.dtype], _WIDE[op["type"]]
    return [reference.dequantize(codes, inverse, fmt, op.get("block"), dtype)]


def _dot(op, lhs, lhs_inverse, rhs, rhs_inverse):
    """A product is no array but what `compare.same_product` needs, so nothing can use it."""
    lhs = reference.exact_value(lhs, lhs_inverse, _FORMATS[lhs.dtype], op.get("lhs_block"))
    rhs = reference.exact_value(rhs, rhs_inverse, _FORMATS[rhs.dtype], op.get("rhs_block"))
    return [(lhs, rhs, "split_accumulator" in op)]


# A new op that kernels can hold needs a row here: no kit is generated until it has one.
EVALUATORS = {
    "amax": lambda op, x: [reference.amax(x, op.get("block"))],
    "scale": _scale,
    "quantize": _quantize,
    "dequantize": _dequantize,
    "transpose": lambda op, x: [x.swapaxes(-1, -2)],
    "dot": _dot,
    "update_scale": lambda op, *state: reference.update_scale(*state, **op["update"]),
}


def check(body, inputs, outputs):
    values, makers = list(inputs), ["input"] * len(inputs)
    for op in body["ops"]:
        results = EVALUATORS[op["op"]](op, *(values[i] for i in op["operands"]))
        values += results
        makers += [op["op"]] * len(results)
    for index, (actual, value) in enumerate(zip(outputs, body["yields"], strict=True)):
        what = f"output {index} ({makers[value]})"
        if makers[value] == "dot":
            compare.same_product(actual, *values[value], what)
        else:
            compare.same_bits(actual, values[value], what)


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
    """With `extremes`, wide matrices hold subnormal, huge and infinite values."""
    wide = {op["operands"][0] for op in body["ops"] if op["op"] in ("amax", "quantize")}
    return [
        _wide_matrix(rng, shape, dtype, extremes) if i in wide else _by_type(rng, shape, dtype)
        for i, (shape, dtype) in enumerate(zip(shapes, dtypes, strict=True))
    ]
