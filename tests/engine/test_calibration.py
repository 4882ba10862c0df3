"""Simulation-based calibration (Talts et al. 2018) of the sampler, through `estimate`.

Parameters are drawn from the prior and votes from them. The truth's rank among a correct sampler's
draws is then uniform. Only quantities that a mirror image leaves alone are ranked.
"""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.kernels import NOISES

import sqlirt
from sqlirt import Gibbs, Model
from sqlirt.engine.methods.mcmc import kinds
from sqlirt.engine.methods.mcmc.chain import Chain

SUBJECTS, ITEMS, DRAWS, THIN = 10, 6, 240, 12
LIMIT = 3.5  # standard errors: passed by chance 9,995 times in 10,000

CASES = {
    "probit": (Model(item_sd=1.5), 2),
    "logit": (Model(link="logit", item_sd=3), 2),
    "probit, learned walk": (Model(item_sd=1, walk_variance="learned"), 2),
    "probit cutpoints, learned walk": (Model(item_sd=1, walk_variance="learned"), 4),
    "logit cutpoints, two dimensions": (Model(link="logit", item_sd=1.5, dims=2), 3),
    "pooled": (Model(link="logit", item_sd="pooled"), 2),
    "rasch": (Model(item_sd=1, parameters=1), 2),
    "unfolding, cutpoints": (Model(likelihood="unfolding", item_sd=0.8), 3),
}


def from_prior(rng, model, levels):
    """theta [subjects, terms, dims], beta [terms, items, dims], tau, and hyperparameters."""
    terms, hypers = 3 if model.is_dynamic else 1, {}
    theta = rng.normal(size=(SUBJECTS, terms, model.dims))
    beta = rng.normal(size=(terms, ITEMS, model.dims))
    tau = np.sort(rng.normal(size=(terms, ITEMS, levels - 1)))
    if model.is_dynamic:
        hypers["walk_variance"] = 0.1 / rng.chisquare(4)
        theta[:, 1:] *= hypers["walk_variance"] ** 0.5
    if model.likelihood == "unfolding":
        beta = np.concatenate([beta, rng.normal(size=beta.shape)], -1)  # with the bend
    if model.parameters == 1:
        beta = beta[0, 0] * np.sign(beta)
    if model.item_sd != "pooled":
        return theta.cumsum(1), beta * model.item_sd, tau * model.item_sd, hypers
    # The model as brms states it, then moved to the scale on which theta is standard normal.
    mean, sd = rng.normal(0, 2, 3), 2.5 * np.abs(rng.standard_t(3, 3))
    beta, tau = mean[1] + sd[1] * beta, mean[2] + sd[2] * tau
    hypers = {"beta_sd": sd[0] * sd[1], "tau_sd": np.hypot(sd[2], sd[1] * mean[0])}
    hypers["tau_mean"] = mean[2] - mean[1] * mean[0]
    return theta, beta * sd[0], tau - beta * mean[0], hypers


def heights(theta, beta, tau):
    """[..., subjects, terms, items, thresholds]"""
    if beta.shape[-1] > theta.shape[-1]:
        theta = np.concatenate([theta, theta**2 - 1], -1)
    return np.einsum("...std,...tjd->...stj", theta, beta)[..., None] - tau[..., None, :, :, :]


def quantities(theta, beta, tau, response, noise):
    """Families of quantities, each [draws, ...]."""
    above = noise.cdf(heights(theta, beta, tau))
    chances = -np.diff(above, prepend=1, append=0)
    chosen = np.take_along_axis(chances, response[None, ..., None], -1)
    found = {"theta": np.square(theta).sum(-1), "beta": np.square(beta).sum(-1), "tau": tau}
    found["likelihood"] = np.log(chosen + 1e-300).reshape(len(theta), -1).sum(1)
    if tau.shape[-1] > 1:
        found["gap"] = np.diff(tau)
    return found


