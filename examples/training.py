"""Trains a task in f32, BF16 or FP8. FP8 differs only in calling fp8opt.jit for jax.jit."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import DTypeLike

import fp8opt
from examples import gpt
from examples.tasks import Task

Options = Mapping[str, Any]


def loss_function(task: Task, dtype: DTypeLike = jnp.bfloat16) -> Callable[..., jax.Array]:
    loss = partial(gpt.loss, config=task.config, dtype=dtype)
    if task.ranks == 1:
        return loss
    mesh = jax.sharding.Mesh(jax.devices("cpu")[: task.ranks], "data")
    return jax.shard_map(
        lambda params, tokens: jax.lax.pmean(loss(params, tokens), "data"),
        mesh=mesh,
        in_specs=(jax.P(), jax.P("data")),
        out_specs=jax.P(),
    )


def make_optimizer(task: Task) -> optax.GradientTransformation:
    schedule = optax.warmup_cosine_decay_schedule(
        0.0, task.learning_rate, task.steps // 10, task.steps
    )
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, b2=0.95))


def make_train_step(
    loss: Callable[..., jax.Array], optimizer: optax.GradientTransformation
) -> Callable[..., tuple[Any, ...]]:
    def train_step(params: gpt.Params, opt_state: Any, tokens: jax.Array) -> tuple[Any, ...]:
        value, grads = jax.value_and_grad(loss)(params, tokens)
        updates, opt_state = optimizer.update(grads, opt_state, params)
        return optax.apply_updates(params, updates), opt_state, value

    return train_step


def held_out_loss(task: Task, loss: Callable[[np.ndarray], jax.Array]) -> float:
    return float(np.mean([float(loss(tokens)) for tokens in task.held_out_batches()]))


class Trainer:
    """A model in training. `fp8` holds fp8opt's options, or None for plain JAX."""

    def __init__(
        self, task: Task, seed: int, dtype: DTypeLike = jnp.bfloat16, fp8: Options | None = None
    ) -> None:
        loss = loss_function(task, dtype)
        optimizer = make_optimizer(task)
        train_step = make_train_step(loss, optimizer)

        self.task = task
        self.train_step = train_step
        self.params = jax.tree.map(jnp.array, task.init(seed))
        self.opt_state = optimizer.init(self.params)
        self.compiled_step: Any
        self.compiled_loss: Any
        if fp8 is None:
            self.compiled_step = jax.jit(train_step, donate_argnums=(0, 1))
            self.compiled_loss = jax.jit(loss)
        else:
            self.compiled_step = fp8opt.jit(train_step, donate_argnums=(0, 1), **fp8)
            self.compiled_loss = fp8opt.jit(loss, state=self.compiled_step.state, **fp8)
            if "msamp_level" in fp8:
                tokens = np.zeros((task.batch, task.length + 1), np.int32)
                packed = self.compiled_step.pack(self.params, self.opt_state, tokens)
                self.params, self.opt_state, _ = packed

    def step(self, tokens: np.ndarray) -> float:
        """Trains on one batch, waits for the result, and returns the batch's loss."""
        self.params, self.opt_state, loss = self.compiled_step(self.params, self.opt_state, tokens)
        jax.block_until_ready(self.params)
        return float(loss)

    def held_out_loss(self) -> float:
        """In the precision of training; delayed scaling reads the scales that training left."""
        return held_out_loss(self.task, partial(self.compiled_loss, self.params))
