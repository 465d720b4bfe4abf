"""Checks this machine's GPU: is each path right, and how fast is it beside BF16.

For each recipe it runs a train step with the vendor's products and with fp8-opt's own, in each of
JAX and PyTorch that is installed. The winners go into a tuning file, which later compiles on such a
card use by themselves.
"""

import argparse
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fp8opt import _gpu, _race, _tuning
from fp8opt._device import Card, DriverError
from fp8opt._errors import Error

__all__: list[str] = []

_GRANULARITIES = {
    "delayed": "tensor",
    "current": "tensor",
    "rowwise": "row",
    "blockwise": "block",
    "mxfp8": "mx",
}
_FRAMEWORKS = {"xla": "JAX", "torch": "PyTorch"}
_PRODUCTS = {"host": "the library's products where it has them", "kernel": "fp8-opt's products"}


def _find_libraries() -> list[str]:
    """Those whose framework is installed with support for CUDA."""
    plugins = "jax_cuda12_plugin", "jax_cuda13_plugin"
    found = {
        "xla": importlib.util.find_spec("jax") and any(map(importlib.util.find_spec, plugins)),
        "torch": importlib.util.find_spec("torch"),
    }
    if not any(found.values()):
        raise Error("neither JAX with its CUDA plugin nor PyTorch is installed; install one")
    return [library for library, spec in found.items() if spec]


def _choose(outcomes: Sequence[_race.Outcome]) -> dict[str, str]:
    """Ours must be right, and win under every recipe that has that kind of scale."""
    winners: dict[str, str] = {}
    for host, ours in zip(outcomes[::2], outcomes[1::2], strict=True):
        wins = not ours.fault and (host.fault or ours.seconds < _tuning.MARGIN * host.seconds)
        granularity = _GRANULARITIES[host.options["recipe"]]
        winners[granularity] = "kernel" if wins and winners.get(granularity) != "host" else "host"
    return winners


def _find_speedups(outcomes: Sequence[_race.Outcome]) -> dict[str, float]:
    """For a search, which has no delayed scaling: the best of each kind of scale over BF16."""
    speedups: dict[str, float] = {}
    for outcome in outcomes:
        if not outcome.fault and outcome.options["recipe"] != "delayed":
            granularity = _GRANULARITIES[outcome.options["recipe"]]
            speedup = outcome.wide_seconds / outcome.seconds
            speedups[granularity] = max(speedup, speedups.get(granularity, 0))
    return speedups


def _check(recipes: Sequence[str], sizes: Sequence[int], output: Path | None) -> bool:
    card = Card()
    path = output or _gpu.find_tuning_path(card)
    if not path:
        raise Error("there is no cache to keep the tuning file in; name a file with -o")
    libraries, tuning = _find_libraries(), _tuning.open_file(path, card)
    contenders: list[Any] = [
        {"recipe": recipe, "gemm": gemm, "min_size": 0} for recipe in recipes for gemm in _PRODUCTS
    ]
    print(f"{card.name}, {card.target}, CUDA {card.cuda_version}")
    print("An RMSNorm and SwiGLU MLP, forward and backward: {} tokens, {} x {}".format(*sizes))
    print(
        f"Compiling {len(contenders) * len(libraries)} steps takes some minutes.\n\n{_race.HEADER}",
        flush=True,
    )
    is_right = True
    for library in libraries:
        [outcomes] = _race.race([(library, contenders)], sizes)
        for outcome in outcomes:
            label = (
                _FRAMEWORKS[library],
                outcome.options["recipe"],
                _PRODUCTS[outcome.options["gemm"]],
            )
            print(_race.format_row(", ".join(label), outcome), flush=True)
            is_right &= not outcome.fault
        tuning.setdefault("products", {}).setdefault(library, {}).update(_choose(outcomes))
        tuning.setdefault("speedups", {}).setdefault(library, {}).update(_find_speedups(outcomes))
        _tuning.save(path, tuning)
    use = f"compile with tuning={path}" if output else "later compiles on such a card use it"
    print(f"\n{'Every path is right' if is_right else 'Some paths FAILED'}. Wrote {path}; {use}.")
    return is_right


def _read_size(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"a size is a whole number above 0, but got '{text}'")
    return int(text)


def _main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m fp8opt.check", description=__doc__)
    parser.add_argument(
        "--recipe", choices=_GRANULARITIES, action="append", help="only this one; may be repeated"
    )
    parser.add_argument(
        "--sizes",
        type=_read_size,
        nargs=3,
        default=_race.SIZES,
        metavar=("TOKENS", "WIDTH", "HIDDEN"),
        help="of the step; by default Llama-3-8B's",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the tuning file; by default in the cache"
    )
    arguments = parser.parse_args(argv)
    try:
        recipes = list(dict.fromkeys(arguments.recipe or _GRANULARITIES))
        sys.exit(0 if _check(recipes, arguments.sizes, arguments.output) else 1)
    except (Error, DriverError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    _main()
