"""`stats` and the report's page under torch.compile."""

import pytest
import torch

import fp8opt.torch
from torch_models import Stack, compile_fp8, run_step


@pytest.mark.parametrize(
    "mode",
    [
        pytest.param("whole", marks=pytest.mark.exhaustive),
        "blocks",
        pytest.param("inductor", marks=[pytest.mark.inductor, pytest.mark.exhaustive]),
    ],
)
def test_each_parameter_gets_its_statistics(mode, tmp_path):
    model, options = Stack(), {"recipe": "delayed", "stats": True}
    name, weight = [(n, p) for n, p in model.blocks[1].named_parameters() if p.dim() == 2][-1]
    weight.data[3, 7] = 1e5
    if mode == "blocks":
        for block in model.blocks:
            block.compile(backend="fp8", options=options)
    else:
        model = compile_fp8(model, **options)
    for rows in 8, 8, 12:
        run_step(model, torch.randn(rows, 32))

    stats = fp8opt.torch.report(model)["stats"]
    site = f"blocks/1/{name.replace('.', '/')}"
    (entry,) = (each for each in stats if (each["site"], each["tensor"]) == (site, "weight"))
    assert entry["history"]["amax"] == [1e5] * 3
    assert entry["history"]["saturated"] == [0, 0, 0]
    assert entry["flushed"] > 0.5
    assert {each["tensor"] for each in stats} == {"input", "weight", "grad"}
    assert [each["lost"] for each in stats] == sorted(
        (each["lost"] for each in stats), reverse=True
    )

    fp8opt.torch.save_report(model, tmp_path / "report.html")
    assert site in (tmp_path / "report.html").read_text()
    assert site in fp8opt.torch.State(model).table()
