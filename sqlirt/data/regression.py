"""The regression of ideal points on labels, from noisy measurements of them (Mislevy 1984).

    theta ~ N(x . b, variance)        location ~ N(theta, noise)

Scores would not do for `location`: they lean toward their prior, and so would every coefficient.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from sqlirt.data.evidence import Floats
from sqlirt.errors import SqlirtError

_MOST_STEPS, _TOLERANCE = 100, 1e-7
_LEAST_EIGENVALUE = 1e-10  # of the columns' correlations, below which they are collinear


@dataclass(frozen=True)
class Measurements:
    """`rows` has the columns of the macro `_measurements`."""

    rows: pl.DataFrame
    # Draws of each error that the rows of a term share: [draws, terms, dims + 1], as in `Evidence`.
    term_errors: list[Floats]

    def __getitem__(self, column: str) -> Floats:
        return self.rows[column].to_numpy()

    def loadings(self, terms: int) -> sparse.csr_array:
        """[rows, terms x parts]: what takes a draw of the terms' errors to each row's error."""
        x = np.column_stack([self["coordinates"], np.ones(len(self.rows))])
        places = self["term_order"][:, None] * x.shape[1] + np.arange(x.shape[1])
        starts = np.arange(len(x) + 1) * x.shape[1]
        return sparse.csr_array((x.ravel(), places.ravel(), starts), (len(x), terms * x.shape[1]))


@dataclass(frozen=True)
class _Fit:
    coefficients: Floats
    variance: float
    weights: Floats  # they sum to the effective number of rows
    precision: Floats  # of each row's location, around x . b
    inverse: Floats  # of the coefficients' information

    @property
    def kept(self) -> Floats:
        """The share of its residual that a row's posterior mean keeps."""
        return self.variance * self.precision


