"""Each format's codec against ml_dtypes, and the formats that have no instructions at work."""

import jax.numpy as jnp
import numpy as np
import pytest

import emulation
import fp8opt
import layers
import reference
from harness import FOLDED, Program, each_target

FORMATS = "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"
FNUZ = [
    {"recipe": "current", "format": "hybrid-fnuz"},
    {"recipe": "delayed", "format": "e5m2fnuz", "amax_history_len": 2},
    {"recipe": "rowwise", "format": "e4m3fnuz"},
    {"recipe": "blockwise", "format": "hybrid-fnuz"},
]


def list_hard_values(dtype):
    """Every value, every tie, the neighbours of each in f32, and what is out of range."""
    values = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    points = points[points != 0]
    beside = [np.nextafter(points, np.float32(end)) for end in (-np.inf, np.inf)]
    return np.concatenate([points, *beside, np.float32([0, -0.0, 1e-30, -1e-30, 1e30, -1e30])])


@each_target(FOLDED)
def test_all_256_codes(target):
    program = Program()
    one = program.input(np.float32(1))
    for fmt in FORMATS[:2] if "sm_" in target else FORMATS:
        dtype = reference.STORAGE[fmt]
        codes = np.arange(256, dtype=np.uint8).view(dtype)[:, None]
        values, given = codes.astype(np.float32), program.input(codes)
        program.output(program.dequantize(given, one, np.float32), f"{fmt} decoded", values)
        # A product has a decoder of its own, and no folder.
        if target != FOLDED:
            unit = program.input(np.ones((1, 1), dtype))
            program.output(program.dot((given, one, None), (unit, one, None), np.float32), fmt)

        x, largest = list_hard_values(dtype)[None], np.nanmax(values[np.isfinite(values)])
        expected = np.clip(x, -largest, largest).astype(dtype)
        program.output(program.quantize(program.input(x), one, fmt), f"{fmt} encoded", expected)
        flaws = program.input(np.float32([[np.nan, np.inf, -np.inf]]))
        program.output(program.quantize(flaws, one, fmt), f"{fmt} of no number")
    program.check(target)


@pytest.mark.parametrize("target", ["portable", "cpu"])
@pytest.mark.parametrize("options", FNUZ, ids=emulation.describe)
def test_a_step_in_fnuz(options, target):
    model = {"odd": layers.Layer("btk", "kn", {"b": 3, "t": 47, "k": 150, "n": 133})}
    step = layers.exact_jit(layers.step_function(model), target=target, strict=True, **options)
    layers.assert_matches_emulation(step, model, options, gains=(1.0, 40.0))


@pytest.mark.parametrize("target", ["portable", "cpu"])
def test_an_infinity_shows_through_fnuz(target):
    step = fp8opt.jit(lambda params, x: x @ params["w"], format="e4m3fnuz", target=target)
    y = step({"w": jnp.ones((32, 16))}, jnp.ones((2, 32)).at[0, 3].set(jnp.inf))
    assert np.isnan(y[0]).all()
    np.testing.assert_allclose(y[1], 32, rtol=1e-6)
