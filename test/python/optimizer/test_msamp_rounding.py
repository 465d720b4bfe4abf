"""Stochastic rounding at MS-AMP's levels: no update is lost, and no moment is stuck."""

import contextlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import serialization

import fp8opt
import layers
import meshes
import msamp
from simulated_gpu import SimulatedGpu

FORMATS = Path(__file__).parents[2] / "data/formats"
EYE = np.eye(32, dtype=np.float32)
NAMES = {"parameters": "params", "first_moments": "m", "second_moments": "v"}
TYPES = jnp.float16, jnp.float8_e4m3fn, jnp.bfloat16
pytestmark = pytest.mark.filterwarnings("ignore:.*the graph has no matrix product")


def assign(params, m, v, count, x, wanted):
    """An update that only rounds what it is given."""
    new = ({"w": 0 * tree["w"] + wanted} for tree in (params, m, v))
    return *new, count + 1, x @ params["w"]


def round_once(wanted, target="portable", counts=(0,), place=lambda tree: tree):
    """For each count, the weight and the two moments."""
    step = fp8opt.jit(assign, msamp_level="O2", target=target, **NAMES)
    zeros, x = {"w": np.zeros_like(wanted)}, np.ones((4, len(wanted)), np.float32)
    *trees, _, x, wanted = step.pack(*place((zeros, zeros, zeros, np.int32(0), x, wanted)))
    results = (step.unpack(*step(*trees, np.int32(count), x, wanted)[:3]) for count in counts)
    return np.array([[tree["w"] for tree in each] for each in results])


def make_values():
    """Through every format's subnormals, with some that need no rounding."""
    x = msamp.normal(0, 48, 40) * np.float32(2) ** -np.arange(40, dtype=np.float32)
    x[0, :4] = 0, 1, -0.25, 2**-12
    return x


def test_a_value_goes_to_a_neighbour_and_its_mean_is_exact():
    wanted, count = make_values(), 200
    results = round_once(wanted, counts=range(count))
    means, ups = (wanted, msamp.drop_tiny(wanted, wanted), wanted), []
    for x, rounded, dtype in zip(means, results.swapaxes(0, 1), TYPES, strict=True):
        low, high = msamp.find_neighbours(x, dtype)
        assert ((rounded == low) | (rounded == high)).all()
        share = np.divide(x - low, high - low, np.ones_like(x), where=high > low)
        ups.append((rounded == high) - share)
        # A share of 200 fair draws has a deviation of at most 0.035.
        assert np.abs(ups[-1].mean(0)).max() < 0.16
        assert abs((ups[-1] * np.sign(x)).mean()) < 0.004
        for axis in range(3):
            assert abs((ups[-1] * np.roll(ups[-1], 1, axis)).mean()) < 0.003
    assert max(abs((ups[i] * ups[i - 1]).mean()) for i in range(3)) < 0.003


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_kernels_draw_the_same_bits(target):
    with SimulatedGpu(target) if target.startswith("sm") else contextlib.nullcontext():
        actual = round_once(make_values(), target)
    np.testing.assert_array_equal(actual, round_once(make_values()))


def test_the_bits_do_not_depend_on_the_sharding():
    mesh = meshes.make(data=2, model=2)

    def place(tree):
        return jax.tree.map(lambda a: meshes.put(a, mesh, *("data", "model")[: a.ndim]), tree)

    np.testing.assert_array_equal(round_once(make_values(), place=place), round_once(make_values()))


def test_what_is_not_finite_stays_so():
    x = make_values()
    x[1, :2] = np.nan, -np.inf
    assert (np.isfinite(round_once(x, "cpu")) == np.isfinite(x)).all()


def follow(optimizer, gradients, level="O2"):
    """How far the weights move at a level, and in f32. `gradients` are those of the weights."""
    params = {"w": 0.02 * msamp.normal(1, 32, 32)}
    function = msamp.make_step(lambda p, dy: jnp.sum((EYE @ p["w"]) * dy), optimizer)
    step = fp8opt.jit(function, msamp_level=level, recipe="current", weights="params", target="cpu")
    packed = step.pack(params, optimizer.init(params), EYE)[:2]
    start = step.unpack(*packed)
    (narrow,) = step.unpack(msamp.train(step, *packed, gradients)[0])
    wide = msamp.train(jax.jit(function), *start, gradients)[0]
    return (np.asarray(end["w"] - start[0]["w"]) for end in (narrow, wide))


def adam_without_a_count(rate):
    def update(grads, state, _):
        m, v = optax.tree.update_moment(grads, state[0], 0.9, 1), state[1]
        v = optax.tree.update_moment(grads, v, 0.9, 2)
        return jax.tree.map(lambda m, v: -rate * m / (jnp.sqrt(v) + 1e-8), m, v), (m, v)

    return optax.GradientTransformation(lambda p: (optax.tree.zeros_like(p),) * 2, update)


@pytest.mark.parametrize(("level", "adam"), [("O1", optax.adam), ("O2", adam_without_a_count)])
def test_updates_below_the_spacing_of_f16_add_up(level, adam):
    gradients = msamp.normal(2, 32, 32) + msamp.normal(3, 300, 32, 32)
    assert layers.distance(*follow(adam(5e-6), gradients, level)) < 0.2


def test_a_weight_whose_gradient_stops_comes_to_rest():
    gradients = msamp.normal(2, 600, 32, 32)
    gradients[1:, 0] = 0
    narrow, wide = follow(optax.adam(1e-3, b2=0.95), gradients)
    assert np.abs(narrow[0]).mean() == pytest.approx(np.abs(wide[0]).mean(), rel=0.3)


