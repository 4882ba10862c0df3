"""What must not change a mixture's answer, and what is refused."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import sqlirt
from benchmarks.classes import planted
from sqlirt import EM, Gibbs, Model, SqlirtError
from sqlirt.engine.mixtures import laplace

TRUTH = planted(np.random.default_rng(2_000_000), 1500, 10, 3)
THREE = Model(classes=3, starts=16)


@pytest.fixture(scope="module")
def usual():
    return sqlirt.estimate(TRUTH.votes, THREE, EM(threads=1))


@pytest.mark.parametrize("method", [EM(threads=1), Gibbs(2, 40, 20, min_ess=1, max_rhat=9)])
def test_the_order_of_the_rows_does_not_matter(method):
    rng = np.random.default_rng(2_000_001)
    matrix = rng.random((300, 6)) < rng.choice([0.2, 0.8], (300, 1))
    one, other = (
        sqlirt.estimate(rows.astype(int), Model(classes=2), method).class_items()
        for rows in (matrix, rng.permutation(matrix))
    )
    assert_frame_equal(one, other, check_exact=True)


def test_threads_and_streaming_give_the_same_answer(usual):
    streamed = sqlirt.estimate(TRUTH.votes, THREE, EM(threads=2, memory_limit="1GB"))
    for part in ("class_items", "memberships"):
        assert_frame_equal(getattr(streamed, part)(), getattr(usual, part)(), abs_tol=2e-3)


def test_a_weight_counts_as_copies_do():
    is_heavy = pl.Series(TRUTH.classes == 0).gather(TRUTH.votes["subject"])
    weighted = TRUTH.votes.with_columns(weight=1.0 + is_heavy)
    copies = TRUTH.votes.filter(is_heavy).with_columns(pl.col("subject") + 5000)
    one, other, neither = (
        sqlirt.estimate(votes, THREE, EM(threads=1), weight=weight).classes()["share"].to_numpy()
        for votes, weight in [
            (weighted, "weight"),
            (pl.concat([TRUTH.votes, copies]), None),
            (weighted, None),
        ]
    )
    assert one == pytest.approx(other, abs=0.01)
    assert one != pytest.approx(neither, abs=0.03)


def test_a_subspace_gives_the_errors_of_the_whole(monkeypatch):
    votes = planted(np.random.default_rng(2_000_002), 800, 30, 3).votes
    whole = sqlirt.estimate(votes, THREE, EM(threads=1)).class_items()["sd"]
    monkeypatch.setattr(laplace, "_MOST_DIRECTIONS", 128)
    ratios = sqlirt.estimate(votes, THREE, EM(threads=1)).class_items()["sd"] / whole
    assert ratios.is_between(0.85, 1.15).all()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"classes": 2, "dims": 2}, "one dimension or none"),
        ({"classes": 2, "walk_variance": 0.1}, "walk_variance is not built for classes"),
        ({"classes": 2, "covariates": "party"}, "covariates is not built for classes"),
        ({"inattentive": True, "likelihood": "guessing"}, "likelihood is not built for inatt"),
        ({"classes": 2, "positive": {"party": 1}}, "positive concerns ideal points"),
        ({"starts": 5}, "starts concerns latent classes"),
        ({"classes": 0}, "classes"),
        ({"dims": 0}, "dims"),
    ],
)
def test_a_model_that_is_not_built_is_refused(keywords, words):
    with pytest.raises(SqlirtError, match=words):
        Model(**keywords)


def test_what_has_no_meaning_is_refused(usual):
    with pytest.raises(SqlirtError, match="built for binary items"):
        sqlirt.estimate(np.arange(60).reshape(15, 4) % 3, Model(inattentive=True), levels=[0, 1, 2])
    for call, words in {
        usual.scores: "no ideal points",
        usual.item_pairs: "item_pairs is not built",
        usual.dimension_gain: "dimension_gain is not built",
        lambda: sqlirt.simulate(classes=2, shares=[0.5, 0.6]): "2 shares that sum to 1",
    }.items():
        with pytest.raises(SqlirtError, match=words):
            call()
