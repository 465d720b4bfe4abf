"""The examples in docs/jax.md, docs/ms-amp.md and docs/runtime.md run."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import fp8opt
from fp8opt import _runtime

ROOT = Path(__file__).parents[2]


def read_examples(page, language):
    text = (ROOT / "docs" / page).read_text()
    examples = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert examples
    return "\n".join(examples)


@pytest.mark.filterwarnings("error:fp8opt")
def test_the_jax_examples(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(read_examples("jax.md", "python"), {"__name__": "example"})
    assert "down wgrad True" in capsys.readouterr().out


@pytest.mark.filterwarnings("error:fp8opt")
def test_the_ms_amp_examples():
    exec(read_examples("ms-amp.md", "python"), {"__name__": "example"})


def test_the_c_example(tmp_path):
    (tmp_path / "example.c").write_text(read_examples("runtime.md", "c"))
    compiler = shutil.which("cc") or shutil.which("clang-22")
    library = _runtime.library_path()
    flags = ["-std=c99", "-Werror", f"-I{ROOT}/runtime/include", f"-Wl,-rpath,{library.parent}"]
    subprocess.run([compiler, *flags, "example.c", library], cwd=tmp_path, check=True)
    assert subprocess.check_output(["./a.out"], cwd=tmp_path) == b"never updated: up/weight\n"

    state = fp8opt.State()
    state.load(tmp_path / "scales.safetensors")
    assert state.scales() == {"up/input": 112, "up/weight": 0}
