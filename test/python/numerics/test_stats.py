"""The figures that `stats` records, against NumPy's from the reference's codes."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fp8opt
import meshes
import mlp
import reference
from meshes import slow

FIGURES = ("amax", "scale", "saturated", "flushed", "non_finite", "snr_db")
# The least value that would round past each format's largest.
OVERFLOW = {"e4m3": 464, "e5m2": 61440, "hif8": 40960}


def get_stats(step):
    return {(entry["site"], entry["tensor"]): entry for entry in step.report["stats"]}


def get_figures(entry, index=-1):
    return {name: entry["history"][name][index] for name in FIGURES}


def measure(x, fmt, block=None, rule="ratio", scale=None):
    x = np.asarray(x, np.float32)
    amax = reference.amax(x, block)
    if scale is None:
        scale, inverse = reference.scales(rule, amax, reference.LARGEST[fmt])
    else:
        scale, inverse = reference.scales("stored", scale)
    rounded = reference.exact_value(reference.quantize(x, scale, fmt, block), inverse, fmt, block)
    finite = np.isfinite(x)
    scaled = np.abs(x * reference.expand(scale, x.shape, block))
    wide, error = x[finite].astype(np.float64), (x - rounded)[finite]
    return {
        "amax": np.abs(wide).max(),
        "scale": scale[amax > 0].min(),
        "saturated": np.mean((finite & (scaled > OVERFLOW[fmt]))[x != 0]),
        "flushed": np.mean(rounded[x != 0] == 0),
        "non_finite": np.mean(~finite[x != 0]),
        "snr_db": 10 * np.log10(np.sum(wide**2) / np.sum(error**2)),
    }


def worst(*cases):
    least = ("scale", "snr_db")
    return {name: (min if name in least else max)(c[name] for c in cases) for name in FIGURES}


def assert_measured(entry, expected, index=-1):
    assert get_figures(entry, index) == pytest.approx(expected, rel=1e-4)


def make_wide_ranging(seed, *shape, size=1.0):
    random = np.random.default_rng(seed)
    return (size * random.normal(size=shape) * 2.0 ** random.uniform(-40, 0, shape)).astype("f")


def layer_step(params, x, gradient):
    y, pull = jax.vjp(lambda params, x: x @ params["w"], params, x)
    return y, pull(gradient)


def make_operands(size=1.0):
    x, gradient = make_wide_ranging(0, 40, 72, size=size), make_wide_ranging(1, 40, 48, size=1e-20)
    x[:, 32:64] = 0
    return {"w": make_wide_ranging(2, 72, 48)}, x, gradient


@pytest.mark.parametrize(
    ("target", "fmt"), [("portable", "hybrid"), ("cpu", "hif8"), slow("cpu", "hybrid")]
)
def test_each_tensor_of_a_layer(target, fmt):
    params, x, gradient = make_operands(size=1e25)
    step = fp8opt.jit(layer_step, stats=True, target=target, format=fmt)
    step(params, x, gradient)
    stats = get_stats(step)
    assert len(stats) == 3
    for role, tensor in ("input", x), ("weight", params["w"]), ("grad", gradient):
        entry = stats["w", role]
        # HiF8's scales aim below its largest value.
        scale = entry["scale"] if fmt == "hif8" else None
        assert_measured(entry, measure(tensor, entry["format"], scale=scale))
        assert entry["flushed"] > 0


@pytest.mark.parametrize("target", ["cpu", slow("portable")])
def test_a_tensor_that_is_blocked_both_ways_gets_the_worse_figures(target):
    params, x, gradient = make_operands()
    step = fp8opt.jit(layer_step, stats=True, recipe="mxfp8", mx_rounding="floor", target=target)
    step(params, x, gradient)
    entry = get_stats(step)["w", "input"]
    assert_measured(entry, worst(*(measure(x, "e4m3", b, "floor") for b in [(1, 32), (32, 1)])))
    assert entry["saturated"] > 0


def test_a_delayed_scale_that_comes_too_late_saturates():
    params, x, gradient = make_operands()
    x[3, 5], x[4, 6] = np.nan, -np.inf
    step = fp8opt.jit(layer_step, stats=True, recipe="delayed", target="cpu")
    clean = np.nan_to_num(x, nan=0, neginf=0)
    step(params, clean, gradient)
    scale = step.state.scales()["w/input"]
    step(params, 8 * x, gradient)
    entry = get_stats(step)["w", "input"]
    assert_measured(entry, measure(clean, "e4m3"), index=0)
    assert_measured(entry, measure(8 * x, "e4m3", scale=scale))
    assert entry["history"]["step"] == [1, 2]
    first, second = entry["history"]["saturated"]
    assert first == 0 < second and entry["saturated"] == pytest.approx(second / 2)
    assert entry["non_finite"] == pytest.approx(1 / np.count_nonzero(x))


@pytest.mark.parametrize("recipe", ["delayed", slow("current"), slow("rowwise")])
def test_statistics_change_no_result_and_cost_nothing_when_off(recipe):
    arguments = mlp.make_params(), mlp.make_batch()
    plain, off, on = (
        fp8opt.jit(mlp.train, recipe=recipe, target="cpu", stats=stats)
        for stats in (None, False, True)
    )
    assert off.lower(*arguments).as_text() == plain.lower(*arguments).as_text()
    assert "stats" not in off.report and "fp8.stats" not in off.lower(*arguments).as_text()
    trained = [mlp.run(step, arguments[0], range(3)) for step in (off, on)]
    assert mlp.distance(*trained) < 1e-6
    assert {entry["steps"] for entry in on.report["stats"]} == {3}


@pytest.mark.parametrize(
    ("recipe", "size"), [("current", 1e4), slow("delayed", 1e4), slow("current", 1e3)]
)
def test_the_layer_with_planted_outliers_comes_first(recipe, size):
    names = ["a", "b", "c", "d"]
    params = mlp.make_params(names)
    params["c"]["w"] = params["c"]["w"].at[3, 7].set(size / 6)
    step = fp8opt.jit(mlp.train, stats=True, recipe=recipe, format="e4m3", target="portable")
    for _ in range(3):
        step(params, mlp.make_batch())
    first = step.report["stats"][0]
    assert (first["site"], first["tensor"]) == ("c/w", "weight")


def test_gradients_whose_scales_come_late_do_not_outrank_it():
    params = mlp.make_params(["a", "b", "c", "d"])
    params["b"]["w"] = params["b"]["w"].at[3, 7].set(2e3)
    gradient = jax.grad(lambda params, x: 1e-4 * mlp.loss(params, x))
    step = fp8opt.jit(gradient, stats=True, **mlp.DELAYED)
    mlp.start_at_one(step, params, mlp.make_batch())
    for _ in range(6):
        step(params, mlp.make_batch())
    assert get_stats(step)["a/w", "grad"]["history"]["scale"][:2] == [1, 1]
    assert step.report["stats"][0]["site"] == "b/w"


def test_layers_of_a_scan_and_experts_are_apart_and_kept_ones_are_left_out():
    weights = make_wide_ranging(0, 3, 2, 32, 32) * np.arange(1, 7, dtype="f").reshape(3, 2, 1, 1)

    def forward(params, x):
        def layer(x, w):
            return jnp.tanh(jnp.einsum("etk,ekn->etn", x, w)), None

        return jax.lax.scan(layer, x, params["w"])[0]

    step = fp8opt.jit(forward, stats=True, keep_first=1, target="portable")
    step({"w": weights}, np.ones((2, 8, 32), "f"))
    stats = {site: entry for (site, role), entry in get_stats(step).items() if role == "weight"}
    assert set(stats) == {"w[1][0]", "w[1][1]", "w[2][0]", "w[2][1]"}
    for layer, expert in np.ndindex(2, 2):
        assert_measured(
            stats[f"w[{layer + 1}][{expert}]"], measure(weights[layer + 1, expert], "e4m3")
        )


def test_a_branch_that_is_not_taken_leaves_a_gap():
    def forward(params, x, is_taken):
        return jax.lax.cond(is_taken, lambda: x @ params["up"]["w"], lambda: x)

    step = fp8opt.jit(forward, stats=True, target="portable")
    for is_taken in False, True, False, True:
        step(mlp.make_params(), mlp.make_batch(), is_taken)
    entry = get_stats(step)["up/w", "input"]
    assert (entry["steps"], entry["history"]["step"]) == (2, [2, 4])


def test_a_long_run_keeps_few_points_and_every_spike():
    step = fp8opt.jit(lambda w, x: x @ w, stats=True, target="portable")
    w, x = np.eye(16, dtype="f"), np.ones((1, 16), "f")
    for number in range(1, 1101):
        step(w, 9 * x if number == 700 else x)
    history = get_stats(step)["w", "input"]["history"]
    assert history["step"] == list(range(1, 1101, 8))
    assert history["amax"] == [9 if at == 697 else 1 for at in history["step"]]


@pytest.mark.parametrize("is_manual", [True, slow(False)])
def test_devices_give_the_worst_of_their_figures(is_manual):
    mesh, (params, x, _) = meshes.make(data=2), make_operands()
    x[20:] *= 3

    def forward(params, x):
        return x @ params["w"]

    if is_manual:
        specs = {"in_specs": (jax.P(), jax.P("data")), "out_specs": jax.P("data")}
        forward = jax.shard_map(forward, mesh=mesh, **specs)
    step = fp8opt.jit(forward, stats=True, weights="0")
    step(meshes.put(params, mesh), meshes.put(x, mesh, "data"))
    parts = np.split(x, 2 if is_manual else 1)
    assert_measured(get_stats(step)["w", "input"], worst(*(measure(p, "e4m3") for p in parts)))


def test_a_shard_map_around_the_step_counts_one_step():
    params, x, _ = make_operands()
    step = fp8opt.jit(lambda params, x: x @ params["w"], stats=True, target="portable")
    specs = {"in_specs": (jax.P(), jax.P("data")), "out_specs": jax.P("data")}
    jax.jit(jax.shard_map(step, mesh=meshes.make(data=2), check_vma=False, **specs))(params, x)
    jax.effects_barrier()
    entry = get_stats(step)["w", "input"]
    assert entry["steps"] == 1
    assert_measured(entry, worst(*(measure(part, "e4m3") for part in np.split(x, 2))))


@pytest.mark.parametrize(("queries", "scores"), [(None, set()), slow(4, {"s", "dp"})])
def test_attention_names_its_tensors(queries, scores):
    """Fused attention has no scores to measure. With few queries, it is not fused."""

    def attend(params, x):
        q, k, v = (x @ params[name]["w"] for name in "qkv")
        return jnp.sum(jax.nn.softmax(q[:queries] @ k.T) @ v)

    step = fp8opt.jit(jax.grad(attend), stats=True, dpa=True, target="portable")
    step(mlp.make_params("qkv"), mlp.make_batch())
    parts = {site.removeprefix("q/w/attn/") for site, _ in get_stats(step) if "attn" in site}
    assert parts == {"qkv", "o", "do", "dqkv"} | scores


@pytest.mark.parametrize("level", [slow("O1"), "O3"])
def test_with_packed_weights(level):
    optimizer, params, x = optax.adam(1e-2), mlp.make_params(["up"]), mlp.make_batch()

    def train(params, state, x):
        updates, state = optimizer.update(jax.grad(mlp.loss)(params, x), state)
        return optax.apply_updates(params, updates), state

    options = {"msamp_level": level, "zero_stage": 1, "target": "portable"}
    step = fp8opt.jit(train, stats=True, **options)
    packed = step(*step.pack(params, optimizer.init(params), x))
    assert step.unpack(*packed)[0]["up"]["w"].shape == (32, 32)
    entry = get_stats(step)["up/w", "weight"]
    assert entry["amax"] == pytest.approx(float(jnp.abs(params["up"]["w"]).max()), rel=1e-3)
    assert 30 < entry["snr_db"] < 33


def test_every_way_to_call_a_step_records(tmp_path):
    params, x = mlp.make_params(), mlp.make_batch()
    step = fp8opt.jit(mlp.train, stats=True, **mlp.DELAYED)
    expected = step(params, x)
    step.lower(params, x).compile()(params, x)
    step.apply(step.init(params, x), params, x)
    jax.jit(step.apply)(step.init(params, x), params, x)
    jax.effects_barrier()
    assert {entry["steps"] for entry in step.report["stats"]} == {4}

    step.save(tmp_path / "step.mlir")
    loaded = fp8opt.load(tmp_path / "step.mlir")
    mlp.assert_same_bits(loaded(params, x), expected)
    assert get_figures(get_stats(loaded)["up/w", "grad"]) == get_figures(
        get_stats(step)["up/w", "grad"], 0
    )

    serve = fp8opt.freeze(mlp.forward, params, stats=True, target="portable")
    y = serve(x)
    assert_measured(get_stats(serve)["up/w", "weight"], measure(params["up"]["w"], "e4m3"))
    serve.save(tmp_path / "frozen.mlir")
    np.testing.assert_allclose(fp8opt.load(tmp_path / "frozen.mlir")(x), y, atol=1e-6)


def test_with_nothing_to_record_it_warns():
    step = fp8opt.jit(mlp.forward, stats=True, calibrate=True, **mlp.DELAYED)
    with pytest.warns(UserWarning, match="stats has nothing to record"):
        step(mlp.make_params(), mlp.make_batch())


def test_a_module_with_statistics_of_version_1_still_runs():
    step = fp8opt.load(Path(__file__).parents[2] / "data/formats/module_stats_v1.mlir")
    x = make_wide_ranging(0, 1, 16)
    step(np.eye(16, dtype="f"), x)
    assert_measured(get_stats(step)["w", "input"], measure(x, "e4m3"))
