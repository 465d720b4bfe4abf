"""Compiled modules in files."""

import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fp8opt
import mlp
from fp8opt import _runtime
from mlp import DELAYED, assert_same_bits, make_batch, make_params

SAMPLE = Path(__file__).parents[2] / "data/formats/module_v1.mlir"


def compile_with_tool(text, options, path):
    command = [_runtime.compiler_path(), "-", f"--fp8-pipeline={options}", "-o", path]
    subprocess.run(command, input=text, text=True, check=True)
    return path


def test_a_saved_step_runs_without_the_compiler_and_returns_the_same_pytrees(tmp_path, monkeypatch):
    optimizer = optax.adamw(1e-2)

    def train(params, moments, x, key):
        value, grads = jax.value_and_grad(mlp.loss)(params, x + jax.random.normal(key, x.shape))
        updates, moments = optimizer.update(grads, moments, params)
        return optax.apply_updates(params, updates), moments, {"loss": value, "pair": (x, x)}

    def run(step):
        params = make_params()
        moments = optimizer.init(params)
        for seed in range(2):
            params, moments, rest = step(params, moments, make_batch(seed), jax.random.key(seed))
        return params, moments, rest

    step = fp8opt.jit(train, **{**DELAYED, "target": "cpu"})
    expected = run(step)
    step.save(tmp_path / "step.mlir")

    (tmp_path / "lib").symlink_to(_runtime.library_path().parent)
    monkeypatch.setenv("FP8_HOME", str(tmp_path))
    loaded = fp8opt.load(tmp_path / "step.mlir", donate_argnums=(0, 1))
    assert loaded.report == step.report
    assert_same_bits(run(loaded), expected)
    assert_same_bits(loaded.state, step.state)


def test_runs_what_the_tool_made_of_a_donating_export(tmp_path):
    params, x = make_params(), make_batch()
    text = jax.jit(mlp.train, donate_argnums=0).lower(params, x).as_text()
    loaded = fp8opt.load(compile_with_tool(text, "recipe=current", tmp_path / "step.mlir"))
    actual = loaded(*jax.tree.leaves((params, x)))
    assert_same_bits(actual, fp8opt.jit(mlp.train, target="portable")(params, x))


def test_a_symbolic_batch_takes_any_size(tmp_path):
    params = make_params()
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2*b, 32"), jnp.float32)
    text = jax.export.export(jax.jit(mlp.forward))(params, batch).mlir_module()
    loaded = fp8opt.load(compile_with_tool(text, "recipe=current", tmp_path / "step.mlir"))
    step = fp8opt.jit(mlp.forward, target="portable")
    for x in (make_batch(rows=2), make_batch(rows=18)):
        assert mlp.distance(loaded(params, x), step(params, x)) < 1e-6
    with pytest.raises(fp8opt.Error, match="does not take these shapes"):
        loaded(params, make_batch(rows=3))


def test_opens_version_one():
    """The sample is `x @ w` under delayed scaling, with calibrate=on and a history of 2."""
    step = fp8opt.load(SAMPLE)
    x, w = jnp.full((2, 16), 2.0), jnp.full((16, 16), 0.5)
    np.testing.assert_array_equal(step({"w": w}, x), np.full((2, 16), 16.0))
    assert step.state.scales() == {"w/input": 224.0, "w/weight": 896.0}
    assert step.report["version"] == 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "cannot load .*bad.mlir"),
        (lambda text: "", "no 'fp8.version'"),
        (lambda text: "\udcff", "not MLIR text"),
        (lambda text: text.replace("fp8.version = 1", "fp8.version = 2"), "version 2"),
        (lambda text: text.replace("history_len", "length"), "'history_len' is missing"),
        (lambda text: text.replace("history_len\\22:2", "history_len\\22:3"), "not the state in"),
        (lambda text: text.replace("fp8.target =", "fp8.packing ="), "attributes are damaged"),
        (lambda text: text.replace("public @main", "private @other"), "as `entry`: none"),
    ],
)
def test_a_bad_module_is_named(damage, message, tmp_path):
    (tmp_path / "bad.mlir").write_text(damage(SAMPLE.read_text()), errors="surrogateescape")
    with pytest.raises(fp8opt.Error, match=message):
        fp8opt.load(tmp_path / "bad.mlir")


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(fp8opt.Error, match=r"absent\.mlir': No such file"):
        fp8opt.load(tmp_path / "absent.mlir")
    with pytest.raises(fp8opt.Error, match="takes no 'recipe'"):
        fp8opt.load(SAMPLE, recipe="current")
    step, w = fp8opt.load(SAMPLE), jnp.ones((16, 16))
    with pytest.raises(fp8opt.Error, match="takes 2 arrays, but got 1"):
        step(w)
    with pytest.raises(
        fp8opt.Error, match=r"float32\[2, 16\] as args\[1\], but got float32\[16, 16"
    ):
        step(w, w)
    with pytest.raises(fp8opt.Error, match="not a regular file"):
        step.save(tmp_path)


def test_a_module_with_a_callback_is_neither_saved_nor_loaded(tmp_path):
    def function(params, x):
        jax.debug.print("{}", x[0, 0])
        return mlp.forward(params, x)

    step, arguments = fp8opt.jit(function, target="portable"), (make_params(), make_batch())
    with pytest.raises(fp8opt.Error, match="calls back"):
        step.save(tmp_path / "step.mlir", *arguments)
    (tmp_path / "step.mlir").write_text(step.lower(*arguments).as_text())
    with pytest.raises(fp8opt.Error, match="calls back"):
        fp8opt.load(tmp_path / "step.mlir")


def test_a_module_for_other_devices_is_refused(tmp_path):
    params, x = make_params(), make_batch()
    fp8opt.jit(mlp.forward, target="cpu").save(tmp_path / "cpu.mlir", params, x)
    split = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:2], "data"), jax.P("data"))
    with pytest.raises(fp8opt.Error, match="kernels are for one device"):
        fp8opt.load(tmp_path / "cpu.mlir")(params, jax.device_put(x, split))

    fp8opt.jit(mlp.forward).save(tmp_path / "two.mlir", params, jax.device_put(x, split))
    loaded = fp8opt.load(tmp_path / "two.mlir")
    assert loaded(params, jax.device_put(x, split)).sharding.is_equivalent_to(split, 2)
    with pytest.raises(fp8opt.Error, match="for 2 devices, but is called on 1"):
        loaded(params, x)

    text = (tmp_path / "cpu.mlir").read_text().replace("fp8_launch_cpu", "fp8_launch_cuda")
    (tmp_path / "gpu.mlir").write_text(text.partition("// fp8.crc32")[0])
    with pytest.raises(fp8opt.Error, match="cannot run on cpu"):
        fp8opt.load(tmp_path / "gpu.mlir")(params, x)
