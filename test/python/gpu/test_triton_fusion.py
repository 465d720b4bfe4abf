"""Fused GPU kernels, compiled and then interpreted against the oracle of kernel bodies.

A kernel is compiled for a large shape, whose plan is under test, and runs on small ones.
"""

import functools
import json
import re
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import kernel_oracle
from benchmarks import bodies
from benchmarks.bodies import Body, Copy
from gpu_check import body as oracle
from triton_builds import (
    ARCHITECTURES,
    check_machine_code,
    compile_functions,
    has_contraction,
    make_inputs,
    run,
)
from triton_interpreter import run_image

TENSOR = Copy()
FUNCTIONS = "exp", "expm1", "log", "log1p", "tanh", "erf", "erfc", "sqrt", "rsqrt"
PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"


def delayed(x):
    codes, inverse = x.quantize(TENSOR)
    return [codes, codes.transpose(), inverse, x.amax()]


def both_ways(x, length, rule="ratio"):
    rows = Copy("e4m3", (1, length), rule, given=False)
    return [*x.quantize(rows), *x.quantize(replace(rows, block=(length, 1), transposed=True))]


def layer_norm(b, r, c):
    x = b.argument((r, c), "bf16") + b.argument((r, c), "bf16")
    y, *statistics = bodies.layer_norm(x, b.argument((1, c), "bf16"), b.argument((1, c), "f32"))
    return [x, *statistics, *delayed(y), y.reduce("sum", (32, 1))]


def norm_of_rows(b, r, c):
    y = bodies.rms_norm(b.argument((r, c), "f16"), b.argument((1, c), "f16"))
    return [*y.quantize(Copy("e4m3", (1, 0), "ratio", given=False)), y.reduce("sum")]


def norm_of_blocks(b, r, c):
    y = bodies.rms_norm(b.argument((r, c), "bf16"), b.argument((1, c), "bf16"))
    return [*both_ways(y, 128), y.amax((0, 1)), y.amax((1, 0)), y.amax((32, 0))]


def softmax(b, r, c):
    x = b.argument((2, r, c), "f32") * b.argument((2, 1, 1), "f32") + b.argument((1, r, c), "bf16")
    peak = x.reduce("max")
    weights = (x - peak).apply("math.exp")
    y = weights / weights.reduce("sum")
    return [peak, *y.quantize(Copy("e4m3", (1, 1, 32), "rceil", given=False)), y.amax()]


def two_gradients(b, r, c):
    gate, up, dy = (b.argument((r, c), "bf16") for _ in range(3))
    first, second = bodies.swiglu(gate, dy), dy * up
    return [*both_ways(first, 128), *both_ways(second, 32, "rceil"), first.reduce("sum", (64, 1))]


def masks(b, r, c):
    x, floor = b.argument((r, c), "f32"), b.argument((), "bf16")
    kept, rows = (b.argument(shape, "i8").convert("trunci", "i1") for shape in [(r, c), (r, 1)])
    above = x.apply("arith.cmpf ogt,", floor)
    chosen = above.apply("arith.andi", kept).apply("arith.xori", rows).apply("arith.ori", kept)
    clipped = x.apply("arith.maximumf", -1.5).apply("arith.minimumf", floor)
    y = chosen.apply("arith.select", clipped, x.apply("math.absf")) + rows.convert("uitofp", "f32")
    return [above.convert("extui", "i8"), y, *y.to("bf16").quantize(Copy("hif8"))]


def moments(b, r, c):
    """An optimizer's state, which is kept as codes."""
    results = []
    for code, element in ("f8E4M3FN", "f32"), ("f8E5M2", "bf16"), ("i8", "f32"):
        stored = [b.argument((r, c), code), b.argument((), "f32")]
        (old,) = b.op("dequantize", stored, "", ((r, c), element))
        new = old * 0.9
        results += [*new.quantize(TENSOR), new.amax()]
    return results


def gelu_layer(b, m, n, k):
    x = b.dot((m, n, k), TENSOR, TENSOR, "bf16") + b.argument((1, n), "bf16")
    y = bodies.gelu(x)
    return [x, *delayed(y), y.reduce("sum", (64, 1))]


def mx_layer(b, m, n, k):
    rows = Copy("e4m3", (1, 32), "rceil")
    return both_ways(b.dot((m, n, k), rows, rows, "f32") * b.argument((m, n), "bf16"), 32, "rceil")


def blockwise_layer(b, m, n, k):
    x = b.dot((m, n, k), Copy(block=(1, 128)), Copy(block=(128, 128)), "bf16")
    return both_ways(x + b.argument((m, 1), "bf16"), 128)


