"""The calibration suite's own oracles and arithmetic. Nothing here judges the default fit."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import special

from benchmarks import bodies, long_runs
from benchmarks.calibration import designs, measures, oracle, summary
from benchmarks.calibration.truth import choose_items
from benchmarks.datasets import Case
from sqlirt import EM, Gibbs, Model


def test_votes_follow_the_probit():
    truth = designs.survey(np.random.default_rng(1), 24)
    chance = special.ndtr(truth.beta[truth.item] * truth.theta[truth.row] - truth.tau[truth.item])
    for low in (0, 0.25, 0.5, 0.75):
        band = (low <= chance) & (chance < low + 0.25)
        assert truth.yes[band].mean() == pytest.approx(chance[band].mean(), abs=0.015)


def test_sparse_subjects_have_two_to_five_items():
    asked = choose_items(np.random.default_rng(1), 200, np.ones(30))
    assert set(asked.sum(1)) == {2, 3, 4, 5}


def test_the_truth_takes_the_scale_and_side_of_the_scores():
    truth = designs.court(np.random.default_rng(1), 5, terms=3)
    theta = (truth.theta.mean() - truth.theta) / truth.theta.std()
    scores = truth.rows.with_columns(pl.col("subject", "term").cast(str), theta=theta).reverse()
    both = truth.beside(scores.with_columns(sd=1, lower=-1, upper=1))
    assert len(both) == 27
    assert both["true"].to_numpy() == pytest.approx(both["theta"].to_numpy())


def test_the_two_oracles_agree_where_items_are_well_determined():
    truth = designs.panel(np.random.default_rng(1), 300, terms=3, items=8, shift=0)
    on_grid, sampled = (
        oracle.score_with_true_items(truth),
        oracle.sample_with_true_prior(truth, 600),
    )
    assert np.corrcoef(on_grid, sampled)[0, 1] > 0.99
    # The truth regresses on a posterior mean with slope 1.
    assert np.polyfit(on_grid, truth.theta, 1)[0] == pytest.approx(1, abs=0.06)


def test_the_sampling_oracle_forgets_that_it_began_at_the_truth():
    rng = np.random.default_rng(1)
    truth = designs.ratings(rng, 600, 30)
    noise = replace(truth, yes=rng.random(len(truth.yes)) < 0.5)
    assert abs(np.corrcoef(oracle.sample_with_true_prior(noise, 600), truth.theta)[0, 1]) < 0.15


def test_true_groups_are_weighted():
    rows = pl.DataFrame(
        {"party": ["Left", "Left", "Right"], "true": [-2.0, 2.0, 3.0], "weight": [3, 1, 5]}
    )
    groups = measures.true_groups(rows.with_columns(term=1))
    assert dict(groups.select("group", "true").rows()) == {"Left": -1, "Right": 3, "gap": 4}
    assert groups.filter(group="Left")["true_sd"].item() == pytest.approx(np.sqrt(3))


def test_changes_use_joint_draws_or_else_add_the_squared_errors():
    groups = pl.DataFrame(
        {"term": [1, 2, 3], "true": [0.0, 1, 3], "estimate": [0.0, 2, 3], "margin": [3, 4, 3]}
    ).with_columns(
        group=pl.lit("Left"),
        lower=pl.col("estimate") - pl.col("margin"),
        upper=pl.col("estimate") + pl.col("margin"),
    )
    draws = groups.join(pl.DataFrame({"draw": range(9)}), how="cross").select(
        "term", "group", "draw", theta=pl.col("estimate") + pl.col("draw")
    )
    apart, joint = (
        measures.changes(groups, given).sort("term", "later").select("true", "lower", "upper")
        for given in (None, draws)
    )
    margin = np.sqrt(18)
    assert np.allclose(apart, [(1, -3, 7), (3, 3 - margin, 3 + margin), (2, -4, 6)])
    assert np.allclose(joint, [(1, 2, 2), (3, 3, 3), (2, 1, 1)])


def test_a_missing_interval_covers_nothing():
    intervals = pl.DataFrame({"true": 0.0, "lower": [-1.0, None, 0.5], "upper": [1.0, None, 1.0]})
    assert measures.count_covered(intervals) == (1, 3)


def test_the_error_of_a_coverage_counts_runs():
    first = measures.run("survey_5", 1, EM())
    runs = [replace(first, covered={"scores": (hits, 10_000)}) for hits in (9000, 10_000)]
    assert summary.coverage(runs, "scores") == pytest.approx((0.95, 0.05, 2))
    assert "| survey, 5 items | 2 | 95.0 ± 5.0 |" in summary.tables(runs)


def test_a_long_run_is_kept_for_the_same_votes_only(tmp_path, monkeypatch):
    monkeypatch.setenv("SQLIRT_LONG_RUNS", str(tmp_path))
    monkeypatch.setattr(long_runs, "LONG", Gibbs(draws=50, warmup=20, min_ess=1, max_rhat=9))
    votes = designs.court(np.random.default_rng(1), 30).votes
    first, again, other = (
        long_runs.measure("court", Case(part, Model(item_sd=2)), EM()).accuracy
        for part in (votes, votes, votes.filter(pl.col("item") > 0))
    )
    assert first == again != other
    assert len(list(tmp_path.iterdir())) == 2


def test_joint_committees_add_no_members_to_a_chamber(public):
    chambers = bodies.state_chambers(public)
    assert len(chambers) == 12
    assert chambers["OR_2023_Senate"].votes["subject"].n_unique() == 30
