"""Keeps a weight's record with it while sharding puts other parameters in its place."""

import sys
import weakref
from typing import Any

import torch
from torch import nn

from fp8opt.torch._cells import LOCK, RECORDS, Record, get_record
from fp8opt.torch._names import list_parameters

# For each module, the records that its parameters last had, by name.
_HELD: weakref.WeakKeyDictionary[nn.Module, dict[str, Record]] = weakref.WeakKeyDictionary()


def is_dtensor(value: Any) -> bool:
    # It is slow to import, and there is none until someone has.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, module.DTensor)


def list_fsdp_parameters(module: nn.Module) -> list[Any]:
    """FSDP2's own objects for the parameters that `fully_shard(module)` manages."""
    if not hasattr(module, "_get_fsdp_state"):
        return []
    state: Any = module._get_fsdp_state()
    groups = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
    return [each for group in groups if group for each in group.fsdp_params]


def link(model: nn.Module) -> None:
    """Gives a sharded parameter, and each form that FSDP2 gathers of it, one record."""
    with LOCK:
        for module in model.modules():
            for each in list_fsdp_parameters(module):
                owner = each._module_info
                record = _adopt(owner.module, owner.param_name, each.sharded_param)
                record.managed = weakref.ref(each)
                if hasattr(each, "_unsharded_param"):
                    RECORDS[each._unsharded_param] = record
            for name, parameter in module.named_parameters(recurse=False):
                if parameter not in RECORDS or not get_record(parameter).mesh:
                    _adopt(module, name, parameter)


def link_if_sharded(model: nn.Module) -> None:
    """Sharding swaps parameters, which PyTorch refuses once they have records."""
    if any(map(list_fsdp_parameters, model.modules())):
        link(model)


def _adopt(module: nn.Module, name: str, parameter: Any) -> Record:
    held = _HELD.setdefault(module, {})
    if is_dtensor(parameter):
        RECORDS.setdefault(parameter, held.get(name, Record())).mesh = parameter.device_mesh
    held[name] = get_record(parameter)
    return held[name]


def list_records(
    model: nn.Module, *, with_ties: bool = False
) -> dict[str, tuple[torch.Tensor, Record]]:
    """By paths, as sites spell them."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"expected the model, a torch.nn.Module, but got {type(model).__name__}")
    link(model)
    named = list_parameters(model, with_ties=with_ties)
    return {name.replace(".", "/"): (p, get_record(p)) for name, p in named.items()}
