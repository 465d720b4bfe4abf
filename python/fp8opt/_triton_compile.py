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

from fp8opt import _triton_abi

# Those of PyTorch 2.11 to 2.16. By their source they share one launch ABI, which is checked too.
_VERSIONS = ("3.6", "3.7", "3.8", "3.9")
_FIX = "install the extra `fp8opt[gpu]`, or set FP8_PYTHON to a Python that has it"


def _import_triton() -> Any:
    for name in ("INTERPRET", "STORE_BINARY_ONLY", "OVERRIDE_ARCH", "INSTRUMENTATION_MODE"):
        os.environ.pop(f"TRITON_{name}", None)
    # Line information would put a temporary path into the cubin.
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
    need = f"GPU targets need Triton {_VERSIONS[0]} to {_VERSIONS[-1]}, but {sys.executable}"
    try:
        import triton
    except ImportError as error:
        sys.exit(f"{need} cannot import it ({error}); {_FIX}")
    version = getattr(triton, "__version__", "unknown")
    if ".".join(version.split(".")[:2]) not in _VERSIONS:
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
    _triton_abi.check(compiled.asm["ptx"], metadata, function.fn.__annotations__.values())
    if metadata.global_scratch_size or metadata.profile_scratch_size:
        return {"error": "it needs scratch memory, which a launch does not provide"}
    descriptors = list(map(_triton_abi.read_descriptor, metadata.tensordesc_meta or ()))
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
        except _triton_abi.UnknownAbiError as error:
            sys.exit(
                f"fp8-opt cannot launch what Triton {triton.__version__} made of {entry}: {error}; "
                "install another release of Triton, or use target=portable"
            )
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
