"""What a search returns."""

import json
import os
from collections.abc import Sequence
from typing import Any

from fp8opt import _report
from fp8opt._errors import warn
from fp8opt._files import PathLike, replace_file
from fp8opt._runtime import call_for_text, with_size
from fp8opt._search import account, patterns
from fp8opt._search.driver import Front, Search
from fp8opt._search.request import Request


class Plan:
    """A recipe for each layer, with the estimates and the trials that led to it."""

    def __init__(self, options: dict[str, Any], report: dict[str, Any]) -> None:
        # For `fp8opt.jit(f, **plan.options)` and `fp8opt.torch.compile`.
        self.options = options
        self.report = report

    @property
    def gain(self) -> float:
        """The estimated share of the layers' time that it saves; 0 if all stay wide."""
        found = self.report["search"]
        return float(1 - found["plan"]["seconds"] / found["wide_seconds"])

    def table(self) -> str:
        return call_for_text("fp8ReportSummarize", *with_size(json.dumps(self.report)))

    def __str__(self) -> str:
        return self.table()

    def save(self, path: PathLike) -> None:
        """Writes a recipe file, for `config=`."""
        if os.fsdecode(path).lower().endswith(".html"):
            return self.save_report(path)
        found = self.report["search"]
        use = "training" if found["training"] else "inference"
        origin = f"From a search for {use} on {found['device']}, with the budget {found['budget']}."
        replace_file(path, patterns.spell_yaml(self.options, [origin]).encode())

    def save_report(self, path: PathLike) -> None:
        """Writes a page, or the report itself if the name ends in `.json`."""
        _report.save(self.report, path, quiet=True)


def find_plan(front: Front, batches: Sequence[Any], request: Request) -> Plan:
    search = Search(front, batches, request)
    choice = search.run()
    options = patterns.spell_options(front.survey, choice, request.selection)
    plan = Plan(options, account.describe(search, choice, options))
    if not request.quiet:
        print(plan.table(), end="")
    if warning := account.find_warning(search, choice):
        warn(warning)
    return plan
