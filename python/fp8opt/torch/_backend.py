"""torch.compile's backend "fp8": Inductor, with fp8-opt as a pass over its joint graph.

Roles can be found only while forward and backward are one graph. Inductor then splits it, and so
decides what is saved, as it does for any other.
"""

import contextlib
import json
import re
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch._functorch.compile_utils import fx_graph_cse
from torch._inductor import config as inductor_config
from torch._inductor.compile_fx import compile_fx
from torch._inductor.custom_graph_pass import CustomGraphPass

from fp8opt import _options
from fp8opt._compiler import compile_module, resolve_options
from fp8opt._errors import Error, warn
from fp8opt._host_state import EMPTY, Layout
from fp8opt.torch import _hidden, _names, _target
from fp8opt.torch._binding import Binding, Compiled
from fp8opt.torch._describe import Description
from fp8opt.torch._emitter import Emitter
from fp8opt.torch._module import Module
from fp8opt.torch._rebuild import Rebuilder
from fp8opt.torch._rules import PRODUCTS, get_packet
from fp8opt.torch._update import find_updates
from fp8opt.torch._writer import get_value

# They change a step's arguments or its optimizer, and Inductor's graphs hold neither.
_REFUSED = ("reuse-weights", "msamp-level", "zero-stage", "param-gather")
# A graph with convolutions alone gets fp8-opt's warning that nothing was converted.
_REPORTED = (*PRODUCTS, torch.ops.aten.convolution)
# By name, since PyTorch moves them between its modules.
_DERIVATIVES = ("_grad_increment_nesting", "_jvp_increment_nesting", "_autograd_grad")


