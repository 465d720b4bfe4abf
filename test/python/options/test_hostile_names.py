"""Names from a model are data: they reach no kernel, no symbol and no path."""

import json
import re
import subprocess

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

import graphs
import linalg_graphs
from fp8opt import _runtime

# Each has the word, so that any copy of one can be found.
WORD = "CANARY"
NAMES = [
    f'{WORD}"\'\\\n"""\nimport os #',
    f"/../../{WORD}/../x",
    f"-o {WORD} $(touch x) %s {{0}}",
    f"a\0{WORD}\xe9\u2028",
    f"{WORD}]><@ #loc99999",
    WORD * 20_000,
]


def quote(name):
    raw = name if isinstance(name, bytes) else name.encode()
    return '"' + "".join(f"\\{byte:02X}" for byte in raw) + '"'


def write_layers(host, names):
    """A chain of layers. A name is that of a weight, of a location and of a function."""
    t = "tensor<32x32xf32>"
    product = {
        "stablehlo": f'"stablehlo.dot"(%x, %w) : ({t}, {t}) -> {t}',
        "linalg": f"linalg.matmul ins(%x, %w : {t}, {t}) outs(%zero : {t}) -> {t}",
    }[host]
    zero = f"%zero = arith.constant dense<0.0> : {t}" * (host == "linalg")
    arguments, calls, functions = [f"%x0: {t}"], [], []
    for i, name in enumerate(map(quote, names)):
        arguments.append(f"%w{i}: {t} {{fp8.name = {name}}} loc({name})")
        calls.append(f"%x{i + 1} = call @{name}(%x{i}, %w{i}) : ({t}, {t}) -> {t} loc({name})")
        functions.append(
            f"func.func private @{name}(%x: {t}, %w: {t}) -> {t} {{\n"
            f"{zero}\n%y = {product} loc({name}:1:1)\nreturn %y : {t}\n}}"
        )
    head = f"func.func @main({', '.join(arguments)}) -> ({t} {{fp8.name = {quote(names[1])}}}) {{"
    return "\n".join([head, *calls, f"return %x{len(names)} : {t}", "}", *functions])


def list_files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("host", "target"),
    [
        ("stablehlo", "cpu"),
        ("linalg", "cpu"),
        pytest.param("stablehlo", "sm_90", marks=pytest.mark.exhaustive),
    ],
)
def test_kernels_and_their_files_do_not_depend_on_names(tmp_path, monkeypatch, host, target):
    (tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b")
    names, kernels = [*NAMES, b"\xff\xfe" + WORD.encode()], []
    for folder, each in ("plain", [f"w{i}" for i in range(len(names))]), ("odd", names):
        options = {"target": target, "recipe": "delayed"}
        options |= {"dump_kernels": folder, "weights": range(1, len(names) + 1)}
        module, report, _ = graphs.run_tool(
            write_layers(host, each), "--mlir-print-debuginfo", **options
        )
        assert sum(gemm["converted"] for gemm in report["gemms"]) == len(names)
        kernels.append(sorted(re.findall(r'"\{\\22binary[^"]*"', module)))
    assert kernels[0] and kernels[0] == kernels[1]
    dumped = list_files(tmp_path / "a/b/plain")
    assert list_files(tmp_path) == [f"a/b/{f}/{name}" for f in ("odd", "plain") for name in dumped]
    for name in dumped:
        assert WORD.encode() not in (tmp_path / "a/b/odd" / name).read_bytes(), name


def test_fp8_run_writes_only_the_files_that_it_is_given(tmp_path):
    folder = tmp_path / "a/b"
    folder.mkdir(parents=True)
    options = {"target": "cpu", "recipe": "delayed", "calibrate": True, "weights": [1, 2, 3, 4]}
    module = graphs.run_tool(write_layers("linalg", NAMES[:4]), **options)[0]
    command = [_runtime.compiler_path().with_name("fp8-run"), "-", *["--input=1"] * 5]
    command += ["--output=@out.safetensors", "--state=state"]
    # The second run loads the state that the first has saved.
    for _ in range(2):
        subprocess.run(command, input=module, text=True, cwd=folder, check=True)
    assert list_files(tmp_path) == ["a/b/out.safetensors", "a/b/state"]
    np.testing.assert_array_equal(load_file(folder / "out.safetensors")[NAMES[1]], 32**4)
    steps = [value for name, value in load_file(folder / "state").items() if name.endswith("steps")]
    assert steps == [2] * 8


def test_a_symbol_of_the_model_is_not_taken_for_one_of_the_runner_or_of_libm():
    t = "tensor<2xf32>"
    module = f"""
    ml_program.global private mutable @fp8ModuleAllocate(dense<[1.0, 2.0]> : {t}) : {t}
    ml_program.global private mutable @"llvm.global_ctors"(dense<[3.0, 5.0]> : {t}) : {t}
    func.func private @tanhf(%x: f32) -> f32 attributes {{no_inline}} {{ return %x : f32 }}
    func.func private @fp8_step(%x: {t}) -> {t} attributes {{no_inline}} {{ return %x : {t} }}
    func.func @main(%x: f32) -> (f32, {t}) {{
      %0 = call @tanhf(%x) : (f32) -> f32
      %1 = math.tanh %0 : f32
      %2 = ml_program.global_load @fp8ModuleAllocate : {t}
      %3 = ml_program.global_load @"llvm.global_ctors" : {t}
      %4 = arith.addf %2, %3 : {t}
      %5 = call @fp8_step(%4) : ({t}) -> {t}
      return %1, %5 : f32, {t}
    }}"""
    tanh, total = linalg_graphs.run(module, [np.array(30, np.float32)], 2)
    assert (tanh, *total) == (1, 4, 7)


def test_jax_keeps_a_state_for_any_keys_and_mesh_axes(tmp_path):
    # XLA itself aborts on an axis whose name needs escapes. The fuzzers' corpus has one.
    axis = NAMES[4]
    mesh = jax.sharding.Mesh(jax.devices()[:2], (axis,))

    @jax.shard_map(mesh=mesh, in_specs=(jax.P(), jax.P(axis)), out_specs=jax.P(axis))
    def forward(params, x):
        return sum(x @ w for w in params.values())

    params = {name: np.eye(16, dtype=np.float32) for name in NAMES}
    x = np.repeat(np.float32([1, 2]), 16 * 16).reshape(32, 16)
    step = graphs.jit(
        lambda params, x: forward(params, x),
        recipe="delayed",
        calibrate=True,
        reduce_amax=False,
        target="portable",
    )
    np.testing.assert_array_equal(step(params, x), len(NAMES) * x)
    saved = graphs.saved(step.state)
    scales = [float(value) for name, value in saved.items() if name.endswith("input/scale")]
    assert sorted(scales) == [224] * len(NAMES) + [448] * len(NAMES)
    step.state.save(tmp_path / "state")
    step.state.load(tmp_path / "state")
    assert json.loads(step.state._layout.text)["groups"][0]["axes"] == [axis]
