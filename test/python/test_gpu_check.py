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
from gpu_check import cases, generate, steps, targets

SMALL = [
    cases.case({"recipe": "delayed", "amax_history_len": 4}, (32, 32, 48)),
    cases.case({"recipe": "delayed", "amax_history_len": 4}, (32, 32, 48), timed=True),
]


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("far away")
    generate.generate(folder / "kit.tar.gz", "sm_90", SMALL)
    with tarfile.open(folder / "kit.tar.gz") as tar:
        tar.extractall(folder, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    return folder / "gpu-kit"


def run(kit, *flags, **variables):
    # Only the simulator comes from the checkout. An unoptimized libfp8rt builds sooner.
    variables |= {"PYTHONPATH": str(Path(__file__).parent), "CMAKE_BUILD_TYPE": "None"}
    command = [sys.executable, kit, *flags]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@contextlib.contextmanager
def sabotaged(kit, **lines):
    """Adds an op's line to each kernel that holds the op.

    In the line, {} is the first bf16 output, or else the last output.
    """
    [path] = (kit / "cases").glob("checked*")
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
    status, output = run(kit, "--simulate")
    assert status == 0, output
    assert list(counts(output)) == ["kernels", "graphs", "steps", "kernel times", "step times"]
    assert all(passed and not failed for passed, failed in counts(output).values())
    assert output.splitlines()[-1].startswith("SIMULATED: recording driver, sm_90")
    assert output.count("| not measured |") == 4
    for row in r"quantize.*GB/s \| copy \d", r"dot.*TFLOP/s \| cuBLASLt", r"BF16 .*portable \d":
        assert re.search(row, output), output


def test_a_wrong_result_fails_every_group_that_meets_it(kit):
    groups = "--only=kernels", "--only=graphs", "--only=steps"
    with sabotaged(kit, dot="tl.store({0} + 1, tl.load({0}, K > 0), (M > 0) & (N > 1))"):
        status, output = run(kit, "--simulate", *groups)
    assert status == 1
    assert all(failed for _, failed in counts(output).values()) and len(counts(output)) == 3
    assert re.search(r"FAILED kernels, dot.* 1 of \d+ values are wrong; .* at \[0, 1\]", output)
    assert re.search(r"FAILED steps, .* step 1, layer 1, fprop", output), output
    assert "FAILED kernels, amax" not in output and counts(output)["kernels"][0] > 0


def test_checks_go_on_after_a_crash_and_a_wrong_scale_fails(kit):
    crash = "M.handle.data.item() and __import__('os')._exit(3)"
    with sabotaged(kit, update_scale="tl.store({}, 0, S > 0)", dot=crash):
        status, output = run(kit, "--simulate", "--only=kernels")
    failures = re.findall(r"^FAILED kernels, (\w+).*", output, re.MULTILINE)
    assert status == 1 and set(failures) == {"dot", "update_scale"}, output
    assert failures[-1] == "update_scale" and "the process ended with status 3" in output
    assert "output 2 (update_scale): 1 of 6 values are wrong" in output


def test_checks_that_there_is_no_time_for_fail(kit):
    status, output = run(kit, "--simulate", "--minutes=0")
    assert status == 1 and "out of time" in output


def test_without_a_gpu_both_ways_in_say_so_and_fail(kit):
    no_device = {"LD_LIBRARY_PATH": str(recording_driver.LIBRARY.parent)}
    status, output = run(kit, **no_device)
    assert status == 1 and "error: there is no GPU" in output
    command = ["make", "-C", Path(__file__).parents[2], "gpu-check", f"GPU_PYTHON={sys.executable}"]
    done = subprocess.run(command, env=os.environ | no_device, capture_output=True, text=True)
    assert done.returncode != 0 and "error: there is no GPU" in done.stderr


def test_a_kit_over_the_limit_is_refused_and_the_old_one_kept(tmp_path, monkeypatch):
    archive = tmp_path / "kit.tar.gz"
    archive.write_text("old")
    monkeypatch.setattr(generate, "LIMIT", 1000)
    with pytest.raises(SystemExit, match="over the limit"):
        generate.generate(archive, "sm_90", [])
    assert list(tmp_path.iterdir()) == [archive] and archive.read_text() == "old"


@pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case["name"])
def test_every_case_is_converted(case):
    """Compiling them all takes minutes, so this stops before the kernels."""
    options = {name: v for name, v in case["options"].items() if name not in ("fuse", "gemm")}
    assert "fp8.dot" in generate.run_pipeline(case, options | {"target": "dialect"})


def test_each_target_is_judged_by_its_slowest_timing():
    def timing(target, peer, seconds):
        return {"target": target, "seconds": 1.0, "peers": {peer: seconds}}

    timings = [timing("per-tensor", "cuBLASLt", seconds) for seconds in (0.9, 1.1)]
    timings += [
        timing("mlp", "BF16", 1.7),
        timing("blockwise", "cuBLASLt per tensor", "no PyTorch"),
    ]
    table, missed = targets.judge(timings, simulated=False)
    assert missed == 1 and "0.95x cuBLASLt | 0.90x | 1.10x | 1 of 2 reach it" in table
    assert "1.70x | 1 of 1 reach it" in table and table.count("not measured") == 2
    assert targets.judge(timings, simulated=True)[0].count("not measured") == 4


def test_the_docs_list_every_target():
    page = (Path(__file__).parents[2] / "docs/gpu-check.md").read_text()
    for subject, peer, speed_up in targets.TARGETS.values():
        assert f"| {subject} | {speed_up}x {peer} |" in page


def test_launches_outside_a_command_buffer_are_found():
    inside = "001: kCommandBuffer\n  002: kCustomCall\n"
    assert steps.uncaptured_calls(inside) == []
    assert steps.uncaptured_calls(f"{inside}003: kCustomCall\n") == ["003: kCustomCall"]
    assert steps.uncaptured_calls("")
