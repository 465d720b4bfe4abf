"""Turns the meter's figures into the harm that each candidate does to each layer."""

from typing import NamedTuple

import numpy as np

from fp8opt._search import meter
from fp8opt._search.survey import Survey

_ROLES = {"fprop": meter.FPROP, "dgrad": meter.DGRAD, "wgrad": meter.WGRAD}
# Stands for a figure that has overflowed, so that sums stay in order.
_HUGE = 1e30


class Harm(NamedTuple):
    """Each is [layers, candidates + 1], where the last column is of high precision."""

    # The loss's relative rise, as expected on other batches.
    loss: np.ndarray
    # The same on the batches that were weighed, with the luck of each error's sign.
    own_loss: np.ndarray
    # The square of the chance part of one batch's rise.
    variance: np.ndarray
    # The square of the gradient's relative error, with one more axis for the three roles.
    gradient: np.ndarray


def find_harm(survey: Survey, figures: np.ndarray, loss: float, batches: int) -> Harm:
    """`figures` are [layers, roundings + 1, columns]. They and `loss` are means over batches."""
    figures = np.nan_to_num(figures, nan=_HUGE, posinf=_HUGE, neginf=_HUGE)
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
    # A slope within chance will not recur, and no plan counts on one that helps.
    steady = (slope - 2 * np.sqrt(variance / batches)).clip(0)

    gradient = own[..., list(_ROLES.values())].clip(0) * converts
    gradient[..., -1] *= np.array([[layer.is_trained] for layer in survey.layers.values()])
    gradient /= nudges[:, meter.NORM].sum() or 1

    def add_wide(table: np.ndarray) -> np.ndarray:
        return np.concatenate([table, np.zeros_like(table[:, :1])], 1)

    size = abs(loss)
    tables = (rise + steady) / size, (rise + slope) / size, variance / size**2, gradient
    return Harm(*map(add_wide, tables))
