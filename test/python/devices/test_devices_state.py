"""Delayed scaling on several devices: who shares a scale, what that sends, and checkpoints."""

import functools
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType

import fp8opt
import meshes
import mlp
from meshes import Sent, put, slow
from mlp import DELAYED, make_params

OWN = {**DELAYED, "reduce_amax": False}
SLOTS = 6


def make_batch(seed=0):
    """Four quarters of unlike sizes, so that each rank would choose other scales."""
    return mlp.make_batch(seed, rows=32) * jnp.repeat(jnp.array([1.0, 0.1, 3.0, 0.5]), 8)[:, None]


def total(params, x):
    """A sum, so that a row's gradient does not depend on how the batch is divided."""
    return 30 * jnp.sum(mlp.forward(params, x) ** 2)


def data_parallel(mesh, axes="data", differentiate="inside"):
    def loss(params, x):
        return jax.lax.psum(total(params, x), axes)

    shard = jax.shard_map(mesh=mesh, in_specs=(P(), P(axes)), out_specs=P())
    return shard(jax.grad(loss)) if differentiate == "inside" else jax.grad(shard(loss))


def run(step, place=lambda x: x, seeds=(0, 1)):
    if not step.state.scales():
        mlp.start_at_one(step, make_params(), place(make_batch()))
    return [step(make_params(), place(make_batch(seed))) for seed in seeds][-1]


@functools.cache
def scales_alone(start=0, stop=32):
    """Those of one device that sees these rows."""
    step = fp8opt.jit(jax.grad(total), **DELAYED)
    run(step, lambda x: x[start:stop])
    return step.state.scales()


def scales_of_ranks(ranks):
    rows = 32 // ranks
    return {
        "{0}@{rank}/{2}".format(*name.rpartition("/"), rank=rank): scale
        for rank in range(ranks)
        for name, scale in scales_alone(rank * rows, (rank + 1) * rows).items()
    }


def amax_entries(step):
    return [c for c in step.report["communication"]["collectives"] if c["tensor"] == "amax"]


@pytest.mark.parametrize(
    ("differentiate", "target"), [("outside", "cpu"), slow("inside", "portable")]
)
def test_amax_takes_one_collective(differentiate, target):
    function = data_parallel(meshes.make(data=2, more=2), ("data", "more"), differentiate)
    step = fp8opt.jit(function, **{**DELAYED, "target": target})
    run(step)
    assert step.state.scales() == pytest.approx(scales_alone(), rel=1e-4)
    added = meshes.list_added(step, function, make_params(), make_batch())
    assert added == [Sent("all-reduce", "s32", SLOTS, in_entry=True)]
    (entry,) = amax_entries(step)
    assert (entry["axes"], entry["runs"], entry["bytes_after"]) == (["data", "more"], 1, 36)


def test_in_a_first_step_each_device_scales_its_own_data():
    function = data_parallel(meshes.make(data=4))
    arguments = make_params(), make_batch() * 1e-6
    assert mlp.distance(fp8opt.jit(function, **DELAYED)(*arguments), function(*arguments)) < 0.15


def test_amax_is_reduced_after_the_loop_and_the_branch_around_a_shard_map():
    gradient = data_parallel(meshes.make(data=2))

    def accumulate(params, batches, wanted):
        zeros = jax.tree.map(jnp.zeros_like, params)

        def add(sums, inputs):
            grads = jax.lax.cond(inputs[1], gradient, lambda *_: zeros, params, inputs[0])
            return jax.tree.map(jnp.add, sums, grads), None

        return jax.lax.scan(add, zeros, (batches, wanted))[0]

    step, x = fp8opt.jit(accumulate, **DELAYED), make_batch()
    arguments = make_params(), jnp.stack([x, 9 * x, x / 2]), jnp.array([True, False, True])
    step(*arguments)
    assert step.state.scales()["down/w/input"] == pytest.approx(448 / float(abs(x).max()))
    added = meshes.list_added(step, accumulate, *arguments)
    assert added == [Sent("all-reduce", "s32", SLOTS, in_entry=True)]


def test_ranks_that_take_different_branches_still_meet():
    def local(params, x):
        params = jax.lax.pcast(params, "data", to="varying")
        zeros = jax.tree.map(jnp.zeros_like, params)
        is_first = jax.lax.axis_index("data") == 0
        grads = jax.lax.cond(is_first, jax.grad(total), lambda *_: zeros, params, x)
        return jax.lax.psum(grads, "data")

    mesh = meshes.make(data=2)
    function = jax.shard_map(local, mesh=mesh, in_specs=(P(), P("data")), out_specs=P())
    step = fp8opt.jit(function, **DELAYED)
    run(step)
    assert step.state.scales() == pytest.approx(scales_alone(0, 16), rel=1e-4)


