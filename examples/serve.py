"""Converts a language model to FP8, loads that checkpoint, generates, and compares perplexity."""

import argparse
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import fp8opt.torch
from examples import text
from fp8opt import convert

LENGTH, LIMIT = 128, 0.015


@torch.no_grad()
def measure_perplexity(model: Any, rows: torch.Tensor) -> float:
    losses = []
    for row in rows[:, None]:
        logits = model(row[:, :-1], use_cache=False).logits
        losses.append(torch.nn.functional.cross_entropy(logits[0].float(), row[0, 1:]).item())
    return math.exp(np.mean(losses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--rows", type=int, default=32, help=f"of {LENGTH} held-out tokens")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        convert.main([arguments.model, folder := str(Path(name, "fp8")), "--fp8opt-only"])
        model = fp8opt.torch.from_pretrained(folder, strict=True)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("The capital of France is", return_tensors="pt")
    print(tokenizer.decode(model.generate(**prompt, max_new_tokens=20)[0]))

    ids = torch.tensor(tokenizer.backend_tokenizer.encode(text.read_text()[1]).ids)
    rows = ids.unfold(0, LENGTH + 1, LENGTH)[: arguments.rows]
    wide = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.bfloat16)
    ours, expected = measure_perplexity(model, rows), measure_perplexity(wide, rows)
    print(f"Perplexity: {ours:.3f}, against BF16's {expected:.3f}: {ours / expected - 1:+.2%}")
    if not ours <= (1 + LIMIT) * expected:
        sys.exit(f"error: that is more than {LIMIT:.1%} above it")


if __name__ == "__main__":
    main()
