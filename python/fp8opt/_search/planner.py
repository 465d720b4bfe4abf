"""Finds a fast choice of candidates whose harm stays within limits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fp8opt._search.survey import WIDE

# What it costs to set a layer apart, as a share of its wide time. It keeps a recipe file short.
_PENALTY = 0.02
# Wide experts can be slower than FP8 by any factor. That cost counts at most this one.
_MOST_GAIN = 4
# Estimates scatter, so another candidate must have less than this share of the base's errors.
_CLEARLY_LESS = 0.8


class Choice(NamedTuple):
    # The candidate of the layers that are not set apart.
    base: int
    # Each layer's candidate.
    picks: tuple[int, ...]

    def total(self, table: np.ndarray) -> np.ndarray:
        """Of a table by layer and candidate."""
        return table[np.arange(len(self.picks)), list(self.picks)].sum(0)

    @property
    def is_wide(self) -> bool:
        return set(self.picks) <= {WIDE}


class Planner:
    """A knapsack in which each unit takes one move: a candidate, with its worst rows left wide."""

    def __init__(
        self,
        units: Sequence[Sequence[Sequence[int]]],
        seconds: np.ndarray,
        harm: np.ndarray,
        sizes: np.ndarray,
        limits: np.ndarray,
    ) -> None:
        """`harm` is [layers, candidates + 1, kinds], and `sizes` is the same without any luck.

        `limits` say how the kinds compare.
        """
        self._seconds, self._harm = seconds, harm
        moves = []
        for index, unit in enumerate(units):
            for candidate in range(seconds.shape[1] - 1):
                losses = [(harm[row, candidate] / limits).sum() for row in unit]
                ordered = [unit[i] for i in np.argsort(losses, kind="stable")]
                for count in range(len(unit), 0, -1):
                    moves.append((index, candidate, [x for row in ordered[:count] for x in row]))
            moves.append((index, WIDE, []))
        wide = np.array([sum(seconds[row, WIDE].sum() for row in unit) for unit in units])
        self._layers = [layers for *_, layers in moves]
        self._unit, self._candidate = np.array([move[:2] for move in moves]).T
        self._wide = wide[self._unit]
        converted = np.array([seconds[layers, WIDE].sum() for layers in self._layers])
        narrow = np.array([seconds[layers, each].sum() for _, each, layers in moves])
        self._time = self._wide - converted + narrow
        costs = _PENALTY * np.minimum(seconds[:, WIDE], _MOST_GAIN * seconds.min(1))
        self._penalties = costs
        # Of each move: the penalty of its whole unit, and of the layers that it converts.
        self._whole = np.array([costs[np.concatenate(unit)].sum() for unit in units])[self._unit]
        self._converted = np.array([costs[layers].sum() for layers in self._layers])
        self._loss = np.array([harm[layers, each].sum(0) for _, each, layers in moves])
        self._sizes = np.array([sizes[np.concatenate(unit)].sum(0) for unit in units])
        self._rows = [row for unit in units for row in unit]

    def plan(self, limits: np.ndarray) -> Choice:
        def rank(choice: Choice) -> tuple[float, float]:
            apart = [r for r in self._rows if choice.picks[r[0]] != choice.base]
            # One row that stands out is no burden to a reader.
            shares = sorted(self._penalties[row].sum() for row in apart)[:-1]
            time = choice.total(self._seconds) + sum(shares)
            return round(time / wide, 9), (choice.total(self._harm) / limits).sum()

        wide = self._seconds[:, WIDE].sum()
        best = Choice(WIDE, (WIDE,) * len(self._seconds))
        for base, least in self._list_bases():
            if least / wide > rank(best)[0] + 1e-9:
                break
            best = min(best, self._plan_from(base, limits), key=rank)
        return best

    def _list_bases(self) -> list[tuple[int, float]]:
        """With their least times, fastest first. None is both slower and worse than another."""
        times = np.minimum(self._seconds[:, :WIDE], self._seconds[:, WIDE:]).sum(0)
        # The median ignores the few layers that will be set apart anyway.
        harm = np.hstack([self._harm.sum(0), np.median(self._harm, 0)])[:WIDE]
        bases: list[int] = []
        for base in np.argsort(times, kind="stable"):
            if not any((harm[other] <= harm[base]).all() for other in bases):
                bases.append(int(base))
        return [(base, times[base]) for base in bases]

    def _plan_from(self, base: int, limits: np.ndarray) -> Choice:
        is_base, is_wide = self._candidate == base, self._candidate == WIDE
        unit, loss = self._unit, self._loss / limits
        # A unit's first move of a candidate converts all its rows.
        whole = np.flatnonzero(is_base)[np.unique(unit[is_base], return_index=True)[1]]
        # Only high precision may set a layer apart for speed alone.
        time = np.where(is_wide, self._time, np.maximum(self._time, self._time[whole][unit]))
        cost = time + self._whole - self._converted * is_base
        is_less = self._sizes[unit, self._candidate] < _CLEARLY_LESS * self._sizes[unit, base]
        is_open = is_base | is_wide | is_less.any(1)
        taken = np.where(cost[is_wide] < cost[whole], np.flatnonzero(is_wide), whole)

        def find_excess() -> np.ndarray:
            """By how much the plan would miss the limits after each move."""
            own = loss[taken]
            # Summed without each unit's own share, which may dwarf the rest.
            before, after = own.cumsum(0), own[::-1].cumsum(0)[::-1]
            others = np.zeros_like(own)
            others[1:] += before[:-1]
            others[:-1] += after[1:]
            return (others[unit] + loss - 1).clip(0).sum(1)

        # Buys the most error for the time, until the plan fits. A wide unit always helps.
        while (excess := find_excess())[taken].min() > 0:
            gain = (excess[taken][unit] - excess) * is_open
            price = np.maximum(cost - cost[taken][unit], 1e-6 * self._wide)
            move = np.argmax(gain / price)
            taken[unit[move]] = move
        # The last moves may have made earlier ones needless.
        while (saving := (cost[taken][unit] - cost) * is_open * (find_excess() == 0)).max() > 0:
            move = np.argmax(saving)
            taken[unit[move]] = move

        picks = np.full(len(self._seconds), WIDE)
        for move in taken:
            picks[self._layers[move]] = self._candidate[move]
        return Choice(base, tuple(picks.tolist()))
