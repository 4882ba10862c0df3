"""Dictionary encoding: the distinct lines of some columns, and each vote's line.

Each batch is encoded alone, so that threads can share the work. The batches' lines are then merged
by the same means.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from sqlirt.ingest.encode.combinations import Combinations, follows
from sqlirt.ingest.encode.encoding import Counts, Indices, sum_by
from sqlirt.ingest.encode.keys import take

# Lines wait until they are this many times those already merged. The work of all merges is then
# at most 1.5 times that of one pass over the lines, and memory at most 3 times the dictionary's.
_WAITING_RATIO = 2
_FEWEST_WAITING = 1_000_000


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


class Dictionary:
    """The lines of all batches. `on_merge` is told a batch's number and the places of its lines."""

    def __init__(self, n_keys: int, on_merge: Callable[[int, Indices], None]) -> None:
        self._n_keys, self._on_merge = n_keys, on_merge
        self._merged: Lines | None = None
        self._waiting: dict[int, Lines] = {}
        self._n_waiting = 0

    def __len__(self) -> int:
        return len(self._merged.counts) if self._merged else 0

    def add(self, batch: int, lines: Lines) -> None:
        """The first batch's lines keep their places, and `on_merge` is not told of them."""
        if self._merged is None:
            self._merged = lines
            return
        self._waiting[batch] = lines
        self._n_waiting += len(lines.counts)
        if self._n_waiting > max(_WAITING_RATIO * len(self), _FEWEST_WAITING):
            self.merged()

    def merged(self) -> Lines:
        assert self._merged is not None
        if not self._waiting:
            return self._merged
        parts, n_known = [self._merged, *self._waiting.values()], len(self)
        columns = [pl.concat(same) for same in zip(*(part.columns for part in parts), strict=True)]
        codes, found = encode_lines(columns, self._n_keys)

        # Lines that have a place keep it, as earlier batches refer to it.
        is_new = np.ones(len(found.counts), bool)
        is_new[codes[:n_known]] = False
        order = np.concatenate([codes[:n_known], np.flatnonzero(is_new)])
        place_of = np.empty(len(order), np.int32)
        place_of[order] = np.arange(len(order), dtype=np.int32)
        places = place_of[codes]

        counts = sum_by(places, np.concatenate([part.counts for part in parts]), len(order))
        self._merged = Lines([take(column, order) for column in found.columns], counts)
        start = n_known
        for batch, lines in self._waiting.items():
            self._on_merge(batch, places[start : (start := start + len(lines.counts))])
        self._waiting, self._n_waiting = {}, 0
        return self._merged
