"""Weights that are quantized ahead: step.pack and fp8opt.freeze."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fp8opt
import mlp
from mlp import DELAYED, assert_same_bits, distance, make_batch, make_params

gradients = jax.grad(mlp.loss)


def count_bytes(tree):
    return sum(leaf.nbytes for leaf in jax.tree.leaves(tree))


@pytest.mark.parametrize(
    ("function", "recipe", "target"),
    [
        (mlp.train, "blockwise", "cpu"),
        (gradients, "current", "portable"),
    ],
)
def test_packing_changes_no_bit_whatever_the_batch(function, recipe, target):
    plain = fp8opt.jit(function, recipe=recipe, target=target)
    step = fp8opt.jit(function, recipe=recipe, target=target, reuse_weights=True)
    params = make_params()
    packed, _ = step.pack(params, make_batch())
    for x in (make_batch(1), make_batch(2, rows=40)):
        assert_same_bits(step(packed, x), plain(params, x))
    assert_same_bits(step.apply(fp8opt.State(), packed, x)[0], plain(params, x))


def test_packing_portable_blocks_changes_only_the_order_of_sums():
    """XLA picks a product's kernel by the layouts around it, which packing changes."""
    options, arguments = {"recipe": "mxfp8", "target": "portable"}, (make_params(), make_batch())
    step = fp8opt.jit(gradients, reuse_weights=True, **options)
    assert (
        distance(step(*step.pack(*arguments)), fp8opt.jit(gradients, **options)(*arguments)) < 1e-6
    )


def test_no_wide_copy_is_kept_unless_the_graph_needs_it():
    params, x = make_params(), make_batch()
    step = fp8opt.jit(mlp.forward, reuse_weights=True, target="portable")
    packed = step.pack(params, x)
    assert count_bytes(packed[0]["up"]["w"]) == 32 * 32 + 4
    assert packed[0]["up"]["b"] is params["up"]["b"]
    unpacked, _ = step.unpack(*packed)
    assert jax.tree.map(jax.typeof, unpacked) == jax.tree.map(jax.typeof, params)
    assert 1e-3 < distance(unpacked, params) < 0.05

    step = fp8opt.jit(mlp.train, reuse_weights=True, target="portable")
    assert_same_bits(step.unpack(*step.pack(params, x)), (params, x))


def test_with_nothing_packed_pack_and_unpack_are_the_identity():
    step, arguments = fp8opt.jit(mlp.forward, target="portable"), (make_params(), make_batch())
    assert_same_bits(step.pack(*arguments), arguments)
    assert_same_bits(step.unpack(*arguments), arguments)


def test_under_delayed_scaling_packed_codes_keep_their_own_scale():
    params, x = make_params(), make_batch()
    step = fp8opt.jit(gradients, reuse_weights=True, **DELAYED)
    early, _ = step.pack(params, x)
    step(early, x)
    assert step.state.scales()["up/w/weight"] == np.float32(448) / abs(params["up"]["w"]).max()
    assert distance(step(early, x), gradients(params, x)) < 0.2
    # A larger weight lowers the stored scale.
    step(step.pack(jax.tree.map(lambda p: 3 * p, params), x)[0], x)
    late, _ = step.pack(params, x)
    assert 0 < distance(step.unpack(late), step.unpack(early)) < 0.1


def test_pack_takes_static_arguments_and_works_under_a_trace():
    def function(mode, params, x, *, gain):
        return mlp.forward(params, x) * gain * len(mode)

    step = fp8opt.jit(function, static_argnums=0, reuse_weights=True, target="portable")

    def pack_and_call(params, x):
        return step(*step.pack("ab", params, x, gain=2.0), gain=2.0)

    arguments = make_params(), make_batch()
    assert_same_bits(jax.jit(pack_and_call)(*arguments), pack_and_call(*arguments))


