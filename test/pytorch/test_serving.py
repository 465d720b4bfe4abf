"""Frozen weights, and the checkpoints that hold them."""

import copy
import json
import shutil

import compressed_tensors
import pytest
import torch
import transformers
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.lifecycle.forward import dequantize
from compressed_tensors.quantization.utils import calculate_qparams
from safetensors.torch import load_file, save_file

import fp8opt.torch
from fp8opt import convert
from fp8opt._checkpoint import writer
from fp8opt.torch._stored import Stored
from torch_models import Block, assert_agree, get_error, list_converted, make_gpt2, run_step

SIZES = {"vocab_size": 96, "num_hidden_layers": 1, "num_attention_heads": 4}
UP = "model.layers.0.mlp.up_proj.weight"
IDS = torch.arange(12).view(1, 12)
slow = pytest.mark.exhaustive


def make_llama(inner=256, **options):
    config = transformers.LlamaConfig(**SIZES, hidden_size=128, intermediate_size=inner, **options)
    return transformers.LlamaForCausalLM(config).to(torch.bfloat16).eval()


def read_tensors(folder):
    return {k: x for file in folder.glob("*.safetensors") for k, x in load_file(file).items()}


def assert_same_bytes(first, second):
    first, second = read_tensors(first), read_tensors(second)
    assert first.keys() == second.keys()
    for name, x in first.items():
        assert (x.dtype, x.shape) == (second[name].dtype, second[name].shape), name
        assert torch.equal(*(y.reshape(-1).view(torch.uint8) for y in (x, second[name]))), name


def assert_same_weights(ours, theirs):
    theirs = theirs.state_dict()
    for name, x in ours.state_dict().items():
        assert torch.equal(x, theirs[name]), name


def load_wide(folder):
    method = json.loads((folder / "config.json").read_text())["quantization_config"]["quant_method"]
    kind = (
        transformers.FineGrainedFP8Config
        if method == "fp8"
        else transformers.CompressedTensorsConfig
    )
    load = transformers.AutoModelForCausalLM.from_pretrained
    return load(folder, quantization_config=kind(dequantize=True))


@pytest.mark.parametrize(
    "recipe", ["rowwise", *(pytest.param(x, marks=slow) for x in ("current", "blockwise", "mxfp8"))]
)
def test_a_frozen_model_computes_what_a_compiled_one_does(recipe):
    model, x = Block(), torch.randn(8, 32)
    compiled = fp8opt.torch.compile(copy.deepcopy(model), recipe=recipe)
    assert fp8opt.torch.freeze(model, recipe=recipe, strict=True) is model
    assert model.up.weight.held.nbytes == model.up.weight.numel()
    with torch.inference_mode():
        assert_agree([model(x)], [compiled(x)])
    assert all(gemm["stored"] for gemm in fp8opt.torch.report(model)["gemms"])


@pytest.mark.parametrize(
    ("options", "roles"),
    [
        ({"recipe": "current"}, {"fprop", "dgrad"}),
        pytest.param({"recipe": "rowwise"}, {"fprop"}, marks=slow),
        ({"weight_only": True}, {"fprop", "dgrad"}),
    ],
)
def test_a_backward_pass_saves_no_second_copy_of_a_frozen_weight(options, roles):
    model, x = fp8opt.torch.freeze(Block(), **options), torch.randn(8, 32)
    plain, saved = Block(), []
    plain.load_state_dict(model.state_dict())
    plain.up.weight.requires_grad = plain.down.weight.requires_grad = False
    run_step(model, x)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        results = run_step(model, x)
    assert_agree(results, run_step(plain, x), 1e-5 if "weight_only" in options else 0.2)
    own = {layer.weight.held.data_ptr() for layer in (model.up, model.down)}
    assert {t.data_ptr() for t in saved if t.numel() >= 32 * 48} == own
    assert {role for _, role in list_converted(model)} == roles


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_fitted_scales_spare_the_weights_that_large_inputs_meet(dtype):
    torch.manual_seed(0)
    plain, x = torch.nn.Linear(256, 96, bias=False, dtype=dtype), torch.randn(4, 256, dtype=dtype)
    with torch.no_grad():
        plain.weight[0, 7], plain.weight[1], x[:, 7] = 2, 0, 1000
        expected = plain(x)[:, 2:]
        fitted = fp8opt.torch.freeze(copy.deepcopy(plain))
        named = fp8opt.torch.freeze(copy.deepcopy(plain), recipe="rowwise", weight_only=True)
        assert get_error(fitted(x)[:, 2:], expected) < 0.25 * get_error(named(x)[:, 2:], expected)
    before = fitted.state_dict()
    assert get_error(before["weight"], plain.weight) < 0.03
    assert fp8opt.torch.report(fitted)["gemms"][0]["formats"] == ["e4m3"]
    fitted.load_state_dict(before)
    torch.testing.assert_close(fitted.state_dict(), before, rtol=0, atol=0)


