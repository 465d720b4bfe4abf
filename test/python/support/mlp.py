"""A small model for the tests of the Python front."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

DELAYED = {"recipe": "delayed", "amax_history_len": 4, "target": "portable"}


def make_params(names=("down", "up"), seed=0):
    random = np.random.default_rng(seed)
    return {
        name: {
            "w": jnp.asarray(random.normal(size=(32, 32)) / 6, jnp.float32),
            "b": jnp.zeros(32, jnp.float32),
        }
        for name in names
    }


def make_batch(seed=0, rows=16):
    values = np.random.default_rng(100 + seed).normal(size=(rows, 32)) * (1 + seed)
    return jnp.asarray(values, jnp.float32)


def forward(params, x):
    for layer in params.values():
        x = jnp.tanh(x @ layer["w"] + layer["b"])
    return x


def loss(params, x):
    return jnp.mean((forward(params, x) - 0.5) ** 2)


def train(params, x):
    value, grads = jax.value_and_grad(loss)(params, x)
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads), value


def run(step, params, seeds):
    for seed in seeds:
        params, _ = step(params, make_batch(seed))
    return params


def start_at_one(step, *arguments):
    """Sets every scale to 1, so that a first step does not depend on how its data is divided."""
    leaves, tree = jax.tree.flatten(step.init(*arguments))
    leaves[::3] = [scales + 1 for scales in leaves[::3]]
    step.state = jax.tree.unflatten(tree, leaves)


def assert_same_bits(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        np.testing.assert_array_equal(a, b, strict=True)
        assert a.tobytes() == b.tobytes()


def distance(actual, expected):
    a, b = (np.concatenate([np.ravel(x) for x in jax.tree.leaves(t)]) for t in (actual, expected))
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def converted(step):
    return {(gemm["site"], gemm["role"]) for gemm in step.report["gemms"] if gemm["converted"]}


def run_python(source, *arguments):
    """Runs `source` in a new process that can import what this one can, and returns its output."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", source, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout
