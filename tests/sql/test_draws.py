"""Stored and simulated draws, and the ranks and comparisons that come from them."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support.made_up import TERMS, made_up

from sqlirt import SqlirtError
from sqlirt.database import thinning

CHANCES = ["p_lowest", "p_median", "p_highest"]


def in_order(ranks):
    return ranks.sort(pl.col("subject").cast(int))


def rank_summaries(draws):
    """From [draws, subjects]: the bounds of each rank, and the chances of the three places."""
    n = draws.shape[1]
    place = draws.argsort(axis=1).argsort(axis=1) + 1
    middle = ((place == (n + 1) // 2) * 1.0 + (place == n // 2 + 1)) / 2
    chances = [part.mean(axis=0) for part in (place == 1, middle, place == n)]
    return np.quantile(place, [0.025, 0.975], axis=0, method="inverted_cdf").T, np.array(chances).T


def test_stored_draws_read_back(shelf):
    fit, version = shelf["everything"]
    written = fit.posterior.draws
    one = version.draws(subject=2, term=100, dim=2)
    assert_array_equal(one["theta"], written.theta[:, :, 5, 1].ravel())
    assert one["chain"].to_list() == [1] * 200 + [2] * 200
    with version.database.read() as session:
        viewed = session.frame(
            "FROM irt.draws WHERE (model, subject, term, dim) = ('everything', '2', '100', 2) "
            "ORDER BY draw"
        )
    assert viewed["chain", "theta"].rows() == one["chain", "theta"].rows()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_gets_every_parameter_by_chain(shelf):
    fit, version = shelf["everything"]
    written, posterior = fit.posterior.draws, version.to_arviz(items=True).posterior
    blocks = written.theta, *np.split(written.items, [written.theta.shape[-1]], -1)
    for name, block in zip(("theta", "beta", "tau"), blocks, strict=True):
        assert_array_equal(posterior[name], block)
    assert_array_equal(posterior["walk_variance"], written.hyperparameters[..., 0])
    assert posterior["subject"][1] == "1 @ 90"
    assert shelf["plain"][1].to_arviz().posterior["theta"].shape == (1, 4000, 30)
    with pytest.raises(SqlirtError, match="no draws of items"):
        shelf["plain"][1].to_arviz(items=True)


@pytest.mark.parametrize(("budget", "kept"), [(6000, 500), (10, thinning.FEWEST_DRAWS)])
def test_draws_are_thinned_to_the_budget_and_stay_joint(monkeypatch, budget, kept):
    monkeypatch.setattr(thinning, "THETA_BUDGET", budget)
    monkeypatch.setattr(thinning, "ITEM_BUDGET", 10)
    fit = made_up(draws=2000)
    thinned, written = thinning.thin(fit.posterior), fit.posterior.draws
    assert thinned.n_draws == kept
    theta = thinned.frames["_theta_draws"].filter(point=3)
    assert_array_equal(theta["theta"], written.theta[:, :: 2000 // kept, 3].ravel())
    joint = thinned.frames["_item_draws"].filter(item_index=7, part=1).join(theta, "draw")
    assert len(joint) == thinning.FEWEST_DRAWS
    pairs = zip(written.theta[:, :, 3].ravel(), written.items[:, :, 7, 0].ravel(), strict=True)
    assert set(joint["theta", "value"].rows()) <= set(pairs)


def test_simulated_draws_are_independent_normals_that_never_change(shelf):
    fit, version = shelf["plain"]
    draws = in_order(version.draws()).sort(pl.col("subject").cast(int), "draw")["theta"]
    z = (draws.to_numpy().reshape(30, -1) - fit.theta) / fit.posterior.theta.sd
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.01
    for values in (z, z**2):
        assert np.abs(np.corrcoef(values) - np.eye(30)).max() < 4.5 / np.sqrt(z.shape[1])
    assert abs(np.mean(z[:, 1:] * z[:, :-1])) < 4 / np.sqrt(z.size)
    assert z[0, 0] == pytest.approx(0.6136, abs=5e-3)


def test_ranks_from_stored_draws_are_within_the_term_and_skip_gaps(shelf):
    fit, version = shelf["everything"]
    ranks = version.ranks(dim=2)
    assert ranks["term"].unique(maintain_order=True).to_list() == TERMS
    for term in TERMS:
        is_in = fit.dataset.rows.select((pl.col("term") == term) & (pl.col("n_votes") > 0))
        rows = np.flatnonzero(is_in.to_series())
        bounds, chances = rank_summaries(fit.posterior.draws.theta[:, :, rows, 1].reshape(400, -1))
        found = in_order(ranks.filter(term=term))
        assert_array_equal(found["rank"], stats.rankdata(fit.theta[rows, 1]))
        assert_allclose(found["rank_lower", "rank_upper"], bounds)
        assert_allclose(found[CHANCES], chances)


def test_a_filter_ranks_among_those_it_keeps(shelf):
    ranks = shelf["terms"][1].ranks(party="Right", term=80)
    assert ranks["rank"].to_list() == list(range(1, len(ranks) + 1))
    assert_allclose(ranks[CHANCES].sum(), 1)


@pytest.mark.parametrize(("subjects", "rank_error"), [(30, 1), (2500, 45)])
def test_ranks_without_draws_match_a_simulation(database, subjects, rank_error):
    fit = made_up(subjects, 4)
    noise = np.random.default_rng(0).normal(size=(2000, subjects))
    bounds, chances = rank_summaries(fit.theta[:, 0] + fit.posterior.theta.sd[:, 0] * noise)
    found = in_order(fit.write(database).ranks())
    assert np.abs(found["rank_lower", "rank_upper"].to_numpy() - bounds).mean() < rank_error / 3
    assert_allclose(found[CHANCES], chances, atol=0.04)
    assert_allclose(found[CHANCES].sum(), 1, atol=1e-3)
    assert found["p_median"].to_numpy() @ fit.theta == pytest.approx(
        chances[:, 1] @ fit.theta, abs=0.05
    )


def test_compare_uses_joint_draws(shelf):
    fit, version = shelf["everything"]
    found = version.compare(1, "Member 3")
    draws = fit.posterior.draws.theta[..., 0].reshape(400, -1)
    differences = draws[:, 0:3] - draws[:, 6:9]
    assert found["term"].to_list() == TERMS
    assert_allclose(found["difference"], fit.theta[0:3, 0] - fit.theta[6:9, 0])
    assert_allclose(found["p_greater"], (differences > 0).mean(axis=0))
    bounds = np.quantile(differences, [0.025, 0.975], axis=0).T
    assert_allclose(found["lower", "upper"], bounds, atol=1e-5)
    with pytest.raises(SqlirtError, match="has no term '70'"):
        version.compare(1, 3, term=70)


def test_compare_without_draws(shelf):
    fit, version = shelf["plain"]
    gap = stats.norm(fit.theta[0, 0] - fit.theta[1, 0], np.hypot(*fit.posterior.theta.sd[:2, 0]))
    found = version.compare(1, 2).select("lower", "upper", "p_greater").row(0)
    assert_allclose(found, [*gap.interval(0.95), gap.sf(0)], atol=1e-8)
    assert version.compare(1, 1).select("difference", "sd", "p_greater").row(0) == (0, 0, 0)
    with pytest.raises(SqlirtError, match="no subject '99'"):
        version.compare(1, 99)
