"""Named, correlated dimensions, through the whole product."""

from dataclasses import replace

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support.macros import check_every_macro
from support.recovery import SHORT_GIBBS, coverage, distance, labelled

import sqlirt
from sqlirt import EM, Gibbs, Model, SqlirtError, Votes

SEED = 2_000_000
NAMED = {"a": "a*", "b": "b*"}


def answers_of(rng, theta, slopes, thresholds):
    """Wide, with as many items for each of the two traits."""
    count = len(slopes) // 2
    noise = rng.standard_normal((len(theta), len(slopes)))
    answers = (theta.repeat(count, axis=1) * slopes + noise > thresholds).astype(int)
    frame = pl.DataFrame(answers, [f"{trait}{k}" for trait in "ab" for k in range(count)])
    return frame.with_row_index("subject")


def poll_of(seed, flat=True):
    rng = np.random.default_rng(seed)
    common = rng.uniform(-1, 1, (1500, 1)) * 3**0.5 if flat else rng.normal(0, 1, (1500, 1))
    theta = 0.6**0.5 * common + rng.normal(0, 0.4**0.5, (1500, 2))
    slopes = rng.lognormal(0, 0.3, 12) * np.tile([1, 1, -1], 4)
    return answers_of(rng, theta, slopes, rng.normal(0, 0.5, 12)), theta


@pytest.fixture(scope="module")
def poll():
    return poll_of(SEED)


def correlations(count, flat):
    model = Model(loadings=NAMED, signs={"a0": 1, "b0": 1})
    polls = (poll_of(seed, flat)[0] for seed in range(SEED, SEED + count))
    fits = (sqlirt.estimate(frame, model, wide=["a*", "b*"]) for frame in polls)
    return pl.concat(fit.hyperparameters().head(1) for fit in fits)


def test_the_interval_of_the_correlation_covers_the_truth():
    found = correlations(60, flat=False)
    assert ((found["lower"] < 0.6) & (found["upper"] > 0.6)).mean() >= 0.9


def test_traits_that_are_not_normal_bias_the_correlation_little():
    assert correlations(30, flat=True)["mean"].mean() == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize("method", [EM(), replace(SHORT_GIBBS, draws=1200)], ids=["em", "gibbs"])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_correlation_and_the_scores_are_recovered(poll, method, sign):
    frame, theta = poll
    model = Model(loadings=NAMED, signs={"a0": 1, "b0": sign})
    fit = sqlirt.estimate(frame, model, method, wide=["a*", "b*"])
    found = fit.hyperparameters().row(0, named=True)
    assert (found["name"], found["level"]) == ("correlation", "a/b")
    true = (theta - theta.mean(0)) / theta.std(0) * [1, sign]
    assert abs(found["mean"] - 0.6 * sign) < 3 * found["sd"] < 0.12
    assert 0.93 < coverage(fit.scores().with_columns(true=true.ravel())) < 0.97
    others = fit.items().filter(pl.col("item").str.starts_with("a"), dim=2)
    assert not others["beta"].abs().max() and others["cutpoint"].is_null().all()


def test_the_sampler_ranks_the_truth_uniformly():
    """Simulation-based calibration. Under the prior det R, (rho + 1) / 2 is Beta(2, 2)."""
    model = Model(loadings=NAMED, item_sd=1.5, scale="prior", signs=1, keep_unanimous=True)
    scores = []
    for seed in range(SEED, SEED + 60):
        rng = np.random.default_rng(seed)
        rho = 2 * rng.beta(2, 2) - 1
        theta = rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], 15)
        slopes, thresholds = np.abs(rng.normal(0, 1.5, 8)), rng.normal(0, 1.5, 8)
        method = Gibbs(1, 200, 60, seed, threads=1, min_ess=1e-3, max_rhat=1e3, max_draws=200)
        frame = answers_of(rng, theta, slopes, thresholds)
        draws = sqlirt.estimate(
            frame, model, method, wide=["a*", "b*"], levels=[0, 1]
        ).posterior.draws
        pairs = [
            (draws.hyperparameters[0, ::10], rho),
            (draws.theta[0, ::10].prod(-1), theta.prod(-1)),
            (draws.items[0, ::10, :, :2].sum(-1), slopes),
        ]
        z = [
            stats.norm.ppf(((x < true).sum(0) + rng.random(x.shape[1:])) / 21) for x, true in pairs
        ]
        scores.append(
            [f for each in z for f in (each.mean(), np.abs(each).mean() - (2 / np.pi) ** 0.5)]
        )
    assert np.abs(np.mean(scores, axis=0) / stats.sem(scores)).max() < 3.5


