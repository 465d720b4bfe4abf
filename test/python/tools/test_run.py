"""fp8-run's files and steps, against NumPy."""

import json
import platform
import signal
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from fp8opt import _runtime

SGD = Path(__file__).parents[3] / "examples/integration/sgd.mlir"
FP8_RUN = _runtime.compiler_path().with_name("fp8-run")
TYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "i1": np.bool_,
    "i8": np.int8,
    "ui16": np.uint16,
    "i32": np.int32,
    "i64": np.int64,
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*flags, status=0):
    done = subprocess.run([FP8_RUN, *flags], capture_output=True, text=True, errors="replace")
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def write_identity(types):
    arguments = ", ".join(f"%a{i}: tensor<{text}>" for i, text in enumerate(types))
    values = ", ".join(f"%a{i}" for i in range(len(types)))
    results = ", ".join(f"tensor<{text}>" for text in types)
    body = f"func.func @main({arguments}) -> ({results}) {{ return {values} : {results} }}"
    Path("identity.mlir").write_text(body)
    return "identity.mlir"


def assert_passes_through(types, expected):
    """The files in0.npy, in1.npy and so on hold `expected`."""
    flags = [f"--{side}put=@{side}{i}.npy" for side in ("in", "out") for i in range(len(types))]
    run(write_identity(types), *flags)
    for i, array in enumerate(expected):
        got = np.load(f"out{i}.npy")
        got = got.view(array.dtype) if got.dtype.kind == "V" else got
        np.testing.assert_array_equal(got, array, strict=True)


def test_npy_of_every_type_order_and_version():
    types, expected = [], []
    for name, dtype in TYPES.items():
        array = (np.arange(24).reshape(2, 3, 4) % 7).astype(dtype)
        forms = [(array, (1, 0)), (np.asfortranarray(array), (2, 0)), (array, (3, 0))]
        if array.dtype.kind != "V" and array.itemsize > 1:
            forms.append((np.asfortranarray(array.astype(array.dtype.newbyteorder(">"))), None))
        for form, version in forms:
            with open(f"in{len(types)}.npy", "wb") as file:
                np.lib.format.write_array(file, form, version)
            types.append(f"2x?x4x{name}")
            expected.append(array)
    assert_passes_through(types, expected)


def test_npy_scalars_vectors_and_empty_arrays():
    arrays = [np.float32(2.5), np.ones(3, np.float32), np.ones((2, 0, 3), np.float32)]
    for i, array in enumerate(arrays):
        np.save(f"in{i}.npy", array)
    assert_passes_through(["f32", "?xf32", "?x?x3xf32"], arrays)


def npy(header, data=bytes(8), version=b"\1\0"):
    return b"\x93NUMPY" + version + len(header).to_bytes(2, "little") + header.encode() + data


def header(descr="'<f4'", shape="(2,)"):
    return f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n"


def safetensors(entry, data=bytes(8)):
    text = entry if isinstance(entry, str) else json.dumps({"arg0": entry})
    return len(text).to_bytes(8, "little") + text.encode() + data


