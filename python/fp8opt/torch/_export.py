"""fp8opt.torch.export: a module, with or without its backward pass, as linalg on tensors."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental import symbolic_shapes
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from fp8opt._errors import Error
from fp8opt._extras import require
from fp8opt.torch._lowerable import avoid_fused_ops, find_decompositions, lower, simplify_sizes

aten = torch.ops.aten
Tensors = dict[str, torch.Tensor]


def export(
    module: torch.nn.Module,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    loss: Callable[[Any], torch.Tensor] | None = None,
    dynamic_axes: Sequence[int] = (),
) -> str:
    """Traces `module(*args, **kwargs)`, and returns it as text for fp8-opt.

    The arguments of @main are the parameters, the buffers and the tensors among the inputs. Its
    results are the output's tensors; or, with `loss`, which maps the output to a scalar, that
    scalar and each trainable parameter's gradient. Buffers that change come last. Each argument
    and result has its name in `fp8.name`. `dynamic_axes` are the inputs' axes that may vary.
    """
    require("torch_mlir", "fp8opt.torch.export")
    if isinstance(args, torch.Tensor):
        args = (args,)
    step = _Step(getattr(module, "_orig_mod", module), args, kwargs or {}, loss)
    examples = _make_examples(step.arguments, dynamic_axes)
    # Autograd needs the ops as the model wrote them, so mutation is removed in a second trace.
    with torch.set_grad_enabled(loss is not None), avoid_fused_ops():
        traced = make_fx(step, tracing_mode="symbolic", _allow_non_fake_inputs=True)(examples)
    _check_still_dynamic(step.arguments, examples, dynamic_axes)
    with torch.no_grad():
        graph = make_fx(
            torch.func.functionalize(traced),
            find_decompositions(),
            tracing_mode="symbolic",
            _allow_non_fake_inputs=True,
        )([example.detach() for example in examples])
    simplify_sizes(graph.graph)
    arguments = list(step.arguments)
    results = step.results + _return_mutations(graph.graph, arguments)
    return _import(graph, arguments, results, has_backward=loss is not None)


class _Step:
    """The function of flat tensors that is traced. It learns its results' names as it runs."""

    def __init__(
        self,
        module: torch.nn.Module,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        loss: Callable[[Any], torch.Tensor] | None,
    ) -> None:
        self._module, self._loss, self._count = module, loss, len(args)
        self._inputs: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
        self.arguments: Tensors = {
            **{f"params.{name}": value for name, value in module.named_parameters()},
            **{f"buffers.{name}": value for name, value in module.named_buffers()},
            **_name_tensors("inputs", self._inputs),
        }
        self.results: list[str] = []

    def __call__(self, values: list[torch.Tensor]) -> list[torch.Tensor]:
        named = dict(zip(self.arguments, values, strict=True))
        inputs = pytree.tree_map_with_path(
            lambda path, leaf: named.get(_spell("inputs", path), leaf), self._inputs
        )
        args = tuple(inputs.pop(index) for index in range(self._count))
        held = {k.partition(".")[2]: v for k, v in named.items() if not k.startswith("inputs.")}
        # Checkpointing runs the module again in the backward pass, so the values must stay in.
        with torch.nn.utils.stateless._reparametrize_module(self._module, held, tie_weights=True):
            output = self._module(*args, **inputs)
            results = self._differentiate(output, named) if self._loss else _name_outputs(output)
        self.results = list(results)
        return list(results.values())

    def _differentiate(self, output: Any, named: Tensors) -> Tensors:
        assert self._loss
        loss = self._loss(output)
        if not isinstance(loss, torch.Tensor) or loss.dim():
            found = f"shape {list(loss.shape)}" if isinstance(loss, torch.Tensor) else repr(loss)
            raise Error(f"loss must return a scalar tensor, but returned {found}")
        if not loss.requires_grad:
            raise Error("the loss depends on no parameter that requires a gradient")
        trained = {k: v for k, v in named.items() if v.requires_grad}
        grads = torch.autograd.grad(loss, list(trained.values()), materialize_grads=True)
        names = ["grads" + name.removeprefix("params") for name in trained]
        return {"loss": loss, **dict(zip(names, grads, strict=True))}


