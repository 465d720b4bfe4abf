"""fp8opt.search, on small networks whose targets are their own outputs with noise."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fp8opt
import graphs
from fp8opt._search import with_jax
from fp8opt._search.driver import Run
from fp8opt._search.planner import Choice, Planner
from fp8opt._search.survey import WIDE
from pages import Page

WIDTH, ROWS, DEPTH, BUDGET = 64, 128, 4, 0.02
slow = pytest.mark.exhaustive
NAMES = ["h0", '<img src="x">&lt;{a,b}[?*: #', "h2", "h3"]


def draw(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def make_gains(outlier):
    """One input of that layer grows, and its weights shrink, so the function stays the same."""
    gains = np.ones((DEPTH, WIDTH), np.float32)
    if outlier is not None:
        gains[outlier, 3] = 1e6
    return gains


def apply(x, gain, weight):
    return jnp.tanh((x * gain) @ weight)


def unrolled(params, x):
    for name, gain in zip(NAMES, params["gains"], strict=True):
        x = apply(x, gain, params[name])
    return x


def scanned(params, x):
    layers = params["gains"], params["stack"]
    return jax.lax.scan(lambda x, each: (apply(x, *each), None), x, layers)[0]


def make_task(forward, outlier):
    gains = make_gains(outlier)
    stack = draw(DEPTH, WIDTH, WIDTH) / 8 / gains[..., None]
    layers = {"stack": stack} if forward is scanned else dict(zip(NAMES, stack, strict=True))
    params, inputs = {"gains": gains, **layers}, draw(12, ROWS, WIDTH, seed=1)
    targets = jax.jit(forward)(params, inputs) + draw(*inputs.shape, seed=2) / 4

    def loss(params, x, y):
        return jnp.mean((forward(params, x) - y) ** 2)

    return loss, params, list(zip(inputs, targets, strict=True))


def find_rise(loss, params, batches, **options):
    ours, wide = fp8opt.jit(loss, **options), jax.jit(loss)
    narrow, expected = (sum(float(f(params, *x)) for x in batches) for f in (ours, wide))
    return narrow / expected - 1


def list_apart(plan):
    return [layer["name"] for layer in plan.report["search"]["layers"] if "reason" in layer]


@pytest.fixture(scope="module")
def task():
    return make_task(unrolled, outlier=1)


@pytest.fixture(scope="module")
def plan(task):
    loss, params, batches = task
    return fp8opt.search(loss, params, batches[:6], budget=BUDGET, quiet=True)


def test_the_layer_with_outliers_is_set_apart_and_no_other(task, plan, tmp_path):
    loss, params, batches = task
    assert list_apart(plan) == [NAMES[1]] and len(plan.options["layers"]) == 1
    plan.save(path := tmp_path / "recipe.yaml")
    assert find_rise(loss, params, batches[6:], config=path) < BUDGET
    assert find_rise(loss, params, batches[6:], recipe=plan.options["recipe"]) > 10 * BUDGET
    assert plan.gain > 0.1


def test_a_plan_fits_a_step_that_takes_a_train_state(task, plan):
    loss, params, batches = task
    expected = fp8opt.jit(loss, **plan.options)(params, *batches[0])
    step = fp8opt.jit(lambda state, x, y: loss(state["params"], x, y), **plan.options)
    assert step({"params": params, "step": 0}, *batches[0]) == expected


def test_batches_that_cannot_confirm_the_budget_give_a_warning():
    loss, params, batches = make_task(unrolled, outlier=None)
    few = [(x[:16], y[:16] + 4 * draw(16, WIDTH)) for x, y in batches[:2]]
    with pytest.warns(UserWarning, match=r"too few to confirm the budget.* about \d+ times"):
        plan = fp8opt.search(loss, params, few, budget=1e-3, recipes="current", quiet=True)
    assert plan.report["search"]["plan"]["verified"]["noise"] > 5e-4


def test_the_verified_rise_is_that_of_batches_that_did_not_choose(task, plan):
    loss, params, batches = task
    found = plan.report["search"]
    choosing, verifying = found["batches"]["choosing"], found["batches"]["verifying"]
    assert sorted(choosing + verifying) == list(range(6))
    rise = find_rise(loss, params, [batches[i] for i in verifying], **plan.options)
    assert found["plan"]["verified"]["loss"] == pytest.approx(rise, abs=1e-5)
    assert found["plan"]["loss"] == pytest.approx(rise, rel=0.3)


def test_the_table_and_the_page_give_the_reason(plan, tmp_path):
    assert re.search(r"under current, it would take [\d.e+]+ times the budget", plan.table())
    plan.save_report(tmp_path / "plan.html")
    text = (tmp_path / "plan.html").read_text()
    page = Page(text)
    first, *rest = page.get_rows("layers")
    assert first["layer"] == NAMES[1] and "budget" in first["reason"]
    assert [row["reason"] for row in rest] == [""] * 3
    assert "img" not in dict(page.tags)
    dots = [attributes["class"] for tag, attributes in page.tags if tag == "circle"]
    assert dots.count("uniform") == len(plan.report["search"]["candidates"])
    assert dots.count("plan") == 1 and "trial" in dots and ">mxfp8</text>" in text
    plan.save_report(tmp_path / "plan.json")
    assert json.loads((tmp_path / "plan.json").read_text()) == plan.report


def test_a_seed_gives_one_plan_and_progress_is_shown(task, plan, capsys):
    loss, params, batches = task
    assert fp8opt.search(loss, params, iter(batches[:6]), budget=BUDGET).report == plan.report
    printed = capsys.readouterr()
    assert printed.out == plan.table() and "Verifying" in printed.err


def test_one_layer_of_a_scan_is_set_apart_for_training():
    loss, params, batches = make_task(scanned, outlier=2)
    options = {"training": True, "recipes": ["current"], "weight_only": False}
    plan = fp8opt.search(loss, params, batches[:4], budget=0.09, quiet=True, **options)
    assert plan.options["layers"] == {"stack[2]": {"enabled": "off"}}
    step = fp8opt.jit(jax.grad(loss), **plan.options)
    ours, wide = (f(params, *batches[-1])["stack"] for f in (step, jax.jit(jax.grad(loss))))
    assert 0 < np.linalg.norm(ours - wide) / np.linalg.norm(wide) < 0.09**0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 1e-7, "recipes": "current"}, "cannot be met with a gain"),
        pytest.param({"target": "sm_90"}, "on sm_90, FP8 would make no layer faster", marks=slow),
    ],
)
def test_a_search_with_no_gain_says_so(task, options, message, tmp_path):
    loss, params, batches = task
    with pytest.warns(UserWarning, match=message):
        plan = fp8opt.search(loss, params, batches[:3], quiet=True, **options)
    assert plan.gain == 0 and message in plan.table()
    plan.save(path := tmp_path / "recipe.yaml")
    with pytest.warns(UserWarning, match="nothing was converted"):
        assert abs(find_rise(loss, params, batches[:1], config=path)) < 1e-6


def test_a_plan_that_fails_on_other_batches_is_tightened():
    """The batch that chooses has no outliers."""
    loss, params, batches = make_task(unrolled, outlier=None)
    params["h0"][3] = 0
    options = {"budget": BUDGET, "quiet": True, "recipes": "current", "weight_only": False}
    batches = [(x, unrolled(params, x) + x[::-1] / 4) for x, _ in batches[:4]]
    chooser = np.random.default_rng(0).permutation(3)[0]
    for index in {0, 1, 2, 3} - {chooser}:
        batches[index][0][:, 3] = 1e6
    plan = fp8opt.search(loss, params, batches[:3], **options)
    tried = [trial for trial in plan.report["search"]["trials"] if trial["held_out"]]
    assert tried[0]["loss"] > BUDGET > tried[-1]["loss"] and "h0" in list_apart(plan)
    assert find_rise(loss, params, batches[3:], **plan.options) < BUDGET


def test_a_loss_that_no_rounding_suits_leaves_training_the_backward_products(monkeypatch):
    def run(front, choice, _):
        picked = (front.survey.candidates[pick] for pick in choice.picks if pick != WIDE)
        return Run(1, 1.0501 if any("fprop" in each.converted for each in picked) else 1)

    monkeypatch.setattr(with_jax._Front, "run", run)
    # Each tightening then changes only a few of them.
    params = {f"w{i}": draw(WIDTH, WIDTH, seed=i) / 8 for i in range(24)}

    def loss(params, x):
        return sum(jnp.mean((x * (1 + i / 9) @ w) ** 2) for i, w in enumerate(params.values()))

    batches = list(draw(2, ROWS, WIDTH, seed=99))
    options = {"budget": 0.05, "recipes": "current", "weight_only": False, "quiet": True}
    plan = fp8opt.search(loss, params, batches, training=True, **options)
    assert plan.gain > 0 and "fprop" in plan.options["keep-gemms"]
    with pytest.warns(UserWarning, match="each plan that the search tried failed"):
        assert fp8opt.search(loss, params, batches, **options).gain == 0


def test_a_training_plan_has_the_base_that_makes_its_file_short(monkeypatch):
    # The third candidate is the first with its wgrad kept.
    monkeypatch.setattr(Planner, "plan", lambda *_: Choice(0, (0, 2, 2, 2)))
    params = {name: draw(WIDTH, WIDTH, seed=ord(name)) / 8 for name in "abcd"}

    def loss(params, x):
        return sum(jnp.mean((x * (2 + i) @ w) ** 2) for i, w in enumerate(params.values()))

    batches = list(draw(2, ROWS, WIDTH))
    options = {"budget": 0.05, "recipes": "current", "weight_only": False, "quiet": True}
    plan = fp8opt.search(loss, params, batches, training=True, **options)
    assert plan.options["layers"] == {"a": {"recipe": "current"}}
    assert plan.table().startswith("3 of 4 layers run under current keep-gemms=wgrad, 1 under ")
    assert "it would be slower under current keep-gemms=wgrad, and the budget" in plan.table()
    step = fp8opt.jit(jax.value_and_grad(loss), **plan.options)
    step.lower(params, batches[0])
    assert graphs.sites(step.report) == {"a": "fw", "b": "f", "c": "f", "d": "f"}


def branching(params, x):
    def step(x, skips):
        return jax.lax.cond(skips, jnp.tanh, lambda x: jnp.tanh(x @ params["b"]), x), None

    q, k = (jnp.einsum("md,dhe->mhe", x, params[name]) for name in "qk")
    mixed = jax.checkpoint(lambda x: jnp.tanh(jnp.einsum("hed,mhe->dm", params["o"], x)))(q * k)
    return jax.lax.scan(step, mixed.T, jnp.array([False, True, False]))[0]


@slow
def test_estimates_match_trials_in_branches_loops_and_einsums():
    shapes = {"q": (WIDTH, 4, 16), "k": (WIDTH, 4, 16), "o": (4, 16, WIDTH), "b": (WIDTH, WIDTH)}
    params = {k: draw(*shape, seed=ord(k)) / 8 for k, shape in shapes.items()}
    batches = [(x, branching(params, x) + x[::-1] / 4) for x in draw(3, 512, WIDTH, seed=3)]

    def loss(params, x, y):
        return jnp.mean((branching(params, x) - y) ** 2)

    found = fp8opt.search(loss, params, batches, budget=0.5, quiet=True).report["search"]
    assert {layer["name"] for layer in found["layers"]} == set(shapes)
    chosen = [batches[index] for index in found["batches"]["choosing"]]
    for layer in found["layers"]:
        rise = find_rise(loss, params, chosen, include=layer["name"])
        assert layer["own_loss"][0] == pytest.approx(rise, rel=0.35), layer["name"]


def test_layers_that_share_a_cast_are_decided_together():
    params = {name: draw(WIDTH, WIDTH, seed=ord(name)) / 8 for name in "abc"}
    params["a"][3, 5], params["c"][5] = 1e6, 0

    def forward(params, x):
        return (jnp.tanh(x @ params["a"]) + jnp.tanh(x @ params["b"])) @ params["c"]

    def loss(params, batch):
        return jnp.mean((forward(params, batch["x"]) - batch["y"]) ** 2)

    batches = [{"x": x, "y": forward(params, x) + x[::-1] / 2} for x in draw(3, ROWS, WIDTH)]
    plan = fp8opt.search(loss, params, batches, budget=BUDGET, quiet=True, recipes="current")
    assert list_apart(plan) == ["a", "b"]
    assert plan.table().startswith("1 of 3 layers run under current, 2 wide. ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget is a share between 0 and 1"),
        ({"budget": "0.2%"}, "such as 0.002"),
        ({"budget": float("nan")}, "but got nan"),
        ({"gradient_budget": 0.1}, "needs training=True"),
        ({"recipe": "rowwise"}, r"recipes=\[...\] limits its choice"),
        ({"recipes": ["delayed"]}, "no such recipe for cpu; it has current, rowwise"),
        ({"gpu": "sm_80"}, "sm_80, which has no FP8 instructions"),
        ({"min_size": 1000}, "no layer that a search could convert: .* below min-size"),
        ({"exclude": "nothing"}, "matches no site"),
    ],
)
def test_bad_options_are_refused(task, options, message):
    loss, params, batches = task
    with pytest.raises(fp8opt.Error, match=message):
        fp8opt.search(loss, params, batches, quiet=True, **options)


def test_bad_batches_and_losses_are_refused(task):
    loss, params, batches = task
    for given, message in [
        (batches[:1], "at least 2 different batches"),
        (batches[:1] * 4, "but got 1"),
        ({"x": batches[0][0]}, "got one dict"),
        ([(x * np.nan, y) for x, y in batches[:2]], "the loss of batch . is nan"),
    ]:
        with pytest.raises(fp8opt.Error, match=message):
            fp8opt.search(loss, params, given, quiet=True)
    with pytest.raises(fp8opt.Error, match="they must be among the parameters"):
        fp8opt.search(lambda s, x, y: loss(params, s * x, y), 1.0, batches[:2], quiet=True)
    with pytest.raises(fp8opt.Error, match=r"one float, but it is float32\[128, 64\]"):
        fp8opt.search(lambda params, x, _: unrolled(params, x), params, batches)
