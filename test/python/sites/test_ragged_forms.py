"""A ragged_dot with any axes is a grouped product, and gives what its plain form gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import graphs
from meshes import slow
from models.common import normal

B, G, M, K, N = 3, 4, 40, 48, 32
# With idle experts and rows left over; one that is full; and one with no rows at all.
SIZES = np.int32([[7, 0, 21, 9], [1, 35, 0, 4], [0, 0, 0, 0]])


def general(contracted, ragged, group, batch=([], [])):
    numbers = lax.RaggedDotDimensionNumbers((contracted, batch), [ragged], [group])
    return lambda x, w, sizes: lax.ragged_dot_general(x, w, sizes, numbers)


def clear_rest(y, sizes):
    """Rows that no expert takes are not finite, and must reach nothing."""
    return jnp.where(jnp.arange(M)[:, None] < sizes.sum(-1)[..., None, None], y, jnp.nan)


def repeated(x, w, sizes):
    return jax.vmap(lax.ragged_dot)(x, jnp.broadcast_to(w, (B, *w.shape)), sizes)


# The product, the shapes of its tokens and its weight, its sizes, and the number of groups.
FORMS = {
    "transposed": (general(([0], [1]), 1, 0), (K, M), (G, K, N), SIZES[0], G),
    "both_transposed": (general(([0], [2]), 1, 1), (K, M), (N, G, K), SIZES[0], G),
    "vmap": (jax.vmap(lax.ragged_dot), (B, M, K), (B, G, K, N), SIZES, B * G),
    "vmap_of_one": (jax.vmap(lax.ragged_dot), (1, M, K), (1, G, K, N), SIZES[:1], G),
    "one_expert": (jax.vmap(lax.ragged_dot), (B, M, K), (B, 1, K, N), SIZES[:, 1:2] + 3, B),
    "repeated": (repeated, (B, M, K), (G, K, N), SIZES, B * G),
    "shared": (general(([2], [1]), 1, 0), (B, M, K), (G, K, N), SIZES, G),
    "shared_sizes": (general(([2], [1]), 1, 0), (B, M, K), (G, K, N), SIZES[0], G),
    "inner_rows": (general(([2], [1]), 0, 0), (M, B, K), (G, K, N), SIZES[0], G),
    "two_features": (general(([1, 2], [1, 2]), 0, 0), (M, 2, K), (G, 2, K, N), SIZES[0], G),
    "late_batch": (general(([2], [2]), 0, 0, ([1], [1])), (M, B, K), (G, B, K, N), SIZES, B * G),
    "batch_and_shared": (
        general(([3], [2]), 2, 1, ([0], [0])),
        (2, B, M, K),
        (2, G, K, N),
        np.stack([SIZES, SIZES[::-1]]),
        2 * G,
    ),
    "two_batches": (
        general(([3], [3]), 2, 2, ([0, 1], [0, 1])),
        (2, B, M, K),
        (2, B, G, K, N),
        np.stack([SIZES, SIZES[::-1]]),
        2 * B * G,
    ),
}


def both_passes(product):
    def step(params, x, sizes, dy):
        y, backward = jax.vjp(lambda p, x: product(-x, p["w"], sizes), params, x)
        grads, dx = backward(dy)
        return y, dx, grads["w"]

    return step


def make_operands(product, tokens, weight, sizes, *_):
    x, w = normal("x", *tokens), normal("w", *weight)
    return {"w": w}, x, sizes, normal("dy", *jax.eval_shape(product, x, w, sizes).shape)


LOWERINGS = {
    "masks": graphs.export,
    "op": lambda f, *args: graphs.export(f, *args, platform="cuda"),
    "composite": lambda f, *a: jax.export.export(jax.jit(f), platforms=["cuda"])(*a).mlir_module(),
}
QUICK = [("transposed", "masks"), ("shared", "masks"), ("shared", "op"), ("vmap", "composite")]
# JAX fails to decompose these, and so to export them for a GPU.
UNEXPORTED = ["shared", "shared_sizes", "inner_rows", "late_batch", "batch_and_shared"]
CASES = [(f, how) for f in FORMS for how in LOWERINGS if how != "composite" or f not in UNEXPORTED]


def run(lowering, function, operands, **options):
    source = LOWERINGS[lowering](function, *operands)
    module, report, _ = graphs.run_tool(source, target="cpu", **options)
    return tuple(graphs.load(module)(*jax.tree.leaves(operands))), report


@pytest.mark.parametrize(
    ("form", "lowering"),
    [case if case in QUICK else slow(*case) for case in CASES],
)
def test_each_form_is_grouped(form, lowering):
    function, operands = both_passes(FORMS[form][0]), make_operands(*FORMS[form])
    results, report = run(lowering, function, operands, strict=True)
    graphs.assert_within_noise(results, graphs.run_wide(function, *operands))
    assert graphs.sites(report) == {"w": "fdw"} and not report["notes"]
    assert [gemm.get("groups") for gemm in report["gemms"]] == [FORMS[form][-1]] * 3


@pytest.mark.parametrize("recipe", ["current", slow("mxfp8")])
@pytest.mark.parametrize("lowering", ["masks", slow("op")])
def test_each_entry_of_a_batch_is_as_it_would_be_alone(lowering, recipe):
    params, x, sizes, dy = make_operands(*FORMS["vmap"])
    x, dy = (clear_rest(a * 100.0 ** np.arange(B)[:, None, None], sizes) for a in (x, dy))
    operands = params, x, sizes, dy
    results, _ = run(lowering, both_passes(FORMS["vmap"][0]), operands, recipe=recipe)
    alone = graphs.jit(both_passes(lax.ragged_dot), recipe=recipe, target="cpu")
    for entry in range(B):
        expected = alone(*jax.tree.map(lambda a, entry=entry: a[entry], operands))
        graphs.assert_same(tuple(a[entry] for a in results), expected)


@pytest.mark.exhaustive
@pytest.mark.parametrize("form", ["vmap", "repeated", "shared"])
def test_delayed_scales_and_recomputing(form):
    product, operands = FORMS[form][0], make_operands(*FORMS[form])
    function = both_passes(jax.checkpoint(lambda *a: jnp.square(product(*a))))
    step = graphs.jit(function, recipe="delayed", target="cpu", strict=True)
    for _ in range(2):
        graphs.assert_within_noise(step(*operands), graphs.run_wide(function, *operands))
    assert graphs.sites(step.report) == {"w": "frdw"}


def test_the_report_names_a_batch_of_a_symbolic_size():
    params, x, sizes, _ = make_operands(*FORMS["vmap"])
    tokens = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"{B},m,{K}"), np.float32)
    function = jax.jit(lambda p, x, sizes: FORMS["vmap"][0](-x, p["w"], sizes))
    source = jax.export.export(function)(params, tokens, sizes).mlir_module_serialized
    module, report, _ = graphs.run_tool(source, target="cpu")
    graphs.assert_within_noise(graphs.load(module)(params, x, sizes), [function(params, x, sizes)])
    (note,) = report["notes"]
    assert note.startswith("a ragged_dot is not grouped") and note.endswith("gemms 0")


def test_the_report_names_a_ragged_batch():
    numbers = lax.RaggedDotDimensionNumbers((([2], [1]), ([0], [0])), [0], [])
    operands = normal("x", B, M, K), normal("w", B, K, N), np.int32([1, 2])
    source = LOWERINGS["op"](lambda *a: lax.ragged_dot_general(*a, numbers), *operands)
    (note,) = graphs.report_of(source)["notes"]
    assert note.startswith("a ragged_dot is not grouped")
