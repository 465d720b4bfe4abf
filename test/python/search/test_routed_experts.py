"""fp8opt.search, on mixtures whose experts are a ragged_dot."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

import fp8opt
import graphs
from fp8opt._module import Module, to_text
from fp8opt._search import jax_taps, with_jax
from fp8opt._search.request import read_request
from meshes import slow
from models.common import normal

WIDTH, ROWS, EXPERTS, BUDGET = 64, 256, 4, 0.02
# This expert gets no token, and those of one more choice than there are experts get no expert.
IDLE = 1

ROUTERS = {
    "top_k": lambda scores: lax.top_k(scores, 1)[1][:, 0],
    "argmax": lambda scores: scores.argmax(1),
    "sort": lambda scores: jnp.argsort(scores, 1)[:, -1],
    "comparison": lambda scores: (scores == scores.max(1, keepdims=True)) @ jnp.arange(EXPERTS + 1),
}


def mix(p, x, scores, router="top_k"):
    chosen = ROUTERS[router](scores[:, : EXPERTS + 1].at[:, IDLE].set(-1e9))
    order, sizes = jnp.argsort(chosen), jnp.bincount(chosen, length=EXPERTS + 1)[:EXPERTS]
    gains = p["gains"][jnp.minimum(chosen[order], EXPERTS - 1)]
    hidden = jnp.tanh(lax.ragged_dot(x[order], p["up"], sizes)) * lax.stop_gradient(gains)
    return lax.ragged_dot(hidden, p["down"], sizes)[jnp.argsort(order)]


def forward(params, x):
    """No rounding changes these routes, so that a trial measures the products' errors alone."""
    return mix(params, jnp.tanh(x @ params["first"]), x)


def make_params(outlier=1):
    """One input of one expert grows, and its weights shrink, so the function stays the same."""
    gains = np.ones((EXPERTS, WIDTH), np.float32)
    gains[2, 3] = outlier
    up, down = (normal(name, EXPERTS, WIDTH, WIDTH) / 8 for name in ("up", "down"))
    first = normal("first", WIDTH, WIDTH) / 8
    return {"first": first, "up": up, "down": down / gains[..., None], "gains": gains}


def loss(params, x, y):
    return jnp.mean((forward(params, x) - y) ** 2)


def make_batches(params, count):
    inputs = [normal(f"x{i}", ROWS, WIDTH) for i in range(count)]
    return [(x, jax.jit(forward)(params, x) + x[::-1] / 4) for x in inputs]


def find_rise(step, params, batches, loss=loss):
    narrow, wide = (sum(float(f(params, *x)) for x in batches) for f in (step, jax.jit(loss)))
    return narrow / wide - 1


def find_error(step, params, batches):
    ours, wide = (
        np.concatenate([x.ravel() for batch in batches for x in jax.tree.leaves(f(params, *batch))])
        for f in (step, jax.jit(jax.grad(loss)))
    )
    return np.linalg.norm(ours - wide) / np.linalg.norm(wide)


def lower_for_gpu(traced):
    return traced.lower(lowering_platforms=("cuda",))


def load_without_op(text):
    """XLA has no ragged_dot on a CPU, so the tapped module gets StableHLO's own expansion."""
    assert "chlo.ragged_dot" in text
    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        stablehlo.register_stablehlo_passes()
        passes = "builtin.module(func.func(chlo-legalize-to-stablehlo))"
        passmanager.PassManager.parse(passes).run(module.operation)
        return Module(to_text(module))


def open_front(loss, params, batch, **options):
    options = {"recipes": "current", "weight_only": False, **options}
    return with_jax._Front(loss, params, batch, read_request(BUDGET, **options))


