"""A newcomer's slips get a message that says what to do."""

import re
from pathlib import Path

import numpy as np
import pytest

import fp8opt
import harness
from fp8opt import _compiler

SGD = Path(__file__).parents[3] / "examples/integration/sgd.mlir"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipie": "delayed"}, "unknown option 'recipie'; did you mean 'recipe'?"),
        (
            {"donate_argnum": 0},
            "unknown option 'donate_argnum'; did you mean 'donate_argnums', of jax.jit?",
        ),
        ({"options": {"margin": 1}}, "'options' takes no dict; give each option by its own name"),
    ],
)
def test_a_wrong_option(options, message):
    with pytest.raises(fp8opt.Error) as raised:
        fp8opt.jit(lambda x: x, **options)(np.float32(1))
    assert str(raised.value) == message


def test_a_message_does_not_quote_generated_code():
    with pytest.raises(fp8opt.Error) as raised:
        _compiler.compile_module(SGD.read_text(), {"exclude": "head"})
    assert re.fullmatch("the pattern 'head' .* there are fc/weight", str(raised.value))


@pytest.mark.parametrize("flags", [[], ["--fp8-pipeline"], ["--fp8-pipeline=target=cpu"]])
def test_loading_a_linalg_module(flags, tmp_path):
    path = tmp_path / "sgd.mlir"
    path.write_text(harness.fp8_opt(SGD.read_text(), *flags))
    with pytest.raises(fp8opt.Error, match="use fp8-run"):
        fp8opt.load(path)


def test_the_pytorch_package_is_not_imported():
    with pytest.raises(AttributeError, match=r"until `import fp8opt\.torch`"):
        _ = fp8opt.torch
