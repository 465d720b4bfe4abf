"""Runs the long accuracy checks on target=cpu, and prints the table in docs/accuracy.md."""

import argparse
import dataclasses
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax

from examples import tasks
from examples.checks import Checks, Comparison
from examples.training import Options

Row = tuple[str, Options | None, Comparison]

BLOCK_RECIPES: list[Options] = [
    {"recipe": "rowwise"},
    {"recipe": "mxfp8"},
    {"recipe": "mxfp8", "mx_rounding": "floor"},
    {"recipe": "mxfp8-32x32"},
    {"recipe": "blockwise"},
]
CURRENT: Options = {"recipe": "current"}
DELAYED: Options = {"recipe": "delayed"}
LEVELS: list[Options] = [
    {"msamp_level": "O1"},
    {"msamp_level": "O2"},
    {"msamp_level": "O3", "zero_stage": 1},
]
CPU: Options = {"target": "cpu", "strict": True}
# The small GPT's head is converted too, which is the harder case for a recipe.
EVERY_LAYER: Options = {**CPU, "keep_layers": "none"}
# The check, the cause that docs/accuracy.md gives, the options, and the largest gap it explains.
KNOWN_MISSES: list[tuple[str, str, Options, float]] = [
    ("small GPT", "2 mantissa bits", {"format": "e5m2"}, 0.02),
    ("small GPT", "saturation", {"mx_rounding": "floor"}, 0.015),
]


def small_gpt(checks: Checks) -> Iterator[Row]:
    task, name = tasks.small_gpt(), "small GPT, loss"
    yield name, None, checks.learning_rate(task)
    cases = [{**CURRENT, "format": f} for f in ("hybrid", "e4m3", "e5m2", "hif8")]
    cases += [{**DELAYED, "format": f} for f in ("hybrid", "e4m3", "e5m2")]
    cases += [{**recipe, "format": f} for recipe in BLOCK_RECIPES for f in ("e4m3", "hybrid")]
    for case in cases:
        yield name, case, checks.loss(task, {**case, **EVERY_LAYER})


def mixture(checks: Checks) -> Iterator[Row]:
    for case in CURRENT, DELAYED, {"recipe": "mxfp8"}:
        yield "mixture of experts, loss", case, checks.loss(tasks.mixture(), {**case, **CPU}, [0])


def ms_amp(checks: Checks) -> Iterator[Row]:
    for level in LEVELS:
        yield "small GPT, loss", level, checks.loss(tasks.small_gpt(), {**level, **CPU})


def storage(checks: Checks) -> Iterator[Row]:
    """Where narrow storage goes wrong most easily: idle rows, tiny updates, and large sums."""
    gentle = dataclasses.replace(tasks.distilgpt2(), name="distilgpt2 at 5e-6", learning_rate=5e-6)
    for task in tasks.zipf(), gentle, tasks.many_ranks():
        yield (
            f"{task.name}, loss against f32",
            LEVELS[1],
            checks.storage(task, {**LEVELS[1], **CPU}),
        )


def fine_tune(checks: Checks) -> Iterator[Row]:
    task, name = tasks.distilgpt2(), "distilgpt2 fine-tuned, loss"
    yield name, None, checks.learning_rate(task, seeds=[0])
    for case in CURRENT, DELAYED:
        yield name, case, checks.loss(task, {**case, **CPU}, seeds=[0])


def inference(checks: Checks) -> Iterator[Row]:
    task, name = tasks.distilgpt2(), "distilgpt2 frozen, perplexity"
    for case in CURRENT, {**CURRENT, "format": "hif8"}, DELAYED, *BLOCK_RECIPES:
        yield name, case, checks.perplexity(task, {**case, **CPU})


PARTS = {
    "small-gpt": small_gpt,
    "experts": mixture,
    "ms-amp": ms_amp,
    "storage": storage,
    "fine-tune": fine_tune,
    "inference": inference,
}


def explain_miss(row: Row) -> str | None:
    name, options, result = row
    for check, cause, pattern, worst in KNOWN_MISSES:
        matches = all((options or {}).get(key) == value for key, value in pattern.items())
        if name.startswith(check) and matches and 0 < result.gap <= worst:
            return cause
    return None


def format_table(rows: list[Row]) -> str:
    lines = [
        "| check | options | without FP8 | measured | gap | limit | result |",
        "|---" * 7 + "|",
    ]
    for row in rows:
        name, options, result = row
        flags = " ".join(f"{k.replace('_', '-')}={v}" for k, v in (options or {}).items())
        cells = (
            name,
            f"`{flags}`" if options else "f32, no FP8",
            f"{result.bf16:.4f}",
            f"{result.measured:.4f}",
            f"{result.gap:+.2%}",
            f"{'±' if result.least == -result.most else '+'}{100 * result.most:g}%",
            "passes" if result.passed else f"**misses**: {explain_miss(row) or 'no known cause'}",
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--resume", action="store_true", help="reuse finished runs of this build")
    parser.add_argument("--output", type=Path, default=Path("build/accept"), metavar="FOLDER")
    arguments = parser.parse_args()

    jax.config.update("jax_num_cpu_devices", tasks.many_ranks().ranks)
    checks = Checks(arguments.output, arguments.resume)
    with tempfile.TemporaryDirectory() as cache:
        # Seeds share a graph, so XLA need compile it only once.
        jax.config.update("jax_compilation_cache_dir", cache)
        rows = [row for part in arguments.parts for row in PARTS[part](checks)]
    print(format_table(rows))
    missed = sum(not row[2].passed and not explain_miss(row) for row in rows)
    if missed:
        sys.exit(f"error: {missed} of {len(rows)} checks missed their limit for no known cause")


if __name__ == "__main__":
    main()