@pytest.mark.parametrize(
    ("training", "gpu"), [(False, False), slow(True, False), slow(False, True), slow(True, True)]
)
def test_a_stack_with_outliers_is_set_apart_and_no_other(training, gpu, monkeypatch, tmp_path):
    params = make_params(outlier=1e6)
    batches = make_batches(params, 6)
    options = {"training": training, "recipes": "current", "weight_only": False, "quiet": True}
    if gpu:
        monkeypatch.setattr(with_jax, "lower_without_sources", lower_for_gpu)
        monkeypatch.setattr(jax_taps, "Module", load_without_op)
        options |= {"gpu": "sm_90", "batch_scale": 4096, "exclude": "first"}
    budget = 0.09 if training else BUDGET
    plan = fp8opt.search(loss, params, batches[:3], budget=budget, **options)
    assert [*plan.options["layers"]] == ["down"] and not plan.report["notes"]

    plan.save(path := tmp_path / "recipe.yaml")
    step = fp8opt.jit(loss, config=path)
    assert find_rise(step, params, batches[3:]) < budget
    assert find_rise(fp8opt.jit(loss, recipe="current"), params, batches[3:]) > 5 * budget
    if training:
        step = fp8opt.jit(jax.grad(loss), config=path)
        assert 0 < find_error(step, params, batches[3:]) < budget**0.5
    gemms = [gemm for gemm in step.report["gemms"] if gemm.get("site") == "up"]
    assert [(x["converted"], x["groups"]) for x in gemms] == [(True, EXPERTS)] * (1 + 2 * training)


@pytest.mark.parametrize("training", [False, slow(True)])
def test_estimates_match_trials_of_one_stack(training):
    params = make_params()
    # With one scale for the whole stack, this expert would round the others to zero.
    params["up"] = params["up"] * np.float32([1, 1e7, 1, 1])[:, None, None]
    batches = make_batches(params, 6)
    recipes = ["current", "mxfp8"] if training else "current"
    options = {"training": training, "recipes": recipes, "weight_only": False, "quiet": True}
    found = fp8opt.search(loss, params, batches, budget=0.5, **options).report["search"]
    layers = {layer["name"]: layer for layer in found["layers"]}
    chosen = [batches[index] for index in found["batches"]["choosing"]]
    for name in "up", "down":
        rise = find_rise(fp8opt.jit(loss, recipe="current", include=name), params, chosen)
        assert layers[name]["own_loss"][0] == pytest.approx(rise, rel=0.2), name
        if training:
            step = fp8opt.jit(jax.grad(loss), recipe="current", include=name)
            error = find_error(step, params, chosen)
            assert layers[name]["gradient"][0] == pytest.approx(error, rel=0.2), name


def shared(x, w, sizes):
    numbers = lax.RaggedDotDimensionNumbers((([2], [1]), ([], [])), [1], [0])
    return lax.ragged_dot_general(x, w[0], sizes, numbers)


def in_branch(x, w, sizes):
    def route(x):
        return jax.vmap(lax.ragged_dot)(x[:, jnp.argsort(x[0, :, 0])], w, sizes)

    return lax.cond(sizes[0, 0] > 0, route, jnp.tanh, x)


@pytest.mark.exhaustive
@pytest.mark.parametrize("product", [jax.vmap(lax.ragged_dot), shared, in_branch])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_estimates_match_trials_of_a_batch_of_sequences(product, dtype):
    params = {"up": make_stacks()["up"]}
    sizes = np.int32([[70, 0, 100, 31], [1, 200, 0, 55]])

    def forward(params, x):
        return product(x.astype(dtype), params["up"].astype(dtype), sizes).astype("float32")

    def loss(params, x, y):
        return jnp.mean((forward(params, x) - y) ** 2)

    # One nudge of one layer scatters by a third, with dense layers too. Four of these choose.
    inputs = normal("x", 12, 2, ROWS, WIDTH)
    batches = [(x, forward(params, x) + x[::-1] / 4) for x in inputs]
    options = {"budget": 0.5, "recipes": "current", "weight_only": False, "quiet": True}
    found = fp8opt.search(loss, params, batches, **options).report["search"]
    chosen = [batches[index] for index in found["batches"]["choosing"]]
    rise = find_rise(fp8opt.jit(loss, recipe="current"), params, chosen, loss)
    assert found["layers"][0]["own_loss"][0] == pytest.approx(rise, rel=0.2)


