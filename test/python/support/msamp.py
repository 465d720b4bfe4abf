"""MS-AMP's levels in NumPy, sharing no code with the compiler, and small models to try them on."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax

import reference
from fp8opt._storage import Stored
from reference import f32

LEVELS = {
    "O1": {"msamp_level": "O1"},
    "O2": {"msamp_level": "O2"},
    "O3": {"msamp_level": "O3", "zero_stage": 1},
}
WINDOW = 16


def power(amax, target):
    return reference.ratio_scale(amax, target, pow2=True)


def as_half(x):
    """What is left of `x` in scaled f16."""
    scale = power(reference.amax(x), 65504)
    return (x * scale).astype(np.float16).astype(f32) / scale


def as_fp8(x, fmt="e4m3", scale=None):
    if scale is None:
        scale = power(reference.amax(x), reference.LARGEST[fmt])
    return reference.decode(reference.quantize(x, scale, fmt), fmt) / scale


class Window:
    """The scaling of an input or of an output's gradient."""

    def __init__(self, fmt):
        self.fmt, self.amaxes = fmt, []

    def __call__(self, x):
        scale = None
        if len(self.amaxes) >= WINDOW:
            scale = power(max(self.amaxes[-WINDOW:]), reference.LARGEST[self.fmt])
        self.amaxes.append(reference.amax(x))
        return as_fp8(x, self.fmt, scale)


@dataclass
class Adam:
    level: str
    lr: float = 1e-2
    # With 0.9, a moment that only decays would often land on a tie.
    b1: float = 0.87
    b2: float = 0.99
    eps: float = 1e-8
    wd: float = 0.1
    decoupled: bool = True

    def optax(self):
        if self.decoupled:
            return optax.adamw(self.lr, self.b1, self.b2, self.eps, weight_decay=self.wd)
        adam = optax.adam(self.lr, self.b1, self.b2, self.eps)
        return optax.chain(optax.add_decayed_weights(self.wd), adam)

    def update(self, t, p, m, v, g, is_weight):
        """The values after step `t`, each with the type that it is then rounded to, or None."""
        if self.decoupled:
            p = p * f32(1 - self.lr * self.wd)
        else:
            g = g + f32(self.wd) * p
        m = f32(self.b1) * m + f32(1 - self.b1) * g
        v = f32(self.b2) * v + f32(1 - self.b2) * (g * g)
        root = np.sqrt(v) / f32(np.sqrt(1 - self.b2**t))
        p = p - f32(self.lr / (1 - self.b1**t)) * (m / (root + f32(self.eps)))
        weight = p, jnp.float16 if is_weight else None
        if self.level == "O1":
            return weight, (m, None), (v, None)
        return weight, (drop_tiny(m, np.sqrt(v)), jnp.float8_e4m3fn), (v, jnp.bfloat16)


def drop_tiny(m, divisor):
    """A first moment is not rounded up to E4M3's least step if that would outweigh its divisor."""
    least = f32(2**-9) / power(reference.amax(m), 448)
    return np.where((np.abs(m) < least) & (divisor <= least), f32(0), m)


@functools.cache
def _list_values(dtype):
    bits = 8 * np.dtype(dtype).itemsize
    values = np.arange(2**bits, dtype=f"uint{bits}").view(dtype).astype(f32)
    return np.unique(values[np.abs(values) <= 65536])


def find_neighbours(x, dtype):
    """The nearest values below and above `x` that the scaled type holds."""
    values = _list_values(dtype)
    scale = power(reference.amax(x), min(values[-1], 65504))
    places = values.searchsorted(x * scale, "right") - 1, values.searchsorted(x * scale)
    return tuple(values[place] / scale for place in places)


def assert_rounded(actual, exact, dtype):
    """Stochastic rounding may take either neighbour."""
    if dtype:
        low, high = find_neighbours(exact, dtype)
        exact = np.where(np.abs(actual - low) < np.abs(actual - high), low, high)
    assert_same_values(actual, exact)


def product(a, b):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(f32)


def assert_same_values(actual, expected):
    """Another order of f32 operations moves a few values across a rounding boundary."""
    actual, scale = np.asarray(actual), np.abs(expected).max()
    moved = np.abs(actual - expected) > 2e-6 * scale
    assert moved.sum() <= 1 + 0.01 * moved.size
    np.testing.assert_allclose(actual, expected, rtol=0.15, atol=0.02 * scale)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, f32)


def linear_params(k=32, n=48):
    return {"b": normal(1, n), "w": normal(2, k, n) / 8}


def linear_loss(params, batch):
    """The gradient of the layer's output is `dy`, whatever the parameters are."""
    x, dy = batch
    return jnp.sum((x @ params["w"] + params["b"]) * dy)


def linear_batch(seed, m=16, k=32, n=48):
    return normal([seed, 0], m, k), normal([seed, 1], m, n)


def mlp_params(width=32):
    shapes = {"bias": (2 * width,), "down": (2 * width, width), "up": (width, 2 * width)}
    return {name: normal(i, *shape) / 8 for i, (name, shape) in enumerate(shapes.items())}


def mlp_loss(params, x):
    hidden = jnp.tanh(jnp.tanh(x) @ params["up"] + params["bias"])
    return jnp.mean((hidden @ params["down"] - x) ** 2)


def make_step(loss, optimizer, gradients=jax.value_and_grad):
    def train_step(params, opt_state, batch):
        value, grads = gradients(loss)(params, batch)
        updates, opt_state = optimizer.update(grads, opt_state, params)
        return optax.apply_updates(params, updates), opt_state, value

    return train_step


def train(step, params, opt_state, batches):
    for batch in batches:
        params, opt_state, loss = step(params, opt_state, batch)
    return params, opt_state, loss


def moments(opt_state):
    return optax.tree.get(opt_state, "mu"), optax.tree.get(opt_state, "nu")


def types(leaf):
    """The types of a leaf's arrays, without its scales."""
    arrays = leaf.arrays if isinstance(leaf, Stored) else {"values": leaf}
    return [str(array.dtype) for name, array in arrays.items() if "scale" not in name]


def bytes_on_first_device(tree):
    return sum(leaf.addressable_shards[0].data.nbytes for leaf in jax.tree.leaves(tree))


def assert_same_bits(a, b):
    for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        assert np.asarray(x).tobytes() == np.asarray(y).tobytes()
