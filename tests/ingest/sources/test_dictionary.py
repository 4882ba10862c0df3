"""Lines keep their numbers from batch to batch, whatever their types."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from sqlirt.ingest.encode.dictionary import Dictionary
from sqlirt.ingest.kernels._distinct import LineTable

COLUMNS = [
    pl.Series([0, -1, 1], dtype=pl.Int8),
    pl.Series([0, 2**32, -(2**63)]),
    pl.Series([0, 2**63, 2**64 - 1], dtype=pl.UInt64),
    pl.Series([0, 2**64, 2**100], dtype=pl.Int128),
    pl.Series([0, 0.5, 1e-30], dtype=pl.Float32),
    pl.Series([Decimal(0), Decimal("0.1"), Decimal("1.0")]),
    pl.Series([False, True, True]),
    pl.Series(["", "a", "a text too long to be held in its view"]),
    pl.Series(["b", "a", "c"], dtype=pl.Enum(["c", "b", "a"])),
    pl.Series([date(1970, 1, 1), date(1969, 1, 1), date(2020, 1, 1)]),
    pl.Series([datetime(1970, 1, 1), datetime(1969, 1, 1), datetime(2020, 1, 1)]),
    pl.Series([None] * 3),
]


@pytest.mark.parametrize("size", [3, 200], ids=["few repeats", "many"])
@pytest.mark.parametrize("values", COLUMNS, ids=lambda values: str(values.dtype))
def test_each_vote_finds_its_own_line(values, size, tmp_path):
    rng, values = np.random.default_rng(2_000_000), values.extend_constant(None, 1)
    batches = [[values.gather(rng.integers(4, size=size)) for _ in "kl"] for _ in range(6)]
    dictionary = Dictionary(1)
    codes = np.concatenate([dictionary.add(dictionary.encode(batch)) for batch in batches])
    columns, counts = dictionary.finish(tmp_path)
    lines = list(zip(*columns, strict=True))
    assert [lines[code] for code in codes] == [
        line for b in batches for line in zip(*b, strict=True)
    ]
    assert len(set(lines)) == len(lines)
    assert counts.tolist() == np.bincount(codes).tolist()
    assert columns[0].dtype == values.dtype


def test_the_table_grows_past_a_page_and_counts_past_32_bits():
    values = np.random.default_rng(2_000_000).integers(2**40, size=600_000)
    values = np.concatenate([values, values[::3]])
    table, words = LineTable(2), values.view(np.uint32).reshape(-1, 2)
    numbers = [table.add(part, np.full(len(part), 2**31))[0] for part in np.split(words, 4)]
    _, first, places, counts = np.unique(values, True, True, True)
    np.testing.assert_array_equal(np.concatenate(numbers), first.argsort().argsort()[places])
    np.testing.assert_array_equal(table.finish(), counts[first.argsort()] << 31)
    with pytest.raises(ValueError, match="finished"):
        table.add(words, values)
    with pytest.raises(ValueError, match="shape"):
        LineTable(3).add(words, values)
