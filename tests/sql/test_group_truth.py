"""Group summaries of short records, against the ideal points that cast the votes."""

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from support.publics import RIGHT, cast, fit, panel, public, true_gaps, truth, waves

import sqlirt
from sqlirt import EM, Gibbs, Model

BOUNDS = ["mean", "mean_lower", "mean_upper"]


@pytest.mark.parametrize("items", [5, 10, 24])
def test_parties_are_not_shrunk(items):
    rng = np.random.default_rng(items)
    rows = public(rng, 12_000)
    _, version = fit(cast(rng, rows, items))
    found, true = version.scores_by_party(), truth(rows, "party")
    [gap] = version.polarization().to_dicts()
    assert gap["gap"] == pytest.approx(true_gaps(rows)[0], rel=0.03)
    assert_allclose(found["sd"], true["sd"], atol=0.06)
    assert true["median"].is_between(found["median_lower"], found["median_upper"]).all()
    assert_allclose([gap["left_mean"], gap["right_mean"]], found["mean"])
    left, right = (part["theta"].to_numpy() for part in rows.sort("party").partition_by("party"))
    wrong = [np.mean(left > cut) + np.mean(right <= cut) for cut in np.linspace(-1, 1, 200)]
    assert gap["overlap"] == pytest.approx(min(wrong), abs=0.04)
    plain = version.scores().group_by("party").agg(pl.mean("theta")).sort("party")["theta"]
    assert_allclose(found["mean_score"], plain)


def test_intervals_cover_groups_of_every_size():
    """Each run has districts of 1 to about 300, whose parties and so whose means differ."""
    errors = []
    for seed in range(10):
        rng = np.random.default_rng([7, seed])
        rows = public(rng, 2500)
        sizes = np.geomspace(1, 300, 60)
        odds = np.where(rows["party"] == "Right", 1, -1)[:, None] * rng.normal(0, 0.6, 60)
        keys = np.log(sizes) + odds + rng.gumbel(size=odds.shape)
        rows = rows.with_columns(ideology=keys.argmax(1).astype(str))
        found = fit(cast(rng, rows, 6))[1].scores_by_ideology()
        both = found.join(truth(rows, "ideology"), on="ideology")
        errors.append(
            both.select(
                "n",
                covers=pl.col("mean_right").is_between("mean_lower", "mean_upper"),
                holds_median=pl.col("median_right").is_between("median_lower", "median_upper"),
            )
        )
    errors = pl.concat(errors)
    assert 0.92 <= errors["covers"].mean() <= 0.97
    assert errors["holds_median"].mean() >= 0.92
    assert errors.filter(pl.col("n") <= 2)["covers"].mean() >= 0.88  # of about 100 groups


def test_the_sd_of_a_group_holds_whatever_its_tails():
    """A normal fit makes heavy tails too narrow, and light ones too wide."""
    rng = np.random.default_rng(10)
    shapes = [rng.logistic(size=6000) * 0.55, rng.uniform(-1, 1, 6000) * 3**0.5]
    theta = np.concatenate([*shapes, rng.normal(0.5, 1, 6000)])
    rows = pl.DataFrame({"theta": theta, "party": np.repeat(["Left", "Middle", "Right"], 6000)})
    rows = rows.with_row_index("subject")
    found = fit(cast(rng, rows, 10))[1].scores_by_party()
    assert_allclose(found["sd"], truth(rows, "party")["sd"], atol=0.06)


@pytest.mark.parametrize("seed", [11, 12])
def test_intervals_allow_for_a_few_items_that_all_cut_on_one_side(seed):
    rng = np.random.default_rng(seed)
    rows = public(rng, 6000).with_columns(ideology=pl.col("party"))
    middle = public(rng, 3000).with_columns(
        pl.col("subject") + 6000, theta=rng.normal(0, 0.8, 3000), ideology=pl.lit("Middle")
    )
    rows = pl.concat([rows, middle])
    found = fit(cast(rng, rows, 3, cuts=(0.6, 1.1)))[1].scores_by_ideology()
    true = truth(rows, "ideology")["mean"]
    assert true.is_between(found["mean_lower"], found["mean_upper"]).all()


