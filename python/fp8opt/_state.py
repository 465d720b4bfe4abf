"""Scaling state in device arrays, shared by name among the graphs that use it."""

import collections
import copy
import functools
import json
import math
import os
import re
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

from fp8opt._errors import Error, warn
from fp8opt._files import PathLike
from fp8opt._host_state import (
    EMPTY,
    HostState,
    Layout,
    Slot,
    find_other_uses,
    read_file,
    summarize,
    write_file,
)

Pair = tuple[Slot | None, Slot | None]


@jax.tree_util.register_pytree_with_keys_class
class State:
    """The scales, amax histories and step counts of delayed scaling. It is a pytree.

    `State()` is empty, and takes its slots from the first file or graph that it meets. They are
    in the order of their names, so that a checkpoint of the leaves fits any graph with those sites.
    """

    __module__ = "fp8opt"

    def __init__(self) -> None:
        self._layout = EMPTY
        self._arrays: list[Any] = []
        # The graphs that use this state, which a file has to fit.
        self._graphs: list[Layout] = []
        # A file that no updating graph has been compared with yet.
        self._unchecked: str | None = None
        # Held from reading the arrays to replacing them, so that no thread's update is lost.
        self._lock = threading.RLock()
        if "flax.serialization" in sys.modules:
            _introduce_to_flax()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(vars(State()), **fields)

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file, replacing any old one atomically.

        If ranks keep their own scales, the file has those of all, so every process must call it.
        """
        write_file(path, *self._fetch())

    def load(self, path: PathLike, *, strict: bool = True) -> None:
        """Replaces every slot with the file's. A failure changes nothing.

        The file must have the sites of the graphs that use this state; before the first call,
        that call checks it. With `strict=False`, sites that the file lacks start afresh.
        """
        layout, arrays = read_file(path)
        with self._lock:
            self._replace(layout, arrays, f"the state file '{os.fsdecode(path)}'", strict)

    def _replace(self, layout: Layout, arrays: list[Any], name: str, strict: bool) -> None:
        loaded = _sort(make_state(layout, arrays))
        loaded._arrays = [jnp.asarray(array) for array in loaded._arrays]
        stateful = [graph for graph in self._graphs if graph.slots]
        updating = [graph for graph in stateful if graph.updates]
        # A graph that only reads is checked once it is compiled without the file's wide layers.
        is_final = bool(updating) or not layout.wide
        for graph in updating or stateful or self._graphs:
            _check_file(name, graph, layout, strict and is_final)
        for graph in updating:
            loaded = extend(loaded, graph)
        for graph in stateful if is_final else ():
            warn_if_uncalibrated(loaded, graph)
        if self._arrays and getattr(self._arrays[0], "committed", False):
            place(loaded, self._arrays[0].sharding)
        self._layout, self._arrays = loaded._layout, loaded._arrays
        self._unchecked = name if strict and not updating else None

    def scales(self) -> dict[str, float]:
        """Each slot's scale by `<site>/<tensor>`, or 0 if it was never updated."""
        layout, scales = self._fetch(stride=3)
        return {slot.name: float(scales[slot.group][slot.row]) for slot in layout.slots}

    def table(self) -> str:
        """Each slot's scale, amax and steps, for printing."""
        return summarize(*self._fetch())

    def _fetch(self, stride: int = 1) -> tuple[Layout, list[np.ndarray]]:
        with self._lock:
            layout, arrays = self._layout, self._arrays
        return layout, [to_host(array) for array in arrays[::stride]]

    def __repr__(self) -> str:
        return f"<fp8opt.State with {len(self._layout.slots)} slots>"

    def tree_flatten(self) -> tuple[list[Any], Layout]:
        return self._arrays, self._layout

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Layout]:
        """Orbax restores by these keys, so it refuses the arrays of other sites."""
        keys = map(jax.tree_util.DictKey, self._layout.keys)
        return list(zip(keys, self._arrays, strict=True)), self._layout

    @classmethod
    def tree_unflatten(cls, layout: Layout, arrays: Iterable[Any]) -> "State":
        return make_state(layout, list(arrays))


jax.export.register_pytree_node_serialization(
    State,
    serialized_name="fp8opt.State",
    serialize_auxdata=lambda layout: layout.text.encode(),
    deserialize_auxdata=lambda data: HostState.create(bytes(data).decode()).layout,
)


@functools.cache
def _introduce_to_flax() -> None:
    """Its checkpoints take only the nodes that it knows, and we do not depend on it."""

    def describe(state: State) -> dict[str, Any]:
        layout, arrays = state._fetch()
        return {"layout": layout.text, **dict(zip(layout.keys, arrays, strict=True))}

    def restore(like: State, saved: dict[str, Any]) -> State:
        try:
            layout = HostState.create(saved["layout"]).layout
            arrays = [np.asarray(saved[key]) for key in layout.keys]
        except (KeyError, TypeError):
            raise Error("the checkpoint holds no fp8opt.State in this place") from None
        if [a.shape for a in arrays] != [a.shape for a in layout.zeros()]:
            raise Error("the checkpoint's state is damaged: its arrays do not fit its layout")
        state = copy.copy(like)
        state._graphs = list(like._graphs)
        state._replace(layout, arrays, "the checkpoint's state", strict=True)
        return state

    sys.modules["flax.serialization"].register_serialization_state(
        State, describe, restore, override=True
    )


