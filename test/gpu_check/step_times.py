"""Times what users get from a recipe alone: `fp8opt.jit`, `portable` and `torch.compile`."""

import importlib.util

from fp8opt import _race

_RECIPES = "delayed", "current", "rowwise", "blockwise"


def _list_jobs(target):
    """Inductor compiles one graph at a time, so each recipe gets a process."""
    recipes = [*_RECIPES, "mxfp8"] if int(target.removeprefix("sm_")) >= 100 else _RECIPES
    defaults = [{"recipe": recipe} for recipe in recipes]
    portable = [{"recipe": recipe, "target": "portable"} for recipe in _RECIPES[:3]]
    jobs = [("xla", defaults + portable)]
    if importlib.util.find_spec("torch"):
        jobs += [("torch", [options]) for options in [*defaults, portable[1]]]
    return jobs


def run(target):
    """Yields each step's name, and its fault or else its row of the table."""
    jobs = _list_jobs(target)
    print(_race.HEADER, flush=True)
    for (library, _), outcomes in zip(jobs, _race.race(jobs, _race.SIZES), strict=True):
        for outcome in outcomes:
            call = "fp8opt.jit" if library == "xla" else "torch.compile"
            name = ", ".join([call, *outcome.options.values()])
            if outcome.fault:
                yield name, {"error": outcome.fault}
            else:
                yield name, {"row": _race.format_row(name, outcome)}
