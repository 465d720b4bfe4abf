"""torch.compile's backend "fp8": Inductor, with fp8-opt as a pass over its joint graph.

Roles can be found only while forward and backward are one graph. Inductor then splits it, and so
decides what is saved, as it does for any other.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._inductor import config as inductor_config
from torch._inductor.compile_fx import compile_fx
from torch._inductor.custom_graph_pass import CustomGraphPass

from fp8opt import _options
from fp8opt._compiler import resolve_options
from fp8opt._errors import Error
from fp8opt.torch import _hidden, _reuse, _uses
from fp8opt.torch._graph import Graph


def compile_graph(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """The entry point. torch.compile refuses `mode` beside `options`, so those may hold it."""
    settings = read_settings({"mode": mode, **(options or {})})
    if "msamp-level" in settings.options:
        raise Error("option 'msamp-level' changes parameters, so it needs fp8opt.torch.compile")
    return compile_with(settings, module, inputs)


class Settings(NamedTuple):
    # fp8-opt's, resolved.
    options: dict[str, str]
    # Of Inductor's configuration.
    patches: dict[str, Any]


def read_settings(options: Mapping[str, Any]) -> Settings:
    """`options` are fp8-opt's, `mode`, and `inductor`, a dict of Inductor's."""
    for key in set(options).intersection(torch._inductor.list_options()):
        raise Error(f"'{key}' is Inductor's; pass it in the option inductor={{'{key}': ...}}")
    options = dict(options)
    patches = _get_mode_options(options.pop("mode", None)) | dict(options.pop("inductor", {}))
    resolved = resolve_options(_options.normalize(options))
    if resolved.get("msamp-level") == "O3":
        resolved.setdefault("param-gather", "on")
    if resolved.get("reuse-weights") == "on":
        patches |= _reuse.PATCHES
    return Settings(resolved, patches)


def compile_with(
    settings: Settings, module: fx.GraphModule, inputs: Sequence[Any]
) -> Callable[..., Any]:
    resolved, patches = settings.options, dict(settings.patches)
    graph = Graph(module, inputs, resolved)
    _hidden.open_fused_ops(module, has_fp8_attention=graph.has_fp8_attention)
    with inductor_config.patch(patches):
        decompositions = _hidden.find_decompositions()
    earlier = patches.get("joint_custom_pre_pass", inductor_config.joint_custom_pre_pass)
    patches["joint_custom_pre_pass"] = _Pass(graph, earlier)
    patches["freezing"] = False
    # A hit in AOTAutograd's cache would skip the pass. Inductor's own cache comes after it.
    caches = "enable_autograd_cache", "enable_remote_autograd_cache", "force_autograd_cache"
    # Reused casts are saved for the backward pass, which must leave them whole.
    donation = ["donated_buffer"] if resolved.get("reuse-weights") == "on" else []
    uncached = torch._functorch.config.patch(dict.fromkeys([*caches, *donation], False))
    with uncached, _take_ticket(module):
        function: Any = compile_fx(
            module, [*inputs, graph.blank], config_patches=patches, decompositions=decompositions
        )

    def run(*args: Any) -> Any:
        with _uses.pause_watching():
            results = function(*args, graph.start_call(args))
        graph.end_call(args, results)
        return results

    return run


def reset() -> None:
    """torch.compiler.reset() calls it."""
    if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
        trees.reset_cudagraph_trees()


compile_graph.reset = reset  # type: ignore[attr-defined]


def _get_mode_options(mode: Any) -> dict[str, Any]:
    modes = torch._inductor.list_mode_options()
    if mode is not None and mode not in list(modes):
        raise Error(f"mode must be one of {', '.join(modes)}, but is {mode!r}")
    return dict(modes[mode or "default"])


@contextlib.contextmanager
def _take_ticket(module: fx.GraphModule) -> Iterator[None]:
    """Gives the graph one more input, last. Its address is fixed, as a parameter's is."""
    graph = module.graph
    placeholders = graph.find_nodes(op="placeholder")
    with graph.inserting_after(placeholders[-1]) if placeholders else graph.inserting_before():
        node: Any = graph.placeholder("fp8_ticket")
    node._dynamo_source = None
    node.meta["tensor_dict"] = {"_dynamo_static_input_type": "unguarded"}
    module.recompile()
    try:
        yield
    finally:
        graph.erase_node(node)
        module.recompile()


class _Pass(CustomGraphPass):
    """Runs the user's own passes first, since PyTorch takes a list of them only from 2.13 on."""

    def __init__(self, graph: Graph, earlier: Any) -> None:
        self._graph = graph
        self._earlier = earlier if isinstance(earlier, list | tuple) else [earlier]

    def __call__(self, graph: fx.Graph) -> None:
        for each in filter(None, self._earlier):
            each(graph)
        self._graph.rewrite(graph.owning_module)

    def uuid(self) -> str:
        # Inductor's cache is keyed by the graphs that the pass has made.
        return "fp8opt"
