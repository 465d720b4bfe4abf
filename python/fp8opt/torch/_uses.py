"""Follows parameters to the products that read them, in graphs and in eager mode."""

import contextlib
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import PlainAOTOutput
from torch.utils import _python_dispatch as dispatch
from torch.utils import _pytree as pytree

from fp8opt.torch._writer import get_value

# By name, since libraries have their own, and inference mode leaves the composite ones whole.
_PRODUCT = re.compile(
    r"m[mv](_|$)|linear$|matmul|einsum|tensordot|rnn|lstm|gru|conv(olution|\dd|_tr)|_transformer_"
    r"|_multi_head_"
)
# Their first operand is only added.
_ADDS = re.compile(r"b?addb?m[mv]")
_LOOKUP = re.compile(r"embedding|index|gather|take")
_MOVES = re.compile(
    r"(t|transpose|permute|_?(unsafe_)?view|reshape|alias|detach|_to_copy|convert_element_type)$"
)
# The attribute that holds the parameters which an eager tensor is made of.
_MARK = "_fp8opt_weights"


class Product(NamedTuple):
    # The op's name.
    op: str
    # Multiplications, in the forward pass.
    work: int

    @property
    def is_convolution(self) -> bool:
        return "conv" in self.op


def _get_size(size: Any) -> int:
    """Of the call that was traced."""
    return int(size.node.hint or 1) if isinstance(size, torch.SymInt) else size


def _count_work(op: str, weight: torch.Tensor, result: Any) -> int:
    first = next(x for x in pytree.tree_leaves(result) if isinstance(x, torch.Tensor))
    sizes, weights = ([_get_size(size) for size in x.shape] for x in (first, weight))
    if "conv" in op:
        return math.prod(sizes) * math.prod(weights[1:])
    return math.prod(sizes[:-1]) * math.prod(weights[-2:])


def _is_bytes(operands: Sequence[tuple[Any, Sequence[Any]]], result: Any) -> bool:
    """As a view of a frozen weight's codes is."""
    return len(operands) == 1 and getattr(result, "dtype", None) == torch.uint8


