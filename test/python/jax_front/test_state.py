"""Scaling state between calls, between graphs and in files."""

import json
import pickle
import zlib

import jax
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import fp8opt
import mlp
from mlp import DELAYED, assert_same_bits, distance, make_batch, make_params

pytestmark = pytest.mark.filterwarnings("error:fp8opt")

RESUME = """
import pickle, sys, fp8opt, mlp
folder, target = sys.argv[1:]
step = fp8opt.jit(mlp.train, donate_argnums=0, interval=2, **{**mlp.DELAYED, "target": target})
step.state.load(f"{folder}/5.safetensors")
params = mlp.run(step, pickle.load(open(f"{folder}/5.pickle", "rb")), range(5, 10))
step.state.save(f"{folder}/resumed.safetensors")
pickle.dump(params, open(f"{folder}/resumed.pickle", "wb"))
"""


@pytest.fixture(scope="module")
def trained():
    step = fp8opt.jit(mlp.train, **DELAYED)
    return step, mlp.run(step, make_params(), range(3))


@pytest.fixture
def path(trained, tmp_path):
    trained[0].state.save(tmp_path / "state.safetensors")
    return tmp_path / "state.safetensors"


def read(state, folder):
    state.save(folder / "read.safetensors")
    return safetensors.numpy.load_file(folder / "read.safetensors")


@pytest.mark.parametrize("target", ["portable", "cpu"])
def test_ten_steps_equal_five_a_save_a_new_process_and_five_more(target, tmp_path):
    step = fp8opt.jit(mlp.train, interval=2, **{**DELAYED, "target": target})
    middle = mlp.run(step, make_params(), range(5))
    step.state.save(tmp_path / "5.safetensors")
    (tmp_path / "5.pickle").write_bytes(pickle.dumps(middle))
    expected = mlp.run(step, middle, range(5, 10))
    step.state.save(tmp_path / "10.safetensors")

    mlp.run_python(RESUME, tmp_path, target)
    assert_same_bits(pickle.loads((tmp_path / "resumed.pickle").read_bytes()), expected)
    resumed = (tmp_path / "resumed.safetensors").read_bytes()
    assert resumed == (tmp_path / "10.safetensors").read_bytes()

    # The state matters, and loading also rewinds a step that has run.
    assert distance(mlp.run(step, middle, range(5, 10)), expected) > 0
    step.state.load(tmp_path / "5.safetensors")
    assert_same_bits(mlp.run(step, middle, range(5, 10)), expected)


def test_the_file_is_safetensors_keyed_by_site(path):
    tensors = safetensors.numpy.load_file(path)
    amaxes = [abs(make_batch(seed)).max() for seed in range(3)]
    assert tensors["down/w/input/scale"] == np.float32(448) / max(amaxes)
    assert tensors["down/w/input/amax_history"].tolist() == [0, *amaxes]
    assert tensors["down/w/input/steps"] == 3

    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    content = metadata["fp8.state_layout"].encode()
    for slot in json.loads(content)["groups"][0]["slots"]:
        for part in ("scale", "amax_history", "steps"):
            content += tensors[f"{slot['site']}/{slot['tensor']}/{part}"].tobytes()
    assert metadata["fp8.crc32"] == str(zlib.crc32(content))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:100], "truncated within its header"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum"),
        (lambda data: b"not a file of this kind", "does not start as a safetensors file"),
        (lambda data: safetensors.numpy.save({"w": np.ones(1)}), "not a state file"),
        (lambda data: data.replace(b'"fp8.version":"1"', b'"fp8.version":"2"'), "version 2"),
    ],
)
def test_a_damaged_file_is_named_and_changes_nothing(trained, path, damage, message):
    state = trained[0].state
    before = jax.tree.map(np.array, state)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(fp8opt.Error, match=f"state.safetensors.*{message}"):
        state.load(path)
    assert_same_bits(state, before)


@pytest.mark.parametrize(
    ("options", "names", "message"),
    [
        ({**DELAYED, "amax_history_len": 8}, ("down", "up"), "8 in the graph, but 4"),
        ({**DELAYED, "format": "e4m3"}, ("down", "up"), "e4m3 in the graph, but e5m2"),
        ({"target": "portable"}, ("down", "up"), "keeps no state"),
        (DELAYED, ("down", "mid", "up"), "the state lacks: 'mid/w'"),
        (DELAYED, ("down",), "the graph lacks: 'up/w'"),
    ],
)
def test_a_mismatched_file_is_named_before_or_after_the_first_call(path, options, names, message):
    message = f"state.safetensors' does not match.*{message}"
    params = make_params(names)
    early = fp8opt.jit(mlp.train, donate_argnums=0, **options)
    early.state.load(path)
    for _ in range(2):
        with pytest.raises(fp8opt.Error, match=message):
            early(params, make_batch())
    assert not params["down"]["w"].is_deleted()

    late = fp8opt.jit(mlp.train, **options)
    late.lower(params, make_batch())
    with pytest.raises(fp8opt.Error, match=message):
        late.state.load(path)
    assert not any(late.state.scales().values())


