"""Rehearses `make gpu-check` on the simulated GPU, from a kit unpacked outside the checkout."""

import contextlib
import json
import lzma
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import recording_driver
from fp8opt import _runtime
from gpu_check import cases, compiling, generate, steps

pytestmark = pytest.mark.exhaustive
SIMULATE = "--simulate=sm_90"
SMALL = [
    cases.case({"recipe": "delayed", "amax_history_len": 4}, (32, 32, 48), quick=True),
    cases.case({"recipe": "delayed", "amax_history_len": 4}, (32, 32, 48), timed=True),
]


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("far away")
    build = Path(__file__).parents[3] / "build"
    subprocess.run(["cmake", "--build", build, "--target", "fp8-opt-kit"], check=True)
    generate.generate(folder / "kit.tar.gz", SMALL)
    with tarfile.open(folder / "kit.tar.gz") as tar:
        tar.extractall(folder, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    kit = folder / "gpu-kit"
    # This also compiles the cases, which other tests edit.
    (folder / "output").write_text(json.dumps(run(kit, SIMULATE, "--profile=full")))
    return kit


def run(kit, *flags, **variables):
    # Only the simulator comes from the checkout. An unoptimized libfp8rt builds sooner.
    variables |= {
        "PYTHONPATH": str(Path(__file__).parents[1] / "support"),
        "CMAKE_BUILD_TYPE": "None",
    }
    command = [sys.executable, kit, *flags]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@contextlib.contextmanager
def sabotaged(kit, **lines):
    """Adds an op's line to each kernel that holds the op.

    In the line, {} is the first bf16 output, or else the last output.
    """
    [path] = (kit / "cases").glob("*checked*")
    original = path.read_bytes()
    case = json.loads(lzma.decompress(original))
    case["module"] = case["module"].partition("// fp8.crc32")[0]
    for kernel in case["kernels"]:
        image = json.loads(kernel["image"])
        source = image["launch"]["source"]
        wide = re.findall(r'(out\d+): "\*bf16"', source)
        output = wide[0] if wide else re.findall(r"out\d+(?=: )", source)[-1]
        for op in lines.keys() & {op["op"] for op in kernel["body"]["ops"]}:
            # In the module, the image is a string of MLIR inside which JSON has a string.
            line = lines[op].format(output)
            case["module"] = case["module"].replace(
                escaped(source), escaped(f"{source}    {line}\n")
            )
            image["launch"]["source"] += f"    {line}\n"
        kernel["image"] = json.dumps(image)
    path.write_bytes(lzma.compress(json.dumps(case).encode()))
    try:
        yield
    finally:
        path.write_bytes(original)


def escaped(source):
    return json.dumps(source)[1:-1].replace("\\", "\\\\").replace('"', "\\22")


def counts(output):
    lines = re.findall(r"^([a-z ]+): (\d+) passed, (\d+) failed", output, re.MULTILINE)
    return {group: (int(passed), int(failed)) for group, passed, failed in lines}


def test_a_kit_passes_and_says_that_it_was_simulated(kit):
    status, output = json.loads((kit.parent / "output").read_text())
    assert status == 0, output
    assert list(counts(output)) == ["kernels", "graphs", "steps", "kernel times"]
    assert all(passed and not failed for passed, failed in counts(output).values())
    assert output.splitlines()[-1].startswith("SIMULATED: recording driver, sm_90")
    assert "Left out: step times (it needs a real GPU)" in output
    for row in r"quantize.*GB/s \| copy \d", r"dot.*TFLOP/s \| cuBLASLt":
        assert re.search(row, output), output


def test_a_wrong_result_fails_every_group_that_meets_it(kit):
    groups = "--only=kernels", "--only=graphs", "--only=steps"
    with sabotaged(kit, dot="tl.store({0} + 1, tl.load({0}, K > 0), (M > 0) & (N > 1))"):
        status, output = run(kit, SIMULATE, *groups)
    assert status == 1
    assert all(failed for _, failed in counts(output).values()) and len(counts(output)) == 3
    assert re.search(r"FAILED kernels, dot.* 1 of \d+ values are wrong; .* at \[0, 1\]", output)
    assert re.search(r"FAILED steps, .* step 1, layer 1, fprop", output), output
    assert "FAILED kernels, amax" not in output and counts(output)["kernels"][0] > 0


def test_checks_go_on_after_a_crash_and_a_wrong_scale_fails(kit):
    crash = "M.handle.data.item() and __import__('os')._exit(3)"
    with sabotaged(kit, update_scale="tl.store({}, 0, S > 0)", dot=crash):
        status, output = run(kit, SIMULATE, "--only=kernels")
    failures = re.findall(r"^FAILED kernels, (\w+).*", output, re.MULTILINE)
    assert status == 1 and set(failures) == {"dot", "update_scale"}, output
    assert failures[-1] == "update_scale" and "the process ended with status 3" in output
    assert "output 2 (update_scale): 1 of 6 values are wrong" in output


def test_checks_that_there_is_no_time_for_fail(kit):
    status, output = run(kit, SIMULATE, "--minutes=0")
    assert status == 1 and "out of time" in output


def test_without_a_gpu_it_says_so_and_fails(kit):
    status, output = run(kit, LD_LIBRARY_PATH=str(recording_driver.LIBRARY.parent))
    assert status == 1 and "error: there is no GPU" in output


def test_its_own_compiler_and_linker_make_the_references(kit):
    source = Path(__file__).parents[3] / "examples/integration/sgd.mlir"
    outputs = [
        subprocess.run(
            [compiler, source, "--fp8-pipeline=target=cpu"], capture_output=True, check=True
        ).stdout
        for compiler in (kit / "build/bin/fp8-opt", _runtime.compiler_path())
    ]
    assert outputs[0].count(b"fp8ModuleLaunch") == outputs[1].count(b"fp8ModuleLaunch") > 1


def test_a_kit_over_the_limit_is_refused_and_the_old_one_kept(tmp_path, monkeypatch):
    archive = tmp_path / "kit.tar.gz"
    archive.write_text("old")
    monkeypatch.setattr(generate, "LIMIT", 1000)
    with pytest.raises(SystemExit, match="over the limit"):
        generate.generate(archive, [], _runtime.compiler_path())
    assert list(tmp_path.iterdir()) == [archive] and archive.read_text() == "old"


@pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case["name"])
def test_every_case_is_converted(case):
    """Compiling them all takes minutes, so this stops before the kernels."""
    options = {name: v for name, v in case["options"].items() if name not in ("fuse", "gemm")}
    assert "fp8.dot" in compiling.run_pipeline(case, options | {"target": "dialect"})


def test_launches_outside_a_command_buffer_are_found():
    inside = "001: kCommandBuffer\n  002: kCustomCall\n"
    assert steps.uncaptured_calls(inside) == []
    assert steps.uncaptured_calls(f"{inside}003: kCustomCall\n") == ["003: kCustomCall"]
    assert steps.uncaptured_calls("")
