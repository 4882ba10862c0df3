"""Who follows whom (Barberá 2015).

logit P(follow) = activity + popularity - gamma (theta - position)^2

Multiplied out, the squares of theta and of the position go into the two intercepts, and what is
left is a slope that is proportional to the position.
"""

import numpy as np

from sqlirt.likelihoods.links import Array
from sqlirt.likelihoods.occurrence import Occurrence
from sqlirt.likelihoods.protocol import Block

POSITION = Block(
    "position",
    "The score at which a user is likeliest to follow the account.",
    kind="number",
    usual_mean=0.0,
    usual_sd=1.0,
)


class Follows(Occurrence):
    name, link = "follows", "logit"
    extras = (POSITION,)
    is_count = False
    cumulant_sql = "greatest(eta, 0) + ln(1 + exp(-abs(eta)))"
    mean_sql = "1 / (1 + exp(-greatest(eta, -700)))"

    def derivatives(self, eta: Array) -> tuple[Array, Array]:
        odds = np.exp(np.minimum(eta, 80, out=eta), out=eta)
        against = 1 / (1 + odds)
        mean = np.multiply(odds, against, out=odds)
        return mean, np.multiply(mean, against, out=against)

    def cumulant(self, eta: Array) -> Array:
        return np.asarray(np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))))

    def log_base(self, response: Array) -> Array:
        return np.zeros(np.shape(response))

    def simulate(self, eta: Array, dispersion: float, rng: np.random.Generator) -> Array:
        chance = self.derivatives(eta)[0]
        return np.asarray(rng.random(eta.shape, np.float32) < chance).view(np.int8)


LIKELIHOOD = Follows
