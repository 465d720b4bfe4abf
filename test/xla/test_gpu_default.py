"""What XLA's GPU compiler makes of a step at the defaults. It needs no GPU: nothing runs."""

import functools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from jax import P

import fp8opt
import xla_gpu
from gpu_check import llama

SHAPES = [shape for part in llama.mlp_shapes(*llama.SIZES_8B) for shape in part]
# Tensor parallel weights, the gain, and data parallel tokens.
SPECS = [P("model"), P("model"), P(None, "model"), P(), P("data"), P("data")]
# The most bytes that may move outside the products, against BF16's.
BYTES = {"delayed": 1.5, "current": 2.0, "rowwise": 2.2, "blockwise": 1.5, "mxfp8": 1.5}
TRITON = [{"xla_gpu_enable_triton_gemm": allowed} for allowed in (True, False)]

pytestmark = pytest.mark.filterwarnings("error:fp8opt")


@functools.cache
def count_wide_bytes(card):
    products, traffic = xla_gpu.read(
        jax.jit(llama.mlp_step).lower(*xla_gpu.describe(SHAPES, card)).compile()
    )
    assert [product.operands for product in products] == ["bf16"] * 9
    return traffic


def count_fp8(products):
    """XLA splits a small product along K, and then adds the parts in f32."""
    return sum(
        product.who == "cublas" and product.operands.startswith("f8") for product in products
    )


def compile_both_ways(step, arguments):
    lowered = step.lower(*arguments)
    return [xla_gpu.read(lowered.compile(flags)) for flags in TRITON]


def assert_fp8(products, count=9):
    assert len(products) == count
    assert all(product.operands.startswith("f8") for product in products), products
    # A kernel of ours may write the next product's codes at once.
    assert all(p.result == "bf16" or (p.who == "ours" and p.result != "f32") for p in products), (
        products
    )


CASES = [
    *(("H100", recipe) for recipe in ("delayed", "current", "rowwise", "blockwise")),
    *(("B200", recipe) for recipe in ("current", "mxfp8")),
    *(
        pytest.param("B200", r, marks=pytest.mark.exhaustive)
        for r in ("delayed", "rowwise", "blockwise")
    ),
]


@pytest.mark.parametrize(("card", "recipe"), CASES)
def test_one_device_has_nine_fp8_products_and_few_other_bytes(card, recipe):
    step = fp8opt.jit(llama.mlp_step, recipe=recipe)
    results = compile_both_ways(step, xla_gpu.describe(SHAPES, card))
    expected = {"blockwise": ["ours", "ours"], "mxfp8": ["xla", "ours"]}.get(recipe, ["cublas"] * 2)
    for (products, traffic), who in zip(results, expected, strict=True):
        assert_fp8(products)
        assert {product.who for product in products} == {who}
        assert traffic <= BYTES[recipe] * count_wide_bytes(card)
        if who == "cublas":
            assert sum("FAST_ACCUM" in product.text for product in products) == 3
    assert step.report["recipe"]["target"] == {"H100": "sm_90", "B200": "sm_100"}[card]
    assert all(gemm.keys() & {"library", "kernel"} for gemm in step.report["gemms"])


@pytest.mark.parametrize(("card", "recipe"), CASES)
def test_a_mesh_has_nine_fp8_products(card, recipe):
    step = fp8opt.jit(llama.mlp_step, recipe=recipe)
    for products, _ in compile_both_ways(step, xla_gpu.describe(SHAPES, card, SPECS)):
        assert_fp8(products)
        # A grid that stayed on every multiprocessor would keep a collective waiting.
        assert not any("resident" in product.text for product in products)
    assert step.report["kernels"]["launches"] > 0


@pytest.mark.parametrize("specs", [None, SPECS], ids=["one device", "mesh"])
@pytest.mark.parametrize("recipe", ["current", "rowwise"])
def test_portable_gives_its_products_to_cublaslt(recipe, specs):
    step = fp8opt.jit(llama.mlp_step, recipe=recipe, target="portable")
    for products, _ in compile_both_ways(step, xla_gpu.describe(SHAPES, "H100", specs)):
        assert_fp8(products)
        assert {product.who for product in products} == {"cublas"}


def layer(w, x):
    return jax.grad(lambda w, x: jnp.square(x @ w).astype(jnp.float32).sum(), (0, 1))(w, x)


