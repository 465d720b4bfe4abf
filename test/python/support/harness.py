"""Writes a function in fp8 ops, runs it on a target, and compares it with the reference.

Each op that is added to a `Program` is also evaluated by the reference, so one program holds many
cases and is compiled once.
"""

import contextlib
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.extend
import ml_dtypes
import numpy as np
import pytest

import group_reference
import reference
from fp8opt import _runtime
from golden import assert_same_bits
from simulated_gpu import SimulatedGpu

E8M0 = ml_dtypes.float8_e8m0fnu
ELEMENT_TYPES = {
    np.float32: "f32",
    np.float16: "f16",
    ml_dtypes.bfloat16: "bf16",
    np.int32: "i32",
    np.int8: "i8",
    ml_dtypes.float8_e4m3fn: "f8E4M3FN",
    ml_dtypes.float8_e5m2: "f8E5M2",
    ml_dtypes.float8_e4m3fnuz: "f8E4M3FNUZ",
    ml_dtypes.float8_e5m2fnuz: "f8E5M2FNUZ",
    E8M0: "f8E8M0FNU",
}
_FORMATS = {dtype: fmt for fmt, dtype in reference.STORAGE.items()}
_ISA_FLAGS = {
    "avx512bf16": {"avx512_bf16", "avx512bw", "avx512vl"},
    "avx512": {"avx512bw", "avx512dq", "avx512vl"},
    "avx2": {"avx2", "fma", "f16c"},
    "generic": set(),
}

# Not a pipeline target: the operands are constants, and the ops' folders do the work.
FOLDED = "folded"
PORTABLE = "target=portable"
CPUS = [f"target=cpu cpu-isa={isa}" for isa in _ISA_FLAGS]
GPUS = [f"target=sm_{version}" for version in (89, 90, 100, 120)]


def _parameter(target, gpus):
    needed = _ISA_FLAGS.get(target.partition("cpu-isa=")[2])
    missing = needed and needed - set(Path("/proc/cpuinfo").read_text().split())
    name = target.rpartition("=")[2]
    marks = [pytest.mark.skipif(bool(missing), reason=f"this CPU lacks {missing}")]
    if target in GPUS and name not in gpus:
        marks.append(pytest.mark.exhaustive)
    return pytest.param(target, marks=marks, id=name)


def each_target(*more, gpus=("sm_90",)):
    """Gives a test the argument `target`. GPU kernels run in Triton's interpreter.

    Triton takes about a second for each kernel, so GPUs outside `gpus` are left to `make accept`.
    """
    targets = PORTABLE, *CPUS, *GPUS, *more
    return pytest.mark.parametrize("target", [_parameter(target, gpus) for target in targets])


def fp8_opt(module, *flags):
    command = [_runtime.compiler_path(), "-", *flags]
    done = subprocess.run(command, input=module, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:4000]
    return done.stdout


def _split_axes(sharding):
    return [parts > 1 for parts in sharding.tile_assignment_dimensions]


def load(module, partitions=1):
    """StableHLO text as a function of NumPy arrays, straight from XLA and without fp8opt."""
    _runtime.register_ffi()
    devices = jax.devices("cpu")[:partitions]
    options = jax.extend.backend.get_compile_options(
        1, partitions, env_options_overrides={"xla_allow_excess_precision": False}
    )
    options.executable_build_options.use_spmd_partitioning = partitions > 1
    executable = devices[0].client.compile_and_load(module, devices, options)
    if partitions == 1:
        return lambda *arrays: [*map(np.asarray, executable.execute(jax.device_put([*arrays])))]

    def scatter(array, sharding):
        spec = jax.P(*("all" if split else None for split in _split_axes(sharding)))
        return jax.device_put(array, jax.NamedSharding(jax.sharding.Mesh(devices, "all"), spec))

    def gather(shards, sharding):
        split = _split_axes(sharding)
        return np.concatenate(shards, split.index(True)) if split else np.asarray(shards[0])

    def run(*arrays):
        placed = [*map(scatter, arrays, executable.get_parameter_shardings())]
        results = executable.execute_sharded(placed).disassemble_into_single_device_arrays()
        return [*map(gather, results, executable.get_output_shardings())]

    return run


def _subnormal(x):
    magnitude = np.abs(np.asarray(x).astype(np.float64))
    return (magnitude > 0) & (magnitude < np.finfo(np.float32).tiny)


def _block(block, name="block"):
    return block and f"{name} = array<i64: {', '.join(map(str, block))}>"


def _float(name, value):
    return f"{name} = 0x{np.float32(value).view(np.uint32):08X} : f32"


@dataclass
class Value:
    name: str
    expected: np.ndarray
    # Where an f32 subnormal took part, which XLA may flush.
    flushable: np.ndarray
    # The error that a free order of summation allows. None asks for the same bits.
    tolerance: np.ndarray | None = None
    # Whether XLA computes it on every target.
    in_host: bool = False

    @property
    def type(self):
        axes = "".join(f"{length}x" for length in self.expected.shape)
        return f"tensor<{axes}{ELEMENT_TYPES[self.expected.dtype.type]}>"

    @property
    def fmt(self):
        return _FORMATS[self.expected.dtype.type]


