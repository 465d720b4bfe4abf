"""Refuses a function that updates an NNX object in place, since fp8opt.jit would drop that."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax.extend.core import Literal, jaxprs_in_params

from fp8opt._arguments import Args, Kwargs
from fp8opt._errors import Error

_MOVES = {"copy", "pvary", "reshard", "sharding_constraint", "transpose"}


def _list_arrays(arguments: Any) -> dict[str, Any]:
    """Those of NNX's objects, by name. An nnx.State is a value, which nobody expects to change."""
    nnx = sys.modules.get("flax.nnx")
    if nnx is None:
        return {}
    kinds = getattr(nnx, "Pytree", nnx.Module), nnx.Variable
    objects = jax.tree.leaves(arguments, lambda value: isinstance(value, (*kinds, nnx.State)))
    return {
        f"{index}:{type(value).__name__}{jax.tree_util.keystr(path)}": array
        for index, value in enumerate(objects)
        if isinstance(value, kinds)
        for path, array in jax.tree.leaves_with_path(value)
        if isinstance(array, jax.Array | jax.ShapeDtypeStruct)
    }


def _find_forwarded(jaxpr: Any) -> list[int | None]:
    """For each result that only passes an argument on, its place from the last argument."""
    places: dict[Any, int | None] = {v: i - len(jaxpr.invars) for i, v in enumerate(jaxpr.invars)}

    def find(atom: Any) -> int | None:
        return None if isinstance(atom, Literal) else places.get(atom)

    for eqn in jaxpr.eqns:
        if eqn.primitive.name in _MOVES:
            places[eqn.outvars[0]] = find(eqn.invars[0])
        params = {name: value for name, value in eqn.params.items() if name != "cond_jaxpr"}
        bodies = [_find_forwarded(body) for body in jaxprs_in_params(params)]
        for result, first, *others in zip(eqn.outvars, *bodies, strict=False) if bodies else ():
            if first and -first <= len(eqn.invars) and all(each == first for each in others):
                places[result] = find(eqn.invars[first])
    return [find(atom) for atom in jaxpr.outvars]


def refuse_lost_updates(
    function: Callable[..., Any], options: Mapping[str, Any], args: Args, kwargs: Kwargs
) -> None:
    """`options` are those of jax.jit.

    NNX's own transformations write back every variable, so only the graph shows which ones change.
    """
    if not _list_arrays((args, kwargs)):
        return
    names: list[str] = []

    @functools.wraps(function)
    def probe(*args: Any, **kwargs: Any) -> Any:
        before = _list_arrays((args, kwargs))
        results = function(*args, **kwargs)
        after, returned = _list_arrays((args, kwargs)), {*map(id, jax.tree.leaves(results))}
        names.extend(name for name in before if name in after and id(after[name]) not in returned)
        return [(before[name], after[name]) for name in names]

    options = {name: value for name, value in options.items() if name != "out_shardings"}
    places = _find_forwarded(jax.jit(probe, **options).trace(*args, **kwargs).jaxpr.jaxpr)
    for name, old, new in zip(names, places[::2], places[1::2], strict=True):
        if old != new:
            raise Error(
                f"the function changes {name.partition(':')[2]} in place, which would be lost; "
                "`import fp8opt.nnx` and use fp8opt.nnx.jit, or return the object"
            )
