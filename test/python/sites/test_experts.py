"""Each expert of a jax.lax.ragged_dot is a linear layer of its own, on its own tokens."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import emulation
import fp8opt
import graphs
import meshes
from layers import distance
from meshes import slow
from models.common import mean_square, normal, weights

EXPERTS, TOKENS, K, N = 4, 200, 48, 80
# Over a block's edge, with an idle expert and rows left over; then all to one, and none at all.
ROUTINGS = np.int32([[37, 0, 141, 9], [1, 65, 0, 134], [0, 0, 200, 0], [0, 0, 0, 0], [50] * 4])


def both_passes(params, x, sizes, dy):
    # Negating is exact, and makes the input a computed value, as it is in a model.
    y, backward = jax.vjp(lambda p, x: jax.lax.ragged_dot(-x, p["w"], sizes), params, -x)
    grads, dx = backward(dy)
    return y, -dx, grads["w"]


def make_operands(sizes, step=0):
    """Rows past the last group are not finite, and must reach nothing."""
    x, dy = (normal(f"{name}{step}", TOKENS, n, scale=1 + step) for name, n in (("x", K), ("y", N)))
    x[sizes.sum() :] = dy[sizes.sum() :] = np.nan
    return weights(w=(EXPERTS, K, N)), x, sizes, dy


def list_rows(sizes):
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def emulate(linears, params, x, sizes, dy):
    y, dx, dw = np.zeros_like(dy), np.zeros_like(x), np.zeros_like(params["w"])
    for linear, w, grad, rows in zip(linears, params["w"], dw, list_rows(sizes), strict=True):
        # An idle expert's weight is still cast. A row of zeros records no amax.
        own, slopes = (a[rows] if len(a[rows]) else np.zeros_like(a[:1]) for a in (x, dy))
        y[rows], backward = jax.vjp(linear, own, w.T)
        dx[rows], grad.T[:] = backward(slopes)
        linear.end_step()
    return y, dx, dw


def assert_matches_emulation(step, options, routings=ROUTINGS):
    linears = [emulation.Linear(options) for _ in range(EXPERTS)]
    for number, sizes in enumerate(routings):
        operands = make_operands(sizes, number)
        graphs.assert_same(tuple(step(*operands)), emulate(linears, *operands))
    return linears


@pytest.mark.parametrize(
    ("recipe", "target"),
    [
        (recipe, target) if target == "cpu" or recipe == "blockwise" else slow(recipe, target)
        for recipe in graphs.RECIPES
        for target in graphs.TARGETS
    ],
)
def test_each_expert_matches_a_linear_layer(recipe, target):
    step = graphs.jit(both_passes, recipe=recipe, target=target, strict=True)
    linears = assert_matches_emulation(step, {"recipe": recipe})
    assert [gemm["groups"] for gemm in step.report["gemms"]] == [EXPERTS] * 3
    assert step.state.scales() == {
        f"w[{expert}]/{role}": quantizer.scale
        for expert, linear in enumerate(linears)
        for role, quantizer in linear.quantizers.items()
        if recipe == "delayed"
    }


def lower_for_cuda(function, *arguments):
    return graphs.export(function, *arguments, platform="cuda")


def export_for_cuda(function, *arguments):
    return jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()


@pytest.mark.parametrize(
    ("lower", "op", "recipe"),
    [
        (lower_for_cuda, '"chlo.ragged_dot"(', "mxfp8"),
        (export_for_cuda, 'composite "chlo.ragged_dot"', "delayed"),
    ],
    ids=["op", "composite"],
)
def test_the_forms_for_a_gpu(lower, op, recipe):
    source = lower(both_passes, *make_operands(ROUTINGS[0]))
    assert source.count(op) == 3
    step = graphs.load(graphs.run_tool(source, recipe=recipe, target="cpu", strict=True)[0])
    assert_matches_emulation(lambda *a: step(*jax.tree.leaves(a)), {"recipe": recipe})


@pytest.mark.parametrize("recipe", ["current", *map(slow, ["rowwise", "mxfp8", "blockwise"])])
def test_an_outlier_changes_no_bit_of_the_other_experts(recipe):
    step = graphs.jit(both_passes, recipe=recipe, target="cpu")
    params, x, sizes, dy = make_operands(np.int32([37, 21, 133, 9]))
    before = jax.tree.map(np.array, step(params, x, sizes, dy))
    rows = list_rows(sizes)[1]
    x[rows], dy[rows], params["w"][1] = x[rows] * 1e9, dy[rows] * 1e9, params["w"][1] * 1e9
    for ours, usual, own in zip(step(params, x, sizes, dy), before, (rows, rows, 1), strict=True):
        np.testing.assert_array_equal(np.delete(ours, own, 0), np.delete(usual, own, 0))
        assert distance(ours[own], usual[own] * 1e18) < 0.15


def in_f32(x, w, sizes):
    return jax.lax.ragged_dot(x, w, sizes)


def summed_in_f32(x, w, sizes):
    x, w = (each.astype(jnp.bfloat16) for each in (x, w))
    return jax.lax.ragged_dot(x, w, sizes, preferred_element_type=jnp.float32)


def with_a_narrow_input(x, w, sizes):
    return jax.lax.ragged_dot(x.astype(jnp.bfloat16), w, sizes)


def with_weakly_typed_sizes(x, w, sizes):
    return jax.lax.ragged_dot(x, w, jnp.full(EXPERTS, 50))


@pytest.mark.parametrize(
    "product", [in_f32, summed_in_f32, with_a_narrow_input, with_weakly_typed_sizes]
)
def test_the_work_does_not_grow_with_the_experts(product):
    function = gradients(lambda params, x, sizes: product(x, params["gate_up"], sizes))
    source = graphs.export(function, *make_model())
    module, report, _ = graphs.run_tool(source, target="dialect", strict=True)
    masked = f"tensor<{EXPERTS}x{TOKENS}x"
    assert masked in source and masked not in module
    assert graphs.sites(report) == {"gate_up": "fdw"}


@pytest.mark.exhaustive
def test_a_kept_product_stays_wide():
    options = {"recipe": "mxfp8", "keep_gemms": ["wgrad"]}
    assert_matches_emulation(graphs.jit(both_passes, target="cpu", **options), options)


def mixture(w, x, sizes):
    gate, up = jnp.split(jax.lax.ragged_dot(x, w["gate_up"], sizes), 2, -1)
    return x + jax.lax.ragged_dot(jax.nn.silu(gate) * up, w["down"], sizes)


def make_model(*leading):
    params = weights(gate_up=(*leading, EXPERTS, K, 2 * 64), down=(*leading, EXPERTS, 64, K))
    return params, normal("x", TOKENS, K), ROUTINGS[0]


def gradients(layer):
    return jax.grad(lambda params, x, sizes: mean_square(layer(params, jnp.tanh(x), sizes)), (0, 1))


@pytest.mark.parametrize("recipe", ["delayed", slow("mxfp8")])
def test_recomputing_changes_nothing(recipe):
    plain, again = (
        graphs.jit(gradients(layer), recipe=recipe, target="cpu")
        for layer in (mixture, jax.checkpoint(mixture))
    )
    for _ in range(2):
        graphs.assert_same(again(*make_model()), plain(*make_model()))
    assert graphs.sites(again.report) == {"gate_up": "frdw", "down": "fdw"}
    assert again.state.scales() == pytest.approx(plain.state.scales())


def scanned(params, x, sizes, layer=mixture):
    return jax.lax.scan(lambda x, w: (layer(w, x, sizes), None), x, params)[0]


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (mixture, {"recipe": "delayed"}),
        slow(mixture, {"recipe": "blockwise", "keep_first": 1}),
        slow(jax.checkpoint(mixture), {"recipe": "mxfp8"}),
    ],
    ids=graphs.describe,
)
def test_scanned_layers(layer, options):
    function = gradients(functools.partial(scanned, layer=layer))
    step = graphs.jit(function, target="cpu", **options)
    graphs.assert_within_noise(step(*make_model(2)), graphs.run_wide(function, *make_model(2)))
    assert [gemm.get("groups") for gemm in step.report["gemms"]] == [EXPERTS] * (
        6 + (layer is not mixture)
    )


@pytest.mark.parametrize("recipe", ["rowwise", slow("blockwise"), slow("current")])
def test_frozen_experts_are_stored_as_codes(recipe):
    params, *inputs = make_model()
    frozen = fp8opt.freeze(mixture, params, recipe=recipe, target="cpu")
    expected = graphs.jit(mixture, recipe=recipe, target="cpu")(params, *inputs)
    graphs.assert_same(frozen(*inputs), expected)
    step = graphs.jit(mixture, recipe=recipe, target="cpu", reuse_weights=True)
    packed = step.pack(params, *inputs)[0]
    stored, wide = (sum(x.nbytes for x in jax.tree.leaves(p)) for p in (packed, params))
    assert stored < wide / 3


@pytest.mark.parametrize("target", ["cpu", slow("portable")])
def test_weights_alone_in_fp8(target):
    params, x, sizes, _ = make_operands(ROUTINGS[0])
    step = graphs.jit(
        lambda params, x, sizes: jax.lax.ragged_dot(x, params["w"], sizes),
        recipe="rowwise",
        weight_only=True,
        target=target,
    )
    cast = emulation.Linear({"recipe": "rowwise"}).quantizers["weight"]
    rounded = np.stack([emulation.reference.exact_value(*cast(w.T)).T for w in params["w"]])
    graphs.assert_same(step(params, x, sizes), jax.lax.ragged_dot(x, rounded, sizes))


@pytest.mark.exhaustive
def test_packed_weights_change_no_bit_of_training():
    plain = graphs.jit(gradients(mixture), recipe="mxfp8", target="cpu")
    step = graphs.jit(gradients(mixture), recipe="mxfp8", target="cpu", reuse_weights=True)
    graphs.assert_same(step(*step.pack(*make_model())), plain(*make_model()), 0)


@pytest.mark.exhaustive
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_ms_amp_trains_experts(level):
    optimizer = optax.adam(1e-2)

    def train(params, state, x, sizes):
        loss, grads = jax.value_and_grad(lambda p: mean_square(mixture(p, x, sizes)))(params)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, loss

    def run(step, params, state, *inputs):
        for _ in range(10):
            params, state, loss = step(params, state, *inputs)
        return float(loss)

    params, *inputs = make_model()
    arguments = params, optimizer.init(params), *inputs
    step = graphs.jit(train, msamp_level=level, target="cpu", strict=True)
    wide = run(jax.jit(train, compiler_options=graphs.QUICK), *arguments)
    assert run(step, *step.pack(*arguments)) == pytest.approx(wide, rel=0.02)
    assert wide < 0.8 * mean_square(mixture(params, *inputs))


@pytest.mark.parametrize(
    ("recipe", "target"), [("current", "cpu"), slow("delayed", "portable"), slow("mxfp8", "cpu")]
)
def test_statistics_are_of_each_experts_own_rows(recipe, target):
    step = graphs.jit(both_passes, recipe=recipe, target=target, stats=True)
    params, x, sizes, dy = make_operands(ROUTINGS[0])
    step(params, x, sizes, dy)
    found = {(s["site"], s["tensor"]): s["history"]["amax"] for s in step.report["stats"]}
    # Tokens that an idle expert never saw have no figures.
    assert found == {
        (f"w[{expert}]", role): pytest.approx([np.abs(own).max()], 1e-3)
        for expert, rows in enumerate(list_rows(sizes))
        for role, own in (("input", x[rows]), ("weight", params["w"][expert]), ("grad", dy[rows]))
        if own.size
    }


def test_each_device_of_a_shard_map_routes_its_own_tokens():
    def local(params, x, sizes, dy):
        y, dx, dw = both_passes(params, x, sizes, dy)
        return y, dx, jax.lax.psum(dw, "data")

    mesh, data = meshes.make(data=2), jax.P("data")
    specs = {"in_specs": (jax.P(), data, data, data), "out_specs": (data, data, jax.P())}
    function = jax.shard_map(local, mesh=mesh, check_vma=False, **specs)
    step = graphs.jit(function, recipe="mxfp8", target="cpu", strict=True)
    shards = [make_operands(sizes, number) for number, sizes in enumerate(ROUTINGS[:2])]
    inputs = (np.concatenate(parts) for parts in list(zip(*shards, strict=True))[1:])
    linears = [emulation.Linear({"recipe": "mxfp8"})] * EXPERTS
    y, dx, dw = zip(*(emulate(linears, *shard) for shard in shards), strict=True)
    actual = step(shards[0][0], *(meshes.put(x, mesh, "data") for x in inputs))
    graphs.assert_same(actual, (np.concatenate(y), np.concatenate(dx), sum(dw)))


@pytest.mark.parametrize(
    ("recipe", "axes"), [("delayed", ["model"]), slow("mxfp8", [None, None, "model"])]
)
def test_automatic_sharding(recipe, axes):
    mesh = meshes.make(data=2, model=2)
    step = graphs.jit(both_passes, recipe=recipe, strict=True)

    def sharded(params, x, sizes, dy):
        x, dy = meshes.put((x, dy), mesh, "data")
        return step(meshes.put(params, mesh, *axes), x, meshes.put(sizes, mesh), dy)

    assert_matches_emulation(sharded, {"recipe": recipe}, ROUTINGS[:3])


def dense(w, x, sizes):
    gate, up = jnp.split(x @ w["gate_up"][0], 2, -1)
    return x + (jax.nn.silu(gate) * up) @ w["down"][0]


@pytest.mark.parametrize(
    ("layer", "recipe"),
    [(mixture, "mxfp8"), (dense, "delayed"), slow(mixture, "delayed"), slow(dense, "mxfp8")],
)
def test_a_joined_gate_and_up_product_is_not_copied_in_halves(layer, recipe):
    halves = re.compile(rf"stablehlo.slice.*-> tensor<({TOKENS}x64xf32|(\d+x)?64x{K}xf8\w+)>")
    for function in layer, gradients(layer):
        source = graphs.export(function, *make_model())
        module = graphs.run_tool(source, recipe=recipe, target="cpu")[0]
        assert halves.search(source) and not halves.search(module)
    fused, apart = (graphs.jit(function, recipe=recipe, fuse=fuse) for fuse in (True, False))
    graphs.assert_same(fused(*make_model()), apart(*make_model()), 2e-3)
