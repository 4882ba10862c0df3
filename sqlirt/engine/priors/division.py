"""Whether the votes divide a body into two blocs, and who is a member of one.

A `state` here has each row's posterior mean and SD, in one dimension.
"""

from dataclasses import replace

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.priors.blocs import FIRST_HYPERS, USUAL_SPREAD, Blocs

# A cut explains 0.64 of a normal's variance, 0.75 of a uniform's, and 0.8 where the means of two
# equal blocs are four of their SDs apart.
_LEAST_DIVISION = 0.8
# The rest were set by trial on simulated chambers and surveys, and tests/engine/test_priors.py
# guards them.
_FEWEST_MEMBERS, _LEAST_SHARE = 5, 0.1  # of each bloc
_SURE = 3.0  # posterior SDs from the middle
# Past this share of the variance, a short record's few patterns would pass for blocs.
_MOST_ERROR, _LONG_RECORD = 0.05, 20


def find_blocs(state: Array, votes_a_row: float) -> tuple[Blocs, Affine] | None:
    """With the map that takes their means to -1 and 1."""
    if (means := _means(state, votes_a_row)) is None:
        return None
    stretch = 2 / np.diff(means)
    is_member = _is_member((state[:, 0] - means.mean()) * stretch, state[:, 1] * stretch)
    return Blocs(FIRST_HYPERS, is_member), Affine(stretch[None], -stretch * means.mean())


def reviewed(blocs: Blocs, state: Array, usual: tuple[Array, Array]) -> Blocs:
    """The same object if nothing changes. Each row is judged as if it had the `usual` prior."""
    prior_mean, prior_precision, _ = blocs.approximate(state, usual)
    theta, precision = state[:, 0], state[:, 1] ** -2
    variance = 1 / (np.maximum(precision - prior_precision, 0) + usual[1])
    freed = variance * (precision * theta - prior_precision * prior_mean[:, 0]), variance**0.5
    is_member = _is_member(*np.where(blocs.is_member, freed, (theta, np.abs(state[:, 1]))))
    return blocs if (is_member == blocs.is_member).all() else replace(blocs, is_member=is_member)


def _means(state: Array, votes_a_row: float) -> Array | None:
    """Of the two blocs, if these ideal points plainly have two."""
    theta, count = state[:, 0], len(state)
    if count < 4 * _FEWEST_MEMBERS:
        return None
    ordered = np.sort(theta - theta.mean())
    if votes_a_row < _LONG_RECORD and np.square(state[:, 1]).mean() > _MOST_ERROR * ordered.var():
        return None
    least = max(_FEWEST_MEMBERS, int(_LEAST_SHARE * count))
    left = np.arange(least, count - least + 1)
    between = np.cumsum(ordered)[left - 1] ** 2 / (left * (count - left))
    if between.max() < _LEAST_DIVISION * ordered.var():
        return None
    return theta.mean() + np.array([p.mean() for p in np.split(ordered, [left[between.argmax()]])])


def _is_member(y: Array, sd: Array) -> Array:
    """Those who are surely on one side, or well placed. A short record keeps the normal prior:
    under two blocs its posterior would have two modes."""
    distance = np.abs(y) / sd
    # Where nearly every vote follows the parties, all SDs are wide, and only on the far side.
    return (distance > min(_SURE, np.median(distance) / 2)) | (sd < USUAL_SPREAD / 2)
