"""fp8opt.jit takes the place of jax.jit."""

import collections
import cProfile
import functools
import pstats

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fp8opt
import mlp
from mlp import DELAYED, assert_same_bits, distance, make_batch, make_params


def test_importing_the_package_does_not_import_jax():
    assert mlp.run_python("import sys, fp8opt; print('jax' in sys.modules)") == "False\n"


def test_runs_in_fp8_on_the_cpu_kernels_by_default():
    params, x = make_params(), make_batch()
    step = fp8opt.jit(jax.grad(mlp.loss))
    assert 1e-3 < distance(step(params, x), jax.grad(mlp.loss)(params, x)) < 0.2
    assert {("up/w", "fprop"), ("up/w", "dgrad"), ("up/w", "wgrad")} < mlp.converted(step)
    assert "fp8_launch_cpu" in step.lower(params, x).as_text()


def test_takes_pytrees_keywords_static_and_unused_arguments():
    Result = collections.namedtuple("Result", "y noise weak nothing")

    def function(params, mode, unused, x, key, *, gain, label="a"):
        y = mlp.forward(params, x) * gain * {"half": 0.5, "whole": 1.0}[mode] * len(label)
        return Result(y, jax.random.split(key), gain * 2, None)

    options = {"static_argnames": ("mode", "label")}
    step = fp8opt.jit(**options, **DELAYED, calibrate=True)(function)
    params, x, key = make_params(), make_batch(), jax.random.key(0)
    for args, kwargs in [
        ((params, "half", np.ones(3), x, key), {"gain": 3.0}),
        ((params,), {"x": x, "mode": "whole", "key": key, "unused": (), "gain": 2, "label": "ab"}),
    ]:
        actual, expected = step(*args, **kwargs), jax.jit(function, **options)(*args, **kwargs)
        assert jax.tree.map(jax.typeof, actual) == jax.tree.map(jax.typeof, expected)
        np.testing.assert_allclose(actual.y, expected.y, atol=1e-5)
        assert (actual.noise == expected.noise).all()
    assert step.__name__ == "function"


def test_decorates_a_method():
    class Model:
        @functools.partial(fp8opt.jit, static_argnums=0, target="portable")
        def forward(self, params, x):
            return mlp.forward(params, x)

    arguments = make_params(), make_batch()
    assert_same_bits(
        Model().forward(*arguments), fp8opt.jit(mlp.forward, target="portable")(*arguments)
    )


@pytest.mark.parametrize("donation", [{"donate_argnums": 0}, {"donate_argnames": "params"}])
def test_donates_the_arguments_that_it_is_told_to(donation):
    step = fp8opt.jit(mlp.train, **donation, **DELAYED)
    params, x = make_params(), make_batch()
    address = params["up"]["w"].unsafe_buffer_pointer()
    new, _ = step(params, x)
    assert params["up"]["w"].is_deleted() and not x.is_deleted()
    assert new["up"]["w"].unsafe_buffer_pointer() == address


def test_compiles_once_and_never_waits_for_the_device(caplog):
    device = jax.devices()[1]
    params, x = jax.device_put((make_params(), make_batch()), device)
    step = fp8opt.jit(mlp.train, **DELAYED)
    params, _ = step(params, x)
    with jax.log_compiles(), jax.transfer_guard("disallow_explicit"):
        for _ in range(3):
            params, _ = step(params, x)
    assert not caplog.records
    assert all(array.devices() == {device} for array in jax.tree.leaves((params, step.state)))


@pytest.mark.parametrize("options", [DELAYED, {"target": "portable"}])
def test_a_repeated_call_stays_in_the_native_dispatch_of_jax(options):
    step, params = fp8opt.jit(mlp.train, **options), make_params()
    for x in (make_batch(), make_batch(rows=24)):
        step(params, x)
        profile = cProfile.Profile()
        profile.runcall(step, params, x)
        assert pstats.Stats(profile).total_calls < 30


def test_lower_and_compile_keep_the_state_too():
    called, ahead = fp8opt.jit(mlp.train, **DELAYED), fp8opt.jit(mlp.train, **DELAYED)
    shapes = jax.eval_shape(lambda: (make_params(), make_batch()))
    compiled = ahead.lower(*shapes).compile()
    assert compiled.memory_analysis().argument_size_in_bytes > 0
    assert ahead.eval_shape(*shapes) == jax.eval_shape(mlp.train, *shapes)
    assert_same_bits(
        mlp.run(compiled, make_params(), [0, 1]), mlp.run(called, make_params(), [0, 1])
    )
    assert_same_bits(ahead.state, called.state)


