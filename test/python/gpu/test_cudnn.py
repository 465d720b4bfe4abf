"""What a step passes to cuDNN's attention through XLA, with NumPy in cuDNN's place."""

import ctypes
import json
from functools import partial

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir

import fp8opt
from gpu_check.jax_times import attention_step
from gpu_check.listing import find

FORWARD, BACKWARD = "__cudnn$fmhaSoftmaxF8", "__cudnn$fmhaSoftmaxBackward"
DTYPES = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "f8E4M3FN": ml_dtypes.float8_e4m3fn}
POINTERS = ctypes.POINTER(ctypes.c_void_p)
# For each target, the fields and the buffers' types of the call in the step that runs.
CALLS = {}


def find_scores(fields, q, k):
    ahead = np.arange(k.shape[2]) - np.arange(q.shape[2])[:, None]
    is_seen = ahead > -(fields.get("sliding_window_length") or np.inf)
    is_seen &= (ahead <= 0) | (fields["mask_type"] != "CAUSAL")
    return np.where(is_seen, fields["fmha_scale"] * q @ k.mT, -np.inf)


def attend(fields, q, k, v, q_inverse, k_inverse, v_inverse, p_inverse, p_scale, output_scale):
    scores = find_scores(fields, q * q_inverse, k * k_inverse)
    logs = np.log(np.exp(scores).sum(-1))
    p = np.exp(scores - logs[..., None])
    output = p * p_scale @ v * p_inverse * v_inverse
    return output * output_scale, p.max(), abs(output).max(), logs


def differentiate(fields, q, k, v, logs, grad, output):
    p = np.exp(find_scores(fields, q, k) - logs[..., None])
    slopes = fields["fmha_scale"] * p * (grad @ v.mT - (grad * output).sum(-1, keepdims=True))
    return slopes @ k, (slopes.mT @ q).sum(1, keepdims=True), (p.mT @ grad).sum(1, keepdims=True)


def view(address, dtype, shape):
    memory = (ctypes.c_char * (np.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memory, dtype).reshape(shape)


def serve(target, function):
    @ctypes.CFUNCTYPE(None, POINTERS, POINTERS, ctypes.c_void_p)
    def call(outputs, inputs, _status):
        fields, operands, results = CALLS[target]
        arrays = [view(inputs[i], *each).astype(np.float64) for i, each in enumerate(operands)]
        for i, values in enumerate(function(fields, *arrays)):
            view(outputs[i], *results[i])[...] = values

    jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(call), api_version=0)
    return call


SERVERS = serve(FORWARD, attend), serve(BACKWARD, differentiate)


def read_calls(step, arguments):
    def describe(values):
        return [(np.dtype(DTYPES[str(x.type.element_type)]), x.type.shape) for x in values]

    with make_ir_context():
        module = ir.Module.parse(step.lower(*arguments).as_text())
        return {
            op.attributes["call_target_name"].value: (
                json.loads(op.attributes["backend_config"].value)["cudnn_fmha_backend_config"],
                describe(op.operands),
                describe(list(op.results)[:-1]),
            )
            for op in find(module, "stablehlo.custom_call")
        }


def draw(queries=45, keys=45, width=32):
    rng = np.random.default_rng(0)
    shapes = [(queries, 6), (keys, 2), (keys, 2), (queries, 6)]
    return [jnp.asarray(rng.normal(size=(2, *shape, width)), jnp.float32) for shape in shapes]


def make_step(settings, **options):
    options = {"dpa": True, "target": "portable", "keep_slow": True, **options}
    return fp8opt.jit(partial(attention_step, **settings), **options)


CAUSAL, WINDOW = {"is_causal": True}, {"is_causal": True, "local_window_size": (7, 0)}


@pytest.mark.parametrize(
    ("settings", "options", "targets", "most"),
    [
        ({}, {"gpu": "sm_90"}, {BACKWARD}, 0.01),
        (WINDOW, {"gpu": "sm_90", "recipe": "delayed"}, {BACKWARD}, 0.01),
        (CAUSAL, {"gpu": "sm_89", "recipe": "rowwise"}, {BACKWARD}, 0.01),
        # The forward pass rounds its output once more.
        (CAUSAL, {"gpu": "sm_100"}, {FORWARD, BACKWARD}, 0.06),
        ({}, {"gpu": "sm_100", "min_size": 0}, {FORWARD}, 0.09),
    ],
)
def test_results_are_those_of_our_own_ops(settings, options, targets, most):
    arguments, step = draw(), make_step(settings, **options)
    calls = read_calls(step, arguments)
    assert calls.keys() == targets
    CALLS.update(calls)
    ours = make_step(settings, **options, library_lacks="attention")
    for result, expected in zip(
        *(jax.tree.leaves(f(*arguments)) for f in (step, ours)), strict=True
    ):
        assert np.linalg.norm(result - expected) <= most * np.linalg.norm(expected)
    libraries = [gemm.get("library") == "cuDNN" for gemm in step.report["gemms"]]
    assert libraries == [FORWARD in targets] * 2 + [BACKWARD in targets] * 4


@pytest.mark.parametrize(
    ("settings", "sizes", "options"),
    [
        ({"key_value_seq_lengths": np.array([45, 9], np.int32)}, {}, {}),
        ({"local_window_size": (7, 3)}, {}, {}),
        (CAUSAL, {"queries": 20}, {}),
        ({}, {"width": 24}, {}),
        ({}, {"width": 256}, {}),
        ({}, {}, {"library_lacks": "attention"}),
    ],
)
def test_it_gets_no_other_form(settings, sizes, options):
    step = make_step(settings, gpu="sm_100", **options)
    assert read_calls(step, draw(**sizes)) == {}
    assert all(gemm["fused"] for gemm in step.report["gemms"])
