"""Times rivals side by side, and prints Markdown. PyTorch's part has no JAX to import."""

import json
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fp8opt import _runtime

clock = time.perf_counter


def use_one_core() -> None:
    """Pins the process and counts its CPU time, which other work on the machine hardly changes."""
    global clock
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    clock = time.process_time


class Compiled:
    """A jitted call that writes over its last results, so that no page faults are timed."""

    def __init__(
        self, function: Callable[..., Any], *inputs: Any, jit: Callable[..., Any] | None = None
    ) -> None:
        import jax

        jit = jit or jax.jit
        self._inputs = jax.device_put(inputs)
        self.step: Any = jit(lambda _, *xs: function(*xs), donate_argnums=0, keep_unused=True)
        self._wait = jax.block_until_ready
        shapes = jax.eval_shape(function, *self._inputs)
        self._results = jax.tree.map(lambda s: jax.numpy.zeros(s.shape, s.dtype), shapes)

    def __call__(self) -> None:
        self._results = self._wait(self.step(self._results, *self._inputs))

    def results(self) -> list[np.ndarray]:
        import jax

        self()
        return [np.array(result) for result in jax.tree.leaves(self._results)]


def call_in_xla(kernel: _runtime.Kernel, *inputs: Any) -> Any:
    """Our kernel, in traced code, called as a compiled module calls it."""
    import jax

    _runtime.register_ffi()
    outputs = kernel.allocate_outputs([x.shape for x in inputs])
    call = jax.ffi.ffi_call(
        "fp8_launch_cpu", [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in outputs]
    )
    return call(*inputs, image=json.dumps(kernel.image))


def launch_in_xla(kernel: _runtime.Kernel, inputs: Sequence[np.ndarray]) -> Compiled:
    from benchmarks import kernels

    return Compiled(lambda *xs: call_in_xla(kernel, *xs), *kernels.as_inputs(kernel, inputs))


def best_times(rivals: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """Each rival's shortest time. They take turns, so that a busy spell hits them all.

    A rival in another process returns its own time, as a float.
    """
    rounds = 4
    best = dict.fromkeys(rivals, math.inf)
    for _ in range(rounds):
        for name, run in rivals.items():
            # Our own CPU time stands still while another process works.
            end = time.perf_counter() + seconds / rounds / len(rivals)
            while time.perf_counter() < end:
                start = clock()
                own = run()
                best[name] = min(best[name], own if isinstance(own, float) else clock() - start)
    return best


def check(correct: bool | np.bool_, what: str) -> None:
    if not correct:
        raise SystemExit(f"error: {what} differs from the reference, so it was not timed")


def is_near(results: Sequence[np.ndarray], exact: Sequence[Any], share: float) -> bool:
    """Whether each result's error is within that share of its norm."""
    pairs = zip(results, exact, strict=True)
    return all(
        np.linalg.norm(x.astype(np.float32) - y) < share * np.linalg.norm(y) for x, y in pairs
    )


def judge(target: str, is_met: bool) -> str:
    """The cell that stands beside a figure which has a target."""
    return f"{target}: {'met' if is_met else '**missed**'}"


def judge_speed(speed: float, least: float) -> tuple[str, str]:
    return f"{speed:.2f}x", judge(f"{least}x", speed >= least)


def print_header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---|" + "---:|" * (len(columns) - 1))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
