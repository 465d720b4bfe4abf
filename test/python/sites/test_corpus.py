"""The corpus gets its expected roles, in whatever form it is read."""

import collections
import json

import jax
import numpy as np
import pytest
from test_corpus_runs import CORPUS, run_original

import graphs
from layers import distance
from models import plain

EXPECTED = json.loads((CORPUS / "expected.json").read_text())


def test_every_file_has_an_expectation():
    assert {file.name for file in CORPUS.glob("*.mlir")} == EXPECTED.keys()


@pytest.mark.parametrize("flags", [(), ("--strip-debuginfo",)], ids=["located", "stripped"])
@pytest.mark.parametrize("file", EXPECTED)
def test_roles(file, flags):
    report = graphs.report_of((CORPUS / file).read_text(), *flags, min_size=0, strict=True)
    gemms, expected = report["gemms"], EXPECTED[file]
    runs = collections.Counter()
    for gemm in gemms:
        runs[gemm["role"]] += gemm["runs"]
    roles = expected["executed_per_call"].keys()
    assert {
        **{role: graphs.count(report, role) for role in roles},
        "no_contraction": graphs.count(report, "other"),
        "dot_general": len(gemms),
        "fprop_recomputed": sum(g["recomputed"] for g in gemms if g["role"] == "fprop"),
        "executed_per_call": {role: runs[role] for role in roles},
        "derivation": expected["derivation"],
    } == expected


@pytest.mark.parametrize(
    ("file", "recipe", "target"),
    [
        pytest.param("gpt2_grad_accum", "current", "cpu", marks=pytest.mark.exhaustive),
        ("llama_scan_remat", "delayed", "portable"),
    ],
)
def test_a_file_with_loops_runs(file, recipe, target):
    text, arguments, expected = run_original(file)
    module, _, _ = graphs.run_tool(text, target=target, recipe=recipe, min_size=0)
    step = graphs.load(module)
    step(*arguments)
    results = dict(zip(expected, step(*arguments), strict=True))
    # Adam's first moments are the gradients, scaled.
    moments = [name for name in expected if ".mu" in name]
    graphs.assert_within_noise(*({n: r[n] for n in moments} for r in (results, expected)), 0.1)
    assert distance(*(list(r.values())[-1] for r in (results, expected))) < 0.01


@pytest.mark.parametrize("form", ["bytecode", "custom", "custom-located"])
def test_the_forms_that_jax_writes(form):
    model = plain.rnn()
    function, arguments = model.measured()
    if form == "bytecode":
        source = jax.export.export(jax.jit(function))(*arguments).mlir_module_serialized
    else:
        source = jax.jit(function).lower(*arguments).as_text(debug_info=form != "custom")
    module, report, _ = graphs.run_tool(source, recipe="delayed")
    names = {"head": "arg0", "hidden": "arg1", "input": "arg2"} if form == "custom" else {}
    assert graphs.sites(report) == {names.get(k, k): v for k, v in model.sites.items()}

    leaves = jax.tree.leaves(arguments)
    step = graphs.load(module)
    step(*leaves)
    graphs.assert_within_noise(step(*leaves), graphs.run_wide(function, *arguments))


@pytest.mark.parametrize("dtype", ["bool", "int4", "uint4", "int2", "float4_e2m1fn"])
def test_constants_narrower_than_a_byte_keep_their_values(dtype):
    """MLIR's versions disagree on how to write these, once they are long enough for hex."""
    table = (np.random.default_rng(0).integers(2, size=(20, 48))).astype(jax.numpy.dtype(dtype))

    def function(w, x):
        return x @ w, jax.numpy.asarray(table).astype(np.float32)

    step = graphs.jit(function, target="portable")
    _, result = step(np.ones((32, 48), np.float32), np.ones((20, 32), np.float32))
    np.testing.assert_array_equal(result, table.astype(np.float32))
