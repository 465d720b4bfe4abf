"""Fused CPU kernels against the oracle of kernel bodies, for each instruction set.

An image serves every shape, so each kernel is compiled once and launched on many.
"""

import base64
import functools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import kernel_oracle
from benchmarks import bodies, kernels
from benchmarks.bodies import Body, Copy
from cpu_launches import ISAS, load_or_skip, run, run_backwards
from gpu_check import body as oracle

SAMPLES = Path(__file__).parents[2] / "data/fused_kernels.mlir"
R, C = 64, 96
TENSOR = Copy()
MX_ROWS = Copy("e4m3", (1, 32), "rceil", given=False)
MX_COLUMNS = Copy("e5m2", (32, 1), "rceil", given=False, transposed=True)
FUNCTIONS = "exp", "expm1", "log", "log1p", "tanh", "erf", "erfc", "sqrt", "rsqrt"


def local(block, transposed=False):
    return Copy("e4m3", block, "ratio", given=False, transposed=transposed)


def layer_norm(b):
    """After a residual sum, which the later sweeps read back."""
    x = b.argument((R, C), "bf16") + b.argument((R, C), "bf16")
    y, *statistics = bodies.layer_norm(x, b.argument((1, C), "bf16"), b.argument((1, C), "f32"))
    return [x, *statistics, *y.quantize(Copy(transposed=True)), y.amax()]


def rms_norm_rowwise(b):
    y = bodies.rms_norm(b.argument((R, C), "f16"), b.argument((1, C), "f16"))
    return [*y.quantize(local((1, 0))), y.amax((0, 1)), y.amax((1, 0))]


def softmax_batch(b):
    """With operands that the matrices of the batch share."""
    x = b.argument((2, R, C), "f32") * b.argument((2, 1, 1), "f32") + b.argument((1, R, C), "bf16")
    x = x + b.argument((1, 1, C), "f32") * b.argument((1, R, 1), "f32")
    peak = x.reduce("max")
    weights = (x - peak).apply("math.exp")
    y = weights / weights.reduce("sum")
    return [peak, *y.quantize(replace(MX_ROWS, block=(1, 1, 32))), y.reduce("sum", (4, 1))]


def two_gradients(b):
    gate, up, dy = (b.argument((R, C), "bf16") for _ in range(3))
    first, second = bodies.swiglu(gate, dy), dy * up
    codes = [*first.quantize(MX_ROWS), *first.quantize(MX_COLUMNS)]
    codes += [*second.quantize(local((128, 1), transposed=True)), *up.quantize(local((1, 128)))]
    return [*codes, first.reduce("sum", (128, 1)), second.reduce("sum")]


def masks(b):
    x, floor = b.argument((R, C), "f32"), b.argument((), "bf16")
    kept = b.argument((R, C), "i8").convert("trunci", "i1")
    rows = b.argument((R, 1), "i8").convert("trunci", "i1")
    above = x.apply("arith.cmpf ogt,", floor)
    chosen = above.apply("arith.andi", kept).apply("arith.xori", rows).apply("arith.ori", kept)
    clipped = x.apply("arith.maximumf", -1.5).apply("arith.minimumf", floor)
    y = chosen.apply("arith.select", clipped, x.apply("math.absf")) + rows.convert("uitofp", "f32")
    return [above.convert("extui", "i8"), y, *y.to("bf16").quantize(Copy("hif8")), y.amax()]


def moments(b):
    """An optimizer's state, which is stored as codes."""
    old = [
        b.op("dequantize", [b.argument((R, C), codes), b.argument((), "f32")], "", ((R, C), wide))[
            0
        ]
        for codes, wide in [("f8E4M3FN", "f32"), ("i8", "bf16")]
    ]
    new = old[0] * 0.9 + old[1]
    return [new.amax(), (new * new).amax()]


def mlp(b):
    x = b.dot((R, C, 32), TENSOR, TENSOR, "bf16") + b.argument((1, C), "bf16")
    y = bodies.gelu(x)
    return [x, *y.quantize(Copy(transposed=True)), y.amax(), y.reduce("sum", (64, 1))]


def mx_product(b):
    y = b.dot((R, C, 32), MX_ROWS, MX_ROWS, "f32") * b.argument((R, C), "bf16")
    return [*y.quantize(MX_ROWS), *y.quantize(MX_COLUMNS), *y.quantize(local((128, 128)))]


def accumulation(b):
    rows = Copy(block=(1, 1, 0))
    y = b.dot((2, R, C, 32), rows, rows, "f16").to("f32") + b.argument((2, R, C), "f32")
    return [y, y.amax((1, 1, 0)), y.amax((1, 0, 1))]


def decode(b):
    y = bodies.swiglu(b.dot((3, C, 32), TENSOR, TENSOR, "bf16"), b.argument((3, C), "bf16"))
    return [*y.quantize(local((1, 128))), *y.quantize(Copy(transposed=True)), y.amax()]


def functions(b):
    x = b.argument((R, C), "f32")
    return [x.amax(), *(x.apply(f"math.{name}") for name in FUNCTIONS)]


def row_functions(b):
    """The same on the values of rows, and on a scalar."""
    x, rows, scalar = (b.argument(shape, "f32") for shape in [(R, C), (R, 1), ()])
    results = [rows.apply(f"math.{name}") for name in ("exp", "log", "erf")]
    return [(x * scalar.apply("math.tanh").to("f16")).amax(), *results]