ENTRY = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
BAD_FILES = [
    (b"", "neither a .npy file nor a safetensors file"),
    (b"PK\3\4", "zip archive"),
    (npy(header())[:7], "truncated within its header"),
    (npy(header())[:30], "truncated within its header"),
    (npy(header())[:-1], "truncated: it has 7 bytes of data, and its shape needs 8"),
    (npy(header(), bytes(9)), "it has 9 bytes of data"),
    (npy(header(), version=b"\4\0"), "expected .npy version 1 to 3, but got 4"),
    (npy(header(), version=b"\2\0"), "the limit is 65536"),
    (npy(header()[:-3]), "header is damaged"),
    (npy("{'shape': (2,)}"), "header is damaged"),
    (npy(header(shape="(" + "1," * 65 + ")")), "header is damaged"),
    (npy(header(shape="(-2,)")), "shape is impossible"),
    (npy(header(shape=f"({2**62}, 4, 0)"), b""), "shape is impossible"),
    (npy(header("'|O'")), "its type is '|O'"),
    (npy(header("[('a', '<f4')]")), "it holds records"),
    (npy(header("'<f8'"), bytes(16)), "must be 2xf32, but got 2xf64; convert the array"),
    (npy(header("'<i4'")), "must be 2xf32, but got 2xi32"),
    (safetensors(ENTRY)[:20], "truncated within its header"),
    (safetensors(ENTRY)[:-1], "truncated within 'arg0'"),
    (safetensors('{"a":' + "[" * 100_000), "header is nested too deeply"),
    (safetensors('{"a":'), "header is not valid JSON"),
    (safetensors(ENTRY | {"shape": [2.5]}), "the entry of 'arg0' is damaged"),
    (safetensors(ENTRY | {"data_offsets": [8, 0]}), "the entry of 'arg0' is damaged"),
    (safetensors(ENTRY | {"shape": [3]}), "do not fit its shape"),
    (safetensors(ENTRY | {"dtype": "C64"}), "has the type C64"),
]


