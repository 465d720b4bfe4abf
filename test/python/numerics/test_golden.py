"""Every golden vector, bit for bit, on every target and through the constant folders."""

import numpy as np

import golden
import reference
from harness import FOLDED, Program, each_target


def add_casts(program):
    one = program.input(np.float32(1))
    for fmt, x, codes in golden.casts():
        program.output(program.quantize(program.input(x[None]), one, fmt), fmt, codes[None])
    codes = program.input(np.arange(256, dtype=np.uint8).view(np.int8)[None])
    values = golden.floats(golden.read("hif8")["decode"])[None]
    program.output(program.dequantize(codes, one, np.float32), "hif8 decoded", values)


def add_scaled(program, file):
    for index, c in enumerate(golden.scaled(file)):
        x = program.input(c["x"])
        amax = program.amax(x, c["block"])
        scale, inverse = program.scale(c["rule"], amax, c["target"], c["epsilon"], c["pow2"])
        codes = program.quantize(x, scale, c["fmt"], c["block"])
        values = {"amax": amax, "scale": scale, "scale_inv": inverse, "codes": codes}
        for key, expected in c["expected"].items():
            program.output(values[key], f"{file} case {index} ({c['name']}), {key}", expected)


def add_delayed(program):
    """Slot i takes step i of a case, from the state that the steps before it must have left."""
    for c in golden.delayed():
        states = [(np.float32(0), np.zeros(c["history_len"], np.float32), np.int32(0))]
        for amax in c["amax"][:-1]:
            states.append(reference.update_scale(*states[-1], amax, c["target"], **c["update"]))
        arrays = [*map(np.stack, zip(*states, strict=True)), c["amax"]]
        arrays.append(np.full_like(c["amax"], c["target"]))
        state = program.update_scale(*map(program.input, arrays), **c["update"])
        for value, name in zip(state, ("scale", "history", "steps"), strict=True):
            program.output(value, f"{c['name']}, {name}")
        in_use = reference.scales("stored", state[0].expected)[0]
        golden.assert_same_bits(in_use, c["scale_after"])


# sm_89 has its own way to round to FP8.
@each_target(FOLDED, gpus=("sm_89", "sm_90"))
def test_casts(target):
    program = Program()
    add_casts(program)
    program.check(target)


@each_target(FOLDED)
def test_scales(target):
    program = Program()
    for file in "current", "mxfp8", "blockwise":
        add_scaled(program, file)
    program.check(target)


@each_target()
def test_delayed(target):
    program = Program()
    add_delayed(program)
    program.check(target)
