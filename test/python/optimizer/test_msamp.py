"""What MS-AMP's levels compute and store, on one device."""

import contextlib
import pickle
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fp8opt
import harness
import msamp
from msamp import LEVELS, Adam, as_fp8, as_half, assert_same_bits, assert_same_values, product
from simulated_gpu import SimulatedGpu

DATA = Path(__file__).parents[2] / "data"
exhaustive = pytest.mark.exhaustive


def start(optimizer, function=None, params=None, batch=None, **options):
    """A step of the linear layer, with its packed parameters and optimizer state."""
    params = params or msamp.linear_params()
    function = function or msamp.make_step(msamp.linear_loss, optimizer)
    step = fp8opt.jit(function, **{"target": "portable", "msamp_level": "O2", **options})
    return step, *step.pack(params, optimizer.init(params), batch or msamp.linear_batch(0))[:2]


def read(step, params, opt_state):
    """(p, m, v) for each parameter."""
    params, opt_state = jax.device_get(step.unpack(params, opt_state))
    return {name: (params[name], *(m[name] for m in msamp.moments(opt_state))) for name in params}


def check_update(adam, t, before, after, gradients):
    for name, gradient in gradients.items():
        expected = adam.update(t, *before[name], gradient, is_weight=name == "w")
        for actual, wanted in zip(after[name], expected, strict=True):
            msamp.assert_rounded(actual, *wanted)


def weight_gradient(x, dy):
    return product(as_fp8(x).T, as_fp8(dy, "e5m2"))


@pytest.mark.parametrize(
    ("level", "target", "decoupled"),
    [
        ("O1", "cpu", True),
        ("O2", "portable", True),
        ("O2", "cpu", False),
        ("O3", "cpu", True),
        pytest.param("O3", "portable", False, marks=exhaustive),
        *(pytest.param(level, "sm_90", True, marks=exhaustive) for level in LEVELS),
        *(pytest.param("O2", f"sm_{n}", True, marks=exhaustive) for n in (89, 100, 120)),
    ],
)
def test_steps_follow_the_reference(level, target, decoupled):
    adam = Adam(level, decoupled=decoupled)
    with SimulatedGpu(target) if target.startswith("sm") else contextlib.nullcontext():
        step, params, opt_state = start(adam.optax(), target=target, **LEVELS[level])
        after = read(step, params, opt_state)
        np.testing.assert_array_equal(after["w"][0], as_half(msamp.linear_params()["w"]))
        for t in 1, 2, 3:
            x, dy = batch = msamp.linear_batch(t)
            params, opt_state, loss = step(params, opt_state, batch)
            before, after = after, read(step, params, opt_state)
            y = product(as_fp8(x), as_fp8(before["w"][0])) + before["b"][0]
            assert float(loss) == pytest.approx((y * dy).sum(), abs=1e-3)
            gradients = {"b": dy.sum(0), "w": as_fp8(weight_gradient(x, dy))}
            check_update(adam, t, before, after, gradients)

    moments = [["float32"]] * 2 if level == "O1" else [["float8_e4m3fn"], ["bfloat16"]]
    for name in "bw":
        assert [msamp.types(moment[name]) for moment in msamp.moments(opt_state)] == moments
    assert msamp.types(params["b"]) == ["float32"]
    assert msamp.types(params["w"]) == ["float16", "float8_e4m3fn"][: 1 + (level == "O3")]
    if level == "O3":
        arrays = jax.device_get(params["w"].arrays)
        copy = arrays["codes"].astype(np.float32) * arrays["codes_scale_inv"]
        np.testing.assert_array_equal(copy, as_fp8(after["w"][0]))


