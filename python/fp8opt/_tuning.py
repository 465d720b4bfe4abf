"""The tuning file (docs/formats.md), which `check` and `tune` both add to."""

import json
from pathlib import Path
from typing import Any

from fp8opt._device import Card
from fp8opt._errors import Error
from fp8opt._files import replace_file

VERSION = 2
# A rival must win by more than timings of one kernel differ.
MARGIN = 0.98


def read_json(path: Path, fields: dict[str, type]) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Error(f"'{path}' is not JSON ({error}); remove it") from None
    for name, kind in fields.items():
        if not isinstance(value, dict) or not isinstance(value.get(name), kind):
            raise Error(f"'{path}' is another kind of file: it has no '{name}'; move it away")
    return dict(value)


def open_file(path: Path, card: Card) -> dict[str, Any]:
    """What an earlier run has saved is kept."""
    header = {"version": VERSION, "target": card.target, "device": card.name}
    if not path.exists():
        return header | {"kernels": {}}
    tuning = read_json(path, {"version": int, "kernels": dict})
    tuning["version"] = max(tuning["version"], VERSION)
    for name, value in header.items():
        if tuning.get(name) != value:
            raise Error(
                f"'{path}' has the {name} {tuning.get(name)}, not {value}; give -o another file"
            )
    return tuning


def save(path: Path, tuning: dict[str, Any]) -> None:
    replace_file(path, (json.dumps(tuning, indent=1) + "\n").encode())
