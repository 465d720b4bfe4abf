"""fp8opt.search: the compiler taps the loss's gradient graph, and fp8opt.jit runs each plan."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fp8opt._arguments import find_device, find_sharding
from fp8opt._compiler import compile_module
from fp8opt._errors import Error, spell
from fp8opt._jit import describe_device, jit, lower_without_sources
from fp8opt._module import Module, to_text
from fp8opt._program import Program
from fp8opt._search import meter, probe
from fp8opt._search.driver import Run
from fp8opt._search.jax_taps import Tapped, Tapper, split
from fp8opt._search.meter import Tap
from fp8opt._search.patterns import spell_options
from fp8opt._search.plan import Plan, find_plan
from fp8opt._search.planner import Choice
from fp8opt._search.request import (
    Request,
    check_precision,
    list_arguments,
    list_batches,
    read_request,
)
from fp8opt._search.survey import list_selecting_flags, take_survey


def search(
    loss: Callable[..., Any],
    params: Any,
    batches: Iterable[Any],
    *,
    budget: float = 0.002,
    **options: Any,
) -> Plan:
    """Finds the fastest recipe for each layer under which `loss(params, batch)` rises by at most
    the share `budget`. A third of the batches choose the plan, and the others verify it.

    `options` are `training`, `gradient_budget`, `batch_scale`, `recipes`, `weight_only`, `seed`
    and `quiet`, and those of fp8-opt that choose layers or name a device.
    """
    request, listed = read_request(budget, **options), list_batches(batches)
    return find_plan(_Front(loss, params, listed[0], request), listed, request)


def _is_float(x: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(x), jnp.floating)


@jax.jit
def _nudge(x: Any, key: Any) -> Any:
    return x * (1 + meter.NUDGE * jax.random.rademacher(key, x.shape, x.dtype))


@jax.jit
def _compare(ours: Any, wide: Any) -> tuple[Any, Any]:
    pairs = [(a.astype("float32"), b.astype("float32")) for a, b in zip(ours, wide, strict=True)]
    return sum(((a - b) ** 2).sum() for a, b in pairs), sum((b**2).sum() for _, b in pairs)


def _differentiate(loss: Callable[..., Any]) -> Callable[..., Any]:
    """The loss, and a list of its float parameters' gradients. It keeps the arguments' names."""

    @functools.wraps(loss)
    def step(*args: Any) -> Any:
        value, grads = jax.value_and_grad(loss, allow_int=True)(*args)
        return value, [grad for grad in jax.tree.leaves(grads) if grad.dtype != jax.dtypes.float0]

    return step


class _Front:
    def __init__(self, loss: Callable[..., Any], params: Any, first: Any, request: Request) -> None:
        self._loss, self._request, self._step = loss, request, _differentiate(loss)
        self._params = jax.tree.map(jnp.asarray, params)
        if any(len(leaf.devices()) > 1 for leaf in jax.tree.leaves(self._params)):
            raise Error("a search runs on one device; put the parameters and batches on one")
        self._device = find_device(find_sharding(self._params))
        self._function = self._step if request.is_training else loss
        self._wide = jax.jit(self._function)
        self._graphs: dict[Any, str] = {}
        self._tappers: dict[str, Tapper] = {}
        self._weigh = jax.jit(self._weigh_tap)
        self._plan: tuple[Choice, Callable[..., Any]] | None = None

        arguments = self._params, *list_arguments(loss, first)
        results = jax.tree.leaves(jax.eval_shape(loss, *arguments))
        if len(results) != 1 or results[0].shape or not _is_float(results[0]):
            raise Error(f"the loss must be one float, but it is {spell(*results) or None}")
        check_precision(results[0].dtype)
        device = describe_device(request.device, self._device)
        self.survey = take_survey(self._export(arguments), request, device, by_slice=True)

    def _export(self, arguments: Any) -> str:
        leaves, tree = jax.tree.flatten(arguments)
        key = tree, tuple(map(jax.typeof, leaves))
        if key not in self._graphs:
            lowered = lower_without_sources(jax.jit(self._step, keep_unused=True).trace(*arguments))
            self._graphs[key] = to_text(lowered.compiler_ir())
        return self._graphs[key]

    def _tap(self, params: Any, batch: Any, routes: Any = None) -> Tapped:
        arguments = params, *list_arguments(self._loss, batch)
        leaves = jax.tree.leaves(arguments)
        if (text := self._export(arguments)) not in self._tappers:
            self._tappers[text] = Tapper(text, list_selecting_flags(self._request), len(leaves))
        return self._tappers[text].run(leaves, self.survey, routes)

    def weigh(self, batch: Any, seed: int) -> tuple[float, Iterator[tuple[str, np.ndarray]]]:
        leaves, tree = jax.tree.flatten(self._params)
        keys = jax.random.split(jax.random.key(seed % 2**31), len(leaves))
        held = {layer.argument for layer in self.survey.layers.values()}
        # A weight that no one argument holds may follow from any matrix.
        nudged = [
            _nudge(x, key) if held & {place, None} and x.ndim > 1 and _is_float(x) else x
            for place, (x, key) in enumerate(zip(leaves, keys, strict=True))
        ]
        first = self._tap(self._params, batch)
        second = self._tap(jax.tree.unflatten(tree, nudged), batch, first.routes)
        return first.loss, (
            (run.name, np.asarray(self._weigh(*part)))
            for run, other in zip(first.runs, second.runs, strict=True)
            for part in split(run, other)
        )

    def _weigh_tap(self, tap: Tap, nudged: Tap, used: Any) -> Any:
        roundings, is_training = self.survey.roundings, self._request.is_training
        roles = list(probe.ROLES) if is_training else ["fprop"]
        tap, nudged = (Tap(*(x.astype("float32") for x in each)) for each in (tap, nudged))
        sizes = *tap.grad.shape, tap.input.shape[-1]
        text, options = probe.spell_probe(roundings, roles, sizes, "f32")
        module = Module(compile_module(text, describe_device(options, self._device)))
        results = Program(module, None, ()).call("main", *tap)

        def multiply(rounding: int, role: str) -> Any:
            return results[rounding * len(roles) + roles.index(role)]

        with jax.default_matmul_precision("highest"):
            return jnp.array(meter.weigh(tap, nudged, multiply, len(roundings), is_training, used))

    def run(self, choice: Choice, batch: Any) -> Run:
        if not self._plan or self._plan[0] != choice:
            options = spell_options(self.survey, choice, self._request.selection)
            # The plan is for the device that was priced, whatever this one finds slow.
            if "gpu" in describe_device({}, self._device):
                options["keep-slow"] = "off"
            self._plan = choice, jit(self._function, **options)
        arguments = self._params, *list_arguments(self._loss, batch)
        wide, ours = self._wide(*arguments), self._plan[1](*arguments)
        if not self._request.is_training:
            return Run(float(wide), float(ours))
        return Run(*map(float, (wide[0], ours[0], *_compare(ours[1], wide[1]))))
