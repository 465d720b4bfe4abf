"""Compiles the Triton kernels that fp8-opt has printed. It needs no GPU, driver or JAX.

The one argument is a folder with `kernels.json` and a `<entry>.py` for each kernel. Beside each
source it writes `.ttir`, `.ptx`, `.cubin`, and a `.json` with what the launch needs.
"""

import importlib.util
import json
import os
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


def _compile(triton: Any, capability: int, source: Path, kernel: dict[str, Any]) -> None:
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
    scratch = metadata.global_scratch_size + metadata.profile_scratch_size
    needs = {"warps": metadata.num_warps, "shared": metadata.shared, "scratch": scratch}
    source.with_suffix(".json").write_text(json.dumps(needs))


def main(folder: Path) -> None:
    triton = _import_triton()
    job = json.loads((folder / "kernels.json").read_text())
    # Triton's passes and ptxas both run without the interpreter's lock.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = {
            entry: pool.submit(_compile, triton, job["capability"], folder / f"{entry}.py", kernel)
            for entry, kernel in job["kernels"].items()
        }
        for entry, run in runs.items():
            if error := run.exception():
                pool.shutdown(cancel_futures=True)
                sys.exit(f"Triton could not compile {entry}: {type(error).__name__}: {error}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
