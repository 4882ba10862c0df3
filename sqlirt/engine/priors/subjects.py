"""The prior of the ideal points: careers, with a regression and a learned walk where asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sqlirt.data import Dataset
from sqlirt.data.pages import row_slices
from sqlirt.engine.arrays import Array
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.priors.careers import Careers, careers_of
from sqlirt.engine.priors.drift import Drift
from sqlirt.engine.priors.lines import Line, by_dimension, variance_update
from sqlirt.spec import Model

if TYPE_CHECKING:
    from sqlirt.engine.priors.regression import Regression

Variances = tuple[Array, Array]  # [rows, dims] each: of a row, and with the row before

# A learned walk variance is inverse gamma, with shape 2 and mean 0.05: the weakest shape that has a
# mean, and a value between those that are usual for chambers and for courts.
_WALK_DEGREES, _WALK_SQUARES = 4.0, 0.1


@dataclass(frozen=True)
class SubjectPrior:
    """The hyperparameters are the log walk variance, if it is learned, then the coefficients,
    then those of the drift.

    `take` gives the prior of a block of subjects, and blocks' `statistics` add up.
    """

    careers: Careers
    learns_walk: bool
    regression: "Regression | None"
    drift: Drift | None = None

    @property
    def is_exchangeable(self) -> bool:
        """Whether two rows of one term with the same votes have the same posterior."""
        careers = self.careers
        return not (self.regression or careers.follows.any() or careers.has_own_prior.any())

    @property
    def n_reported(self) -> int:
        """How many hyperparameters come before the drift's."""
        return self.learns_walk + (self.regression.size if self.regression else 0)

    def take(self, rows: slice | Array) -> "SubjectPrior":
        regression, drift = self.regression, self.drift
        return SubjectPrior(
            self.careers.take(rows),
            self.learns_walk,
            regression and regression.take(rows),
            drift and drift.take(rows),
        )

    def start(self) -> Array:
        hypers = np.r_[np.zeros(self.n_reported), self.drift.start() if self.drift else []]
        hypers[: self.learns_walk] = np.log(0.05)
        return hypers

    def remembered(self, hypers: Array) -> Array:
        """What a later fit could not work out again from the ideal points."""
        return hypers[: self.learns_walk]

    def resumed(self, remembered: Array, theta: Array) -> Array:
        hypers = self.start()
        hypers[: self.learns_walk] = remembered
        if self.drift:
            hypers[self.n_reported :] = self._drifted(hypers, self._drift_sums(hypers, theta), None)
        if self.regression:
            sums = self._summed(lambda part, at: part._regression_sums(hypers, theta[at]))
            hypers[self._coefficients] = self.regression.update(sums, self._tightness(hypers), None)
        return hypers

    def _summed(self, terms: Callable[["SubjectPrior", slice], Array]) -> Array:
        """Over slices of the subjects, so that paged ones never come into memory at once."""
        slices = row_slices(len(self.careers.follows), self.careers.follows)
        return np.asarray(sum(terms(self.take(rows), rows) for rows in slices))

    @property
    def _coefficients(self) -> slice:
        return slice(self.learns_walk, self.n_reported)

    def _tightness(self, hypers: Array) -> float:
        return float(np.exp(-hypers[0])) if self.learns_walk else 1.0

    def _fitted(self, hypers: Array) -> Array | float:
        return self.regression.mean(hypers[self._coefficients]) if self.regression else 0.0

    def _level(self, hypers: Array) -> Array | float:
        return self.drift.mean(hypers[self.n_reported :]) if self.drift else 0.0

    def gaussian(self, hypers: Array) -> tuple[Array, Array]:
        """The mean and the precision of each row, or of its step."""
        prior_mean, prior_precision = self.careers.prior_mean, self.careers.prior_precision
        if self.regression or self.drift:
            prior_mean = prior_mean + self._fitted(hypers) + self._level(hypers)
        if self.learns_walk:
            prior_precision = np.where(
                self.careers.follows, prior_precision * self._tightness(hypers), prior_precision
            )
        return prior_mean, prior_precision

    def statistics(self, hypers: Array, theta: Array, variances: Variances | None = None) -> Array:
        """Sums over rows. `variances` are given where theta is a mean, and not a draw."""
        sums = [self._walk_statistics(hypers, theta, variances)] if self.learns_walk else []
        if self.regression:
            sums.append(self._regression_sums(hypers, theta))
        return np.concatenate(sums) if sums else np.zeros(0)

    def _regression_sums(self, hypers: Array, theta: Array) -> Array:
        assert self.regression
        return self.regression.statistics(self.careers, theta - self._level(hypers))

    def _drift_sums(self, hypers: Array, theta: Array) -> Array:
        assert self.drift
        residuals = theta - self.careers.prior_mean - self._fitted(hypers)
        return self.drift.statistics(self.careers, residuals)

    def _drifted(self, hypers: Array, sums: Array, rng: np.random.Generator | None) -> Array:
        assert self.drift
        return self.drift.update(hypers[self.n_reported :], sums, self._tightness(hypers), rng)

    def _walk_statistics(self, hypers: Array, theta: Array, variances: Variances | None) -> Array:
        """The count of steps, their sum of squares, and the sum of their variances."""
        careers = self.careers
        weights = careers.weights * careers.follows
        steps = careers.steps(theta - self.gaussian(hypers)[0])
        unknown = 0.0
        if variances is not None:
            variance, lag = (part.sum(-1) for part in variances)
            unknown = (
                weights * careers.prior_precision * (variance + np.roll(variance, 1) - 2 * lag)
            ).sum()
        known = np.einsum("r,ra,ra->", weights * careers.prior_precision, steps, steps)
        return np.array([weights.sum() * theta.shape[1], known, unknown])

    def update(
        self, hypers: Array, statistics: Array, rng: np.random.Generator | None, fitted: float = 0
    ) -> Array:
        """All but the drift. `fitted` counts the steps that EM's point estimates of the terms'
        scales have used up, as restricted maximum likelihood does."""
        hypers = hypers.copy()
        if self.learns_walk:
            # Counting only the steps that the votes determine (MacKay 1992) has EM's fixed point
            # and reaches it sooner. A draw has no variance, so there it is the conjugate update.
            free = max(1 - fitted / max(statistics[0], 1), 0)
            degrees = _WALK_DEGREES + free * self._determined(hypers, statistics)
            hypers[0] = np.log(variance_update(degrees, _WALK_SQUARES + statistics[1], rng))
        if self.regression:
            sums = statistics[3 * self.learns_walk :]
            hypers[self._coefficients] = self.regression.update(sums, self._tightness(hypers), rng)
        return hypers

    def draw(self, hypers: Array, theta: Array, rng: np.random.Generator) -> Array:
        """Each part in turn from its conditional, given all the rows."""
        hypers = self.update(hypers, self.statistics(hypers, theta), rng)
        if self.drift:
            hypers[self.n_reported :] = self._drifted(hypers, self._drift_sums(hypers, theta), rng)
        return hypers

    def _determined(self, hypers: Array, statistics: Array) -> float:
        return max(statistics[0] - statistics[2] * self._tightness(hypers), 0.0)

    def covariance(self, hypers: Array, theta: Array, variances: Variances) -> Array:
        """The reported hyperparameters' uncertainty after EM."""
        square = np.zeros((self.n_reported, self.n_reported))
        if self.learns_walk:
            statistics = self._walk_statistics(hypers, theta, variances)
            # The variance is in units of the first terms', which only so many subjects fix.
            firsts = self.careers.weights[~self.careers.follows].sum() * theta.shape[1]
            determined = self._determined(hypers, statistics)
            square[0, 0] = 2 / (_WALK_DEGREES + determined / 2) + 2 / firsts
        if self.regression:
            square[self._coefficients, self._coefficients] = self.regression.covariance(
                self.careers, self._tightness(hypers), *variances
            )
        return square

    def population(self, hypers: Array) -> Array:
        """The covariance, about zero, of a subject of whom nothing is known."""
        count, dims = self.careers.prior_mean.shape
        if not (self.regression or self.drift):
            return np.eye(dims)

        def squares(part: SubjectPrior, _: slice) -> Array:
            prior_mean = part.gaussian(hypers)[0] - part.careers.prior_mean
            return prior_mean.T @ prior_mean

        return np.eye(dims) + self._summed(squares) / count

    def report(self, draws: Array, scale: Affine) -> list[Line]:
        lines = []
        if self.learns_walk:  # on the prior's scale, so that it can be given as `walk_variance`
            dims = self.careers.prior_mean.shape[1]
            lines += by_dimension(np.exp(draws[:, :1]).repeat(dims, axis=1), "walk_variance")
        if self.regression:
            lines += self.regression.report(draws[:, self._coefficients], scale)
        return lines


def subject_prior(dataset: Dataset, model: Model) -> SubjectPrior:
    careers = careers_of(dataset, model)
    regression = None
    if model.covariates:
        from sqlirt.engine.priors.regression import Regression  # SciPy is slow to import

        regression = Regression.of(dataset, model, careers)
    return SubjectPrior(careers, model.walk_variance == "learned", regression)
