"""Runs the output of target=portable, from either host, with IREE on the CPU.

Usage: python with_iree.py <module.mlir> <steps> <argument.npy>...
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import iree.compiler
import iree.runtime
import numpy as np
from iree.compiler import ir


def make_initial_state(module: ir.Module) -> list[np.ndarray]:
    """Zeros for the arguments that are marked `fp8.state`."""
    main = ir.SymbolTable(module.operation)["main"]
    return [
        np.zeros(tensor.shape, {"f32": np.float32, "i32": np.int32}[str(tensor.element_type)])
        for tensor, marks in zip(main.type.inputs, main.arg_attrs, strict=True)
        if "fp8.state" in marks
    ]


class Step:
    """Calls `main`, and keeps its scaling state between the calls."""

    def __init__(self, text: str) -> None:
        module = ir.Module.parse(text, ir.Context())
        self.state = make_initial_state(module)
        flags = ["--iree-llvmcpu-target-cpu=host"]
        binary = iree.compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=flags)
        self._module = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync")

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        returned = self._module["main"](*arguments, *self.state)
        values = returned if isinstance(returned, Sequence) else [returned]
        results = [np.array(value.to_host()) for value in values]
        end = len(results) - len(self.state)
        self.state = results[end:]
        return results[:end]


def main() -> None:
    """For a step that takes its weights first, and returns its loss and then the new weights."""
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    step = Step(Path(sys.argv[1]).read_text())
    arguments = [np.load(path) for path in sys.argv[3:]]
    for index in range(int(sys.argv[2])):
        loss, *weights = step(*arguments)
        arguments[: len(weights)] = weights
        print(f"step {index + 1}: loss {loss:.9g}")


if __name__ == "__main__":
    main()
