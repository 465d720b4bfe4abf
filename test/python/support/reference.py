"""FP8 arithmetic in NumPy: the one copy of the formulas that shares no code with the compiler.

Codes and E8M0 exponents are uint8 arrays, and a format is a key of STORAGE. A block has
one entry for each axis: how many elements share a scale along it, or 0 for all of them. The block
None means one scale, of rank 0, for the whole tensor.
"""

import ml_dtypes
import numpy as np

f32 = np.float32

LARGEST = {"e4m3": 448.0, "e5m2": 57344.0, "hif8": 32768.0, "e4m3fnuz": 240.0, "e5m2fnuz": 57344.0}
NAN_CODE = {"e4m3": 0x7F, "e5m2": 0x7F, "hif8": 0x80, "e4m3fnuz": 0x80, "e5m2fnuz": 0x80}
STORAGE = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "hif8": np.int8,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
}

# Overflow, underflow and NaN are all defined results here.
quiet = np.errstate(all="ignore")


def _bits(x):
    return np.asarray(x, f32).view(np.uint32)


def _hif8_magnitude(code):
    bits = f"{code:07b}"
    if bits.startswith("0000"):
        return 2.0 ** (code - 23) if code else 0.0
    if bits.startswith("0001"):
        return 1 + int(bits[4:], 2) / 8
    for dot, width in ("001", 0), ("01", 1), ("10", 2), ("11", 3):
        if bits.startswith(dot):
            sign, rest = bits[len(dot)], bits[len(dot) + 1 :]
            exponent, mantissa = int("1" + rest[:width], 2), rest[width:]
            significand = 1 + int(mantissa, 2) / 2 ** len(mantissa)
            return significand * 2.0 ** (-exponent if sign == "1" else exponent)


def _hif8_values():
    positive = np.array([_hif8_magnitude(code) for code in range(128)], f32)
    positive[0x6F] = np.inf
    return np.concatenate([positive, [np.nan], -positive[1:]]).astype(f32)


_ALL_CODES = np.arange(256, dtype=np.uint8)
_VALUES = {fmt: _ALL_CODES.view(dtype).astype(f32) for fmt, dtype in STORAGE.items()}
_VALUES["hif8"] = _hif8_values()
# The finite non-negative HiF8 codes by value, and the values half way between neighbours.
_HIF8_ORDER = np.argsort(_VALUES["hif8"][:128])[:-1].astype(np.uint8)
_HIF8_TIES = (_VALUES["hif8"][_HIF8_ORDER[1:]] + _VALUES["hif8"][_HIF8_ORDER[:-1]]) / 2


def decode(codes, fmt):
    return _VALUES[fmt][np.asarray(codes).view(np.uint8)]


@quiet
def encode(y, fmt):
    """The nearest code, saturating even for an infinity."""
    y = np.clip(np.asarray(y, f32), -LARGEST[fmt], LARGEST[fmt])
    if fmt == "hif8":
        codes = _HIF8_ORDER[np.searchsorted(_HIF8_TIES, np.abs(y), side="right")]
        codes = np.where((y < 0) & (codes != 0), codes | 0x80, codes)
    else:
        codes = np.asarray(y).astype(STORAGE[fmt]).view(np.uint8)
    return np.where(np.isnan(y), np.uint8(NAN_CODE[fmt]), codes)


def decode_e8m0(exponents):
    exponents = np.asarray(exponents).view(np.uint8).astype(np.int32)
    return np.where(exponents == 255, np.nan, np.ldexp(1.0, exponents - 127)).astype(f32)


