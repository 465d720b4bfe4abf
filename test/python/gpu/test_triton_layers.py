"""The kernels of experts and of attention fit each GPU, at the sizes of real models."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest

import fp8opt
from gpu_check import layers
from gpu_check.jax_times import attention_step, expert_step
from triton_builds import check_machine_code, read_dump

TARGETS = "sm_89", "sm_90", "sm_100", "sm_103", "sm_120", "sm_121"
slow = partial(pytest.param, marks=pytest.mark.exhaustive)


def describe(*shape, dtype=jnp.bfloat16):
    return jax.ShapeDtypeStruct(shape, dtype)


def compile_kernels(folder, function, arguments, **options):
    fp8opt.jit(function, dump_kernels=folder, **options).lower(*arguments)
    kernels = {kernel.stem: kernel for kernel in read_dump(folder)}.values()
    for kernel in kernels:
        check_machine_code(kernel)
    return [kernel.record for kernel in kernels]


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("recipe", ["current", "rowwise", "blockwise", "mxfp8"])
def test_experts(tmp_path, target, recipe):
    count, rows, width, hidden = layers.EXPERTS[0]
    weights = {
        "gate_up": describe(count, width, 2 * hidden),
        "down": describe(count, hidden, width),
    }
    x = describe(count * rows, width)
    arguments = weights, x, x, describe(count, dtype=jnp.int32)
    records = compile_kernels(tmp_path, expert_step, arguments, target=target, recipe=recipe)
    assert sum("fp8.dot" in record["module"] for record in records) >= 3


def padded_step(q, k, v, dy, lengths):
    return attention_step(q, k, v, dy, is_causal=True, key_value_seq_lengths=lengths)


def masked_step(q, k, v, dy, mask):
    return attention_step(q, k, v, dy, mask=mask)


TOKENS, HEADS, KEY_HEADS, WIDTH = layers.HEADS
FORMS = {
    "causal": (partial(attention_step, is_causal=True), []),
    "padded": (padded_step, [describe(1, dtype=jnp.int32)]),
    "masked": (masked_step, [describe(1, 1, TOKENS, TOKENS, dtype=bool)]),
}


def compile_attention(folder, form, **options):
    function, masks = FORMS[form]
    arguments = [describe(1, TOKENS, n, WIDTH) for n in (HEADS, KEY_HEADS, KEY_HEADS, HEADS)]
    records = compile_kernels(
        folder, function, arguments + masks, dpa=True, gemm="kernel", **options
    )
    return sorted(record["plan"] for record in records if "fp8.attention" in record["module"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("form", "recipe"),
    [*((form, "current") for form in FORMS), ("causal", "delayed"), ("causal", "mxfp8")],
)
def test_attention(tmp_path, target, form, recipe):
    assert len(compile_attention(tmp_path, form, target=target, recipe=recipe)) == 2


@pytest.mark.parametrize("form", [slow("causal"), "padded"])
def test_attention_gets_the_plans_that_were_fastest_on_an_h100(tmp_path, form):
    backward, forward = compile_attention(tmp_path, form, gpu="sm_90")
    assert backward.endswith("joined") and forward.endswith("descriptors")
