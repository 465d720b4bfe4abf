"""transformers' mixtures of experts, under each of its implementations."""

import copy
import types
import warnings

import pytest
import torch
from torch import nn

import fp8opt.torch
from torch_models import (
    ReferenceLinear,
    assert_agree,
    compile_fp8,
    get_error,
    list_converted,
    make_mixture,
    run_step,
)

ROLES = "fprop", "dgrad", "wgrad"
STACKS = "gate_up_proj", "down_proj"
IDS = torch.arange(24).view(2, 12)
slow = pytest.mark.exhaustive
pytestmark = pytest.mark.filterwarnings("ignore:Dynamo detected a call")


class Routed(nn.Module):
    """A fixed choice of experts, which rounding cannot change. Experts 0 and 3 get no token."""

    def __init__(self, implementation, inner=48):
        super().__init__()
        model = make_mixture("mixtral", implementation, inner, hidden_act="relu")
        self.experts = model.model.layers[0].mlp.experts
        self.choices = torch.tensor([[1, 2], [1, 4], [5, 1]])[torch.randint(3, (64,))]

    def forward(self, x):
        choices = self.choices[: len(x)]
        return self.experts(x, choices, torch.full(choices.shape, 0.5))


class ReferenceExperts(nn.Module):
    """Each expert is two layers of its own."""

    def __init__(self, experts, options):
        super().__init__()
        self.stacks = nn.ParameterList(getattr(experts, name) for name in STACKS)
        self.layers = [
            [ReferenceLinear(types.SimpleNamespace(weight=w, bias=None), options) for w in stack]
            for stack in self.stacks
        ]

    def forward(self, x, choices, shares):
        y = torch.zeros_like(x)
        for expert in choices.unique().tolist():
            tokens, places = torch.where(choices == expert)
            gate, up = self.layers[0][expert](x[tokens]).chunk(2, -1)
            own = self.layers[1][expert](gate.relu() * up)
            y = y.index_add(0, tokens, own * shares[tokens, places, None])
        return y


def make_twin(model, **options):
    twin = copy.deepcopy(model)
    twin.experts = ReferenceExperts(twin.experts, options)
    return twin


@pytest.mark.parametrize(
    ("implementation", "recipe", "target"),
    [
        ("eager", "delayed", "cpu"),
        ("batched_mm", "mxfp8", "portable"),
        ("grouped_mm", "current", "cpu"),
        *(
            pytest.param("grouped_mm", recipe, target, marks=slow)
            for recipe in ("rowwise", "blockwise", "mxfp8-32x32")
            for target in ("cpu", "portable")
        ),
    ],
)
def test_each_expert_is_rounded_as_a_layer_of_its_own(implementation, recipe, target):
    model = Routed(implementation)
    twin, options = make_twin(model, recipe=recipe), {"recipe": recipe, "target": target}
    # The backend alone runs the implementation that the model asks for.
    compile_ = fp8opt.torch.compile if implementation == "eager" else compile_fp8
    compiled = compile_(model, strict=True, **options)
    for size in 1, 3:
        x = torch.randn(50, 64) * size
        ours = run_step(compiled, x)
        assert_agree(ours, run_step(twin, x), 1e-4)
        assert not any(grad[[0, 3]].any() for grad in ours[2:])
    assert [gemm["groups"] for gemm in fp8opt.torch.report(model)["gemms"]] == [6] * 6


@pytest.mark.inductor
@slow
@pytest.mark.parametrize("target", ["cpu", "portable"])
def test_inductor_compiles_experts_for_any_number_of_tokens(target):
    model = Routed("eager")
    twin = make_twin(model, recipe="mxfp8")
    fp8opt.torch.compile(model, recipe="mxfp8", target=target, dynamic=True, strict=True)
    for tokens in 50, 7:
        x = torch.randn(tokens, 64)
        assert_agree(run_step(model, x), run_step(twin, x), 1e-4)


def test_frozen_experts_have_no_wgrad():
    model, x = Routed("eager").requires_grad_(False), torch.randn(50, 64)
    expected = run_step(make_twin(model), x)
    assert_agree(run_step(fp8opt.torch.compile(model, strict=True), x), expected, 1e-4)
    assert {role for _, role in list_converted(model)} == {"fprop", "dgrad"}


@pytest.mark.parametrize("recipe", ["current", pytest.param("blockwise", marks=slow)])
def test_freezing_gives_each_expert_its_own_scales(recipe):
    model, x = Routed("eager"), torch.randn(50, 64)
    model.experts.down_proj.data[0] *= 1e6
    expected = run_step(make_twin(model, recipe=recipe), x)[:2]
    assert_agree(run_step(fp8opt.torch.freeze(model, recipe=recipe), x), expected, 1e-4)
    assert [gemm["stored"] for gemm in fp8opt.torch.report(model)["gemms"]] == [True] * 4


def test_experts_may_have_sizes_that_pytorch_s_own_product_refuses():
    model, x = Routed("eager", inner=50).bfloat16(), torch.randn(50, 64).bfloat16()
    expected = run_step(model, x)
    assert_agree(run_step(fp8opt.torch.compile(model, strict=True), x), expected, 0.25)
    assert len(list_converted(model)) == 6


def test_excluded_experts_compute_what_they_did():
    model, x = Routed("eager"), torch.randn(50, 64)
    expected = run_step(model, x)
    assert_agree(run_step(fp8opt.torch.compile(model, exclude="experts"), x), expected)