def test_the_pure_form_matches_under_jit_and_scan():
    step = fp8opt.jit(mlp.train, **DELAYED)
    params, batches = make_params(), jnp.stack([make_batch(seed) for seed in range(3)])

    @jax.jit
    def epoch(params, batches):
        def body(carry, x):
            (params, _), state = step.apply(carry[1], carry[0], x)
            return (params, state), None

        return jax.lax.scan(body, (params, step.init(params, batches[0])), batches)[0]

    scanned, state = epoch(params, batches)
    assert step.state.scales() == {}
    assert distance(scanned, mlp.run(step, params, range(3))) < 1e-6
    assert state.scales() == pytest.approx(step.state.scales(), rel=1e-5)


def test_under_a_trace_only_a_stateless_step_can_be_called():
    params, x = make_params(), make_batch()
    stateless = fp8opt.jit(mlp.loss, target="portable")
    assert jax.jit(stateless)(params, x) == stateless(params, x)
    with pytest.raises(fp8opt.Error, match=r"move jax\.grad and jax\.vmap inside"):
        jax.grad(stateless)(params, x)
    with pytest.raises(fp8opt.Error, match=r"move jax\.grad and jax\.vmap inside"):
        jax.vmap(stateless, (None, 0))(params, x[None])

    step = fp8opt.jit(mlp.train, **DELAYED)
    step(params, x)
    before = step.state.scales()
    for outer in (lambda: jax.jit(step)(params, x), jax.jit(lambda: step(params, x))):
        with pytest.raises(fp8opt.Error, match=r"step\.apply"):
            outer()
    assert step.state.scales() == before


def test_a_value_of_an_outer_trace_must_be_an_argument():
    def outer(x):
        return fp8opt.jit(lambda params: mlp.forward(params, x))(make_params())

    with pytest.raises(fp8opt.Error, match="closes over"):
        jax.jit(outer)(make_batch())


def test_runs_with_jit_disabled():
    step = fp8opt.jit(mlp.train, **DELAYED)
    with jax.disable_jit():
        actual = mlp.run(step, make_params(), [0, 1])
    assert_same_bits(actual, mlp.run(fp8opt.jit(mlp.train, **DELAYED), make_params(), [0, 1]))


def test_host_callbacks_run_beside_those_of_an_outer_function():
    seen = {}

    def function(params, x):
        jax.debug.callback(lambda value: seen.update(inner=float(value)), x[0, 0])
        return mlp.forward(params, jax.pure_callback(np.abs, x, x))

    step = fp8opt.jit(function, target="portable")

    @jax.jit
    def outer(params, x):
        jax.debug.callback(lambda value: seen.update(outer=float(value)), x[0, 1])
        return step(params, x)

    params, x = make_params(), make_batch()
    assert distance(outer(params, x), mlp.forward(params, abs(x))) < 0.1
    jax.effects_barrier()
    assert seen == {"inner": x[0, 0], "outer": x[0, 1]}


def test_an_ordered_callback_and_a_ref_are_refused():
    def function(x):
        jax.debug.print("{}", x, ordered=True)

    with pytest.raises(fp8opt.Error, match="ordered=False"):
        fp8opt.jit(function)(1.0)
    ref = jax.new_ref(jnp.zeros(2))
    with pytest.raises(fp8opt.Error, match=r"jax\.Ref"):
        fp8opt.jit(lambda ref: jax.ref.set(ref, ..., jnp.ones(2)))(ref)
    with pytest.raises(fp8opt.Error, match=r"jax\.Ref"):
        fp8opt.jit(lambda: ref[...])()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipie": "delayed"}, "did you mean 'recipe'"),
        ({"recipe": "delayed margin=1"}, "but got 'delayed margin=1'"),
        ({"recipe": 'a" margin="1'}, "but got 'a\" margin=\"1'"),
        ({"margin=1 recipe": "delayed"}, "unknown option 'margin=1 recipe'"),
        ({"config": "absent.yaml"}, "absent.yaml"),
        ({"target": "dialect"}, "JAX cannot run"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_donated(options, message):
    params = make_params()
    with pytest.raises(fp8opt.Error, match=message):
        fp8opt.jit(mlp.train, donate_argnums=0, **options)(params, make_batch())
    assert not params["up"]["w"].is_deleted()


def test_lists_and_paths_reach_the_compiler_as_they_are(tmp_path):
    path = tmp_path / "a b \"c\" 'd' {e} $(f),.json"
    step = fp8opt.jit(mlp.train, keep_gemms=["dgrad", "wgrad"], report=path, target="portable")
    step.init(make_params(), make_batch())
    assert mlp.converted(step) == {("down/w", "fprop"), ("up/w", "fprop")}
    assert path.is_file()


def test_there_is_no_report_before_the_first_call():
    with pytest.raises(fp8opt.Error, match="call the step first"):
        _ = fp8opt.jit(mlp.train).report