def test_a_spike_leaves_the_second_moments_of_others():
    """Their first moments are out of E4M3's range until the spike's has decayed."""
    gradients = np.full((400, 32, 32), 1e-4, np.float32)
    gradients[0], gradients[:, 0, 0] = 0, 0
    gradients[0, 0, 0] = 1e4
    narrow, wide = follow(optax.adam(1e-3), gradients)
    assert narrow[1:].mean() == pytest.approx(wide[1:].mean(), rel=0.2)


def make_rows(count=100):
    """Steady gradients with noise. Each row's are half of those of the row above."""
    sizes = np.float32(2) ** -np.arange(32, dtype=np.float32)[:, None]
    return (1 + msamp.normal(2, count, 32, 32)) * sizes


def find_steps(optimizer, gradients, **options):
    """Each step's change of a parameter that has wide gradients, as a head does; then in f32."""
    params = {"head": np.zeros((32, 32), np.float32)}
    function = msamp.make_step(lambda p, dy: jnp.sum(p["head"] * dy), optimizer)
    step = fp8opt.jit(function, **options)
    wide = params, optimizer.init(params)
    for run, trees in (step, step.pack(*wide, EYE)[:2]), (jax.jit(function), wide):
        path = [params["head"]]
        for gradient in gradients:
            trees = run(*trees, gradient)[:2]
            path.append(np.asarray(trees[0]["head"]))
        yield np.diff(path, axis=0)


NAMED = {"parameters": "params", "first_moments": "*/mu/*", "second_moments": "*/nu/*"}


@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        (optax.adam, {**msamp.LEVELS["O2"], "target": "cpu"}),
        (optax.adam, {**msamp.LEVELS["O3"], "target": "portable"}),
        (optax.adamax, {**msamp.LEVELS["O2"], "target": "portable", **NAMED}),
    ],
)
def test_tiny_gradients_take_no_long_steps(optimizer, options):
    narrow, wide = find_steps(optimizer(1.0, eps=1e-12), make_rows(), **options)
    # Bias correction magnifies the first moment's rounding in the first steps.
    assert np.abs(narrow[:10]).max() < 5 * np.abs(wide).max()
    assert np.abs(narrow[10:]).max() < 2 * np.abs(wide).max()
    assert (narrow.sum((0, 2)) < 0).all()


def test_a_tiny_first_moment_is_kept_on_average_where_its_second_moment_allows():
    """No single gradient of the lower rows brings the first moment to E4M3's least step."""
    gradients = np.full((200, 32, 32), 2.0**-15, np.float32)
    gradients[:, 0] = 1
    narrow, wide = find_steps(optax.adam(1.0, b2=0.9), gradients, msamp_level="O2")
    assert narrow[:, 1:].mean() == pytest.approx(wide[:, 1:].mean(), rel=0.05)


AVERAGES = {
    "optax": lambda old, new, b: optax.tree.update_moment(new, old, b, 1),
    "rate last": lambda old, new, b: old * b + new * (1 - b),
    "difference": lambda old, new, b: old + (1 - b) * (new - old),
}


@pytest.mark.parametrize(
    ("average", "b2", "dtype", "is_argument"),
    [
        ("optax", 0.999, "bfloat16", False),
        ("optax", 0.999, "bfloat16", True),
        ("optax", 0.9999, "float16", False),
        ("rate last", 0.99, "bfloat16", False),
        ("difference", 0.999, "bfloat16", False),
    ],
)
def test_narrow_moments_decay_at_the_rates_that_were_written(average, b2, dtype, is_argument):
    def adam(w, m, v, g, given):
        m = AVERAGES[average](m, g, 0.9)
        v = AVERAGES[average](v, g * g, given if is_argument else b2)
        return w - 0.01 * m / (jnp.sqrt(v) + 1e-4), m, v

    ones = jnp.ones((512, 512), dtype)
    step = fp8opt.jit(adam, msamp_level="O2", target="portable")
    _, *moments = step(*step.pack(ones, ones, ones, 0 * ones, b2))
    m, v = (np.asarray(x.arrays["values"], float).mean() * x.arrays["scale_inv"] for x in moments)
    assert 1 - m == pytest.approx(0.1, rel=0.005)
    assert 1 - v == pytest.approx(1 - b2, rel=0.1)


def adam_by_hand(w, m, v, x):
    loss, g = jax.value_and_grad(lambda w: (x @ w).sum())(w)
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    return w - 0.01 * m / (jnp.sqrt(v) + 1e-8), m, v, loss


@pytest.mark.parametrize(("version", "second"), [(2, "float16"), (3, "bfloat16")])
def test_a_tree_that_an_earlier_module_packed_goes_on(version, second):
    w, x = msamp.normal(0, 2, 16, 16)
    old, arguments = fp8opt.load(FORMATS / f"module_packing_v{version}.mlir"), (w, 0 * w, 0 * w, x)
    saved = old(*old.pack(*arguments))[:3]
    assert msamp.types(saved[2]) == [second]

    step = fp8opt.jit(adam_by_hand, msamp_level="O2", recipe="current")
    like = jax.eval_shape(step.pack, *arguments)[:3]
    restored = serialization.from_bytes(like, serialization.to_bytes(saved))
    expected = step(*step.pack(*old.unpack(*saved), x))
    msamp.assert_same_bits(step.unpack(*step(*restored, x)), step.unpack(*expected))
