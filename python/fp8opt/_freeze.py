"""fp8opt.freeze: inference with the weights and scales fixed in FP8."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fp8opt import _packing, _state
from fp8opt._arguments import Args, Call, Kwargs, is_eager
from fp8opt._errors import Error
from fp8opt._files import PathLike
from fp8opt._jit import jit
from fp8opt._program import Program
from fp8opt._state import State


def freeze(
    forward: Callable[..., Any], params: Any, /, *, state: State | None = None, **options: Any
) -> "Frozen":
    """Returns `serve`, where `serve(*rest)` is `forward(params, *rest)` with FP8 weights.

    `params` and `state` are copied. Under delayed scaling, every site needs a scale in `state`.
    `options` are those of `fp8opt.jit(forward)`.
    """
    if "reuse_weights" in options:
        raise Error("freeze always quantizes the weights ahead, so it takes no reuse_weights")
    return functools.update_wrapper(Frozen(forward, params, state, options), forward, updated=())  # type: ignore[return-value]


class Frozen:
    """In this process the codes are passed as arguments, so that all batch shapes share one copy.

    `save` writes them into the module.
    """

    def __init__(
        self, forward: Callable[..., Any], params: Any, state: State | None, options: Kwargs
    ) -> None:
        self._step = jit(forward, state=state, reuse_weights=True, **options)
        if 1 in self._step._options["donate_argnums"]:
            raise Error("the frozen parameters cannot be donated")
        # Copies, because a train step may go on to donate or update the originals.
        self._state = jax.tree.map(lambda a: jnp.asarray(_state.to_host(a)), self._step.state)
        self._params = jax.tree.map(jnp.array, _packing.unpack(params))
        self._is_packed = False
        self._checked: set[Program] = set()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._pack(args, kwargs)
        state, params = self._state, self._params
        if not is_eager():
            # An outer jit makes constants of them, which XLA must not fold into wide ones.
            state, params = jax.lax.optimization_barrier((state, params))
        results, _, _, program = self._step._run_pure(state, (params, *args), kwargs)
        self._check(program)
        return results

    @property
    def report(self) -> dict[str, Any]:
        """What was converted in the latest call, and why the rest was not."""
        return self._step.report

    def save_report(self, path: PathLike, /, *, quiet: bool = False) -> None:
        """Writes the report as one .html page, or as .json, and prints a short table."""
        self._step.save_report(path, quiet=quiet)

    def save(self, path: PathLike, /, *args: Any, **kwargs: Any) -> None:
        """Writes a module that holds the weights, for these arguments or else the latest call."""
        if args or kwargs:
            self._pack(args, kwargs)
            self._step.init(self._params, *args, **kwargs)
        program = self._step._get_latest()
        self._check(program)
        call = Call(self._step._static, (self._params,), {})
        # None stands for each argument that stays one.
        rest = [None] * (len(program.module.arguments) - len(call.leaves))
        operands = _packing.to_operands(
            program, self._step._owner, call.leaves + rest, lambda index: f"argument {index}"
        )
        operands += _state.gather(self._state, program.module.layout)
        constants = {i: _to_host(value) for i, value in enumerate(operands) if value is not None}
        program.module.bind(constants).save(path)

    def _pack(self, args: Args, kwargs: Kwargs) -> None:
        """Which parameters are weights is known only once there is a call to trace."""
        if self._is_packed:
            return
        call = Call(self._step._static, (self._params, *args), kwargs)
        count = len(jax.tree.leaves(self._params))
        args, kwargs = call.replace_leaves(
            _packing.describe(leaf) if isinstance(leaf, jax.core.Tracer) else leaf
            for leaf in call.leaves
        )
        with jax.core.eval_context():
            call = Call(self._step._static, args, kwargs)
            program = self._step._build(call, self._state)
            self._check(program)
            if outside := [index for index in program.module.packed if index >= count]:
                raise Error(
                    f"{call.name_leaf(outside[0])} of the function is a weight that is not "
                    "frozen; move it into the parameters, or leave it out with exclude="
                )
            self._params = self._step._pack(program, self._state, call)[0]
        self._is_packed = True

    def _check(self, program: Program) -> None:
        if program in self._checked:
            return
        layout = program.module.layout
        if layout.updates:
            raise Error("freeze is for inference, but this function has gradients or calibrates")
        if message := _state.describe_uncalibrated(self._state, program.module.calibrated_layout):
            raise Error(message)
        self._checked.add(program)


def _to_host(array: Any) -> np.ndarray:
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array)
