"""What the models share."""

import dataclasses
import inspect
import zlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

# All different, so that a swapped axis shows.
BATCH, SEQ, WIDTH, HIDDEN, VOCAB, HEADS, LAYERS = 2, 20, 32, 48, 40, 2, 3


@dataclasses.dataclass
class Model:
    """`sites` gives each site's products: f for fprop, r if recomputed, d for dgrad, w for wgrad.

    `activations` and `others` count the remaining products. Without an optimizer, the model is
    only evaluated, and `function` may return anything. `options` are for the compiler.
    """

    function: Callable[..., Any]
    params: Any
    inputs: tuple[Any, ...]
    sites: dict[str, str]
    activations: int = 0
    others: int = 0
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    optimizer: Any = dataclasses.field(default_factory=lambda: optax.adamw(1e-3))

    def step(self):
        """The function that a user would compile, and its arguments."""
        if not self.optimizer:
            return self.function, (self.params, *self.inputs)

        def train_step(params, opt_state, *inputs):
            loss, grads = jax.value_and_grad(self.function)(params, *inputs)
            updates, opt_state = self.optimizer.update(grads, opt_state, params)
            return optax.apply_updates(params, updates), opt_state, loss

        # Argument names reach the compiler, so give the step the model's own.
        first, *rest = inspect.signature(self.function).parameters.values()
        train_step.__signature__ = inspect.Signature(
            [first, first.replace(name="opt_state"), *rest]
        )
        opt_state = jax.eval_shape(self.optimizer.init, self.params)
        return train_step, (self.params, opt_state, *self.inputs)

    def measured(self):
        """The function whose results are compared: gradients, which no optimizer has normalized."""
        function = jax.value_and_grad(self.function) if self.optimizer else self.function
        return function, (self.params, *self.inputs)


def normal(name, *shape, scale=1.0):
    """Data that depends only on `name`. It is NumPy's, since each JAX op would be compiled."""
    generator = np.random.default_rng(zlib.crc32(name.encode()))
    return (generator.standard_normal(shape) * scale).astype(np.float32)


def weights(**shapes):
    return {name: normal(name, *shape, scale=WIDTH**-0.5) for name, shape in shapes.items()}


def fill(tree):
    """Values for a tree of shapes: near 1 for a norm's scale, and otherwise small."""

    def make(path, leaf):
        name = jax.tree_util.keystr(path)
        return normal(name, *leaf.shape, scale=WIDTH**-0.5) + np.float32("scale" in name)

    return jax.tree.map_with_path(make, tree)


def tokens(*shape):
    return np.random.default_rng(shape).integers(VOCAB, size=shape or (BATCH, SEQ), dtype=np.int32)


def features(name="x"):
    return normal(name, BATCH, SEQ, WIDTH)


def rms_norm(x):
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def mean_square(y):
    return jnp.mean(jnp.square(y.astype(jnp.float32) - 0.25))


def cross_entropy(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(
        logits.astype(jnp.float32), labels
    ).mean()


def trained(*names, roles="fdw"):
    return dict.fromkeys(names, roles)
