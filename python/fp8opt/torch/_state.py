"""What users see of a compiled model: its scaling state and its report."""

import copy
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fp8opt import _report
from fp8opt._errors import Error
from fp8opt._files import PathLike
from fp8opt._host_state import Layout, read_file, summarize, write_file
from fp8opt.torch._binding import split_site
from fp8opt.torch._cells import HISTORY, LOCK, SCALE, Cell, Record, Row
from fp8opt.torch._coverage import EAGER, list_weights
from fp8opt.torch._names import strip_wrappers
from fp8opt.torch._owners import list_records


def _find_records(model: torch.nn.Module, *, with_ties: bool = False) -> dict[str, Record]:
    return {path: pair[1] for path, pair in list_records(model, with_ties=with_ties).items()}


class State:
    """The scales, amax histories and step counts that belong to a model's parameters.

    It is a view: all graphs that use those parameters share the state, whenever they are compiled.
    """

    __module__ = "fp8opt.torch"

    def __init__(self, model: torch.nn.Module) -> None:
        _find_records(model)
        self._model = model

    def scales(self) -> dict[str, float]:
        """Each slot's scale by `<site>/<tensor>`. One that no step has reached is absent or 0."""
        with LOCK:
            return {f"{s}/{t}": float(cell.rows[SCALE].get()) for s, t, cell in self._list()}

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file, replacing any old one atomically."""
        write_file(path, *self._join())

    def state_dict(self) -> dict[str, Any]:
        """The bytes of a state file, whose size torch.distributed.checkpoint need not know."""
        if not self.scales():
            return {"state_file": b""}
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "state"))
            return {"state_file": path.read_bytes()}

    def load_state_dict(self, state_dict: Mapping[str, Any], *, strict: bool = True) -> None:
        """As `load`, for what `state_dict` gave."""
        content = state_dict.get("state_file") if isinstance(state_dict, Mapping) else None
        if not isinstance(content, bytes):
            raise Error("expected what fp8opt.torch.State.state_dict() gave, with its 'state_file'")
        if not content:
            return self.reset()
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "state_dict")).write_bytes(content)
            self._replace(*read_file(path), "state_dict", strict, is_whole=False)

    def table(self) -> str:
        """Each slot's scale, amax and steps, for printing."""
        return summarize(*self._join())

    def _join(self) -> tuple[Layout, list[np.ndarray]]:
        with LOCK:
            return self._copy_to_host()

    def _copy_to_host(self) -> tuple[Layout, list[np.ndarray]]:
        by_length: dict[int, list[tuple[str, str, Cell]]] = {}
        for entry in self._list():
            by_length.setdefault(len(entry[2].rows[HISTORY].get()), []).append(entry)
        groups, arrays = [], []
        for length, entries in by_length.items():
            slots = [{"site": s, "tensor": t, "format": cell.format} for s, t, cell in entries]
            groups.append({"history_len": length, "slots": slots})
            for index in range(3):
                rows = [cell.rows[index].get().cpu().numpy() for _, _, cell in entries]
                arrays.append(np.stack(rows))
        return Layout.of(json.dumps({"version": 1, "updates": True, "groups": groups})), arrays

    def load(self, path: PathLike, *, strict: bool = True) -> None:
        """Replaces every slot with the file's. A failure changes nothing.

        Each site of the file must be of one of the model's parameters, and a call fails if it
        needs a site that the file lacked. With `strict=False`, only the sites that match are taken.
        """
        self._replace(*read_file(path), os.fsdecode(path), strict, is_whole=strict)

    def _replace(
        self, layout: Layout, arrays: list[np.ndarray], name: str, strict: bool, is_whole: bool
    ) -> None:
        """A run that is resumed may yet reach a site that it had not, so its state is not whole."""
        records = _find_records(self._model, with_ties=True)
        loaded: dict[tuple[int, str, str], tuple[str, list[Row]]] = {}
        for index, group in enumerate(layout.json["groups"]):
            tensors = [torch.from_numpy(array) for array in arrays[3 * index : 3 * index + 3]]
            for row, slot in enumerate(group["slots"]):
                start = f"the state file '{name}' does not match: its site '{slot['site']}'"
                if found := _match(slot["site"], records):
                    key = id(found[0]), found[1], slot["tensor"]
                    if key in loaded:
                        raise Error(f"{start} fits the same parameter as another one")
                    loaded[key] = slot["format"], [Row(tensor, row) for tensor in tensors]
                elif strict:
                    raise Error(
                        f"{start} fits no single parameter of the model. To take only the sites "
                        "that match, load it with strict=False"
                    )
        by_id = {id(record): record for record in records.values()}
        with LOCK:
            for record in by_id.values():
                record.clear(name if is_whole else None)
            for (owner, suffix, tensor), (format_, rows) in loaded.items():
                by_id[owner].cells.setdefault((suffix, tensor), Cell(format_)).load(format_, rows)

    def reset(self) -> None:
        """Returns to the initial state."""
        with LOCK:
            for record in _find_records(self._model).values():
                record.clear()

    def __repr__(self) -> str:
        return f"<fp8opt.torch.State with {len(list(self._list()))} slots>"

    def _list(self) -> Iterator[tuple[str, str, Cell]]:
        for path, record in _find_records(self._model).items():
            for (suffix, tensor), cell in sorted(record.cells.items()):
                if cell.is_set():
                    yield path + suffix, tensor, cell


