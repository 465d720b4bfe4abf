"""Tells the compiler about the GPU that a step will run on."""

import importlib.util
import os
import re
from collections.abc import Mapping
from pathlib import Path

from fp8opt import _cache
from fp8opt._device import Card
from fp8opt._errors import warn


def find_tuning_path(card: Card) -> Path | None:
    """Where `python -m fp8opt.check` leaves what it has measured on such a card."""
    folder = _cache.find_folder()
    return folder and folder / f"tuning-{re.sub(r'[^A-Za-z0-9]+', '-', card.name)}.json"


def add_options(options: Mapping[str, str], target: str, ordinal: int | None) -> dict[str, str]:
    """`ordinal` is None for a card that is not in this machine, which is trusted."""
    is_elsewhere = options.get("target", "auto") not in ("auto", "portable", target)
    if is_elsewhere or options.get("gpu", target) != target:
        # The step is compiled for another machine than this one.
        return dict(options)
    added = {"gpu": target}
    if ordinal is not None:
        added["check-device"] = str(ordinal)
        if (path := find_tuning_path(Card(ordinal))) and path.is_file():
            added["default-tuning"] = str(path)
    has_triton = "FP8_PYTHON" in os.environ or importlib.util.find_spec("triton")
    if not has_triton and options.get("target", "auto") == "auto":
        warn("without Triton, casts are not fused, and FP8 gains less; install fp8opt[gpu]")
        added["default-target"] = "portable"
    return added | dict(options)
