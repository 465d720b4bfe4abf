"""Prints the tables of docs/performance.md. Run it with `make bench`."""

import argparse
import os
import platform
import re
from pathlib import Path

import jax

from benchmarks import (
    attention,
    block,
    casts,
    compile_time,
    experts,
    fused,
    memory,
    products,
    timing,
)

PARTS = {
    "casts": casts.main,
    "products": products.main,
    "fused": fused.main,
    "block": block.main,
    "experts": experts.main,
    "attention": attention.main,
    "memory": memory.main,
    "compile-time": compile_time.main,
}


def describe_machine() -> str:
    info = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|flags)\s*: (.*)$", info, re.MULTILINE))
    flags = fields.get("flags", "").split()
    best = [flag for flag in ("amx_bf16", "avx512_bf16", "avx512bw", "avx2") if flag in flags]
    name = fields.get("model name", platform.machine())
    details = [f"family {fields['cpu family']}"] if "cpu family" in fields else []
    threads = len(os.sched_getaffinity(0))
    return f"{', '.join([name, *details, *best[:1]])}; threads: {threads}; JAX {jax.__version__}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="run one part")
    parser.add_argument("--one-core", action="store_true", help="time one core's CPU time")
    arguments = parser.parse_args()
    if arguments.one_core:
        timing.use_one_core()
    jax.config.update("jax_platforms", "cpu")
    print(f"Machine: {describe_machine()}.")
    for name in [arguments.only] if arguments.only else PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main()
