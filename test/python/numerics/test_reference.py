"""The reference is trusted only because it reproduces the golden vectors."""

import numpy as np
import pytest

import golden
import reference
from golden import assert_same_bits


def test_hif8_decodes():
    values = reference.decode(np.arange(256, dtype=np.uint8), "hif8")
    assert_same_bits(values, golden.floats(golden.read("hif8")["decode"]))


def test_casts():
    for fmt, x, codes in golden.casts():
        assert_same_bits(reference.quantize(x, 1.0, fmt), codes, fmt)


@pytest.mark.parametrize("file", ["current", "mxfp8", "blockwise"])
def test_scaling(file):
    for index, c in enumerate(golden.scaled(file)):
        amax = reference.amax(c["x"], c["block"])
        scale, scale_inv = reference.scales(c["rule"], amax, c["target"], c["epsilon"], c["pow2"])
        codes = reference.quantize(c["x"], scale, c["fmt"], c["block"])
        actual = {"amax": amax, "scale": scale, "scale_inv": scale_inv, "codes": codes}
        for key, expected in c["expected"].items():
            assert_same_bits(actual[key], expected, f"case {index} ({c['name']}), {key}")


def test_delayed():
    for c in golden.delayed():
        state = np.float32(0), np.zeros(c["history_len"], np.float32), 0
        for amax, expected in zip(c["amax"], c["scale_after"], strict=True):
            state = reference.update_scale(*state, amax, c["target"], **c["update"])
            assert_same_bits(reference.scales("stored", state[0])[0], expected, c["name"])
        if c["final_history"] is not None:
            assert_same_bits(state[1], c["final_history"], c["name"])


def test_amax_of_partial_empty_and_batched_blocks():
    x = np.array([[[1, -2, 3], [np.nan, 0, -np.inf]]], np.float32)
    assert reference.amax(x, (1, 1, 2)).tolist() == [[[2, 3], [0, 0]]]
    assert reference.amax(x, (1, 0, 1)).tolist() == [[[1, 2, 3]]]
    assert reference.amax(np.zeros((0, 3)), (0, 1)).tolist() == [[0, 0, 0]]
    assert reference.amax(np.zeros((0, 3)), (32, 1)).shape == (0, 3)


def test_dot_scales_each_block():
    ones = reference.encode(np.ones((1, 3)), "e4m3")
    lhs = ones, np.array([[2, 8]], np.float32), "e4m3", (1, 2)
    rhs = ones, np.array([[127, 126]], np.uint8), "e4m3", (1, 2)
    assert reference.dot(lhs, rhs).tolist() == [[2 + 2 + 8 * 0.5]]
    assert reference.dequantize(*lhs).tolist() == [[2, 2, 8]]
