"""The loss check for Hugging Face's PyTorch distilgpt2. It runs in PyTorch's own environment."""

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

PRETRAINED = "distilbert/distilgpt2"
STEPS, BATCH, LENGTH, LEARNING_RATE = 100, 4, 64, 1e-4
OPTIONS = {"strict": True}


def fine_tune(dtype: torch.dtype, fp8: dict[str, Any] | None = None) -> float:
    """Returns the held-out loss. FP8 differs only in the call of torch.compile."""
    start = time.perf_counter()
    encode = transformers.AutoTokenizer.from_pretrained(PRETRAINED).backend_tokenizer.encode
    train, held_out = (np.array(encode(part).ids) for part in text.read_text())
    # It comes in evaluation mode, so no dropout sets two runs apart.
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(PRETRAINED)
    if fp8:
        model = torch.compile(model, backend="fp8", options=fp8)

    def get_loss(batch: np.ndarray) -> torch.Tensor:
        tokens = torch.from_numpy(batch)
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            logits = model(tokens[:, :-1], use_cache=False).logits
        return torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), tokens[:, 1:].ravel()
        )

    optimizer = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, (0.9, 0.95), weight_decay=1e-4, fused=True
    )
    schedule = transformers.get_cosine_schedule_with_warmup(optimizer, STEPS // 10, STEPS)
    for batch in text.sample_batches(train, STEPS, BATCH, LENGTH, seed=0):
        get_loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    if fp8:
        _require_fp8(model, ("fprop", "dgrad", "wgrad"))
    with torch.no_grad():
        loss = fmean(get_loss(b).item() for b in text.split_batches(held_out, BATCH, LENGTH))
    if fp8:
        _require_fp8(model, ("fprop",))
    took = time.perf_counter() - start
    print(f"distilgpt2, {dtype}, {fp8 or 'no FP8'}: {loss:.5f} ({took:.0f} s)", file=sys.stderr)
    return loss


def _require_fp8(model: torch.nn.Module, roles: tuple[str, ...]) -> None:
    """A graph that was left in high precision would pass the check."""
    gemms = fp8opt.torch.report(model)["gemms"]
    for role in roles:
        sites = {gemm["site"] for gemm in gemms if gemm["converted"] and gemm["role"] == role}
        if len(sites) != 24:
            sys.exit(f"error: {len(sites)} of the 24 block weights have their {role} in FP8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", default=["current", "delayed"])
    recipes = parser.parse_args().recipes
    bf16 = fine_tune(torch.bfloat16)
    # Unless f32 agrees with BF16, training is too chaotic for the check to mean much.
    rows = [("f32, no FP8", fine_tune(torch.float32), -0.001, 0.001)]
    for recipe in recipes:
        loss = fine_tune(torch.bfloat16, {"recipe": recipe, **OPTIONS})
        rows.append((f"`recipe={recipe}`", loss, -1, 0.01))

    print("| options | BF16 | measured | gap | limit | result |\n" + "|---" * 6 + "|")
    missed = 0
    for name, loss, least, most in rows:
        gap, limit = loss / bf16 - 1, f"{'±' if least == -most else '+'}{100 * most:g}%"
        passes = least <= gap <= most
        missed += not passes
        result = "passes" if passes else "**misses**"
        print(f"| {name} | {bf16:.4f} | {loss:.4f} | {gap:+.2%} | {limit} | {result} |")
    if missed:
        sys.exit(f"error: {missed} of {len(rows)} checks missed their limit")


if __name__ == "__main__":
    main()
