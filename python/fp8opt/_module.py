"""A compiled module (docs/formats.md): what it declares, and edits of it."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.mlir import ir, refine_polymorphic_shapes
from jax.extend.mlir.dialects import func, stablehlo
from jax.extend.mlir.passmanager import PassManager
from jax.interpreters import mlir

from fp8opt._errors import Error
from fp8opt._files import PathLike, write_module
from fp8opt._host_state import EMPTY, HostState, Layout

# Calls that hold the index or the address of a Python object.
PYTHON_CALLS = re.compile(r"xla_\w*python_\w*callback|CustomSPMDPartitioning|InspectSharding")
_TYPE_NAMES = re.compile(r"bool_|(u?int|b?float|complex)\d+\w*")


def to_text(module: Any) -> str:
    return module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)


@functools.cache
def _dtypes() -> dict[str, np.dtype]:
    dtypes = [np.dtype(getattr(jnp, name)) for name in dir(jnp) if _TYPE_NAMES.fullmatch(name)]
    return {str(mlir.dtype_to_ir_type(dtype)): dtype for dtype in dtypes}


class ArrayType(NamedTuple):
    """A size that is symbolic is None."""

    shape: tuple[Any, ...]
    dtype: np.dtype


class StoredEntry(NamedTuple):
    """An argument and a result of the original function that @main has as some arrays."""

    argument: int
    result: int
    arrays: list[str]


def _describe(type_: ir.Type) -> ArrayType:
    if not isinstance(type_, ir.RankedTensorType) or str(type_.element_type) not in _dtypes():
        raise Error(f"it takes or returns {type_}, which is not the type of an array")
    shape = [None if type_.is_dynamic_dim(axis) else n for axis, n in enumerate(type_.shape)]
    return ArrayType(tuple(shape), _dtypes()[str(type_.element_type)])


def _functions(module: Any) -> dict[str, Any]:
    return {op.sym_name.value: op for op in module.body if isinstance(op, func.FuncOp)}


def _get_attribute(module: Any, name: str, default: Any = None) -> Any:
    attributes = module.operation.attributes
    return attributes[name].value if name in attributes else default


def _make_main(module: Any, entry: str | None) -> bool:
    """Drops the other public functions. False if @main was the only entry already."""
    functions = _functions(module)
    marked = [name for name, op in functions.items() if "fp8.entry" in op.attributes]
    if "main" in functions and entry in (None, "main") and marked in ([], ["main"]):
        return False
    ours = ("pack", "unpack") if "fp8.packing" in module.operation.attributes else ()
    public = [
        name
        for name, op in functions.items()
        if _get_attribute(op, "sym_visibility", "public") == "public" and name not in ours
    ]
    names = marked or public
    if entry is None and (len(names) == 1 or "main" in names):
        entry = "main" if "main" in names else names[0]
    if entry is None or entry not in names:
        raise Error(f"give one of its entry functions as `entry`: {', '.join(names) or 'none'}")
    for name in set(public) - {entry}:
        functions[name].attributes["sym_visibility"] = ir.StringAttr.get("private")
    PassManager.parse("builtin.module(symbol-dce)").run(module.operation)
    main = _functions(module)[entry]
    ir.SymbolTable.set_symbol_name(main, "main")
    # An entry that uses no scales has no state, though the others do.
    has_state = "arg_attrs" in main.attributes and any("fp8.state" in a for a in main.arg_attrs)
    if not has_state and "fp8.state_layout" in module.operation.attributes:
        del module.operation.attributes["fp8.state_layout"]
    return True


class Function:
    """The signature of a public function, with its state."""

    def __init__(self, op: Any) -> None:
        self.inputs = [_describe(type_) for type_ in op.type.inputs]
        self.results = [_describe(type_) for type_ in op.type.results]
        attributes = op.attributes["res_attrs"] if "res_attrs" in op.attributes else []  # noqa: SIM401
        self.result_paths: list[str] = [
            each["jax.result_info"].value for each in attributes if "jax.result_info" in each
        ]


class Module:
    """Raises Error if `text` is not a compiled module that this release can run.

    Its function `entry` becomes @main.
    """

    def __init__(self, text: str, entry: str | None = None) -> None:
        self.text = text
        with mlir.make_ir_context():
            try:
                module = ir.Module.parse(text)
            except ir.MLIRError as error:
                reason = error.error_diagnostics[0]
                raise Error(f"{reason.message[:300]}, at {reason.location}") from None
            try:
                self._read(module, entry)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise Error(f"its fp8 attributes are damaged: {error!r}") from None

    def _read(self, module: ir.Module, entry: str | None) -> None:
        _check_version("it", _get_attribute(module, "fp8.version"))
        if _make_main(module, entry):
            self.text = to_text(module)
        self.target: str = _get_attribute(module, "fp8.target")
        self.report: str = _get_attribute(module, "fp8.report", "null")
        self.partitions: int = _get_attribute(module, "mhlo.num_partitions", 1)
        layout = _get_attribute(module, "fp8.state_layout")
        self.layout = HostState.create(layout).layout if layout else EMPTY
        if self.layout.updates:
            self.layout = self.layout.keeping((json.loads(self.report) or {}).get("wide", []))
        self.num_state = 3 * len(self.layout.json["groups"])
        self.stats_layout: str | None = _get_attribute(module, "fp8.stats_layout")
        packing = json.loads(_get_attribute(module, "fp8.packing", '{"version": 1}'))
        _check_version("its packing", packing["version"], latest=3)
        self.stored = [StoredEntry(**entry) for entry in packing.get("stored", [])]
        self.packed: list[int] = packing.get("packed", [])
        self.dropped: list[int] = packing.get("dropped", [])

        functions = _functions(module)
        names = ["main", "pack", "unpack"] if self.packed or self.stored else ["main"]
        if missing := [name for name in names if name not in functions]:
            raise Error(f"it has no function @{missing[0]}")
        self.functions = {name: Function(functions[name]) for name in names}
        state = [ArrayType(array.shape, array.dtype) for array in self.layout.zeros()]
        main = self.functions["main"]
        if state and not state == main.inputs[-len(state) :] == main.results[-len(state) :]:
            raise Error("its last arguments and results are not the state in its layout")
        if self.stored:
            self._check_stored()

    def _check_stored(self) -> None:
        pack, main = self.functions["pack"], self.functions["main"]
        for side, types in enumerate((main.inputs, main.results)):
            places = self.locate_stored(side)
            if [each for place in places for each in types[place]] != pack.results:
                raise Error("its packing does not describe its arguments and results")
        if len(pack.inputs) != len(self.stored):
            raise Error("its packing does not describe its function @pack")

    def locate_stored(self, side: int) -> list[slice]:
        """Where @main has each stored tensor: among its arguments on side 0, or its results."""
        places, shift = {}, 0
        for entry in sorted(self.stored, key=lambda entry: entry[side]):
            start = (entry.result if side else entry.argument) + shift
            places[entry.argument] = slice(start, start + len(entry.arrays))
            shift += len(entry.arrays) - 1
        return [places[entry.argument] for entry in self.stored]

    def _restore(self, types: list[ArrayType], side: int) -> list[ArrayType]:
        """Puts each stored tensor in place of its arrays."""
        originals = self.functions["pack"].inputs if self.stored else []
        pairs = zip(self.locate_stored(side), originals, strict=True)
        for place, original in sorted(pairs, key=lambda pair: -pair[0].start):
            types[place] = [original]
        return types

    @property
    def arguments(self) -> list[ArrayType]:
        """What the function took before it was compiled."""
        inputs = self.functions["main"].inputs
        arguments = inputs[: len(inputs) - len(self.packed) - self.num_state]
        weights = sorted(set(self.packed))
        for index in sorted(self.dropped):
            arguments.insert(index, self.functions["pack"].inputs[weights.index(index)])
        return self._restore(arguments, 0)

    @property
    def calibrated_layout(self) -> Layout:
        """The slots that need a scale from earlier steps. MS-AMP's can use the current amax."""
        recipe = (json.loads(self.report) or {}).get("recipe", {})
        return EMPTY if "msamp-level" in recipe and "recipe" not in recipe else self.layout

    @property
    def results(self) -> list[ArrayType]:
        """What the function returned before it was compiled."""
        results = self.functions["main"].results
        return self._restore(results[: self.num_own_results], 1)

    @property
    def num_own_results(self) -> int:
        """Those of @main that come before its statistics and its state."""
        return len(self.functions["main"].results) - self.num_state - bool(self.stats_layout)

    def extract(self, entry: str) -> ir.Module:
        """Parses into the current context, with `entry` as @main and no other entry."""
        module = ir.Module.parse(self.text)
        functions = _functions(module)
        for name in self.functions.keys() - {entry}:
            functions[name].erase()
        ir.SymbolTable.set_symbol_name(functions[entry], "main")
        return module

    def specialize(self, shapes: Sequence[tuple[int, ...]]) -> "Module":
        """Fixes any symbolic sizes, given the shapes of `arguments`."""
        if not any(None in argument.shape for argument in self.arguments):
            return self
        shapes = [shape for index, shape in enumerate(shapes) if index not in self.dropped]
        for place in self.locate_stored(0):
            arrays = self.functions["main"].inputs[place]
            shapes[place.start : place.start + 1] = [array.shape for array in arrays]
        with mlir.make_ir_context(), ir.Location.unknown():
            module = ir.Module.parse(self.text)
            _fix_shapes(_functions(module)["main"], shapes)
            try:
                refined = refine_polymorphic_shapes(
                    mlir.module_to_bytecode(module),
                    enable_shape_assertions=True,
                    validate_static_shapes=True,
                    enable_shardy=True,
                )
            except jax.errors.JaxRuntimeError as error:
                reason = str(error).partition("\n")[0]
                raise Error(f"the module does not take these shapes: {reason}") from None
            return Module(to_text(ir.Module.parse(refined)))

    def bind(self, constants: Mapping[int, np.ndarray]) -> "Module":
        """A module with no state, whose @main has `constants` in place of some arguments."""
        with mlir.make_ir_context(), ir.Location.unknown():
            module = self.extract("main")
            for name in ("fp8.state_layout", "fp8.stats_layout", "fp8.packing"):
                if name in module.operation.attributes:
                    del module.operation.attributes[name]
            _bind_arguments(_functions(module)["main"], constants, len(self.results))
            return Module(to_text(module))

    def save(self, path: PathLike) -> None:
        if call := PYTHON_CALLS.search(self.text):
            raise Error(
                f"cannot save a step that calls back into this Python process ({call[0]}); "
                "remove jax.debug.print and other callbacks"
            )
        write_module(path, self.text)


