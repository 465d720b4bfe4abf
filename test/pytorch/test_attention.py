"""`dpa` makes one op of scaled_dot_product_attention, and of attention that is written out."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import fp8opt.torch
from torch_models import assert_agree, compile_fp8, make_llama, run_step

TOKENS = 40
PADDING = (torch.arange(TOKENS) < torch.tensor([[TOKENS], [9], [23]]))[:, None, None]
WINDOW = torch.ones(TOKENS, TOKENS, dtype=torch.bool).tril().triu(-5)
# The first query sees no key.
FUTURE = torch.ones(TOKENS, TOKENS, dtype=torch.bool).tril(-1)
SLOPES = -torch.arange(4.0)[:, None, None] / 8 * torch.arange(TOKENS)
slow = pytest.mark.exhaustive


class Attention(nn.Module):
    def __init__(self, attend=functional.scaled_dot_product_attention, key_heads=4, **options):
        super().__init__()
        self.q, self.kv = nn.Linear(64, 64, bias=False), nn.Linear(64, 32 * key_heads, bias=False)
        self.attend, self.options = attend, options

    def forward(self, x):
        q, kv = (layer(x).unflatten(2, (-1, 16)).transpose(1, 2) for layer in (self.q, self.kv))
        return self.attend(q, *kv.chunk(2, 1), **self.options).transpose(1, 2).flatten(2)


def by_hand(q, k, v):
    is_seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril()
    return (q @ k.mT / 4).masked_fill(~is_seen, -torch.inf).softmax(-1) @ v


def list_outcomes(model):
    gemms = [gemm for gemm in fp8opt.torch.report(model)["gemms"] if gemm["role"] == "activation"]
    return [gemm.get("fused") or gemm.get("unfused") or gemm["reason"] for gemm in gemms]


def assert_is_near(compiled, model, tokens=TOKENS):
    x = 2 * torch.randn(3, tokens, 64, dtype=model.q.weight.dtype)
    ours, expected = run_step(compiled, x), run_step(model, x)
    assert_agree(ours[:1], expected[:1], 0.1)
    assert_agree(ours[1:], expected[1:], 0.2)


@pytest.mark.parametrize(
    ("options", "ours"),
    [
        ({"key_heads": 2, "enable_gqa": True, "is_causal": True, "scale": 0.3}, {}),
        ({"attn_mask": PADDING}, {"recipe": "mxfp8"}),
        ({"attn_mask": FUTURE}, {"target": "portable"}),
        pytest.param({"attn_mask": FUTURE}, {"recipe": "delayed", "mha": True}, marks=slow),
        pytest.param({"attn_mask": WINDOW}, {"recipe": "rowwise"}, marks=slow),
        pytest.param({"attn_mask": SLOPES, "key_heads": 2, "enable_gqa": True}, {}, marks=slow),
        pytest.param({"attend": by_hand}, {}, marks=slow),
    ],
)
def test_attention_is_fused(options, ours):
    model = Attention(**options)
    assert_is_near(compile_fp8(model, dpa=True, **ours), model)
    assert list_outcomes(model) == [True] * 6


def add_masks(q, k, v, low):
    is_seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril()
    causal, padding = (torch.where(x, 0, low).to(q.dtype) for x in (is_seen, ~PADDING))
    return (q @ k.mT / 4 + causal + padding).softmax(-1, torch.float32).to(v.dtype) @ v


def pass_a_mask(q, k, v, low):
    is_seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril() & ~PADDING
    mask = torch.where(is_seen, 0, low).to(q.dtype)
    return functional.scaled_dot_product_attention(q, k, v, mask)


@pytest.mark.parametrize(
    ("attend", "low", "dtype"),
    [
        pytest.param(
            attend, low, dtype, marks=() if (low, dtype) == (-1e4, torch.bfloat16) else slow
        )
        for attend in (add_masks, pass_a_mask)
        for dtype in (torch.float32, torch.bfloat16)
        for low in (-1e4, -1e9, torch.finfo(dtype).min)
    ],
)
def test_queries_whose_keys_an_added_mask_all_hides(attend, low, dtype):
    model = Attention(attend, low=low).to(dtype)
    x = 2 * torch.randn(3, TOKENS, 64, dtype=dtype)
    ours = run_step(compile_fp8(model, dpa=True), x)
    # PyTorch's fused kernel keeps the logarithm of a row's sum, which such a mask swallows.
    with sdpa_kernel(SDPBackend.MATH):
        expected = run_step(model, x)
    assert_agree(ours[:1], expected[:1], 0.1)
    assert_agree(ours[1:], expected[1:], 0.2)
    assert list_outcomes(model) == [True] * 6


# In plain ops, a single tile of keys is an axis of size 1, for which PyTorch makes another graph.
@pytest.mark.parametrize(
    ("target", "lengths"), [("cpu", (21, 150)), pytest.param("portable", (130, 270), marks=slow)]
)
def test_one_graph_serves_any_length(compiler, target, lengths):
    model = Attention(key_heads=1, enable_gqa=True, is_causal=True).bfloat16()
    compiled = compile_fp8(model, dynamic=True, dpa=True, target=target)
    for tokens in lengths:
        assert_is_near(compiled, model, tokens)
    assert list_outcomes(model) == [True] * 6 and len(compiler) == 2


@pytest.mark.parametrize(
    "options", [{"is_causal": True}, pytest.param({"attend": by_hand}, marks=slow)]
)
def test_no_graph_holds_the_scores(compiler, options):
    run_step(compile_fp8(Attention(**options), dpa=True), torch.randn(1, 300, 64))
    values = [node.meta.get("val") for graph in compiler for node in graph.graph.nodes]
    assert max(x.numel() for x in values if isinstance(x, torch.Tensor)) < 300 * 300


@slow
@pytest.mark.inductor
def test_inductor_compiles_fused_attention():
    model = Attention(key_heads=2, enable_gqa=True, attn_mask=PADDING)
    assert_is_near(compile_fp8(model, dpa=True), model)
    assert list_outcomes(model) == [True] * 6


@slow
def test_dropout_leaves_attention_unfused_and_the_report_says_so():
    model = Attention(dropout_p=0.1)
    run_step(compile_fp8(model, dpa=True), torch.randn(3, TOKENS, 64))
    (reason,) = set(list_outcomes(model))
    assert "it does more to its scores" in reason
    assert any(note.endswith(reason) for note in fp8opt.torch.report(model)["notes"])


@slow
def test_excluded_attention_stays_pytorch_s():
    model, x = Attention(attn_mask=PADDING), torch.randn(3, TOKENS, 64)
    expected = run_step(compile_fp8(model), x)
    assert_agree(run_step(compile_fp8(model, dpa=True, exclude="*/attn"), x), expected, 1e-3)
    assert set(list_outcomes(model)) == {"exclude matches it"}


@slow
@pytest.mark.parametrize("implementation", ["sdpa", "eager"])
@pytest.mark.parametrize(
    "mask", [PADDING[:, 0, 0], PADDING[:, 0, 0].flip(1)], ids=["right", "left"]
)
def test_a_llama_s_attention_is_fused_over_a_padded_batch(implementation, mask):
    model, ids = make_llama(), torch.randint(96, (3, TOKENS))
    model.set_attn_implementation(implementation)

    def step():
        model.zero_grad()
        model(ids, attention_mask=mask, labels=ids, use_cache=False).loss.backward()
        return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])

    expected = step()
    fp8opt.torch.compile(model, dpa=True, strict=True)
    assert_agree([step()], [expected], 0.15)
    assert list_outcomes(model) == [True] * 12
