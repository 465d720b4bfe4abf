"""Products that PyTorch hides inside other ops are converted, or else are in the report."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import fp8opt.torch
from torch_models import assert_agree, compile_fp8, get_error, list_converted, run_step

PADDING = torch.arange(6) >= torch.tensor([[6], [4], [5]])
FUTURE = torch.ones(6, 6, dtype=torch.bool).triu(1)


def randomize(model):
    """Biases start at 0 and gains at 1, which would hide a mix-up among them."""
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / 10
    return model.eval()


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:fp8opt. nothing was converted")
@pytest.mark.parametrize(
    ("layer", "masks"),
    [
        ({}, {"src_key_padding_mask": PADDING}),
        ({"norm_first": True, "activation": "gelu"}, {"src_mask": FUTURE}),
    ],
)
def test_an_encoder_layer_is_evaluated_in_fp8(layer, masks):
    model = randomize(nn.TransformerEncoderLayer(32, 2, 48, batch_first=True, **layer))
    x = torch.randn(3, 6, 32)
    exact = model(x, **masks)
    assert_agree([compile_fp8(model, exclude="*")(x, **masks)], [exact])
    assert 1e-3 < get_error(compile_fp8(model)(x, **masks), exact) < 0.1
    assert len(list_converted(model)) == 4


class Attention(nn.Module):
    def __init__(self, key_heads=4, **options):
        super().__init__()
        self.q, self.kv = nn.Linear(64, 64), nn.Linear(64, 32 * key_heads)
        self.options = options

    def forward(self, x):
        q, kv = (layer(x).unflatten(2, (-1, 16)).transpose(1, 2) for layer in (self.q, self.kv))
        mixed = functional.scaled_dot_product_attention(q, *kv.chunk(2, 1), **self.options)
        # This view needs the strides that the fused op gives.
        return mixed.transpose(1, 2).view(x.shape)


@pytest.mark.parametrize(
    "options",
    [
        {"key_heads": 2, "enable_gqa": True, "is_causal": True, "scale": 0.6},
        {"attn_mask": FUTURE},
    ],
)
def test_dpa_converts_scaled_dot_product_attention(options):
    model, x = Attention(**options), torch.randn(3, 6, 64)
    compiled = compile_fp8(model, dpa=True)
    run_step(compiled, x)
    assert_agree(run_step(compiled, x), run_step(model, x), 0.25)
    gemms = fp8opt.torch.report(model)["gemms"]
    assert [gemm["converted"] for gemm in gemms if gemm["role"] == "activation"] == [True] * 6


def test_dpa_counts_in_a_recipe_file(tmp_path):
    (tmp_path / "recipe.yaml").write_text("recipe: delayed\ndpa: true\n")
    model = Attention(attn_mask=FUTURE)
    run_step(compile_fp8(model, config=tmp_path / "recipe.yaml"), torch.randn(3, 6, 64))
    gemms = fp8opt.torch.report(model)["gemms"]
    assert [gemm["converted"] for gemm in gemms if gemm["role"] == "activation"] == [True] * 6


@pytest.mark.filterwarnings("error:fp8opt")
@pytest.mark.exhaustive
def test_dpa_reaches_a_checkpointed_encoder_layer_and_its_evaluation():
    model = nn.TransformerEncoderLayer(32, 2, 48, dropout=0, batch_first=True)
    compiled = compile_fp8(lambda x: checkpoint(model, x, use_reentrant=False), dpa=True)
    x, attention = torch.randn(3, 6, 32), ("self_attn/in_proj_weight/attn", "activation")
    compiled(x).square().sum().backward()
    assert attention in list_converted(model)
    with torch.no_grad():
        assert get_error(*(each(x) for each in (compiled, model.eval()))) < 0.1
    assert attention in list_converted(model) and len(list_converted(model)) == 5


@torch.no_grad()
def test_a_model_of_convolutions_gets_a_warning():
    with pytest.warns(UserWarning, match="nothing was converted.*it is a convolution"):
        compile_fp8(nn.Conv1d(4, 4, 1))(torch.randn(2, 4, 8))


@torch.no_grad()
def test_fused_attention_and_grouped_products_are_in_the_report():
    model, experts = Attention().bfloat16(), nn.Parameter(torch.randn(2, 64, 16).bfloat16())
    ends = torch.tensor([8, 18], dtype=torch.int32)
    compiled = compile_fp8(lambda x: torch._grouped_mm(model(x).flatten(0, 1), experts, ends))
    compiled(torch.randn(3, 6, 64).bfloat16())
    attention, grouped = fp8opt.torch.report(model)["gemms"][2:]
    assert attention["reason"].endswith("the op aten._scaled_dot_product_flash_attention_for_cpu")
    assert grouped["converted"] and grouped["groups"] == 2


@pytest.mark.parametrize("rows", [(), (1,)])
def test_a_single_row_is_still_a_product(rows):
    model, x = nn.Linear(16, 16), torch.randn(*rows, 16, requires_grad=True)
    compile_fp8(model if rows else lambda x: model.weight @ x)(x).sum().backward()
    # Autograd writes the wgrad of a vector as an elementwise product.
    roles = {"fprop", "dgrad", "wgrad"} if rows else {"fprop", "dgrad"}
    assert {role for _, role in list_converted(model)} == roles


class Lending(nn.Module):
    """It makes a weight in one place, and multiplies by it in another."""

    def __init__(self, make, multiply):
        super().__init__()
        self.lent, self.layer = nn.Parameter(torch.randn(64, 32)), nn.Linear(32, 32)
        self.make, self.multiply = make, multiply

    def forward(self, x):
        weight = self.make(self.lent)
        torch._dynamo.graph_break()
        return self.layer(self.multiply(x, weight))


@pytest.mark.parametrize(
    ("make", "multiply"),
    [
        (torch.compiler.disable(lambda w: w.view(2, 32, 32)[1]), torch.matmul),
        (lambda w: w[:32].T, torch.matmul),
        (lambda w: w[:32] * 2, torch.compiler.disable(lambda x, w: x @ w)),
    ],
)
def test_a_weight_that_crosses_a_graph_s_edge_is_named(make, multiply):
    model, x = Lending(make, multiply), torch.randn(8, 32)
    with pytest.warns(UserWarning, match="the products of 'lent' stay in high precision"):
        fp8opt.torch.compile(model)(x).sum().backward()
    with pytest.raises(fp8opt.Error, match="strict is on, but the products of 'lent'"):
        fp8opt.torch.compile(model, strict=True)(x)


@pytest.mark.parametrize("multiply", [torch.add, lambda x, w: w])
def test_a_parameter_that_becomes_a_layer_s_input_is_not_missed(multiply):
    model = fp8opt.torch.compile(Lending(lambda w: w[:8], multiply), strict=True)
    model(torch.randn(8, 32)).sum().backward()
    assert {site for site, _ in list_converted(model)} == {"layer/weight"}
