"""The graph for a CUDA device, against the contracts of `aten._scaled_mm`. Nothing runs on a GPU.

Graphs are traced on the CPU as if it were a card. Fake CUDA tensors then go through them, and real
CPU tensors too.
"""

import pytest
import torch
from torch import fx, nn
from torch._subclasses import FakeTensorMode
from torch.utils import _pytree as pytree

import fp8opt.torch
from fp8opt.torch import _target
from torch_models import assert_agree, compile_fp8, make_twin, run_step

aten = torch.ops.aten
SCALED_MM = aten._scaled_mm.default
E4M3 = torch.float8_e4m3fn


@pytest.fixture
def card(monkeypatch):
    def choose(name):
        monkeypatch.setattr(_target, "find_gpu", lambda _: name)

    choose("sm_90")
    return choose


def find_scaling(a, b, scale_a, scale_b, bias, scale_result, out_dtype, use_fast_accum):
    """Asserts what cuBLASLt needs, of which PyTorch's meta function checks only a part."""
    (m, k), n = a.shape, b.shape[1]
    assert b.shape[0] == k and k % 16 == 0 and n % 16 == 0
    assert a.is_contiguous() and b.t().is_contiguous()
    assert E4M3 in (a.dtype, b.dtype) and a.itemsize == b.itemsize == 1
    assert out_dtype.itemsize > 1 and bias is None and scale_result is None
    if scale_a.dtype == torch.float8_e8m0fnu:
        counts = [-(-rows // 128) * 128 * -(-k // 128) * 4 for rows in (m, n)]
        assert [scale_a.numel(), scale_b.numel()] == counts and a.dtype == b.dtype
        return "mx"
    assert scale_a.dtype == scale_b.dtype == torch.float32
    if scale_a.numel() == scale_b.numel() == 1:
        return "tensor"
    length = k // 128
    assert (scale_a.shape, scale_a.stride()) == ((m, length), (1, m))
    assert m % 4 == 0 and not use_fast_accum
    if scale_b.shape == (length, n):
        assert scale_b.is_contiguous()
        return "1x128"
    assert (scale_b.shape, scale_b.stride()) == ((length, n // 128), (1, length))
    assert length % 4 == 0
    return "128x128"


def unswizzle(scales, rows, cols):
    r, c = torch.arange(rows)[:, None], torch.arange(cols)
    places = (r // 128 * -(-cols // 4) + c // 4) * 512 + r % 32 * 16 + r % 128 // 32 * 4 + c % 4
    return 2.0 ** (scales.view(torch.uint8)[places].double() - 127)


def multiply(*arguments):
    """The CPU's own op where it has one, and else what the contract says."""
    scaling, (a, b, scale_a, scale_b, *_, out_dtype, _) = find_scaling(*arguments), arguments
    if scaling == "tensor":
        return SCALED_MM(*arguments)
    (m, k), n, length = a.shape, b.shape[1], 32 if scaling == "mx" else 128
    if scaling == "mx":
        scale_a, scale_b = unswizzle(scale_a, m, k // 32), unswizzle(scale_b, n, k // 32).t()
    if scaling == "128x128":
        scale_b = scale_b.repeat_interleave(128, 1)
    a = a.double() * scale_a.repeat_interleave(length, 1)
    return (a @ (b.double() * scale_b.repeat_interleave(length, 0))).to(out_dtype)


@pytest.fixture
def by_contract(monkeypatch, compiler):
    from fp8opt.torch import _backend

    def interpret(graph, _inputs, **_):
        compiler.append(graph)
        return torch._functorch.aot_autograd.make_boxed_func(Interpreter(graph).run)

    class Interpreter(fx.Interpreter):
        def call_function(self, target, args, kwargs):
            return multiply(*args) if target is SCALED_MM else target(*args, **kwargs)

    monkeypatch.setitem(_backend.compile_fx.keywords, "inner_compile", interpret)


class OnFakeGpu(fx.Interpreter):
    def __init__(self, graph, products):
        super().__init__(graph)
        self.products = products

    def call_function(self, target, args, kwargs):
        args, kwargs = pytree.tree_map_only(
            torch.device, lambda _: torch.device("cuda", 0), (args, kwargs)
        )
        if target is SCALED_MM:
            assert all(x.is_cuda for x in args[:4])
            self.products.append((find_scaling(*args), *args[-2:]))
        elif target in (aten.mm.default, aten.bmm.default):
            self.products.append(("wide", args[0].dtype, None))
        return target(*args, **kwargs)


def list_products(graphs):
    products = []
    for graph in graphs:
        values = [node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")]
        with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
            inputs = [
                torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="cuda")
                for x in values
            ]
            OnFakeGpu(graph, products).run(*inputs)
    return products


def trace(model, tokens, **options):
    """Runs no op, so kernels need no driver."""
    from fp8opt.torch import _backend

    graphs = []

    def keep(graph, _inputs, **_):
        graphs.append(graph)

        def make(node):
            x = node.meta["val"]
            return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)

        return torch._functorch.aot_autograd.make_boxed_func(
            lambda *_: list(fx.map_arg(graph.graph.output_node().args[0], make))
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(_backend.compile_fx.keywords, "inner_compile", keep)
        x = torch.empty(tokens, model.in_features, dtype=model.weight.dtype)
        run_step(compile_fp8(model, **options), x)
    return list_products(graphs)


def expect(*scalings, fast=False):
    return [(scaling, torch.bfloat16, fast and not i) for i, scaling in enumerate(scalings)]


@pytest.mark.parametrize(
    ("gpu", "recipe", "tokens", "expected"),
    [
        ("sm_90", "current", 8191, expect("tensor", "tensor", "tensor", fast=True)),
        ("sm_90", "rowwise", 8192, expect("tensor", "tensor", "tensor", fast=True)),
        ("sm_90", "blockwise", 8192, expect("128x128", "128x128", "1x128")),
        ("sm_100", "mxfp8", 8192, expect("mx", "mx", "mx", fast=True)),
    ],
)
def test_the_default_is_our_casts_and_the_library_s_products(card, gpu, recipe, tokens, expected):
    card(gpu)
    model = nn.Linear(4096, 4096, dtype=torch.bfloat16)
    assert sorted(trace(model, tokens, recipe=recipe)) == sorted(expected)
    report = fp8opt.torch.report(model)
    assert report["recipe"]["target"] == gpu and report["kernels"]["launches"] >= 3
    assert [gemm["library"] for gemm in report["gemms"]] == ["cuBLASLt"] * 3


@pytest.mark.usefixtures("by_contract")
@pytest.mark.parametrize(
    ("gpu", "recipe", "sizes", "scalings"),
    [
        ("sm_89", "current", (21, 35, 50), {"tensor"}),
        ("sm_90", "rowwise", (21, 35, 50), {"tensor"}),
        ("sm_90", "blockwise", (256, 512, 512), {"128x128", "1x128"}),
        ("sm_100", "mxfp8", (160, 96, 288), {"mx"}),
        ("sm_120", "mxfp8-32x32", (160, 96, 288), {"mx"}),
    ],
)
def test_values_are_the_reference_s(card, compiler, gpu, recipe, sizes, scalings):
    card(gpu)
    model = nn.Linear(*sizes[1:])
    x = torch.randn(sizes[:2]) * 2 ** torch.randn(sizes[0], 1) * 2 ** torch.randn(sizes[1])
    compiled = compile_fp8(model, recipe=recipe, target="portable")
    twin = make_twin(nn.Sequential(model), recipe=recipe)
    assert_agree(run_step(compiled, x), run_step(twin, x), 2e-3)
    assert {scaling for scaling, *_ in list_products(compiler)} == scalings


@pytest.mark.usefixtures("by_contract", "card")
def test_a_symbolic_number_of_tokens_is_padded():
    model = nn.Sequential(nn.Linear(32, 48))
    compiled, twin = compile_fp8(model, dynamic=True, target="portable"), make_twin(model)
    for tokens in 21, 64:
        x = torch.randn(tokens, 32)
        assert_agree(run_step(compiled, x), run_step(twin, x), 2e-3)


@pytest.mark.parametrize(
    "options", [{"recipe": "mxfp8"}, {"recipe": "blockwise"}, {"format": "e5m2"}]
)
def test_what_the_library_lacks_is_multiplied_in_bf16(card, options):
    card("sm_89")
    with pytest.warns(UserWarning, match="3 of 3 converted products are emulated"):
        products = trace(nn.Linear(64, 64, dtype=torch.bfloat16), 64, target="portable", **options)
    assert products == [("wide", torch.bfloat16, None)] * 3


def test_a_card_with_no_fp8_keeps_the_model_wide(card):
    card("sm_80")
    with pytest.warns(UserWarning, match="sm_80 has no FP8 instructions"):
        products = trace(nn.Linear(64, 64, bias=False, dtype=torch.bfloat16), 64)
    assert products == [("wide", torch.bfloat16, None)] * 3
