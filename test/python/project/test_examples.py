"""The demo runs, and the loss check can fail."""

import dataclasses
import sys

import numpy as np
import pytest

import graphs
from examples import accept, checks, demo, gpt, tasks, training


@pytest.fixture
def task():
    """The small GPT with no blocks, so that its one product is the output head."""
    task = tasks.small_gpt()
    config = dataclasses.replace(task.config, width=32, layers=0)
    changes = {"config": config, "init": lambda seed: gpt.init(config, seed)}
    return dataclasses.replace(task, steps=60, learning_rate=0.02, **changes)


def test_held_out_text_is_not_trained_on():
    train, held_out = (set(text.split("\n")) for text in tasks.read_text())
    assert len(held_out) > 50
    assert not train & held_out


def test_held_out_tokens_are_predicted_once(task):
    predicted = task.held_out_batches()[..., 1:].ravel()
    np.testing.assert_array_equal(predicted, task.held_out_tokens[1 : len(predicted) + 1])


def test_loss_check_tells_good_from_bad(task, tmp_path):
    check = checks.Checks(tmp_path)
    good = check.loss(task, {"recipe": "delayed", "include": "wte"}, seeds=[0])
    # So much headroom rounds every tensor to zero.
    bad = check.loss(task, {"recipe": "delayed", "include": "wte", "margin": 40}, seeds=[0])
    assert (good.passed, bad.passed) == (True, False)
    assert good.gap != 0
    table = accept.format_table([("good", {"a_b": 1}, good), ("bad", None, bad)]).splitlines()
    assert "`a-b=1`" in table[2] and "passes" in table[2] and "misses" in table[3]


def test_a_known_cause_explains_only_a_small_miss():
    def explain(fmt, loss):
        row = "small GPT, loss", {"format": fmt}, checks.Comparison(1, loss, -1, 0.01)
        return accept.explain_miss(row)

    assert explain("e5m2", 1.014)
    assert not explain("e5m2", 1.1) and not explain("e5m2", np.nan) and not explain("e4m3", 1.014)


@pytest.mark.filterwarnings("ignore")
def test_loss_check_refuses_a_graph_without_fp8(task, tmp_path):
    with pytest.raises(RuntimeError, match="no product was converted"):
        checks.Checks(tmp_path).loss(task, {}, seeds=[0])


def test_a_mixture_must_have_its_experts_in_fp8_and_its_routers_wide():
    params = tasks.mixture().init(0)
    trainer = training.Trainer(tasks.mixture(), 0)
    arguments = params, trainer.opt_state, np.zeros((2, 33), np.int32)
    report = graphs.report_of(graphs.export(trainer.train_step, *arguments), target="dialect")
    assert checks.require_fp8_experts(report, params) > 0.98
    for name, converted, message in ("down", False, "only .* in FP8"), ("router", True, "routers"):
        gemms = [g | {"converted": converted} if name in g["site"] else g for g in report["gemms"]]
        with pytest.raises(RuntimeError, match=message):
            checks.require_fp8_experts({"gemms": gemms}, params)


def test_results_are_reused_only_on_request_and_for_the_same_task(task, tmp_path, monkeypatch):
    def measure(task, loss, resume):
        monkeypatch.setattr(checks, "_train", lambda *arguments: loss)
        return checks.Checks(tmp_path, resume).loss(task, {}).measured

    assert measure(task, 1.0, resume=False) == 1.0
    assert measure(task, 2.0, resume=True) == 1.0
    assert measure(task, 3.0, resume=False) == 3.0
    assert measure(dataclasses.replace(task, steps=61), 4.0, resume=True) == 4.0


def test_demo(task, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tasks, "small_gpt", lambda: task)
    monkeypatch.setattr(
        sys, "argv", ["demo", "--steps=20", "--keep-layers=none", f"--output={tmp_path}"]
    )
    demo.main()
    output = capsys.readouterr().out
    assert "3 of 3 products" in output
    (row,) = (line for line in output.splitlines() if line.startswith("held-out loss"))
    assert float(row.split()[-1]) == pytest.approx(1, abs=0.05)
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert any("e4m3x2" in path.read_text() for path in (tmp_path / "sm_90").glob("*.ptx"))
