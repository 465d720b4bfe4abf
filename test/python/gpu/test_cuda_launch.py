"""libfp8rt's CUDA launcher and its XLA handler, against the recording driver."""

import base64
import copy
import functools
import inspect
import itertools
import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
import triton
import triton.language as tl

import recording_driver
from fp8opt._errors import Error
from fp8opt._runtime import Kernel, library_path
from recording_driver import RecordingDriver
from simulated_gpu import SimulatedGpu

STEADY = ["cuCtxGetCurrent", "cuCtxGetId", "cuMemsetD8Async", "cuLaunchKernel"]


@triton.jit
def total(x: "*i32", sums: "*i32", R: "i32", C: "i32"):  # noqa: F722, F821
    """Adds each row of `x` to its entry of `sums`."""
    row = tl.program_id(0) + tl.zeros([8], tl.int32)
    column = tl.program_id(1) * 8 + tl.arange(0, 8)
    inside = (row < R) & (column < C)
    tl.atomic_add(sums + row, tl.load(x + row * C + column, inside), inside)


@functools.cache
def compiled(target):
    kernel = triton.compile(
        triton.compiler.ASTSource(total, dict(total.fn.__annotations__)),
        target=triton.backends.compiler.GPUTarget("cuda", int(target[3:]), 32),
        options={"num_warps": 2},
    )
    source = "import triton\nimport triton.language as tl\n" + inspect.getsource(total.fn)
    return {
        "version": 1,
        "target": target,
        "entry": "total",
        "sizes": [{"name": "R", "multiple": 1}, {"name": "C", "multiple": 1}],
        "inputs": 1,
        "buffers": [{"type": "i32", "shape": [[0, 1], [1, 1]]}, {"type": "i32", "shape": [[0, 1]]}],
        "launch": {
            "warps": kernel.metadata.num_warps,
            "shared": kernel.metadata.shared,
            "alignment": 16,
            "zero": [1],
            "grid": [[[0, 1]], [[1, 8]], []],
            "source": source,
        },
        "binary": base64.b64encode(kernel.asm["cubin"]).decode(),
    }


def image(target="sm_90", launch=(), **fields):
    changed = copy.deepcopy(compiled(target)) | fields
    changed["launch"].update(launch)
    return json.dumps(changed)


def arrays(rows=3, columns=20):
    return np.arange(rows * columns, dtype=np.int32).reshape(rows, -1), np.full(rows, -1, np.int32)


@pytest.fixture
def gpu():
    with SimulatedGpu() as simulated:
        yield simulated


@pytest.mark.parametrize("target", ["sm_89", "sm_90", "sm_100", "sm_120"])
def test_launch_has_tritons_layout(target):
    x, sums = arrays()
    with SimulatedGpu(target) as gpu:
        Kernel(image(target)).launch(x, sums, stream=gpu.stream)
    [launch] = gpu.launches
    assert (launch.grid, launch.block, launch.stream) == ((3, 3, 1), (64, 1, 1), gpu.stream)
    assert launch.function.entry.parameter_bytes == [8, 8, 4, 4, 8, 8]
    assert launch.parameters == [x.ctypes.data, sums.ctypes.data, 3, 20, 0, 0]
    np.testing.assert_array_equal(sums, x.sum(1))


def test_clearing_stops_at_the_buffers_end(gpu):
    x, _ = arrays()
    sums = np.full(5, -1, np.int32)
    Kernel(image()).launch(x, sums[1:4], stream=gpu.stream)
    assert sums.tolist() == [-1, *x.sum(1), -1]


def test_a_grid_dimension_is_the_product_of_its_axes():
    with RecordingDriver("sm_90") as driver:
        driver.create_context()
        Kernel(image(launch={"grid": [[[0, 2], [1, 8]], [[0, 0]], [[1, 16]]]})).launch(*arrays())
    assert driver.launches[0].grid == (6, 1, 2)


def test_empty_tensors_launch_one_block_and_clear_nothing(gpu):
    Kernel(image()).launch_at([(0, (0, 0)), (0, (0,))], gpu.stream)
    assert gpu.launches[0].grid == (1, 1, 1)
    assert "cuMemsetD8Async" not in gpu.calls


def test_later_launches_only_queue_work_and_equal_kernels_share_a_module(gpu):
    first, second = Kernel(image()), Kernel(image())
    first.launch(*arrays(), stream=gpu.stream)
    assert gpu.calls.count("cuModuleLoadData") == 1
    gpu.calls.clear()
    first.launch(*arrays(5, 9), stream=gpu.stream)
    second.launch(*arrays(), stream=gpu.stream)
    assert gpu.calls == 2 * STEADY


