"""MS-AMP's levels on host devices, with ZeRO."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding

import fp8opt
import layers
import meshes
import msamp
from msamp import LEVELS

P = jax.P
WHOLE = P()
exhaustive = pytest.mark.exhaustive
WIDTH = 128
BATCHES = [msamp.normal(seed, 16, WIDTH) for seed in range(3)]
OPTIMIZER = optax.chain(optax.clip_by_global_norm(0.1), optax.adamw(0.01))
O3 = {"msamp_level": "O3", "zero_stage": 2, "donate_argnums": (0, 1)}
PLAIN = msamp.make_step(msamp.mlp_loss, OPTIMIZER)


def make_mesh(axis_type=AxisType.Auto, shape=(2,), names=("data",)):
    return Mesh(np.reshape(jax.devices()[:2], shape), names, axis_types=(axis_type,) * len(names))


def initial():
    params = msamp.mlp_params(WIDTH)
    return params, OPTIMIZER.init(params)


def averaged(loss):
    def gradients(params, x):
        return jax.lax.pmean(jax.value_and_grad(loss)(params, x), "data")

    return gradients


def whole_step_per_device(mesh):
    function = msamp.make_step(msamp.mlp_loss, OPTIMIZER, averaged)
    specs = {"in_specs": (P(), P(), P("data")), "out_specs": P()}
    return jax.shard_map(function, mesh=mesh, check_vma=False, **specs)


def loss_per_device(mesh):
    def loss(params, x):
        return jax.lax.pmean(msamp.mlp_loss(params, x), "data")

    specs = {"in_specs": (P(), P("data")), "out_specs": P()}
    return msamp.make_step(jax.shard_map(loss, mesh=mesh, **specs), OPTIMIZER)


def start(function, mesh, spec=WHOLE, **options):
    step = fp8opt.jit(function, **options)
    state = jax.tree.map(
        lambda a: jax.device_put(a, NamedSharding(mesh, spec if a.ndim else P())), initial()
    )
    batches = jax.device_put(BATCHES, NamedSharding(mesh, P("data")))
    return step, step.pack(*state, batches[0])[:2], batches


@pytest.fixture(scope="module")
def on_one_device():
    step = fp8opt.jit(PLAIN, **O3, target="portable")
    state = step.pack(*initial(), BATCHES[0])[:2]
    return jax.device_get(step.unpack(msamp.train(step, *state, BATCHES)[0])[0])


def assert_near(step, params, expected, tolerance):
    (actual,) = jax.device_get(step.unpack(params))
    for name, first in initial()[0].items():
        assert layers.distance(actual[name] - first, expected[name] - first) < tolerance, name


# Under shard_map each device has its own amax in the warm-up, and gradients travel as FP8.
@pytest.mark.parametrize(
    ("make", "axis_type", "tolerance"),
    [
        (lambda _: PLAIN, AxisType.Auto, 0.02),
        pytest.param(lambda _: PLAIN, AxisType.Explicit, 0.02, marks=exhaustive),
        (whole_step_per_device, AxisType.Auto, 0.25),
        pytest.param(loss_per_device, AxisType.Explicit, 0.25, marks=exhaustive),
    ],
    ids=["automatic", "explicit", "step in shard_map", "loss in shard_map"],
)
def test_o3_partitions_master_weights_and_moments(make, axis_type, tolerance, on_one_device):
    mesh = make_mesh(axis_type)
    with jax.set_mesh(mesh):
        step, state, batches = start(make(mesh), mesh, **O3)
        packed = msamp.bytes_on_first_device(state)
        text = step.lower(*state, batches[0]).compile().as_text()
        *state, _ = msamp.train(step, *state, batches)
        assert_near(step, state[0], on_one_device, tolerance)
        assert all(leaf.is_fully_replicated for leaf in jax.tree.leaves(step.unpack(*state)))

    assert packed == msamp.bytes_on_first_device(state)
    assert 3.5 < packed / (4 * WIDTH**2) <= 3.7
    assert step.report["optimizer"]["data_axis"] == "data"
    assert step.report["optimizer"]["bytes_after"] + 4 == packed
    sums_are_wide = any("XLA sums gradients" in note for note in step.report["notes"])
    assert sums_are_wide == (make(mesh) is PLAIN)
    # Only bytes are gathered: no master weight, and no moment.
    gathered = re.findall(r"= (\w+)\[([\d,]+)\]\S* all-gather", text)
    large = {
        kind for kind, shape in gathered if np.prod(np.int64(shape.split(","))) >= 2 * WIDTH**2
    }
    assert large and large <= {"s8", "u8"}


@exhaustive
def test_o3_beside_tensor_parallelism_on_a_2x2_mesh(on_one_device):
    mesh = meshes.make(data=2, model=2)
    specs = {(2 * WIDTH,): ["model"], (WIDTH, 2 * WIDTH): [None, "model"], (): []}
    state = jax.tree.map(lambda a: meshes.put(a, mesh, *specs.get(a.shape, ["model"])), initial())
    step, batches = fp8opt.jit(PLAIN, **O3), meshes.put(BATCHES, mesh, "data")
    *state, _ = msamp.train(step, *step.pack(*state, batches[0])[:2], batches)
    assert_near(step, state[0], on_one_device, 0.02)
    assert 3.5 < msamp.bytes_on_first_device(state) / (2 * WIDTH**2) <= 3.7
    assert step.unpack(state[0])[0]["up"].sharding.spec == P(None, "model")


def test_an_average_inside_shard_map_reads_the_master_weights():
    inner = msamp.make_step(msamp.mlp_loss, optax.adam(0.0), averaged)

    def function(params, opt_state, average, x):
        params, opt_state, _ = inner(params, opt_state, x)
        return params, opt_state, optax.incremental_update(params, average, 0.5)

    specs = {"in_specs": (P(), P(), P(), P("data")), "out_specs": P()}
    sharded = jax.shard_map(function, mesh=make_mesh(), check_vma=False, **specs)
    step, params = fp8opt.jit(sharded, target="portable", **LEVELS["O3"]), msamp.mlp_params()
    arguments = params, optax.adam(0.0).init(params), params, msamp.normal(0, 16, 32)
    average = step(*step.pack(*meshes.put(arguments, make_mesh())))[2]
    np.testing.assert_allclose(average["up"], params["up"], rtol=2**-11, atol=1e-7)


@pytest.mark.parametrize(
    ("spec", "target"), [(P(None, "data"), "portable"), meshes.slow(P(), "cpu")]
)
def test_each_layer_of_a_stack_has_its_scales_on_any_devices(spec, target):
    """One scale for the stack would round the second layer's gradient to zero."""
    gains, optimizer = np.float32([1, 2**-24]), optax.adam(0.01)

    def loss(stack, x):
        def layer(_, each):
            return None, each[1] * jnp.sum(jnp.tanh(x @ each[0]))

        return jax.lax.scan(layer, None, (stack, gains))[1].sum()

    def summed(_):
        def local(stack, x):
            if spec == P():
                return jax.lax.psum(jax.value_and_grad(loss)(stack, x), "data")
            whole = jax.lax.all_gather(stack, "data", axis=1, tiled=True)
            value, grads = jax.value_and_grad(loss)(whole, x)
            return value, jax.lax.psum_scatter(grads, "data", scatter_dimension=1, tiled=True)

        specs = {"in_specs": (spec, P("data")), "out_specs": (P(), spec)}
        return jax.shard_map(local, mesh=make_mesh(), check_vma=False, **specs)

    stack, x = msamp.normal(0, 2, 32, 32) / 8, msamp.normal(1, 16, 32)
    step = fp8opt.jit(msamp.make_step(loss, optimizer, summed), target=target, **LEVELS["O2"])
    _, opt_state, _ = step(*step.pack(stack, optimizer.init(stack), x))
    (entry,) = (c for c in step.report["communication"]["collectives"] if c["tensor"] == "gradient")
    assert entry["converted"]
    moments = msamp.moments(step.unpack(opt_state))[0]
    for moment, gradient in zip(moments, jax.grad(loss)(stack, x), strict=True):
        assert layers.distance(10 * moment, gradient) < 0.15


