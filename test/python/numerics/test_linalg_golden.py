"""Every golden vector, bit for bit, through the linalg host and fp8-run."""

import pytest
from test_golden import add_casts, add_delayed, add_scaled

from harness import Program, fp8_opt
from linalg_graphs import run


class LinalgProgram(Program):
    def run(self, target):
        text = f'module attributes {{fp8.host = "linalg"}} {{\n{self.text()}\n}}'
        module = fp8_opt(text, f"--fp8-pipeline={target}")
        assert "stablehlo" not in module
        results = run(module, [value.expected for value in self._inputs], len(self._outputs))
        pairs = zip(results, self._outputs, strict=True)
        return [result.view(value.expected.dtype) for result, (value, _) in pairs]


def add_scales(program):
    for file in "current", "mxfp8", "blockwise":
        add_scaled(program, file)


# Portable is the default. Left unnamed, it gets none of the harness's allowance for the subnormals
# that XLA flushes.
@pytest.mark.parametrize("target", ["", "target=cpu"], ids=["portable", "cpu"])
@pytest.mark.parametrize("add", [add_casts, add_scales, add_delayed])
def test_golden(add, target):
    program = LinalgProgram()
    add(program)
    program.check(target)
