"""One graph of Dynamo's: has fp8-opt rewrite it, and binds each call to its parameters."""

import collections
import json
import re
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch._functorch.compile_utils import fx_graph_cse

from fp8opt._compiler import compile_module
from fp8opt._errors import Error, warn
from fp8opt._host_state import EMPTY, Layout
from fp8opt.torch import _attention, _call, _names, _owners, _positions, _siblings, _target
from fp8opt.torch._binding import Binding, Compiled, is_in_autograd_function, split_site
from fp8opt.torch._cells import Record, Use, get_record
from fp8opt.torch._coverage import check_experts, describe_use
from fp8opt.torch._describe import Description
from fp8opt.torch._emitter import Emitter
from fp8opt.torch._module import Module
from fp8opt.torch._rebuild import Rebuilder
from fp8opt.torch._reuse import Packing
from fp8opt.torch._rules import PRODUCTS, get_packet, is_grouped_product
from fp8opt.torch._stored import Stored
from fp8opt.torch._update import find_updates
from fp8opt.torch._uses import (
    Crossings,
    find_crossings,
    find_product_type,
    find_products,
    get_weights,
    mark,
)
from fp8opt.torch._writer import get_value, is_tangent

# A graph with convolutions alone gets fp8-opt's warning that nothing was converted.
_REPORTED = (*PRODUCTS, torch.ops.aten.convolution, *_attention.RULES)
# By name, since PyTorch moves them between its modules.
_DERIVATIVES = ("_grad_increment_nesting", "_jvp_increment_nesting", "_autograd_grad")
_CROSSED = "a view or a copy of it is made outside of the graph that multiplies by it"

# Placeholders, by the positions of their inputs.
_Sources = dict[int, fx.Node]


class _Bound(NamedTuple):
    """A graph, with one set of parameters."""

    uses: list[tuple[Record, Use]]
    # None for a graph that fp8-opt has not seen.
    binding: Binding | None


