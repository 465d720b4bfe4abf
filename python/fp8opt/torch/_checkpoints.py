"""Saves scaling state with the checkpoints of Trainer and accelerate, and resumes it.

Neither tells a model that it is being saved, and a model's `state_dict` must stay plain. So the
methods that save and load are wrapped, and do nothing more for a model that has no state.
"""

import functools
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from fp8opt.torch._peers import get_rank
from fp8opt.torch._state import State


@functools.cache
def install() -> None:
    if not importlib.util.find_spec("accelerate"):
        return
    from accelerate import Accelerator

    for name in "save_state", "load_state":
        setattr(Accelerator, name, _with_hooks(getattr(Accelerator, name)))
    if importlib.util.find_spec("transformers"):
        from transformers import Trainer

        for name, action in ("_save_rng_state", _save), ("_load_optimizer_and_scheduler", _load):
            setattr(Trainer, name, _followed_by(getattr(Trainer, name), action))


def _with_hooks(method: Any) -> Any:
    @functools.wraps(method)
    def wrapped(self: Any, *args: Any, **kwargs: Any) -> Any:
        # Other hooks may take models off the list that a hook gets.
        models = list(self._models)
        with (
            self.register_save_state_pre_hook(lambda _, __, folder: _save(models, folder)),
            self.register_load_state_pre_hook(lambda _, folder: _load(models, folder)),
        ):
            return method(self, *args, **kwargs)

    return wrapped


def _followed_by(method: Any, action: Any) -> Any:
    @functools.wraps(method)
    def wrapped(self: Any, folder: Any) -> None:
        method(self, folder)
        if folder is not None:
            action([self.model], folder)

    return wrapped


def _get_path(folder: str | os.PathLike[str], index: int, rank: int) -> Path:
    model = f"_{index}" if index else ""
    return Path(folder, f"fp8_state{model}{f'.rank{rank}' if rank else ''}.safetensors")


def _save(models: Sequence[nn.Module], folder: str) -> None:
    """Each rank writes its own, since scales that are not reduced differ."""
    for index, state in enumerate(map(State, models)):
        if state.scales():
            os.makedirs(folder, exist_ok=True)
            state.save(_get_path(folder, index, get_rank()))


def _load(models: Sequence[nn.Module], folder: str) -> None:
    """A rank that the saved run did not have takes the first one's."""
    for index, model in enumerate(models):
        paths = [_get_path(folder, index, rank) for rank in (get_rank(), 0)]
        if path := next(filter(Path.exists, paths), None):
            State(model).load(path, strict=False)
        else:
            State(model).reset()
