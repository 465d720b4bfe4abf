"""Situations that break FP8 software on one device, each as a user's model meets it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emulation
import fp8opt
import graphs
import mlp
import reference
from models import experts, plain, stacks
from models.common import HIDDEN, WIDTH, mean_square, normal, weights

PARAMS = weights(up=(WIDTH, HIDDEN), down=(HIDDEN, WIDTH))
W, X = PARAMS["up"], normal("x", 40, WIDTH)
DELAYED = {"recipe": "delayed", "amax_history_len": 4}
GRADIENTS = jax.value_and_grad(plain.mlp_loss)

each_target = pytest.mark.parametrize("target", graphs.TARGETS)
each_recipe = pytest.mark.parametrize(
    ("recipe", "target"), [case[1:] for case in graphs.spread(graphs.RECIPES)]
)


def linear(w, x, dy):
    """y, dw and dx."""
    y, backward = jax.vjp(lambda w, x: x @ w, w, x)
    return y, *backward(dy)


def assert_identical(actual, expected):
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def assert_usable_scales(step):
    assert all(0 <= scale < np.inf for scale in step.state.scales().values())


# Numbers


@each_recipe
def test_a_tensor_row_or_block_is_all_zeros(recipe, target):
    step = graphs.jit(linear, recipe=recipe, target=target)
    x, dy = X * (np.arange(40) >= 33)[:, None], np.zeros((40, HIDDEN), np.float32)
    for _ in range(2):
        y, dw, dx = map(np.asarray, step(W, x, dy))
        assert not (y[:33].any() or dw.any() or dx.any())
        graphs.assert_within_noise(y, x @ W)
    assert_usable_scales(step)


@each_recipe
def test_data_holds_nan_or_infinity(recipe, target):
    step = graphs.jit(GRADIENTS, recipe=recipe, target=target)
    step(PARAMS, X)
    for poison in np.nan, np.inf, -np.inf:
        x = X.copy()
        x[3, 5] = poison
        assert not any(np.isfinite(a).all() for a in jax.tree.leaves(step(PARAMS, x)))
        assert_usable_scales(step)
    graphs.assert_within_noise(step(PARAMS, X), graphs.run_wide(GRADIENTS, PARAMS, X))


@each_target
def test_a_value_exceeds_the_format(target):
    identity = np.eye(WIDTH, dtype=np.float32)
    step = graphs.jit(linear, target=target, **DELAYED)
    mlp.start_at_one(step, identity, X, X)
    y, _, dx = step(identity, np.sign(X) * 1e30, np.sign(X) * 1e30)
    assert_identical((y, dx), (np.sign(X) * 448, np.sign(X) * 57344))


@each_target
def test_a_scale_must_become_a_power_of_two(target):
    step = graphs.jit(linear, target=target, pow2=True, **DELAYED)
    step(W, np.full_like(X, np.nextafter(np.float32(7), 8)), np.full((40, HIDDEN), 7, np.float32))
    scales = step.state.scales()
    assert (scales["w/input"], scales["w/grad"]) == (32, 8192)


@pytest.mark.parametrize("recipe", ["current", "delayed", "mxfp8"])
def test_passes_fuse_or_simplify_around_a_quantize(recipe):
    """Through an identity weight, the result shows each code of the input."""

    def function(w, x):
        return linear(w, x.astype(jnp.float8_e5m2).astype(x.dtype) * 3, x)[0]

    identity = np.eye(WIDTH, dtype=np.float32)
    emulated = emulation.Linear({"recipe": recipe})
    steps = [graphs.jit(function, recipe=recipe, target="cpu", fuse=on) for on in (True, False)]
    rounded = X.astype(reference.STORAGE["e5m2"]).astype(np.float32) * 3
    for _ in range(2):
        fused, separate = (step(identity, X) for step in steps)
        assert_identical((fused, steps[0].state.scales()), (separate, steps[1].state.scales()))
        graphs.assert_same(fused, emulated(rounded, identity), 1e-6)
        emulated.end_step()


@each_target
def test_the_contraction_is_long(target):
    """A sum in bf16 would stop growing at 256."""
    x, dy = np.ones((20_000, 16), jnp.bfloat16), np.ones((20_000, 16), jnp.bfloat16)
    step = graphs.jit(linear, target=target, split_accumulator="fprop")
    _, dw, _ = step(np.ones((16, 16), jnp.bfloat16), x, dy)
    assert (dw == jnp.bfloat16(20_000)).all()
    stated = {gemm["role"]: gemm["split_accumulator"] for gemm in step.report["gemms"]}
    assert stated == {"fprop": True, "dgrad": False, "wgrad": False}


# Shapes and layout


def assert_matches_emulation(function, w, x, dy, recipe, target):
    emulated = emulation.Linear({"recipe": recipe})
    y, backward = jax.vjp(lambda w, x: emulated(x, w.T), w, x)
    actual = graphs.jit(function, recipe=recipe, target=target, min_size=0)(w, x, dy)
    graphs.assert_same(actual, (y, *backward(dy)))


@each_recipe
def test_a_size_is_one_or_no_multiple_of_a_block(recipe, target):
    """test_shapes.py has the dynamic sizes."""
    for m, k, n in (1, 33, 130), (131, 17, 1):
        operands = normal("w", k, n), normal("x", m, k), normal("dy", m, n)
        assert_matches_emulation(linear, *operands, recipe, target)


@each_target
def test_a_batch_or_an_experts_group_is_empty(target):
    y, dw, _ = graphs.jit(linear, target=target)(W, X[:0], np.zeros((0, HIDDEN), np.float32))
    assert y.shape == (0, HIDDEN)
    np.testing.assert_array_equal(dw, np.zeros_like(W), strict=True)

    function, arguments = experts.ragged().measured()
    _, grads = graphs.jit(function, target=target)(*arguments)
    assert [bool(np.any(g)) for g in np.asarray(grads["up"])] == [n > 0 for n in experts.GROUPS]


@each_recipe
def test_scaled_data_is_transposed_reshaped_or_sliced(recipe, target):
    def product(w, x):
        halves = jnp.pad(x, ((3, 0), (0, 0)))[3:].T.reshape(2, 80, 160)
        return jnp.einsum("nab,abm->mn", w.T.reshape(160, 2, 80), halves)

    def function(w, x, dy):
        y, backward = jax.vjp(product, w, x)
        return y, *backward(dy)

    # Square, and uneven along both axes, so that a block along the wrong one rounds otherwise.
    gains = np.exp(3 * normal("rows", 160, 1) + 3 * normal("columns", 160))
    operands = [normal(name, 160, 160) * gains for name in ("w", "x", "dy")]
    assert_matches_emulation(function, *operands, recipe, target)


# Scaling state


def train(step, numbers, params=PARAMS):
    return [step(params, stacks.make_batch(number)) for number in numbers]


def test_training_stops_and_resumes(tmp_path):
    params, options = stacks.make_params(), {"interval": 2, **DELAYED}
    first, second = (graphs.jit(stacks.gradients(stacks.scanned), **options) for _ in range(2))
    train(first, range(3), params)
    first.state.save(tmp_path / "state")
    second.state.load(tmp_path / "state")
    assert_identical(
        *((train(s, range(3, 6), params), graphs.saved(s.state)) for s in (first, second))
    )


def test_saved_state_is_absent_or_from_another_recipe_or_graph(tmp_path):
    path, step = tmp_path / "state", graphs.jit(GRADIENTS, **DELAYED)
    with pytest.raises(fp8opt.Error, match="No such file"):
        step.state.load(path)
    train(step, range(2))
    step.state.save(path)

    other_recipe = graphs.jit(GRADIENTS, format="e4m3", **DELAYED)
    other_graph = graphs.jit(stacks.gradients(stacks.scanned), **DELAYED)
    for other, params, cause in (
        (other_recipe, PARAMS, "e5m2"),
        (other_graph, stacks.make_params(), r"(up|down)\[0\]"),
    ):
        other.state.load(path)
        with pytest.raises(fp8opt.Error, match=f"does not match.*{cause}"):
            train(other, [0], params)


def test_activations_are_recomputed_in_backward():
    """The data grows, so a scale from this step's own amax would round otherwise."""
    functions = GRADIENTS, jax.value_and_grad(jax.checkpoint(plain.mlp_loss))
    steps = [graphs.jit(function, **DELAYED) for function in functions]
    graphs.assert_same(*((train(step, range(3)), graphs.saved(step.state)) for step in steps))
    assert graphs.sites(steps[1].report) == {"up": "frw", "down": "frdw"}


