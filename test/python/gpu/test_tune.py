"""`python -m fp8opt.tune` and the option `tuning`, on the simulated GPU with made-up timings."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import recording_driver
import simulated_gpu
from benchmarks.bodies import Body, Copy
from fp8opt import _compiler, _device, _runtime, _trial, tune
from simulated_gpu import SimulatedGpu
from triton_builds import compile_functions, compile_images, read_dump

SAMPLE = Path(__file__).parents[2] / "data/formats/tuning_v1.json"
V2 = SAMPLE.with_name("tuning_v2.json")


def cast(rows=16):
    b = Body()
    x = b.argument((rows, 32), "bf16")
    return b.function([*x.quantize(Copy()), x.amax()])


def product():
    b = Body()
    y = b.dot((16, 16, 128), Copy(), Copy(), "bf16") + b.argument((16, 16), "bf16")
    return b.function([y, *y.quantize(Copy())])


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a dump")
    compile_images(cast(), f"target=sm_90 dump-kernels='{folder}'")
    return folder


@pytest.fixture
def gpu():
    with SimulatedGpu() as simulated:
        yield simulated


def plan_of(image):
    return image["launch"]["source"].partition("# sm_90, ")[2].partition("\n")[0]


def make_fast(monkeypatch, gpu, words, seconds=0.5):
    """Plans whose names hold `words` take `seconds`, and the others 1."""

    def time(device, enqueue, calls):
        enqueue()
        image = simulated_gpu._images[gpu.launches[-1].function.binary]
        return seconds if words in plan_of(image) else 1.0

    monkeypatch.setattr(_device.Device, "time", time)


def run_tune(folder, output):
    tune._main([str(folder), "-o", str(output)])
    return json.loads(output.read_text())


def compile_with(tuning, target="sm_90"):
    command = [
        _runtime.compiler_path(),
        "-",
        f"--fp8-compile-kernels=target={target} tuning={tuning}",
    ]
    return subprocess.run(command, input=cast(), capture_output=True, text=True)


@pytest.mark.exhaustive
def test_the_fastest_plan_is_saved_and_then_used(dump, gpu, monkeypatch, tmp_path):
    make_fast(monkeypatch, gpu, "warps=16")
    path, [default] = tmp_path / "tuning.json", read_dump(dump)
    [choice] = run_tune(dump, path)["kernels"].values()
    assert "warps=16" in choice["plan"] and "warps=16" not in default.record["plan"]
    assert list(choice["microseconds"]) == default.record["plans"]
    both = cast() + cast(32).replace("@kernel", "@other")
    images = compile_images(both, f"target=sm_90 tuning={path}")
    assert [plan_of(json.loads(text)) for text in images] == [
        choice["plan"],
        default.record["plan"],
    ]

    # A second run finds nothing left to do.
    before, count = path.read_text(), len(gpu.launches)
    run_tune(dump, path)
    assert (path.read_text(), len(gpu.launches)) == (before, count)


@pytest.mark.exhaustive
def test_a_win_within_the_noise_keeps_the_default(dump, gpu, monkeypatch, tmp_path):
    make_fast(monkeypatch, gpu, "warps=16", 0.99)
    [choice] = run_tune(dump, tmp_path / "tuning.json")["kernels"].values()
    assert choice["plan"] == read_dump(dump)[0].record["plan"]


def test_a_plan_with_wrong_results_cannot_win(dump, gpu, monkeypatch, capsys):
    make_fast(monkeypatch, gpu, "")
    [kernel] = read_dump(dump)
    # The simulation finds a source by its cubin, so each rival is run as soon as it is loaded.
    for old, new in [("* scale", "* scale * 2.0"), ("< R", "< R - 1")]:
        wrong = kernel.image.replace(old, new)
        assert wrong != kernel.image
        run = _trial.Buffers.run

        def run_own_source(buffers, loaded, run=run):
            simulated_gpu._remember(json.dumps(loaded.image))
            return run(buffers, loaded)

        with monkeypatch.context() as patch:
            patch.setattr(_trial.Buffers, "run", run_own_source)
            images = {"default": kernel.image, "wrong": wrong, "same": kernel.image}
            choice = tune._choose(_device.Device(), [16, 32], images)
        assert list(choice["microseconds"]) == ["default", "same"]
        assert "'wrong' is left out: its output 0" in capsys.readouterr().err


@pytest.mark.exhaustive
def test_every_plan_of_a_product_passes_and_is_timed_in_a_graph(gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(_trial, "_CALLS", 1)
    [kernel] = compile_functions([product()], "sm_90", tmp_path)
    [choice] = run_tune(tmp_path, tmp_path / "tuning.json")["kernels"].values()
    assert len(choice["microseconds"]) > len(kernel.record["plans"]) // 2
    assert {"persistent" in plan for plan in choice["microseconds"]} == {True, False}
    assert "cuGraphLaunch" in gpu.calls


@pytest.mark.parametrize("sample", [SAMPLE, V2], ids=["version 1", "version 2"])
def test_a_stored_sample_is_used(sample):
    done = compile_with(sample)
    [choice] = json.loads(SAMPLE.read_text())["kernels"].values()
    assert done.stderr == "" and f"# sm_90, {choice['plan']}" in done.stdout


def test_a_plan_that_is_unknown_gives_a_warning_and_the_default(tmp_path):
    (tmp_path / "old.json").write_text(SAMPLE.read_text().replace('"plan": "', '"plan": "old '))
    done = compile_with(tmp_path / "old.json")
    assert done.returncode == 0 and "is not one of its plans, so it is not used" in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ('["]",' * 100_000, "nested too deeply"),
        ("[]", "it has no 'version'"),
        ('{"version": 3}', "it has version 3, but this release reads up to 2"),
        (V2.read_text().replace('"kernel"', '"ours"'), "go to 'ours', which is neither"),
        (V2.read_text().replace('"kernel"', "1"), "'products' are not objects of strings"),
        ('{"version": 1, "target": "sm_90"}', "needs a 'target' and an object of 'kernels'"),
        (
            '{"version": 1, "target": "sm_89", "kernels": {}}',
            "is for sm_89, but the target is sm_90",
        ),
        ('{"version": 1, "target": "sm_90", "kernels": {"a": 3}}', "kernel 'a' has no 'plan'"),
        (None, "No such file"),
    ],
    ids=range(11),
)
def test_a_bad_tuning_file_is_refused(tmp_path, text, message):
    if text is not None:
        (tmp_path / "bad.json").write_text(text)
    done = compile_with(tmp_path / "bad.json")
    assert done.returncode == 1 and message in done.stderr and "bad.json" in done.stderr


def test_the_files_contents_are_part_of_the_cache_key(tmp_path):
    path, keys = tmp_path / "tuning.json", set()
    for text in "one", "other", "one":
        path.write_text(text)
        keys.add(_compiler._cache_key(b"module", {"tuning": str(path)}))
    assert len(keys - {None}) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("my notes", "is not JSON"),
        ('{"recipe": "delayed"}', "another kind of file"),
        (SAMPLE.read_text().replace("recording driver", "another card"), "give -o another file"),
    ],
    ids=range(3),
)
def test_another_file_is_not_overwritten(dump, gpu, tmp_path, text, message):
    (tmp_path / "taken.json").write_text(text)
    with pytest.raises(SystemExit, match=message):
        run_tune(dump, tmp_path / "taken.json")
    assert (tmp_path / "taken.json").read_text() == text


def test_a_folder_without_kernels_for_this_gpu_is_refused(dump, tmp_path):
    with SimulatedGpu("sm_89"):
        for folder, message in (tmp_path, "dump-kernels="), (dump, "compile with target=sm_89"):
            with pytest.raises(SystemExit, match=message):
                run_tune(folder, tmp_path / "tuning.json")
    assert not any(tmp_path.iterdir())


def test_without_a_gpu_the_command_says_so(dump, tmp_path):
    command = [sys.executable, "-m", "fp8opt.tune", dump, "-o", tmp_path / "tuning.json"]
    no_device = os.environ | {"LD_LIBRARY_PATH": str(recording_driver.LIBRARY.parent)}
    done = subprocess.run(command, env=no_device, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("error: there is no GPU")
