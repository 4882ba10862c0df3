import numpy as np
import polars as pl
import pytest
from scipy.special import expit, ndtr

import sqlirt


def test_curves_and_information_follow_from_the_items(each_kind):
    version, dim = each_kind, each_kind.record.dims
    item, slope = version.items(dim=dim).sort("n_levels")["item", "beta"].row(-1)
    taus = version.thresholds().filter(item=item)["tau"].to_numpy()
    cdf = expit if version.record.link == "logit" else ndtr

    def chances(theta):
        return np.diff(cdf(taus[:, None] - slope * theta), axis=0, prepend=0, append=1)

    curves = version.item_curves(item, dim=dim, points=9)
    theta, scores = curves["theta"][:9].to_numpy(), version.scores(dim=dim)["theta"]
    assert theta[0] < scores.min() and scores.max() < theta[-1]
    # The population's mean on the other dimension is near 0, and not exactly so.
    close = {"abs": 1e-6 if dim == 1 else 0.02}
    assert curves["probability"].to_numpy() == pytest.approx(chances(theta).ravel(), **close)

    derivatives = (chances(theta + 1e-4) - chances(theta - 1e-4)) / 2e-4
    information = (derivatives**2 / np.maximum(chances(theta), 1e-15)).sum(0)
    every = version.item_information(dim=dim, points=9)
    assert every.filter(item=item)["information"].to_numpy() == pytest.approx(information, **close)
    test = version.test_information(dim=dim, points=9)
    summed = every["information"].to_numpy().reshape(-1, 9).sum(0)
    assert test["information"].to_numpy() == pytest.approx(summed)
    assert test["sd"].to_numpy() == pytest.approx(summed**-0.5)


def test_each_term_has_its_own_information(store):
    version = store.fit("terms", sqlirt.simulate(subjects=30, items=20, terms=2).votes)
    parts = [version.test_information(term=term)["information"] for term in (1, 2)]
    assert (parts[0] + parts[1]).to_list() == pytest.approx(
        version.test_information()["information"].to_list()
    )


def test_shares_add_up_to_the_votes_and_bracket_what_is_expected(each_kind):
    shares = each_kind.item_shares(bins=4)
    by_bin = shares.group_by("item", "bin").agg(pl.sum("observed", "expected"), pl.first("n"))
    assert by_bin["observed", "expected"].to_numpy() == pytest.approx(1)
    assert by_bin["n"].sum() == each_kind.record.n_votes
    assert shares["expected"].is_between(shares["lower"], shares["upper"]).mean() > 0.93
    rises = shares.select(pl.col("theta").diff().over("item", "level"))["theta"]
    assert rises.min() > 0


def test_the_unit_of_the_weights_does_not_matter(store):
    votes = sqlirt.simulate("survey", subjects=100, items=6).votes
    plain, huge = (
        store.fit("weighted", votes.with_columns(weight=pl.col("subject") % 3 * unit)).item_shares()
        for unit in (1, 1e200)
    )
    assert huge["lower"].to_list() == pytest.approx(plain["lower"].to_list(), abs=1e-4)


def test_shares_are_weighted(fitted):
    version = fitted["everything"]
    votes = version.votes().filter(item="2").join(version.scores(), ["subject", "term"])
    weights = np.bincount(votes["level"], votes["weight"])
    shares = version.item_shares(2, bins=1)
    assert shares["observed"].to_numpy() == pytest.approx(weights / weights.sum())
    assert shares["response"].to_list() == ["0", "1", "2", "3"]
