"""Casts and products of experts match the reference, on seeded random shapes and groups."""

import ml_dtypes
import numpy as np
import pytest

import reference
from harness import GPUS, Program, each_target

# The scale rule, and the blocks of an input and of a weight that have K last.
LAYOUTS = {
    "tensor": ("ratio", (0, 0), (0, 0)),
    "row": ("ratio", (1, 0), (1, 0)),
    "mx": ("rceil", (1, 32), (1, 32)),
    "block": ("ratio", (1, 128), (128, 128)),
    "tiles": ("ratio", (128, 128), (1, 128)),
}


def make_ends(rng, rows, count):
    """Uneven, often with empty groups, and sometimes with rows left over."""
    shares = rng.random(count + 1) ** 3 * (rng.random(count + 1) < 0.7) + 1e-9
    return np.cumsum(rng.multinomial(rows, shares / shares.sum()))[:-1].astype(np.int32)


def add_layer(program, rng, layout, rows, count, k, n, ends=None):
    rule, block, weight_block = LAYOUTS[layout]
    dtype = rng.choice([np.float32, ml_dtypes.bfloat16])
    ends = program.input(make_ends(rng, rows, count) if ends is None else np.int32(ends))
    sizes = 2.0 ** rng.integers(-6, 7, (rows, 1))
    x, dy = (program.input((rng.standard_normal((rows, c)) * sizes).astype(dtype)) for c in (k, n))
    w, stack = program.input(rng.standard_normal((count, n, k)).astype(dtype)), (1, *weight_block)
    scale, inverse = program.scale(rule, program.amax(w, stack), 448.0)
    codes = program.quantize(w, scale, "e4m3", stack)
    weight = (
        codes,
        inverse,
        stack,
        reference.exact_value(codes.expected, inverse.expected, "e4m3", stack),
    )

    by_rows = program.cast_groups(x, ends, "e4m3", rule, block)
    inputs = by_rows if block[0] != 1 else program.cast_groups(x, ends, "e4m3", rule, block[::-1])
    grads = program.cast_groups(dy, ends, "e5m2", rule, (block[1], min(block[1], 1) or block[0]))
    inputs, grads = (program.transpose_groups(each, ends) for each in (inputs, grads))
    outputs = {
        "codes": by_rows[0],
        "scales": by_rows[1],
        "transposed codes": inputs[0],
        "transposed scales": inputs[1],
        "fprop": program.dot_groups(by_rows, weight, ends, dtype),
        "wgrad": program.dot_groups(inputs, grads, ends, dtype),
    }
    for name, value in outputs.items():
        program.output(value, f"{name} of {layout}, {rows}x{k}x{n} in {ends.expected}")


def check_random(target, layouts, seed):
    rng, program = np.random.default_rng(seed), Program()
    most = 200 if target in GPUS else 1300
    for layout in layouts:
        k, n = rng.integers(1, 12, 2) * rng.choice([16, 13, 29 if most > 200 else 16])
        add_layer(program, rng, layout, rng.integers(1, most), rng.integers(1, 7), k, n)
    program.check(target)


@each_target()
def test_random_groups(target):
    check_random(target, ["mx"] if target in GPUS else list(LAYOUTS)[:4], 0)


@pytest.mark.exhaustive
@each_target()
@pytest.mark.parametrize("seed", [1, 2])
def test_more_random_groups(target, seed):
    check_random(target, LAYOUTS, seed)


@pytest.mark.parametrize("target", ["target=portable", "target=cpu", "target=cpu fuse=off"])
def test_edges(target):
    rng, program = np.random.default_rng(3), Program()
    # All empty; all in one; on the edges of tiles; out of range; one token for many experts.
    for layout, rows, ends in (
        ("tensor", 64, [0, 0]),
        ("mx", 1024, [0, 1024, 1024]),
        ("block", 1030, [128, 512, 513, 1025]),
        ("tensor", 40, [-5, 30, 90]),
        ("row", 2, [0, 0, 1, 1, 1, 2]),
    ):
        add_layer(program, rng, layout, rows, len(ends), 64, 48, ends)
    program.check(target)


def test_ends_that_fall_reach_no_other_memory():
    program = Program()
    add_layer(program, np.random.default_rng(0), "mx", 700, 4, 64, 48, [1, 2, 3, 4])
    expected = program.check("target=cpu")
    ends = program._inputs[0].expected
    ends[:] = 2**31 - 1, -(2**31), 650, 3
    assert [x.shape for x in program.run("target=cpu")] == [x.shape for x in expected]
