"""Votes once they are encoded: two small tables, and a pair of positions for each vote.

A *voter* is a distinct subject, term and set of labels. An *answer* is a distinct item, term,
response and set of labels. Both hold values as the source has them, in any order, so the rules on
keys, codes and labels run once for each of these and never for each vote.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data.pages import row_slices

Indices = NDArray[np.int32]
Counts = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Column(NamedTuple):
    """The values have no name of their own, as Polars takes one such as `^a$` for a pattern."""

    name: str
    values: pl.Series


@dataclass(frozen=True)
class Side:
    """The voters, or the answers."""

    keys: list[Column]
    term: Column | None
    labels: dict[str, Column]
    counts: Counts  # votes
    weight: Column | None = None  # voters only
    response: Column | None = None  # answers only
    drop_reason: Column | None = None  # answers only
    is_joined: bool = False  # whether another table gave some of its columns


class Batch(NamedTuple):
    """Some votes. Arrays that can be written are overwritten."""

    voters: Indices
    answers: Indices
    latest: Counts | None


@dataclass(frozen=True)
class DictionaryEncoding:
    voters: Side
    answers: Side
    batches: Iterable[Batch]  # read once. Votes with a null response may be left out


def offsets_of(counts: NDArray[np.integer]) -> Counts:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def sum_by(groups: Indices, counts: Counts, n_groups: int) -> Counts:
    """Sum `counts` within groups, leaving out group -1."""
    sums = np.zeros(n_groups + 1, np.int64)
    for rows in row_slices(len(groups)):
        np.add.at(sums, groups[rows], counts[rows])
    return sums[:-1]
