"""The product tolerance of `make gpu-check` must admit a tensor core, and little else."""

import ml_dtypes
import numpy as np
import pytest

import reference
from gpu_check import compare


def operands(k, fmt="e4m3"):
    rng = np.random.default_rng(k)
    codes = (reference.encode(4 * rng.standard_normal((rows, k)), fmt) for rows in (48, 40))
    return [reference.decode(each, fmt).astype(np.float64) for each in codes]


def cut(values, largest):
    step = np.ldexp(1.0, np.frexp(largest)[1] - 14)
    return np.trunc(values / step) * step


def narrow_product(lhs, rhs, promotion):
    """A model of Hopper: 32 terms and the running sum are cut to 14 bits of the largest of them."""
    total = running = np.zeros((len(lhs), len(rhs), 1))
    for k in range(0, lhs.shape[1], 32):
        if k % promotion == 0:
            total, running = total + running, 0 * running
        terms = np.concatenate([running, lhs[:, None, k : k + 32] * rhs[:, k : k + 32]], -1)
        running = cut(terms, np.abs(terms).max(-1, keepdims=True)).sum(-1, keepdims=True)
        running = cut(running, running)
    return (total + running)[..., 0]


@pytest.mark.parametrize("fmt", ["e4m3", "e5m2"])
@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("k", [1, 2, 16, 135, 640, 8192])
def test_five_times_the_error_of_a_narrow_accumulator_passes(k, split, fmt):
    lhs, rhs = operands(k, fmt)
    worse = 5 * narrow_product(lhs, rhs, 128 if split else 2**20) - 4 * lhs @ rhs.T
    for dtype in np.float32, ml_dtypes.bfloat16:
        compare.same_product(worse.astype(dtype), lhs, rhs, split, "y")


@pytest.mark.parametrize(
    "fault",
    [
        lambda lhs, rhs: lhs[:, :-1] @ rhs[:, :-1].T,
        lambda lhs, rhs: lhs @ rhs.T * 1.03,
        lambda lhs, rhs: np.where(np.eye(48, 40, 39), np.nan, lhs @ rhs.T),
    ],
    ids=["one term lost", "scale 3% off", "one NaN"],
)
def test_small_faults_fail(fault):
    lhs, rhs = operands(640)
    with pytest.raises(compare.Mismatch):
        compare.same_product(fault(lhs, rhs).astype(ml_dtypes.bfloat16), lhs, rhs, False, "y")


def test_a_split_accumulator_that_never_promotes_fails():
    lhs, rhs = operands(16384)
    with pytest.raises(compare.Mismatch):
        compare.same_product(
            narrow_product(lhs, rhs, 2**20).astype(np.float32), lhs, rhs, True, "y"
        )


def test_codes_are_compared_by_their_bits():
    codes = np.array([0x00, 0x7F], np.uint8).view(ml_dtypes.float8_e4m3fn)
    compare.same_bits(codes, codes.copy(), "codes")
    for other in [0x80, 0x7F], [0x00, 0xFF]:
        with pytest.raises(compare.Mismatch, match="1 of 2 values"):
            compare.same_bits(codes, np.array(other, np.uint8), "codes")
