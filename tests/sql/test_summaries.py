"""Group summaries and polarization of long records, against NumPy."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from support.made_up import TERMS, made_up

from sqlirt import SqlirtError
from sqlirt.database.connection import Database

TAILS = [0.025, 0.975]


def weighted_median(values, weights):
    """Along the last axis, for weights that never split exactly in half."""
    order = values.argsort(axis=-1)
    middle = (weights[order].cumsum(axis=-1) < weights.sum() / 2).sum(axis=-1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, middle, -1), -1)[..., 0]


def sharp(*sizes, **keywords):
    """Records so long that the summaries are those of the posterior itself."""
    return made_up(*sizes, sds=(0.001, 0.003), **keywords)


@pytest.fixture(scope="module")
def shelf():
    database = Database(":memory:")
    kinds = {
        "plain": {},
        "terms": {"terms": True, "draws": 400, "seed": 1},
        "weighted": {"weighted": True, "seed": 2},
        "everything": {"dynamic": True, "dims": 2, "weighted": True, "draws": 400, "seed": 3},
    }
    fits = {name: sharp(30, 30, **keywords) for name, keywords in kinds.items()}
    return {name: (fit, fit.write(database, name)) for name, fit in fits.items()}


def posterior_draws(fit, dim):
    """The stored ones, or else independent normals that each keep the scale."""
    if fit.posterior.draws is not None:
        return fit.posterior.draws.theta[..., dim].reshape(-1, len(fit.theta)).astype(float)
    theta, sd = fit.theta[:, dim], fit.posterior.theta.sd[:, dim]
    draws = theta + sd * np.random.default_rng(0).normal(size=(4000, len(theta)))
    draws = (draws - draws.mean(1, keepdims=True)) / draws.std(1, keepdims=True)
    return theta.mean() + np.sqrt(theta.var() + np.mean(sd**2)) * draws


class Group:
    def __init__(self, fit, lines, dim=0):
        """`lines` has `row`, `subject` and `weight`."""
        rows = lines["row"].to_numpy()
        self.is_weighted = lines["weight"].is_not_null().any()
        weights = lines["weight"].fill_null(1).to_numpy()
        self.w = weights / weights.sum()
        self.theta = fit.theta[rows, dim]
        self.mean = self.w @ self.theta
        subjects = np.unique(lines["subject"].to_numpy(), return_inverse=True)[1]
        self.n_effective = 1 / (np.bincount(subjects, self.w) ** 2).sum()
        self.variance = 0
        if len(rows) > 1:
            noise = self.w @ fit.posterior.theta.sd[rows, dim] ** 2
            self.variance = np.cov(self.theta, aweights=self.w) + noise
        self.sampling = self.variance / self.n_effective
        self.draws = posterior_draws(fit, dim)[:, rows]
        self.means = self.draws @ self.w
        # Simulated draws have their own error, and the macros' closed forms a small one too.
        self.slack = 0.08 if fit.posterior.draws is None else 1e-3

    def medians(self):
        if self.is_weighted:
            return weighted_median(self.draws, self.w)
        return np.median(self.draws, axis=-1)


def voters(fit, by_term=False):
    lines = fit.dataset.term_labels if by_term else fit.dataset.rows.with_row_index("row")
    return lines.filter(pl.col("n_votes") > 0).unnest("attributes")


def check_bounds(found, draws, slack):
    expected = np.quantile(draws, TAILS)
    assert_allclose(found, expected, atol=slack * np.ptp(expected))


def check(summary, fit, lines, label, dim=0):
    assert set(summary[:, 0]) == set(lines[label])
    for value, line in zip(summary[:, 0], summary.iter_rows(named=True), strict=True):
        group = Group(fit, lines.filter(pl.col(label).eq_missing(value)), dim)
        assert line["n"] == len(group.w)
        assert line["n_effective"] == pytest.approx(group.n_effective)
        assert line["mean"] == pytest.approx(group.mean) == line["mean_score"]
        assert line["sd"] == (pytest.approx(group.variance**0.5) if line["n"] > 1 else None)
        se = (group.sampling + group.means.var(ddof=1)) ** 0.5
        assert line["se"] == pytest.approx(se, rel=group.slack)
        check_bounds([line["mean_lower"], line["mean_upper"]], group.means, group.slack)
        medians = group.medians()
        assert line["median"] == pytest.approx(medians.mean(), abs=0.25 * medians.std())
        check_bounds([line["median_lower"], line["median_upper"]], medians, 0.15)


def test_summaries_by_label(each_kind):
    fit, version = each_kind
    dim = version.record.dims
    check(version.scores_by_party(), fit, voters(fit), "party")
    check(version.scores_by("Region", dim=dim), fit, voters(fit), "region", dim - 1)


@pytest.mark.parametrize("kind", ["terms", "everything"])
def test_summaries_by_term_use_each_terms_labels(shelf, kind):
    fit, version = shelf[kind]
    lines = voters(fit, by_term=True)
    summary = version.scores_by_term()
    check(summary, fit, lines, "term")
    assert summary["term"].to_list() == TERMS
    assert summary["pooled"].to_list() == [kind == "terms"] * 3
    check(version.scores_by("term", party=100), fit, lines.filter(party="Left"), "term")
    check(version.scores_by_party(term=80), fit, lines.filter(term="80"), "party")


@pytest.mark.parametrize("weighted", [False, True])
def test_a_large_groups_median_has_its_interval_without_draws(database, weighted):
    fit = made_up(1400, 4, weighted=weighted, sds=(0.004, 0.008))
    check(fit.write(database).scores_by("region"), fit, voters(fit), "region")


def test_groups_keep_the_order_of_their_labels_or_numbers(shelf):
    _, version = shelf["terms"]
    assert version.scores_by("party_code")["value"].to_list() == ["Left", "Centre", "Right", "New"]
    assert version.scores_by_ideology()["ideology"].to_list() == ["2", "6", "10"]


def relabelled(fit, **columns):
    return replace(fit, dataset=replace(fit.dataset, rows=fit.dataset.rows.with_columns(**columns)))


def test_a_null_party_is_a_group_and_zero_weights_give_no_estimate(database):
    party = pl.col("party")
    fit = relabelled(
        sharp(30, weighted=True),
        party=pl.when(party != "Left").then(party),
        weight=pl.col("weight") * (party != "Centre"),
    )
    summary = fit.write(database).scores_by_party()
    assert summary["party"].to_list() == ["Centre", "Right", None]
    assert summary["n"].sum() == 30
    assert summary.select("mean", "se", "median", "n_effective").row(0) == (None, None, None, 0)
    check(summary[1:], fit, voters(fit).filter(pl.col("weight") > 0), "party")


def test_the_scale_of_the_weights_does_not_matter(database):
    fit = made_up(30, weighted=True)
    for first, second in [(pl.col("weight"), pl.col("weight") * 1000), (None, 0.1)]:
        a, b = (relabelled(fit, weight=pl.lit(1.0) * w).write(database) for w in (first, second))
        assert_frame_equal(a.scores_by_party(), b.scores_by_party())
        assert_frame_equal(a.polarization(), b.polarization())


def test_a_label_that_was_not_stored_is_an_error(shelf):
    _, version = shelf["plain"]
    with pytest.raises(SqlirtError, match=r"no attribute 'regoin'.*region"):
        version.scores_by("regoin")
    with pytest.raises(SqlirtError, match="no attribute 'term'"):
        version.scores_by_term()


def test_polarization(each_kind):
    fit, version = each_kind
    has_terms = fit.dataset.terms is not None
    found = version.polarization()
    assert found["term"].to_list() == (TERMS if has_terms else [None])
    for line in found.iter_rows(named=True):
        lines = voters(fit, has_terms).filter(pl.col("term").eq_missing(line["term"]))
        assert (line["left"], line["right"]) == ("Left", "Right")
        left, right = (Group(fit, lines.filter(party=party)) for party in ("Left", "Right"))
        gap = right.mean - left.mean
        gaps = right.means - left.means
        se = (gaps.var(ddof=1) + left.sampling + right.sampling) ** 0.5
        assert_allclose([line["gap"], line["se"]], [gap, se], atol=1e-4)
        check_bounds([line["lower"], line["upper"]], gaps, left.slack)
        assert line["pooled"] != version.record.dynamic


def test_overlap_is_the_least_share_on_the_wrong_side_of_a_cut(database):
    fit = made_up(60, weighted=True, sds=(1e-5, 1e-5))
    noisy = fit.theta[:, 0] + np.random.default_rng(1).normal(size=60)
    fit = relabelled(fit, party=pl.Series(np.where(noisy > 0, "Right", "Left")))
    left, right = (Group(fit, voters(fit).filter(party=party)) for party in ("Left", "Right"))
    wrong = [left.w @ (left.theta > cut) + right.w @ (right.theta <= cut) for cut in fit.theta]
    assert 0.1 < min(wrong) < 0.9
    assert fit.write(database).polarization()["overlap"][0] == pytest.approx(min(wrong))


def test_the_default_sides_pass_over_a_large_party_with_no_lean(database):
    fit = made_up(400, 4)
    theta = fit.theta[:, 0]
    party = np.select([np.arange(400) % 2 == 0, theta > 0], ["Unaligned", "Right"], "Left")
    party[theta.argmax()] = "Loner"
    version = relabelled(fit, party=pl.Series(party)).write(database)
    assert version.polarization().select("left", "right").row(0) == ("Left", "Right")
    assert version.polarization(right="Loner").select("left", "n_right").row(0) == ("Left", 1)


def test_named_sides(shelf):
    _, version = shelf["terms"]
    assert (version.polarization(left=200, right=100)["gap"] < 0).all()
    assert version.polarization(right="New")["gap"].is_null().to_list() == [True, True, False]
    with pytest.raises(SqlirtError, match=r"no party 'Whig'.*Centre, Left"):
        version.polarization(left="Whig")
    with pytest.raises(SqlirtError, match="one party"):
        version.polarization(left="Left", right=100)


def test_polarization_needs_parties(database):
    version = relabelled(made_up(), party=pl.lit(None, pl.String)).write(database)
    with pytest.raises(SqlirtError, match="needs two parties"):
        version.polarization()