def test_misuse_of_packed_weights_is_named():
    params, x = make_params(), make_batch()
    step = fp8opt.jit(mlp.forward, reuse_weights=True, target="portable")
    with pytest.raises(fp8opt.Error, match=r"args\[0\]\['down'\]\['w'\] is not packed.*step\.pack"):
        step(params, x)
    with pytest.raises(fp8opt.Error, match="positional"):
        step.pack(params=params, x=x)
    packed, _ = step.pack(params, x)
    with pytest.raises(fp8opt.Error, match="already packed"):
        step.pack(packed, x)
    with pytest.raises(fp8opt.Error, match="packed by another step"):
        fp8opt.jit(mlp.forward, reuse_weights=True, pow2=True, target="portable")(packed, x)
    with pytest.raises(fp8opt.Error, match="all the weights"):
        step.unpack(packed["up"])


def test_a_loaded_module_packs(tmp_path):
    step = fp8opt.jit(mlp.forward, reuse_weights=True, target="portable")
    arguments = make_params(), make_batch()
    step.save(tmp_path / "step.mlir", *arguments)
    loaded = fp8opt.load(tmp_path / "step.mlir")
    assert_same_bits(loaded(*loaded.pack(*arguments)), step(*step.pack(*arguments)))


@pytest.mark.parametrize("target", ["portable", "cpu"])
def test_a_frozen_model_serves_the_trained_scales_from_one_byte_a_weight(target, tmp_path):
    step = fp8opt.jit(mlp.train, donate_argnums=0, **DELAYED)
    params, x = mlp.run(step, make_params(), range(2)), make_batch()
    evaluate = fp8opt.jit(mlp.forward, recipe="delayed", state=step.state, target=target)
    expected = evaluate(params, x), evaluate(params, x[:3])
    serve = fp8opt.freeze(mlp.forward, params, state=step.state, target=target)

    # Training goes on, with other scales and with the parameters donated.
    mlp.run(step, params, [7])
    assert_same_bits((jax.jit(serve)(x), serve(x[:3])), expected)
    assert mlp.converted(serve) == {("down/w", "fprop"), ("up/w", "fprop")}

    serve.save(tmp_path / "serve.mlir", x)
    constants = re.findall(
        r"dense<[^>]*> : tensor<32x32x(\w+)>", (tmp_path / "serve.mlir").read_text()
    )
    assert constants == ["f8E4M3FN"] * 2
    loaded = fp8opt.load(tmp_path / "serve.mlir")
    assert_same_bits(loaded(x), expected[0])
    assert loaded.report == serve.report
    assert loaded.state.scales() == {}


def test_freezing_needs_no_state_under_a_stateless_recipe():
    params, x = make_params(), make_batch()
    options = {"recipe": "mxfp8", "target": "portable"}
    serve = fp8opt.freeze(mlp.forward, params, **options)
    assert_same_bits(serve(x), fp8opt.jit(mlp.forward, **options)(params, x))


def test_what_cannot_be_frozen_is_named():
    params, x = make_params(), make_batch()
    calibrate = fp8opt.jit(mlp.forward, calibrate=True, **DELAYED)
    calibrate({"down": params["down"]}, x)
    with pytest.raises(fp8opt.Error, match="no calibration for 'up/w/input', 'up/w/weight':"):
        fp8opt.freeze(mlp.forward, params, state=calibrate.state, **DELAYED)(x)
    with pytest.raises(fp8opt.Error, match="for inference"):
        fp8opt.freeze(gradients, params, **DELAYED)(x)
    with pytest.raises(fp8opt.Error, match="cannot be donated"):
        fp8opt.freeze(mlp.forward, params, donate_argnums=0)
    serve = fp8opt.freeze(lambda params, x, w: mlp.forward(params, x) @ w, params)
    with pytest.raises(fp8opt.Error, match=r"args\[2\] of the function is a weight"):
        serve(x, jnp.ones((32, 32)))
