"""Compiles each variety of GPU kernel, reads its machine code, and runs it in the interpreter.

By default an architecture is tested only where its code differs. `pytest -m exhaustive` runs the
rest.
"""

import functools
import itertools
import json
import re
from typing import NamedTuple

import numpy as np
import pytest

import reference
from triton_builds import (
    ARCHITECTURES,
    check_machine_code,
    compile_functions,
    compile_images,
    has_contraction,
)
from triton_interpreter import run_image
from triton_kernels import CASTS, PRODUCTS, UPDATES, Kernel, bf16, f32

VARIETIES = {"cast": CASTS, "product": PRODUCTS, "update": UPDATES}

# The shape that a kernel is compiled for, then those that the one image runs on.
SHAPES = {
    ("cast", "aligned"): [(144, 272), (144, 272), (16, 16), (0, 32), (48, 0)],
    ("cast", "ragged"): [(2, 131, 133), (2, 131, 133), (1, 1, 1), (2, 0, 5), (2, 5, 0), (0, 3, 3)],
    ("product", "large"): [(2048, 2048, 128), (130, 264, 384), (0, 8, 128), (3, 8, 0)],
    # Ten rows of tiles are more than one band of programs.
    ("product", "small"): [(8, 8, 16), (600, 72, 144), (1, 8, 16)],
    ("product", "ragged"): [(2, 3, 5, 7), (2, 130, 67, 131), (1, 1, 1, 1), (0, 2, 2, 2)],
    ("update", "ragged"): [(9,), (9,), (1,), (0,)],
}

# For a form, a class of shapes and some architectures, the varieties in `make test`.
BY_DEFAULT = [
    ("cast", "aligned", ["sm_90"], CASTS),
    ("cast", "aligned", ["sm_89"], ["given_scale", "mx"]),
    ("cast", "aligned", ["sm_100", "sm_120"], ["delayed"]),
    ("cast", "ragged", ["sm_90"], ["amax_of_axes", "delayed", "per_entry", "rowwise", "mx"]),
    ("cast", "ragged", ["sm_90"], ["blockwise", "blockwise_tiles"]),
    ("product", "large", ARCHITECTURES, ["fast", "mx", "blockwise_tiles"]),
    ("product", "large", ["sm_89", "sm_90"], ["split"]),
    ("product", "large", ["sm_90"], ["rowwise", "blockwise", "hif8"]),
    ("product", "large", ["sm_100", "sm_120"], ["mx_tiles"]),
    ("product", "small", ["sm_90"], ["rowwise_split", "blockwise_swapped", "hif8_mixed"]),
    ("product", "ragged", ["sm_90"], ["split", "blockwise_tiles"]),
    ("product", "ragged", ["sm_120"], ["mx_tiles", "hif8"]),
    ("update", "ragged", ["sm_90"], UPDATES),
]


class Case(NamedTuple):
    form: str
    name: str
    shapes: str
    target: str

    @property
    def is_default(self):
        return any(
            (form, shapes) == (self.form, self.shapes) and self.target in on and self.name in names
            for form, shapes, on, names in BY_DEFAULT
        )


CASES = [
    Case(form, name, shapes, target)
    for (form, shapes), target in itertools.product(SHAPES, ARCHITECTURES)
    for name in VARIETIES[form]
]


def each_case(keep=lambda case: True):
    cases = [
        pytest.param(
            case, id="-".join(case), marks=[] if case.is_default else pytest.mark.exhaustive
        )
        for case in filter(keep, CASES)
    ]
    return pytest.mark.parametrize("case", cases)


@functools.cache
def function(form, name, shapes):
    kernel = Kernel(VARIETIES[form][name], SHAPES[form, shapes][0])
    return kernel.function(f"{form}_{name}_{shapes}")


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Gives a case's kernel."""

    @functools.cache
    def build_group(target, is_default):
        cases = [c for c in CASES if (c.target, c.is_default) == (target, is_default)]
        texts = [function(case.form, case.name, case.shapes) for case in cases]
        built = compile_functions(texts, target, tmp_path_factory.mktemp("kernels"))
        return dict(zip(cases, built, strict=True))

    return lambda case: build_group(case.target, case.is_default)[case]


@each_case()
def test_matches_the_reference_on_many_shapes(build, case):
    for shape in SHAPES[case.form, case.shapes][1:]:
        Kernel(VARIETIES[case.form][case.name], shape).check(build(case).image)


@each_case()
def test_arithmetic_is_exact(build, case):
    ptx = build(case).ptx
    assert not re.search(r"\.ftz|\.approx|div\.full", ptx)
    if case.form != "product":
        assert not has_contraction(ptx)


@each_case()
def test_machine_code_is_sound(build, case):
    check_machine_code(build(case))


@each_case(lambda case: case.form == "cast" and case.shapes == "aligned")
def test_cast_reads_its_matrix_once_and_moves_16_bytes_at_a_time(build, case):
    kernel = build(case)
    image = json.loads(kernel.image)
    (_, rows), (_, cols) = image["launch"]["grid"][0]
    vectors = rows * cols // (32 * image["launch"]["warps"]) // 16
    width = 4 if image["buffers"][0]["type"] == "f32" else 2
    codes = [b for b in image["buffers"][1:] if [axis[1] for axis in b["shape"]] == [1, 1]]
    assert kernel.ptx.count("ld.global.v4.b32") == vectors * width
    assert kernel.ptx.count("st.global.v4.b32") == vectors * len(codes)


