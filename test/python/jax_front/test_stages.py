"""Compiling ahead of time, jax.eval_shape and jax.export."""

import warnings

import jax
import pytest

import fp8opt
import mlp
from mlp import DELAYED, assert_same_bits, make_batch, make_params


def make_steps(**options):
    train = fp8opt.jit(mlp.train, **DELAYED, **options)
    return train, fp8opt.jit(mlp.loss, state=train.state, **DELAYED)


@pytest.fixture(scope="module")
def expected():
    train, evaluate = make_steps(exclude=["up/*"])
    return evaluate(mlp.run(train, make_params(), [0, 1]), make_batch(5))


@pytest.mark.parametrize("order", ["e E t T", "e t T E", "t e T E"])
def test_steps_that_share_a_state_compile_in_any_order(order, expected):
    """A small letter lowers, and a capital compiles."""
    stages = dict(zip("te", make_steps(exclude=["up/*"]), strict=True))
    shapes = jax.eval_shape(lambda: (make_params(), make_batch()))
    with warnings.catch_warnings(action="error"):
        for letter in order.split():
            stage = stages[letter.lower()]
            stages[letter.lower()] = (
                stage.trace(*shapes).lower() if letter.islower() else stage.compile()
            )
        params = mlp.run(stages["t"], make_params(), [0, 1])
        assert_same_bits(stages["e"](params, make_batch(5)), expected)
    with pytest.raises(TypeError, match="Argument types differ"):
        stages["e"](params, make_batch(rows=8))


def test_a_compiled_step_follows_a_state_that_is_loaded_or_moved(expected, tmp_path):
    train, _ = make_steps(exclude=["up/*"])
    params = mlp.run(train, make_params(), [0, 1])
    train.state.save(tmp_path / "state")

    _, evaluate = make_steps()
    arguments = jax.device_put((params, make_batch(5)), jax.devices()[1])
    compiled = evaluate.lower(*arguments).compile()
    with pytest.warns(UserWarning, match="no calibration"):
        compiled(*arguments)
    evaluate.state.load(tmp_path / "state")
    assert_same_bits(compiled(*arguments), expected)
    evaluate(*jax.device_put(arguments, jax.devices()[2]))
    assert_same_bits(compiled(*arguments), expected)


def test_a_step_with_state_has_shapes_but_does_not_run_under_a_trace():
    step, arguments = fp8opt.jit(mlp.train, **DELAYED), (make_params(), make_batch())
    assert jax.eval_shape(step, *arguments) == jax.eval_shape(mlp.train, *arguments)
    assert step.state.scales() == {}

    def drop_results(params, x):
        step(params, x)

    for run in (jax.jit(drop_results), jax.checkpoint(step), jax.export.export(step)):
        with pytest.raises(fp8opt.Error, match=r"cannot keep its state .* step\.apply"):
            run(*arguments)


@pytest.mark.parametrize("wrap", [jax.jit, lambda step: step], ids=["in-jit", "itself"])
def test_a_step_with_no_state_is_exported(wrap):
    step, arguments = fp8opt.jit(mlp.train, target="portable"), (make_params(), make_batch())
    data = jax.export.export(wrap(step))(*arguments).serialize()
    assert_same_bits(jax.export.deserialize(data).call(*arguments), step(*arguments))


@pytest.mark.parametrize("target", ["portable", "cpu"])
def test_the_pure_form_is_exported_with_its_state(target):
    step = fp8opt.jit(mlp.train, **DELAYED | {"target": target})
    params = make_params()
    state = step.init(params, make_batch())
    allowed = [jax.export.DisabledSafetyCheck.custom_call("fp8_launch_cpu")] * (target == "cpu")
    export = jax.export.export(jax.jit(step.apply), disabled_checks=allowed)
    loaded = jax.export.deserialize(export(state, params, make_batch()).serialize())
    for seed in range(2):
        (params, _), state = loaded.call(state, params, make_batch(seed))
    assert_same_bits(params, mlp.run(step, make_params(), range(2)))
    assert state.scales() == step.state.scales()


def test_a_symbolic_size_is_refused_with_the_way_to_compile_it():
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 32"), "float32")
    with pytest.raises(fp8opt.Error, match=r"no symbolic sizes; .* fp8-opt tool"):
        jax.export.export(fp8opt.jit(mlp.forward))(make_params(), x)
