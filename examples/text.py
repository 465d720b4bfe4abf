"""The text that the examples train on, and its batches. It needs neither JAX nor PyTorch."""

from pydoc_data.topics import topics

import numpy as np


def read_text() -> tuple[str, str]:
    """The language reference that ships with Python, as (training, held-out) text."""
    # Topics repeat each other, and a repeated paragraph could land on both sides.
    found = (" ".join(p.split()) for name in sorted(topics) for p in topics[name].split("\n\n"))
    train: list[str] = []
    held_out: list[str] = []
    for index, paragraph in enumerate(dict.fromkeys(found)):
        (held_out if index % 160 < 8 else train).append(paragraph)
    return "\n".join(train), "\n".join(held_out)


def sample_batches(
    tokens: np.ndarray, steps: int, batch: int, length: int, seed: int
) -> np.ndarray:
    """[steps, batch, length + 1] tokens, from random places in the text."""
    starts = np.random.default_rng([seed, 1]).integers(len(tokens) - length, size=(steps, batch, 1))
    return tokens[starts + np.arange(length + 1)]


def split_batches(tokens: np.ndarray, batch: int, length: int) -> np.ndarray:
    """As many whole batches as the text fills, predicting each token once."""
    count = (len(tokens) - 1) // (batch * length)
    starts = length * np.arange(count * batch).reshape(count, batch, 1)
    return tokens[starts + np.arange(length + 1)]
