"""`Auto()` reports EM where that holds, and otherwise samples, mends or holds."""

import numpy as np
import polars as pl
import pytest
from support.recovery import distance

import sqlirt
from benchmarks.accuracy import EM_BARS, compare
from benchmarks.bodies import court_terms, senate_votes, state_chambers
from benchmarks.calibration import designs
from benchmarks.fitting import fit
from sqlirt import EM, Auto, Gibbs, Model
from sqlirt.engine.methods.auto import choice, mending
from sqlirt.engine.methods.auto.moments import estimate_moments

SURVEY = sqlirt.simulate("survey", subjects=800, items=15).votes
COURT = designs.court(np.random.default_rng(1), cases=60).votes
TERMS = designs.court(np.random.default_rng(1), cases=60, terms=3).votes


def test_where_em_holds_it_is_the_answer():
    auto, em = fit(SURVEY), fit(SURVEY, method=EM())
    assert auto.record.method == "em"
    assert "approximation holds" in auto.record.convergence
    assert auto.scores().equals(em.scores())


def test_a_court_is_sampled_and_the_version_says_why():
    version = fit(COURT)
    assert version.published
    assert version.record.method == "gibbs"
    assert "approximation does not hold" in version.record.convergence
    assert version.scores()["ess"].min() >= 400


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_chains_that_leave_ems_mode_do_not_stop_at_once(public, monkeypatch):
    """In 1949, Black and Douglas are beside Frankfurter or opposite him."""
    monkeypatch.setattr(choice, "_CHAIN_WORK", 60_000_000)
    terms = court_terms(public)
    one, two = (terms[f"court_{n}"].estimate(Auto(threads=1)).posterior for n in (1948, 1949))
    assert one.sweeps < 4000 < two.sweeps and "second mode" not in one.convergence
    asked = terms["court_1949"].estimate(Gibbs(max_draws=4000)).posterior
    assert asked.sweeps > 4000 and "second mode" in asked.convergence


@pytest.mark.parametrize("side", [0, 8])
def test_a_council_that_seldom_divides_can_name_its_positive_side(side):
    divided = np.arange(9)[:, None] >= np.array([2, 3, 4, 4, 5, 5, 6, 7])
    votes = np.c_[np.ones((9, 200)), divided ^ np.tile([True, False], 4)].astype(int)
    scores = sqlirt.estimate(votes, Model(positive={"subject": side})).scores()["theta"]
    assert scores[side] > 0.5 and scores[8 - side] < -0.5


@pytest.mark.all_cores
def test_the_seed_fixes_a_sampled_fit_on_any_threads():
    one, two, other = (
        sqlirt.estimate(COURT, Model(), method).scores()
        for method in (Auto(threads=1), Auto(threads=2), Auto(seed=1))
    )
    assert one.equals(two)
    assert 0 < distance(other, one) < 0.3


def test_votes_that_stream_from_disk_are_sampled_too():
    version = fit(COURT, method=Auto(memory_limit="8GB"))
    assert version.record.method == "gibbs"
    assert distance(version.scores(), fit(COURT).scores()) < 0.3


def test_a_job_too_large_to_sample_is_mended(monkeypatch):
    exact = fit(COURT, method=Gibbs(seed=5, min_ess=1000)).scores()
    monkeypatch.setattr(choice, "_MOST_SAMPLED", 0)
    mended = fit(COURT)
    assert mended.published
    assert "mended by sampling" in mended.record.convergence
    assert distance(mended.scores(), exact) < 0.5
    assert np.allclose(mended.scores()["sd"] / exact["sd"], 1, atol=0.25)


def test_a_split_chamber_is_sampled_whole_at_a_size_where_others_are_mended(public, monkeypatch):
    """Mended, this one's scores were off by a third of an SD."""
    monkeypatch.setattr(choice, "_MOST_SAMPLED", 30_000)
    senate = state_chambers(public)["MI_2023_Senate"]
    assert len(senate.votes) > choice._MOST_SAMPLED
    assert fit(senate.votes, senate.model).record.method == "gibbs"
    monkeypatch.setattr(choice, "_MOST_SAMPLED", 10_000)
    assert "mended" in fit(senate.votes, senate.model).record.convergence


def test_mending_brings_divided_terms_nearer_to_the_exact_posterior(public):
    votes = pl.concat([senate_votes(public, n).with_columns(term=n) for n in (118, 119)])
    model = Model(walk_variance=0.02, positive={"party": "200"})
    methods = Gibbs(2, seed=2_000_000), EM(), *(Auto(seed=2_000_001, threads=n) for n in (1, 4))
    exact, em, one, two = (sqlirt.estimate(votes, model, method).scores() for method in methods)
    reference = exact.select("subject", "term", "sd", mean="theta")
    before, after = compare(em, reference), compare(one, reference)
    assert after.meets(EM_BARS) and one.equals(two)
    assert after.largest_error < 0.7 * before.largest_error


def test_gradients_do_not_change_what_mending_estimates(monkeypatch):
    """On a bench of nine, keeping the location and scale takes much of each row's freedom."""
    monkeypatch.setattr(choice, "_MOST_SAMPLED", 0)
    monkeypatch.setattr(mending, "_FEWEST_DRAWS", 8000)
    found = sqlirt.estimate(COURT, Model(), Auto(seed=2_000_000, threads=1)).posterior
    monkeypatch.setattr(
        mending, "estimate_moments", lambda x, _, *em: estimate_moments(x, None, *em)
    )
    plain = sqlirt.estimate(COURT, Model(), Auto(seed=2_000_001, threads=1)).posterior
    for ours, theirs in zip(*([p.theta, *p.items.values()] for p in (found, plain)), strict=True):
        assert np.abs((ours.mean - theirs.mean) / theirs.sd).max() < 0.06
        assert np.abs(ours.sd / theirs.sd - 1).max() < 0.05


def test_a_job_too_large_to_mend_is_held_only_where_it_would_mislead(monkeypatch):
    monkeypatch.setattr(choice, "_MOST_SAMPLED", 0)
    monkeypatch.setattr(choice, "_MOST_MENDED", 0)
    divided = designs.still_chamber(np.random.default_rng(1), np.array([6.0]), 24, 200).votes
    held = fit(divided)
    assert not held.published
    assert "would mislead" in held.held_reason
    ratings = fit(designs.ratings(np.random.default_rng(1), subjects=1000).votes)
    assert ratings.published
    assert "their error should be small" in ratings.record.convergence


@pytest.mark.parametrize("method", [Auto(), Gibbs()], ids=["auto", "gibbs"])
def test_sampling_goes_on_until_items_and_hyperparameters_have_mixed(method):
    version = fit(TERMS, Model(walk_variance="learned"), method)
    assert version.record.method == "gibbs"
    for table in (version.scores(), version.items(), version.hyperparameters()):
        assert table["rhat"].max() <= 1.01
        assert table["ess"].min() >= 400