def to_host(array: Any) -> np.ndarray:
    """All of `array`, even if other processes hold parts. They must then ask for it too."""
    if getattr(array, "is_fully_addressable", True) or array.is_fully_replicated:
        return np.asarray(array)
    return multihost_utils.process_allgather(array, tiled=True)


def make_state(layout: Layout, arrays: list[Any] | None = None) -> State:
    """A state that belongs to the graph with `layout`: the initial one, without `arrays`."""
    state = State()
    state._layout = layout
    state._arrays = [jnp.asarray(a) for a in layout.zeros()] if arrays is None else arrays
    state._graphs = [layout] if layout.slots else []
    return state


def make_initial(graph: Layout) -> State:
    return make_state(graph.sort()[0])


def from_positions(graph: Layout, saved: Any) -> State:
    """`saved` has the arrays in the graph's own order, as a list or by their indices as text."""
    if isinstance(saved, Mapping):
        saved = [saved.get(str(index)) for index in range(len(saved))]
    arrays = [np.asarray(array) for array in saved]
    if [(a.shape, a.dtype) for a in arrays] != [(a.shape, a.dtype) for a in graph.zeros()]:
        raise Error(
            "these arrays are not this step's state by position; compile the step that saved "
            "them, with the same options, and on a GPU with min_size=0"
        )
    state = State()
    state._replace(graph, arrays, "the checkpoint's state", strict=True)
    return state


def _sort(state: State) -> State:
    layout, places = state._layout.sort()
    arrays = [
        array if rows == sorted(rows) else array[np.array(rows)]
        for group, rows in places
        for array in state._arrays[3 * group : 3 * group + 3]
    ]
    return make_state(layout, arrays)


def _check_file(name: str, graph: Layout, layout: Layout, strict: bool = True) -> None:
    try:
        graph.match(layout)
    except Error as error:
        raise Error(f"{name} does not match: {error}") from None
    try:
        if strict:
            graph.check_sites(layout)
    except Error as error:
        raise Error(
            f"{name} does not match: {error}. "
            "To take only the sites that match, load it with strict=False"
        ) from None


def bind(state: State, graph: Layout) -> None:
    """Readies `state` for a graph that is about to use it."""
    if state._unchecked:
        _check_file(state._unchecked, graph, state._layout)
    if graph.updates:
        assign(state, extend(state, graph))
        state._unchecked = None
    if graph not in state._graphs:
        state._graphs.append(graph)


def assign(state: State, source: State) -> None:
    state._layout, state._arrays = source._layout, source._arrays


def extend(state: State, graph: Layout) -> State:
    """`state`, with the initial value for each slot of `graph` that it lacks, and its choices."""
    if not state._layout.slots:
        return make_initial(graph)
    state = _add_slots(state, graph)
    converted = {slot.name.rpartition("/")[0] for slot in graph.slots}
    converted |= {re.split(r"[\[@]", name)[0] for name in converted}
    layout = state._layout.keeping(set(state._layout.wide) - converted | set(graph.wide))
    return state if layout is state._layout else make_state(layout, list(state._arrays))


def _add_slots(state: State, graph: Layout) -> State:
    layout = state._layout
    matches = graph.match(layout)
    if None not in matches and len(matches) == len(layout.slots):
        return state
    lacking = {slot[:2] for slot, match in zip(graph.slots, matches, strict=True) if not match}
    groups = [
        {**group, "slots": slots}
        for index, group in enumerate(graph.json["groups"])
        if (slots := [slot for row, slot in enumerate(group["slots"]) if (index, row) in lacking])
    ]
    if not groups and layout.json.get("shared"):
        return state
    added = make_state(Layout.of(json.dumps({**graph.json, "groups": groups})))
    groups = layout.json["groups"] + groups
    merged = {**layout.json, "updates": True, "shared": True, "groups": groups}
    return _sort(make_state(Layout.of(json.dumps(merged)), state._arrays + added._arrays))


def _by_rank(array: Any, ranks: int) -> Any:
    return jnp.asarray(array).reshape(ranks, -1, *array.shape[1:])


def _least_scales(scales: Any) -> Any:
    """Those that fit the data of every rank, for a graph that reads them on other devices."""
    least = jnp.where(scales == 0, jnp.inf, scales).min(0, keepdims=True)
    return jnp.where(least == jnp.inf, 0, least)


