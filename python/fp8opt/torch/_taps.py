"""Catches the products of a model's weights as it runs eagerly, to watch them or to replace them.

A search runs a model under many plans, and Dynamo would take longer to trace each than to run it.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _python_dispatch as dispatch
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakTensorKeyDictionary

from fp8opt._search.meter import Tap
from fp8opt.torch._uses import follow

aten = torch.ops.aten
_PRODUCTS = aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default
# From a layer's name, a role, and an input, a weight and a gradient, of which it needs two.
# None leaves the product wide.
Multiplier = Callable[[str, str, Any, Any, Any], Tensor | None]


class Product(NamedTuple):
    name: str
    # [batch, M, K] and [batch, N, K].
    input: Tensor
    weight: Tensor
    is_weight_first: bool
    is_batched: bool
    # Of a grouped product, where each expert's rows end. Only the weight then has a batch.
    ends: Sequence[int] = ()

    def from_result(self, y: Tensor) -> Tensor:
        """Gives a result, or its gradient, the shape [batch, M, N]."""
        y = y if self.is_batched else y[None]
        return y.mT if self.is_weight_first else y

    def to_op(self, x: Tensor, is_transposed: bool) -> Tensor:
        x = x.mT if is_transposed else x
        return x if self.is_batched or (self.ends and is_transposed) else x[0]

    def split(self, grad: Any) -> Iterator[tuple[slice, slice, Tap]]:
        """The parts that have scales of their own, each with its weights and its rows."""
        if not self.ends:
            yield slice(None), slice(None), Tap(self.input, self.weight, grad)
        for group, (start, end) in enumerate(itertools.pairwise([0, *self.ends])):
            if start < end:
                own, rows = slice(group, group + 1), slice(start, end)
                dy = None if grad is None else grad[:, rows]
                yield own, rows, Tap(self.input[:, rows], self.weight[own], dy)

    def multiply(self, multiplier: Multiplier, role: str, grad: Tensor | None) -> Tensor | None:
        if not self.ends:
            return multiplier(self.name, role, self.input, self.weight, grad)
        whole = None
        for own, rows, tap in self.split(grad):
            if (part := multiplier(self.name, role, *tap)) is None:
                return None
            if whole is None:
                like = self.weight if role == "wgrad" else self.input
                whole = part.new_zeros(*like.shape[:2], part.shape[2])
            whole[own if role == "wgrad" else (slice(None), rows)] = part
        return whole


def _count_axes(x: Any) -> int | None:
    return x.dim() if isinstance(x, Tensor) else None


class Catcher(dispatch.TorchDispatchMode):
    def __init__(
        self,
        weights: Mapping[str, Tensor],
        multiply: Multiplier | None = None,
        routes: Sequence[Tensor] = (),
    ) -> None:
        """With another pass's `routes`, each token goes to the experts that it had there."""
        super().__init__()
        self._multiply, self._given_routes = multiply, iter(routes)
        self.routes: list[Tensor] = []
        # For a tensor that is made of weights alone, their names.
        self._sources: Any = WeakTensorKeyDictionary({x: [name] for name, x in weights.items()})
        # By the number of autograd's node.
        self._products: dict[int, Product] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_backward = torch._C._current_autograd_node() is not None
        # Checkpointing repeats a forward pass there, with gradients on.
        if is_backward and not torch.is_grad_enabled():
            return func(*args, **(kwargs or {}))
        if func is aten.topk.default:
            return self._route(*args)
        if not kwargs and (product := self._read(func, args)):
            if not is_backward and torch.is_grad_enabled() and any(x.requires_grad for x in args):
                self._products[torch.autograd._get_sequence_nr() - 1] = product
            y = self._multiply and product.multiply(self._multiply, "fprop", None)
            if y is None:
                return func(*args)
            y = product.to_op(y, product.is_weight_first)
            y = y + args[0] if len(args) == 3 and not product.ends else y
            return y.to(product.input.dtype).contiguous().clone()
        result = func(*args, **(kwargs or {}))
        tensors = [x for x in pytree.tree_leaves(args) if isinstance(x, Tensor)]
        operands = [(x, self._sources.get(x, ())) for x in tensors]
        if any(names for _, names in operands):
            names = follow(func.__name__.partition(".")[0], operands, result)[1]
            for x in pytree.tree_leaves(result) if names else ():
                if isinstance(x, Tensor):
                    self._sources[x] = names
        return result

    def _route(self, scores: Tensor, count: int, axis: int = -1, *rest: Any) -> Any:
        values, indices = aten.topk(scores, count, axis, *rest)
        if (given := next(self._given_routes, None)) is not None and given.shape == indices.shape:
            values, indices = scores.gather(axis, given), given
        # The model may write to its own.
        self.routes.append(indices.clone())
        return values, indices

    def _read(self, func: Any, args: Sequence[Any]) -> Product | None:
        if func in _PRODUCTS:
            return self._read_operands(*args[-2:])
        if func is aten._grouped_mm.default and [*map(_count_axes, args)] == [2, 3, 1]:
            product = self._read_operands(*args[:2])
            if product and not product.is_weight_first:
                return product._replace(ends=args[2].tolist())
        return None

    def _read_operands(self, lhs: Tensor, rhs: Tensor) -> Product | None:
        first, second = self._sources.get(lhs), self._sources.get(rhs)
        if bool(first) == bool(second) or not lhs.numel() or not rhs.numel():
            return None
        pair = [x.detach() if x.dim() == 3 else x.detach()[None] for x in (lhs, rhs.mT)]
        x, weight = reversed(pair) if first else pair
        return Product((first or second)[0], x, weight, bool(first), lhs.dim() == 3)

    def list_nodes(self, loss: Tensor) -> Iterator[tuple[Any, Product]]:
        """Autograd's nodes for the products that `loss` follows from, in the order they ran."""
        pending: list[Any] = [loss.grad_fn]
        seen = {loss.grad_fn, None}
        for node in pending:
            fresh = {each for each, _ in node.next_functions} - seen
            seen |= fresh
            pending += fresh
        nodes = {node._sequence_nr(): node for node in pending}
        return ((nodes[number], x) for number, x in self._products.items() if number in nodes)

    def replace_backward(self, loss: Tensor) -> None:
        for node, product in self.list_nodes(loss):
            node.register_hook(functools.partial(self._replace, product))

    def _replace(self, product: Product, grads: Sequence[Any], outputs: Sequence[Any]) -> Any:
        assert self._multiply
        if outputs[0] is None:
            return None
        replaced, dy = list(grads), product.from_result(outputs[0])
        roles = ("wgrad", "dgrad") if product.is_weight_first else ("dgrad", "wgrad")
        for place, role in zip((-2, -1), roles, strict=True):
            if grads[place] is not None:
                ours = product.multiply(self._multiply, role, dy)
                if ours is not None:
                    replaced[place] = product.to_op(ours, place == -1).to(grads[place].dtype)
        return tuple(replaced)
