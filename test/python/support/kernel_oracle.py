"""Runs the `fp8.kernel` ops of a module one by one, and checks each against its own body."""

import contextlib
import re

import numpy as np
from jaxlib.mlir import ir

import harness
from gpu_check import body, listing
from simulated_gpu import SimulatedGpu

_DTYPES = {name: np.dtype(dtype) for dtype, name in harness.ELEMENT_TYPES.items()}


class Kernel:
    """One kernel, with its operands as arguments."""

    def __init__(self, op):
        self.body = listing.list_body(op)
        self.names = [entry["op"] for entry in self.body["ops"]]
        self.input_types = [str(value.type) for value in op.operands]
        self.output_types = [str(value.type) for value in op.results]
        self.shapes = [value.type.shape for value in op.operands]
        self.dtypes = [_DTYPES[str(value.type.element_type)] for value in op.operands]
        text = op.get_asm(print_generic_op_form=True, use_local_scope=True)
        # All that follows the operands, with the values numbered in order.
        numbers = {}
        self.text = re.sub(
            r"%\w+",
            lambda name: f"%k{numbers.setdefault(name[0], len(numbers))}",
            text[text.index(")") + 1 :],
        )

    def random_inputs(self, rng, extremes=False):
        return body.random_inputs(self.body, self.shapes, self.dtypes, rng, extremes)


def find_kernels(module):
    """The distinct kernels of a module's text."""
    generic = harness.fp8_opt(module, "--mlir-print-op-generic")
    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        parsed = ir.Module.parse(generic)
        kernels = [Kernel(op) for op in listing.find(parsed, "fp8.kernel")]
    return list({kernel.text: kernel for kernel in kernels}.values())


def side_by_side(kernels):
    """A module that takes the operands of all kernels, and returns their results."""
    arguments, lines, results = [], [], []
    for n, kernel in enumerate(kernels):
        names = [f"%in{n}_{i}" for i in range(len(kernel.input_types))]
        arguments += map("{}: {}".format, names, kernel.input_types)
        count = len(kernel.output_types)
        lines.append(f'%out{n}:{count} = "fp8.kernel"({", ".join(names)}){kernel.text}')
        results += [f"%out{n}#{i}" for i in range(count)]
    types = ", ".join(name for kernel in kernels for name in kernel.output_types)
    lines.append(f"return {', '.join(results)} : {types}")
    return "\n".join([f"func.func @main({', '.join(arguments)}) -> ({types}) {{", *lines, "}"])


def check_kernels(kernels, target, seed=0):
    """`target` is options such as `target=cpu`. Runs on plain inputs, then on extreme ones."""
    flags = f"--fp8-compile-kernels={target}", "--fp8-convert-to-host"
    module, gpu = harness.fp8_opt(side_by_side(kernels), *flags), re.search(r"sm_\d+", target)
    rng = np.random.default_rng(seed)
    with SimulatedGpu(gpu[0]) if gpu else contextlib.nullcontext():
        run = harness.load(module)
        for extremes in False, True:
            inputs = [kernel.random_inputs(rng, extremes) for kernel in kernels]
            outputs = iter(run(*(array for arrays in inputs for array in arrays)))
            for kernel, arrays in zip(kernels, inputs, strict=True):
                results = [next(outputs) for _ in kernel.output_types]
                try:
                    body.check(kernel.body, arrays, results, tensor_cores=False)
                except body.compare.Mismatch as error:
                    raise AssertionError(f"{error}\nin the kernel{kernel.text}") from None
