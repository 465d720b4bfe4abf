"""What fp8opt.jit and fp8opt.load return: a compiled function that keeps its state."""

import contextlib
import functools
import json
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import jax

from fp8opt import _packing, _report, _state, _storage
from fp8opt._arguments import (
    Args,
    Call,
    Kwargs,
    Selection,
    find_device,
    find_sharding,
    is_compile_only,
    is_eager,
)
from fp8opt._errors import Error, warn
from fp8opt._files import PathLike
from fp8opt._host_state import Layout
from fp8opt._program import Program, refuse_if_run
from fp8opt._stages import Lowered, Traced
from fp8opt._state import State


class _StateChanged(Exception):
    """Leaves a trace whose state had to grow or move.

    Only then, because jax.jit never again takes its fast path for arguments that once raised.
    """


class _Running(threading.local):
    """Tells a trace what its tracers do not: the real arguments, with their devices."""

    arguments: tuple[Args, Kwargs] = ((), {})
    program: Program | None = None
    # Those of the pure form, unless they are tracers themselves.
    eager_arguments: tuple[Args, Kwargs] | None = None


class _Outcome(NamedTuple):
    results: Any
    updated: State | None
    stats: Any
    program: Program


class Step:
    """Dispatch is jax.jit's own, on a function that takes and returns the state.

    Only when that has to trace do we look at the arguments, to compile and to fit the state to
    the graph. So a repeated call costs little more than under jax.jit, and never waits.
    """

    def __init__(
        self,
        build: Callable[[Call, Layout], Program],
        owner: Hashable,
        function: Callable[..., Any] | None,
        jit_options: Mapping[str, Any],
        state: State | None,
    ) -> None:
        if not isinstance(state, State | None):
            raise TypeError(f"state takes an fp8opt.State, such as step.state, but got {state!r}")
        self.state = State() if state is None else state
        self._builder, self._owner = build, owner
        self._name = getattr(function, "__name__", "step")
        self._options = options = dict(jit_options)
        self._static, donated = (
            Selection(function, options.get(f"{kind}_argnums"), options.get(f"{kind}_argnames"))
            for kind in ("static", "donate")
        )
        options.update(self._static.after_state("static"), **donated.after_state("donate"))
        self._jits: dict[tuple[Any, ...], Any] = {}
        self._has_packed = False
        self._running = _Running()
        self._latest: Program | None = None
        self._warned: weakref.WeakSet[Program] = weakref.WeakSet()
        self._stats: _report.Stats | None = None
        self._find_report_path: Callable[[], str | None] = lambda: None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not is_eager():
            return self._call_traced(args, kwargs)
        with self._hold_state():
            return self._keep(self._dispatch(Step._trace_prepared, args, kwargs))

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    @property
    def report(self) -> dict[str, Any]:
        """What the latest call converted, and why not the rest; with `stats`, of all calls."""
        module = self._get_latest().module
        report = json.loads(module.report)
        if module.stats_layout:
            report["stats"] = self._stats.describe() if self._stats else []
        return report

    def save_report(self, path: PathLike, /, *, quiet: bool = False) -> None:
        """Writes the report as one .html page, or as .json, and prints a short table."""
        _report.save(self.report, path, quiet)

    def init(self, /, *args: Any, **kwargs: Any) -> State:
        """Compiles for these arguments, runs nothing, and returns the initial state for `apply`."""
        call = Call(self._static, args, kwargs)
        self._latest = self._build(call)
        state = _state.make_initial(self._latest.module.layout)
        if is_eager():
            self._place(state, call)
        return state

    def migrate_state(self, saved: Any, /) -> State:
        """The state that a checkpoint of release 0.1.0 holds by position. Call `init` first."""
        return _state.from_positions(self._get_latest().module.layout, saved)

    def apply(self, state: State, /, *args: Any, **kwargs: Any) -> tuple[Any, State]:
        """The pure form: returns the results and the new state, and leaves `self.state` alone."""
        if not isinstance(state, State):
            raise TypeError(f"apply takes a state from init first, but got {type(state).__name__}")
        if state._unchecked and is_eager():
            _state.bind(state, self._build(Call(self._static, args, kwargs), state).module.layout)
        results, updated, _, program = self._run_pure(state, args, kwargs)
        _warn_if_unreduced(program)
        if is_eager():
            self._warn_if_uncalibrated(state, program)
        return results, state if updated is None else updated

    def pack(self, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Returns `args` with all that `reuse_weights` or `msamp_level` covers in narrow types."""
        call = Call(self._static, args, kwargs)
        if any(map(_packing.Packed.is_packed, call.leaves)):
            raise Error("these arguments are already packed")
        if is_eager():
            program = self._dispatch(Step._trace_nothing, args, kwargs).program
            self._warn_if_uncalibrated(self.state, program)
        else:
            program = self._build(call)
            if not program.module.stored:
                _refuse_traced_state(program, "pack the weights outside the traced function")
        self._latest = program
        return self._pack(program, self.state, call)

    def unpack(self, /, *args: Any) -> tuple[Any, ...]:
        """Reverses `pack`. A weight of which no wide copy was kept comes back dequantized."""
        return _packing.unpack(args)

    def save(self, path: PathLike, /, *args: Any, **kwargs: Any) -> None:
        """Writes the compiled module, for these arguments or else for the latest call."""
        if args or kwargs:
            self.init(*args, **kwargs)
        self._get_latest().module.save(path)

    def trace(self, /, *args: Any, **kwargs: Any) -> Traced:
        """The first stage of compiling ahead of time, and what jax.export asks for."""

        def function(*args: Any, **kwargs: Any) -> Any:
            return self._call_traced(args, kwargs)

        function.__name__ = function.__qualname__ = self._name
        static = self._static
        jitted = jax.jit(function, static_argnums=static.numbers, static_argnames=static.names)
        return Traced(jitted.trace(*args, **kwargs), functools.partial(self.lower, *args, **kwargs))

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """Compiles to FP8 without running, as the method of a jax.jit function does."""
        return Lowered(self, Call(self._static, args, kwargs))

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        """The types of the results."""
        call = Call(self._static, args, kwargs)
        program = self._build(call)
        if program.module.stored:
            return self._get_jit(Step._trace_pure, args).eval_shape(State(), *args, **kwargs)[0]
        return program.result_tree.unflatten(
            jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)
            for aval in program.result_avals
        )

    def clear_cache(self) -> None:
        """Drops the executables, and keeps the state."""
        self._jits.clear()

    def _build(self, call: Call, state: State | None = None) -> Program:
        return self._builder(call, (state if state and state._layout.slots else self.state)._layout)

    def _hold_state(self) -> contextlib.AbstractContextManager[Any]:
        """Threads take turns to start a step that has state. They need not wait for its end."""
        is_stateless = self._latest is not None and not self._latest.module.layout.slots
        return contextlib.nullcontext() if is_stateless else self.state._lock

    def _get_latest(self) -> Program:
        if self._latest is None:
            raise Error("nothing is compiled yet: call the step first, or step.init(*args)")
        return self._latest

    def _get_jit(self, trace: Callable[..., Any], args: Args) -> Any:
        key = trace, len(args), self._has_packed
        if jitted := self._jits.get(key):
            return jitted

        # jax.jit looks for the user's `donate_argnames` here, and one of them may be `state`.
        def function(_fp8_state: State, /, *args: Any, **kwargs: Any) -> Any:
            return trace(self, _fp8_state, Call(self._static, args, kwargs))

        function.__name__ = function.__qualname__ = self._name
        options = dict(self._options)
        # Packed tensors have other ranks. `pack` has placed them, and the module places results.
        leaves = jax.tree.leaves(args, is_leaf=_packing.Packed.is_packed)
        if any(isinstance(leaf, _storage.Stored) for leaf in leaves):
            options.pop("in_shardings", None)
            options.pop("out_shardings", None)
        if (shardings := options.pop("in_shardings", None)) is not None and not self._has_packed:
            count = len(self._static.others(args, {})[0])
            is_each = isinstance(shardings, tuple | list)
            options["in_shardings"] = (None, *(shardings if is_each else [shardings] * count))
        if "out_shardings" in options:
            options["out_shardings"] = _Outcome(options["out_shardings"], None, None, None)  # type: ignore[arg-type]
        if trace is Step._trace_nothing:
            options = self._static.after_state("static")
        return self._jits.setdefault(key, jax.jit(function, **options))

    def _dispatch(self, trace: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
        jitted = self._get_jit(trace, args)
        try:
            return self._run(jitted, args, kwargs)
        except ValueError as error:
            # A shared state is wherever the last step left it.
            is_misplaced = "incompatible devices" in str(error)
            if not is_misplaced or not self._place(self.state, Call(self._static, args, kwargs)):
                raise
        return self._run(jitted, args, kwargs)

    def _run(
        self, jitted: Callable[..., Any], args: Args, kwargs: Kwargs, program: Program | None = None
    ) -> Any:
        running = self._running
        running.arguments, running.program = (args, kwargs), program
        try:
            try:
                return jitted(self.state, *args, **kwargs)
            except _StateChanged:
                pass
            return jitted(self.state, *args, **kwargs)
        finally:
            del running.arguments, running.program

    def _prepare(self, call: Call) -> Program:
        self._latest = program = self._build(call)
        _state.bind(self.state, program.module.layout)
        self._place(self.state, call)
        return program

    def _lower(self, program: Program, call: Call) -> Any:
        jitted = self._get_jit(Step._trace_prepared, call.args)
        return self._run(jitted.lower, call.args, call.kwargs, program)

    def _warn_if_uncalibrated(self, state: State, program: Program) -> None:
        """When a program first runs, since it may be compiled before anything is trained."""
        if program not in self._warned:
            _state.warn_if_uncalibrated(state, program.module.calibrated_layout)
            self._warned.add(program)

    def _place(self, state: State, call: Call) -> bool:
        shardings = [self._options.get(name) for name in ("in_shardings", "out_shardings")]
        sharding = find_sharding((shardings, call.leaves))
        if sharding is None or is_compile_only(find_device(sharding)):
            return False
        return _state.place(state, sharding)

    def _run_pure(self, state: State, args: Args, kwargs: Kwargs) -> Any:
        self._running.eager_arguments = (args, kwargs) if is_eager() else None
        try:
            outcome = self._get_jit(Step._trace_pure, args)(state, *args, **kwargs)
        finally:
            self._running.eager_arguments = None
        self._record(outcome)
        return outcome

    def _keep(self, outcome: _Outcome) -> Any:
        self._record(outcome)
        if outcome.updated is not None:
            _state.assign(self.state, outcome.updated)
        else:
            self._warn_if_uncalibrated(self.state, outcome.program)
        return outcome.results

    def _record(self, outcome: _Outcome) -> None:
        self._latest, figures = outcome.program, outcome.stats
        if figures is None:
            return
        if not self._stats and (path := self._find_report_path()):
            _report.save_at_exit(lambda: self.report, path)
        stats = self._stats = self._stats or _report.Stats()
        layout = outcome.program.module.stats_layout or ""
        if isinstance(figures, jax.core.Tracer):
            _add_traced(stats, layout, figures)
        else:
            stats.add(layout, functools.partial(_state.to_host, figures))

    def _call_traced(self, args: Args, kwargs: Kwargs) -> Any:
        results, _, _, program = self._run_pure(State(), args, kwargs)
        _refuse_traced_state(
            program, "use `results, state = step.apply(state, *args)`, from step.init(*args)"
        )
        return results

    def _pack(self, program: Program, state: State, call: Call) -> tuple[Any, ...]:
        indices = program.module.packed or [entry.argument for entry in program.module.stored]
        if not indices:
            return tuple(call.args)
        self._has_packed = True
        if (shardings := self._options.get("in_shardings")) is not None:
            arrays = tuple(call.dynamic[0].values())
            shardings = tuple(shardings) if isinstance(shardings, list) else shardings
            args, _ = call.replace_leaves(jax.tree.leaves(jax.device_put(arrays, shardings)))
            call = Call(self._static, args, call.kwargs)
        if (last := max(indices)) >= len(jax.tree.leaves(call.dynamic[0])):
            raise Error(f"pack returns positional arguments, so pass {call.name_leaf(last)} as one")
        return call.replace_leaves(_packing.pack(program, self._owner, state, call.leaves))[0]

    def _trace_nothing(self, state: State, call: Call) -> _Outcome:
        """Finds the program through jax.jit's cache."""
        running = self._running
        if running.program is None:
            arrays = self.state._arrays
            with jax.core.eval_context():
                running.program = self._prepare(Call(self._static, *running.arguments))
            if self.state._arrays is not arrays:
                raise _StateChanged
        return _Outcome(None, None, None, running.program)

    def _trace_prepared(self, state: State, call: Call) -> _Outcome:
        return self._trace(self._trace_nothing(state, call).program, state, call)

    def _trace_pure(self, state: State, call: Call) -> _Outcome:
        if (arguments := self._running.eager_arguments) is None:
            return self._trace(self._build(call, state), state, call)
        with jax.core.eval_context():
            program = self._build(Call(self._static, *arguments), state)
        return self._trace(program, state, call)

    def _trace(self, program: Program, state: State, call: Call) -> _Outcome:
        module, layout = program.module, program.module.layout
        operands = _packing.to_operands(program, self._owner, call.leaves, call.name_leaf)
        outputs = program.call("main", *operands, *_state.gather(state, layout))
        count, arrays = module.num_own_results, outputs[len(outputs) - module.num_state :]
        stats = outputs[count] if module.stats_layout else None
        updated = _state.scatter(state, layout, arrays) if layout.updates else None
        results = _storage.from_results(module, call.leaves, outputs[:count])
        return _Outcome(program.result_tree.unflatten(results), updated, stats, program)


def _add_traced(stats: _report.Stats, layout: str, figures: jax.Array) -> None:
    """Under a shard_map every device calls back, so the first speaks for all."""

    def add(values: Any, rank: Any) -> None:
        if rank == 0:
            stats.add(layout, lambda: values)

    if axes := jax.sharding.get_abstract_mesh().manual_axes:
        jax.debug.callback(add, jax.lax.pmax(figures, axes), jax.lax.axis_index(axes))
    else:
        jax.debug.callback(add, figures, 0)


def _refuse_traced_state(program: Program, advice: str) -> None:
    if program.module.layout.slots:
        refuse_if_run(f"a step cannot keep its state under jax.jit or another trace; {advice}")


def _warn_if_unreduced(program: Program) -> None:
    """The compiler cannot reduce over the axes of a shard_map that is around the step."""
    mesh = jax.sharding.get_abstract_mesh()
    axes = [repr(axis) for axis in mesh.manual_axes if mesh.shape[axis] > 1]
    is_updated = axes and program.module.layout.updates
    if is_updated and json.loads(program.module.report)["recipe"].get("reduce-amax"):
        warn(
            f"amax is not reduced over {', '.join(axes)}, so those devices' scales will differ; "
            "move shard_map or pmap inside the function that fp8opt.jit compiles"
        )
