"""The three-parameter model, which has no code but its one file, through the whole product."""

import duckdb
import numpy as np
import polars as pl
import pytest
from support.macros import check_every_macro
from support.recovery import beside_truth, coverage, distance, labelled

import sqlirt
from sqlirt import EM, Gibbs, Model, SqlirtError, Votes

MODEL = Model(likelihood="guessing")
SEED = 2_000_000


def test_asymptotes_that_are_unlike_the_prior_are_recovered():
    rng = np.random.default_rng(SEED)
    theta, beta = rng.standard_normal(8000), rng.lognormal(0.2, 0.3, 60)
    asymptotes = rng.choice([0.1, 0.2, 1 / 3], 60)
    knows = np.outer(theta, beta) + rng.standard_normal((8000, 60)) > beta * rng.uniform(0, 1.5, 60)
    fit = sqlirt.estimate((knows | (rng.random(knows.shape) < asymptotes)).astype(int), MODEL)
    items = fit.items().with_columns(true=asymptotes)
    assert np.abs(items["guessing"] - items["true"]).mean() < 0.02
    assert (
        items.select(pl.col("true").is_between("guessing_lower", "guessing_upper")).sum().item()
        >= 53
    )
    assert (
        0.93 < coverage(fit.scores().with_columns(true=(theta - theta.mean()) / theta.std())) < 0.97
    )


def test_sampling_agrees_with_em_and_with_the_truth():
    truth = sqlirt.simulate("survey", subjects=400, items=16, likelihood="guessing", seed=SEED)
    method = Gibbs(chains=2, draws=600, warmup=150, min_ess=10, max_rhat=1.3)
    sampled, quick = (sqlirt.estimate(truth.votes, MODEL, each) for each in (method, EM()))
    assert distance(quick.scores(), sampled.scores()) < 0.8
    assert 0.92 <= coverage(beside_truth(sampled.scores(), truth)) <= 0.98
    items = sampled.items().with_columns(true=truth.items["guessing"])
    assert (
        items.select(pl.col("true").is_between("guessing_lower", "guessing_upper")).sum().item()
        >= 13
    )


@pytest.fixture(scope="module")
def stored():
    truth = sqlirt.simulate(
        "survey", subjects=200, items=20, terms=2, likelihood="guessing", seed=SEED
    )
    connection = duckdb.connect()
    connection.register("given", labelled(truth, "party", "ideology", "weight"))
    connection.execute("CREATE TABLE votes AS FROM given")
    connection.execute("CREATE TABLE wave AS FROM votes WHERE term = 1 AND subject < 40")
    votes = Votes("votes", term="term", party="party", ideology="ideology")
    store = sqlirt.connect(connection)
    return store, store.fit("test", votes, MODEL, EM()), votes


def test_every_macro_answers_with_the_asymptotes(stored):
    store, version, _ = stored
    check_every_macro(store, version)
    lowest = version.item_curves().filter(level=1).group_by("item").agg(pl.min("probability"))
    floors = lowest.join(version.items(), "item")
    assert (floors["probability"] > floors["guessing"]).all()
    scores = version.call("score_new", "wave").join(version.scores(), "subject")
    assert ((scores["theta"] - scores["theta_right"]) / scores["sd"]).abs().mean() < 0.15


def test_the_checks_find_nothing_wrong_with_the_true_model(stored):
    _, version, _ = stored
    assert not version.item_misfit()["misfit"].any()
    assert version.item_pairs()["outside"].mean() < 0.08
    assert version.held_out()["accuracy"].item() > 0.65


def test_the_plots_and_the_report_draw_it(stored, tmp_path):
    _, version, _ = stored
    drawn = version.plot.curves().to_json()
    assert '"probability"' in drawn
    version.report(tmp_path / "report.html")
    assert "<svg" in (tmp_path / "report.html").read_text("utf-8")


def test_streaming_and_a_refresh_give_the_same_answer(stored):
    store, version, votes = stored
    streamed = store.fit("streamed", votes, MODEL, EM(memory_limit="8GB"))
    store.refresh("streamed", force=True)
    for again in (streamed, store.version("streamed")):
        assert distance(again.scores(), version.scores()) < 0.05
        assert np.allclose(again.items()["guessing"], version.items()["guessing"], atol=0.01)


def test_what_is_not_built_is_refused():
    with pytest.raises(SqlirtError, match="'guessing' is built for 1 dimension"):
        Model(likelihood="guessing", dims=2)
    graded = sqlirt.simulate("survey", subjects=50, items=5, levels=3)
    with pytest.raises(SqlirtError, match="'guessing' takes items of 2 levels"):
        sqlirt.estimate(graded.votes, MODEL, levels=graded.levels)