@pytest.mark.parametrize(
    "target", ["cpu", *(pytest.param(name, marks=exhaustive) for name in ("portable", "sm_90"))]
)
def test_products_warm_up_and_an_overflow_only_skips_its_step(target):
    adam = Adam("O2")
    optimizer = optax.apply_if_finite(adam.optax(), 5)
    inputs, grads = msamp.Window("e4m3"), msamp.Window("e5m2")
    # A spike saturates unless the current amax is used, and coarsens the 16 steps after it.
    gains = {3: 2.0**12, 15: 8, 16: 64, 17: 2.0**14, 21: 2.0**16, 36: 2.0**18, 37: 2.0**20}
    with SimulatedGpu(target) if target.startswith("sm") else contextlib.nullcontext():
        step, params, opt_state = start(optimizer, target=target)
        after, updates = read(step, params, opt_state), 0
        for t in range(1, 40):
            x, dy = (a * np.float32(gains.get(t, 1)) for a in msamp.linear_batch(t))
            if t == 20:
                dy[0, 0] = np.inf
            params, opt_state, loss = step(params, opt_state, (x, dy))
            before, after = after, read(step, params, opt_state)
            x8, dy8 = inputs(x), grads(dy)
            if t == 20:
                assert_same_bits(after, before)
                continue
            updates += 1
            terms = (product(x8, as_fp8(before["w"][0])) + before["b"][0]) * dy
            assert float(loss) == pytest.approx(
                terms.sum(), abs=1e-6 * float(np.abs(terms).sum())
            ), t
            check_update(adam, updates, before, after, {"w": as_fp8(product(x8.T, dy8))})


def in_a_loop(loss):
    def gradients(params, batches):
        def add(total, batch):
            value, grads = jax.value_and_grad(loss)(params, batch)
            return jax.tree.map(jnp.add, total, grads), value

        total, values = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, params), batches)
        return values.mean(), jax.tree.map(lambda g: g / 3, total)

    return gradients


def unrolled(loss):
    def gradients(params, batches):
        each = [jax.value_and_grad(loss)(params, batch) for batch in zip(*batches, strict=True)]
        return jax.tree.map(lambda a, b, c: (a + b + c) / 3, *each)

    return gradients


@pytest.mark.parametrize("gradients", [in_a_loop, unrolled])
def test_each_sum_of_micro_batches_is_rounded(gradients):
    adam, batches = Adam("O2"), [msamp.linear_batch(seed) for seed in range(3)]
    function = msamp.make_step(msamp.linear_loss, adam.optax(), gradients)
    stacked = tuple(map(np.stack, zip(*batches, strict=True)))
    step, *state = start(adam.optax(), function, batch=stacked)
    total = np.float32(0)
    for batch in batches:
        total = as_fp8(total + weight_gradient(*batch))
    after = read(step, *step(*state, stacked)[:2])
    check_update(adam, 1, read(step, *state), after, {"w": total / np.float32(3)})


def test_multi_steps_keeps_its_sum_as_e4m3():
    adam = Adam("O2")
    step, params, opt_state = start(optax.MultiSteps(adam.optax(), 2), target="cpu")
    before, batches = read(step, params, opt_state), [msamp.linear_batch(seed) for seed in (1, 2)]
    params, opt_state, _ = step(params, opt_state, batches[0])
    assert_same_bits(read(step, params, opt_state), before)
    assert msamp.types(opt_state.acc_grads["w"]) == ["float8_e4m3fn"]
    first, second = (weight_gradient(*batch) for batch in batches)
    mean = as_fp8(as_fp8(first) + (second - as_fp8(first)) / np.float32(2))
    after = read(step, *step(params, opt_state, batches[1])[:2])
    check_update(adam, 1, before, after, {"w": mean})


def test_gradients_are_rounded_before_they_are_clipped():
    adam = Adam("O2")
    step, *state = start(optax.chain(optax.clip_by_global_norm(1.0), adam.optax()))
    x, dy = batch = msamp.linear_batch(1)
    gradients = {"b": dy.sum(0), "w": as_fp8(weight_gradient(x, dy))}
    norm = np.sqrt(sum(np.sum(g * g) for g in gradients.values()))
    after = read(step, *step(*state, batch)[:2])
    check_update(adam, 1, read(step, *state), after, {k: g / norm for k, g in gradients.items()})


def test_stacked_layers_have_a_scale_each():
    def loss(params, batch):
        def layer(total, each):
            return total + msamp.linear_loss(*each), None

        return jax.lax.scan(layer, 0.0, (params, batch))[0]

    gains = np.float32([1, 2**-20, 2**10])
    stack = lambda a: np.multiply.outer(gains, a)  # noqa: E731
    adam, (x, dy) = Adam("O3"), msamp.linear_batch(1)
    params, batch = jax.tree.map(stack, msamp.linear_params()), (np.stack([x] * 3), stack(dy))
    function = msamp.make_step(loss, adam.optax())
    options = {"recipe": "current", "pow2": True, "target": "cpu", **LEVELS["O3"]}
    step, *state = start(adam.optax(), function, params, batch, **options)
    both = read(step, *state), read(step, *step(*state, batch)[:2])
    for i, gain in enumerate(gains):
        gradients = {"b": dy.sum(0) * gain, "w": as_fp8(weight_gradient(x, dy * gain))}
        check_update(adam, 1, *jax.tree.map(lambda a, i=i: a[i], both), gradients)


