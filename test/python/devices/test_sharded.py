"""Kernels under automatic sharding: their values, their shapes and what XLA sends for them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType

import fp8opt
import meshes
import mlp
from gpu_check import llama
from meshes import slow
from mlp import distance

RECIPES = ["current", "delayed", "rowwise", "blockwise", "mxfp8", "mxfp8-32x32"]
AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit
BOTH = ("data", "model")
# The mesh axes of the tokens, and of a weight's features and hidden features.
WAYS = {
    "data": (BOTH, None, None),
    "fully sharded": (BOTH, BOTH, None),
    "tensor": (None, None, BOTH),
    "2x2": ("data", "data", "model"),
}


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def put_all(arguments, mesh, specs):
    return [meshes.put(x, mesh, *spec) for x, spec in zip(arguments, specs, strict=True)]


def cross(first, second):
    """`make test` takes each of `second` once, with one of `first`."""
    for i, a in enumerate(first):
        for j, b in enumerate(second):
            yield (*a, b) if i == 3 * j % len(first) + 3 * j // len(first) else slow(*a, b)


def assert_only_kernels(step):
    assert all("kernel" in gemm for gemm in step.report["gemms"] if gemm["converted"])
    assert not [note for note in step.report["notes"] if "portable" in note]


def two_layers(spec, up, down, bias, x, h, dh, dy):
    """No product reads another's result, so no code depends on the order of a sum."""

    def forward(up, down, bias, x, h):
        first, second = (spec and P(*spec[i]) for i in (4, 3))
        return (
            jnp.dot(2 * x, up, out_sharding=first) + bias,
            jnp.dot(jnp.abs(h), down, out_sharding=second),
        )

    results, backward = jax.vjp(forward, up, down, bias, x, h)
    return results, backward((dh, dy))


def make_layers():
    shapes = [(512, 512), (512, 512), (512,), *4 * [(512, 512)]]
    # Each shard has another amax.
    return [normal(i, *shape) * np.linspace(1, 3, 512, dtype="f") for i, shape in enumerate(shapes)]


def run_twice(step, arguments):
    step(*arguments)
    return step(*arguments), step.state.scales()


@functools.cache
def run_layers_alone(recipe):
    step = fp8opt.jit(functools.partial(two_layers, None), recipe=recipe)
    return run_twice(step, make_layers())


@pytest.mark.parametrize(
    ("way", "kind", "recipe"),
    list(cross([(way, kind) for way in WAYS for kind in (AUTO, EXPLICIT)], RECIPES)),
)
def test_codes_and_scales_are_those_of_one_device(way, kind, recipe):
    expected, scales = run_layers_alone(recipe)
    tokens, features, hidden = WAYS[way]
    specs = [(features, hidden), (hidden, features), (hidden,), (tokens, None)]
    specs += [(tokens, hidden), (tokens, hidden), (tokens, None)]
    with jax.set_mesh(mesh := meshes.make(kind, data=2, model=2)):
        function = functools.partial(two_layers, specs if kind == EXPLICIT else None)
        step = fp8opt.jit(function, recipe=recipe)
        actual, actual_scales = run_twice(step, put_all(make_layers(), mesh, specs))
    assert_only_kernels(step)
    assert actual_scales == scales
    # A single code that differed would show as 1e-4.
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert distance(a, b) < 1e-6
    casts = [kernel for kernel in step.report["kernels"]["list"] if kernel["form"] == "cast"]
    assert min(np.prod(kernel["shape"]) for kernel in casts) == 512**2 // 4


def make_mlp(tokens=512, width=512, hidden=512):
    weights, others = llama.mlp_shapes(tokens, width, hidden)
    arrays = [normal(i, *shape) / 16 for i, shape in enumerate(weights)]
    arrays += [normal(3 + i, *shape) for i, shape in enumerate(others)]
    return [jnp.asarray(array, jnp.bfloat16) for array in arrays]


def place_mlp(arguments, mesh, way):
    tokens, features, hidden = WAYS[way]
    specs = [(hidden, features), (hidden, features), (features, hidden), (), (tokens,), (tokens,)]
    return put_all(arguments, mesh, specs)