@pytest.mark.parametrize("axis", [0, 1])
def test_sharded_layers_and_experts_are_stored_as_on_one_device(axis):
    def experts(w, x):
        return jnp.einsum("emk,ekn->emn", x, w)

    def fully_sharded_layers(w, x):
        def layer(x, shard):
            return x @ jax.lax.all_gather(shard, "data", tiled=True), None

        return jax.lax.scan(layer, x, w)[0]

    local = jax.shard_map(
        (experts, fully_sharded_layers)[axis],
        mesh=make_mesh(),
        in_specs=(P(*[None] * axis, "data"), P("data")),
        out_specs=P("data"),
    )
    w, optimizer = msamp.normal(0, 4, 32, 32), optax.adam(0.01)
    function = msamp.make_step(lambda w, x: local(w, jnp.tanh(x)).sum(), optimizer)
    step = fp8opt.jit(function, target="portable", **LEVELS["O2"])
    step.init(w, optimizer.init(w), msamp.normal(1, 4, 16, 32))
    assert step.report["optimizer"]["parameters"][0]["weight"]["scales"] == 4


@exhaustive
def test_an_update_of_shards_in_shard_map():
    def gradients(loss):
        def gather(shard):
            return jax.lax.all_gather(shard, "data", tiled=True)

        return jax.value_and_grad(lambda shards, x: loss(jax.tree.map(gather, shards), x) / 2)

    mesh, optimizer = make_mesh(), OPTIMIZER
    specs = jax.tree.map(lambda a: P("data") if a.ndim else P(), initial())
    function = jax.shard_map(
        msamp.make_step(msamp.mlp_loss, optimizer, gradients),
        mesh=mesh,
        in_specs=(*specs, P("data")),
        out_specs=(*specs, P()),
        check_vma=False,
    )
    step, state, batches = start(function, mesh, P("data"), msamp_level="O2")
    expected = msamp.train(fp8opt.jit(function, pow2=True), *step.unpack(*state), batches)[0]
    params, opt_state, _ = msamp.train(step, *state, batches)
    assert_near(step, params, jax.device_get(expected), 0.25)
    assert msamp.bytes_on_first_device((params, opt_state)) / (4 * WIDTH**2) < 2.6


