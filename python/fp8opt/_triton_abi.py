"""Checks that a kernel from Triton can be launched as runtime/lib/cuda/CudaLauncher.cpp does it.

The driver takes parameters on trust, and Triton's hidden ones move between its releases.
"""

import re
from collections.abc import Iterable
from typing import Any

_POINTER, _TENSOR_MAP = "pointer", "b8[128]"
# For global and for profiling scratch memory. A launch passes null.
_HIDDEN = [_POINTER, _POINTER]
# What Triton's own launcher would act on, with the values that ask for nothing.
_PLAIN = {"num_ctas": 1, "launch_cooperative_grid": False, "launch_pdl": False}
_READ = "num_warps", "shared", "tmem_size", "global_scratch_size", "profile_scratch_size"
# A tensor map is tiled, and of plain bytes.
_BYTES = {"elem_size": 1, "elem_type": 0, "fp4_padded": False, "is_im2col": False}
_SWIZZLES = {0: 0, 1: 32, 2: 64, 3: 128}


class UnknownAbiError(Exception):
    pass


def list_passed(annotations: Iterable[str]) -> list[str]:
    """What a launch passes to a kernel whose source has these types."""
    passed = []
    for annotation in annotations:
        if annotation.startswith("tensordesc<"):
            rank = annotation.count(",") + 1
            passed += [_TENSOR_MAP, *["u32"] * rank, *["u64"] * rank]
        elif annotation.startswith("*") or annotation == "i32":
            passed.append("u32" if annotation == "i32" else _POINTER)
        else:
            raise UnknownAbiError(f"a launch passes no {annotation}")
    return passed + _HIDDEN


def _read_parameter(text: str) -> str:
    found = re.fullmatch(r"\s*\.param (?:\.align \d+ )?\.(\w+) (\.ptr .* )?\w+(\[\d+\])?\s*", text)
    if not found:
        return text.strip()
    return _POINTER if found[2] and found[1] == "u64" else found[1] + (found[3] or "")


def check(ptx: str, metadata: Any, annotations: Iterable[str]) -> None:
    """Raises UnknownAbiError, with what differs."""
    for name in (*_PLAIN, *_READ, "tensordesc_meta"):
        if not hasattr(metadata, name):
            raise UnknownAbiError(f"its metadata has no '{name}'")
    for name, plain in _PLAIN.items():
        if (value := getattr(metadata, name)) != plain:
            raise UnknownAbiError(f"it needs {name}={value}")
    entries = re.findall(r"\.entry \w+\((.*?)\)(.*?)\{", ptx, re.DOTALL)
    if len(entries) != 1:
        raise UnknownAbiError(f"it has {len(entries)} entries")
    parameters, directives = entries[0]
    taken, passed = list(map(_read_parameter, parameters.split(","))), list_passed(annotations)
    if taken != passed:
        raise UnknownAbiError(
            f"it takes ({', '.join(taken)}), but a launch passes ({', '.join(passed)})"
        )
    threads = 32 * metadata.num_warps
    if not re.search(rf"\.reqntid {threads}(, 1)*\n", directives) or "cluster" in directives:
        raise UnknownAbiError(f"it does not ask for plain blocks of {threads} threads")
    if len(metadata.tensordesc_meta or ()) != taken.count(_TENSOR_MAP):
        raise UnknownAbiError("its metadata does not describe each tensor map")


def read_descriptor(described: dict[str, Any]) -> dict[str, Any]:
    """As an image has it. Raises UnknownAbiError for a tensor map that a launch cannot encode."""
    rest = {"is_im2col": False, **described}
    box, swizzle = rest.pop("block_size", None), rest.pop("swizzle", None)
    if not box or swizzle not in _SWIZZLES or rest != _BYTES:
        raise UnknownAbiError(f"it needs the tensor map {described}")
    return {"box": box, "swizzle": _SWIZZLES[swizzle]}
