"""Hugging Face's models, unmodified, and the backend's options."""

import importlib.metadata
import subprocess
import sys

import pytest
import torch
from torch import nn

import fp8opt
import fp8opt.torch
import manual
from torch_models import (
    Block,
    Stack,
    assert_agree,
    compile_fp8,
    get_error,
    list_converted,
    make_gpt2,
    make_llama,
    run_step,
)

ROLES = ("fprop", "dgrad", "wgrad")


def get_gradients(model, ids):
    model.zero_grad()
    with torch.autocast("cpu", torch.bfloat16):
        model(ids, labels=ids, use_cache=False).loss.backward()
    return torch.cat([parameter.grad.ravel() for parameter in model.parameters()])


def test_gpt2_trains_with_every_block_weight_converted():
    model, ids = make_gpt2(), torch.randint(96, (2, 16))
    compiled = compile_fp8(model, strict=True)
    assert 1e-3 < get_error(get_gradients(compiled, ids), get_gradients(model, ids)) < 0.1
    layers = "attn/c_attn", "attn/c_proj", "mlp/c_fc", "mlp/c_proj"
    sites = [f"transformer/h/{index}/{layer}/weight" for index in (0, 1) for layer in layers]
    assert list_converted(model) == {(site, role) for site in sites for role in ROLES}


@pytest.mark.exhaustive
def test_fp8_attention():
    model, ids = make_gpt2(attn_implementation="eager"), torch.randint(96, (2, 16))
    compiled = compile_fp8(model, dpa=True, keep_first=1)
    get_gradients(compiled, ids)
    assert get_error(get_gradients(compiled, ids), get_gradients(model, ids)) < 0.15
    attention = {site for site, role in list_converted(model) if role == "activation"}
    assert attention == {"transformer/h/1/attn/c_attn/weight/attn"}
    assert "transformer/h/1/attn/c_attn/weight/attn/s/input" in fp8opt.torch.State(model).scales()


@torch.no_grad()
def test_llama_runs_inference():
    model, ids = make_llama().bfloat16(), torch.randint(96, (2, 9))
    logits = compile_fp8(model, recipe="mxfp8", strict=True)(ids).logits
    assert 1e-2 < get_error(logits, model(ids).logits) < 0.15
    assert len(list_converted(model)) == 2 * 7


@pytest.mark.exhaustive
@pytest.mark.inductor
@torch.no_grad()
def test_llama_generates_with_a_cache():
    model, ids = make_llama(), torch.randint(96, (2, 9))
    options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    exact = model.forward
    model.forward = compile_fp8(model.forward, recipe="rowwise", strict=True)
    generated = model.generate(ids, **options, min_new_tokens=4, do_sample=False)
    expected = exact(generated.sequences[:, :-1]).logits[:, -4:]
    assert 1e-2 < get_error(torch.stack(generated.logits, 1), expected) < 0.15


@pytest.mark.exhaustive
@torch.no_grad()
def test_distilbert_fills_in_the_same_words():
    import transformers

    name = "distilbert/distilbert-base-uncased"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForMaskedLM.from_pretrained(name)
    texts = ["Thank you very [MASK].", "The cat drank a glass of water and went back to [MASK]."]
    batch = tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False)
    masked = batch["input_ids"] == tokenizer.mask_token_id
    ours = compile_fp8(model, strict=True)(**batch).logits[masked]
    exact = model(**batch).logits[masked]
    assert torch.equal(ours.argmax(-1), exact.argmax(-1))
    assert 1e-3 < get_error(ours, exact) < 0.1
    assert len(list_converted(model)) == 6 * 6 + 1


def test_a_pattern_may_be_meant_for_another_graph():
    model, x = Stack(breaks=True), torch.randn(8, 32)
    run_step(compile_fp8(model, exclude="*/down/*"), x)
    assert {site for site, _ in list_converted(model)} == {f"blocks/{i}/up/weight" for i in (0, 1)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "fast"}, "option 'recipe'"),
        ({"exclude": "head*"}, r"'head\*' of option 'exclude' matches no site"),
        ({"exclude": "blocks/0/*"}, "share one compiled graph"),
        ({"keep_last": 1}, "counts the layers of one graph"),
        ({"config": manual.ROOT / "test/data/config/deepspeed.json"}, "needs fp8opt.torch.compile"),
        ({"max_autotune": True}, "'max_autotune' is Inductor's"),
        ({"target": "sm_90"}, "cannot run on cpu; use 'cpu' or 'portable'"),
    ],
)
def test_options_that_cannot_act_are_refused(options, message):
    model = Stack()
    for block in model.blocks:
        block.compile(backend="fp8", options=options)
    with pytest.raises(Exception, match=message):
        run_step(model, torch.randn(8, 32))