def normal_scores(model, levels, seed):
    """By family, the truth's ranks as standard normals."""
    rng, noise = np.random.default_rng(seed), NOISES[model.link]
    *truth, hypers = from_prior(rng, model, levels)
    height = heights(*truth)
    response = (height + noise.rvs(size=(*height.shape[:-1], 1), random_state=rng) > 0).sum(-1)
    subject, term, item = np.indices(response.shape).reshape(3, -1)
    votes = {"subject": subject, "term": term, "item": term * ITEMS + item}
    method = Gibbs(1, DRAWS, 90, seed, threads=1, min_ess=1e-3, max_rhat=1e3, max_draws=DRAWS)
    posterior = sqlirt.estimate(
        pl.DataFrame(votes | {"response": response.ravel()}),
        Model(**model.to_dict() | {"scale": "prior", "keep_unanimous": True}),
        method,
        levels=list(range(levels)),
    ).posterior
    draws = posterior.draws
    dims, end = draws.theta.shape[-1], draws.theta.shape[-1] + levels - 1
    slopes, thresholds = np.delete(draws.items, range(dims, end), -1), draws.items[..., dims:end]
    stacked = [
        np.concatenate([true[None], drawn[0, ::THIN].reshape(-1, *true.shape)])
        for true, drawn in zip(truth, (draws.theta, slopes, thresholds), strict=True)
    ]
    families = quantities(*stacked, response, noise)
    for name, true in hypers.items():
        line = posterior.hyperparameters["name"].index_of(name)
        families[name] = np.r_[true, draws.hyperparameters[0, ::THIN, line]]
    return {
        name: stats.norm.ppf(((x[1:] < x[0]).sum(0) + rng.random(x.shape[1:])) / len(x))
        for name, x in families.items()
    }


def departures(model, levels, runs):
    """How far the scores' means and squares lie from 0 and 1, in standard errors. Ranks within a
    run depend on each other, so a run counts once."""
    averages = defaultdict(list)
    for seed in range(runs):
        for name, z in normal_scores(model, levels, seed).items():
            averages[f"{name} bias"].append(np.mean(z))
            averages[f"{name} spread"].append(np.mean(np.abs(z)) - np.sqrt(2 / np.pi))
    return {name: round(float(np.mean(x) / stats.sem(x)), 1) for name, x in averages.items()}


@pytest.mark.parametrize("case", CASES)
def test_ranks_are_uniform(case):
    found = departures(*CASES[case], runs=80)
    assert max(map(abs, found.values())) < LIMIT, found


@pytest.fixture
def local_moves_alone(monkeypatch):
    """As on sparse or weighted votes."""
    monkeypatch.setattr(kinds, "panels_of", lambda side, block: None)


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_ranks_are_uniform_without_trajectories(local_moves_alone, link):
    test_ranks_are_uniform(link)


class Lenient:
    """Longer exponentials accept with a root of the Metropolis ratio."""

    def __init__(self, rng):
        self._rng = rng

    def __getattr__(self, name):
        return getattr(self._rng, name)

    def standard_exponential(self, *size):
        return 3 * self._rng.standard_exponential(*size)


class Hasty(Lenient):
    """A trajectory keeps its energy so well that the ratio hardly matters. Its speeds do."""

    def standard_normal(self, *size):
        return 1.3 * self._rng.standard_normal(*size)


def assert_caught(monkeypatch, link, fault):
    start = Chain.__init__
    monkeypatch.setattr(Chain, "__init__", lambda *given: start(*given[:-1], fault(given[-1])))
    found = departures(*CASES[link], runs=40)
    assert max(map(abs, found.values())) > LIMIT, found


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_a_wrong_acceptance_ratio_is_caught(monkeypatch, local_moves_alone, link):
    assert_caught(monkeypatch, link, Lenient)


def test_wrong_speeds_are_caught(monkeypatch):
    assert_caught(monkeypatch, "probit", Hasty)
