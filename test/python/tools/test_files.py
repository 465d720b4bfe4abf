"""No write loses a good file, and no damaged file is taken for a good one."""

import os
import resource
import stat
import subprocess
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fp8opt
from fp8opt import _files, _runtime

FORMATS = Path(__file__).parents[2] / "data/formats"
MODULE = """func.func @main(%x: tensor<32x32xf32> {fp8.name = "x"},
    %w: tensor<32x32xf32> {fp8.name = "params.w"}) -> tensor<32x32xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<32x32xf32>, tensor<32x32xf32>)
      outs(%w : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %y : tensor<32x32xf32>
}"""
RUN = "fp8-run - --input=x=0.5 --input=params.w=random"
WRITERS = {
    "out.mlir": "fp8-opt - --fp8-pipeline -o out.mlir",
    "out.html": "fp8-opt - --fp8-pipeline=report=out.html",
    "out.npy": f"{RUN} --output=@out.npy",
    "out.safetensors": f"{RUN} --output=@out.safetensors",
}
ARGS = {"w": jnp.ones((32, 32))}, jnp.ones((8, 32))


def run(command, folder, text=MODULE, limit=None):
    """With a limit, every write past that many bytes fails, as on a full disk."""
    tool, *flags = command.split()
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit or usual[0], usual[1]))
    try:
        command = [_runtime.compiler_path().with_name(tool), *flags]
        return subprocess.run(command, cwd=folder, input=text, text=True, capture_output=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def make_step():
    return fp8opt.jit(
        jax.grad(lambda p, x: (x @ p["w"]).sum()), recipe="delayed", target="portable"
    )


@pytest.fixture(scope="module")
def trained():
    step = make_step()
    step(*ARGS)
    return step


@pytest.mark.parametrize("name", WRITERS)
def test_a_tool_on_a_full_disk_leaves_the_earlier_file(name, tmp_path):
    (tmp_path / name).write_text("earlier")
    done = run(WRITERS[name], tmp_path, limit=1000)
    assert done.returncode == 1
    assert f"cannot write '{name}': File too large" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "earlier"}


@pytest.mark.parametrize(
    ("command", "limit", "reason"),
    [
        ("fp8-opt - --fp8-pipeline=report=a.json -o /dev/full", None, "No space left"),
        ("fp8-opt - --fp8-pipeline=report=a.json -o b.npy", 4000, "'b.npy': File too large"),
        ("fp8-opt - --fp8-pipeline=report=absent/a.json -o b.npy", None, "No such file"),
        (f"{RUN} --output=@a.safetensors --output=@b.npy", 4200, "'b.npy': File too large"),
    ],
)
def test_a_run_that_cannot_write_one_output_replaces_none(command, limit, reason, tmp_path):
    earlier = {"a.json": "report", "b.npy": "result"}
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)
    done = run(command, tmp_path, limit=limit)
    assert done.returncode == 1
    assert reason in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == earlier


@pytest.mark.parametrize("name", WRITERS)
def test_a_tool_keeps_a_files_mode_and_its_link(name, tmp_path):
    (tmp_path / "real").touch()
    (tmp_path / "real").chmod(0o640)
    (tmp_path / name).symlink_to("real")
    assert run(WRITERS[name], tmp_path).returncode == 0
    assert (tmp_path / name).is_symlink()
    assert (tmp_path / "real").stat().st_size > 0
    assert get_mode(tmp_path / "real") == 0o640


def test_a_tool_writes_into_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "out.mlir")
    reader = os.open(tmp_path / "out.mlir", os.O_RDONLY | os.O_NONBLOCK)
    assert run("fp8-opt - -o out.mlir", tmp_path).returncode == 0
    with open(reader) as pipe:
        assert "linalg.matmul" in pipe.read()


def test_python_keeps_a_files_mode(trained, tmp_path):
    path = tmp_path / "file.json"
    for save in (trained.save, trained.state.save, trained.save_report):
        for mode in (0o600, 0o664):
            path.write_text("earlier")
            path.chmod(mode)
            save(path)
            assert path.read_bytes() != b"earlier"
            assert get_mode(path) == mode


