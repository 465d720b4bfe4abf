"""Which optimizers msamp-level recognizes, and that it keeps their arithmetic."""

import json
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fp8opt
import harness
import layers
import msamp

CORPUS = Path(__file__).parents[2] / "data/corpus"
X = msamp.normal(9, 16, 32)
SCHEDULE = optax.warmup_cosine_decay_schedule(1e-3, 1e-2, 2, 10)
O2 = {"msamp_level": "O2", "target": "portable"}


def by_hand(rule):
    """An optimizer from `rule(p, m, v, g, t)`. Its state has the second moments first."""

    def init(params):
        zeros = jax.tree.map(jnp.zeros_like, params)
        return {"a": zeros, "b": zeros, "t": jnp.float32(0)}

    def step(theta, s, x):
        loss, g = jax.value_and_grad(msamp.mlp_loss)(theta, x)
        new = {k: rule(theta[k], s["b"][k], s["a"][k], g[k], s["t"] + 1) for k in theta}
        p, m, v = ({k: new[k][i] for k in new} for i in range(3))
        return p, {"a": v, "b": m, "t": s["t"] + 1}, loss

    return init, step


def textbook(p, m, v, g, t):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
    return p - 0.01 * (m / (1 - 0.9**t)) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), m, v


def as_in_torch(p, m, v, g, t):
    m, v = m + (g - m) * 0.1, v * 0.999 + 0.001 * g * g
    root = jnp.sqrt(v) / jnp.sqrt(1 - 0.999**t) + 1e-8
    return p * (1 - 0.01 * 0.1) + (-0.01 / (1 - 0.9**t)) * (m / root), m, v


def with_rsqrt(p, m, v, g, t):
    g = jnp.clip(g, -0.01, 0.01) + 0.01 * p
    m, v = m - 0.1 * (m - g), v + 0.1 * (jnp.square(g) - v)
    return p - 0.01 * m * jax.lax.rsqrt(v + 1e-12), m, v


def with_powers(p, m, v, g, t):
    m, v = 0.9 * m + 0.1 * g, 0.9 * v + 0.1 * g**2.0
    return p - 0.01 * m * (1 / jnp.maximum(v**0.5, 1e-8)), m, v


def of_optax(optimizer):
    return optimizer.init, msamp.make_step(msamp.mlp_loss, optimizer)


def is_matrix(params):
    return jax.tree.map(lambda p: p.ndim == 2, params)


ADAMS = {
    "clipped adamw": of_optax(
        optax.chain(optax.clip_by_global_norm(0.1), optax.adamw(SCHEDULE, mask=is_matrix))
    ),
    "clipped updates": of_optax(optax.chain(optax.adam(0.01), optax.clip_by_global_norm(0.1))),
    "no momentum": of_optax(optax.adam(0.01, b1=0.0)),
    "injected": of_optax(optax.inject_hyperparams(optax.adamw)(SCHEDULE)),
    "bf16 nesterov": of_optax(optax.nadam(0.01, mu_dtype=jnp.bfloat16)),
    "zero_nans": of_optax(optax.chain(optax.zero_nans(), optax.adam(0.01, eps_root=1e-16))),
    **{rule.__name__: by_hand(rule) for rule in (textbook, as_in_torch, with_rsqrt, with_powers)},
}
OTHERS = {
    "sgd": (optax.sgd(0.1), "no moment"),
    "adafactor": (optax.adafactor(0.1, min_dim_size_to_factor=8), "no moment"),
    "muon": (optax.contrib.muon(0.1), "no moment"),
    "momentum": (optax.sgd(0.1, 0.9), "one moment"),
    "lion": (optax.lion(0.1), "one moment"),
    "rmsprop": (optax.rmsprop(0.1, momentum=0.9), "do not follow Adam"),
    "adabelief": (optax.adabelief(0.1), "do not follow Adam"),
    "adamax": (optax.adamax(0.1), "do not follow Adam"),
    "yogi": (optax.yogi(0.1), "do not follow Adam"),
    "amsgrad": (optax.amsgrad(0.1), "amsgrad"),
    "lamb": (optax.lamb(0.1), "LAMB"),
}