@exhaustive
@pytest.mark.parametrize(
    ("level", "stage", "size"), [("O1", 1, 6), ("O2", 0, 5), ("O2", 2, 3.5), ("O2", 3, 2.5)]
)
def test_stages_at_lower_levels(level, stage, size):
    _, state, _ = start(PLAIN, make_mesh(), msamp_level=level, zero_stage=stage)
    assert msamp.bytes_on_first_device(state) / (4 * WIDTH**2) == pytest.approx(size, abs=0.05)


@exhaustive
def test_shardings_given_to_jit(on_one_device):
    whole, rows = (NamedSharding(make_mesh(), spec) for spec in (P(), P("data")))
    step = fp8opt.jit(PLAIN, in_shardings=(whole, whole, rows), out_shardings=whole, **O3)
    *state, _ = msamp.train(step, *step.pack(*initial(), BATCHES[0])[:2], BATCHES)
    assert msamp.bytes_on_first_device(state) / (4 * WIDTH**2) <= 3.7
    assert_near(step, state[0], on_one_device, 0.02)


@exhaustive
def test_a_checkpoint_from_two_devices_resumes_on_one(on_one_device):
    step, state, batches = start(PLAIN, make_mesh(), **O3)
    saved = jax.device_get(step(*state, batches[0])[:2])
    alone = fp8opt.jit(PLAIN, **O3, target="portable")
    assert_near(alone, msamp.train(alone, *saved, BATCHES[1:])[0], on_one_device, 0.02)


@exhaustive
def test_data_axis():
    mesh = make_mesh(shape=(1, 2), names=("model", "data"))
    assert start(PLAIN, mesh, **O3)[0].report["optimizer"]["data_axis"] == "data"
    _, state, _ = start(PLAIN, mesh, data_axis="model", **O3)
    assert msamp.bytes_on_first_device(state) / (4 * WIDTH**2) > 6
    with pytest.raises(fp8opt.Error, match="'data-axis' names 'x', but the mesh axes are: model"):
        start(PLAIN, mesh, data_axis="x", **O3)
