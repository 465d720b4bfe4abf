"""Fusion changes how many bytes move, and not the scales or the codes."""

import json
import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import fp8opt
import graphs
import harness
import kernel_oracle
from layers import distance
from models import blocks
from models.common import normal

BF16 = ml_dtypes.bfloat16
# XLA otherwise skips roundings of the unfused ops that the model asks for.
EXACT = graphs.QUICK | {"xla_allow_excess_precision": False}
BATCH, SEQ, WIDTH = 3, 23, 72


def both_ways(function, *args, steps=2, **options):
    """The results and the state with fusion on and with it off, and the fused step."""
    runs = []
    for fuse in False, True:
        step = fp8opt.jit(function, target="cpu", fuse=fuse, compiler_options=EXACT, **options)
        results = [step(*args) for _ in range(steps)][-1]
        runs.append((results, graphs.saved(step.state)))
    return *runs, step


def _mostly_exhaustive(cases, usual):
    return [*cases[:usual], *(pytest.param(c, marks=pytest.mark.exhaustive) for c in cases[usual:])]


def assert_same_bits(actual, expected):
    for (path, ours), theirs in zip(
        jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, jax.tree_util.keystr(path))


def kernels(report, form=None):
    return [kernel for kernel in report["kernels"]["list"] if form in (None, kernel["form"])]


def formed(function, *args, **options):
    """The module and its report after fp8-form-kernels, which needs no back end."""
    module = graphs.run_tool(graphs.export(function, *args), target="dialect", **options)[0]
    module = harness.fp8_opt(module, "--fp8-form-kernels", "--fp8-write-report")
    text = re.search(r'fp8.report = "(.*?)"[,}]', module)[1]
    return module, json.loads(re.sub(r"\\(\w\w)", lambda x: chr(int(x[1], 16)), text))


def _exact_loss(params, x, keep):
    """Every op is one that IEEE specifies, and no sum but the products' reaches a cast."""
    w = jax.tree.map(lambda array: array.astype(BF16), params)
    h = x / jax.lax.stop_gradient(jnp.abs(x).max(-1, keepdims=True)) * w["gain"]
    gated = jax.nn.relu(h @ w["gate"] + w["bias"]) * jnp.clip(h @ w["up"], -1, 1)
    x = x + jnp.where(keep, gated @ w["down"] * 1.25, 0)
    return ((x @ w["out"]).astype(jnp.float32) * x).sum()


@pytest.mark.parametrize("recipe", _mostly_exhaustive(graphs.RECIPES, 4))
def test_exact_arithmetic_gives_the_same_bits(recipe):
    params = {n: normal(n, WIDTH, WIDTH, scale=0.2) for n in ("gate", "up", "down", "out")}
    params |= {"gain": normal("gain", WIDTH), "bias": normal("bias", WIDTH)}
    x = normal("x", BATCH, SEQ, WIDTH).astype(BF16)
    keep = normal("keep", *x.shape) > -1
    apart, fused, step = both_ways(jax.grad(_exact_loss), params, x, keep, recipe=recipe)
    for name in "gain", "bias":
        assert distance(fused[0].pop(name), apart[0].pop(name)) < 2e-2
    assert_same_bits(fused, apart)
    assert any("maximumf" in kernel["ops"] for kernel in kernels(step.report))


def _backward(function):
    return lambda x, y: jax.vjp(lambda x: function(x, y), x)[1](y)[0]


_PRODUCERS = {
    "layer_norm": lambda x, y: blocks.layer_norm(x, y[0, 0], y[0, 1]),
    "rms_norm": lambda x, y: blocks.rms_norm(x, y[0, 0]),
    "powers": lambda x, y: (
        x * (jnp.mean(x.astype(jnp.float32) ** 2.0, -1, keepdims=True) ** -0.5).astype(x.dtype)
    ),
    "gelu": lambda x, y: jax.nn.gelu(x),
    "exact_gelu": lambda x, y: jax.nn.gelu(x, approximate=False),
    "swiglu": lambda x, y: jax.nn.silu(x) * y,
    "softmax": lambda x, y: jax.nn.softmax(x.astype(jnp.float32)).astype(x.dtype),
}
_PRODUCERS |= {f"{name}_backward": _backward(function) for name, function in _PRODUCERS.items()}


