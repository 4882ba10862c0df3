from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, ndtr

import sqlirt
from sqlirt import EM, Model, SqlirtError, engine
from sqlirt.api.checks import Examination
from sqlirt.checks.prediction import predicted
from sqlirt.checks.split import split
from sqlirt.data.summary import PosteriorSummary
from sqlirt.ingest.sources.frame.read import read_frame


def held_keys(votes, model=None, share=0.1, seed=0):
    dataset = read_frame(votes, model or Model(), {})
    held = split(dataset, share, seed).held
    subjects, items = dataset.rows["subject"], dataset.items["item"]
    return set(zip(subjects[held["point"]], items[held["item_index"]], strict=True))


def test_the_split_depends_on_the_keys_and_the_seed_alone():
    votes = sqlirt.simulate(subjects=60, items=50, terms=3).votes
    keys = held_keys(votes)
    assert len(keys) / len(votes) == pytest.approx(0.1, abs=0.012)
    assert held_keys(votes.reverse(), Model(walk_variance=0.1, dims=2)) == keys
    fewer = held_keys(votes.filter(pl.col("item") > 10), Model(keep_unanimous=True))
    assert {key for key in keys if int(key[1]) > 10} <= fewer
    assert len(held_keys(votes, seed=1) & keys) / len(keys) == pytest.approx(0.1, abs=0.04)


def test_no_subject_or_item_loses_all_its_votes():
    votes = sqlirt.simulate("survey", subjects=400, items=60, observed=0.06).votes
    fit = sqlirt.estimate(votes)
    parts = split(fit.dataset, 0.5, 0)
    kept = parts.training.votes
    assert np.diff(kept.offsets).min() > 0
    assert len(np.unique(kept.items)) == len(fit.dataset.items)
    assert kept.n_votes + len(parts.held) == fit.dataset.votes.n_votes
    assert 0.3 < fit.held_out(share=0.5)["gmp"].item() < 0.7


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_chances_average_over_the_posterior(link):
    rng, count = np.random.default_rng(0), 200_000
    covariance = np.array(
        [[0.04, 0.02, 0.02, 0], [0.02, 0.2, 0.2, 0], [0.02, 0.2, 0.2, 0], [0] * 4]
    )
    items = np.array([[1.5, -0.5, 1, np.inf]])
    likelihood, row = Model(link=link).response_function, np.array([[[0.7]], [[0.6]]])
    summary = PosteriorSummary(likelihood, *row, items, covariance[None])
    theta = rng.normal(0.7, 0.6, (count, 1))
    drawn = items + rng.multivariate_normal(np.zeros(4), covariance, count)
    below = (ndtr if link == "probit" else expit)(drawn[:, 1:] - drawn[:, :1] * theta)
    each = np.diff(below, prepend=0, append=1)
    first = np.zeros(1, int)
    assert predicted(summary, first, first)[0] == pytest.approx(each.mean(0), abs=0.006)
    sampled = replace(summary, theta_draws=theta[:9, None], item_draws=drawn[:9, None])
    assert predicted(sampled, first, first)[0] == pytest.approx(each[:9].mean(0))


def test_held_out_fit_is_near_what_leaving_each_vote_out_gives(each_kind):
    [line] = each_kind.held_out().to_dicts()
    left_out = each_kind.surprising_votes(100_000)["probability"].log().mean()
    assert line["converged"]
    assert line["method"] == ("gibbs" if each_kind.record.model == "sampled" else "auto")
    assert abs(line["log_likelihood"] - left_out * line["n_votes"]) < 3 * line["se"]
    assert line["gmp"] == pytest.approx(np.exp(line["log_likelihood"] / line["n_votes"]))


def test_both_methods_predict_alike(fitted):
    sampled, quick = (fitted["sampled"].held_out(method=method) for method in (None, "em"))
    assert quick["method"].item() == "em"
    assert sampled["gmp"].item() == pytest.approx(quick["gmp"].item(), abs=0.01)


