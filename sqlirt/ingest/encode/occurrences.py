"""Follows and counts, where an absent pair is a zero. Zeros are counted, and never kept."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.blocks import Blocks, Deduplicated
from sqlirt.ingest.encode.chronology import Terms
from sqlirt.ingest.encode.dropped import Dropped
from sqlirt.ingest.encode.encoding import Column, Counts, Indices, Mask, Side
from sqlirt.ingest.encode.items import MISSING, Choices, Items
from sqlirt.ingest.encode.keys import rank_where, spell
from sqlirt.ingest.text.numbers import read_numbers
from sqlirt.likelihoods import Occurrence
from sqlirt.limits import MAX_COUNT
from sqlirt.spec import Votes

_NO_MISSING = "every absent pair is a zero, so no response can be missing"
_NO_CODES = "the response is a count"
_REFUSED = {
    "weight": "its fit weighs all subjects alike",
    "missing": _NO_MISSING,
    "user_missing": _NO_MISSING,
    "levels": "its responses are no ordered levels",
    "min_bridges": "the zeros connect every subject with every item",
}
_REFUSED_FOR_COUNTS = {"yes": _NO_CODES, "no": _NO_CODES, "latest": "repeats add up"}


def check_settings(votes: Votes, likelihood: Occurrence) -> None:
    for name, reason in (_REFUSED | (_REFUSED_FOR_COUNTS if likelihood.is_count else {})).items():
        if getattr(votes, name):
            raise SqlirtError(
                f"{name} cannot be used with the likelihood {likelihood.name!r}: {reason}. "
                f"Leave it out, with {name}=None where a column of that name would be taken."
            )


class OccurrenceItems(Items):
    """The level 1 is a follow, or any count above zero. Without a response, every row is one."""

    def __init__(
        self, answers: Side, term_of: Indices, terms: Terms, votes: Votes, needs_term: bool
    ) -> None:
        if answers.response is None:
            ones = pl.Series(np.ones(len(answers.counts), np.int8))
            answers = replace(answers, response=Column(votes.response, ones))
        super().__init__(answers, term_of, terms, votes, needs_term)

    def keep(
        self,
        counts: Counts,
        keep_unanimous: bool | None,
        neighbours: Callable[[Mask], Mask],
        dropped: Dropped,
    ) -> tuple[pl.DataFrame, Indices]:
        is_zero = self.choices.value == 0
        dropped.count("zero", counts[is_zero].sum())
        return super().keep(np.where(is_zero, 0, counts), True, neighbours, dropped)


class CountedItems(OccurrenceItems):
    def __init__(
        self, answers: Side, term_of: Indices, terms: Terms, votes: Votes, needs_term: bool
    ) -> None:
        assert answers.response is not None
        counts = _read_counts(answers.response)
        self._counts = counts.fill_null(0).to_numpy()
        response = Column(answers.response.name, (counts > 0).cast(pl.Int8))
        super().__init__(replace(answers, response=response), term_of, terms, votes, needs_term)

    def _number_choices(self) -> Choices:
        is_needed = self._is_placed & (self._values != MISSING)
        cell, _ = rank_where(
            self._item_of.astype(np.int64) * len(self._terms) + self._term_of, is_needed
        )
        size, sizes = rank_where(self._counts, is_needed)
        of_answer, first = rank_where(cell.astype(np.int64) * len(sizes) + size, is_needed)
        item, term = self._item_of[first], self._term_of[first]
        return Choices(of_answer, item, term, self._values[first], self._counts[first])


class CountedBlocks(Blocks):
    """Repeats add up. A sum counts as a vote of its last term."""

    value_type = np.int32

    def deduplicate(self) -> Deduplicated:
        of_choice = self._choices.amounts
        assert of_choice is not None

        def add_up(block: int) -> tuple[Counts, int]:
            offsets, choices, _ = self._sorted(block)
            items, amounts = self._choices.item[choices], of_choice[choices]
            is_first = np.append(np.diff(items, prepend=-1) != 0, True)
            is_first[offsets] = True
            edges = np.flatnonzero(is_first)
            sums = np.diff(np.append(0, amounts.cumsum())[edges])
            if sums.max(initial=0) > MAX_COUNT:
                raise SqlirtError(
                    f"The repeats of one pair add up to {sums.max():,}, and the limit is "
                    f"{MAX_COUNT:,}. Check the keys and the response."
                )
            # The last of a pair's choices that is above zero, or else its first.
            last = np.maximum.accumulate(
                np.where(is_first[:-1] | (amounts > 0), np.arange(len(items)), 0)
            )
            kept = choices[last[edges[1:] - 1]]
            self._spill.add(block, "offsets", np.searchsorted(edges, offsets))
            self._spill.put(block, "choices", kept)
            self._spill.add(block, "sums", sums[sums > 0].astype(np.int32))
            return np.bincount(kept, minlength=len(of_choice)), len(choices) - len(kept)

        choice_votes, repeats = zip(*self._each(add_up), strict=True)
        return Deduplicated(np.sum(choice_votes, axis=0), sum(repeats), 0, 0, [])

    def decode(self, item_of_choice: Indices) -> Counts:
        """It leaves out the zeros and nothing else, so the sums line up with what stays."""
        cell_votes = super().decode(item_of_choice)
        for block in range(self._n_blocks):
            self._spill.take(block, "values", np.uint8)
            self._spill.add(block, "values", self._spill.take(block, "sums", np.int32))
        return cell_votes


def _read_counts(response: Column) -> pl.Series:
    name, values = response
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        values = numbers = values.cast(pl.Float64).fill_nan(None)
    else:
        values = spell(values)
        numbers = read_numbers(values)
    is_count = (numbers.is_between(0, MAX_COUNT) & (numbers == numbers.floor())).fill_null(False)
    if len(bad := values.filter(~is_count).drop_nulls()):
        raise SqlirtError(
            f"The response {name!r} holds {listed(spell(bad).unique().sort(), 5)}, and a count is "
            f"a whole number from 0 to {MAX_COUNT:,}. Give the raw counts, not shares or weights."
        )
    return numbers.cast(pl.Int64)
