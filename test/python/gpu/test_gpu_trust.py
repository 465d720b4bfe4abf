"""A kernel must match its reference on the card before a step uses it. The card is simulated."""

import json
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fp8opt
import simulated_python
import triton_interpreter
from fp8opt import _device, _jit, _race, check
from simulated_gpu import SimulatedGpu

WRONG_VALUE = "tl.store(out0 + 1, tl.load(out0, K > 0), (M > 0) & (N > 1))"


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Steps take XLA's CPU for an H100."""
    device = types.SimpleNamespace(compute_capability="9.0", local_hardware_id=0)
    monkeypatch.setattr(_jit, "find_device", lambda _: device)
    monkeypatch.setattr(_jit, "is_at_hand", lambda _: True)
    monkeypatch.setenv("FP8_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(triton_interpreter, "run_kernel", simulated_python.plant_faults())
    log = simulated_python.install(tmp_path, monkeypatch)
    with SimulatedGpu() as gpu:
        gpu.count_checks = lambda: len(log.read_text().split())
        yield gpu


def forward(w, x):
    return x @ w


def block(w, x):
    """Its casts hold every kind of reduction, and a mask."""

    def loss(w):
        h = jax.nn.softmax(x - 9) * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True))
        return jnp.square(jax.nn.relu(h @ w["kernel"] + w["bias"])).sum()

    return jax.grad(loss)(w)


def arguments(tokens=16):
    rng = np.random.default_rng(0)
    return [jnp.asarray(rng.normal(size=shape), jnp.float32) for shape in [(32, 32), (tokens, 32)]]


def run(function, *args, **options):
    step = fp8opt.jit(function, min_size=0, **options)
    return step, jax.block_until_ready(step(*args))


def assert_as_on_the_cpu(function, args, results, **options):
    expected = fp8opt.jit(function, target="portable", gpu="sm_90", min_size=0, **options)(*args)
    for ours, theirs in zip(*map(jax.tree.leaves, (results, expected)), strict=True):
        assert np.abs(theirs).max() > 0
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


@pytest.mark.filterwarnings("error:fp8opt")
def test_right_kernels_are_checked_once(card):
    step, y = run(forward, *arguments(), gemm="kernel")
    assert step.report["notes"] == [] and step.report["gemms"][0]["kernel"].startswith("product")
    assert card.launches and (count := card.count_checks()) > 0
    assert_as_on_the_cpu(forward, arguments(), y)
    # Another module has the same kernels.
    run(lambda w, x: (x @ w, x), *arguments(), gemm="kernel")
    assert card.count_checks() == count


def test_a_wrong_kernel_is_replaced_and_the_step_is_right(card, monkeypatch):
    monkeypatch.setenv("FP8_TEST_FAULT", json.dumps({"def product_": WRONG_VALUE}))
    with pytest.warns(UserWarning, match=r"kernel product_\w+ got 1 of 512 values .* wrong on the"):
        step, y = run(forward, *arguments(), gemm="kernel")
    [note] = step.report["notes"]
    assert (
        note.endswith("so portable ops run in its place")
        and "kernel" not in step.report["gemms"][0]
    )
    assert {launch.function.name.partition("_")[0] for launch in card.launches} == {"cast"}
    assert_as_on_the_cpu(forward, arguments(), y)

    # Unchecked, the same fault spoils the result.
    monkeypatch.setattr(_jit, "is_at_hand", lambda _: False)
    assert not np.allclose(run(forward, *arguments(), gemm="kernel")[1], y, atol=0.01)


@pytest.mark.exhaustive
def test_a_crash_is_not_remembered(card, monkeypatch):
    crash = "M.handle.data.item() and __import__('os')._exit(3)"
    monkeypatch.setenv("FP8_TEST_FAULT", json.dumps({"def product_": crash}))
    with pytest.warns(UserWarning, match=r"could not be checked \(its process ended with 3\)"):
        _, y = run(forward, *arguments(), gemm="kernel")
    assert_as_on_the_cpu(forward, arguments(), y)
    monkeypatch.delenv("FP8_TEST_FAULT")
    assert run(forward, *arguments(), gemm="kernel")[0].report["notes"] == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("recipe", ["delayed", "rowwise", "blockwise"])
def test_every_kind_of_kernel_has_a_portable_form(card, monkeypatch, recipe):
    monkeypatch.setenv("FP8_TEST_FAULT", json.dumps({"def ": "tl.store(out0, tl.load(out0 - 1))"}))
    kernel, x = arguments(tokens=21)
    args = {"kernel": kernel, "bias": jnp.linspace(-0.1, 0.1, 32)}, x
    with pytest.warns(UserWarning, match="portable ops run in its place"):
        step, results = run(block, *args, recipe=recipe, gemm="kernel")
    assert {"reduce", "pad", "select", "dot"} <= {
        op for k in step.report["kernels"]["list"] for op in k["ops"]
    }
    assert not card.launches
    assert_as_on_the_cpu(block, args, results, recipe=recipe)


def test_check_writes_a_tuning_file_that_later_compiles_use(card, monkeypatch, capsys):
    """The timings are made up. Ours wins where it is right."""

    def race(jobs, sizes):
        [(_, contenders)] = jobs
        yield [
            _race.Outcome(
                options,
                "a result is 90% off"
                if (options["recipe"], options["gemm"]) == ("rowwise", "kernel")
                else "",
                seconds=1 + (options["gemm"] == "host"),
                wide_seconds=3,
            )
            for options in contenders
        ]

    monkeypatch.setattr(_race, "race", race)
    monkeypatch.setattr(check, "_find_libraries", lambda: ["xla"])
    assert "library" in fp8opt.jit(forward, min_size=0).lower(*arguments())._program.module.report
    with pytest.raises(SystemExit, match="1"):
        check._main(["--recipe=current", "--recipe=rowwise"])
    output = capsys.readouterr().out
    assert (
        "fp8-opt's products | 1000.00 | 3000.00 | 3.00x" in output and "FAILED: a result" in output
    )
    saved = json.loads(check._gpu.find_tuning_path(_device.Card()).read_text())
    assert saved["products"] == {"xla": {"tensor": "kernel", "row": "host"}}
    assert saved["speedups"] == {"xla": {"tensor": 3, "row": 1.5}}
    assert "kernel" in run(forward, *arguments())[0].report["gemms"][0]


def test_a_race_checks_and_times_each_contender():
    contenders = [{"recipe": "delayed", "target": "portable"}, {"recipe": "none"}]
    [[good, bad]] = _race.race([("xla", contenders)], (32, 32, 64))
    assert not good.fault and good.converted == 9 and 0 < good.drift < 0.25
    assert good.seconds > 0 and good.wide_seconds > 0
    assert "recipe" in bad.fault and not bad.seconds
