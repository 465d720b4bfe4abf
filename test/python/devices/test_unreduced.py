"""Each way that JAX has to shard a product gives what jax.jit gives, within FP8's noise."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import P
from jax.sharding import AxisType

import fp8opt
import meshes
from meshes import slow
from mlp import distance

RECIPES = ["current", "delayed", "rowwise", "blockwise", "mxfp8", "mxfp8-32x32"]
REDUCED = P(reduced={"data"})


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def loss(p, x):
    y = x @ p["w"]
    bias = jax.lax.broadcast(p["b"], y.shape[:1], out_sharding=jax.typeof(y).sharding)
    return jnp.mean(jnp.tanh(y + bias) ** 2)


def place(mesh, rows=256, w=(), x=("data",)):
    params = {
        "w": meshes.put(normal(0, 256, 32) / 16, mesh, *w),
        "b": meshes.put(normal(1, 32), mesh),
    }
    return params, meshes.put(normal(2, rows, 256), mesh, *x)


def reduced_weights(mesh, rows=256):
    return jax.grad(lambda p, x: loss(jax.reshard(p, REDUCED), x)), place(mesh, rows)


def shards_that_cut_blocks(mesh):
    return reduced_weights(mesh, rows=48)


def reduced_on_both_axes(mesh):
    both = P(reduced={"data", "model"})
    step = jax.grad(lambda p, x: loss(jax.reshard(p, both), x))
    return step, place(mesh, 512, x=[("model", "data")])


def gathered_weights(mesh):
    step, _ = reduced_weights(mesh)
    return step, place(mesh, w=["data"])


def unreduced_results(mesh):
    params, x = place(mesh)
    return jax.grad(loss), (jax.reshard(params, REDUCED), x)


def micro_batches(mesh):
    def step(params, x):
        params = jax.reshard(params, REDUCED)

        def add(total, x):
            return jax.tree.map(jnp.add, total, jax.grad(loss)(params, x)), None

        first = jax.grad(loss)(params, x)
        return jax.reshard(jax.lax.scan(add, first, jnp.stack([x / 2, -x]))[0], P())

    return step, place(mesh)


def stacked_layers(mesh):
    def stacked(stack, x):
        stack = jax.reshard(stack, REDUCED)
        return jnp.mean(jax.lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, stack)[0] ** 2)

    stack, x = normal(0, 3, 32, 32) / 6, normal(1, 2, 128, 32)
    return jax.grad(stacked), (meshes.put(stack, mesh), meshes.put(x, mesh, "data"))


def unreduced_activations(mesh):
    def step(p, x):
        y = jnp.dot(x, p["w"], out_sharding=P("data", unreduced={"model"}))
        return jnp.mean(jnp.tanh(jax.reshard(y + y, P("data")) + p["b"]) ** 2)

    return jax.value_and_grad(step), place(mesh, w=["model"], x=["data", "model"])


def scattered_activations(mesh):
    def step(p, x):
        y = jnp.dot(x, p["w"], out_sharding=P("data", "model"))
        return jnp.mean(jnp.tanh(y + p["b"]) ** 2)

    return jax.value_and_grad(step), place(mesh, w=["model"], x=["data", "model"])


def automatic_axes(mesh):
    step = jax.sharding.auto_axes(loss, out_sharding=P())
    return jax.grad(step), place(mesh, w=["model"], x=["data", "model"])


def by_shard_map(mesh, spec=P(), **options):  # noqa: B008
    @jax.shard_map(in_specs=(spec, P("data")), out_specs=P(), **options)
    def mean(p, x):
        return jax.lax.pmean(loss(p, x), "data")

    return jax.grad(lambda p, x: mean(jax.reshard(p, spec), x)), place(mesh)


def reduced_in_shard_map(mesh):
    return by_shard_map(mesh, REDUCED)


def unchecked_shard_map(mesh):
    return by_shard_map(mesh, check_vma=False)


def shard_map_over_one_axis(mesh):
    step, _ = by_shard_map(mesh, axis_names={"data"})
    return step, place(mesh, w=[None, "model"])


def vmap_over_an_axis(mesh):
    def step(p, x):
        each = jax.vmap(loss, (None, 0))(p, x.reshape(2, -1, 256))
        return jnp.mean(each)

    return jax.grad(step), place(mesh)


WAYS = [
    reduced_weights,
    unreduced_results,
    micro_batches,
    shards_that_cut_blocks,
    unreduced_activations,
    reduced_in_shard_map,
    stacked_layers,
    shard_map_over_one_axis,
    reduced_on_both_axes,
    gathered_weights,
    scattered_activations,
    automatic_axes,
    by_shard_map,
    unchecked_shard_map,
    vmap_over_an_axis,
]


def cases():
    """`make test` takes each of the first ways once."""
    for i, way in enumerate(WAYS):
        for j, recipe in enumerate(RECIPES):
            for k, target in enumerate(["cpu", "portable"]):
                is_fast = i < 8 and (i % len(RECIPES), i % 2) == (j, k)
                yield (way, recipe, target) if is_fast else slow(way, recipe, target)


@pytest.fixture
def mesh():
    mesh = meshes.make(AxisType.Explicit, data=2, model=2)
    with jax.set_mesh(mesh):
        yield mesh


def assert_as_under_jit(function, arguments, **options):
    step = fp8opt.jit(function, **options)
    step(*arguments)
    summed = jax.jit(lambda tree: jax.reshard(tree, P()))
    results = step(*arguments), jax.jit(function)(*arguments)
    assert any(gemm["converted"] for gemm in step.report["gemms"])
    for actual, expected in zip(*map(jax.tree.leaves, results), strict=True):
        assert jax.typeof(actual) == jax.typeof(expected)
        assert distance(summed(actual), summed(expected)) < 0.15
    return step


@pytest.mark.parametrize(("way", "recipe", "target"), list(cases()))
def test_a_sum_over_devices_is_taken_once(mesh, way, recipe, target):
    assert_as_under_jit(*way(mesh), recipe=recipe, target=target)


def test_a_loop_that_keeps_some_layers_wide(mesh):
    step = assert_as_under_jit(
        *stacked_layers(mesh), recipe="current", exclude=["*[1]"], target="portable"
    )
    assert any("kept_slices" in gemm for gemm in step.report["gemms"])


@pytest.mark.parametrize("target", [slow("cpu"), "portable"])
def test_micro_batches_send_no_gradient_until_the_last(mesh, target):
    function, arguments = micro_batches(mesh)
    sent = meshes.list_sent(fp8opt.jit(function, target=target), *arguments)
    assert [each.in_entry for each in sent if each.size == 256 * 32] == [True]


@pytest.mark.parametrize("way", [micro_batches, slow(reduced_weights), slow(reduced_in_shard_map)])
def test_msamp_rounds_an_unreduced_gradient_and_sums_it_once(mesh, way):
    gradient, (params, x) = way(mesh)
    adam = optax.adam(1e-3)

    def train(params, moments, x):
        updates, moments = adam.update(gradient(params, x), moments)
        return optax.apply_updates(params, updates), moments

    arguments = params, adam.init(params), x
    step = fp8opt.jit(train, msamp_level="O1", target="portable")
    actual = step.unpack(*step(*step.pack(*arguments)))[1][0].mu["w"]
    assert distance(actual, jax.jit(train)(*arguments)[1][0].mu["w"]) < 0.15
    # The first moment is a tenth of the gradient, and E4M3 has fewer than 256 values. Inside
    # shard_map, each of two devices rounds its own term.
    assert len(np.unique(actual)) < (4096 if way is reduced_in_shard_map else 256)