class Gated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gate_proj, self.up_proj = (torch.nn.Linear(64, 48, bias=False) for _ in range(2))

    def forward(self, x):
        return self.gate_proj(x) * self.up_proj(x)


@pytest.mark.inductor
@pytest.mark.parametrize(("recipe", "rows"), [("rowwise", 1), pytest.param("mxfp8", 3, marks=slow)])
def test_products_of_one_input_share_a_launch(recipe, rows):
    model, x = Gated(), torch.randn(rows, 64)
    other = fp8opt.torch.freeze(copy.deepcopy(fp8opt.torch.freeze(model, recipe=recipe)))
    other.up_proj.weight.scale += 1
    for each in model, other, model:
        weights = each.state_dict()
        expected = (x @ weights["gate_proj.weight"].T) * (x @ weights["up_proj.weight"].T)
        with torch.no_grad():
            assert get_error(each(x), expected) < 0.1
        torch.testing.assert_close(each.state_dict(), weights, rtol=0, atol=0)
    gate, up = model.gate_proj.weight.held, model.up_proj.weight.held
    assert up.data_ptr() == gate.data_ptr() + gate.nbytes
    assert all(gemm["kernel"] for gemm in fp8opt.torch.report(model)["gemms"])


def write_with_compressed_tensors(model, preset, folder):
    """Returns the weights as that library widens them."""
    config = QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=["lm_head"])
    apply_quantization_config(model, config)
    layers = {k: m for k, m in model.named_modules() if hasattr(m, "weight_scale")}
    for layer in layers.values():
        arguments, w = layer.quantization_scheme.weights, layer.weight.detach().abs()
        whole = [1, w.shape[1]] if arguments.strategy == "channel" else w.shape
        block = arguments.block_structure or (arguments.group_size and [1, 32]) or whole
        amax = torch.nn.functional.max_pool2d(w[None], tuple(block), ceil_mode=True)[0]
        layer.weight_scale.data.copy_(
            calculate_qparams(-amax, amax, arguments)[0].view_as(layer.weight_scale)
        )
        if hasattr(layer, "input_scale"):
            layer.input_scale.data.fill_(0.011)
    scales = {name: layer.weight_scale.detach().clone() for name, layer in layers.items()}
    compressor = compressed_tensors.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    return {
        f"{name}.weight": dequantize(m.weight, scales[name], args=m.quantization_scheme.weights)
        for name, m in layers.items()
    }


@pytest.mark.parametrize("preset", ["FP8", "FP8_DYNAMIC", "FP8_BLOCK", "MXFP8"])
def test_what_compressed_tensors_wrote_is_read_and_written_unchanged(preset, tmp_path):
    expected = write_with_compressed_tensors(make_llama(192), preset, tmp_path / "theirs")
    model = fp8opt.torch.from_pretrained(tmp_path / "theirs")
    assert len(expected) == sum(isinstance(p, Stored) for p in model.parameters()) == 7
    for name, weight in expected.items():
        assert torch.equal(model.state_dict()[name], weight), name
    fp8opt.torch.save_pretrained(model, tmp_path / "ours")
    assert_same_bytes(tmp_path / "theirs", tmp_path / "ours")
    scales = set(fp8opt.torch.State(model).scales().values())
    assert scales == (
        {(1 / torch.tensor(0.011).bfloat16().float()).item()} if preset == "FP8" else set()
    )


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    torch.manual_seed(0)
    make_llama(tie_word_embeddings=True).save_pretrained(folder := tmp_path_factory.mktemp("wide"))
    (folder / "tokenizer_config.json").write_text("{}")
    return folder


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--format=fp8"],
        pytest.param(["--recipe=mxfp8"], marks=slow),
        pytest.param(["--recipe=blockwise", "--weight-only", "--exclude=*.o_proj"], marks=slow),
    ],
)
def test_transformers_loads_what_was_converted(flags, wide, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 50_000)
    convert.main([str(wide), str(folder := tmp_path / "fp8"), *flags])
    assert len(list(folder.glob("*.safetensors"))) > 2
    assert (folder / "tokenizer_config.json").exists()
    model = fp8opt.torch.from_pretrained(folder)
    assert_same_weights(model, load_wide(folder))
    assert 0 < get_error(model.state_dict()[UP], read_tensors(wide)[UP]) < 0.04
    fp8opt.torch.save_pretrained(
        model, tmp_path / "again", format="fp8" if "--format=fp8" in flags else None
    )
    assert_same_bytes(folder, tmp_path / "again")
    if not flags:
        assert_same_weights(fp8opt.torch.from_pretrained(wide), model)
        # A GPU that serves it has FP8 inputs.
        settings = json.loads((tmp_path / "again/config.json").read_text())["quantization_config"]
        (group,) = settings["config_groups"].values()
        assert group["input_activations"]["dynamic"]


