"""fp8opt.torch.search, and `convert --budget`."""

import copy
import json

import pytest
import torch
import transformers
from torch import nn
from torch.utils.checkpoint import checkpoint

import fp8opt.torch
from fp8opt import Error, convert
from test_serving import assert_same_weights, load_wide, make_llama, read_tensors
from torch_models import Stack

slow = pytest.mark.exhaustive
BUDGET = 0.02


class Scaled(nn.Linear):
    """One input may be far larger than the rest, and its weights as much smaller."""

    def __init__(self, gain):
        super().__init__(64, 64)
        self.register_buffer("gains", torch.ones(64).index_fill(0, torch.tensor(3), gain))
        self.weight.data = torch.randn(64, 64) / 8 / self.gains

    def forward(self, x):
        return super().forward(x * self.gains).tanh()


def loss(model, x, y):
    return (model(x).float() - y).square().mean()


@torch.no_grad()
def make_batches(model, count, width=64):
    inputs = torch.randn(count, 2, 50, width)
    return [(x, model(x) + torch.randn_like(x) / 4) for x in inputs]


def list_apart(plan):
    return [layer["name"] for layer in plan.report["search"]["layers"] if "reason" in layer]


def test_the_layer_with_outliers_is_set_apart_and_no_other(tmp_path):
    model = nn.Sequential(Scaled(1), Scaled(1e6), Scaled(1), Scaled(1)).requires_grad_(False)
    batches, before = make_batches(model, 4), copy.deepcopy(model.state_dict())
    plan = fp8opt.torch.search(model, loss, batches, budget=BUDGET, quiet=True)
    assert list_apart(plan) == ["1/weight"]
    assert model.training and not any(each.requires_grad for each in model.parameters())
    assert all(torch.equal(x, before[name]) for name, x in model.state_dict().items())

    found = plan.report["search"]
    verifying = [batches[index] for index in found["batches"]["verifying"]]
    wide = sum(loss(model, *batch) for batch in verifying)
    plan.save(tmp_path / "recipe.yaml")
    fp8opt.torch.compile(model, config=tmp_path / "recipe.yaml")
    rise = (sum(loss(model, *batch) for batch in verifying) / wide).item() - 1
    assert 0 < rise < BUDGET and found["plan"]["verified"]["loss"] == pytest.approx(rise, rel=0.05)


@pytest.mark.parametrize(
    "call",
    [
        lambda block, x: block(x),
        pytest.param(lambda block, x: checkpoint(block, x, use_reentrant=False), marks=slow),
    ],
)
def test_the_verified_gradient_is_the_compiled_model_s(call):
    model = Stack(call)
    batches = make_batches(model, 2, width=32)
    options = {"training": True, "gradient_budget": 0.5, "recipes": "current", "batch_scale": 8}
    plan = fp8opt.torch.search(model, loss, batches, budget=0.1, quiet=True, **options)
    assert all(each.grad is None for each in model.parameters())
    found = plan.report["search"]

    def find_gradient():
        value = loss(model, *batches[found["batches"]["verifying"][0]])
        return torch.cat([x.flatten() for x in torch.autograd.grad(value, [*model.parameters()])])

    wide = find_gradient()
    fp8opt.torch.compile(model, **plan.options)
    error = ((find_gradient() - wide).norm() / wide.norm()).item()
    assert error > 0.01 and found["plan"]["verified"]["gradient"] == pytest.approx(error, rel=0.05)


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(64, 2, 128, batch_first=True)
        self.norm, self.unused = nn.BatchNorm1d(50), nn.Linear(64, 64)
        self.experts = nn.Parameter(torch.randn(2, 64, 64) / 8)

    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return torch.bmm(self.experts, self.norm(self.encoder(x)).mT).mT


@slow
@pytest.mark.parametrize("training", [False, True])
def test_dropout_autocast_and_hidden_products_leave_no_trace(training):
    model = Odd()
    batches = make_batches(model, 3)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    options = {"training": training, "target": "sm_90", "batch_scale": 1e5, "recipes": "blockwise"}
    with pytest.warns(UserWarning, match="no layer faster"):
        first, second = (
            fp8opt.torch.search(model, loss, batches, quiet=True, **options).report for _ in "12"
        )
    assert first == second and torch.equal(state, torch.get_rng_state())
    assert all(torch.equal(x, before[name]) for name, x in model.state_dict().items())
    assert [each["name"] for each in first["search"]["skipped"]] == ["unused/weight"]
    layers = first["search"]["layers"]
    assert len(layers) == 5 and all(0 < layer["loss"][0] < 0.05 for layer in layers)


def test_mistakes_are_named():
    model = nn.Sequential(Scaled(1))
    batches = make_batches(model, 2)
    for function, message in [
        (lambda model, batch: model(batch[0]), r"one float, but it is torch.float32\[2, 50, 64\]"),
        (torch.no_grad()(loss), "the loss has no gradient"),
        (lambda *args: loss(args[0], *args[1]) / 0, "the loss of batch . is inf"),
    ]:
        with pytest.raises(Error, match=message):
            fp8opt.torch.search(model, function, batches, quiet=True)
    with pytest.warns(UserWarning, match="too coarse"), pytest.raises(Error, match="min-size"):
        fp8opt.torch.search(model, lambda m, x, y: loss(m, x, y).bfloat16(), batches, min_size=99)
    with pytest.raises(Error, match="search before you compile"):
        fp8opt.torch.search(fp8opt.torch.compile(model), loss, batches)


def test_convert_writes_a_mixed_checkpoint_that_transformers_loads(tmp_path, capsys):
    model, sensitive = make_llama(max_position_embeddings=16), "model.layers.0.mlp.down_proj"
    model.lm_head.weight.data *= 8
    model.get_submodule(sensitive).weight.data *= 10
    model.save_pretrained(wide := tmp_path / "wide")
    convert.main([str(wide), str(folder := tmp_path / "fp8"), "--budget=0.2%"])
    assert "held-out batches" in capsys.readouterr().out
    settings = json.loads((folder / "config.json").read_text())["quantization_config"]
    types = {x.dtype for name, x in read_tensors(folder).items() if name.endswith("proj.weight")}
    assert sensitive in settings["ignore"] and types == {torch.float8_e4m3fn, torch.bfloat16}
    assert_same_weights(fp8opt.torch.from_pretrained(folder), load_wide(folder))
    assert "down_proj" in (folder / "fp8_recipe.yaml").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budget=2"], "between 0 and 1"),
        (["--budget=0.1", "--config=x"], "takes no --config"),
        (["--text=x"], "needs --budget"),
        (["--budget=0.1"], "takes a causal language model, not BertModel"),
    ],
)
def test_convert_refuses(flags, message, tmp_path, capsys):
    config = transformers.BertConfig(vocab_size=8, hidden_size=24, num_hidden_layers=0)
    transformers.BertModel(config).save_pretrained(tmp_path / "wide")
    with pytest.raises(SystemExit) as stop:
        convert.main([str(tmp_path / "wide"), str(tmp_path / "fp8"), *flags])
    assert message in f"{stop.value}{capsys.readouterr().err}"
    assert [path.name for path in tmp_path.iterdir()] == ["wide"]
