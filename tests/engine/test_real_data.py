"""Findings that are known from published scores and from other programs."""

from dataclasses import replace

import numpy as np
import polars as pl

import sqlirt
from benchmarks import datasets
from benchmarks.accuracy import correlation
from sqlirt import EM, Model

# mirt 1.46.1: coef(mirt(lsat7, 1, itemtype = "2PL", SE = TRUE, TOL = 1e-6), printSE = TRUE).
# The columns are a1, its SE, d (which is -tau) and its SE.
MIRT_2PL = [
    (0.9875, 0.1772, 1.8559, 0.1315),
    (1.0808, 0.1688, 0.8080, 0.0912),
    (1.7075, 0.3211, 1.8052, 0.2048),
    (0.7650, 0.1341, 0.4860, 0.0749),
    (0.7357, 0.1511, 1.8545, 0.1144),
]
# The same with itemtype = "Rasch": each d, and the variance of the abilities.
MIRT_RASCH, MIRT_VARIANCE = [1.8683, 0.7910, 1.4610, 0.5215, 1.9930], 1.0226

CONFEDERACY = ["ALABAMA", "ARKANSA", "FLORIDA", "GEORGIA", "LOUISIA", "MISSISS", "NORTH C"]
CONFEDERACY += ["SOUTH C", "TENNESS", "TEXAS", "VIRGINI"]


def test_lsat7_agrees_with_mirt(public):
    matrix = pl.read_csv(public / "data/psychometric/lsat7.csv").to_numpy()
    items = sqlirt.estimate(matrix, Model(link="logit")).items()
    slope, slope_error, intercept, intercept_error = np.transpose(MIRT_2PL)
    assert np.abs((items["beta"].to_numpy() - slope) / slope_error).max() < 0.25
    assert np.abs((items["tau"].to_numpy() + intercept) / intercept_error).max() < 0.25
    assert np.allclose(items["beta_sd"], slope_error, rtol=0.12)
    assert np.allclose(items["tau_sd"], intercept_error, rtol=0.12)
    rasch = sqlirt.estimate(matrix, Model(link="logit", parameters=1)).items()
    assert np.allclose(-rasch["tau"], MIRT_RASCH, atol=0.02)
    assert np.allclose(rasch["beta"], MIRT_VARIANCE**0.5, atol=0.02)


def test_the_court_since_1937(public):
    case = datasets.court_1937_2013(public)
    assert correlation(case.estimate(EM()).scores(), case.known) >= 0.995
    flat = replace(case, model=replace(case.model, walk_variance=0.001)).estimate(EM())
    spreads = flat.scores().group_by("subject").agg(pl.col("theta").std(ddof=0))["theta"]
    assert flat.converged
    assert spreads.median() < 0.1 * flat.scores()["theta"].std()


def test_asahi_todai(public):
    case = datasets.asahi_todai(public)
    assert correlation(case.estimate(EM()).scores(), case.known) >= 0.95


def senate_scores(public, dims):
    folder = public / "data/senate_80_110"
    members = pl.read_csv(folder / "members.csv", null_values="NA")
    votes = pl.read_parquet(folder / "votes.parquet").join(members, ["congress", "icpsr"], "left")
    estimate = sqlirt.estimate(
        votes, Model(walk_variance=0.02, dims=dims, positive={"party": 200}), subject="icpsr",
        item=["congress", "rollcall"], term="congress", response="vote",
    )  # fmt: skip
    assert estimate.converged
    keys = {"icpsr": pl.col("subject").cast(int), "congress": pl.col("term").cast(int)}
    return estimate.scores().select("dim", "theta", **keys).join(members, list(keys))


def test_the_senate_polarises_from_the_1970s(public):
    theta, party = pl.col("theta"), pl.col("party")
    by_congress = senate_scores(public, dims=1).group_by("congress").agg(
        fit=pl.corr("theta", "dw_nominate"),
        gap=theta.filter(party == 200).mean() - theta.filter(party == 100).mean(),
    ).sort("congress")  # fmt: skip
    decades = by_congress.filter(pl.col("congress").is_between(91, 110))["gap"].to_numpy()
    assert by_congress["fit"].median() >= 0.95
    assert (np.diff(decades.reshape(4, 5).mean(1)) > 0).all()


def test_the_second_dimension_parts_the_democrats_of_the_1960s(public):
    democrats = senate_scores(public, dims=2).filter(
        pl.col("congress").is_between(87, 91), party=100, dim=2
    )
    is_southern = democrats["state"].str.head(7).is_in(CONFEDERACY).to_numpy()
    south, north = (democrats["theta"].to_numpy()[side] for side in (is_southern, ~is_southern))
    in_order = (south[:, None] > north).mean()
    assert len(south) > 80
    assert max(in_order, 1 - in_order) > 0.9


def test_the_general_assembly(public):
    """The published scale is held still by repeated resolutions, which this file does not mark.
    Sessions agree one by one with any walk, and as a whole with a stiff one and one prior."""
    folder = public / "data/un"
    votes = pl.read_parquet(folder / "votes.parquet")
    published = pl.read_csv(
        folder / "IdealpointestimatesAll_Apr2020.csv", encoding="utf8-lossy", null_values="NA"
    ).select(
        subject=pl.col("ccode").cast(str), term=pl.col("session").cast(str), known="IdealPoint"
    )

    def beside_published(**model):
        estimate = sqlirt.estimate(
            votes, Model(**model, positive={"subject": 2}), EM(), subject="ccode",
            item="rcid", term="session", response="vote", levels=[3, 2, 1], missing=[8],
        )  # fmt: skip
        assert estimate.converged
        return estimate.scores().filter(pl.col("n_votes") > 0).join(published, ["subject", "term"])

    agreement = pl.corr("theta", "known")
    assert (
        beside_published(walk_variance="learned").group_by("term").agg(agreement)["theta"].median()
        >= 0.93
    )
    assert beside_published(walk_variance=0.005, item_sd=2.5).select(agreement).item() >= 0.93
