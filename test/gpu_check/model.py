"""The train step that every case compiles: two layers and SGD, with no FP8 in it."""

import jax
import jax.numpy as jnp
import numpy as np


def _loss(weights, probes, x, wanted):
    layers = []
    for w, (before, after) in zip(weights, probes, strict=True):
        x = jnp.tanh(x) + before
        y = jnp.einsum("...mk,...nk->...mn", x, w)
        layers.append((x, y))
        x = y + after
    # A sum keeps gradients near 1, where even the first step of delayed scaling can hold them.
    return jnp.sum(jnp.square((x - wanted).astype(jnp.float32))) / 2, layers


def train_step(w1, w2, x, wanted):
    """Returns the new weights, then (x, y, dy, dx, dw) of each layer, all in one flat list.

    Rounding makes two correct FP8 steps drift apart from one product to the next. With every
    product's operands at hand, each is checked by itself, to a far tighter bound.
    """
    hidden = jnp.zeros((*x.shape[:-1], w1.shape[-2]), x.dtype)
    probes = [(jnp.zeros_like(x), hidden), (hidden, jnp.zeros_like(x))]
    (dws, grads), layers = jax.grad(_loss, (0, 1), has_aux=True)([w1, w2], probes, x, wanted)
    results = [w - dw * (0.5 / x.shape[-2]) for w, dw in zip((w1, w2), dws, strict=True)]
    for (x, y), (dx, dy), dw in zip(layers, grads, dws, strict=True):
        results += [x, y, dy, dx, dw]
    return results


def timed_step(w1, w2, x, wanted):
    """The same with only the weights' gradients, since storing the rest would be timed too."""
    results = train_step(w1, w2, x, wanted)
    return [results[6], results[11]]


def argument_types(case):
    m, k, n = case["sizes"]
    shapes = (n, k), (k, n), (m, k), (m, k)
    return [jax.ShapeDtypeStruct((*case["batch"], *shape), case["dtype"]) for shape in shapes]


def random_arguments(case, rng):
    types = argument_types(case)
    factors = [types[0].shape[-1] ** -0.5, types[1].shape[-1] ** -0.5, 1, 1]
    return [
        (rng.standard_normal(of.shape, np.float32) * factor).astype(of.dtype)
        for of, factor in zip(types, factors, strict=True)
    ]