def blockwise_gradients(b, m, n, k):
    """Too much to hold at once, so the epilogue goes over its parts twice."""
    dy = b.dot((m, n, k), Copy(block=(1, 128)), Copy(block=(128, 128)), "bf16")
    gate, up = (b.argument((m, n), "bf16") for _ in range(2))
    given = dy.quantize(Copy(block=(128, 128)))
    return [*both_ways(bodies.swiglu(gate, dy), 128), *both_ways(dy * up, 128), *given]


def accumulation(b, m, n, k):
    rows = Copy(block=(1, 1, 0))
    y = b.dot((2, m, n, k), rows, rows, "f16").to("f32") + b.argument((2, m, n), "f32")
    return [y, y.amax((1, 1, 0)), y.amax((1, 0, 1)), b.argument((2, m, 1), "f32") * 2.0]


def functions(b, r, c):
    x = b.argument((r, c), "f32")
    return [x.amax(), *(x.apply(f"math.{name}") for name in FUNCTIONS)]


def exact_ops(b, r, c):
    x, y = b.argument((r, c), "f32"), b.argument((r, c), "f32")
    tests = [x.apply(f"arith.cmpf {name},", y) for name in PREDICATES.split()]
    wide = [-x, x / y, x * y + x, x.apply("arith.maximumf", y), x.apply("arith.minimumf", y)]
    third = x * (b.lift(1.0) / 3.0 + -0.0)
    results = [*wide, third, x.to("bf16").to("f32"), x.to("f16")]
    return [x.amax(), *results, *(test.convert("extui", "i8") for test in tests)]


CASTS = layer_norm, norm_of_rows, norm_of_blocks, softmax, two_gradients, masks, moments
PRODUCTS = gelu_layer, mx_layer, blockwise_layer, blockwise_gradients, accumulation
# The sizes that a kernel is compiled for, then those that it runs on.
SIZES = {
    ("cast", "large"): [(16384, 4096), (48, 528), (16, 4112), (0, 16), (16, 0)],
    # Too few bands for the card, so programs share them.
    ("cast", "short"): [(256, 1024), (144, 272), (16, 1552), (0, 16), (16, 0)],
    ("cast", "ragged"): [(301, 1025), (131, 133), (2, 1100), (1, 1), (0, 5), (5, 0)],
    ("product", "large"): [(4096, 4096, 256), (272, 528, 256), (0, 16, 128), (16, 16, 0)],
    ("product", "ragged"): [(301, 203, 48), (131, 133, 144), (1, 1, 16), (3, 0, 16)],
}
BY_DEFAULT = {
    ("large", "sm_90"): [layer_norm, blockwise_layer],
    ("short", "sm_90"): [moments],
    ("ragged", "sm_90"): [softmax, masks],
}
CASES = [
    (body, form, sizes, target)
    for form, sizes in SIZES
    for body in (CASTS if form == "cast" else PRODUCTS)
    for target in ARCHITECTURES
]


def is_default(body, form, sizes, target):
    return body in BY_DEFAULT.get((sizes, target), ())


def write(body, sizes):
    b = Body()
    return b.function(body(b, *sizes))


def list_body(text):
    return kernel_oracle.find_kernels(text)[0].body


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def build_group(target, by_default):
        cases = [c for c in CASES if (c[3], is_default(*c)) == (target, by_default)]
        texts = [write(body, SIZES[form, sizes][0]) for body, form, sizes, _ in cases]
        built = compile_functions(texts, target, tmp_path_factory.mktemp("kernels"))
        return {case: pair for case, *pair in zip(cases, texts, built, strict=True)}

    return lambda *case: build_group(case[3], is_default(*case))[case]


each_case = pytest.mark.parametrize(
    "case",
    [
        pytest.param(
            case,
            id=f"{case[0].__name__}-{case[2]}-{case[3]}",
            marks=[] if is_default(*case) else pytest.mark.exhaustive,
        )
        for case in CASES
    ],
)


@each_case
def test_follows_its_body_on_many_shapes(build, case):
    text, kernel = build(*case)
    listed, shapes = list_body(text), SIZES[case[1:3]][1:]
    if json.loads(kernel.image)["sizes"][0]["name"] == "B":
        shapes = [*((2, *shape) for shape in shapes), (0, *shapes[0])]
    # The interpreter is slow for each program, and these have one for each row.
    if case[0] in (norm_of_rows, softmax):
        shapes = [(*shape[:-2], min(shape[-2], 3), shape[-1]) for shape in shapes]
    for sizes, extremes in [(shapes[0], True), *((shape, False) for shape in shapes)]:
        inputs = make_inputs(listed, kernel.image, sizes, extremes)
        oracle.check(listed, inputs, run(kernel.image, inputs, sizes), tensor_cores=False)


