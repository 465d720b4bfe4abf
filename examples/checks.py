"""The accuracy checks: FP8 against BF16, on held-out text."""

import hashlib
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

import fp8opt
from examples import gpt, tasks, text, training
from examples.tasks import Task
from examples.training import Options, Trainer
from fp8opt import _runtime

CALIBRATION_BATCHES = 8
# Of the parameters of the blocks of a mixture of experts.
LEAST_SHARE_IN_FP8 = 0.95


@dataclass(frozen=True)
class Comparison:
    bf16: float
    measured: float
    # The range that `gap` must lie in.
    least: float
    most: float

    @property
    def gap(self) -> float:
        return self.measured / self.bf16 - 1

    @property
    def passed(self) -> bool:
        return self.least <= self.gap <= self.most


class Checks:
    """Measures each run once, and leaves its result in `folder`.

    With `resume`, a result that is already there is used, but only if the example's code, the
    task, the options, JAX, the compiler and the runtime are all unchanged.
    """

    def __init__(self, folder: Path, resume: bool = False) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._resume = resume
        self._measured: set[Path] = set()

    def learning_rate(self, task: Task, seeds: Sequence[int] = (0, 1, 2)) -> Comparison:
        """f32 within 0.1% of BF16. If not, training is too chaotic for `loss` to mean much."""
        bf16 = self._trained_loss(task, seeds, jnp.bfloat16)
        return Comparison(bf16, self._trained_loss(task, seeds, jnp.float32), -0.001, 0.001)

    def loss(self, task: Task, fp8: Options, seeds: Sequence[int] = (0, 1, 2)) -> Comparison:
        """Held-out loss at most 1% above BF16's, as the mean over paired seeds."""
        bf16 = self._trained_loss(task, seeds, jnp.bfloat16)
        return Comparison(bf16, self._trained_loss(task, seeds, jnp.bfloat16, fp8), -1, 0.01)

    def storage(self, task: Task, fp8: Options) -> Comparison:
        """Held-out loss at most 0.5% above that of f32, on one seed."""
        wide = self._trained_loss(task, [0], jnp.float32)
        return Comparison(wide, self._trained_loss(task, [0], jnp.float32, fp8), -1, 0.005)

    def perplexity(self, task: Task, fp8: Options) -> Comparison:
        """The perplexity of the task's initial model, with FP8 weights, within 3% of BF16's."""
        bf16 = self._once(task, "inference", None, lambda: _served_loss(task, None))
        frozen = self._once(task, "inference", fp8, lambda: _served_loss(task, fp8))
        return Comparison(math.exp(bf16), math.exp(frozen), -0.03, 0.03)

    def _trained_loss(
        self, task: Task, seeds: Sequence[int], dtype: DTypeLike, fp8: Options | None = None
    ) -> float:
        def run(seed: int) -> float:
            name = f"{jnp.dtype(dtype)}, seed {seed}"
            return self._once(task, name, fp8, lambda: _train(task, seed, dtype, fp8))

        return fmean(map(run, seeds))

    def _once(self, task: Task, name: str, fp8: Options | None, run: Callable[[], float]) -> float:
        path = self._folder / _fingerprint(task, name, fp8)
        if path not in self._measured:
            start = time.perf_counter()
            reused = self._resume and path.exists()
            if not reused:
                partial = path.with_suffix(".partial")
                partial.write_text(repr(run()))
                partial.replace(path)
            self._measured.add(path)
            took = "from an earlier run" if reused else f"{time.perf_counter() - start:.0f} s"
            loss = float(path.read_text())
            print(f"{task.name}, {name}, {fp8 or 'no FP8'}: {loss:.5f} ({took})", file=sys.stderr)
        return float(path.read_text())


def _fingerprint(task: Task, name: str, fp8: Options | None) -> str:
    sizes = task.config, task.batch, task.length, task.steps, task.learning_rate
    digest = hashlib.sha256(repr((task.name, sizes, name, fp8, jax.__version__)).encode())
    digest.update(task.train_tokens.tobytes() + task.held_out_tokens.tobytes())
    modules = gpt, tasks, text, training
    files = [Path(__file__), *(Path(str(module.__file__)) for module in modules)]
    if fp8 is not None:
        files += [_runtime.compiler_path(), _runtime.library_path()]
        files += sorted(Path(fp8opt.__file__).parent.glob("*.py"))
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _require_fp8(compiled: Any) -> None:
    """A graph that was left in high precision would pass every check."""
    if not any(gemm["converted"] for gemm in compiled.report["gemms"]):
        raise RuntimeError(f"no product was converted to FP8: {compiled.report}")


def require_fp8_experts(report: Mapping[str, Any], params: gpt.Params) -> float:
    """The share of the blocks' parameters that is in FP8. Their routers must not be."""
    sizes = {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf.size
        for path, leaf in jax.tree.leaves_with_path(params)
    }
    blocks = {name: size for name, size in sizes.items() if name.startswith("h_")}
    converted = {gemm["site"] for gemm in report["gemms"] if gemm["converted"]}
    if routers := sorted(site for site in converted if site.endswith("router")):
        raise RuntimeError(f"routers were converted to FP8: {routers}")
    share = sum(size for name, size in blocks.items() if name in converted) / sum(blocks.values())
    if share <= LEAST_SHARE_IN_FP8:
        raise RuntimeError(f"only {share:.1%} of the blocks' parameters are in FP8")
    return share


def _train(task: Task, seed: int, dtype: DTypeLike, fp8: Options | None) -> float:
    trainer = Trainer(task, seed, dtype, fp8)
    for tokens in task.train_batches(seed):
        trainer.step(tokens)
    loss = trainer.held_out_loss()
    if fp8 is not None:
        _require_fp8(trainer.compiled_step)
        _require_fp8(trainer.compiled_loss)
    if fp8 is not None and task.config.experts:
        share = require_fp8_experts(trainer.compiled_step.report, trainer.params)
        print(f"{task.name}: {share:.1%} of the blocks' parameters are in FP8", file=sys.stderr)
    return loss


def _served_loss(task: Task, fp8: Options | None) -> float:
    params, loss = jax.device_put(task.init(0)), training.loss_function(task)
    if fp8 is None:
        compiled = jax.jit(loss)
        return training.held_out_loss(task, lambda tokens: compiled(params, tokens))
    state = None
    if fp8.get("recipe") == "delayed":
        calibrate = fp8opt.jit(loss, calibrate=True, **fp8)
        for tokens in task.train_batches(0)[:CALIBRATION_BATCHES]:
            calibrate(params, tokens)
        state = calibrate.state
    serve = fp8opt.freeze(loss, params, state=state, **fp8)
    result = training.held_out_loss(task, serve)
    _require_fp8(serve)
    return result
