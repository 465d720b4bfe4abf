"""A model gives the same scales and gradients whether it loops, recomputes or does neither."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context

import graphs
import mlp
from models import stacks
from models.common import WIDTH, mean_square, weights
from simulated_gpu import SimulatedGpu

PARAMS = stacks.make_params()
DELAYED = {"recipe": "delayed", "amax_history_len": 4}


def run(function, params=PARAMS, batch=stacks.make_batch, at_one=False, **options):
    """Two steps, of which the second uses the first one's scales: its results, and the state."""
    step = graphs.jit(function, strict=True, **options)
    if at_one:
        mlp.start_at_one(step, params, batch(0))
    results = jax.block_until_ready([step(params, batch(number)) for number in range(2)])
    return results[-1], graphs.saved(step.state) if step.state.scales() else {}


@functools.cache
def run_unrolled(recipe, target):
    options = DELAYED if recipe == "delayed" else {"recipe": recipe}
    return options, run(stacks.gradients(stacks.unrolled), target=target, **options)


def test_the_unrolled_form_has_a_state_for_each_layer_and_is_right():
    _, state = run_unrolled("delayed", "cpu")[1]
    for name in PARAMS:
        for index in range(stacks.DEPTH):
            amax = np.abs(PARAMS[name][index]).max()
            assert state[f"{name}[{index}]/weight/scale"] == np.float32(448) / amax
    assert len(state) == 2 * stacks.DEPTH * 3 * 3
    wide = graphs.run_wide(stacks.gradients(stacks.unrolled), PARAMS, stacks.make_batch(1))
    graphs.assert_within_noise(run_unrolled("current", "cpu")[1][0], wide)


USUAL = [
    *((form, "delayed", "portable") for form in stacks.FORMS),
    ("scanned", "mxfp8", "portable"),
    *(("scan-remat", recipe, "cpu") for recipe in ("current", "rowwise")),
]


@pytest.mark.parametrize(("form", "recipe", "target"), graphs.sweep(list(stacks.FORMS), USUAL))
def test_each_form_equals_the_unrolled_one(form, recipe, target):
    options, expected = run_unrolled(recipe, target)
    function = stacks.gradients(stacks.FORMS[form])
    graphs.assert_same(run(function, target=target, **options), expected)


def test_a_scan_on_a_simulated_gpu():
    pytest.importorskip("triton", reason="GPU kernels are compiled by Triton")
    with SimulatedGpu("sm_90"):
        actual = run(stacks.gradients(stacks.scanned), target="sm_90", **DELAYED)
    graphs.assert_same(actual, run_unrolled("delayed", "cpu")[1])


def test_an_unroll_that_does_not_divide_the_length():
    """Some backward products have slots of their own, which see the same tensors."""
    form = functools.partial(stacks.scanned, unroll=3)
    results, _ = run(stacks.gradients(form), target="portable", **DELAYED)
    graphs.assert_same(results, run_unrolled("delayed", "portable")[1][0])


def test_a_reversed_scan():
    def backwards(params, x):
        for index in reversed(range(stacks.DEPTH)):
            x = stacks.layer(x, stacks.take(params, index))
        return x

    forms = functools.partial(stacks.scanned, reverse=True), backwards
    graphs.assert_same(*(run(stacks.gradients(f), target="portable", **DELAYED) for f in forms))


def accumulate(form):
    def step(params, x):
        def add(total, chunk):
            return jax.tree.map(jnp.add, total, stacks.gradients(form)(params, chunk)), None

        zeros = 0.0, jax.tree.map(jnp.zeros_like, params)
        total, _ = lax.scan(add, zeros, x.reshape(4, -1, WIDTH))
        return jax.tree.map(lambda sum_: sum_ / 4, total)

    return step


@pytest.mark.parametrize(
    ("form", "target"), [(stacks.unrolled, "cpu"), (stacks.scanned, "portable")]
)
def test_micro_batches_give_the_amax_of_the_whole_batch(form, target):
    options = {"at_one": True, "target": target, **DELAYED}
    results, state = run(accumulate(form), **options)
    expected, expected_state = run(stacks.gradients(stacks.unrolled), **options)
    # Each gradient is that of a mean over a quarter of the batch.
    factors = {"grad/scale": 4, "grad/amax_history": 1 / 4}
    state = {k: v * factors.get(k.partition("/")[2], 1) for k, v in state.items()}
    # Under the first step's scale of 1, other gradients underflow, and that moves their amax.
    first_hand = [name for name in state if "/grad/" not in name or name.startswith("down[3]")]
    graphs.assert_same(*({n: s[n] for n in first_hand} for s in (state, expected_state)))
    assert state.keys() == expected_state.keys()
    graphs.assert_same(results[0], expected[0])
    graphs.assert_same(results[1]["down"][-1], expected[1]["down"][-1])