@each_case(lambda case: case.form == "product" and case.shapes != "ragged")
def test_product_moves_16_bytes_at_a_time(build, case):
    ptx = build(case).ptx
    # Short steps of K, and codes that are widened, go by plain copies.
    is_short = case.name.startswith("mx") and case.target == "sm_90"
    if case.target in ("sm_89", "sm_120") or "hif8" in case.name or is_short:
        assert re.search(r"cp\.async\.cg\.shared\.global .*, 0x10", ptx)
    else:
        assert "cp.async.bulk.tensor" in ptx
    assert set(re.findall(r"st\.global\S*", ptx)) == {"st.global.v4.b32"}


def expected_instruction(case):
    block_scaled = case.name.startswith("mx") and case.target in ("sm_100", "sm_120")
    if case.target == "sm_100":
        kind = "f16" if "hif8" in case.name else "f8f6f4"
        return r"tcgen05\S*kind::" + (r"mxf8f6f4\.block_scale\S*" if block_scaled else kind)
    if block_scaled:
        return r"mma\.sync\S*kind::mxf8f6f4\.block_scale\S*"
    operands = r"\.bf16\.bf16" if "hif8" in case.name else r"(\.e4m3|\.e5m2){2}"
    return rf"wgmma\S*{operands}" if case.target == "sm_90" else rf"mma\.sync\S*{operands}\.f32"


@each_case(lambda case: case.form == "product")
def test_product_uses_the_tensor_cores(build, case):
    used = set(re.findall(r"\b(?:wgmma\.mma|mma\.sync|tcgen05\.mma)\S*", build(case).ptx))
    assert used
    assert all(re.fullmatch(expected_instruction(case), name) for name in used), used


@pytest.mark.parametrize("target", ["sm_89", "sm_90"])
def test_split_accumulator_adds_outside_the_tensor_core(build, target):
    fast, split = (build(Case("product", name, "large", target)) for name in ("fast", "split"))
    additions = r"\b(add|fma)\.rn\.f32"
    assert not re.search(additions, fast.ptx)
    assert len(re.findall(additions, split.ptx)) >= 64


@pytest.mark.parametrize("target", ["sm_89", "sm_90"])
@pytest.mark.parametrize("scale", [1.0, 2.0**100])
@reference.quiet
def test_hardware_cast_rounds_once_saturates_and_keeps_nan(build, target, scale):
    """Each tie of both formats and its neighbours, zeros, infinities and NaNs of either sign."""
    bits = (np.arange(2**13, dtype=np.uint32) << 19)[:, None] + np.uint32([0, 1, 2**13, 2**19 - 1])

    def variety(k, shape):
        x = k.input(bits.view(f32).reshape(shape))
        return [k.quantize(x, k.input(f32(scale)), fmt) for fmt in ("e4m3", "e5m2")]

    kernel = build(Case("cast", "given_scale", "aligned", target))
    Kernel(variety, (256, 128)).check(kernel.image)
    assert set(re.findall(r"cvt\S*(?=\.e\dm\dx2)", kernel.ptx)) == {"cvt.rn.satfinite"}


@pytest.mark.parametrize(
    "target",
    [x if x == "sm_90" else pytest.param(x, marks=pytest.mark.exhaustive) for x in ARCHITECTURES],
)
def test_a_product_of_few_rows_is_split_along_k(target, tmp_path):
    names = "split", "rowwise", "blockwise_tiles", "mx"
    texts = [Kernel(PRODUCTS[name], (3, 136, 1072)).function(name) for name in names]
    for name, kernel in zip(names, compile_functions(texts, target, tmp_path), strict=True):
        assert "splits=4" in kernel.record["plan"], kernel.record["flaws"]
        check_machine_code(kernel)
        assert re.search(r"cp\.async\.cg\.shared\.global .*, 0x10", kernel.ptx)
        for shape in (1, 136, 1072), (19, 8, 48):
            Kernel(PRODUCTS[name], shape).check(kernel.image)


def test_dynamic_sizes_assume_nothing():
    text = Kernel(CASTS["delayed"], (48, 48)).function("dynamic").replace("48x", "?x")
    (image,) = compile_images(text, "target=sm_90")
    Kernel(CASTS["delayed"], (37, 3)).check(image)


def sparse(folder, name, shape, dtype):
    """An array whose untouched pages take no memory or disk."""
    return np.memmap(folder / name, dtype, "w+", shape=shape)


def test_cast_reaches_beyond_32_bit_offsets(build, tmp_path):
    rows, cols = 2**16 + 64, 2**16
    x = sparse(tmp_path, "x", (rows, cols), bf16)
    codes = sparse(tmp_path, "codes", (rows, cols), np.uint8)
    transposed = sparse(tmp_path, "transposed", (cols, rows), np.uint8)
    x[-1, -1] = 3
    scale, inverse, amax = (np.full((), 2, f32) for _ in range(3))
    image = build(Case("cast", "delayed", "aligned", "sm_90")).image
    run_image(image, [x, scale, codes, inverse, transposed, amax], only_last_program=True)
    assert codes[-1, -1] == transposed[-1, -1] == reference.encode(6, "e4m3")
    assert amax == 3


def test_product_reaches_beyond_32_bit_offsets(build, tmp_path):
    rows = 2**25 + 1
    lhs = sparse(tmp_path, "lhs", (rows, 128), np.uint8)
    result = sparse(tmp_path, "result", (rows, 128), bf16)
    rhs = np.full((128, 128), reference.encode(2, "e4m3"))
    lhs[-1, -1] = reference.encode(3, "e4m3")
    one = np.ones((), f32)
    image = build(Case("product", "fast", "large", "sm_90")).image
    run_image(image, [lhs, one, rhs, one, result], only_last_program=True)
    assert (result[-1] == 6).all()


def test_interpreter_refuses_an_access_outside_the_buffers(build):
    image = build(Case("cast", "amax", "aligned", "sm_90")).image
    with pytest.raises(IndexError, match="outside"):
        Kernel(CASTS["amax"], (16, 16)).check(image.replace("< R", "<= R"))
