"""The prior of a body that its votes divide into two blocs. No label enters it.

    theta ~ share * t(-1, left spread) + (1 - share) * t(1, right spread)

A normal prior hardly moves one long record. But the votes say little about how wide the blocs are
against the gap between them, and there a hundred normal priors all push one way: they widen the
blocs by a fifth, which is several times a member's error.
The two centres only fix the scale.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.priors.lines import variance_update

CENTRES = np.array([[-1.0], [1.0]])
# Set by trial on simulated chambers. `test_the_blocs_of_a_divided_chamber_keep_their_width` and the
# calibration suite guard them. With these degrees of freedom, a moderate or a hardliner is not
# drawn into the bloc. The pseudo-members keep a bloc that always votes as one from shrinking to a
# point.
_TAILS = 10.0
_PSEUDO_MEMBERS, USUAL_SPREAD = 4.0, 0.25
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_NODE_WEIGHTS = _NODE_WEIGHTS / _NODE_WEIGHTS.sum()

FIRST_HYPERS = np.r_[0, np.log([USUAL_SPREAD] * 2)]


@dataclass(frozen=True)
class Blocs:
    """`hypers` are the log odds of the right bloc, and each bloc's log spread."""

    hypers: Array
    is_member: Array  # by row

    def take(self, rows: slice | Array) -> "Blocs":
        return replace(self, is_member=self.is_member[rows])

    def approximate(self, state: Array, usual: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        """For each row, the normal prior with the same mean gradient and curvature over its state:
        its mean and precision. Then the sums on which the hyperparameters depend."""
        y, sd = state[self.is_member, 0].astype(float), np.abs(state[self.is_member, 1])
        points = y + sd * _NODES[:, None, None]
        shares, weights = _shares_and_weights(self.hypers, points)
        away, precisions = points - CENTRES, np.exp(-2 * self.hypers[1:, None])
        gradient = -(shares * weights * away * precisions).sum(1)
        # Between the blocs and in the tails the curvature is negative, which no normal can be.
        precision = np.maximum(-(_NODE_WEIGHTS * _NODES) @ gradient / sd, 1.0)
        sums = [np.tensordot(_NODE_WEIGHTS, x, 1) for x in (shares, shares * weights * away**2)]
        mean = y + _NODE_WEIGHTS @ gradient / precision
        return *self.among_others(mean, precision, usual), np.sum(sums, -1).ravel()

    def among_others(
        self, mean: Array, precision: Array, usual: tuple[Array, Array]
    ) -> tuple[Array, Array]:
        """The `usual` prior, with this one for the members."""
        means, precisions = usual[0].copy(), usual[1].copy()
        means[self.is_member, 0], precisions[self.is_member] = mean, precision
        return means, precisions


def _shares_and_weights(hypers: Array, y: Array) -> tuple[Array, Array]:
    """[..., 2, rows]: each bloc's posterior share, and the mean of the t's latent precision."""
    squares = _TAILS + np.square((y - CENTRES) * np.exp(-hypers[1:, None]))
    odds = np.exp(hypers[0] + hypers[1] - hypers[2]) * (
        squares[..., :1, :] / squares[..., 1:, :]
    ) ** ((_TAILS + 1) / 2)
    return np.concatenate([1 / (1 + odds), odds / (1 + odds)], axis=-2), (_TAILS + 1) / squares


def updated_hypers(sums: Array, rng: np.random.Generator | None) -> Array:
    counts, squares = sums.reshape(2, 2)
    left, right = rng.standard_gamma(counts + 1) if rng else counts + 1
    variances = [
        variance_update(_PSEUDO_MEMBERS + count, _PSEUDO_MEMBERS * USUAL_SPREAD**2 + square, rng)
        for count, square in zip(counts, squares, strict=True)
    ]
    return np.log([right / left, variances[0] ** 0.5, variances[1] ** 0.5])


class Members(NamedTuple):
    """A draw of each member's bloc, and of the latent precision that makes its t a normal."""

    bloc: Array
    weight: Array

    @classmethod
    def draw(cls, hypers: Array, y: Array, rng: np.random.Generator) -> "Members":
        shares, weights = _shares_and_weights(hypers, y)
        is_right, half = rng.random(len(y)) < shares[1], (_TAILS + 1) / 2
        weight = np.where(is_right, *weights[::-1]) * rng.standard_gamma(half, len(y)) / half
        return cls(is_right.astype(np.intp), weight)

    def sums(self, y: Array) -> Array:
        squares = self.weight * (y - CENTRES[self.bloc, 0]) ** 2
        return np.concatenate([np.bincount(self.bloc, w, 2) for w in (None, squares)])

    def gaussian(self, hypers: Array) -> tuple[Array, Array]:
        return CENTRES[self.bloc, 0], self.weight * np.exp(-2 * hypers[1:])[self.bloc]

    def pools(self, hypers: Array) -> Array:
        """By bloc: its members with the pseudo-members, and their squares in these spreads."""
        squares = _PSEUDO_MEMBERS * USUAL_SPREAD**2 * np.exp(-2 * hypers[1:])
        return np.array([np.bincount(self.bloc, minlength=2) + _PSEUDO_MEMBERS, squares]).T.copy()

    def log_marginal(self, y: Array) -> float:
        """With the spreads integrated out, less a constant."""
        counts, squares = self.sums(y).reshape(2, 2)
        squares = squares + _PSEUDO_MEMBERS * USUAL_SPREAD**2
        return -float((counts + _PSEUDO_MEMBERS) @ np.log(squares)) / 2
