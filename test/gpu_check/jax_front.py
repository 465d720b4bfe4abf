"""Small steps through `fp8opt.jit`, of the kinds that XLA is most likely to refuse."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import fp8opt

from .compare import Mismatch


def _loss(w, x):
    y = jnp.tanh(x @ w["up"]) @ w["down"]
    # The gradient of a plain sum is a constant, which XLA may simplify a product with.
    return y.astype(jnp.float32).sum()


def _check(options, tokens=256, width=128, hidden=256, dtype="bfloat16", batch=(), frozen=False):
    rng = np.random.default_rng(0)
    shapes = {"up": (width, hidden), "down": (hidden, width)}
    w = {
        name: jnp.asarray(rng.normal(0, shape[0] ** -0.5, (*batch, *shape)), dtype)
        for name, shape in shapes.items()
    }
    x = jnp.asarray(rng.normal(0, 1, (*batch, tokens, width)), dtype)
    if frozen:
        function, arguments = (lambda x: jnp.tanh(x @ w["up"]) @ w["down"]), (x,)
    else:
        function, arguments = jax.grad(_loss, (0, 1)), (w, x)
    step = fp8opt.jit(function, min_size=0, strict=True, **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "fp8opt: (the kernel|nothing)")
        results = [step(*arguments) for _ in range(2)][-1]
    for pair in zip(*map(jax.tree.leaves, (results, jax.jit(function)(*arguments))), strict=True):
        ours, wide = (np.asarray(array, np.float32) for array in pair)
        if not 0 < (drift := np.linalg.norm(ours - wide) / np.linalg.norm(wide)) < 0.2:
            raise Mismatch(f"a result is {drift:.1%} off the wide one")


def list_checks():
    shapes = {
        "odd": {"tokens": 301, "width": 203, "hidden": 135},
        "one row": {"tokens": 1},
        "experts in f32": {"batch": (3,), "dtype": "float32"},
        "f16": {"dtype": "float16"},
        "constant weights": {"frozen": True},
    }
    settings = [
        {"recipe": "current"},
        {"recipe": "rowwise"},
        {"recipe": "current", "target": "portable"},
    ]
    checks = [(options, name) for options in settings for name in shapes]
    checks += [
        ({"recipe": "blockwise"}, "odd"),
        ({"recipe": "blockwise", "target": "portable"}, "odd"),
    ]
    checks += [({"recipe": "current", "format": "e5m2", "target": "portable"}, "odd")]
    return [
        (", ".join([*options.values(), name]), partial(_check, options, **shapes[name]))
        for options, name in checks
    ]
