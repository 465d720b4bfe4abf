"""keep-layers under torch.compile."""

import pytest
import torch
from torch import nn

import fp8opt.torch
from torch_models import Block, compile_fp8, get_error, make_gpt2, make_llama


def find_kinds(model):
    reasons = {g["site"]: g.get("reason", "") for g in fp8opt.torch.report(model)["gemms"]}
    return {
        site: reason.split()[3].rstrip(";")
        for site, reason in reasons.items()
        if reason.startswith("keep-layers")
    }


@pytest.mark.parametrize(
    ("make", "site"), [(make_gpt2, "transformer/wte/weight"), (make_llama, "lm_head/weight")]
)
def test_a_language_model_keeps_its_head(make, site):
    model = make()
    with torch.no_grad():
        compile_fp8(model)(torch.randint(96, (2, 8)), use_cache=False)
    assert find_kinds(model) == {site: "head"}


class Model(nn.Module):
    """No name says what a layer is."""

    def __init__(self, function):
        super().__init__()
        self.block, self.table, self.function = Block(), nn.Embedding(40, 32), function
        self.a, self.b, self.c = nn.Linear(32, 16), nn.Linear(16, 32), nn.Linear(32, 32)

    def forward(self, ids):
        return self.function(self, self.block(self.table(ids)), ids)


def tied(model, x, _):
    return x @ model.table.weight.T


def classified(model, x, ids):
    return nn.functional.cross_entropy(model.c(x).flatten(0, 1), ids.flatten())


def routed(model, x, _):
    weights, _ = model.a(x).softmax(-1).topk(2)
    return model.c(x) * weights.sum(-1, keepdim=True)


def adapted(model, x, _):
    return model.c(x) + 2 * model.b(model.a(nn.functional.dropout(x, 0.1)))


def regressed(model, x, _):
    return model.b(model.a(x).relu())


@pytest.mark.parametrize(
    ("function", "expected", "dynamic"),
    [
        (tied, {"table/weight": "head"}, False),
        (classified, {"c/weight": "head"}, True),
        (routed, {"a/weight": "router"}, False),
        (adapted, {"a/weight": "adapter", "b/weight": "adapter"}, True),
        (regressed, {}, False),
    ],
)
def test_kinds_are_found_by_structure(function, expected, dynamic):
    model = Model(function)
    compiled = compile_fp8(model, dynamic, recipe="delayed", strict=True)
    compiled(torch.randint(32, (3, 8))).sum().backward()
    assert find_kinds(model) == expected


def test_a_state_with_scales_for_a_kept_layer_opens(tmp_path):
    model, ids = Model(classified), torch.randint(32, (3, 8))
    compile_fp8(model, recipe="delayed", keep_layers="none")(ids).backward()
    state = fp8opt.torch.State(model)
    state.save(tmp_path / "state")
    state.reset()
    state.load(tmp_path / "state")
    assert get_error(compile_fp8(model, recipe="delayed")(ids), model(ids)) < 0.02
    assert find_kinds(model) == {"c/weight": "head"}