def test_a_subjects_prior_holds_on_the_dimension_that_it_names(poll):
    priors = {0: {"b": (3, 1e-4)}, 1: (-2, 1e-4)}
    model = Model(loadings=NAMED, signs={"a0": 1, "b0": 1}, subject_priors=priors, scale="prior")
    scores = sqlirt.estimate(poll[0], model, wide=["a*", "b*"]).scores()
    assert_allclose(scores["theta"][1:4], [3, -2, -2], atol=0.02)
    assert scores["sd"][0] > 0.2


@pytest.fixture(scope="module")
def stored():
    truth = sqlirt.simulate("survey", subjects=1000, items=21, terms=2, levels=[2, 3], dims=3,
                            correlation=0.7, seed=SEED)  # fmt: skip
    topics = pl.col("dimension").replace_strict({1: "econ", 2: "social", 3: "war"})
    connection = duckdb.connect()
    connection.register("given", labelled(truth, "party", "ideology", "weight"))
    connection.register("topics", truth.items.select("item", topic=topics))
    connection.execute("CREATE TABLE votes AS FROM given; CREATE TABLE items AS FROM topics")
    connection.execute("CREATE TABLE wave AS FROM votes WHERE term = 1 AND subject < 40")
    votes = Votes(
        "votes", term="term", party="party", items="items", levels=truth.levels, ideology="ideology"
    )
    store = sqlirt.connect(connection)
    return store, store.fit("m", votes, Model(loadings="topic", positive={"party": "Right"})), truth


def test_every_macro_answers_and_dim_takes_a_name(stored):
    store, version, truth = stored
    check_every_macro(store, version)
    assert version.scores(dim="war").equals(version.scores(dim=3))
    assert version.regress("party", dim="social").equals(version.regress("party", dim=2))
    with pytest.raises(SqlirtError, match=r"no dimension peace. .* table dimensions"):
        version.scores(dim="peace")
    true = truth.subjects.with_columns(pl.col("theta_2") / pl.col("theta_2").std())
    means = true.group_by("party").agg(pl.col("theta_2").mean())
    found = version.scores_by_party(dim="social").join(means, "party")
    assert_allclose(found["mean"], found["theta_2"], atol=0.08)
    new = version.call("score_new", "wave", dim="war").join(version.scores(dim=3), "subject")
    assert ((new["theta"] - new["theta_right"]) / new["sd"]).abs().mean() < 0.1


def test_the_checks_accept_the_true_model(stored):
    _, version, _ = stored
    assert version.item_pairs()["outside"].mean() < 0.08
    assert not version.item_misfit()["misfit"].any()
    assert version.held_out()["accuracy"].item() > 0.55
    with pytest.raises(SqlirtError, match="dimension_gain is not built for loadings"):
        version.dimension_gain()


def test_the_report_names_the_dimensions(stored, tmp_path):
    page = stored[1].report(tmp_path / "report.html").read_text("utf-8")
    assert "How the dimensions go together" in page and "dimension “war”" in page


def test_a_refresh_keeps_the_scale_and_refuses_other_dimensions(stored):
    store, version, _ = stored
    store.sql("DELETE FROM votes WHERE party = 'Left' AND subject % 3 = 0")
    after = store.refresh("m").scores(dim=None)
    before = version.scores(dim=None).join(after, "subject", "semi", maintain_order="left")
    assert np.abs((after["theta"] - before["theta"]).to_numpy().reshape(-1, 3).mean(0)).max() < 0.03
    assert distance(after, before) < 0.8
    store.sql("UPDATE items SET topic = 'econ' WHERE topic = 'war'")
    with pytest.raises(SqlirtError, match=r"published version has 'econ', 'social'.*'war'"):
        store.refresh("m")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"loadings": {"a": "a*", "b": ["b*", "A1"]}}, "gives 'a1' more than one dimension"),
        ({"loadings": {"a": "a[0-4]", "b": "b*"}}, "gives 'a5' no dimension"),
        ({"loadings": {"a": "a[01]", "b": ["b*", "a[2-5]"]}}, "'a' of loadings has fewer than 3"),
        ({"loadings": {"a": "*"}}, "names 1 dimension"),
        ({"loadings": "topic"}, "topic"),
        ({"dims": 3}, "Leave dims out"),
        ({"walk_variance": 0.1}, "not built for walk_variance"),
        ({"likelihood": "guessing"}, "guessing"),
        ({"classes": 2}, "classes"),
        ({"subject_priors": {0: {"c": (1, 1)}}}, "names 'c'"),
        ({"method": EM(memory_limit="8GB")}, "not built for streamed votes"),
    ],
)
def test_what_cannot_be_fitted_is_named(poll, keywords, message):
    method = keywords.pop("method", None)
    with pytest.raises(SqlirtError, match=message):
        sqlirt.estimate(poll[0], Model(**{"loadings": NAMED} | keywords), method, wide=["a*", "b*"])
