"""Weights that are quantized once and then passed as FP8: the `reuse-weights` convention.

Its functions also pass on to _storage the tensors that `msamp-level` packs.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax

from fp8opt import _state, _storage
from fp8opt._errors import Error, spell
from fp8opt._program import Program
from fp8opt._storage import Stored


@dataclasses.dataclass(frozen=True)
class Origin:
    # Codes mean something only to the function and options that made them.
    owner: Hashable = dataclasses.field(repr=False)
    index: int
    weight: jax.ShapeDtypeStruct
    # Not compared, so that packing beside another batch shape causes no new trace.
    program: Program = dataclasses.field(compare=False, repr=False)


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(eq=False, repr=False)
class Packed:
    """A weight's codes and scales, and the weight itself if the graph has another use for it."""

    origin: Origin
    arrays: tuple[Any, ...]
    wide: Any

    @staticmethod
    def is_packed(leaf: Any) -> bool:
        return isinstance(leaf, Packed | Stored)

    def __repr__(self) -> str:
        return f"<packed {spell(self.origin.weight)}>"

    def tree_flatten(self) -> tuple[tuple[Any, ...], Origin]:
        return (self.arrays, self.wide), self.origin

    @classmethod
    def tree_unflatten(cls, origin: Origin, children: Sequence[Any]) -> "Packed":
        return cls(origin, *children)


def describe(array: Any) -> Any:
    """The type of an array, with its sharding if that is fixed."""
    aval = jax.typeof(array)
    if isinstance(array, jax.core.Tracer):
        sharding = None if aval.sharding.mesh.empty else aval.sharding
    else:
        sharding = array.sharding if getattr(array, "committed", False) else None
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, sharding=sharding, weak_type=aval.weak_type)


def stand_in(leaf: Any) -> Any:
    """What the user's function is traced with in place of `leaf`."""
    if isinstance(leaf, Stored):
        return leaf.describe()
    if not isinstance(leaf, Packed):
        return leaf
    return leaf.origin.weight if leaf.wide is None else leaf.wide


def _interleave(packed: Sequence[int], leaves: Any) -> list[Any]:
    """The packed arrays in the module's order."""
    pending = {index: iter(leaves[index].arrays) for index in set(packed)}
    return [next(pending[index]) for index in packed]


def to_operands(
    program: Program, owner: Hashable, leaves: Sequence[Any], name: Callable[[int], str]
) -> list[Any]:
    """The arguments of @main that come before the state."""
    module = program.module
    leaves = _storage.widen_others(module, leaves)
    if module.stored:
        return _storage.to_operands(module, leaves, name)
    types = module.functions["pack"].results if module.packed else []
    operands = []
    for index, leaf in enumerate(leaves):
        wanted = [spell(t) for t, i in zip(types, module.packed, strict=True) if i == index]
        if isinstance(leaf, Packed):
            if leaf.origin.owner != owner or leaf.origin.index != index:
                raise Error(f"{name(index)} was packed by another step or as another argument")
            lacks_wide = leaf.wide is None and index not in module.dropped
            if lacks_wide or wanted not in ([], list(map(spell, leaf.arrays))):
                raise Error(
                    f"{name(index)} was packed for a call that uses it differently; "
                    "call step.pack with this call's arguments"
                )
        elif wanted:
            raise Error(
                f"with reuse_weights the step takes packed weights, but {name(index)} is not "
                "packed; call `args = step.pack(*args)` after each change of the weights"
            )
        if index not in module.dropped:
            operands.append(stand_in(leaf))
    return operands + _interleave(module.packed, leaves)


# `others` is there for its devices.
@functools.partial(jax.jit, keep_unused=True)
def _run_pack(program: Program, state: _state.State, weights: Any, others: Any) -> list[Any]:
    return program.call("pack", *weights, *_state.gather(state, program.module.layout))


@functools.partial(jax.jit, keep_unused=True)
def _run_unpack(program: Program, arrays: Any) -> list[Any]:
    return program.call("unpack", *arrays)


def pack(
    program: Program, owner: Hashable, state: _state.State, leaves: Sequence[Any]
) -> list[Any]:
    module = program.module
    if module.stored:
        return _storage.pack(program, leaves)
    indices = sorted(set(module.packed))
    others = [leaf for leaf in leaves if isinstance(leaf, jax.Array)]
    arrays = _run_pack(program, state, [leaves[index] for index in indices], others)
    results = list(leaves)
    for index in indices:
        own = tuple(array for array, i in zip(arrays, module.packed, strict=True) if i == index)
        origin = Origin(owner, index, describe(leaves[index]), program)
        results[index] = Packed(origin, own, None if index in module.dropped else leaves[index])
    return results


def unpack(tree: Any) -> Any:
    tree = jax.tree.map(
        lambda leaf: leaf.widen() if isinstance(leaf, Stored) else leaf,
        tree,
        is_leaf=Packed.is_packed,
    )
    leaves = jax.tree.leaves(tree, is_leaf=Packed.is_packed)
    nodes = {leaf.origin.index: leaf for leaf in leaves if isinstance(leaf, Packed)}
    if len(nodes) != sum(map(Packed.is_packed, leaves)):
        raise Error("unpack takes the results of one call of pack at a time")
    wide = {index: node.wide for index, node in nodes.items()}
    if dropped := [node for node in nodes.values() if node.wide is None]:
        program = dropped[0].origin.program
        if nodes.keys() != set(program.module.packed):
            raise Error("unpack needs all the weights that pack returned, and only those")
        arrays = _run_unpack(program, _interleave(program.module.packed, nodes))
        wide.update(zip(sorted(program.module.dropped), arrays, strict=True))
    return jax.tree.map(
        lambda leaf: wide[leaf.origin.index] if isinstance(leaf, Packed) else leaf,
        tree,
        is_leaf=Packed.is_packed,
    )
