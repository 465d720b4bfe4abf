"""The functions for Hugging Face checkpoints, which import transformers only when called."""

from typing import Any

import torch

from fp8opt._extras import require
from fp8opt._runtime import PathLike


def from_pretrained(
    source: PathLike,
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | str = "cpu",
    revision: str | None = None,
    **options: Any,
) -> Any:
    """Loads a folder or a model of the hub, with its weights frozen in FP8, and compiles it.

    An FP8 checkpoint keeps its codes and its scheme. A wide one is quantized as by `freeze`.
    `options` are those of `compile`.
    """
    require("transformers", "fp8opt.torch.from_pretrained")
    from fp8opt.torch import _loading

    return _loading.from_pretrained(source, dtype, device, revision, options)


def save_pretrained(
    model: torch.nn.Module, folder: PathLike, *, format: str | None = None, **options: Any
) -> None:
    """Writes a model of transformers as an FP8 checkpoint. The model does not change.

    `format` is "compressed-tensors", the default, or "fp8" for DeepSeek's layout. Frozen weights
    keep their codes. The others are quantized by `options`, or else by the model's own.
    """
    require("transformers", "fp8opt.torch.save_pretrained")
    from fp8opt.torch import _saving

    _saving.save_pretrained(model, folder, format, options)
