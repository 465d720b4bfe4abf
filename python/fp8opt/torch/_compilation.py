"""Runs the modules of a compiled model: which graphs they share, and what a call checks."""

import collections
import contextlib
import copy
import functools
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import nn

from fp8opt.torch import _backend, _call, _checkpoints, _coverage, _gather, _masters, _owners, _uses
from fp8opt.torch._cells import get_record
from fp8opt.torch._experts import find_grouped_forward
from fp8opt.torch._names import list_parameters

# The attribute of a compiled module that holds its Handle.
HANDLE = "_fp8opt"
# The graphs that each module may have, which is Dynamo's default for a function.
_LIMIT = 8
# With `dynamic`, no new size takes a graph, but each kind of `generate` takes two.
_DYNAMIC_LIMIT = 32


def _get_class(module: nn.Module) -> type:
    """FSDP2 gives each module that it shards a subclass of its own."""
    return next(each for each in type(module).__mro__ if not each.__name__.startswith("FSDP"))


def count(modules: Iterable[nn.Module]) -> collections.Counter[type]:
    return collections.Counter(map(_get_class, modules))


class Handle:
    """Ties a module to its model. A copy or a pickle of the model is compiled too."""

    def __init__(
        self, compilation: "Compilation", model: nn.Module | None, module: nn.Module, inner: Any
    ) -> None:
        self.compilation, self._module = compilation, weakref.ref(module)
        self.model = weakref.ref(model) if model is not None else lambda: None
        if model is module:
            _masters.WAITING.pop(module, None)
            if "msamp-level" in compilation.options:
                _masters.WAITING[module] = compilation
        # A `forward` that the instance had before ours, as from accelerate's hooks.
        self.inner = inner
        self.gatherer: _gather.Gatherer | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Handle":
        model, module = (memo.get(id(x), x) for x in (self.model(), self._module()))
        return Handle(self.compilation, model, module, copy.deepcopy(self.inner, memo))

    def __reduce__(self) -> tuple[Any, ...]:
        from fp8opt.torch._compile import restore

        module = self._module()
        return restore, (self.compilation, module, self.model() is module, self.inner)


