"""Rewrites StableHLO's custom syntax or portable bytecode as generic text, for fp8-opt."""

import importlib.util
import sys
from pathlib import Path

from fp8opt._extras import MissingExtraError, require

_BYTECODE = b"ML\xefR"


def to_generic(content: bytes) -> str:
    from jax.extend.mlir import deserialize_portable_artifact, ir
    from jax.interpreters.mlir import make_ir_context

    with make_ir_context() as context:
        context.allow_unregistered_dialects = True  # for #fp8.recipe
        if content.startswith(_BYTECODE):
            module = deserialize_portable_artifact(content)
        else:
            module = ir.Module.parse(content)
        return str(module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True))


def _read_with_iree(content: bytes) -> str:
    """IREE also has the dialects that exporters keep globals in."""
    from iree.compiler import ir

    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        try:
            module = ir.Module.parse(content)
        except ir.MLIRError as error:
            raise ValueError(str(error)) from None
        return str(module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True))


def _read(content: bytes) -> str:
    from jax.extend.mlir import ir

    try:
        return to_generic(content)
    except ir.MLIRError as error:
        if "not found for custom op" not in str(error):
            raise
        if importlib.util.find_spec("iree") and importlib.util.find_spec("iree.compiler"):
            return _read_with_iree(content)
        raise ValueError(
            f"{str(error).partition(' note:')[0]}Convert it with `iree-opt --mlir-print-op-generic "
            "--mlir-print-debuginfo`, or install iree-base-compiler, which fp8-opt then uses"
        ) from None


def main(source: str, destination: str, name: str) -> None:
    try:
        require("jax", "this form of StableHLO")
    except MissingExtraError as error:
        sys.exit(f"{error}, or set FP8_PYTHON to a Python that has it")
    from jax.extend.mlir import ir

    content = Path(source).read_bytes()
    try:
        text = _read(content)
    except (ir.MLIRError, RuntimeError, ValueError) as error:
        damaged = "; the bytecode may be truncated or damaged" * content.startswith(_BYTECODE)
        sys.exit(str(error).replace('"-":', f"{name}:") + damaged)
    # Places in the text belong to the user's file.
    escaped = "".join(f"\\{byte:02X}" for byte in name.encode(errors="surrogateescape"))
    Path(destination).write_text(text.replace('loc("-":', f'loc("{escaped}":'), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
