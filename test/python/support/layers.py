"""Independent linear layers with chosen operands, run by fp8opt.jit and by the emulation."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import load_file

import emulation
import fp8opt
from golden import assert_same_bits

# Summing in another order moves an f32 result this far, and tips a few bf16 roundings.
TOLERANCE = {"float32": 5e-6, "bfloat16": 5e-4}


def exact_jit(function, **options):
    """XLA may otherwise skip a rounding to bf16, and so quantize another value than we see."""
    return fp8opt.jit(function, compiler_options={"xla_allow_excess_precision": False}, **options)


def distance(actual, expected):
    """Bounds both the relative error of the norm, and the sine of the angle between the two."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    error = np.linalg.norm(actual - expected)
    return error and error / max(np.linalg.norm(expected), np.finfo(np.float64).tiny)


def assert_same_state(step, linears, path):
    """`linears` maps each site to its emulation."""
    step.state.save(path)
    expected = {
        f"{site}/{role}/{field}": value
        for site, linear in linears.items()
        for role, q in linear.quantizers.items()
        for field, value in (("scale", q.scale), ("amax_history", q.history), ("steps", q.steps))
    }
    saved = load_file(path)
    assert saved.keys() == expected.keys()
    for name, value in expected.items():
        assert_same_bits(saved[name], value, name)


@dataclass(frozen=True)
class Layer:
    """A dot_general. Axes that both operands name are contracted."""

    x_axes: str
    w_axes: str
    sizes: dict
    weight_on_left: bool = False

    @property
    def k(self):
        return "".join(axis for axis in self.w_axes if axis in self.x_axes)

    @property
    def m(self):
        return "".join(axis for axis in self.x_axes if axis not in self.k)

    @property
    def n(self):
        return "".join(axis for axis in self.w_axes if axis not in self.k)

    @property
    def y_axes(self):
        return self.n + self.m if self.weight_on_left else self.m + self.n

    def multiply(self, x, w):
        operands = [(x, self.x_axes), (w, self.w_axes)][:: -1 if self.weight_on_left else 1]
        contracted = [[axes.index(axis) for axis in self.k] for _, axes in operands]
        return jax.lax.dot_general(operands[0][0], operands[1][0], (contracted, ((), ())))

    def length(self, axes):
        return math.prod(self.sizes[axis] for axis in axes)

    def fold(self, matrix, order, axes):
        """A matrix whose flattened axes are in `order`, as a tensor with `axes`."""
        tensor = matrix.reshape([self.sizes[axis] for axis in order])
        return tensor.transpose([order.index(axis) for axis in axes])


class Operands:
    """Matrices x [M, K], w [N, K] and dy [M, N] whose rows and columns span many octaves.

    With power-of-two scales, only underflow shows where the blocks lie. The factors cancel along
    every contraction, so each element counts, and `level` takes them out of the results again.
    """

    def __init__(self, layer, rng, gain=1.0):
        m, n, k = (2.0 ** rng.integers(-6, 7, layer.length(a)) for a in (layer.m, layer.n, layer.k))
        self.x, self.w, self.dy = (
            (gain * np.outer(a, b) * rng.standard_normal((a.size, b.size))).astype(np.float32)
            for a, b in ((m, k), (n, 1 / k), (1 / m, 1 / n))
        )
        self._layer = layer
        self._factors = np.outer(m, n), np.outer(1 / m, 1 / k), np.outer(1 / n, k)

    def arguments(self):
        layer = self._layer
        x = layer.fold(self.x, layer.m + layer.k, layer.x_axes)
        w = layer.fold(self.w, layer.n + layer.k, layer.w_axes)
        return w, x, layer.fold(self.dy, layer.m + layer.n, layer.y_axes)

    def _fold(self, y, dx, dw):
        layer = self._layer
        return (
            layer.fold(y, layer.m + layer.n, layer.y_axes),
            layer.fold(dx, layer.m + layer.k, layer.x_axes),
            layer.fold(dw, layer.n + layer.k, layer.w_axes),
        )

    def emulate(self, linear):
        """(y, dx, dw), as one step of `linear`."""
        y, vjp = jax.vjp(linear, self.x, self.w)
        results = [np.asarray(result) for result in (y, *vjp(self.dy))]
        linear.end_step()
        return self._fold(*results)

    def level(self, results):
        factors = self._fold(*self._factors)
        return [np.asarray(r, np.float64) / f for r, f in zip(results, factors, strict=True)]


def step_function(layers):
    """Takes the weights, inputs and output gradients by name, and gives (y, dx, dw) by name."""

    def loss(weights, inputs, gradients):
        # Negating is exact, and makes the input a computed value, as it is in a model.
        outputs = {
            name: layer.multiply(-inputs[name], weights[name]) for name, layer in layers.items()
        }
        return sum(jnp.sum(outputs[name] * gradients[name]) for name in layers), outputs

    def step(weights, inputs, gradients):
        (dw, dx), y = jax.grad(loss, (0, 1), has_aux=True)(weights, inputs, gradients)
        return {name: (y[name], -dx[name], dw[name]) for name in layers}

    return step


def make_operands(layers, gains=(1.0,)):
    """For each step, the operands of every layer. `gains` has their size at each step."""
    rng = np.random.default_rng(0)
    return [{name: Operands(layers[name], rng, gain) for name in layers} for gain in gains]


def run_steps(step, layers, gains=(1.0,)):
    """Yields, for each step, the operands and the results of every layer."""
    for operands in make_operands(layers, gains):
        arguments = {name: operand.arguments() for name, operand in operands.items()}
        w, x, dy = ({name: arguments[name][i] for name in layers} for i in range(3))
        yield operands, step(w, {name: -value for name, value in x.items()}, dy)


def assert_matches_emulation(step, layers, options, gains=(1.0,)):
    """Returns the emulated layers, in their state after the last step."""
    linears = {name: emulation.Linear(options) for name in layers}
    for index, (operands, results) in enumerate(run_steps(step, layers, gains)):
        for name, operand in operands.items():
            pairs = operand.level(results[name]), operand.level(operand.emulate(linears[name]))
            for what, actual, expected in zip(("y", "dx", "dw"), *pairs, strict=True):
                error = distance(actual, expected)
                assert error < TOLERANCE["float32"], f"step {index}, {name}, {what}"
    return linears
