"""The extras fit together, the lock files fit them, and a missing one is named."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fp8opt import _runtime, _triton_compile

ROOT = Path(__file__).parents[3]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
# What the wheel of each PyTorch release requires on Linux.
TRITONS = {
    "2.11.0": "==3.6.0",
    "2.12.1": "==3.7.1",
    "2.13.0": "==3.7.1",
    "2.14.1": "~=3.8.0",
    "2.15.0": "~=3.9.0",
    "2.16.0": "~=3.9.0",
}


def write_wheel(folder, name, version, *lines):
    stem = f"{name}-{version}"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *lines]
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")


@pytest.mark.parametrize(
    "torch",
    [v if v == max(TRITONS) else pytest.param(v, marks=pytest.mark.exhaustive) for v in TRITONS],
)
def test_pip_resolves_torch_with_gpu_and_without_jax(torch, tmp_path):
    """Among empty wheels that have the real ones' requirements."""
    lines = [f"Requires-Dist: {each}" for each in PROJECT["dependencies"]]
    for extra, wanted in PROJECT["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}"]
        lines += [f'Requires-Dist: {each}; extra == "{extra}"' for each in wanted]
    write_wheel(tmp_path, "fp8opt", PROJECT["version"], *lines)
    write_wheel(tmp_path, "torch", torch, f"Requires-Dist: triton{TRITONS[torch]}")
    write_wheel(tmp_path, "triton", TRITONS[torch][2:])
    for name in "ml_dtypes", "numpy", "tqdm":
        write_wheel(tmp_path, name, "1")
    command = [sys.executable, "-m", "pip", "--isolated", "install", "--dry-run", "--no-index"]
    command += ["--ignore-installed", "--find-links", tmp_path, "fp8opt[torch,gpu]"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names = re.findall(r" (\S+)-\d", done.stdout.partition("Would install")[2])
    assert sorted(names) == ["fp8opt", "ml_dtypes", "numpy", "torch", "tqdm", "triton"]


def test_the_gpu_extra_has_the_tritons_that_the_compiler_takes():
    (triton,) = map(Requirement, PROJECT["optional-dependencies"]["gpu"])
    allowed = triton.specifier.filter(f"3.{minor}" for minor in range(20))
    assert tuple(allowed) == _triton_compile._VERSIONS


def read_lock(name):
    return [Requirement(line) for line in (ROOT / name).read_text().splitlines()]


@pytest.mark.parametrize(
    ("lock", "extras"),
    [
        ("requirements.lock", "jax gpu examples dev"),
        ("requirements-torch.lock", "torch torch-mlir gpu torch-dev"),
        ("requirements-xla.lock", "xla-gpu"),
    ],
)
def test_a_lock_file_fits_its_extras(lock, extras):
    groups = PROJECT["optional-dependencies"] | PYPROJECT["dependency-groups"]
    locked = read_lock(lock)
    for wanted in (Requirement(each) for extra in extras.split() for each in groups[extra]):
        pins = [pin for pin in locked if pin.name == canonicalize_name(wanted.name)]
        assert pins or wanted.name == "fp8opt", wanted
        assert all(each.version in wanted.specifier for pin in pins for each in pin.specifier)
    assert "://" not in (ROOT / lock).read_text()


def test_xlas_plugin_has_jaxlibs_version():
    def find(lock, name):
        return {(pin.specifier, str(pin.marker)) for pin in read_lock(lock) if pin.name == name}

    for name in "jax-cuda13-plugin", "jax-cuda13-pjrt":
        assert find("requirements-xla.lock", name) == find("requirements.lock", "jaxlib") != set()


@pytest.mark.parametrize(
    ("code", "extra"), [("fp8opt.jit", "jax"), ("import fp8opt.torch", "torch")]
)
def test_a_missing_extra_is_named(code, extra):
    code = f"import sys, fp8opt; sys.modules['{extra}'] = None; {code}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith(f"install the extra `fp8opt[{extra}]`\n")


def test_the_command_names_the_extra_that_reads_its_input(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['jax'] = None")
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path}:{ROOT / 'python'}"}
    text = "func.func @main() {\n%0 = stablehlo.constant dense<1> : tensor<i32>\n return }"
    done = subprocess.run(
        [_runtime.compiler_path(), "-"], input=text, capture_output=True, text=True, env=environment
    )
    assert done.returncode == 1
    assert "`fp8opt[jax]`, or set FP8_PYTHON" in done.stderr and "Traceback" not in done.stderr