def assert_trains_alike(init, function, params=None, **options):
    """Against the same step with FP8 products and f32 storage."""
    params, batches = params or msamp.mlp_params(), [X] * 3
    step = fp8opt.jit(function, **{**O2, **options})
    state = step.pack(params, init(params), X)[:2]
    (actual,) = step.unpack(msamp.train(step, *state, batches)[0])
    plain = fp8opt.jit(function, pow2=True, target="portable")
    expected = msamp.train(plain, params, init(params), batches)[0]
    # With no momentum, nothing averages the noise of stochastic rounding.
    for name, start in params.items():
        assert layers.distance(actual[name] - start, expected[name] - start) < 0.12, name
    return {entry["name"]: entry for entry in step.report["optimizer"]["parameters"]}


def find(init, function, params=None, **options):
    params = params or msamp.mlp_params()
    step = fp8opt.jit(function, **{**O2, **options})
    step.init(params, init(params), X)
    return {entry["name"]: entry for entry in step.report["optimizer"]["parameters"]}


@pytest.mark.parametrize("name", ADAMS)
def test_spellings_of_adam(name):
    found = find(*ADAMS[name])
    assert {k: each["converted"] for k, each in found.items()} == is_matrix(msamp.mlp_params())
    for each in found.values():
        is_second_first = each["second_moment"]["argument"] < each["first_moment"]["argument"]
        assert is_second_first == (ADAMS[name][1].__name__ == "step")


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n == "with_powers" else pytest.mark.exhaustive) for n in ADAMS],
)
def test_the_arithmetic_is_kept(name):
    assert_trains_alike(*ADAMS[name])


def test_an_update_that_no_kernel_can_hold_is_left_to_the_host():
    def in_f64(p, m, v, g, t):
        wide, m, v = textbook(p.astype(jnp.float64), m, v, g, t)
        return wide.astype(p.dtype), m, v

    with jax.enable_x64():
        assert_trains_alike(*by_hand(in_f64), target="cpu")


@pytest.mark.parametrize("name", OTHERS)
def test_other_optimizers_are_refused(name):
    optimizer, reason = OTHERS[name]
    with pytest.raises(fp8opt.Error, match=f"optimizer of 'down' is not recognized: .*{reason}"):
        find(*of_optax(optimizer))


@pytest.mark.filterwarnings("error:fp8opt")
def test_frozen_unused_and_scalar_parameters():
    params = {**msamp.mlp_params(), "unused": np.ones((4, 4), np.float32), "gain": np.float32(1)}
    labels = {name: "frozen" if name == "up" else "adam" for name in params}
    optimizer = optax.multi_transform(
        {"adam": optax.adam(0.01), "frozen": optax.set_to_zero()}, labels
    )
    function = msamp.make_step(lambda p, x: p["gain"] * msamp.mlp_loss(p, x), optimizer)
    assert set(find(optimizer.init, function, params)) == {"bias", "down", "unused"}


@pytest.mark.exhaustive
def test_other_results_are_left_alone():
    optimizer = optax.adamw(0.01)

    def function(params, state, x):
        grads = jax.grad(msamp.mlp_loss)(params, x)
        updates, opt_state = optimizer.update(grads, state["adam"], params)
        params = optax.apply_updates(params, updates)
        average = optax.incremental_update(params, state["average"], 0.1)
        return params, {"adam": opt_state, "average": average}, (updates, optax.tree.norm(updates))

    def init(params):
        return {"adam": optimizer.init(params), "average": params}

    step, params = fp8opt.jit(function, **O2), msamp.mlp_params()
    new, state, (updates, _) = step(*step.pack(params, init(params), X))
    assert msamp.types(new["up"]) == ["float16"]
    assert msamp.types(state["average"]["up"]) == msamp.types(updates["up"]) == ["float32"]
    assert layers.distance(state["average"]["up"] - params["up"], 0.1 * updates["up"]) < 0.05


@pytest.mark.filterwarnings("error:fp8opt")
def test_a_target_network_is_no_second_optimizer():
    optimizer = optax.adam(0.01)

    def function(params, state, x):
        step = msamp.make_step(msamp.mlp_loss, optimizer)
        params, adam, loss = step(params, state["adam"], x * msamp.mlp_loss(state["target"], x))
        target = optax.incremental_update(params, state["target"], 0.1)
        return params, {"adam": adam, "target": target}, loss

    found = find(lambda params: {"adam": optimizer.init(params), "target": params}, function)
    assert {k: each["converted"] for k, each in found.items()} == is_matrix(msamp.mlp_params())


