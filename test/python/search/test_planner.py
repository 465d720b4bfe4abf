"""The planner against trying every choice, and the patterns against the compiler."""

import itertools
import json

import jax
import numpy as np
import pytest

import fp8opt
from fp8opt._search.patterns import shorten, spell_yaml
from fp8opt._search.planner import Choice, Planner
from fp8opt._search.survey import WIDE

LIMITS = np.ones(2)


def draw_tables(random, count):
    """Each candidate is slower than the one before, and does less harm."""
    seconds = random.uniform(1, 4, (count, 1)) * [0.5, 0.7, 1]
    return seconds, random.lognormal(-1, 1, (count, 1, 2)) * np.array([1, 0.4, 0])[:, None]


def test_plans_fit_and_are_nearly_the_fastest():
    random, kept = np.random.default_rng(0), []
    everything = [Choice(0, picks) for picks in itertools.product((0, 1, WIDE), repeat=6)]
    for _ in range(20):
        seconds, harm = draw_tables(random, 6)
        choice = Planner([[[i]] for i in range(6)], seconds, harm, harm, LIMITS).plan(LIMITS)
        assert (choice.total(harm) <= LIMITS).all()
        best = min(x.total(seconds) for x in everything if (x.total(harm) <= LIMITS).all())
        wide = seconds[:, WIDE].sum()
        kept.append((wide - choice.total(seconds)) / (wide - best))
    assert np.mean(kept) > 0.93 and min(kept) > 0.75


def test_a_row_has_one_choice_and_a_loop_one_recipe():
    random, units = np.random.default_rng(0), [[[0, 1], [2, 3], [4, 5]], [[6]]]
    seen = set()
    for _ in range(20):
        seconds, harm = draw_tables(random, 7)
        picks = Planner(units, seconds, harm, harm, LIMITS).plan(LIMITS).picks
        assert picks[0:6:2] == picks[1:6:2] and len(set(picks[:6]) - {WIDE}) <= 1
        seen.add(len(set(picks[:6])))
    assert seen == {1, 2}


def test_a_harm_that_dwarfs_the_rest_hides_none_of_it():
    seconds, harm = np.tile([0.5, 1], (4, 1)), np.zeros((4, 2, 2))
    harm[:, 0, 0] = 1e30, 0.6, 0.5, 0.1
    choice = Planner([[[i]] for i in range(4)], seconds, harm, harm, LIMITS).plan(LIMITS)
    assert choice.picks[0] == WIDE and choice.picks.count(WIDE) == 2
    assert choice.total(harm)[0] <= 1


def test_experts_that_are_very_slow_when_wide_can_still_be_set_apart():
    seconds, harm = np.array([[1, 1.05, 200]] * 2 + [[1, 1.4, 2]] * 6), np.zeros((8, 3, 2))
    harm[:2, 0, 0] = 5
    choice = Planner([[[i]] for i in range(8)], seconds, harm, harm, LIMITS).plan(LIMITS)
    assert choice == Choice(0, (1, 1, 0, 0, 0, 0, 0, 0))


BLOCKS = [f"h/{index}/{part}" for index in (0, 1, 2, 10) for part in ("up", "down")]
ODD = ["a*", "ab", "x: #y", "p,q", '"', " s", "é", "on", "1"]


@pytest.mark.parametrize(
    ("names", "count"),
    [(BLOCKS[::2], 1), (BLOCKS[2:5], 2), (BLOCKS[2:6], 1), (BLOCKS[:2], 1), (ODD[:1] + ODD[2:], 8)],
)
def test_patterns_name_just_their_layers(names, count, tmp_path):
    patterns = shorten(names, BLOCKS + ODD)
    assert len(patterns) == count
    params = dict.fromkeys(BLOCKS + ODD, jax.ShapeDtypeStruct((16, 16), "float32"))
    layers = {pattern: {"enabled": "off"} for pattern in patterns}
    for options in {"layers": layers}, {"exclude": ",".join(patterns)}:
        path = tmp_path / "recipe.yaml"
        path.write_text(spell_yaml({"recipe": "current", **options}, []), "utf-8")
        forward = lambda params, x: [x @ w for w in params.values()]  # noqa: E731
        step = fp8opt.jit(forward, config=path, target="portable")
        step.lower(params, params["ab"])
        assert len(step.report["wide"]) == len(names), json.dumps(step.report["wide"])
        assert "ab" not in step.report["wide"]
