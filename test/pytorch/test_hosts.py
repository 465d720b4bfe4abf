"""One model, written in JAX and in PyTorch, gets the same scales."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import fp8opt.torch
from test_export import compile_text, run_module
from torch_models import compile_fp8

IN_JAX = """
import jax, jax.numpy as jnp, numpy as np, fp8opt

def get_loss(params, x):
    hidden = jax.nn.relu(x @ params["0"]["weight"].T)
    return jnp.square(hidden @ params["2"]["weight"].T).sum()

@fp8opt.jit(recipe="delayed", amax_history_len=2, target="cpu")
def step(params, x):
    return jax.tree.map(lambda w, g: w - g / 4096, params, jax.grad(get_loss)(params, x))

data = np.load("data.npz")
params = {name: {"weight": data[name]} for name in "02"}
for x in data["batches"]:
    params = step(params, x)
step.state.save("jax.safetensors")
"""


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(32, 64, bias=False), nn.ReLU(), nn.Linear(64, 48, bias=False))


def get_loss(y):
    return y.square().sum()


def descend(model, grads):
    for parameter, grad in zip(model.parameters(), grads, strict=True):
        parameter.data -= grad / 4096


def read_scales(path):
    state = fp8opt.torch.State(make_model())
    state.load(path)
    return state.scales()


@pytest.fixture(scope="module")
def in_jax(tmp_path_factory):
    """The batches, and the scales after them."""
    folder, model = tmp_path_factory.mktemp("jax"), make_model()
    batches = torch.randn(4, 24, 32) * torch.tensor([1, 3, 0.5, 2]).view(4, 1, 1)
    weights = {name: model[int(name)].weight.detach().numpy() for name in "02"}
    np.savez(folder / "data.npz", batches=batches.numpy(), **weights)
    python = Path(__file__).parents[2] / ".venv/bin/python"
    subprocess.run([python, "-c", IN_JAX], cwd=folder, check=True)
    scales = read_scales(folder / "jax.safetensors")
    assert len(set(scales.values())) == 6
    return batches, scales


def test_through_torch_compile(in_jax):
    (batches, scales), model = in_jax, make_model()
    compiled = compile_fp8(model, recipe="delayed", amax_history_len=2)
    for x in batches:
        descend(model, torch.autograd.grad(get_loss(compiled(x)), list(model.parameters())))
    assert fp8opt.torch.State(model).scales() == scales


def test_through_linalg(in_jax, tmp_path):
    (batches, scales), model = in_jax, make_model()
    text = fp8opt.torch.export(model, [batches[0]], loss=get_loss)
    compile_text(text, tmp_path, "recipe=delayed amax-history-len=2 target=cpu")
    for x in batches:
        flag = f"--state={tmp_path}/linalg.safetensors"
        descend(model, run_module(tmp_path, [*model.parameters(), x], 3, flag)[1:])
    assert read_scales(tmp_path / "linalg.safetensors") == scales
