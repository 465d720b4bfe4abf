"""An option means the same in a recipe file as in a call."""

import json
import os
import shutil

import jax.numpy as jnp
import pytest

import fp8opt
from fp8opt import _compiler, _options


def run(name="w", rows=8, **options):
    step = fp8opt.jit(lambda params, x: x @ params[name], **options)
    step({name: jnp.ones((32, 32))}, jnp.ones((rows, 32)))
    return step


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FP8_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "recipe.yaml"


def test_the_compiler_merges_and_spells(config):
    config.write_text("recipe: Tensorwise\ntarget: cpu\ndpa: yes\nexclude: [a, b]\n")
    resolved = _compiler.resolve_options({"config": str(config), "target": "PORTABLE"})
    assert resolved == {"recipe": "current", "target": "portable", "dpa": "on", "exclude": "a,b"}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("include", [], {}),
        ("weights", (), {}),
        ("layers", [], {}),
        ("keep-layers", [], {"keep-layers": "none"}),
        ("margin", 2.0, {"margin": "2"}),
        ("amax-history-len", "1_024", {"amax-history-len": "1024"}),
        ("margin", 2.5, "takes an integer"),
        ("include", "", "needs a value"),
        ("report", [], "takes a single value"),
    ],
)
def test_a_value_reads_alike_in_a_call_and_in_a_file(name, value, expected, config):
    options = {"recipe": "delayed", name: value}
    config.write_text(json.dumps(options))
    for given in options, {"config": config}:
        if isinstance(expected, str):
            with pytest.raises(fp8opt.Error, match=expected):
                _compiler.resolve_options(_options.normalize(given))
        else:
            resolved = _compiler.resolve_options(_options.normalize(given))
            assert resolved == {"recipe": "delayed", **expected}


@pytest.mark.parametrize(
    "path", ['a "b" c=d.json', "{a}'.json", "a\nb\u00a0é.json", "a\u00a0b.json", "\udcff.json"]
)
def test_any_path_comes_back(path):
    assert _compiler.resolve_options({"report": path}) == {"report": path}
    assert _options.from_text(_options.to_text({"report": path})) == {"report": path}


def test_a_files_outputs_are_written_at_each_compile(config, tmp_path):
    config.write_text("recipe: current\nreport: report.json\ndump-kernels: kernels\n")
    run("first", config=config), run("second", config=config)
    shutil.rmtree(tmp_path / "kernels")
    run("first", config=config)
    assert json.loads((tmp_path / "report.json").read_text())["gemms"][0]["site"] == "first"
    assert any((tmp_path / "kernels").iterdir())


def test_a_files_report_gets_the_statistics(config, tmp_path, monkeypatch):
    saved = []
    monkeypatch.setattr(fp8opt._report, "save_at_exit", lambda _, path: saved.append(path))
    config.write_text("recipe: current\nreport: report.html\nstats: on\n")
    run(config=config)
    assert saved == [str(tmp_path / "report.html")]


def test_a_files_target_is_checked(config):
    config.write_text("recipe: current\ntarget: dialect\n")
    with pytest.raises(fp8opt.Error, match="JAX cannot run"):
        run(config=config)


def test_a_step_reads_its_file_once():
    reading, writing = os.pipe()
    os.write(writing, b"recipe: rowwise\ntarget: portable\n")
    os.close(writing)
    step = run(config=f"/proc/{os.getpid()}/fd/{reading}")
    step({"w": jnp.ones((32, 32))}, jnp.ones((16, 32)))
    os.close(reading)
    assert step.report["recipe"]["recipe"] == "rowwise"
