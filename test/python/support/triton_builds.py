"""Compiles GPU kernels, and gives their images, their machine code and inputs for them."""

import json
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import triton

from fp8opt._runtime import _DTYPES, find_shape
from gpu_check import body as oracle
from harness import fp8_opt
from recording_driver import SHARED_LIMITS
from triton_interpreter import run_image

ARCHITECTURES = ("sm_89", "sm_90", "sm_100", "sm_120")


class Compiled(NamedTuple):
    image: str
    # The dumped files, less their suffix.
    stem: Path
    # What was dumped of a problem that the image serves.
    record: dict

    @property
    def ptx(self):
        return self.stem.with_suffix(".ptx").read_text()


def read_dump(folder):
    records = [json.loads(path.read_text()) for path in sorted(folder.glob("problems/*.json"))]
    return [Compiled(record["image"], folder / record["entry"], record) for record in records]


def compile_images(module, options):
    output = fp8_opt(module, f"--fp8-compile-kernels={options}")
    texts = re.findall(r'image = "([^"]*)"', output)
    return [re.sub(r"\\(\\|22)", lambda m: '"' if m[1] == "22" else "\\", text) for text in texts]


def compile_functions(texts, target, folder):
    """Each text is a function with one kernel. One run saves starting Triton for each."""
    named = (re.sub(r"@\w+", f"@f{index}", text, count=1) for index, text in enumerate(texts))
    images = compile_images("\n".join(named), f"target={target} dump-kernels={folder}")
    dumped = {kernel.image: kernel for kernel in read_dump(folder)}
    return [dumped[image] for image in images]


def run_tool(tool, *arguments):
    done = subprocess.run([tool.path, *arguments], capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def has_contraction(ptx):
    """Any fused multiply-add but x * 0 + x, which turns an infinity into NaN."""
    # For pairs of f32, the zeros are in a register of 64 bits.
    return "fma." in re.sub(r"fma\.\S+\s+%\w+, (%\w+), (0f00000000|%rd\d+), \1;", "", ptx)


def check_machine_code(kernel, may_spill=0):
    """It neither spills nor flushes, fits in shared memory, and keeps its tensor cores busy."""
    image, cubin = json.loads(kernel.image), f"{kernel.stem}.cubin"
    context = f"{kernel.record['plan']} of {kernel.record['module']}"
    usage = run_tool(triton.knobs.nvidia.cuobjdump, "-res-usage", cubin)
    assert int(re.search(r"STACK:(\d+)", usage)[1]) <= may_spill, context
    assert image["launch"]["shared"] <= SHARED_LIMITS.get(image["target"], 99 * 1024), context
    assert ".ftz" not in kernel.ptx, context
    # ptxas can lose a pair of codes that leaves its conversion alone.
    assert not re.search(r"satfinite\.e\dm\dx2\.\w+\s+%rs", kernel.ptx), context
    assert not [flaw for flaw in kernel.record["flaws"].values() if "not compile" in flaw], context
    # A loop that Triton has failed to pipeline holds one step's codes.
    if "descriptors" in image["launch"] and "fp8.dot" in kernel.record["module"]:
        tile = kernel.record["plan"].split()[0].split("x")
        sides = dict(zip((size["name"] for size in image["sizes"]), map(int, tile), strict=True))
        rows, cols, depth = (sides[name] for name in "MNK")
        assert image["launch"]["shared"] >= 2 * (rows + cols) * depth, context
    if "wgmma" in kernel.ptx:
        # Serialized code waits for each instruction. Otherwise the four of a step share a wait.
        sass = run_tool(triton.knobs.nvidia.nvdisasm, "-c", cubin)
        waits = len(re.findall(r"GMMA.*gsb0", sass))
        assert 0 < waits <= kernel.ptx.count("wgmma.commit_group"), context


def _buffers(image, sizes):
    return [
        (
            tuple(find_shape(each, sizes)),
            np.dtype(_DTYPES[each["type"]]),
        )
        for each in image["buffers"]
    ]


def make_inputs(body, image_text, sizes, extremes=False):
    image = json.loads(image_text)
    shapes, dtypes = zip(*_buffers(image, sizes)[: image["inputs"]], strict=True)
    return oracle.random_inputs(body, shapes, dtypes, np.random.default_rng(0), extremes)


def run(image_text, inputs, sizes):
    """The outputs, from the interpreter."""
    outputs = [np.empty(*each) for each in _buffers(json.loads(image_text), sizes)[len(inputs) :]]
    for output in outputs:
        # A large positive number, which survives if an amax is not cleared.
        output.reshape(-1).view(np.uint8).fill(0x7B)
    run_image(image_text, [*inputs, *outputs])
    return outputs
