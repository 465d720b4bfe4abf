"""Seeded random programs on every target, against the reference."""

import zlib

import ml_dtypes
import numpy as np
import pytest

import golden
import reference
from harness import FOLDED, Program, each_target

WIDE = np.float32, ml_dtypes.bfloat16, np.float16
# (rule, block) of a matrix that is contracted along its last axis.
SCALINGS = {
    "current": ("ratio", None),
    "delayed": ("stored", None),
    "rows": ("ratio", (1, 0)),
    "rceil": ("rceil", (1, 32)),
    "floor": ("floor", (1, 32)),
    "mx tiles": ("rceil", (32, 32)),
    "runs": ("ratio", (1, 128)),
    "tiles": ("ratio", (128, 128)),
}
# The scalings of a product's two operands.
PAIRS = [
    ("current", "current"),
    ("delayed", "delayed"),
    ("rows", "rows"),
    ("rceil", "rceil"),
    ("floor", "mx tiles"),
    ("runs", "runs"),
    ("runs", "tiles"),
    ("tiles", "runs"),
]
# Lengths on both sides of each vector, block and tile size.
LENGTHS = 1, 2, 7, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 127, 128, 129, 160, 255, 256, 257


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_shapes(rng, rank):
    """An odd shape, an aligned square, a random one, and one that is empty along some axis."""
    odd, square = 2 * rng.integers(20, 140, rank) + 1, [16 * rng.integers(1, 18)] * rank
    empty = rng.choice(LENGTHS, rank) * (np.arange(rank) != rng.integers(rank))
    return [tuple(map(int, shape)) for shape in (odd, square, rng.choice(LENGTHS, rank), empty)]


@reference.quiet
def random_matrix(rng, shape, dtype, exponent=0, spread=2):
    """Rows and columns of very different sizes, with zeroed blocks, NaNs and infinities."""
    *batch, rows, columns = shape
    x = rng.standard_normal(shape) * 2.0**exponent
    for factors in (*batch, rows, 1), (*batch, 1, columns):
        x *= 2.0 ** rng.uniform(-spread, spread, factors)
    if x.size > 64:
        x[..., : rng.integers(rows), : rng.integers(columns)] *= pick(rng, (0.0, 1.0))
        x[..., rng.integers(rows), :] *= pick(rng, (0.0, 1.0))
        for special in np.nan, pick(rng, (np.inf, -np.inf)):
            if rng.random() < 0.25:
                x[tuple(rng.integers(shape))] = special
    return x.astype(dtype)


class Cast:
    """A scaling, with a random format and settings."""

    def __init__(self, rng, name, batch, fmt=None):
        self.rule, block = SCALINGS[name]
        self.block = block and (1,) * len(batch) + block
        self.fmt = fmt or pick(rng, ("e4m3", "e5m2", "hif8")[: 3 if name == "current" else 2])
        self.settings = {}
        if self.rule != "stored":
            hif8 = self.fmt == "hif8"
            self.settings["target"] = pick(rng, (15, 224)) if hif8 else reference.LARGEST[self.fmt]
        if self.rule == "ratio":
            self.settings |= {"epsilon": pick(rng, (0.0, 1e-3)), "pow2": pick(rng, (False, True))}
        self._stored = np.float32(pick(rng, (0, 2 ** rng.uniform(-4, 12), 2 ** rng.uniform(0, 6))))

    def add(self, program, x, block):
        """Returns (amax, codes, inverse scales)."""
        amax = program.amax(x, block)
        source = program.input(self._stored) if self.rule == "stored" else amax
        scale, inverse = program.scale(self.rule, source, **self.settings)
        return amax, program.quantize(x, scale, self.fmt, block), inverse


def add_casts(program, rng, name, batch, dtype):
    """Both copies that a layer makes of a tensor: as it is, and blocked for its transpose."""
    cast = Cast(rng, name, batch)
    across = cast.block and (*cast.block[:-2], cast.block[-1], cast.block[-2])
    for shape in random_shapes(rng, 2):
        # The ends of the type's range bring subnormals, and scales that overflow.
        limits, spread = ml_dtypes.finfo(dtype), pick(rng, (1, 4, 12))
        exponent = pick(rng, (0, rng.integers(-12, 12), limits.minexp, limits.maxexp - 2 * spread))
        x = program.input(random_matrix(rng, batch + shape, dtype, exponent, spread))
        label = f"{name} {cast.fmt} {cast.settings} of {x.type}"
        amax, codes, inverse = cast.add(program, x, cast.block)
        wide = program.dequantize(codes, inverse, dtype, cast.block)
        outputs = {"amax": amax, "codes": codes, "scale_inv": inverse, "dequantized": wide}
        if across != cast.block:
            _, codes, inverse = cast.add(program, x, across)
        outputs["transposed codes"] = program.transpose(codes)
        if across:
            outputs["transposed scale_inv"] = program.transpose(inverse)
        for what, value in outputs.items():
            program.output(value, f"{label}, {what}")


