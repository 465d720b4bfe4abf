"""Spells keyword arguments as the compiler's options. The compiler checks them."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fp8opt._errors import Error


def _spell_value(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "on" if value else "off"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, set | frozenset):
        value = sorted(map(_spell_value, value))
    if isinstance(value, list | tuple | range):
        return ",".join(map(_spell_value, value)) or "[]"
    return str(value)


def _quote(value: str) -> str:
    return '"' + value.replace('"', '""') + '"'


def _spell_layers(layers: Any) -> str:
    """A dict from patterns to options, or a list of such dicts, as the report has."""
    entries = []
    for each in layers if isinstance(layers, list | tuple) else [layers]:
        if not isinstance(each, Mapping) or not all(isinstance(x, Mapping) for x in each.values()):
            example = {"*/up/*": {"recipe": "rowwise"}}
            raise Error(f"'layers' takes a dict such as {example}, but got {each!r}")
        entries += [f"{_quote(str(k))}={_quote(to_text(normalize(v)))}" for k, v in each.items()]
    return " ".join(entries)


def normalize(options: Mapping[str, Any]) -> dict[str, str]:
    """Gives each option the compiler's name and a value as text. None means not given."""
    spelled = {}
    for name, value in options.items():
        if not re.fullmatch(r"[\w-]+", name):
            raise Error(f"unknown option {name!r}")
        if name == "layers" and not isinstance(value, str):
            value = _spell_layers(value) if value else None
        if isinstance(value, Mapping):
            raise Error(f"'{name}' takes no dict; give each option by its own name")
        if value is not None:
            spelled[name.replace("_", "-")] = _spell_value(value)
    return spelled


def to_text(options: Mapping[str, str]) -> str:
    def quote(value: str) -> str:
        return value if re.fullmatch(r"[\w.,+-]+", value) else _quote(value)

    return " ".join(f"{name}={quote(value)}" for name, value in sorted(options.items()))


def from_text(text: str) -> dict[str, str]:
    """Reads what the compiler prints."""
    pairs = re.findall(r'([\w-]+)=(?:"((?:[^"]|"")*)"|(\S+))', text, re.ASCII)
    return {name: plain or quoted.replace('""', '"') for name, quoted, plain in pairs}
