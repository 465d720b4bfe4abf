"""Experts and attention through `torch.compile`, beside BF16."""

import warnings
from functools import partial

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from fp8opt.torch._backend import compile_graph
from fp8opt.torch._race import _find_drift

from . import layers
from .compare import REFUSALS


class Experts(nn.Module):
    def __init__(self, experts, width, hidden):
        super().__init__()
        self.gate_up = nn.Parameter(torch.randn(experts, 2 * hidden, width) * width**-0.5)
        self.down = nn.Parameter(torch.randn(experts, width, hidden) * hidden**-0.5)

    def forward(self, x, ends):
        gate, up = torch._grouped_mm(x, self.gate_up.mT, ends).chunk(2, -1)
        return torch._grouped_mm(nn.functional.silu(gate) * up, self.down.mT, ends)


def _draw(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def _compare(step, peers, flops):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", REFUSALS)
        return layers.compare(step, peers, flops, lambda _: torch.cuda.synchronize(), _find_drift)


def _time_experts(sizes, **options):
    torch.compiler.reset()
    experts, rows, width, hidden = sizes
    with torch.device("cuda"):
        model = Experts(experts, width, hidden).bfloat16()
        ends = torch.tensor(layers.draw_loads(experts, rows).cumsum(), dtype=torch.int32)
    x, dy = _draw(experts * rows, width).requires_grad_(), _draw(experts * rows, width)

    def step(module):
        y = module(x, ends)
        return [y.detach(), *torch.autograd.grad(y, [x, *model.parameters()], dy)]

    ours = torch.compile(model, backend=compile_graph, options=options)
    peers = {"eager": partial(step, model), "Inductor": partial(step, torch.compile(model))}
    return _compare(partial(step, ours), peers, layers.count_expert_flops(*sizes))


def _time_attention(is_causal, has_backward):
    torch.compiler.reset()
    tokens, heads, key_heads, width = layers.HEADS
    *operands, dy = (
        _draw(1, count, tokens, width).requires_grad_(has_backward)
        for count in (heads, key_heads, key_heads, heads)
    )

    def attend(*operands):
        settings = {"is_causal": is_causal, "enable_gqa": True}
        return nn.functional.scaled_dot_product_attention(*operands, **settings)

    def step(function):
        y = function(*operands)
        return [y.detach(), *(torch.autograd.grad(y, operands, dy) if has_backward else ())]

    def attend_with(backend):
        with sdpa_kernel(backend):
            return step(attend)

    ours = torch.compile(attend, backend=compile_graph, options={"dpa": True})
    backends = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "FlashAttention": SDPBackend.FLASH_ATTENTION}
    peers = {name: partial(attend_with, backend) for name, backend in backends.items()}
    return _compare(
        partial(step, ours), peers, layers.count_attention_flops(is_causal, has_backward)
    )


def list_checks():
    return [
        *(
            (f"experts {sizes}", partial(_time_experts, sizes, min_size=0))
            for sizes in layers.EXPERTS
        ),
        *((name, partial(_time_attention, *form)) for name, form in layers.ATTENTIONS.items()),
    ]
