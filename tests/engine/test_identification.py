"""What fixes sign, scale and rotation, with both methods."""

import numpy as np
import polars as pl
import pytest
from support.recovery import METHODS, beside_truth, distance, labelled

import sqlirt
from sqlirt import Model, SqlirtError

TRUTH = sqlirt.simulate("survey", subjects=150, items=14, seed=1)
VOTES = labelled(TRUTH, "party")
SIGNS = {item: int(np.sign(beta)) for item, beta in TRUTH.items["item", "beta"].iter_rows()}


@pytest.fixture(params=METHODS)
def fit(request):
    def fit(votes=VOTES, **keywords):
        estimate = sqlirt.estimate(votes, Model(**keywords), METHODS[request.param])
        assert estimate.converged, estimate
        return estimate

    return fit


def lean(estimate, party="Right", dim=1):
    return estimate.scores().filter(party=party, dim=dim)["theta"].mean()


def predictors(estimate):
    posterior = estimate.posterior
    return posterior.theta.mean @ posterior.beta.mean.T - posterior.tau.mean.T


def test_positive_mirrors_the_scale_and_changes_no_predictor(fit):
    right, left = fit(positive={"party": "Right"}), fit(positive={"party": "Left"})
    assert lean(right) > 0.5
    assert np.allclose(right.scores()["theta"], -left.scores()["theta"], atol=1e-5)
    assert np.allclose(predictors(right), predictors(left), atol=1e-4)


def test_positive_takes_a_subject_or_an_item(fit):
    lowest = TRUTH.subjects.sort("theta")["subject"][0]
    assert lean(fit(positive={"subject": lowest})) < -0.5
    assert lean(fit(positive={"item": 3})) * SIGNS[3] > 0.5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"positive": {"subject": "nobody"}}, "not in the votes"),
        ({"positive": {"subject": 999}}, "was dropped"),
        ({"positive": {"party": "All"}}, "sits at the centre"),
        ({"positive": {"region": "South"}}, "no column .region"),
        ({"signs": {"q99": 1}}, "not in the votes"),
        ({"subject_priors": {"nobody": (1, 1)}}, "not in the votes"),
        ({"signs": {3: -1}, "positive": {"item": 3}}, "negative side"),
    ],
)
def test_a_side_that_fixes_nothing_is_refused(fit, keywords, message):
    silent = VOTES.head(1).with_columns(subject=pl.lit(999, pl.Int32), response=None)
    votes = pl.concat([VOTES, silent]).with_columns(party=pl.lit("All"))
    with pytest.raises(SqlirtError, match=message):
        fit(votes, **keywords)


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("items", [[3], list(SIGNS)], ids=["one", "all"])
def test_true_signs_only_choose_the_mirror_image(fit, items, way):
    free = fit(positive={"party": "Right" if way > 0 else "Left"})
    signed = fit(signs={item: way * SIGNS[item] for item in items})
    assert distance(signed.scores(), free.scores()) < 0.35
    assert (signed.items()["beta_sd"] / free.items()["beta_sd"]).median() == pytest.approx(1, 0.1)


def test_a_sign_against_the_votes_holds_that_slope_near_zero(fit):
    signed = fit(signs=SIGNS | {3: -SIGNS[3]})
    item = signed.items().filter(item="3").row(0, named=True)
    assert lean(signed) > 0.5
    assert 0 < -SIGNS[3] * item["beta"] < 0.1
    assert 0.002 < item["beta_sd"] < 0.1
    assert min(-SIGNS[3] * item["beta_lower"], -SIGNS[3] * item["beta_upper"]) >= 0


def test_slopes_of_both_signs(fit):
    rng = np.random.default_rng(0)
    slopes = np.resize([1.5, -1.5], 12)
    matrix = rng.normal(size=(1000, 1)) * slopes + rng.normal(size=(1000, 12)) > 0
    found = fit(matrix.astype(int)).posterior.beta.mean[:, 0]
    assert np.allclose(found * np.sign(found[0]), slopes, atol=0.35)


@pytest.mark.parametrize("dims", [1, 2])
def test_every_draw_is_standard_and_no_chain_is_mirrored(dims):
    votes = sqlirt.simulate("legislature", subjects=40, items=80, dims=dims).votes
    theta = sqlirt.estimate(votes, Model(dims=dims), METHODS["gibbs"]).posterior.draws.theta
    assert np.allclose(theta.mean(2), 0, atol=1e-5)
    assert np.allclose(theta.swapaxes(2, 3) @ theta / 40, np.eye(dims), atol=1e-4)
    assert ((theta * theta.mean((0, 1))).mean(2) > 0.5).all()


def test_the_priors_scale_is_an_affine_image_of_the_standard_one(fit):
    standard, prior = fit(item_sd=0.5), fit(item_sd=0.5, scale="prior")
    assert np.corrcoef(standard.scores()["theta"], prior.scores()["theta"])[0, 1] > 0.999
    assert prior.scores()["theta"].std() > 1.03 * standard.scores()["theta"].std()
    assert np.allclose(predictors(standard), predictors(prior), atol=0.05)


@pytest.mark.parametrize("way", [1, -1])
def test_subject_priors_hold_their_subjects_and_fix_the_sign(fit, way):
    low, high = TRUTH.subjects.sort("theta")["subject"].gather([0, -1])
    held = fit(subject_priors={low: (-2 * way, 1e-4), high: (2 * way, 1e-4)}, scale="prior")
    ends = held.scores().filter(pl.col("subject").is_in([str(low), str(high)]))
    assert lean(held) * way > 0.5
    assert np.allclose(ends["theta"].abs(), 2, atol=0.01)
    assert np.allclose(ends["sd"], 0.01, rtol=0.25)


def test_axes_are_principal_or_point_at_the_anchors(fit):
    truth = sqlirt.simulate("legislature", subjects=80, items=120, dims=2)
    votes = labelled(truth, "party")
    principal = fit(votes, dims=2)
    gram = principal.posterior.beta.mean.T @ principal.posterior.beta.mean
    assert gram[0, 0] > gram[1, 1] > 20 * abs(gram[0, 1])
    top = truth.subjects.sort("theta_2")["subject"][-1]
    anchored = fit(votes, dims=2, anchors=[{"party": "Right"}, {"subject": top}])
    assert lean(anchored) > 0.5 and abs(lean(anchored, dim=2)) < 0.02
    assert anchored.scores().filter(subject=str(top), dim=2)["theta"][0] > 1
    assert np.allclose(predictors(anchored), predictors(principal), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "seats", "items"), [("court", 9, 40), ("legislature", 30, 25)])
def test_a_long_series_keeps_one_sign(kind, seats, items, seed):
    truth = sqlirt.simulate(
        kind, subjects=seats, items=items, terms=60, walk_variance=0.02, seed=seed
    )
    estimate = sqlirt.estimate(truth.votes, Model(walk_variance=0.02), sqlirt.EM())
    assert estimate.converged
    by_term = beside_truth(estimate.scores(), truth).group_by("term").agg(pl.corr("theta", "true"))
    assert by_term["theta"].min() > 0.5
