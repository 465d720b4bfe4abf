"""Asks the compiler for a model's layers, the candidates, and the time of each under each."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fp8opt import _options
from fp8opt._compiler import run_passes
from fp8opt._errors import Error
from fp8opt._search.request import Request

# In a list of each layer's candidate. Tables have it as their last column.
WIDE = -1


class Candidate(NamedTuple):
    options: dict[str, str]
    # Its place among the survey's roundings.
    rounding: int
    # The roles of the products that it has in FP8.
    converted: Sequence[str]

    def __str__(self) -> str:
        rest = [k if v == "on" else f"{k}={v}" for k, v in self.options.items() if k != "recipe"]
        return " ".join([self.options["recipe"], *rest])


@dataclasses.dataclass
class Layer:
    """What one pattern can name: all uses of a weight, or of one entry of a stack."""

    weight: str
    # Such as `[5]`.
    suffix: str
    # Under each candidate, and then in high precision.
    seconds: np.ndarray
    # The graph's argument that holds the weight, if one does.
    argument: int | None = None
    is_trained: bool = False
    is_in_loop: bool = False

    @property
    def name(self) -> str:
        return self.weight + self.suffix


@dataclasses.dataclass
class Survey:
    device: str
    # Whether the times follow a tuning file.
    is_timed: bool
    candidates: list[Candidate]
    # The candidates' ways to round, as options.
    roundings: list[str]
    layers: dict[str, Layer]
    # For a site's symbol, the layer of each slice.
    sites: dict[str, list[str]]
    # Layers that share a cast, and so a candidate.
    pairs: list[tuple[str, str]]
    # The weights that the search leaves alone, each with the reason.
    skipped: dict[str, str]
    # Those of them that another graph of the model might convert.
    excluded: list[str]
    # Those that it would have searched, if it could.
    missed: list[str] = dataclasses.field(default_factory=list)

    def leave_out(self, name: str, reason: str) -> None:
        self.layers.pop(name, None)
        self.skipped[name] = reason
        self.excluded.append(name)
        self.missed.append(name)


def list_selecting_flags(request: Request) -> list[str]:
    text = _options.to_text(request.selection)
    return [f"--fp8-{name}={text}" for name in ("prepare", "mark-sites", "select")]


def _read_options(text: str) -> dict[str, str]:
    """With the recipe first, as people write them."""
    options = _options.from_text(text)
    return {"recipe": options["recipe"], **options}


def take_survey(text: str, request: Request, device: Mapping[str, str], by_slice: bool) -> Survey:
    """Unless `by_slice`, all entries of a stack are one layer."""
    pricing = (
        f"--fp8-price-sites=options={{{_options.to_text(device)}}} "
        f"training={request.is_training} batch-scale={request.batch_scale}"
    )
    listed = run_passes(text, [*list_selecting_flags(request), pricing, "--emit-op-list"])
    prices = json.loads(listed)["attributes"]["fp8.prices"]
    offered = prices["candidates"]
    places = [i for i, x in enumerate(offered) if request.allows(_options.from_text(x["options"]))]
    if not places:
        names = dict.fromkeys(_options.from_text(x["options"])["recipe"] for x in offered)
        known = f"; it has {', '.join(names)}" if names else ", which has no FP8 instructions"
        raise Error(f"the search has no such recipe for {prices['device']}{known}")
    roundings = list(dict.fromkeys(offered[i]["rounding"] for i in places))
    candidates = [
        Candidate(_read_options(x["options"]), roundings.index(x["rounding"]), x["converted"])
        for x in (offered[i] for i in places)
    ]
    survey = Survey(prices["device"], prices["timed"], candidates, roundings, {}, {}, [], {}, [])
    for site in prices["sites"]:
        _add_site(survey, site, places, by_slice)
    for site in prices["sites"]:
        own, first = (survey.sites.get(site[key], ()) for key in ("symbol", "first_reader"))
        survey.pairs += zip(own, first, strict=False)
    # A pattern for one use of a weight would match its other uses.
    for name in survey.excluded:
        survey.layers.pop(name, None)
    return survey


def _add_site(survey: Survey, site: Mapping[str, Any], places: list[int], by_slice: bool) -> None:
    if site["reason"] or site["scoped"]:
        survey.skipped[site["name"]] = site["reason"] or "a scope gives it a recipe"
        # Only a graph that holds the loss shows some heads for what they are.
        if site["kept"]:
            survey.excluded.append(site["name"])
        return
    seconds = np.array([*(site["seconds"][i] for i in places), site["wide"]])
    suffixes = [suffix if by_slice else "" for suffix in site["slices"]]
    survey.sites[site["symbol"]] = [site["weight"] + suffix for suffix in suffixes]
    for index, suffix in enumerate(suffixes):
        if index not in site["wide_slices"]:
            blank = Layer(site["weight"], suffix, np.zeros_like(seconds), site.get("argument"))
            layer = survey.layers.setdefault(blank.name, blank)
            layer.seconds += seconds
            layer.is_trained |= site["trained"]
            layer.is_in_loop |= by_slice and len(suffixes) > 1


def _group(count: int, pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    labels = np.arange(count)
    for first, second in pairs:
        labels[labels == labels[second]] = labels[first]
    return [np.flatnonzero(labels == label).tolist() for label in dict.fromkeys(labels.tolist())]


def find_units(survey: Survey) -> list[list[list[int]]]:
    """Groups the layers, by their places. Those of a row share a cast, and have one candidate.

    The rows of a unit run in one loop, so each has the unit's candidate or stays wide.
    """
    places = {name: place for place, name in enumerate(survey.layers)}
    pairs = [(places[a], places[b]) for a, b in survey.pairs if a in places and b in places]
    rows = _group(len(places), pairs)
    row_of = {place: index for index, row in enumerate(rows) for place in row}
    firsts: dict[str, int] = {}
    loops = [
        (firsts.setdefault(layer.weight, row_of[place]), row_of[place])
        for place, layer in enumerate(survey.layers.values())
        if layer.is_in_loop
    ]
    return [[rows[index] for index in unit] for unit in _group(len(rows), loops)]
