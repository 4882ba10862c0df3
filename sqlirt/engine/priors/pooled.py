"""`item_sd="pooled"`: one hierarchical prior for all items, as brms states it."""

import math
from dataclasses import dataclass

import numpy as np

from sqlirt.engine.arrays import Array
from sqlirt.engine.identify.affine import Affine
from sqlirt.engine.priors.items import FIRST_SD, Hyperprior, ItemPrior, determined_shares
from sqlirt.engine.priors.lines import Line, by_dimension, gaussian_update, variance_update

_MEAN_VARIANCE = 4.0  # of every learned mean
_SD_DEGREES, _SD_SCALE = 3.0, 2.5  # every learned SD is half-t
# On few or perfectly separated votes a point estimate would slide to zero or to infinity.
_POINT_SDS = 0.1, 8.0


@dataclass(frozen=True)
class PooledItems(ItemPrior):
    """Slopes, thresholds and ideal points each have a learned mean and SD.

    Ideal points stay standard normal, and their two hyperparameters move here without changing
    the model: their mean is a regression (`tilt`) of thresholds on slopes, and their SD (`unit`)
    appears only in the hyperpriors. The vector is: slope mean, tilt, threshold mean, and the
    logs of the slope SD, the threshold SD and the unit. A shared slope keeps the fixed prior.
    """

    def start(self) -> Array:
        return np.r_[np.zeros(2 * self.dims + 1), np.log([FIRST_SD * self.sd] * 2 + [1])]

    def _parts(self, hypers: Array) -> tuple[Array, Array, Array, Array]:
        d = self.dims
        return hypers[..., :d], hypers[..., d : 2 * d], hypers[..., 2 * d], np.exp(hypers[..., -3:])

    def precisions(self, hypers: Array) -> Array:
        slope_mean, tilt, threshold_mean, (slope_sd, threshold_sd, _) = self._parts(hypers)
        return self._normal_precisions(
            slope_mean, slope_sd, float(threshold_mean), tilt, threshold_sd
        )

    def update(self, hypers: Array, moments: Array, hyperprior: Hyperprior) -> Array:
        return self.draw(hypers, moments, None)

    def draw(self, hypers: Array, moments: Array, rng: np.random.Generator | None) -> Array:
        d = self.dims
        slope_mean, _, _, (slope_sd, threshold_sd, unit) = self._parts(hypers)
        slopes, thresholds = moments.sum(0)
        precision = self._line_precision(thresholds / threshold_sd**2, unit)
        line = gaussian_update(precision, np.delete(thresholds[d], d) / threshold_sd**2, rng)
        residual = np.r_[-line[:d], 1, -line[d]]
        squares = residual @ thresholds @ residual
        threshold_sd = _half_t_update(threshold_sd, _SD_SCALE, thresholds[-1, -1], squares, rng)
        if not self.shared_slope:
            count, sums = slopes[-1, -1], slopes[-1, :d]
            precision = np.eye(d) * (count / slope_sd**2 + 1 / (_MEAN_VARIANCE * unit**2))
            slope_mean = gaussian_update(precision, sums / slope_sd**2, rng)
            squares = np.trace(slopes[:d, :d]) + slope_mean @ (count * slope_mean - 2 * sums)
            slope_sd = _half_t_update(slope_sd, _SD_SCALE * unit, count * d, squares, rng)
        hypers = np.concatenate([slope_mean, line, np.log([slope_sd, threshold_sd, unit])])
        if rng is None or self.shared_slope:
            return hypers
        proposal = hypers.copy()
        proposal[-1] += rng.standard_normal()
        log_ratio = self._log_hyperprior(proposal) - self._log_hyperprior(hypers)
        return proposal if log_ratio > -rng.standard_exponential() else hypers

    def _log_hyperprior(self, hypers: Array) -> float:
        slope_mean, tilt, threshold_mean, (slope_sd, threshold_sd, unit) = self._parts(hypers)
        means = slope_mean @ slope_mean / unit**2 + tilt @ tilt * unit**2 + threshold_mean**2
        return -means / (2 * _MEAN_VARIANCE) + sum(
            math.log(sd) - (_SD_DEGREES + 1) / 2 * math.log1p((sd / _SD_SCALE) ** 2 / _SD_DEGREES)
            for sd in (slope_sd / unit, threshold_sd, unit)
        )

    @property
    def n_stretches(self) -> int:
        return 1 if self.shared_slope else 3

    def stretch(
        self, hypers: Array, values: Array, which: int, amount: float
    ) -> tuple[Array, Array, float]:
        """The thresholds' spread, the slopes' spread, or all of the predictor."""
        d, factor = self.dims, math.exp(amount)
        slope_mean, tilt, threshold_mean, _ = self._parts(hypers)
        new, moved, log_jacobian = hypers.copy(), values.copy(), 0.0
        if which == 0:
            new[-2] += amount
            line = (threshold_mean + values[:, :d] @ tilt)[:, None]
            moved[:, d:] = line + factor * (values[:, d:] - line)
        elif which == 1:
            new[-3] += amount
            moved[:, :d] = slope_mean + factor * (values[:, :d] - slope_mean)
            moved[:, d:] += ((moved - values)[:, :d] @ tilt)[:, None]
        else:
            new[-3:-1] += amount
            new[:d] *= factor
            new[2 * d] *= factor
            moved, log_jacobian = factor * values, (d + 1) * amount
        return new, moved, self._log_hyperprior(new) - self._log_hyperprior(hypers) + log_jacobian

    def _line_precision(self, thresholds: Array, unit: float) -> Array:
        used = [*range(self.dims), self.dims + 1]
        prior = np.r_[np.full(self.dims, unit**2), 1] / _MEAN_VARIANCE
        return thresholds[np.ix_(used, used)] + np.diag(prior)

    def covariance(self, hypers: Array, moments: Array, mean_moments: Array) -> Array:
        moments, mean_moments = moments.sum(0), mean_moments.sum(0)
        d, counts = self.dims, moments[:, -1, -1] * (self.dims, 1)
        *_, (slope_sd, threshold_sd, unit) = self._parts(hypers)
        (shares,) = determined_shares(
            self.precisions(hypers)[:1], moments[None], mean_moments[None]
        )
        square = np.zeros((len(hypers), len(hypers)))
        line = self._line_precision(shares[1] * mean_moments[1] / threshold_sd**2, unit)
        square[d : 2 * d + 1, d : 2 * d + 1] = np.linalg.inv(line)
        square[-3:-1, -3:-1] = np.diag(1 / (2 * counts * shares**2 + 2))
        square[:d, :d] = np.eye(d) / (shares[0] * counts[0] / d / slope_sd**2 + 1 / _MEAN_VARIANCE)
        return square

    def report(self, draws: Array, scale: Affine, population: Affine) -> list[Line]:
        slope_mean, tilt, threshold_mean, sds = self._parts(draws)
        to_slopes = scale.slope_matrix
        lean = tilt + np.einsum("...ab,...b->...a", to_slopes, scale.shift)
        lines = by_dimension(population.shift, "theta_mean")
        lines += by_dimension(np.linalg.norm(population.matrix, axis=-2), "theta_sd")
        if self.shared_slope:  # the thresholds' mean would depend on that slope
            return [*lines, Line(sds[:, 1], "tau_sd")]
        return [
            *lines,
            *by_dimension(np.einsum("...a,...ab->...b", slope_mean, to_slopes), "beta_mean"),
            *by_dimension(sds[:, :1] * np.linalg.norm(to_slopes, axis=-2), "beta_sd"),
            Line(threshold_mean + (slope_mean * lean).sum(-1), "tau_mean"),
            Line(np.hypot(sds[:, 1], sds[:, 0] * np.linalg.norm(lean, axis=-1)), "tau_sd"),
        ]


def _half_t_update(
    sd: float, scale: float, count: float, squares: float, rng: np.random.Generator | None
) -> float:
    """A half-t is an inverse gamma whose own scale is inverse gamma (Huang and Wand 2013)."""
    auxiliary = variance_update(_SD_DEGREES + 1, 2 * (_SD_DEGREES / sd**2 + 1 / scale**2), rng)
    sd = variance_update(_SD_DEGREES + count, 2 * _SD_DEGREES / auxiliary + squares, rng) ** 0.5
    return sd if rng else min(max(sd, _POINT_SDS[0]), _POINT_SDS[1])
