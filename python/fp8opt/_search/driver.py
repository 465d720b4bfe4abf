"""The course of a search: weigh, plan, try, and tighten until the plan holds."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fp8opt._errors import Error
from fp8opt._search import meter
from fp8opt._search.harm import find_harm
from fp8opt._search.patterns import choose_base
from fp8opt._search.planner import Choice, Planner
from fp8opt._search.request import Request
from fp8opt._search.survey import WIDE, Survey, find_units

_MOST_CALIBRATIONS, _MOST_VERIFICATIONS = 3, 6
# How far an estimate is taken to be off before any trial, and at least how far a trial is.
_DOUBT, _LEAST_NOISE = 0.3, 0.03
# A trial at this multiple of the budget has met something that the choosing batches lack.
_SURPRISE = 3
# A limit on the loss that only a wide forward pass keeps to.
_NO_RISE = 1e-30


class Run(NamedTuple):
    """One batch, in high precision and under a plan."""

    wide_loss: float
    loss: float
    # Sums of squares: of the gradient's error, and of the wide gradient.
    error: float = 0
    norm: float = 1


class Front(Protocol):
    survey: Survey

    def weigh(self, batch: Any, seed: int) -> tuple[float, Iterator[tuple[str, np.ndarray]]]:
        """The loss, and the meter's figures for each run of a layer."""

    def run(self, choice: Choice, batch: Any) -> Run: ...


class Trial(NamedTuple):
    choice: Choice
    # The loss's relative rise, and the square of the gradient's relative error.
    harm: np.ndarray
    # The standard error of that rise.
    noise: float
    is_held_out: bool
    # The batch that came off worst.
    worst: int


def check_loss(loss: float, number: int) -> None:
    if not math.isfinite(loss):
        raise Error(f"the loss of batch {number} is {loss} in high precision, before any FP8")