class Program:
    def __init__(self):
        self._inputs, self._lines, self._outputs = [], [], []

    def input(self, array):
        array = np.asarray(array, order="C")
        flushable = _subnormal(array) & (array.dtype != E8M0)
        self._inputs.append(Value(f"%in{len(self._inputs)}", array, flushable))
        return self._inputs[-1]

    def output(self, value, label, golden=None):
        """Returns `value`. With `golden`, those are the bits that it must have."""
        if golden is not None:
            value = Value(value.name, golden.view(value.expected.dtype), value.flushable)
        self._outputs.append((value, label))

    def _emit(self, op, operands, attributes, *results):
        """`results` are pairs of an expected array and where it is flushable."""
        values = [
            Value(f"%v{len(self._lines)}_{i}", np.asarray(array), np.asarray(flushable))
            for i, (array, flushable) in enumerate(results)
        ]
        self._lines.append(
            f"{_names(values)} = fp8.{op} {_names(operands)} "
            f"{{{', '.join(filter(None, attributes))}}} "
            f": ({_types(operands)}) -> ({_types(values)})"
        )
        return values if len(values) > 1 else values[0]

    def amax(self, x, block=None):
        amax = reference.amax(x.expected, block)
        return self._emit("amax", [x], [_block(block)], (amax, _subnormal(amax)))

    def scale(self, rule, source, target=None, epsilon=0.0, pow2=False):
        scale, inverse = reference.scales(rule, source.expected, target, epsilon, pow2)
        flushable = source.flushable | _subnormal(scale)
        inverse = inverse.view(E8M0) if inverse.itemsize == 1 else inverse
        attributes = [
            target and _float("target", target),
            epsilon and _float("epsilon", epsilon),
            pow2 and "pow2",
        ]
        tiny_inverse = _subnormal(inverse) & (inverse.dtype != E8M0)
        results = (scale, flushable), (inverse, flushable | tiny_inverse)
        return self._emit(f"scale {rule}", [source], attributes, *results)

    def quantize(self, x, scale, fmt, block=None):
        codes = reference.quantize(x.expected, scale.expected, fmt, block)
        flushable = x.flushable | reference.expand(scale.flushable, codes.shape, block)
        result = codes.view(reference.STORAGE[fmt]), flushable
        return self._emit("quantize", [x, scale], [_block(block)], result)

    def dequantize(self, codes, inverse, dtype, block=None):
        operand = codes.expected, inverse.expected, codes.fmt, block
        tiny = inverse.flushable | _subnormal(inverse.expected)
        flushable = codes.flushable | reference.expand(tiny, codes.expected.shape, block)
        flushable |= _subnormal(reference.exact_value(*operand))
        result = reference.dequantize(*operand, dtype), flushable
        value = self._emit("dequantize", [codes, inverse], [_block(block)], result)
        value.in_host = True
        return value

    def transpose(self, x):
        return self._emit("transpose", [x], [], (x.expected.mT, x.flushable.mT))

    @reference.quiet
    def dot(self, lhs, rhs, dtype, split_accumulator=True, depth_first=False):
        """An operand is (codes, inverse scales, block)."""
        a, b = (
            reference.exact_value(codes.expected, inverse.expected, codes.fmt, block)
            for codes, inverse, block in (lhs, rhs)
        )
        attributes = [_block(lhs[2], "lhs_block"), _block(rhs[2], "rhs_block")]
        attributes.append(split_accumulator and "split_accumulator")
        if depth_first:
            attributes.append("depth_first")
            lhs, rhs = (
                (codes, self.transpose(inverse) if block[-2] == 1 else inverse)
                for codes, inverse, block in (lhs, rhs)
            )
        exact = a @ b.mT
        value = self._emit("dot", [*lhs[:2], *rhs[:2]], attributes, (exact.astype(dtype), False))
        value.tolerance = _allow_for_order(exact, np.abs(a) @ np.abs(b).mT, a.shape[-1], dtype)
        return value

    def cast_groups(self, x, ends, fmt, rule, block):
        """An operand for `dot_groups`, with its exact values. (0, 0) is one scale for a group."""
        attribute = [any(block) and _block(block)]
        amax = group_reference.amax(x.expected, ends.expected, block)
        amax = self._emit("amax", [x, ends], attribute, (amax, False))
        scale, inverse = self.scale(rule, amax, reference.LARGEST[fmt])
        codes = group_reference.quantize(x.expected, scale.expected, fmt, ends.expected, block)
        exact = group_reference.exact_value(codes, inverse.expected, fmt, ends.expected, block)
        codes = codes.view(reference.STORAGE[fmt]), False
        return self._emit("quantize", [x, scale, ends], attribute, codes), inverse, block, exact

    def transpose_groups(self, operand, ends):
        codes, inverse, block, exact = operand
        slot = group_reference.get_slot(block[0])
        moved = group_reference.transpose(codes.expected, ends.expected, slot), False
        codes = self._emit("transpose", [codes, ends], [f"slot = {slot}"], moved)
        return codes, self.transpose(inverse), block[::-1], exact

    def dot_groups(self, lhs, rhs, ends, dtype):
        """`rhs` is a stack of weights with its exact values, or both come from transpose_groups."""
        a, b = lhs[3], rhs[3]
        by = group_reference.multiply_rows if b.ndim == 3 else group_reference.multiply_columns
        blocks = zip((lhs[2], rhs[2]), ("lhs_block", "rhs_block"), strict=True)
        attributes = ["split_accumulator", *(any(x) and _block(x, name) for x, name in blocks)]
        exact, sizes = by(a, b, ends.expected), by(np.abs(a), np.abs(b), ends.expected)
        operands = [*lhs[:2], *rhs[:2], ends]
        value = self._emit("dot", operands, attributes, (exact.astype(dtype), False))
        value.tolerance = _allow_for_order(exact, sizes, max(a.shape), dtype)
        return value

    def roughly(self, op, operands, attributes, *results):
        """An op whose results the test compares itself."""
        return self._emit(op, operands, attributes, *((x, False) for x in results))

    def update_scale(self, scale, history, steps, amax, target, **update):
        operands = [scale, history, steps, amax, target]
        new = reference.update_scale(*(value.expected for value in operands), **update)
        fields = {"history_len": history.expected.shape[1], **update}
        text = ", ".join(f"{name} = {str(value).lower()}" for name, value in fields.items())
        slot = amax.flushable | history.flushable.any(1) | scale.flushable | _subnormal(new[0])
        results = (new[0], slot), (new[1], slot[:, None]), (new[2], False)
        return self._emit("update_scale", operands, [f"update = #fp8.update<{text}>"], *results)

    def text(self, constant_inputs=False):
        outputs = [value for value, _ in self._outputs]
        arguments = ", ".join(f"{value.name}: {value.type}" for value in self._inputs)
        lines = [*self._lines, f"return {_names(outputs)} : {_types(outputs)}"]
        if constant_inputs:
            arguments, lines = "", [*map(_constant, self._inputs), *lines]
        return "\n".join([f"func.func @main({arguments}) -> ({_types(outputs)}) {{", *lines, "}"])

    def run(self, target):
        """`target` is FOLDED, or the pipeline's options."""
        if target == FOLDED:
            module = fp8_opt(self.text(constant_inputs=True), "--canonicalize")
            assert "fp8." not in module, "an op did not fold"
            return load(module.replace("arith.constant", "stablehlo.constant"))()
        module = fp8_opt(self.text(), f"--fp8-pipeline={target}")
        gpu = re.search(r"sm_\d+", target)
        with SimulatedGpu(gpu[0]) if gpu else contextlib.nullcontext():
            return load(module)(*(value.expected for value in self._inputs))

    def check(self, target):
        """Runs, fails with every output that is wrong, and returns the outputs."""
        results, failures = self.run(target), []
        for actual, (value, label) in zip(results, self._outputs, strict=True):
            try:
                _compare(actual, value, label, _may_flush(value, target))
            except AssertionError as error:
                failures.append(str(error))
        assert not failures, f"{len(failures)} outputs are wrong:\n" + "\n".join(failures[:20])
        return results


