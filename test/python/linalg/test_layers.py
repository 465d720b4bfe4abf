"""One layer, in each way that linalg writes it, against the emulation."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file

import emulation
from golden import assert_same_bits
from harness import fp8_opt
from layers import TOLERANCE, Layer, Operands, distance
from linalg_graphs import Function, run

# The rows are b by t, or d by t with d dynamic. No size is a multiple of a block.
SIZES = {"b": 3, "t": 14, "m": 42, "k": 136, "n": 40}
EXPECTED_ROLES = ["dgrad", "fprop", "wgrad"]


def as_torch_does(f, w, x, dy):
    y = f.product("matmul", x, f.transpose(w, "kn"), "mn")
    dw = f.product("matmul", f.transpose(dy, "nm"), x, "nk")
    return y, f.product("matmul", dy, w, "mk"), dw


def with_maps(f, w, x, dy):
    """Two of the results are transposed."""
    y, dx = f.product("contract", w, x, "mn"), f.product("generic", dy, w, "km")
    return y, f.copy(dx, "mk"), f.product("generic", x, dy, "nk")


def with_rounding(f, w, x, dy):
    w, x, dy = (f.convert(tensor, "bf16") for tensor in (w, x, dy))
    y = f.convert(f.product("matmul", x, f.transpose(w, "kn"), "mn"), "bf16")
    dx = f.convert(f.product("matmul", dy, w, "mk"), "bf16")
    dw = f.convert(f.product("matmul", f.transpose(x, "km"), dy, "kn"), "bf16")
    return [f.convert(tensor, "f32") for tensor in (y, dx, f.transpose(dw, "nk"))]


def with_broadcast_weight(f, w, x, dy):
    b = x.axes[0]
    stack = f.copy(f.transpose(w, "kn"), b + "kn")
    y = f.product("batch_matmul", x, stack, b + "tn")
    dx = f.product("batch_matmul", dy, f.transpose(stack, b + "nk"), b + "tk")
    each = f.product("batch_matmul", f.transpose(dy, b + "nt"), x, b + "nk")
    return y, dx, f.sum(each, "nk")


def accumulating(f, w, x, dy):
    y = f.product("matmul", x, f.transpose(w, "kn"), "mn")
    dw = f.product("generic", x, dy, f.argument("sums.w", "nk"))
    return y, f.product("matmul", dy, w, "mk"), dw


FORMS = {
    "torch": (as_torch_does, "m"),
    "maps": (with_maps, "m"),
    "bf16": (with_rounding, "m"),
    "broadcast": (with_broadcast_weight, "bt"),
    "dynamic": (with_broadcast_weight, "dt"),
    "accumulating": (accumulating, "m"),
}


def build(names):
    f = Function(**SIZES, d=None)
    results = []
    for name in names:
        form, rows = FORMS[name]
        operands = (f"params.{name}", "nk"), (f"x.{name}", rows + "k"), (f"dy.{name}", rows + "n")
        results += form(f, *(f.argument(*operand) for operand in operands))
    return f.text(results)


def make_case(name, options, steps):
    """The arguments, the last step's results, and the emulation after it."""
    rows = FORMS[name][1]
    operands = Operands(Layer(rows + "k", "nk", {**SIZES, "d": 3}), np.random.default_rng(0))
    arguments, linear = [*operands.arguments()], emulation.Linear(options)
    if name == "bf16":
        for key in "x", "w", "dy":
            setattr(operands, key, getattr(operands, key).astype(ml_dtypes.bfloat16))
    for _ in range(steps):
        expected = list(operands.emulate(linear))
    if name == "accumulating":
        arguments.append(expected[2] / 3)
        expected[2] = expected[2] + arguments[-1]
    return arguments, operands, expected, linear


def check(names, options, target, folder):
    steps = 2 if options["recipe"] == "delayed" else 1
    text = " ".join(f"{key.replace('_', '-')}={value}" for key, value in options.items())
    report, state = folder / "report.json", folder / "state.safetensors"
    module = fp8_opt(build(names), f"--fp8-pipeline={text} {target} include=* report={report}")
    gemms = json.loads(report.read_text())["gemms"]
    assert sorted((g["site"], g["role"]) for g in gemms if g["converted"]) == [
        (name, role) for name in sorted(names) for role in EXPECTED_ROLES
    ]

    cases = {name: make_case(name, options, steps) for name in names}
    arrays = [array for case in cases.values() for array in case[0]]
    flags = [f"--steps={steps}", f"--state={state}"] if steps > 1 else []
    results = iter(run(module, arrays, 3 * len(names), *flags))
    for name, (_, operands, expected, linear) in cases.items():
        pairs = operands.level([next(results) for _ in expected]), operands.level(expected)
        for what, actual, wanted in zip(("y", "dx", "dw"), *pairs, strict=True):
            limit = TOLERANCE["bfloat16" if name == "bf16" else "float32"]
            assert distance(actual, wanted) < limit, f"{name}, {what}"
        for role, quantizer in linear.quantizers.items() if steps > 1 else ():
            assert_same_bits(load_file(state)[f"{name}/{role}/scale"], quantizer.scale, name)


TARGETS = pytest.mark.parametrize("target", ["target=portable", "target=cpu"])


@TARGETS
@pytest.mark.parametrize(
    "recipe", ["delayed", "mxfp8", pytest.param("current", marks=pytest.mark.exhaustive)]
)
def test_forms(recipe, target, tmp_path):
    check(list(FORMS), {"recipe": recipe}, target, tmp_path)


def _recipe(options):
    """Each recipe in its default format is quick to check; the other formats are not."""
    is_quick = options.get("format") == "hif8" or list(options.values()) in [
        [name, "e4m3"] for name in ("rowwise", "mxfp8-32x32", "blockwise")
    ]
    marks = [] if is_quick else [pytest.mark.exhaustive]
    return pytest.param(options, marks=marks, id=emulation.describe(options))


@pytest.mark.parametrize(
    "target", [pytest.param("target=portable", marks=pytest.mark.exhaustive), "target=cpu"]
)
@pytest.mark.parametrize("options", [*map(_recipe, emulation.RECIPES)])
def test_recipes(options, target, tmp_path):
    check(["torch", "dynamic"], options, target, tmp_path)