def follow(
    op: str, operands: Sequence[tuple[Any, Sequence[Any]]], result: Any
) -> tuple[list[tuple[Any, Product]], list[Any]]:
    """Each operand comes with the weights that it is made of.

    Returns the weights that the op multiplies by, and those that its result is made of.
    """
    if op == "dequantize" or _is_bytes(operands, result):
        return [], list(operands[0][1])
    operands = operands[1:] if _ADDS.match(op) else operands
    matrices = [
        (x, weights)
        for x, weights in operands
        if isinstance(x, torch.Tensor) and x.dim() > 1 and x.is_floating_point()
    ]
    if not any(weights for _, weights in matrices):
        return [], []
    if _PRODUCT.search(op):
        works = [(weights, _count_work(op, x, result)) for x, weights in matrices]
        return [(w, Product(op, work // len(ws))) for ws, work in works for w in ws], []
    # Rows of a table are activations, but the entries of a stack are still weights.
    is_lookup = _LOOKUP.search(op) and matrices[0][0].dim() == 2
    if is_lookup or not all(weights for _, weights in matrices):
        return [], []
    return [], list({id(w): w for _, weights in matrices for w in weights}.values())


def find_products(graph: fx.Graph, weights: Sequence[fx.Node]) -> list[list[Product]]:
    """For each of `weights`, the products of the forward pass that read it."""
    found: dict[fx.Node, list[Product]] = {node: [] for node in weights}
    for _, weight, product in _follow_graph(graph, {node: [node] for node in weights}):
        found[weight].append(product)
    return list(found.values())


class Crossings(NamedTuple):
    """Where a weight may cross a graph's edge as a plain tensor, such as a view of it."""

    # By position: the products that read an input and no parameter.
    inputs: dict[int, list[Product]]
    # By position: the positions of the parameters that an output is made of.
    outputs: dict[int, list[int]]


def find_crossings(
    graph: fx.Graph, sources: Mapping[int, fx.Node], weights: Collection[int]
) -> Crossings:
    """`sources` are the graph's inputs by position, and `weights` the parameters' positions."""
    positions = {sources[position]: position for position in weights}
    made, crossings = {node: [node] for node in positions}, Crossings({}, {})
    taken = {node for node, _, _ in _follow_graph(graph, made)}
    for position, source in sources.items():
        if position not in weights and getattr(get_value(source), "ndim", 0) > 1:
            found = _follow_graph(graph, {source: [source]})
            if products := [product for node, _, product in found if node not in taken]:
                crossings.inputs[position] = products
    output = graph.output_node()
    results = pytree.tree_leaves(output.args)
    for result, description in zip(results, output.meta.get("desc", ()), strict=False):
        if isinstance(description, PlainAOTOutput) and made.get(result):
            crossings.outputs[description.idx] = [positions[node] for node in made[result]]
    return crossings


def _follow_graph(
    graph: fx.Graph, made: dict[fx.Node, list[fx.Node]]
) -> Iterator[tuple[fx.Node, fx.Node, Product]]:
    """Each product, with its node and its weight. `made` gains what is made of weights alone."""
    for node in graph.nodes:
        if node.op != "call_function" or node.meta.get("partitioner_tag") == "is_backward":
            continue
        if not any(map(made.get, node.all_input_nodes)):
            continue
        inputs = [x for x in pytree.tree_leaves(node.args) if isinstance(x, fx.Node)]
        operands = [(get_value(x), made.get(x, ())) for x in inputs]
        op = getattr(node.target, "__name__", "").partition(".")[0]
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            products = [(w, Product(op, 0)) for x, ws in operands if ws and x.dim() > 1 for w in ws]
        else:
            products, made[node] = follow(op, operands, get_value(node))
        yield from ((node, weight, product) for weight, product in products)


def find_product_type(weight: fx.Node) -> torch.dtype | None:
    """The type in which matrix products read a weight. None if anything else does, or several."""
    types, pending = set(), [weight]
    while pending:
        node = pending.pop()
        for user in node.users:
            op = getattr(user.target, "__name__", "").partition(".")[0]
            if _MOVES.match(op):
                pending.append(user)
            else:
                types.add(get_value(node).dtype if op in ("mm", "addmm") else None)
    return types.pop() if len(types) == 1 else None


class Watcher(dispatch.TorchDispatchMode):
    """Notes the products with parameters that run outside of our graphs."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.products: list[tuple[torch.Tensor, Product]] = []
        # The parameters whose values any op has used.
        self.read: dict[int, torch.Tensor] = {}
        self.is_paused = False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if self.is_paused:
            return result
        tensors = (x for x in pytree.tree_leaves(args) if isinstance(x, torch.Tensor))
        operands = [(x, get_weights(x)) for x in tensors]
        op = func.__name__.partition(".")[0]
        if not _MOVES.match(op):
            self.read.update((id(w), w) for _, weights in operands for w in weights)
        products, weights = follow(op, operands, result)
        self.products += products
        for x in pytree.tree_leaves(result) if weights else ():
            mark(x, weights)
        return result


def get_weights(x: Any) -> Sequence[torch.Tensor]:
    """The parameters that a tensor is known to be made of."""
    return [x] if isinstance(x, torch.nn.Parameter) else getattr(x, _MARK, ())


def mark(x: Any, weights: Sequence[torch.Tensor]) -> None:
    if isinstance(x, torch.Tensor) and not isinstance(x, torch.nn.Parameter):
        setattr(x, _MARK, _Weights(weights))


class _Weights(list[torch.Tensor]):
    """A marked tensor may outlive the call. A copy or a file of it must not hold the weights."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, ()


@contextlib.contextmanager
def pause_watching() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for mode in reversed(dispatch._get_current_dispatch_mode_stack()):
            if isinstance(mode, Watcher) and not mode.is_paused:
                mode.is_paused = True
                stack.callback(setattr, mode, "is_paused", False)
                # Under another mode, such as that of selective checkpointing, it has to stay.
                if dispatch._get_current_dispatch_mode() is mode:
                    stack.enter_context(dispatch._pop_mode_temporarily())
        yield
