"""Every GPU kernel of a Llama block, forward and backward, under each family of recipes.

Kernels are compiled for Llama-3-8B's shapes. An image serves other sizes too, so the very same
ones are then interpreted on small matrices. `make test` takes the MLP under one recipe.
"""

import json
import re

import pytest

import kernel_oracle
from gpu_check import body as oracle
from gpu_check import cases, compiling, llama, steps
from simulated_gpu import SimulatedGpu
from triton_builds import ARCHITECTURES, check_machine_code, make_inputs, read_dump, run

RECIPES = [options["recipe"] for options in cases.FAMILIES]
# More than one tile each way, with a part of another.
SMALL = {"B": 2, "R": 144, "C": 272, "M": 144, "N": 272, "K": 256}


def compile_8b(model, folder, **options):
    case = cases.case(options, llama.SIZES_8B, model=model)
    module = compiling.run_pipeline(case, case["options"] | {"dump_kernels": folder})
    return module, read_dump(folder)


def interpret(kernel):
    image = json.loads(kernel.image)
    body = kernel_oracle.find_kernels(kernel.record["module"])[0].body
    pairs = zip(image["sizes"], kernel.record["sizes"], strict=True)
    sizes = [SMALL.get(size["name"], compiled) for size, compiled in pairs]
    # The interpreter is slow for each program, and a band may be a single row.
    if re.match(r"(1x)?[124]xall", kernel.record["plan"]):
        sizes[-2] = 9
    inputs = make_inputs(body, kernel.image, sizes)
    try:
        oracle.check(body, inputs, run(kernel.image, inputs, sizes), tensor_cores=False)
    except oracle.compare.Mismatch as error:
        pytest.fail(f"{error}, with {kernel.record['plan']} of {kernel.record['module']}")


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


@pytest.mark.parametrize(
    ("model", "recipe", "target"),
    [
        exhaustive("mlp", "delayed", "sm_90"),
        *(exhaustive("block", recipe, target) for target in ARCHITECTURES for recipe in RECIPES),
    ],
)
def test_every_kernel_fits_the_gpu_and_follows_its_body(tmp_path, model, recipe, target):
    _, kernels = compile_8b(model, tmp_path, recipe=recipe, target=target)
    for kernel in {kernel.stem: kernel for kernel in kernels}.values():
        check_machine_code(kernel)
        interpret(kernel)
    modules = [kernel.record["module"] for kernel in kernels]
    assert any("fp8.dot" in text and "arith." in text for text in modules)
    assert any("fp8.reduce" in text for text in modules)
    if target == "sm_90" and recipe != "mxfp8":
        plans = [k.record["plan"] for k in kernels if "fp8.dot" in k.record["module"]]
        assert all("descriptors" in plan for plan in plans)


def test_the_casts_around_a_library_s_products_apply_their_scales(tmp_path):
    _, kernels = compile_8b("mlp", tmp_path, recipe="delayed", target="sm_90", gemm="host")
    modules = [kernel.record["module"] for kernel in kernels]
    assert not any("fp8.dot" in text for text in modules)
    fused = [kernel for kernel in kernels if "math.exp" in kernel.record["module"]]
    assert len(fused) == 2 and all("fp8.quantize" in kernel.record["module"] for kernel in fused)
    for kernel in fused:
        check_machine_code(kernel)
        interpret(kernel)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "case",
    [case for case in cases.CASES if case["model"] == "block" and not case["timed"]],
    ids=lambda case: case["label"],
)
def test_a_small_block_stays_near_bf16_on_the_simulated_gpu(case):
    case = case | {"sizes": (64, 128, 256)}
    module = compiling.run_pipeline(case, case["options"] | {"target": "sm_90"})
    with SimulatedGpu() as gpu:
        steps.check_step(case | {"module": module}, on_gpu=False)
    assert gpu.launches
