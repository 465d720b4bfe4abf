"""Llama 4 stacks its experts, but compressed-tensors holds three linear layers for each."""

import re
from typing import Any

import torch

from fp8opt._errors import Error
from fp8opt.torch._joining import KeepCodes
from fp8opt.torch._stored import Stored

_STACK = re.compile(r"(.*\.experts)\.(gate_up|down)_proj")
_PART = re.compile(r"(.*\.experts)\.\d+\.(gate|up|down)_proj\.weight")
_KINDS = {"gate_up": ("gate", "up"), "down": ("down",)}


def is_needed(model: Any) -> bool:
    return any(type(module).__name__ == "Llama4TextExperts" for module in model.modules())


def is_stack(name: str) -> bool:
    return bool(_STACK.fullmatch(name))


def get_stack(name: str) -> str:
    """Any name that is not of an expert's layer stays as it is."""
    found = _PART.fullmatch(name)
    return f"{found[1]}.{'down' if found[2] == 'down' else 'gate_up'}_proj" if found else name


def list_parts(name: str, count: int) -> list[list[str]]:
    """For each kind of layer in a stack, the name of each expert's."""
    found = _STACK.fullmatch(name)
    assert found
    return [[f"{found[1]}.{i}.{x}_proj.weight" for i in range(count)] for x in _KINDS[found[2]]]


def transpose(x: torch.Tensor) -> Any:
    if not isinstance(x, Stored):
        return x.mT.contiguous()
    return Stored(transpose(x.held), transpose(x.scale), x.form.transpose(), x.dtype)


def split(name: str, stack: torch.Tensor) -> dict[str, torch.Tensor]:
    """`stack` is [experts, outputs, inputs]."""
    kinds = list_parts(name, len(stack))
    pairs = zip(kinds, stack.chunk(len(kinds), 1), strict=True)
    return {key: x for keys, chunk in pairs for key, x in zip(keys, chunk, strict=True)}


def join(tensors: dict[str, torch.Tensor], count: int, source: Any) -> None:
    """In place, so that one stack at a time is in memory twice."""
    for name in {get_stack(key) for key in tensors if _PART.fullmatch(key)}:
        kinds = list_parts(name, count)
        if missing := [key for keys in kinds for key in keys if key not in tensors]:
            raise Error(f"'{source}' lacks '{missing[0]}', which the model has")
        with KeepCodes():
            joined = torch.cat([torch.stack([tensors.pop(k) for k in keys]) for keys in kinds], 1)
        tensors[name] = transpose(joined)
