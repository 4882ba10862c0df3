"""95% intervals hold the truth about 95 times in 100."""

import numpy as np
import polars as pl
import pytest
from support.recovery import METHODS, beside_truth, coverage

import sqlirt
from sqlirt import Model


@pytest.mark.parametrize("link", ["probit", "logit"])
@pytest.mark.parametrize(
    ("kind", "runs", "method"),
    [("survey", 3, "em"), ("legislature", 20, "em"), ("court", 100, "em"), ("survey", 1, "gibbs")],
)
def test_ideal_points(kind, runs, method, link):
    scores = []
    for seed in range(runs):
        truth = sqlirt.simulate(kind, link=link, seed=seed)
        # On a bench of nine, leaving out the many unanimous cases costs three points of coverage.
        model = Model(link=link, keep_unanimous=kind == "court")
        fit = sqlirt.estimate(truth.votes, model, METHODS[method])
        assert fit.converged
        scores.append(beside_truth(fit.scores(), truth))
    assert 0.92 <= coverage(pl.concat(scores)) <= 0.97


def votes_from(rng, theta, beta, tau):
    """Probit votes of theta [subjects, terms] on items [terms, items]."""
    response = theta[..., None] * beta - tau + rng.normal(size=(*theta.shape, beta.shape[1])) > 0
    subject, term, item = np.indices(response.shape).reshape(3, -1)
    item += term * beta.shape[1]
    return pl.DataFrame(
        {"subject": subject, "term": term, "item": item, "response": response.ravel()}
    )


def with_covariates(rng):
    age, north = rng.uniform(20, 80, 300), rng.random(300) < 0.4
    theta = 0.03 * age + 0.8 * north + rng.normal(size=300)
    beta, tau = rng.uniform(0.5, 1.5, (1, 12)), rng.normal(0, 0.7, (1, 12))
    votes = votes_from(rng, theta[:, None] - theta.mean(), beta, tau)
    labels = pl.DataFrame({"age": age, "region": np.where(north, "b north", "a south")})
    votes = votes.hstack(labels[votes["subject"]])
    return votes, Model(covariates=["age", "region"]), np.array([0.03, 0.8]) / theta.std()


def with_a_walk(rng):
    variance = 0.1 / rng.chisquare(4)  # from its prior
    theta = (rng.normal(size=(40, 6)) * np.sqrt([1] + [variance] * 5)).cumsum(1)
    votes = votes_from(rng, theta, *rng.normal(0, 1.5, (2, 6, 30)))
    return votes, Model(walk_variance="learned", item_sd=1.5), [variance / theta.var()]


def with_pooled_items(rng):
    theta = rng.normal(size=(150, 1))
    beta, tau = rng.normal(1, 0.4, (1, 40)), rng.normal(0.3, 0.8, (1, 40))
    mean, sd = theta.mean(), theta.std()
    true = [-mean / sd, 1 / sd, sd, 0.4 * sd, 0.3 - mean, np.hypot(0.8, 0.4 * mean)]
    return votes_from(rng, theta, beta, tau), Model(item_sd="pooled"), true


@pytest.mark.parametrize(("method", "runs"), [("em", 40), ("gibbs", 8)])
@pytest.mark.parametrize("simulated", [with_covariates, with_a_walk, with_pooled_items])
def test_hyperparameters_are_recovered_with_honest_errors(simulated, method, runs):
    errors = []
    for seed in range(runs):
        votes, model, true = simulated(np.random.default_rng(seed))
        found = sqlirt.estimate(votes, model, METHODS[method]).hyperparameters()
        mean, lower, upper = found["mean", "lower", "upper"].to_numpy().T
        errors.append(1.96 * (mean - true) / np.where(true < mean, mean - lower, upper - mean))
    # Three standard errors of a root mean square.
    size = np.sqrt(np.mean(np.square(errors), axis=0))
    assert np.abs(size - 1).max() < 3 / np.sqrt(2 * runs), size
