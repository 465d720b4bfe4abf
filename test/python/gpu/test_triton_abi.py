"""A kernel that would be launched with the wrong parameters is refused as it is compiled."""

import json
import os
import types
from pathlib import Path

import pytest

import cubin
from fp8opt import _triton_abi, _triton_compile
from triton_builds import check_machine_code, compile_functions
from triton_kernels import CASTS, PRODUCTS, UPDATES, Kernel

ROOT = Path(__file__).parents[3]
ANNOTATIONS = ["tensordesc<fp8e4nv[128, 128]>", "*fp32", "i32"]
PTX = """.visible .entry k(
	.param .align 64 .b8 k_param_0[128],
	.param .u32 k_param_1,
	.param .u32 k_param_2,
	.param .u64 k_param_3,
	.param .u64 k_param_4,
	.param .u64 .ptr .global .align 1 k_param_5,
	.param .u32 k_param_6,
	.param .u64 .ptr .global .align 1 k_param_7,
	.param .u64 .ptr .global .align 1 k_param_8
)
.reqntid 128
{
"""
MAP = {"swizzle": 3, "elem_size": 1, "elem_type": 0, "block_size": [128, 128], "fp4_padded": False}
METADATA = {
    **dict.fromkeys(["shared", "tmem_size", "global_scratch_size", "profile_scratch_size"], 0),
    **{"launch_cooperative_grid": False, "launch_pdl": False},
    **{"num_ctas": 1, "num_warps": 4, "tensordesc_meta": [MAP]},
}


def check(ptx=PTX, metadata=METADATA):
    _triton_abi.check(ptx, types.SimpleNamespace(**metadata), ANNOTATIONS)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("k_param_8", "k_param_8,\n.param .u64 k_param_9", r"takes .* pointer, u64\), but"),
        (",\n\t.param .u64 .ptr .global .align 1 k_param_8", "", r"takes .* u32, pointer\), but"),
        (".u32 k_param_1", ".u64 k_param_1", r"takes \(b8\[128\], u64"),
        (".u64 k_param_3", ".u64 .ptr .global k_param_3", r"takes \(b8\[128\], u32, u32, pointer"),
        ("[128]", "[256]", r"takes \(b8\[256\]"),
        (".reqntid 128", ".reqntid 1280", "blocks of 128 threads"),
        (".reqntid 128", ".reqntid 128\n.reqnctapercluster 2", "plain blocks"),
        (".entry", ".func", "0 entries"),
    ],
)
def test_another_entry_is_refused(old, new, message):
    check()
    with pytest.raises(_triton_abi.UnknownAbiError, match=message):
        check(PTX.replace(old, new))


def test_other_metadata_is_refused():
    for name in METADATA:
        with pytest.raises(_triton_abi.UnknownAbiError, match=f"has no '{name}'"):
            check(metadata={key: value for key, value in METADATA.items() if key != name})
    for change in {"num_ctas": 2}, {"launch_pdl": True}, {"tensordesc_meta": []}:
        with pytest.raises(_triton_abi.UnknownAbiError):
            check(metadata=METADATA | change)
    assert _triton_abi.read_descriptor(MAP) == {"box": [128, 128], "swizzle": 128}
    for change in {"swizzle": 4}, {"elem_size": 2}, {"is_im2col": True}, {"novelty": 1}:
        with pytest.raises(_triton_abi.UnknownAbiError, match="needs the tensor map"):
            _triton_abi.read_descriptor(MAP | change)


def test_an_unknown_abi_ends_the_compilation(tmp_path, monkeypatch):
    source = 'import triton\n\n@triton.jit\ndef k(x: "*fp32"):\n    pass\n'
    kernel = {"source": source, "multiples": [1], "warps": 1, "stages": 1, "registers": None}
    job = {"capability": 90, "shared": 0, "kernels": {"k": kernel}, "orders": [["k"]]}
    (tmp_path / "kernels.json").write_text(json.dumps(job))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(_triton_abi, "_HIDDEN", ["pointer"])
    with pytest.raises(SystemExit, match=r"cannot launch what Triton 3.* made of k: it takes"):
        _triton_compile.main(tmp_path)
    assert not (tmp_path / "k.json").exists()


@pytest.mark.parametrize(
    "target",
    [
        "sm_90",
        *(pytest.param(t, marks=pytest.mark.exhaustive) for t in ("sm_89", "sm_100", "sm_120")),
    ],
)
def test_pytorchs_triton_compiles_the_kernels(target, tmp_path, monkeypatch):
    python = ROOT / ".venv-torch/bin/python"
    if not python.exists():
        pytest.skip("needs `make setup-torch`")
    monkeypatch.setenv("FP8_PYTHON", str(python))
    kernels = [
        Kernel(CASTS["delayed"], (144, 272)),
        Kernel(PRODUCTS["fast"], (2048, 2048, 128)),
        Kernel(next(iter(UPDATES.values())), (9,)),
    ]
    for built in compile_functions([each.function("f") for each in kernels], target, tmp_path):
        check_machine_code(built)
        image = json.loads(built.image)
        maps = {each["buffer"]: len(each["box"]) for each in image["launch"].get("descriptors", ())}
        passed = []
        for index in range(len(image["buffers"])):
            passed += [128, *[4] * maps[index], *[8] * maps[index]] if index in maps else [8]
        entry = cubin.find_entry(built.stem.with_suffix(".cubin").read_bytes(), image["entry"])
        assert entry.parameter_bytes == [*passed, *[4] * len(image["sizes"]), 8, 8]
        assert entry.threads == (32 * image["launch"]["warps"], 1, 1)
