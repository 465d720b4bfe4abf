"""keep-layers: which layers are heads, routers and adapters, and what becomes of them."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import optax
import pytest

import fp8opt
import graphs
import msamp
from layers import distance
from models.common import (
    HIDDEN,
    VOCAB,
    WIDTH,
    cross_entropy,
    features,
    mean_square,
    rms_norm,
    tokens,
    weights,
)

DATA = Path(__file__).parents[2] / "data"
UP, DOWN, SQUARE, TABLE = (WIDTH, HIDDEN), (HIDDEN, WIDTH), (WIDTH, WIDTH), (VOCAB, WIDTH)
NARROW, WIDEN = (WIDTH, 16), (16, WIDTH)


def find_kinds(report):
    found = {}
    for gemm in report["gemms"]:
        if match := re.match(r"keep-layers keeps each (\w+)", gemm.get("reason", "")):
            found[gemm["site"]] = match[1]
    assert not found.keys() & graphs.sites(report).keys()
    return found


def assert_kinds(function, shapes, x, expected, trains=True):
    """In evaluation and in training. No name says anything, unless the case is about names."""
    params = weights(**shapes)
    steps = [function, jax.value_and_grad(lambda params, x: mean_square(function(params, x)))]
    for step in steps[: 1 + trains]:
        assert find_kinds(graphs.report_of(graphs.export(step, params, x), strict=True)) == expected


def mlp(p, x):
    return jax.nn.silu(x @ p["a"]) @ p["b"]


def embed(p, ids):
    x = jnp.take(p["t"], ids, axis=0)
    return rms_norm(x + mlp(p, x))


@pytest.mark.parametrize(
    ("head", "shapes", "site"),
    [
        (lambda p, x: x @ p["t"].T, {}, "t"),
        (lambda p, x: 30 * jnp.tanh(jnp.einsum("btd,vd->btv", x, p["t"] / 4) / 30), {}, "t"),
        (lambda p, x: x @ p["c"], {"c": (WIDTH, VOCAB)}, "c"),
        (lambda p, x: x @ p["head"], {"head": NARROW}, "head"),
        (lambda p, x: x @ p["c"], {"c": SQUARE}, None),
    ],
    ids=["tied", "scaled and capped", "untied", "named", "an encoder"],
)
def test_the_head_of_a_model_with_an_embedding(head, shapes, site):
    shapes = {"t": TABLE, "a": UP, "b": DOWN, **shapes}
    expected = {site: "head"} if site else {}
    assert_kinds(lambda p, ids: head(p, embed(p, ids)), shapes, tokens(), expected)


@pytest.mark.parametrize(
    ("finish", "is_head"),
    [
        (lambda y: cross_entropy(y + 1, tokens() % WIDTH), True),
        (lambda y: jnp.vdot(jax.nn.log_softmax(y[:, :-1]), features("labels")[:, 1:]), True),
        (lambda y: y.argmax(-1), True),
        (lambda y: y, False),
        (lambda y: jax.nn.sigmoid(y).sum(), False),
        (lambda y: jnp.exp(-y * y) + y.max(), False),
    ],
)
def test_the_last_layer_of_an_mlp_is_a_head_only_if_it_classifies(finish, is_head):
    expected = {"b": "head"} if is_head else {}
    assert_kinds(lambda p, x: finish(mlp(p, x)), {"a": UP, "b": DOWN}, features(), expected)


@pytest.mark.parametrize(("name", "is_head"), [("lm_head", True), ("head", False)])
def test_a_name_is_evidence_only_for_a_last_layer(name, is_head):
    def last(p, x):
        return jnp.tanh(x @ p["a"]) @ p[name]

    assert_kinds(last, {"a": UP, name: DOWN}, features(), {name: "head"} if is_head else {})
    assert_kinds(lambda p, x: x @ p[name] @ p["a"], {"a": DOWN, name: UP}, features(), {})


def test_a_softmax_between_layers_makes_no_head():
    def scanned(p, x):
        return jax.nn.softmax(jax.lax.scan(lambda x, w: (x + x @ w, None), x, p["a"])[0])

    assert_kinds(scanned, {"a": (3, *SQUARE)}, features(), {})
    shapes = {"a": UP, "b": DOWN}
    assert_kinds(lambda p, x: jax.nn.softmax(x @ p["a"]) @ p["b"], shapes, features(), {})


CHOICES = {
    "top_k": lambda scores: jax.lax.top_k(jax.nn.softmax(scores), 2)[1],
    "approximate": lambda scores: jax.lax.approx_max_k(scores, 2)[1],
    "argsort": lambda scores: jnp.argsort(-jax.nn.sigmoid(scores))[..., :2],
    "argmax": lambda scores: scores.argmax(-1, keepdims=True),
}


@pytest.mark.parametrize("name", CHOICES)
def test_a_router_feeds_a_choice(name):
    def layer(x, p):
        x = x + x @ p["o"]
        scores = rms_norm(x) @ p["r"]
        gates = jax.nn.one_hot(CHOICES[name](scores), 16).sum(-2) * jax.nn.softmax(scores)
        return x + (jnp.einsum("btd,edf->btef", x, p["e"]) * gates[..., None]).sum(-2), None

    shapes = {"o": SQUARE, "r": NARROW, "e": (16, *SQUARE)}
    assert_kinds(lambda p, x: layer(x, p)[0], shapes, features(), {"r": "router"})
    if name == "top_k":
        stacked = {key: (2, *shape) for key, shape in shapes.items()}
        assert_kinds(
            lambda p, x: jax.lax.scan(layer, x, p)[0], stacked, features(), {"r": "router"}
        )


def test_the_gate_of_an_mlp_is_no_router():
    def gated(p, x):
        return (jax.nn.silu(x @ p["gate"]) * (x @ p["a"])) @ p["b"]

    assert_kinds(gated, {"gate": UP, "a": UP, "b": DOWN}, features(), {})


def dropout(x):
    return jnp.where(jax.random.bernoulli(jax.random.key(0), 0.9, x.shape), x / 0.9, 0)


@pytest.mark.parametrize(
    ("function", "is_adapter"),
    [
        (lambda p, x: x @ p["c"] + x @ p["a"] @ p["b"], True),
        (lambda p, x: (x @ p["c"] + 1) + 2 * (dropout(x) @ p["a"] @ p["b"]), True),
        (lambda p, x: x @ p["a"] @ p["b"] @ p["c"], False),
        (lambda p, x: (y := x + x @ p["c"]) + mlp(p, rms_norm(y)), False),
    ],
    ids=["plain", "with dropout", "a factored layer", "a small expert"],
)
def test_an_adapter_is_added_to_its_base(function, is_adapter):
    def model(p, x):
        return function(p, jnp.tanh(x @ p["first"]))

    shapes = {"first": SQUARE, "a": NARROW, "b": WIDEN, "c": SQUARE}
    assert_kinds(model, shapes, features(), dict.fromkeys("ab", "adapter") if is_adapter else {})


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (lambda p, x: jax.nn.log_softmax(mlp(p, x)), {"a": UP, "b": DOWN}, {"b": "head"}),
        (
            lambda p, x: x @ p["c"] + x @ p["a"] @ p["b"],
            {"a": NARROW, "b": WIDEN, "c": SQUARE},
            {"a": "adapter", "b": "adapter"},
        ),
        (
            lambda p, x: CHOICES["argmax"](x @ p["r"]) * (x @ p["c"]),
            {"r": NARROW, "c": SQUARE},
            {"r": "router"},
        ),
    ],
    ids=["head", "adapter", "router"],
)
def test_an_ensemble_keeps_what_one_model_keeps(function, shapes, expected):
    stacked = {name: (3, *shape) for name, shape in shapes.items()}

    def ensemble(p, x):
        return jax.vmap(function)(p, jnp.stack([x, 2 * x, 3 * x]))

    assert_kinds(ensemble, stacked, features(), expected)


def test_names_stand_in_for_an_adapters_base():
    def model(p, x):
        return jnp.tanh(x @ p["first"]) @ p["lora_a"] @ p["lora_b"]

    shapes = {"first": SQUARE, "lora_a": NARROW, "lora_b": WIDEN}
    assert_kinds(model, shapes, features(), {"lora_a": "adapter", "lora_b": "adapter"})


@pytest.mark.parametrize(
    "file",
    [
        "corpus/gpt2_infer_args.mlir",
        "corpus/gpt2_infer_consts.mlir",
        "corpus/gpt2_grad_accum.mlir",
        "corpus/llama_scan_remat.mlir",
        "linalg/gpt2_joint.mlir",
        "linalg/gpt2_infer_dynamic.mlir",
        "linalg/llama_infer.mlir",
    ],
)
def test_a_real_export_has_one_head_even_without_names(file):
    report = graphs.report_of((DATA / file).read_text(), "--strip-debuginfo", min_size=0)
    assert list(find_kinds(report).values()) == ["head"]


def logits(params, x):
    return jnp.tanh(x @ params["c"] + x @ params["a"] @ params["b"]) @ params["d"]


def loss(params, x):
    return cross_entropy(logits(params, x), tokens())


PARAMS, X = weights(a=NARROW, b=WIDEN, c=SQUARE, d=(WIDTH, VOCAB)), features()


@pytest.mark.parametrize(
    ("options", "converted"),
    [
        ({}, "c"),
        ({"keep_layers": "none"}, "abcd"),
        ({"keep_layers": ["head", "router"]}, "abc"),
        ({"include": ["c", "d"]}, "cd"),
    ],
)
def test_the_option(options, converted):
    source = graphs.export(jax.value_and_grad(loss), PARAMS, X)
    assert graphs.sites(graphs.report_of(source, **options)).keys() == set(converted)


@pytest.mark.parametrize("target", graphs.TARGETS)
def test_a_kept_layer_computes_in_high_precision(target):
    function = jax.value_and_grad(loss)
    step = graphs.jit(function, recipe="delayed", exclude="c", target=target)
    with pytest.warns(UserWarning, match="nothing was converted.*keep-layers"):
        graphs.assert_same(step(PARAMS, X), graphs.run_wide(function, PARAMS, X))


@pytest.mark.filterwarnings("error:fp8opt")
def test_a_state_fits_whether_or_not_a_layer_is_kept(tmp_path):
    """With keep-layers=none, the state is the one that release 0.1.0 made."""
    options = {"recipe": "delayed", "target": "portable"}
    converting = graphs.jit(jax.value_and_grad(loss), keep_layers="none", **options)
    converting(PARAMS, X)
    converting.state.save(tmp_path / "state")
    step = graphs.jit(jax.value_and_grad(loss), **options)
    step.state.load(tmp_path / "state")
    assert step.state.scales() == converting.state.scales()
    step(PARAMS, X)

    fresh = graphs.jit(jax.value_and_grad(loss), **options)
    fresh(PARAMS, X)
    assert fresh.state.scales().keys() == converting.state.scales().keys()
    # Without its loss the classifier's last layer is like any other, but the state knows it.
    serve = fp8opt.freeze(logits, PARAMS, state=fresh.state, **options)
    assert distance(serve(X), logits(PARAMS, X)) < 0.1
    assert graphs.sites(serve.report).keys() == {"c"}


@pytest.mark.parametrize("level", ["O1", "O3"])
def test_a_packed_tree_fits_whether_or_not_a_layer_is_kept(level):
    optimizer = optax.adam(1e-2)
    function, arguments = msamp.make_step(loss, optimizer), (PARAMS, optimizer.init(PARAMS), X)
    options = {"target": "portable", **msamp.LEVELS[level]}
    step = graphs.jit(function, **options)
    packed = graphs.jit(function, keep_layers="none", **options).pack(*arguments)
    *state, first = step(*packed)
    assert jax.tree.structure(tuple(state)) == jax.tree.structure(tuple(packed[:2]))
    assert step(*state, X)[2] < first
    assert graphs.sites(step.report).keys() == {"c"}