def scale_shape(shape, block):
    if block is None:
        return ()
    return tuple(-(-n // b) if b else 1 for n, b in zip(shape, block, strict=True))


def expand(scales, shape, block):
    """Each element's scale, as an array that broadcasts to `shape`."""
    scales = np.asarray(scales)
    assert scales.shape == scale_shape(shape, block)
    for axis, length in enumerate(block or ()):
        if length > 1:
            scales = scales.take(np.arange(shape[axis]) // length, axis)
    return scales


def amax(x, block=None):
    result = np.abs(np.asarray(x).astype(f32))
    result = np.where(np.isfinite(result), result, f32(0))
    if block is None:
        return np.asarray(result.max(initial=0))
    for axis, length in enumerate(block):
        if length == 0:
            result = result.max(axis, keepdims=True, initial=0)
        elif length > 1 and result.shape[axis]:
            result = np.maximum.reduceat(result, np.arange(0, result.shape[axis], length), axis)
    return result


@quiet
def ratio_scale(amax, target, epsilon=0.0, pow2=False):
    """The scale that maps `amax` to `target`."""
    amax = np.asarray(amax, f32)
    a = np.where(amax < f32(epsilon), f32(epsilon), amax)
    scale = np.minimum(np.asarray(target, f32) / a, np.finfo(f32).max)
    if pow2:
        scale = (_bits(scale) & np.uint32(0xFF800000)).view(f32)
    return np.where(np.isfinite(a) & (a != 0), scale, f32(1))


@quiet
def mx_exponent(amax, target, rule):
    """The E8M0 byte of an MXFP8 block, under the rule "rceil" or "floor"."""
    amax = np.asarray(amax, f32)
    if rule == "rceil":
        powers = decode_e8m0(_ALL_CODES[:255])
        exponent = np.searchsorted(powers, amax * (f32(1) / f32(target)))
    else:
        assert rule == "floor"
        emax = int(np.frexp(target)[1]) - 1
        exponent = np.maximum((_bits(amax) >> 23).astype(np.int32) - emax, 0)
    return np.where(np.isinf(amax), 254, exponent).astype(np.uint8)


@quiet
def scales(rule, value, target=None, epsilon=0.0, pow2=False):
    """(scale, scale_inv) from an amax, or under "stored" from a delayed scale.

    scale_inv is an E8M0 byte under "rceil" and "floor", and an f32 under "ratio" and "stored".
    """
    if rule in ("rceil", "floor"):
        exponent = mx_exponent(value, target, rule)
        return decode_e8m0(254 - exponent), exponent
    if rule == "stored":
        scale = np.where(np.asarray(value, f32) == 0, f32(1), np.asarray(value, f32))
    else:
        assert rule == "ratio"
        scale = ratio_scale(value, target, epsilon, pow2)
    return scale, np.asarray(f32(1) / scale)


def delayed_scale(stored, amax, target, pow2=False, limit=None):
    """The tensor's own scale where none is stored, or that would take `amax` above `limit`."""
    unfit = stored == 0
    if limit:
        unfit = unfit | (stored > ratio_scale(amax, limit))
    own = ratio_scale(amax, target, pow2=pow2)
    return np.where(unfit & np.isfinite(amax) & (amax > 0), own, stored).astype(f32)


def widen_scale(scale_inv):
    """An inverse scale as f32, whether it is stored so or as an E8M0 byte."""
    scale_inv = np.asarray(scale_inv)
    return decode_e8m0(scale_inv) if scale_inv.itemsize == 1 else scale_inv


@quiet
def quantize(x, scale, fmt, block=None):
    x = np.asarray(x).astype(f32)
    y = x * expand(np.asarray(scale, f32), x.shape, block)
    return encode(np.where(np.isfinite(x), y, f32(np.nan)), fmt)


@quiet
def dequantize(codes, scale_inv, fmt, block=None, dtype=f32):
    factors = expand(widen_scale(scale_inv), codes.shape, block)
    return (decode(codes, fmt) * factors).astype(dtype)


@quiet
def exact_value(codes, scale_inv, fmt, block=None):
    """What the codes stand for, in float64, which holds it without rounding."""
    factors = expand(widen_scale(scale_inv), codes.shape, block)
    return decode(codes, fmt).astype(np.float64) * factors


@quiet
def dot(lhs, rhs):
    """[..., M, K] by [..., N, K], in float64. An operand is (codes, scale_inv, format, block)."""
    return exact_value(*lhs) @ exact_value(*rhs).swapaxes(-1, -2)


def update_scale(scale, history, steps, amax, target, *, interval=1, most_recent=False, pow2=False):
    """One step of delayed scaling: the new (scale, history, steps).

    The history is the last axis, and other axes are slots. `target` has the margin in it already.
    A scale of 0, which means never updated, stays 0 until it is.
    """
    history = np.array(history, f32)
    history[..., 0] = np.maximum(history[..., 0], np.asarray(amax, f32))
    used = history[..., 0] != 0
    largest = np.where(np.isfinite(history), history, f32(0)).max(-1)
    a = history[..., 0] if most_recent else largest
    due = used & (np.asarray(steps) % interval == 0) & np.isfinite(a) & (a > 0)
    scale = np.where(due, ratio_scale(a, target, pow2=pow2), np.asarray(scale, f32))
    rotated = np.roll(history, -1, axis=-1)
    rotated[..., 0] = 0
    return scale, np.where(used[..., None], rotated, history), np.asarray(steps, np.int32) + 1


def round_to(x, fmt):
    """The nearest value of a format, or of "bf16", in float64."""
    x = np.asarray(x, f32)
    if fmt == "bf16":
        return x.astype(ml_dtypes.bfloat16).astype(np.float64)
    return decode(quantize(x, 1, fmt), fmt).astype(np.float64)


def scores(q, k, factor, bias=0.0, first_key=None, last_key=None):
    """[..., T, D] by [..., S, D]. Query t sees the keys from t + first_key to t + last_key."""
    ahead = np.arange(k.shape[-2]) - np.arange(q.shape[-2])[:, None]
    is_seen = np.ones(ahead.shape, bool)
    if first_key is not None:
        is_seen &= ahead >= first_key
    if last_key is not None:
        is_seen &= ahead <= last_key
    return np.where(is_seen, q @ k.mT * factor + bias, -np.inf)


def attend(scores, v, fmt, scale, tile=128):
    """The output, and each query's largest score and sum.

    A tile's probabilities are rounded before they are normalized, against the largest score so
    far. The sum is of the unrounded ones.
    """
    largest = np.full((*scores.shape[:-1], 1), np.finfo(f32).min, np.float64)
    total, mixed = 0, 0
    for first in range(0, scores.shape[-1], tile):
        own = scores[..., first : first + tile]
        larger = np.maximum(largest, own.max(-1, keepdims=True))
        powers, decay, largest = np.exp(own - larger), np.exp(largest - larger), larger
        total = total * decay + powers.sum(-1, keepdims=True)
        mixed = mixed * decay + round_to(powers * scale, fmt) @ v[..., first : first + tile, :]
    return mixed / scale / np.where(total == 0, 1, total), largest, total


def attention_slopes(scores, largest, total, grad, v, delta, factor):
    """The probabilities, and the gradient of the products of queries and keys."""
    p = np.exp(np.minimum(scores - largest, 0)) / np.where(total == 0, 1, total)
    return p, factor * p * (grad @ v.mT - delta)
