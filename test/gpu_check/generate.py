"""Packs a kit, which needs neither LLVM nor a network to run."""

import argparse
import json
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from . import cases

LIMIT = 50_000_000
_ROOT = Path(__file__).resolve().parents[2]
COMPILER = _ROOT / "build/bin/fp8-opt-kit"
# What is copied, and to where in the kit.
_FILES = {
    "CMakeLists.txt": "source/CMakeLists.txt",
    "cmake": "source/cmake",
    "include/fp8/Report": "source/include/fp8/Report",
    "lib/Report": "source/lib/Report",
    "include/fp8/Files": "source/include/fp8/Files",
    "lib/Files": "source/lib/Files",
    "runtime": "source/runtime",
    "python/fp8opt": "fp8opt",
    "test/gpu_check": "gpu_check",
    "test/python/support/emulation.py": "emulation.py",
    "test/python/support/reference.py": "reference.py",
    "docs/gpu-check.md": "README.md",
    "examples": "examples",
    "LICENSE": "LICENSE",
}
_MAIN = """from pathlib import Path

from gpu_check.run import main

if __name__ == "__main__":
    main(Path(__file__).resolve().parent)
"""
# LLVM's own linker would bring all of LLVM. The system's does the same for CPU kernels.
_LINKER = """#!/bin/sh
for flag; do shift; [ "$flag" = --threads=1 ] || set -- "$@" "$flag"; done
exec ld "$@"
"""
_JSON_PACKAGE = """add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
target_include_directories(nlohmann_json::nlohmann_json INTERFACE "${CMAKE_CURRENT_LIST_DIR}")
"""


def _copy_json_library(folder):
    """The machine that runs a kit may have no nlohmann JSON, which libfp8rt is built with."""
    cache = (_ROOT / "build/CMakeCache.txt").read_text()
    package = Path(re.search(r"^nlohmann_json_DIR:\w+=(.*)", cache, re.MULTILINE)[1])
    headers = next(path for up in package.parents if (path := up / "include/nlohmann").is_dir())
    shutil.copytree(headers, folder / "nlohmann")
    shutil.copy(package / "nlohmann_jsonConfigVersion.cmake", folder)
    (folder / "nlohmann_jsonConfig.cmake").write_text(_JSON_PACKAGE)


def _fill(kit, chosen, compiler):
    (kit / "build/bin").mkdir(parents=True)
    shutil.copy(compiler, kit / "build/bin/fp8-opt")
    (kit / "build/bin/ld.lld").write_text(_LINKER)
    (kit / "build/bin/ld.lld").chmod(0o755)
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
    (kit / "cases.json").write_text(json.dumps(chosen))


def generate(archive, chosen=cases.CASES, compiler=COMPILER):
    """Writes a tar file that unpacks to the folder `gpu-kit`, and gives its size."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        kit, packed = Path(scratch, "gpu-kit"), Path(scratch, archive.name)
        _fill(kit, chosen, compiler)
        with tarfile.open(packed, "w:gz", compresslevel=6) as tar:
            tar.add(kit, kit.name)
        if (size := packed.stat().st_size) >= LIMIT:
            sys.exit(f"error: the kit has {size} bytes, over the limit of {LIMIT}")
        packed.replace(archive)
    return size


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    archive = parser.parse_args().archive
    print(f"{archive}: {generate(archive) / 1e6:.1f} MB")
