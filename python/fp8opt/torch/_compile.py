"""Compiles a model in place, so that no way of calling it misses FP8.

Dynamo gives up on a whole function for one break in a loop, and on all that `checkpoint` calls.
So each module that holds weights gets an entry point of its own, which a graph around it inlines.
"""

import collections
import contextlib
import copy
import functools
import inspect
import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch import nn

from fp8opt._errors import Error
from fp8opt.torch import _backend, _call, _checkpoints, _coverage, _owners, _uses
from fp8opt.torch._names import list_parameters

Model = TypeVar("Model", bound=nn.Module)
# The attribute of a compiled module that holds its _Handle.
_HANDLE = "_fp8opt"
# The graphs that each module may have, which is Dynamo's default for a function.
_LIMIT = 8
_WITHOUT_PRODUCTS = (nn.Embedding, nn.EmbeddingBag, nn.modules.conv._ConvNd, nn.RNNBase)


def compile(
    model: Model,
    *,
    mode: str | None = None,
    dynamic: bool | None = None,
    fullgraph: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Model:
    """Makes the products of the model's weights FP8, in place, and returns the model.

    `options` are fp8-opt's, and `inductor`, a dict of Inductor's. `mode`, `dynamic` and `fullgraph`
    are torch.compile's. Unless `quiet`, the first step prints how much of the model is in FP8.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"expected a torch.nn.Module, but got {type(model).__name__}; "
            'compile a function with torch.compile(function, backend="fp8")'
        )
    if isinstance(model, torch._dynamo.OptimizedModule):
        raise Error("the model is a result of torch.compile; pass the model itself instead")
    options = dict(options, mode=mode)
    modules = _choose_modules(model)
    compilation = _Compilation(options, dynamic, fullgraph, quiet, modules)
    for module in modules:
        earlier = vars(module).get(_HANDLE)
        if not earlier:
            inner = vars(module).get("forward")
            module.forward = types.MethodType(_make_forward(module.forward), module)
        vars(module)[_HANDLE] = _Handle(compilation, model, earlier.inner if earlier else inner)
    if compilation.has_state:
        _checkpoints.install()
    return model


def _choose_modules(model: nn.Module) -> list[nn.Module]:
    """The model, and what holds a matrix in it. A part that was compiled itself stays as it is."""
    chosen: dict[nn.Module, None] = {}

    def visit(module: nn.Module) -> bool:
        handle = vars(module).get(_HANDLE)
        if module is not model and handle and handle.model() is module:
            return True
        if module is not model and isinstance(module, _WITHOUT_PRODUCTS):
            return False
        holds = [visit(child) for child in module.children()]
        holds += [parameter.dim() > 1 for parameter in module.parameters(recurse=False)]
        can_run = type(module).forward is not nn.Module.forward or "forward" in vars(module)
        if can_run and (any(holds) or module is model):
            chosen[module] = None
        return any(holds)

    visit(model)
    return list(chosen)


def _get_class(module: nn.Module) -> type:
    """FSDP2 gives each module that it shards a subclass of its own."""
    return next(each for each in type(module).__mro__ if not each.__name__.startswith("FSDP"))


class _Handle:
    """Ties a module to its model. A copy of the model is compiled too, but a pickle is plain."""

    def __init__(self, compilation: "_Compilation", model: nn.Module | None, inner: Any) -> None:
        self.compilation = compilation
        self.model = weakref.ref(model) if model is not None else lambda: None
        # A `forward` that the instance had before ours, as from accelerate's hooks.
        self.inner = inner

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Handle":
        model = memo.get(id(self.model()), self.model())
        return _Handle(self.compilation, model, copy.deepcopy(self.inner, memo))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def _run(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    """The module's own forward pass."""
    inner = module._fp8opt.inner  # type: ignore[union-attr]
    if inner is not None:
        return inner(*args, **kwargs)
    return type(module).forward(module, *args, **kwargs)


@torch.compiler.assume_constant_result
def _get_running_number() -> int:
    call = _call.get_current()
    return id(call.compilation) if call else 0


def _forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    # A graph for another backend, or for other options, has to break here.
    if torch.compiler.is_exporting() or (
        torch.compiler.is_dynamo_compiling()
        and self._fp8opt.compilation.number == _get_running_number()
    ):
        return _run(self, *args, **kwargs)
    return _enter(self, args, kwargs)


torch._dynamo.eval_frame.skip_code(_forward.__code__)


def _make_forward(original: Any) -> Callable[..., Any]:
    """Trainer, PEFT and `generate` choose arguments by the signature of `forward`."""
    forward: Any = types.FunctionType(_forward.__code__, _forward.__globals__, "forward")
    signature = inspect.signature(original)
    first = inspect.Parameter("__self", inspect.Parameter.POSITIONAL_ONLY)
    forward.__signature__ = signature.replace(parameters=[first, *signature.parameters.values()])
    forward.__doc__ = original.__doc__
    return forward


@torch.compiler.disable(reason="fp8opt.torch.compile has compiled this module")
def _enter(module: Any, args: Any, kwargs: Any) -> Any:
    return module._fp8opt.compilation.run(module, args, kwargs)


class _Progress:
    """What is known of a model's calls of one kind, training or evaluation."""

    def __init__(self) -> None:
        # For each module that was called from outside, the lists of graphs that have been watched.
        self.watched: set[tuple[int, ...]] = set()
        self.must_watch = True
        self.checked: set[tuple[str, str]] = set()
        self.has_printed = False


class _Compilation:
    def __init__(
        self,
        options: Mapping[str, Any],
        dynamic: bool | None,
        fullgraph: bool,
        quiet: bool,
        modules: list[nn.Module],
    ) -> None:
        self.number, self._quiet = id(self), quiet
        self._settings = settings = _backend.read_settings(options)
        self.has_state = any("delayed" in settings.options.get(x, "") for x in ("recipe", "layers"))
        self._compile = functools.partial(torch.compile, dynamic=dynamic, fullgraph=fullgraph)
        self._backends: dict[str, Any] = {}
        self._selections: weakref.WeakKeyDictionary[nn.Module, str] = weakref.WeakKeyDictionary()
        self._counts = collections.Counter(map(_get_class, modules))
        self._functions: dict[tuple[type, str], Callable[..., Any]] = {}
        self._progress: weakref.WeakKeyDictionary[nn.Module, dict[bool, _Progress]] = (
            weakref.WeakKeyDictionary()
        )

    def run(self, module: Any, args: Any, kwargs: Any) -> Any:
        outer = _call.get_current()
        if outer and outer.compilation is self:
            return self._run_compiled(module, args, kwargs)
        model = module._fp8opt.model() or module
        is_training = torch.is_grad_enabled() and any(p.requires_grad for p in model.parameters())
        call = _call.Call(model, self, outer.is_training if outer else is_training)
        # Checkpointing repeats what has been counted.
        if torch._C._current_autograd_node() is not None:
            with _call.enter(call):
                return self._run_compiled(module, args, kwargs)
        progress = self._progress.setdefault(model, {}).setdefault(call.is_training, _Progress())
        watches = progress.must_watch or self._settings.options.get("strict") == "on"
        watcher = _uses.Watcher() if watches else None
        with _uses.pause_watching(), _call.enter(call):
            with watcher or contextlib.nullcontext():
                result = self._run_compiled(module, args, kwargs)
            self._finish(call, module, progress, watcher)
        return result

    def _get_selection(self, module: nn.Module) -> str:
        """What patterns make of the module's weights. Only modules that agree share a graph."""
        options, call = self._settings.options, _call.get_current()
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
            code = _run.__code__.replace(co_name=f"{kind.__name__}.forward")
            function = types.FunctionType(code, globals())
            self._functions[kind, selection] = self._compile(
                function, backend=self._backends[selection]
            )
        return self._functions[kind, selection]

    def _run_compiled(self, module: nn.Module, args: Any, kwargs: Any) -> Any:
        function = self._get_function(_get_class(module), self._get_selection(module))
        # Modules of one class may each need a graph, as layers that index a cache do.
        config, count = torch._dynamo.config, max(self._counts[_get_class(module)], 1)
        limit = _LIMIT * count
        if limit <= config.recompile_limit:
            return function(module, *args, **kwargs)
        total = max(limit, config.accumulated_recompile_limit)
        with config.patch(recompile_limit=limit, accumulated_recompile_limit=total):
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
            missed = _coverage.find_missed(call)
            if fresh := [each for each in missed if each not in progress.checked]:
                _coverage.check(call, fresh, self._settings.options)
                progress.checked.update(fresh)
        progress.watched.add(graphs)
        if module is call.model and not progress.has_printed:
            progress.has_printed = True
            _coverage.announce(call, self._quiet)