class Search:
    def __init__(self, front: Front, batches: Sequence[Any], request: Request) -> None:
        self.request, self.survey = request, front.survey
        self._front, self._batches = front, batches
        self.choosing: list[int] = []
        self.verifying = list(range(len(batches)))
        # Of each batch that chooses: the loss, and each layer's figures.
        self._weighed: list[tuple[float, dict[str, Any]]] = []
        self.budgets = np.array([request.budget, (request.gradient_budget or math.inf) ** 2])
        # Each kind of harm as it was measured, over its estimate.
        self.factors = np.ones(2)
        self.trials: list[Trial] = []
        self.has_given_up = False

    def run(self) -> Choice:
        import tqdm

        order = np.random.default_rng(self.request.seed).permutation(len(self._batches))
        # A measured loss scatters far more than the estimates do.
        count = math.ceil(len(order) / 3)
        total = count + len(order)
        with tqdm.tqdm(
            None, "Weighing", total, False, unit="batch", disable=self.request.quiet
        ) as bar:
            self._bar = bar
            self._weigh(sorted(order[:count].tolist()))
            self._calibrate()
            return self._verify()

    def _each(self, numbers: list[int], label: str) -> Iterator[tuple[int, Any]]:
        self._bar.set_description(label)
        self._bar.total = max(self._bar.total, self._bar.n + len(numbers))
        for number in numbers:
            yield number, self._batches[number]
            self._bar.update()

    def _weigh(self, numbers: list[int]) -> None:
        """Adds batches to those that choose."""
        self.choosing = sorted(self.choosing + numbers)
        self.verifying = [number for number in self.verifying if number not in numbers]
        for number, batch in self._each(numbers, "Weighing") if self.survey.layers else ():
            loss, runs = self._front.weigh(batch, self.request.seed * len(self._batches) + number)
            check_loss(loss, number)
            sums: dict[str, Any] = {}
            for name, figures in runs:
                if not np.isfinite(figures[-1]).all():
                    raise Error(f"in batch {number}, the gradient at '{name}' is not finite")
                sums[name] = sums.get(name, 0) + figures.astype(float)
            self._weighed.append((loss, sums))
        self._build_planner()

    def _build_planner(self) -> None:
        survey, sums = self.survey, [each for _, each in self._weighed]
        for name in [name for name in survey.layers if not any(name in each for each in sums)]:
            survey.leave_out(name, "the search saw no gradient reach it")
        if not survey.layers:
            reasons = (f": for '{name}', {reason}" for name, reason in survey.skipped.items())
            raise Error(f"the model has no layer that a search could convert{next(reasons, '')}")
        if (loss := float(np.mean([each for each, _ in self._weighed]))) == 0:
            raise Error(
                "the loss is 0, so it has no relative rise; use a loss against real targets"
            )

        blank = np.zeros((len(survey.roundings) + 1, meter.COLUMNS))
        by_batch = np.array([[each.get(name, blank) for name in survey.layers] for each in sums])
        self.loss, self.harm = loss, find_harm(survey, by_batch, loss)
        self.seconds = np.stack([layer.seconds for layer in survey.layers.values()])
        self.estimates = np.stack([self.harm.loss, self.harm.gradient.sum(-1)], -1)
        self.units = find_units(survey)
        sizes = np.stack([self.harm.curved, self.estimates[..., 1]], -1)
        self._planner = Planner(self.units, self.seconds, self.estimates, sizes, self.budgets)

    def plan(self, limits: np.ndarray) -> Choice:
        choice = self._planner.plan(limits / self.factors)
        # Training has so many candidates that few layers may be left with the planner's base.
        return choose_base(self.survey, choice) if self.request.is_training else choice

    def estimate(self, choice: Choice) -> np.ndarray:
        return choice.total(self.estimates) * self.factors

    def _expect_noise(self, choice: Choice, batches: int) -> float:
        """The standard error of a rise that is measured on so many batches."""
        return math.sqrt(choice.total(self.harm.variance) / batches)

    def _find_limits(self) -> np.ndarray:
        """Leaves room for the luck of other data."""
        noise = self._expect_noise(self.plan(self.budgets), len(self.verifying))
        return self.budgets * [max(1 - noise / self.request.budget, 0.5), 0.9]

    def _try(self, choice: Choice, is_held_out: bool) -> Trial:
        numbers, runs = self.verifying if is_held_out else self.choosing, []
        for number, batch in self._each(numbers, "Verifying" if is_held_out else "Trying"):
            runs.append(self._front.run(choice, batch))
            check_loss(runs[-1].wide_loss, number)
        wide, narrow, error, norm = np.array(runs).T
        with np.errstate(all="ignore"):
            rises = (narrow - wide) / abs(wide.mean())
            harm = np.array([rises.mean(), error.sum() and error.sum() / norm.sum()])
            scatter = np.nan_to_num(rises.std() / np.sqrt(len(runs) - 1), posinf=0)
            worst = np.argmax(rises / self.budgets[0] + error / norm.mean() / self.budgets[1])
        noise = max(self._expect_noise(choice, len(runs)), float(scatter))
        harm[~np.isfinite(harm)] = np.inf
        self.trials.append(Trial(choice, harm, noise, is_held_out, numbers[worst]))
        return self.trials[-1]

    def _calibrate(self) -> None:
        """Scales the estimates by trials of plans that are near the one it will choose."""
        for _ in range(_MOST_CALIBRATIONS):
            choice = self.plan(self._find_limits())
            if choice.is_wide:
                choice = self._find_mildest()
            if choice.is_wide or any(trial.choice == choice for trial in self.trials):
                return
            expected, trial = self.estimate(choice), self._try(choice, is_held_out=False)
            if not np.isfinite(trial.harm).all():
                return
            # The plan was chosen for its luck on these batches. The weights' share of that, which
            # is about half, shows in the trial too.
            luck = np.array([choice.total(self.harm.own_loss - self.harm.loss) / 2, 0])
            # A trial counts for as much as it stands out from its noise.
            doubt, change = (_DOUBT * expected) ** 2, np.ones(2)
            noise = np.array([trial.noise, 0]) ** 2 + luck**2 + (_LEAST_NOISE * expected) ** 2
            for kind in np.flatnonzero(doubt):
                ratio = max(trial.harm[kind] - luck[kind], 0) / expected[kind]
                change[kind] += (ratio - 1) * doubt[kind] / (doubt[kind] + noise[kind])
            self.factors *= change
            if np.abs(np.log(change)).max() < 0.25:
                return

    def _find_mildest(self) -> Choice:
        """The uniform choice that gains with the least harm; a wide one if none gains."""
        times = self.seconds.sum(0)
        shares = (self.estimates.sum(0) / self.budgets).sum(-1)
        pick = min(np.flatnonzero(times < times[WIDE]).tolist(), key=shares.item, default=WIDE)
        return Choice(pick, (pick,) * len(self.seconds))

    def _verify(self) -> Choice:
        limits, least = self._find_limits(), math.ceil(len(self.verifying) / 2)
        has_risen = False
        for remaining in reversed(range(_MOST_VERIFICATIONS)):
            # Training can gain from the backward products alone, which beats giving up.
            if not remaining and has_risen and self.request.is_training:
                limits[0] = _NO_RISE
            choice = self.plan(limits)
            if choice.is_wide:
                return choice
            trial = self._try(choice, is_held_out=True)
            # The limits left room for rounding's luck, but not for batches that differ in kind.
            unforeseen = trial.noise**2 - self._expect_noise(choice, len(self.verifying)) ** 2
            measured = trial.harm + np.array([math.sqrt(unforeseen), 0])
            if (measured <= self.budgets).all():
                return choice
            has_risen = measured[0] > self.budgets[0]
            if (measured > _SURPRISE * self.budgets).any() and len(self.verifying) > least:
                self._weigh([trial.worst])
                if self.plan(limits) != choice:
                    continue
            for kind in np.flatnonzero(measured > self.budgets):
                # Below this plan's own estimate, so that the next one differs.
                shrink = max(0.9 * self.budgets[kind] / measured[kind], 0.25)
                limits[kind] = shrink * (self.estimate(choice)[kind] or limits[kind])
        self.has_given_up = True
        return Choice(WIDE, (WIDE,) * len(self.seconds))
