"""Catches the products of a model's weights as it runs eagerly, to watch them or to replace them.

A search runs a model under many plans, and Dynamo would take longer to trace each than to run it.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _python_dispatch as dispatch
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakTensorKeyDictionary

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

    def from_result(self, y: Tensor) -> Tensor:
        """Gives a result, or its gradient, the shape [batch, M, N]."""
        y = y if self.is_batched else y[None]
        return y.mT if self.is_weight_first else y

    def to_op(self, x: Tensor, is_transposed: bool) -> Tensor:
        x = x.mT if is_transposed else x
        return x if self.is_batched else x[0]


class Catcher(dispatch.TorchDispatchMode):
    def __init__(self, weights: Mapping[str, Tensor], multiply: Multiplier | None = None) -> None:
        super().__init__()
        self._multiply = multiply
        # For a tensor that is made of weights alone, their names.
        self._sources: Any = WeakTensorKeyDictionary({x: [name] for name, x in weights.items()})
        # By the number of autograd's node.
        self._products: dict[int, Product] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_backward = torch._C._current_autograd_node() is not None
        # Checkpointing repeats a forward pass there, with gradients on.
        if is_backward and not torch.is_grad_enabled():
            return func(*args, **(kwargs or {}))
        if func in _PRODUCTS and not kwargs and (product := self._read(*args[-2:])):
            if not is_backward and torch.is_grad_enabled() and any(x.requires_grad for x in args):
                self._products[torch.autograd._get_sequence_nr() - 1] = product
            y = self._multiply and self._multiply(product.name, "fprop", *product[1:3], None)
            if y is None:
                return func(*args)
            y = product.to_op(y, product.is_weight_first)
            return (y + args[0] if len(args) == 3 else y).to(args[-1].dtype).contiguous().clone()
        result = func(*args, **(kwargs or {}))
        tensors = [x for x in pytree.tree_leaves(args) if isinstance(x, Tensor)]
        operands = [(x, self._sources.get(x, ())) for x in tensors]
        if any(names for _, names in operands):
            names = follow(func.__name__.partition(".")[0], operands, result)[1]
            for x in pytree.tree_leaves(result) if names else ():
                if isinstance(x, Tensor):
                    self._sources[x] = names
        return result

    def _read(self, lhs: Tensor, rhs: Tensor) -> Product | None:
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
                ours = self._multiply(product.name, role, product.input, product.weight, dy)
                if ours is not None:
                    replaced[place] = product.to_op(ours, place == -1).to(grads[place].dtype)
        return tuple(replaced)
