"""Every variety of GPU kernel. A variety is a function that fills in a `Kernel` for a shape."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

import reference
from harness import E8M0, Program
from triton_interpreter import run_image

f32, f16, bf16 = np.float32, np.float16, ml_dtypes.bfloat16


class Kernel(Program):
    """A program that is one fp8.kernel, with seeded inputs. Its target is an image."""

    def __init__(self, variety, shape):
        super().__init__()
        self.random = np.random.default_rng(0)
        for index, value in enumerate(variety(self, shape)):
            self.output(value, f"result {index} at {shape}")

    def positive(self, shape, spread=6):
        return np.asarray(np.exp2(self.random.uniform(-spread, spread, shape)), f32)

    def matrix(self, shape, dtype):
        """Rows and columns of unlike size, with special values, zeros and subnormals."""
        x = self.random.normal(size=shape) * self.positive((*shape[:-1], 1), 4)
        x *= self.positive(shape[-1], 4)
        x[..., 32:64, :32] = 0
        x[..., :32, 32:64] *= 1e-40
        specials = [-0.0, np.nan, -np.nan, 1e-41, 6e4][: x.size // 16]
        x.flat[self.random.choice(x.size, len(specials), replace=False)] = specials
        x[..., 129:130, 129:130] = -np.inf
        return self.input(x.astype(dtype))

    def scales(self, matrix, block, dtype=f32, zeros=False):
        scales = self.positive(reference.scale_shape(matrix.expected.shape, block))
        if zeros:
            scales.flat[1::3] = 0
        return self.input(scales.astype(dtype))

    def function(self, name):
        """The program's function, with its body in an fp8.kernel."""
        header, *body, last, _ = self.text().splitlines()
        parameters, results = header.removeprefix("func.func @main").strip(" {").split(" -> ")
        operands = ", ".join(value.name for value in self._inputs)
        types = ", ".join(value.type for value in self._inputs)
        names = ", ".join(f"%r{index}" for index in range(len(self._outputs)))
        region = "\n".join([f"^bb0{parameters}:", *body, last.replace("return", "fp8.yield")])
        return f"""func.func @{name}{parameters} -> {results} {{
          {names} = fp8.kernel({operands}) : ({types}) -> {results} {{
            {region.replace("%in", "%argument")}
          }}
          return {names} : {results[1:-1]}
        }}"""

    def run(self, image):
        outputs = [np.empty(v.expected.shape, v.expected.dtype) for v, _ in self._outputs]
        for output in outputs:
            # A large positive number, which survives if an amax is not cleared.
            output.reshape(-1).view(np.uint8).fill(0x7B)
        run_image(image, [*(value.expected for value in self._inputs), *outputs])
        return outputs


def _batched(block, shape):
    """`block`, for a matrix that may have a batch axis."""
    if block is None or (block == (0, 0) and len(shape) == 2):
        return None
    return (1,) * (len(shape) - 2) + block


@dataclass(frozen=True)
class Copy:
    """One quantize of a cast, and where its scale comes from."""

    fmt: str
    block: tuple | None
    # None if the scale is an input. Otherwise its rule, which starts from an input unless `local`.
    rule: str | None = None
    local: bool = False
    # Which of the codes and their transpose are results.
    layouts: str = "n"
    pow2: bool = False
    epsilon: float = 0.0

    def build(self, k, x):
        block = _batched(self.block, x.expected.shape)
        scale = k.amax(x, block) if self.local else k.scales(x, block, zeros=self.rule is not None)
        inverse = []
        if self.rule:
            target = 15.0 if self.fmt == "hif8" else reference.LARGEST[self.fmt]
            target = None if self.rule == "stored" else target
            scale, *inverse = k.scale(self.rule, scale, target, self.epsilon, self.pow2)
        codes = k.quantize(x, scale, self.fmt, block)
        results = [codes, *inverse] if "n" in self.layouts else []
        if "t" in self.layouts:
            results += [k.transpose(value) for value in [codes, *inverse] if value.expected.ndim]
        return results + [scale] * self.pow2


def cast(dtype, *copies, amax=()):
    def variety(k, shape):
        x = k.matrix(shape, dtype)
        results = [value for copy in copies for value in copy.build(k, x)]
        return results + [k.amax(x, _batched(block, shape)) for block in amax]

    return variety


