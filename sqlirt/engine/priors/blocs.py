"""The prior of a body that its votes divide into two blocs. No label enters it.

    theta ~ share * t(-1, left spread) + (1 - share) * t(1, right spread)

A normal prior hardly moves one long record. But the votes say little about how wide the blocs are
against the gap between them, and there a hundred normal priors all push one way: they widen the
blocs by a fifth, which is several times a member's error. The two centres only fix the scale.
"""

from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.priors.lines import variance_update

CENTRES = np.array([[-1.0], [1.0]])
_TAILS = 10.0  # degrees of freedom: a moderate or a hardliner is not drawn into the bloc
# As if each bloc had four more members of a usual spread. A bloc that always votes as one would
# otherwise shrink to a point.
_PSEUDO_MEMBERS, _USUAL_SPREAD = 4.0, 0.25
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_NODE_WEIGHTS = _NODE_WEIGHTS / _NODE_WEIGHTS.sum()

# A cut explains 0.64 of a normal's variance, 0.75 of a uniform's, and 0.8 where the means of two
# equal blocs are four of their SDs apart.
_LEAST_DIVISION = 0.8
_FEWEST_MEMBERS, _LEAST_SHARE = 5, 0.1  # of each bloc
_SURE = 3.0  # posterior SDs from the middle
# Past this share of the variance, a short record's few patterns would pass for blocs.
_MOST_ERROR, _LONG_RECORD = 0.05, 20


class Blocs(NamedTuple):
    hypers: Array
    is_member: Array  # by row


def find_centres(theta: Array, variance: Array, mean_votes: float) -> Array | None:
    """The means of the two blocs, if these ideal points plainly have two."""
    ordered, count = np.sort(theta - theta.mean()), len(theta)
    least = max(_FEWEST_MEMBERS, int(_LEAST_SHARE * count))
    is_vague = mean_votes < _LONG_RECORD and variance.mean() > _MOST_ERROR * ordered.var()
    if count < 4 * _FEWEST_MEMBERS or is_vague:
        return None
    left = np.arange(least, count - least + 1)
    between = np.cumsum(ordered)[left - 1] ** 2 / (left * (count - left))
    if between.max() < _LEAST_DIVISION * ordered.var():
        return None
    return theta.mean() + np.array([p.mean() for p in np.split(ordered, [left[between.argmax()]])])


def find_members(theta: Array, sd: Array) -> Array:
    """Those who are surely on one side, or well placed. A short record keeps the normal prior:
    under two blocs its posterior would have two modes."""
    distance = np.abs(theta) / sd
    # Where nearly every vote follows the parties, all SDs are wide, and only on the far side.
    return (distance > min(_SURE, np.median(distance) / 2)) | (sd < _USUAL_SPREAD / 2)


def start() -> Array:
    """The hyperparameters: the log odds of the right bloc, and each bloc's log spread."""
    return np.r_[0, np.log([_USUAL_SPREAD] * 2)]


def _shares_and_weights(hypers: Array, theta: Array) -> tuple[Array, Array]:
    """[..., 2, rows]: each bloc's posterior share, and the mean of the t's mixing precision."""
    squares = _TAILS + np.square((theta - CENTRES) * np.exp(-hypers[1:, None]))
    odds = np.exp(hypers[0] + hypers[1] - hypers[2]) * (
        squares[..., :1, :] / squares[..., 1:, :]
    ) ** ((_TAILS + 1) / 2)
    return np.concatenate([1 / (1 + odds), odds / (1 + odds)], axis=-2), (_TAILS + 1) / squares


def approximate(hypers: Array, is_member: Array, state: Array) -> tuple[Array, Array, Array]:
    """For each row, the normal prior with the same mean gradient and curvature over its state:
    its centre and pull. Then the sums on which the hyperparameters depend."""
    theta, sd = state[is_member, 0].astype(float), np.abs(state[is_member, 1])
    points = theta + sd * _NODES[:, None, None]
    shares, weights = _shares_and_weights(hypers, points)
    away, precision = points - CENTRES, np.exp(-2 * hypers[1:, None])
    gradient = -(shares * weights * away * precision).sum(1)
    # Between the blocs and in the tails the curvature is negative, which no normal can be.
    pull = np.maximum(-(_NODE_WEIGHTS * _NODES) @ gradient / sd, 1.0)
    sums = [np.tensordot(_NODE_WEIGHTS, x, 1).sum(1) for x in (shares, shares * weights * away**2)]
    return *_among_others(theta + _NODE_WEIGHTS @ gradient / pull, pull, is_member), np.ravel(sums)


def under_the_normal(hypers: Array, is_member: Array, state: Array) -> tuple[Array, Array]:
    """Each row's mean and SD, had it the standard normal prior."""
    centre, pull, _ = approximate(hypers, is_member, state)
    theta, precision = state[:, 0], state[:, 1].astype(float) ** -2
    variance = 1 / (np.maximum(precision - pull, 0) + 1)
    return variance * (precision * theta - pull * centre[:, 0]), np.sqrt(variance)


def _among_others(centre: Array, pull: Array, is_member: Array) -> tuple[Array, Array]:
    centres, pulls = np.zeros((len(is_member), 1)), np.ones(len(is_member))
    centres[is_member, 0], pulls[is_member] = centre, pull
    return centres, pulls


def update(sums: Array, rng: np.random.Generator | None) -> Array:
    counts, squares = sums.reshape(2, 2)
    left, right = rng.standard_gamma(counts + 1) if rng else counts + 1
    variances = [
        variance_update(_PSEUDO_MEMBERS + count, _PSEUDO_MEMBERS * _USUAL_SPREAD**2 + square, rng)
        for count, square in zip(counts, squares, strict=True)
    ]
    return np.log([right / left, variances[0] ** 0.5, variances[1] ** 0.5])


class Members(NamedTuple):
    """A draw of each row's bloc, and of the mixing precision that makes its t a normal."""

    is_member: Array  # by row; the others are by member
    bloc: Array
    weight: Array

    @classmethod
    def draw(
        cls, hypers: Array, is_member: Array, theta: Array, rng: np.random.Generator
    ) -> "Members":
        theta = theta[is_member]
        shares, weights = _shares_and_weights(hypers, theta)
        is_right, half = rng.random(len(theta)) < shares[1], (_TAILS + 1) / 2
        weight = np.where(is_right, *weights[::-1]) * rng.standard_gamma(half, len(theta)) / half
        return cls(is_member, is_right.astype(np.intp), weight)

    def sums(self, theta: Array) -> Array:
        squares = self.weight * (theta[self.is_member] - CENTRES[self.bloc, 0]) ** 2
        return np.concatenate([np.bincount(self.bloc, w, 2) for w in (None, squares)])

    def gaussian(self, hypers: Array) -> tuple[Array, Array]:
        pull = self.weight * np.exp(-2 * hypers[1:])[self.bloc]
        return _among_others(CENTRES[self.bloc, 0], pull, self.is_member)

    def log_marginal(self, theta: Array) -> float:
        """With the spreads integrated out, less a constant."""
        counts, squares = self.sums(theta).reshape(2, 2)
        squares = squares + _PSEUDO_MEMBERS * _USUAL_SPREAD**2
        others = theta[~self.is_member]
        return -float((counts + _PSEUDO_MEMBERS) @ np.log(squares) + others @ others) / 2
