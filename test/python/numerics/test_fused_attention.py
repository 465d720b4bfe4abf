"""Attention's ops match the reference, on seeded random shapes, masks and formats."""

import ml_dtypes
import numpy as np
import pytest

import reference
from harness import ELEMENT_TYPES, GPUS, Program, each_target

f32, bf16 = np.float32, ml_dtypes.bfloat16
TYPES = {"bf16": "bf16", **{k: ELEMENT_TYPES[v] for k, v in reference.STORAGE.items()}}


class Case:
    """Both passes, each from the reference's own inputs."""

    def __init__(self, program, rng, sizes, formats=("e4m3", "e5m2"), bias=None, **band):
        self.program, self.rng, self.formats, self.band = program, rng, formats, band
        entries, self.group, t, s, d, e = sizes
        heads, self.factor = entries * self.group, float(f32(d**-0.5))
        self.q, self.k = self.make((heads, t, d), 2), self.make((entries, s, d), 1)
        self.v, self.grad = self.make((entries, s, e), 3), self.make((heads, t, e), 1e-3, 1)
        self.rules = [f"factor = {self.factor:.9e} : f32", *(f"{k} = {x}" for k, x in band.items())]
        self.bias, offsets = [], 0.0
        if bias:
            table = rng.standard_normal((entries, s, t if bias == "full" else 1))
            table[rng.random(table.shape) < 0.3] = -np.inf
            table[0, : s // 2] = -np.inf
            table = table.astype(bf16 if bias == "full" else f32)
            self.bias, offsets = [program.input(table)], self.repeat(table.astype(float).mT)
            self.rules.append(f"bias_repeat = {self.group}")
        self.scores = reference.scores(
            self.q[2], self.repeat(self.k[2]), self.factor, offsets, **band
        )
        self.results = {}

    def make(self, shape, size, role=0):
        """Codes, their inverse scale, and their values."""
        x, fmt = (self.rng.standard_normal(shape) * size).astype(f32), self.formats[role]
        if fmt == "bf16":
            return x.astype(bf16), self.program.input(f32(1)), reference.round_to(x, fmt)
        scale, inverse = reference.scales(
            "ratio", reference.amax(x), 15.0 if fmt == "hif8" else 448
        )
        codes = reference.quantize(x, scale, fmt)
        exact = reference.exact_value(codes, inverse, fmt)
        return codes.view(reference.STORAGE[fmt]), self.program.input(inverse), exact

    def repeat(self, x):
        return x.repeat(self.group, 0)

    def give(self, *operands):
        return [x for codes, inverse, _ in operands for x in (self.program.input(codes), inverse)]

    def add(self, op, operands, attributes, **results):
        arrays = (x.astype(f32) for x in results.values())
        values = self.program.roughly(op, [*operands, *self.bias], self.rules + attributes, *arrays)
        for name, value in zip(results, values if len(results) > 1 else [values], strict=True):
            self.program.output(value, f"{name} of {self.scores.shape}, {self.band}")
        return values

    def add_forward(self, tile):
        fmt = "e4m3" if self.formats[0] == "bf16" else self.formats[0]
        scale = 8.0 if fmt == "hif8" else 256.0
        self.figures = reference.attend(self.scores, self.repeat(self.v[2]), fmt, scale, tile)
        operands = self.give(self.q, self.k, (self.v[0].mT, *self.v[1:]))
        attributes = [f"tile = {tile}", f"p_type = {TYPES[fmt]}", f"p_scale = {scale} : f32"]
        self.add("attention", operands, attributes, **dict(zip("oms", self.figures, strict=True)))

    def add_backward(self, stored):
        program, (output, largest, total), grad = self.program, self.figures, self.grad[2]
        delta = (output * grad).sum(-1, keepdims=True)
        figures = [x.astype(f32) for x in (largest, total, delta)]
        p, slopes = reference.attention_slopes(
            self.scores, *figures[:2], grad, self.repeat(self.v[2]), figures[2], self.factor
        )
        operands = [*self.give(self.q, self.k, self.v, self.grad), *map(program.input, figures)]
        scales = [program.input(f32(1))] * 2
        if "bf16" not in self.formats:
            amax = self.add("attention_amax", operands, [], amax=reference.amax(slopes))
            own = reference.delayed_scale(f32(stored), amax.expected, 128.0, pow2=True)
            given, rule = [program.input(f32(stored)), amax], ["target = 128.0 : f32, pow2"]
            scales = [
                program.input(f32(200)),
                program.roughly("scale stored", given, rule, own, own)[0],
            ]
        formats = ("bf16", "bf16") if "bf16" in self.formats else self.formats
        p, slopes = (
            reference.round_to(x * scale.expected, fmt) / scale.expected
            for x, scale, fmt in zip((p, slopes), scales, formats, strict=True)
        )

        def add_up(x):
            return x.reshape(-1, self.group, *x.shape[1:]).sum(1)

        self.add(
            "attention_grad",
            operands + scales,
            [f"p_type = {TYPES[formats[0]]}", f"dp_type = {TYPES[formats[1]]}"],
            dq=slopes @ self.repeat(self.k[2]),
            dk=add_up(slopes.mT @ self.q[2]),
            dv=add_up(p.mT @ grad),
        )


def check(program, target):
    """An f32 score may tip a code, which moves one row. A missing rounding moves all by 1e-3."""
    for actual, (value, label) in zip(program.run(target), program._outputs, strict=True):
        expected = np.atleast_2d(value.expected).astype(np.float64)
        sizes = np.linalg.norm(expected, axis=-1)
        errors = np.linalg.norm(actual - expected, axis=-1) / (sizes + np.median(sizes) + 1e-30)
        assert np.quantile(errors, 0.9) < 2e-5 and errors.max() < 0.1, label


def add_random(program, rng, target, **options):
    most = 150 if target in GPUS else 600
    features = rng.choice([16, 32, 64, 80, 128] if target in GPUS else [5, 16, 40, 64, 128, 256], 2)
    case = Case(
        program, rng, (*rng.integers(1, 3, 2), *rng.integers(9, most, 2), *features), **options
    )
    case.add_forward(rng.choice([64, 128]) if target not in GPUS else 64)
    case.add_backward(stored=rng.choice([0, 2**12]))


@each_target()
def test_random_shapes(target):
    rng, program = np.random.default_rng(0), Program()
    add_random(program, rng, target, bias="keys", first_key=-70, last_key=0)
    if target not in GPUS:
        add_random(program, rng, target, bias="full", formats=("bf16", "bf16"))
    check(program, target)


@pytest.mark.exhaustive
@each_target()
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"last_key": 0},
        {"last_key": -3, "bias": "full"},
        {"first_key": 5, "last_key": 140},
        {"first_key": -20, "formats": ("e4m3", "bf16")},
        {"last_key": 0, "formats": ("bf16", "bf16")},
        {"formats": ("hif8", "hif8")},
        {"formats": ("e5m2", "e5m2"), "bias": "keys"},
    ],
    ids=str,
)
def test_more_random_shapes(target, options):
    rng, program = np.random.default_rng(len(str(options))), Program()
    add_random(program, rng, target, **options)
    check(program, target)
