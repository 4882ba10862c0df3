"""The number under which a vote is stored: its item's `first_answer`, plus its level.

Under counts, an item has a level for zero and for each count that it holds, and the count is that
level's code. So votes are stored, compared and erased alike under every likelihood.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data import SparseVotes, VoteSlice

Integers = NDArray[np.integer]

_COUNT_BITS = 32


@dataclass(frozen=True)
class Numbering:
    n_levels: Integers  # by item
    counts: Integers | None  # by answer

    @classmethod
    def of(cls, codes: pl.Series, is_count: bool) -> "Numbering":
        counts = codes.explode().list.first().cast(pl.Int32).to_numpy() if is_count else None
        return cls(codes.list.len().to_numpy().astype(np.int32), counts)

    @property
    def first_answers(self) -> Integers:
        return np.asarray(self.n_levels.cumsum(dtype=np.int32) - self.n_levels)

    def answers(self, items: Integers, values: Integers) -> NDArray[np.int32]:
        if self.counts is None:
            return np.asarray(self.first_answers.take(items) + values)
        return _keys(self._items, self.counts).searchsorted(_keys(items, values)).astype(np.int32)

    def votes(self, answers: Integers) -> tuple[NDArray[np.int32], Integers]:
        """Their items and values."""
        items = self._items
        levels = (np.arange(len(items)) - self.first_answers[items]).astype(np.uint8)
        return items[answers], (levels if self.counts is None else self.counts)[answers]

    @property
    def _items(self) -> NDArray[np.int32]:
        return np.arange(len(self.n_levels), dtype=np.int32).repeat(self.n_levels)


def count_codes(votes: SparseVotes | tuple[VoteSlice, ...], n_items: int) -> pl.Series:
    """Each item's codes, as a dataset has them."""
    keys = _keys(np.arange(n_items), np.zeros(n_items, np.int32))
    for part in [votes] if isinstance(votes, SparseVotes) else map(VoteSlice.load, votes):
        keys = pl.Series(np.append(keys, _keys(part.items, part.values))).unique().to_numpy()
    items, counts = np.divmod(np.sort(keys), 1 << _COUNT_BITS)
    levels = pl.DataFrame({"item": items, "codes": counts.astype(str)})
    by_item = levels.with_columns(pl.concat_list("codes")).group_by("item", maintain_order=True)
    return by_item.agg("codes")["codes"]


def _keys(items: Integers, counts: Integers) -> NDArray[np.int64]:
    return np.asarray(items.astype(np.int64) << _COUNT_BITS | counts)
