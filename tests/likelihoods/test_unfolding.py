"""Items on which both ends vote against the middle, through the whole product."""

from dataclasses import replace

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr
from support.macros import check_every_macro
from support.recovery import SHORT_GIBBS, beside_truth, coverage, distance, labelled

import sqlirt
from sqlirt import EM, Model, SqlirtError, Votes

MODEL = Model(likelihood="unfolding")
SEED = 2_000_000
CODES = {"yes": [1, 2, 3], "no": [4, 5, 6], "missing": [0, 7, 8, 9]}
VOTEVIEW = {"subject": "icpsr", "item": "rollnumber", "response": "cast_code", **CODES}


def from_the_left(scores):
    return scores.sort("theta")["subject"].to_list()


@pytest.mark.parametrize("seed", range(SEED, SEED + 4))
def test_statements_that_each_suit_one_place_need_no_start(seed):
    """Thurstone's kind of scale, where the leading axis of the answers is often folded."""
    rng = np.random.default_rng(seed)
    theta, places = rng.uniform(-(3**0.5), 3**0.5, 1500), rng.uniform(-1, 1, 16)
    liking = 1.5 - rng.uniform(0.5, 1, 16) * np.subtract.outer(theta, places) ** 2
    answers = np.digitize(liking + rng.normal(size=liking.shape), [-1, 0.3, 1.5])
    fit = sqlirt.estimate(answers, MODEL, levels=range(4))
    sign = np.sign(np.corrcoef(fit.scores()["theta"], theta)[0, 1])
    scores = fit.scores().with_columns(true=sign * (theta - theta.mean()) / theta.std())
    assert np.corrcoef(scores["theta"], scores["true"])[0, 1] > 0.9
    assert 0.92 < coverage(scores) < 0.98
    assert (fit.items()["bend_upper"] < 0).all()


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("survey", {"subjects": 600, "items": 15, "levels": [2, 4]}),
        ("legislature", {"subjects": 150, "items": 120, "link": "logit"}),
        ("legislature", {"subjects": 60, "items": 80, "terms": 3, "walk_variance": 0.02}),
    ],
)
def test_em_and_sampling_recover_the_truth(kind, keywords):
    truth = sqlirt.simulate(kind, likelihood="unfolding", seed=SEED, **keywords)
    settings = {name: keywords[name] for name in ("link", "walk_variance") if name in keywords}
    model = Model(likelihood="unfolding", **settings)
    for method in (EM(), SHORT_GIBBS):
        fit = sqlirt.estimate(truth.votes, model, method, levels=truth.levels)
        scores = beside_truth(fit.scores(), truth)
        assert np.corrcoef(scores["theta"], scores["true"])[0, 1] > 0.95
        assert coverage(scores) > 0.9
        true = truth.items.select(pl.col("item").cast(pl.String), true="bend")
        assert fit.items().join(true, "item").select(pl.corr("bend", "true")).item() > 0.8


def test_the_four_who_protest_are_the_furthest_left(public):
    votes = pl.read_csv(public / "cases" / "protest.csv").unpivot(index="id")
    roles = {"subject": "id", "item": "variable", "response": "value"}
    fit = sqlirt.estimate(votes, Model(likelihood="unfolding", positive={"subject": 100}), **roles)
    assert set(from_the_left(fit.scores())[:4]) == {"1", "2", "3", "4"}
    ends = fit.items().filter(shape="ends")
    assert set(ends["item"]) == {f"q{number}" for number in range(1, 11)}
    assert (ends["cutpoint"] < ends["cutpoint_2"]).all()


def test_the_house_agrees_with_the_published_scores(public):
    folder = public / "data" / "house_116"
    model = Model(likelihood="unfolding", positive={"subject": 20703})
    scores = sqlirt.estimate(pl.read_parquet(folder / "H116_votes.parquet"), model, **VOTEVIEW)
    published = pl.read_csv(folder / "published_scores.csv").filter(party="D")
    both = published.join(
        scores.scores().select("theta", icpsr=pl.col("subject").cast(int)), "icpsr"
    )
    assert set(from_the_left(scores.scores())[:4]) == {"21949", "21950", "21955", "21975"}
    assert both.select(pl.corr("theta", "unfolding", method="spearman")).item() >= 0.97


