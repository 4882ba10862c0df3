"""Models that reduce to others, and votes that have tripped up other programs."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.recovery import METHODS, distance, labelled

import sqlirt
from sqlirt import EM, Gibbs, Model, SqlirtError

SURVEY = sqlirt.simulate("survey", subjects=120, items=12)
SERIES = sqlirt.simulate(subjects=20, items=40, terms=5, turnover=0, walk_variance=0.1)


@pytest.fixture(params=METHODS)
def fit(request):
    def fit(votes, model=None, **columns):
        estimate = sqlirt.estimate(votes, model, METHODS[request.param], **columns)
        assert estimate.converged, estimate
        assert np.isfinite(estimate.scores()["theta", "sd"].to_numpy()).all()
        return estimate

    return fit


def test_two_ordered_levels_are_binary(fit):
    ordinal = fit(SURVEY.votes.with_columns(pl.col("response") * 4 + 3), levels=[3, 7])
    assert distance(ordinal.scores(), fit(SURVEY.votes).scores()) < 1e-6


def test_a_walk_of_one_term_is_static(fit):
    walk = fit(SURVEY.votes.with_columns(term=1), Model(walk_variance=0.5))
    assert distance(walk.scores(), fit(SURVEY.votes).scores()) < 0.01


@pytest.mark.parametrize("method", [EM(), Gibbs(max_draws=5000)], ids=["em", "gibbs"])
def test_a_tiny_walk_variance_pools_the_terms(method):
    walk = sqlirt.estimate(SERIES.votes, Model(walk_variance=1e-7, item_sd=2.5), method)
    pooled = sqlirt.estimate(SERIES.votes, Model(item_sd=2.5), method)
    last = walk.scores().filter(term="5")
    assert distance(last, pooled.scores()) < (0.05 if method == EM() else 0.3)
    assert (last["sd"] / pooled.scores()["sd"]).median() == pytest.approx(1, abs=0.1)


def test_reversed_levels_turn_the_items_and_not_the_subjects():
    votes = labelled(sqlirt.simulate("survey", subjects=200, items=10, levels=4), "party")
    model = Model(positive={"party": "Right"})
    up, down = (sqlirt.estimate(votes, model, levels=k) for k in ([0, 1, 2, 3], [3, 2, 1, 0]))
    assert distance(up.scores(), down.scores()) < 0.02
    assert np.allclose(up.posterior.tau.mean, -down.posterior.tau.mean[:, ::-1], atol=0.01)


def test_each_subject_walks_with_its_own_variance(fit):
    variances = {subject: 1e-5 if subject % 2 else 0.1 for subject in range(1, 21)}
    scores = fit(SERIES.votes, Model(walk_variance=variances)).scores()
    moves = scores.group_by(odd=pl.col("subject").cast(int) % 2, subject="subject").agg(
        pl.col("theta").std()
    )
    assert moves.filter(odd=1)["theta"].max() < 0.02 < moves.filter(odd=0)["theta"].min()
    with pytest.raises(SqlirtError, match="walk_variance has no value for"):
        fit(SERIES.votes, Model(walk_variance={1: 0.1}))


def test_a_gap_is_a_bridge_that_is_least_sure_in_its_middle(fit):
    away = (pl.col("subject") == 1) & pl.col("term").is_between(2, 4)
    once = (pl.col("subject") == 2) & (pl.col("term") != 3)
    scores = fit(SERIES.votes.filter(~away & ~once), Model(walk_variance=0.3)).scores()
    career = scores.filter(subject="1")
    assert career["n_votes"].to_list()[1:4] == [0, 0, 0]
    assert career["sd"].arg_max() == 2
    assert career["theta"][2] == pytest.approx(career["theta"].gather([0, 4]).mean(), abs=0.1)
    assert scores.filter(subject="2")["term"].to_list() == ["3"]


def test_the_walks_variance_grows_with_the_terms_elapsed(fit):
    sparse = fit(SERIES.votes.with_columns(pl.col("term") * 4), Model(walk_variance=0.025))
    dense = fit(SERIES.votes, Model(walk_variance=0.1))
    assert distance(sparse.scores().filter(pl.col("n_votes") > 0), dense.scores()) < 0.01


def test_the_unit_of_the_weights_does_not_matter(fit):
    votes = labelled(SURVEY, "weight").with_columns((pl.col("weight") * 8).ceil())
    plain, scaled = fit(votes), fit(votes.with_columns(pl.col("weight") * 1000))
    assert np.allclose(plain.scores()["lower", "upper"], scaled.scores()["lower", "upper"])
    assert np.allclose(plain.items()["beta", "beta_sd"], scaled.items()["beta", "beta_sd"])


def test_weights_decide_whose_answers_shape_the_items(fit):
    """Half the sample answers item 1 the other way round."""
    votes = sqlirt.simulate("survey", subjects=300, items=12).votes
    odd = pl.col("subject") % 2 == 1
    turned = votes.with_columns(pl.col("response") ^ (odd & (pl.col("item") == 1)).cast(pl.Int8))
    slopes = [
        fit(turned.with_columns(weight=pl.when(half).then(20).otherwise(1)),
            Model(positive={"item": 2})).items()["beta"][0]
        for half in (odd, ~odd)
    ]  # fmt: skip
    assert slopes[0] * slopes[1] < -0.1


def test_subjects_who_always_agree_and_a_lopsided_item(fit):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(400, 1)) + rng.normal(size=(400, 10)) > [-1.81, *[0] * 9]
    matrix[0], matrix[1] = True, False
    posterior = fit(matrix.astype(int)).posterior
    theta, beta, tau = posterior.theta.mean[:, 0], posterior.beta.mean[0], posterior.tau.mean[0]
    assert 1 < theta[0] < 3 and -3 < theta[1] < -1
    assert stats.norm.cdf(beta * theta - tau).mean() == pytest.approx(matrix[:, 0].mean(), abs=0.02)


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_a_long_record_with_one_vote_on_the_wrong_side(link):
    truth = sqlirt.simulate(subjects=60, items=2000, link=link, observed=1)
    subject = truth.subjects.sort("theta")["subject"][-1]
    item = truth.items.filter(pl.col("tau").abs() < 1).sort("beta")["item"][-1]
    is_it = (pl.col("subject") == subject) & (pl.col("item") == item)
    wrong = truth.votes.with_columns(pl.col("response") * ~is_it)
    model = Model(link=link, positive={"subject": subject})
    before, after = (sqlirt.estimate(votes, model) for votes in (truth.votes, wrong))
    assert after.converged
    for table, key, column in [("scores", "subject", "theta"), ("items", "item", "beta")]:
        mine = {key: str(subject if key == "subject" else item)}
        old, new = (getattr(e, table)().filter(**mine)[column][0] for e in (before, after))
        assert 0 < new < old


@pytest.mark.parametrize("unused", [0, 2, 4])
def test_a_level_that_nobody_chose(fit, unused):
    votes = sqlirt.simulate("survey", subjects=150, items=8, levels=4).votes
    votes = votes.with_columns(pl.col("response") + (pl.col("response") >= unused))
    tau = fit(votes, levels=[0, 1, 2, 3, 4]).posterior.tau
    assert np.isfinite(tau.sd).all() and np.abs(tau.mean).max() < 10
    assert (np.diff(tau.mean) > 0).all()


def test_two_forms_with_common_items_share_one_scale(fit):
    truth = sqlirt.simulate("survey", subjects=600, items=10, observed=1)
    upper = truth.subjects.filter(pl.col("theta") + pl.col("subject") % 3 > 1)["subject"].to_list()
    in_upper = pl.col("subject").is_in(upper)
    votes = truth.votes.filter(
        pl.when(in_upper).then(pl.col("item") <= 6).otherwise(pl.col("item") >= 5)
    )
    theta = fit(
        votes, Model(signs=dict(truth.items.select("item", pl.col("beta").sign()).head(1).rows()))
    ).scores()["theta"]
    assert np.corrcoef(theta, truth.subjects["theta"])[0, 1] > 0.7


@pytest.mark.parametrize("seed", [3, 4])
def test_a_very_short_test_with_very_many_subjects(seed):
    truth = sqlirt.simulate("prior", subjects=100_000, items=5, item_sd=1, seed=seed)
    estimate = sqlirt.estimate(truth.votes)
    items = estimate.items()
    assert estimate.converged
    assert ((items["beta"].abs() - truth.items["beta"].abs()) / items["beta_sd"]).abs().max() < 3.5


@pytest.mark.parametrize(
    ("method", "remedy"),
    [(EM(max_sweeps=2), "max_sweeps"), (Gibbs(draws=20, warmup=10, max_draws=50), "max_draws")],
)
def test_a_fit_that_reaches_its_cap_has_not_converged(method, remedy):
    with pytest.warns(RuntimeWarning, match=f"Not converged.*Raise {remedy}"):
        estimate = sqlirt.estimate(SURVEY.votes, method=method)
    assert not estimate.converged
    assert estimate.sweeps <= 60


def test_chains_go_on_until_every_ideal_point_has_mixed():
    method = Gibbs(draws=20, max_draws=20_000)
    theta = sqlirt.estimate(SURVEY.votes, method=method).posterior.theta
    assert theta.rhat.max() <= 1.01
    assert min(theta.ess_bulk.min(), theta.ess_tail.min()) >= 400


def test_jobs_past_a_limit_are_refused():
    with pytest.raises(SqlirtError, match="dims"):
        Model(dims=9)
    with pytest.raises(SqlirtError, match="101"):
        sqlirt.estimate(SURVEY.votes, levels=list(range(102)))
    with pytest.raises(SqlirtError, match="cannot fix 3 dimension"):
        sqlirt.estimate(SURVEY.votes.filter(pl.col("item") < 3), Model(dims=3))
    with pytest.raises(SqlirtError, match="Keep fewer draws"):
        sqlirt.estimate(SURVEY.votes, method=Gibbs(draws=10**10))
    wide = sqlirt.simulate("survey", subjects=8, items=6000, levels=101).votes
    with pytest.raises(SqlirtError, match="covariances, and the limit"):
        sqlirt.estimate(wide, levels=list(range(101)))
    many = sqlirt.simulate("survey", subjects=600, items=5).votes
    with pytest.raises(SqlirtError, match="500 coefficients"):
        sqlirt.estimate(
            many.with_columns(town=pl.format("t{}", "subject")), Model(covariates="town")
        )


def test_a_weight_that_outweighs_everybody_is_refused():
    votes = sqlirt.simulate("survey", subjects=100, items=10).votes
    weighted = votes.with_columns(weight=pl.when(pl.col("subject") == 7).then(1000).otherwise(1))
    with pytest.raises(SqlirtError, match=r"100 subjects count as 1\.2.*'7'"):
        sqlirt.estimate(weighted)