@pytest.mark.parametrize(("contents", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_is_named_with_its_fault(contents, message):
    Path("bad").write_bytes(contents)
    said = run(write_identity(["2xf32"]), "--input=@bad", status=1)
    assert "--input=@bad: " in said and message in said


def test_safetensors_are_bound_by_name():
    names = [name for name in TYPES if not name.startswith("f8")]
    arrays = {f"arg{i}": np.arange(3).astype(TYPES[name]) for i, name in enumerate(names)}
    save_file(arrays | {"unused": np.zeros(1, np.complex64)}, "in.safetensors", {"a": "b"})
    module = write_identity([f"3x{name}" for name in names])
    run(module, "--input=@in.safetensors", "--output=@out.safetensors")
    got = load_file("out.safetensors")
    assert len(got) == len(arrays)
    for i, array in enumerate(arrays.values()):
        np.testing.assert_array_equal(got[f"result{i}"], array, strict=True)

    module = write_identity(["3xf32"])
    assert "[0, 1, 2]" in run(module, "--input=@in.safetensors:arg1")
    assert "no tensor 'w'" in run(module, "--input=@in.safetensors:w", status=1)
    assert "choose one" in run(SGD, "--input=@in.safetensors", status=1)


def make_task():
    """Writes a weight and three batches. Returns them, and the flags for the batches."""
    rng = np.random.default_rng(0)
    w, truth = rng.normal(size=(2, 32, 16)).astype(np.float32)
    xs = rng.normal(size=(3, 48, 32)).astype(np.float32)
    save_file({"fc.weight": w}, "start.safetensors")
    np.save("xs.npy", xs)
    np.save("ys.npy", xs @ truth)
    flags = ["--input=steps:@xs.npy", "--input=steps:@ys.npy", "--input=0.005", "--feed=1:0"]
    return w, xs, xs @ truth, flags


def test_steps_feed_results_back_and_take_batches_in_turn():
    w, xs, ys, flags = make_task()
    outputs = ["--output=@loss.npy", "--output=@w.npy"]
    said = run(SGD, *flags, "--input=@start.safetensors", "--steps=7", *outputs)
    for step in range(7):
        error = xs[step % 3] @ w - ys[step % 3]
        w = w - 0.005 * xs[step % 3].T @ error
    np.testing.assert_allclose(np.load("w.npy"), w, atol=1e-5)
    np.testing.assert_allclose(np.load("loss.npy"), (error**2).sum(), rtol=1e-5)
    assert "step 7/7" in said and f"result0 = {np.load('loss.npy'):.6g}" in said


def test_compare_gives_the_error_of_each_result():
    module = write_identity(["2xf32"])
    Path("other.mlir").write_text(
        """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %0 = arith.constant dense<[3.0, 4.0]> : tensor<2xf32>
          return %0 : tensor<2xf32>
        }"""
    )
    flags = [module, "--compare=other.mlir", "--input=4"]
    assert "result0: relative error 0.2, largest difference 1" in run(*flags, "--tolerance=0.21")
    assert "'result0' is above --tolerance" in run(*flags, "--tolerance=0.19", status=1)
    assert "relative error inf" in run(*flags[:2], "--input=nan", "--tolerance=9", status=1)
    run(module, f"--compare={module}", "--input=nan", "--tolerance=0")


def test_an_interrupt_keeps_the_last_whole_step():
    *_, flags = make_task()
    flags += [SGD, "--input=@start.safetensors"]
    command = [FP8_RUN, *flags, f"--steps={10**9}", "--output=1=@stopped.npy"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("step 1/")
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 1 and "interrupted" in said
    run(*flags, f"--steps={said.split()[-1]}", "--output=1=@planned.npy")
    np.testing.assert_array_equal(np.load("stopped.npy"), np.load("planned.npy"))


def peak_megabytes(*flags):
    """As the process itself has it: the kernel's ru_maxrss starts from the parent's."""
    with subprocess.Popen([FP8_RUN, *flags, "--output=-"], stdout=subprocess.PIPE) as process:
        # It cannot end before its large output has been read.
        process.stdout.read(1)
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.stdout.read()
    assert process.returncode == 0
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def test_memory_does_not_grow_with_steps_or_iterations():
    Path("grow.mlir").write_text(
        """!big = tensor<262144xf32>
        func.func @main(%x: !big, %n: index) -> !big {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %0 = scf.for %i = %c0 to %n step %c1 iter_args(%old = %x) -> !big {
            %empty = tensor.empty() : !big
            %new = linalg.abs ins(%old : !big) outs(%empty : !big) -> !big
            scf.yield %new : !big
          }
          return %0 : !big
        }"""
    )
    flags = ["grow.mlir", "--input=1", "--feed=0:0"]
    few = peak_megabytes(*flags, "--input=2", "--steps=2")
    assert peak_megabytes(*flags, "--input=2", "--steps=200") < few + 30
    assert peak_megabytes(*flags, "--input=200", "--steps=2") < few + 30


def convert():
    pipeline = "--fp8-pipeline=recipe=delayed amax-history-len=4 target=cpu"
    subprocess.run([_runtime.compiler_path(), SGD, pipeline, "-o", "fp8.mlir"], check=True)
    return "fp8.mlir"


def test_a_run_goes_on_from_its_files_as_if_it_had_not_stopped():
    *_, flags = make_task()
    flags += [convert(), "--input=@start.safetensors"]
    whole = ["--output=@whole.safetensors", "--state=whole.state", f"--compare={SGD}"]
    assert "relative error 0.0" in run(*flags, "--steps=6", *whole, "--tolerance=0.1")
    half = ["--steps=3", "--output=@half.safetensors", "--state=half.state"]
    assert "starting a new state" in run(*flags, *half)
    assert "starting" not in run(*flags, *half, "--input=@half.safetensors")
    assert Path("half.safetensors").read_bytes() == Path("whole.safetensors").read_bytes()
    assert Path("half.state").read_bytes() == Path("whole.state").read_bytes()
    assert load_file("whole.state")["fc/weight/input/steps"] == 6

    Path("half.state").write_bytes(Path("whole.state").read_bytes()[:-1])
    assert "truncated" in run(*flags, *half, status=1)


def test_a_kernel_that_cannot_be_loaded_ends_the_step():
    *_, flags = make_task()
    module = Path(convert())
    text = module.read_text().partition("// fp8.crc32")[0]
    module.write_text(text.replace(platform.machine(), "?" * len(platform.machine())))
    said = run(module, *flags, "--input=@start.safetensors", "--state=new.state", status=1)
    assert "step 1 of 'fp8.mlir' failed: kernel" in said and "but this machine is" in said
    assert not Path("new.state").exists()