def test_scopes_with_other_histories_share_the_collective():
    def loss(params, x):
        with fp8opt.autocast(amax_history_len=2):
            x = jnp.tanh(x @ params["down"]["w"])
        return jax.lax.psum(jnp.sum(x @ params["up"]["w"]), "data")

    mesh = meshes.make(data=2)
    function = jax.shard_map(jax.grad(loss), mesh=mesh, in_specs=(P(), P("data")), out_specs=P())
    sent = meshes.list_sent(fp8opt.jit(function, **DELAYED), make_params(), make_batch())
    assert [each.size for each in sent if each.dtype == "s32"] == [SLOTS]


@pytest.mark.parametrize("axis_type", [AxisType.Explicit, slow(AxisType.Auto)])
def test_without_reduction_each_rank_has_its_own_state(axis_type):
    mesh = meshes.make(axis_type, data=2)
    function = data_parallel(mesh, differentiate="outside")
    forward = jax.shard_map(mlp.forward, mesh=mesh, in_specs=(P(), P("data")), out_specs=P("data"))
    with jax.set_mesh(mesh):
        step = fp8opt.jit(function, **OWN)
        run(step, lambda x: put(x, mesh, "data"))
        arguments = make_params(), put(make_batch(), mesh, "data")
        assert meshes.list_added(step, function, *arguments) == []
        evaluate = fp8opt.jit(forward, state=step.state, **OWN)
        assert meshes.list_sent(evaluate, *arguments) == []
        evaluated = np.asarray(evaluate(*arguments))
    assert step.state.scales() == pytest.approx(scales_of_ranks(2), rel=1e-4)

    alone = fp8opt.jit(jax.grad(total), **DELAYED)
    run(alone, lambda x: x[16:])
    expected = fp8opt.jit(mlp.forward, state=alone.state, **DELAYED)
    assert mlp.distance(evaluated[16:], expected(make_params(), make_batch()[16:])) < 1e-6


def test_amax_axes_name_the_group():
    function = data_parallel(meshes.make(outer=2, inner=2), ("outer", "inner"))
    step = fp8opt.jit(function, amax_axes="inner", **DELAYED)
    run(step)
    assert step.state.scales() == pytest.approx(scales_of_ranks(2), rel=1e-4)
    assert [(entry["axes"], entry["ranks"]) for entry in amax_entries(step)] == [(["inner"], 2)]
    assert len(meshes.list_added(step, function, make_params(), make_batch())) == 1


@pytest.mark.parametrize("options", [OWN, slow(DELAYED)])
def test_nested_shard_maps(options):
    def shard(axis, **mesh):
        return jax.shard_map(in_specs=(P(), P(axis)), out_specs=P(), axis_names={axis}, **mesh)

    gradient = jax.grad(lambda params, x: jax.lax.psum(total(params, x), ("outer", "inner")))
    nested = shard("outer", mesh=meshes.make(outer=2, inner=2))(shard("inner")(gradient))
    step = fp8opt.jit(nested, **options)
    run(step)
    expected = scales_of_ranks(4) if options is OWN else scales_alone()
    assert step.state.scales() == pytest.approx(expected, rel=1e-4)
    sent = meshes.list_sent(step, make_params(), make_batch())
    assert sum(each.dtype == "s32" for each in sent) == (options is DELAYED)


@pytest.mark.exhaustive
def test_two_meshes_share_scales_or_are_refused():
    first, second = meshes.make(data=4), meshes.make(a=2, b=2)

    def loss(params, x):
        for name, mesh in ("down", first), ("up", second):
            rows = P(mesh.axis_names)
            layer = jax.shard_map(mlp.forward, mesh=mesh, in_specs=(P(), rows), out_specs=rows)
            x = layer({name: params[name]}, x)
        return 30 * jnp.sum(x**2)

    step = fp8opt.jit(jax.grad(loss), **DELAYED)
    run(step)
    assert step.state.scales() == pytest.approx(scales_alone(), rel=1e-4)
    with pytest.raises(fp8opt.Error, match="need one mesh"):
        run(fp8opt.jit(jax.grad(loss), **OWN))


@pytest.mark.parametrize("options", [DELAYED, slow(OWN)])
def test_pmap(options):
    def gradient(params, x):
        return jax.lax.psum(jax.grad(total)(params, x), "batch")

    function = jax.pmap(gradient, "batch", in_axes=(None, 0), devices=jax.devices()[:2])
    step = fp8opt.jit(function, **options)
    run(step, lambda x: x.reshape(2, 16, 32))
    expected = scales_of_ranks(2) if options is OWN else scales_alone()
    assert step.state.scales() == pytest.approx(expected, rel=1e-4)


