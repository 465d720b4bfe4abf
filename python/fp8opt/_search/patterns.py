"""Spells a choice as the options of a short recipe file."""

import collections
import fnmatch
import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fp8opt._search.planner import Choice
from fp8opt._search.survey import WIDE, Survey

_NUMBERED = re.compile(r"(\D*)(\d+)(.*)", re.S | re.A)
_INDEXED = re.compile(r"(.*?)((?:\[\d+\])*)", re.S | re.A)
# Well within what the compiler lets one pattern's braces expand to.
_MOST_ALTERNATIVES = 512


def _escape(name: str) -> str:
    """Lists are cut at commas, outside of brackets, and lose their outer spaces."""
    return re.sub(r"[][{},]|^\s|\s$", "?", re.sub(r"[\\*?]", r"\\\g<0>", name), flags=re.A)


def _join_siblings(patterns: Sequence[str]) -> list[str]:
    """Those that differ in one word, as q, k and v do, share one. A first word may be an
    argument's name, which braces do not match."""
    paths = [pattern.split("/") for pattern in patterns]
    for back in range(1, max(map(len, paths), default=0)):
        groups = collections.defaultdict(list)
        for path in paths:
            is_word = back < len(path) and re.fullmatch(r"\w+", path[-back])
            groups[(*path[:-back], None, *path[-back:][1:]) if is_word else (*path,)].append(path)
        paths = []
        for key, group in groups.items():
            count = len(group) * math.prod(part.count(",") + 1 for part in group[0])
            if len(group) > 1 and count <= _MOST_ALTERNATIVES:
                words = f"{{{','.join(path[-back] for path in group)}}}"
                group = [[words if part is None else part for part in key]]
            paths += group
    return ["/".join(path) for path in paths]


def shorten(names: Sequence[str], everyone: Sequence[str]) -> list[str]:
    """Patterns for these names and no other. Those that differ in their first number share one."""
    groups = collections.defaultdict(list)
    for name in names:
        stem, indices = _INDEXED.fullmatch(name).groups()  # type: ignore[union-attr]
        match = _NUMBERED.fullmatch(stem)
        before, number, after = match.groups() if match else (stem, "", "")
        groups[before, after, indices].append(number)
    patterns = []
    for (before, after, indices), numbers in groups.items():
        middle = numbers[0]
        if len(numbers) > 1:
            loose = f"{_escape(before)}*{_escape(after)}"
            count = sum(fnmatch.fnmatchcase(name, loose) for name in everyone)
            # With no end, a star could match more than the names that are known here.
            is_all = after and not indices and count == len(numbers) and "\\" not in loose
            middle = "*" if is_all else f"{{{','.join(numbers)}}}"
        patterns.append(_escape(before) + middle + _escape(after) + indices)
    return _join_siblings(patterns)


def spell_options(survey: Survey, choice: Choice, selection: Mapping[str, str]) -> dict[str, Any]:
    if choice.is_wide:
        return {"recipe": "current", "enabled": "off"}
    layers = list(survey.layers.values())
    converted = {x.weight for x, pick in zip(layers, choice.picks, strict=True) if pick != WIDE}
    names: dict[int, dict[str, None]] = collections.defaultdict(dict)
    for layer, pick in zip(layers, choice.picks, strict=True):
        # The layers of a loop have one recipe, and can differ only in being enabled.
        is_whole = layer.is_in_loop and (pick != WIDE or layer.weight not in converted)
        if pick != choice.base:
            names[pick][layer.weight if is_whole else layer.name] = None
    everyone = list(dict.fromkeys([*(layer.weight for layer in layers), *survey.skipped]))
    options: dict[str, Any] = {**survey.candidates[choice.base].options, **selection}
    if survey.excluded:
        given = [selection["exclude"]] if "exclude" in selection else []
        options["exclude"] = ",".join([*given, *shorten(survey.excluded, everyone)])
    # The last match wins, so the wide ones come last.
    for pick in sorted(names, key=lambda pick: (pick == WIDE, pick)):
        own = {"enabled": "off"} if pick == WIDE else {**survey.candidates[pick].options}
        options.setdefault("layers", {}).update(
            dict.fromkeys(shorten([*names[pick]], everyone), own)
        )
    return options


def choose_base(survey: Survey, choice: Choice) -> Choice:
    """The same picks, from the base that takes the fewest patterns, and then has most layers."""

    def measure(each: Choice) -> tuple[int, int]:
        return len(spell_options(survey, each, {}).get("layers", ())), -each.picks.count(each.base)

    others = (Choice(base, choice.picks) for base in sorted({*choice.picks} - {WIDE, choice.base}))
    return min([choice, *others], key=measure)


def _quote(text: str) -> str:
    """JSON's strings are YAML's, but for the characters that YAML takes only escaped."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(x if x.isprintable() else f"\\U{ord(x):08x}" for x in quoted)


def spell_yaml(options: Mapping[str, Any], comments: Sequence[str]) -> str:
    def spell(name: str, value: str) -> str:
        is_word = re.fullmatch(r"\w+", value, re.A) and name not in ("include", "exclude")
        return f"{name}: {value if is_word else _quote(value)}"

    lines = [*(f"# {comment}" for comment in comments), "version: 1"]
    lines += [spell(name, value) for name, value in options.items() if name != "layers"]
    lines += ["layers:"] * ("layers" in options)
    for pattern, own in options.get("layers", {}).items():
        lines.append(f"  {_quote(pattern)}: {{{', '.join(spell(*each) for each in own.items())}}}")
    return "\n".join(lines) + "\n"
