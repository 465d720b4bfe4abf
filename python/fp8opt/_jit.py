"""fp8opt.jit: exports a function through JAX, and has fp8-opt compile it."""

import difflib
import functools
import inspect
import os
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, overload

import jax
from jax.extend.mlir import ir

from fp8opt import _choice, _gpu, _options, _packing, _quantized
from fp8opt._arguments import Call, find_device, find_sharding, is_at_hand
from fp8opt._compiler import compile_module, resolve_options
from fp8opt._errors import Error, warn
from fp8opt._host_state import Layout
from fp8opt._module import Module, to_text
from fp8opt._program import Program, lacks_scaled_dot
from fp8opt._state import State
from fp8opt._step import Step
from fp8opt._updates import refuse_lost_updates

_JIT_OPTIONS = frozenset(inspect.signature(jax.jit).parameters) - {"fun"}
_LOWERING = threading.RLock()


@overload
def jit(function: Callable[..., Any], /, *, state: State | None = None, **options: Any) -> Step: ...
@overload
def jit(*, state: State | None = None, **options: Any) -> Callable[[Callable[..., Any]], Step]: ...
def jit(
    function: Callable[..., Any] | None = None, /, *, state: State | None = None, **options: Any
) -> Any:
    """Compiles `function` as jax.jit does, with the products of its weights in FP8.

    `options` are those of jax.jit and those of fp8-opt, with `_` for `-`. `state` is another
    step's, to share its scales.
    """
    if function is None:
        return functools.partial(jit, state=state, **options)
    jit_options, fp8_options = split_options(options)
    # For its checks of the options, whose messages then speak of the user's function.
    jax.jit(function, **jit_options)
    builder = _Builder(function, jit_options, fp8_options, state)
    step = Step(
        builder.build, (function, _options.to_text(fp8_options)), function, jit_options, state
    )
    step._find_report_path = builder.find_report_path
    return functools.update_wrapper(step, function, updated=())


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Those for jax.jit, and those for fp8-opt."""
    ours = _options.normalize({k: v for k, v in options.items() if k not in _JIT_OPTIONS})
    for name in options.keys() - _JIT_OPTIONS:
        if near := difflib.get_close_matches(name, _JIT_OPTIONS, 1, cutoff=0.85):
            raise Error(f"unknown option '{name}'; did you mean '{near[0]}', of jax.jit?")
    return {k: v for k, v in options.items() if k in _JIT_OPTIONS}, ours


class _Builder:
    def __init__(
        self,
        function: Callable[..., Any],
        jit_options: Mapping[str, Any],
        options: dict[str, str],
        shared: State | None,
    ) -> None:
        outer = ("donate_argnums", "donate_argnames", "compiler_options")
        inner = {name: value for name, value in jit_options.items() if name not in outer}
        self._function, self._jit_options = function, inner
        self._widening = _quantized.widen_arguments(function)
        self._shardings = [jit_options.get(name) for name in ("in_shardings", "out_shardings")]
        self._given, self._shared = options, shared
        self._flags = jit_options.get("compiler_options") or {}

    @functools.cached_property
    def _options(self) -> dict[str, str]:
        """Read once, so that all shapes of a step have one recipe whatever becomes of its file."""
        options = resolve_options(self._given)
        if options.get("target") == "dialect":
            raise Error("target='dialect' gives a module that JAX cannot run; use the fp8-opt tool")
        if "report" in options:
            options["report"] = os.path.abspath(options["report"])
        return options

    def find_report_path(self) -> str | None:
        return self._options.get("report")

    def build(self, call: Call, state: Layout) -> Program:
        args, kwargs = call.replace_leaves(map(_packing.stand_in, call.leaves))
        function = self._widening if _quantized.has_any(call.dynamic) else self._function
        export = jax.jit(function, **{**self._jit_options, "keep_unused": True})
        traced = export.trace(*args, **kwargs)
        _refuse_closed_over_tracers(traced)
        _refuse_symbolic_sizes(traced)
        refuse_lost_updates(function, self._jit_options, args, kwargs)
        lowered = lower_without_sources(traced)
        callbacks = _find_callbacks(lowered)
        source = lowered.compiler_ir()
        _refuse_hidden_values(traced, source)

        device = find_device(find_sharding((self._shardings, call.leaves)))
        text, options = to_text(source), describe_device(self._options, device)
        exported_for = source.operation.attributes["mhlo.num_partitions"].value

        def compile_for(devices: int, flags: Mapping[str, Any] | None = None) -> Module:
            lacks = "gpu" in options and lacks_scaled_dot({**self._flags, **(flags or {})})
            settings = {"library-lacks": "mx", **options} if lacks else options
            return self._compile(_set_partitions(text, exported_for, devices), settings, state)

        # JAX counts only the devices that it sees, and under an outer trace it may see none.
        tracers = [a for a in jax.tree.leaves(call.leaves) if isinstance(a, jax.core.Tracer)]
        meshes = [jax.typeof(tracer).sharding.mesh for tracer in tracers]
        devices = max([exported_for, *(m.size for m in meshes if not m.manual_axes)])
        return Program(
            compile_for(devices),
            traced.out_tree,
            traced.jaxpr.out_avals,
            jaxpr=traced.jaxpr,
            callbacks=callbacks,
            keepalive=lowered,
            compile_for_devices=compile_for if exported_for == 1 else None,
            compile_for_flags=functools.partial(compile_for, devices),
        )

    def _compile(self, text: str, options: Mapping[str, str], state: Layout) -> Module:
        module = Module(compile_module(text, options))
        if self._shared and self._shared._layout.slots and not module.layout.slots:
            # Attention has state under current scaling too, but only delayed has any for weights.
            is_delayed = any(slot.name.endswith("/weight") for slot in self._shared._layout.slots)
            if is_delayed and "recipe" not in options:
                options = {**options, "recipe": "delayed"}
                module = Module(compile_module(text, options))
            else:
                warn("the state that was passed is not used, because this step keeps none")
        if excluded := _choice.find_excluded(module, state):
            return Module(compile_module(text, {**options, "exclude": ",".join(excluded)}))
        return module


def describe_device(options: Mapping[str, str], device: Any) -> dict[str, str]:
    """The options, with what the compiler must know to choose a target."""
    capability = str(getattr(device, "compute_capability", ""))
    # Other vendors' cards have names here.
    if not re.fullmatch(r"\d+\.\d", capability):
        target = "cpu" if device.platform == "cpu" else "portable"
        defaults = {} if "gpu" in options else {"default-target": target}
        return {**defaults, **options}
    ordinal = device.local_hardware_id if is_at_hand(device) else None
    return _gpu.add_options(options, f"sm_{capability.replace('.', '')}", ordinal)


def _refuse_hidden_values(traced: Any, source: Any) -> None:
    main: Any = ir.SymbolTable(source.operation)["main"]
    counts = len(main.type.inputs), len(main.type.results)
    if counts != (traced.in_tree.num_leaves, traced.out_tree.num_leaves):
        raise Error(
            "the function passes values that JAX hides, for an ordered effect, a jax.Ref or a "
            "hoisted constant; use ordered=False, and pass and return plain arrays"
        )


def _set_partitions(text: str, old: int, new: int) -> str:
    # In generic syntax, the module's attributes follow all of its ops.
    before, _, after = text.rpartition(f"mhlo.num_partitions = {old} ")
    return f"{before}mhlo.num_partitions = {new} {after}"


def _refuse_closed_over_tracers(traced: Any) -> None:
    if len(traced.jaxpr.in_avals) != traced.in_tree.num_leaves:
        raise Error("the function closes over a value of an outer trace; pass it as an argument")


def _refuse_symbolic_sizes(traced: Any) -> None:
    sizes = (size for aval in traced.jaxpr.in_avals for size in getattr(aval, "shape", ()))
    if any(map(jax.export.is_symbolic_dim, sizes)):
        raise Error(
            "a step takes no symbolic sizes; export the function under jax.jit, give its "
            "mlir_module_serialized to the fp8-opt tool, and run that with fp8opt.load"
        )


def lower_without_sources(traced: Any) -> Any:
    """Keeps the names in locations. File names and lines would defeat the cache."""
    with _LOWERING:
        limit = jax.config.values["jax_traceback_in_locations_limit"]
        jax.config.update("jax_traceback_in_locations_limit", 0)
        try:
            return traced.lower()
        finally:
            jax.config.update("jax_traceback_in_locations_limit", limit)


def _find_callbacks(lowered: Any) -> list[Any]:
    # JAX has no public way to these, and a module that ran without them would crash.
    return list(lowered._lowering.compile_args["host_callbacks"])
