"""Seeded random models with their gradients, through the whole pipeline, against the reference.

One flipped rounding soon changes all later ones. So a compiled step also returns what each product
gave, in both directions. Plain JAX runs the rest of the model on those, which is exact, and the
reference repeats each product on the operands that this gives it.
"""

import contextlib
import math
import re
import zlib
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import emulation
import fp8opt
import graphs
import harness
from layers import TOLERANCE, Layer, distance
from simulated_gpu import SimulatedGpu

EXACT = graphs.QUICK | {"xla_allow_excess_precision": False}
LENGTHS = 1, 2, 3, 5, 8, 16, 17, 32, 33, 48, 65, 130
MOST_ELEMENTS = 20_000


@dataclass
class Use:
    """One product of a weight."""

    layer: Layer
    weight: str

    def unfold(self, tensor, axes, rows, columns):
        ordered = np.asarray(tensor).transpose([axes.index(axis) for axis in rows + columns])
        return ordered.reshape(self.layer.length(rows), self.layer.length(columns))

    def emulate(self, linear, x, w, dy):
        layer = self.layer
        x = self.unfold(x, layer.x_axes, layer.m, layer.k)
        w = self.unfold(w, layer.w_axes, layer.n, layer.k).astype(x.dtype)
        y, vjp = jax.vjp(linear, x, w)
        dx, dw = vjp(self.unfold(dy, layer.y_axes, layer.m, layer.n))
        linear.end_step()
        return (
            layer.fold(np.asarray(y), layer.m + layer.n, layer.y_axes),
            layer.fold(np.asarray(dx), layer.m + layer.k, layer.x_axes),
            layer.fold(np.asarray(dw, np.float32), layer.n + layer.k, layer.w_axes),
        )


