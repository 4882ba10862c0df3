"""The two-parameter model, and Samejima's graded response model for more levels.

P(response <= k) = F(tau[k] - beta . theta)
"""

import numpy as np

from sqlirt.likelihoods.links import Array
from sqlirt.likelihoods.protocol import Likelihood


class Cumulative(Likelihood):
    name = "cumulative"
    is_compiled = True
    sql = "log_q"

    def log_probability(self, log_q: Array, level: Array, extras: Array) -> Array:
        return log_q

    def simulate(self, level: Array, extras: Array, rng: np.random.Generator) -> Array:
        return level


LIKELIHOOD = Cumulative