def _spell(top: str, path: Sequence[Any]) -> str:
    # Each kind of key has one field: an index, a key or an attribute's name.
    return ".".join([top, *(str(*dataclasses.astuple(key)) for key in path)])


def _name_tensors(top: str, tree: Any) -> Tensors:
    leaves = pytree.tree_leaves_with_path(tree)
    return {_spell(top, path): leaf for path, leaf in leaves if isinstance(leaf, torch.Tensor)}


def _name_outputs(output: Any) -> Tensors:
    if not (tensors := _name_tensors("outputs", output)):
        raise Error(f"the module must return tensors, but returned {type(output).__name__}")
    return tensors


def _make_examples(arguments: Tensors, dynamic_axes: Sequence[int]) -> list[torch.Tensor]:
    mode = FakeTensorMode(shape_env=symbolic_shapes.ShapeEnv(), allow_non_fake_inputs=True)
    kinds = symbolic_shapes.DimDynamic
    examples: list[torch.Tensor] = []
    for name, value in arguments.items():
        axes = dynamic_axes if name.startswith("inputs.") else ()
        sizes = [kinds.DUCK if axis in axes else kinds.STATIC for axis in range(value.dim())]
        example = mode.from_tensor(
            value.detach().contiguous(),
            source=torch._dynamo.source.ConstantSource(f"argument{len(examples)}"),
            symbolic_context=symbolic_shapes.StatelessSymbolicContext(dynamic_sizes=sizes),
        )
        examples.append(example.requires_grad_(value.requires_grad and name.startswith("params.")))
    return examples


def _check_still_dynamic(
    arguments: Tensors, examples: Sequence[torch.Tensor], dynamic_axes: Sequence[int]
) -> None:
    for name, example in zip(arguments, examples, strict=True):
        for axis, size in enumerate(example.shape if name.startswith("inputs.") else ()):
            if axis in dynamic_axes and symbolic_shapes.is_concrete_int(size):
                raise Error(
                    f"axis {axis} of '{name}' cannot be dynamic: the example's size must be at "
                    f"least 2, and the model must not fix it, but it is fixed at {size}"
                )


def _return_mutations(graph: fx.Graph, arguments: Sequence[str]) -> list[str]:
    """Turns each write to an argument into one more result, and returns their names."""
    names = dict(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
    writes = graph.find_nodes(op="call_function", target=aten.copy_.default)
    output = graph.output_node()
    output.args = ((*output.args[0], *(write.args[1] for write in writes)),)
    written = [names[write.args[0]] for write in writes]
    for write in writes:
        graph.erase_node(write)
    graph.eliminate_dead_code()
    return written


def _import(
    module: fx.GraphModule, arguments: Sequence[str], results: Sequence[str], has_backward: bool
) -> str:
    from torch_mlir import ir

    # The importer makes each location from a stack trace, which would hold this machine's paths.
    phase = "fp8.forward"
    for node in module.graph.nodes:
        node.stack_trace = f'File "{phase}", line 0, in main'
        if has_backward and node is module.graph.output_node().args[0][0]:
            phase = "fp8.backward"
    lowered = lower(module)
    with lowered.context:
        main = ir.SymbolTable(lowered.operation)["main"]
        for key, names in ("arg_attrs", arguments), ("res_attrs", results):
            attributes = [ir.DictAttr.get({"fp8.name": ir.StringAttr.get(n)}) for n in names]
            main.attributes[key] = ir.ArrayAttr.get(attributes)
    # torch-mlir's MLIR is newer than ours, and only it knows the syntax of tm_tensor.
    text = lowered.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    return re.sub(r'("fp8\.(?:forward|backward)"):0:0', r"\1", text)