def test_a_trained_weight_that_stays_wide_is_warned_about():
    init, step = of_optax(optax.adam(0.01))

    def with_a_padding_row(params, opt_state, x):
        params, *others = step(params, opt_state, x)
        return {**params, "up": params["up"].at[0].set(0)}, *others

    def with_its_own_master(params, state, x):
        grads = jax.grad(msamp.mlp_loss)(params, x)
        updates, adam = optax.adam(0.01).update(grads, state["adam"])
        master = optax.apply_updates(state["master"], updates)
        return optax.tree.cast(master, jnp.bfloat16), {"adam": adam, "master": master}

    with pytest.warns(UserWarning, match="does not narrow 'up': it has a gradient"):
        assert set(find(init, with_a_padding_row)) == {"bias", "down"}
    with pytest.warns(UserWarning, match="does not narrow '(up|down)' and 1 more"):
        find(lambda params: {"adam": init(params), "master": params}, with_its_own_master)


def test_a_branch_that_skips_an_update_may_carry_any_types():
    init, step = of_optax(optax.adam(0.01))
    others = np.zeros(3, np.uint8), np.zeros(2, bool), np.ones(2, np.complex64)

    def function(params, state, x):
        *new, loss = step(params, state[0], x)
        taken = new[0], (new[1], state[1] + 1, ~state[2], state[3] * 2)
        return *jax.lax.cond(x[0, 0] > 0, lambda: taken, lambda: (params, state)), loss

    compiled, params = fp8opt.jit(function, **O2), msamp.mlp_params()
    *state, _ = compiled.pack(params, (init(params), *others), X)
    msamp.assert_same_bits(compiled(*state, -abs(X))[:2], state)
    msamp.assert_same_bits(
        compiled(*state, abs(X))[1][1:], (others[0] + 1, ~others[1], others[2] * 2)
    )


def test_a_step_without_its_optimizer_is_refused():
    init, one = of_optax(optax.adam(0.01))

    def several(params, opt_state, x):
        return jax.lax.fori_loop(0, 3, lambda _, state: one(*state, x)[:2], (params, opt_state))

    for function in several, lambda params, _, x: jax.grad(msamp.mlp_loss)(params, x):
        with pytest.raises(fp8opt.Error, match="found no Adam"):
            find(init, function)


NAMES = {"parameters": "params", "first_moments": "*/mu/*", "second_moments": "*/nu/*"}


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", ["portable", "cpu"])
def test_named_parts(target):
    found = assert_trains_alike(*of_optax(optax.yogi(0.01)), target=target, **NAMES)
    assert [each["first_moment"]["type"] for each in found.values()] == ["f8E4M3FN"] * 3


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"first_moments": None}, "3 parameters, 0 first moments and 3 second moments"),
        ({"first_moments": "*/m/*"}, "matches no float tensor argument; there are params/bias"),
        ({"first_moments": "*/nu/*"}, "named as two parts"),
        ({"parameters": 0, "first_moments": 5, "second_moments": 7}, "has another shape"),
    ],
)
def test_badly_named_parts(names, message):
    with pytest.raises(fp8opt.Error, match=message):
        find(*of_optax(optax.yogi(0.01)), **{**NAMES, **names})


@pytest.mark.parametrize(
    "name",
    ["gpt2_train", "gpt2_grad_accum", "gpt2_named_sharding", "llama_scan_remat", "mlp_shard_map"],
)
def test_corpus(name, tmp_path):
    text, report = (CORPUS / f"{name}.mlir").read_text(), tmp_path / "report.json"
    options = f"msamp-level=O3 zero-stage=2 min-size=0 report={report}"
    harness.fp8_opt(text, f"--fp8-pipeline={options}")
    report = json.loads(report.read_text())
    found = report["optimizer"]["parameters"]
    assert len(found) == len(set(re.findall(r'\]\.mu\[[^"]*', text)))
    sites = {gemm["site"] for gemm in report["gemms"] if gemm["converted"]}
    assert {each["name"] for each in found if each["converted"]} == sites
