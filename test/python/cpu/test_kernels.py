"""CPU kernels against the reference, on shapes that cross their tiles, for each instruction set.

An image serves every shape, so each kernel is compiled once and launched on many.
"""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import reference
from benchmarks import kernels
from benchmarks.bodies import Copy
from cpu_launches import ISAS, load_or_skip, run

WIDE = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "f16": np.float16}
MX_ROWS = Copy("e4m3", (1, 32), "rceil", given=False)
MX_COLUMNS = Copy("e5m2", (32, 1), "floor", given=False, transposed=True)


def local(block, fmt="e4m3", transposed=False):
    return Copy(fmt, block, "ratio", given=False, transposed=transposed)


# An element type, the copies and the amaxes.
CASTS = {
    "delayed": ("bf16", [Copy()], [None]),
    "transposed": ("f16", [Copy("hif8", rule="ratio", transposed=True)], [None]),
    "amaxes": ("f32", [], [None, (1, 0), (0, 1), (128, 128), (4, 8), (0, 32), (32, 0)]),
    "row-amax": ("bf16", [], [(1, 0)]),
    "rowwise": ("f32", [Copy(block=(1, 0), rule="ratio"), Copy("e5m2", (0, 1), "ratio")], []),
    "mx-rows": ("bf16", [MX_ROWS], []),
    "mx": ("bf16", [MX_ROWS, MX_COLUMNS], []),
    "mx-tiles": ("f32", [replace(MX_COLUMNS, block=(32, 32))], []),
    "blockwise": ("f16", [local((1, 128)), local((128, 1), "hif8", transposed=True)], []),
    "given-blocks": ("f32", [Copy(block=(128, 128)), Copy(block=(2, 16), transposed=True)], []),
    "batch": ("bf16", [Copy(transposed=True), replace(MX_ROWS, block=(1, 1, 32))], [(1, 0, 0)]),
}
CAST_SHAPES = [(0, 0), (0, 5), (5, 0), (1, 1), (33, 31), (128, 256), (261, 531), (18, 16500)]

TENSOR, ROWS, MX = Copy(), Copy("hif8", (1, 0)), Copy("e5m2", (1, 32), "rceil")
# The rows that the kernel is compiled for, both operands, and the result's type.
PRODUCTS = {
    "tensor": (64, TENSOR, Copy("e5m2"), "f32"),
    "rowwise": (64, ROWS, replace(ROWS, fmt="e4m3"), "bf16"),
    "mx": (64, MX, Copy("e4m3", (32, 32), "rceil"), "f32"),
    "blockwise": (64, Copy(block=(1, 128)), Copy("hif8", (128, 128)), "f16"),
    "batch": (64, Copy(block=(1, 1, 4)), Copy(block=(1, 3, 4)), "f32"),
    "stream-tensor": (1, TENSOR, ROWS, "f32"),
    "stream-mx": (3, MX, replace(MX, fmt="e4m3"), "f32"),
    "stream-blockwise": (4, Copy(block=(1, 1, 128)), Copy(block=(1, 128, 128)), "bf16"),
}
PRODUCT_SHAPES = [
    *[(0, 3, 5), (3, 0, 5), (3, 5, 0), (1, 1, 1), (7, 65, 33), (6, 64, 256)],
    *[(531, 19, 70), (13, 531, 289), (4, 9, 16500)],
]
HISTORY_LENGTHS = [1, 17, 1024]


def has_batch(*copies):
    return any(len(copy.block or ()) == 3 for copy in copies)


def with_batches(shapes, *copies):
    if not has_batch(*copies):
        return shapes
    return [(0, *shapes[4]), *((2, *shape) for shape in shapes)]


@pytest.fixture(scope="module", params=ISAS)
def compiled(request):
    functions = {}
    for name, (element, copies, amaxes) in CASTS.items():
        shape = (2,) * has_batch(*copies) + (64, 64)
        functions["cast", name] = kernels.cast(shape, element, copies, amaxes)
    for name, (rows, lhs, rhs, element) in PRODUCTS.items():
        shape = (2,) * has_batch(lhs) + (rows, 64, 64)
        functions["product", name] = kernels.product(shape, lhs, rhs, element)
    for element in ("bf16", "f16"):
        functions["round", element] = kernels.product(
            (64, 1, 1), Copy(block=(1, 0)), TENSOR, element
        )
    for length in HISTORY_LENGTHS:
        functions["update", length] = kernels.update(3, length, interval=2)
    functions["widen", "f16"] = kernels.cast((64, 64), "f16", [], [(1, 1)])
    return load_or_skip(functions, request.param)


@reference.quiet
def hard_matrix(rng, shape, dtype):
    """Rows of every magnitude, subnormals too, with a few zeros, infinities and NaNs."""
    info = ml_dtypes.finfo(dtype)
    exponents = rng.integers(info.minexp - 6, info.maxexp - 2, (*shape[:-1], 1))
    x = np.ldexp(rng.standard_normal(shape), np.where(exponents % 3, 0, exponents))
    special = rng.choice([0.0, -0.0, np.nan, -np.inf], shape, p=[0.5, 0.4, 0.09, 0.01])
    return np.where(rng.random(shape) < 0.002, special, x).astype(dtype)


