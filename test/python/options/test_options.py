"""Every option changes the result, or is refused by name."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import emulation
import fp8opt
import harness
import layers
import msamp
from layers import Layer

LAYERS = {
    "big": Layer("mk", "kn", {"m": 136, "k": 144, "n": 136}),
    "small": Layer("mk", "kn", {"m": 8, "k": 16, "n": 24}),
}
ONE_LAYER = {"big": LAYERS["big"]}
GAINS = 1.0, 40.0, 0.5, 0.5
ROLES = "input", "weight", "grad"
DELAYED = {"recipe": "delayed"}
ONE_DIMENSIONAL = {"recipe": "blockwise", "weight_block_dim": 1}

# Each table maps an option to (the other options, its value). These the emulation can follow.
NUMERICAL = {
    "enabled": ({}, False),
    "recipe": ({}, "rowwise"),
    "format": ({}, "e5m2"),
    "margin": (DELAYED, 3),
    "interval": (DELAYED, 2),
    "amax_history_len": (DELAYED, 1),
    "amax_compute_algo": (DELAYED, "most_recent"),
    "calibrate": (DELAYED, True),
    "pow2": (DELAYED, True),
    "amax_epsilon": ({}, 1e6),
    "mx_rounding": ({"recipe": "mxfp8"}, "floor"),
    "keep_gemms": ({}, ("dgrad",)),
    **{f"{role}_pow2": ({}, True) for role in ROLES},
    **{f"{role}_amax_epsilon": ({}, 1e6) for role in ROLES},
    **{f"{role}_block_dim": (ONE_DIMENSIONAL, 2) for role in ROLES},
}
# These leave a layer in high precision: (its value, the layer).
SELECTING = {
    "weights": ("*big*", "small"),
    "include": ("small", "big"),
    "exclude": ("small", "small"),
    "layers": ({"*": {"enabled": False}, "b*": {"enabled": True}}, "small"),
    "min_size": (17, "small"),
    "keep_first": (1, "big"),
    "keep_last": (1, "small"),
}
# These change the code, but not what it computes beyond the order of summation.
STRUCTURAL = {
    "target": ({}, "cpu"),
    "split_accumulator": ({}, ("fprop",)),
    "cpu_isa": ({"target": "cpu"}, "generic"),
    "fuse": ({"target": "cpu"}, False),
    "gemm": ({"target": "cpu"}, "host"),
    "stats": ({}, True),
    "gpu": ({}, "sm_90"),
    "library_lacks": ({"gpu": "sm_90"}, "tensor"),
}
# These name the parts of an optimizer that is not recognized.
NAMING = {"parameters": "params", "first_moments": "*/mu/*", "second_moments": "*/nu/*"}


def test_option_tuning():
    """test_tune.py shows it at work."""
    with pytest.raises(fp8opt.Error, match="'tuning' needs a GPU target"):
        results(compiled(target="cpu", tuning="tuning.json"))


def test_option_weight_only():
    """test_weight_only.py checks its values."""
    results(step := compiled(weight_only=True))
    formats = {g["role"]: g["formats"] for g in step.report["gemms"] if g["converted"]}
    assert formats == {"fprop": ["e4m3"], "dgrad": ["e4m3"]}


def test_option_cpu_weight_only():
    gpu = {"gpu": "sm_90", "keep_slow": False}
    for options, count in ({}, 1), (gpu, 2), ({"weight_only": False}, 2):
        results(step := compiled(cpu_weight_only=True, **options))
        assert len(step.report["gemms"][0]["formats"]) == count


def lower_for_gpu(**options):
    (operands,) = layers.make_operands(ONE_LAYER)
    step = compiled(**{"gpu": "sm_90", **options})
    return step.lower(*({"big": a} for a in operands["big"].arguments())).as_text()


def test_option_library():
    assert "scaled_mm" in lower_for_gpu(library="torch")
    with pytest.raises(fp8opt.Error, match="'library' needs a GPU"):
        results(compiled(library="torch"))


def test_option_keep_slow():
    with pytest.warns(UserWarning, match="FP8 would take an estimated"):
        assert "f8E4M3FN" not in lower_for_gpu(keep_slow=True)


@pytest.mark.filterwarnings("ignore:fp8opt")
@pytest.mark.parametrize("card", [{"gpu": "sm_90"}, {"default_target": "sm_90"}, {"gpu": "sm_80"}])
def test_a_named_card_chooses_the_layers_and_its_report_reads_back(card, tmp_path):
    def report(**options):
        step = fp8opt.jit(lambda params, x: x @ params["w"], **options)
        step.lower({"w": np.ones((64, 64), np.float32)}, np.ones((64, 64), np.float32))
        assert [gemm["converted"] for gemm in step.report["gemms"]] == [False]
        return step.report["recipe"]

    recipe = report(**card)
    assert recipe["target"] != "cpu"
    if card != {"gpu": "sm_80"}:  # There, a file that names its recipe asks for emulation.
        (tmp_path / "recipe.json").write_text(json.dumps(recipe))
        assert report(config=tmp_path / "recipe.json") == recipe


@pytest.mark.parametrize("target", ["cpu", "sm_100"])
def test_a_target_that_the_card_cannot_run_is_refused(target):
    with pytest.raises(fp8opt.Error, match=f"target={target} does not run on gpu=sm_90"):
        lower_for_gpu(target=target)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"format": "hif8"}, "formats e4m3"),
        ({"recipe": "blockwise"}, "target=auto"),
        ({"recipe": "mxfp8"}, "recipes current"),
    ],
)
def test_the_warning_of_emulation_names_what_would_help(options, advice):
    with pytest.warns(UserWarning, match=f"emulated.*{advice}"):
        lower_for_gpu(**options)


def test_option_overlap():
    options = {"target": "sm_90", "gemm": "kernel", "keep_gemms": "dgrad,wgrad"}
    assert "resident" in lower_for_gpu(**options)
    assert "resident" not in lower_for_gpu(**options, overlap=True)


def test_option_check_device():
    """test_gpu_trust.py shows it at work."""
    with pytest.raises(fp8opt.Error, match="'check-device' needs a GPU"):
        results(compiled(target="cpu", check_device=0))


def test_option_default_tuning():
    assert "fp8.target" in lower_for_gpu(default_tuning="absent.json")
    with pytest.raises(fp8opt.Error, match=r"cannot read 'absent\.json'"):
        lower_for_gpu(target="sm_90", default_tuning="absent.json")


def test_option_keep_layers():
    """test_layer_kinds.py shows it at work."""
    with pytest.raises(fp8opt.Error, match=r"'keep-layers' .*head, router, adapter"):
        results(compiled(keep_layers="embedding"))


def test_every_option_has_a_case():
    listing = harness.fp8_opt("", "--help").partition("--fp8-pipeline")[2]
    names = re.findall(r"^ {8}--([\w-]+)", re.split(r"\n {0,6}\S", listing)[0], re.MULTILINE)
    own_test = {name.removeprefix("test_option_") for name in globals() if "test_option_" in name}
    covered = {*NUMERICAL, *SELECTING, *STRUCTURAL, *NAMING, *own_test}
    assert {name.replace("-", "_") for name in names} == covered


def compiled(model=ONE_LAYER, **options):
    return layers.exact_jit(layers.step_function(model), **{"target": "portable", **options})


def results(step, model=ONE_LAYER, gains=GAINS):
    return [jax.device_get(result) for _, result in layers.run_steps(step, model, gains=gains)]


def emulated(options):
    linear, steps = emulation.Linear(options), layers.make_operands(ONE_LAYER, gains=GAINS)
    return [step["big"].level(step["big"].emulate(linear)) for step in steps]


def difference(a, b):
    return max(map(layers.distance, jax.tree.leaves(a), jax.tree.leaves(b)))


@pytest.mark.filterwarnings("ignore:.*FP8 is not enabled here")
@pytest.mark.parametrize("name", NUMERICAL)
def test_numerical_option(name):
    others, value = NUMERICAL[name]
    options = {**others, name: value}
    layers.assert_matches_emulation(compiled(**options), ONE_LAYER, options, gains=GAINS)
    assert difference(emulated(options), emulated(others)) > 20 * layers.TOLERANCE["float32"]


@pytest.mark.parametrize("name", SELECTING)
def test_selecting_option(name):
    value, kept = SELECTING[name]
    ((operands, actual),) = layers.run_steps(compiled(LAYERS, **{name: value}), LAYERS)
    for site, operand in operands.items():
        expected = operand.emulate(emulation.Linear({"enabled": site != kept}))
        assert difference(*map(operand.level, (actual[site], expected))) < 1e-5, site


@pytest.mark.parametrize("name", STRUCTURAL)
def test_structural_option(name):
    def code(options):
        step = compiled(**options)
        layers.assert_matches_emulation(step, ONE_LAYER, {})
        (operands,) = layers.make_operands(ONE_LAYER)
        text = step.lower(*({"big": a} for a in operands["big"].arguments())).as_text()
        # The report repeats the options, and so would differ even if they did nothing.
        return re.sub(r'fp8\.report = "[^"]*"|#loc.*', "", text)

    others, value = STRUCTURAL[name]
    assert code({**others, name: value}) != code(others)


@pytest.mark.parametrize(
    ("variable", "recipe", "pow2"),
    [
        ("NVTE_FP8_CURRENT_SCALING_POWER_2_SCALES", "current", True),
        ("NVTE_FP8_BLOCK_SCALING_FP32_SCALES", "blockwise", False),
    ],
)
def test_scale_variable(variable, recipe, pow2, monkeypatch):
    def check(expected, **options):
        step = compiled(recipe=recipe, **options)
        layers.assert_matches_emulation(step, ONE_LAYER, {"recipe": recipe, **expected})

    monkeypatch.setenv(variable, "1")
    check({"pow2": pow2})
    check({"pow2": not pow2}, pow2=not pow2)
    check({"pow2": pow2, "grad_pow2": not pow2}, grad_pow2=not pow2)
    monkeypatch.setenv(variable, "0")
    check({"pow2": not pow2})


def test_option_config(tmp_path):
    (tmp_path / "gaudi.json").write_text('{"fp8_format": "e5m2", "interval": 2}')
    meaning = {"format": "e5m2", "interval": 2, "amax_history_len": 1, **DELAYED}
    step = compiled(config=tmp_path / "gaudi.json")
    layers.assert_matches_emulation(step, ONE_LAYER, meaning, gains=GAINS)


@pytest.mark.parametrize(
    ("in_file", "given", "expected"),
    [("null", None, "cpu"), ("portable", None, "portable"), ("portable", "auto", "cpu")],
)
def test_option_default_target(in_file, given, expected, tmp_path):
    (tmp_path / "recipe.yaml").write_text(f"version: 1\ntarget: {in_file}\n")
    step = fp8opt.jit(forward, config=tmp_path / "recipe.yaml", target=given)
    step.init(*forward_arguments())
    assert step.report["recipe"]["target"] == expected


def test_option_entry():
    assert "fp8.entry" in fp8opt.jit(forward, entry="main").lower(*forward_arguments()).as_text()
    with pytest.raises(fp8opt.Error, match="names 'decode', but the public functions are 'main'"):
        fp8opt.jit(forward, entry="decode").init(*forward_arguments())


def test_option_strict():
    results(compiled(LAYERS, min_size=17), LAYERS)
    with pytest.raises(fp8opt.Error, match="small"):
        results(compiled(LAYERS, min_size=17, strict=True), LAYERS)


def test_option_report(tmp_path):
    step = compiled(report=tmp_path / "report.json")
    results(step)
    assert json.loads((tmp_path / "report.json").read_text()) == step.report


def test_option_dump_kernels(tmp_path):
    results(compiled(target="cpu", dump_kernels=tmp_path))
    assert any("define" in path.read_text() for path in tmp_path.glob("*.ll"))


def forward(params, x):
    return jnp.tanh(x) @ params["w"]


def forward_arguments():
    w, x = np.random.default_rng(0).standard_normal((2, 32, 32), np.float32)
    return {"w": w}, x


def test_option_keep_eval():
    arguments = forward_arguments()
    wide = forward(*arguments)
    with pytest.warns(UserWarning, match="keep-eval is on"):
        assert layers.distance(fp8opt.jit(forward, keep_eval=True)(*arguments), wide) < 1e-6
    assert layers.distance(fp8opt.jit(forward)(*arguments), wide) > 1e-2
    layers.assert_matches_emulation(compiled(keep_eval=True), ONE_LAYER, {})


def test_option_reuse_weights():
    arguments = forward_arguments()
    step = fp8opt.jit(forward, reuse_weights=True)
    packed = step.pack(*arguments)
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(packed[0])) < 2 * arguments[0]["w"].size
    np.testing.assert_array_equal(step(*packed), fp8opt.jit(forward)(*arguments))


def optimizer_report(optimizer=None, sharded=False, **options):
    optimizer, params = optimizer or optax.adam(0.1), msamp.linear_params()
    mesh = jax.sharding.Mesh(np.reshape(jax.devices()[:2], (2, 1)), ("data", "model"))
    batch = msamp.linear_batch(0)
    if sharded:
        batch = jax.device_put(batch, jax.NamedSharding(mesh, jax.P("data")))
    step = fp8opt.jit(msamp.make_step(msamp.linear_loss, optimizer), target="portable", **options)
    state = step.init(params, optimizer.init(params), batch)
    return step.report.get("optimizer"), state


def stored_bytes(**options):
    return optimizer_report(**options)[0]["bytes_after"]


def test_option_msamp_level():
    assert optimizer_report()[0] is None
    assert stored_bytes(msamp_level="O2") < 0.55 * stored_bytes(msamp_level="O1")
    with pytest.raises(fp8opt.Error, match="'reuse-weights' does not go with msamp-level"):
        stored_bytes(msamp_level="O2", reuse_weights=True)


def test_option_use_te():
    def scaled(**options):
        return {name[2:] for name in optimizer_report(msamp_level="O2", **options)[1].scales()}

    assert scaled() == scaled(use_te=False) == {"input", "grad"}
    assert scaled(use_te=True) == scaled(recipe="delayed") == set(ROLES)
    assert scaled(use_te=True, recipe="mxfp8") == set()
    with pytest.raises(fp8opt.Error, match="use-te=off asks for MS-AMP's own scaling"):
        scaled(use_te=False, recipe="delayed")


def test_option_zero_stage():
    sizes = [stored_bytes(msamp_level="O2", sharded=True, zero_stage=stage) for stage in (0, 1, 3)]
    assert sizes[0] > sizes[1] > sizes[2]
    for stage in None, 0, 3:
        with pytest.raises(fp8opt.Error, match="O3 needs zero-stage 1 or 2"):
            stored_bytes(msamp_level="O3", zero_stage=stage)
    with pytest.raises(fp8opt.Error, match="'zero-stage' needs msamp-level"):
        stored_bytes(zero_stage=1)


def test_option_data_axis():
    options = {"msamp_level": "O3", "zero_stage": 1, "sharded": True}
    assert stored_bytes(data_axis="data", **options) < stored_bytes(data_axis="model", **options)
    with pytest.raises(fp8opt.Error, match="'data-axis' needs a zero-stage"):
        stored_bytes(msamp_level="O2", data_axis="data")


@pytest.mark.parametrize("name", NAMING)
def test_naming_option(name):
    options = {"optimizer": optax.adabelief(0.1), "msamp_level": "O2"}
    assert stored_bytes(**options, **NAMING) == stored_bytes(msamp_level="O2")
    with pytest.raises(fp8opt.Error, match="two moments to be named for each parameter"):
        stored_bytes(**options, **{**NAMING, name: None})


def attention(params, x):
    q, k, v = (jnp.tanh(x) @ params[name] for name in "qkv")
    return jax.nn.softmax(q @ k.T) @ v @ params["out"]


def run_attention(**options):
    *weights, x = np.random.default_rng(0).standard_normal((5, 32, 32), np.float32)
    params = {name: w / 8 for name, w in zip(["q", "k", "v", "out"], weights, strict=True)}
    gradients = jax.grad(lambda params, x: jnp.sum(attention(params, x) ** 2))
    step = fp8opt.jit(gradients, **DELAYED, **options)
    return [step(params, x) for _ in range(4)][-1]


def test_option_dpa():
    assert 1e-3 < difference(run_attention(dpa=True), run_attention()) < 0.5


def test_option_mha():
    assert 1e-3 < difference(run_attention(dpa=True, mha=True), run_attention(dpa=True)) < 0.5
    with pytest.raises(fp8opt.Error, match="'mha' needs dpa=on"):
        run_attention(mha=True)


def run_sharded(**options):
    """A step whose weight is gathered over "data", as its first state and its report."""

    def loss(params, x):
        w = jax.lax.all_gather(params["w"], "data", tiled=True)
        return jax.lax.psum(forward({"w": w}, x).sum(), mesh.axis_names)

    mesh = jax.sharding.Mesh(np.reshape(jax.devices()[:4], (2, 2)), ("data", "model"))
    specs = jax.P("data"), jax.P(mesh.axis_names)
    function = jax.grad(jax.shard_map(loss, mesh=mesh, in_specs=specs, out_specs=jax.P()))
    step = fp8opt.jit(function, target="portable", **DELAYED, **options)
    return step.init(*forward_arguments()), step.report


def test_option_reduce_amax():
    assert [len(run_sharded(reduce_amax=on)[0].scales()) for on in (True, False)] == [3, 12]


def test_option_amax_axes():
    assert len(run_sharded(amax_axes=("data", "model"))[0].scales()) == 3
    assert len(run_sharded(amax_axes="model")[0].scales()) == 6


def test_option_param_gather():
    on, off = (run_sharded(param_gather=on)[1]["communication"] for on in (True, False))
    # Three bytes less for each element, and an all-reduce of the weight's amax.
    assert off["bytes_after"] - on["bytes_after"] == 3 * 16 * 32 - 4


def test_each_layer_computes_by_its_own_recipe_wherever_that_is_given(tmp_path):
    own = {"small": {"recipe": "rowwise"}, "big": {"recipe": "mxfp8", "mx_rounding": "floor"}}
    step = compiled(LAYERS, layers={"*": own["small"], "big": own["big"]})
    ((operands, actual),) = layers.run_steps(step, LAYERS)
    for site, operand in operands.items():
        expected = operand.emulate(emulation.Linear(own[site]))
        assert difference(*map(operand.level, (actual[site], expected))) < 1e-5, site

    (tmp_path / "typed.yaml").write_text(
        'layers:\n  "*": {recipe: rowwise}\n  big:\n    recipe: mxfp8\n    mx_rounding: floor\n'
    )
    (tmp_path / "reported.json").write_text(json.dumps(step.report["recipe"]))
    others = [{"config": path} for path in tmp_path.iterdir()]
    for options in *others, {"layers": step.report["recipe"]["layers"]}:
        other = compiled(LAYERS, **options)
        list(layers.run_steps(other, LAYERS))
        assert other.report == step.report


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers: {big: off}", "wrong for 'big' on line 1: it takes options"),
        ("layers: {big: {recipy: mxfp8}}", "did you mean 'recipe'"),
        ("layers: {big: {target: cpu}}", "'target' concerns the whole module"),
        ("layers: [big]", "takes a mapping from patterns to options"),
    ],
)
def test_a_wrong_entry_of_layers_is_named(text, message, tmp_path):
    (tmp_path / "recipe.yaml").write_text(text)
    with pytest.raises(fp8opt.Error, match=message):
        results(compiled(config=tmp_path / "recipe.yaml"))
    with pytest.raises(fp8opt.Error, match="'layers' takes a dict such as"):
        compiled(layers={"big": False})
