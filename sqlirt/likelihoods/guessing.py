"""The three-parameter model (Birnbaum 1968). With the probability c an item is answered yes
whatever the ideal point, as a test's question is guessed right.

    P(yes) = c + (1 - c) F(beta . theta - tau)
"""

import numpy as np

from sqlirt.likelihoods.links import Array
from sqlirt.likelihoods.protocol import Block, Likelihood

# Two SDs to either side reach from 0.05 to 0.5: from twenty choices to two.
_GUESSING = Block("guessing", "The chance of yes at the far end of no.", "share", -1.5, 0.75)


class Guessing(Likelihood):
    name = "guessing"
    extras = (_GUESSING,)
    most_dims, most_levels = 1, 2
    sql = (
        "CASE level WHEN 0 THEN ln(1 - extras[1]) + log_q "
        "ELSE ln(extras[1] + (1 - extras[1]) * exp(log_q)) END"
    )

    def log_probability(self, log_q: Array, level: Array, extras: Array) -> Array:
        guessed = extras[..., 0]
        yes = np.log(guessed + (1 - guessed) * np.exp(log_q))
        return np.where(level == 0, np.log1p(-guessed) + log_q, yes)

    def simulate(self, level: Array, extras: Array, rng: np.random.Generator) -> Array:
        return np.asarray(level | (rng.random(level.shape, np.float32) < extras[..., 0]))


LIKELIHOOD = Guessing