@pytest.mark.parametrize("dtype", [BF16, np.float32], ids=["bf16", "f32"])
def test_functions_and_sums_move_few_codes_and_by_one_step(dtype):
    """A product with the identity shows the codes, times their scale."""

    def apply(params, x, y):
        return {name: function(x, y) @ params[name] for name, function in _PRODUCERS.items()}

    params = dict.fromkeys(_PRODUCERS, np.eye(WIDTH, dtype=dtype))
    x, y = (normal(name, BATCH, SEQ, WIDTH).astype(dtype) for name in "xy")
    options = {"recipe": "mxfp8", "weights": list(range(len(params)))}
    (apart, _), (fused, _), step = both_ways(apply, params, x, y, steps=1, **options)
    for name in _PRODUCERS:
        ours, theirs = (np.asarray(results[name], np.float32) for results in (fused, apart))
        assert np.mean(ours != theirs) <= 0.002, name
        # Where terms cancel, a step of the inputs' type is many of the small result's.
        floor = np.abs(theirs).max(-1, keepdims=True) * ml_dtypes.finfo(dtype).eps.astype("f4")
        assert (np.abs(ours - theirs) <= np.abs(theirs) / 8 + 4 * floor).all(), name
    plain = [source for kernel in kernels(step.report) for source in kernel["plain_reads"]]
    assert plain == ["argument"] * len(params)


@pytest.mark.parametrize("model", _mostly_exhaustive([blocks.llama, blocks.gpt], 1))
def test_a_block_keeps_its_scales_and_gradients(model):
    function, args = model().measured()
    (apart, apart_state), (fused, fused_state), _ = both_ways(function, *args, recipe="delayed")
    for name, value in fused_state.items():
        np.testing.assert_allclose(value, apart_state[name], rtol=2**-6, err_msg=name)
    graphs.assert_same(fused, apart, tolerance=2e-2)


@pytest.mark.parametrize("model", [blocks.llama, blocks.gpt])
def test_under_delayed_scaling_only_what_the_host_made_is_read_to_be_cast(model):
    function, args = model(depth=2).step()
    module, report = formed(function, *args, recipe="delayed")
    plain = [source for kernel in kernels(report) for source in kernel["plain_reads"]]
    # In each layer: what attention gives, and the three gradients that it gives back.
    assert len(plain) == 2 * 4
    assert set(plain) == {"stablehlo.transpose"}
    assert len(kernels(report, "update")) == 1
    # The host keeps attention's softmax and the optimizer, but no norm and no activation.
    for op in "rsqrt", "tanh":
        assert f'"stablehlo.{op}"' not in module
    assert module.count('"stablehlo.exponential"') == 2
    totals = report["kernels"]
    assert totals["launches"] < 0.5 * totals["unfused"]["launches"]
    assert totals["bytes"] < 0.7 * totals["unfused"]["bytes"]


def test_a_bias_gradient_comes_from_the_pass_that_casts_the_gradient():
    function, args = blocks.gpt(depth=2).measured()
    module, report = formed(function, *args, recipe="delayed")
    wanted = {"tanh", "reduce", "quantize", "transpose", "amax"}
    assert sum(wanted <= set(kernel["ops"]) for kernel in kernels(report, "product")) == 2
    whole = rf"{blocks.BATCH}x{blocks.SEQ}x({blocks.WIDTH}|{blocks.HIDDEN})x\w+"
    host_sums = re.findall(rf"\}}\) : \(tensor<{whole}>, tensor<\w+>\) -> tensor<\d+x\w+>", module)
    # The first norm's gain: nothing is cast there, since the input needs no gradient.
    assert len(host_sums) == 1


def test_under_current_scaling_amax_comes_from_the_producer():
    function, args = blocks.llama().measured()
    report = formed(function, *args, recipe="current")[1]
    for producer in "rsqrt", "exp":
        made = [set(kernel["ops"]) for kernel in kernels(report) if producer in kernel["ops"]]
        assert made
        assert all("amax" in ops and "quantize" not in ops for ops in made)


def test_the_report_counts_what_the_kernels_read_and_write():
    def apply(w, x):
        return jax.lax.fori_loop(0, 5, lambda _, x: jax.nn.relu(x @ w), x)

    w, x = np.zeros((32, 32), BF16), np.zeros((64, 32), BF16)
    report = formed(apply, w, x, recipe="mxfp8", weights=[0])[1]["kernels"]
    # A cast reads 2 bytes, and writes 1 and a scale for each 32.
    weight, rows = 32 * 32 * 3 + 32, 64 * 32 * 3 + 64
    product = (32 + 64) * 33 + 64 * 32 * 2
    assert (report["launches"], report["bytes"]) == (11, weight + 5 * (rows + product))
    assert report["list"][-1]["unfused"] == {"launches": 2, "bytes": product + 64 * 32 * 4}