@slow
@pytest.mark.parametrize("recipe", ["rowwise", "current", "blockwise"])
def test_experts_keep_their_codes(recipe, tmp_path):
    config = transformers.MixtralConfig(
        **SIZES, hidden_size=128, intermediate_size=128, num_local_experts=3, num_key_value_heads=4
    )
    plain = transformers.MixtralForCausalLM(config).eval()
    plain.save_pretrained(tmp_path / "wide")
    convert.main([str(tmp_path / "wide"), str(tmp_path / "fp8"), f"--recipe={recipe}"])
    model = fp8opt.torch.from_pretrained(tmp_path / "fp8")
    mlp = model.model.layers[0].mlp
    assert [type(x) for x in (mlp.experts.gate_up_proj, mlp.gate.weight)] == [
        Stored,
        torch.nn.Parameter,
    ]
    assert_same_weights(model, load_wide(tmp_path / "fp8"))
    fp8opt.torch.save_pretrained(model, tmp_path / "again")
    assert_same_bytes(tmp_path / "fp8", tmp_path / "again")
    if recipe == "rowwise":
        with torch.no_grad():
            assert get_error(model(IDS).logits, plain(IDS).logits) < 0.1


def test_from_pretrained_takes_the_spellings_of_transformers(wide):
    load = fp8opt.torch.from_pretrained
    model = load(wide, dtype="float32", attn_implementation="eager")
    assert {p.dtype for p in model.parameters()} == {torch.float32}
    assert model.config._attn_implementation == "eager"
    assert load(wide, dtype="auto").dtype == torch.bfloat16
    for options, message in ({"dtype": "fp8"}, "not 'fp8'"), ({"device_map": "auto"}, "'device'"):
        with pytest.raises(fp8opt.Error, match=message):
            load(wide, **options)
    with pytest.raises(fp8opt.Error, match=r"neither a folder nor a model's name$"):
        load(wide / "missing")


def test_layers_that_hold_their_weights_transposed(tmp_path):
    model = make_gpt2()
    with pytest.raises(fp8opt.Error, match="use the format 'fp8'"):
        fp8opt.torch.save_pretrained(model, tmp_path / "a", format="compressed-tensors")
    with pytest.warns(UserWarning, match="dequantize=True"):
        fp8opt.torch.save_pretrained(model, tmp_path / "a")
    assert_same_weights(fp8opt.torch.from_pretrained(tmp_path / "a"), load_wide(tmp_path / "a"))


