"""Dictionary encoding: the distinct lines of some columns, and each vote's line.

Each batch is encoded alone, so that threads can share the work. Where there are several, their
lines then go through one table, as words that are equal where the values are.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from sqlirt.data.pages import paged, row_slices, stacked_series
from sqlirt.ingest.encode.combinations import Combinations, follows
from sqlirt.ingest.encode.encoding import Counts, Indices
from sqlirt.ingest.encode.keys import take
from sqlirt.ingest.kernels import _distinct, _sorting

_WORD_BITS = 32


class Lines(NamedTuple):
    columns: list[pl.Series]
    counts: Counts  # votes


def encode_lines(columns: list[pl.Series], n_keys: int) -> tuple[Indices, Lines]:
    """Each row's line. The columns after the first `n_keys` are labels."""
    codes = np.empty(len(columns[0]), np.int32)
    combinations = Combinations(codes)
    for key in columns[:n_keys]:
        combinations.add(key)
    positions, counts = combinations.number()
    # A label nearly always follows from the key, which is quicker to check than to number.
    for label in columns[n_keys:]:
        if len(positions) < len(codes) and not follows(label, codes, positions):
            combinations.add(label)
            positions, counts = combinations.number()
    return codes, Lines([take(column, positions) for column in columns], counts.astype(np.int64))


class Coded(NamedTuple):
    """One batch. `words` stands for its lines, whose texts are then categories."""

    codes: Indices
    lines: Lines
    words: np.ndarray | None = None


class Dictionary:
    """The lines of all batches. Threads may `encode` at once, and one must `add`."""

    def __init__(self, n_keys: int) -> None:
        self._n_keys = n_keys
        self._first: Lines | None = None
        self._table: _distinct.LineTable | None = None
        self._new_lines: list[list[pl.Series]] = []
        self._is_scattered = False
        # Polars keeps the numbers of these categories for as long as a series has the type.
        self._texts = pl.Series(dtype=pl.Categorical(pl.Categories.random()))

    def __len__(self) -> int:
        if self._table:
            return self._table.size
        return len(self._first.counts) if self._first else 0

    def encode(self, columns: list[pl.Series]) -> Coded:
        count = len(columns[0])
        if self._is_scattered:  # a batch has so few repeats that it does not pay to find them
            codes, lines = (
                np.arange(count, dtype=np.int32),
                Lines(columns, np.ones(count, np.int64)),
            )
        else:
            codes, lines = encode_lines(columns, self._n_keys)
        return Coded(codes, *self._with_words(lines)) if self._first else Coded(codes, lines)

    def add(self, batch: Coded) -> Indices:
        """Each vote's line among all."""
        if self._first is None:
            self._first = batch.lines
            return batch.codes
        if self._table is None:
            lines, words = self._with_words(self._first)
            self._table = _distinct.LineTable(words.shape[1])
            self._numbers(lines, words)
            self._is_scattered = 2 * len(batch.lines.counts) > len(batch.codes)
        if batch.words is None:
            batch = Coded(batch.codes, *self._with_words(batch.lines))
        return _sorting.look_up(self._numbers(batch.lines, batch.words), batch.codes, batch.codes)

    def finish(self, folder: Path | None) -> Lines:
        """The lines, paged where there is a folder. The dictionary is then spent."""
        assert self._first
        if self._table is None:
            return self._first
        counts, columns = paged(folder, self._table.finish()), []
        for first, pieces in zip(
            self._first.columns, zip(*self._new_lines, strict=True), strict=True
        ):
            whole = pl.concat(pieces)
            parts = (whole[rows].rechunk().cast(first.dtype) for rows in row_slices(len(whole)))
            columns.append(stacked_series(folder, parts))
        self._new_lines, self._texts = [], pl.Series()
        return Lines(columns, counts)

    def _numbers(self, lines: Lines, words: np.ndarray | None) -> Indices:
        assert self._table and words is not None
        numbers, new = self._table.add(words, lines.counts)
        if len(new):
            self._new_lines.append([take(column, new) for column in lines.columns])
        return numbers

    def _with_words(self, lines: Lines) -> tuple[Lines, np.ndarray]:
        """A line's first words have a bit for each of its nulls."""
        columns = [c.cast(self._texts.dtype) if c.dtype == pl.String else c for c in lines.columns]
        nulls = np.zeros((-(-len(columns) // _WORD_BITS), len(lines.counts)), np.uint32)
        for place, column in enumerate(columns):
            if column.null_count():
                word, bit = divmod(place, _WORD_BITS)
                nulls[word] |= column.is_null().to_numpy().astype(np.uint32) << bit
        words = [*nulls, *(word for column in columns for word in self._words(column))]
        return Lines(columns, lines.counts), np.stack(words, axis=1)

    def _words(self, column: pl.Series) -> np.ndarray:
        """[words, lines]"""
        values = column.to_physical()
        if values.dtype in (pl.Int128, pl.UInt128):
            values = values.cast(pl.String).cast(self._texts.dtype).to_physical()
        elif values.dtype.is_float():
            values = values.cast(pl.Float64)
        elif values.dtype not in (pl.UInt32, pl.Int64, pl.UInt64):
            values = values.cast(pl.Int32)
        numbers = (values.fill_null(0) if values.null_count() else values).to_numpy()
        return numbers.view(np.uint32).reshape(len(numbers), -1).T
