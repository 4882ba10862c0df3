import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

from sqlirt import SqlirtError, simulate


@pytest.mark.parametrize("kind", ["legislature", "survey", "court", "prior"])
def test_a_seed_fixes_the_result(kind):
    first, again, other = (simulate(kind, terms=2, seed=seed) for seed in (1, 1, 2))
    assert first.votes.equals(again.votes)
    assert first.subjects.equals(again.subjects)
    assert not first.votes.equals(other.votes)


@pytest.mark.parametrize(("link", "cdf"), [("probit", special.ndtr), ("logit", special.expit)])
@pytest.mark.parametrize("kind", ["legislature", "survey", "prior"])
def test_responses_follow_the_true_parameters(kind, link, cdf):
    truth = simulate(
        kind, subjects=400, items=40, terms=3, levels=[2, 4], dims=2, walk_variance=0.3, link=link
    )
    votes = truth.votes.join(truth.subjects, on=["subject", "term"]).join(truth.items, on="item")
    assert len(votes) == len(truth.votes)
    eta = votes["theta"] * votes["beta"] + votes["theta_2"] * votes["beta_2"]
    for level, name in enumerate(["tau", "tau_2", "tau_3"]):
        has_level = votes[name].is_not_null()
        expected = cdf((votes[name] - eta).filter(has_level).to_numpy())
        seen = (votes["response"].filter(has_level) <= level).to_numpy()
        for part in (expected < 0.2, abs(expected - 0.5) < 0.3, expected > 0.8):
            spread = np.sqrt((expected * (1 - expected))[part].sum())
            assert abs((seen - expected)[part].sum()) < 4 * spread


def test_the_prior_is_the_models():
    truth = simulate(
        "prior", subjects=2000, items=700, terms=3, observed=0.001, walk_variance=0.1, item_sd=2
    )
    steps = truth.subjects.select(pl.col("theta").diff().over("subject"))["theta"].drop_nulls()
    for values, sd in [
        (truth.subjects.filter(term=1)["theta"], 1),
        (steps, 0.1**0.5),
        (truth.items["beta"], 2),
        (truth.items["tau"], 2),
    ]:
        assert stats.kstest(values.to_numpy() / sd, "norm").pvalue > 0.001


def test_a_legislature_has_seats_parties_and_turnover():
    members = simulate(subjects=200, terms=4, turnover=0.25).subjects
    assert members["term"].value_counts()["count"].to_list() == [200] * 4
    assert members["subject"].n_unique() == pytest.approx(200 + 3 * 50, abs=35)
    order = members.group_by("party").agg(pl.mean("theta")).sort("theta")["party"]
    assert order.to_list() == ["Left", "Independent", "Right"]
    by_ideology = members.group_by("ideology").agg(pl.mean("theta")).sort("ideology")
    assert by_ideology["theta"].is_sorted()


def test_one_parameter_means_one_slope():
    assert simulate(parameters=1).items["beta"].n_unique() == 1


def test_sparse_votes_never_take_the_room_of_the_matrix():
    tracemalloc.start()
    votes = simulate("survey", subjects=50_000, items=100_000, observed=2e-5).votes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(votes) == pytest.approx(100_000, rel=0.02)
    assert not votes["subject", "item"].is_duplicated().any()
    assert peak < 50e6


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"kind": "senate"}, "kind is 'senate'"),
        ({"observed": 0}, "observed is 0"),
        ({"levels": [2, 1]}, "levels is 1"),
        ({"item_sd": 1}, "prior"),
        ({"subjects": 10**7, "items": 10**5}, "at most"),
    ],
)
def test_bad_settings_are_refused(keywords, message):
    with pytest.raises(SqlirtError, match=message):
        simulate(**keywords)
