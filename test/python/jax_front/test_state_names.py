"""State follows names: through other checkpoints, into evaluation, and between threads."""

import copy
import ctypes
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import serialization

import fp8opt
import mlp
from fp8opt import _host_state, _state
from mlp import DELAYED, assert_same_bits, make_batch

pytestmark = pytest.mark.filterwarnings("error:fp8opt")

SAMPLE = Path(__file__).parents[2] / "data/formats/state_wide_v2.safetensors"
X = make_batch()


def make_weights(**deviations):
    random = np.random.default_rng(0)
    return {name: jnp.float32(random.normal(0, std, (32, 32))) for name, std in deviations.items()}


def make_gated(order):
    def loss(weights, x):
        products = {name: x @ weights[name] for name in order}
        return jnp.mean(jax.nn.silu(products[min(order)]) * products[max(order)])

    step = fp8opt.jit(jax.grad(loss), recipe="delayed")
    return step, make_weights(**dict(zip(sorted(order), (0.2, 0.02), strict=True)))


def through_orbax(state, like, folder):
    orbax = pytest.importorskip("orbax.checkpoint")
    with orbax.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder / "0", {"fp8": state})
        checkpointer.wait_until_finished()
        return checkpointer.restore(folder / "0", like and {"fp8": like})["fp8"]


def through_flax(state, like, folder):
    return serialization.from_bytes({"fp8": like}, serialization.to_bytes({"fp8": state}))["fp8"]


@pytest.fixture(scope="module")
def gated():
    step, weights = make_gated("ab")
    step(weights, X)
    return step, weights


@pytest.mark.parametrize("carry", [through_orbax, through_flax])
def test_a_checkpoint_gives_each_site_its_own_scales(gated, carry, tmp_path):
    old, weights = gated
    new, _ = make_gated("ba")
    state = carry(old.state, new.init(weights, X), tmp_path)
    assert state.scales() == old.state.scales()
    assert_same_bits(new.apply(state, weights, X)[0], old.apply(old.state, weights, X)[0])


@pytest.mark.parametrize(
    ("carry", "error", "message"),
    [(through_orbax, ValueError, "do not match"), (through_flax, fp8opt.Error, "lacks: 'c'")],
)
def test_a_checkpoint_of_other_sites_is_refused(gated, carry, error, message, tmp_path):
    other, weights = make_gated("ac")
    with pytest.raises(error, match=message):
        carry(gated[0].state, other.init(weights, X), tmp_path)


def test_a_checkpoint_by_position_is_migrated(gated, tmp_path):
    """Release 0.1.0 gave Orbax the arrays in the order of the graph, with no names."""
    old, weights = gated
    arrays = _state.gather(old.state, old._latest.module.layout)
    saved = through_orbax({str(index): array for index, array in enumerate(arrays)}, None, tmp_path)
    new, _ = make_gated("ab")
    like = new.init(weights, X)
    for form in saved, list(arrays):
        assert_same_bits(new.migrate_state(form), old.state)
    assert jax.tree.structure(new.migrate_state(saved)) == jax.tree.structure(like)
    with pytest.raises(fp8opt.Error, match="not this step's state"):
        new.migrate_state(arrays[:-1])


def test_a_file_in_another_order_has_the_leaves_of_init(gated, tmp_path):
    """The runtime writes its slots in the order of the graph."""
    step, path = gated[0], tmp_path / "state.safetensors"
    layout = step._latest.module.layout
    _host_state.write_file(path, layout, _state.gather(step.state, layout))
    assert [slot.name for slot in layout.slots] != list(step.state.scales())
    state = fp8opt.State()
    state.load(path)
    assert_same_bits(state, step.state)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_state_can_be_copied(gated, duplicate):
    assert duplicate(gated[0].state).scales() == gated[0].state.scales()


def forward(params, x):
    def layer(x, w):
        return jnp.tanh(x @ w), None

    return jax.lax.scan(layer, x, params["stack"])[0] @ params["w"] @ params["last,*"]


def make_model():
    weights = make_weights(**{"w": 0.2, "last,*": 0.002})
    return {**weights, "stack": jnp.stack([weights["w"], weights["w"].T])}


