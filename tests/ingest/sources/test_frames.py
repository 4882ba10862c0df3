import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from support.reading import body, cells, from_frame

from sqlirt import Model, SqlirtError
from sqlirt.ingest.encode.combinations import Combinations

MATRIX = np.array([[1, 0], [0, np.nan], [np.nan, 1]])
LONG = pl.DataFrame({"subject": [0, 0, 1, 2], "item": [0, 1, 0, 1], "response": [1, 0, 0, 1]})


@pytest.mark.parametrize(
    "votes",
    [
        LONG.lazy(),
        LONG.to_arrow(),
        LONG.to_dict(as_series=False),
        LONG.to_pandas().set_index(["subject", "item"]),
        LONG.to_pandas().astype({"item": "category", "response": "Int8"}),
        LONG.to_pandas().assign(response=["yes", 0, "no", 1.0]),
        LONG.cast(pl.UInt64),
        LONG.cast(pl.String).cast(pl.Categorical),
        MATRIX,
        np.ma.masked_invalid(MATRIX),
        np.array([["yes", "no"], [0, None], [np.nan, True]], object),
        sparse.csr_array(([1, 0, 0, 1], ([0, 0, 1, 2], [0, 1, 0, 1]))),
    ],
)
def test_every_form_gives_the_same_votes(votes):
    assert cells(from_frame(votes)) == {("0", "0"): 1, ("0", "1"): 0, ("1", "0"): 0, ("2", "1"): 1}


@pytest.mark.parametrize(
    ("votes", "message"),
    [
        ("votes.csv", "are a str"),
        (np.zeros(3), r"shape \(3,\)"),
        (sparse.csr_array(np.eye(3)), "only ones"),
        (LONG.with_columns(item=pl.concat_list("item")), "'item' is of type List"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns named 'a'"),
    ],
)
def test_refuses(votes, message):
    with pytest.raises(SqlirtError, match=message):
        from_frame(votes)


def test_row_names_are_the_subjects_of_a_wide_frame():
    frame = pd.DataFrame({"q": [0, 1]}, index=["Kagan", "Alito"])
    assert cells(from_frame(frame, wide="*")) == {("Alito", "q"): 1, ("Kagan", "q"): 0}


def test_ordered_categories_order_the_terms():
    frame = body([1, 2], [1, 2]).to_pandas()
    frame["term"] = pd.Categorical(["pre", "post"] * 2, ["pre", "post"], ordered=True)
    assert from_frame(frame, Model(walk_variance=1)).terms["term"].to_list() == ["pre", "post"]


def test_columns_take_the_roles_of_their_names_and_stay_unchanged():
    frame = LONG.cast(pl.Int32).with_columns(weight=2.0, party=pl.lit("D"))
    copy = pl.DataFrame(frame.to_dict(as_series=False), schema=frame.schema)
    assert from_frame(frame).rows.select("weight", "party").row(0) == (2.0, "D")
    assert from_frame(frame, weight=None).rows["weight"][0] is None
    assert frame.equals(copy)


@pytest.mark.parametrize("seed", range(20))
def test_combinations_match_a_group_by(seed):
    rng = np.random.default_rng(seed)
    n = 3000

    def column():
        kind = rng.choice(
            [pl.Int8, pl.Int16, pl.Int64, pl.UInt32, pl.Float32, pl.String, pl.Int128]
        )
        pool = rng.integers(-(2**62), 2**62, rng.choice([1, 3, 200, 2500])) >> rng.choice(
            [0, 53, 60]
        )
        values = pl.Series(rng.choice(pool, n)).cast(kind, strict=False)
        values.scatter(rng.integers(0, n, rng.choice([0, 50])), None)
        return pl.concat([values[:700], values[700:]], rechunk=False)

    frame = pl.DataFrame({str(k): column() for k in range(rng.integers(1, 5))})
    codes = np.empty(n, np.int32)
    combinations = Combinations(codes)
    for values in frame:
        combinations.add(values)
    positions, counts = combinations.number()
    assert len(positions) == frame.n_unique()
    assert frame[positions[codes]].equals(frame)
    np.testing.assert_array_equal(counts, np.bincount(codes))