class LatentRegression:
    """The first column of `x` is the intercept."""

    def __init__(self, x: sparse.csr_array, measured: Measurements) -> None:
        self._x, self._measured = x, measured
        self._fit = _maximised(x, measured, measured["weight"])
        # As in the summaries of groups, all rows keep the unweighted mean and SD of the fit.
        share = measured["share"]
        plain = self._fit if np.ptp(measured["weight"] / share) == 0 else None
        plain = plain or _maximised(x, measured, share)
        self._centre, self._spread = _moments(measured["theta"], measured["own_sd"] ** 2, share)
        centre, spread = _moments(*self._posterior(plain.coefficients, plain.variance), share)
        self._stretch = np.sqrt(self._spread / spread)
        self._shift = self._centre - self._stretch * centre

    def coefficients(self) -> tuple[Floats, Floats]:
        """On the reported scale, with standard errors that take the subjects for a sample."""
        fit, measured = self._fit, self._measured
        means = self._stretch * fit.coefficients
        means[0] += self._shift
        reach = means - self._centre * (np.arange(len(means)) == 0)
        variance = self._stretch**2 * np.diag(self._covariance()) + reach**2 * self._unit_error()
        gain = (self._x.T * (fit.weights * fit.precision)).tocsr()
        for draws in measured.term_errors:
            loadings = fit.inverse @ (gain @ measured.loadings(draws.shape[1]))
            variance += np.mean((loadings @ draws.reshape(len(draws), -1).T) ** 2, axis=1)
        variance += np.sum((fit.inverse @ (gain @ self._distortions(means))) ** 2, axis=1)
        return means, np.sqrt(variance)

    def plausible_values(self, count: int, rng: np.random.Generator) -> Floats:
        """[draws, rows]. Each draw has its own coefficients, as multiple imputation asks."""
        fit, values = self._fit, []
        log_error = np.sqrt(2 / (fit.weights @ fit.kept**2 + 1))
        drawn = rng.multivariate_normal(fit.coefficients, self._covariance(), count, method="eigh")
        for coefficients in drawn:
            spread = fit.variance * float(rng.lognormal(0, log_error))
            mean, variance = self._posterior(coefficients, spread)
            theta = self._shift + self._stretch * rng.normal(mean, np.sqrt(variance))
            for draws in self._measured.term_errors:
                theta += self._measured.loadings(draws.shape[1]) @ rng.choice(draws).ravel()
            values.append(theta)
        return np.array(values)

    def _posterior(self, coefficients: Floats, variance: float) -> tuple[Floats, Floats]:
        prior, noise = self._x @ coefficients, self._measured["noise"]
        kept = variance / (variance + noise)
        return prior + kept * (self._measured["location"] - prior), kept * noise

    def _covariance(self) -> Floats:
        """The sandwich estimate, with a subject's terms as one cluster.

        It runs low for a level of a few subjects, whose residuals are fitted away. So no variance
        is less than the model's own.
        """
        fit, x = self._fit, self._x
        residuals = self._measured["location"] - x @ fit.coefficients
        subjects = np.unique(self._measured["subject_index"], return_inverse=True)[1]
        pulls = fit.weights * fit.precision * residuals
        scores = sparse.csr_array((pulls, (subjects, np.arange(len(pulls))))) @ x
        count = scores.shape[0]
        sandwich = fit.inverse @ (scores.T @ scores).toarray() @ fit.inverse
        sandwich *= count / max(count - x.shape[1], 1)
        if count < len(pulls):  # a panel's paired changes do have less than that
            return sandwich
        model = fit.inverse @ _products(x, fit.weights**2 * fit.precision) @ fit.inverse
        return sandwich + np.diag(np.maximum(np.diag(model - sandwich), 0))

    def _unit_error(self) -> float:
        """The variance of the scale's log unit that the items' slopes leave (Feldt 1965)."""
        odds = self._unexplained() / max(1 - self._unexplained(), 0.05)
        answers = max(self._measured["n_votes"].mean() - 1, 1)
        return float(odds**2 / (2 * self._fit.weights.sum() * answers))

    def _unexplained(self) -> float:
        measured = self._measured
        return float(np.average(measured["own_sd"] ** 2, weights=measured["share"]) / self._spread)

    def _distortions(self, means: Floats) -> Floats:
        """[rows, 3]: one SD of each error that `_groups` has as `bend`, `twist` and `lopsided`."""
        measured, unit = self._measured, np.sqrt(self._spread)
        z = (self._x @ means - self._centre) / unit
        excess = self._stretch**2 * self._fit.variance / self._spread - 1
        blur = self._unexplained() * unit
        scores = measured["theta"] - self._centre
        slope = scores @ measured["own_sd"] ** 2 / (scores @ scores + 1e-18) / unit
        return blur * np.column_stack(
            [
                measured["per_bend"] * (z * z + excess) / np.sqrt(2),
                measured["per_twist"] * z * (z * z + 3 * excess) / np.sqrt(6),
                slope / self._fit.kept.mean() * (z * z - np.mean(z * z)),
            ]
        )


def _maximised(x: sparse.csr_array, measured: Measurements, weights: Floats) -> _Fit:
    """By Fisher scoring. The scores' variance counts as one more subject, so it stays positive."""
    y, noise = measured["location"], measured["noise"]
    weights = weights * (weights.sum() / (weights @ weights))
    _refuse_collinear(_products(x, weights))
    variance = start = _moments(measured["theta"], measured["own_sd"] ** 2, weights)[1]
    for _ in range(_MOST_STEPS):
        precision = 1 / (variance + noise)
        inverse = np.linalg.inv(_products(x, weights * precision))
        coefficients = inverse @ (x.T @ (weights * precision * y))
        leverage = weights * precision**2
        excess = (y - x @ coefficients) ** 2 - noise
        last = variance
        found = (leverage @ excess + start / last**2) / (leverage.sum() + 1 / last**2)
        variance = max(found, last / 4)
        if abs(variance - last) < _TOLERANCE * last:
            break
    return _Fit(coefficients, variance, weights, precision, inverse)


def _products(x: sparse.csr_array, weights: Floats) -> Floats:
    return ((x.T * weights) @ x).toarray()


def _moments(means: Floats, variances: Floats, weights: Floats) -> tuple[float, float]:
    centre = np.average(means, weights=weights)
    return float(centre), float(np.average((means - centre) ** 2 + variances, weights=weights))


def _refuse_collinear(products: Floats) -> None:
    norms = np.sqrt(np.diag(products)) + 1e-300
    if np.linalg.eigvalsh(products / norms / norms[:, None])[0] < _LEAST_EIGENVALUE:
        raise SqlirtError(
            "The labels are collinear: one follows from the others, or a level has no weight. "
            "Leave one out, or merge its levels."
        )
