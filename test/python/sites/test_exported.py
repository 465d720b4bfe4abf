"""Graphs as other exporters write them: where their weights are, and what their entries are."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fp8opt
import graphs
import linalg_graphs
from mlp import assert_same_bits

X, W = "tensor<8x32xf32>", "tensor<32x32xf32>"
RANDOM = np.random.default_rng(0)
x = RANDOM.standard_normal((8, 32), np.float32)
up, down = RANDOM.standard_normal((2, 32, 32), np.float32) / 6
HOSTS = "linalg", "stablehlo"


def spell(array):
    return f'dense<"0x{array.tobytes().hex()}"> : {W}'


def multiply(host, result, lhs, rhs, rows=8):
    type_ = f"tensor<{rows}x32xf32>"
    if host == "stablehlo":
        return f'{result} = "stablehlo.dot"({lhs}, {rhs}) : ({type_}, {W}) -> {type_}\n'
    return f"""{result}_0 = arith.constant dense<0.0> : {type_}
      {result} = linalg.matmul ins({lhs}, {rhs} : {type_}, {W})
          outs({result}_0 : {type_}) -> {type_}\n"""


def write_model(host, name="main", weights="", rows=8):
    """Two layers. Unless `weights` defines %up and %down, they are arguments."""
    type_ = f"tensor<{rows}x32xf32>"
    named = [f'%{each}: {W} {{fp8.name = "params.{each}"}}, ' for each in ("up", "down")]
    return f"""func.func @{name}({"" if weights else "".join(named)}%x: {type_}) -> {type_} {{
      {weights}
      {multiply(host, "%h", "%x", "%up", rows)}
      {multiply(host, "%y", "%h", "%down", rows)}
      return %y : {type_}
    }}\n"""


def run(host, module, *arrays, entry=None, folder=None):
    if host == "linalg":
        return linalg_graphs.run(module, arrays, 1, *[f"--entry={entry}"] * bool(entry))[0]
    (folder / "module.mlir").write_text(module)
    return np.asarray(fp8opt.load(folder / "module.mlir", entry=entry)(*arrays))


@pytest.fixture(scope="module")
def expected():
    """Of the model whose weights are arguments."""
    result = graphs.load(graphs.run_tool(write_model("stablehlo"))[0])(up, down, x)[0]
    assert 0.01 < graphs.distance(result, x @ up @ down) < 0.1
    return result


def declare(mutable=""):
    return "".join(
        f"ml_program.global private {mutable} @{name}({spell(array)}) : {W}\n"
        for name, array in (("up", up), ("down", down))
    )


LOADS = f"%up = ml_program.global_load @up : {W}\n%down = ml_program.global_load @down : {W}"


@pytest.mark.parametrize(
    ("host", "mutable"), [("linalg", ""), ("linalg", "mutable"), ("stablehlo", "")]
)
def test_weights_in_globals(host, mutable, expected, tmp_path):
    source = declare(mutable) + write_model(host, weights=LOADS)
    module, report, _ = graphs.run_tool(source, strict=True)
    assert graphs.sites(report) == {"up": "f", "down": "f"}
    assert (up.tobytes().hex().upper() in module) == bool(mutable)
    graphs.assert_same(run(host, module, x, folder=tmp_path), expected)


def test_a_weight_in_a_global_is_trained():
    source = f"""ml_program.global private mutable @w({spell(up)}) : {W}
    func.func @main(%x: {X}) -> {X} {{
      %w = ml_program.global_load @w : {W}
      {multiply("linalg", "%y", "%x", "%w")}
      %g = arith.subf %y, %x : {X}
      %zeros = arith.constant dense<0.0> : {W}
      %dw = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>,
          affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
          ins(%x, %g : {X}, {X}) outs(%zeros : {W}) -> {W}
      %rate = arith.constant dense<0.01> : {W}
      %change = arith.mulf %rate, %dw : {W}
      %old = ml_program.global_load @w : {W}
      %new = arith.subf %old, %change : {W}
      ml_program.global_store @w = %new : {W}
      return %y : {X}
    }}"""
    module, report, _ = graphs.run_tool(source, recipe="delayed", strict=True)
    assert graphs.sites(report) == {"w": "fw"}
    assert graphs.distance(linalg_graphs.run(module, [x], 1, "--steps=30")[0], x) < 0.1


def test_stablehlo_in_its_own_syntax_beside_globals_of_iree(tmp_path):
    source = f"""util.global private @layers.0.weight = {spell(up)}
    func.func @forward(%x: {X}) -> {X} {{
      %w = util.global.load @layers.0.weight : {W}
      %y = stablehlo.dot %x, %w : ({X}, {W}) -> {X}
      return %y : {X}
    }}"""
    module, report, _ = graphs.run_tool(source, strict=True)
    assert graphs.sites(report) == {"layers/0/weight": "f"}
    with pytest.raises(fp8opt.Error, match="keeps values in globals"):
        run("stablehlo", module, x, folder=tmp_path)


@pytest.mark.parametrize("host", HOSTS)
def test_splat_weights(host, tmp_path):
    weights = f"%up = arith.constant dense<0.3> : {W}\n%down = arith.constant dense<-0.7> : {W}"
    module, report, _ = graphs.run_tool(write_model(host, weights=weights), recipe="mxfp8")
    assert graphs.sites(report) == {"const0": "f", "const1": "f"}
    filled = np.full_like(up, 0.3), np.full_like(up, -0.7)
    plain = graphs.run_tool(write_model(host), recipe="mxfp8")[0]
    graphs.assert_same(
        run(host, module, x, folder=tmp_path), run(host, plain, *filled, x, folder=tmp_path)
    )


def test_a_splat_that_is_data_a_start_or_a_factor_is_no_weight():
    ones, halves = np.ones((32, 32), np.float32), np.full((32, 32), 0.5, np.float32)

    def model(a, b, c):
        state = jax.lax.fori_loop(0, 3, lambda _, h: jnp.tanh(b @ h), halves)
        return ones @ a, state, state @ (halves * c)

    source = graphs.export(model, up, up, up, locations=False)
    assert f"dense<1.000000e+00> : {W}" in source
    assert set(graphs.sites(graphs.report_of(source))) == {"arg0", "arg1", "arg2"}


def test_a_splat_may_be_the_gradient_of_a_sum():
    def step(a, b, x):
        h, g = x @ a, np.ones((32, 32), np.float32)
        return h @ b, jnp.einsum("mk,mn->kn", h, g), x.T @ (g @ b.T)

    source = graphs.export(step, up, up, up, locations=False)
    assert graphs.sites(graphs.report_of(source)) == {"arg0": "fw", "arg1": "fdw"}


def test_products_in_composites():
    def layer(x, w):
        return jax.lax.composite(jnp.tanh, "test.tanh")(x @ w)

    def model(params, x, layer=layer):
        with fp8opt.autocast(recipe="mxfp8"):
            h = layer(x, params["up"])
        return layer(h, params["down"])

    params = {"up": up, "down": down}
    step = graphs.jit(
        lambda params, x: model(params, x, jax.lax.composite(layer, "test.layer")),
        target="portable",
        strict=True,
    )
    assert_same_bits(step(params, x), graphs.jit(model, target="portable")(params, x))
    assert [gemm.get("recipe", {}).get("recipe") for gemm in step.report["gemms"]] == [
        "mxfp8",
        None,
    ]
    assert step.lower(params, x).as_text().count("test.tanh") >= 2


@pytest.mark.parametrize("host", HOSTS)
def test_an_entry_of_any_name(host, expected, tmp_path):
    module = graphs.run_tool(write_model(host, "predict"))[0]
    graphs.assert_same(run(host, module, up, down, x, folder=tmp_path), expected)


def test_weights_are_packed_for_an_entry_of_any_name(expected, tmp_path):
    source = write_model("stablehlo", "predict")
    (tmp_path / "module.mlir").write_text(graphs.run_tool(source, reuse_weights=True)[0])
    step = fp8opt.load(tmp_path / "module.mlir")
    graphs.assert_same(step(*step.pack(up, down, x)), expected)


def write_server(host):
    return (
        declare()
        + write_model(host, "prefill", LOADS)
        + write_model(host, "decode", LOADS, rows=1)
        + f"func.func @echo(%x: {X}) -> {X} {{ return %x : {X} }}"
    )


@pytest.mark.parametrize(("host", "target"), [("linalg", "cpu"), ("stablehlo", "portable")])
def test_each_entry_is_converted(host, target, tmp_path):
    module, report, _ = graphs.run_tool(write_server(host), strict=True, target=target)
    assert [(gemm["entry"], gemm["site"], gemm["converted"]) for gemm in report["gemms"]] == [
        (entry, site, True) for entry in ("prefill", "decode") for site in ("up", "down")
    ]
    for entry, rows in ("prefill", 8), ("decode", 1):
        alone = graphs.run_tool(write_model(host, rows=rows), target=target)[0]
        graphs.assert_same(
            run(host, module, x[:rows], entry=entry, folder=tmp_path),
            run(host, alone, up, down, x[:rows], folder=tmp_path),
        )


def test_entries_share_their_scales_by_name(tmp_path):
    path = tmp_path / "module.mlir"
    source = write_server("stablehlo")
    path.write_text(graphs.run_tool(source, recipe="delayed", calibrate=True)[0])
    calibrate = fp8opt.load(path, entry="prefill")
    calibrate(x * 2**20)
    assert set(calibrate.state.scales()) == {
        f"{site}/{tensor}" for site in ("up", "down") for tensor in ("input", "weight")
    }

    path.write_text(graphs.run_tool(source, recipe="delayed")[0])
    decode = fp8opt.load(path, entry="decode", state=calibrate.state)
    assert graphs.distance(decode(x[:1] * 2**20), x[:1] @ up @ down * 2**20) < 0.1
    # It is far too small for the scale that the other entry found.
    assert not decode(x[:1]).any()
    with pytest.raises(fp8opt.Error, match="as `entry`: prefill, decode"):
        fp8opt.load(path)


def choose_experts(params, x, ids):
    experts = jnp.take(params["experts"], ids, axis=0).astype(jnp.bfloat16) * 2
    return jnp.einsum("bk,bkn->bn", x.astype(jnp.bfloat16), experts)


def choose_rows(params, x, ids):
    return jnp.tanh(x) @ params["experts"][0][ids].T


def add_noise(params, x, ids):
    return jnp.tanh(x) @ (
        params["experts"][0] + jax.random.normal(jax.random.key(ids[0]), (32, 32))
    )


def step_twice(params, x, ids):
    for _ in range(2):
        grads = jax.grad(lambda p: jnp.sum(jnp.tanh(x @ p["w"]) ** 2))(params)
        params = jax.tree.map(jnp.subtract, params, grads)
    return params


def per_example(params, x, ids):
    gradient = jax.grad(lambda p, x: jnp.sum(jnp.tanh(x @ p["w"]) ** 2))
    return jax.vmap(gradient, (None, 0))(params, x.reshape(2, 4, 32))


def in_a_condition(params, x, ids):
    return jax.lax.while_loop(lambda h: (h @ params["w"]).sum() > 0, lambda h: h - 1, x)


@pytest.mark.parametrize(
    ("function", "weight"),
    [
        (choose_experts, "experts"),
        (choose_rows, "experts"),
        (add_noise, "experts"),
        (step_twice, "w"),
        (per_example, "w"),
        (in_a_condition, "w"),
    ],
    ids=graphs.describe,
)
def test_strict_refuses_a_weight_that_is_no_site_unless_it_is_excluded(function, weight):
    params = {"experts": np.stack([up, down]), "w": up}
    source = graphs.export(function, params, x, np.arange(8, dtype=np.int32) % 2)
    with pytest.raises(AssertionError, match=f"strict is on, but .* '{weight}' stays in high"):
        graphs.run_tool(source, strict=True)
    graphs.run_tool(source, strict=True, exclude=weight)


def test_strict_allows_products_of_embeddings_and_of_data():
    def model(params, x, ids):
        h = params["table"][ids]
        return h @ h.T, jnp.tanh(x @ params["w"]) @ x.T @ x[ids]

    source = graphs.export(model, {"table": up, "w": down}, x, np.arange(8, dtype=np.int32))
    assert graphs.sites(graphs.report_of(source, strict=True)) == {"w": "f"}
