"""Names a graph's parameters as the whole model does, whatever part of it the graph is."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch._dynamo.symbolic_convert import InstructionTranslator

_CALLS = (nn.Module._call_impl.__code__, nn.Module._wrapped_call_impl.__code__)


class Names(NamedTuple):
    own: list[str]
    # The model's matrices that the graph lacks.
    others: list[str]
    is_trained: bool


def list_parameters(model: nn.Module, *, with_ties: bool = False) -> dict[str, nn.Parameter]:
    """By names that do not depend on which modules are compiled."""
    named = model.named_parameters(remove_duplicate=not with_ties)
    return {name.replace("_orig_mod.", ""): parameter for name, parameter in named}


def find_running_modules() -> list[nn.Module]:
    """Outermost first."""
    modules = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code in _CALLS:
            modules.append(frame.f_locals["self"])
        frame = frame.f_back
    return modules[::-1]


def follow_source(placeholder: torch.fx.Node) -> list[Any]:
    """The objects that Dynamo went through to an input, and last the input. Empty if unknown."""
    sources: list[Any] = [getattr(placeholder, "_dynamo_source", None)]
    while sources[-1]:
        sources.append(getattr(sources[-1], "base", None))
    frame = InstructionTranslator.current_tx().output.root_tx
    scope = {"G": frame.f_globals, "L": frame.f_locals}
    known: Any = {}
    return [source.get_value(scope, {}, known) for source in sources[-2::-1]]


def find_names(
    parameters: Sequence[torch.Tensor], models: Iterable[nn.Module], fallbacks: Sequence[str]
) -> Names:
    """Each parameter is named by the first of `models` that has it."""
    wanted = {id(parameter) for parameter in parameters}
    found: dict[int, str] = {}
    others: list[str] = []
    is_trained = any(parameter.requires_grad for parameter in parameters)
    for model in dict.fromkeys(models):
        named = list_parameters(model)
        if not any(id(p) in wanted and id(p) not in found for p in named.values()):
            continue
        is_trained |= any(parameter.requires_grad for parameter in named.values())
        others += [name for name, p in named.items() if p.dim() > 1 and id(p) not in wanted]
        found = {id(parameter): name for name, parameter in named.items()} | found
    names = [found.get(id(p), fallback) for p, fallback in zip(parameters, fallbacks, strict=True)]
    return Names(list(_make_distinct(names)), others, is_trained)


def _make_distinct(names: Iterable[str]) -> Iterator[str]:
    """A function may call two models that have the same names."""
    seen: set[str] = set()
    for name in names:
        unique, count = name, 1
        while unique in seen:
            count += 1
            unique = f"model{count}.{name}"
        seen.add(unique)
        yield unique
