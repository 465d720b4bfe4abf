"""Relates a transformers model's parameters to the tensors of its checkpoint."""

import copy
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

from fp8opt._checkpoint.reader import Checkpoint
from fp8opt._errors import Error
from fp8opt.torch import _freeze

Each = TypeVar("Each")


def build_skeleton(checkpoint: Checkpoint) -> Any:
    """The wide model, with no memory."""
    try:
        config = transformers.AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise Error(f"transformers cannot read '{checkpoint.folder}': {error}") from None
    vars(config).pop("quantization_config", None)
    name = next(iter(config.architectures or ()), None)
    kind = getattr(transformers, name, None) if name else None
    if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
        path = checkpoint.folder / "config.json"
        raise Error(f"'architectures' in '{path}' must name a model of transformers, not {name!r}")
    with torch.device("meta"):
        return kind(copy.deepcopy(config))


def has_transposed_layers(model: Any) -> bool:
    """Only a stack's scales show by their shape which way it lies."""
    layers = _freeze.list_layers(model).items()
    return any(_freeze.is_transposed(x) and model.get_parameter(k).dim() == 2 for k, x in layers)


def get_default_recipe(model: Any) -> str:
    """Only square blocks can be written for layers that hold [inputs, outputs]."""
    return "blockwise" if has_transposed_layers(model) else "rowwise"


def split_all(model: Any, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """As a checkpoint has parameters: experts one by one, and under their original names."""
    return dict(revert_weight_conversion(model, tensors))


def split(model: Any, name: str, tensor: torch.Tensor) -> dict[str, torch.Tensor]:
    return split_all(model, {name: tensor})


def split_blank(model: Any, name: str) -> dict[str, torch.Tensor]:
    """The parts of a parameter, with no memory."""
    return split(model, name, torch.empty(model.get_parameter(name).shape, device="meta"))


def trace_names(model: Any, names: Collection[str]) -> dict[str, list[str]]:
    """For each layer's weight, those of `names` that it is made of, if there are any."""
    prefix, traced = f"{model.base_model_prefix}.", {}
    for name in _freeze.list_layers(model):
        for parts in [name], list(split_blank(model, name)):
            forms = [(part, part.removeprefix(prefix), prefix + part) for part in parts]
            if found := [form for each in forms for form in each if form in names]:
                traced[name] = list(dict.fromkeys(found))
    return traced


def spread(values: Mapping[str, Each], traced: Mapping[str, list[str]]) -> dict[str, Each]:
    """From the names of parameters to those of the checkpoint."""
    return {part: value for name, value in values.items() for part in traced.get(name, ())}
