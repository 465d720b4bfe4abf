"""Models as torch-mlir exports them: their roles, and their values once they are converted."""

import json
import re
from collections import Counter
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from harness import fp8_opt
from layers import distance
from linalg_graphs import run

DATA = Path(__file__).parents[2] / "data" / "linalg"
DTYPES = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "i64": np.int64}
# The products of each role, from the models' structure. A GPT-2 block has 4 weights and a Llama
# block 7; a head adds one. Attention has 2 products, and 4 more in its backward pass.
ROLES = {
    "gpt2_joint": {"fprop": 9, "dgrad": 9, "wgrad": 9, "activation": 12},
    "gpt2_infer_dynamic": {"fprop": 9, "activation": 4},
    "llama_infer": {"fprop": 15, "activation": 4},
    "mlp_joint_dynamic": {"fprop": 2, "dgrad": 1, "wgrad": 2},
    "block_constants": {"fprop": 2, "activation": 2},
    "block_decomposed": {"fprop": 2, "activation": 2},
}


def read(name):
    return (DATA / f"{name}.mlir").read_text()


def get_signature(module, function="main"):
    """The shape and type of each argument and result. A dynamic size is 5."""
    line = re.search(rf"func.func @{function}\(.*", fp8_opt(module))[0]
    return [
        [
            ([int(size.replace("?", "5")) for size in sizes.split("x")[:-1]], element)
            for sizes, element in re.findall(r"tensor<((?:[\d?]+x)*)(\w+)>", part)
        ]
        for part in line.split(" -> ")
    ]


def make_inputs(module):
    """Token ids, gains and biases near 1, and matrices that keep a layer's output near 1."""
    rng, arrays = np.random.default_rng(0), []
    for shape, element in get_signature(module)[0]:
        values = rng.standard_normal(shape)
        if element == "i64":
            values = rng.integers(0, 128, shape)
        elif len(shape) < 3:
            values = values / np.sqrt(max(shape)) + (len(shape) == 1)
        arrays.append(values.astype(DTYPES[element]))
    return arrays


def run_widened(module, arrays, results, *flags):
    pairs = zip(run(module, arrays, len(results), *flags), results, strict=True)
    return [array.view(DTYPES[element]).astype(np.float64) for array, (_, element) in pairs]


@pytest.mark.parametrize("name", ROLES)
def test_roles(name, tmp_path):
    report = tmp_path / "report.json"
    options = "recipe=delayed dpa=on strict=on keep-layers=none"
    fp8_opt(read(name), f"--fp8-pipeline={options} report={report}")
    gemms = json.loads(report.read_text())["gemms"]
    assert Counter(gemm["role"] for gemm in gemms if gemm["converted"]) == ROLES[name]
    assert len(gemms) == sum(ROLES[name].values())
    if name == "gpt2_joint":
        roles = [g["role"] for g in gemms if g["site"] == "transformer/h/1/mlp/c_fc/weight"]
        assert sorted(roles) == ["dgrad", "fprop", "wgrad"]


def test_lowered_attention_matches_pytorch():
    saved = np.load(DATA / "block_constants.npz")
    (y,) = run(fp8_opt(read("block_constants"), "--fp8-normalize"), [saved["x"]], 1)
    assert distance(y, saved["y"]) < 1e-6


def _slow(*case):
    return pytest.param(*case, marks=pytest.mark.exhaustive)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mlp_joint_dynamic", "recipe=current target=cpu"),
        ("block_constants", "recipe=rowwise"),
        ("block_decomposed", "recipe=current dpa=on target=cpu"),
        _slow("gpt2_joint", "recipe=mxfp8 target=cpu"),
        _slow("llama_infer", "recipe=blockwise target=cpu"),
    ],
)
def test_values(name, options):
    """E4M3 rounds by up to 1/16 and E5M2 by 1/8; a wrong axis or scale gives an error near 1."""
    module = read(name)
    arrays, results = make_inputs(module), get_signature(module)[1]
    wide = run_widened(fp8_opt(module, "--fp8-normalize"), arrays, results)
    narrow = run_widened(fp8_opt(module, f"--fp8-pipeline={options}"), arrays, results)
    errors = [distance(*pair) for pair in zip(narrow, wide, strict=True)]
    assert 1e-3 < max(errors) < 0.25, errors


def test_reuse_weights():
    """@pack and then @main give what the step gives when it quantizes its weights itself."""
    module, pipeline = read("mlp_joint_dynamic"), "--fp8-pipeline=recipe=rowwise target=cpu"
    arrays, results = make_inputs(module), get_signature(module)[1]
    reusing = fp8_opt(module, f"{pipeline} reuse-weights=on")
    packing = json.loads(re.search(r'fp8.packing = "(.*?)"', reusing)[1].replace("\\22", '"'))
    assert packing["dropped"] == [0, 2]
    weights = [arrays[i] for i in sorted(set(packing["packed"]))]
    packed = run(reusing, weights, len(packing["packed"]), "--entry=pack")
    kept = [array for i, array in enumerate(arrays) if i not in packing["dropped"]]
    expected = run_widened(fp8_opt(module, pipeline), arrays, results)
    for actual, wanted in zip(run_widened(reusing, kept + packed, results), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)

    restored = run(reusing, packed, 2, "--entry=unpack")
    for actual, weight in zip(restored, weights, strict=True):
        assert distance(actual.view(weight.dtype), weight) < 1 / 16
