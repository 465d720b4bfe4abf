"""Passes a train step's choice of layers on to the graphs that only read its scales."""

import json
import re
from collections.abc import Iterable

from fp8opt._host_state import Layout
from fp8opt._module import Module

# A site's name, and the indices of a layer or an expert after it.
_INDEXED = re.compile(r"(.*?)((?:\[\d+\])*)", re.S)


def _split(site: str) -> tuple[str, str]:
    match = _INDEXED.fullmatch(site)
    assert match
    return match[1], match[2]


def _list_sites(layout: Layout) -> set[str]:
    """Without their ranks."""
    return {
        slot["site"].rpartition("@")[0] if ranks > 1 else slot["site"]
        for group, ranks in zip(layout.json["groups"], layout.ranks, strict=True)
        for slot in group["slots"]
    }


def _as_layout(sites: Iterable[str]) -> Layout:
    """The runtime matches the names of layouts, also if one has a prefix that the other lacks."""
    names = sorted({_split(site)[0] for site in sites})
    slots = [{"site": name, "tensor": "input", "format": "e4m3"} for name in names]
    groups = [{"history_len": 1, "slots": slots}]
    return Layout(json.dumps({"version": 1, "updates": False, "groups": groups}))


def find_excluded(module: Module, state: Layout) -> list[str]:
    """The module's `exclude`, with the layers that were trained wide; empty if it converts none."""
    if not state.wide or not module.layout.slots or module.layout.updates:
        return []
    recipe = json.loads(module.report)["recipe"]
    if recipe.get("include"):
        return []
    sites = _list_sites(module.layout)
    own, trained = _as_layout(sites), _as_layout([*_list_sites(state), *state.wide])
    renamed = {
        match.name.removesuffix("/input"): slot.name.removesuffix("/input")
        for slot, match in zip(own.slots, own.match(trained), strict=True)
        if match
    }
    patterns = []
    for name, indices in map(_split, state.wide):
        site = renamed.get(name, "") + indices
        if name in renamed and any(f"{each}[".startswith(f"{site}[") for each in sites):
            literal = re.sub(r"[^\w/.#-]", lambda char: "?" * len(char[0].encode()), renamed[name])
            patterns.append(literal + indices)
    return patterns and [*recipe.get("exclude", []), *patterns]
