"""Compiles a case on the machine that will run it, and lists its kernels."""

import json
import lzma
import subprocess
import tempfile
from pathlib import Path

import jax
from jaxlib.mlir import ir

from fp8opt import _runtime

from . import cases, listing, model

_PASS = "fp8-compile-kernels"
# Ops that would only lengthen a kernel's name.
_PLAIN = "constant", "broadcast", "extf", "truncf", "subf", "mulf", "divf", "negf"


def _name(image, ops, sizes):
    """Such as "amax+quantize 512x384 bf16 to f8E4M3FN". Only whole matrices' types are listed."""

    def types(buffers):
        return ",".join(b["type"] for b in buffers if [n for _, n in b["shape"][-2:]] == [1, 1])

    named = (op for op in ops if op["op"] not in _PLAIN)
    words = dict.fromkeys(op["op"] + "(split)" * ("split_accumulator" in op) for op in named)
    inputs, outputs = image["buffers"][: image["inputs"]], image["buffers"][image["inputs"] :]
    flow = " to ".join(filter(None, [types(inputs), types(outputs)]))
    return " ".join(filter(None, ["+".join(words), "x".join(map(str, sizes)), flow]))


def _describe_kernel(kernel, launch):
    text = launch.attributes["image"].value
    image, listed = json.loads(text), listing.list_body(kernel)
    lengths = {
        size: length
        for buffer, value in zip(image["buffers"], [*launch.operands, *launch.results], strict=True)
        for (size, block), length in zip(buffer["shape"], value.type.shape, strict=True)
        if block == 1 and "pad" not in buffer
    }
    sizes = [lengths[size] for size in range(len(lengths))]
    return {
        "name": _name(image, listed["ops"], sizes),
        "image": text,
        "body": listed,
        "sizes": sizes,
        "multiples": [size["multiple"] for size in image["sizes"]],
    }


def _export(case):
    step = jax.jit(model.step_of(case))
    lowered = step.trace(*model.argument_types(case)).lower(lowering_platforms=("cuda",))
    return lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)


def run_pipeline(case, options, *flags):
    settings = (f"{name.replace('_', '-')}={cases.spell(value)}" for name, value in options.items())
    weights = ",".join(map(str, range(model.count_weights(case))))
    pipeline = f"--fp8-pipeline={' '.join(settings)} weights={weights} strict=on"
    command = [_runtime.compiler_path(), "-", pipeline, *flags]
    done = subprocess.run(command, input=_export(case), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{done.stderr[:2000]}fp8-opt failed with {pipeline}")
    return done.stdout


def _read_kernels(dumps):
    """Pairs each `fp8.kernel` with the `fp8.launch` that it became."""
    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        before, after = (
            ir.Module.parse(path.read_text()) for path in sorted(dumps.rglob("*.mlir"))
        )
        pairs = zip(
            listing.find(before, "fp8.kernel"), listing.find(after, "fp8.launch"), strict=True
        )
        # Attention has no oracle here. The check at first use compares it with the CPU's kernel.
        return [_describe_kernel(*pair) for pair in pairs if "fp8.attention" not in str(pair[0])]


def compile_case(case, target):
    with tempfile.TemporaryDirectory() as dumps:
        module = run_pipeline(
            case,
            case["options"] | {"target": target},
            *(f"--mlir-print-ir-{when}={_PASS}" for when in ("before", "after")),
            *("--mlir-print-op-generic", f"--mlir-print-ir-tree-dir={dumps}"),
        )
        compiled = case | {"module": module, "kernels": _read_kernels(Path(dumps))}
    if not compiled["kernels"]:
        raise RuntimeError("it has no kernel")
    return compiled


def save_case(case, target, path):
    jax.config.update("jax_platforms", "cpu")
    path.write_bytes(lzma.compress(json.dumps(compile_case(case, target)).encode(), preset=0))
