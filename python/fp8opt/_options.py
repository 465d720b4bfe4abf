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
        return ",".join(sorted(map(_spell_value, value)))
    if isinstance(value, list | tuple | range):
        return ",".join(map(_spell_value, value))
    return str(value)


def normalize(options: Mapping[str, Any]) -> dict[str, str]:
    """Gives each option the compiler's name and a value as text. None means not given."""
    spelled = {}
    for name, value in options.items():
        if not re.fullmatch(r"[\w-]+", name):
            raise Error(f"unknown option {name!r}")
        if isinstance(value, Mapping):
            raise Error(f"'{name}' takes no dict; give each option by its own name")
        if value is not None:
            spelled[name.replace("_", "-")] = _spell_value(value)
    return spelled


def to_text(options: Mapping[str, str]) -> str:
    def quote(value: str) -> str:
        return value if re.fullmatch(r"[\w.,+-]+", value) else '"' + value.replace('"', '""') + '"'

    return " ".join(f"{name}={quote(value)}" for name, value in sorted(options.items()))


def from_text(text: str) -> dict[str, str]:
    """Reads what the compiler prints."""
    pairs = re.findall(r'([\w-]+)=(?:"((?:[^"]|"")*)"|(\S+))', text, re.ASCII)
    return {name: plain or quoted.replace('""', '"') for name, quoted, plain in pairs}
