"""Random contractions, with unit and dynamic axes, broadcasts and sums, against NumPy."""

import json

import numpy as np
import pytest

from harness import fp8_opt
from linalg_graphs import Function, run

# Axes d and e are dynamic, and u and v have size 1.
SIZES = {"a": 2, "b": 3, "c": 4, "f": 5, "g": 6, "u": 1, "v": 1, "d": 3, "e": 2}
STATIC = "abcfguv"


def add_case(f, rng, index, arrays):
    """Returns the result, and what it must be."""

    def shuffled(axes):
        return "".join(rng.permutation(list(axes))) if axes else ""

    def argument(name, axes):
        # Signed powers of two stay exact in FP8, so even the converted product is exact.
        shape = [SIZES[axis] for axis in axes]
        arrays.append(np.asarray(rng.choice([-2, -1, 0.5, 1, 4], shape), np.float32))
        return f.argument(f"{name}.{index}", axes), arrays[-1]

    pool, dynamic = iter(shuffled(STATIC)), iter(shuffled("de"))
    k, n, batch, m, repeats = (
        "".join(next(pool, "") for _ in range(rng.integers(low, high)))
        for low, high in ((1, 3), (1, 3), (0, 2), (0, 2), (0, 2))
    )
    m, repeats = (axes + next(dynamic) * (rng.random() < 0.3) for axes in (m, repeats))
    x, x_array = argument("x", shuffled(repeats + batch + m + k))
    w, w_array = argument("params", shuffled(batch + n + k))
    axes = shuffled(repeats + batch + m + n)
    expected = np.einsum(f"{x.axes},{w.axes}->{axes}", x_array, w_array)
    operands = [x, f.copy(w, shuffled(repeats + w.axes))][:: rng.choice([1, -1])]

    init = axes
    if rng.random() < 0.3:
        init, start = argument("cache", axes)
        expected = expected + start
    y = f.product(rng.choice(["contract", "generic"]), *operands, init)
    if batch and rng.random() < 0.3:
        return f.sum(y, axes.replace(batch, "")), expected.sum(axes.index(batch))
    return y, expected


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (0, "recipe=rowwise target=cpu"),
        *(
            pytest.param(seed, options, marks=pytest.mark.exhaustive)
            for seed, options in enumerate(["recipe=mxfp8", "recipe=delayed pow2=on", "pow2=on"], 1)
        ),
    ],
)
def test_einsums(seed, options, tmp_path):
    f = Function(**{**SIZES, "d": None, "e": None})
    rng, arrays, report = np.random.default_rng(seed), [], tmp_path / "report.json"
    results, expected = zip(*(add_case(f, rng, i, arrays) for i in range(30)), strict=True)
    module = fp8_opt(f.text(results), f"--fp8-pipeline={options} min-size=0 report={report}")
    assert [gemm.get("reason") for gemm in json.loads(report.read_text())["gemms"]] == [None] * 30
    for i, actual in enumerate(run(module, arrays, len(results))):
        np.testing.assert_array_equal(actual, expected[i], f"case {i}", strict=True)
