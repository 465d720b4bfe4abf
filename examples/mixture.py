"""The loss check for small mixtures of experts from transformers, in PyTorch's own environment."""

import argparse
import sys
import time
from statistics import fmean
from typing import Any

import numpy as np
import torch
import transformers

import fp8opt.torch
from examples import text

STEPS, BATCH, LENGTH, LEARNING_RATE = 1000, 8, 32, 1e-3
LIMIT, LEAST_SHARE = 0.01, 0.95
SIZES = {"vocab_size": 256, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
FAMILIES = {
    "mixtral": {"num_local_experts": 8, "intermediate_size": 64},
    "qwen3_moe": {"num_experts": 16, "moe_intermediate_size": 32, "num_experts_per_tok": 4},
}


def train(family: str, recipe: str | None, seed: int) -> tuple[float, Any]:
    """Returns the held-out loss, and the model. It learns the bytes of a text from scratch."""
    start = time.perf_counter()
    known, held_out = (np.frombuffer(x.encode(), np.uint8).astype(int) for x in text.read_text())
    torch.manual_seed(seed)
    sizes = {**SIZES, **FAMILIES[family], "num_key_value_heads": 2}
    model: Any = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(family, **sizes)
    )
    if recipe:
        fp8opt.torch.compile(model, recipe=recipe, strict=True, quiet=True)

    def get_loss(batch: np.ndarray) -> torch.Tensor:
        tokens = torch.from_numpy(batch)
        logits = model(tokens[:, :-1], use_cache=False).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].ravel())

    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, (0.9, 0.95), fused=True)
    schedule = transformers.get_cosine_schedule_with_warmup(optimizer, STEPS // 10, STEPS)
    for batch in text.sample_batches(known, STEPS, BATCH, LENGTH, seed):
        get_loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    # With gradients on, the graph of training serves here too.
    loss = fmean(get_loss(b).item() for b in text.split_batches(held_out, BATCH, LENGTH))
    took = time.perf_counter() - start
    print(
        f"{family}, {recipe or 'no FP8'}, seed {seed}: {loss:.5f} ({took:.0f} s)", file=sys.stderr
    )
    return loss, model


def find_share(model: torch.nn.Module) -> float:
    """Of the blocks' parameters, those whose three products are all in FP8."""
    weights = fp8opt.torch.report(model)["weights"]
    narrow = {each["name"].replace("/", ".") for each in weights if each["training"]["converted"]}
    if routers := [name for name in narrow if name.endswith("mlp.gate.weight")]:
        sys.exit(f"error: the router '{routers[0]}' is in FP8")
    sizes = {name: p.numel() for name, p in model.named_parameters() if ".layers." in name}
    return sum(size for name, size in sizes.items() if name in narrow) / sum(sizes.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", default="current")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    # The matrices are too small for more.
    torch.set_num_threads(1)
    lines, missed = [], 0
    for family in FAMILIES:
        wide = fmean(train(family, None, seed)[0] for seed in arguments.seeds)
        runs = [train(family, arguments.recipe, seed) for seed in arguments.seeds]
        loss, share = fmean(run[0] for run in runs), find_share(runs[0][1])
        passes = loss <= (1 + LIMIT) * wide and share > LEAST_SHARE
        missed += not passes
        figures = f"{share:.1%} | {wide:.4f} | {loss:.4f} | {loss / wide - 1:+.2%} | +{LIMIT:.0%}"
        lines.append(f"| {family} | {figures} | {'passes' if passes else '**misses**'} |")
    print("| model | in FP8 | f32 | measured | gap | limit | result |\n" + "|---" * 7 + "|")
    print("\n".join(lines))
    if missed:
        sys.exit(f"error: {missed} of {len(lines)} checks missed their limit")


if __name__ == "__main__":
    main()
