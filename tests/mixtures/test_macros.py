"""The class macros, against Bayes' rule and against planted classes."""

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special

import sqlirt
from benchmarks.classes import planted
from sqlirt import EM, Auto, Model, SqlirtError


def test_memberships_follow_from_the_shares_and_rates(kept, truth):
    version = kept.version("classes")
    rates = version.class_items()["probability"].to_numpy().reshape(3, -1, 2)
    heights = np.tile(np.log(version.classes()["share"]), (1500, 1))
    subject, item, response = truth.votes["subject", "item", "response"].to_numpy().T
    np.add.at(heights, subject, np.log(rates[:, item, response].T))
    for found in (version.memberships(), version.score(truth.votes)):
        chances = found["probability"].to_numpy().reshape(-1, 3)
        assert chances == pytest.approx(special.softmax(heights, 1), abs=1e-4)
        assert (found.filter("is_likeliest")["class"] == heights.argmax(1) + 1).all()
    assert version.memberships(party="tiny")["subject"].n_unique() == 3


def test_new_subjects_of_types_get_what_the_fitted_ones_have(kept, truth):
    version, some = kept.version("types"), truth.votes.filter(pl.col("subject") < 40)
    fitted, new = version.memberships()[:120], version.classify_new(some)
    assert new["probability"].to_numpy() == pytest.approx(fitted["probability"], abs=1e-4)
    assert version.score(some)["theta"].to_numpy() == pytest.approx(
        version.scores()["theta"][:40], abs=0.1
    )
    silent = version.classify_new(pl.DataFrame({"subject": 1, "item": 0, "response": [None]}))
    assert silent["probability"].to_numpy() == pytest.approx(version.classes()["share"])


def test_the_shares_of_groups_are_free_of_shrinkage():
    """Half of the 60 groups answered three of the eight items."""
    rng = np.random.default_rng(2_000_011)
    shares, group = rng.dirichlet([3, 3, 3], 60), np.arange(60).repeat(250)
    classes = (rng.random((len(group), 1)) > shares.cumsum(1)[group]).sum(1)
    rates = np.array([[1] * 8, [1, 0] * 4, [0, 0, 1, 1] * 2]) * 0.7 + 0.15
    yes = rng.random((len(group), 8)) < rates[classes]
    subject, item = np.nonzero((group[:, None] < 30) | (np.arange(8) < 3))
    votes = pl.DataFrame({"subject": subject, "item": item, "response": yes[subject, item]})
    votes = votes.with_columns(party=group[subject], weight=rng.gamma(3, size=len(group))[subject])
    store = sqlirt.connect(duckdb.connect(config={"threads": 1}))
    version = store.fit("m", votes, Model(classes=3, starts=8), EM(threads=1))
    fitted = version.class_items().filter(level=1)["probability"].to_numpy().reshape(3, 8)
    true = shares[:, np.square(fitted[:, None] - rates).sum(-1).argmin(1)].ravel()

    found = version.classes_by("party")
    z = ((found["share"] - true) / found["se"]).to_numpy().reshape(2, -1)
    assert z.std(1) == pytest.approx([1, 1], abs=0.2)
    assert np.polyfit(true, found["share"], 1)[0] == pytest.approx(1, abs=0.07)
    plain = (
        version.memberships()
        .group_by(pl.col("party").cast(int), "class")
        .agg(pl.mean("probability"))
    )
    assert np.polyfit(true, plain.sort("party", "class")["probability"], 1)[0] < 0.8


def test_groups_take_filters_and_further_labels(kept):
    version = kept.version("classes")
    parties = version.classes_by("party")
    assert_frame_equal(version.classes_by("party", party=1), parties.filter(value="1"))
    everyone = pl.DataFrame({"subject": range(1500), "all": "yes"})
    whole = version.classes_by("all", labels=everyone)
    assert whole["share"].to_numpy() == pytest.approx(version.classes()["share"], abs=1e-3)
    assert whole["se"].to_numpy() == pytest.approx(version.classes()["sd"], rel=0.05)


@pytest.mark.parametrize("asked", ["the same", "others"])
def test_where_the_classes_land_on_a_scale(asked):
    truth = planted(np.random.default_rng(2_000_012), 4000, 20, 3)
    votes = truth.votes.drop("weight")
    few, rest = votes.filter(pl.col("item") < 10), votes.filter(pl.col("item") >= 10)
    store = sqlirt.connect(duckdb.connect(config={"threads": 1}))
    classes = store.fit("classes", few, Model(classes=3), Auto(threads=1))
    scale = store.fit("scale", few if asked == "the same" else rest, Model(), EM(threads=1))
    order = truth._replace(rates=truth.rates[:, :10]).order(classes.class_items())
    scores = scale.scores().select("theta", own=truth.classes[scale.scores()["subject"].cast(int)])
    true = scores.group_by("own").agg(mean=pl.mean("theta"), sd=pl.std("theta")).sort("own")
    found = scale.scores_by_class(classes)[order]
    assert (abs(found["mean_score"] - true["mean"]) < 2.5 * found["se"]).all()
    assert found["se"].max() < 0.1
    assert found["sd_score"].to_numpy() == pytest.approx(true["sd"], abs=0.1)


def test_a_macro_with_no_meaning_names_those_to_use(kept):
    classes, types, scale = map(kept.version, ("classes", "types", "scale"))
    for call, words in {
        classes.scores: "no ideal points. Use classes",
        lambda: classes.items(term=3): "no ideal points. Use classes",
        types.ranks: "takes every subject to be spatial",
        scale.memberships: "has no classes",
        lambda: scale.scores_by_class(scale): "has no classes",
    }.items():
        with pytest.raises(SqlirtError, match=words):
            call()
    assert len(classes.votes()) == classes.fit_statistics()["n_votes"].item()
    assert set(kept.sql("FROM irt.current_scores")["model"]) == {"scale", "types"}
