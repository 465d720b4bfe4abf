"""Steps that update Flax NNX objects in place."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import fp8opt
import fp8opt.nnx
import mlp
from mlp import DELAYED, assert_same_bits, distance, make_batch


class Model(nnx.Module):
    def __init__(self, rate=0.0):
        rngs = nnx.Rngs(0)
        self.up, self.down = nnx.Linear(32, 32, rngs=rngs), nnx.Linear(32, 32, rngs=rngs)
        self.norm, self.drop = nnx.BatchNorm(32, rngs=rngs), nnx.Dropout(rate, rngs=rngs)

    def __call__(self, x):
        return self.down(self.drop(jnp.tanh(self.norm(self.up(x)))))


def loss(model, x):
    return jnp.mean((model(x) - x) ** 2)


def train(model, optimizer, x):
    value, grads = nnx.value_and_grad(loss)(model, x)
    optimizer.update(model, grads)
    return value


def make(optimizer=None, rate=0.1):
    model = Model(rate)
    return model, nnx.Optimizer(model, optimizer or optax.sgd(0.1, 0.9), wrt=nnx.Param)


def run(step, *objects):
    for _ in range(3):
        step(*objects, make_batch())
    return objects


def get_params(model):
    return jax.tree.leaves(nnx.state(model, nnx.Param))


def test_a_step_updates_all_that_nnx_jit_does():
    step = fp8opt.nnx.jit(train, donate_argnames="optimizer", **DELAYED)
    (model, optimizer), (wide, _) = run(step, *make()), run(nnx.jit(train), *make())
    start = get_params(Model())
    moves = [jax.tree.map(jnp.subtract, get_params(each), start) for each in (model, wide)]
    assert 0 < distance(*moves) < 0.15
    assert optimizer.step[...] == 3
    assert model.drop.rngs.count[...] == wide.drop.rngs.count[...] == 3
    assert distance(model.norm.mean[...], wide.norm.mean[...]) < 0.1
    assert {site for site, _ in mlp.converted(step)} == {"up/kernel", "down/kernel"}

    ahead, objects = fp8opt.nnx.jit(train, **DELAYED), make()
    assert ahead.eval_shape(*objects, make_batch()).shape == ()
    run(ahead.lower(*objects, make_batch()).compile(), *objects)
    assert_same_bits(get_params(objects[0]), get_params(model))
    assert_same_bits(ahead.state, step.state)


def test_shared_variables_stay_shared_and_unchanged_ones_are_not_copied():
    @fp8opt.nnx.jit(target="portable", static_argnums=2)
    def count(first, second, by, *, x):
        first["calls"][...] += by
        return second(x)

    layer = nnx.Linear(32, 32, rngs=nnx.Rngs(0))
    layer.calls, kernel = nnx.Variable(jnp.int32(0)), layer.kernel.get_raw_value()
    for by in (2, 3):
        count({"calls": layer.calls}, layer, by, x=make_batch())
    assert layer.calls[...] == 5
    assert layer.kernel.get_raw_value() is kernel


def test_packed_weights_and_moments_stay_in_the_objects():
    step = fp8opt.nnx.jit(train, msamp_level="O2", target="portable")
    model, optimizer = make(optax.adam(1e-2))
    step.pack(model, optimizer, make_batch())
    assert jax.tree.leaves(model.up.kernel)[0].dtype.itemsize == 2
    step.unpack(*run(step, model, optimizer))
    wide, _ = run(nnx.jit(train), *make(optax.adam(1e-2)))
    start = Model().up.kernel[...]
    assert model.up.kernel.dtype == np.float32
    assert distance(model.up.kernel[...] - start, wide.up.kernel[...] - start) < 0.3


def test_a_change_that_cannot_be_written_back_is_refused():
    def sow(model, x):
        model.seen = nnx.Intermediate(x)
        return loss(model, x)

    with pytest.raises(fp8opt.Error, match="adds, removes or changes an attribute"):
        fp8opt.nnx.jit(sow, target="portable")(Model(), make_batch())


def count_in_a_scan(model, x):
    def body(model, x):
        model.up.bias[...] += 1
        return model, model.up(x)

    return nnx.scan(body)(model, x[None])[1]


def count_in_one_branch(model, x):
    def count(model):
        model.up.bias[...] += 1

    nnx.cond(x.sum() > 0, count, lambda model: None, model)
    return model.up(x)


@pytest.mark.parametrize(
    ("function", "objects", "name"),
    [
        (train, make, r"Model\.down\.bias"),
        (lambda model, x: model.norm(x), lambda: [Model()], r"Model\.norm\.mean"),
        (lambda m, x: nnx.remat(loss)(m, x), lambda: [Model(0.1)], r"Model\.drop\.rngs\.count"),
        (lambda rngs, x: x + rngs.normal(x.shape), lambda: [nnx.Rngs(0)], r"Rngs\.default\.count"),
        (lambda v, x: v.set_value(x), lambda: [nnx.Variable(make_batch())], "Variable"),
        (count_in_a_scan, lambda: [Model()], r"Model\.up\.bias"),
        (count_in_one_branch, lambda: [Model()], r"Model\.up\.bias"),
    ],
    ids=["train", "statistics", "dropout", "rngs", "variable", "scan", "cond"],
)
def test_the_plain_jit_refuses_to_lose_an_update(function, objects, name):
    with pytest.raises(fp8opt.Error, match=rf"changes {name}.* use fp8opt\.nnx\.jit"):
        fp8opt.jit(function, target="portable").init(*objects(), make_batch())


def under_scan(model, x):
    return nnx.scan(lambda model, x: (model, loss(model, x)))(model, x[None])[1]


def under_while(model, x):
    def body(carry):
        return carry[0], carry[0](carry[1]), carry[2] + 1

    return nnx.while_loop(lambda carry: carry[2] < 2, body, (model, x, 0))[1]


def returning(model, x):
    model.up.bias[...] += 1
    return model, loss(model, x)


@pytest.mark.parametrize(
    "function",
    [
        lambda model, x: nnx.grad(loss)(model, x),
        lambda model, x: nnx.grad(nnx.remat(loss))(model, x),
        lambda model, x: nnx.remat(nnx.jit(loss))(model, x),
        lambda model, x: nnx.vmap(loss, in_axes=(None, 0))(model, x[None]),
        lambda model, x: nnx.cond(x.sum() > 0, loss, lambda m, x: -loss(m, x), model, x),
        under_scan,
        under_while,
        returning,
    ],
    ids=["grad", "grad-remat", "remat-jit", "vmap", "cond", "scan", "while", "returning"],
)
def test_the_plain_jit_takes_objects_that_lose_nothing(function):
    model = Model()
    model.eval()
    step = fp8opt.jit(function, target="portable")
    step.init(model, make_batch())
    assert ("up/kernel", "fprop") in mlp.converted(step)


def test_the_plain_jit_takes_stacked_layers_and_split_models():
    def stacked(layers, x):
        return nnx.scan(lambda x, layer: layer(x), out_axes=nnx.Carry)(x, layers)

    layers = nnx.vmap(lambda rngs: nnx.Linear(32, 32, rngs=rngs))(nnx.Rngs(0).split(2))
    step = fp8opt.jit(stacked, target="portable")
    step.init(layers, make_batch())
    assert mlp.converted(step) == {("kernel", "fprop")}

    graph, state = nnx.split(Model(0.1))
    step = fp8opt.jit(lambda state, x: loss(nnx.merge(graph, state), x), target="portable")
    step.init(state, make_batch())
    assert len(mlp.converted(step)) == 2
