"""A shift of everybody between two terms, where recurring items can show one.

A walk alone would hold the mean of n subjects' steps within sqrt(variance / n) of zero, and so
would put a real shift down to the items.
"""

from dataclasses import dataclass, replace

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.priors.careers import Careers
from sqlirt.engine.priors.lines import gaussian_update, variance_update

# The shifts' variance is inverse gamma: as if two had been seen, of a tenth of an SD each.
_DEGREES, _SQUARES = 2.0, 0.02
_FIRST_VARIANCE = 0.1  # wide, so that early sweeps do not hold a real shift back


@dataclass(frozen=True)
class Drift:
    """The hyperparameters are the shifts [shifts, dims], then the log of their variance."""

    basis: Array  # [terms, shifts]: 1 from the term of each shift on
    terms: Array  # by row
    grams: Array  # [2, shifts, shifts]: the precision from first rows, and from the walk
    dims: int

    @classmethod
    def of(cls, careers: Careers, terms: Array, at: Array) -> "Drift":
        basis = (np.arange(terms.max() + 1)[:, None] >= at).astype(float)
        first, following = (
            np.bincount(terms, part, len(basis)) for part in parted_weights(careers)
        )
        grams = np.array([basis.T * first @ basis, np.diag(following[at])])
        return cls(basis, terms, grams, careers.prior_mean.shape[1])

    @property
    def size(self) -> int:
        return self.basis.shape[1] * self.dims + 1

    def take(self, rows: slice | Array) -> "Drift":
        return replace(self, terms=self.terms[rows])

    def start(self) -> Array:
        return np.r_[np.zeros(self.size - 1), np.log(_FIRST_VARIANCE)]

    def parts(self, hypers: Array) -> tuple[Array, float]:
        """The shifts, and their prior variance."""
        return hypers[:-1].reshape(-1, self.dims), float(np.exp(hypers[-1]))

    def mean(self, hypers: Array) -> Array:
        return (self.basis @ self.parts(hypers)[0])[self.terms]

    def statistics(self, careers: Careers, residuals: Array) -> Array:
        """`residuals` are the ideal points less the rest of their prior means."""
        first, following = (
            np.column_stack([np.bincount(self.terms, weights * column, len(self.basis))
                             for column in careers.steps(residuals).T])
            for weights in parted_weights(careers)
        )  # fmt: skip
        return np.ravel([self.basis.T @ first, following[self.basis.argmax(0)]])

    def update(
        self, hypers: Array, statistics: Array, tightness: float, rng: np.random.Generator | None
    ) -> Array:
        first, following = statistics.reshape(2, -1, self.dims)
        prior = np.eye(len(first)) / self.parts(hypers)[1]
        precision = self.grams[0] + tightness * self.grams[1] + prior
        shifts = gaussian_update(precision, first + tightness * following, rng)
        return self.with_variance(shifts, shifts.size, rng)

    def with_variance(
        self, shifts: Array, determined: float, rng: np.random.Generator | None
    ) -> Array:
        variance = variance_update(_DEGREES + determined, _SQUARES + np.vdot(shifts, shifts), rng)
        return np.r_[shifts.ravel(), np.log(variance)]


def parted_weights(careers: Careers) -> tuple[Array, Array]:
    """The weighted prior precisions of first rows, and of the rows that follow."""
    weights = careers.weights * careers.prior_precision
    return weights * ~careers.follows, weights * careers.follows
