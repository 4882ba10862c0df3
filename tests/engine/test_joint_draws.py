"""After EM, errors that many ideal points share must not average out in a group's summary."""

import numpy as np
import pytest

import sqlirt
from sqlirt import EM, Gibbs, Model

CHAINS = Gibbs(chains=2, draws=1000, max_draws=1000, min_ess=20, max_rhat=1.2)


def widths(truth, model, method):
    store = sqlirt.connect(":memory:")
    votes = truth.votes.join(truth.subjects, on=["subject", "term"]).drop("weight", strict=False)
    version = store.fit("m", votes, model, method)
    gaps, terms = version.polarization(), version.scores_by_term()
    return np.r_[gaps["upper"] - gaps["lower"], terms["mean_upper"] - terms["mean_lower"]]


@pytest.mark.parametrize(
    ("shape", "model"),
    [
        ({"subjects": 50, "terms": 6, "walk_variance": 0.05}, Model(walk_variance=0.05)),
        ({"subjects": 220, "terms": 2, "turnover": 0}, Model(scale="prior")),
    ],
    ids=["eras", "prior scale"],
)
def test_intervals_of_groups_are_as_wide_as_the_posterior_says(shape, model):
    truth = sqlirt.simulate(items=40, seed=2, **shape)
    ratios = widths(truth, model, EM()) / widths(truth, model, CHAINS)
    assert ratios.min() > 0.8 and ratios.max() < 1.25, ratios


def test_a_career_counts_once_toward_a_pooled_mean():
    votes = sqlirt.simulate("survey", subjects=100, items=10, terms=4, walk_variance=0.05).votes
    model = Model(walk_variance=0.05, item_sd="pooled")
    fast, exact = (
        sqlirt.estimate(votes, model, method).hyperparameters().filter(name="theta_mean")["sd"][0]
        for method in (EM(), CHAINS)
    )
    assert fast == pytest.approx(exact, rel=0.25)