def get_gradients(model):
    model.zero_grad()
    model(IDS, labels=IDS, use_cache=False).loss.backward()
    return [parameter.grad for parameter in model.parameters()]


def assert_all_but_the_router_is_converted(model):
    layers = [f"self_attn/{x}_proj/weight" for x in "qkvo"] + [f"mlp/experts/{x}" for x in STACKS]
    sites = [f"model/layers/0/{layer}" for layer in layers]
    assert list_converted(model) == {(site, role) for site in sites for role in ROLES}
    weights = {each["name"]: each["training"] for each in fp8opt.torch.report(model)["weights"]}
    assert "keeps each router" in weights["model/layers/0/mlp/gate/weight"]["reason"]


@pytest.mark.parametrize(
    ("family", "implementation", "dtype"),
    [
        ("mixtral", "eager", torch.bfloat16),
        pytest.param("mixtral", "grouped_mm", torch.float32, marks=slow),
        pytest.param("mixtral", "batched_mm", torch.bfloat16, marks=slow),
        pytest.param("qwen3_moe", "eager", torch.float32, marks=slow),
        pytest.param("qwen3_moe", "grouped_mm", torch.bfloat16, marks=slow),
        pytest.param("qwen3_moe", "batched_mm", torch.float32, marks=slow),
    ],
)
def test_a_model_s_experts_are_converted_and_its_router_is_not(family, implementation, dtype):
    # With every expert chosen, rounding cannot change the choice.
    model = make_mixture(family, implementation, num_experts_per_tok=6).to(dtype)
    expected = get_gradients(model)
    fp8opt.torch.compile(model, min_size=0, strict=True)
    assert_agree(get_gradients(model), expected, 0.2)
    assert_all_but_the_router_is_converted(model)


@torch.no_grad()
def test_dynamo_does_not_warn_of_the_forward_pass_that_we_choose():
    model = Routed("eager").bfloat16()
    torch._dynamo.utils.warn_once_cache.clear()
    with warnings.catch_warnings(record=True, action="always") as caught:
        fp8opt.torch.compile(model)(torch.randn(50, 64).bfloat16())
    assert not [each.message for each in caught if "lru_cache" in str(each.message)]


def test_dpa_finds_attention_with_sinks():
    model = make_mixture("gpt_oss", "eager", num_experts_per_tok=6)
    expected = model(IDS).logits
    assert get_error(fp8opt.torch.compile(model, dpa=True)(IDS).logits, expected) < 0.1
    gemms = [gemm for gemm in fp8opt.torch.report(model)["gemms"] if gemm["role"] == "activation"]
    assert [(gemm["converted"], "sink" in gemm["unfused"]) for gemm in gemms] == [(True, True)] * 6


@slow
@pytest.mark.filterwarnings("ignore:.gradient_checkpointing_enable")
@pytest.mark.parametrize(("family", "reentrant"), [("mixtral", True), ("qwen3_moe", False)])
def test_checkpointing_changes_no_gradient_and_no_scale(family, reentrant):
    models = [plain := make_mixture(family, "eager"), checkpointed := copy.deepcopy(plain)]
    checkpointed.gradient_checkpointing_enable({"use_reentrant": reentrant})
    for model in models:
        fp8opt.torch.compile(model, recipe="delayed", min_size=0, strict=True)
    for _ in range(2):
        assert_agree(get_gradients(checkpointed), get_gradients(plain))
    assert_all_but_the_router_is_converted(checkpointed)
    ours, expected = (fp8opt.torch.State(model).scales() for model in models)
    assert ours == pytest.approx(expected, 1e-5)
    assert "model/layers/0/mlp/experts/down_proj[5]/grad" in ours


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:fp8opt. nothing was converted")
def test_the_backend_alone_names_the_experts_that_it_cannot_see():
    block, x = make_mixture("mixtral", "eager").model.layers[0].mlp, torch.randn(1, 8, 64)
    message = "'experts.gate_up_proj', 'experts.down_proj' stay in high precision"
    with pytest.warns(UserWarning, match=f"{message}.*use fp8opt.torch.compile"):
        compile_fp8(block)(x)
    with pytest.raises(Exception, match=f"strict is on, but the products of {message}"):
        compile_fp8(block, strict=True)(x)
    assert torch.allclose(compile_fp8(block, strict=True, exclude="experts")(x), block(x))


@slow
@torch.no_grad()
@pytest.mark.parametrize(
    ("family", "options"),
    [("qwen3_moe", {}), ("qwen3_moe", {"recipe": "mxfp8"}), ("mixtral", {"recipe": "current"})],
)
def test_a_saved_model_multiplies_by_its_experts_codes(family, options, tmp_path):
    plain = make_mixture(family, "eager", 64, num_experts_per_tok=6).eval()
    frozen = fp8opt.torch.freeze(copy.deepcopy(plain), **options)
    fp8opt.torch.save_pretrained(frozen, tmp_path / "fp8")
    model = fp8opt.torch.from_pretrained(tmp_path / "fp8", strict=True)
    assert all(map(torch.equal, model.state_dict().values(), frozen.state_dict().values()))
    for ids in IDS, IDS[:1, :1]:
        assert get_error(model(ids).logits, plain(ids).logits) < 0.1
        gemms = [gemm for gemm in fp8opt.torch.report(model)["gemms"] if "groups" in gemm]
        assert [(gemm["converted"], gemm["stored"]) for gemm in gemms] == [(True, True)] * 2
