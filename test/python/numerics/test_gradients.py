"""Outputs and gradients of fp8opt.jit against the emulation, under every recipe and format."""

import itertools
import re
from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emulation
import layers
from examples import gpt
from layers import TOLERANCE, Layer, distance

LAYERS = {
    "odd": Layer("btk", "kn", {"b": 3, "t": 47, "k": 150, "n": 133}),
    # A swapped axis still fits a square.
    "square": Layer("mk", "nk", dict.fromkeys("mnk", 160)),
    "left": Layer("km", "nk", dict.fromkeys("mnk", 160), weight_on_left=True),
    "heads": Layer("bhtd", "hgdn", {"b": 2, "h": 4, "t": 80, "d": 40, "g": 4, "n": 40}),
}
# The size of the tensors at each step: a spike saturates, then leaves the history.
GAINS = 1.0, 1.0, 40.0, 0.5, 0.5, 0.1
CONFIG = gpt.Config(vocabulary=256, context=20, width=48, heads=2, layers=1)


def each_recipe(**quick):
    """Every recipe and format on both targets. Those that no pattern picks run in `make accept`."""
    cases = []
    for target, options in itertools.product(quick, emulation.RECIPES):
        name = emulation.describe(options)
        marks = () if re.search(quick[target], name) else pytest.mark.exhaustive
        cases.append(pytest.param(options, target, marks=marks, id=f"{name},target={target}"))
    return pytest.mark.parametrize(("options", "target"), cases)


def with_short_history(options):
    return {**options, "amax_history_len": 2} if options["recipe"] == "delayed" else options


@each_recipe(cpu=".", portable="mxfp8,.*e4m3|hif8|delayed.*hybrid")
def test_dimension_numbers(options, target, tmp_path):
    options, delayed = with_short_history(options), options["recipe"] == "delayed"
    step = layers.exact_jit(layers.step_function(LAYERS), target=target, strict=True, **options)
    gains = GAINS if delayed else GAINS[:1]
    linears = layers.assert_matches_emulation(step, LAYERS, options, gains=gains)
    if delayed:
        layers.assert_same_state(step, linears, tmp_path / "state.safetensors")


def test_the_tolerance_tells_all_recipes_apart():
    operands = layers.Operands(LAYERS["square"], np.random.default_rng(0))
    earlier = layers.Operands(LAYERS["square"], np.random.default_rng(1))

    def second_step(options):
        """In the first, delayed scaling is current scaling."""
        earlier.emulate(linear := emulation.Linear(options))
        return operands.level(operands.emulate(linear))[1:]

    gradients = {
        emulation.describe(options): second_step(options)
        for options in [*emulation.RECIPES, {"enabled": False}]
    }
    for a, b in itertools.combinations(gradients, 2):
        assert max(map(distance, gradients[a], gradients[b])) > 20 * TOLERANCE["float32"], (a, b)


def gpt_kernels(params):
    """The weights, in the order that the model uses them."""
    names = "attn/c_attn", "attn/c_proj", "mlp/c_fc", "mlp/c_proj"
    modules = (params["h_0"][name.split("/")[0]][name.split("/")[1]] for name in names)
    kernels = {f"h_0/{name}/kernel": m["kernel"] for name, m in zip(names, modules, strict=True)}
    return {**kernels, "wte": params["wte"].T}


def gpt_loss(params, tokens, project=gpt._project):
    with mock.patch.object(gpt, "_project", project):
        return gpt.loss(params, tokens, CONFIG, jnp.bfloat16)


def tapped_gpt(params, tokens):
    """The gradients, and what went into and came out of each product in both directions."""
    project = gpt._project

    def loss(params, zeros):
        seen = []

        def tap(x, kernel, result):
            at_input, at_output = zeros[len(seen)]
            seen.append((x, project(x + at_input.astype(x.dtype), kernel, result)))
            return seen[-1][1] + at_output.astype(result)

        return gpt_loss(params, tokens, tap), seen

    shapes = [kernel.shape for kernel in gpt_kernels(params).values()]
    zeros = [[jnp.zeros((*tokens[:, 1:].shape, n)) for n in shape] for shape in shapes]
    (grads, backward), forward = jax.grad(loss, (0, 1), has_aux=True)(params, zeros)
    return gpt_kernels(grads), forward, backward


def gpt_batch(seed):
    # These tokens leave the upper half of the embedding with the output head's gradient alone.
    return np.random.default_rng(seed).integers(128, size=(7, CONFIG.context + 1), dtype=np.int32)


@each_recipe(cpu="delayed.*hybrid|32x32.*e4m3", portable="current.*hybrid")
def test_each_layer_of_the_gpt(options, target, tmp_path):
    """One flipped rounding soon changes all later ones, so each layer gets the real operands."""
    options, delayed = with_short_history(options), options["recipe"] == "delayed"
    step = layers.exact_jit(tapped_gpt, target=target, strict=True, keep_layers="none", **options)
    linears = {site: emulation.Linear(options) for site in gpt_kernels(gpt.init(CONFIG, 0))}
    for seed in range(5 if delayed else 1):
        params = gpt.init(CONFIG, seed)
        grads, forward, backward = jax.device_get(step(params, gpt_batch(seed)))
        for i, (site, kernel) in enumerate(gpt_kernels(params).items()):
            x, y, dx, dy = (a.reshape(-1, a.shape[-1]) for a in (*forward[i], *backward[i]))
            w = kernel.T.astype(x.dtype)
            expected_y, vjp = jax.vjp(partial(linears[site], result_type=y.dtype), x, w)
            expected_dx, dw = jax.device_get(vjp(dy.astype(y.dtype)))
            rows = slice(128 if site == "wte" else 0, None)
            errors = distance(y, expected_y), distance(dx, expected_dx)
            errors += (distance(grads[site].T[rows], dw[rows]),)
            assert max(errors) < TOLERANCE["bfloat16"], f"step {seed}, {site}: y, dx, dw {errors}"
            linears[site].end_step()
    if delayed:
        layers.assert_same_state(step, linears, tmp_path / "state.safetensors")


@pytest.mark.parametrize("target", ["cpu", pytest.param("portable", marks=pytest.mark.exhaustive)])
def test_every_gradient_of_the_untouched_gpt(target):
    """End to end, roundings diverge, so this can only bound the error by FP8's own noise."""
    params, tokens = gpt.init(CONFIG, 0), gpt_batch(0)

    def project(x, kernel, result):
        y = emulation.Linear({})(x.reshape(-1, x.shape[-1]), kernel.astype(x.dtype).T, result)
        return y.reshape(*x.shape[:-1], -1)

    expected = jax.jit(jax.grad(gpt_loss), static_argnums=2)(params, tokens, project)
    step = layers.exact_jit(jax.grad(gpt_loss), target=target, strict=True, keep_layers="none")
    actual = jax.tree.leaves(step(params, tokens))
    for (path, b), a in zip(jax.tree.leaves_with_path(expected), actual, strict=True):
        norms = np.linalg.norm(a), np.linalg.norm(b)
        assert norms[0] == pytest.approx(norms[1], rel=0.05), path
        assert np.vdot(a, b) / np.prod(norms) > 0.98, path
