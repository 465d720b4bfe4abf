"""Runs unmodified PyTorch models in FP8, with `fp8opt.torch.compile(model)`."""

from fp8opt._extras import require

require("torch", "fp8opt.torch")

# ruff: noqa: E402
from fp8opt.torch._adamw import AdamW
from fp8opt.torch._compile import compile
from fp8opt.torch._export import export
from fp8opt.torch._freeze import freeze
from fp8opt.torch._pretrained import from_pretrained, save_pretrained
from fp8opt.torch._search import search
from fp8opt.torch._state import State, report, save_report

__all__ = [
    "AdamW",
    "State",
    "compile",
    "export",
    "freeze",
    "from_pretrained",
    "report",
    "save_pretrained",
    "save_report",
    "search",
]