@pytest.mark.parametrize(
    ("way", "recipe"),
    [
        (way, recipe) if (way, recipe) == ("2x2", "rowwise") else slow(way, recipe)
        for way in WAYS
        for recipe in RECIPES
    ],
)
def test_a_fused_step_sends_no_more_than_portable_ops(way, recipe):
    alone = make_mlp()
    arguments = place_mlp(alone, meshes.make(data=2, model=2), way)
    step, portable, single = (
        fp8opt.jit(llama.mlp_step, recipe=recipe, target=target)
        for target in ("cpu", "portable", "cpu")
    )
    results = run_twice(step, arguments)[0], run_twice(single, alone)[0]
    for actual, expected in zip(*results, strict=True):
        assert distance(np.float32(actual), np.float32(expected)) < 0.01
    assert_only_kernels(step)
    assert any("rsqrt" in kernel["ops"] for kernel in step.report["kernels"]["list"])
    assert meshes.count_bytes(step, *arguments) <= meshes.count_bytes(portable, *arguments)


def test_the_constraints_of_explicit_axes_do_not_stop_fusion():
    def describe(arguments):
        step = fp8opt.jit(mlp.train, recipe="delayed")
        step.init(*arguments)
        casts = [k["ops"] for k in step.report["kernels"]["list"] if k["form"] == "cast"]
        # The mean's 1 / N is a scalar, which a kernel may compute or read.
        return [[op for op in ops if op != "divf"] for ops in casts]

    described = []
    for kind in (AUTO, EXPLICIT):
        with jax.set_mesh(mesh := meshes.make(kind, data=4)):
            params, x = mlp.make_params(), mlp.make_batch()
            described.append(describe([meshes.put(params, mesh), meshes.put(x, mesh, "data")]))
    assert sorted(map(sorted, described[0])) == sorted(map(sorted, described[1]))


def assert_as_on_one_device(function, arguments, specs, mesh=None, limit=1e-3, **options):
    mesh = mesh or meshes.make(data=2, model=2)
    step = fp8opt.jit(function, **options)
    expected = run_twice(fp8opt.jit(function, **options), arguments)[0]
    assert distance(run_twice(step, put_all(arguments, mesh, specs))[0], expected) < limit
    return step


def test_a_row_that_spans_devices_is_reduced_by_the_host():
    def forward(w, x):
        return jax.nn.softmax(x) @ w

    arguments, specs = [normal(0, 64, 32), normal(1, 16, 64)], [["model"], BOTH]
    step = assert_as_on_one_device(forward, arguments, specs, recipe="rowwise")
    assert_only_kernels(step)
    kernels = step.report["kernels"]["list"]
    assert {tuple(kernel["shape"]) for kernel in kernels} == {(8, 32), (32, 32)}
    assert not any("reduce" in kernel["ops"] for kernel in kernels)


def test_blocks_that_cross_shards_stay_portable():
    arguments, specs = [normal(0, 128, 32), normal(1, 16, 128)], [["model"], BOTH]
    step = assert_as_on_one_device(lambda w, x: x @ w, arguments, specs, recipe="blockwise")
    (gemm,) = step.report["gemms"]
    assert "kernel" not in gemm
    assert gemm["portable"] == "its blocks cross the edges of its shards"
    assert [note.split(": ")[0].split(";")[0] for note in step.report["notes"][-2:]] == [
        "under automatic sharding, 1 product uses portable ops in place of a kernel",
        "under automatic sharding, 2 casts use portable ops in place of a kernel",
    ]


def scanned(stack, table, tokens):
    def layer(x, w):
        return x + jnp.tanh(x @ w), None

    return jnp.mean(jax.lax.scan(jax.checkpoint(layer), table[tokens], stack)[0] ** 2)


def test_shardings_pass_through_lookups_and_loops():
    tokens = np.arange(32).reshape(4, 8) % 7
    arguments, specs = [normal(0, 3, 64, 64) / 8, normal(1, 7, 64), tokens], [[], [], ["data"]]
    specs[0] = [None, None, "model"]
    step = assert_as_on_one_device(jax.grad(scanned), arguments, specs, recipe="delayed")
    assert_only_kernels(step)
    assert [16, 32] in [k["shape"] for k in step.report["kernels"]["list"]]


def squares(w, x):
    return jnp.sum(jnp.tanh(jnp.matmul(x, w)) ** 2)


@pytest.mark.exhaustive
@pytest.mark.parametrize("recipe", ["current", "delayed", "rowwise"])
@pytest.mark.parametrize(
    ("shapes", "specs", "sizes"),
    [
        ([(2, 32, 32), (2, 16, 32)], [["model"], ["model", "data"]], (2, 2)),
        ([(32, 32), (4, 32)], [[], ["data"]], (4, 1)),
        ([(32, 32), (2, 8, 32)], [[], ["data"]], (2, 2)),
        ([(32, 32), (2, 8, 32)], [[], BOTH], (2, 2)),
        ([(32, 32), (2, 8, 32)], [[], [None, "data"]], (4, 1)),
        ([(32, 32), (16, 32)], [[], []], (2, 2)),
    ],
    ids=["an expert each", "a row each", "a spare axis", "sequences", "context", "replicas"],
)
def test_corners(shapes, specs, sizes, recipe):
    arguments = [normal(i, *shape) / 4 for i, shape in enumerate(shapes)]
    mesh = meshes.make(data=sizes[0], model=sizes[1])
    assert_as_on_one_device(jax.grad(squares, (0, 1)), arguments, specs, mesh, recipe=recipe)