@each_target
def test_a_step_has_several_microbatches(target):
    def accumulate(w, xs):
        def add(total, x):
            return total + linear(w, x, jnp.tile(x[:, :1] / 2, HIDDEN))[1], None

        return jax.lax.scan(add, jnp.zeros_like(w), xs)[0]

    step = graphs.jit(accumulate, target=target, **DELAYED)
    step(W, np.float32([2, -7, 3])[:, None, None] * np.ones_like(X))
    state = graphs.saved(step.state)
    assert state["w/input/amax_history"].tolist() == [0, 0, 0, 7]
    assert state["w/grad/amax_history"].tolist() == [0, 0, 0, 3.5]
    assert state["w/input/steps"] == 1


@pytest.mark.parametrize(
    ("interval", "divisors"), [(1, [1, 64, 64, 64, 64, 1, 1]), (3, [1, 1, 1, 64, 64, 64, 1])]
)
def test_the_history_window_is_full(interval, divisors):
    """The spike comes between two updates of the scale, and is measured all the same."""
    step, scales = graphs.jit(GRADIENTS, interval=interval, **DELAYED), []
    for amax in 1, 64, 1, 1, 1, 1, 1:
        step(PARAMS, np.full_like(X, amax))
        scales.append(step.state.scales()["up/input"])
    assert scales == [448 / divisor for divisor in divisors]


