"""Makes a module's parameter narrow in place, so that whoever has the parameter keeps it."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from fp8opt.torch._stored import Stored, widen


def is_free(parameter: torch.Tensor) -> bool:
    """False once autograd has a node for it, as under DistributedDataParallel."""
    return parameter._use_count() == 1


def replace(parameter: torch.Tensor, stored: Stored) -> None:
    """`torch.utils.swap_tensors` refuses a tensor that has weak references, as Dynamo's are."""
    gradient, parameter.grad = parameter.grad, None
    twin: Any = nn.Parameter(stored, parameter.requires_grad)
    parameter.__class__ = Stored
    vars(parameter).update(vars(twin))
    torch._C._swap_tensor_impl(parameter, twin)
    if gradient is not None:
        parameter.grad = widen(gradient).to(stored.device, stored.dtype)


def adapt(model: nn.Module) -> None:
    """Lets each module that holds a narrow parameter be moved and saved."""
    for module in model.modules():
        if any(isinstance(each, Stored) for each in module._parameters.values()):
            vars(module)["_apply"] = functools.partial(_apply, module)
            vars(module)["_save_to_state_dict"] = functools.partial(_save, module)


def _apply(module: nn.Module, move: Callable[[Any], Any], recurse: bool = True) -> nn.Module:
    narrow = {name: x for name, x in module._parameters.items() if isinstance(x, Stored)}
    module._parameters.update(dict.fromkeys(narrow))
    try:
        type(module)._apply(module, move, recurse)
    finally:
        module._parameters.update(narrow)
    for x in narrow.values():
        dtype = move(x.held.new_empty(0, dtype=x.dtype)).dtype
        held, scale = _move_bits(x.held, move), _move_bits(x.scale, move)
        if (dtype, held.device) != (x.dtype, x.device):
            replace(x, Stored(held, scale, x.form, dtype))
    return module


def _move_bits(x: torch.Tensor, move: Callable[[Any], Any]) -> torch.Tensor:
    """A module converts only floats."""
    integers = {1: torch.uint8, 2: torch.int16, 4: torch.int32}
    return move(x.view(integers[x.dtype.itemsize])).view(x.dtype)


def _save(module: nn.Module, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    """A `state_dict` is that of a plain model."""
    type(module)._save_to_state_dict(module, destination, prefix, keep_vars)
    for name, x in () if keep_vars else module._parameters.items():
        if isinstance(x, Stored):
            destination[prefix + name] = widen(x)
