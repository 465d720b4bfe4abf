"""Sizes that are symbolic, empty, or no multiple of anything."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphs
from meshes import slow
from models import attention, experts, plain, stacks
from models.common import WIDTH, normal, weights

MLP = jax.value_and_grad(plain.mlp_loss, (0, 1))


def assert_same_as_static(function, params, shape, sizes=(3, 37), **options):
    """One module, compiled for every `b` of `shape`, keeps its state from one size to the next."""
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float32)
    source = jax.export.export(jax.jit(function))(params, batch).mlir_module_serialized
    symbolic = graphs.load(graphs.run_tool(source, strict=True, **options)[0])
    static = graphs.jit(function, **options)
    for size in sizes:
        x = normal("x", *map(int, shape.replace("b", str(size)).split(",")))
        graphs.assert_same(symbolic(params, x), jax.tree.leaves(static(params, x)))


@pytest.mark.parametrize(
    ("shape", "recipe", "target"),
    graphs.sweep([f"{sizes},{WIDTH}" for sizes in ("b", "b,5", "3,b", "b,b")]),
)
def test_a_symbolic_batch(shape, recipe, target):
    assert_same_as_static(MLP, plain.mlp().params, shape, recipe=recipe, target=target)


@pytest.mark.parametrize(
    ("recipe", "target"),
    [("delayed", "cpu"), pytest.param("blockwise", "portable", marks=pytest.mark.exhaustive)],
)
def test_a_symbolic_batch_in_a_scan(recipe, target):
    function, params = stacks.gradients(stacks.scanned), stacks.make_params()
    assert_same_as_static(function, params, f"b,{WIDTH}", recipe=recipe, target=target)


@pytest.mark.parametrize(("recipe", "target"), [("current", "cpu"), ("mxfp8", "portable")])
@pytest.mark.exhaustive
def test_a_symbolic_sequence_in_attention(recipe, target):
    def layer(x, w):
        q, k, v = ((x @ w[name]).reshape(*x.shape[:2], 4, 16) for name in "qkv")
        return attention.from_jax(q, k, v).reshape(*x.shape[:2], 64) @ w["o"]

    function, options = (
        attention.gradients(layer),
        {"recipe": recipe, "target": target, "dpa": True},
    )
    # A static length below 8 is not fused, and so rounds in another way.
    assert_same_as_static(function, attention.make_params(), f"2,b,{WIDTH}", (9, 37), **options)


@pytest.mark.parametrize(
    ("sizes", "recipe", "target"),
    graphs.sweep([(1, 17, 19), (131, 33, 129), (7, 1, 130), (129, 37, 1)]),
    ids=str,
)
def test_odd_sizes(sizes, recipe, target):
    tokens, width, hidden = sizes
    params = weights(up=(width, hidden), down=(hidden, 21))
    x = normal("x", tokens, width)
    step = graphs.jit(MLP, recipe=recipe, target=target, min_size=0, strict=True)
    for _ in range(3):
        results = step(params, x)
    assert graphs.sites(step.report) == {"up": "fdw", "down": "fdw"}
    graphs.assert_within_noise(results, graphs.run_wide(MLP, params, x), norm=0.1)


@pytest.mark.parametrize(
    ("sizes", "recipe", "target"),
    graphs.spread([(0, 32, 48)] * 12 + [(8, 0, 48), (8, 32, 0)] * 2),
    ids=str,
)
def test_empty_dimensions(sizes, recipe, target):
    tokens, width, hidden = sizes

    def function(w, x):
        y, backward = jax.vjp(lambda w, x: x @ w, w, x)
        return y, backward(y + 1)

    arguments = normal("w", width, hidden), normal("x", 2, tokens, width)
    step = graphs.jit(function, recipe=recipe, target=target, min_size=0)
    results, expected = step(*arguments), jax.eval_shape(function, *arguments)
    for result, type_ in zip(*map(jax.tree.leaves, (results, expected)), strict=True):
        np.testing.assert_array_equal(result, np.zeros(type_.shape, type_.dtype), strict=True)
    assert np.isfinite(list(step.state.scales().values())).all()


def test_a_scan_of_no_layers():
    params = stacks.take(stacks.make_params(), slice(0))
    arguments = stacks.gradients(stacks.scanned), params, stacks.make_batch()
    with pytest.warns(UserWarning, match="nothing was converted"):
        results = graphs.jit(arguments[0], recipe="delayed")(*arguments[1:])
    graphs.assert_same(results, graphs.run_wide(*arguments))


@pytest.mark.parametrize(
    ("groups", "recipe", "target"), graphs.sweep([(0, 56, 0, 0), (1, 0, 20, 3)]), ids=str
)
def test_ragged_groups_that_are_empty_or_leave_rows_over(groups, recipe, target):
    function, (params, x, _) = experts.ragged().measured()
    arguments = params, x, np.array(groups, np.int32)
    step = graphs.jit(function, recipe=recipe, target=target)
    for _ in range(4):
        _, grads = step(*arguments)
    by_expert = [[*g["up"], *g["down"]] for g in (grads, graphs.run_wide(function, *arguments)[1])]
    graphs.assert_within_noise(*by_expert, norm=0.1)


@pytest.mark.parametrize(
    ("recipe", "target"),
    [
        ("mxfp8", "cpu"),
        slow("delayed", "cpu"),
        slow("current", "portable"),
        slow("blockwise", "portable"),
    ],
)
def test_a_symbolic_number_of_tokens_for_experts(recipe, target):
    def loss(params, x):
        sizes = jnp.bincount(x[:, :5].argmax(-1), length=experts.EXPERTS)
        return experts.ragged().function(params, x, sizes)

    function, params = jax.grad(loss), experts.ragged().params
    assert_same_as_static(function, params, f"b,{WIDTH}", recipe=recipe, target=target)
