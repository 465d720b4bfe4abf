"""Tells a call's arrays from its static arguments, and finds their devices, as jax.jit does."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.extend.core

from fp8opt._packing import Packed

Args = Sequence[Any]
Kwargs = Mapping[str, Any]


class Selection:
    """The arguments that a pair such as `static_argnums` and `static_argnames` picks."""

    def __init__(self, function: Callable[..., Any] | None, numbers: Any, names: Any) -> None:
        self.numbers = _to_tuple(numbers)
        self.names = _to_tuple(names)
        if function is None or (numbers is None) == (names is None):
            return
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            return
        for number, parameter in enumerate(parameters):
            if parameter.kind is not parameter.POSITIONAL_OR_KEYWORD:
                continue
            if names is None and number in self.numbers:
                self.names += (parameter.name,)
            if numbers is None and parameter.name in self.names:
                self.numbers += (number,)

    def after_state(self, kind: str) -> dict[str, Any]:
        """The options for jax.jit of a function that takes the state first."""
        numbers = tuple(number + (number >= 0) for number in self.numbers)
        return {f"{kind}_argnums": numbers, f"{kind}_argnames": self.names}

    def others(self, args: Args, kwargs: Kwargs) -> tuple[dict[int, Any], dict[str, Any]]:
        return (
            {i: a for i, a in enumerate(args) if {i, i - len(args)}.isdisjoint(self.numbers)},
            {name: value for name, value in kwargs.items() if name not in self.names},
        )


def _to_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


class Call:
    """The arguments of one call. A packed weight counts as one leaf."""

    def __init__(
        self,
        static: Selection,
        args: Args,
        kwargs: Kwargs,
        is_leaf: Callable[[Any], bool] = Packed.is_packed,
    ) -> None:
        self.args, self.kwargs = args, kwargs
        self.dynamic = static.others(args, kwargs)
        self.leaves, self._tree = jax.tree.flatten(self.dynamic, is_leaf=is_leaf)

    def replace_leaves(self, leaves: Iterable[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        positional, named = jax.tree.unflatten(self._tree, leaves)
        args = tuple(positional.get(index, value) for index, value in enumerate(self.args))
        return args, {**self.kwargs, **named}

    def name_leaf(self, index: int) -> str:
        path, _ = jax.tree.leaves_with_path(self.dynamic, is_leaf=Packed.is_packed)[index]
        return ("args", "kwargs")[path[0].idx] + jax.tree_util.keystr(path[1:])


def find_sharding(tree: Any) -> jax.sharding.Sharding | None:
    """The sharding that decides where a call runs, among arrays and shardings in `tree`."""
    if is_eager() and not (mesh := jax.sharding.get_mesh()).empty:
        return jax.NamedSharding(mesh, jax.P())
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, jax.core.Tracer) or not getattr(leaf, "committed", True):
            continue
        sharding = getattr(leaf, "sharding", leaf)
        is_abstract = isinstance(getattr(sharding, "mesh", None), jax.sharding.AbstractMesh)
        if isinstance(sharding, jax.sharding.Sharding) and not is_abstract:
            return sharding
    return None


def find_device(sharding: jax.sharding.Sharding | None) -> Any:
    """One of those that a call runs on; this process's own, if it has any."""
    if sharding:
        devices: Any = sharding.device_set
        return min(devices, key=lambda device: (not is_at_hand(device), device.id))
    chosen = jax.default_device.value
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def is_at_hand(device: Any) -> bool:
    """False for another process's, and for one that XLA only compiles for."""
    return not is_compile_only(device) and device.process_index == device.client.process_index()


def is_compile_only(device: Any) -> bool:
    return device.client.runtime_type == "compile_only_runtime"


def _trace_type() -> type:
    return type(jax.extend.core.find_top_trace(()))


with jax.core.eval_context():
    _EAGER = _trace_type()


def is_eager() -> bool:
    """False inside jit, scan, grad and the like, even with no tracer at hand."""
    return _trace_type() is _EAGER
