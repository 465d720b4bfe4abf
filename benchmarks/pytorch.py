"""An AdamW step of one transformer block in PyTorch. It runs in PyTorch's own environment."""

import argparse
import copy
import dataclasses
import functools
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
    def __init__(
        self, block: nn.Module, x: torch.Tensor, prepare: Callable[[Any], Any], wide: str
    ) -> None:
        self.model, self._x, self._is_bf16 = prepare(copy.deepcopy(block)), x, wide == "BF16"
        self._differentiate()
        self.gradient = torch.cat([p.grad.ravel() for p in self.model.parameters() if p.dim() > 1])
        self._optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True)
        self()

    def _differentiate(self) -> None:
        self.model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, self._is_bf16):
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
    return lambda model: fp8opt.torch.compile(model, recipe=recipe, quiet=True)


def _list_wide_types() -> list[str]:
    """Without instructions for BF16, one of its steps can take a minute."""
    matrices = {"f32": torch.randn(256, 256), "BF16": torch.randn(256, 256).bfloat16()}
    products = {name: functools.partial(torch.mm, x, x) for name, x in matrices.items()}
    times = timing.best_times(products, 0.5)
    if (ratio := times["BF16"] / times["f32"]) < 10:
        return list(matrices)
    print(f"BF16 is left out: a product in it takes {ratio:.0f} times as long as in f32.")
    return ["f32"]


def _count_held_bytes(block: nn.Module, x: torch.Tensor) -> float:
    """Of the parameters and the optimizer's state at O2, for each parameter."""
    model = fp8opt.torch.compile(copy.deepcopy(block), msamp_level="O2", quiet=True)
    optimizer = fp8opt.torch.AdamW(model.parameters())
    model(x).backward()
    optimizer.step()
    tensors = [
        *model.parameters(),
        *(x for each in optimizer.state.values() for x in each.values()),
    ]
    parts = [part for x in tensors for part in ([x.held, x.scale] if hasattr(x, "held") else [x])]
    return sum(part.nbytes for part in parts) / sum(p.numel() for p in model.parameters())


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks.pytorch", description=__doc__)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--seconds", type=float, default=15, help="for all rivals together")
    parser.add_argument("--no-torchao", action="store_true", help="it takes minutes to compile")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    block, x = _Block(), torch.randn(BATCH, LENGTH, WIDTH)
    torch._dynamo.config.recompile_limit = 16
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    rivals = {
        f"{name} {wide}": _Trainer(block, x, prepare, wide)
        for wide in _list_wide_types()
        for name, prepare in (("eager", lambda model: model), ("Inductor", torch.compile))
    }
    peers, times = list(rivals), timing.best_times(rivals, 2)
    # What stays wide has the type that suits this processor.
    wide = min(peers, key=times.__getitem__).split()[1]
    ways = {recipe: _compile(recipe) for recipe in arguments.recipes}
    for theirs in filter(None, map(RECIPES.get, [] if arguments.no_torchao else arguments.recipes)):
        ways[f"torchao {theirs}, emulated, eager"] = _emulate(theirs, compiles=False)
        ways[f"torchao {theirs}, emulated, Inductor"] = _emulate(theirs, compiles=True)
    rivals |= {name: _Trainer(block, x, prepare, wide) for name, prepare in ways.items()}

    exact = rivals["eager f32"].gradient
    for name, rival in rivals.items():
        # FP8's own rounding is about 10% of a gradient.
        timing.check(
            bool((rival.gradient - exact).norm() < 0.2 * exact.norm()), f"{name}'s gradient"
        )
    for recipe in arguments.recipes:
        gemms = fp8opt.torch.report(rivals[recipe].model)["gemms"]
        timing.check(sum(gemm["converted"] for gemm in gemms) == 12, f"{recipe}'s report")
    _print_table(timing.best_times(rivals, arguments.seconds), peers, wide)
    size = _count_held_bytes(block, x)
    print(f"\nBytes for a parameter at O2: {size:.2f}; {timing.judge('5.2', size <= 5.2)}")


def _print_table(times: dict[str, float], peers: list[str], wide: str) -> None:
    best = min(times[name] for name in peers)
    title = f"PyTorch {torch.__version__}: train step of one block, d = {WIDTH}"
    title += f", {BATCH * LENGTH} tokens, FP8 beside {wide}"
    timing.print_header(title, "", "ms", "speed against the fastest wide form", "target")
    for name, time in times.items():
        verdict = timing.judge("1.0x", time <= best) * (name in RECIPES)
        timing.print_row(name, f"{time * 1e3:.0f}", f"{best / time:.2f}x", verdict)


if __name__ == "__main__":
    main()