def test_waves_read_back_with_each_ones_own_unit_of_weight(store):
    wave = pl.col("subject") % 2
    votes = sqlirt.simulate("survey", subjects=300, items=12).votes.with_columns(
        term=wave, weight=(1 + pl.col("subject") % 3) * 1000**wave
    )
    version = store.fit("waves", votes, Model(), EM())
    again = engine.fit(Examination(version.record, store.database).dataset, Model(), EM())
    assert again.theta.mean[:, 0] == pytest.approx(version.scores()["theta"].to_numpy(), abs=1e-6)


@pytest.mark.parametrize("spelled", [lambda term: 80 + term**2, lambda term: f"wave {term * 4}"])
def test_a_version_reads_back_as_the_input_that_gave_it(store, spelled):
    truth = sqlirt.simulate(subjects=30, items=20, terms=4, walk_variance=0.1)
    votes = truth.votes.join(truth.subjects, ["subject", "term"]).select(
        "subject", "item", "response", pl.col("party").alias("Bloc"),
        pl.col("term").replace_strict({term: spelled(term) for term in range(1, 5)}),
        age=pl.col("subject") % 7 * 10, weight=1 + pl.col("subject") % 3,
    ).filter((pl.col("subject") != 1) | ~pl.col("item").is_between(21, 40))  # fmt: skip
    model = Model(walk_variance=0.1, covariates=["Bloc", "age"], subject_priors={2: (1, 0.5)})
    version = store.fit(f"read back {spelled(1)}", votes, model, EM(), party="Bloc")
    again = engine.fit(Examination(version.record, store.database).dataset, model, EM())
    assert again.theta.mean[:, 0] == pytest.approx(version.scores()["theta"].to_numpy(), abs=1e-6)


@pytest.mark.parametrize("dims", [1, 2])
def test_the_gain_ends_at_the_true_number_of_dimensions(dims):
    fit = sqlirt.estimate(sqlirt.simulate("survey", subjects=600, dims=dims).votes)
    table = fit.dimension_gain(dims + 1)
    assert table["dims"].to_list() == list(range(1, dims + 2))
    assert table["gain"][1:].to_list() == pytest.approx(
        table["log_likelihood"].diff()[1:].to_list()
    )
    ratios = (table["gain"] / table["gain_se"]).to_list()
    assert ratios[0] is None and ratios[-1] < 2
    assert all(ratio > 3 for ratio in ratios[1:-1])


def test_a_paired_comparison_prefers_the_true_model(store):
    votes = sqlirt.simulate(subjects=40, items=60, terms=4, walk_variance=0.4).votes
    moving, still = store.fit("moving", votes, Model(walk_variance=0.4)), store.fit("still", votes)
    [line] = moving.compare_held_out(still).to_dicts()
    alone = moving.held_out()
    assert line["z"] > 3
    assert line["se"] < alone["se"].item()
    assert line["log_likelihood"] == pytest.approx(alone["log_likelihood"].item())
    assert still.compare_held_out(still)["difference", "z"].row(0) == (0, None)


def test_what_cannot_be_compared_is_refused(store, fitted):
    votes = sqlirt.simulate("survey", subjects=100, items=8, levels=3).votes
    ordinal = store.fit("three", votes, levels=[0, 1, 2])
    with pytest.raises(SqlirtError, match="different numbers of levels"):
        ordinal.compare_held_out(store.fit("two", votes, yes=[2], no=[0, 1]))
    strangers = votes.with_columns(pl.col("subject") + 1000)
    with pytest.raises(SqlirtError, match="no held-out votes in common"):
        ordinal.compare_held_out(store.fit("strangers", strangers, levels=[0, 1, 2]))
    for keywords, message in [
        ({"share": 0.9}, "share is 0.9"),
        ({"share": 1e-9}, "holds out 0 of"),
        ({"seed": -1}, "seed is -1"),
        ({"method": "nuts"}, "method is 'nuts'"),
    ]:
        with pytest.raises(SqlirtError, match=message):
            ordinal.held_out(**keywords)