@pytest.mark.parametrize("recipe", _mostly_exhaustive(graphs.RECIPES[1:], 1))
def test_each_kernel_of_a_block_does_what_its_body_says(recipe):
    function, args = blocks.gpt().measured()
    module = formed(function, *args, recipe=recipe)[0]
    kernel_oracle.check_kernels(kernel_oracle.find_kernels(module), "target=cpu")


def test_gradients_accumulate_in_place():
    def accumulate(w, batches):
        def add(total, x):
            return total + jax.grad(lambda w: (x @ w.astype(BF16) * x).sum())(w), None

        return jax.lax.scan(add, jnp.ones_like(w), batches)[0]

    args = normal("w", WIDTH, WIDTH), normal("x", BATCH, SEQ, WIDTH).astype(BF16)
    assert "fp8.in_place" in formed(accumulate, *args)[0]
    apart, fused, _ = both_ways(accumulate, *args)
    assert_same_bits(fused, apart)


def test_a_statistic_may_scale_rows_and_columns():
    def convolve(w, a):
        degree = jnp.abs(a).max(-1)
        return (a / degree[:, None] / degree[None, :]) @ w

    w, a = (normal(name, WIDTH, WIDTH).astype(BF16) for name in "wa")
    apart, fused, _ = both_ways(convolve, w, a, weights=[0])
    assert_same_bits(fused, apart)


def test_a_symbolic_batch_is_fused_too():
    def apply(params, x):
        h = x / jnp.abs(x).max(-1, keepdims=True)
        return x + jax.nn.relu(h @ params["up"] + params["bias"]) @ params["down"]

    params = {name: normal(name, WIDTH, WIDTH).astype(BF16) for name in ("up", "down")}
    params["bias"] = normal("bias", WIDTH).astype(BF16)
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"b, {SEQ}, {WIDTH}"), BF16)
    source = jax.export.export(jax.jit(apply))(params, shape).mlir_module_serialized
    steps = []
    for fuse in False, True:
        module, report, _ = graphs.run_tool(source, target="cpu", recipe="mxfp8", fuse=fuse)
        steps.append(graphs.load(module, EXACT))
    assert [k["form"] for k in kernels(report) if None in k["shape"]] == ["cast", *["product"] * 2]
    for batch in 1, 4:
        x = normal("x", batch, SEQ, WIDTH).astype(BF16)
        assert_same_bits(*(step(params, x) for step in steps))


def _random_graph(seed):
    """Products, exact arithmetic and ops that no kernel has, wired at random. All is square."""
    size = 32

    def apply(params, x, y, vector, column):
        rng, values = np.random.default_rng(seed), [x, y]

        def pick():
            return values[-min(rng.geometric(0.4), len(values))]

        def use_twice(statistic):
            return pick() + statistic[:, None] - statistic

        weights, column = iter(params), column / 2
        makers = [
            lambda: pick() + pick(),
            lambda: pick() * jnp.clip(pick(), -2, 2),
            lambda: jnp.where(pick() > 0.1, pick(), -pick()),
            lambda: pick() - vector,
            lambda: pick() * vector[:, None],
            lambda: pick() - pick().max(-1, keepdims=True),
            lambda: pick() - pick().max(-1),
            lambda: (pick().reshape(4, 8, size) + vector[:8, None]).reshape(x.shape),
            lambda: (pick().reshape(4, 8, size) * vector).reshape(x.shape),
            lambda: (pick().astype(jnp.float32) / 4).astype(BF16),
            lambda: use_twice(pick().max(-1)),
            lambda: pick() * column,
            lambda: pick().T,
            lambda: jnp.roll(pick(), 1, 0),
        ]
        for i in range(6 * len(params)):
            values.append(pick() @ next(weights) if i % 6 == 5 else rng.choice(makers)())
        return [value for value in values if rng.random() < 0.2] + [values[-1], column]

    params = [normal(f"w{i}", size, size, scale=0.1).astype(BF16) for i in range(5)]
    inputs = (normal(name, size, size).astype(BF16) for name in "xy")
    small = normal("vector", size), normal("column", size, 1)
    return apply, params, *inputs, *(array.astype(BF16) for array in small)


@pytest.mark.filterwarnings("ignore:.*no calibration")
# The graph of seed 9 has no arithmetic that would pay to fuse.
@pytest.mark.parametrize("seed", _mostly_exhaustive([n for n in range(60) if n != 9], 3))
def test_random_graphs_give_the_same_bits(seed):
    options = {"recipe": graphs.RECIPES[seed % 6], "weights": list(range(5))}
    apart, fused, step = both_ways(*_random_graph(seed), steps=1, **options)
    assert_same_bits(fused, apart)
    assert any({"addf", "subf", "mulf", "select"} & set(k["ops"]) for k in kernels(step.report))