def test_a_shard_map_over_some_axes_has_kernels_along_the_others():
    mesh = meshes.make(data=2, model=2)

    def run(**axes):
        @jax.shard_map(mesh=mesh, in_specs=(P(), P("data")), out_specs=P(), **axes)
        def loss(w, x):
            return jax.lax.psum(squares(w, x), "data")

        step = fp8opt.jit(jax.grad(loss), recipe="current")
        arguments = [normal(0, 32, 64) / 4, normal(1, 16, 32)]
        return step, step(*put_all(arguments, mesh, [[None, "model"], ["data"]]))

    step, gradient = run(axis_names={"data"})
    assert_only_kernels(step)
    assert {tuple(k["shape"]) for k in step.report["kernels"]["list"]} == {(8, 32), (32, 32)}
    assert distance(gradient, run()[1]) < 1e-6


def attention(w, x):
    q, k, v = (jnp.einsum("bsd,dhk->bshk", x, each) for each in w)
    # With so few queries, it is not fused on one device either.
    return jnp.sum(jax.nn.dot_product_attention(q[:, :4], k, v) ** 2)


def experts(w, x):
    return jnp.sum(jax.lax.ragged_dot(x, w, jnp.array([20, 12])) ** 2)


def branches(w, x):
    return jax.lax.cond(x[0, 0] < 9, squares, lambda w, x: jnp.sum(x), w, x)


def accumulated(w, x):
    def add(total, x):
        return total + jax.grad(squares)(w, x), None

    return jax.lax.scan(add, jnp.zeros_like(w), x)[0]


def labelled(w, x, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(x @ w), labels[:, None], 1).mean()


PLAIN = [(32, 64), (32, 32)], [BOTH, ["data"]]
GRAPHS = {
    "attention": (
        jax.grad(attention),
        [(3, 32, 2, 16), (2, 16, 32)],
        [[None, None, "model"], ["data"]],
        {"dpa": True},
    ),
    "branches": (jax.grad(branches), *PLAIN, {}),
    "accumulated": (accumulated, [(32, 64), (2, 16, 32)], [[None, "model"], [None, "data"]], {}),
    "unfused": (jax.grad(squares), *PLAIN, {"fuse": False}),
    "statistics": (jax.grad(squares), *PLAIN, {"stats": True}),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", GRAPHS)
def test_other_graphs(name):
    function, shapes, specs, options = GRAPHS[name]
    arguments = [normal(i, *shape) / 4 for i, shape in enumerate(shapes)]
    step = assert_as_on_one_device(function, arguments, specs, recipe="delayed", **options)
    assert_only_kernels(step)


@pytest.mark.exhaustive
def test_ragged_products_are_left_to_the_host():
    arguments, specs = [normal(0, 2, 32, 32) / 4, normal(1, 32, 32) / 4], [["model"], ["data"]]
    step = assert_as_on_one_device(jax.grad(experts), arguments, specs, recipe="delayed")
    reasons = [gemm["portable"] for gemm in step.report["gemms"] if gemm["converted"]]
    assert reasons == ["its groups may cross the edges of its shards"] * 2


def test_labels_give_their_sharding_to_the_gradient_of_the_loss():
    arguments = [normal(0, 32, 48), normal(1, 16, 32), np.arange(16)]
    step = fp8opt.jit(jax.grad(labelled), recipe="delayed", keep_layers="none")
    step.init(*put_all(arguments, meshes.make(data=4), [[], [], ["data"]]))
    assert [4, 48] in [k["shape"] for k in step.report["kernels"]["list"] if k["form"] == "cast"]


def test_the_pure_form_sees_the_shardings_of_its_arguments():
    arguments = put_all([normal(0, 32, 32), normal(1, 16, 32)], meshes.make(data=4), [[], ["data"]])
    step = fp8opt.jit(jnp.matmul, recipe="current")
    step.apply(fp8opt.State(), *reversed(arguments))
    assert_only_kernels(step)
    assert [4, 32] in [kernel["shape"] for kernel in step.report["kernels"]["list"]]
