"""fp8opt.jit on two devices."""

import jax
import jax.numpy as jnp
import pytest
from jax import NamedSharding, P
from jax.sharding import AxisType

import fp8opt
import mlp
from mlp import DELAYED, distance, make_batch, make_params

ON_KERNELS = {**DELAYED, "target": "cpu"}


@pytest.fixture(scope="module")
def mesh():
    return jax.make_mesh((2,), ("data",), axis_types=(AxisType.Auto,))


@pytest.fixture(scope="module")
def expected():
    step = fp8opt.jit(mlp.train, **DELAYED)
    return mlp.run(step, make_params(), [0, 1]), step.state.scales()


def assert_trains_as_on_one_device(step, expected, place=lambda x: x):
    params = make_params()
    for seed in (0, 1):
        params, _ = step(params, place(make_batch(seed)))
    assert distance(params, expected[0]) < 1e-4
    assert step.state.scales() == pytest.approx(expected[1], rel=1e-3)
    assert len(params["up"]["w"].devices()) == 2
    return params


def test_sharded_arguments_get_kernels_and_the_state_follows_its_users(mesh, expected):
    def place(x):
        return jax.device_put(x, NamedSharding(mesh, P("data")))

    step = fp8opt.jit(mlp.train, **ON_KERNELS)
    params = assert_trains_as_on_one_device(step, expected, place)
    assert "fp8_launch" in step.lower(params, place(make_batch())).as_text()

    alone = jax.device_put((params, make_batch()), jax.devices()[1])
    assert fp8opt.jit(mlp.loss, state=step.state, **DELAYED)(*alone).devices() == {jax.devices()[1]}
    assert len(step(params, place(make_batch()))[1].devices()) == 2


def test_in_and_out_shardings(mesh, expected):
    whole, split = NamedSharding(mesh, P()), NamedSharding(mesh, P("data"))
    step = fp8opt.jit(mlp.train, in_shardings=split, out_shardings=(split, whole), **DELAYED)
    assert assert_trains_as_on_one_device(step, expected)["up"]["w"].sharding == split


def test_a_constraint_inside_chooses_the_devices(mesh, expected):
    def train(params, x):
        return mlp.train(
            params, jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P("data")))
        )

    assert_trains_as_on_one_device(fp8opt.jit(train, **DELAYED), expected)


def test_an_explicit_mesh(expected):
    with jax.set_mesh(jax.make_mesh((2,), ("data",), axis_types=(AxisType.Explicit,))):
        step = fp8opt.jit(mlp.train, **DELAYED)
        assert_trains_as_on_one_device(step, expected, lambda x: jax.device_put(x, P("data")))


def test_devices_that_only_an_outer_jit_names_get_no_kernel(mesh):
    step = fp8opt.jit(mlp.forward, target="cpu")
    shardings = NamedSharding(mesh, P()), NamedSharding(mesh, P("data"))
    outer = jax.jit(lambda *args: step(*args), in_shardings=shardings)
    arguments = make_params(), make_batch()
    assert "fp8_launch" not in outer.lower(*arguments).as_text()
    assert distance(outer(*arguments), step(*arguments)) < 1e-3


def test_a_step_inside_shard_map_keeps_its_kernels(mesh):
    step = fp8opt.jit(mlp.forward, target="cpu")
    outer = jax.jit(jax.shard_map(step, mesh=mesh, in_specs=(P(), P("data")), out_specs=P("data")))
    params, x = make_params(), make_batch()
    assert "fp8_launch_cpu" in outer.lower(params, x).as_text()
    halves = jnp.concatenate([step(params, half) for half in jnp.split(x, 2)])
    assert distance(outer(params, x), halves) < 1e-6


def test_packed_weights_with_in_shardings(mesh):
    split = NamedSharding(mesh, P("data"))
    step = fp8opt.jit(mlp.forward, in_shardings=split, reuse_weights=True)
    arguments = make_params(), make_batch()
    result = step(*step.pack(*arguments))
    assert len(result.devices()) == 2
    assert distance(result, fp8opt.jit(mlp.forward, target="portable")(*arguments)) < 1e-3
