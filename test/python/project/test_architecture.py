"""Includes point the way that the table in docs/architecture.md says."""

import graphlib
import os
import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[3]


def read_rooms():
    """For each folder's last name, the others that it may use."""
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `(?:lib/)?(\w+)` \| .* \| (.*) \|$", page, re.MULTILINE)
    rooms = {}
    for room, uses in rows:
        # A row may name only rows above it, so the table has no cycle.
        rooms[room] = {room}.union(*(rooms[other] for other in re.findall(r"`(\w+)`", uses)))
    return rooms


def find_room(path):
    return re.match(r"(?:include/fp8/|lib/)?(\w+)", str(path))[1]


def list_includes():
    """Pairs of a source file and the text that it includes."""
    for folder in "include", "lib", "runtime", "tools":
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".h", ".cpp", ".td"):
                for name in re.findall(r'^#?include ["<](.*)[">]', path.read_text(), re.MULTILINE):
                    yield path.relative_to(ROOT), name


def locate(source, name):
    """None for a header that is not ours."""
    if name.startswith(("fp8/", "fp8rt/")):
        return Path("include" if name.startswith("fp8/") else "runtime/include", name)
    beside = Path(os.path.normpath(source.parent / name))
    return beside if (ROOT / beside).is_file() else None


def test_a_folder_includes_only_what_it_may_use():
    rooms = read_rooms()
    wrong = [
        f"{source}: {name}"
        for source, name in list_includes()
        if (header := locate(source, name)) and find_room(header) not in rooms[find_room(source)]
    ]
    assert not wrong


def test_the_runtime_includes_neither_llvm_nor_python():
    rooms = read_rooms()["runtime"]
    names = [name for source, name in list_includes() if find_room(source) in rooms]
    assert names and not [name for name in names if name.startswith(("llvm", "mlir", "Python"))]


def test_no_two_parts_of_a_library_include_each_other():
    uses = defaultdict(set)
    for source, name in list_includes():
        header = locate(source, name)
        if header and not any(
            a.parent in b.parents for a, b in ((source, header), (header, source))
        ):
            uses[source.parent].add(header.parent)
    assert uses
    graphlib.TopologicalSorter(uses).prepare()