def product(formats, blocks=(None, None), scales=f32, result=bf16, split=False):
    def operand(k, shape, fmt, block):
        codes = reference.encode(k.random.normal(size=shape), fmt)
        codes, block = k.input(codes.view(reference.STORAGE[fmt])), _batched(block, shape)
        return codes, k.scales(codes, block, scales), block

    def variety(k, shape):
        *batch, m, n, depth = shape
        lhs = operand(k, (*batch, m, depth), formats[0], blocks[0])
        rhs = operand(k, (*batch, n, depth), formats[1], blocks[1])
        return [k.dot(lhs, rhs, result, split)]

    return variety


def update(length, interval=1, most_recent=False, pow2=False):
    def variety(k, shape):
        (slots,) = shape
        history, amax = k.positive((slots, length)), k.positive(slots)
        history[::2, 0] = amax[::3] = 0
        history[3::7, -1] = np.inf
        history[1::5, -1] = 1e6
        state = k.positive(slots), history, np.arange(slots, dtype=np.int32)
        operands = map(k.input, (*state, amax, k.positive(slots)))
        return k.update_scale(*operands, interval=interval, most_recent=most_recent, pow2=pow2)

    return variety


def _both_ways(fmt, length, rule, **options):
    local = length != 0
    return (
        Copy(fmt, (1, length), rule, local, "n", **options),
        Copy(fmt, (length, 1), rule, local, "t", **options),
    )


CASTS = {
    "amax": cast(bf16, amax=[None]),
    "amax_of_axes": cast(f32, amax=[(1, 0), (0, 1), (0, 0)]),
    "amax_of_blocks": cast(f16, amax=[(1, 32), (32, 1), (32, 0)]),
    "given_scale": cast(f32, Copy("e4m3", None), Copy("e5m2", None)),
    "given_blocks": cast(bf16, Copy("e4m3", (1, 32)), Copy("e5m2", (128, 1), layouts="t")),
    "delayed": cast(bf16, Copy("e4m3", None, "stored", layouts="nt"), amax=[None]),
    "current": cast(f16, Copy("e5m2", None, "ratio", layouts="nt", epsilon=0.5)),
    "per_entry": cast(bf16, Copy("e4m3", (0, 0), "ratio", layouts="nt", pow2=True)),
    "hif8": cast(bf16, Copy("hif8", None, "ratio", layouts="nt")),
    "rowwise": cast(bf16, *_both_ways("e4m3", 0, "ratio", pow2=True)),
    "mx": cast(bf16, *_both_ways("e4m3", 32, "rceil")),
    "mx_floor": cast(f32, *_both_ways("e5m2", 32, "floor")),
    "mx_tiles": cast(bf16, Copy("e4m3", (32, 32), "rceil", True, "nt")),
    "blockwise": cast(bf16, *_both_ways("e4m3", 128, "ratio")),
    "blockwise_tiles": cast(f32, Copy("e4m3", (128, 128), "ratio", True, "nt", pow2=True)),
}

PRODUCTS = {
    "fast": product(("e4m3", "e4m3")),
    "split": product(("e5m2", "e4m3"), result=f32, split=True),
    "rowwise": product(("e4m3", "e5m2"), ((1, 0), (1, 0))),
    "rowwise_split": product(("e5m2", "e5m2"), ((1, 0), (0, 0)), result=f32, split=True),
    "mx": product(("e4m3", "e4m3"), ((1, 32), (1, 32)), E8M0),
    "mx_tiles": product(("e5m2", "e4m3"), ((1, 32), (32, 32)), E8M0, f32, split=True),
    "blockwise": product(("e4m3", "e4m3"), ((1, 128), (1, 128)), result=f32, split=True),
    "blockwise_tiles": product(("e4m3", "e4m3"), ((1, 128), (128, 128)), split=True),
    "blockwise_swapped": product(("e4m3", "e4m3"), ((128, 128), (1, 128)), split=True),
    "hif8": product(("hif8", "hif8"), result=f16),
    "hif8_mixed": product(("e4m3", "hif8"), ((0, 64), (24, 64)), result=f32),
}

UPDATES = {
    "longest": update(1500),
    "default": update(1024),
    "short": update(5, interval=3, pow2=True),
    "single": update(1, most_recent=True),
}
