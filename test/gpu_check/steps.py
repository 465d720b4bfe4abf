"""Checks whole train steps, as users run them: `fp8opt.load`, JAX and XLA."""

import re
import tempfile
from pathlib import Path

import jax
import numpy as np

import emulation
import fp8opt
import reference

from . import compare, model

# The first step of delayed scaling has no scales yet, and the third replays XLA's graph.
_STEPS = 3
# How far an FP8 gradient may be from the BF16 one. Two mantissa bits cost about 0.1 a product.
_DRIFT = 0.25
_FP8_CALL = 'custom_call_target="__cublas$lt$matmul$f8"'


def _load(text):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "step.mlir")
        path.write_text(text)
        return fp8opt.load(path)


def _check_layer(layer, kept, tensors, what):
    w, x, y, dy, dx, dw = tensors
    products = {
        "fprop": (y, ("input", x), ("weight", w)),
        "dgrad": (dx, ("grad", dy), ("weight", w.mT)),
        "wgrad": (dw, ("grad", dy.mT), ("input", x.mT)),
    }
    for name, (actual, *operands) in products.items():
        values = [reference.exact_value(*layer.quantizers[role](a)) for role, a in operands]
        if name in kept:
            values = [array.astype(np.float64) for _, array in operands]
        compare.same_product(actual, *values, False, f"{what}, {name}")
    layer.end_step()


def _check_training(case, step):
    rng = np.random.default_rng(3)
    kept = case["options"].get("keep_gemms", ())
    # Each entry of a batch of weights is a layer of its own, with its own scales.
    layers = {key: emulation.Linear(case["options"]) for key in np.ndindex(2, *case["batch"])}
    weights = jax.device_put(model.random_arguments(case, rng)[:2])
    for number in range(1, _STEPS + 1):
        results = step(*weights, *model.random_arguments(case, rng)[2:])
        for (i, *entry), layer in layers.items():
            arrays = weights[i], *results[2 + 5 * i :][:5]
            tensors = [np.asarray(array)[tuple(entry)] for array in arrays]
            _check_layer(layer, kept, tensors, f"step {number}, layer {i + 1}{entry or ''}")
        weights = results[:2]


def _check_drift(case, step, arguments):
    wanted = jax.jit(model.step_of(case))(*arguments)
    for _ in range(_STEPS):
        results = step(*arguments)
    for i, pair in enumerate(zip(results, wanted, strict=True)):
        ours, wide = (np.asarray(array).astype(np.float32) for array in pair)
        drift = np.linalg.norm(ours - wide) / np.linalg.norm(wide)
        if not drift <= _DRIFT:
            raise compare.Mismatch(f"result {i} is {drift:.0%} off the BF16 one")


def _check_cublaslt(case, step):
    """XLA says nothing when it fails to match an FP8 product, and multiplies in BF16."""
    arguments = model.random_arguments(case, np.random.default_rng(0))
    lowered = jax.jit(step.apply).lower(step.init(*arguments), *arguments)
    # It would merge small products that share an operand, and spoil the count.
    compiled = lowered.compile({"xla_gpu_dot_merger_threshold_mb": 0})
    found, wanted = compiled.as_text().count(_FP8_CALL), 3 * model.count_weights(case)
    if found < wanted:
        raise compare.Mismatch(f"XLA gave {found} of {wanted} products to cuBLASLt in FP8")


def check_step(case, on_gpu):
    step = _load(case["module"])
    if case["model"] == "layers":
        _check_training(case, step)
    else:
        _check_drift(case, step, model.random_arguments(case, np.random.default_rng(3)))
    if on_gpu and case["options"].get("gemm") == "host":
        _check_cublaslt(case, step)


def uncaptured_calls(thunks):
    """Of the custom calls in XLA's dump of a step, those that no command buffer holds."""
    if "kCommandBuffer" not in thunks:
        return ["all"]
    return re.findall(r"^\d+: kCustomCall.*", thunks, re.MULTILINE)


def check_command_buffer(case, on_gpu):
    """Trains under an outer `jax.jit`, whose dump shows what XLA has put in a CUDA graph."""
    step = _load(case["module"])
    state = step.init(*model.random_arguments(case, np.random.default_rng(0)))
    with tempfile.TemporaryDirectory() as folder:
        apply = jax.jit(step.apply, compiler_options={"xla_dump_to": folder})

        def run(*arguments):
            nonlocal state
            results, state = apply(state, *arguments)
            return results

        _check_training(case, run)
        if not any(Path(folder).iterdir()):
            raise compare.Mismatch("XLA dumped nothing, so its graphs cannot be seen")
        dumps = Path(folder).glob("*thunk_sequence_after_thunk_passes*.txt")
        outside = uncaptured_calls("".join(path.read_text() for path in dumps))
    if on_gpu and outside:
        raise compare.Mismatch(f"XLA left launches outside its command buffers: {outside[0]}")
