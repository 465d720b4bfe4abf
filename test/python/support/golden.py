"""Reads the vectors in test/data/golden, and compares bits."""

import json
from pathlib import Path

import numpy as np

import reference

FOLDER = Path(__file__).parents[2] / "data" / "golden"


def floats(text):
    return np.frombuffer(bytes.fromhex("".join(text)), ">f4").astype(np.float32)


def octets(text):
    return np.frombuffer(bytes.fromhex(text), np.uint8)


def read(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def _tensor(entry):
    if "x" in entry:
        return floats(entry["x"]).reshape(entry["shape"])
    return np.outer(floats(entry["u"]), floats(entry["v"]))


def casts():
    """(format, x, codes) of the saturating casts at scale 1."""
    cases = [*read("fp8_cast")["cases"], {"format": "hif8", **read("hif8")}]
    return [(c["format"].lower(), floats(c["x"]), octets(c["code_sat"])) for c in cases]


def scaled(name):
    """The cases of "current", "mxfp8" or "blockwise", in one form, with arrays for the tensors."""
    file = read(name)
    cases = [_scaled_case(case, _tensor(file["inputs"][case["input"]])) for case in file["cases"]]
    # The sources let an infinity into amax, and we skip it.
    return [case for case in cases if not np.isinf(case["x"].astype(np.float32)).any()]


def _scaled_case(case, x):
    fmt = case["format"].lower()
    shape = case.get("scale_shape", ())
    expected = {
        key: floats(case[key]).reshape(shape)
        for key in ("amax", "scale", "scale_inv")
        if key in case
    }
    if "scale_e8m0" in case:
        expected["scale_inv"] = octets(case["scale_e8m0"]).reshape(shape)
    expected["codes"] = octets(case["codes"]).reshape(x.shape)
    return {
        "name": case["input"],
        "x": x,
        "fmt": fmt,
        "block": tuple(case["block"]) if "block" in case else None,
        "rule": case.get("rule", "ratio"),
        "target": float(case.get("target", reference.LARGEST[fmt])),
        "epsilon": float(floats(case.get("amax_epsilon", "00000000"))[0]),
        "pow2": case.get("pow2", False),
        "expected": expected,
    }


def delayed():
    return [
        {
            "name": case["name"],
            "history_len": case["history_len"],
            "target": reference.LARGEST[case["format"].lower()] * 2.0 ** -case["margin"],
            "update": {
                "interval": case["interval"],
                "most_recent": case["algo"] == "most_recent",
                "pow2": case["pow2"],
            },
            "amax": floats(case["amax"]),
            "scale_after": floats(case["scale_after"]),
            "final_history": floats(case["final_history"]) if "final_history" in case else None,
        }
        for case in read("delayed")["cases"]
        # In the sources, an infinity in the history holds the scale. We read it as 0.
        if case["algo"] == "most_recent" or not np.isinf(floats(case["amax"])).any()
    ]


def assert_same_bits(actual, expected, what=""):
    """Any NaN equals any NaN, except in one-byte types, where the code is specified."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.itemsize) == (expected.shape, expected.itemsize), what
    raw = f"u{actual.itemsize}"
    differ = actual.view(raw) != expected.view(raw)
    if actual.itemsize > 1:
        differ &= ~(np.isnan(actual) & np.isnan(expected))
    if differ.any():
        at = tuple(int(i) for i in np.argwhere(differ)[0])
        raise AssertionError(
            f"{what}: {differ.sum()} of {differ.size} differ; at {at}, got {actual[at]!r} "
            f"({actual.view(raw)[at]:#x}), expected {expected[at]!r} ({expected.view(raw)[at]:#x})"
        )
