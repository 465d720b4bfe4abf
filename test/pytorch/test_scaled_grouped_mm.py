"""Experts on a CUDA device, against the contract of `aten._scaled_grouped_mm`, with no GPU."""

import itertools

import pytest
import torch
from torch import fx, nn
from torch._functorch.aot_autograd import make_boxed_func
from torch._subclasses import FakeTensorMode
from torch.utils import _pytree as pytree

import fp8opt.torch
from fp8opt.torch import _backend, _target
from torch_models import assert_agree, compile_fp8, run_step

GROUPED_MM = torch.ops.aten._scaled_grouped_mm.default
pytestmark = pytest.mark.filterwarnings("ignore:fp8opt.*emulated")


class Experts(nn.Module):
    """The second has no rows, and the last rows belong to none."""

    def __init__(self, k=32):
        super().__init__()
        self.weights = nn.Parameter(torch.randn(3, 48, k, dtype=torch.bfloat16))
        self.ends = torch.tensor([5, 5, 33], dtype=torch.int32)

    def forward(self, x):
        return torch._grouped_mm(x, self.weights.mT, self.ends)


def check(a, b, scale_a, scale_b, ends, bias, scale_result, out_dtype, _use_fast_accum):
    (m, k), (groups, _, n) = a.shape, b.shape
    assert b.shape[1] == k and k % 16 == 0 and n % 16 == 0
    assert a.is_contiguous() and b.mT.is_contiguous()
    assert a.dtype == b.dtype == torch.float8_e4m3fn and out_dtype == torch.bfloat16
    assert (scale_a.shape, scale_b.shape, ends.shape) == ((m,), (groups, n), (groups,))
    assert (scale_a.dtype, scale_b.dtype, ends.dtype) == (torch.float32, torch.float32, torch.int32)
    assert scale_a.is_contiguous() and scale_b.is_contiguous() and ends.is_contiguous()
    assert bias is None and scale_result is None


class ByContract(fx.Interpreter):
    def call_function(self, target, args, kwargs):
        if target is not GROUPED_MM:
            return target(*args, **kwargs)
        check(*args)
        a, b, scale_a, scale_b, ends = args[:5]
        # It does not write the rows past the last end.
        y = torch.full((len(a), b.shape[2]), torch.nan, dtype=torch.bfloat16)
        for group, bounds in enumerate(itertools.pairwise([0, *ends.tolist()])):
            rows = slice(*bounds)
            y[rows] = a[rows].float() @ b[group].float() * scale_a[rows, None] * scale_b[group]
        return y


class OnFakeGpu(fx.Interpreter):
    calls = 0

    def call_function(self, target, args, kwargs):
        args, kwargs = pytree.tree_map_only(
            torch.device, lambda _: torch.device("cuda", 0), (args, kwargs)
        )
        if target is GROUPED_MM:
            check(*args)
            assert all(x.is_cuda for x in args[:5])
            self.calls += 1
        return target(*args, **kwargs)


def count_calls(graph):
    values = [node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")]
    interpreter = OnFakeGpu(graph)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        make = torch.empty_strided
        interpreter.run(*(make(x.shape, x.stride(), dtype=x.dtype, device="cuda") for x in values))
    return interpreter.calls


@pytest.mark.parametrize(
    ("gpu", "options", "k", "calls"),
    [
        ("sm_90", {"recipe": "rowwise"}, 32, [1, 1]),
        # K is padded, and no E5M2 gradient or N of 40 is taken.
        ("sm_90", {"recipe": "current"}, 40, [1, 0]),
        pytest.param("sm_100", {"recipe": "rowwise"}, 32, [0, 0], marks=pytest.mark.exhaustive),
    ],
)
def test_the_library_gives_what_the_cpu_does(monkeypatch, gpu, options, k, calls):
    model, x, graphs = Experts(k), torch.randn(37, k, dtype=torch.bfloat16), []
    expected = run_step(compile_fp8(model, **options), x)

    def interpret(graph, _inputs, **_):
        graphs.append(graph)
        return make_boxed_func(ByContract(graph).run)

    monkeypatch.setitem(_backend.compile_fx.keywords, "inner_compile", interpret)
    monkeypatch.setattr(_target, "find_gpu", lambda _: gpu)
    assert_agree(run_step(compile_fp8(model, target="portable", **options), x), expected, 0.01)
    assert list(map(count_calls, graphs)) == calls
    assert all(gemm["converted"] for gemm in fp8opt.torch.report(model)["gemms"])
