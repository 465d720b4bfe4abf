"""Compares GPU kernels with their references on the card, for fp8-opt's `check-device`.

The argument is a folder with `job.json`. It gets `verdicts.json`, which has for each kernel its
fault, an empty text if it has none, or null if that takes a reference which the job lacks.
Kernels run in a further process, since a faulty one can end its CUDA context, crash or hang.
"""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from fp8opt import _cache
from fp8opt._device import Card, Device, DriverError
from fp8opt._errors import Error

# Seconds for one more kernel, on a machine that may be busy.
_PATIENCE = 60
_UNCHECKED = "could not be checked"


def _compare(device: Device, job: dict[str, Any], *, unset: bool) -> str:
    # Most jobs end at the cache, and need not wait for NumPy.
    import numpy as np

    from fp8opt import _trial
    from fp8opt._runtime import Kernel

    kernel = Kernel(job["image"])
    inputs = _trial.make_inputs(kernel, job["sizes"])
    if unset:
        for index in kernel.image["speculates"]:
            inputs[index] = np.zeros_like(inputs[index])
    references = Kernel(job["reference"])(*inputs)
    with contextlib.ExitStack() as scope:
        buffers = _trial.Buffers(scope, device, kernel, job["sizes"], inputs)
        try:
            results = buffers.run(kernel)
        except DriverError as error:
            return f"failed on the {device.name} ({error})"
    if buffers.overran:
        return f"wrote outside its results on the {device.name}"
    for index, (actual, place) in enumerate(zip(results, job["places"], strict=True)):
        expected = np.zeros_like(actual)
        expected[tuple(map(slice, references[place].shape))] = references[place]
        if count := _trial.count_wrong(actual, expected, exact=job["exact"]):
            return (
                f"got {count} of {actual.size} values of result {index} wrong on the {device.name}"
            )
    return ""


def _work(folder: Path, job: dict[str, Any], indices: list[int]) -> None:
    """Leaves a file for each kernel, and stops after a fault, which may have spoilt the context."""
    try:
        device = Device(job["device"])
        for index in indices:
            kernel = job["kernels"][index]
            fault = _compare(device, kernel, unset=False)
            # With no stored scale, the results are those of the second run.
            if not fault and "speculates" in json.loads(kernel["image"]):
                fault = _compare(device, kernel, unset=True)
            (folder / f"{index}.txt").write_text(fault)
            if fault:
                return
    except (DriverError, Error) as error:
        sys.exit(str(error))


def _run_worker(folder: Path, indices: list[int]) -> str:
    """Returns why it stopped early, or an empty text."""
    python = os.environ.get("FP8_PYTHON", sys.executable)
    command = [python, "-P", "-m", "fp8opt._verify", str(folder), *map(str, indices)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        done = None
        while done != (done := len(list(folder.glob("*.txt")))):
            with contextlib.suppress(subprocess.TimeoutExpired):
                lines = worker.communicate(timeout=_PATIENCE)[1].strip().splitlines()
                status = worker.returncode
                return (
                    (lines[-1] if lines else f"its process ended with {status}") if status else ""
                )
        worker.kill()
    return f"it gave no answer in {_PATIENCE} s"


def _judge(folder: Path, job: dict[str, Any]) -> list[str | None]:
    card = Card(job["device"]).identify()
    keys = [
        hashlib.sha256(
            json.dumps(["verdict", card, each["image"], each["sizes"]]).encode()
        ).hexdigest()
        for each in job["kernels"]
    ]
    verdicts = [None if (known := _cache.get(key)) is None else known.decode() for key in keys]
    left = [
        i for i, each in enumerate(job["kernels"]) if verdicts[i] is None and "reference" in each
    ]
    while left:
        trouble = _run_worker(folder, left)
        while left and (path := folder / f"{left[0]}.txt").exists():
            index = left.pop(0)
            verdicts[index] = path.read_text()
            _cache.put(keys[index], path.read_bytes())
        # The machine may be to blame, so this is not remembered.
        if left and trouble:
            verdicts[left.pop(0)] = f"{_UNCHECKED} ({trouble})"
    return verdicts


def main(folder: Path, *indices: str) -> None:
    job = json.loads((folder / "job.json").read_text())
    if indices:
        return _work(folder, job, [*map(int, indices)])
    try:
        (folder / "verdicts.json").write_text(json.dumps(_judge(folder, job)))
    except DriverError as error:
        sys.exit(f"check-device={job['device']} names no device that can be used: {error}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