def test_a_file_of_another_graph_loads_when_not_strict(path, tmp_path):
    step = fp8opt.jit(mlp.train, **DELAYED)
    step.state.load(path, strict=False)
    step(make_params(("down", "mid")), make_batch())
    tensors = read(step.state, tmp_path)
    assert [tensors[f"{name}/w/input/steps"] for name in ("down", "mid", "up")] == [4, 1, 3]


def test_new_shapes_and_new_sites_keep_every_slot_and_resume(tmp_path):
    step = fp8opt.jit(mlp.train, **DELAYED)
    step(make_params(), make_batch())
    step(make_params(), make_batch(rows=24))
    up = {name: value for name, value in read(step.state, tmp_path).items() if "up/" in name}
    step(make_params(("down", "mid")), make_batch())
    tensors = read(step.state, tmp_path)
    assert [tensors[f"{name}/w/input/steps"] for name in ("down", "mid", "up")] == [3, 1, 2]
    assert_same_bits({name: tensors[name] for name in up}, up)

    resumed = fp8opt.jit(mlp.train, **DELAYED)
    resumed.state.load(tmp_path / "read.safetensors")
    assert_same_bits(resumed(make_params(), make_batch()), step(make_params(), make_batch()))
    assert_same_bits(resumed.state, step.state)


def test_evaluation_reads_the_live_scales_and_changes_none():
    step = fp8opt.jit(mlp.train, **DELAYED)
    # Its paths have a prefix, and its history length is the default.
    evaluate = fp8opt.jit(
        lambda model, x: mlp.loss(model["params"], x),
        recipe="delayed",
        target="portable",
        state=step.state,
    )
    params, x = make_params(), make_batch()
    with pytest.warns(UserWarning, match="no calibration for .*'params/up/w/input'") as caught:
        evaluate({"params": params}, x)
    assert caught[0].filename == __file__
    values = []
    for seed in range(3):
        step(params, make_batch(seed))
        before = jax.tree.map(np.array, step.state)
        values.append(float(evaluate({"params": params}, x)))
        assert_same_bits(step.state, before)
        assert values[-1] == pytest.approx(float(step.apply(step.state, params, x)[0][1]))
    assert len(set(values)) == 3


def test_a_train_state_file_serves_an_evaluation_graph(trained, path):
    step, params = trained
    evaluate = fp8opt.jit(mlp.forward, **DELAYED)
    evaluate.state.load(path)
    # With no recipe named, a state that has scales asks for delayed scaling.
    shared = fp8opt.jit(mlp.forward, state=step.state, target="portable")
    assert_same_bits(evaluate(params, make_batch()), shared(params, make_batch()))
    with pytest.warns(UserWarning, match="state that was passed is not used"):
        fp8opt.jit(mlp.forward, state=step.state, recipe="current").init(params, make_batch())


def test_calibration_is_exact_and_its_state_starts_training(tmp_path):
    params, x = make_params(), make_batch()
    calibrate = fp8opt.jit(mlp.forward, calibrate=True, **DELAYED)
    assert distance(calibrate(params, x), mlp.forward(params, x)) < 1e-6
    assert calibrate.state.scales()["down/w/input"] == np.float32(448) / abs(x).max()
    assert "up/w/grad" not in calibrate.state.scales()

    read(calibrate.state, tmp_path)
    step = fp8opt.jit(mlp.train, **DELAYED)
    step.state.load(tmp_path / "read.safetensors")
    step(params, x)
    tensors = read(step.state, tmp_path)
    assert (tensors["up/w/input/steps"], tensors["up/w/grad/steps"]) == (2, 1)


def test_the_pure_state_is_checked_against_its_graph(trained, path):
    step, params = trained
    state = step.init(params, make_batch())
    assert not any(state.scales().values())
    state.load(path)
    assert_same_bits(pickle.loads(pickle.dumps(state)), step.state)
    with pytest.raises(fp8opt.Error, match="the state lacks: 'other/w'"):
        step.apply(state, make_params(["other"]), make_batch())
    with pytest.raises(TypeError, match="state from init"):
        step.apply(params, make_batch())
