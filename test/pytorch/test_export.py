"""fp8opt.torch.export, through fp8-opt and fp8-run."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import fp8opt
import fp8opt.torch
from fp8opt import _runtime
from torch_models import Block, assert_agree, make_gpt2, make_llama, make_twin


def list_names(text):
    return re.findall(r'fp8\.name = "(.*?)"', text)


def compile_text(text, folder, options):
    """Returns the report's products, and leaves the result in step.mlir."""
    pipeline = f"--fp8-pipeline={options} report={folder}/report.json"
    command = [_runtime.compiler_path(), "-", pipeline, "-o", folder / "step.mlir"]
    subprocess.run(command, input=text, text=True, check=True)
    return json.loads((folder / "report.json").read_text())["gemms"]


def run_module(folder, arguments, count, *flags):
    command = [_runtime.compiler_path().with_name("fp8-run"), folder / "step.mlir", *flags]
    for index, argument in enumerate(arguments):
        np.save(folder / f"in{index}.npy", argument.detach().numpy())
        command.append(f"--input=@{folder}/in{index}.npy")
    subprocess.run(
        [*command, *(f"--output=@{folder}/out{i}.npy" for i in range(count))], check=True
    )
    return [torch.from_numpy(np.load(folder / f"out{index}.npy")) for index in range(count)]


def test_arguments_and_results_have_names():
    model = nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16, affine=False), nn.Linear(16, 16))
    model[2].weight = model[0].weight
    model[2].bias.requires_grad_(False)
    text = fp8opt.torch.export(model, [torch.randn(4, 16)], loss=torch.sum)
    buffers = [f"buffers.1.{n}" for n in ("running_mean", "running_var", "num_batches_tracked")]
    names = list_names(text)
    assert names[:7] == ["params.0.weight", "params.0.bias", "params.2.bias", *buffers, "inputs.0"]
    assert names[7:] == ["loss", "grads.0.weight", "grads.0.bias", *buffers]
    assert ".py" not in text and model[1].num_batches_tracked == 0


def test_a_dynamic_joint_graph_computes_the_references_gradients(tmp_path):
    model = Block()
    text = fp8opt.torch.export(
        model, [torch.randn(3, 4, 32)], loss=lambda y: y.square().sum(), dynamic_axes=[0]
    )
    compile_text(text, tmp_path, "recipe=rowwise target=cpu strict")
    twin, x = make_twin(model, recipe="rowwise"), torch.randn(7, 4, 32)
    loss = twin(x).square().sum()
    expected = [loss, *torch.autograd.grad(loss, list(twin.parameters()))]
    assert_agree(run_module(tmp_path, [*model.parameters(), x], 4), expected)


def test_gpt2s_joint_graph_has_every_role(tmp_path):
    ids = torch.randint(96, (2, 16))
    inputs = {"input_ids": ids, "labels": ids, "use_cache": False}
    with torch.autocast("cpu", torch.bfloat16):
        text = fp8opt.torch.export(make_gpt2(), (), inputs, loss=lambda output: output.loss)
    gemms = compile_text(text, tmp_path, "target=dialect strict")
    converted = {(gemm["site"], gemm["role"]) for gemm in gemms if gemm["converted"]}
    assert len(converted) == 3 * 8 and ("transformer/h/1/mlp/c_fc/weight", "dgrad") in converted


@pytest.mark.exhaustive
def test_gpt2_with_dynamic_axes_computes_what_pytorch_does(tmp_path):
    model, ids = make_gpt2(), torch.randint(96, (5, 7))
    inputs = {"input_ids": torch.randint(96, (3, 16)), "use_cache": False}
    text = fp8opt.torch.export(
        model, (), inputs, loss=lambda output: output.logits.square().mean(), dynamic_axes=[0, 1]
    )
    (tmp_path / "step.mlir").write_text(text)
    loss = model(ids).logits.square().mean()
    expected = [loss, *torch.autograd.grad(loss, list(model.parameters()))]
    assert_agree(run_module(tmp_path, [*model.parameters(), ids], len(expected)), expected, 1e-4)


def test_an_exported_llama_runs(tmp_path):
    model, ids = make_llama(), torch.randint(96, (2, 8))
    text = fp8opt.torch.export(model, [ids], {"use_cache": False})
    assert list_names(text)[-1] == "outputs.logits"
    assert sum(gemm["converted"] for gemm in compile_text(text, tmp_path, "target=cpu")) == 14
    logits = run_module(tmp_path, [*model.parameters(), *model.buffers(), ids], 1)
    assert_agree(logits, [model(ids).logits], 0.15)


@pytest.mark.parametrize("kind", ["encoder", "lstm"])
def test_layers_that_pytorch_fuses_are_exported(kind, tmp_path):
    encoder = nn.TransformerEncoderLayer(32, 2, 48, batch_first=True)
    model = (encoder if kind == "encoder" else nn.LSTM(32, 32)).eval()
    text = fp8opt.torch.export(model, [torch.randn(2, 2, 32)])
    gemms = compile_text(text, tmp_path, "target=dialect strict")
    assert sum(gemm["converted"] for gemm in gemms) == (4 if kind == "encoder" else 3)
    assert torch.backends.mha.get_fastpath_enabled() and torch.backends.mkldnn.enabled


def test_an_op_that_torch_mlir_lacks_is_named(tmp_path, monkeypatch):
    # torch-mlir leaves the module in the temporary folder.
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    model = Block()
    model.forward = torch.histc
    with pytest.raises(fp8opt.Error, match=r"cannot lower the op aten\.histc\. "):
        fp8opt.torch.export(model, [torch.randn(4)])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (4, {"loss": lambda y: y}, r"scalar tensor, but returned shape \[4, 32\]"),
        (4, {"loss": lambda y: y.detach().sum()}, "depends on no parameter"),
        (1, {"dynamic_axes": [0]}, "axis 0 of 'inputs.0' cannot be dynamic"),
        (4, {"dynamic_axes": [1]}, "axis 1 of 'inputs.0' cannot be dynamic"),
    ],
)
def test_what_cannot_be_exported_is_refused(rows, options, message):
    with pytest.raises(fp8opt.Error, match=message):
        fp8opt.torch.export(Block(), [torch.randn(rows, 32)], **options)


def test_a_missing_torch_mlir_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_mlir", None)
    with pytest.raises(fp8opt.Error, match=r"export needs torch-mlir.* `fp8opt\[torch-mlir\]`"):
        fp8opt.torch.export(nn.Linear(2, 2), [torch.ones(2)])
