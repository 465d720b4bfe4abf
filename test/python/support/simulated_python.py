"""Stands in for the Python of the compiler's child processes, and gives them a simulated GPU.

Where FP8_TEST_FAULT is a JSON object, each kernel whose source has one of its keys gets that key's
line at its end, as after a miscompile. The file FP8_TEST_LOG gets a line for each kernel checked.
"""

import json
import os
import runpy
import sys
from pathlib import Path


def install(folder, monkeypatch):
    script = folder / "python"
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("FP8_PYTHON", str(script))
    monkeypatch.setenv("FP8_TEST_LOG", str(folder / "log"))
    return folder / "log"


def plant_faults():
    import triton_interpreter

    run = triton_interpreter.run_kernel

    def run_with_faults(source, *arguments, **options):
        for key, line in json.loads(os.environ.get("FP8_TEST_FAULT", "{}")).items():
            source += f"    {line}\n" * (key in source)
        return run(source, *arguments, **options)

    return run_with_faults


def main():
    _, _, _, module, *arguments = sys.argv
    sys.argv = [module, *arguments]
    if module != "fp8opt._verify":
        return runpy.run_module(module, run_name="__main__")
    import triton_interpreter
    from simulated_gpu import SimulatedGpu

    triton_interpreter.run_kernel = plant_faults()
    with Path(os.environ["FP8_TEST_LOG"]).open("a") as log:
        log.write("".join(f"{index}\n" for index in arguments[1:]))
    with SimulatedGpu():
        runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    main()
