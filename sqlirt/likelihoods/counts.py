"""Word counts: Wordfish (Slapin and Proksch 2008).

count ~ Poisson(exp(intercept + beta theta - tau))
"""

import numpy as np

from sqlirt.likelihoods.links import Array
from sqlirt.likelihoods.occurrence import Occurrence

_LARGEST = 200  # of a predictor: far beyond any count, and its square is still finite
_LOG_FACTORIALS = np.log(np.maximum(np.arange(256), 1)).cumsum()


class Counts(Occurrence):
    name, link = "counts", "log"
    is_count = True
    cumulant_sql = mean_sql = f"exp(least(eta, {_LARGEST}))"

    def derivatives(self, eta: Array) -> tuple[Array, Array]:
        if not eta.max(initial=0) <= _LARGEST:  # which is quicker to rule out than to apply
            np.minimum(eta, _LARGEST, out=eta)
        mean = np.exp(eta, out=eta)
        return mean, mean

    def cumulant(self, eta: Array) -> Array:
        return np.asarray(np.exp(np.minimum(eta, _LARGEST)))

    def log_base(self, response: Array) -> Array:
        log_factorial = _LOG_FACTORIALS.take(response, mode="clip")
        is_large = response >= len(_LOG_FACTORIALS)
        y = response[is_large].astype(float)  # Stirling's series
        log_factorial[is_large] = y * np.log(y / np.e) + np.log(2 * np.pi * y) / 2 + 1 / (12 * y)
        return np.asarray(-log_factorial)

    def simulate(self, eta: Array, dispersion: float, rng: np.random.Generator) -> Array:
        """Above a dispersion of 1 they are negative binomial, so that words come in bursts."""
        mean, excess = np.exp(eta, dtype=float), dispersion - 1
        return rng.poisson(rng.gamma(mean / excess, excess) if excess else mean).astype(np.int32)


LIKELIHOOD = Counts
