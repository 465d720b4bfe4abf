"""The report as a page, in a real browser, and as tables for a terminal."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fp8opt
import mlp
from fp8opt import _runtime
from pages import HOSTILE, Page

SGD = Path(__file__).parents[3] / "examples/integration/sgd.mlir"
# Clicks each heading of the sites that the address names, and leaves the rows in that order.
CLICKS = """<script>for (const column of location.hash.slice(1).split(",").filter(Boolean))
document.querySelectorAll("#sites th button")[column].click();</script>"""


@pytest.fixture(scope="module")
def step():
    params = mlp.make_params(["first", HOSTILE, "outliers", "wide\x1b[2J"])
    params["outliers"]["w"] = params["outliers"]["w"].at[3, 7].set(1e5)
    step = fp8opt.jit(mlp.train, stats=True, recipe="delayed", exclude="first/*", target="cpu")
    for _ in range(3):
        step(params, mlp.make_batch())
    return step


def test_the_page_lists_each_product_and_tensor_worst_first(step, tmp_path, capsys):
    step.save_report(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text())
    sites, tensors = page.get_rows("sites"), page.get_rows("tensors")
    assert len(sites) == len(step.report["gemms"]) and len(tensors) == 9
    assert (tensors[0]["site"], tensors[0]["tensor"]) == ("outliers/w", "weight")
    assert [row["site"] for row in sites[:2]] == ["outliers/w"] * 2
    first = sites[0]
    assert (first["role"], first["by"], first["recipe"]) == (
        "fprop",
        "weight",
        "delayed, e4m3 \xd7 e4m3",
    )
    assert first["batch \xd7 M \xd7 N \xd7 K"] == "1 \xd7 16 \xd7 32 \xd7 32"
    assert first["kernel"] == step.report["gemms"][int(first["#"]) - 1]["kernel"]
    assert "exclude" in sites[-1]["reason"] and not sites[-1]["kernel"]
    assert sum(tag == "figure" for tag, _ in page.tags) == 25
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)

    printed = capsys.readouterr().out
    assert printed.splitlines()[2].split()[:2] == ["outliers/w", "weight"]
    assert "\x1b" not in printed


@pytest.mark.exhaustive
def test_a_browser_sorts_the_table_and_runs_nothing_from_the_model(step, tmp_path):
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("needs Chromium, which `make accept` installs on Debian")
    path = tmp_path / "report.html"
    step.save_report(path, quiet=True)
    path.write_text(path.read_text().replace("</html>", CLICKS))

    def show(clicks):
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile"]
        command = [browser, *flags, "--dump-dom", f"{path.as_uri()}#{clicks}"]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "<title>FP8 report</title>" in text and "<img" not in text
        return Page(text).get_rows("sites")

    rows = show("0,0")
    assert [int(row["#"]) for row in rows] == list(range(len(rows), 0, -1))
    names = [row["site"] for row in show("1")]
    assert names == sorted(names) and names[0].startswith("<img src=x onerror=")


def test_the_json_form_and_a_wrong_name(step, tmp_path):
    step.save_report(tmp_path / "report.json", quiet=True)
    assert json.loads((tmp_path / "report.json").read_text()) == step.report
    with pytest.raises(fp8opt.Error, match=r"a \.html or \.json file, but got '.*report\.txt'"):
        step.save_report(tmp_path / "report.txt")
    with pytest.raises(fp8opt.Error, match="absent"):
        step.save_report(tmp_path / "absent/report.html")
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


def test_the_option_report_gets_the_statistics_at_exit(tmp_path):
    source = """
import sys, fp8opt, mlp
for steps in 1, 3:
    step = fp8opt.jit(mlp.train, stats=True, report=sys.argv[1], target="portable")
    mlp.run(step, mlp.make_params(["up"]), range(steps))
"""
    assert "The worst 3 of 3 tensors" in mlp.run_python(source, tmp_path / "report.html")
    rows = Page((tmp_path / "report.html").read_text()).get_rows("tensors")
    assert [row["steps"] for row in rows] == ["3"] * 3


def test_the_command_line(tmp_path):
    def run(tool, *flags):
        command = [_runtime.compiler_path().with_name(tool), *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    pipeline = "recipe=delayed target=cpu stats report=compiled.html dump-kernels=kernels"
    run("fp8-opt", SGD, f"--fp8-pipeline={pipeline}", "-o", "step.mlir")
    page = Page((tmp_path / "compiled.html").read_text())
    assert list(page.tables) == ["sites"]
    kernels = {row["kernel"] for row in page.get_rows("sites")}
    assert kernels <= {path.stem for path in (tmp_path / "kernels").iterdir()}

    x = np.random.default_rng(0).normal(size=(3, 64, 32)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    inputs = ["--input=random", "--input=steps:@x.npy", "--input=64x16=0", "--input=0.005"]
    files = ["--report=run.json", "--state=scales.safetensors", f"--compare={SGD}"]
    assert "The worst 3 of 3 tensors" in run("fp8-run", "step.mlir", "--steps=3", *inputs, *files)
    stats = json.loads((tmp_path / "run.json").read_text())["stats"]
    (entry,) = (entry for entry in stats if entry["tensor"] == "input")
    amaxes = np.abs(x).max((1, 2))
    assert entry["history"]["amax"] == list(amaxes)

    table = run("fp8-run", "--print-state=scales.safetensors")
    row = re.search(r"input +e4m3 +(.*)", table)[1].split()
    assert row == [f"{n:.4g}" for n in (448 / amaxes.max(), amaxes[-1], amaxes.max(), 3)]
    state = fp8opt.State()
    state.load(tmp_path / "scales.safetensors")
    assert state.table() == table.rstrip()