def compile_graph(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """The entry point. `options` are fp8-opt's, `mode`, and `inductor`, a dict of Inductor's."""
    for key in set(options or ()).intersection(torch._inductor.list_options()):
        raise Error(f"'{key}' is Inductor's; pass options={{'inductor': {{'{key}': ...}}}}")
    options = dict(options or {})
    # torch.compile refuses `mode` beside `options`.
    patches = _get_mode_options(options.pop("mode", mode)) | dict(options.pop("inductor", {}))
    resolved = resolve_options(_options.normalize(options))
    graph = _Graph(module, inputs, resolved)
    has_fp8_attention = resolved.get("dpa") == "on" or "dpa=on" in resolved.get("layers", "")
    _hidden.open_fused_ops(module, has_fp8_attention=has_fp8_attention)
    with inductor_config.patch(patches):
        decompositions = _hidden.find_decompositions()
    earlier = patches.get("joint_custom_pre_pass", inductor_config.joint_custom_pre_pass)
    patches["joint_custom_pre_pass"] = _Pass(graph, earlier)
    patches["freezing"] = False
    # A hit in AOTAutograd's cache would skip the pass. Inductor's own cache comes after it.
    uncached = torch._functorch.config.patch(
        enable_autograd_cache=False, enable_remote_autograd_cache=False, force_autograd_cache=False
    )
    with uncached, _take_ticket(module):
        function: Any = compile_fx(
            module, [*inputs, graph.blank], config_patches=patches, decompositions=decompositions
        )
    return lambda *args: function(*args, graph.start_call(args))


def _reset() -> None:
    """torch.compiler.reset() calls it."""
    if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
        trees.reset_cudagraph_trees()


compile_graph.reset = _reset  # type: ignore[attr-defined]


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

    def __init__(self, graph: "_Graph", earlier: Any) -> None:
        self._graph = graph
        self._earlier = earlier if isinstance(earlier, list | tuple) else [earlier]

    def __call__(self, graph: fx.Graph) -> None:
        for each in filter(None, self._earlier):
            each(graph)
        self._graph.rewrite(graph.owning_module)

    def uuid(self) -> str:
        # Inductor's cache is keyed by the graphs that the pass has made.
        return "fp8opt"


class _Graph:
    """One graph of Dynamo's. Blocks that are compiled one by one share it."""

    def __init__(
        self, module: fx.GraphModule, inputs: Sequence[Any], options: dict[str, str]
    ) -> None:
        _check_options(options)
        self._options = options
        self.compiled: Compiled | None = None
        self._bindings: dict[tuple[int, ...], Binding] = {}
        self._differentiates = _differentiates(module)
        self._ticket_position = len(inputs)
        # What stands for the ticket where no op reads it.
        with torch.inference_mode(False):
            self.blank = torch.zeros(1, dtype=torch.int64, device=_guess_device(module, inputs))
        placeholders = module.graph.find_nodes(op="placeholder")
        self._positions = [i for i, x in enumerate(inputs) if isinstance(x, torch.nn.Parameter)]
        if any(_is_wrapper(inputs[i]) for i in self._positions):
            warn("parameters that are tensor subclasses, such as DTensors, are not converted")
        self._positions = [i for i in self._positions if not _is_wrapper(inputs[i])]
        # Under DistributedDataParallel, the inputs are fake.
        trails = [_names.follow_source(placeholders[i]) or [inputs[i]] for i in self._positions]
        holders = [x for trail in trails for x in trail if isinstance(x, torch.nn.Module)]
        self._names = _names.find_names(
            [trail[-1] for trail in trails],
            [*_names.find_running_modules(), *holders],
            [placeholders[i].name.removeprefix("l_").strip("_") for i in self._positions],
        )
        # A frozen part of a model has no backward pass, but it is a part of the training step.
        toggles = module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
        self._is_training = torch.is_grad_enabled() and self._names.is_trained and not toggles

    def rewrite(self, module: Any) -> None:
        products = [node for node in module.graph.nodes if get_packet(node) in _REPORTED]
        if not products:
            return
        if self._differentiates:
            # Only the backward pass that Inductor adds is marked as one, so roles would be wrong.
            warn(
                "products in a graph that takes derivatives itself, as with torch.func.grad, are "
                "not converted; compile the model alone, and call backward() on the loss"
            )
            return
        sources = {
            node.meta["desc"].idx: node
            for node in module.graph.find_nodes(op="placeholder")
            if isinstance(node.meta.get("desc"), PlainAOTInput)
        }
        if not sources and _is_nested(module):
            warn("products inside torch.cond, nested regions and the like are not converted")
            return
        device = _find_device(products)
        kept = [k for k, position in enumerate(self._positions) if position in sources]
        self._positions = [self._positions[k] for k in kept]
        self._names = self._names._replace(own=[self._names.own[k] for k in kept])
        # Equal views of an input must be one, for its layers to share a cast of symbolic size.
        graph = fx_graph_cse(module.graph)
        by_name = {node.name: node for node in graph.find_nodes(op="placeholder")}
        weights = [by_name[sources[position].name] for position in self._positions]
        self._description = Description(graph, weights, device)
        self._is_training |= any("tangents" in name for name in by_name)

        self._device = device
        result = self._compile(self._names)
        _target.check(result.attributes["fp8.target"], device)
        report = json.loads(result.attributes["fp8.report"])
        _check_is_whole(report["recipe"], self._names.others)
        layout = Layout.of(text) if (text := result.attributes.get("fp8.state_layout")) else EMPTY
        paths = [name.replace(".", "/") for name in self._names.own]
        fake_mode, groups = get_value(products[0]).fake_mode, len(layout.json["groups"])
        updates = find_updates(result, groups, fake_mode, device) if layout.updates else []
        stats = result.attributes.get("fp8.stats_layout")
        functions = [update.module.forward for update in updates]
        self.compiled = Compiled(report, layout, paths, device, stats, functions)
        if layout.slots or any(gemm["converted"] for gemm in report["gemms"]):
            ticket = by_name[sources[self._ticket_position].name]
            emit = Emitter(module, fake_mode, device)
            rebuilder = Rebuilder(self._description, result, layout, emit, ticket)
            module.graph = rebuilder.run(updates, bool(report["recipe"].get("calibrate")))
            module.graph.eliminate_dead_code()

    def _compile(self, names: _names.Names) -> Module:
        text = self._description.spell(names.own, names.others, self._is_training)
        options = _target.add_options(self._options, self._device)
        if names is not self._names:
            options = _target.without_kernels(options)
        return Module(compile_module(text, options, as_op_list=True))

    def start_call(self, args: Sequence[Any]) -> torch.Tensor:
        """Returns the call's ticket. DistributedDataParallel makes one call on fake tensors."""
        if not self.compiled or torch._guards.active_fake_mode():
            return self.blank
        return self._bind(args).start_call()

    def _bind(self, args: Sequence[Any]) -> Binding:
        parameters = [args[position] for position in self._positions]
        key = tuple(map(id, parameters))
        if key not in self._bindings:
            assert self.compiled
            if self._bindings and self._options.keys() & {"include", "exclude", "layers"}:
                self._check_same_selection(parameters)
            # Of two threads that come here at once, both must use the same.
            self._bindings.setdefault(key, Binding(self.compiled, parameters, self.blank.device))
            for parameter in parameters:
                weakref.finalize(parameter, self._bindings.pop, key, None).atexit = False
        return self._bindings[key]

    def _check_same_selection(self, parameters: Sequence[torch.Tensor]) -> None:
        assert self.compiled
        names = _names.find_names(parameters, _names.find_running_modules(), self._names.own)
        if names.own == self._names.own:
            return
        other = self._compile(names)
        gemms = json.loads(other.attributes["fp8.report"])["gemms"]
        for ours, theirs in zip(self.compiled.report["gemms"], gemms, strict=True):
            if any(ours.get(key) != theirs.get(key) for key in ("converted", "recipe")):
                raise Error(
                    f"a pattern sets '{theirs['site']}' apart from '{ours['site']}', but "
                    "their modules share one compiled graph; compile the model as one graph, or "
                    "give each of those modules its own options"
                )


def _is_wrapper(tensor: torch.Tensor) -> bool:
    return torch.utils._python_dispatch.is_traceable_wrapper_subclass(tensor)


def _is_nested(module: fx.GraphModule) -> bool:
    descriptions = [node.meta.get("desc") for node in module.graph.find_nodes(op="placeholder")]
    return all(desc is None or "Dummy" in type(desc).__name__ for desc in descriptions)


def _differentiates(module: fx.GraphModule) -> bool:
    graphs = (each.graph for each in module.modules() if isinstance(each, fx.GraphModule))
    return any(
        node.target is torch.autograd.grad or getattr(node.target, "__name__", "") in _DERIVATIVES
        for graph in graphs
        for node in graph.nodes
    )


def _check_options(options: Mapping[str, str]) -> None:
    for name in _REFUSED:
        if options.get(name, "off") not in ("off", "0"):
            raise Error(f"option '{name}' needs a whole step, which torch.compile does not see")


def _check_is_whole(recipe: Mapping[str, Any], others: Sequence[str]) -> None:
    layered = [name for name in others if re.search(r"\d", name)]
    for option in "keep-first", "keep-last":
        if recipe.get(option) and layered:
            raise Error(
                f"option '{option}' counts the layers of one graph, but this one lacks "
                f"'{layered[0]}'; compile the model as one graph, or leave those layers out of it"
            )


def _guess_device(module: fx.GraphModule, inputs: Sequence[Any]) -> torch.device:
    """Before the products are known. An input on the CPU would rule out a CUDA graph."""
    values = [*inputs, *(node.meta.get("example_value") for node in module.graph.nodes)]
    devices = (x.device for x in values if isinstance(x, torch.Tensor))
    return next((d for d in devices if d.type not in ("cpu", "meta")), torch.device("cpu"))


def _find_device(products: Sequence[fx.Node]) -> torch.device:
    devices = list(dict.fromkeys(get_value(node).device for node in products))
    if len(devices) > 1:
        raise Error(
            f"a graph multiplies on both {devices[0]} and {devices[1]}; "
            "compile the part on each device by itself"
        )
    return devices[0]