def loops_around_casts(module, shapes):
    """For each fp8.quantize of a tensor with one of `shapes`, the number of loops around it."""
    depths = []

    def visit(op, depth):
        if op.name == "fp8.quantize" and sorted(op.operands[0].type.shape)[-2:] in shapes:
            depths.append(depth)
        for region in op.regions:
            for block in region:
                for child in block:
                    visit(child.operation, depth + (op.name == "stablehlo.while"))

    with make_ir_context() as context:
        context.allow_unregistered_dialects = True
        visit(ir.Module.parse(module).operation, 0)
    return depths


def one_layer(params, x):
    return stacks.layer(x, params)


@pytest.mark.parametrize(("recipe", "copies"), [("current", 1), ("delayed", 1), ("mxfp8", 2)])
@pytest.mark.parametrize("form", [one_layer, stacks.scanned, stacks.unrolled])
def test_accumulation_quantizes_each_weight_once_outside_the_loop(form, recipe, copies):
    params = stacks.take(PARAMS, 0) if form is one_layer else PARAMS
    source = graphs.export(accumulate(form), params, stacks.make_batch())
    module, *_ = graphs.run_tool(source, "--mlir-print-op-generic", recipe=recipe, target="dialect")
    depths = loops_around_casts(module, [sorted(PARAMS["up"].shape[1:])])
    assert set(depths) == {0}
    assert len(depths) <= 2 * copies * (stacks.DEPTH if form is stacks.unrolled else 1)


BRANCH_PARAMS = weights(first=(WIDTH, WIDTH), a=(WIDTH, WIDTH), b=(WIDTH, WIDTH))


def branching(choose):
    def loss(params, x, index):
        branches = [lambda h: jnp.tanh(h @ params["a"]), lambda h: h @ params["b"], lambda h: 2 * h]
        return mean_square(choose(index, branches, jnp.tanh(x @ params["first"])))

    return jax.value_and_grad(loss)


def cond(index, branches, x):
    return lax.cond(index == 0, *branches[:2], x)


def assert_only_these_moved(before, after, sites):
    histories = [name for name in after if name.endswith("/amax_history")]
    moved = {name for name in histories if not np.array_equal(before[name], after[name])}
    assert moved == {name for name in histories if name.partition("/")[0] in sites}


@pytest.mark.parametrize(("choose", "target"), [(cond, "cpu"), (lax.switch, "portable")])
def test_the_history_of_an_untaken_branch_does_not_move(choose, target):
    function, x = branching(choose), stacks.make_batch()
    # A full history of equal entries would look the same after it moved.
    step = graphs.jit(function, target=target, recipe="delayed", amax_history_len=16)
    for index in 0, 0, 1, 1:
        step(BRANCH_PARAMS, x, index)
    for index, site in enumerate("ab"):
        before = graphs.saved(step.state)
        results = step(BRANCH_PARAMS, x * (0.9 + index / 20), index)
        assert_only_these_moved(before, graphs.saved(step.state), ("first", site))
        wide = graphs.run_wide(function, BRANCH_PARAMS, x * (0.9 + index / 20), index)
        graphs.assert_within_noise(results, wide)


def test_a_skipped_layer_of_a_scan_keeps_its_state():
    def model(params, x, used):
        def body(x, each):
            return lax.cond(each[1], stacks.layer, lambda x, w: x, x, each[0]), None

        return mean_square(lax.scan(body, x, (params, used))[0])

    step = graphs.jit(jax.grad(model), target="cpu", **DELAYED)
    step(PARAMS, stacks.make_batch(), np.ones(4, bool))
    before = graphs.saved(step.state)
    step(PARAMS, stacks.make_batch(), np.array([1, 0, 1, 1], bool))
    used = [f"{name}[{index}]" for name in PARAMS for index in (0, 2, 3)]
    assert_only_these_moved(before, graphs.saved(step.state), used)


@pytest.mark.parametrize("target", ["cpu", pytest.param("portable", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("inside", [False, True], ids=["grad-outside", "grad-inside"])
def test_shard_map_on_two_devices(inside, target):
    mesh = jax.sharding.Mesh(jax.devices()[:2], "data")
    shard = jax.shard_map(mesh=mesh, in_specs=(jax.P(), jax.P("data")), out_specs=jax.P())

    def loss(params, x):
        return lax.pmean(mean_square(stacks.scanned(params, x)), "data")

    function = shard(jax.value_and_grad(loss)) if inside else jax.value_and_grad(shard(loss))
    options = {"target": target, "at_one": True, **DELAYED}
    graphs.assert_same(run(function, **options), run(stacks.gradients(stacks.unrolled), **options))
