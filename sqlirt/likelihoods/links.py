"""Link functions: the distribution of the noise that is added to a vote's predictor.

Each is also written in `sql/macros/links.sql` and `cython/engine/passes/links.pxi`, and
`tests/likelihoods/test_conformance.py` holds all three to one oracle. SciPy is slow to import, and
the engine never needs it, so the methods import it themselves.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Link(ABC):
    """A distribution F that is symmetric about zero."""

    name: ClassVar[str]
    variance: ClassVar[float]  # of the normal that is most like it

    # For expectation propagation, F as a scale mixture of normals, widest first. Below
    # -`straight_beyond`, log F is a straight line, which no mixture is.
    mixture_variances: ClassVar[tuple[float, ...]]
    mixture_weights: ClassVar[tuple[float, ...]]
    straight_beyond: ClassVar[float]
    greatest_curvature: ClassVar[float]  # of a vote's log probability

    # What `simulate` draws: the SD of the published models' prior, and a body's items' scale.
    published_item_sd: ClassVar[float]
    simulated_scale: ClassVar[float]

    @abstractmethod
    def log_cdf(self, x: Array, variance: Array | None = None) -> Array:
        """log E F(x + e), where e is normal with this variance."""

    @abstractmethod
    def quantile(self, p: Array) -> Array: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Array: ...

    def log_interval(self, below: Array, above: Array, variance: Array | None = None) -> Array:
        """The log probability that the noise lies between two ends, which may be infinite.

        An interval is mirrored into the lower tail, where a difference loses no digits.
        """
        is_mirrored = below > -above
        near = self.log_cdf(np.where(is_mirrored, -below, above), variance)
        far = self.log_cdf(np.where(is_mirrored, -above, below), variance)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(far < near, near + np.log(-np.expm1(far - near)), -np.inf)


class Probit(Link):
    name, variance = "probit", 1.0
    mixture_variances, mixture_weights = (1.0,), (1.0,)
    straight_beyond, greatest_curvature = 1e6, 1.0
    published_item_sd, simulated_scale = 2.5, 1.0

    def log_cdf(self, x: Array, variance: Array | None = None) -> Array:
        from scipy.special import log_ndtr

        return np.asarray(log_ndtr(x if variance is None else x / np.sqrt(1 + variance)))

    def quantile(self, p: Array) -> Array:
        from scipy.special import ndtri

        return np.asarray(ndtri(p))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return rng.standard_normal(count)


class Logit(Link):
    name, variance = "logit", 2.9
    # A least-squares fit to the logistic's score function, good to 0.003 above -4 and 0.008 below.
    mixture_variances = (7.64628826, 3.16011821, 1.3106376)
    mixture_weights = (0.15133275, 0.54906217, 0.29960508)
    straight_beyond, greatest_curvature = 6.0, 0.5
    published_item_sd, simulated_scale = 3.0, 1.2

    def log_cdf(self, x: Array, variance: Array | None = None) -> Array:
        """With A the average, F(x) = exp(x) F(-x) gives A(x) = exp(x + v / 2) A(-x - v). That
        leaves x >= -v / 2, where the log odds of A are fitted by z sqrt(1 + k z^2). The error of
        the log is under 0.002 up to a variance of 20, and 0.02 up to 100."""
        if variance is None:
            return -np.logaddexp(0, -x)
        x, v = np.clip(x, -1e100, 1e100), variance
        z = (np.abs(x + v / 2) - v / 2) / np.sqrt(1 + v * (0.48248 - 0.08184 * v / (v + 1.93303)))
        log_odds = z * np.sqrt(1 + 0.04257 * v / (v + 2.40381) * z * z)
        return np.asarray(np.minimum(x + v / 2, 0) - np.logaddexp(0, -log_odds))

    def quantile(self, p: Array) -> Array:
        return np.asarray(np.log(p / (1 - p)))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return rng.logistic(size=count)


LINKS: dict[str, Link] = {link.name: link for link in (Probit(), Logit())}