def _allow_for_order(exact, sizes, depth, dtype):
    # K roundings of partial sums, which add like a random walk, and two for the scales.
    summation = (4 + np.sqrt(depth)) * 2.0**-24 * sizes
    # Rounding can only differ by one step, and only where the sum is that close to a tie.
    low, high = ((exact + d).astype(dtype).astype(np.float64) for d in (-summation, summation))
    return high - low


def _may_flush(value, target):
    """XLA computes it."""
    return PORTABLE in target or (value.in_host and target != FOLDED)


def _names(values):
    return ", ".join(value.name for value in values)


def _types(values):
    return ", ".join(value.type for value in values)


def _constant(value):
    data = f'"0x{value.expected.tobytes().hex()}"' if value.expected.size else ""
    return f"{value.name} = arith.constant dense<{data}> : {value.type}"


def _widen(array):
    return reference.decode(array, "hif8") if array.dtype == np.int8 else array.astype(np.float64)


@reference.quiet
def _compare(actual, value, label, flushes):
    expected = value.expected
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if value.tolerance is not None:
        close = np.abs(_widen(actual) - _widen(expected)) <= value.tolerance
        actual = np.where(close, expected, actual)
    if flushes:
        excused = value.flushable & np.isfinite(_widen(actual)) & ~np.isnan(_widen(expected))
        actual = np.where(excused, expected, actual)
    assert_same_bits(actual, expected, label)
