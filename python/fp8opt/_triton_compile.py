"""Compiles the Triton kernels that fp8-opt has printed. It needs no GPU, driver or JAX.

The one argument is a folder with `kernels.json`, which lists each kernel's candidates in order.
They are tried until one fits the GPU. For each it writes `<entry>.py`, `.ttir`, `.ptx`, `.cubin`,
and a `.json` with what it needs or why it failed.
"""

import importlib.util
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# The kernels' launch ABI and the instructions that they select both move between releases.
_VERSION = "3.6"
_FIX = "install it with `pip install triton==3.6.0`, or set FP8_PYTHON to a Python that has it"


def _import_triton() -> Any:
    for name in ("TRITON_INTERPRET", "TRITON_STORE_BINARY_ONLY", "TRITON_OVERRIDE_ARCH"):
        os.environ.pop(name, None)
    # Line information would put a temporary path into the cubin.
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
    need = f"GPU targets need Triton {_VERSION}, but {sys.executable}"
    try:
        import triton
    except ImportError as error:
        sys.exit(f"{need} cannot import it ({error}); {_FIX}")
    version = getattr(triton, "__version__", "unknown")
    if not version.startswith(f"{_VERSION}."):
        sys.exit(f"{need} has version {version}; {_FIX}")
    return triton


def _load(source: Path) -> Any:
    spec = importlib.util.spec_from_file_location(source.stem, source)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, source.stem)


def _measure(triton: Any, cubin: Path) -> dict[str, int]:
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin]
    usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = re.findall(r"REG:(\d+) STACK:(\d+)", usage)[0]
    return {"registers": int(registers), "spilled": int(stack)}


def _compile(triton: Any, capability: int, source: Path, kernel: dict[str, Any]) -> dict[str, Any]:
    source.write_text(kernel["source"])
    function = _load(source)
    hints = {
        (index,): [["tt.divisibility", multiple]]
        for index, multiple in enumerate(kernel["multiples"])
        if multiple > 1
    }
    compiled = triton.compile(
        triton.compiler.ASTSource(function, dict(function.fn.__annotations__), attrs=hints),
        target=triton.backends.compiler.GPUTarget("cuda", capability, 32),
        options={
            "num_warps": kernel["warps"],
            "num_stages": kernel["stages"],
            "maxnreg": kernel["registers"],
            # Scales and codes are specified bit for bit.
            "enable_fp_fusion": False,
            "enable_reflect_ftz": False,
        },
    )
    for suffix in ("ttir", "ptx"):
        source.with_suffix(f".{suffix}").write_text(compiled.asm[suffix])
    source.with_suffix(".cubin").write_bytes(compiled.asm["cubin"])
    metadata = compiled.metadata
    if metadata.global_scratch_size or metadata.profile_scratch_size:
        return {"error": "it needs scratch memory, which a launch does not provide"}
    descriptors = [
        {"box": each["block_size"], "swizzle": (0, 32, 64, 128)[each["swizzle"]]}
        for each in metadata.tensordesc_meta or ()
    ]
    return _measure(triton, source.with_suffix(".cubin")) | {
        "warps": metadata.num_warps,
        "shared": metadata.shared,
        "tensor_memory": metadata.tmem_size or 0,
        "descriptors": descriptors,
    }


def main(folder: Path) -> None:
    triton = _import_triton()
    job = json.loads((folder / "kernels.json").read_text())

    def fits(entry: str) -> bool:
        source = folder / f"{entry}.py"
        try:
            outcome = _compile(triton, job["capability"], source, job["kernels"][entry])
        # Triton's passes fail with a RuntimeError. Another plan may well get through them.
        except (triton.TritonError, RuntimeError) as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"Triton could not compile {entry}: {error}")
        source.with_suffix(".json").write_text(json.dumps(outcome))
        return outcome.get("spilled") == 0 and outcome["shared"] <= job["shared"]

    tried: dict[str, bool] = {}
    orders = job["orders"]
    # Triton's passes and ptxas both run without the interpreter's lock.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while orders:
            entries = sorted({order[0] for order in orders} - tried.keys())
            tried.update(zip(entries, pool.map(fits, entries), strict=True))
            orders = [rest for first, *rest in orders if rest and not tried[first]]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
