"""How the time and memory of fp8-opt grow with the depth of an unrolled model."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import optax

from benchmarks import llama, timing
from fp8opt import _runtime
from fp8opt._module import to_text

DEPTHS = 8, 80
CASES = [
    ("portable", "current"),
    ("portable", "delayed"),
    ("portable", "mxfp8"),
    ("cpu", "delayed"),
]
OPTIMIZER = optax.adamw(1e-4)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


def export(depth: int) -> str:
    loss, params, x = llama.make_loss(llama.LLAMA, depth, 2 * llama.LENGTH, scanned=False)

    def step(params: Any, opt_state: Any, x: jax.Array) -> tuple[Any, Any]:
        updates, opt_state = OPTIMIZER.update(jax.grad(loss)(params, x), opt_state, params)
        return optax.apply_updates(params, updates), opt_state

    opt_state = jax.eval_shape(OPTIMIZER.init, params)
    return to_text(jax.jit(step).lower(params, opt_state, x).compiler_ir())


def _peak_mebibytes(process: int) -> float:
    # Not getrusage's figure, which starts at the size of the process that forked.
    fields = Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()
    return int(fields[0]) / 1024 if fields else 0


def run(source: Path, depth: int, target: str, recipe: str) -> Cost:
    report = source.with_suffix(".json")
    pipeline = f"--fp8-pipeline=target={target} recipe={recipe} report={report}"
    start = time.perf_counter()
    with subprocess.Popen(
        [_runtime.compiler_path(), source, pipeline], stdout=subprocess.PIPE
    ) as tool:
        assert tool.stdout
        peak = 0.0
        # The tool lives until its output has been read.
        while tool.stdout.read(1 << 18):
            peak = max(peak, _peak_mebibytes(tool.pid))
        _, status, usage = os.wait4(tool.pid, 0)
        tool.returncode = status
    seconds = time.perf_counter() - start
    gemms = [] if status else json.loads(report.read_text())["gemms"]
    timing.check(sum(gemm["converted"] for gemm in gemms) == 21 * depth, "the number of products")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak)


def main() -> None:
    title = f"fp8-opt on an unrolled Llama train step, {DEPTHS[0]} and {DEPTHS[1]} layers"
    timing.print_header(
        title, "", "seconds", "growth", "CPU seconds", "growth", "peak MiB", "growth"
    )
    with tempfile.TemporaryDirectory() as folder:
        sources = {depth: Path(folder, f"{depth}.mlir") for depth in DEPTHS}
        for depth, source in sources.items():
            source.write_text(export(depth))
        for target, recipe in CASES:
            rounds = [[run(s, d, target, recipe) for d, s in sources.items()] for _ in range(3)]
            cells = []
            for field, digits in enumerate((2, 2, 0)):
                small, large = (min(costs[i][field] for costs in rounds) for i in range(2))
                cells += [f"{small:.{digits}f}, {large:.{digits}f}", f"{large / small:.1f}x"]
            timing.print_row(f"{target}, {recipe}", *cells)
