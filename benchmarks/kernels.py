"""Writes single CPU kernels in the fp8 dialect, and loads them. The tests use these too."""

import json
import re
import subprocess
from collections.abc import Sequence
from typing import Any

import numpy as np

import reference
from benchmarks.bodies import Block, Body, Copy, Shape
from fp8opt import _runtime


def cast(
    shape: Shape, element: str, copies: Sequence[Copy] = (), amaxes: Sequence[Block] = ()
) -> str:
    """Takes the matrix and the given scales; yields each copy's codes and inverses, then amaxes."""
    body = Body()
    x = body.argument(shape, element)
    results = [value for copy in copies for value in x.quantize(copy)]
    return body.function(results + [x.amax(block) for block in amaxes])


def expect_cast(
    inputs: Sequence[np.ndarray], copies: Sequence[Copy] = (), amaxes: Sequence[Block] = ()
) -> list[np.ndarray]:
    """What the reference gives for `cast`."""
    x, *given = inputs
    results = []
    for copy in copies:
        source = given.pop(0) if copy.given else reference.amax(x, copy.block)
        scale, inverse = reference.scales(copy.rule, source, copy.target)
        codes = reference.quantize(x, scale, copy.fmt, copy.block)
        results.append(codes.mT if copy.transposed else codes)
        results.append(inverse.mT if copy.transposed and copy.block else inverse)
    return results + [reference.amax(x, block) for block in amaxes]


def product(shape: Shape, lhs: Copy, rhs: Copy, element: str) -> str:
    """`shape` is ([B,] M, N, K). Takes each operand's codes and then its inverse scales."""
    body = Body()
    return body.function([body.dot(shape, lhs, rhs, element)])


def update(slots: int, length: int, interval: int) -> str:
    body = Body()
    state = ((slots,), "f32"), ((slots, length), "f32"), ((slots,), "i32")
    operands = [body.argument(*each) for each in (*state, state[0], state[0])]
    rule = f"history_len = {length}, interval = {interval}, most_recent = false, pow2 = false"
    results = body.op("update_scale", operands, f"update = #fp8.update<{rule}>", *state)
    return body.function(results)


def operand(x: np.ndarray, copy: Copy) -> tuple[np.ndarray, np.ndarray, str, Block]:
    """`x` quantized by its own amax, as `reference.dot` takes it."""
    rule = "ratio" if copy.rule == "stored" else copy.rule
    amax = reference.amax(x, copy.block)
    scale, inverse = reference.scales(rule, amax, reference.LARGEST[copy.fmt])
    return reference.quantize(x, scale, copy.fmt, copy.block), inverse, copy.fmt, copy.block


def compile_images(functions: Sequence[str], isa: str = "native") -> list[dict[str, Any]]:
    """The kernel image of each function."""
    module = "\n".join(f"module {{ {function} }}" for function in functions)
    command = [str(_runtime.compiler_path()), f"--fp8-compile-kernels=target=cpu cpu-isa={isa}"]
    done = subprocess.run(command, input=module, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    texts = re.findall(r'image = "([^"]*)"', done.stdout)
    return [json.loads(text.replace("\\22", '"')) for text in texts]


def load(functions: Sequence[str], isa: str = "native") -> list[_runtime.Kernel]:
    return [_runtime.Kernel(json.dumps(image)) for image in compile_images(functions, isa)]


def as_inputs(kernel: _runtime.Kernel, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The reference keeps codes as bytes; the kernel wants its own types."""
    pairs = zip(arrays, kernel.dtypes, strict=False)
    return [np.asarray(array, order="C").view(dtype) for array, dtype in pairs]
