"""Follows and counts of a known truth, and the ranks of simulation-based calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import expit

import sqlirt
from benchmarks.internals import occurrence_draws
from sqlirt import Auto, Model
from sqlirt.spec import Method

Array = np.ndarray

# A hyperprior that is narrow enough to simulate from: the curve's SDs, and the degrees of freedom
# and the sum of squares of the levels and of the slopes.
_HYPERPRIOR = ((0.5, 0.3, 0.2), 12.0, 4.0, 12.0, 8.0)


@dataclass(frozen=True)
class Truth:
    matrix: csr_array
    theta: Array
    beta: Array


@dataclass(frozen=True)
class Design:
    """Two blocs, and none of the model's priors. `size` is a subject's mean total."""

    likelihood: str
    subjects: int
    items: int
    size: float
    bursts: float = 1  # a count's variance is mean x (bursts + mean x excess)
    excess: float = 0

    def __str__(self) -> str:
        noun = "follows" if self.likelihood == "follows" else "words"
        notes = f", variance {self.bursts:g} x mean" * (self.bursts > 1)
        notes += f", negative binomial ({self.excess:g})" * (self.excess > 0)
        return f"{self.subjects:,} x {self.items:,}, {self.size:,g} {noun} each{notes}"

    def draw(self, seed: int) -> Truth:
        rng, shape = np.random.default_rng(seed), (self.subjects, self.items)
        theta = rng.normal(rng.choice([-1.2, 1.2], self.subjects))
        theta = (theta - theta.mean()) / theta.std()
        if self.likelihood == "follows":
            position = rng.normal(rng.choice([-1, 1], self.items), 0.6)
            eta = rng.normal(0, 0.7, (self.subjects, 1)) + rng.standard_normal(self.items)
            eta -= 0.8 * (theta[:, None] - position) ** 2
            for _ in range(8):
                eta += np.log(self.size / expit(eta).sum(1).mean())
            return Truth(csr_array((rng.random(shape) < expit(eta)) * 1), theta, 1.6 * position)
        beta = 0.3 * rng.standard_t(8, self.items)
        mean = np.exp(np.outer(theta, beta)) / np.arange(1, self.items + 1)
        mean *= self.size * rng.lognormal(0, 0.5, (self.subjects, 1)) / mean.sum(1, keepdims=True)
        if self.bursts > 1:
            mean = rng.gamma(mean / (self.bursts - 1), self.bursts - 1)
        if self.excess:
            mean *= rng.gamma(1 / self.excess, self.excess, shape)
        return Truth(csr_array(rng.poisson(mean)), theta, beta)


def recovery(design: Design, seed: int, method: Method | None = None) -> dict[str, Any]:
    """The shares of ideal points and of slopes inside their intervals, and r with the truth."""
    truth = design.draw(seed)
    fit = sqlirt.estimate(
        truth.matrix, Model(likelihood=design.likelihood), method or Auto(threads=1)
    )
    scores, items = fit.scores(), fit.items()
    theta, beta = truth.theta[scores["subject"].cast(int)], truth.beta[items["item"].cast(int)]
    r = np.corrcoef(theta, scores["theta"])[0, 1]
    unit = np.sign(r) * theta.std()
    return {
        "theta": _inside((theta - theta.mean()) / unit, scores["lower"], scores["upper"]),
        "beta": _inside((beta - beta.mean()) * unit, items["beta_lower"], items["beta_upper"]),
        "r": abs(r),
        "converged": fit.converged,
    }


def _inside(truth: Array, lower: pl.Series, upper: pl.Series) -> float:
    return float(np.mean((lower.to_numpy() <= truth) & (truth <= upper.to_numpy())))


def ranks(likelihood: str, seed: int, draws: int = 9, thin: int = 20) -> dict[str, int]:
    """The truth is drawn from the prior. Each of its quantities then has a uniform rank, from 0 to
    `draws`, among the chain's. None of them depends on the sign."""
    rng = np.random.default_rng(seed)
    curve_sds, degrees, level_squares, slope_degrees, slope_squares = _HYPERPRIOR

    def side(count: int, slope_variance: float) -> tuple[Array, Array, float, float]:
        curve, spread = rng.normal(0, curve_sds), level_squares / rng.chisquare(degrees)
        slopes = rng.normal(0, slope_variance**0.5, count)
        levels = rng.normal(np.polyval(curve[::-1], slopes), spread**0.5)
        return np.array([slopes, levels]), curve, spread, slope_variance

    truth = side(16, 1.0), side(12, slope_squares / rng.chisquare(slope_degrees))
    eta = _predictors(truth[0][0], truth[1][0])
    is_count = likelihood == "counts"
    matrix = rng.poisson(np.exp(eta)) if is_count else rng.random(eta.shape) < expit(eta)

    def quantities(rows: tuple, items: tuple) -> dict[str, float]:
        eta = _predictors(rows[0], items[0])
        return {
            "ideal point": abs(rows[0][0, 0]),
            "intercept": rows[0][1, 0],
            "slope": abs(items[0][0, 0]),
            "threshold": items[0][1, 0],
            "predictor": eta[1, 1],
            "ideal points' SD": rows[0][0].std(),
            "slopes' mean": abs(items[0][0].mean()),
            "bend": rows[1][2],
            "intercepts' SD": rows[2],
            "slopes' SD": items[3],
            "log likelihood": np.sum(
                matrix * eta - (np.exp(eta) if is_count else np.logaddexp(0, eta))
            ),
        }

    drawn = occurrence_draws(
        likelihood, csr_array(matrix * 1), truth, _HYPERPRIOR, draws, thin, rng
    )
    found = [quantities(*draw) for draw in drawn]
    return {name: sum(draw[name] < x for draw in found) for name, x in quantities(*truth).items()}


def _predictors(rows: Array, items: Array) -> Array:
    return np.outer(rows[0], items[0]) + rows[1][:, None] + items[1]
