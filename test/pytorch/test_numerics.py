"""What torch.compile's backend computes, against the reference and against torchao."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import emulation
from torch_models import (
    Block,
    assert_agree,
    compile_fp8,
    get_error,
    list_converted,
    make_twin,
    run_step,
)

RECIPES = ["current", "delayed", "rowwise", "mxfp8", "mxfp8-32x32", "blockwise"]
QUICK = [{"recipe": recipe} for recipe in RECIPES]
QUICK += [{"format": "hif8"}, {"format": "hybrid-fnuz"}, {"fuse": False}, {"gemm": "host"}]
QUICK += [{"recipe": recipe, "target": "portable"} for recipe in ("delayed", "mxfp8")]
SLOW = [{**case, "target": target} for case in emulation.RECIPES for target in ("cpu", "portable")]


@pytest.mark.parametrize(
    "options",
    [*QUICK, *(pytest.param(case, marks=pytest.mark.exhaustive) for case in SLOW)],
    ids=emulation.describe,
)
def test_outputs_and_gradients_are_the_references(options):
    model = Block(width=40)
    twin, compiled = make_twin(model, **options), compile_fp8(model, **options)
    for size in 1, 4:
        x = size * torch.randn(3, 15, 40)
        ours = run_step(compiled, x)
        assert_agree(ours, run_step(twin, x))
    assert get_error(ours[1], run_step(model, x)[1]) > 1e-3
    assert len(list_converted(model)) == 6


@pytest.mark.parametrize(("recipe", "name"), [("current", "tensorwise"), ("rowwise", "rowwise")])
def test_a_layer_agrees_with_torchao(recipe, name):
    import dataclasses

    from torchao import float8

    model = nn.Sequential(nn.Linear(96, 80))
    config = dataclasses.replace(float8.Float8LinearConfig.from_recipe_name(name), emulate=True)
    theirs = float8.convert_to_float8_training(copy.deepcopy(model), config=config)
    x, grad = torch.randn(4, 16, 96, requires_grad=True), torch.randn(4, 16, 80)

    def run(layer):
        y = layer(x)
        return [y, *torch.autograd.grad(y, [x, *layer.parameters()], grad)]

    expected = run(theirs)
    assert_agree(run(compile_fp8(model, recipe=recipe)), expected, 1e-6)
    assert get_error(run(model)[0], expected[0]) > 1e-2


@pytest.mark.parametrize(
    "options",
    [{"recipe": "delayed"}, {"recipe": "mxfp8"}, {"recipe": "blockwise", "target": "portable"}],
    ids=emulation.describe,
)
def test_one_graph_serves_every_shape(options, compiler):
    model = Block()
    twin, compiled = make_twin(model, **options), compile_fp8(model, dynamic=True, **options)
    for shape in (9, 15), (2, 145), (4, 64):
        x = torch.randn(*shape, 32)
        assert_agree(run_step(compiled, x), run_step(twin, x))
    assert len(compiler) == 2


def test_autocast_rounds_operands_first_and_the_result_once():
    model = nn.Sequential(nn.Linear(64, 48))
    twin = make_twin(copy.deepcopy(model).bfloat16().float(), recipe="rowwise")
    x, grad = torch.randn(24, 64, requires_grad=True), torch.randn(24, 48).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        y = compile_fp8(model, recipe="rowwise")(x)
    ours = [y, *torch.autograd.grad(y, [x, model[0].weight], grad)]
    rounded = x.detach().bfloat16().float().requires_grad_()
    exact = twin(rounded)
    expected = [exact, *torch.autograd.grad(exact, [rounded, twin[0].weight], grad.float())]
    assert [each.dtype for each in ours] == [torch.bfloat16, torch.float32, torch.float32]
    assert_agree(ours, [each.bfloat16() for each in expected], 5e-4)


ARITHMETIC = {
    "gelu": lambda y: functional.gelu(y) + functional.gelu(y, approximate="tanh"),
    "swiglu": lambda y: functional.silu(y) * y.roll(1, -1),
    "norms": lambda y: functional.rms_norm(functional.layer_norm(y, [32]) + 1, [32]),
    "softmax": lambda y: y.softmax(-1) + y.log_softmax(0) / 9,
    "scalars": lambda y: torch.add(2 - y, y.abs().sqrt(), alpha=3) / (y**2 + 1) + y**3,
    "masks": lambda y: torch.where(y > 0.1, y.expm1(), -y).clamp(-0.5, 0.7) * (y != 0),
    "statistics": lambda y: y - y.mean((0, 1)) + y.amax(1, keepdim=True) * y.var(-1, keepdim=True),
    "strides": lambda y: y.transpose(0, 1).tanh().as_strided(y.shape, (32, 4 * 32, 1)),
    "opaque": lambda y: torch.cat(y.cumsum(-1).split(16, -1)[::-1], -1).sort(1).values,
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_the_ops_between_layers_keep_their_meaning(name):
    class Model(Block):
        def forward(self, x):
            return self.down(ARITHMETIC[name](self.up(x)))

    model = Model()
    model.up, model.down = nn.Linear(32, 32), nn.Linear(32, 32)
    twin, x = make_twin(model, recipe="rowwise"), torch.randn(4, 4, 32)
    # A layer whose result is sorted would stay wide, as a router.
    compiled = compile_fp8(model, recipe="rowwise", include="*")
    # A last bit that differs can flip a code.
    assert_agree(run_step(compiled, x), run_step(twin, x), 5e-3)


def test_an_excluded_layer_is_left_exactly_as_it_was(compiler):
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 32)).bfloat16()
    x = torch.randn(8, 32).bfloat16()
    first, _ = compile_fp8(lambda x: (model[0](x), model[1](x)), exclude="0/*")(x)
    assert torch.equal(first, model[0](x))
    assert compiler[0].graph.find_nodes(op="call_function", target=torch.ops.aten.addmm.default)


def test_the_backward_pass_keeps_codes_and_no_wide_input():
    compiled, saved = compile_fp8(nn.Linear(64, 32)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        compiled(torch.randn(128, 64, requires_grad=True))
    assert sorted(x.nbytes for x in saved if x.dim()) == [64 * 32, 128 * 64]


def test_outputs_keep_their_strides_and_inputs_their_writes():
    layer = nn.Linear(32, 32)

    def function(x, count):
        count += 1
        y = layer(x)
        return (y.t() + 1).t().t(), x.clone(), None, y.shape[0]

    x, count = torch.randn(8, 32), torch.zeros(())
    y, copied, *rest = compile_fp8(function)(x, count)
    assert (y.stride(), rest, count.item()) == ((1, 32), [None, 8], 1)
    assert torch.equal(copied, x) and copied.data_ptr() != x.data_ptr()


def test_equal_gradients_do_not_share_memory():
    layers = nn.ModuleList(nn.Linear(32, 32, bias=False) for _ in range(2))
    compiled, x = compile_fp8(lambda x: layers[0](x) + layers[1](x)), torch.randn(8, 32)
    compiled(x).sum().backward()
    once = layers[0].weight.grad.clone()
    compiled(x).sum().backward()
    assert all(torch.equal(layer.weight.grad, 2 * once) for layer in layers)


def test_a_frozen_weight_that_matmul_repeats_is_one_site():
    model = nn.Sequential(nn.Linear(32, 48, bias=False)).requires_grad_(False)
    x = torch.randn(5, 4, 32).transpose(0, 1)
    assert_agree([compile_fp8(model)(x)], [make_twin(model)(x)])


@pytest.mark.inductor
def test_inductors_own_code_gives_the_same():
    options = {"recipe": "delayed", "amax_history_len": 4}
    model = Block()
    twin, compiled = make_twin(model, **options), compile_fp8(model, dynamic=True, **options)
    for rows in 8, 9, 33:
        x = rows * torch.randn(rows, 32)
        assert_agree(run_step(compiled, x), run_step(twin, x))


@pytest.mark.exhaustive
@pytest.mark.inductor
def test_inductor_writes_a_last_partial_block():
    model, x = nn.Sequential(nn.Linear(48, 32)), torch.randn(40, 48)
    compiled = compile_fp8(model, recipe="mxfp8", target="portable")
    assert_agree(run_step(compiled, x), run_step(make_twin(model, recipe="mxfp8"), x))
