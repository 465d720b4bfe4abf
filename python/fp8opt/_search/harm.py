"""Turns the meter's figures into the harm that each candidate does to each layer."""

from typing import NamedTuple

import numpy as np

from fp8opt._errors import Error
from fp8opt._search import meter
from fp8opt._search.survey import Survey

_ROLES = {"fprop": meter.FPROP, "dgrad": meter.DGRAD, "wgrad": meter.WGRAD}
# Stands for a figure that has overflowed, so that sums stay in order.
_HUGE = 1e30
# A rounding may happen to suit the data, but a plan counts on that for no more than this share.
_MOST_LUCK = 0.75
# In one batch, a layer counts as at most this many times as sensitive as it usually is.
_MOST_STEEP = 2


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


def _find_rises(by_batch: np.ndarray) -> np.ndarray:
    """For each layer and rounding, the rise that the loss's curvature gives.

    That is taken to follow the square of the slope, as it does for a likelihood. The nudge has
    shown both.
    """
    squares = by_batch[..., meter.FISHER].clip(0)
    nudges = squares[..., -1]
    # A token at a cliff of the loss has a slope that does not last for the length of an error. It
    # shows in the nudge's square too, which a batch that merely rounds badly does not.
    usual = _MOST_STEEP * np.median(nudges, 0)
    damping = np.divide(usual, nudges, np.ones_like(nudges), where=(nudges > usual) & (usual > 0))
    squares = (squares * damping[..., None]).mean(0)
    curvatures = (by_batch[..., -1, meter.CURVATURE] * damping).mean(0)
    is_known = squares[:, -1] > 0
    if not is_known.any():
        raise Error(
            "the loss does not move with the searched weights; they must be among the parameters, "
            "and not all zero"
        )
    # Not the ratio of the sums, which a few such layers would decide for all.
    ratios = curvatures[is_known] / squares[is_known, -1]
    return squares[:, :-1] * abs(np.median(ratios))


def find_harm(survey: Survey, by_batch: np.ndarray, loss: float) -> Harm:
    """Takes the figures as [batches, layers, roundings + 1, columns], and the mean loss."""
    by_batch = np.nan_to_num(by_batch, nan=_HUGE, posinf=_HUGE, neginf=_HUGE)
    figures = by_batch.mean(0)
    roundings = [candidate.rounding for candidate in survey.candidates]
    own = figures[:, roundings]
    converts = np.array([[role in x.converted for role in _ROLES] for x in survey.candidates])
    slope = own[..., meter.SLOPE] * converts[:, 0]
    variance = own[..., meter.VARIANCE].clip(0) * converts[:, 0]
    rise = _find_rises(by_batch)[:, roundings] * converts[:, 0]
    steady = np.maximum(
        slope * _find_persistence(by_batch[..., :-1, meter.SLOPE]), -_MOST_LUCK * rise
    )

    gradient = own[..., list(_ROLES.values())].clip(0) * converts
    gradient[..., -1] *= np.array([[layer.is_trained] for layer in survey.layers.values()])
    gradient /= figures[:, -1, meter.NORM].sum() or 1

    def add_wide(table: np.ndarray) -> np.ndarray:
        return np.concatenate([table, np.zeros_like(table[:, :1])], 1)

    size = abs(loss)
    tables = (rise + steady) / size, rise / size, (rise + slope) / size, variance / size**2
    return Harm(*map(add_wide, (*tables, gradient)))
