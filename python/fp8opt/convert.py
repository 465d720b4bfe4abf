"""Converts a wide Hugging Face checkpoint to an FP8 one, tensor by tensor."""

import argparse
import signal
import sys
import warnings
from collections.abc import Sequence

from fp8opt._errors import Error
from fp8opt._extras import require


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m fp8opt.convert", description=__doc__)
    parser.add_argument("source", help="a folder, or the name of a model on the hub")
    parser.add_argument("folder", help="where to write; it must hold no checkpoint")
    parser.add_argument(
        "--format", choices=("compressed-tensors", "fp8"), help="fp8 is DeepSeek's layout"
    )
    parser.add_argument("--recipe", help="default: rowwise, or blockwise for the format fp8")
    parser.add_argument("--config", metavar="FILE", help="a recipe file")
    parser.add_argument(
        "--weight-only",
        action="store_true",
        default=None,
        help="inputs stay wide when it is served",
    )
    for name, meaning in (
        ("include", "the only layers to convert"),
        ("exclude", "layers to keep wide"),
    ):
        parser.add_argument(f"--{name}", action="append", metavar="GLOB", help=meaning)
    parser.add_argument("--revision", help="a branch, tag or commit on the hub")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parse(arguments))
    source, folder, *rest = (options.pop(x) for x in ("source", "folder", "format", "revision"))
    try:
        require("transformers", "fp8opt.convert")
        from fp8opt.torch import _saving

        count, size = _saving.convert(source, folder, rest[0], rest[1], options)
    except Error as error:
        sys.exit(f"fp8opt.convert: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    print(f"Wrote '{folder}': {count} weights in FP8, {size / 1e6:,.0f} MB in all")


if __name__ == "__main__":
    # So that the draft is removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    warnings.formatwarning = lambda message, *_: f"{message}\n"
    main()
