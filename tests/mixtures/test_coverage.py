"""Planted classes and types, with weights and missing answers. The benchmark runs many more."""

import numpy as np
import polars as pl
import pytest

import sqlirt
from benchmarks.classes import coverage, covered, planted
from sqlirt import EM, Auto, Model
from sqlirt.engine.mixtures import choice

SEED = 2_000_000


def test_shares_and_rates_lie_in_their_intervals_where_nothing_is_sampled(monkeypatch):
    monkeypatch.setattr(choice, "_CHAIN_WORK", 0)  # a fit that needs chains then says so
    found, errors = [], []
    for seed in range(60):
        truth = planted(np.random.default_rng(SEED + seed), 2000, 12, 3)
        fit = sqlirt.estimate(truth.votes, Model(classes=3, starts=8), Auto(threads=1))
        if "may be too narrow" in fit.posterior.convergence:
            continue
        found.append(coverage(truth, fit))
        errors += [*fit.classes()["share"][truth.order(fit.class_items())] - truth.shares]
    shares, rates = pl.DataFrame(found).mean().row(0)
    assert len(found) > 40
    assert 0.9 < shares < 0.99  # few intervals, which depend on each other
    assert 0.92 < rates < 0.97
    assert np.std(errors) < 0.02


def test_types_and_their_ideal_points_are_recovered():
    truth = planted(np.random.default_rng(SEED), 6000, 16, 2, types=True)
    model = Model(dims=1, classes=2, inattentive=True, link="logit", starts=8)
    fit = sqlirt.estimate(truth.votes, model, EM(threads=1))
    classes = fit.classes()[truth.order(fit.class_items())]
    assert classes["kind"].to_list() == ["class", "class", "spatial", "inattentive"]
    assert (abs(classes["share"] - truth.shares) < 3 * classes["sd"]).all()
    assert classes["sd"].max() < 0.015
    scores, theta = fit.scores().filter(truth.classes == 2), truth.theta[truth.classes == 2]
    assert 0.92 < covered(scores, theta).mean() < 0.97
    assert np.corrcoef(scores["theta"], theta)[0, 1] > 0.9


def test_unclear_classes_are_sampled_and_come_in_order_of_size():
    truth = planted(np.random.default_rng(SEED), 150, 7, 2)
    fit = sqlirt.estimate(truth.votes, Model(classes=2), Auto(threads=1))
    assert (fit.posterior.method, fit.converged) == ("gibbs", True)
    assert "hardly tell some classes apart" in fit.posterior.convergence
    assert fit.classes()["share"].is_sorted(descending=True)


@pytest.mark.parametrize("model", [{"classes": 3}, {"dims": 1, "classes": 1, "inattentive": True}])
def test_simulate_plants_what_it_says(model):
    levels = 2 if "dims" in model else [2, 4]
    shares = [0.5, 0.3, 0.2] if "dims" not in model else [0.2, 0.7, 0.1]
    truth = sqlirt.simulate(
        "survey", subjects=4000, items=14, levels=levels, shares=shares, seed=SEED, **model
    )
    fit = sqlirt.estimate(truth.votes, Model(**model), EM(threads=1), levels=truth.levels)
    assert truth.classes["share"].to_list() == pytest.approx(shares)
    assert (abs(fit.classes()["share"] - truth.classes["share"]) < 3 * fit.classes()["sd"]).all()
    keys = pl.col("item", "response").cast(pl.String)
    both = fit.class_items().join(
        truth.class_items.with_columns(keys), ["class", "item", "response"]
    )
    assert len(both) == len(truth.class_items)
    assert (both["probability"] - both["probability_right"]).abs().mean() < 0.02
    likeliest = fit.memberships()["probability"].to_numpy().reshape(-1, 3).argmax(1) + 1
    assert (likeliest == truth.subjects["class"].to_numpy()).mean() > 0.8
