"""Compiles whole graphs and reads what came out."""

import collections
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

import emulation
import fp8opt
from fp8opt import _options, _runtime
from layers import distance

RECIPES = "current", "delayed", "rowwise", "mxfp8", "mxfp8-32x32", "blockwise"
TARGETS = "portable", "cpu"
# Tiny models spend their time in LLVM. This leaves XLA's own passes on.
QUICK = {"xla_backend_optimization_level": 0}
_LETTERS = {"fprop": "f", "dgrad": "d", "wgrad": "w"}


def describe(value):
    """A test's id for a model or for options."""
    if isinstance(value, dict):
        return emulation.describe(value)
    return getattr(value, "__name__", None)


def spread(cases):
    """Gives each case another recipe and target, in turn."""
    return [
        (case, RECIPES[index % 6], TARGETS[(index + index // 6) % 2])
        for index, case in enumerate(cases)
    ]


def sweep(cases, usual=None):
    """Every case under every recipe and target. Only `usual`, or one of each, is in `make test`."""
    usual = spread(cases) if usual is None else usual
    return [
        pytest.param(*each, marks=() if each in usual else pytest.mark.exhaustive)
        for each in itertools.product(cases, RECIPES, TARGETS)
    ]


def export(function, *args, locations=True, platform="cpu"):
    traced = jax.jit(function, keep_unused=True).trace(*args)
    module = traced.lower(lowering_platforms=(platform,)).compiler_ir()
    return module.operation.get_asm(print_generic_op_form=True, enable_debug_info=locations)


def run_tool(source, *flags, **options):
    """Returns the module, the report and the diagnostics. Raises on failure."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        pipeline = _options.to_text(_options.normalize({**options, "report": report}))
        done = subprocess.run(
            [_runtime.compiler_path(), "-", *flags, f"--fp8-pipeline={pipeline}"],
            input=source if isinstance(source, bytes) else source.encode(),
            capture_output=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr.decode()[:2000]
        return done.stdout.decode(), json.loads(report.read_text()), done.stderr.decode()


def report_of(source, *flags, **options):
    return run_tool(source, *flags, **options)[1]


def sites(report, converted=True):
    """The products of each weight that were converted, or were not, as Model.sites spells them."""
    found = collections.defaultdict(list)
    for gemm in report["gemms"]:
        if gemm["role"] in _LETTERS and gemm["converted"] == converted:
            found[gemm["site"]].append("r" if gemm["recomputed"] else _LETTERS[gemm["role"]])
    return {site: "".join(sorted(roles, key="frdw".index)) for site, roles in found.items()}


def count(report, role):
    return sum(gemm["role"] == role for gemm in report["gemms"])


def reasons(report):
    return {gemm["reason"] for gemm in report["gemms"] if not gemm["converted"]}


def jit(function, **options):
    return fp8opt.jit(function, compiler_options=QUICK, **options)


def run_wide(function, *args):
    return jax.jit(function, compiler_options=QUICK)(*args)


def saved(state):
    """Every tensor of the state, by the name that it has in a file."""
    with tempfile.TemporaryDirectory() as folder:
        state.save(Path(folder, "state"))
        return load_file(Path(folder, "state"))


def load(module, compiler_options=QUICK):
    """The tool's output as a function that keeps its state, and returns a flat list."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "module.mlir").write_text(module)
        step = fp8opt.load(Path(folder, "module.mlir"), compiler_options=compiler_options)
    return lambda *args: jax.tree.leaves(step(*args))


def assert_within_noise(actual, expected, norm=0.05, cosine=0.98):
    """Each array has the size and the direction of the unconverted model's, but not its bits."""
    moved = 0
    for (path, ours), wide in zip(
        jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True
    ):
        name = jax.tree_util.keystr(path)
        a, b = (np.asarray(x).astype(np.float64).ravel() for x in (ours, wide))
        if not b.any():
            assert not a.any(), name
        # A bias's gradient is a sum that mostly cancels, and that of the keys' does so wholly.
        elif "bias" not in name:
            assert np.linalg.norm(a) == pytest.approx(np.linalg.norm(b), rel=norm), name
            assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) > cosine, name
            moved = max(moved, distance(a, b))
    assert moved > 5e-3, "this is too close to have been FP8"


def assert_same(actual, expected, tolerance=1e-5):
    """Equal up to the order of sums."""
    errors = jax.tree.map(distance, actual, expected)
    assert all(error <= tolerance for error in jax.tree.leaves(errors)), errors