def compile_layer(
    tokens=8192, k=4096, n=4096, card="H100", specs=None, dtype="bfloat16", **options
):
    step = fp8opt.jit(layer, **options)
    arguments = xla_gpu.describe([(k, n), (tokens, k)], card, specs, dtype)
    return step, xla_gpu.read(step.lower(*arguments).compile())[0]


@pytest.mark.parametrize(
    ("card", "options"),
    [
        ("H100", {"recipe": "blockwise", "target": "portable"}),
        ("H100", {"recipe": "mxfp8", "target": "portable"}),
        ("H100", {"format": "hif8", "target": "portable"}),
        ("A100", {"recipe": "current"}),
    ],
)
def test_a_recipe_with_no_instruction_multiplies_in_bf16_and_says_so_once(card, options):
    with pytest.warns(
        UserWarning, match="3 of 3 converted products are emulated, and slower"
    ) as said:
        step, products = compile_layer(card=card, **options)
    assert len(said) == 1 and all(gemm["emulated"] for gemm in step.report["gemms"])
    assert len(products) == 3 and "f32" not in {product.operands for product in products}


def test_the_report_says_when_sharding_leaves_no_fp8_product():
    """Shards of 4032 columns end inside a block."""
    with pytest.warns(UserWarning, match="emulated.* under automatic sharding"):
        step, products = compile_layer(
            8064, 8064, 8064, specs=[P(None, "model"), P("data")], recipe="blockwise"
        )
    assert {product.operands for product in products} == {"bf16"}
    assert any("under automatic sharding" in note for note in step.report["notes"])


@pytest.mark.parametrize(
    ("sizes", "card", "reason"),
    [
        ((512, 256, 256), "H100", r"on sm_90, FP8 would take an estimated [\d.]+ us .* min-size=0"),
        ((8, 4096, 4096), "H100", "FP8 would take"),
        ((8192, 4096, 4096), "A100", "sm_80 has no FP8 instructions"),
    ],
)
def test_a_layer_that_fp8_would_slow_down_stays_wide(sizes, card, reason):
    with pytest.warns(UserWarning, match="nothing was converted"):
        step, products = compile_layer(*sizes, card=card, strict=True)
    assert all(re.search(reason, gemm["reason"]) for gemm in step.report["gemms"])
    assert not any(product.operands.startswith("f8") for product in products)


@pytest.mark.parametrize(
    "options", [{"min_size": 0}, {"include": "w"}, {"keep_slow": False}, {"target": "sm_90"}]
)
def test_a_small_layer_is_converted_on_request(options):
    assert count_fp8(compile_layer(512, 256, 256, **options)[1]) == 3


@pytest.mark.parametrize(
    ("sizes", "specs"),
    [((1, 64, 64), None), ((301, 203, 135), None), ((2, 64, 64), [P(None, "model"), P("data")])],
)
def test_products_of_one_row_and_of_odd_sizes_reach_the_library(sizes, specs):
    assert count_fp8(compile_layer(*sizes, specs=specs, target="portable")[1]) == 3


def test_casts_pad_k_themselves():
    step, products = compile_layer(301, 256, 256, min_size=0)
    assert count_fp8(products) == 3
    assert sum("pad" in kernel["ops"] for kernel in step.report["kernels"]["list"]) == 2


def test_f16_never_holds_an_unscaled_product():
    assert_fp8(compile_layer(dtype="float16", target="portable")[1], 3)


def test_xla_s_flags_keep_mxfp8_from_a_product_that_would_not_compile(monkeypatch):
    arguments = xla_gpu.describe([(256, 256)] * 2, "B200")
    options = {"recipe": "mxfp8", "target": "portable"}
    assert "xla.scaled_dot" in fp8opt.jit(layer, **options).lower(*arguments).as_text()
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_enable_triton_gemm=false")
    with pytest.warns(UserWarning, match="emulated"):
        assert "xla.scaled_dot" not in fp8opt.jit(layer, **options).lower(*arguments).as_text()


def test_a_tuning_file_gives_us_the_products_that_we_won():
    path = Path(__file__).parents[1] / "data/formats/tuning_v2.json"
    for options, who in [
        ({}, "ours"),
        ({"recipe": "rowwise"}, "cublas"),
        ({"gemm": "host"}, "cublas"),
    ]:
        _, found = compile_layer(512, 256, 256, min_size=0, tuning=path, **options)
        assert {product.who for product in found} == {who}
