"""Runs unmodified JAX models in FP8."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fp8opt._autocast import autocast
    from fp8opt._errors import Error
    from fp8opt._freeze import freeze
    from fp8opt._jit import jit
    from fp8opt._load import load
    from fp8opt._quantized import Quantized, load_weights
    from fp8opt._search.with_jax import search
    from fp8opt._state import State

__all__ = [
    "Error",
    "Quantized",
    "State",
    "autocast",
    "freeze",
    "jit",
    "load",
    "load_weights",
    "search",
]
_MODULES = {"Error": "_errors", "load_weights": "_quantized", "search": "_search.with_jax"}


def __getattr__(name: str) -> Any:
    # Lazy, because the compiler runs modules of this package that must not wait for JAX.
    if name in ("nnx", "torch"):
        raise AttributeError(f"module 'fp8opt' has no '{name}' until `import fp8opt.{name}`")
    if name not in __all__:
        raise AttributeError(f"module 'fp8opt' has no attribute '{name}'")
    if name != "Error":
        importlib.import_module("fp8opt._extras").require("jax", f"fp8opt.{name}")
    module = _MODULES.get(name, f"_{name.lower()}")
    globals()[name] = getattr(importlib.import_module(f"fp8opt.{module}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
