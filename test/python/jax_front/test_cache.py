"""The disk cache of compiled steps."""

import concurrent.futures
import os
import stat
import subprocess
import sys

import pytest

import fp8opt
import mlp
from fp8opt import _cache, _runtime
from mlp import make_batch, make_params


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FP8_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiler(tmp_path, monkeypatch, folder):
    """The real compiler, behind a script that counts its compiles and adds a warning on request."""
    script = tmp_path / "home/bin/fp8-opt"
    script.parent.mkdir(parents=True)
    script.write_text(
        '#!/bin/sh\n[ "$1" != - ] || echo >> "$0.runs"\n'
        '[ -z "$WARNING" ] || echo "<stdin>:1:1: warning: $WARNING" >&2\nexec "$REAL" "$@"\n'
    )
    script.chmod(0o700)
    (tmp_path / "home/lib").symlink_to(_runtime.library_path().parent)
    monkeypatch.setenv("REAL", str(_runtime.compiler_path()))
    monkeypatch.setenv("FP8_HOME", str(tmp_path / "home"))
    return script


def runs_compiler(compiler, rows=16, **options):
    log = compiler.with_suffix(".runs")
    log.unlink(missing_ok=True)
    step = fp8opt.jit(lambda params, x: mlp.forward(params, x), target="portable", **options)
    step.init(make_params(), make_batch(rows=rows))
    assert mlp.converted(step)
    return log.exists()


def test_everything_that_changes_the_module_is_in_the_key(compiler, tmp_path, monkeypatch):
    assert runs_compiler(compiler)
    assert not runs_compiler(compiler)
    assert runs_compiler(compiler, rows=8)
    assert runs_compiler(compiler, format="e4m3")

    config = tmp_path / "flags.txt"
    config.write_text("--fp8-format e4m3 --fp8-recipe mxfp8")
    assert runs_compiler(compiler, config=config)
    assert not runs_compiler(compiler, config=config)
    config.write_text("--fp8-format e4m3 --fp8-recipe blockwise")
    assert runs_compiler(compiler, config=config)

    monkeypatch.setenv("NVTE_FP8_CURRENT_SCALING_POWER_2_SCALES", "1")
    assert runs_compiler(compiler)
    compiler.write_text(compiler.read_text() + "# another release\n")
    assert runs_compiler(compiler)


def test_another_process_finds_the_entry(compiler):
    source = "import fp8opt, mlp; fp8opt.jit(mlp.train).init(mlp.make_params(), mlp.make_batch())"
    exec(source)
    mlp.run_python(source)
    assert compiler.with_suffix(".runs").read_text() == "\n"


def test_a_report_is_written_every_time(compiler, tmp_path):
    for _ in range(2):
        runs_compiler(compiler, report=tmp_path / "report.json")
        (tmp_path / "report.json").unlink()


def test_warnings_are_repeated_from_the_cache(compiler, monkeypatch):
    monkeypatch.setenv("WARNING", "mind the gap")
    for expected in (True, False):
        with pytest.warns(UserWarning, match="^fp8opt: mind the gap$"):
            assert runs_compiler(compiler) == expected


def test_a_damaged_entry_is_replaced(compiler, folder):
    runs_compiler(compiler)
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"448", b"449") + b" ")
    assert runs_compiler(compiler)
    assert not runs_compiler(compiler)


def test_it_is_private_or_not_used(compiler, folder, monkeypatch):
    runs_compiler(compiler)
    assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, *folder.iterdir())] == [0o700, 0o600]
    folder.chmod(0o777)
    with pytest.warns(UserWarning, match="other users can write there"):
        assert runs_compiler(compiler)
    folder.chmod(0o700)
    monkeypatch.setenv("FP8_CACHE_DIR", "")
    assert runs_compiler(compiler)


def test_only_the_users_own_plain_files_are_entries(folder, tmp_path, monkeypatch):
    _cache.put("key", b"code")
    (entry,) = folder.iterdir()
    entry.chmod(0o666)
    assert _cache.get("key") is None
    entry.chmod(0o600)
    assert _cache.get("key") == b"code"
    with monkeypatch.context() as patch:
        # As if the folder had been swapped for another user's, after it was checked.
        patch.setattr(_cache, "find_folder", lambda: folder)
        patch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
        assert _cache.get("key") is None

    outside = entry.rename(tmp_path / "outside")
    entry.symlink_to(outside)
    assert _cache.get("key") is None
    _cache.put("key", b"other")
    assert outside.read_bytes().endswith(b"code")
    assert _cache.get("key") == b"other"
    entry.unlink()
    os.mkfifo(entry)
    assert _cache.get("key") is None


def test_a_config_that_changes_during_the_run_leaves_no_wrong_entry(compiler, tmp_path):
    config = tmp_path / "flags.txt"
    config.write_text("recipe: mxfp8")
    change = f'[ "$1" != - ] || echo recipe: rowwise >{config}\nexec'
    compiler.write_text(compiler.read_text().replace("exec", change))
    assert runs_compiler(compiler, config=config)
    assert not runs_compiler(compiler, recipe="mxfp8")
    assert runs_compiler(compiler, config=config)


def test_processes_write_read_and_evict_at_once(folder):
    source = """if True:
        import os
        from fp8opt import _cache
        _cache._MOST_BYTES = 250_000
        os.fork(), os.fork()
        for turn in range(30):
            key = str(turn % 4)
            _cache.put(key, key.encode() * 100_000)
            os.write(1, b"%r " % (_cache.get(key) in (None, key.encode() * 100_000)))
    """
    command = [sys.executable, "-W", "error::UserWarning", "-c", source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 120, done.stderr
    assert len(list(folder.iterdir())) <= 2


def test_a_killed_writers_draft_is_removed(folder):
    folder.mkdir(mode=0o700)
    for name in ".fp8-old.tmp", ".fp8-new.tmp":
        (folder / name).touch()
    os.utime(folder / ".fp8-old.tmp", (0, 0))
    _cache.put("key", b"")
    assert sorted(path.stem for path in folder.iterdir()) == [".fp8-new", "key"]


def test_readers_never_see_part_of_an_entry(folder):
    values = [bytes([byte]) * 200_000 for byte in range(8)]
    _cache.put("key", values[0])

    def write_and_read(value):
        _cache.put("key", value)
        return [_cache.get("key") in values for _ in range(5)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(all(seen) for seen in pool.map(write_and_read, values))
    assert len(list(folder.iterdir())) == 1


def test_the_entry_used_longest_ago_goes_first(folder, monkeypatch):
    monkeypatch.setattr(_cache, "_MOST_BYTES", 2500)
    for age, key in enumerate("ab"):
        _cache.put(key, bytes(1000))
        os.utime(next(folder.glob(f"{key}*")), (age, age))
    (folder / "notes.txt").write_bytes(bytes(5000))
    _cache.get("a")
    _cache.put("c", bytes(1000))
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "notes"]


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("FP8_HOME", str(tmp_path))
    with pytest.raises(fp8opt.Error, match=r"bin/fp8-opt.*FP8_HOME"):
        fp8opt.jit(mlp.forward)(make_params(), make_batch())
