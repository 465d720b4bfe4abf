"""Runs one group of checks in a process that may die: a faulty kernel ends its CUDA context."""

import contextlib
import importlib
import json
import lzma
import traceback
from functools import partial

from fp8opt._device import Device, DriverError

from .compare import Mismatch

# JAX and PyTorch each bring their own CUDA libraries, so no group uses both.
FRONTS = {
    "jax": "jax_front",
    "torch": "torch_front",
    "jax times": "jax_times",
    "torch times": "torch_times",
}
GROUPS = "jax", "torch", "kernels", "graphs", "steps", "jax times", "torch times", "kernel times"


def _distinct_kernels(cases):
    """Each is named after the first case that needs it."""
    found = {}
    for case in cases:
        for kernel in case["kernels"]:
            key = (kernel["image"], *(kernel["sizes"] if case["timed"] else ()))
            found.setdefault(key, (case, kernel))
    return found.values()


def _kernel_checks(group, cases, device, simulated):
    from . import kernels

    if group == "graphs":
        return [(case["name"], partial(kernels.check_graph, device, case)) for case in cases]
    if group == "kernels":
        return [
            (f"{kernel['name']} of {case['name']}", partial(kernels.check_kernel, device, kernel))
            for case, kernel in _distinct_kernels(cases)
        ]
    settings = (1, "cpu") if simulated else (30, "cuda")
    return [
        (
            f"{case['label']}: {kernel['name']}",
            partial(kernels.time_kernel, device, kernel, *settings),
        )
        for case, kernel in _distinct_kernels(cases)
    ]


def _step_checks(cases, simulated):
    import jax

    from . import steps

    if not simulated and jax.default_backend() != "gpu":
        raise DriverError("JAX does not see the GPU; install jax[cuda13]")
    checks = [(case["name"], partial(steps.check_step, case, not simulated)) for case in cases]
    # What XLA captures depends on the handler, and not on the kernel: one case is enough.
    for case in cases[:1]:
        name = f"{case['name']} in {'an outer jit' if simulated else 'a command buffer'}"
        checks.append((name, partial(steps.check_command_buffer, case, not simulated)))
    return checks


def _list_checks(paths, group, device, simulated):
    if group in FRONTS:
        return importlib.import_module(f"gpu_check.{FRONTS[group]}").list_checks()
    cases = [json.loads(lzma.decompress(path.read_bytes())) for path in paths]
    if group == "steps":
        return _step_checks(cases, simulated)
    return _kernel_checks(group, cases, device, simulated)


def _attempt(check):
    try:
        return {"timing": check()}
    except (Mismatch, DriverError) as error:
        return {"error": str(error)}
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        what = f"{type(error).__name__}: {error}"[:1000]
        return {"error": f"{what} ({place.filename}:{place.lineno})"}


def _run(pipe, paths, group, share, first, device, simulated):
    checks = _list_checks(paths, group, device, simulated)[share]
    pipe.send({"names": [name for name, _ in checks]})
    for _, check in checks[first:]:
        result = _attempt(check)
        try:
            device.wait()
        except DriverError as error:
            pipe.send({"error": result.get("error", str(error)), "fatal": True})
            return
        pipe.send(result)


def main(pipe, paths, group, share, first, simulate):
    """Sends the names of a `share` of the group's checks, then results from `first` on.

    With no group, it describes the GPU. `simulate` is the target to simulate, or None.
    """
    simulator = contextlib.nullcontext()
    if simulate:
        from simulated_gpu import SimulatedGpu

        simulator = SimulatedGpu(simulate)
    with simulator:
        try:
            device = Device()
            if group:
                _run(pipe, paths, group, share, first, device, bool(simulate))
            else:
                pipe.send(
                    {"name": device.name, "target": device.target, "cuda": device.cuda_version}
                )
        except DriverError as error:
            pipe.send({"error": str(error)})