def write_by_hand(wide, folder, settings, names, block, shape=lambda x: x):
    """One FP8 weight, with the given names for its scales. Returns its wide value."""
    shutil.copytree(wide, folder)
    tensors, config = read_tensors(wide), json.loads((wide / "config.json").read_text())
    codes = (100 * torch.randn(256, 128)).clamp(-448, 448).to(torch.float8_e4m3fn)
    scale = torch.rand(256 // block[0], 128 // block[1]) / 1000
    tensors |= {UP: codes, UP.replace("weight", names[0]): shape(scale)}
    tensors |= {UP.replace("weight", name): torch.tensor(0.02) for name in names[1:]}
    save_file(tensors, folder / "model.safetensors")
    if "quant_algo" in settings:
        (folder / "hf_quant_config.json").write_text(json.dumps({"quantization": settings}))
    else:
        (folder / "config.json").write_text(json.dumps({**config, "quantization_config": settings}))
    return (codes.float() * torch.kron(scale, torch.ones(block))).bfloat16()


STATIC = {"quant_method": "fp8", "activation_scheme": "static"}
TILES = {"quant_method": "fp8", "weight_block_size": [128, 128]}


@pytest.mark.parametrize(
    "layout",
    [
        (STATIC, ["weight_scale", "input_scale"], (256, 128), torch.squeeze),
        (STATIC, ["weight_scale_inv", "activation_scale"], (256, 128), torch.squeeze),
        (TILES, ["weight_scale_inv"], (128, 128)),
        ({"quant_algo": "FP8"}, ["weight_scale", "input_scale"], (256, 128), torch.squeeze),
        ({"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"}, ["weight_scale"], (1, 128), torch.squeeze),
        ({"quant_algo": "FP8_PB_WO"}, ["weight_scale"], (128, 128), lambda x: x.view(2, 1, 1, 1)),
    ],
)
def test_other_layouts(layout, wide, tmp_path):
    expected = write_by_hand(wide, tmp_path / "fp8", *layout)
    model = fp8opt.torch.from_pretrained(tmp_path / "fp8", strict=True)
    assert torch.equal(model.state_dict()[UP], expected)
    if layout[0] is STATIC and layout[1][0] == "weight_scale":
        layer, x = model.get_submodule(UP[:-7]), torch.randn(4, 128).bfloat16()
        x[0, 0] = 100
        with torch.no_grad():
            # The stored scale clips what a scale of the input's own would keep.
            assert get_error(layer(x), x.clamp(max=448 * 0.02) @ expected.T) < 0.05
        fp8opt.torch.save_pretrained(model, tmp_path / "again", format="fp8")
        assert_same_bytes(tmp_path / "fp8", tmp_path / "again")


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ((TILES, ["other"], (128, 128)), f"'{UP}' is FP8, but has no"),
        ((TILES, ["weight_scale_inv"], (64, 128)), rf"'{UP}_scale_inv' has the shape \[4, 1\]"),
        ((TILES, ["weight_scale_inv"], (128, 128), torch.log), f"'{UP}_scale_inv' holds -"),
        ((STATIC, ["weight_scale"], (256, 128)), "there is no .*up_proj.input_scale"),
        (({"quant_algo": "NVFP4"}, ["weight_scale"], (1, 16)), f"'{UP}' is .* ModelOpt's NVFP4"),
        (({"quant_method": "gptq"}, ["qweight"], (1, 16)), "up_proj.qweight' is .* 'gptq'"),
    ],
)
def test_a_faulty_checkpoint_is_refused_by_the_tensor(layout, message, wide, tmp_path):
    write_by_hand(wide, tmp_path / "fp8", *layout)
    with pytest.raises(fp8opt.Error, match=message):
        fp8opt.torch.from_pretrained(tmp_path / "fp8")


def test_a_failure_leaves_no_checkpoint_and_takes_none(wide, tmp_path, monkeypatch):
    shutil.copytree(wide, cut := tmp_path / "cut")
    (cut / "model.safetensors").write_bytes((wide / "model.safetensors").read_bytes()[:-10])
    with pytest.raises(SystemExit, match=r"'model\.norm\.weight' in .* may be truncated"):
        convert.main([str(cut), str(tmp_path / "a")])
    with pytest.raises(SystemExit, match=r"model\.safetensors' exists"):
        convert.main([str(wide), str(cut)])
    monkeypatch.setattr(writer, "write_json", lambda path, _: (path / "no/folder").touch())
    with pytest.raises(SystemExit, match="cannot write"):
        convert.main([str(wide), str(tmp_path / "a")])
    assert list(tmp_path.iterdir()) == [cut]


@slow
def test_each_kind_of_generate_gets_its_graphs(wide):
    model, batch = fp8opt.torch.from_pretrained(wide, strict=True), IDS.view(2, 6)
    kinds = [(IDS, {}), (IDS[:, :1], {}), (IDS, {"num_beams": 3}), (batch, {})]
    kinds.append((batch, {"attention_mask": (batch > 1).long()}))
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True), torch.no_grad():
        for ids, options in kinds:
            model.generate(ids, max_new_tokens=3, min_new_tokens=3, **options)
        assert model(batch, labels=batch).loss.isfinite()


@slow
@pytest.mark.inductor
def test_lora_trains_over_codes_and_generate_stops_compiling(wide):
    import peft

    model = fp8opt.torch.from_pretrained(wide, dtype=torch.float32, strict=True)
    model.generate(IDS[:, :3], max_new_tokens=2, min_new_tokens=2)
    with torch.compiler.set_stance("fail_on_recompile"):
        for length in 2, 12:
            model.generate(IDS[:, :length], max_new_tokens=6, min_new_tokens=6)
    codes = model.get_parameter(UP).held.clone()
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=4, target_modules=["q_proj", "up_proj"]))
    optimizer, losses = torch.optim.AdamW(tuned.parameters(), 1e-2), []
    for _ in range(8):
        losses.append(tuned(IDS, labels=IDS).loss)
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    assert losses[-1] < 0.9 * losses[0]
    assert torch.equal(model.get_submodule(UP[:-7]).base_layer.weight.held, codes)
