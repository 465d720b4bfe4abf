"""Attention as one op for each pass, which fp8-opt reads as products and a softmax.

It can then fuse them. A layer that stays wide keeps its two ops, and those run PyTorch's kernels.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from fp8opt.torch._mlir import Type, spell_integers
from fp8opt.torch._writer import Term, Writer, get_value

_FUSED = functional.scaled_dot_product_attention


def _run(q: Tensor, k: Tensor, v: Tensor, mask: Any, is_causal: bool, scale: float) -> Tensor:
    if mask is not None:
        heads = q.shape[1:3] if mask.shape[1:3] != (1, 1) else (1, 1)
        mask = mask.expand(-1, *heads, -1, -1).flatten(1, 2)
    options: dict[str, Any] = {"scale": scale, "enable_gqa": q.shape[2] > 1}
    mixed = _FUSED(q.flatten(1, 2), k, v, mask, is_causal=is_causal, **options)
    return mixed.unflatten(1, q.shape[1:3]).contiguous()


@torch.library.custom_op("fp8opt::attention", mutates_args=())
def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, is_causal: bool, scale: float
) -> Tensor:
    """`q` and `mask` have an axis after that of the keys' heads, for the heads that share one."""
    return _run(q, k, v, mask, is_causal, scale)


@torch.library.custom_op("fp8opt::attention_backward", mutates_args=())
def _attention_backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: float,
    grad: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    # An op's body runs below autograd, but a transform brings its own.
    pull = torch.func.vjp(lambda a, b, c: _run(a, b, c, mask, is_causal, scale), q, k, v)[1]
    dq, dk, dv = (x.contiguous() for x in pull(grad))
    return dq, dk, dv


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.settings = inputs[4:]


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return *_attention_backward(*ctx.saved_tensors, *ctx.settings, grad), None, None, None


attention.register_fake(lambda q, k, v, *_: q.new_empty((*q.shape[:-1], v.shape[-1])))
attention.register_autograd(_differentiate, setup_context=_save)
_attention_backward.register_fake(lambda *args: tuple(x.new_empty(x.shape) for x in args[:3]))


def can_attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> bool:
    is_plain = q.dim() == k.dim() == v.dim() == 4 and not (mask is not None and mask.requires_grad)
    return is_plain and q.shape[0] == k.shape[0] and k.shape[:3] == v.shape[:3]


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Any, is_causal: bool, scale: float) -> Any:
    heads = k.shape[1], q.shape[1] // k.shape[1]
    if mask is not None:
        mask = mask[(None,) * (4 - mask.dim())]
        mask = mask.unflatten(1, heads if mask.shape[1] > 1 else (1, 1))
    return attention(q.unflatten(1, heads), k, v, mask, is_causal, scale).flatten(1, 2)


class _Describer:
    def __init__(self, w: Writer, node: fx.Node) -> None:
        self._w, self._arguments = w, node.args[:6]
        self.q, self.k, self.v = map(w.use, node.args[:3])
        self._sizes = [*get_value(node.args[0]).shape[:-1], get_value(node.args[1]).shape[2]]
        self.element = self.q.type.element

    def multiply(self, a: Term, b: Term, summed: Sequence[Sequence[int]], element: str) -> Term:
        axes = "lhs_batching_dimensions = [0, 1], rhs_batching_dimensions = [0, 1], "
        axes += "lhs_contracting_dimensions = {}, rhs_contracting_dimensions = {}".format(*summed)
        shape = list(a.type.shape[:2])
        for x, own in zip((a, b), summed, strict=True):
            shape += [size for axis, size in enumerate(x.type.shape) if axis not in (0, 1, *own)]
        numbers = f"dot_dimension_numbers = #stablehlo.dot<{axes}>"
        return self._w.write("dot_general", [a, b], Type(tuple(shape), element), numbers)

    def apply(self, name: str, *operands: Term | float) -> Term:
        w = self._w
        terms = [x if isinstance(x, Term) else w.constant(x) for x in operands]
        terms = [w.broadcast(x, self._sizes) for x in terms]
        if name.isupper():
            return w.compare(name, *terms)
        return w.write(name, terms, terms[-1].type)

    def combine_keys(self, name: str, x: Term) -> Term:
        rows, axes = self._w.reduce(name, x, [4]), spell_integers(range(4))
        spread = f"broadcast_dimensions = {axes}"
        return self._w.write_shaped("broadcast_in_dim", rows, self._sizes, spread)

    def find_probabilities(self) -> Term:
        """Both passes share them. A query that sees no key has zeros, as in PyTorch."""
        w, arguments = self._w, self._arguments
        if arguments in w.shared:
            return w.shared[arguments]
        mask, is_causal, scale = arguments[3:]
        assert isinstance(scale, float)
        x = self.apply("multiply", self.multiply(self.q, self.k, ([4], [3]), "f32"), scale)
        if is_causal:
            is_seen = self.apply("LE", w.count(self._sizes, 4), w.count(self._sizes, 3))
            x = self.apply("select", is_seen, x, -math.inf)
        if mask and get_value(mask).dtype == torch.bool:
            x = self.apply("select", w.use(mask), x, -math.inf)
        elif mask:
            x = self.apply("add", x, w.convert(w.use(mask), "f32"))
        largest = self.apply("maximum", self.combine_keys("maximum", x), torch.finfo().min)
        powers = self.apply("exponential", self.apply("subtract", x, largest))
        total = self.combine_keys("add", powers)
        total = self.apply("select", self.apply("EQ", total, 0), 1, total)
        w.shared[arguments] = self.apply("divide", powers, total)
        return w.shared[arguments]


def _describe_forward(w: Writer, node: fx.Node) -> Term:
    d = _Describer(w, node)
    return d.multiply(w.convert(d.find_probabilities(), d.element), d.v, ([4], [2]), d.element)


def _describe_backward(w: Writer, node: fx.Node) -> dict[int, Term]:
    d, grad, scale = _Describer(w, node), w.use(node.args[6]), node.args[5]
    assert isinstance(scale, float)
    p, spreads = d.find_probabilities(), d.multiply(grad, d.v, ([4], [3]), "f32")
    centered = d.apply("subtract", spreads, d.combine_keys("add", d.apply("multiply", p, spreads)))
    slopes = w.convert(d.apply("multiply", d.apply("multiply", p, centered), scale), d.element)
    return {
        0: d.multiply(slopes, d.k, ([4], [2]), d.element),
        1: d.multiply(slopes, d.q, ([2, 3], [2, 3]), d.element),
        2: d.multiply(w.convert(p, d.element), grad, ([2, 3], [2, 3]), d.element),
    }


RULES = {
    torch.ops.fp8opt.attention: _describe_forward,
    torch.ops.fp8opt.attention_backward: _describe_backward,
}
