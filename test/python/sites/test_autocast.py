"""Recipe scopes inside traced code."""

import jax
import jax.numpy as jnp
import pytest

import fp8opt
import mlp
from mlp import assert_same_bits, distance, make_batch, make_params

ROLES = ("fprop", "dgrad", "wgrad")


def dense(w, x):
    return jnp.tanh(x @ w)


@jax.custom_vjp
def with_own_rule(w, x):
    return dense(w, x)


with_own_rule.defvjp(lambda w, x: jax.vjp(dense, w, x), lambda pull_back, g: pull_back(g))


def scanned(w, x):
    return jax.lax.scan(lambda h, _: (dense(w, h), None), x, length=2)[0]


LAYERS = {
    "plain": dense,
    "jit": jax.jit(dense),
    "remat": jax.checkpoint(dense),
    "custom_vjp": with_own_rule,
    "scan": scanned,
}


def scopes_of_products(function, *args):
    found = []

    def visit(op):
        if op.name == "stablehlo.dot_general":
            name = "mhlo.frontend_attributes"
            attributes = op.attributes[name] if name in op.attributes else []  # noqa: SIM401
            found.append({each.name: each.attr.value for each in attributes})
        return jax.extend.mlir.ir.WalkResult.ADVANCE

    jax.jit(function).lower(*args).compiler_ir().operation.walk(visit)
    return found


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_forward_and_backward_products_carry_every_enclosing_scope(layer):
    @fp8opt.autocast(recipe="delayed", keep_gemms=["dgrad", "wgrad"])
    def loss(w, x):
        with fp8opt.autocast(enabled=False):
            return layer(w, x).sum()

    found = scopes_of_products(jax.grad(loss, (0, 1)), jnp.ones((32, 32)), make_batch())
    outer = "enabled=on keep-gemms=dgrad,wgrad recipe=delayed"
    assert len(found) >= 3
    assert found == [{"fp8_scope_0": outer, "fp8_scope_1": "enabled=off"}] * len(found)


def test_a_scope_in_a_rule_that_is_traced_later_still_nests():
    @jax.custom_vjp
    def layer(w, x):
        return x @ w

    layer.defvjp(lambda w, x: (x, w), fp8opt.autocast(margin=2)(lambda w, g: (w, g @ w.T)))

    def loss(w, x):
        with fp8opt.autocast(recipe="delayed"):
            return layer(w, x).sum()

    assert scopes_of_products(jax.grad(loss, 1), jnp.ones((32, 32)), make_batch()) == [
        {"fp8_scope_0": "enabled=on recipe=delayed", "fp8_scope_1": "enabled=on margin=2"}
    ]


def three_layers(layer):
    def loss(params, x):
        with fp8opt.autocast(enabled=False):
            x = layer(params["a"]["w"], x)
            with fp8opt.autocast(recipe="delayed", amax_history_len=2):
                x = layer(params["b"]["w"], x)
        return layer(params["c"]["w"], x).sum()

    return jax.grad(loss, (0, 1))


@pytest.mark.parametrize("name", ["plain", "jit", "remat", "custom_vjp"])
def test_the_innermost_scope_decides_each_layer(name):
    step = fp8opt.jit(three_layers(LAYERS[name]), target="portable")
    state = step.init(make_params("abc"), make_batch())
    assert mlp.converted(step) == {(site, role) for site in ("b/w", "c/w") for role in ROLES}
    assert state.scales().keys() == {"b/w/input", "b/w/weight", "b/w/grad"}


def test_a_scope_does_nothing_under_plain_jit():
    def loss(params, x):
        return dense(params["c"]["w"], dense(params["b"]["w"], dense(params["a"]["w"], x))).sum()

    arguments = make_params("abc"), make_batch()
    expected = jax.jit(jax.grad(loss, (0, 1)))(*arguments)
    assert_same_bits(jax.jit(three_layers(dense))(*arguments), expected)


def test_a_scope_around_the_call_applies_until_it_ends():
    step = fp8opt.jit(mlp.forward, target="portable")
    arguments = make_params(), make_batch()
    narrow = step(*arguments)
    with fp8opt.autocast(enabled=False), pytest.warns(UserWarning, match="nothing was converted"):
        assert distance(step(*arguments), mlp.forward(*arguments)) < 1e-6
        assert not mlp.converted(step)
    assert_same_bits(step(*arguments), narrow)
    assert mlp.converted(step)


def test_misuse_is_named():
    with pytest.raises(TypeError, match="parentheses"):
        fp8opt.autocast(dense)
    step = fp8opt.jit(fp8opt.autocast(margn=1)(mlp.forward))
    with pytest.raises(fp8opt.Error, match="did you mean 'margin'"):
        step(make_params(), make_batch())
