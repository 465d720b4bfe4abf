"""Weights and moments that a step takes and returns in narrow types: `msamp-level`."""

import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fp8opt._errors import Error, spell
from fp8opt._module import Module
from fp8opt._program import Program


@dataclasses.dataclass(frozen=True)
class Original:
    """How the user's function has the tensor. It names no device, so it can be pickled."""

    dtype: np.dtype
    spec: jax.sharding.PartitionSpec


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(eq=False, repr=False)
class Stored:
    """The arrays of one tensor, by the names in docs/formats.md."""

    original: Original
    arrays: dict[str, Any]

    def __repr__(self) -> str:
        return f"<stored {self.original.dtype}: {self.arrays}>"

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Any]:
        children = [(jax.tree_util.DictKey(name), array) for name, array in self.arrays.items()]
        return children, self.tree_flatten()[1]

    def tree_flatten(self) -> tuple[list[Any], Any]:
        return list(self.arrays.values()), (self.original, tuple(self.arrays))

    @classmethod
    def tree_unflatten(cls, aux: Any, children: Sequence[Any]) -> "Stored":
        return cls(aux[0], dict(zip(aux[1], children, strict=True)))

    def describe(self) -> jax.ShapeDtypeStruct:
        """What the user's function is traced with."""
        values = self.arrays["values"]
        return jax.ShapeDtypeStruct(values.shape, self.original.dtype, sharding=self._locate())

    def widen(self) -> Any:
        """The tensor as the user's function has it. Unlike @unpack, this needs no other tensor."""
        values, scale_inv = self.arrays["values"], self.arrays.get("scale_inv", np.float32(1))
        return _widen(values, scale_inv, self.original.dtype, self._locate())

    def _locate(self) -> jax.NamedSharding | None:
        sharding = _get_sharding(self.arrays["values"])
        if sharding is None:
            return None
        # A checkpoint may have been put on a mesh with other axes.
        spec, names = self.original.spec, set(sharding.mesh.axis_names)
        fits = names.issuperset(jax.tree.leaves(tuple(spec)))
        return jax.NamedSharding(sharding.mesh, spec if fits else jax.P())


def _get_sharding(array: Any) -> jax.NamedSharding | None:
    is_traced = isinstance(array, jax.core.Tracer)
    sharding = getattr(jax.typeof(array) if is_traced else array, "sharding", None)
    if not isinstance(sharding, jax.NamedSharding) or sharding.mesh.empty:
        return None
    return None if sharding.mesh.manual_axes else sharding


@functools.partial(jax.jit, static_argnums=(2, 3))
def _widen(values: Any, scale_inv: Any, dtype: np.dtype, sharding: Any) -> Any:
    if sharding is not None:
        is_explicit = sharding.mesh.are_all_axes_explicit
        values = (jax.reshard if is_explicit else jax.lax.with_sharding_constraint)(
            values, sharding
        )
    scales = jnp.expand_dims(scale_inv, range(scale_inv.ndim, values.ndim))
    return (values.astype(jnp.float32) * scales).astype(dtype)


def to_operands(module: Module, leaves: Sequence[Any], name: Callable[[int], str]) -> list[Any]:
    """The arguments of @main that come before the state."""
    stored = {entry.argument: entry for entry in module.stored}
    operands: list[Any] = []
    for index, leaf in enumerate(leaves):
        if index not in stored:
            operands.append(leaf)
            continue
        if not isinstance(leaf, Stored):
            raise Error(
                f"with msamp_level the step takes packed arguments, but {name(index)} is not "
                "packed; call `args = step.pack(*args)` once, before the first step"
            )
        wanted = module.functions["main"].inputs[len(operands) :][: len(stored[index].arrays)]
        arrays = list(leaf.arrays.values())
        # Version 2 of the packing had a second moment in f16, with the same scale.
        if (arrays[0].dtype, wanted[0].dtype, len(arrays)) == (jnp.float16, jnp.bfloat16, 2):
            arrays[0] = arrays[0].astype(jnp.bfloat16)
        if spell(*wanted) != spell(*arrays):
            raise Error(
                f"the step stores {name(index)} as {spell(*wanted)}, but it was packed as "
                f"{spell(*leaf.arrays.values())}; use `args = step.pack(*step.unpack(*args))`"
            )
        operands += arrays
    return operands


def widen_others(module: Module, leaves: Sequence[Any]) -> list[Any]:
    """A step that does not store a tensor, such as one for evaluation, still takes it packed."""
    stored = {entry.argument for entry in module.stored}
    return [
        leaf.widen() if isinstance(leaf, Stored) and index not in stored else leaf
        for index, leaf in enumerate(leaves)
    ]


def from_results(module: Module, leaves: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """The leaves of the function's result, from the results of @main."""
    stored, pending = {entry.result: entry for entry in module.stored}, iter(outputs)
    results = []
    for index in range(len(module.results)):
        if entry := stored.get(index):
            arrays = dict(zip(entry.arrays, pending, strict=False))
            results.append(Stored(_describe_original(leaves[entry.argument]), arrays))
        else:
            results.append(next(pending))
    return results


def _describe_original(leaf: Any) -> Original:
    if isinstance(leaf, Stored):
        return leaf.original
    sharding = _get_sharding(leaf)
    return Original(jax.typeof(leaf).dtype, sharding.spec if sharding else jax.P())


# `others` is there for its devices.
@functools.partial(jax.jit, keep_unused=True)
def _run_pack(program: Program, tensors: Any, others: Any) -> list[Any]:
    return program.call("pack", *tensors)


def _introduce_to_flax() -> None:
    """Its checkpoints take only the nodes that it knows, and we do not depend on it."""
    if serialization := sys.modules.get("flax.serialization"):
        serialization.register_serialization_state(
            Stored,
            lambda stored: dict(stored.arrays),
            lambda like, saved: Stored(like.original, {name: saved[name] for name in like.arrays}),
            override=True,
        )


def pack(program: Program, leaves: Sequence[Any]) -> list[Any]:
    _introduce_to_flax()
    entries = program.module.stored
    others = [leaf for leaf in leaves if isinstance(leaf, jax.Array)]
    arrays = iter(_run_pack(program, [leaves[entry.argument] for entry in entries], others))
    results = list(leaves)
    for entry in entries:
        own = dict(zip(entry.arrays, itertools.islice(arrays, len(entry.arrays)), strict=True))
        results[entry.argument] = Stored(_describe_original(leaves[entry.argument]), own)
    return results
