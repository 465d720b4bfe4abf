"""Attention's backward pass on a CUDA device, against the contract of cuDNN's op, with no GPU."""

import pytest
import torch
from torch import fx, nn
from torch._functorch.aot_autograd import make_boxed_func
from torch.nn import functional

import fp8opt.torch
from fp8opt.torch import _backend, _target
from torch_models import assert_agree, compile_fp8, run_step

BACKWARD = torch.ops.aten._scaled_dot_product_cudnn_attention_backward.default
TOKENS = 37


class Attention(nn.Module):
    def __init__(self, offset=0, **options):
        super().__init__()
        # A model is reported by its weights.
        self.out = nn.Linear(32, 32)
        self.offset, self.options = offset, options

    def forward(self, x):
        q, k, v = x.split([6, 2, 2], 1)
        # Every key has the same first features, which add one number to each row of scores.
        k = torch.where(torch.arange(32) < 8, self.offset, k)
        q = q + self.offset / 4 * (torch.arange(32) < 8)
        return self.out(
            functional.scaled_dot_product_attention(q, k, v, enable_gqa=True, **self.options)
        )


def differentiate(grad, q, k, v, output, logs, *rest, scale):
    *_, bias, starts, ends, queries, keys, dropout, is_causal = rest
    assert all(x.dtype == torch.bfloat16 and x.is_contiguous() for x in (grad, q, k, v, output))
    assert (logs.shape, logs.dtype) == ((*q.shape[:3], 1), torch.float32) and logs.is_contiguous()
    assert (bias, starts, ends, queries, keys, dropout) == (None, None, None, TOKENS, TOKENS, 0)
    grad, q, k, v, output = (x.double() for x in (grad, q, k, v, output))
    p = (scale * q @ k.mT - logs).exp()
    p = p.tril() if is_causal else p
    slopes = scale * p * (grad @ v.mT - (grad * output).sum(-1, keepdim=True))
    grads = slopes @ k, (slopes.mT @ q).sum(1, keepdim=True), (p.mT @ grad).sum(1, keepdim=True)
    return [x.bfloat16() for x in grads]


class ByContract(fx.Interpreter):
    def call_function(self, target, args, kwargs):
        return (differentiate if target is BACKWARD else target)(*args, **kwargs)


@pytest.fixture(autouse=True)
def card(monkeypatch, compiler):
    def interpret(graph, _inputs, **_):
        return make_boxed_func(ByContract(graph).run)

    monkeypatch.setattr(_target, "find_gpu", lambda _: "sm_90")
    monkeypatch.setitem(_backend.compile_fx.keywords, "inner_compile", interpret)


def run(model, x, **options):
    torch.compiler.reset()
    compiled = compile_fp8(model, dpa=True, target="portable", keep_slow=True, **options)
    results = run_step(compiled, x)
    gemms = fp8opt.torch.report(model)["gemms"]
    return results, [gemm.get("library") for gemm in gemms if gemm["role"] == "activation"]


@pytest.mark.parametrize(
    ("offset", "options"), [(0, {}), (0, {"is_causal": True}), (23, {"is_causal": True})]
)
def test_its_gradients_are_those_of_our_own_op(offset, options):
    model, x = Attention(offset, **options), torch.randn(2, 10, TOKENS, 32)
    results, libraries = run(model, x)
    expected, others = run(model, x, library_lacks="attention")
    assert libraries == [None] * 2 + ["cuDNN"] * 4 and others == [None] * 6
    # Our own dq has the rounding of its slopes times the offset.
    first = 6 if offset else 0
    assert_agree([results[1][:, first:]], [expected[1][:, first:]], 0.015)


def test_a_mask_stays_with_our_op():
    model = Attention(attn_mask=torch.rand(TOKENS, TOKENS) < 0.8)
    assert run(model, torch.randn(2, 10, TOKENS, 32))[1] == [None] * 6


def test_it_is_not_called_where_results_must_repeat():
    torch.use_deterministic_algorithms(True)
    try:
        assert run(Attention(), torch.randn(2, 10, TOKENS, 32))[1] == [None] * 6
    finally:
        torch.use_deterministic_algorithms(False)
