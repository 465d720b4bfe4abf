"""fp8opt.load: runs a module that was compiled earlier."""

import ast
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from fp8opt import _packing
from fp8opt._arguments import Call
from fp8opt._errors import Error, spell
from fp8opt._files import PathLike, read_module
from fp8opt._host_state import Layout
from fp8opt._jit import split_options
from fp8opt._module import PYTHON_CALLS, Module
from fp8opt._program import Program
from fp8opt._state import State
from fp8opt._step import Step

_LINALG = r"Dialect `(linalg|tensor|llvm|memref|scf)'"
_KEY = re.compile(r"""\[(\d+|'[^'\\]*')\]""")


def load(
    path: PathLike, *, entry: str | None = None, state: State | None = None, **jit_options: Any
) -> Step:
    """Opens a module from `step.save` or the fp8-opt tool. It needs no compiler.

    A module holds machine code: load only those that you trust. The step takes any pytrees whose
    leaves are the module's arguments. `jit_options` are those of jax.jit, such as donation.
    `entry` chooses among several functions.
    """
    jit_options, compiler_options = split_options(jit_options)
    if compiler_options:
        raise Error(f"'{path}' is already compiled, so it takes no '{min(compiler_options)}'")
    text = ""
    try:
        text = read_module(path)
        module = Module(text, entry)
        if call := PYTHON_CALLS.search(module.text):
            raise Error(f"it calls back into the process that exported it ({call[0]})")
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from None
    except UnicodeDecodeError:
        raise Error(f"cannot load '{path}': it is not MLIR text") from None
    except Error as error:
        cause = str(error)
        if 'fp8.host = "linalg"' in text or re.search(_LINALG, cause):
            cause = "it is a linalg module, which JAX cannot run; use fp8-run"
        elif re.search(r"\b(ml_program|util)\.global", text):
            cause = "it keeps values in globals, which JAX cannot run; compile it with IREE"
        raise Error(f"cannot load '{path}': {cause}") from None

    def build(call: Call, state: Layout) -> Program:
        fixed = module.specialize(_check_arguments(module, call))
        avals = [jax.core.ShapedArray(result.shape, result.dtype) for result in fixed.results]
        return Program(fixed, _guess_result_tree(module, call), avals)

    step = Step(build, module, None, jit_options, state)
    step._latest = Program(module, None, ())
    return step


def _check_arguments(module: Module, call: Call) -> list[tuple[int, ...]]:
    """Returns their shapes."""
    expected = module.arguments
    if len(call.leaves) != len(expected):
        raise Error(
            f"the module takes {len(expected)} arrays, but got {len(call.leaves)}; "
            "jax.jit leaves out unused arguments unless it is given keep_unused=True"
        )
    shapes = []
    for index, (leaf, wanted) in enumerate(zip(call.leaves, expected, strict=True)):
        given = jax.typeof(_packing.stand_in(leaf))
        if jax.dtypes.issubdtype(given.dtype, jax.dtypes.prng_key):
            given = jax.eval_shape(jax.random.key_data, leaf)
        fits = all(n in (None, m) for n, m in zip(wanted.shape, given.shape, strict=False))
        if not fits or (given.ndim, given.dtype) != (len(wanted.shape), wanted.dtype):
            raise Error(
                f"the module takes {spell(wanted)} as {call.name_leaf(index)}, "
                f"but got {spell(given)}"
            )
        shapes.append(given.shape)
    return shapes


def _guess_result_tree(module: Module, call: Call) -> Any:
    """Rebuilds the results' pytree from the paths that JAX recorded, or else gives a tuple."""
    count = len(module.results)
    paths = [path.removeprefix("result") for path in module.functions["main"].result_paths]
    if len(paths) != count:
        return jax.tree.structure(0 if count == 1 else (0,) * count)
    # A path does not say which class a node had, but a train step returns what it was given.
    args, _ = call.replace_leaves(0 for _ in call.leaves)
    known = {_list_paths(arg): arg for arg in args if not isinstance(arg, tuple | list) or arg}
    return jax.tree.structure(_build_tree(paths, known))


def _list_paths(tree: Any) -> tuple[str, ...]:
    return tuple(jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree))


def _build_tree(paths: Sequence[str], known: Mapping[tuple[str, ...], Any]) -> Any:
    if list(paths) == [""]:
        return 0
    if tuple(paths) in known:
        return known[tuple(paths)]
    matches = [match for path in paths if (match := _KEY.match(path))]
    if len(matches) == len(paths):
        groups = [
            (ast.literal_eval(key), _build_tree([m.string[m.end() :] for m in group], known))
            for key, group in itertools.groupby(matches, lambda match: match[1])
        ]
        keys = [key for key, _ in groups]
        if all(isinstance(key, int) for key in keys):
            return tuple(child for _, child in groups)
        if keys == sorted(set(keys)):
            return dict(groups)
    return (0,) * len(paths)
