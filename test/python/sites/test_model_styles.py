"""Models in many styles get the roles that their structure implies, and the right gradients."""

import functools
import re

import jax
import numpy as np
import pytest

import graphs
from models import experts, flax_models, plain, training
from models.common import mean_square

MODELS = [*plain.MODELS, *training.MODELS, *experts.MODELS, *flax_models.MODELS]
# XLA takes seconds to compile each of these.
SLOW = flax_models.linen_scan, flax_models.nnx_sequential
USUAL = [case for case in graphs.spread(MODELS) if case[0] not in SLOW][::2]


@functools.cache
def build(make):
    """Heads, routers and adapters have roles to find too."""
    model = make()
    model.options["keep_layers"] = "none"
    return model


def number_arguments(sites, arguments):
    """The same sites, named as they are in a module without locations."""
    paths = [
        jax.tree_util.keystr(path[1:], simple=True, separator="/").removesuffix("/value")
        for path, _ in jax.tree.leaves_with_path(arguments)
    ]

    def rename(match):
        return f"arg{paths.index(match[0])}" if match[0] in paths else match[0]

    return {re.sub(r"^[^#[]+", rename, site): roles for site, roles in sites.items()}


@pytest.mark.parametrize("make", MODELS)
def test_roles_and_names(make):
    model = build(make)
    function, arguments = model.step()
    source = graphs.export(function, *arguments)
    for flags, sites in (
        ((), model.sites),
        (("--strip-debuginfo",), number_arguments(model.sites, arguments)),
    ):
        report = graphs.report_of(source, *flags, recipe="delayed", strict=True, **model.options)
        assert graphs.sites(report) == sites
        assert graphs.count(report, "activation") == model.activations
        assert graphs.count(report, "other") == model.others


@functools.cache
def run_wide(make):
    function, arguments = build(make).measured()
    return graphs.run_wide(function, *arguments)


@pytest.mark.filterwarnings("ignore:.*no calibration")
@pytest.mark.parametrize(("make", "recipe", "target"), graphs.sweep(MODELS, USUAL))
def test_results_are_within_the_noise_of_fp8(make, recipe, target):
    model = build(make)
    function, arguments = model.measured()
    step = graphs.jit(function, recipe=recipe, target=target, **model.options)
    # Delayed scales settle one layer of the backward pass at a time, where gradients underflow.
    for _ in range(4):
        results = step(*arguments)
    assert graphs.sites(step.report) == model.sites
    # Over random weights, a norm's ratio in these deeper models has mean 1 and a deviation of 7%.
    limits = {"norm": 0.2, "cosine": 0.95} if make in flax_models.MODELS else {}
    graphs.assert_within_noise(results, run_wide(make), **limits)


@pytest.mark.parametrize(
    ("make", "recipe", "target"),
    graphs.spread([training.muon, plain.lora_separate, experts.ragged, plain.rnn]),
)
def test_training_follows_the_unconverted_model(make, recipe, target):
    model = build(make)
    function, (params, _, *inputs) = model.step()

    def train(step):
        state, losses = (params, model.optimizer.init(params)), []
        for _ in range(40):
            *state, loss = step(*state, *inputs)
            losses.append(loss)
        return np.array(losses)

    ours = train(graphs.jit(function, recipe=recipe, target=target, **model.options))
    assert ours[-1] < 0.8 * ours[0]
    assert ours == pytest.approx(train(jax.jit(function, compiler_options=graphs.QUICK)), rel=0.05)


def test_a_gradient_penalty_recomputes_nothing():
    """Its second derivative contracts the same axes as the forward pass, on other data."""
    model = plain.mlp()
    function = jax.grad(lambda params, x: (jax.grad(model.function, 1)(params, x) ** 2).sum())
    step = graphs.jit(function, recipe="delayed", target="portable")
    for _ in range(8):
        grads = step(model.params, *model.inputs)
    assert not any(gemm["recomputed"] for gemm in step.report["gemms"])
    graphs.assert_within_noise(grads, graphs.run_wide(function, model.params, *model.inputs))


def test_a_convolution_is_listed_and_left():
    function, arguments = build(flax_models.vit).step()
    gemms = graphs.report_of(graphs.export(function, *arguments))["gemms"]
    others = [(g["converted"], g["reason"]) for g in gemms if g["role"] == "other"]
    assert others == [(False, "it is a convolution")] * 2


def test_a_loop_of_unknown_length_has_no_count_of_runs():
    function, arguments = plain.decoding_in_a_while_loop().step()
    gemms = graphs.report_of(graphs.export(function, *arguments))["gemms"]
    assert [gemm["runs"] for gemm in gemms] == [None] * 6


@pytest.mark.parametrize("target", graphs.TARGETS)
@pytest.mark.parametrize("recipe", ["current", "delayed"])
@pytest.mark.parametrize("ragged", [False, True], ids=["batched", "ragged"])
def test_each_expert_has_a_scale_of_its_own(ragged, recipe, target):
    """Under one scale, every expert but the last would round to zero."""
    model = experts.batched()
    magnitudes = (1e-6 ** np.arange(3, -1, -1, dtype=np.float32))[:, None, None]
    w, x = model.params["up"] * magnitudes, model.inputs[0]

    def loss(w, x):
        if ragged:
            y = jax.lax.ragged_dot(x, w, np.full(4, 14, np.int32)).reshape(4, 14, -1)
        else:
            y = jax.numpy.einsum("ecd,edf->ecf", x.reshape(4, 14, -1), w)
        return mean_square(y), list(y / magnitudes)

    function = jax.grad(loss, has_aux=True)
    step = graphs.jit(function, recipe=recipe, target=target)
    step(w, x)
    graphs.assert_within_noise(step(w, x), graphs.run_wide(function, w, x))


@pytest.mark.parametrize(("recipe", "target"), [("delayed", "portable"), ("mxfp8", "cpu")])
def test_ragged_dot_as_it_is_lowered_for_a_gpu(recipe, target):
    model = build(experts.ragged)
    function, arguments = model.measured()
    source = graphs.export(function, *arguments, platform="cuda")
    assert source.count('"chlo.ragged_dot"(') == 6
    module, report, _ = graphs.run_tool(source, recipe=recipe, target=target)
    assert graphs.sites(report) == model.sites

    leaves = jax.tree.leaves(arguments)
    step = graphs.load(module)
    for _ in range(3):
        results = step(*leaves)
    graphs.assert_within_noise(results, run_wide(experts.ragged))
