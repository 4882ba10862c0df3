import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import sqlirt
from sqlirt import Gibbs, SqlirtError
from sqlirt.api.examination import Examination
from sqlirt.checks import pairs
from sqlirt.checks.tiles import Tile


def with_copy(votes, item, sign=1):
    """Item 999 repeats another's answers for four subjects in five, and is a coin for the rest."""
    copy = votes.filter(item=item).with_columns(item=pl.lit(999, pl.Int32))
    coins = np.random.default_rng(0).integers(0, 2, len(copy))
    kept = pl.col("response") if sign > 0 else 1 - pl.col("response")
    response = pl.when(pl.col("subject") % 5 > 0).then(kept).otherwise(pl.Series(coins))
    return pl.concat([votes, copy.with_columns(response=response.cast(votes["response"].dtype))])


def test_data_from_the_model_stay_within_their_intervals(each_kind):
    table = each_kind.item_pairs()
    assert len(table) > 250
    assert table["outside"].mean() <= 0.05
    assert table["outside"].equals(~table["observed"].is_between(table["lower"], table["upper"]))
    assert 0.5 < table["z"].std() < 1.1


@pytest.mark.parametrize(
    ("kind", "sign", "method"),
    [
        ("survey", 1, None),
        ("legislature", -1, None),
        ("survey", -1, Gibbs(2, 200, min_ess=20, max_rhat=1.3)),
    ],
)
def test_a_planted_pair_tops_the_table(kind, sign, method):
    truth = sqlirt.simulate(kind, subjects=300, items=40)
    item = truth.items.sort(pl.col("beta").abs() + pl.col("tau").abs())["item"][0]
    worst = sqlirt.estimate(with_copy(truth.votes, item, sign), method=method).item_pairs()
    assert {worst["item_a"][0], worst["item_b"][0]} == {str(item), "999"}
    assert worst["outside"][0] and sign * worst["z"][0] > 5


def test_correlations_are_weighted_and_among_those_who_answered_both(fitted, monkeypatch):
    version = fitted["everything"]
    monkeypatch.setattr(pairs, "_BLOCK", 10)
    table = version.item_pairs()
    assert table.select(pl.concat_list("item_a", "item_b").list.sort()).n_unique() == 24 * 23 // 2
    weights = version.scores().select("subject", "term", "weight")
    wide = version.votes().pivot("item", index=["subject", "term"], values="level")
    wide = wide.join(weights, ["subject", "term"])
    for a, b, n, observed in table["item_a", "item_b", "n", "observed"].rows():
        both = wide.select(a, b, "weight").drop_nulls().to_numpy()
        covariance = np.cov(both[:, :2].T, aweights=both[:, 2])
        assert n == len(both)
        assert observed == pytest.approx(
            covariance[0, 1] / covariance.diagonal().prod() ** 0.5, abs=1e-4
        )
    assert version.item_pairs(limit=7).equals(table.head(7))


@pytest.mark.parametrize("first", [9, 20])
def test_bits_and_products_judge_a_tile_alike(first):
    """Equal weights other than 1 take the products. A quarter's root is exact."""
    rng = np.random.default_rng(2_000_000)
    codes = rng.integers(3, size=(20, 150), dtype=np.uint8)
    drawn = rng.integers(2, size=(40, *codes.shape), dtype=np.uint8)
    bits, products = (
        Tile(codes, np.full(150, weight), np.ones(20, int), first).judged(
            iter(drawn), 1, np.arange(20), 0, 0
        )
        for weight in (1, 0.25)
    )
    assert_frame_equal(bits[0], products[0], abs_tol=1e-6)
    assert bits[1:] == products[1:]
    assert bits[1] == (9 * 11 if first == 9 else 190)


def test_pairs_never_seen_together_are_skipped():
    votes = sqlirt.simulate("survey", subjects=600, items=10, observed=1).votes
    is_first_half = pl.col("subject") <= 300
    halves = votes.filter(
        pl.when(is_first_half).then(pl.col("item") <= 6).otherwise(pl.col("item") >= 5)
    )
    table = sqlirt.estimate(halves).item_pairs()
    found = {tuple(sorted(map(int, pair))): n for *pair, n in table["item_a", "item_b", "n"].rows()}
    assert len(found) == 15 + 15 - 1
    assert (1, 7) not in found
    assert (found[1, 2], found[5, 6]) == (300, 600)


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_many_subjects_neither_overflow_nor_fill_memory():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(150_000, 1)) * [0.6, -0.9, 1.2, 0.8, 1] + rng.normal(
        size=(150_000, 5)
    )
    answers = (latent > [0, 0.5, -1, 1, 0.2]).astype(np.int8)
    table, peak = peak_bytes(sqlirt.estimate(answers).item_pairs)
    assert peak < 100e6
    assert table["n"].to_list() == [150_000] * 10
    exact = np.corrcoef(answers.T)[np.triu_indices(5, 1)]
    assert table.sort("item_a", "item_b")["observed"].to_numpy() == pytest.approx(exact, abs=1e-5)
    assert not table["outside"].any()


def test_memory_does_not_grow_with_the_pairs(monkeypatch):
    monkeypatch.setattr(pairs, "_BLOCK", 100)
    fit = sqlirt.estimate(sqlirt.simulate(subjects=30, items=600).votes)
    table, peak = peak_bytes(lambda: fit.item_pairs(limit=50))
    assert len(table) == 50
    assert peak < 25e6  # all the replicates would take 140 MB


def test_threads_change_no_pair(fitted, monkeypatch):
    monkeypatch.setattr(pairs, "_BLOCK", 6)
    version = fitted["everything"]
    exam = Examination(version.record, version.database)
    one, three = (
        pairs.check_pairs(exam.dataset, exam.summary, limit=10, threads=count) for count in (1, 3)
    )
    assert_frame_equal(one.worst, three.worst, check_exact=True)
    assert (one.n_pairs, one.n_outside) == (three.n_pairs, three.n_outside)


def test_a_crowded_tile_takes_a_sample(fitted, monkeypatch):
    monkeypatch.setattr(pairs, "_TILE_CELLS", 24 * 100)
    table = fitted["everything"].item_pairs()
    assert 80 < table["n"].max() <= 100
    assert table["outside"].mean() <= 0.05


def test_too_much_work_is_refused_and_a_part_is_not(monkeypatch):
    fit = sqlirt.estimate(sqlirt.simulate(subjects=40, items=30, terms=3).votes)
    monkeypatch.setattr(pairs, "MAX_PAIR_WORK", 500_000)
    with pytest.raises(SqlirtError, match=r"limit is 500,000.*term="):
        fit.item_pairs()
    assert fit.item_pairs(term=2)["item_a"].cast(int).is_between(31, 60).all()
    assert len(fit.item_pairs(items=fit.items()["item"][:3])) == 3
    for keywords, message in [
        ({"items": [fit.items()["item"][0], "nil"]}, "no item 'nil'"),
        ({"term": 9}, "leave 0 item"),
        ({"limit": 0}, "limit is 0"),
    ]:
        with pytest.raises(SqlirtError, match=message):
            fit.item_pairs(**keywords)
