"""Weights gathered and gradients summed as FP8: their values, and the bytes on the wire."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P

import fp8opt
import harness
import layers
import meshes
import mlp
import reference
from meshes import slow

f32 = np.float32
DELAYED = {"recipe": "delayed", "amax_history_len": 2}


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, f32)


def entries(step, tensor):
    return [c for c in step.report["communication"]["collectives"] if c["tensor"] == tensor]


def sizes(sent, kind):
    return [(each.dtype, each.size) for each in sent if each.kind == kind]


def gather(w, axis=0, axes="data"):
    return jax.lax.all_gather(w, axes, axis=axis, tiled=True)


def layer(x, w, axis=0):
    return jnp.tanh(x @ gather(w.astype(x.dtype), axis))


def two_layers(params, x):
    return layer(layer(x, params["a"]), params["b"], axis=1)


def scanned(params, x, body=layer):
    return jax.lax.scan(lambda x, w: (body(x, w), None), x, params["stack"])[0]


def recomputed(params, x):
    return scanned(params, x, jax.checkpoint(layer))


def gathered_ahead(params, x):
    whole = {"stack": gather(params["stack"].astype(x.dtype), axis=1)}
    return scanned(whole, x, lambda x, w: jnp.tanh(x @ w))


def by_layer(params, x):
    whole = gather(params["a"].astype(x.dtype).reshape(2, 32, 32))
    return scanned({"stack": whole}, x[:, :32], lambda x, w: jnp.tanh(x @ w))


def by_heads(params, x):
    w = gather(params["heads"], axis=2).astype(x.dtype)
    return jnp.tanh(jnp.einsum("mk,khd->mhd", x, w))


def in_two_stages(params, x):
    return jnp.tanh(x @ gather(gather(params["twice"].astype(x.dtype), 1, "model")))


def tensor_parallel(params, x):
    return jax.lax.psum(
        layer(x, params["column"]) @ gather(params["row"].astype(x.dtype), 1), "model"
    )


WEIGHTS = {
    "a": ((64, 64), P("data")),
    "b": ((64, 64), P(None, "data")),
    "stack": ((3, 64, 64), P(None, "data")),
    "heads": ((64, 4, 16), P(None, None, "data")),
    "twice": ((64, 64), P("data", "model")),
    "column": ((64, 64), P("data", "model")),
    "row": ((64, 64), P("model", "data")),
}


def fully_sharded(model, differentiate="inside", dtype=jnp.bfloat16):
    """A function that returns the loss and the gradients, and its arguments."""
    specs = {name: spec for name, (_, spec) in WEIGHTS.items()}
    # Shards of unlike magnitudes would each choose another scale.
    params = {
        name: normal(seed, *shape)
        * np.linspace(0.02, 0.2, np.prod(shape), dtype=f32).reshape(shape)
        for seed, (name, (shape, _)) in enumerate(WEIGHTS.items())
    }

    def loss(params, x):
        value = jnp.sum(model(params, x).astype(f32) ** 2)
        return jax.lax.psum(value, tuple(sorted(jax.typeof(value).mat.varying)))

    def shard(function, out):
        mesh = meshes.make(data=2, model=2)
        return jax.shard_map(function, mesh=mesh, in_specs=(specs, P("data")), out_specs=out)

    function = {
        "inside": shard(jax.value_and_grad(loss), (P(), specs)),
        "outside": jax.value_and_grad(shard(loss, P())),
        "never": shard(loss, P()),
    }[differentiate]
    return function, (params, jnp.asarray(normal(9, 64, 64), dtype))


@pytest.mark.parametrize(
    ("model", "differentiate", "options"),
    [
        (two_layers, "outside", {}),
        (two_layers, "inside", DELAYED),
        slow(recomputed, "inside", DELAYED),
        (tensor_parallel, "inside", {"recipe": "mxfp8-32x32"}),
        slow(in_two_stages, "never", {}),
        slow(two_layers, "never", {"recipe": "rowwise"}),
        slow(two_layers, "inside", {"target": "cpu"}),
        slow(two_layers, "outside", {**DELAYED, "target": "cpu"}),
        slow(two_layers, "outside", {"recipe": "mxfp8-32x32"}),
        slow(two_layers, "never", {"recipe": "mxfp8"}),
        slow(two_layers, "inside", {"format": "hif8"}),
        slow(scanned, "inside", {}),
        slow(scanned, "outside", DELAYED),
        slow(recomputed, "outside", {"pow2": True}),
        slow(gathered_ahead, "inside", DELAYED),
        slow(gathered_ahead, "outside", {}),
        slow(by_layer, "inside", {}),
        slow(by_heads, "inside", {}),
        slow(by_heads, "never", {"recipe": "rowwise"}),
        slow(in_two_stages, "outside", {}),
        slow(in_two_stages, "inside", DELAYED),
        slow(tensor_parallel, "outside", {**DELAYED, "amax_axes": "data"}),
    ],
)
def test_gathering_codes_changes_no_bit(model, differentiate, options):
    function, arguments = fully_sharded(model, differentiate)
    wide, narrow = (
        layers.exact_jit(function, **{"target": "portable", **options}, param_gather=is_on)
        for is_on in (False, True)
    )
    for _ in range(2):
        mlp.assert_same_bits(narrow(*arguments), wide(*arguments))
    assert narrow.state.scales() == wide.state.scales()
    for entry in entries(narrow, "weight"):
        assert entry["converted"], entry["reason"]
        assert entry["bytes_after"] < 0.6 * entry["bytes_before"]
    gathered = sizes(meshes.list_sent(narrow, *arguments), "all-gather")
    assert {dtype for dtype, size in gathered if size > 64} == {"s8"}


def test_gathered_codes_follow_the_reference_and_the_report_counts_them():
    w, mesh = normal(0, 64, 48) * np.arange(1, 65, dtype=f32)[:, None], meshes.make(data=4)
    function = jax.shard_map(
        lambda w, x: x @ gather(w), mesh=mesh, in_specs=P("data"), out_specs=P("data")
    )
    step = fp8opt.jit(function, param_gather=True, target="portable")
    scale, scale_inv = reference.scales("ratio", reference.amax(w), 448)
    expected = reference.dequantize(reference.quantize(w, scale, "e4m3"), scale_inv, "e4m3")
    # Rows of the identity read the weight out, and 448 is a code at the scale 1.
    arguments = w, 448 * np.eye(64, dtype=f32)
    np.testing.assert_allclose(step(*arguments), 448 * expected, rtol=3e-7)

    sent = meshes.list_sent(step, *arguments)
    assert [each[:3] for each in sent] == [("all-gather", "s8", w.size), ("all-reduce", "s32", 1)]
    traffic = step.report["communication"]
    assert (traffic["bytes_before"], traffic["bytes_after"]) == (w.size * 3, w.size * 3 // 4 + 6)


def one_layer(params, x):
    """With all three products."""
    return layer(x * params["a"][0].astype(x.dtype), params["b"], axis=1)


def tied(params, x):
    w = gather(params["a"].astype(x.dtype))
    return x @ w + w[:32]


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (one_layer, {"recipe": "mxfp8"}, "need different codes"),
        (one_layer, {"recipe": "blockwise"}, "shards of 32 cut through its blocks of 128"),
        (one_layer, {**DELAYED, "reduce_amax": False}, "a scale of its own"),
        (one_layer, {"keep_gemms": "dgrad"}, "other than an FP8 product"),
        (tied, {}, "other than an FP8 product"),
        (by_layer, DELAYED, "divided by layer or expert"),
        (lambda params, x: x[:, :32] @ params["a"], {}, "no all-gather"),
    ],
)
def test_a_gather_that_stays_wide_says_why(model, options, reason):
    function, arguments = fully_sharded(model)
    step = fp8opt.jit(function, param_gather=True, target="portable", **options)
    with pytest.warns(UserWarning, match=f"param-gather changes nothing: .*{reason}"):
        step.init(*arguments)
    assert all(c["bytes_after"] == c["bytes_before"] for c in entries(step, "weight"))


@reference.quiet
def sum_as_fp8(gradients):
    """MS-AMP's all-reduce, of gradients stacked by rank."""
    wide = gradients.astype(f32)
    peak = f32(np.inf) if np.isnan(wide).any() else np.abs(wide).max()
    scale = reference.ratio_scale(peak, 448, pow2=True)
    total = f32(0)
    for codes in reference.quantize(wide, scale, "e4m3"):
        total = total + reference.decode(codes, "e4m3")
    fit = reference.ratio_scale(reference.amax(total), 448, pow2=True)
    codes = reference.quantize(total, fit, "e4m3")
    return reference.dequantize(codes, f32(1) / scale / fit, "e4m3", dtype=gradients.dtype)