def make_deep_loss(router):
    """Each block's routes follow from the blocks before it, in a scan within a scan."""

    @jax.checkpoint
    def block(x, p):
        return x + mix(p, x, x, router), None

    def loss(params, x):
        x = lax.scan(lambda x, _: lax.scan(block, x, params), x, length=3)[0]
        return jnp.mean(x**2)

    return loss


def make_stacks():
    params = make_params()
    return {name: np.stack([params[name], params[name][::-1]]) for name in ("up", "down", "gains")}


@pytest.mark.parametrize("router", ["top_k", slow("argmax"), slow("sort")])
def test_the_nudge_keeps_each_token_with_its_expert(router):
    params, x = make_stacks(), normal("x", ROWS, WIDTH)
    front = open_front(make_deep_loss(router), params, x)
    nudged = params | {"up": params["up"] * (1 + np.sign(normal("signs", 2, 4, 64, 64)) / 32)}
    first, free = front._tap(params, x), front._tap(nudged, x)
    kept = front._tap(nudged, x, first.routes)
    assert [run.name for run in first.runs if "up" in run.name] == ["up[0]", "up[1]"] * 3
    ends = [[run.ends for run in each.runs] for each in (first, kept, free)]
    assert ends[0] == ends[1] != ends[2]
    for run, other in zip(first.runs, kept.runs, strict=True):
        for ours, theirs in zip(run.tap, other.tap, strict=True):
            assert np.linalg.norm(ours - theirs) < 0.2 * np.linalg.norm(ours)


@pytest.mark.exhaustive
def test_a_router_whose_routes_cannot_be_kept_is_searched():
    batches = [normal(name, ROWS, WIDTH) for name in "abc"]
    options = {"budget": 0.2, "recipes": "current", "weight_only": False, "quiet": True}
    plan = fp8opt.search(make_deep_loss("comparison"), make_stacks(), batches, **options)
    assert [layer["choice"] for layer in plan.report["search"]["layers"]] == ["current"] * 4


def test_rows_that_no_expert_takes_are_not_weighed():
    def loss(params, x):
        return jnp.mean(lax.ragged_dot(x, params["up"], jnp.int32([20, 0, 9, 32])) ** 2)

    params, x = {"up": make_params()["up"]}, normal("x", 80, WIDTH)
    front = open_front(loss, params, x)
    clean, dirty = (
        np.array([figures for _, figures in front.weigh(each, 0)[1]])
        for each in (x, np.where(np.arange(80)[:, None] < 61, x, np.nan))
    )
    assert len(clean) == 3 and clean.any()
    np.testing.assert_array_equal(clean, dirty)


@pytest.mark.parametrize("lowering", ["masks", "op"])
@pytest.mark.parametrize("stacks", [(), (2,)], ids=["plain", "vmap"])
def test_wide_experts_cost_every_token_times_every_expert(lowering, stacks):
    def price(product, *shapes):
        def step(params, x, *sizes):
            return jax.grad(lambda p, x: product(-x, p["w"], *sizes).sum(), (0, 1))(params, x)

        types = "bfloat16", "bfloat16", "int32"
        w, *rest = map(jax.ShapeDtypeStruct, shapes, types)
        text = graphs.export(step, {"w": w}, *rest, platform="cuda" if lowering == "op" else "cpu")
        request = read_request(BUDGET, training=True)
        survey = with_jax.take_survey(text, request, {"gpu": "sm_90"}, by_slice=True)
        names = [*map(str, survey.candidates), "wide"]
        return dict(zip(names, survey.layers["w"].seconds, strict=True))

    product, rows = jax.vmap(lax.ragged_dot) if stacks else lax.ragged_dot, (*stacks, 16384, 4096)
    ragged = price(product, (*stacks, 8, 4096, 4096), rows, (*stacks, 8))
    dense = price(jnp.matmul, (4096, 4096), rows)["wide"]
    assert ragged["wide"] == pytest.approx(8 * dense, rel=0.02)
    assert ragged["current"] < dense
    # Products that stay wide, and those of a widened weight, are XLA's too.
    assert ragged["wide"] / 3 < ragged["current keep-gemms=wgrad"] < ragged["wide"] / 2
    assert ragged["current weight-only"] > ragged["wide"]