def test_sanders_is_at_the_left_end_in_a_series(public):
    files = [public / "data" / "voteview" / f"S{number}_votes.csv" for number in (116, 117)]
    columns = ["congress", "icpsr", "rollnumber", "cast_code"]
    votes = pl.concat(pl.read_csv(file, columns=columns).cast(pl.Int64) for file in files)
    model = Model(likelihood="unfolding", positive={"subject": 14921}, walk_variance="learned")
    roles = VOTEVIEW | {"item": ["congress", "rollnumber"], "term": "congress"}
    scores = sqlirt.estimate(votes, model, **roles).scores().filter(term="117")
    assert "29147" in from_the_left(scores)[:3]


@pytest.fixture(scope="module")
def stored():
    truth = sqlirt.simulate(
        "survey",
        subjects=200,
        items=24,
        terms=2,
        levels=[2, 2, 3],
        likelihood="unfolding",
        seed=SEED,
    )
    connection = duckdb.connect()
    connection.register("given", labelled(truth, "party", "ideology", "weight"))
    connection.execute("CREATE TABLE votes AS FROM given")
    connection.execute("CREATE TABLE wave AS FROM votes WHERE term = 1 AND subject < 40")
    votes = Votes("votes", term="term", party="party", ideology="ideology", levels=truth.levels)
    store = sqlirt.connect(connection)
    return store, store.fit("test", votes, MODEL, EM()), votes


def chance(theta):
    return (pl.col("beta") * theta + pl.col("bend") * (theta**2 - 1) - pl.col("tau")).map_batches(
        lambda x: pl.Series(ndtr(x))
    )


def test_every_macro_answers_with_the_bends(stored):
    store, version, _ = stored
    check_every_macro(store, version)
    items = version.items().filter(n_levels=2)
    predicted = (
        version.predict().join(version.scores()["subject", "theta"], "subject").join(items, "item")
    )
    curves = version.item_curves().filter(level=1).join(items, "item")
    for table in (predicted, curves):
        assert_allclose(
            table["probability"], table.select(chance(pl.col("theta"))).to_series(), atol=1e-6
        )
    ends = items.filter(shape="ends")
    assert len(ends) > 5
    for cut in ("cutpoint", "cutpoint_2"):
        assert_allclose(ends.select(chance(pl.col(cut))), 0.5)
    assert version.thresholds().join(ends, ["item", "cutpoint", "cutpoint_2"]).height == len(ends)
    scores = version.call("score_new", "wave").join(version.scores(), "subject")
    assert ((scores["theta"] - scores["theta_right"]) / scores["sd"]).abs().mean() < 0.15


def test_the_checks_accept_the_true_model_and_prefer_it(stored):
    store, version, votes = stored
    assert version.item_misfit()["misfit"].mean() < 0.05
    assert version.subject_misfit()["infit"].mean() == pytest.approx(1, abs=0.08)
    assert version.item_pairs()["outside"].mean() < 0.08
    assert version.compare_held_out(store.fit("straight", votes, Model(), EM()))["z"].item() > 3
    with pytest.raises(SqlirtError, match="items gives the shape"):
        version.ends_against_middle()
    assert "ends_against_middle" not in store.check("test").check_summary()["check"]


def test_the_report_draws_curves_that_bend(stored, tmp_path):
    _, version, _ = stored
    version.report(tmp_path / "report.html")
    assert "both ends stand against the middle" in (tmp_path / "report.html").read_text("utf-8")


def test_streaming_and_a_refresh_keep_the_scale(stored):
    store, version, votes = stored
    store.sql("CREATE TABLE part AS FROM votes")
    streamed = store.fit("streamed", replace(votes, source="part"), MODEL, EM(memory_limit="8GB"))
    assert distance(streamed.scores(), version.scores()) < 0.05
    store.sql(
        "DELETE FROM part WHERE subject = 1 AND item < 9 OR party = 'Left' AND subject % 3 = 0"
    )
    store.refresh("streamed")
    changes = store.version("streamed").changes().drop_nulls("change")
    assert abs(changes["change"].mean()) < 0.03
    moved = changes.filter(subject="1")
    assert moved["own_votes"].item() == pytest.approx(moved["change"].item(), abs=0.1)
    assert len(store.version("streamed").changed_votes(subject=1).drop_nulls("effect")) > 4


def test_what_is_not_built_is_refused():
    with pytest.raises(SqlirtError, match="'unfolding' is built for 1 dimension"):
        Model(likelihood="unfolding", dims=2)
    with pytest.raises(SqlirtError, match="parameters=2"):
        Model(likelihood="unfolding", parameters=1)
