"""Converts a wide Hugging Face checkpoint to an FP8 one, tensor by tensor."""

import argparse
import contextlib
import signal
import sys
import warnings
from collections.abc import Sequence

from fp8opt._errors import Error
from fp8opt._extras import require


def _read_share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (share := float(text[:-1]) / 100 if text.endswith("%") else float(text)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"a share is between 0 and 1, or 0% and 100%, not '{text}'")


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
    parser.add_argument(
        "--fp8opt-only",
        action="store_true",
        help="write experts in FP8 also where transformers would misread them",
    )
    parser.add_argument("--revision", help="a branch, tag or commit on the hub")
    parser.add_argument(
        "--budget",
        type=_read_share,
        metavar="SHARE",
        help="keep enough layers wide that the loss rises by at most this, such as 0.002 or 0.2%%",
    )
    parser.add_argument(
        "--text",
        metavar="FILE",
        help="UTF-8 text on which --budget measures; by default the model writes its own",
    )
    parsed = parser.parse_args(arguments)
    if parsed.budget and parsed.config:
        parser.error("--budget chooses the layers' recipes, so it takes no --config")
    if parsed.text is not None and not parsed.budget:
        parser.error("--text needs --budget")
    return parsed


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parse(arguments))
    source, folder, *rest = (options.pop(x) for x in ("source", "folder", "format", "revision"))
    share, text = options.pop("budget"), options.pop("text")
    fp8opt_only = options.pop("fp8opt_only")
    try:
        require("transformers", "fp8opt.convert")
        from fp8opt.torch import _budget, _saving

        budget = _budget.Budget(share, text) if share else None
        count, size = _saving.convert(
            source, folder, rest[0], rest[1], options, budget, fp8opt_only=fp8opt_only
        )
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