def test_a_subject_alone_keeps_its_score():
    rng = np.random.default_rng(1)
    _, version = fit(cast(rng, public(rng, 400), 6))
    both = version.scores_by("subject").join(version.scores(), left_on="value", right_on="subject")
    assert_allclose(both.select(BOUNDS), both.select("theta", "lower", "upper"), atol=0.03)
    assert_allclose(both["se"], both["sd_right"], rtol=0.03)
    assert_allclose(both["median"], both["theta"])


@pytest.mark.parametrize(
    ("model", "method"),
    [
        ({}, None),
        ({"covariates": ["party"]}, None),
        ({"scale": "prior"}, None),
        ({"subject_priors": {str(key): (0, 0.2) for key in range(300)}}, None),
        ({}, Gibbs(chains=2, draws=100, warmup=100, min_ess=5, max_rhat=2)),
    ],
    ids=["weights", "covariates", "prior scale", "subject priors", "Gibbs"],
)
def test_weighted_parties_whatever_the_prior(model, method):
    rng = np.random.default_rng(2)
    rows = public(rng, 5000)
    rows = rows.with_columns(weight=(0.3 * pl.col("theta") + rng.normal(0, 0.3, 5000)).exp())
    _, version = fit(cast(rng, rows, 8), method, **model)
    found, true, scores = version.scores_by_party(), truth(rows, "party"), version.scores()
    centre = scores["theta"].mean()
    unit = np.sqrt(scores["theta"].var() + (scores["sd"] ** 2).mean())
    assert_allclose((found["mean"] - centre) / unit, true["mean"], atol=0.04)
    assert_allclose(found["sd"] / unit, true["sd"], atol=0.06)


def test_a_refresh_reports_groups_on_the_linked_scale():
    rng = np.random.default_rng(3)
    rows = public(rng, 8000)
    votes = cast(rng, rows, 8)
    early = pl.col("subject") < pl.when(party="Left").then(4000).otherwise(2000)
    connection = duckdb.connect().register("given", votes.with_columns(early=early))
    connection.execute("CREATE TABLE votes AS FROM given WHERE early")
    store = sqlirt.connect(connection)
    store.fit("m", sqlirt.Votes("votes", party="party"), Model(positive=RIGHT), EM())
    connection.execute("INSERT INTO votes FROM given WHERE NOT early")
    first = rows.filter(early)["theta"]
    true = rows.group_by("party").agg(pl.mean("theta")).sort("party")["theta"]
    found = store.refresh("m").scores_by_party()["mean"]
    true = (true - first.mean()) / first.std()
    assert found.diff()[1] == pytest.approx(true.diff()[1], rel=0.03)
    # The link holds the old scores still, though their prior's centre has moved with the newcomers.
    assert found.mean() == pytest.approx(true.mean(), abs=0.06)


def test_a_gap_on_one_dimension_does_not_leak_into_another():
    rng = np.random.default_rng(4)
    rows = public(rng, 6000)
    theta = np.column_stack([rows["theta"], rng.normal(size=6000)])
    angles = np.linspace(0, 1.3, 16)
    beta = 1.3 * np.column_stack([np.cos(angles), np.sin(angles)])
    yes = theta @ beta.T + rng.normal(size=(6000, 16)) > rng.uniform(-1, 1, 16)
    row, item = np.indices(yes.shape).reshape(2, -1)
    votes = rows.drop("theta")[row].with_columns(item=item, response=yes.ravel().astype(int))
    model = Model(dims=2, anchors=[{"item": "0"}, {"item": "15"}])
    version = sqlirt.connect(":memory:").fit("m", votes, model, EM())
    gaps = [version.polarization(left="Left", right="Right", dim=dim)["gap"][0] for dim in (1, 2)]
    # The first axis is known only as well as the item that anchors it, but a length is the same.
    assert np.hypot(*gaps) == pytest.approx(true_gaps(rows)[0], rel=0.04)
    slopes = version.items(dim=None).filter(item="0").sort("dim")["beta"]
    assert abs(np.arctan2(gaps[1], gaps[0]) - np.arctan2(slopes[1], slopes[0])) < 0.12


