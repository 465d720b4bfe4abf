"""One stack of layers, written in every form that computes the same thing."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from models.common import HIDDEN, SEQ, WIDTH, mean_square, normal

DEPTH = 4
policies = jax.checkpoint_policies


def make_params():
    """Each layer has a magnitude of its own, so that a scale from another layer shows."""
    growth = 0.05 * 1.5 ** np.arange(DEPTH, dtype=np.float32)[:, None, None]
    return {
        "up": normal("up", DEPTH, WIDTH, HIDDEN) * growth,
        "down": normal("down", DEPTH, HIDDEN, WIDTH) * growth,
    }


def make_batch(step=0):
    return normal(f"batch{step}", 2 * SEQ, WIDTH, scale=1 + step)


def layer(x, w):
    return x + checkpoint_name(jnp.tanh(x @ w["up"]), "hidden") @ w["down"]


def take(params, index):
    return jax.tree.map(lambda w: w[index], params)


def unrolled(params, x, layer=layer):
    for index in range(len(params["up"])):
        x = layer(x, take(params, index))
    return x


def scanned(params, x, layer=layer, **options):
    return lax.scan(lambda x, w: (layer(x, w), None), x, params, **options)[0]


def counted(params, x):
    return lax.fori_loop(0, DEPTH, lambda index, x: layer(x, take(params, index)), x)


def scanned_over_indices(params, x):
    return lax.scan(lambda x, i: (layer(x, take(params, i)), None), x, jnp.arange(DEPTH))[0]


def nested(params, x, inner=scanned):
    pairs = jax.tree.map(lambda w: w.reshape(2, DEPTH // 2, *w.shape[1:]), params)
    return scanned(pairs, x, lambda x, w: inner(w, x))


def in_two_scans(params, x):
    return scanned(take(params, slice(2, None)), scanned(take(params, slice(2)), x))


def recomputed(form, **options):
    return functools.partial(form, layer=jax.checkpoint(layer, **options))


FORMS = {
    "scanned": scanned,
    "unroll-2": functools.partial(scanned, unroll=2),
    "unroll-all": functools.partial(scanned, unroll=True),
    "fori": counted,
    "indices": scanned_over_indices,
    "nested": nested,
    "nested-remat": functools.partial(nested, inner=jax.checkpoint(scanned)),
    "two-scans": in_two_scans,
    "shared-function": functools.partial(unrolled, layer=jax.jit(layer)),
    "remat": recomputed(unrolled),
    "remat-cse": recomputed(unrolled, prevent_cse=False),
    "remat-dots": recomputed(unrolled, policy=policies.dots_saveable),
    "remat-whole": jax.checkpoint(unrolled),
    "scan-remat": recomputed(scanned),
    "scan-remat-cse": recomputed(scanned, prevent_cse=False),
    "scan-remat-dots": recomputed(scanned, policy=policies.dots_with_no_batch_dims_saveable),
    "scan-remat-names": recomputed(scanned, policy=policies.save_only_these_names("hidden")),
    "scan-remat-whole": jax.checkpoint(scanned),
    "scan-remat-twice": jax.checkpoint(recomputed(scanned)),
}


def gradients(form):
    return jax.value_and_grad(lambda params, x: mean_square(form(params, x)))
