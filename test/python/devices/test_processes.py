"""Two processes under jax.distributed, on loopback, train the demo model."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import fp8opt
from examples import distributed, tasks
from examples.training import Trainer


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[3])

    def run(steps, *flags):
        distributed.main([f"--steps={steps}", f"--output={tmp_path}", *flags])
        first, second = (json.loads((tmp_path / f"rank_{i}.json").read_text()) for i in (0, 1))
        assert first == second
        saved = fp8opt.State()
        saved.load(tmp_path / "scales.safetensors")
        assert saved.scales() == first["scales"] and all(first["scales"].values())
        return first

    return run


def train_alone(steps, **options):
    task = dataclasses.replace(tasks.small_gpt(), steps=steps)
    trainer = Trainer(task, seed=0, fp8={"recipe": "delayed", **options})
    losses = [trainer.step(tokens) for tokens in task.train_batches(seed=0)]
    return losses, trainer.compiled_step.state.scales()


@pytest.mark.exhaustive
def test_two_processes_train_as_one_does(train, capsys):
    result = train(20, "--fully-sharded", "param-gather=on", "target=portable")
    assert "hold the same 27 scales" in capsys.readouterr().out
    losses, scales = train_alone(20, target="portable")
    assert losses[-1] < 0.7 * losses[0]
    np.testing.assert_allclose(result["losses"], losses, rtol=5e-3)
    assert result["scales"] == pytest.approx(scales, rel=0.25)
    collectives = result["report"]["communication"]["collectives"]
    assert [c["converted"] for c in collectives if c["tensor"] == "weight"] == [True] * 8


@pytest.mark.exhaustive
def test_two_processes_with_kernels_train_as_one_does(train):
    np.testing.assert_allclose(train(200)["losses"], train_alone(200)[0], rtol=1e-2)


@pytest.mark.exhaustive
def test_two_processes_at_o3_train_as_one_does(train):
    result = train(20, "msamp-level=O3", "zero-stage=2")
    losses, _ = train_alone(20, recipe=None, msamp_level="O3", zero_stage=2)
    np.testing.assert_allclose(result["losses"], losses, rtol=5e-3)
    collectives = result["report"]["communication"]["collectives"]
    assert [c["converted"] for c in collectives if c["tensor"] == "gradient"] == [True] * 8
    stored = result["report"]["optimizer"]
    assert stored["bytes_after"] / stored["bytes_before"] <= 3.7 / 12


@pytest.mark.exhaustive
def test_processes_save_the_scales_of_every_rank(train):
    scales = train(3, "reduce-amax=off", "target=portable")["scales"]
    assert len(scales) == 54
    assert scales["wte@0/weight"] == scales["wte@1/weight"]
    assert scales["wte@0/input"] != scales["wte@1/input"]