def _copy_rows(target: State, source: State, pairs: Iterable[Pair]) -> list[Any]:
    moves = collections.defaultdict(list)
    for to, origin in pairs:
        if to and origin:
            moves[to.group, origin.group].append((to.row, origin.row))
    arrays = list(target._arrays)
    for (to_group, origin_group), rows in moves.items():
        ranks, origin_ranks = target._layout.ranks[to_group], source._layout.ranks[origin_group]
        # The first rank's rows stand for all, so that nothing passes between devices.
        origins = np.full(len(arrays[3 * to_group]), -1)
        origins[[to_row for to_row, _ in rows]] = [origin_row for _, origin_row in rows]
        origins = origins[: len(origins) // ranks]
        for part in range(3 if ranks == origin_ranks else 1):
            old, new = arrays[3 * to_group + part], source._arrays[3 * origin_group + part]
            is_same = ranks == origin_ranks and old.shape == new.shape
            if is_same and rows == [(row, row) for row in range(len(old))]:
                arrays[3 * to_group + part] = new
            # Histories differ in length only for a graph that does not read them.
            elif old.shape[1:] == new.shape[1:]:
                new = _by_rank(new, origin_ranks)[:, np.maximum(origins, 0)]
                new = new if ranks == origin_ranks else _least_scales(new)
                is_moved = (origins >= 0).reshape(-1, *(1,) * (old.ndim - 1))
                merged = jnp.where(is_moved, new, _by_rank(old, ranks))
                arrays[3 * to_group + part] = merged.reshape(old.shape)
    return arrays


def gather(state: State, graph: Layout) -> list[Any]:
    """The graph's state arguments."""
    pairs = list(zip(graph.slots, graph.match(state._layout), strict=True))
    arrays = _copy_rows(make_state(graph, graph.zeros()), state, pairs)
    if graph.updates:
        return arrays
    trained = {slot.name: slot for slot in state._layout.slots}
    others = find_other_uses((origin.name for _, origin in pairs if origin), trained)
    for to, origin in pairs:
        if origin and origin.name in others:
            slots = map(trained.__getitem__, others[origin.name])
            scales = jnp.stack([state._arrays[3 * slot.group][slot.row] for slot in slots])
            old = jnp.asarray(arrays[3 * to.group])
            arrays[3 * to.group] = old.at[to.row].set(_least_scales(scales)[0])
    return arrays


def scatter(state: State, graph: Layout, results: Sequence[Any]) -> State:
    """`state`, with the graph's state results."""
    if state._layout.slots and not any(graph.match(state._layout)):
        graph.check_sites(state._layout)
    state = extend(state, graph)
    pairs = zip(graph.match(state._layout), graph.slots, strict=True)
    return make_state(state._layout, _copy_rows(state, make_state(graph, list(results)), pairs))


def _shard_group(group: dict[str, Any], sharding: Any) -> Any:
    """Gives each rank its own rows, if the mesh has the axes that tell the ranks apart."""
    if not isinstance(sharding, jax.NamedSharding):
        return sharding
    axes, sizes = tuple(group.get("axes", ())), sharding.mesh.shape
    has_ranks = axes and math.prod(sizes.get(axis, 0) for axis in axes) == group["ranks"]
    return jax.NamedSharding(sharding.mesh, jax.P(axes) if has_ranks else jax.P())


def place(state: State, sharding: jax.sharding.Sharding) -> bool:
    """Puts `state` on the devices of `sharding`. False if it was there already."""
    if not isinstance(sharding, jax.NamedSharding) and len(sharding.device_set) > 1:
        return False
    groups = state._layout.json["groups"]
    shardings = [_shard_group(group, sharding) for group in groups for _ in range(3)]

    def is_placed(array: Any, wanted: Any) -> bool:
        if not getattr(array, "committed", False):
            return False
        # A step that has its own mesh inside divides the rows in its own way.
        if wanted.is_fully_replicated and not array.is_fully_replicated:
            return array.sharding.device_set == wanted.device_set and max(state._layout.ranks) > 1
        return array.sharding.is_equivalent_to(wanted, array.ndim)

    if all(map(is_placed, state._arrays, shardings)):
        return False
    # Through the host, since the old and the new devices need have nothing in common.
    state._arrays = [
        jax.make_array_from_callback(array.shape, wanted, to_host(array).__getitem__)
        for array, wanted in zip(state._arrays, shardings, strict=True)
    ]
    return True


def describe_uncalibrated(state: State, graph: Layout) -> str | None:
    """Names the slots that a graph only reads and that nothing has set. Waits for the device."""
    if graph.updates or not graph.slots:
        return None
    scales = state.scales()
    names = [
        f"'{slot.name}'"
        for slot, match in zip(graph.slots, graph.match(state._layout), strict=True)
        if not match or not scales[match.name]
    ]
    if not names:
        return None
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return (
        f"no calibration for {', '.join(names[:8])}{more}: these scales were never updated. "
        "Pass the state of a train step with the same recipe and `layers`, or of a run with "
        "calibrate=True"
    )


def warn_if_uncalibrated(state: State, graph: Layout) -> None:
    if message := describe_uncalibrated(state, graph):
        warn(f"{message}; until then each comes from its tensor's own amax, which is slower")
