"""An FP8 linear layer as a `custom_vjp` over the NumPy reference.

It takes fp8opt's options, but reads them by a table of its own and never runs the compiler.
"""

from dataclasses import dataclass

import numpy as np

import reference

_FORMAT_SETS = {
    "e4m3": {"input": "e4m3", "weight": "e4m3", "grad": "e4m3"},
    "hybrid": {"input": "e4m3", "weight": "e4m3", "grad": "e5m2"},
    "e5m2": {"input": "e5m2", "weight": "e5m2", "grad": "e5m2"},
    "hif8": {"input": "hif8", "weight": "hif8", "grad": "hif8"},
    "e4m3fnuz": {"input": "e4m3fnuz", "weight": "e4m3fnuz", "grad": "e4m3fnuz"},
    "hybrid-fnuz": {"input": "e4m3fnuz", "weight": "e4m3fnuz", "grad": "e5m2fnuz"},
    "e5m2fnuz": {"input": "e5m2fnuz", "weight": "e5m2fnuz", "grad": "e5m2fnuz"},
}
_HIF8_TARGETS = {"input": 15.0, "weight": 15.0, "grad": 224.0}

# Every recipe, with every format that it allows on all targets.
RECIPES = [
    *({"recipe": "current", "format": fmt} for fmt in ("e4m3", "hybrid", "e5m2", "hif8")),
    *({"recipe": "delayed", "format": fmt} for fmt in ("e4m3", "hybrid", "e5m2")),
    *(
        {"recipe": recipe, "format": fmt}
        for recipe in ("rowwise", "mxfp8", "mxfp8-32x32", "blockwise")
        for fmt in ("e4m3", "hybrid")
    ),
    {"recipe": "mxfp8", "format": "e4m3", "mx_rounding": "floor"},
]


def describe(options):
    return ",".join(f"{name}={value}" for name, value in options.items())


@dataclass
class Quantizer:
    """How one tensor of a layer is scaled. Blocks are for a matrix that contracts its last axis."""

    fmt: str
    target: float
    rule: str = "ratio"
    block: tuple | None = None
    epsilon: float = 0.0
    pow2: bool = False

    def __call__(self, x):
        return self._quantize(x, reference.amax(x, self.block))

    def _quantize(self, x, source):
        scale, inverse = reference.scales(self.rule, source, self.target, self.epsilon, self.pow2)
        return reference.quantize(x, scale, self.fmt, self.block), inverse, self.fmt, self.block

    def end_step(self):
        pass


class DelayedQuantizer(Quantizer):
    def __init__(self, fmt, options, is_weight=False):
        target = reference.LARGEST[fmt] * 2.0 ** -options.get("margin", 0)
        super().__init__(fmt, target, "stored")
        self.limit = reference.LARGEST[fmt] if is_weight else None
        self.update = {
            "interval": options.get("interval", 1),
            "most_recent": options.get("amax_compute_algo") == "most_recent",
            "pow2": options.get("pow2", False),
        }
        self.scale, self.steps, self.observed = np.float32(0), np.int32(0), np.float32(0)
        self.history = np.zeros(options.get("amax_history_len", 1024), np.float32)

    def __call__(self, x):
        amax, target = reference.amax(x), min(self.target, self.limit or np.inf)
        self.observed = max(self.observed, amax)
        scale = reference.delayed_scale(self.scale, amax, target, self.update["pow2"], self.limit)
        return self._quantize(x, scale)

    def end_step(self):
        self.scale, self.history, self.steps = reference.update_scale(
            self.scale, self.history, self.steps, self.observed, self.target, **self.update
        )
        self.observed = np.float32(0)


def _quantizer(role, options):
    recipe = options.get("recipe", "current")
    per_tensor = recipe in ("current", "tensorwise", "delayed")
    fmt = _FORMAT_SETS[options.get("format", "hybrid" if per_tensor else "e4m3")][role]
    target = _HIF8_TARGETS[role] if fmt == "hif8" else reference.LARGEST[fmt]
    if recipe == "delayed":
        return DelayedQuantizer(fmt, options, role == "weight")
    if recipe in ("mxfp8", "mxfp8-32x32"):
        block = (32, 32) if (recipe, role) == ("mxfp8-32x32", "weight") else (1, 32)
        return Quantizer(fmt, target, options.get("mx_rounding", "rceil"), block)

    def for_role(name, default):
        return options.get(f"{role}_{name}", options.get(name, default))

    block = None if per_tensor else (1, 0)
    if recipe == "blockwise":
        block = (128, 128) if for_role("block_dim", 2 if role == "weight" else 1) == 2 else (1, 128)
    epsilon, pow2 = for_role("amax_epsilon", 0.0), for_role("pow2", not per_tensor)
    return Quantizer(fmt, target, "ratio", block, epsilon, pow2)


class Linear:
    """y = x w^T, for x of [M, K] and w of [N, K]. Delayed scales move only in `end_step`."""

    def __init__(self, options):
        self.quantizers = {role: _quantizer(role, options) for role in ("input", "weight", "grad")}
        self._kept = options.get("keep_gemms", ())
        if options.get("calibrate") or not options.get("enabled", True):
            self._kept = "fprop", "dgrad", "wgrad"

    def __call__(self, x, w, result_type=None):
        import jax  # Here, because the tests of PyTorch use the quantizers, and have no JAX.

        def forward(x, w):
            return self._gemm("fprop", x, "input", w, "weight", result_type or x.dtype), (x, w)

        def backward(saved, dy):
            x, w = saved
            dx = self._gemm("dgrad", dy, "grad", w.T, "weight", x.dtype)
            return dx, self._gemm("wgrad", dy.T, "grad", x.T, "input", w.dtype)

        layer = jax.custom_vjp(lambda x, w: forward(x, w)[0])
        layer.defvjp(forward, backward)
        return layer(x, w)

    def _gemm(self, name, lhs, lhs_role, rhs, rhs_role, dtype):
        import jax

        def compute(lhs, rhs):
            lhs, rhs = np.asarray(lhs), np.asarray(rhs)
            operands = self.quantizers[lhs_role](lhs), self.quantizers[rhs_role](rhs)
            if name in self._kept:
                return (lhs.astype(np.float64) @ rhs.astype(np.float64).T).astype(dtype)
            return reference.dot(*operands).astype(dtype)

        # A callback costs a compilation each time, so it is only for use under jax.jit.
        if not any(isinstance(operand, jax.core.Tracer) for operand in (lhs, rhs)):
            return jax.device_put(compute(lhs, rhs))
        result = jax.ShapeDtypeStruct((lhs.shape[0], rhs.shape[0]), dtype)
        return jax.pure_callback(compute, result, lhs, rhs)

    def end_step(self):
        """Call it once the step's results are ready."""
        for quantizer in self.quantizers.values():
            quantizer.end_step()
