"""Follows and counts: what is read, what is recovered, and what is refused."""

import numpy as np
import polars as pl
import pytest

import sqlirt
from benchmarks.calibration.occurrences import Design, recovery
from sqlirt import EM, Gibbs, Model, SqlirtError

FOLLOWS, COUNTS = Model(likelihood="follows"), Model(likelihood="counts")
SEED = 2_000_000


@pytest.fixture(scope="module")
def words():
    made = sqlirt.simulate(likelihood="counts", subjects=40, items=300, dispersion=2, seed=SEED)
    return made.votes


@pytest.mark.parametrize(
    ("design", "fits", "least_r"),
    [
        (Design("follows", 1500, 100, 15), 3, 0.93),
        (Design("follows", 1500, 100, 4), 3, 0.8),
        (Design("counts", 200, 500, 400), 4, 0.97),
        (Design("counts", 200, 500, 400, bursts=4), 4, 0.9),
        (Design("counts", 200, 500, 400, excess=0.3), 4, 0.95),
        (Design("counts", 20, 2000, 3000, bursts=3), 40, 0.98),
    ],
    ids=str,
)
def test_intervals_cover_the_truth(design, fits, least_r):
    found = pl.DataFrame([recovery(design, SEED + seed) for seed in range(fits)])
    assert found["converged"].all()
    assert 0.92 <= found["theta"].mean() <= 0.97
    assert 0.88 <= found["beta"].mean() <= 0.98
    assert found["r"].mean() > least_r


def test_positions_and_intercepts_are_recovered():
    made = sqlirt.simulate(likelihood="follows", subjects=3000, items=120, seed=SEED)
    fit = sqlirt.estimate(made.votes.drop("response"), FOLLOWS)
    scores = fit.scores().cast({"subject": int}).join(made.subjects, "subject")
    items = fit.items().cast({"item": int}).join(made.items, "item")
    sign = np.sign(scores.select(pl.corr("theta", "theta_right")).item())
    for table, name, turn in ((items, "position", sign), (scores, "intercept", 1)):
        errors = (table[name] - turn * table[f"{name}_right"]) / table[f"{name}_sd"]
        assert 0.7 < np.sqrt((errors**2).mean()) < 1.3, name
        assert abs(table.select(pl.corr(name, f"{name}_right")).item()) > 0.85
    assert fit.items()["cutpoint"].is_null().all()


@pytest.mark.parametrize("dispersion", [1, 4])
def test_the_dispersion_is_measured(dispersion):
    made = sqlirt.simulate(likelihood="counts", items=500, dispersion=dispersion, seed=SEED)
    found = sqlirt.estimate(made.votes, COUNTS).hyperparameters().filter(name="dispersion")
    assert found["mean"].item() == pytest.approx(dispersion, rel=0.15)


def test_noise_is_given_no_scale():
    rates = 400 / np.arange(1, 1001)
    fit = sqlirt.estimate(np.random.default_rng(SEED).poisson(rates, (15, 1000)), COUNTS)
    assert fit.scores()["sd"].min() > 0.9
    assert "strained" in fit.posterior.convergence
    gain = fit.dimension_gain().row(1, named=True)
    assert gain["gain"] < 3 * gain["gain_se"]


def test_two_languages_are_told_apart():
    counts = np.kron(np.eye(2, dtype=int), np.random.default_rng(SEED).poisson(3, (15, 300)))
    theta = sqlirt.estimate(counts, COUNTS).scores()["theta"].to_numpy()
    assert np.abs(np.sign(theta) @ np.repeat([1, -1], 15)) == 30


@pytest.mark.parametrize(
    "design", [Design("follows", 150, 25, 8), Design("counts", 25, 60, 900, 2)], ids=str
)
def test_the_sampler_agrees_with_em(design):
    matrix, model = design.draw(SEED).matrix, Model(likelihood=design.likelihood)
    chains = Gibbs(chains=2, draws=300, warmup=30, min_ess=5, max_rhat=1.5, threads=1)
    em, drawn = (sqlirt.estimate(matrix, model, method) for method in (EM(), chains))
    for table, name, sd in (("scores", "theta", "sd"), ("items", "beta", "beta_sd")):
        ours, exact = (getattr(fit, table)() for fit in (em, drawn))
        assert np.sqrt((((ours[name] - exact[name]) / exact[sd]) ** 2).mean()) < 0.25
        assert 0.88 < (ours[sd] / exact[sd]).median() < 1.12
    draws = drawn.posterior.draws.theta[..., 0]
    assert draws.mean((0, 1)) == pytest.approx(drawn.scores()["theta"].to_numpy(), abs=1e-4)
    assert draws.std((0, 1)) == pytest.approx(drawn.scores()["sd"].to_numpy(), rel=0.01)


def test_auto_samples_a_few_items():
    fit = sqlirt.estimate(Design("counts", 8, 10, 3000).draw(SEED).matrix, COUNTS)
    assert fit.posterior.method == "gibbs"
    assert "does not hold" in fit.posterior.convergence