KEPT = {"exclude": ["last*", "stack[1]"], **DELAYED}


def train_model(**options):
    # Its sites have a prefix that those of `forward` lack.
    step = fp8opt.jit(jax.grad(lambda p, x: forward(p["model"], x).sum()), **options)
    step({"model": make_model()}, X)
    return step


@pytest.fixture(scope="module")
def trained():
    return train_model(**{**KEPT, "exclude": ["*last*", "*stack[1]"]})


def test_evaluation_keeps_wide_what_training_did(trained):
    params = make_model()
    evaluate = fp8opt.jit(forward, state=trained.state, target="portable")
    expected = fp8opt.jit(forward, **KEPT).apply(trained.state, params, X)[0]
    assert_same_bits(evaluate(params, X), expected)
    assert evaluate.report["wide"] == ["stack[1]", "last,*"]
    assert mlp.distance(expected, forward(params, X)) < 0.1

    assert_same_bits(fp8opt.jit(forward, **DELAYED).apply(trained.state, params, X)[0], expected)
    serve = fp8opt.freeze(forward, params, state=trained.state, target="portable")
    assert mlp.distance(serve(X), expected) < 1e-6


def test_a_file_keeps_the_choice_of_layers(trained, tmp_path):
    trained.state.save(tmp_path / "state.safetensors")
    for path in (tmp_path / "state.safetensors", SAMPLE):
        evaluate = fp8opt.jit(forward, **DELAYED)
        evaluate.state.load(path)
        evaluate.init(make_model(), X)
        assert evaluate.report["wide"] == ["stack[1]", "last,*"]


def test_include_or_later_training_overrides_the_choice(trained):
    evaluate = fp8opt.jit(forward, state=trained.state, include=["*"], **DELAYED)
    evaluate.init(make_model(), X)
    assert "wide" not in evaluate.report

    state = train_model(state=copy.deepcopy(trained.state), **DELAYED).state
    evaluate = fp8opt.jit(forward, state=state, **DELAYED)
    evaluate.init(make_model(), X)
    assert "wide" not in evaluate.report


def test_threads_lose_no_update(tmp_path):
    step, weights = make_gated("ab")
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: step(weights, X), range(200)))
    finally:
        sys.setswitchinterval(interval)
    step.state.save(tmp_path / "state.safetensors")
    assert safetensors.numpy.load_file(tmp_path / "state.safetensors")["a/input/steps"] == 200


@pytest.mark.parametrize("gains", [(0.05, 1.0), (1.0, 0.05)])
def test_one_use_in_evaluation_fits_every_use_in_training(gains, tmp_path):
    def encode(weights, x):
        return jax.nn.relu(x @ weights["up"]) @ weights["down"]

    def loss(weights, a, b):
        return jnp.mean((encode(weights, a) - encode(weights, b)) ** 2)

    weights = make_weights(up=0.2, down=0.2)
    step = fp8opt.jit(jax.grad(loss), recipe="delayed")
    step(weights, gains[0] * X, gains[1] * X)
    evaluate = fp8opt.jit(encode, recipe="delayed", state=step.state)
    for x in 0.05 * X, X:
        wide = encode(weights, x)
        assert jnp.linalg.norm(evaluate(weights, x) - wide) < 0.1 * jnp.linalg.norm(wide)

    # The C runtime, which fp8-run uses, comes to the same scales.
    step.state.save(tmp_path / "state")
    layout = evaluate.init(weights, X)._layout
    host = _host_state.HostState.create(layout.text)
    _host_state.call("fp8StateLoad", host, _host_state.encode_path(tmp_path / "state"))
    scales = np.zeros(len(layout.slots), np.float32)
    ctypes.memmove(scales.ctypes.data, host.address(0), scales.nbytes)
    trained = step.state.scales()
    assert trained["up/input"] != trained["up#2/input"]
    (row,) = (slot.row for slot in layout.slots if slot.name == "up/input")
    assert scales[row] == min(trained["up/input"], trained["up#2/input"])
    assert_same_bits(scales, _state.gather(step.state, layout)[0])
