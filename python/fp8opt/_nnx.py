"""Splits a call's NNX objects into arrays, and writes the step's updates back into them."""

import dataclasses
import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from flax import nnx

from fp8opt import _jit
from fp8opt._arguments import Args, Call, Kwargs, Selection
from fp8opt._errors import Error
from fp8opt._packing import Packed
from fp8opt._state import State


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass
class _Part:
    """One object's arrays. All of a call's objects are split together, to keep what they share."""

    graph: Any
    # Of the whole graph's state.
    tree: Any
    paths: tuple[str, ...]
    arrays: Sequence[Any]

    def tree_flatten_with_keys(self) -> tuple[Any, Any]:
        return zip(self.paths, self.arrays, strict=True), (self.graph, self.tree, self.paths)

    @classmethod
    def tree_unflatten(cls, fields: tuple[Any, Any, Any], arrays: Sequence[Any]) -> "_Part":
        return cls(*fields, arrays)


def _is_object(value: Any) -> bool:
    return isinstance(value, nnx.Pytree | nnx.Variable | _Part)


class _Objects:
    """The objects among a call's arguments, or the parts that stand for them."""

    def __init__(self, static: Selection, args: Args, kwargs: Kwargs) -> None:
        self._call = Call(static, args, kwargs, is_leaf=_is_object)
        self.found = [*filter(_is_object, self._call.leaves)]

    def replace(self, others: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        left = iter(others)
        leaves = self._call.leaves
        return self._call.replace_leaves(next(left) if _is_object(x) else x for x in leaves)


def _split(objects: list[Any]) -> list[_Part]:
    graph, state = nnx.split(objects, graph=True)
    leaves, tree = jax.tree.flatten_with_path(state, is_leaf=Packed.is_packed)
    shares: list[dict[str, Any]] = [{} for _ in objects]
    for (first, *path), array in leaves:
        shares[first.key][jax.tree_util.keystr(tuple(path))] = array
    return [_Part(graph, tree, tuple(share), [*share.values()]) for share in shares]


def _list_arrays(parts: Sequence[_Part]) -> list[Any]:
    return [array for part in parts for array in part.arrays]


def _make_pure(
    function: Callable[..., Any], static: Selection, donated: Selection
) -> Callable[..., Any]:
    """Also returns, by their index, the arrays that `function` changes or that are donated."""

    @functools.wraps(function)
    def pure(*args: Any, **kwargs: Any) -> tuple[Any, dict[int, Any]]:
        call = _Objects(static, args, kwargs)
        if not call.found:
            return function(*args, **kwargs), {}
        first, old = call.found[0], _list_arrays(call.found)
        intact = {*map(id, jax.tree.leaves(donated.others(args, kwargs)))}
        objects = nnx.merge(first.graph, first.tree.unflatten(old))
        args, kwargs = call.replace(objects)
        results = function(*args, **kwargs)
        parts = _split(objects)
        if (parts[0].graph, parts[0].tree) != (first.graph, first.tree):
            raise Error(
                "the step adds, removes or changes an attribute of an NNX object, and only the "
                "values of variables can be written back; call model.train() or model.eval() "
                "outside it, and nnx.pop what it sows"
            )
        new = enumerate(_list_arrays(parts))
        return results, {i: x for i, x in new if x is not old[i] or id(x) not in intact}

    return pure


def _write_back(objects: list[Any], parts: Sequence[_Part], changed: Mapping[int, Any]) -> None:
    if changed:
        arrays = [changed.get(i, x) for i, x in enumerate(_list_arrays(parts))]
        nnx.update(objects, parts[0].tree.unflatten(arrays))


def _run(step: Callable[..., Any], static: Selection, /, *args: Any, **kwargs: Any) -> Any:
    call = _Objects(static, args, kwargs)
    parts = _split(call.found)
    args, kwargs = call.replace(parts)
    results, changed = step(*args, **kwargs)
    _write_back(call.found, parts, changed)
    return results


class _Stage:
    """A stage of compiling ahead of time. The last one takes the objects."""

    def __init__(self, stage: Any) -> None:
        self._stage = stage

    def compile(self, *args: Any, **kwargs: Any) -> "_Stage":
        return _Stage(self._stage.compile(*args, **kwargs))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _run(self._stage, Selection(None, None, None), *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stage, name)


class Step:
    """A step of fp8opt.jit that takes NNX objects."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._static, donated = (
            Selection(function, options.get(f"{kind}_argnums"), options.get(f"{kind}_argnames"))
            for kind in ("static", "donate")
        )
        if "out_shardings" in options:
            options["out_shardings"] = options["out_shardings"], None
        self._step = _jit.jit(_make_pure(function, self._static, donated), **options)
        self.save_report, self.clear_cache = self._step.save_report, self._step.clear_cache

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _run(self._step, self._static, *args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    @property
    def state(self) -> State:
        return self._step.state

    @state.setter
    def state(self, state: State) -> None:
        self._step.state = state

    @property
    def report(self) -> dict[str, Any]:
        return self._step.report

    def init(self, /, *args: Any, **kwargs: Any) -> State:
        """Compiles for these arguments, runs nothing, and returns the initial state."""
        return self._give_parts(self._step.init, args, kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> _Stage:
        return _Stage(self._give_parts(self._step.lower, args, kwargs))

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._give_parts(self._step.eval_shape, args, kwargs)[0]

    def pack(self, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Packs the objects' variables in place, and returns `args` with the rest packed."""
        return self._convert(functools.partial(self._step.pack, **kwargs), args)

    def unpack(self, /, *args: Any) -> tuple[Any, ...]:
        """Reverses `pack`."""
        return self._convert(self._step.unpack, args)

    def _give_parts(self, method: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
        call = _Objects(self._static, args, kwargs)
        args, kwargs = call.replace(_split(call.found))
        return method(*args, **kwargs)

    def _convert(self, method: Callable[..., Any], args: Args) -> tuple[Any, ...]:
        objects = _Objects(self._static, args, {}).found
        converted = _Objects(self._static, self._give_parts(method, args, {}), {})
        _write_back(objects, converted.found, dict(enumerate(_list_arrays(converted.found))))
        return converted.replace(objects)[0]


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles `function` as nnx.jit does. `options` are those of fp8opt.jit."""
    if function is None:
        return functools.partial(jit, **options)
    return functools.update_wrapper(Step(function, options), function, updated=())
