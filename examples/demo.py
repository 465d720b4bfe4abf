"""Trains a GPT that has no FP8 in it, in BF16 and in FP8, and compiles its step for an H100."""

import argparse
import dataclasses
import json
import shutil
import subprocess
import time
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from examples import tasks
from examples.training import Options, Trainer
from fp8opt._runtime import compiler_path


@dataclasses.dataclass
class Run:
    trainer: Trainer
    losses: list[float] = dataclasses.field(default_factory=list)
    seconds: list[float] = dataclasses.field(default_factory=list)


def compile_for_gpu(trainer: Trainer, tokens: np.ndarray, options: Options, folder: Path) -> None:
    """Does by hand what fp8opt.jit does: exports the step, and runs fp8-opt on it."""
    lowered = jax.jit(trainer.train_step).lower(trainer.params, trainer.opt_state, tokens)
    (folder / "step.mlir").write_text(lowered.as_text(debug_info=True))
    shutil.rmtree(folder / "sm_90", ignore_errors=True)
    flags = " ".join(f"{name}={value}" for name, value in options.items())
    pipeline = f"{flags} target=sm_90 dump-kernels=sm_90 report=report.json"
    print(f"In {folder}: fp8-opt step.mlir --fp8-pipeline='{pipeline}' -o step_sm_90.mlir")
    arguments = ["step.mlir", f"--fp8-pipeline={pipeline}", "-o", "step_sm_90.mlir"]
    if subprocess.run([compiler_path(), *arguments], cwd=folder).returncode:
        raise SystemExit(1)

    gemms = json.loads((folder / "report.json").read_text())["gemms"]
    of_weights = [gemm for gemm in gemms if gemm["role"] in ("fprop", "dgrad", "wgrad")]
    converted = sum(gemm["converted"] for gemm in of_weights)
    kernels = len(list((folder / "sm_90").glob("*.cubin")))
    print(
        f"{converted} of {len(of_weights)} products of weights are now FP8, in {kernels} kernels."
    )


def train(runs: dict[str, Run], batches: np.ndarray) -> None:
    """The runs take turns, so that other load on the machine slows them alike."""
    progress = tqdm(batches, desc="training", unit="step", mininterval=1)
    for tokens in progress:
        for run in runs.values():
            start = time.perf_counter()
            run.losses.append(run.trainer.step(tokens))
            run.seconds.append(time.perf_counter() - start)
        recent = {name: f"{np.mean(run.losses[-20:]):.3f}" for name, run in runs.items()}
        progress.set_postfix(recent, refresh=False)


def print_summary(runs: dict[str, Run]) -> None:
    rows = {
        "first loss": [run.losses[0] for run in runs.values()],
        "last loss": [run.losses[-1] for run in runs.values()],
        "held-out loss": [run.trainer.held_out_loss() for run in runs.values()],
        "median step, ms": [1000 * float(np.median(run.seconds)) for run in runs.values()],
    }
    print(f"\n{'':16}{'BF16':>11}{'FP8':>11}{'FP8/BF16':>11}")
    for label, (bf16, fp8) in rows.items():
        print(f"{label:16}{bf16:11.4f}{fp8:11.4f}{fp8 / bf16:11.4f}")


def plot(runs: dict[str, Run], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 5), layout="constrained")
    curves, gap = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    for name, run in runs.items():
        curves.plot(run.losses, label=name, linewidth=0.8, alpha=0.8)
    curves.set(title=title, ylabel="training loss")
    curves.legend()
    gap.plot(100 * (np.divide(runs["FP8"].losses, runs["BF16"].losses) - 1), "k", linewidth=0.6)
    gap.set(xlabel="step", ylabel="FP8 above BF16, %")
    gap.grid(axis="y")
    figure.savefig(path, dpi=150)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pretrained", action="store_true", help=f"fine-tune {tasks.PRETRAINED}")
    parser.add_argument("--recipe", default="delayed", help="default: %(default)s")
    parser.add_argument("--format", help="default: the recipe's")
    parser.add_argument("--steps", type=int, help="default: 800, or 100 with --pretrained")
    parser.add_argument("--min-size", type=int, help="0 converts layers that a GPU is slower with")
    parser.add_argument("--stats", action="store_true", help="record what each tensor loses")
    parser.add_argument("--output", type=Path, default=Path("build/demo"), metavar="FOLDER")
    parser.add_argument("--keep-layers", metavar="KINDS", help="none converts the head too")
    arguments = parser.parse_args()
    if arguments.steps is not None and arguments.steps < 1:
        parser.error("--steps must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    task = tasks.distilgpt2() if arguments.pretrained else tasks.small_gpt()
    task = dataclasses.replace(task, steps=arguments.steps or task.steps)
    options = {"recipe": arguments.recipe}
    if arguments.format:
        options["format"] = arguments.format
    if arguments.keep_layers:
        options["keep-layers"] = arguments.keep_layers
    if arguments.min_size is not None:
        options["min-size"] = arguments.min_size
    folder = arguments.output
    folder.mkdir(parents=True, exist_ok=True)

    batches = task.train_batches(seed=0)
    bf16 = Trainer(task, seed=0)
    compile_for_gpu(bf16, batches[0], options, folder)
    fp8 = Trainer(task, seed=0, fp8={**options, "stats": arguments.stats})
    runs = {"BF16": Run(bf16), "FP8": Run(fp8)}
    train(runs, batches)
    print_summary(runs)
    plot(runs, f"{task.name}, recipe={arguments.recipe}", folder / "loss.png")
    print()
    fp8.compiled_step.save_report(folder / "report.html", quiet=not arguments.stats)
    print(f"The plot is {folder / 'loss.png'}, and the report {folder / 'report.html'}.")
    print(f"The kernels that were compiled for sm_90 are in {folder / 'sm_90'}.")


if __name__ == "__main__":
    main()
