"""pip gives working tools in a clean environment. Each case compiles the last commit anew."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.exhaustive

ROOT = Path(__file__).parents[3]
SYSTEM_LIBRARY = re.compile(r"lib(c|dl|m|pthread|rt|gcc_s|stdc\+\+|z)\.so")
JOB = """
import jax, jax.numpy as jnp, numpy as np, fp8opt

def train(params, x):
    loss, grads = jax.value_and_grad(lambda p: jnp.mean((x @ p["w"] - x) ** 2))(params)
    return jax.tree.map(lambda p, g: p - 2 * g, params, grads), loss

x, w = np.random.default_rng(0).normal(size=(2, 64, 64)).astype(np.float32)
open("step.mlir", "w").write(jax.jit(train).lower({"w": w}, x).as_text(debug_info=True))

def last_loss(step):
    params = {"w": w}
    for _ in range(5):
        params, loss = step(params, x)
    return float(loss)

step = fp8opt.jit(train, recipe="delayed", target="cpu")
fp8_loss = last_loss(step)
assert 0 < abs(fp8_loss / last_loss(jax.jit(train)) - 1) < 0.05
assert [gemm["converted"] for gemm in step.report["gemms"]] == [True, True]
"""
LOAD = """
from_file = fp8opt.load("step_fp8.mlir")
assert last_loss(from_file) == fp8_loss
"""


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


@pytest.fixture(scope="module", params=["wheel", "git"])
def prefix(request, tmp_path_factory):
    """A new virtual environment with the package in it."""
    folder = tmp_path_factory.mktemp(request.param)
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "FP8_HOME")}
    call(sys.executable, "-m", "venv", folder / "venv")
    pip = folder / "venv/bin/pip"
    # The pip that comes with Python 3.11 refuses a named requirement whose URL has no host.
    source = ROOT.resolve().as_uri().replace("file://", "git+file://localhost")
    if request.param == "wheel":
        call(pip, "wheel", "--no-deps", "-w", folder, source, env=environment)
        (source,) = folder.glob("*.whl")
        source = source.as_uri()
    call(pip, "install", "--no-compile", f"fp8opt[jax] @ {source}", env=environment)
    return folder / "venv"


def test_the_binaries_need_only_the_c_and_cxx_libraries(prefix):
    (home,) = prefix.glob("lib/*/site-packages/fp8opt/_bundled")
    binaries = [*home.glob("bin/*"), *home.glob("lib/*")]
    assert {"fp8-opt", "fp8-run", "ld.lld", "libfp8rt.so"} <= {path.name for path in binaries}
    for binary in binaries:
        for name, place in re.findall(r"(\S+) => (\S+)", call("ldd", binary)):
            assert SYSTEM_LIBRARY.match(name) or Path(place).is_relative_to(home), (binary, name)
    for tool in ("fp8-opt", "fp8-run"):
        strings = re.findall(rb"(?<=\0)/[ -~]*(?=\0)", (home / "bin" / tool).read_bytes())
        places = {text for text in strings if re.search(rb"/python[0-9.]*$|/bin$", text)}
        assert places == {b"/usr/bin"}


def test_the_main_jobs_run_with_nothing_on_the_path(prefix, tmp_path):
    def run(program, *arguments):
        environment = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
        return call(prefix / "bin" / program, *arguments, cwd=tmp_path, env=environment)

    pipeline = "--fp8-pipeline=recipe=delayed target=cpu"
    run("python", "-c", JOB)
    run("fp8-opt", "step.mlir", pipeline, "-o", "step_fp8.mlir")
    run("python", "-c", JOB + LOAD)

    sgd = ROOT / "examples/integration/sgd.mlir"
    run("fp8-opt", sgd, pipeline, "-o", "sgd.mlir")
    inputs = ["--input=random", "--input=64x32=random", "--input=64x16=0", "--input=0.005"]
    checks = [f"--compare={sgd}", "--tolerance=0.1"]
    assert "relative error 0.0" in run("fp8-run", "sgd.mlir", *inputs, *checks)
    run("fp8-run", "sgd.mlir", "--emit-shared=sgd.so")
    assert (tmp_path / "sgd.so").read_bytes().startswith(b"\x7fELF")
