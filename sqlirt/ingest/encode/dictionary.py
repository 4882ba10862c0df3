"""How a source hands over its votes: two small tables, and a pair of positions for each vote.

A *voter* is a distinct subject, term and set of labels. An *answer* is a distinct item, term,
response and set of labels. Both hold values as the source has them, in any order, so the rules on
keys, codes and labels run once for each of these and never for each vote.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

Indices = NDArray[np.int32]
Counts = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Side:
    """The voters, or the answers."""

    keys: list[pl.Series]
    term: pl.Series | None
    labels: dict[str, pl.Series]
    counts: Counts  # votes
    weight: pl.Series | None = None  # voters only
    response: pl.Series | None = None  # answers only


class Batch(NamedTuple):
    """Some votes. Arrays that can be written are overwritten."""

    voters: Indices
    answers: Indices
    latest: Counts | None


@dataclass(frozen=True)
class DictionaryEncoding:
    voters: Side
    answers: Side
    # Yields every vote whose answer the mask marks. It may yield others too.
    batches: Callable[[Mask], Iterable[Batch]]
    roles: dict[str, str]
    fingerprint: str = ""


def offsets_of(counts: NDArray[np.integer]) -> Counts:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def sum_by(groups: Indices, counts: Counts, n_groups: int) -> Counts:
    """Sum `counts` within groups, leaving out group -1."""
    return np.bincount(groups + 1, counts, n_groups + 1)[1:].astype(np.int64)
