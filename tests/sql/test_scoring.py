"""Scoring against frozen items, for new subjects and for changes between versions."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import optimize, special, stats
from support.made_up import made_up, normal

from sqlirt import SqlirtError, connect
from sqlirt.spec import Votes

NODES, WEIGHTS = special.roots_hermitenorm(15)


def averaged_log_cdf(link, x, variance):
    if link == "probit":
        return special.log_ndtr(x / np.sqrt(1 + variance))
    at_nodes = special.log_expit(x[..., None] + np.sqrt(variance)[..., None] * NODES)
    return special.logsumexp(at_nodes, b=WEIGHTS / WEIGHTS.sum(), axis=-1)


def exact(fit, levels):
    """The posterior mean and SD for one record, by importance sampling around its mode."""
    posterior, link = fit.posterior, fit.specification["model"]["link"]
    dims = len(posterior.population_mean)
    items = np.flatnonzero(levels >= 0)
    has_step = ~np.isnan(posterior.tau.mean[items])
    averaging = np.tile(np.eye(dims + has_step.shape[1])[: dims + 1], (len(items), 1, 1))
    averaging[:, dims, dims:] = has_step / has_step.sum(axis=1, keepdims=True)
    doubts = averaging @ posterior.item_covariance[items] @ averaging.transpose(0, 2, 1)
    cuts = np.pad(np.nan_to_num(posterior.tau.mean, nan=np.inf), [(0, 0), (1, 1)])
    cuts[:, 0], cuts[:, -1] = -np.inf, np.inf
    below, above = cuts[items, levels[items]], cuts[items, levels[items] + 1]
    prior = stats.multivariate_normal(posterior.population_mean, posterior.population_covariance)

    def height(theta):
        eta = theta @ posterior.beta.mean[items].T
        ones = np.ones((*theta.shape[:-1], 1))
        x = np.concatenate([theta, -ones], axis=-1)
        variance = np.einsum("...a,jab,...b->...j", x, doubts, x)
        side = np.where(eta < below, -1, 1)
        ends = [averaged_log_cdf(link, side * (end - eta), variance) for end in (above, below)]
        log_p = np.maximum(*ends) + np.log1p(-np.exp(-np.abs(ends[0] - ends[1])))
        return log_p.sum(axis=-1) + prior.logpdf(theta)

    peak = optimize.minimize(lambda theta: -height(theta), np.zeros(dims), jac="3-point")
    mean, covariance = peak.x, peak.hess_inv
    for power in (9, 10 if dims == 1 else 13):
        sampler = stats.qmc.MultivariateNormalQMC(mean, 3 * covariance, seed=0)
        theta = sampler.random(2**power)
        proposal = stats.multivariate_normal(mean, 3 * covariance).logpdf(theta)
        mass = special.softmax(height(theta) - proposal)
        mean, covariance = mass @ theta, np.atleast_2d(np.cov(theta.T, aweights=mass, ddof=0))
    return mean, np.sqrt(np.diag(covariance))


def as_votes(levels):
    rows, items = np.nonzero(levels >= 0)
    columns = {"subject": rows, "item": np.char.add("q", items.astype(str))}
    return pl.DataFrame(columns | {"response": levels[rows, items]})


def assert_scores(fit, version, levels, tolerance):
    found = version.score(as_votes(levels), dim=None)
    mean, sd = np.hstack([exact(fit, record) for record in levels])
    assert_allclose((found["theta"].to_numpy() - mean) / sd, 0, atol=tolerance)
    assert_allclose(found["sd"], sd, rtol=tolerance)


@pytest.mark.parametrize(
    ("dims", "levels", "link", "tolerance"),
    [(1, 2, "probit", 0.01), (1, 5, "logit", 0.01), (2, 4, "probit", 0.02), (3, 2, "logit", 0.03),
     (5, 3, "probit", 0.06)],
)  # fmt: skip
def test_new_scores_are_posterior_means(database, dims, levels, link, tolerance):
    fit = made_up(dims=dims, levels=levels, link=link)
    records = fit.matrix()[:4]
    records[0, 1:] = -1
    records[1] = (fit.posterior.beta.mean[:, 0] > 0) * (fit.dataset.items["n_levels"] - 1)
    assert_scores(fit, fit.write(database), records, tolerance)


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_long_records_and_a_vote_far_on_the_wrong_side(database, link):
    fit = made_up(3, 2000, link=link)
    beta, tau = 3 * fit.posterior.beta.mean, 3 * fit.posterior.tau.mean
    beta[0], tau[0] = 5, 40
    items = {"beta": normal(beta, 1), "tau": normal(tau, 1)}
    fit = replace(fit, posterior=replace(fit.posterior, items=items))
    records = (np.array([[2.5], [-1], [9]]) * beta.T > tau.T).astype(int)
    records[1, 0] = 1
    records[2, np.abs(tau / beta)[:, 0] > 1] = -1
    assert_scores(fit, fit.write(database), records, 0.05)


def test_new_senators_score_as_a_refit_would_place_them(public):
    votes = pl.read_csv(public / "data/voteview/S118_votes.csv", infer_schema=False).select(
        subject=pl.col("icpsr").str.strip_suffix(".0"),
        item="rollnumber",
        response=pl.col("cast_code").replace_strict({"1": 1, "6": 0}, default=None),
    )
    store = connect(":memory:")
    refit = store.fit("all", votes).scores().sort("theta")
    is_new = pl.col("subject").is_in(refit["subject"][::10].implode())
    version = store.fit("others", votes.filter(~is_new))
    shared = refit.join(version.scores(), on="subject")
    link = np.polyfit(shared["theta_right"], shared["theta"], 1)
    new = refit.join(version.score(votes.filter(is_new)), on="subject")
    errors = (np.polyval(link, new["theta_right"]) - new["theta"]) / new["sd"]
    assert np.sqrt((errors**2).mean()) < 0.75


def test_together_and_one_at_a_time_and_in_sql_are_the_same(shelf):
    fit, version = shelf["weighted"]
    votes = as_votes(fit.matrix()[:3])
    together = version.score(votes)
    assert_frame_equal(together[1], version.score(votes.filter(subject=1).to_pandas()))
    with version.database.read() as session, session.registered(votes) as name:
        assert_frame_equal(together, session.frame(f"FROM irt.score_new('weighted', '{name}')"))


def test_new_votes_are_read_as_the_fit_read_its_own(database):
    fitted = Votes(
        "v", subject=["State", "id"], item="roll call", response="order", missing=[9, "Absent"],
        latest="at",
    )  # fmt: skip
    version = made_up(votes=fitted).write(database)
    plain = pl.DataFrame({"subject": "MI/7", "item": ["q0", "q1"], "response": [1, 0]})
    lines = [
        ("q0", " YEA ", 1), ("q0", "1.0", 1), ("q1", "yea", 9), ("q1", "nay", 10), ("q2", "9", 1),
        ("q3", "1", 1), ("q3", "absent", 2), ("q4", None, 1), ("q5", "", 1), ("later", "yea", 1),
    ]  # fmt: skip
    messy = pl.DataFrame(lines, ["Roll Call", "order", "at"], orient="row")
    found = version.score(messy.with_columns(state=pl.lit("MI"), id=7.0, version=1, m=2))
    assert found["subject", "n_votes", "n_unknown_items"].rows() == [("MI/7", 2, 1)]
    assert_frame_equal(found["theta", "sd"], version.score(plain)["theta", "sd"])


def test_a_wide_table_is_scored_like_a_long_one(shelf):
    fit, version = shelf["weighted"]
    long = as_votes(fit.matrix()[:3])
    wide = long.pivot("item", index="subject").with_columns(age=40)
    expected = version.score(long)
    assert_frame_equal(version.score(wide), expected)
    assert_frame_equal(version.score(wide.rename({"q0": "Q0", "q1": "Q1"})), expected)
    numbered = version.score(wide.drop("subject"))
    assert numbered["subject"].to_list() == ["1", "2", "3"]
    assert_allclose(numbered["theta"], expected["theta"])


@pytest.mark.parametrize(
    ("wide", "expected"),
    [(["q*"], [2, 1]), (["*"], [4, 3]), (["q0", "q1"], [2, 1]), (None, [2, 1])],
)
def test_new_questions_of_a_wide_table_are_counted(database, wide, expected):
    fitted = Votes("v", subject="id", wide=wide, weight="w", attributes=["urban"], missing=[9])
    version = made_up(votes=fitted).write(database)
    known = pl.DataFrame({"id": [1, 2], "q0": [1, 0], "q1": [0, 0], "W": 1, "urban": [0, 1]})
    new = {"Q98": [1, 9], "q99": [0, None], "q100": [None, 1], "age": [1, 40], "city": "Ayr"}
    found = version.score(pl.DataFrame(known.to_dict() | new))
    assert found["n_unknown_items"].to_list() == expected
    assert_frame_equal(found["n_votes", "theta"], version.score(known)["n_votes", "theta"])


def test_a_wide_table_needs_the_key_that_the_fit_had(database):
    version = made_up(votes=Votes("v", subject="case_id")).write(database)
    with pytest.raises(SqlirtError, match="no column case_id"):
        version.score(pl.DataFrame({"id": [500], "q0": 1}))


def test_a_subject_with_no_usable_vote_has_no_score(shelf):
    votes = pl.DataFrame({"subject": ["a", "b"], "item": "q0", "response": [1.0, np.nan]})
    found = shelf["plain"][1].score(votes)
    assert found["theta"].is_null().to_list() == [False, True]
    assert shelf["plain"][1].score(votes.clear()).is_empty()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"response": [7, 7], "item": ["q0", "q1"]}, r"did not know: '7' \(2 votes\)"),
        ({"response": [0, 1]}, "conflict.*subject 'a' on the item 'q0'"),
        ({"item": ["x", "y"]}, "none of the items.*x, y"),
        ({"subject": ["a", None]}, "no subject or no item"),
        ({"response": None, "vote": 1}, "have the columns item, subject, vote"),
    ],
)
def test_bad_new_votes_are_refused(shelf, columns, message):
    columns = {"subject": ["a", "a"], "item": "q0", "response": 1} | columns
    votes = pl.DataFrame({name: value for name, value in columns.items() if value is not None})
    with pytest.raises(SqlirtError, match=message):
        shelf["plain"][1].score(votes)


def settled(fit, levels, shift=0.0):
    """The fit that these votes would give if its items were certain."""
    mean, sd = np.stack([exact(fit, record) for record in levels], axis=1)
    return replace(
        fit, posterior=replace(fit.posterior, theta=normal(mean + shift, sd))
    ).with_matrix(levels)


@pytest.mark.parametrize("keywords", [{}, {"dims": 2, "levels": 3, "link": "logit"}])
def test_a_change_splits_into_own_votes_and_the_rest(database, keywords):
    fit = made_up(4, **keywords)
    before, after = fit.matrix(), fit.matrix()
    after[0, :8:2] = 1 - after[0, :8:2]
    before[1, :5] = after[2, :6] = -1
    settled(fit, before).write(database)
    version = settled(fit, after, shift=0.25).write(database)
    dim = version.record.dims
    changes = version.changes(1, dim=dim)
    counts = changes["n_corrected", "n_added", "n_removed"]
    assert counts.rows() == [(4, 0, 0), (0, 5, 0), (0, 0, 6), (0, 0, 0)]
    assert_allclose(changes["everything_else"], 0.25, atol=0.02)
    assert changes["own_votes"][3] == 0
    assert changes["own_votes"].abs().max() > 0.1

    assert_frame_equal(version.changes(1, dim=dim, subject="Member 2"), changes.filter(subject="2"))

    votes = version.changed_votes(subject=1)
    assert sorted(votes["item"]) == ["q0", "q2", "q4", "q6"]
    assert votes["effect"].abs().is_sorted(descending=True)
    for item, old, new, effect in votes[
        "item", "response_before", "response_after", "effect"
    ].rows():
        assert effect * fit.posterior.beta.mean[int(item[1:]), 0] * {"yes": 1, "no": -1}[new] > 0
        assert {old, new} == {"yes", "no"}
    assert len(version.changed_votes()) == 15


def test_newcomers_and_items_that_stop_being_unanimous_are_no_ones_change(database):
    earlier, later = made_up(4, 6), made_up(4, 6)
    renamed = pl.col("item").replace("q5", "all agree")
    rows = later.dataset.rows.with_columns(pl.col("subject").replace("4", "5"))
    later = replace(later.dataset, items=later.dataset.items.with_columns(renamed), rows=rows)
    levels = earlier.matrix()
    levels[:, 5] = -1
    earlier.with_matrix(levels).write(database)
    changes = replace(earlier, dataset=later).write(database).changes()
    assert changes["subject", "own_votes", "n_added"].rows() == [
        ("1", 0, 0), ("2", 0, 0), ("3", 0, 0), ("5", None, None), ("4", None, None),
    ]  # fmt: skip


def test_changes_need_two_comparable_versions(database):
    with pytest.raises(SqlirtError, match="no earlier version"):
        made_up().write(database).changes()
    version = made_up(dynamic=True).write(database)
    with pytest.raises(SqlirtError, match="cannot be compared"):
        version.changes(1)
    with pytest.raises(SqlirtError, match="no version 7"):
        version.changed_votes(7)
    assert version.changes(2)["change"].to_list() == [0] * 36
