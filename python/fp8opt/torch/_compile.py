"""Compiles a model in place, so that no way of calling it misses FP8.

Dynamo gives up on a whole function for one break in a loop, and on all that `checkpoint` calls.
So each module that holds weights gets an entry point of its own, which a graph around it inlines.
"""

import inspect
import types
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn
from torch.fx._symbolic_trace import is_fx_symbolic_tracing

from fp8opt._errors import Error
from fp8opt.torch import _call, _experts, _masters, _owners
from fp8opt.torch._backend import read_settings
from fp8opt.torch._compilation import (
    HANDLE,
    Compilation,
    Handle,
    count,
    get_gatherer,
    run_own_forward,
)
from fp8opt.torch._coverage import exclude_kept_layers
from fp8opt.torch._names import WITHOUT_PRODUCTS

Model = TypeVar("Model", bound=nn.Module)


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
    if get_gatherer(model):
        raise Error("a model that has trained with param-gather cannot be compiled again")
    settings = read_settings(dict(options, mode=mode))
    settings = settings._replace(options=exclude_kept_layers(model, settings.options))
    modules = _choose_modules(model)
    _experts.silence_dynamo(model)
    compilation = Compilation(settings, dynamic, fullgraph, quiet, count(modules))
    if "msamp-level" in compilation.options:
        _owners.link_if_sharded(model)
        _masters.narrow_weights(model, compilation)
    for module in modules:
        if earlier := vars(module).get(HANDLE):
            vars(module)[HANDLE] = Handle(compilation, model, module, earlier.inner)
            continue
        inner = vars(module).pop("forward", None)
        # A pickle then restores the handle first, which brings back `forward`.
        vars(module)[HANDLE] = Handle(compilation, model, module, inner)
        _route(module, inner or module.forward)
    return model


def restore(compilation: Compilation, module: nn.Module, is_model: bool, inner: Any) -> Handle:
    """Unpickles a handle. The module has no attributes yet, but its parts are whole."""
    _route(module, type(module).forward.__get__(module))
    handle = Handle(compilation, module if is_model else None, module, inner)
    compilation.orphans.append(handle)
    while is_model and compilation.orphans:
        compilation.orphans.pop().model = handle.model
    return handle


def _route(module: nn.Module, original: Any) -> None:
    vars(module)["forward"] = types.MethodType(_make_forward(original), module)


def _choose_modules(model: nn.Module) -> list[nn.Module]:
    """The model, and what holds a matrix in it. A part that was compiled itself stays as it is."""
    chosen: dict[nn.Module, None] = {}

    def visit(module: nn.Module) -> bool:
        handle = vars(module).get(HANDLE)
        if module is not model and handle and handle.model() is module:
            return True
        if module is not model and isinstance(module, WITHOUT_PRODUCTS):
            return False
        holds = [visit(child) for child in module.children()]
        holds += [parameter.dim() > 1 for parameter in module.parameters(recurse=False)]
        can_run = type(module).forward is not nn.Module.forward or "forward" in vars(module)
        if can_run and (any(holds) or module is model):
            chosen[module] = None
        return any(holds)

    visit(model)
    return list(chosen)


@torch.compiler.assume_constant_result
def _get_running_name() -> str:
    call = _call.get_current()
    return call.compilation.name if call else ""


def _forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        # A graph for another backend, or for other options, has to break here.
        is_inlined = self._fp8opt.compilation.name == _get_running_name()
    else:
        is_inlined = is_fx_symbolic_tracing()
    # An export is of the model itself.
    if is_inlined or torch.compiler.is_exporting():
        return run_own_forward(self, *args, **kwargs)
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
