"""The options that choose which products are converted."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fp8opt
import graphs
from models import flax_models, plain, stacks
from models.common import HIDDEN, SEQ, WIDTH, features, mean_square, weights

PARAMS, BATCH = stacks.make_params(), stacks.make_batch()
ALL = {f"{name}[{index}]" for name in PARAMS for index in range(stacks.DEPTH)}


@functools.cache
def export_stack(form):
    return graphs.export(stacks.gradients(form), PARAMS, BATCH)


def converted_slices(report):
    """Each slice's name, however the layers were written. A slice's products must all agree."""
    found = {True: set(), False: set()}
    for gemm in report["gemms"]:
        if gemm["site"] and "slices" in gemm:
            for index in range(gemm["slices"]):
                is_converted = gemm["converted"] and index not in gemm.get("kept_slices", ())
                found[is_converted].add(f"{gemm['site']}[{index}]")
        elif gemm["site"]:
            found[gemm["converted"]].add(gemm["site"])
    assert not found[True] & found[False]
    return found[True]


def named(*prefixes):
    return {name for name in ALL if name.startswith(prefixes)}


@pytest.mark.parametrize("form", [stacks.unrolled, stacks.scanned])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"weights": "up"}, named("up")),
        ({"weights": 0}, named("down")),
        ({"weights": ["u*", 0]}, ALL),
        ({"include": "up"}, named("up")),
        ({"include": ["up[1]", "down[3]"]}, {"up[1]", "down[3]"}),
        ({"exclude": "d*"}, named("up")),
        ({"exclude": "up[0]", "strict": True}, ALL - {"up[0]"}),
        ({"include": "up", "exclude": "up[2]"}, named("up") - {"up[2]"}),
        ({"min_size": WIDTH}, ALL),
        ({"keep_first": 1, "strict": True}, ALL - {"up[0]", "down[0]"}),
        ({"keep_last": 1}, ALL - {"up[3]", "down[3]"}),
        ({"keep_first": 1, "keep_last": 2}, {"up[1]", "down[1]"}),
    ],
    ids=graphs.describe,
)
def test_what_is_converted(form, options, expected):
    assert converted_slices(graphs.report_of(export_stack(form), **options)) == expected


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("scanned", {"keep_first": 1, "keep_last": 1, "recipe": "delayed", "target": "cpu"}),
        ("scan-remat", {"exclude": "up[2]", "recipe": "mxfp8", "target": "portable"}),
        ("unroll-2", {"include": "down[1]", "recipe": "current", "target": "cpu"}),
    ],
    ids=graphs.describe,
)
def test_kept_slices_of_a_scan_compute_what_kept_layers_do(form, options):
    def run(form):
        step = graphs.jit(stacks.gradients(form), **options)
        return [step(PARAMS, BATCH) for _ in range(2)], step.state.scales()

    (results, scales), expected = run(stacks.FORMS[form]), run(stacks.unrolled)
    # A scan has slots for its kept slices too, which nothing reads.
    graphs.assert_same((results, {name: scales[name] for name in expected[1]}), expected)


def test_a_layer_is_all_the_weights_under_one_number():
    model = flax_models.nnx_sequential()
    function, arguments = model.measured()
    source = graphs.export(function, *arguments)
    for option, kept in ("keep_first", "layers/0/"), ("keep_last", "layers/1/"):
        report = graphs.report_of(source, dpa=True, **{option: 1})
        assert len(graphs.sites(report, converted=False)) == 7
        assert all(g["converted"] != g["site"].startswith(kept) for g in report["gemms"])


def singled_out(params, x):
    bf16 = jnp.bfloat16
    x = x.astype(bf16) @ params["usual"].astype(bf16)
    x = jnp.dot(x, params["highest"].astype(bf16), precision="highest")
    return mean_square(x.astype(jnp.float32) @ params["f32"])


@pytest.mark.parametrize(
    ("include", "converted"),
    [(None, {"usual": "fw"}), (["f32", "highest"], {"f32": "fdw", "highest": "fdw"})],
)
def test_include_overrides_what_the_author_made_precise(include, converted):
    params = weights(usual=(WIDTH, WIDTH), highest=(WIDTH, WIDTH), f32=(WIDTH, HIDDEN))
    source = graphs.export(jax.grad(singled_out), params, features())
    report = graphs.report_of(source, include=include)
    assert graphs.sites(report) == converted
    assert graphs.sites(report, converted=False).keys() == params.keys() - converted.keys()


def test_weights_settles_what_structure_cannot():
    def function(a, b):
        return a @ b

    source = graphs.export(function, *(np.ones((SEQ, SEQ), np.float32),) * 2, locations=False)
    for index in range(2):
        assert graphs.sites(graphs.report_of(source, weights=index)) == {f"arg{index}": "f"}


def compile_mlp(**options):
    model = plain.mlp()
    params = weights(up=(WIDTH, HIDDEN), down=(HIDDEN, 8))
    step = fp8opt.jit(jax.grad(model.function), target="portable", **options)
    step.init(params, *model.inputs)
    return step.report


def test_min_size_looks_at_the_shorter_side():
    assert graphs.sites(compile_mlp()) == graphs.sites(compile_mlp(min_size=9)) == {"up": "fw"}
    assert graphs.sites(compile_mlp(min_size=8)) == {"up": "fw", "down": "fdw"}


def test_strict_names_the_site_and_the_way_out():
    with pytest.raises(fp8opt.Error, match=r"'down' stays in high precision.*min-size=16.*exclude"):
        compile_mlp(strict=True)
    assert graphs.sites(compile_mlp(strict=True, exclude="down")) == {"up": "fw"}


@pytest.mark.parametrize(
    ("option", "pattern"),
    [("weights", "upp"), ("weights", 9), ("include", "*/kernel"), ("exclude", "up[0]")],
)
def test_a_pattern_that_matches_nothing_is_an_error(option, pattern):
    with pytest.raises(fp8opt.Error) as error:
        compile_mlp(**{option: ["down", pattern]})
    assert f"'{pattern}' of option '{option}' matches no" in str(error.value)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"min_size": 64}, "below min-size=64"),
        ({"keep_first": 5}, "keep-first"),
        ({"exclude": "*"}, "exclude"),
    ],
    ids=graphs.describe,
)
def test_a_graph_with_nothing_converted_gets_a_warning_that_says_why(options, why):
    with pytest.warns(UserWarning, match=f"nothing was converted to FP8.*{why}"):
        assert not graphs.sites(compile_mlp(**options))