def add_products(program, rng, names, batch, dtype):
    """The operands come from the reference, so that a wrong product is not a cast's fault."""
    casts = [Cast(rng, name, batch) for name in names]
    if "hif8" in (casts[0].fmt, casts[1].fmt):
        casts = [Cast(rng, name, batch, "hif8") for name in names]
    split = pick(rng, (False, True))
    for m, n, k in random_shapes(rng, 3):
        operands, scratch = [], Program()
        for cast, rows in zip(casts, (m, n), strict=True):
            x = scratch.input(random_matrix(rng, (*batch, rows, k), np.float32))
            _, codes, inverse = cast.add(scratch, x, cast.block)
            operands.append((*(program.input(v.expected) for v in (codes, inverse)), cast.block))
        # Only a GPU's kernels get their scales so, but they are checked against the CPU's.
        has_blocks = all(cast.block and cast.block[-1] for cast in casts)
        y = program.dot(*operands, dtype, split, depth_first=has_blocks and m % 2 == 1)
        program.output(y, f"{names}: {operands[0][0].type} by {operands[1][0].type} to {y.type}")


def random_program(add, cases, seed):
    """Over the cases, every wide type occurs with and without a batch axis."""
    rng, program = np.random.default_rng(seed), Program()
    for turn, case in zip(rng.permutation(len(cases)), cases, strict=True):
        batch = (pick(rng, (1, 2, 3, 3, 0)),) if turn < 3 else ()
        add(program, rng, case, batch, WIDE[turn % 3])
    return program


def seed_of(target):
    """Each target gets cases of its own, which widens what the shared lowering is tried on."""
    return zlib.crc32(target.encode())


@each_target(FOLDED)
def test_casts(target):
    random_program(add_casts, list(SCALINGS), seed_of(target)).check(target)


@each_target()
def test_products(target):
    # The library's product is rounded once more, and test_gpu_trust.py compares it.
    kernel = " gemm=kernel" if "sm_" in target else ""
    random_program(add_products, PAIRS, seed_of(target)).check(target + kernel)


@each_target()
def test_delayed_updates(target):
    rng, program = np.random.default_rng(seed_of(target)), Program()
    for slots, length in (37, 1), (5, 1024), (130, 7), (1, 33):

        def amaxes(*shape):
            values = 2.0 ** rng.uniform(-120, 120, shape[:1]) * rng.random(shape[::-1])
            special = rng.choice([0, 0, np.inf, np.nan], shape)
            return np.where(rng.random(shape) * np.prod(shape[1:]) < 0.2, special, values.T)

        history, amax = amaxes(slots, length), amaxes(slots)
        # A file from elsewhere may have a first entry; ours is always 0 between steps.
        # It meets only what a cast can record, which is finite.
        foreign = (rng.random(slots) < 0.2) & np.isfinite(amax)
        history[:, 0] = foreign * 2.0 ** rng.uniform(-9, 9, slots)
        targets = rng.choice([448, 57344], slots) * 2.0 ** rng.integers(-3, 3, slots)
        floats = rng.choice([0, 0.3, 700], slots), history, amax, targets
        scale, history, amax, targets = (program.input(a.astype(np.float32)) for a in floats)
        steps = program.input(rng.integers(100, size=slots, dtype=np.int32))
        update = {key: pick(rng, (False, True)) for key in ("most_recent", "pow2")}
        update["interval"] = pick(rng, (1, 3))
        for value in program.update_scale(scale, history, steps, amax, targets, **update):
            program.output(value, f"{update}, {value.type}")
    program.check(target)


@pytest.mark.parametrize(
    "target", ["target=cpu", pytest.param("target=sm_90", marks=pytest.mark.exhaustive)]
)
def test_unfused_kernels_give_the_same_bits(target):
    program = random_program(add_casts, ["delayed", "rows", "rceil", "tiles"], seed_of(target))
    program.check(f"{target} fuse=on")
    program.check(f"{target} fuse=off")


def test_unfused_kernels_keep_a_subnormal_inverse_scale():
    program = Program()
    x = program.input(np.full((2, 2), 1e-37, np.float32))
    scale, inverse = program.scale("ratio", program.amax(x), 448.0)
    program.output(inverse, "scale_inv")
    program.output(program.quantize(x, scale, "e4m3"), "codes")
    golden.assert_same_bits(program.run("target=cpu fuse=off")[0], inverse.expected)