class Model:
    """Layers with any dimension numbers that share inputs and weights, with views and exact
    arithmetic between them."""

    def __init__(self, rng, depth):
        self._rng, self.dtype = rng, (ml_dtypes.bfloat16, np.float32)[rng.random() < 0.3]
        self.weights, self.uses = {}, []
        # Each node is a use or a function, and the values that it takes. Value 0 is the input.
        self._nodes, self._shapes = [], [self._draw_shape(rng.integers(2, 5), MOST_ELEMENTS // 4)]
        for _ in range(depth):
            for _ in range(rng.integers(4)):
                self._add_glue(self._pick())
            self._add_layer(self._pick())
        self._add_glue(len(self._nodes))
        taken = {operand for _, operands in self._nodes for operand in operands}
        self._ends = sorted(set(range(len(self._shapes))) - taken)

    def _pick(self):
        return max(len(self._shapes) - self._rng.geometric(0.6), 0)

    def _draw_shape(self, rank, most):
        while math.prod(shape := self._rng.choice(LENGTHS, rank)) > most:
            pass
        return tuple(map(int, shape))

    def _shuffle(self, axes):
        return "".join(self._rng.permutation(list(axes)))

    def _add_glue(self, index):
        rng, shape = self._rng, self._shapes[index]
        other = rng.choice([i for i, each in enumerate(self._shapes) if each == shape])
        order, axis = rng.permutation(len(shape)), int(rng.integers(len(shape)))
        bias = rng.standard_normal(shape[-1]).astype(self.dtype)
        choices = [
            lambda x, y: jax.nn.relu(x + bias) - y / 4,
            lambda x, y: x + y,
            lambda x, y: jnp.where(y > 0, x, -x / 2),
            lambda x, y: x - jax.lax.stop_gradient(y.max(axis, keepdims=True)) / 2,
            lambda x, y: x.transpose(order),
            lambda x, y: x.reshape(np.array(shape)[order]),
            lambda x, y: x.reshape(math.prod(shape[:-1]), -1),
            lambda x, y: jnp.split(jnp.concatenate([x, y], axis), [shape[axis] // 2], axis)[1],
        ]
        function = choices[rng.integers(len(choices))]
        like = jax.ShapeDtypeStruct(shape, self.dtype)
        self._nodes.append((function, (index, other)))
        self._shapes.append(jax.eval_shape(function, like, like).shape)

    def _add_layer(self, index):
        rng, shape = self._rng, self._shapes[index]
        sizes = dict(zip("abcdefghij", shape, strict=False))
        x_axes = "".join(sizes)
        k = self._shuffle(x_axes)[: rng.integers(1, min(len(shape), 3))]
        lengths = [math.prod(sizes[a] for a in x_axes if (a in k) == side) for side in (0, 1)]
        new = self._draw_shape(rng.integers(1, 3), max(MOST_ELEMENTS // max(lengths), 1))
        name, w_axes = f"w{len(self.uses)}", k + "yz"[: len(new)]
        # A tied weight, as an output head has: any matrix that has an axis of this length.
        tied = [n for n, w in self.weights.items() if len(w) == 2 and sizes[k[0]] in w]
        if tied and len(k) == 1 and rng.random() < 0.7:
            name = tied[-1]
            first = self.weights[name][0] == sizes[k]
            w_axes, new = (k + "y" if first else "y" + k), [self.weights[name][first]]
        elif rng.random() < 0.5:
            w_axes = self._shuffle(w_axes)
        sizes |= dict(zip("yz", new, strict=False))
        layer = Layer(x_axes, w_axes, sizes, weight_on_left=rng.random() < 0.25)
        self.weights[name] = tuple(sizes[axis] for axis in w_axes)
        self.uses.append(Use(layer, name))
        self._nodes.append((len(self.uses) - 1, (index,)))
        self._shapes.append(tuple(sizes[axis] for axis in layer.y_axes))

    def draw_arguments(self, gain):
        normal = self._rng.standard_normal
        params = {name: normal(shape, np.float32) / 4 for name, shape in self.weights.items()}
        x, *grads = ((gain * normal(self._shapes[i])).astype(self.dtype) for i in (0, *self._ends))
        return params, x, grads

    def get_zeros(self, side):
        """Like each product's input, or like its output."""
        return [
            jnp.zeros([use.layer.sizes[axis] for axis in getattr(use.layer, side)], self.dtype)
            for use in self.uses
        ]

    def run(self, multiply, x, grads):
        values = [-x]
        for node, operands in self._nodes:
            inputs = [values[i] for i in operands]
            values.append(multiply(node, *inputs) if isinstance(node, int) else node(*inputs))
        return sum((values[i] * grad).sum() for i, grad in zip(self._ends, grads, strict=True))


@jax.custom_vjp
def tap(x, probe):
    """The identity. The gradient of `probe` is that of `x`."""
    return x


tap.defvjp(lambda x, probe: (x, None), lambda _, grad: (grad, grad))


@jax.custom_vjp
def dictate(x, y, dx):
    """`y`, in which `x` has the gradient `dx`."""
    return y


dictate.defvjp(lambda x, y, dx: (y, dx), lambda dx, grad: (dx, grad, None))


def run_products(model, params, x, grads):
    """Each product's y and dx, and the gradients of the weights and of the input."""

    def loss(params, probes, x):
        ys = []

        def multiply(i, x):
            use = model.uses[i]
            ys.append(use.layer.multiply(tap(x, probes[i]), params[use.weight].astype(x.dtype)))
            return ys[-1]

        return model.run(multiply, x, grads), ys

    gradient = jax.grad(loss, (0, 1, 2), has_aux=True)
    (dw, dxs, dx), ys = gradient(params, model.get_zeros("x_axes"), x)
    return ys, dxs, dw, dx


def run_between(model, ys, dxs, x, grads):
    """Each product's x and dy, and the gradient of the input."""

    def loss(ys, x):
        xs = []

        def multiply(i, x):
            xs.append(x)
            return dictate(x, ys[i], dxs[i])

        return model.run(multiply, x, grads), xs

    (dys, dx), xs = jax.grad(loss, (0, 1), has_aux=True)(ys, x)
    return xs, dys, dx


def check(seed, target):
    rng = np.random.default_rng([seed, zlib.crc32(target.encode())])
    gpu = re.search(r"sm_\d+", target)
    model = Model(rng, depth=2 if gpu else 4)
    recipe = graphs.RECIPES[seed % len(graphs.RECIPES)]
    options = rng.choice([each for each in emulation.RECIPES if each["recipe"] == recipe])
    # Each recipe meets a GPU with our products, and with its library's.
    gemm = {"gemm": ("host", "kernel")[seed // len(graphs.RECIPES) % 2]} if gpu else {}
    step = fp8opt.jit(
        lambda params, x, grads: run_products(model, params, x, grads),
        **options,
        **gemm,
        **dict(option.split("=") for option in target.split()),
        weights=list(range(len(model.weights))),
        min_size=0,
        strict=True,
        compiler_options=EXACT,
    )
    between = jax.jit(lambda *args: run_between(model, *args), compiler_options=EXACT)
    linears = [emulation.Linear(options) for _ in model.uses]
    tolerance = TOLERANCE[np.dtype(model.dtype).name]
    if gemm.get("gemm") == "host":
        # The library rounds to bf16 before the scales are applied.
        tolerance = 2**-7
    with SimulatedGpu(gpu[0]) if gpu else contextlib.nullcontext():
        for gain in (1, 3, 0.5) if recipe == "delayed" else (1,):
            params, x, grads = model.draw_arguments(gain)
            ys, dxs, dw, dx = jax.device_get(step(params, x, grads))
            xs, dys, expected_dx = between(ys, dxs, x, grads)
            errors, sums = {"input": distance(dx, expected_dx)}, dict.fromkeys(dw, 0)
            for i, use in enumerate(model.uses):
                y, dx, part = use.emulate(linears[i], xs[i], params[use.weight], dys[i])
                errors |= {f"y{i}": distance(ys[i], y), f"dx{i}": distance(dxs[i], dx)}
                sums[use.weight] += part
            errors |= {name: distance(dw[name], sums[name]) for name in dw}
            assert all(e < tolerance for e in errors.values()), (errors, options, model.uses)


@pytest.mark.parametrize(
    ("seed", "target"), [(1, "target=cpu"), (2, "target=portable"), (3, "target=cpu")]
)
def test_a_few_models(seed, target):
    check(seed, target)


@pytest.mark.exhaustive
@harness.each_target()
@pytest.mark.parametrize("seed", range(6, 18))
def test_every_recipe_on_every_target(seed, target):
    check(seed, target)
