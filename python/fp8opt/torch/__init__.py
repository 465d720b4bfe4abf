"""Runs unmodified PyTorch models in FP8, with `torch.compile(model, backend="fp8")`."""

from fp8opt._extras import require

require("torch", "fp8opt.torch")

# ruff: noqa: E402
from fp8opt.torch._export import export
from fp8opt.torch._state import State, report, save_report

__all__ = ["State", "export", "report", "save_report"]
