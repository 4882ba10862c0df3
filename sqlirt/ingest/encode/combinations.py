"""Numbers the distinct combinations of some columns, several times faster than a group-by."""

import numpy as np
import polars as pl

from sqlirt.ingest.encode.encoding import Indices
from sqlirt.ingest.encode.keys import take
from sqlirt.ingest.kernels import _distinct

MOST_LINES = np.iinfo(np.int32).max

_SIGNED = (pl.Int8, pl.Int16, pl.Int32, pl.Int64)

# Integers that are equal where a column's values are, in pieces, with their lowest and their span.
Digits = tuple[list[np.ndarray], int, int]


class Combinations:
    """Writes each line's combination of columns to `codes`, as a number of mixed radix."""

    def __init__(self, codes: Indices) -> None:
        self._codes = codes
        self._span = 1
        # Past this, a table with a place for each code costs more than hashing.
        self._widest = min(len(codes) + 1024, MOST_LINES)

    def add(self, column: pl.Series) -> None:
        pieces, lowest, base = self._digits(column)
        if self._span * base > self._widest:
            self.number()
        if self._span * base > self._widest:
            digits = np.concatenate(pieces, dtype=np.int64) - lowest
            pairs = self._codes.astype(np.int64) * base + digits
            self._span = _distinct.number_by_hash(pairs, self._codes)
            return
        if pieces[0] is not self._codes:
            _append(self._codes, pieces, lowest, 0 if self._span == 1 else base)
        self._span *= base

    def number(self) -> tuple[Indices, Indices]:
        """Close the gaps between the codes. Returns a line that has each, and its count."""
        positions, counts = _distinct.number_in_range(self._codes, self._span)
        self._span = len(positions)
        return positions, counts

    def _digits(self, column: pl.Series) -> Digits:
        if column.null_count() == len(column):
            return [np.zeros(len(column), np.int8)], 0, 1
        if column.dtype not in (*_SIGNED, pl.String):
            column = column.to_physical()
        if column.dtype.is_float():
            return self._hashed(column.cast(pl.Float64).to_numpy().view(np.int64))
        if column.dtype in (pl.Boolean, pl.UInt8, pl.UInt16, pl.UInt32):
            column = column.cast(pl.Int64 if column.dtype == pl.UInt32 else pl.Int32)
        if column.dtype not in _SIGNED:
            return self._by_value(column)
        filled = column.fill_null(strategy="min") if column.null_count() else column
        pieces = [chunk.to_numpy() for chunk in filled.get_chunks() if len(chunk)]
        lowest = min(int(piece.min()) for piece in pieces)
        span = max(int(piece.max()) for piece in pieces) - lowest + 1
        if span >= self._widest:
            pieces, lowest, span = self._hashed(filled.to_numpy().astype(np.int64, copy=False))
        if not column.null_count():
            return pieces, lowest, span
        digits = self._buffer()
        _append(digits, pieces, lowest, 0)
        digits[column.is_null().to_numpy()] = span
        return [digits], 0, span + 1

    def _buffer(self) -> Indices:
        return self._codes if self._span == 1 else np.empty_like(self._codes)

    def _hashed(self, values: np.ndarray) -> Digits:
        digits = self._buffer()
        return [digits], 0, _distinct.number_by_hash(values, digits)

    def _by_value(self, column: pl.Series, seed: int = 0) -> Digits:
        """By hash, with another seed in the unlikely case that two values share one."""
        [digits], _, span = self._hashed(column.hash(seed).to_numpy().view(np.int64))
        if follows(column, digits, _distinct.number_in_range(digits, span)[0]):
            return [digits], 0, span
        return self._by_value(column, seed + 1)


def _append(codes: Indices, pieces: list[np.ndarray], lowest: int, base: int) -> None:
    start = 0
    for piece in pieces:
        _distinct.append_digit(codes[start : start + len(piece)], piece, lowest, base)
        start += len(piece)


def follows(column: pl.Series, codes: Indices, positions: Indices) -> bool:
    """Whether the column has one value for each code. Small parts stay in the cache."""
    values, size = take(column, positions), 1 << 16
    return all(
        take(values, codes[start : start + size]).equals(column.slice(start, size))
        for start in range(0, len(column), size)
    )
