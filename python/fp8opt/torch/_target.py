"""Tells the compiler about the device that a graph runs on."""

from collections.abc import Mapping

import torch

from fp8opt import _gpu
from fp8opt._errors import Error

_OF_KERNELS = "report", "dump-kernels", "cpu-isa", "fuse", "gemm", "tuning"


def find_gpu(device: torch.device) -> str | None:
    if device.type != "cuda" or torch.version.hip:
        return None
    return "sm_{}{}".format(*torch.cuda.get_device_capability(device))


def _list_lacking() -> list[str]:
    """cuDNN's backward pass adds in any order."""
    has = {
        "block": tuple(map(int, (torch.version.cuda or "0").split("."))) >= (12, 9),
        "attention": torch.backends.cudnn.is_available()
        and torch.backends.cuda.cudnn_sdp_enabled()
        and not torch.are_deterministic_algorithms_enabled(),
    }
    return [name for name, is_there in has.items() if not is_there]


def add_options(options: Mapping[str, str], device: torch.device) -> dict[str, str]:
    if (wanted := options.get("target", "auto")) != "auto":
        check(wanted, device)
    gpu = find_gpu(device)
    if options.get("gpu", gpu) != gpu:
        raise Error(f"gpu='{options['gpu']}' is not the card of {device}; leave it out")
    if not gpu:
        return {"default-target": "cpu" if device.type == "cpu" else "portable", **options}
    added = {"library": "torch"}
    if lacking := _list_lacking():
        added["library-lacks"] = ",".join(lacking)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        added["overlap"] = "on" if torch.distributed.get_world_size() > 1 else "off"
    # Fake tensors can name a card that is not here.
    ordinal = (device.index or 0) if torch.cuda.is_available() else None
    return _gpu.add_options(added | dict(options), gpu, ordinal)


def without_kernels(options: Mapping[str, str]) -> dict[str, str]:
    """Options that choose the same layers, and that write and compile nothing."""
    kept = {name: value for name, value in options.items() if name not in _OF_KERNELS}
    if "gpu" in options and options.get("target", "auto") == "auto":
        kept.setdefault("keep-slow", "on")
    return {**kept, "target": "portable"}


def check(target: str, device: torch.device) -> None:
    native = find_gpu(device) or ("cpu" if device.type == "cpu" else None)
    if target not in ("portable", native):
        choices = f"'{native}' or 'portable'" if native else "'portable', as fp8-opt has no kernels"
        raise Error(f"target='{target}' cannot run on {device}; use {choices}")
