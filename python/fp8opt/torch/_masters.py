"""`msamp-level`: which parameters are weights, and how those and their gradients are held."""

import functools
import weakref
from typing import Any

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from fp8opt._errors import Error, warn
from fp8opt.torch import _call, _coverage, _forms, _holders, _names, _owners, _peers
from fp8opt.torch._cells import RECORDS, get_record
from fp8opt.torch._stored import Stored

# The models that have a level and have not been prepared, each with its compilation.
WAITING: weakref.WeakKeyDictionary[nn.Module, Any] = weakref.WeakKeyDictionary()


def _find_weights(model: nn.Module, compilation: Any) -> list[nn.Parameter]:
    """By what options say, since DistributedDataParallel takes them before any graph exists."""
    matrices = _names.list_matrices(model).items()
    named = {name: p for name, p in matrices if p.dim() == 2 and p.requires_grad}
    options = {**compilation.options, "keep-layers": "none", "keep-gemms": "none"}
    call = _call.Call(model, compilation, is_training=True)
    with _call.enter(call):
        gemms = _coverage.ask_options(call, list(named), options) if named else []
    return [p for p, gemm in zip(named.values(), gemms, strict=True) if gemm["converted"]]


def _is_whole(parameter: torch.Tensor) -> bool:
    """The optimizer narrows shards. FSDP2 may show a gathered copy in a shard's place."""
    is_sharded = parameter in RECORDS and get_record(parameter).mesh
    return type(parameter) is nn.Parameter and not parameter.is_meta and not is_sharded


def narrow_weights(model: nn.Module, compilation: Any) -> list[nn.Parameter]:
    weights = _find_weights(model, compilation)
    wide = list(filter(_is_whole, weights))
    if not all(map(_holders.is_free, wide)):
        raise Error(
            "msamp-level replaces the storage of each weight, but DistributedDataParallel or a "
            "graph of autograd already holds them; compile the model first, with its adapters"
        )
    for parameter in wide:
        _holders.replace(parameter, Stored.hold(parameter, _forms.MASTER))
    _holders.adapt(model)
    return weights


def prepare(model: nn.Module) -> None:
    """Comes before the first step of the model or its optimizer, once it has been sharded."""
    if not (compilation := WAITING.get(model)):
        return
    records = [record for _, record in _owners.list_records(model).values()]
    for parameter in narrow_weights(model, compilation):
        get_record(parameter).is_weight = True
        if isinstance(parameter, Stored):
            parameter.register_post_accumulate_grad_hook(_narrow_gradient)
    for record in records:
        record.level = compilation.options["msamp-level"]
    del WAITING[model]
    _watch_optimizers()
    stage = compilation.options.get("zero-stage", "0")
    if stage != "0" and _peers.is_distributed() and not any(each.mesh for each in records):
        warn(
            f"zero-stage={stage} asks for a partitioned optimizer, but each rank holds all of it; "
            "call torch.distributed.fsdp.fully_shard on the compiled model"
        )


def _narrow_gradient(parameter: torch.Tensor) -> None:
    """Autograd adds later micro-batches to it, and each sum is rounded."""
    uses = get_record(parameter).get_uses(is_training=True)
    is_converted = uses and not any(use.reason for use in uses)
    gradient = parameter.grad
    if is_converted and type(gradient) is torch.Tensor and not gradient.requires_grad:
        parameter.grad = Stored.hold(gradient, _forms.CODES)


@functools.cache
def _watch_optimizers() -> None:
    register_optimizer_step_pre_hook(_refuse_others)


def _refuse_others(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """They would round each weight to nearest, and so lose every small update."""
    if getattr(optimizer, "keeps_narrow", False):
        return
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            record = RECORDS.get(parameter)
            if record and record.is_weight and parameter.grad is not None:
                raise Error(
                    f"msamp-level={record.level} holds weights as f16, which "
                    f"{type(optimizer).__name__} cannot train; use fp8opt.torch.AdamW. A Trainer "
                    "takes optimizer_cls_and_kwargs=(fp8opt.torch.AdamW, {'lr': ...})"
                )