def run_own_forward(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    """The module's own forward pass."""
    inner = module._fp8opt.inner
    # Dynamo breaks here for an RNN, and would resume a test for None on its wrong side.
    if callable(inner):
        return inner(*args, **kwargs)
    forward = find_grouped_forward(module) or type(module).forward
    return forward(module, *args, **kwargs)


def _is_training(model: nn.Module) -> bool:
    return torch.is_grad_enabled() and any(p.requires_grad for p in model.parameters())


def get_gatherer(model: nn.Module) -> _gather.Gatherer | None:
    return getattr(vars(model).get(HANDLE), "gatherer", None)


@torch.compiler.disable
def _start_gathering(model: nn.Module, _: Any) -> None:
    if gatherer := get_gatherer(model):
        gatherer.start_call(_is_training(model))


class _Progress:
    """What is known of a model's calls of one kind, training or evaluation."""

    def __init__(self) -> None:
        # Of each call that was watched: the module that was called, and the graphs that ran.
        self.watched: set[tuple[int, ...]] = set()
        self.must_watch = True
        self.checked: set[tuple[str, str]] = set()
        self.has_printed = False


class Compilation:
    def __init__(
        self,
        settings: _backend.Settings,
        dynamic: bool | None,
        fullgraph: bool,
        quiet: bool,
        counts: collections.Counter[type],
    ) -> None:
        # Dynamo would take a number that varies for a symbolic size.
        self.name, self._quiet = f"compilation {next(_call.NUMBERS)}", quiet
        self._arguments = settings, dynamic, fullgraph, quiet, counts
        self._is_dynamic = dynamic
        self._settings, self.options = settings, settings.options
        # MS-AMP's own scaling is delayed too.
        recipe = self.options.get("recipe", "delayed" if "msamp-level" in self.options else "")
        if "delayed" in recipe + self.options.get("layers", ""):
            _checkpoints.install()
        self._compile = functools.partial(torch.compile, dynamic=dynamic, fullgraph=fullgraph)
        # The handles that a pickle has restored, until their model follows.
        self.orphans: list[Handle] = []
        self._backends: dict[str, Any] = {}
        self._selections: weakref.WeakKeyDictionary[nn.Module, str] = weakref.WeakKeyDictionary()
        self._counts = counts
        self._functions: dict[tuple[type, str], Callable[..., Any]] = {}
        self._progress: weakref.WeakKeyDictionary[nn.Module, dict[bool, _Progress]] = (
            weakref.WeakKeyDictionary()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Compilation, self._arguments

    def run(self, module: Any, args: Any, kwargs: Any) -> Any:
        outer = _call.get_current()
        if outer and outer.compilation is self:
            return self._run_compiled(module, args, kwargs)
        model = module._fp8opt.model() or module
        call = _call.Call(model, self, outer.is_training if outer else _is_training(model))
        # Checkpointing repeats what has been counted.
        if torch._C._current_autograd_node() is not None:
            with _call.enter(call):
                return self._run_compiled(module, args, kwargs)
        if call.is_training:
            _masters.prepare(model)
        progress = self._progress.setdefault(model, {}).setdefault(call.is_training, _Progress())
        watches = progress.must_watch or self.options.get("strict") == "on"
        watcher = _uses.Watcher() if watches else None
        with _uses.pause_watching(), _call.enter(call), self._gathering(call):
            with watcher or contextlib.nullcontext():
                result = self._run_compiled(module, args, kwargs)
            self._finish(call, module, progress, watcher)
        return result

    @contextlib.contextmanager
    def _gathering(self, call: _call.Call) -> Iterator[None]:
        gatherer = get_gatherer(call.model)
        try:
            if gatherer and not gatherer.is_in_call:
                gatherer.start_call(call.is_training)
            yield
        finally:
            if gatherer:
                gatherer.is_in_call = False
        if not gatherer and call.is_training and self.options.get("param-gather") == "on":
            vars(call.model)[HANDLE].gatherer = gatherer = _gather.Gatherer()
            gatherer.plan(call, self.options)
            # FSDP2 gathers the model's own parameters in a hook, before `forward`.
            call.model.register_forward_pre_hook(_start_gathering, prepend=True)

    def _get_selection(self, module: nn.Module) -> str:
        """What patterns make of the module's weights. Only modules that agree share a graph."""
        options, call = self.options, _call.get_current()
        if not call or not options.keys() & {"include", "exclude", "layers"}:
            return ""
        if module not in self._selections:
            named = {k: p for k, p in list_parameters(call.model).items() if p.dim() > 1}
            gemms = _coverage.ask_options(call, list(named), options) if named else []
            choices = {
                id(parameter): (gemm["converted"], gemm.get("reason"), gemm.get("recipe"))
                for parameter, gemm in zip(named.values(), gemms, strict=True)
            }
            for each in module, *call.model.modules():
                self._selections[each] = str([choices.get(id(p)) for p in each.parameters()])
        return self._selections[module]

    def _get_function(self, kind: type, selection: str) -> Callable[..., Any]:
        """Dynamo keeps graphs by the code object and the backend."""
        if selection not in self._backends:
            backend: Any = functools.partial(_backend.compile_with, self._settings)
            backend.__name__, backend.reset = "fp8", _backend.reset
            self._backends[selection] = backend
        if (kind, selection) not in self._functions:
            code = run_own_forward.__code__.replace(co_name=f"{kind.__name__}.forward")
            function = types.FunctionType(code, globals())
            self._functions[kind, selection] = self._compile(
                function, backend=self._backends[selection]
            )
        return self._functions[kind, selection]

    def _run_compiled(self, module: nn.Module, args: Any, kwargs: Any) -> Any:
        function = self._get_function(_get_class(module), self._get_selection(module))
        # Modules of one class may each need a graph, as layers that index a cache do.
        config, count = torch._dynamo.config, max(self._counts[_get_class(module)], 1)
        limit = (_DYNAMIC_LIMIT if self._is_dynamic else _LIMIT) * count
        patches: dict[str, Any] = {}
        if limit > config.recompile_limit:
            total = max(limit, config.accumulated_recompile_limit)
            patches = {"recompile_limit": limit, "accumulated_recompile_limit": total}
        # A norm's epsilon would be symbolic too, and Dynamo traces twice to undo that.
        if self._is_dynamic:
            patches["specialize_float"] = True
        with config.patch(patches) if patches else contextlib.nullcontext():
            return function(module, *args, **kwargs)

    def _finish(
        self, call: _call.Call, module: nn.Module, progress: _Progress, watcher: Any
    ) -> None:
        """Eager products are looked for until a call runs the same graphs as a watched one."""
        graphs = (id(module), *call.graphs)
        if not watcher:
            progress.must_watch = graphs not in progress.watched
            return
        is_new = graphs not in progress.watched
        progress.must_watch = False
        if is_new or watcher.products:
            _owners.link(call.model)
            _coverage.note_eager_products(call, watcher.products)
            for parameter in watcher.read.values() if call.is_training else ():
                get_record(parameter).is_read_wide = True
            missed = _coverage.find_missed(call)
            if fresh := [each for each in missed if each not in progress.checked]:
                _coverage.check(call, fresh, self.options)
                progress.checked.update(fresh)
        progress.watched.add(graphs)
        if module is call.model and not progress.has_printed:
            progress.has_printed = True
            _coverage.announce(call, self._quiet)
