"""Mixtures of experts, with each usual way to send a token to its expert."""

import jax
import jax.numpy as jnp
import numpy as np

from models.common import HIDDEN, WIDTH, Model, mean_square, normal, trained, weights

EXPERTS, TOKENS = 4, 56
GROUPS = np.array([17, 0, 30, 9], np.int32)


def _params():
    return weights(first=(WIDTH, WIDTH), up=(EXPERTS, WIDTH, HIDDEN), down=(EXPERTS, HIDDEN, WIDTH))


def _model(experts, *inputs, **counts):
    def loss(params, x, *inputs):
        return mean_square(experts(params, jnp.tanh(x @ params["first"]), *inputs))

    sites = {"first": "fw", **trained("up", "down")}
    return Model(loss, _params(), (normal("x", TOKENS, WIDTH), *inputs), sites, **counts)


def _batched(params, x):
    hidden = jnp.tanh(jnp.einsum("ecd,edf->ecf", x, params["up"]))
    return jnp.einsum("ecf,efd->ecd", hidden, params["down"])


def batched():
    return _model(lambda params, x: _batched(params, x.reshape(EXPERTS, -1, WIDTH)))


def dispatched():
    """Tokens reach the experts, and return, through products with a one-hot tensor."""

    def experts(params, x, seats):
        dispatch = jax.nn.one_hot(seats, TOKENS).reshape(TOKENS, EXPERTS, -1)
        outputs = _batched(params, jnp.einsum("tec,td->ecd", dispatch, x))
        return jnp.einsum("tec,ecd->td", dispatch, outputs)

    seats = np.random.default_rng(0).permutation(TOKENS).astype(np.int32)
    return _model(experts, seats, activations=4)


def dense():
    """Every expert sees every token, and a router weighs them."""

    def experts(params, x):
        gates = jax.nn.softmax(x @ params["router"])[:, :EXPERTS]
        hidden = jnp.tanh(jnp.einsum("td,edf->tef", x, params["up"]))
        return (jnp.einsum("tef,efd->ted", hidden, params["down"]) * gates[..., None]).sum(1)

    model = _model(experts)
    model.params |= weights(router=(WIDTH, 16))
    model.sites |= trained("router")
    return model


def ragged():
    def experts(params, x, groups):
        hidden = jnp.tanh(jax.lax.ragged_dot(x, params["up"], groups))
        return jax.lax.ragged_dot(hidden, params["down"], groups)

    return _model(experts, GROUPS)


def looped():
    def experts(params, x):
        return sum(jnp.tanh(x @ params["up"][e]) @ params["down"][e] for e in range(EXPERTS))

    model = _model(experts)
    slices = [f"{name}[{e}]" for name in ("up", "down") for e in range(EXPERTS)]
    model.sites = {"first": "fw", **trained(*slices)}
    return model


MODELS = [batched, dispatched, dense, ragged, looped]
