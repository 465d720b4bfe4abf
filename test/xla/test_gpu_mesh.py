"""What XLA sends between GPUs around our kernels. It needs no GPU: nothing runs."""

import pytest
from jax import P

import fp8opt
import xla_gpu
from gpu_check import llama
from meshes import count_bytes, slow

SHAPES = [shape for part in llama.mlp_shapes(*llama.SIZES_8B) for shape in part]
# Fully sharded and tensor parallel weights, the gain, and data parallel tokens.
SPECS = [P("model", "data"), P("model", "data"), P("data", "model"), P(), P("data"), P("data")]


@pytest.mark.filterwarnings("ignore:.*are emulated")
@pytest.mark.parametrize(
    ("card", "recipe"),
    [
        ("H100", "delayed"),
        *(slow("H100", recipe) for recipe in ("current", "rowwise", "blockwise")),
        slow("B200", "mxfp8"),
    ],
)
def test_kernels_send_no_more_than_portable_ops(card, recipe):
    arguments = xla_gpu.describe(SHAPES, card, SPECS)
    step, portable = (
        fp8opt.jit(llama.mlp_step, recipe=recipe, target=target) for target in ("auto", "portable")
    )
    # The all-reduces of amax may be grouped in another way.
    assert count_bytes(step, *arguments) <= 1.001 * count_bytes(portable, *arguments)
    assert all(gemm.keys() & {"library", "kernel"} for gemm in step.report["gemms"])
    assert step.report["kernels"]["launches"] > 0
    assert not [note for note in step.report["notes"] if "portable" in note]