def test_bf16_parameters_get_a_finer_master():
    params = jax.tree.map(lambda a: jnp.ones_like(a, jnp.bfloat16), msamp.linear_params())
    step, params, opt_state = start(optax.adam(2.0**-10, b1=0.5, b2=0.75), params=params)
    x, dy = map(np.abs, msamp.linear_batch(1))
    params, opt_state, _ = step(params, opt_state, (x, dy))
    arrays = jax.device_get(params["w"].arrays)
    np.testing.assert_array_equal(arrays["values"] * arrays["scale_inv"], 1 - 2.0**-10)
    assert step.unpack(params)[0]["w"].dtype == jnp.bfloat16


@pytest.mark.parametrize("target", ["portable", "cpu"])
def test_memory_at_o2(target):
    """With 16 rows of data, what is not the optimizer's is too small to count."""
    k = n = 512
    optimizer, batch = Adam("O2").optax(), msamp.linear_batch(0, k=k, n=n)
    params = msamp.linear_params(k, n)
    options = {"target": target, "donate_argnums": (0, 1)}
    step, *state = start(optimizer, params=params, batch=batch, **options)
    compiled = step.lower(*state, batch).compile()
    new = compiled(*state, batch)[:2]
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(state[0]["w"]))
    assert 5 < msamp.bytes_on_first_device(new) / (k * n) <= 5.2
    assert step.report["optimizer"]["bytes_after"] + 4 == msamp.bytes_on_first_device(new)

    # From given gradients, no product needs a wide tensor of that size either.
    def apply(params, opt_state, grads):
        updates, opt_state = optimizer.update(grads, opt_state, params)
        return optax.apply_updates(params, updates), opt_state

    with pytest.warns(UserWarning, match="no matrix product"):
        step, *state = start(optimizer, apply, params, params, **options)
        compiled = step.lower(*state, params).compile()
    # Without kernels, XLA may hold the new moments beside the old ones, in 3 bytes.
    limit = 3.1 if target == "portable" else 0.1
    assert compiled.memory_analysis().temp_size_in_bytes / (k * n) < limit


@pytest.fixture(scope="module")
def trained():
    """A step at O3, what it gave after two batches, and what after four."""
    step, *state = start(Adam("O3").optax(), target="cpu", **LEVELS["O3"])
    batches = [msamp.linear_batch(seed) for seed in range(4)]
    middle = msamp.train(step, *state, batches[:2])[:2]
    return step, middle, batches[2:], msamp.train(step, *middle, batches[2:])


def test_pickled_state_resumes_in_a_loaded_step(trained, tmp_path):
    step, middle, batches, end = trained
    step.save(tmp_path / "step.mlir", *middle, batches[0])
    loaded = fp8opt.load(tmp_path / "step.mlir", donate_argnums=(0, 1))
    restored = pickle.loads(pickle.dumps(jax.device_get(middle)))
    assert_same_bits(msamp.train(loaded, *restored, batches), end)
    assert_same_bits(loaded.unpack(*end), step.unpack(*end))


@exhaustive
def test_state_resumes_from_orbax(trained, tmp_path):
    orbax = pytest.importorskip("orbax.checkpoint")
    step, middle, batches, end = trained
    with orbax.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", middle)
        checkpointer.wait_until_finished()
        restored = checkpointer.restore(tmp_path / "state", jax.tree.map(jnp.zeros_like, middle))
    assert_same_bits(restored, middle)
    assert_same_bits(msamp.train(step, *restored, batches), end)


def test_state_resumes_from_flax_bytes_into_an_abstract_tree(trained):
    from flax import serialization

    step, middle, batches, end = trained
    params = msamp.linear_params()
    like = jax.eval_shape(step.pack, params, Adam("O3").optax().init(params), batches[0])[:2]
    restored = serialization.from_bytes(like, serialization.to_bytes(middle))
    assert_same_bits(msamp.train(step, *restored, batches), end)


