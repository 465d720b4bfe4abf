"""Checks and times one train step under several sets of options, beside BF16.

The step is an RMSNorm and a SwiGLU MLP with its residual, forward and backward. Each framework runs
in a process of its own, since both bring their own CUDA libraries.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

# Tokens, features and hidden features of Llama-3-8B.
SIZES = 8192, 4096, 14336
# How far a result may be from BF16's. Two mantissa bits cost about 0.1 a product.
_MOST_DRIFT = 0.25
# The first step of delayed scaling has no scales yet.
_WARM_UP, _ROUNDS, _CALLS = 3, 7, 10
_FRONTS = {"xla": "fp8opt._race_jax", "torch": "fp8opt.torch._race"}

Options = Mapping[str, Any]


class Outcome(NamedTuple):
    options: Options
    # Empty if the step is right, and all of its kernels have matched their references.
    fault: str
    seconds: float = 0
    # Of the fastest BF16 step in the same run.
    wide_seconds: float = 0
    drift: float = 0
    converted: int = 0


class Front(Protocol):
    def prepare(self, contenders: Sequence[Options]) -> None:
        """Does what it can of compiling without timing anything on the GPU."""

    def make_wide(self) -> list[Callable[[], Any]]:
        """The ways to run the step in BF16."""

    def make(self, index: int) -> tuple[Callable[[], Any], Callable[[], dict[str, Any]]]:
        """A contender's step, and its report."""

    def wait(self, results: Any) -> None: ...

    def find_drift(self, results: Any, wanted: Any) -> float:
        """The largest relative error among the results."""


def time_in_turns(front: Front, steps: Sequence[Callable[[], Any]]) -> list[float]:
    """The steps take turns, since a card slows down as it warms up."""
    rounds: list[list[float]] = [[] for _ in steps]
    for _ in range(_ROUNDS):
        for step, seconds in zip(steps, rounds, strict=True):
            front.wait(step())
            start = time.perf_counter()
            for _ in range(_CALLS):
                results = step()
            front.wait(results)
            seconds.append((time.perf_counter() - start) / _CALLS)
    return [*map(statistics.median, rounds)]


def _run(front: Front, contenders: Sequence[Options]) -> list[Outcome]:
    wide, outcomes, steps = front.make_wide(), [], {}
    wanted = wide[0]()
    for index, options in enumerate(contenders):
        try:
            step, get_report = front.make(index)
            drift = front.find_drift([step() for _ in range(_WARM_UP)][-1], wanted)
        # One path that fails must not hide how the others do.
        except Exception as error:
            outcomes.append(Outcome(options, f"{type(error).__name__}: {error}"[:600]))
            continue
        report = get_report()
        faults = [note for note in report["notes"] if note.startswith("the kernel ")]
        if not drift <= _MOST_DRIFT:
            faults.append(f"a result is {drift:.0%} off BF16's")
        converted = sum(gemm["converted"] for gemm in report["gemms"])
        outcomes.append(Outcome(options, "; ".join(faults), drift=drift, converted=converted))
        steps[index] = step
    times = time_in_turns(front, [*steps.values(), *wide])
    for index, seconds in zip(steps, times, strict=False):
        outcomes[index] = outcomes[index]._replace(
            seconds=seconds, wide_seconds=min(times[len(steps) :])
        )
    return outcomes


def race(
    jobs: Sequence[tuple[str, Sequence[Options]]], sizes: Sequence[int]
) -> Iterator[list[Outcome]]:
    """Each job is a library and its contenders. All compile at once, and then take turns."""
    environment = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    python = os.environ.get("FP8_PYTHON", sys.executable)
    workers: list[Any] = [
        subprocess.Popen(
            [python, "-P", "-m", "fp8opt._race", json.dumps([*job, sizes])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )
        for job in jobs
    ]
    try:
        for worker in workers:
            worker.stdout.readline()
        for worker, (_, contenders) in zip(workers, jobs, strict=True):
            answer = worker.communicate("\n")[0]
            if worker.returncode:
                yield [
                    Outcome(each, f"its process ended with {worker.returncode}")
                    for each in contenders
                ]
            else:
                yield [Outcome(*fields) for fields in json.loads(answer)]
    finally:
        for worker in workers:
            worker.kill()


def _work(library: str, contenders: Sequence[Options], sizes: Sequence[int]) -> None:
    # Whatever a framework prints must not be taken for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # The reports say the same.
    warnings.filterwarnings("ignore", "fp8opt: ")
    front = importlib.import_module(_FRONTS[library]).Front(*sizes)
    front.prepare(contenders)
    print("ready", file=answers, flush=True)
    input()
    print(json.dumps(_run(front, contenders)), file=answers, flush=True)


def format_row(label: str, outcome: Outcome) -> str:
    if outcome.fault:
        return f"| {label} | | | | | FAILED: {outcome.fault} |"
    return (
        f"| {label} | {outcome.seconds * 1e3:.2f} | {outcome.wide_seconds * 1e3:.2f} | "
        f"{outcome.wide_seconds / outcome.seconds:.2f}x | {outcome.drift:.1%} | "
        f"{outcome.converted} of 9 |"
    )


HEADER = (
    "| step | ms | BF16, ms | speed-up | off BF16 by | FP8 products |\n|---|--:|--:|--:|--:|---|"
)

if __name__ == "__main__":
    _work(*json.loads(sys.argv[1]))
