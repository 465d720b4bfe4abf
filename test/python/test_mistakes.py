"""A newcomer's slips get a message that says what to do."""

from pathlib import Path

import numpy as np
import pytest

import fp8opt
import harness

SGD = Path(__file__).parents[2] / "examples/integration/sgd.mlir"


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


def test_loading_a_linalg_module(tmp_path):
    compiled = tmp_path / "sgd_fp8.mlir"
    compiled.write_text(harness.fp8_opt(SGD.read_text(), "--fp8-pipeline"))
    for path in SGD, compiled:
        with pytest.raises(fp8opt.Error, match="use fp8-run"):
            fp8opt.load(path)


def test_the_pytorch_package_is_not_imported():
    with pytest.raises(AttributeError, match=r"until `import fp8opt\.torch`"):
        _ = fp8opt.torch
