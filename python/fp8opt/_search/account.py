"""A search's report (docs/search.md), which lib/Report shows as a table and as a page."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fp8opt._search.driver import Search
from fp8opt._search.planner import Choice
from fp8opt._search.survey import WIDE

# Multiples of the budget, for the plot.
_FRONT = [2.0**power for power in range(-4, 5)]


def _describe_harm(harm: np.ndarray) -> dict[str, float | None]:
    figures = {"loss": float(harm[0]), "gradient": math.sqrt(harm[1])}
    return {name: value if math.isfinite(value) else None for name, value in figures.items()}


def _describe_choice(search: Search, choice: Choice) -> dict[str, Any]:
    seconds = float(choice.total(search.seconds))
    return {"seconds": seconds, **_describe_harm(search.estimate(choice))}


def _name(search: Search, pick: int) -> str:
    return "wide" if pick == WIDE else str(search.survey.candidates[pick])


def _find_culprit(search: Search, row: list[int], base: int, is_gradient: bool) -> str:
    """The operand or the product that does most of the harm."""
    if is_gradient:
        role = ("fprop", "dgrad", "wgrad")[search.harm.gradient[row, base].sum(0).argmax()]
        return f", most of it in {role}"
    options = [dict(each.options) for each in search.survey.candidates]
    own = {k: v for k, v in options[base].items() if k not in ("format", "keep-gemms")}
    if (alone := own | {"weight-only": "on"}) not in options:
        return ""
    weight, both = (search.harm.loss[row, pick].sum() for pick in (options.index(alone), base))
    return f", most of it from its {'weight' if weight > both / 2 else 'input'}"


def _explain(search: Search, row: list[int], choice: Choice) -> str:
    base = _name(search, choice.base)
    seconds = search.seconds[row].sum(0)
    pick = choice.picks[row[0]]
    if pick == WIDE and seconds[WIDE] <= seconds[choice.base]:
        return f"it would be no faster under {base}"
    own, usual = (search.estimates[row][:, [pick, choice.base]].sum(0) / search.budgets).sum(-1)
    # The base is the one that makes the file short, and may be the more careful.
    if seconds[pick] < seconds[choice.base] and own >= usual:
        return f"it would be slower under {base}, and the budget has room for it"
    shares = search.estimates[row, choice.base].sum(0) * search.factors / search.budgets
    kind = int(shares.argmax())
    size = f"{shares[kind]:.3g} times" if shares[kind] >= 2 else f"{shares[kind]:.1%} of"
    subject = "it" if len(row) == 1 else f"the {len(row)} layers of its input"
    whose = "the gradient's" if kind else "the"
    culprit = _find_culprit(search, row, choice.base, bool(kind))
    return f"under {base}, {subject} would take {size} {whose} budget{culprit}"


def _describe_layers(search: Search, choice: Choice) -> list[dict[str, Any]]:
    rows = {place: row for unit in search.units for row in unit for place in row}
    layers = []
    for place, (name, pick) in enumerate(zip(search.survey.layers, choice.picks, strict=True)):
        harm = search.estimates[place, :WIDE] * search.factors
        layer = {
            "name": name,
            "choice": _name(search, pick),
            "wide_seconds": search.seconds[place, WIDE],
            "seconds": search.seconds[place, :WIDE].tolist(),
            "loss": harm[:, 0].tolist(),
            "own_loss": search.harm.own_loss[place, :WIDE].tolist(),
            "gradient": np.sqrt(harm[:, 1]).tolist(),
        }
        if pick != choice.base and not choice.is_wide:
            layer["reason"] = _explain(search, rows[place], choice)
        layers.append(layer)
    return layers


def find_warning(search: Search, choice: Choice) -> str | None:
    """Why the plan is not what was asked for."""
    device = search.survey.device
    if choice.is_wide and (search.seconds >= search.seconds[:, WIDE:]).all():
        return (
            f"on {device}, FP8 would make no layer faster at this size of batch, so all stay wide; "
            "give the target and the batch_scale that the model will run with"
        )
    if search.has_given_up:
        return (
            "each plan that the search tried failed on the verifying batches, so all layers stay "
            "wide; a few odd examples can do that, so give more batches, or a larger budget"
        )
    if choice.is_wide:
        return f"the budget cannot be met with a gain on {device}, so all layers stay wide"
    # A plan leaves at most half of the budget to chance.
    if (excess := search.trials[-1].noise / (search.request.budget / 2)) > 1:
        return (
            "the batches are too few to confirm the budget: they measure the loss's rise only to "
            f"within {100 * search.trials[-1].noise:.2g}%. It takes about {math.ceil(excess**2)} "
            "times the data, or a larger budget"
        )
    return None


def _list_notes(search: Search, choice: Choice) -> list[str]:
    notes = [warning] if (warning := find_warning(search, choice)) else []
    if missed := search.survey.missed:
        others = f", as do {len(missed) - 1} more" * (len(missed) > 1)
        reason = search.survey.skipped[missed[0]]
        notes.append(f"'{missed[0]}' was not searched and stays wide{others}: {reason}")
    return notes


def describe(search: Search, choice: Choice, options: Mapping[str, Any]) -> dict[str, Any]:
    request, survey, count = search.request, search.survey, len(search.survey.layers)
    noise = 0 if choice.is_wide else search.trials[-1].noise
    plan = {"base": _name(search, choice.base), **_describe_choice(search, choice)}
    if not choice.is_wide:
        plan["verified"] = {**_describe_harm(search.trials[-1].harm), "noise": noise}
    uniform = [
        {
            "name": str(candidate),
            "keeps_products": "keep-gemms" in candidate.options,
            **_describe_choice(search, Choice(pick, (pick,) * count)),
        }
        for pick, candidate in enumerate(survey.candidates)
    ]
    trials = [
        {"seconds": float(x.total(search.seconds)), "held_out": is_held_out, **_describe_harm(harm)}
        for x, harm, _, is_held_out, _ in search.trials
    ]
    front = {search.plan(search.budgets * multiple): multiple for multiple in _FRONT[::-1]}
    found = {
        "training": request.is_training,
        "budget": request.budget,
        "gradient_budget": request.gradient_budget,
        "device": survey.device,
        "timed": survey.is_timed,
        "batch_scale": request.batch_scale,
        "seed": request.seed,
        "batches": {"choosing": search.choosing, "verifying": search.verifying},
        "wide_loss": search.loss,
        "wide_seconds": float(Choice(WIDE, (WIDE,) * count).total(search.seconds)),
        "plan": plan,
        "candidates": uniform,
        "front": [
            {"multiple": multiple, "choices": [*each.picks], **_describe_choice(search, each)}
            for each, multiple in front.items()
        ],
        "trials": trials,
        "layers": _describe_layers(search, choice),
        "skipped": [{"name": name, "reason": reason} for name, reason in survey.skipped.items()],
    }
    notes = _list_notes(search, choice)
    return {"version": 1, "recipe": dict(options), "notes": notes, "search": found}
