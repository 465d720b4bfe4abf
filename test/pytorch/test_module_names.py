"""Names of modules are data: they change neither the graph nor its results."""

import torch
from torch import nn

import fp8opt.torch
from torch_models import assert_agree, compile_fp8, get_scales, make_twin, run_step

NAMES = [
    "%arg7: tensor<1xf32> #loc99999",
    '") : ( \\22\n/a\0\xe9',
    "a['b'][0]",
    "long" * 1000,
]


def test_any_name_trains_and_keeps_its_state(tmp_path):
    layers = [nn.Linear(16, 16, bias=False) for _ in NAMES]
    model = nn.ModuleDict(dict(zip(NAMES, layers, strict=True)))
    twin = make_twin(model, recipe="delayed")

    def forward(x):
        for layer in layers:
            x = layer(x)
        return x

    # Dynamo spells the way to a parameter as Python, so it gets the layers by position.
    compiled = compile_fp8(forward, recipe="delayed")
    model.forward = compiled
    twin.forward = nn.Sequential(*twin.values()).forward
    for _ in range(2):
        x = torch.randn(8, 16)
        assert_agree(run_step(model, x), run_step(twin, x))
    assert get_scales(model).keys() == get_scales(twin).keys()
    state = fp8opt.torch.State(model)
    state.save(tmp_path / "state")
    state.load(tmp_path / "state")
    assert get_scales(model).keys() == get_scales(twin).keys()