@each_target
def test_a_weight_or_function_is_used_more_than_once(target):
    layer = jax.jit(lambda x, w: mean_square(x @ w))
    function = jax.grad(lambda w, x: layer(x, w) + layer(x[::-1] * 1024, w) / 1024**2)
    step = graphs.jit(function, target=target, **DELAYED)
    for _ in range(3):
        dw = step(W, X)
    graphs.assert_within_noise(dw, graphs.run_wide(function, W, X))
    scales = step.state.scales()
    assert scales["w/input"] == 1024 * scales["w#2/input"]


def test_the_graph_evaluates_or_a_layer_is_frozen():
    function, arguments = plain.lora_separate().measured()
    step = graphs.jit(function, **DELAYED)
    for _ in range(3):
        results = step(*arguments)
    assert graphs.sites(step.report)["down"] == "fd"
    graphs.assert_within_noise(results, graphs.run_wide(function, *arguments))

    evaluate = graphs.jit(plain.lora_separate().function, state=step.state, **DELAYED)
    before = graphs.saved(step.state)
    evaluate(*arguments[:2], arguments[2] * 100)
    loss = evaluate(*arguments)
    assert_identical(graphs.saved(step.state), before)
    graphs.assert_same(loss, step(*arguments)[0])


def test_a_quantized_weight_is_reused():
    step = graphs.jit(lambda w, x: x @ w, reuse_weights=True)
    packed, _ = step.pack(W, X)
    y = step(packed, X)
    # No flag says that the weight changed, and the first codes keep their own scale.
    assert_identical(step(*step.pack(W * 4, X)), y * 4)
    assert_identical(step(packed, X), y)


