"""Frozen experts that a model stacks in its own way, and the checkpoints that hold them."""

import copy

import pytest
import torch
import transformers
from torch import nn

import fp8opt.torch
from fp8opt import convert
from test_serving import assert_same_bytes, assert_same_weights, load_wide, read_tensors
from torch_models import get_error, make_mixture

IDS = torch.arange(24).view(2, 12)
slow = pytest.mark.exhaustive


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def assert_multiplies_by_codes(model, count):
    gemms = [gemm for gemm in fp8opt.torch.report(model)["gemms"] if "experts" in str(gemm["site"])]
    assert [(gemm["converted"], gemm.get("stored")) for gemm in gemms] == [(True, True)] * count


@pytest.mark.parametrize(
    ("family", "recipe"),
    [
        ("llama4_text", "rowwise"),
        pytest.param("llama4_text", "mxfp8", marks=slow),
        pytest.param("gpt_oss", "rowwise", marks=slow),
    ],
)
def test_experts_that_hold_inputs_first_are_frozen_along_them(family, recipe):
    plain = make_mixture(family, "eager", 64, num_experts_per_tok=6).eval()
    frozen = fp8opt.torch.freeze(copy.deepcopy(plain), recipe=recipe)
    assert get_error(frozen(IDS).logits, plain(IDS).logits) < 0.1
    assert_multiplies_by_codes(frozen, 2)


class Experts(nn.Module):
    def __init__(self, is_flipped):
        super().__init__()
        self.up, self.is_flipped = nn.Parameter(torch.randn(3, 160, 160)), is_flipped

    def forward(self, x):
        return x @ (self.up.mT if self.is_flipped else self.up)


@pytest.mark.parametrize("recipe", ["rowwise", "mxfp8"])
@pytest.mark.parametrize("is_flipped", [False, True])
def test_a_stack_of_unknown_axes_is_frozen_for_either(is_flipped, recipe):
    model, x = nn.Sequential(), torch.randn(3, 20, 160)
    model.add_module("experts", Experts(is_flipped))
    expected = model(x)
    assert get_error(fp8opt.torch.freeze(model, recipe=recipe)(x), expected) < 0.05
    assert_multiplies_by_codes(model, 1)


@pytest.mark.parametrize("path", ["gate", "gate.wg", "router.layer", "switch"])
@pytest.mark.parametrize("is_stacked", [False, True])
def test_a_router_is_not_frozen_whatever_it_is_called(path, is_stacked):
    router, (outer, _, inner) = nn.Linear(32, 16), path.partition(".")
    listed = nn.ModuleList(nn.Linear(32, 16) for _ in range(16))
    stacked = nn.ParameterDict({"up": torch.randn(16, 32, 32)})
    block = nn.Sequential()
    block.add_module(outer, nn.ModuleDict({inner: router}) if inner else router)
    block.add_module("experts", stacked if is_stacked else listed)
    block.add_module("shared", nn.ModuleDict({"gate": nn.Linear(32, 48)}))

    def list_wide(**options):
        frozen = fp8opt.torch.freeze(nn.Sequential(copy.deepcopy(block)), **options)[0]
        return [k for k, p in frozen.named_parameters() if p.dim() > 1 and type(p) is nn.Parameter]

    assert list_wide() == [f"{path}.weight"]
    assert list_wide(keep_layers="none") == []


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exclude": "*.experts"},
        *(pytest.param({"recipe": x}, marks=slow) for x in ("current", "mxfp8", "blockwise")),
    ],
)
def test_llama_4_s_experts_are_written_as_the_layers_that_transformers_reads(options, tmp_path):
    plain = make_mixture("llama4_text", "eager", 128).eval()
    plain.save_pretrained(tmp_path / "wide")
    flags = [f"--{key}={value}" for key, value in options.items()]
    convert.main([str(tmp_path / "wide"), str(tmp_path / "fp8"), *flags])
    fp8opt.torch.save_pretrained(plain, tmp_path / "saved", **options)
    assert_same_bytes(tmp_path / "fp8", tmp_path / "saved")
    model, theirs = fp8opt.torch.from_pretrained(tmp_path / "fp8"), load_wide(tmp_path / "fp8")
    ours, expert = (x.model.layers[0].feed_forward.experts for x in (model, theirs))
    assert torch.equal(ours.gate_up_proj[4, :, 128:].T, expert[4].up_proj.weight)
    assert torch.equal(ours.down_proj[5].T, expert[5].down_proj.weight)
    for name, x in model.state_dict().items():
        assert get_error(x, plain.state_dict()[name]) < 0.04, name
    fp8opt.torch.save_pretrained(model, tmp_path / "again")
    assert_same_bytes(tmp_path / "fp8", tmp_path / "again")
    if "exclude" not in options:
        assert get_error(model(IDS).logits, theirs(IDS).logits) < 0.1
        assert_multiplies_by_codes(model, 2)


@pytest.mark.parametrize(
    ("family", "inner", "recipe"),
    [
        # Its square stacks do not show their axes by their sizes.
        ("gpt_oss", 64, None),
        ("granitemoe", 48, None),
        pytest.param("gpt_oss", 96, "mxfp8", marks=slow),
    ],
)
def test_experts_that_share_a_tensor_are_read_back(family, inner, recipe, tmp_path):
    frozen = fp8opt.torch.freeze(make_mixture(family, "eager", inner).eval(), recipe=recipe)
    fp8opt.torch.save_pretrained(frozen, tmp_path / "fp8", fp8opt_only=True)
    assert any(x.dim() == 3 and x.itemsize == 1 for x in read_tensors(tmp_path / "fp8").values())
    model = fp8opt.torch.from_pretrained(tmp_path / "fp8")
    fp8opt.torch.save_pretrained(model, tmp_path / "again", fp8opt_only=True)
    assert_same_weights(model, frozen)
    assert_same_bytes(tmp_path / "fp8", tmp_path / "again")


@pytest.mark.parametrize("family", ["granitemoe", "gpt_oss"])
def test_by_default_they_are_written_so_that_transformers_reads_them(family, tmp_path):
    plain = make_mixture(family, "eager")
    plain.save_pretrained(tmp_path / "wide")
    with pytest.warns(UserWarning, match="share a tensor, so .* are written wide") as said:
        convert.main([str(tmp_path / "wide"), str(tmp_path / "converted")])
        fp8opt.torch.save_pretrained(fp8opt.torch.freeze(plain), tmp_path / "saved")
    assert sum("share a tensor" in str(each.message) for each in said) == 2
    for folder in tmp_path / "converted", tmp_path / "saved":
        assert_same_weights(fp8opt.torch.from_pretrained(folder), load_wide(folder))
    convert.main([str(tmp_path / "wide"), str(tmp_path / "ours"), "--fp8opt-only"])
    assert_same_weights(fp8opt.torch.from_pretrained(tmp_path / "ours"), plain)


def test_frozen_blocks_that_do_not_divide_a_weight_are_written_wide(tmp_path):
    sizes = {"hidden_size": 128, "intermediate_size": 192, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=96, num_hidden_layers=1, **sizes)
    frozen = fp8opt.torch.freeze(transformers.LlamaForCausalLM(config), recipe="blockwise")
    with pytest.warns(UserWarning, match="do not divide, so it is written wide, with 2 more"):
        fp8opt.torch.save_pretrained(frozen, tmp_path, format="fp8")
    assert sum(x.dtype == torch.float8_e4m3fn for x in read_tensors(tmp_path).values()) == 4
    assert_same_weights(frozen, load_wide(tmp_path))