@pytest.mark.parametrize("name", CASTS)
def test_cast_gives_the_same_bits(compiled, name):
    element, copies, amaxes = CASTS[name]
    rng = np.random.default_rng(0)
    for shape in with_batches(CAST_SHAPES, *copies):
        inputs = [hard_matrix(rng, shape, WIDE[element])]
        for copy in copies:
            if copy.given:
                scales = rng.lognormal(0, 3, reference.scale_shape(shape, copy.block))
                inputs.append(np.asarray(scales, np.float32))
        outputs = run(compiled["cast", name], *inputs)
        expected = kernels.expect_cast(inputs, copies, amaxes)
        for index, (actual, wanted) in enumerate(zip(outputs, expected, strict=True)):
            bits = f"u{actual.itemsize}"
            np.testing.assert_array_equal(
                actual.view(bits), wanted.view(bits), f"output {index} of {shape}", strict=True
            )


@reference.quiet
def check_product(kernel, lhs, rhs):
    (actual,) = run(kernel, *lhs[:2], *rhs[:2])
    a, b = reference.exact_value(*lhs), reference.exact_value(*rhs)
    exact = reference.dot(lhs, rhs)
    slack = (4 + np.sqrt(a.shape[-1])) * 2.0**-24 * (np.abs(a) @ np.abs(b).mT)
    low, high = ((exact + d).astype(actual.dtype) for d in (-slack, slack))
    good = (low <= actual) & (actual <= high) | np.isnan(actual) & np.isnan(exact)
    assert actual.shape == exact.shape
    assert good.all(), f"{a.shape} by {b.shape}: wrong at {np.argwhere(~good)[:5]}"


def random_operands(rng, name, shape, magnitudes=(1, 1)):
    *batch, m, n, k = shape
    return [
        kernels.operand(magnitude * rng.standard_normal((*batch, rows, k)), copy)
        for rows, copy, magnitude in zip((m, n), PRODUCTS[name][1:3], magnitudes, strict=True)
    ]


@pytest.mark.parametrize("name", PRODUCTS)
def test_product_is_within_summation_error(compiled, name):
    rng = np.random.default_rng(1)
    for shape in with_batches(PRODUCT_SHAPES, PRODUCTS[name][1]):
        check_product(compiled["product", name], *random_operands(rng, name, shape))


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("magnitudes", [(1e-36, 1e36), (1e36, 1e-36), (1e-17, 1e-17), (0, 1e37)])
def test_product_survives_extreme_scales(compiled, name, magnitudes):
    shape = (2,) * has_batch(PRODUCTS[name][1]) + (9, 70, 700)
    operands = random_operands(np.random.default_rng(2), name, shape, magnitudes)
    check_product(compiled["product", name], *operands)


@pytest.mark.parametrize("name", ["mx", "batch", "stream-mx"])
def test_product_mixes_blocks_of_every_size(compiled, name):
    """Blocks of zeros, and scales on both sides of the bounds of the fast paths."""
    rng, (_, *copies, _) = np.random.default_rng(5), PRODUCTS[name]
    batch = (2,) * has_batch(copies[0])
    for low, high in (-40, -25), (-56, -30), (35, 58):
        operands = []
        for rows, copy in zip((40, 70), copies, strict=True):
            sizes = 2.0 ** rng.integers(low, high, (*batch, rows, 6)) * (
                rng.random((rows, 6)) < 0.8
            )
            x = rng.standard_normal((*batch, rows, 700)) * np.repeat(sizes, 128, -1)[..., :700]
            operands.append(kernels.operand(x, copy))
        check_product(compiled["product", name], *operands)


@pytest.mark.parametrize("name", PRODUCTS)
def test_product_decodes_every_code(compiled, name):
    batch = (2,) * has_batch(PRODUCTS[name][1])
    for side, shape in enumerate([(256, 1, 1), (1, 256, 1)]):
        operands = random_operands(np.random.default_rng(3), name, batch + shape)
        operands[side][0][..., 0] = np.arange(256)
        (actual,) = run(compiled["product", name], *operands[0][:2], *operands[1][:2])
        with np.errstate(all="ignore"):
            expected = reference.dot(*operands).astype(actual.dtype)
        assert np.isnan(expected).any()
        tolerance = 4 * float(ml_dtypes.finfo(actual.dtype).eps)
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), tolerance)


@pytest.mark.parametrize("element", ["bf16", "f16"])
@reference.quiet
def test_result_is_rounded_to_nearest_even(compiled, element):
    every = np.arange(1 << 16, dtype=np.uint16).view(WIDE[element]).astype(np.float32)
    ties = (every[:-1] / 2 + every[1:] / 2).view(np.int32)
    values = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    values = np.concatenate([values, every, np.float32([65519, 65520, 1e30])])[:, None]
    one = reference.encode(np.ones_like(values), "e4m3")
    (actual,) = run(compiled["round", element], one, values, one[:1], np.float32(1))
    np.testing.assert_array_equal(actual.astype(float), values.astype(actual.dtype).astype(float))


def test_every_f16_is_widened(compiled):
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    (actual,) = run(compiled["widen", "f16"], every)
    np.testing.assert_array_equal(actual, reference.amax(every, (1, 1)))


@pytest.mark.parametrize("length", HISTORY_LENGTHS)
@pytest.mark.parametrize("slots", [0, 1, 150])
def test_update_gives_the_same_bits(compiled, slots, length):
    rng = np.random.default_rng(4)
    scale, amax, target = rng.lognormal(0, 5, (3, slots)).astype(np.float32)
    history = rng.lognormal(0, 5, (slots, length)).astype(np.float32)
    history[::2, 0], amax[::3] = 0, 0
    inputs = scale, history, np.arange(slots, dtype=np.int32) // 5, amax, target
    expected = reference.update_scale(*inputs, interval=2)
    for actual, wanted in zip(run(compiled["update", length], *inputs), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)
