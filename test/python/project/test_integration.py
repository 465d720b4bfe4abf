"""The examples in examples/integration, against an installation that has been moved."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import pytest

import fp8opt
from examples.integration import with_iree
from fp8opt import _runtime

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "examples/integration"
SGD = EXAMPLES / "sgd.mlir"
BUILD = _runtime.compiler_path().parents[1]
DELAYED = "recipe=delayed amax-history-len=4"


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read_cache(name):
    return re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def build_example(name, prefix, language):
    compiler = f"CMAKE_{language}_COMPILER"
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-D{compiler}={read_cache(compiler)}"]
    call("cmake", "-S", EXAMPLES / name, "-B", name, "-G", "Ninja", *flags)
    call("cmake", "--build", name)


def convert(prefix, source, options):
    call(prefix / "bin/fp8-opt", source, f"--fp8-pipeline={options}", "-o", "fp8.mlir")
    return Path("fp8.mlir").read_text()


def write_task():
    """The data of c/train.c."""
    x = (np.outer(np.arange(1, 65), np.arange(1, 33)) % 67).astype(np.float32) / 33 - 1
    arrays = {"w": np.zeros((32, 16), np.float32), "x": x, "y": x[:, :16], "r": np.float32(0.01)}
    for name, array in arrays.items():
        np.save(name, array)
    return [f"{name}.npy" for name in arrays]


def train(prefix, steps, *flags):
    """The loss at the last step of fp8.mlir."""
    inputs = [f"--input=@{name}" for name in write_task()]
    flags = ["--feed=1:0", f"--steps={steps}", "--output=@loss.npy", *flags]
    call(prefix / "bin/fp8-run", "fp8.mlir", *inputs, *flags)
    return np.load("loss.npy")


def read_losses(text):
    return [np.float32(line.split()[-1]) for line in text.splitlines()]


def test_the_installation_does_not_refer_to_where_it_was_made(prefix):
    (library,) = prefix.glob("lib*/libfp8rt.so")
    loaded = re.search(r"libfp8rt.so => (.*) \(", call("ldd", prefix / "bin/fp8-run"))[1]
    assert library.samefile(loaded)
    for path in prefix.rglob("*.cmake"):
        assert str(ROOT) not in path.read_text() and "/first" not in path.read_text()


@pytest.mark.parametrize("source", [SGD, ROOT / "test/data/corpus/gpt2_infer_args.mlir"])
def test_the_plugin_converts_as_fp8_opt_does(prefix, source, monkeypatch):
    plugins = list(prefix.glob("lib*/libFP8Plugin.so"))
    if read_cache("FP8_SHARED_MLIR") != "ON":
        pytest.skip("the plugin needs a shared MLIR")
    monkeypatch.setenv("MLIR_OPT", f"{read_cache('MLIR_DIR')}/../../../bin/mlir-opt")
    options = f"{DELAYED} min-size=0 target=cpu"
    Path("plugin.mlir").write_text(call(EXAMPLES / "plugin.sh", *plugins, source, options))
    expected = convert(prefix, source, options)
    assert "fp8.state_layout" in expected
    assert call(prefix / "bin/fp8-opt", "plugin.mlir") == expected


def test_another_compiler_links_the_pipeline(prefix):
    build_example("cmake", prefix, "CXX")
    options = f"{DELAYED} target=cpu"
    convert(prefix, SGD, options)
    expected = train(prefix, 3)
    Path("fp8.mlir").write_text(call("cmake/my-compiler", SGD, options))
    assert train(prefix, 3, "--state=scales.safetensors") == expected


def test_a_c_program_steps_a_module(prefix):
    build_example("c", prefix, "C")
    assert "LLVM" not in call("ldd", "c/train")
    assert "MLIR_DIR" not in Path("c/CMakeCache.txt").read_text()
    convert(prefix, SGD, f"{DELAYED} target=cpu")
    call(prefix / "bin/fp8-run", "fp8.mlir", "--emit-shared=step.so")
    losses = read_losses(call("c/train", "step.so", "c.safetensors"))
    assert losses[-1] < losses[0] / 20
    assert losses[-1] == train(prefix, 20, "--state=run.safetensors")
    assert Path("c.safetensors").read_bytes() == Path("run.safetensors").read_bytes()


def test_iree_runs_linalg(prefix):
    convert(prefix, SGD, f"{DELAYED} target=portable")
    script = EXAMPLES / "with_iree.py"
    losses = read_losses(call(sys.executable, script, "fp8.mlir", "4", *write_task()))
    np.testing.assert_allclose(losses[-1], train(prefix, 4), rtol=1e-4)


def compile_with_iree(prefix, options, function, *arguments):
    Path("step.mlir").write_text(jax.jit(function).lower(*arguments).as_text(debug_info=True))
    return with_iree.Step(convert(prefix, "step.mlir", f"{DELAYED} target=portable {options}"))


def test_iree_runs_stablehlo(prefix):
    def descend(params, x, y):
        loss, grads = jax.value_and_grad(lambda p: ((x @ p["w"] - y) ** 2).sum())(params)
        return loss, {"w": params["w"] - 0.01 * grads["w"]}

    w, x, y, _ = map(np.load, write_task())
    step = compile_with_iree(prefix, "", descend, {"w": w}, x, y)
    xla = fp8opt.load("fp8.mlir")
    state = xla.init(w, x, y)
    for _ in range(3):
        expected, state = xla.apply(state, w, x, y)
        loss, w = step(w, x, y)
        for got, wanted in zip(
            [loss, w, *step.state], jax.tree.leaves([expected, state]), strict=True
        ):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-6)
    assert step.state[0].min() > 1


@pytest.mark.parametrize(
    ("name", "dtype"), [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)]
)
def test_iree_rounds_every_bf16_value_as_specified(prefix, name, dtype):
    """With the scales 1, a product with the identity shows the codes."""
    x = (np.arange(2**16, dtype=np.uint32) << 16).view(np.float32).reshape(-1, 16)
    x, w = np.where(np.isfinite(x), x, 0), np.eye(16, dtype=np.float32)
    options = f"format={name} weights=1"
    step = compile_with_iree(prefix, options, lambda x, w: x @ w, x, w)
    step.state[0] += 1
    (got,) = step(x, w)
    largest = float(ml_dtypes.finfo(dtype).max)
    np.testing.assert_array_equal(got, x.clip(-largest, largest).astype(dtype).astype(np.float32))
