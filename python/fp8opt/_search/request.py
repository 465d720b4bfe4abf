"""What a user asks of a search, checked."""

import dataclasses
import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fp8opt import _options
from fp8opt._compiler import resolve_options
from fp8opt._errors import Error, warn

_OF_SELECTION = (
    "include",
    "exclude",
    "keep-first",
    "keep-last",
    "keep-layers",
    "min-size",
    "weights",
)
_OF_DEVICE = "target", "gpu", "tuning"
# A loader may have no end.
_MOST_BATCHES = 64


@dataclasses.dataclass
class Request:
    budget: float
    # None for inference.
    gradient_budget: float | None
    batch_scale: float
    seed: int
    quiet: bool
    # From a candidate's options, whether the search may choose it.
    allows: Callable[[Mapping[str, str]], bool]
    # The options that choose layers, and those that say which device to price.
    selection: dict[str, str]
    device: dict[str, str]

    @property
    def is_training(self) -> bool:
        return self.gradient_budget is not None


def _check_positive(name: str, value: Any, meaning: str, limit: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < value < limit:  # type: ignore[operator]
        raise Error(f"{name} is {meaning}, but got {value!r}")
    return float(value)


def read_request(
    budget: float,
    *,
    training: bool = False,
    gradient_budget: float | None = None,
    batch_scale: float = 1,
    recipes: Sequence[str] | None = None,
    weight_only: bool | None = None,
    seed: int = 0,
    quiet: bool = False,
    **options: Any,
) -> Request:
    share = "a share between 0 and 1, such as 0.002 for 0.2%"
    budget = _check_positive("budget", budget, share, 1)
    if gradient_budget is not None:
        gradient_budget = _check_positive("gradient_budget", gradient_budget, share, 1)
        if not training:
            raise Error("gradient_budget needs training=True")
    elif training:
        # A step of descent loses the square of its gradient's relative error.
        gradient_budget = math.sqrt(budget)
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise Error(f"seed is a whole number from 0 on, but got {seed!r}")

    given = _options.normalize(options)
    for name in sorted(given.keys() - {*_OF_SELECTION, *_OF_DEVICE}):
        known = ", ".join(each.replace("-", "_") for each in (*_OF_SELECTION, *_OF_DEVICE))
        hint = "; recipes=[...] limits its choice" * (name == "recipe")
        raise Error(f"a search takes no option '{name}'{hint}. Of fp8-opt's, it takes {known}")
    given = resolve_options(given)
    names = [recipes] if isinstance(recipes, str) else recipes
    allowed = [resolve_options({"recipe": str(name)})["recipe"] for name in names or ()]

    def allows(candidate: Mapping[str, str]) -> bool:
        is_named = names is None or candidate["recipe"] in allowed
        return is_named and weight_only in (None, "weight-only" in candidate)

    return Request(
        budget,
        gradient_budget,
        _check_positive("batch_scale", batch_scale, "a number above 0"),
        int(seed),
        quiet,
        allows,
        {name: given[name] for name in _OF_SELECTION if name in given},
        {name: given[name] for name in _OF_DEVICE if name in given},
    )


def list_batches(batches: Iterable[Any]) -> list[Any]:
    if isinstance(batches, Mapping | str) or not isinstance(batches, Iterable):
        raise Error(f"batches is a list or a loader of them, but got one {type(batches).__name__}")
    listed = list(itertools.islice(batches, _MOST_BATCHES + 1))
    if len(listed) > _MOST_BATCHES:
        warn(f"a search reads only the first {_MOST_BATCHES} batches")
    distinct = list({id(batch): batch for batch in listed[:_MOST_BATCHES]}.values())
    if len(distinct) < 2:
        raise Error(
            "a search needs at least 2 different batches, since those that choose a plan cannot "
            f"verify it, but got {len(distinct)}; 8 or more are better"
        )
    return distinct


def check_precision(dtype: Any) -> None:
    """Of the loss."""
    if dtype.itemsize < 4:
        warn(f"the loss is {dtype}, too coarse to show a small rise; compute it in float32")


def list_arguments(loss: Callable[..., Any], batch: Any) -> tuple[Any, ...]:
    """What follows the model in a call of `loss`. A tuple is spread if `loss` wants that."""
    try:
        inspect.signature(loss).bind(None, batch)
    except TypeError:
        if isinstance(batch, tuple | list):
            return tuple(batch)
    except ValueError:
        pass
    return (batch,)
