"""The masks that transformers builds take no memory under `dpa`, and keep their meaning."""

import pytest
import torch
import transformers
from torch._inductor.decomposition import select_decomp_table
from torch.fx.experimental.proxy_tensor import make_fx

import fp8opt.torch
from fp8opt.torch import _positions
from torch_models import assert_agree

TOKENS = 50
PADDED = {"attention_mask": torch.arange(TOKENS) >= torch.tensor([[0], [13]])}
PACKED = {"position_ids": (torch.arange(TOKENS) % 5).expand(2, -1)}
slow = pytest.mark.exhaustive


def is_square(x):
    sizes = (size.node.hint if isinstance(size, torch.SymInt) else size for size in x.shape)
    return list(sizes).count(TOKENS) > 1


@pytest.mark.parametrize(
    ("inputs", "window", "dynamic"),
    [
        ({}, None, False),
        (PADDED, 4, True),
        pytest.param({}, 4, True, marks=slow),
        pytest.param(PADDED, None, False, marks=slow),
        pytest.param(PACKED, None, True, marks=slow),
    ],
)
def test_only_packed_sequences_need_a_mask_in_memory(compiler, inputs, window, dynamic):
    sizes = {"hidden_size": 64, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.MistralConfig(
        vocab_size=96, num_hidden_layers=1, num_key_value_heads=1, sliding_window=window, **sizes
    )
    model, ids = transformers.MistralModel(config), torch.randint(96, (2, TOKENS))
    dy = torch.randn(2, TOKENS, 64)

    def step():
        model.zero_grad()
        y = model(ids, **inputs, use_cache=False).last_hidden_state
        y.backward(dy)
        return y, model.layers[0].self_attn.v_proj.weight.grad

    expected = step()
    fp8opt.torch.compile(model, dpa=True, dynamic=dynamic)
    assert_agree(step(), expected, 0.15)
    values = [node.meta.get("val") for graph in compiler for node in graph.graph.nodes]
    assert any(is_square(x) for x in values if isinstance(x, torch.Tensor)) == (inputs is PACKED)


def compare_sequences(p):
    steps = torch.cat([p[:1] - 1, p])
    sequences = (steps[1:] - steps[:-1] != 1).cumsum(0)
    return sequences[:, None] == sequences


@pytest.mark.parametrize(
    ("function", "folds"),
    [
        (compare_sequences, True),
        (lambda p: compare_sequences(p + p), False),
        (lambda p: p.expand(6, 6)[p[:, None], p[None, :3] + 2], True),
        (lambda p: p[:, None].expand(6, 6)[p[:, None], p[None, :3] + 2], True),
        (lambda p: p[p - 2], False),
        (lambda p: p[1:][p[:3]], False),
        (lambda p: p[::2][p[:3]], False),
        (lambda p: p[-3:][p[:3]], False),
        (lambda p: p[p != p], False),
        (lambda p: torch.cat([p[:1], p])[p], False),
        (lambda p: p[:, None] == p, False),
        (lambda p: p[:1] == p, False),
        (lambda p: (p - p + 1).cumsum(0) == 1, False),
    ],
)
def test_folding_changes_no_value(function, folds):
    module = make_fx(
        lambda: function(torch.arange(6)), select_decomp_table(), tracing_mode="symbolic"
    )()
    expected = function(torch.arange(6))
    _positions.fold(module.graph)
    module.recompile()
    assert torch.equal(module(), expected)
    assert (module.graph.output_node().args[0].target is torch.ops.aten.clone.default) == folds