@each_case
def test_machine_code_is_sound(build, case):
    # A documented limit: no plan holds a ragged tile of 128x128 in registers everywhere.
    is_crowded = case[0] in (blockwise_layer, blockwise_gradients) and case[2] == "ragged"
    check_machine_code(build(*case)[1], may_spill=184 * is_crowded)


@pytest.mark.parametrize(
    ("body", "sizes", "words"),
    [
        (layer_norm, "large", "32xall"),
        pytest.param(norm_of_rows, "large", "1xall step=4096", marks=pytest.mark.exhaustive),
        pytest.param(
            norm_of_blocks, "short", "128x512 step=32 strip=", marks=pytest.mark.exhaustive
        ),
        pytest.param(accumulation, "large", "descriptors persistent", marks=pytest.mark.exhaustive),
    ],
)
def test_plan_suits_the_body(build, body, sizes, words):
    form = "cast" if body in CASTS else "product"
    assert words in build(body, form, sizes, "sm_90")[1].record["plan"]


@pytest.mark.exhaustive
def test_product_accumulates_in_place(build):
    text, kernel = build(accumulation, "product", "large", "sm_90")
    sizes = 2, 144, 528, 128
    inputs = make_inputs(list_body(text), kernel.image, sizes)
    expected = run(kernel.image, inputs, sizes)
    run_image(kernel.image, [*inputs, inputs[4], *map(np.empty_like, expected[1:])])
    np.testing.assert_array_equal(inputs[4], expected[0])


@pytest.fixture(scope="module")
def elementwise(tmp_path_factory):
    texts = [write(body, (33, 33)) for body in (functions, exact_ops)]
    built = compile_functions(texts, "sm_90", tmp_path_factory.mktemp("kernels"))
    return [(list_body(text), kernel) for text, kernel in zip(texts, built, strict=True)]


def test_functions_are_within_a_few_ulp(elementwise):
    listed, kernel = elementwise[0]
    spread = np.arange(1 << 14, dtype=np.uint32) << 18
    dense = [np.linspace(-limit, limit, 1 << 13, dtype=np.float32) for limit in (1.1, 11, 105)]
    x = np.concatenate([spread.view(np.float32), *dense]).reshape(-1, 128)
    oracle.check(listed, [x], run(kernel.image, [x], x.shape))


def test_a_bf16_reciprocal_rounds_alike_with_two_ulp_of_error():
    """Which is why a sigmoid may use the fast division."""
    x = np.arange(1, 0x7F80, dtype=np.uint16).view(ml_dtypes.bfloat16).astype(np.float32)
    exact = 1 / x[x > 2.0**-127]
    for error in -2, 2:
        near = (exact.view(np.int32) + error).view(np.float32)
        np.testing.assert_array_equal(*(each.astype(ml_dtypes.bfloat16) for each in (near, exact)))


def test_only_such_a_reciprocal_is_approximate(tmp_path):
    def reciprocals(b, r, c):
        x, one = b.argument((r, c), "bf16"), b.lift(1.0)
        return [x.amax(), (one / x).to("bf16"), one / x, (one / x).to("f16"), x / x]

    [kernel] = compile_functions([write(reciprocals, (16, 16))], "sm_90", tmp_path)
    source = json.loads(kernel.image)["launch"]["source"]
    assert (source.count("1.0 / "), source.count("tl.div_rn")) == (1, 3)


def test_an_output_that_overwrites_an_unrelated_input_waits_for_its_readers(tmp_path):
    def two_results(b, m, n, k):
        y = b.dot((m, n, k), TENSOR, TENSOR, "f32")
        return [y + b.argument((m, n), "f32"), y]

    text = write(two_results, (16, 16, 16))
    paired = (f") {{fp8.in_place = array<i64: {result}, 4>}} : (" for result in (0, 1))
    texts = [text.replace(") : (", attribute, 1) for attribute in paired]
    kernels = compile_functions(texts, "sm_89", tmp_path)
    assert ["debug_barrier" in kernel.image for kernel in kernels] == [False, True]


def test_other_ops_are_exact_on_special_values(elementwise):
    listed, kernel = elementwise[1]
    values = np.float32([0, 1e-40, 1 / 3, 1 + 2**-8, 7e4, 3e38, np.inf, np.nan])
    inputs = [np.ascontiguousarray(each) for each in np.meshgrid(*2 * [[*values, *-values]])]
    outputs = run(kernel.image, inputs, (16, 16))
    oracle.check(listed, inputs, outputs)
    numbers = ~np.isnan(inputs[0])
    assert (np.signbit(outputs[1]) != np.signbit(inputs[0]))[numbers].all()
    assert not re.search(r"\.approx|div\.full", kernel.ptx)
    assert not has_contraction(kernel.ptx)