def test_even_a_first_launch_can_be_captured_and_outlive_its_kernel(gpu):
    x, sums = arrays()
    gpu.cuStreamBeginCapture_v2(gpu.stream, 0)
    Kernel(image()).launch(x, sums, stream=gpu.stream)
    graph = gpu.cuStreamEndCapture(gpu.stream, None)
    assert (sums == -1).all() and gpu.thread.capture_mode == 0 and gpu.modules
    for _ in range(2):
        x += 1
        gpu.cuGraphLaunch(graph, gpu.stream)
        np.testing.assert_array_equal(sums, x.sum(1))


def test_each_context_gets_its_own_module():
    with RecordingDriver("sm_90", "sm_90") as driver:
        kernel = Kernel(image())
        streams = [driver.create_context(device) for device in (0, 1, 1)]
        for stream in 2 * streams:
            driver.cuCtxSetCurrent(driver.streams[stream])
            kernel.launch(*arrays(), stream=stream)
    assert driver.calls.count("cuModuleLoadData") == 3
    used = [launch.function.context for launch in driver.launches]
    assert used == 2 * [driver.streams[stream] for stream in streams]


@pytest.mark.parametrize("shared", [48 * 1024, 48 * 1024 + 1, 227 * 1024])
def test_large_shared_memory_is_opted_into(gpu, shared):
    Kernel(image(launch={"shared": shared})).launch(*arrays(), stream=gpu.stream)
    assert gpu.launches[0].shared == shared
    assert ("cuFuncSetAttribute" in gpu.calls) == (shared > 48 * 1024)


@pytest.mark.parametrize(
    ("launch", "buffers", "message"),
    [
        ({}, [(4104, (3, 4)), (64, (3,))], "input 0 to be aligned to 16 bytes, but it is 8 past"),
        ({}, [(4096, (3, 4)), (66, (3,))], "output 0 to be aligned to 4 bytes"),
        ({}, [(4096, (2**31, 0)), (64, (2**31,))], "R to be at most 2147483647"),
        ({}, [(4096, (1, 8 * 65535 + 1)), (64, (1,))], "65535 blocks that CUDA allows along y"),
        (
            {"grid": [[[0, 1], [1, 1], [1, 1]], [], []]},
            [(4096, (2, 2**31 - 1)), (64, (2,))],
            "2147483647 blocks that CUDA allows along x",
        ),
        ({"shared": 227 * 1024 + 1}, [(4096, (3, 4)), (64, (3,))], "232449 bytes .* allows 232448"),
    ],
)
def test_what_the_gpu_cannot_run_is_refused_before_anything_is_queued(
    gpu, launch, buffers, message
):
    with pytest.raises(Error, match=message):
        Kernel(image(launch=launch)).launch_at(buffers, gpu.stream)
    assert not {"cuMemsetD8Async", "cuLaunchKernel"} & set(gpu.calls)


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ({"warps": 0}, "warps"),
        ({"warps": 33}, "warps"),
        ({"shared": -1}, "shared"),
        ({"alignment": 0}, "alignment"),
        ({"zero": [0]}, "an output to clear"),
        ({"zero": [2]}, "an output to clear"),
        ({"grid": [[], []]}, "three dimensions"),
        ({"grid": [1, [], []]}, "is not a list"),
        ({"grid": [[[2, 1]], [], []]}, "an axis's size"),
    ],
)
def test_a_malformed_launch_is_named(gpu, launch, message):
    with pytest.raises(Error, match=message):
        Kernel(image(launch=launch))


@pytest.mark.parametrize(("end", "message"), [(0, "is not a cubin"), (-8, "is cut short")])
def test_a_damaged_cubin_never_reaches_the_driver(gpu, end, message):
    with pytest.raises(Error, match=message):
        Kernel(image(binary=compiled("sm_90")["binary"][:end]))


@pytest.mark.parametrize(("device", "fix"), [("sm_100", "sm_100"), ("sm_80", "portable")])
def test_another_architecture_is_refused_with_the_target_to_use(device, fix):
    message = rf"for sm_90, but the GPU \(recording driver\) is {device}; compile with target={fix}"
    with RecordingDriver(device), pytest.raises(Error, match=message):
        Kernel(image())

    with RecordingDriver(device, "sm_90") as driver:
        kernel = Kernel(image())
        kernel.launch(*arrays(), stream=driver.create_context(1))
        with pytest.raises(Error, match=message):
            kernel.launch(*arrays(), stream=driver.create_context(0))


def test_a_thread_without_a_context_is_told_to_set_one():
    with RecordingDriver("sm_90"), pytest.raises(Error, match=r"no CUDA context; call cudaSetDev"):
        Kernel(image()).launch(*arrays())


