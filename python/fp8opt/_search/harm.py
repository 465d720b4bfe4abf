"""Turns the meter's figures into the harm that each candidate does to each layer."""

from typing import NamedTuple

import numpy as np

from fp8opt._search import meter
from fp8opt._search.survey import Survey

_ROLES = {"fprop": meter.FPROP, "dgrad": meter.DGRAD, "wgrad": meter.WGRAD}
# Stands for a figure that has overflowed, so that sums stay in order.
_HUGE = 1e30
# A rounding may happen to suit the data, but a plan counts on that for no more than this share.
_MOST_LUCK = 0.75


class Harm(NamedTuple):
    """Each is [layers, candidates + 1], where the last column is of high precision."""

    # The loss's relative rise, as expected on other batches.
    loss: np.ndarray
    # The part of it that comes from the errors' sizes, whatever their signs.
    curved: np.ndarray
    # The rise on the batches that were weighed, with the luck of each error's sign.
    own_loss: np.ndarray
    # The square of the chance part of one batch's rise.
    variance: np.ndarray
    # The square of the gradient's relative error, with one more axis for the three roles.
    gradient: np.ndarray


def _find_persistence(slopes: np.ndarray) -> float:
    """The share of the batches' mean slope that other batches will have too.

    A weight's errors are the same in every batch, and an input's are not.
    """
    sizes, count = (slopes**2).mean(0), len(slopes)
    if count < 2 or not sizes.any():
        return 0
    squares = slopes.mean(0)[sizes > 0] ** 2 / sizes[sizes > 0]
    correlation = max((count * squares.mean() - 1) / (count - 1), 0)
    return float(correlation / squares.mean()) if correlation else 0


def find_harm(survey: Survey, by_batch: np.ndarray, loss: float) -> Harm:
    """Takes the figures as [batches, layers, roundings + 1, columns], and the mean loss."""
    by_batch = np.nan_to_num(by_batch, nan=_HUGE, posinf=_HUGE, neginf=_HUGE)
    figures = by_batch.mean(0)
    nudges = figures[:, -1]
    own = figures[:, [candidate.rounding for candidate in survey.candidates]]
    converts = np.array([[role in x.converted for role in _ROLES] for x in survey.candidates])
    slope = own[..., meter.SLOPE] * converts[:, 0]
    variance = own[..., meter.VARIANCE].clip(0) * converts[:, 0]
    fisher = own[..., meter.FISHER].clip(0) * converts[:, 0]

    # The loss's curvature along an error is taken to follow the square of its slope, as it does
    # for a likelihood. The nudge has shown both.
    curvature, square = nudges[:, meter.CURVATURE].sum(), nudges[:, meter.FISHER].sum()
    rise = fisher * (max(curvature, 0) / square if square > 0 else 0)
    steady = np.maximum(
        slope * _find_persistence(by_batch[..., :-1, meter.SLOPE]), -_MOST_LUCK * rise
    )

    gradient = own[..., list(_ROLES.values())].clip(0) * converts
    gradient[..., -1] *= np.array([[layer.is_trained] for layer in survey.layers.values()])
    gradient /= nudges[:, meter.NORM].sum() or 1

    def add_wide(table: np.ndarray) -> np.ndarray:
        return np.concatenate([table, np.zeros_like(table[:, :1])], 1)

    size = abs(loss)
    tables = (rise + steady) / size, rise / size, (rise + slope) / size, variance / size**2
    return Harm(*map(add_wide, (*tables, gradient)))