def test_automatic_sharding_makes_amax_global_and_says_so():
    mesh = meshes.make(data=2, model=2)
    step = fp8opt.jit(jax.grad(total), **OWN)
    specs = {"down": {"w": P("data", "model"), "b": P()}, "up": {"w": P("model"), "b": P()}}
    params = jax.tree.map(lambda p, spec: put(p, mesh, *spec), make_params(), specs)
    mlp.start_at_one(step, params, put(make_batch(), mesh, "data"))
    for seed in (0, 1):
        step(params, put(make_batch(seed), mesh, "data"))
    assert step.state.scales() == pytest.approx(scales_alone(), rel=1e-4)
    assert any("amax is global" in note for note in step.report["notes"])


def test_state_that_is_updated_under_an_outer_shard_map_is_warned_about():
    step = fp8opt.jit(jax.grad(total), **DELAYED)
    state, mesh = step.init(make_params(), make_batch()[:16]), meshes.make(data=2)
    outer = jax.shard_map(
        step.apply, mesh=mesh, in_specs=(P(), P(), P("data")), out_specs=P(), check_vma=False
    )
    with pytest.warns(UserWarning, match="amax is not reduced over 'data'"):
        jax.eval_shape(outer, state, make_params(), make_batch())


def test_a_nan_on_one_rank_reaches_all_and_spoils_no_scale():
    step = fp8opt.jit(data_parallel(meshes.make(data=2)), **DELAYED)
    run(step)
    for bad in (jnp.nan, jnp.inf):
        grads = step(make_params(), make_batch().at[20, 3].set(bad))
        assert all(np.isnan(shard.data).any() for shard in grads["up"]["w"].addressable_shards)
        assert all(0 < scale < np.inf for scale in step.state.scales().values())
    assert np.isfinite(run(step)["up"]["w"]).all()


def test_a_state_from_two_devices_loads_on_one_and_on_four(tmp_path):
    two = fp8opt.jit(data_parallel(meshes.make(data=2)), **DELAYED)
    run(two)
    two.state.save(tmp_path / "state")
    saved, expected = two.state.scales(), run(two, seeds=[2])
    for function in (jax.grad(total), data_parallel(meshes.make(data=4))):
        step = fp8opt.jit(function, **DELAYED)
        step.state.load(tmp_path / "state")
        assert step.state.scales() == saved
        assert mlp.distance(run(step, seeds=[2]), expected) < 1e-5
        assert step.state.scales() == pytest.approx(two.state.scales(), rel=1e-4)


def test_the_states_of_ranks_are_saved_as_such(tmp_path):
    mesh, path = meshes.make(data=2), tmp_path / "state"

    def place(x):
        return put(x, mesh, "data")

    step = fp8opt.jit(data_parallel(mesh), **OWN)
    run(step, place)
    step.state.save(path)
    step.save(tmp_path / "step.mlir")
    resumed = fp8opt.load(tmp_path / "step.mlir")
    resumed.state.load(path)
    mlp.assert_same_bits(run(resumed, place, [2]), run(step, place, [2]))
    mlp.assert_same_bits(resumed.state, step.state)

    for function, options, message in (
        (data_parallel(meshes.make(data=4)), OWN, "each of 4 ranks in the graph, but .* 2 ranks"),
        (jax.grad(total), DELAYED, "one scale for all devices in the graph, but .* 2 ranks"),
    ):
        other = fp8opt.jit(function, **options)
        other.state.load(path)
        with pytest.raises(fp8opt.Error, match=message):
            run(other)


def test_one_device_evaluates_with_the_least_scale_of_the_ranks():
    step = fp8opt.jit(data_parallel(meshes.make(data=2)), **OWN)
    run(step, seeds=[0])
    # Every scale starts at 1, so the ranks see what one device would.
    alone = fp8opt.jit(jax.grad(total), **DELAYED)
    run(alone, seeds=[0])
    actual, expected = (
        fp8opt.freeze(mlp.forward, make_params(), state=each.state, **DELAYED)(make_batch())
        for each in (step, alone)
    )
    assert mlp.distance(actual, expected) < 1e-6


def test_a_process_that_is_killed_while_saving_leaves_the_last_checkpoint(tmp_path):
    """The kernel kills it, at the write that takes the new file past a limit on size."""
    step = fp8opt.jit(data_parallel(meshes.make(data=2)), **OWN)
    for name in ("last", "next"):
        run(step, seeds=[len(list(tmp_path.iterdir()))])
        step.state.save(tmp_path / name)
    last = (tmp_path / "last").read_bytes()
    source = f"""
import os, resource, signal, sys
sys.path = {sys.path!r}
import fp8opt
state = fp8opt.State()
state.load("next")
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({len(last) // 2},) * 2)
state.save("last")
"""
    assert (
        subprocess.run([sys.executable, "-c", source], cwd=tmp_path).returncode == -signal.SIGXFSZ
    )
    (draft,) = tmp_path.glob(".fp8-*.tmp")
    assert draft.stat().st_size == len(last) // 2
    assert (tmp_path / "last").read_bytes() == last != (tmp_path / "next").read_bytes()
    step.state.load(tmp_path / "last")
