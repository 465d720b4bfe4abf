"""A compiled module as a JAX primitive, so that JAX shards, donates and dispatches it."""

import dataclasses
import functools
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func
from jax.interpreters import ad, batching, mlir

from fp8opt import _runtime
from fp8opt._errors import Error
from fp8opt._module import PYTHON_CALLS, Module

_LAUNCHES = {"fp8_launch_cpu": "cpu", "fp8_launch_cuda": "cuda"}
SCALED_DOT = '"xla.scaled_dot"'


def lacks_scaled_dot(flags: Mapping[str, Any]) -> bool:
    """XLA has an MXFP8 product only in its Triton kernels, and fails on one when they are off."""
    name = "xla_gpu_enable_triton_gemm"
    settings = re.findall(rf"--{name}=(\w+)", os.environ.get("XLA_FLAGS", ""))
    return str(flags.get(name, settings[-1] if settings else True)).lower() in ("false", "0")


@jax.tree_util.register_static
@dataclasses.dataclass(eq=False, repr=False)
class Program:
    """A step, compiled for one set of argument types."""

    module: Module
    result_tree: Any
    result_avals: Sequence[Any]
    # The rest is known only for a module that was traced in this process.
    jaxpr: Any = None
    callbacks: Sequence[Any] = ()
    keepalive: Any = None
    compile_for_devices: Callable[[int], Module] | None = None
    compile_for_flags: Callable[[Mapping[str, Any]], Module] | None = None

    def call(self, entry: str, *operands: Any) -> list[Any]:
        # JAX looks in a primitive's jaxpr for the devices that shard_map and constraints name.
        return _call_p.bind(*operands, program=self, entry=entry, jaxpr=self.jaxpr)


_call_p = Primitive("fp8_call")
_call_p.multiple_results = True


@_call_p.def_impl
def _run(*operands: Any, **params: Any) -> list[Any]:
    with jax.disable_jit(False):
        return jax.jit(lambda *values: _call_p.bind(*values, **params))(*operands)


@_call_p.def_effectful_abstract_eval
def _infer(*operands: Any, program: Program, entry: str, jaxpr: Any) -> tuple[list[Any], Any]:
    results = program.module.functions[entry].results
    avals = [jax.core.ShapedArray(result.shape, result.dtype) for result in results]
    if entry != "main":
        return avals, frozenset()
    known = list(program.result_avals)
    for place in sorted(program.module.locate_stored(1), key=lambda place: place.start):
        known[place.start : place.start + 1] = avals[place]
    avals[: len(known)] = known
    return avals, jaxpr.effects if jaxpr is not None else frozenset()


def _refuse_transform(*args: Any, **params: Any) -> Any:
    raise Error(
        "a compiled FP8 step cannot be differentiated or vectorized; "
        "move jax.grad and jax.vmap inside the function that fp8opt.jit compiles"
    )


ad.primitive_jvps[_call_p] = _refuse_transform
batching.fancy_primitive_batchers[_call_p] = _refuse_transform


def _count_devices(axes: Any) -> int:
    """Those that XLA partitions over by itself, which leaves out a shard_map's."""
    if isinstance(axes, mlir.ShardingContext):
        return axes.num_devices
    return math.prod(n for name, n in axes.mesh.shape.items() if name not in axes.manual_axes)


def _fit_devices(program: Program, count: int) -> Module:
    """XLA cannot partition a kernel: it would gather the operands and repeat the work."""
    module = program.module
    has_kernels = any(name in module.text for name in (*_LAUNCHES, SCALED_DOT))
    if module.partitions == count or (module.partitions == 1 and not has_kernels):
        return module
    if program.compile_for_devices:
        program.module = program.compile_for_devices(count)
        return program.module
    if module.partitions == 1:
        raise Error(
            f"the module's kernels are for one device, but it is called on {count}; "
            "export the sharded step, or compile it with target=portable"
        )
    raise Error(
        f"the module is for {module.partitions} devices, but is called on {count}; "
        "put its arguments on a mesh of that size"
    )


def _ready_kernels(module: Module, platforms: Sequence[str]) -> None:
    for name, platform in _LAUNCHES.items():
        if name not in module.text:
            continue
        if set(platforms) != {platform}:
            raise Error(
                f"the module was compiled for target={module.target}, which cannot run on "
                f"{', '.join(platforms)}; to run it here, give no target and no gpu"
            )
        _runtime.register_ffi()


def _adopt_callbacks(module: ir.Module, callbacks: Sequence[Any], context: Any) -> None:
    """A callback is named by its index in the executable's list, which may have others."""
    offset = len(context.host_callbacks)
    context.host_callbacks.extend(callbacks)

    def renumber(op: Any) -> ir.WalkResult:
        if op.name == "stablehlo.custom_call":
            target = op.attributes["call_target_name"].value
            if target.startswith("xla_") and "python" in target:
                config = {each.name: each.attr for each in op.attributes["mhlo.backend_config"]}
                index = config["index"]
                config["index"] = ir.IntegerAttr.get(index.type, index.value + offset)
                op.attributes["mhlo.backend_config"] = ir.DictAttr.get(config)
        return ir.WalkResult.ADVANCE

    if offset:
        module.operation.walk(renumber)


def _forget_donation(main: Any) -> None:
    """Only the outermost function may alias its arguments."""
    if "arg_attrs" in main.attributes:
        donation = ("tf.aliasing_output", "jax.buffer_donor")
        main.attributes["arg_attrs"] = ir.ArrayAttr.get(
            [
                ir.DictAttr.get({a.name: a.attr for a in attributes if a.name not in donation})
                for attributes in main.attributes["arg_attrs"]
            ]
        )


def _lower(ctx: Any, *operands: ir.Value, program: Program, entry: str, jaxpr: Any) -> Any:
    context = ctx.module_context
    module = _fit_devices(program, _count_devices(context.axis_context))
    _ready_kernels(module, context.platforms)
    callee = module.extract(entry)
    if program.callbacks:
        _adopt_callbacks(callee, program.callbacks, context)
    # jax.export refuses a module that needs objects of this process.
    if PYTHON_CALLS.search(module.text):
        context.add_keepalive(program.keepalive)
    main: Any = ir.SymbolTable(callee.operation)["main"]
    _forget_donation(main)
    result_types = main.type.results
    name = mlir.merge_mlir_modules(context.module, f"fp8_{entry}", callee, context.symbol_table)
    return func.CallOp(result_types, ir.FlatSymbolRefAttr.get(name), list(operands)).results


mlir.register_lowering(_call_p, _lower, cacheable=False)


def refuse_if_run(message: str) -> None:
    """Raises Error when the current trace is lowered or run, which jax.eval_shape never does."""
    _refusal_p.bind(message=message)


def _refuse(*_: Any, message: str) -> Any:
    raise Error(message)


@functools.cache
def _find_harmless_effect() -> Any:
    """Keeps an op with no results alive. JAX allows a debug callback's effect everywhere."""
    return jax.make_jaxpr(lambda: jax.debug.callback(lambda: None))().effects


_refusal_p = Primitive("fp8_refusal")
_refusal_p.multiple_results = True
_refusal_p.def_impl(_refuse)
_refusal_p.def_effectful_abstract_eval(lambda message: ([], _find_harmless_effect()))
mlir.register_lowering(_refusal_p, _refuse, cacheable=False)