def test_the_report_says_what_was_left_and_why():
    model = nn.Sequential(nn.Conv1d(4, 4, 1), nn.Linear(32, 32), nn.Linear(32, 4))
    with pytest.raises(fp8opt.Error, match="Call the compiled model first"):
        fp8opt.torch.report(model)
    with torch.no_grad():
        compile_fp8(model)(torch.randn(2, 4, 32))
    assert [gemm.get("reason") for gemm in fp8opt.torch.report(model)["gemms"]] == [
        "it is a convolution",
        None,
        "the weight is 32 by 4, below min-size=16",
    ]


def test_only_parameters_are_weights():
    weights, values = torch.rand(32, 32), torch.randn(32, 32)
    assert torch.equal(compile_fp8(lambda w, v: w @ v)(weights, values), weights @ values)


def test_other_types_stay_as_they_are():
    model, x = Block().double(), torch.randn(8, 32).double()
    assert_agree(run_step(compile_fp8(model), x), run_step(model, x), 1e-12)
    assert not list_converted(model)


def test_products_in_a_branch_are_named_in_a_warning():
    model, x = Block(), torch.randn(8, 32)

    def function(x):
        return torch.cond(
            x.sum() > 0, lambda y: model.down(y), lambda y: -model.down(y), [model.up(x)]
        )

    with torch.no_grad(), pytest.warns(UserWarning, match="inside torch.cond"):
        assert get_error(compile_fp8(function)(x), function(x)) < 0.1
    assert list_converted(model) == {("up/weight", "fprop")}


def test_distributed_data_parallel(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        # Dynamo splits the graph at each of these small buckets.
        model, x = Stack(width=8192), torch.randn(8, 8192)
        wrapped = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
        ours = run_step(compile_fp8(wrapped, recipe="delayed"), x)
        assert get_error(ours[0], model(x)) < 0.1
        assert len(list_converted(model)) == len(fp8opt.torch.State(model).scales()) == 12
    finally:
        torch.distributed.destroy_process_group()


def test_the_backend_needs_no_import_and_no_jax():
    (entry,) = importlib.metadata.entry_points(group="torch_dynamo_backends", name="fp8")
    assert callable(entry.load())
    assert "jax" not in sys.modules
    check = "import sys, fp8opt; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.filterwarnings("error:fp8opt")
@pytest.mark.parametrize("examples", manual.list_cases(needs_pytorch=True))
def test_the_examples_in_the_docs(examples, tmp_path):
    manual.run_in_order(examples, tmp_path)


@pytest.mark.parametrize(
    "form",
    [
        "grad",
        "autograd",
        *(pytest.param(f, marks=pytest.mark.exhaustive) for f in ("vmap", "vjp", "jvp")),
    ],
)
def test_derivatives_that_a_graph_takes_itself_stay_wide(form):
    model, x = Block(), torch.randn(8, 32)
    params = dict(model.named_parameters())

    def get_loss(params, x):
        return torch.func.functional_call(model, params, (x,)).square().sum()

    def differentiate(x):
        if form == "autograd":
            return torch.autograd.grad(model(x).square().sum(), [model.up.weight])[0]
        if form == "jvp":
            return torch.func.jvp(model, (x,), (1e-6 * x,))[1]
        if form == "vjp":
            return torch.func.vjp(model, x)[1](1e-6 * x)[0]
        grad = torch.func.grad(get_loss)
        return (torch.vmap(grad, (None, 0)) if form == "vmap" else grad)(params, x)["up.weight"]

    traced = torch._dynamo.config.patch(trace_autograd_ops=True)
    with traced, pytest.warns(UserWarning, match="takes derivatives itself"):
        assert_agree([compile_fp8(differentiate, recipe="delayed")(x)], [differentiate(x)])
    assert not fp8opt.torch.State(model).scales()