def test_a_link_to_no_file_yet_is_followed_and_a_cycle_is_refused(tmp_path):
    (tmp_path / "latest").symlink_to("first")
    _files.replace_file(tmp_path / "latest", b"new")
    assert (tmp_path / "first").read_bytes() == b"new"
    (tmp_path / "cycle").symlink_to("cycle")
    with pytest.raises(fp8opt.Error, match="Too many levels"):
        _files.replace_file(tmp_path / "cycle", b"new")


def test_nothing_empty_replaces_a_file(tmp_path):
    (tmp_path / "file").write_text("earlier")
    with pytest.raises(fp8opt.Error, match="nothing to put in place"):
        _files.replace_file(tmp_path / "file", b"")
    assert (tmp_path / "file").read_text() == "earlier"


def test_a_state_that_no_step_has_updated_replaces_only_its_like(trained, tmp_path):
    path, compiled = tmp_path / "scales.safetensors", make_step()
    compiled.init(*ARGS)
    blank = [fp8opt.State(), compiled.state, jax.tree.map(jnp.zeros_like, trained.state)]
    for state in (*blank, trained.state):
        state.save(path)
    good = path.read_bytes()
    for state in blank:
        with pytest.raises(fp8opt.Error, match="the file holds scales, and this state has none"):
            state.save(path)
    assert path.read_bytes() == good


@pytest.mark.parametrize("value", [-448.0, np.nan, np.inf])
def test_an_impossible_scale_is_neither_saved_nor_loaded(trained, value, tmp_path):
    path, message = tmp_path / "scales.safetensors", "site 'w' has the impossible scale"
    trained.state.save(path)
    good = path.read_bytes()
    (scales, *rest), tree = jax.tree.flatten(trained.state)
    with pytest.raises(fp8opt.Error, match=message):
        tree.unflatten([scales.at[0].set(value), *rest]).save(path)
    assert path.read_bytes() == good

    # As another writer would save it: with a checksum that fits.
    start = 8 + int.from_bytes(good[:8], "little")
    data = np.float32(value).tobytes() + good[start + 4 :]
    layout = zlib.crc32(trained.state._layout.text.encode())
    old, new = (b'"%d"' % zlib.crc32(each, layout) for each in (good[start:], data))
    header = good[8:start].replace(old, new)
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)
    with pytest.raises(fp8opt.Error, match=message):
        fp8opt.State().load(path)
    assert message in run(f"fp8-run --print-state={path.name}", tmp_path).stderr


def test_a_flipped_bit_in_a_saved_module_is_refused(trained, tmp_path):
    path = tmp_path / "step.mlir"
    trained.save(path)
    good = path.read_bytes()
    fp8opt.load(path).save(path)
    assert path.read_bytes() == good
    rng = np.random.default_rng(0)
    for at in rng.integers(0, good.rindex(b"\n//"), 50):
        bad = bytearray(good)
        bad[at] ^= 1 << rng.integers(8)
        path.unlink()
        path.write_bytes(bad)
        with pytest.raises(fp8opt.Error, match="checksum does not match"):
            fp8opt.load(path)


def test_the_tools_refuse_a_changed_module_unless_its_checksum_is_removed(tmp_path):
    good = run("fp8-opt - --fp8-pipeline", tmp_path).stdout
    assert run(RUN, tmp_path, good.replace("\n", "\r\n")).returncode == 0
    edited = good.replace("4.480000e+02", "4.400000e+02")
    for command in (RUN, "fp8-opt -", "fp8-run - --emit-shared=step.so"):
        assert "checksum does not match" in run(command, tmp_path, edited).stderr
    assert run(RUN, tmp_path, edited.rstrip().rpartition("\n")[0]).returncode == 0
    assert "crc32" not in run("fp8-opt - --fp8-pipeline=target=dialect", tmp_path).stdout


def test_the_checksum_is_the_one_that_the_format_describes(tmp_path):
    sample = FORMATS / "module_checksum_v1.mlir"
    fp8opt.load(FORMATS / "module_v1.mlir").save(tmp_path / "step.mlir")
    assert (tmp_path / "step.mlir").read_bytes() == sample.read_bytes()
    assert fp8opt.load(sample).report["version"] == 1
