"""Simulation-based calibration, on quantities that no relabelling of the classes changes."""

from collections import defaultdict

import numpy as np
import pytest
from scipy import special, stats

import sqlirt
from sqlirt import Gibbs, Model
from sqlirt.engine.mixtures import components, sampling, summaries

SUBJECTS, ITEMS, LIMIT = 40, 4, 3.8
# Sweeps, and how far apart those are that count. Ranks among dependent draws are not uniform.
SWEEPS = {0: (48, 3), 1: (160, 20)}  # by dims
NODES, WEIGHTS = special.roots_hermitenorm(21)

CASES = {
    "classes": (Model(classes=2, starts=1, keep_unanimous=True), 3),
    "types": (
        Model(
            dims=1, classes=1, inattentive=True, link="logit", item_sd=1.0, starts=1,
            keep_unanimous=True,
        ),
        2,
    ),
}  # fmt: skip


def quantities(shares, rates, items, answers):
    """By draw: `shares` [classes], `rates` [latent, items, levels], and `items` [2 x items]."""
    latent = rates.shape[1]
    found = {"evenness": np.square(shares[:, :latent]).sum(1)}
    found["overall"] = np.einsum("dk,dkjl->djl", shares[:, :latent], rates)
    found["sharpness"] = np.square(rates).sum((1, 3))
    weights = shares
    if items.size:
        found |= {"spatial": shares[:, latent], "tau": items[:, 1::2], "beta": items[:, ::2] ** 2}
        yes = special.expit(items[:, None, ::2] * NODES[:, None] - items[:, None, 1::2])
        rates = np.concatenate([rates, np.stack([1 - yes, yes], -1), 0 * rates[:, :1] + 0.5], 1)
        weights = np.c_[
            shares[:, :1], np.outer(shares[:, 1], WEIGHTS / WEIGHTS.sum()), shares[:, 2]
        ]
    chances = rates[:, :, np.arange(ITEMS), answers].prod(-1)
    return found | {"likelihood": np.log(np.einsum("dk,dks->ds", weights, chances)).sum(1)}


def normal_scores(model, levels, seed, monkeypatch):
    rng, latent = np.random.default_rng(seed), model.classes
    count = latent + 2 * model.dims
    shares, rates = rng.dirichlet([1] * count), rng.dirichlet([0.5] * levels, (latent, ITEMS))
    items, own = rng.normal(size=2 * ITEMS * model.dims), rng.choice(count, SUBJECTS, p=shares)
    chances = np.concatenate([rates, np.full((2, ITEMS, levels), 1 / levels)])[own]
    if model.dims:
        yes = special.expit(np.outer(rng.normal(size=SUBJECTS), items[::2]) - items[1::2])
        chances[own == latent] = np.stack([1 - yes, yes], -1)[own == latent]
    answers = (rng.random((SUBJECTS, ITEMS, 1)) > chances.cumsum(-1)[..., :-1]).sum(-1)

    sweeps, thin = SWEEPS[model.dims]
    seen, summarise = [], summaries.summarise
    method = Gibbs(1, sweeps, 25, seed, threads=1, min_ess=1e-3, max_rhat=1e3, max_draws=sweeps)
    with monkeypatch.context() as patch:
        patch.setattr(summaries, "summarise", lambda x: seen.append(x[0, ::thin]) or summarise(x))
        sqlirt.estimate(answers, model, method, levels=list(range(levels)))
    drawn = np.split(seen[-1], np.cumsum([count, rates.size, (count - latent) * ITEMS * levels]), 1)
    families = quantities(
        np.vstack([shares, drawn[0]]),
        np.concatenate([rates[None], drawn[1].reshape(-1, *rates.shape)]),
        np.vstack([items, drawn[3]]),
        answers,
    )
    return {
        name: stats.norm.ppf(((x[1:] < x[0]).sum(0) + rng.random(x.shape[1:])) / len(x))
        for name, x in families.items()
    }


def departure(case, runs, monkeypatch):
    """The worst of the scores' means and sizes, in standard errors. A run counts once."""
    averages = defaultdict(list)
    for seed in range(2_000_000, 2_000_000 + runs):
        for name, z in normal_scores(*CASES[case], seed, monkeypatch).items():
            averages[f"{name} bias"].append(np.mean(z))
            averages[f"{name} spread"].append(np.mean(np.abs(z)) - np.sqrt(2 / np.pi))
    return max((abs(np.mean(x) / stats.sem(x)), name) for name, x in averages.items())


@pytest.mark.parametrize(("case", "glides", "runs"), [("classes", True, 40), ("types", False, 25)])
def test_ranks_are_uniform(monkeypatch, case, glides, runs):
    monkeypatch.setattr(sampling, "_LEAST_INFLATION", 0 if glides else np.inf)
    assert departure(case, runs, monkeypatch) < (LIMIT,)


def test_a_wrong_prior_is_caught(monkeypatch):
    monkeypatch.setattr(sampling, "_LEAST_INFLATION", np.inf)
    monkeypatch.setattr(components, "_RATE_COUNT", 1.0)
    assert departure("classes", 25, monkeypatch) > (LIMIT,)
