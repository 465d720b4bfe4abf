"""Compiles the cases and packs a kit, which needs neither LLVM nor a network to run."""

import argparse
import json
import lzma
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import jax
from jaxlib.mlir import ir

from fp8opt import _runtime

from . import cases, listing, model

LIMIT = 40_000_000
_ROOT = Path(__file__).resolve().parents[2]
_PASS = "fp8-compile-kernels"
# Ops that would only lengthen a kernel's name.
_PLAIN = "constant", "broadcast", "extf", "truncf", "subf", "mulf", "divf", "negf"
# What is copied, and to where in the kit.
_FILES = {
    "CMakeLists.txt": "source/CMakeLists.txt",
    "cmake": "source/cmake",
    "include/fp8/Report": "source/include/fp8/Report",
    "lib/Report": "source/lib/Report",
    "runtime": "source/runtime",
    "python/fp8opt": "fp8opt",
    "test/gpu_check": "gpu_check",
    "test/python/emulation.py": "emulation.py",
    "test/python/reference.py": "reference.py",
    "docs/gpu-check.md": "README.md",
    "LICENSE": "LICENSE",
}
_MAIN = """from pathlib import Path

from gpu_check.run import main

main(Path(__file__).resolve().parent)
"""
_JSON_PACKAGE = """add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
target_include_directories(nlohmann_json::nlohmann_json INTERFACE "${CMAKE_CURRENT_LIST_DIR}")
"""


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
        if block == 1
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
        sys.exit(f"{done.stderr}error: fp8-opt failed with {pipeline}")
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
        return [_describe_kernel(kernel, launch) for kernel, launch in pairs]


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
        sys.exit(f"error: {case['name']} has no kernel")
    # XLA has FP8 products only for one scale a tensor, and takes long to tune any others.
    options = case["options"]
    is_plain = options["recipe"] in ("delayed", "current") and not {"gemm", "format"} & {*options}
    if case["timed"] and is_plain:
        compiled["portable"] = run_pipeline(case, options | {"target": "portable"})
    return compiled


def _copy_json_library(folder):
    """The machine that runs a kit may have no nlohmann JSON, which libfp8rt is built with."""
    cache = (_ROOT / "build/CMakeCache.txt").read_text()
    package = Path(re.search(r"^nlohmann_json_DIR:\w+=(.*)", cache, re.MULTILINE)[1])
    headers = next(path for up in package.parents if (path := up / "include/nlohmann").is_dir())
    shutil.copytree(headers, folder / "nlohmann")
    shutil.copy(package / "nlohmann_jsonConfigVersion.cmake", folder)
    (folder / "nlohmann_jsonConfig.cmake").write_text(_JSON_PACKAGE)


def _fill(kit, target, chosen):
    (kit / "cases").mkdir(parents=True)
    (kit / "source").mkdir()
    for source, copy in _FILES.items():
        if (_ROOT / source).is_dir():
            shutil.copytree(
                _ROOT / source, kit / copy, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(_ROOT / source, kit / copy)
    _copy_json_library(kit / "source/json")
    (kit / "__main__.py").write_text(_MAIN)
    (kit / "kit.json").write_text(json.dumps({"target": target}))
    for number, case in enumerate(chosen, 1):
        print(f"[{number}/{len(chosen)}] {case['name']}", flush=True)
        path = kit / f"cases/{'timed' if case['timed'] else 'checked'}-{number:03}.json.xz"
        path.write_bytes(lzma.compress(json.dumps(compile_case(case, target)).encode()))


def generate(archive, target, chosen=cases.CASES):
    """Writes a tar file that unpacks to the folder `gpu-kit`, and gives that folder's size."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        kit, packed = Path(scratch, "gpu-kit"), Path(scratch, archive.name)
        _fill(kit, target, chosen)
        size = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())
        if size >= LIMIT:
            sys.exit(f"error: the kit has {size} bytes, over the limit of {LIMIT}; drop some cases")
        with tarfile.open(packed, "w:gz") as tar:
            tar.add(kit, kit.name)
        packed.replace(archive)
    return size


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("target", choices=["sm_89", "sm_90", "sm_100", "sm_120"])
    arguments = parser.parse_args()
    size = generate(arguments.archive, arguments.target)
    print(f"{arguments.archive}: for {arguments.target}, {size / 1e6:.1f} MB when unpacked")