def compile_sums(function, arguments, folder):
    """As msamp-level compiles the collectives, of a step that need have no optimizer."""
    passes = (
        "inline-calls apply-recipe narrow-collectives=msamp-level=O1 "
        "form-kernels compile-kernels=target=cpu convert-to-host write-report=target=cpu"
    )
    source = jax.jit(function, keep_unused=True).lower(*arguments).as_text(debug_info=True)
    flags = [f"--fp8-{name}" for name in passes.split()]
    (folder / "step.mlir").write_text(harness.fp8_opt(source, *flags))
    return fp8opt.load(folder / "step.mlir", compiler_options={"xla_allow_excess_precision": False})


def local_gradient(w, x, dy):
    w = jax.lax.pcast(w, "data", to="varying")
    return jax.grad(lambda w: jnp.vdot(x @ w, dy).astype(f32))(w)


@pytest.mark.parametrize(
    ("ranks", "shape", "dtype", "scatter_axis"),
    [
        (3, (17, 19), f32, None),
        (4, (24, 32), jnp.bfloat16, 1),
        slow(2, (32, 24), jnp.float16, 0),
        slow(2, (32, 32), jnp.bfloat16, None),
    ],
)
def test_a_sum_of_gradients_follows_the_reference(ranks, shape, dtype, scatter_axis, tmp_path):
    def both(w, x, dy):
        g = local_gradient(w, x, dy)
        if scatter_axis is None:
            return g[None], jax.lax.psum(g, "data")
        return g[None], jax.lax.psum_scatter(g, "data", scatter_dimension=scatter_axis, tiled=True)

    summed = P() if scatter_axis is None else P(*[None] * scatter_axis, "data")
    mesh, rows = meshes.make(data=ranks), P("data")
    function = jax.shard_map(both, mesh=mesh, in_specs=(P(), rows, rows), out_specs=(rows, summed))
    w, x, dy = normal(0, *shape), normal(1, 8 * ranks, shape[0]), normal(2, 8 * ranks, shape[1])
    x *= np.repeat(np.arange(1, ranks + 1, dtype=f32), 8)[:, None]
    spoiled = x.copy()
    spoiled[-1, 2] = np.nan
    # Equal gradients add up to the most that any can.
    cases = [(x, dy), (0 * x, dy), (spoiled, dy), (np.ones_like(x) * 1.7, np.ones_like(dy))]

    step = None
    for case in cases:
        arguments = [meshes.put(array.astype(dtype), mesh) for array in (w, *case)]
        step = step or compile_sums(function, arguments, tmp_path)
        gradients, actual = jax.device_get(step(*arguments))
        np.testing.assert_array_equal(actual.astype(f32), sum_as_fp8(gradients).astype(f32))
    np.testing.assert_allclose(actual.astype(f32), gradients.astype(f32).sum(0), rtol=1 / 8)

    part = -(-w.size // ranks)
    sent = meshes.list_sent(step, *arguments)
    assert sizes(sent, "all-reduce") == [("s32", 1)] * 2
    assert sizes(sent, "all-to-all") == [("s8", part)] * ranks
    assert sizes(sent, "all-gather") == [("s8", part * ranks)] * (scatter_axis is None)
    (entry,), trips = entries(step, "gradient"), 2 if scatter_axis is None else 1
    assert entry["bytes_before"] == trips * arguments[0].nbytes * (ranks - 1) // ranks
    assert entry["bytes_after"] == trips * part * (ranks - 1) + 2 * (8 * (ranks - 1) // ranks)


def accumulated(w, x, dy):
    def add(total, pair):
        return total + local_gradient(w, *pair) / 2, None

    zeros = jax.lax.pcast(jnp.zeros_like(w), "data", to="varying")
    return jax.lax.scan(add, zeros, (x.reshape(2, -1, 32), dy.reshape(2, -1, 32)))[0]


def with_a_lookup(w, x, dy):
    def loss(w):
        return jnp.vdot(jnp.tanh(x + w[x.argmax(1)]) @ w.T, dy)

    return jax.grad(loss)(jax.lax.pcast(w, "data", to="varying"))


@pytest.mark.parametrize(
    ("local", "is_gradient"),
    [
        (accumulated, True),
        (with_a_lookup, True),
        (lambda w, *data: w - 0.1 * local_gradient(w, *data), False),
        (lambda *arguments: local_gradient(*arguments) ** 2, False),
    ],
)
def test_only_a_gradient_is_summed_as_fp8(local, is_gradient):
    function = jax.shard_map(
        lambda w, x, dy: (jax.lax.pmean(local(w, x, dy), "data"), x @ w),
        mesh=meshes.make(data=2),
        in_specs=(P(), P("data"), P("data")),
        out_specs=(P(), P("data")),
    )
    step = fp8opt.jit(function, target="portable", keep_layers="none")
    step.init(*normal(0, 3, 32, 32))
    (entry,) = step.report["communication"]["collectives"]
    assert entry["tensor"] == ("gradient" if is_gradient else "other")
    assert not entry["converted"]
