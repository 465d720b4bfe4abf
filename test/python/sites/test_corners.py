"""Graphs on which a plausible shortcut in the compiler gives wrong numbers or a wrong report."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import graphs
from layers import distance

FP8_ERROR = 0.2


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def weights(*leading, seed=1):
    return normal(*leading, 32, 32, seed=seed) / 6


X = normal(16, 32)


def run_layers(stack, x, layer=lambda h, w: jnp.tanh(h @ w)):
    return lax.scan(lambda h, w: (layer(h, w), None), x, stack)[0]


def kept(function, *args, **options):
    report = graphs.report_of(graphs.export(function, *args), **options)
    return {
        gemm["site"]: gemm.get("kept_slices", "all")
        for gemm in report["gemms"]
        if "kept_slices" in gemm or not gemm["converted"]
    }


def test_every_pull_back_records_its_gradient():
    def pull_twice(params, x, g):
        _, back = jax.vjp(lambda x: x @ params["w"], x)
        return back(g * 1e-3)[0], back(g)[0]

    args = {"w": weights()}, X, normal(16, 32, seed=2)
    step = graphs.jit(pull_twice, recipe="delayed", target="portable")
    step(*args)
    assert distance(step(*args)[1], pull_twice(*args)[1]) < FP8_ERROR


@pytest.mark.parametrize("options", [{"recipe": "delayed"}, {"keep_first": 1}], ids=graphs.describe)
def test_shard_map_in_a_scan_knows_its_layer(options):
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("d",))
    layer = jax.shard_map(
        lambda h, w: jnp.tanh(h @ w),
        mesh=mesh,
        in_specs=(jax.P("d"), jax.P()),
        out_specs=jax.P("d"),
    )
    gradient = jax.grad(lambda params, x: jnp.sum(run_layers(params["w"], x, layer) ** 2))
    args = {"w": weights(3)}, X
    step = graphs.jit(gradient, target="portable", **options)
    step(*args)
    assert 1e-3 < distance(step(*args)["w"], jax.jit(gradient)(*args)["w"]) < FP8_ERROR
    assert graphs.sites(step.report) == {"w": "fdw"}


def test_a_transposed_result_that_feeds_a_layer_is_still_converted():
    source = graphs.export(
        lambda p, x: (p["w"] @ x.T).T @ p["v"], {"w": weights(), "v": weights()}, X
    )
    module, _, _ = graphs.run_tool(source, target="dialect")
    assert (module.count("fp8.dot "), module.count('"stablehlo.dot_general"')) == (2, 0)


def test_a_layer_is_a_numbered_folder_even_if_its_weights_are_indexed():
    def forward(params, x):
        for layer in params["t5"]:
            x = ((x @ layer["wi"][0]) * (x @ layer["wi"][1])) @ layer["wo"]
        return x

    params = {"t5": [{"wi": weights(2), "wo": weights()} for _ in range(3)]}
    assert set(kept(forward, params, X, keep_last=1)) == {"t5/2/wi[0]", "t5/2/wi[1]", "t5/2/wo"}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*[1]", {"w1": [1], "proj": [1]}),
        ("p*", {"proj": "all"}),
        ("params/w*[0]", {"w1": [0]}),
        ("w[0-9]", {"w1": "all"}),
    ],
)
def test_a_pattern_matches_only_what_it_spells(pattern, expected):
    def forward(params, x):
        return run_layers(params, x, lambda h, p: jnp.tanh(h @ p["w1"]) @ p["proj"])

    assert kept(forward, {"w1": weights(3), "proj": weights(3)}, X, exclude=pattern) == expected


def test_evaluation_reads_each_sites_own_input_scale():
    params, x = {"a": weights(), "b": weights(seed=2)}, X * 1e-4
    train = graphs.jit(lambda params, x: x @ params["b"], recipe="delayed", calibrate=True)
    train(params, x)
    evaluate = graphs.jit(lambda params, x: (x @ params["a"], x @ params["b"]), state=train.state)
    with pytest.warns(UserWarning, match="a/input"):
        _, y = evaluate(params, x)
    assert distance(y, x @ params["b"]) < FP8_ERROR


def test_attentions_state_alone_does_not_mean_delayed():
    def attend(params, x):
        return jnp.sum(jax.nn.softmax((x @ params["w"]) @ jnp.tanh(x).T) @ jnp.cos(x))

    args = {"w": weights()}, X
    train = graphs.jit(jax.grad(attend), dpa=True, target="portable")
    train(*args)
    evaluate = graphs.jit(attend, state=train.state, target="portable")
    with pytest.warns(UserWarning, match="not used"):
        evaluate(*args)
    assert evaluate.report["recipe"]["recipe"] == "current"


@pytest.mark.filterwarnings("ignore:.*nothing was converted")
@pytest.mark.parametrize(("trips", "divisor"), [(2, 1), (4, 2)])
def test_a_stack_that_a_loop_fills_only_in_part_keeps_its_other_entries(trips, divisor):
    def forward(params, x):
        def overwrite(i, stack):
            return lax.dynamic_update_index_in_dim(stack, params["v"], i // divisor, 0)

        return run_layers(lax.fori_loop(0, trips, overwrite, params["w"]), x)

    args = {"w": weights(4), "v": weights()}, X
    assert distance(graphs.jit(forward, target="portable")(*args), forward(*args)) < FP8_ERROR


def test_each_index_is_clamped_on_its_own():
    def forward(params, x, i, j):
        entry = lax.dynamic_index_in_dim(params["w"], i, keepdims=False)
        return x @ lax.dynamic_index_in_dim(entry, j, keepdims=False)

    args = {"w": weights(2, 3)}, X, 0, 4
    assert (
        1e-3 < distance(graphs.jit(forward, target="portable")(*args), forward(*args)) < FP8_ERROR
    )


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_a_complex_ragged_product_is_left_alone(platform):
    args = X.astype(np.complex64), weights(2).astype(np.complex64), np.array([6, 10], np.int32)
    report = graphs.report_of(graphs.export(lax.ragged_dot, *args, platform=platform))
    assert [gemm["converted"] for gemm in report["gemms"]] == [False]
