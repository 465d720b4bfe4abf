"""Optimizers and losses that have products of their own."""

import jax
import jax.numpy as jnp
import optax

from models.common import HIDDEN, WIDTH, Model, features, mean_square, weights
from models.plain import DOWN, SQUARE, UP, mlp, mlp_loss


def muon():
    """Five Newton-Schulz steps orthogonalize each gradient, with three products each."""
    model = mlp()
    model.optimizer, model.others = optax.contrib.muon(1e-2), 6
    return model


def shampoo():
    """Both statistics, and both preconditioners, have the shape of the weight."""

    def init(params):
        return jax.tree.map(lambda w: {"left": jnp.eye(WIDTH), "right": jnp.eye(WIDTH)}, params)

    def update(grads, state, params):
        state = {
            name: {"left": state[name]["left"] + g @ g.T, "right": state[name]["right"] + g.T @ g}
            for name, g in grads.items()
        }
        return {
            n: -0.01 * state[n]["left"] @ g @ state[n]["right"] for n, g in grads.items()
        }, state

    model = mlp()
    model.params = weights(up=SQUARE, down=SQUARE)
    model.optimizer, model.others = optax.GradientTransformation(init, update), 8
    return model


def distillation():
    """The teacher has the student's shapes and reads the same input, but has no wgrad."""

    def loss(params, frozen, x):
        student, teacher = (jnp.tanh(x @ p["up"]) @ p["down"] for p in (params, frozen["teacher"]))
        return mean_square(student - teacher)

    params = weights(up=UP, down=DOWN)
    frozen = {"teacher": {name: w[::-1] for name, w in params.items()}}
    sites = {"up": "fw", "down": "fdw", "teacher/up": "f", "teacher/down": "f"}
    return Model(loss, params, (frozen, features()), sites)


def orthogonality_penalty():
    def loss(params, x):
        return mlp_loss(params, x) + mean_square(params["up"].T @ params["up"] - jnp.eye(HIDDEN))

    model = mlp()
    model.function, model.others = loss, 3
    return model


MODELS = [muon, shampoo, distillation, orthogonality_penalty]