def test_a_growing_battery_shows_no_false_trend():
    rng = np.random.default_rng(5)
    rows = waves(rng, 3, 5000, shift=0)
    asked = np.arange(20) < np.array([5, 10, 20])[rows["term"], None]
    _, version = fit(cast(rng, rows, 20, asked))
    gaps = version.polarization()
    assert_allclose(gaps["gap"], true_gaps(rows, "term"), rtol=0.04)
    left = version.scores_by_term(party="Left")
    assert left["mean_score"][2] < 1.15 * left["mean_score"][0]
    assert_allclose(left["mean"], gaps["left_mean"])
    assert left["mean"][1] == pytest.approx(version.scores_by_party(term=1)["mean"][0])


@pytest.mark.parametrize("own_items", [0, 10])
def test_a_shift_of_new_respondents_is_recovered_through_the_items_that_recur(own_items):
    rng = np.random.default_rng(6)
    rows = waves(rng, 2, 6000, shift=0.4)
    item = np.arange(5 + 2 * own_items)
    asked = (item < 5) | (item % 2 == rows["term"].to_numpy()[:, None])
    found = fit(cast(rng, rows, len(item), asked))[1].scores_by_term()
    true = truth(rows, "term")["mean"].diff()[1]
    assert found["mean_score"].diff()[1] < 0.8 * true
    assert found["mean"].diff()[1] == pytest.approx(true, rel=0.1)


@pytest.mark.parametrize("model", [{}, {"item_sd": 2.0}], ids=["default", "fixed prior"])
def test_a_shift_of_a_panel_is_recovered(model):
    rows, votes = panel(np.random.default_rng(8))
    _, version = fit(votes, walk_variance=0.01, **model)
    assert_allclose(version.scores_by_term()["mean"], truth(rows, "term")["mean"], atol=0.03)
    gaps = version.polarization()["gap"]
    assert gaps.mean() == pytest.approx(true_gaps(rows, "term").mean(), rel=0.03)


@pytest.mark.parametrize("has_draws", [True, False])
def test_the_tie_between_terms_counts_once_with_or_without_draws(has_draws):
    made = sqlirt.simulate(subjects=60, items=300, terms=5, walk_variance=0.05, seed=4)
    votes = made.votes.join(made.subjects, on=["subject", "term"]).drop("weight", strict=False)
    store, version = fit(votes, walk_variance=0.05)
    draws = version.draws().group_by("term", "draw").agg(pl.mean("theta"))
    expected = draws.group_by("term").agg(pl.std("theta")).sort("term")["theta"]
    if not has_draws:
        store.sql("DELETE FROM irt._rounded_draws; UPDATE irt.versions SET draws_stored = false")
    found = version.scores_by_term()
    assert_allclose((found["mean_upper"] - found["mean_lower"]) / 3.92, expected, rtol=0.15)


def as_format_1(store):
    """Take away what format 2 added for groups."""
    store.sql("DROP TABLE irt._evidence; DROP TABLE irt._term_errors")
    store.sql("UPDATE irt.store SET format = 1")


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"covariates": ["party", "age"]},
        {"walk_variance": 0.02},
        {"walk_variance": {str(key): 0.01 + key % 3 / 50 for key in range(500)}},
        {"walk_variance": 0.02, "covariates": ["age"]},
    ],
    ids=["plain", "covariates", "walk", "own walks", "both"],
)
def test_a_store_of_format_1_gives_the_same_groups_before_it_is_upgraded(model):
    _, votes = panel(np.random.default_rng(9), 500)
    if "walk_variance" not in model:
        votes = votes.filter(term=0)
    store, version = fit(votes, item_sd=2.0, **model)
    expected = version.scores_by_party().select(*BOUNDS, "sd"), version.polarization()["gap"]
    regressed = None if model else version.regress("party")
    as_format_1(store)
    found = version.scores_by_party().select(*BOUNDS, "sd")
    assert_frame_equal(found, expected[0], abs_tol=0.015)
    assert_allclose(version.polarization()["gap"], expected[1], atol=0.015)
    assert version.plot.distribution(by="party")
    if not model:
        assert_frame_equal(version.regress("party"), regressed)
    assert store.sql("FROM duckdb_tables() WHERE temporary").is_empty()
