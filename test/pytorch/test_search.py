"""fp8opt.torch.search, and `convert --budget`."""

import copy
import json

import pytest
import tokenizers
import torch
import transformers
from torch import nn
from torch.utils.checkpoint import checkpoint

import fp8opt.torch
from fp8opt import Error, convert
from fp8opt.torch import _budget
from fp8opt.torch._taps import Catcher
from test_serving import SIZES, assert_same_weights, load_wide, make_llama, read_tensors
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


def make_mixtral(implementation=None, inner=64):
    config = transformers.MixtralConfig(
        **SIZES,
        num_key_value_heads=2,
        hidden_size=64,
        intermediate_size=inner,
        num_local_experts=4,
        max_position_embeddings=16,
    )
    return transformers.AutoModelForCausalLM.from_config(
        config, experts_implementation=implementation
    )


def predict(model, ids):
    return model(ids, labels=ids, use_cache=False).loss


@pytest.mark.parametrize(
    ("implementation", "inner"),
    [
        (None, 64),
        *(pytest.param(*x, marks=slow) for x in [("eager", 64), ("batched_mm", 64), ("eager", 50)]),
    ],
)
def test_experts_are_estimated_and_verified_as_they_are_compiled(implementation, inner):
    model = make_mixtral(implementation, inner).requires_grad_(False)
    experts = model.model.layers[0].mlp.experts.requires_grad_(True)
    batches = list(torch.randint(SIZES["vocab_size"], (2, 8, 16)))
    options = {"training": True, "gradient_budget": 0.5, "recipes": "current", "batch_scale": 64}
    plan = fp8opt.torch.search(
        model, predict, batches, budget=0.1, quiet=True, include="*/experts/*", **options
    )
    found = plan.report["search"]
    assert len(found["layers"]) == 2 and "forward" not in vars(experts)

    def find_gradient():
        value = predict(model, batches[found["batches"]["verifying"][0]])
        return torch.cat([x.flatten() for x in torch.autograd.grad(value, [*experts.parameters()])])

    wide = find_gradient()
    fp8opt.torch.compile(model, **plan.options)
    error = ((find_gradient() - wide).norm() / wide.norm()).item()
    assert error > 0.001 and found["plan"]["verified"]["gradient"] == pytest.approx(error, rel=0.05)
    assert found["plan"]["gradient"] == pytest.approx(error, rel=0.3)


def test_a_nudged_pass_keeps_the_routes():
    """Otherwise its taps would not line up with those of the first pass."""
    first, second = torch.randn(2, 9, 4)
    with Catcher({}) as catcher:
        indices = first.topk(2).indices
    with Catcher({}, routes=catcher.routes):
        kept = second.requires_grad_().topk(2)
    assert torch.equal(kept.indices, indices) and torch.equal(
        kept.values, second.gather(1, indices)
    )
    [grad] = torch.autograd.grad(kept.values.sum(), second)
    assert torch.equal(grad, torch.zeros(9, 4).scatter(1, indices, 1))


class Gathering(nn.Module):
    """A compile converts such experts, and a search cannot weigh them."""

    def __init__(self):
        super().__init__()
        self.first, self.experts = Scaled(1), nn.Parameter(torch.randn(2, 64, 64) / 8)

    def forward(self, x):
        rows = self.first(x).flatten(0, 1)
        chosen = self.experts[(x[..., 0] > 0).long().flatten()]
        return torch.bmm(rows[:, None], chosen).view_as(x)


def test_a_weight_that_was_not_weighed_stays_wide_and_is_named():
    model = Gathering()
    plan = fp8opt.torch.search(model, loss, make_batches(model, 2), budget=0.2, quiet=True)
    assert plan.options["exclude"] == "experts"
    assert "'experts' was not searched and stays wide" in plan.table()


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


WORDS = [f"w{index}" for index in range(60)]
PROSE = " ".join(WORDS[index**2 // 7 % 59] for index in range(400))


def make_tokenizer(start=False):
    vocabulary = {word: index for index, word in enumerate(["<s>", "?", *WORDS])}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "?"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    if start:
        inner.post_processor = tokenizers.processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 0)]
        )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<s>")


def test_convert_searches_experts_on_a_text(tmp_path):
    for each in make_mixtral().bfloat16(), make_tokenizer():
        each.save_pretrained(wide := tmp_path / "wide")
    (text := tmp_path / "text.txt").write_text(PROSE, "utf-8-sig")
    convert.main([str(wide), str(folder := tmp_path / "fp8"), "--budget=1%", f"--text={text}"])
    types = [
        x.dtype for k, x in read_tensors(folder).items() if "experts" in k and "scale" not in k
    ]
    assert types == [torch.float8_e4m3fn] * 12


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read .*: No such file"),
        (b"", "has 0 tokens, but a search needs 128"),
        (PROSE.encode("utf-16"), "not plain text in UTF-8: .* 0xff"),
        (PROSE.encode("utf-16-le"), "not plain text in UTF-8: it has zero bytes"),
        (b"w1 w2\r\n" * 999, "only repeats itself"),
    ],
    ids=["missing", "empty", "utf-16", "utf-16 with no mark", "repeated"],
)
def test_a_text_that_would_mislead_is_refused(content, message, tmp_path):
    if content is not None:
        (tmp_path / "text.txt").write_bytes(content)
    with pytest.raises(Error, match=message):
        _budget._read_rows(tmp_path / "text.txt", make_tokenizer(), 16)


def test_rows_start_as_the_tokenizer_starts_a_text(tmp_path):
    (path := tmp_path / "text.txt").write_text(PROSE)
    plain, started = (_budget._read_rows(path, make_tokenizer(x), 16) for x in (False, True))
    assert plain.shape == started.shape and plain.all()
    assert not started[:, 0].any() and started[:, 1:].all()


def test_a_long_text_is_sampled_from_end_to_end(tmp_path):
    (path := tmp_path / "text.txt").write_text("a" * 2_000_000 + "b" * 2_000_000)
    text = _budget._read_text(path)
    assert len(text) < 400_000 and text.count("a") == pytest.approx(text.count("b"), rel=0.05)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budget=2"], "between 0 and 1"),
        (["--budget=0.1", "--config=x"], "takes no --config"),
        (["--text="], "needs --budget"),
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


@slow
def test_a_card_that_is_elsewhere_is_priced_with_pytorch_s_library():
    """Blocks gain 34% with the products of cuBLASLt, and 16% with ours."""
    model = nn.Sequential(nn.Linear(4096, 4096), nn.Tanh()).bfloat16()
    batches = [torch.randn(8, 4096).bfloat16() for _ in range(4)]
    options = {"target": "sm_90", "batch_scale": 1024, "recipes": "blockwise", "quiet": True}
    plan = fp8opt.torch.search(
        model, lambda m, x: m(x).float().square().mean(), batches, budget=0.05, **options
    )
    assert plan.gain > 0.25