def test_state_resumes_from_an_ordinary_checkpoint(trained):
    step, middle, batches, end = trained
    wide = step.unpack(*middle)
    params = msamp.linear_params()
    assert jax.tree.structure(wide) == jax.tree.structure((params, Adam("O3").optax().init(params)))
    resumed = msamp.train(step, *step.pack(*wide, batches[0])[:2], batches)
    assert_same_bits(step.unpack(*resumed), step.unpack(*end))


def test_generated_unpack_agrees(trained):
    step, middle, batches, _ = trained
    step.init(*middle, batches[0])
    leaves = jax.tree.leaves(middle, is_leaf=lambda leaf: hasattr(leaf, "arrays"))
    stored = [leaf for leaf in leaves if hasattr(leaf, "arrays")]
    generated = step._latest.call("unpack", *jax.tree.leaves(stored))
    assert_same_bits(generated, step.unpack(*stored))


@pytest.mark.filterwarnings("error:fp8opt")
def test_evaluation_takes_packed_parameters(trained):
    step, (params, _), batches, _ = trained
    evaluate = fp8opt.jit(msamp.linear_loss, state=step.state, target="cpu", **LEVELS["O3"])
    x, dy = batches[0]
    (wide,) = jax.device_get(step.unpack(params))
    y = product(as_fp8(x), as_fp8(wide["w"])) + wide["b"]
    assert float(evaluate(params, batches[0])) == pytest.approx((y * dy).sum(), abs=1e-3)
    assert "no optimizer" in evaluate.report["notes"][-1]
    serve = fp8opt.freeze(msamp.linear_loss, params, state=step.state, **LEVELS["O3"])
    assert float(serve(batches[0])) == pytest.approx((y * dy).sum(), abs=1e-3)


def test_wrong_forms_are_refused(trained):
    step, middle, batches, _ = trained
    assert jax.tree.structure(step.eval_shape(*middle, batches[0])[:2]) == jax.tree.structure(
        middle
    )
    with pytest.raises(fp8opt.Error, match=r"args\[0\]\['w'\] is not packed"):
        step(*step.unpack(*middle), batches[0])
    with pytest.raises(fp8opt.Error, match="already packed"):
        step.pack(*middle, batches[0])
    other, *_ = start(Adam("O2").optax())
    with pytest.raises(fp8opt.Error, match=r"stores args\[0\]\['w'\] as .* packed as"):
        other(*middle, batches[0])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.yaml", "mixed_precision: fp8\nfp8_config: {backend: MSAMP}", {"msamp-level": "O2"}),
        (
            "ds.json",
            '{"msamp": {"enabled": true, "opt_level": "O3", "use_te": true},'
            ' "zero_optimization": {"stage": 2}}',
            {"msamp-level": "O3", "zero-stage": 2, "recipe": "delayed", "amax-history-len": 1024},
        ),
    ],
)
def test_config_files_select_a_level(name, text, expected, tmp_path):
    (tmp_path / name).write_text(text)
    step, params, _ = start(optax.adam(0.1), config=tmp_path / name, msamp_level=None)
    assert expected.items() <= step.report["recipe"].items()
    assert step.report["recipe"].get("recipe") == expected.get("recipe")
    assert len(msamp.types(params["w"])) == 1 + (expected["msamp-level"] == "O3")


def test_exported_donation_follows_the_arrays():
    text = harness.fp8_opt(
        (DATA / "corpus/gpt2_train.mlir").read_text(), "--fp8-pipeline=msamp-level=O2 min-size=0"
    )
    arguments, results = re.search(r"@main\((.*?)\) -> \((.*?)\) \{\n", text).groups()
    returned = re.findall(r"tensor<[^>]*>", results)
    aliases = re.findall(r"(tensor<[^>]*>) \{[^}]*tf.aliasing_output = (\d+)", arguments)
    assert len({index for _, index in aliases}) == len(aliases) > 80
    assert all(returned[int(index)] == type_ for type_, index in aliases)


def test_packing_version_2_still_opens():
    step = fp8opt.load(DATA / "formats/module_packing_v2.mlir")
    w, x = msamp.normal(0, 16, 16), msamp.normal(1, 16, 16)
    args = step.pack(w, np.zeros_like(w), np.zeros_like(w), x)
    _, m, _, _ = step.unpack(*step(*args))
    gradient = as_fp8(weight_gradient(x, np.ones_like(x)))
    assert_same_values(m, as_fp8(np.float32(0.1) * gradient))
