"""The steps that cases compile, and their arguments. Most are two layers and SGD, with no FP8."""

import jax
import jax.numpy as jnp
import numpy as np

from . import llama


def _loss(weights, probes, x, wanted):
    layers = []
    for w, (before, after) in zip(weights, probes, strict=True):
        x = jnp.tanh(x) + before
        y = jnp.einsum("...mk,...nk->...mn", x, w)
        layers.append((x, y))
        x = y + after
    # A sum keeps gradients near 1.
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


def step_of(case):
    layers = timed_step if case["timed"] else train_step
    return {"layers": layers, "mlp": llama.mlp_step, "block": llama.block_step}[case["model"]]


def _shapes(case):
    """Of the weights, which come first, and of the other arguments."""
    m, k, n = case["sizes"]
    if case["model"] == "layers":
        return [(n, k), (k, n)], [(m, k), (m, k)]
    return {"mlp": llama.mlp_shapes, "block": llama.block_shapes}[case["model"]](m, k, n)


def count_weights(case):
    return len(_shapes(case)[0])


def argument_types(case):
    shapes = (shape for part in _shapes(case) for shape in part)
    return [jax.ShapeDtypeStruct((*case["batch"], *shape), case["dtype"]) for shape in shapes]


def random_arguments(case, rng):
    def make(index, of):
        factor = of.shape[-1] ** -0.5 if index < count_weights(case) else 1
        return (rng.standard_normal(of.shape, np.float32) * factor).astype(of.dtype)

    return [make(*each) for each in enumerate(argument_types(case))]
