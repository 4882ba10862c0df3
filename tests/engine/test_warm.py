"""A fit that follows another starts from it and keeps its scale, for every kind of model."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support.recovery import SHORT_GIBBS, labelled

import sqlirt
from sqlirt import EM, Model, engine
from sqlirt.data import Previous
from sqlirt.database.previous import Earlier

SURVEY = {"kind": "survey", "subjects": 300, "items": 30}
SERIES = {"subjects": 40, "items": 50, "terms": 5, "walk_variance": 0.05}
CASES = {
    "static": ({"subjects": 60, "items": 150}, Model()),
    "short survey": (SURVEY | {"subjects": 3000, "items": 10}, Model()),
    "mixed logit": (SURVEY | {"levels": [2, 5], "link": "logit"}, Model(link="logit")),
    "rasch": (SURVEY | {"parameters": 1}, Model(parameters=1)),
    "pooled": (SURVEY, Model(item_sd="pooled")),
    "covariates": (SURVEY, Model(covariates="party")),
    "prior scale": (SURVEY, Model(scale="prior")),
    "two dimensions": (SURVEY | {"dims": 2}, Model(dims=2)),
    "dynamic": (SERIES, Model(walk_variance=0.05)),
    "learned walk": (SERIES, Model(walk_variance="learned", covariates="party")),
}


def as_previous(earlier, dataset):
    old = earlier.posterior
    estimates = Previous(
        old.theta.mean, old.theta.sd, old.beta.mean, old.beta.sd, old.tau.mean, old.row_state,
        old.item_state,
    )  # fmt: skip
    rows, items = earlier.dataset.rows["subject", "term"], earlier.dataset.items["item", "n_levels"]
    return Earlier(rows, items, estimates, None).line_up(dataset)


def fits(case):
    """Of all but the last tenth of the subjects and items, and of everything."""
    keywords, model = CASES[case]
    truth = sqlirt.simulate(**keywords)
    votes = labelled(truth, "party", *(["weight"] if case == "mixed logit" else []))
    early = votes.filter(*(pl.col(k) <= 0.9 * pl.col(k).max() for k in ("subject", "item")))
    return [
        sqlirt.estimate(
            part, model, EM(), levels={j: truth.levels[j] for j in part["item"].unique()}
        )
        for part in (early, votes)
    ]


@pytest.mark.parametrize("case", CASES)
def test_warm_equals_cold_and_both_keep_the_earlier_scale(case):
    earlier, whole = fits(case)
    previous = as_previous(earlier, whole.dataset)
    warm, cold = (
        engine.fit(whole.dataset, whole.model, EM(), previous=start)
        for start in (previous, replace(previous, row_state=None, item_state=None))
    )
    assert warm.converged and cold.converged
    assert np.abs((warm.theta.mean - cold.theta.mean) / cold.theta.sd).max() < 0.05
    assert np.allclose(warm.theta.sd, cold.theta.sd, rtol=0.02)
    linked = whole.posterior.theta.mean @ cold.scale_map.matrix + cold.scale_map.shift
    assert np.allclose(cold.theta.mean, linked, atol=1e-6)
    assert np.allclose(cold.row_fit.log_likelihood, whole.posterior.row_fit.log_likelihood, 1e-4)
    assert np.abs(np.nanmean(warm.theta.mean - previous.theta, axis=0)).max() < 0.04


@pytest.mark.parametrize("case", CASES)
def test_unchanged_votes_stay_where_they_were(case):
    _, whole = fits(case)
    again = engine.fit(whole.dataset, whole.model, EM(), previous=as_previous(whole, whole.dataset))
    before = whole.posterior.theta
    assert np.abs((again.theta.mean - before.mean) / before.sd).max() < 0.05
    assert again.sweeps < whole.sweeps


@pytest.mark.parametrize("method", [EM(), SHORT_GIBBS], ids=["em", "gibbs"])
@pytest.mark.parametrize("case", ["static", "two dimensions", "dynamic"])
def test_the_map_to_an_earlier_version_undoes_any_change_of_scale(case, method):
    _, whole = fits(case)
    old, dims = as_previous(whole, whole.dataset), whole.model.dims
    turn = -3 * np.linalg.qr(np.random.default_rng(0).normal(size=(dims, dims)))[0]
    beta = old.beta @ turn / 9
    moved = replace(
        old, theta=old.theta @ turn + 10, theta_sd=3 * old.theta_sd, beta=beta,
        beta_sd=old.beta_sd / 3, tau=old.tau + 10 * beta.sum(1, keepdims=True),
    )  # fmt: skip
    found = engine.fit(whole.dataset, whole.model, method, previous=moved).theta
    errors = (found.mean - moved.theta) / found.sd
    assert np.sqrt(np.mean(errors**2)) < (0.02 if method == EM() else 0.25)
