"""The default priors, against a known truth and against the fixed prior that they replace."""

import numpy as np
import polars as pl
import pytest
from support.recovery import distance

import sqlirt
from benchmarks.calibration import designs
from benchmarks.calibration.truth import Truth
from sqlirt import EM, Model


def gaps(truth, model):
    """By term, the fitted and the true distance between the parties' means."""
    scored = truth.beside(sqlirt.estimate(truth.votes, model, EM()).scores())
    means = scored.group_by("term", "party").agg(pl.mean("theta", "true"))
    spans = means.group_by("term").agg(pl.max("theta", "true") - pl.min("theta", "true"))
    return spans.sort("term")


def test_a_fixed_prior_reads_a_sharper_agenda_as_movement_and_the_default_does_not():
    truth = designs.still_chamber(np.random.default_rng(3), np.linspace(1.5, 3.5, 4), items=400)
    fixed, learned = (
        gaps(truth, Model(walk_variance=0.1, item_sd=sd))["theta"] for sd in (2.5, None)
    )
    assert fixed[-1] / fixed[0] > 1.15
    assert learned[-1] / learned[0] == pytest.approx(1, abs=0.05)


def test_parties_that_draw_apart_by_replacement_are_seen_to():
    rng, term = np.random.default_rng(3), np.repeat(np.arange(1, 5), 80)
    seat, side = np.arange(320) % 80, np.tile([-1, 1], 160)
    is_new = seat < 20 * (term - 1)
    subject = seat + 80 * is_new
    theta = side * (0.7 + 0.5 * is_new) + rng.normal(0, 0.3, 160)[subject]
    rows = pl.DataFrame({"subject": subject, "term": term, "party": side, "theta": theta})
    beta, asked = rng.normal(0, 2, 1600), term[:, None] == np.repeat(np.arange(1, 5), 400)
    truth = Truth.cast(rng, rows, beta, beta * rng.normal(0, 0.8, 1600), asked)
    found = gaps(truth, Model(walk_variance="learned"))
    growth = found.select(pl.col("theta", "true").last() / pl.col("theta", "true").first())
    assert growth["true"].item() > 1.4
    assert growth["theta"].item() == pytest.approx(growth["true"].item(), rel=0.05)


def test_the_blocs_of_a_divided_chamber_keep_their_width():
    ratios = []
    for seed in range(4):
        truth = designs.chamber(np.random.default_rng(seed), seats=100, items=400)
        scored = truth.beside(sqlirt.estimate(truth.votes, Model(), EM()).scores())
        widths = scored.group_by("party").agg(ratio=pl.std("theta") / pl.std("true"))
        ratios.append(widths["ratio"].mean())
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


def test_a_young_session_of_a_tightly_divided_chamber_has_its_gap():
    rng, side = np.random.default_rng(5), np.repeat([-1, 1], 50)
    rows = pl.DataFrame({"subject": range(100), "term": 1, "party": side})
    rows = rows.with_columns(theta=side + rng.normal(0, 0.12, 100))
    beta = rng.choice([-2.5, 2.5], 25) * rng.lognormal(0, 0.3, 25)
    truth = Truth.cast(rng, rows, beta, beta * rng.normal(0, 0.6, 25), np.ones((100, 25), bool))
    found = gaps(truth, Model())
    assert found["theta"].item() == pytest.approx(found["true"].item(), rel=0.03)


def test_a_tiny_walk_variance_keeps_careers_flat():
    votes = sqlirt.simulate(subjects=20, items=40, terms=5, turnover=0, walk_variance=0.1).votes
    scores = sqlirt.estimate(votes, Model(walk_variance=1e-7), EM()).scores()
    assert distance(scores.filter(term="1"), scores.filter(term="5")) < 0.1


def test_one_slope_serves_items_of_both_directions():
    rng = np.random.default_rng(3)
    beta, rows = np.tile([1.0, -1.0], 6), pl.DataFrame({"subject": range(2000)})
    rows = rows.with_columns(theta=rng.normal(size=2000))
    truth = Truth.cast(rng, rows, beta, rng.normal(0, 0.5, 12), np.ones((2000, 12), bool))
    items = sqlirt.estimate(truth.votes, Model(parameters=1, positive={"item": 0})).items()
    assert np.allclose(items.sort(pl.col("item").cast(int))["beta"], beta, atol=0.1)


@pytest.mark.parametrize(("voters", "is_kept"), [(9, True), (100, False)])
def test_unanimous_items_are_kept_on_a_small_bench(voters, is_kept):
    votes = sqlirt.simulate(subjects=voters, items=40, observed=1).votes
    agreed = votes.filter(item=1).with_columns(item=pl.col("item") + 99, response=1)
    votes = pl.concat([votes, agreed], how="vertical_relaxed")
    assert ("100" in sqlirt.estimate(votes, Model(), EM()).items()["item"]) == is_kept
