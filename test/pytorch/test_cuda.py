"""The backend's CUDA path, simulated: nothing here runs on a GPU.

sm_90 kernels go through libfp8rt and the recording driver to Triton's interpreter, on CPU tensors.
"""

import ctypes
import os
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]


def test_a_step_on_a_simulated_gpu(tmp_path):
    # The interpreter needs the Triton that the kernels are written for, which is not PyTorch's.
    (triton,) = ROOT.glob(".venv/lib/python3*/site-packages/triton")
    (tmp_path / "triton").symlink_to(triton)
    path = os.pathsep.join(map(str, [tmp_path, ROOT / "python", ROOT / "test/python/support"]))
    environment = {**os.environ, "PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


def simulate():
    import torch

    import recording_driver
    from conftest import interpret
    from fp8opt.torch import _backend, _launch, _target
    from torch_models import assert_agree, compile_fp8, get_scales, make_twin, run_step

    # Only its half that knows nothing of XLA is used.
    sys.modules.update({name: types.ModuleType(name) for name in ("jax", "fp8opt._program")})
    import simulated_gpu

    del sys.modules["jax"]
    assert not torch.cuda.is_available()
    target, add, compile_fx = "sm_90", _launch.add_kernel, _backend.compile_fx
    _launch.add_kernel = lambda image: simulated_gpu._remember(image) or add(image)
    _target.find_gpu = lambda _: target
    _backend.compile_fx = lambda *args, **kw: compile_fx(*args, **kw, inner_compile=interpret)

    options = {"recipe": "delayed", "amax_history_len": 4}
    settings = {**options, "min_size": 0}
    model = torch.nn.Sequential(torch.nn.Linear(32, 48))
    twin, compiled = make_twin(model, **options), compile_fp8(model, **settings)
    with recording_driver.RecordingDriver(target, run=simulated_gpu._interpret) as driver:
        stream, find, torch.cuda.set_device = (
            driver.create_context(),
            _launch.find_function,
            mock.Mock(),
        )

        @ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p))
        def get_stream(_, result):
            result[0] = stream
            return 0

        ours = {
            "aoti_torch_get_current_cuda_stream": ctypes.cast(get_stream, ctypes.c_void_p).value
        }
        _launch.find_function = lambda name: ours.get(name) or find(name)
        for size in 1, 5:
            x = size * torch.randn(16, 32)
            assert_agree(run_step(compiled, x), run_step(twin, x))
        assert len(get_scales(model)) == 3
        assert_agree(*([torch.tensor(sorted(get_scales(m).values()))] for m in (model, twin)))
        # Kernels need aligned buffers, which a view may not be.
        x = torch.randn(1 + 16 * 32)[1:].view(16, 32).requires_grad_()
        assert_agree([compiled(x)], [twin(x)])
    assert len(driver.launches) >= 2 * 3
    assert {launch.stream for launch in driver.launches} == {stream}
    torch.cuda.set_device.assert_called_once()


if __name__ == "__main__":
    simulate()