def _check_version(subject: str, version: int | None, latest: int = 1) -> None:
    if version is None:
        raise Error("it has no 'fp8.version'; compile it with `fp8-opt --fp8-pipeline`")
    if version not in range(1, latest + 1):
        known = "version 1" if latest == 1 else f"versions up to {latest}"
        raise Error(
            f"{subject} has version {version}, but this release reads {known}; upgrade fp8-opt"
        )


def _update_type(main: Any, results: Sequence[ir.Type]) -> None:
    inputs = [argument.type for argument in main.arguments]
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))


def _fix_shapes(main: Any, shapes: Sequence[tuple[int, ...]]) -> None:
    with ir.InsertionPoint.at_block_begin(main.entry_block):
        for argument, shape in zip(main.arguments, shapes, strict=False):
            if not argument.type.has_static_shape:
                symbolic = stablehlo.ConvertOp(argument.type, argument)
                argument.replace_all_uses_except(symbolic.result, symbolic.operation)
                argument.set_type(ir.RankedTensorType.get(shape, argument.type.element_type))
    _update_type(main, main.type.results)


def _bind_arguments(main: Any, constants: Mapping[int, np.ndarray], num_results: int) -> None:
    block = main.entry_block
    kept = [index for index in range(len(block.arguments)) if index not in constants]
    *_, terminator = block.operations
    results = list(terminator.operands)[:num_results]
    with ir.InsertionPoint(terminator):
        func.ReturnOp(results)
    terminator.erase()

    with ir.InsertionPoint.at_block_begin(block):
        for index in sorted(constants, reverse=True):
            argument = block.arguments[index]
            if any(True for _ in argument.uses):
                with argument.location:
                    value = mlir.ir_constant(constants[index])
                    # Without a barrier XLA folds codes into wide constants, and rounds
                    # differently where it can combine scales.
                    value = stablehlo.OptimizationBarrierOp([value]).results[0]
                argument.replace_all_uses_with(value)
            block.erase_argument(index)

    _update_type(main, list(main.type.results)[:num_results])
    for name, indices in (("arg_attrs", kept), ("res_attrs", range(num_results))):
        if name in main.attributes:
            main.attributes[name] = ir.ArrayAttr.get([main.attributes[name][i] for i in indices])