class Graph:
    """Blocks that are compiled one by one share it."""

    def __init__(
        self, module: fx.GraphModule, inputs: Sequence[Any], options: dict[str, str]
    ) -> None:
        self._options = {key: value for key, value in options.items() if key != "param-gather"}
        self._gathers = options.get("param-gather") == "on"
        self.has_fp8_attention = options.get("dpa") == "on" or "dpa=on" in options.get("layers", "")
        self.compiled: Compiled | None = None
        self._bindings: dict[tuple[int, ...], _Bound] = {}
        # For each of the positions, if a product reads it.
        self._uses: dict[int, Use] = {}
        # For each of the positions, its type if FP8 products alone read it.
        self._types: dict[int, torch.dtype | None] = {}
        self._crossings = Crossings({}, {})
        self._differentiates = _differentiates(module)
        self._ticket_position = len(inputs)
        # What stands for the ticket where no op reads it.
        with torch.inference_mode(False):
            self.blank = torch.zeros(1, dtype=torch.int64, device=_guess_device(module, inputs))
        placeholders = module.graph.find_nodes(op="placeholder")
        self._positions = [i for i, x in enumerate(inputs) if isinstance(x, torch.nn.Parameter)]
        for position in (i for i in self._positions if _is_wrapper(inputs[i])):
            kind = type(inputs[position]).__name__
            if not _call.get_current():
                warn(f"parameters of the tensor subclass {kind} are not converted")
            if inputs[position].dim() > 1:
                self._uses[position] = Use(
                    0, f"it is of the tensor subclass {kind}", is_missed=True
                )
        kinds = {type(inputs[i]) for i in self._positions} - {torch.nn.Parameter}
        self._may_join = kinds == {Stored} and not torch.is_grad_enabled()
        # The positions of the weights that share each product.
        self._siblings: list[list[int]] = []
        # Under DistributedDataParallel, the inputs are fake.
        trails = [_names.follow_source(placeholders[i]) or [inputs[i]] for i in self._positions]
        holders = [x for trail in trails for x in trail if isinstance(x, torch.nn.Module)]
        if not _call.get_current():
            check_experts(holders, options)
        self._names = _names.find_names(
            [trail[-1] for trail in trails],
            [*_names.find_models(), *holders],
            [placeholders[i].name.removeprefix("l_").strip("_") for i in self._positions],
        )
        # A frozen part of a model has no backward pass, but it is a part of the training step.
        toggles = module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
        self._is_training = torch.is_grad_enabled() and self._names.is_trained and not toggles

    def rewrite(self, module: Any) -> None:
        products = [
            node
            for node in module.graph.nodes
            if get_packet(node) in _REPORTED or is_grouped_product(node)
        ]
        sources, scales = _find_sources(module.graph)
        if not sources and _is_nested(module):
            # `compile` names the weights, when the call ends.
            if products and not _call.get_current():
                warn("products inside torch.cond, nested regions and the like are not converted")
            return
        kept = [k for k, position in enumerate(self._positions) if position in sources]
        self._positions = [self._positions[k] for k in kept]
        self._names = self._names._replace(own=[self._names.own[k] for k in kept])
        read = find_products(module.graph, [sources[position] for position in self._positions])
        self._crossings = find_crossings(module.graph, sources, set(self._positions))
        types = [find_product_type(sources[position]) for position in self._positions]
        self._is_training |= any(map(is_tangent, module.graph.nodes))
        if products:
            self._convert(module, products, sources, scales)
        paths = [name.replace(".", "/") for name in self._names.own]
        gemms = collections.defaultdict(list)
        known = set(paths)
        for gemm in self.compiled.report["gemms"] if self.compiled else ():
            if (found := split_site(gemm["site"] or "", known)) and "/attn" not in found[1]:
                gemms[found[0]].append(gemm)
        why = "its graph takes derivatives itself" if self._differentiates else ""
        for position, path, own, dtype in zip(self._positions, paths, read, types, strict=True):
            is_narrow = gemms[path] and all(gemm["converted"] for gemm in gemms[path])
            self._types[position] = dtype if is_narrow else None
            if own or gemms[path]:
                self._uses[position] = describe_use(own, gemms[path], why)

    def _convert(
        self, module: Any, products: list[fx.Node], sources: _Sources, scales: _Sources
    ) -> None:
        if self._differentiates:
            # Only the backward pass that Inductor adds is marked as one, so roles would be wrong.
            warn(
                "products in a graph that takes derivatives itself, as with torch.func.grad, are "
                "not converted; compile the model alone, and call backward() on the loss"
            )
            return
        device = _find_device(products)
        # Equal views of an input must be one, for its layers to share a cast of symbolic size.
        graph = fx_graph_cse(module.graph)
        if self.has_fp8_attention:
            _positions.fold(graph)
        by_name = {node.name: node for node in graph.find_nodes(op="placeholder")}
        weights = [by_name[sources[position].name] for position in self._positions]
        factors = [by_name[scales[i].name] for i in self._positions if i in scales]
        self._description = Description(graph, weights, factors, device, self.has_fp8_attention)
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
        for group in _siblings.find_groups(result, len(weights)):
            self._siblings.append([self._positions[index] for index in group])
        after_weights = range(len(weights), len(weights) + len(factors))
        packing = Packing.read(result, after_weights, fake_mode, device)
        self.compiled = Compiled(report, layout, paths, device, stats, functions, packing.function)
        if layout.slots or factors or any(gemm["converted"] for gemm in report["gemms"]):
            ticket = by_name[sources[self._ticket_position].name]
            emit = Emitter(module, fake_mode, device)
            rebuilder = Rebuilder(self._description, result, layout, packing, emit, ticket)
            module.graph = rebuilder.run(updates, bool(report["recipe"].get("calibrate")))
            module.graph.eliminate_dead_code()

    def _compile(self, names: _names.Names) -> Module:
        text = self._description.spell(names, self._is_training, self._may_join)
        options = _target.add_options(self._options, self._device)
        if names is not self._names:
            options = _target.without_kernels(options)
        # Beside the rest of its model, a part in which nothing is converted is no surprise.
        may_be_wide = _call.get_current() is not None
        return Module(compile_module(text, options, as_op_list=True, may_be_wide=may_be_wide))

    def start_call(self, args: Sequence[Any]) -> torch.Tensor:
        """Returns the call's ticket. DistributedDataParallel makes one call on fake tensors."""
        if not (self.compiled or self._uses or self._gathers) or torch._guards.active_fake_mode():
            return self.blank
        for group in self._siblings:
            _siblings.lay_out([args[position] for position in group])
        bound, call = self._bind(args), _call.get_current()
        # Checkpointing repeats what has been counted.
        if torch._C._current_autograd_node() is None:
            number = call.number if call else next(_call.NUMBERS)
            is_training = call.is_training if call else self._is_training
            is_training |= is_in_autograd_function()
            for record, use in (*bound.uses, *self._list_crossed(args)):
                record.add_use(number, is_training, use)
        if call:
            call.graphs.append(id(bound))
        return bound.binding.start_call() if bound.binding else self.blank

    def _list_crossed(self, args: Sequence[Any]) -> list[tuple[Record, Use]]:
        return [
            (get_record(weight), describe_use(products, [], _CROSSED))
            for position, products in self._crossings.inputs.items()
            for weight in get_weights(args[position])
        ]

    def end_call(self, args: Sequence[Any], results: Sequence[Any]) -> None:
        """Lets whoever multiplies by a result tell that it is a weight."""
        for index, positions in self._crossings.outputs.items():
            mark(results[index], [args[position] for position in positions])

    def _bind(self, args: Sequence[Any]) -> _Bound:
        parameters = [args[position] for position in self._positions]
        key = tuple(map(id, parameters))
        if key not in self._bindings:
            for model in _names.find_models():
                _owners.link(model)
            uses = [(get_record(args[position]), use) for position, use in self._uses.items()]
            if self._gathers:
                self._note_readers(args)
            binding = None
            if self.compiled:
                if self._bindings and self._options.keys() & {"include", "exclude", "layers"}:
                    self._check_same_selection(parameters)
                binding = Binding(self.compiled, parameters, self.blank.device)
            # Of two threads that come here at once, both must use the same.
            self._bindings.setdefault(key, _Bound(uses, binding))
            for parameter in parameters:
                weakref.finalize(parameter, self._bindings.pop, key, None).atexit = False
        return self._bindings[key]

    def _note_readers(self, args: Sequence[Any]) -> None:
        if not (call := _call.get_current()):
            if any(map(_owners.list_fsdp_parameters, _names.find_models())):
                raise Error("under FSDP2, option 'param-gather' needs fp8opt.torch.compile(model)")
        elif call.is_training:
            for position, dtype in self._types.items():
                record = get_record(args[position])
                record.is_read_wide |= not dtype or record.product_type not in (None, dtype)
                record.product_type = dtype

    def _check_same_selection(self, parameters: Sequence[torch.Tensor]) -> None:
        assert self.compiled
        names = _names.find_names(parameters, _names.find_models(), self._names.own)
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
    is_wrapper = torch.utils._python_dispatch.is_traceable_wrapper_subclass(tensor)
    return is_wrapper and not _owners.is_dtensor(tensor) and not isinstance(tensor, Stored)


def _find_sources(graph: fx.Graph) -> tuple[_Sources, _Sources]:
    """The placeholders of values and of scales. A DTensor's are those of its local tensor."""
    values: _Sources = {}
    scales: _Sources = {}
    for node in graph.find_nodes(op="placeholder"):
        description, path = node.meta.get("desc"), []
        while getattr(description, "attr", None) in ("_local_tensor", "held", "scale"):
            path.append(description.attr)
            description = description.base
        if isinstance(description, PlainAOTInput):
            (scales if "scale" in path else values)[description.idx] = node
    return values, scales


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
    devices = list(dict.fromkeys(get_value(node.all_input_nodes[0]).device for node in products))
    if len(devices) > 1:
        raise Error(
            f"a graph multiplies on both {devices[0]} and {devices[1]}; "
            "compile the part on each device by itself"
        )
    return devices[0]
