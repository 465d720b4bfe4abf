"""Names a graph's parameters as the whole model does, whatever part of it the graph is."""

import collections
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch._dynamo.symbolic_convert import InstructionTranslator

from fp8opt.torch import _call

WITHOUT_PRODUCTS = (nn.Embedding, nn.EmbeddingBag, nn.modules.conv._ConvNd, nn.RNNBase)
_CALLS = (nn.Module._call_impl.__code__, nn.Module._wrapped_call_impl.__code__)
# What DistributedDataParallel, PEFT and PyTorch's own wrappers add to a name.
_WRAPPERS = re.compile(
    r"^(module\.|base_model\.model\.)+"
    r"|(?<![^.])(_\w+_wrapped_module|base_layer|original_module|modules_to_save\.\w+)\."
)


class Names(NamedTuple):
    own: list[str]
    # The model's matrices that the graph lacks.
    others: list[str]
    is_trained: bool
    # For a name among those, the other ways to write it in a pattern.
    spellings: Mapping[str, Sequence[str]]


def list_parameters(model: nn.Module, *, with_ties: bool = False) -> dict[str, nn.Parameter]:
    """By names that do not depend on which modules are compiled."""
    named = model.named_parameters(remove_duplicate=not with_ties)
    return {name.replace("_orig_mod.", ""): parameter for name, parameter in named}


def list_matrices(model: nn.Module) -> dict[str, nn.Parameter]:
    """The parameters that products may read."""
    matrices = {
        id(parameter)
        for module in model.modules()
        if not isinstance(module, WITHOUT_PRODUCTS)
        for parameter in module.parameters(recurse=False)
        if parameter.dim() > 1 and parameter.is_floating_point()
    }
    return {name: p for name, p in list_parameters(model).items() if id(p) in matrices}


def strip_wrappers(name: str, separator: str = ".") -> str:
    return _WRAPPERS.sub("", name.replace(separator, ".")).replace(".", separator)


def find_running_modules() -> list[nn.Module]:
    """Outermost first."""
    modules = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code in _CALLS:
            modules.append(frame.f_locals["self"])
        frame = frame.f_back
    return modules[::-1]


def find_models() -> list[nn.Module]:
    """What may hold the parameters of the running graph, the best source of names first."""
    call = _call.get_current()
    return [*([call.model] if call else []), *find_running_modules()]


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
    others: dict[int, str] = {}
    known: dict[int, list[str]] = collections.defaultdict(list)
    stacks: dict[int, int] = {}
    is_trained = any(parameter.requires_grad for parameter in parameters)
    models = list(dict.fromkeys(models))
    for index, model in enumerate(models):
        named = list_parameters(model, with_ties=True)
        ours = wanted.intersection(map(id, named.values()))
        if not ours:
            continue
        # A wrapper that is called around the compiled model has names that users see too.
        wraps = index > 0 and models[0] in model.modules()
        if ours <= found.keys() and not wraps:
            continue
        is_trained |= any(parameter.requires_grad for parameter in named.values())
        for name, parameter in named.items():
            if id(parameter) in wanted:
                found.setdefault(id(parameter), name)
            elif parameter.dim() > 1:
                others.setdefault(id(parameter), name)
            if parameter.dim() > 1:
                known[id(parameter)].append(name)
            if parameter.dim() == 3:
                stacks[id(parameter)] = len(parameter)
    names = [found.get(id(p), fallback) for p, fallback in zip(parameters, fallbacks, strict=True)]
    names = list(_make_distinct(names))
    everyone = [*others.items(), *zip(map(id, parameters), names, strict=True)]
    spellings = {name: _spell(known[key]) for key, name in everyone if key in known}
    for key, name in others.items():
        spellings[name] += guess_sites(known[key], stacks.get(key, 0))
    return Names(names, list(others.values()), is_trained, spellings)


def _spell(names: Iterable[str]) -> list[str]:
    """With and without wrappers, with dots and with slashes, and as each module above."""
    forms = [form.split(".") for name in names for form in (name, strip_wrappers(name))]
    paths = (parts[:end] for parts in forms for end in range(len(parts), 0, -1))
    return list(dict.fromkeys(x.join(path) for path, x in itertools.product(paths, "/.")))


def guess_sites(names: Iterable[str], entries: int) -> list[str]:
    """The sites that a weight may have in a graph which is not at hand, beside its first."""
    suffixes = ["#2", "/attn", *(f"[{index}]" for index in range(entries))]
    forms = dict.fromkeys(form for name in names for form in (name, strip_wrappers(name)))
    return [form.replace(".", x) + suffix for form in forms for x in "/." for suffix in suffixes]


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
