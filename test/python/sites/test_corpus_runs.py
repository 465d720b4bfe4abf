"""The compiled corpus runs in XLA, and stays within FP8's noise of the original."""

import functools
from pathlib import Path

import numpy as np
import pytest
from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context

import harness
from layers import distance

CORPUS = Path(__file__).parents[2] / "data" / "corpus"
LOOP_FREE = [
    "gpt2_train",
    "gpt2_train.custom",
    "gpt2_infer_args",
    "gpt2_infer_consts",
    "gpt2_named_sharding",
    "mlp_shard_map",
]
SLOW = "gpt2_train.custom", "gpt2_named_sharding"


def random_argument(rng, argument):
    """Small weights, tokens, and an optimizer in its initial state."""
    shape, is_float = argument.type.shape, str(argument.type.element_type) == "f32"
    if "opt_state" in str(argument.location) or not shape:
        return np.zeros(shape, np.float32 if is_float else np.int32)
    if is_float:
        return 0.1 * rng.standard_normal(shape, np.float32) + ("scale" in str(argument.location))
    return rng.integers(96, size=shape, dtype=np.int32)


def parse(text):
    """(the entry function, the number of devices)."""
    module = ir.Module.parse(text, make_ir_context()).operation
    return ir.SymbolTable(module)["main"], module.attributes["mhlo.num_partitions"].value


@functools.cache
def run_original(file):
    text, rng = (CORPUS / f"{file}.mlir").read_text(), np.random.default_rng(0)
    main, devices = parse(text)
    arguments = [random_argument(rng, argument) for argument in main.arguments]
    names = [attributes["jax.result_info"].value for attributes in main.attributes["res_attrs"]]
    return text, arguments, dict(zip(names, harness.load(text, devices)(*arguments), strict=True))


@pytest.mark.parametrize(
    "options",
    [
        pytest.param("target=portable recipe=current", marks=pytest.mark.exhaustive),
        "target=cpu recipe=delayed",
    ],
)
@pytest.mark.parametrize(
    "file", [pytest.param(f, marks=[pytest.mark.exhaustive] * (f in SLOW)) for f in LOOP_FREE]
)
def test_output_is_close_to_the_original(file, options):
    text, arguments, expected = run_original(file)
    compiled = harness.fp8_opt(text, f"--fp8-pipeline={options} min-size=0 strict=on")
    main, devices = parse(compiled)
    state = [
        np.zeros(a.type.shape, np.int32 if str(a.type.element_type) == "i32" else np.float32)
        for a in list(main.arguments)[len(arguments) :]
    ]
    step = harness.load(compiled, devices)
    # The first run finds the delayed scales.
    results = step(*arguments, *step(*arguments, *state)[len(expected) :])

    errors = {
        name: distance(actual, expected[name])
        for name, actual in zip(expected, results, strict=False)
        # Softmax ignores a bias of the keys, whose gradient is thus nothing but rounding.
        if "['key']['bias']" not in name
    }
    # Adam's moments show each gradient's size, which its update hides.
    assert not {name: error for name, error in errors.items() if not error < 0.25}
    assert max(errors.values()) > 0.01, "this is too close to have been FP8"
