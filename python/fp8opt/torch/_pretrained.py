"""The functions for Hugging Face checkpoints, which import transformers only when called."""

from typing import Any

import torch

from fp8opt._errors import Error
from fp8opt._extras import require
from fp8opt._runtime import PathLike

# What users of transformers are apt to type.
_RENAMED = {"torch_dtype": "dtype", "device_map": "device"}


def _read_dtype(given: torch.dtype | str | None) -> torch.dtype | None:
    if given in (None, "auto"):
        return None
    dtype = getattr(torch, given, None) if isinstance(given, str) else given
    if dtype not in (torch.float32, torch.bfloat16, torch.float16):
        raise Error(f"dtype is 'auto', 'float32', 'bfloat16' or 'float16', not {given!r}")
    return dtype


def from_pretrained(
    source: PathLike,
    *,
    dtype: torch.dtype | str | None = None,
    device: torch.device | str = "cpu",
    revision: str | None = None,
    attn_implementation: str | None = None,
    **options: Any,
) -> Any:
    """Loads a folder or a model of the hub, with its weights frozen in FP8, and compiles it.

    An FP8 checkpoint keeps its codes and its scheme. A wide one is quantized as by `freeze`.
    `options` are those of `compile`.
    """
    require("transformers", "fp8opt.torch.from_pretrained")
    from fp8opt.torch import _loading

    if theirs := next(filter(options.__contains__, _RENAMED), None):
        raise Error(f"from_pretrained takes '{_RENAMED[theirs]}', not '{theirs}'")
    dtype = _read_dtype(dtype)
    return _loading.from_pretrained(source, dtype, device, revision, attn_implementation, options)


def save_pretrained(
    model: torch.nn.Module,
    folder: PathLike,
    *,
    format: str | None = None,
    fp8opt_only: bool = False,
    **options: Any,
) -> None:
    """Writes a model of transformers as an FP8 checkpoint. The model does not change.

    `format` is "compressed-tensors", the default, or "fp8" for DeepSeek's layout. Frozen weights
    keep their codes. The others are quantized by `options`, or else by the model's own.
    With `fp8opt_only`, experts are FP8 also where transformers would misread them.
    """
    require("transformers", "fp8opt.torch.save_pretrained")
    from fp8opt.torch import _saving

    _saving.save_pretrained(model, folder, format, options, fp8opt_only=fp8opt_only)
