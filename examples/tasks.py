"""What the examples train: a model, its text and its schedule."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer

from examples import gpt
from examples.text import read_text, sample_batches, split_batches

PRETRAINED = "distilbert/distilgpt2"


@dataclass(frozen=True)
class Task:
    name: str
    config: gpt.Config
    init: Callable[[int], gpt.Params]
    train_tokens: np.ndarray
    held_out_tokens: np.ndarray
    batch: int
    length: int
    steps: int
    learning_rate: float
    # The devices that share each batch, under shard_map.
    ranks: int = 1

    def train_batches(self, seed: int) -> np.ndarray:
        return sample_batches(self.train_tokens, self.steps, self.batch, self.length, seed)

    def held_out_batches(self) -> np.ndarray:
        return split_batches(self.held_out_tokens, self.batch, self.length)


def small_gpt() -> Task:
    """A byte-level GPT, trained from scratch."""
    config = gpt.Config(vocabulary=256, context=32, width=128, heads=4, layers=2)
    train, held_out = (np.array(list(text.encode()), np.int32) for text in read_text())
    init = partial(gpt.init, config)
    return Task(
        "small GPT",
        config,
        init,
        train,
        held_out,
        batch=16,
        length=32,
        steps=800,
        learning_rate=2e-3,
    )


def mixture() -> Task:
    """A smaller GPT, in which each token visits two of four experts."""
    task = small_gpt()
    config = replace(task.config, width=64, experts=4)
    changes: dict[str, Any] = {"config": config, "init": partial(gpt.init, config)}
    return replace(task, name="mixture of experts", steps=400, **changes)


def zipf() -> Task:
    """Tokens as unevenly frequent as words, so most rows of the embedding are idle for long."""
    config = gpt.Config(vocabulary=2048, context=16, width=64, heads=2, layers=1)
    rng = np.random.default_rng(0)
    shares = np.arange(1.0, config.vocabulary + 1) ** -1.5
    tokens = rng.choice(config.vocabulary, 200_000, p=shares / shares.sum()).astype(np.int32)
    # Every other token follows from the one before it, so there is something to learn.
    tokens[1::2] = rng.permutation(config.vocabulary)[tokens[::2]]
    return Task(
        "Zipf vocabulary",
        config,
        partial(gpt.init, config),
        tokens[:-20_000],
        tokens[-20_000:],
        batch=8,
        length=16,
        steps=2000,
        learning_rate=1e-3,
    )


def many_ranks() -> Task:
    """A smaller GPT still, with one sequence on each of 32 devices."""
    task = small_gpt()
    config = replace(task.config, width=64, layers=1)
    changes: dict[str, Any] = {"config": config, "init": partial(gpt.init, config)}
    return replace(task, name="32 ranks", batch=32, ranks=32, steps=300, **changes)


def distilgpt2() -> Task:
    """Pretrained distilgpt2, downloaded from Hugging Face on first use."""
    saved = json.loads(Path(hf_hub_download(PRETRAINED, "config.json")).read_text())
    config = gpt.Config(
        *(saved[k] for k in ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer"))
    )
    tokenizer = Tokenizer.from_file(hf_hub_download(PRETRAINED, "tokenizer.json")).compile()
    train, held_out = (np.array(tokenizer.encode(text).ids, np.int32) for text in read_text())
    return Task(
        "distilgpt2",
        config,
        lambda _seed: _pretrained_params(config.layers),
        train,
        held_out,
        batch=4,
        length=64,
        steps=100,
        learning_rate=1e-4,
    )


@cache
def _pretrained_params(layers: int) -> gpt.Params:
    file = safe_open(hf_hub_download(PRETRAINED, "model.safetensors"), "numpy")

    def read(name: str) -> np.ndarray:
        return file.get_tensor(f"transformer.{name}")

    def module(name: str, weight: str) -> gpt.Params:
        return {weight: read(f"{name}.weight"), "bias": read(f"{name}.bias")}

    params = {"wte": read("wte.weight"), "wpe": read("wpe.weight"), "ln_f": module("ln_f", "scale")}
    for layer in range(layers):
        h = f"h.{layer}"
        params[f"h_{layer}"] = {
            "ln_1": module(f"{h}.ln_1", "scale"),
            "attn": {name: module(f"{h}.attn.{name}", "kernel") for name in ("c_attn", "c_proj")},
            "ln_2": module(f"{h}.ln_2", "scale"),
            "mlp": {name: module(f"{h}.mlp.{name}", "kernel") for name in ("c_fc", "c_proj")},
        }
    return params