def test_the_log_likelihood_counts_the_zeros(words):
    from scipy.stats import poisson

    fit = sqlirt.estimate(words, COUNTS)
    scores, items = fit.scores(), fit.items()
    eta = np.outer(scores["theta"], items["beta"]) + scores["intercept"].to_numpy()[:, None]
    dense = np.zeros(eta.shape, int)
    row, item = (words[key].rank("dense").to_numpy() - 1 for key in ("subject", "item"))
    dense[row, item] = words["response"]
    log_p = poisson.logpmf(dense, np.exp(eta - items["tau"].to_numpy()))
    assert fit.posterior.row_fit.log_likelihood == pytest.approx(log_p.sum(1), rel=2e-3)
    assert fit.posterior.item_fit.log_likelihood == pytest.approx(log_p.sum(0), rel=0.02)


def test_repeats_add_up_and_zeros_order_threads_and_streaming_change_nothing(words):
    expected = sqlirt.estimate(words, COUNTS, EM(threads=1)).scores()
    half = pl.col("response") // 2
    parts = [words.with_columns(response=part) for part in (half, pl.col("response") - half)]
    split = pl.concat(parts).sample(fraction=1, shuffle=True, seed=0)
    for method in (EM(threads=2), EM(memory_limit="1GB")):
        fit = sqlirt.estimate(split, COUNTS, method)
        assert fit.scores()["theta"].to_numpy() == pytest.approx(
            expected["theta"].to_numpy(), abs=1e-6
        )
        assert fit.scores()["n_votes"].equals(expected["n_votes"])
        assert fit.dropped["n_votes"].sum() == len(split) - len(words)


def test_a_follow_needs_no_response_and_a_no_is_a_zero():
    dense = Design("follows", 200, 30, 6).draw(SEED).matrix.toarray()
    pairs = pl.DataFrame(np.argwhere(dense), ["subject", "item"], orient="row")
    listed, whole = (
        sqlirt.estimate(votes, FOLLOWS, EM()) for votes in (pl.concat([pairs, pairs[:9]]), dense)
    )
    assert listed.scores().equals(whole.scores())


@pytest.mark.parametrize("bad", [-1, 0.5, "many", 3e9])
def test_what_is_no_count_is_refused(words, bad):
    votes = pl.concat([words, words[:1].with_columns(response=pl.lit(bad))], how="vertical_relaxed")
    with pytest.raises(SqlirtError, match="a count is a whole number"):
        sqlirt.estimate(votes, COUNTS)


@pytest.mark.parametrize("likelihood", ["follows", "counts"])
@pytest.mark.parametrize(
    "setting",
    [
        {"dims": 2}, {"link": "probit"}, {"parameters": 1}, {"item_sd": "pooled"}, {"signs": 1},
        {"walk_variance": 0.1}, {"covariates": "party"}, {"scale": "prior"}, {"classes": 2},
        {"subject_priors": {"1": (0, 1)}}, {"keep_unanimous": False},
    ],
    ids=lambda setting: next(iter(setting)),
)  # fmt: skip
def test_a_model_that_is_not_built_is_refused_by_name(likelihood, setting):
    with pytest.raises(SqlirtError, match=f"not built for {next(iter(setting))}"):
        Model(likelihood=likelihood, **setting)


def test_other_settings_are_refused_by_name(words):
    for model, method, columns, message in [
        (COUNTS, None, {"weight": "response"}, "weight cannot be used"),
        (COUNTS, None, {"yes": 1, "no": 0}, "yes cannot be used"),
        (FOLLOWS, None, {"missing": 9}, "missing cannot be used"),
        (Model(likelihood="counts", item_sd=3), Gibbs(), {}, "Gibbs is not built"),
    ]:
        with pytest.raises(SqlirtError, match=message):
            sqlirt.estimate(words, model, method, **columns)
    with pytest.raises(SqlirtError, match="needs 3 subjects"):
        sqlirt.estimate(words.filter(pl.col("subject") < 3), COUNTS)
    with pytest.raises(SqlirtError, match="not built for that terms"):
        sqlirt.simulate(likelihood="follows", terms=2)
    with pytest.raises(SqlirtError, match="dispersion"):
        sqlirt.simulate(dispersion=2)


def test_the_published_positions_of_accounts(public):
    folder = public / "data/follows"
    fit = sqlirt.estimate(
        pl.read_parquet(folder / "follows.parquet"), FOLLOWS, subject="user", item="account"
    )
    both = fit.items().join(
        pl.read_csv(folder / "published_accounts.csv"), left_on="item", right_on="account"
    )
    assert len(both) == 176
    assert abs(both.select(pl.corr("position", "position_right")).item()) >= 0.99


def test_the_published_prior_gives_the_published_positions_of_speeches(public):
    folder = public / "data/text"
    votes = pl.read_csv(folder / "irish_budget_2010_counts.csv", infer_schema=False)
    model = Model(likelihood="counts", item_sd=3, positive={"subject": "Lenihan, Brian (FF)"})
    fit = sqlirt.estimate(votes, model, subject="document", item="word", response="count")
    published = pl.read_csv(folder / "irish_budget_2010_wordfish.csv")
    both = fit.scores().join(published, left_on="subject", right_on="document")
    assert both.select(pl.corr("theta", "theta_right")).item() >= 0.99
    assert (both["sd"] > 2 * both["se"]).all()
