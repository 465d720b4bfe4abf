"""Takes the place of flax.nnx.jit, for steps that update their modules in place."""

from fp8opt._extras import require

require("flax", "fp8opt.nnx")

# ruff: noqa: E402
from fp8opt._nnx import jit

__all__ = ["jit"]