@pytest.mark.parametrize(
    ("symbol", "action"),
    [
        ("cuCtxGetId", "find the CUDA context"),
        ("cuModuleLoadData", "load kernel 'total'"),
        ("cuModuleGetFunction", "find kernel 'total'"),
        ("cuFuncSetAttribute", "reserve shared memory for kernel 'total'"),
        ("cuMemsetD8Async", "clear an output of kernel 'total'"),
        ("cuLaunchKernel", "launch kernel 'total'"),
    ],
)
def test_a_driver_error_is_reported_and_the_next_launch_works(gpu, symbol, action):
    kernel, (x, sums) = Kernel(image(launch={"shared": 100_000})), arrays()
    gpu.failing[symbol] = "OUT_OF_MEMORY"
    with pytest.raises(Error, match=f"cannot {action}: CUDA_ERROR_OUT_OF_MEMORY, as the test"):
        kernel.launch(x, sums, stream=gpu.stream)
    gpu.failing.clear()
    kernel.launch(x, sums, stream=gpu.stream)
    np.testing.assert_array_equal(sums, x.sum(1))
    assert len(gpu.modules) == 1 and gpu.thread.capture_mode == 0


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"launch": {"warps": 4}}, "not the kernel's thread count"), ({"entry": "sum"}, "NOT_FOUND")],
)
def test_the_recording_driver_goes_by_the_cubin(gpu, fields, message):
    with pytest.raises(Error, match=message):
        Kernel(image(**fields)).launch(*arrays(), stream=gpu.stream)


def load_in_new_process(driver_folder=None):
    """The status code and message of loading an image. A process keeps its first driver."""
    script = """
import ctypes, sys
runtime, image = ctypes.CDLL(sys.argv[1]), sys.stdin.buffer.read()
runtime.fp8KernelLoad.restype = ctypes.c_void_p
runtime.fp8StatusGetMessage.restype = ctypes.c_char_p
kernel = ctypes.byref(ctypes.c_void_p())
status = ctypes.c_void_p(runtime.fp8KernelLoad(image, ctypes.c_size_t(len(image)), kernel))
print(runtime.fp8StatusGetCode(status), runtime.fp8StatusGetMessage(status).decode())
"""
    environment = os.environ | ({"LD_LIBRARY_PATH": str(driver_folder)} if driver_folder else {})
    command = [sys.executable, "-c", script, library_path()]
    return subprocess.check_output(command, input=image(), text=True, env=environment)


def test_no_driver_is_a_clear_error():
    probe = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')"]
    if subprocess.run(probe, capture_output=True).returncode == 0:
        pytest.skip("this machine has a CUDA driver")
    message = load_in_new_process()
    assert message.startswith("5 a GPU kernel needs the CUDA driver (libcuda.so.1")
    assert "target=portable" in message


def test_a_driver_that_cannot_start_is_a_clear_error():
    message = load_in_new_process(recording_driver.LIBRARY.parent)
    assert message.startswith("5 the CUDA driver cannot start (CUDA error 100): check nvidia-smi")


def test_a_driver_that_lacks_a_call_is_a_clear_error(tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(library_path())
    assert "has no cuInit; install a driver for CUDA 12" in load_in_new_process(tmp_path)


def xla_step(text):
    def step(x):
        call = jax.ffi.ffi_call("fp8_launch_cuda", jax.ShapeDtypeStruct(x.shape[:1], x.dtype))
        return call(x - call(x, image=text)[:, None], image=text)

    return jax.jit(step)


def test_xla_loads_when_initializing_and_only_queues_work_when_executing(gpu):
    x, _ = arrays()
    step = xla_step(image())
    for _ in range(2):
        np.testing.assert_array_equal(step(x), (x - x.sum(1)[:, None]).sum(1))
    assert gpu.calls.count("cuModuleLoadData") == 1
    assert [launch.stream for launch in gpu.launches] == 4 * [gpu.stream]
    for at in (i for i, name in enumerate(gpu.calls) if name == "xlaExecute"):
        rest = itertools.takewhile(lambda name: name != "xlaActivate", gpu.calls[at + 1 :])
        assert list(rest) == ["xlaGetStream", *STEADY]


def test_xla_raises_the_launchers_errors(gpu):
    with pytest.raises(jax.errors.JaxRuntimeError, match="compile with target=sm_90"):
        xla_step(image("sm_100"))(arrays()[0]).block_until_ready()
    gpu.failing["cuLaunchKernel"] = "ILLEGAL_ADDRESS"
    with pytest.raises(jax.errors.JaxRuntimeError, match="'total': CUDA_ERROR_ILLEGAL_ADDRESS"):
        xla_step(image())(arrays()[0]).block_until_ready()
