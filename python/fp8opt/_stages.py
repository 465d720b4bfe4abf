"""The stages of compiling a step ahead of time, which stand for those of jax.stages."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from fp8opt import _packing
from fp8opt._arguments import Call, is_eager
from fp8opt._host_state import Layout
from fp8opt._program import SCALED_DOT, Program, lacks_scaled_dot

if TYPE_CHECKING:
    from fp8opt._step import Step


class Traced:
    def __init__(self, traced: Any, lower: Callable[[], "Lowered"]) -> None:
        self._traced, self._lower = traced, lower

    def lower(self, **options: Any) -> Any:
        """jax.export gives options, and needs a function that takes no state."""
        return self._traced.lower(**options) if options else self._lower()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._traced, name)


def _describe(leaf: Any) -> Any:
    return _packing.describe(leaf) if isinstance(leaf, jax.Array | np.ndarray) else leaf


class _Request:
    """What a step was lowered for. It keeps no array alive."""

    def __init__(self, step: "Step", call: Call) -> None:
        self.step, self._mesh = step, jax.sharding.get_mesh() if is_eager() else None
        self.call = Call(step._static, *call.replace_leaves(jax.tree.map(_describe, call.leaves)))

    def enter_mesh(self) -> contextlib.AbstractContextManager[Any]:
        is_set = self._mesh is not None and not self._mesh.empty
        return jax.set_mesh(self._mesh) if is_set else contextlib.nullcontext()


class Lowered:
    """Of a function whose first argument is the state."""

    def __init__(self, step: "Step", call: Call) -> None:
        self._step, self._call, self._request = step, call, _Request(step, call)
        self._layout: Layout | None = None
        self._follow_state()

    def _follow_state(self) -> None:
        """The program depends on the layers that the state's train step keeps wide."""
        if self._step.state._layout is not self._layout:
            with self._request.enter_mesh():
                self._program = self._step._prepare(self._call)
            self._layout = self._step.state._layout
            self._lowered: Any = None

    def _lower(self) -> Any:
        self._follow_state()
        if self._lowered is None:
            self._lowered = self._lower_program(self._program)
        return self._lowered

    def _lower_program(self, program: Program) -> Any:
        with self._request.enter_mesh():
            return self._step._lower(program, self._call)

    def as_text(self, dialect: str | None = None, *, debug_info: bool = False) -> str:
        """The compiled module, which may be for a device that is not here; or JAX's `dialect`."""
        if dialect:
            return self._lower().as_text(dialect, debug_info=debug_info)
        return self._program.module.text

    def compile(self, compiler_options: Any = None, **kwargs: Any) -> "Compiled":
        options = {"compiler_options": compiler_options, **kwargs}
        return Compiled(self._request, options, self._compile(options))

    def _compile(self, options: Mapping[str, Any]) -> Any:
        self._follow_state()
        program, flags = self._program, options["compiler_options"] or {}
        if not (
            program.compile_for_flags
            and lacks_scaled_dot(flags)
            and SCALED_DOT in program.module.text
        ):
            return self._lower().compile(**options)
        self._step._latest = program = dataclasses.replace(
            program, module=program.compile_for_flags(flags)
        )
        # jax.jit would answer from its cache, now and later, with the wrong one of the two.
        self._step.clear_cache()
        lowered = self._lower_program(program)
        self._step.clear_cache()
        return lowered.compile(**options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lower(), name)


class Compiled:
    """Calling it updates the step's state."""

    def __init__(self, request: _Request, options: Mapping[str, Any], compiled: Any) -> None:
        self._request, self._options, self._compiled = request, options, compiled
        self._layout = request.step.state._layout

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        request, step = self._request, self._request.step
        with step._hold_state():
            # A step that shares the state has added slots since, or a file has replaced them.
            if step.state._layout is not self._layout:
                with request.enter_mesh():
                    self._compiled = Lowered(step, request.call)._compile(self._options)
                self._layout = step.state._layout
            try:
                outcome = self._compiled(step.state, *args, **kwargs)
            except ValueError:
                with request.enter_mesh():
                    if not step._place(step.state, request.call):
                        raise
                outcome = self._compiled(step.state, *args, **kwargs)
            return step._keep(outcome)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)
