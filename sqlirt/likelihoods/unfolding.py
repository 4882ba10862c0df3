"""Items on which both ends may vote against the middle. The predictor is a parabola:

    P(response <= k) = F(tau[k] - beta theta - bend (theta^2 - 1))

A choice between one proposal and the alternatives on either side of it has this shape, as do the
squared distances of unfolding models (Coombs 1964). With no bend it is the cumulative model.
"""

from sqlirt.likelihoods.cumulative import Cumulative
from sqlirt.likelihoods.protocol import Block

# One SD takes the predictor at theta = 2 three units of noise off the straight line.
_BEND = Block("bend", "The weight of theta^2 - 1 in the item's predictor.", "bend", 0.0, 1.0)


class Unfolding(Cumulative):
    name = "unfolding"
    extras = (_BEND,)
    most_dims = 1


LIKELIHOOD = Unfolding