def _match(site: str, records: dict[str, Record]) -> tuple[Record, str] | None:
    """As in the runtime, a path that differs only by leading components matches, if uniquely."""
    tails = [site.split("/", count)[-1] for count in range(site.count("/") + 1)]
    for tail in tails:
        if found := split_site(tail, records):
            return records[found[0]], found[1]
    matches = [
        (record, found[1])
        for path, record in records.items()
        if (found := split_site(site, {path.split("/", n)[-1] for n in range(path.count("/") + 1)}))
    ]
    if matches:
        return matches[0] if len({id(record) for record, _ in matches}) == 1 else None
    bare = {strip_wrappers(path, "/"): record for path, record in records.items()}
    found = split_site(strip_wrappers(site, "/"), bare)
    return (bare[found[0]], found[1]) if found else None


def report(model: torch.nn.Module) -> dict[str, Any]:
    """The report of the graphs that last multiplied by the model's parameters, as one."""
    records = _find_records(model)
    paths = {id(record): path for path, record in records.items()}
    bindings = dict.fromkeys(record.binding for record in records.values() if record.binding)
    if not bindings and not any(record.uses for record in records.values()):
        raise Error(
            "the model has no report: none of its parameters has been multiplied under "
            "fp8opt yet. Call the compiled model first"
        )
    merged: dict[str, Any] = {}
    for binding in sorted(bindings, key=lambda each: each.called_at):
        own = copy.deepcopy(binding.compiled.report)
        for gemm in own["gemms"]:
            record, suffix = binding.locate(gemm["site"] or "")
            if gemm["site"] and id(record) in paths:
                gemm["site"] = paths[id(record)] + suffix
            if merged and own["recipe"] != merged["recipe"]:
                gemm.setdefault("recipe", own["recipe"])
        merged = _merge(merged, own) if merged else own
    merged = merged or {"version": 1, "recipe": {}, "gemms": [], "notes": []}
    merged["weights"] = list_weights(model)
    merged["notes"] += [
        f"in {kind}, '{weight['name']}' stays in high precision: {EAGER}"
        for weight in merged["weights"]
        for kind in ("training", "evaluation")
        if (weight[kind] or {}).get("reason") == EAGER
    ]
    if any(binding.compiled.stats_layout for binding in bindings):
        stats = [
            {**entry, "site": path + entry["site"]}
            for path, record in records.items()
            for entry in (record.stats.describe() if record.stats else [])
        ]
        merged["stats"] = sorted(stats, key=lambda entry: -entry["lost"])
    return merged


def save_report(model: torch.nn.Module, path: PathLike, *, quiet: bool = False) -> None:
    """Writes the model's report as one .html page, or as .json, and prints a short table."""
    _report.save(report(model), path, quiet)


def _merge(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Fields that describe one whole graph are left out."""
    same = {key: value for key, value in first.items() if key in ("version", "recipe")}
    notes = list(dict.fromkeys(first["notes"] + second["notes"]))
    return {**same, "gemms": first["gemms"] + second["gemms"], "notes": notes}