def roundings(b):
    x, half = b.argument((R, C), "f32"), b.argument((R, C), "f16")
    results = [x.to("bf16"), x.to("f16"), (half.to("f32") * 1.0).to("bf16")]
    return [x.amax(), *results, x.to("bf16") * 3.0 + 0.001]


CASTS = layer_norm, rms_norm_rowwise, softmax_batch, two_gradients, masks, moments, row_functions
PRODUCTS = mlp, mx_product, accumulation, decode
CAST_SIZES = [(0, 0), (0, 5), (5, 0), (1, 1), (33, 31), (131, 290), (3, 16500)]
PRODUCT_SIZES = [
    (0, 3, 5),
    (3, 0, 5),
    (3, 5, 0),
    (1, 1, 1),
    (7, 65, 33),
    (531, 19, 7),
    (9, 290, 40),
]
EVERY = *CASTS, *PRODUCTS, functions, roundings


def write(case):
    b = Body()
    return b.function(case(b))


@functools.cache
def list_body(case):
    return kernel_oracle.find_kernels(write(case))[0].body


@functools.cache
def load(isa):
    return load_or_skip({case: write(case) for case in EVERY}, isa)


@pytest.fixture(params=ISAS)
def compiled(request):
    return load(request.param)


def has_batch(kernel):
    return kernel.image["sizes"][0]["name"] == "B"


def make_inputs(case, kernel, sizes, extremes=False):
    count = kernel.image["inputs"]
    shapes = [
        tuple(-(-sizes[size] // block) if block else 1 for size, block in buffer["shape"])
        for buffer in kernel.image["buffers"][:count]
    ]
    rng = np.random.default_rng(0)
    inputs = oracle.random_inputs(list_body(case), shapes, kernel.dtypes[:count], rng, extremes)
    return kernels.as_inputs(kernel, inputs)


def check(case, kernel, inputs):
    oracle.check(list_body(case), inputs, run(kernel, *inputs), tensor_cores=False)


@pytest.mark.parametrize("case", CASTS + PRODUCTS)
def test_kernel_follows_its_body(compiled, case):
    kernel, sizes = compiled[case], CAST_SIZES if case in CASTS else PRODUCT_SIZES
    if has_batch(kernel):
        sizes = [(0, *sizes[4]), *((2, *each) for each in sizes)]
    for each in sizes:
        check(case, kernel, make_inputs(case, kernel, each))
    check(case, kernel, make_inputs(case, kernel, sizes[-3], extremes=True))


def every_kind_of_f32():
    """Each sign and exponent with many mantissas, NaNs among them; then where functions bend."""
    high = np.arange(1 << 16, dtype=np.uint32) << 16
    low = np.random.default_rng(1).choice([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], high.size)
    edges = np.concatenate([np.arange(512, dtype=np.uint32) << 23, [0x7FFFFFFF, 0xFFFFFFFF] * 64])
    bits = np.concatenate([high | low, edges]).astype(np.uint32)
    dense = [np.linspace(-limit, limit, 1 << 13, dtype=np.float32) for limit in (1, 11, 105)]
    return np.concatenate([bits.view(np.float32), *dense]).reshape(-1, 128)


def test_functions_are_within_a_few_ulp(compiled):
    check(functions, compiled[functions], [every_kind_of_f32()])


def test_roundings_are_exact_and_keep_every_nan(compiled):
    x = every_kind_of_f32()
    half = np.resize(np.arange(1 << 16, dtype=np.uint16), x.shape).view(np.float16)
    check(roundings, compiled[roundings], [x, half])


def test_product_accumulates_in_place(compiled):
    kernel = compiled[accumulation]
    inputs = make_inputs(accumulation, kernel, (2, 140, 290, 40))
    expected = run(kernel, *inputs)
    kernel.launch(*inputs, inputs[4], *map(np.empty_like, expected[1:]))
    np.testing.assert_array_equal(inputs[4], expected[0])


@pytest.mark.parametrize("case", CASTS + PRODUCTS)
def test_any_thread_count_gives_the_same_bits(case):
    kernel = load("native")[case]
    sizes = (2,) * has_batch(kernel) + ((300, 700) if case in CASTS else (300, 700, 200))
    inputs, counts = make_inputs(case, kernel, sizes, extremes=True), set()
    expected = [output.tobytes() for output in run(kernel, *inputs)]
    for threads in 1, 64:
        outputs, count = run_backwards(kernel, inputs, sizes, threads)
        assert [output.tobytes() for output in outputs] == expected
        counts.add(count)
    assert max(counts) > 1


def test_sample_kernels_follow_their_bodies():
    kernel_oracle.check_kernels(kernel_oracle.find_kernels(SAMPLES.read_text()), "target=cpu")


def test_dynamic_sizes_compile_to_the_same_code():
    (image,) = kernels.compile_images([write(layer_norm).replace(f"{R}x", "?x")])
    assert image["entry"] == load("native")[layer_norm].image["entry"]


def test_no_math_library_is_called(compiled):
    for case in functions, row_functions, roundings:
        binary = base64.b64decode(compiled[case].image["binary"])
        assert not re.search(rb"\0(__\w+|(exp|log|tanh|erf|sqrt|fma|floor)\w*f)\0", binary)
