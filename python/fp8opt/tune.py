"""Times each plan of each GPU kernel on this machine's GPU, and saves the fastest.

Compile once with dump-kernels=FOLDER, run this on FOLDER, and then compile with tuning=FILE.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fp8opt import _home, _options, _runtime, _trial, _tuning
from fp8opt._device import Device, DriverError
from fp8opt._errors import Error

__all__: list[str] = []

# What the compiler, too, takes a dynamic size for.
_DYNAMIC_SIZE = 4096
_FIELDS: dict[str, type] = {
    "target": str,
    "sizes": list,
    "module": str,
    "plans": list,
    "plan": str,
    "image": str,
}

# From a kernel's key to the record that dump-kernels leaves of it.
_Problems = dict[str, dict[str, Any]]


def _read_problems(folder: Path) -> _Problems:
    paths = sorted((folder / "problems").glob("*.json"))
    if not paths:
        raise Error(f"'{folder}' holds no GPU kernels; compile with dump-kernels={folder} first")
    return {path.stem: _tuning.read_json(path, _FIELDS) for path in paths}


def _compile(problems: _Problems, plans: dict[str, str], target: str) -> _Problems:
    """The records of `problems`, compiled with `plans` where they can be."""
    functions = (
        each["module"].replace("@main", f"@k{n}", 1) for n, each in enumerate(problems.values())
    )
    kernels = {key: {"plan": plan} for key, plan in plans.items()}
    with tempfile.TemporaryDirectory() as folder:
        tuning = Path(folder, "tuning.json")
        tuning.write_text(
            json.dumps({"version": _tuning.VERSION, "target": target, "kernels": kernels})
        )
        options = {"target": target, "tuning": str(tuning), "dump-kernels": folder}
        flag = f"--fp8-compile-kernels={_options.to_text(options)}"
        command = [str(_runtime.compiler_path()), "-", flag]
        done = subprocess.run(
            command,
            input="".join(functions),
            capture_output=True,
            text=True,
            env=_home.environment(),
        )
        if done.returncode:
            raise Error(f"fp8-opt cannot compile the kernels:\n{done.stderr[:4000]}")
        return _read_problems(Path(folder))


def _compile_all_plans(problems: _Problems, target: str) -> dict[str, dict[str, str]]:
    """For each problem, the image of each plan that fits the GPU, the default's first."""
    images = {key: {each["plan"]: each["image"]} for key, each in problems.items()}
    rounds = max(len(each["plans"]) for each in problems.values())
    for index in range(rounds):
        print(f"Compiling plan {index + 1} of {rounds}", flush=True)
        left = {key: each for key, each in problems.items() if index < len(each["plans"])}
        plans = {key: each["plans"][index] for key, each in left.items()}
        for key, record in _compile(left, plans, target).items():
            images[key][record["plan"]] = record["image"]
    return images


def _choose(device: Device, sizes: list[int], images: dict[str, str]) -> dict[str, Any]:
    seconds = {}
    for plan, outcome in zip(images, _trial.race(device, [*images.values()], sizes), strict=True):
        if isinstance(outcome, str):
            print(f"warning: '{plan}' is left out: {outcome}", file=sys.stderr)
        else:
            seconds[plan] = outcome
    default, best = next(iter(images)), min(seconds, key=seconds.__getitem__)
    return {
        "plan": best if seconds[best] < _tuning.MARGIN * seconds[default] else default,
        "sizes": sizes,
        "microseconds": {plan: round(time * 1e6, 2) for plan, time in seconds.items()},
    }


def _tune(folder: Path, output: Path) -> None:
    dumped, device = _read_problems(folder), Device()
    tuning = _tuning.open_file(output, device)
    dumped = {key: each for key, each in dumped.items() if each["target"] == device.target}
    if not dumped:
        raise Error(
            f"the GPU ({device.name}) is {device.target}, but '{folder}' holds no kernels for "
            f"that; compile with target={device.target}"
        )

    _tuning.save(output, tuning)
    # The dump may come from a tuned compile, or from a release that had other plans.
    problems = {
        key: each
        for key, each in _compile(dumped, {}, device.target).items()
        if key not in tuning["kernels"] and len(each["plans"]) > 1
    }
    images = _compile_all_plans(problems, device.target) if problems else {}
    for key, problem in problems.items():
        sizes = [_DYNAMIC_SIZE if size is None else size for size in problem["sizes"]]
        choice = tuning["kernels"][key] = _choose(device, sizes, images[key])
        _tuning.save(output, tuning)
        times = choice["microseconds"]
        print(
            f"{problem['entry']} at {'x'.join(map(str, sizes))}: {times[choice['plan']]} us with "
            f"'{choice['plan']}', {times[problem['plan']]} us untuned",
            flush=True,
        )
    print(f"{output}: {len(problems)} kernels tuned on {device.name}; compile with tuning={output}")


def _main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m fp8opt.tune", description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder that dump-kernels has written")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="the file to make or add to",
    )
    arguments = parser.parse_args(argv)
    try:
        _tune(arguments.folder, arguments.output)
    except (Error, DriverError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    _main()
