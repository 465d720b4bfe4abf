"""An AdamW step of one transformer block in PyTorch. It runs in PyTorch's own environment."""

import argparse
import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torchao import float8

import fp8opt.torch
from benchmarks import timing

WIDTH, HEADS, BATCH, LENGTH = 768, 12, 2, 256
# Our recipes, and torchao's names for those that it has.
RECIPES = {"current": "tensorwise", "rowwise": "rowwise", "delayed": None, "mxfp8": None}


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norms[0](x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        x = x + self.down(functional.gelu(self.up(self.norms[1](x))))
        return x.float().square().sum() / WIDTH


class _Trainer:
    def __init__(self, block: nn.Module, x: torch.Tensor, prepare: Callable[[Any], Any]) -> None:
        self.model, self._x = prepare(copy.deepcopy(block)), x
        # Delayed scaling has no scales in its first pass.
        for _ in range(2):
            self._differentiate()
        self.gradient = torch.cat([p.grad.ravel() for p in self.model.parameters() if p.dim() > 1])
        self._optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True)
        self()

    def _differentiate(self) -> None:
        self.model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = self.model(self._x)
        loss.backward()

    def __call__(self) -> None:
        self._differentiate()
        self._optimizer.step()


def _emulate(recipe: str, compiles: bool) -> Callable[[Any], Any]:
    config = dataclasses.replace(float8.Float8LinearConfig.from_recipe_name(recipe), emulate=True)
    return lambda model: torch.compile(
        float8.convert_to_float8_training(model, config=config), disable=not compiles
    )


def _compile(recipe: str) -> Callable[[Any], Any]:
    return lambda model: torch.compile(model, backend="fp8", options={"recipe": recipe})


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks.pytorch", description=__doc__)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--seconds", type=float, default=15, help="for all rivals together")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    block, x = _Block(), torch.randn(BATCH, LENGTH, WIDTH)
    ways: dict[str, Callable[[Any], Any]] = {
        "eager BF16": lambda model: model,
        "Inductor BF16": torch.compile,
    }
    for theirs in filter(None, map(RECIPES.get, arguments.recipes)):
        ways[f"torchao {theirs}, emulated, eager"] = _emulate(theirs, compiles=False)
        ways[f"torchao {theirs}, emulated, Inductor"] = _emulate(theirs, compiles=True)
    peers = list(ways)
    ways |= {recipe: _compile(recipe) for recipe in arguments.recipes}
    with torch._dynamo.config.patch(recompile_limit=len(ways), fail_on_recompile_limit_hit=True):
        rivals = {name: _Trainer(block, x, prepare) for name, prepare in ways.items()}

    exact = rivals["eager BF16"].gradient
    for name, rival in rivals.items():
        # FP8's own rounding is about 10% of a gradient.
        timing.check(
            bool((rival.gradient - exact).norm() < 0.2 * exact.norm()), f"{name}'s gradient"
        )
    for recipe in arguments.recipes:
        gemms = fp8opt.torch.report(rivals[recipe].model)["gemms"]
        timing.check(sum(gemm["converted"] for gemm in gemms) == 12, f"{recipe}'s report")
    _print_table(timing.best_times(rivals, arguments.seconds), peers)


def _print_table(times: dict[str, float], peers: list[str]) -> None:
    bf16, torchao = min(times[name] for name in peers[:2]), [times[name] for name in peers[2:]]
    title = f"PyTorch {torch.__version__}: train step of one block, d = {WIDTH}"
    columns = "ms", "of the best BF16 time", "of torchao's best time"
    timing.print_header(f"{title}, {BATCH * LENGTH} tokens", "", *columns)
    for name, time in times.items():
        versus = f"{time / min(torchao):.2f}" if torchao else ""
        timing.print_row(name, f"{time * 1e3:.0f}", f"{time / bf16:.2f}", versus)


if __name__ == "__main__":
    main()