# What the user is told


def report_of(function, *arguments, **options):
    return graphs.report_of(graphs.export(function, *arguments), **options)


def test_a_dot_is_not_converted():
    def model(params, x):
        def in_branch(x):
            return jnp.dot(x @ params["up"], params["down"], precision="highest")

        def in_loop(_, x):
            return jax.lax.cond(x[0, 0] > 0, jax.jit(in_branch), lambda x: x @ x.T @ x, x)

        return jax.lax.fori_loop(0, 2, in_loop, x)

    report = report_of(model, PARAMS, X, format="hif8")
    listed = sorted((g["site"] or "", g["converted"], "reason" in g) for g in report["gemms"])
    assert listed == [("", False, True)] * 2 + [("down", False, True), ("up", True, False)]
    assert any("emulated" in note for note in report["notes"])
    with pytest.raises(fp8opt.Error, match="strict is on, but the fprop of 'down'"):
        fp8opt.jit(model, strict=True)(PARAMS, X)


def test_an_option_is_unknown_or_does_not_apply():
    """test_options.py shows that each option acts."""
    for options, message in (
        ({"margn": 1}, "unknown option 'margn'; did you mean 'margin'"),
        ({"recipe": "mxfp8", "margin": 1}, "'margin'"),
        ({"mha": True}, "mha.*dpa"),
    ):
        with pytest.raises(fp8opt.Error, match=message):
            fp8opt.jit(GRADIENTS, **options)(PARAMS, X)
    resolved = report_of(GRADIENTS, PARAMS, X, recipe="delayed", margin=1)["recipe"]
    assert {"margin": 1, "format": "hybrid", "amax-history-len": 1024}.items() <= resolved.items()


def test_some_layers_must_stay_in_high_precision():
    function, arguments = experts.dense().measured()
    report = report_of(function, *arguments, exclude="router")
    assert graphs.sites(report, converted=False) == {"router": "fdw"}
    assert graphs.reasons(report) == {"exclude matches it"}
    with pytest.raises(fp8opt.Error, match=r"'ruoter'.*matches no site.*router"):
        fp8opt.jit(function, exclude="ruoter")(*arguments)


def test_a_layer_is_too_small_to_gain():
    report = report_of(GRADIENTS, weights(up=(WIDTH, HIDDEN), down=(HIDDEN, 4)), X)
    assert graphs.reasons(report) == {"the weight is 48 by 4, below min-size=16"}

    source = graphs.export(stacks.gradients(stacks.unrolled), stacks.make_params(), X)
    module, _, _ = graphs.run_tool(source, target="dialect", **DELAYED)
    assert module.count("fp8.update_scale") == 1


@pytest.mark.parametrize("form", [stacks.unrolled, stacks.scanned])
def test_fp8_copies_add_to_memory(form):
    def bytes_for_each_saved_element(jit):
        def temporaries(depth):
            params = {"up": np.zeros((depth, WIDTH, WIDTH), jnp.bfloat16)}
            step = jax.grad(
                lambda params, x: mean_square(form(params, x, lambda x, w: x + x @ w["up"]))
            )
            compiled = jit(step).lower(params, np.zeros((8192, WIDTH), jnp.bfloat16)).compile()
            return compiled.memory_analysis().temp_size_in_bytes

        return (temporaries(16) - temporaries(8)) / (8 * 8192 * WIDTH)

    ours = bytes_for_each_saved_element(lambda step: graphs.jit(step, target="cpu", **DELAYED))
    assert 0.5 < ours <= 0.55 * bytes_for_each_saved_element(jax.jit)


def test_frozen_weights_live_in_fp8_alone():
    packed, _ = graphs.jit(plain.mlp_loss, reuse_weights=True).pack(PARAMS, X)
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(packed))
    assert size <= sum(w.size for w in PARAMS.values()) + 16
