"""Puts terms, and the values of `latest`, in order of time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.columns import find
from sqlirt.ingest.encode.encoding import Column, Counts, Indices
from sqlirt.ingest.encode.keys import number_keys, spell, take
from sqlirt.ingest.text.dates import elapse_by_difference, read_dates
from sqlirt.spec import Votes

_EARLIEST = np.iinfo(np.int64).min
_YEARS = range(1700, 2200)


@dataclass(frozen=True)
class Terms:
    """Terms in natural order. Place 0 stands for no term, and its text and time are null."""

    texts: pl.Series
    times: pl.Series

    def __len__(self) -> int:
        return len(self.texts)

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame({"term": self.texts[1:], "time": self.times[1:]})


NO_TERMS = Terms(pl.Series([None], dtype=pl.String), pl.Series([None], dtype=pl.Float64))


def number_terms(term: Column, votes: Votes) -> tuple[Indices, Terms]:
    """Each value's place among the terms."""
    numbers, texts = number_keys([term.values])
    times = texts.cast(pl.Int64, strict=False)
    if not votes.term_order and elapse_by_difference(times):
        order = times.arg_sort().to_numpy()
        times = take(times, order)
    else:
        order = np.argsort(_term_ranks(texts, term, votes), kind="stable")
        times = pl.Series(np.arange(len(texts)))
    places = np.zeros(len(texts) + 1, np.int32)
    places[order.astype(np.int64) + 1] = np.arange(1, len(texts) + 1)
    terms = Terms(
        pl.concat([NO_TERMS.texts, take(texts, order)]),
        pl.concat([NO_TERMS.times, times.cast(pl.Float64)]),
    )
    return places[numbers + 1], terms


def is_text(values: pl.Series) -> bool:
    """Texts have an order only as a whole column, and all else has one value by value."""
    return values.dtype in (pl.String, pl.Categorical)


def is_wide(values: pl.Series) -> bool:
    """Numbers that neither 64 bits nor a float keep apart, and that are ranked as texts are."""
    return values.dtype.is_decimal() or values.dtype in (pl.UInt64, pl.Int128, pl.UInt128)


def recency(values: pl.Series) -> Counts:
    """Integers in the order of `values`, with null first. Texts are ranked among themselves."""
    if is_wide(values):
        return values.rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()
    if values.dtype.is_float():
        floats = values.cast(pl.Float64).fill_nan(None).fill_null(-np.inf).to_numpy() + 0.0
        bits = floats.view(np.int64)
        return np.where(bits < 0, ~bits + _EARLIEST, bits)
    if is_text(values):
        numbers, texts = number_keys([values])
        if (ranks := _evident_ranks(texts)) is None:
            raise _no_order("values of latest", texts, "Cast them to a TIMESTAMP or a number.")
        return np.append(ranks, -1)[numbers]
    return values.to_physical().cast(pl.Int64).fill_null(_EARLIEST).to_numpy()


def _term_ranks(texts: pl.Series, term: Column, votes: Votes) -> Counts:
    if votes.term_order:
        return _listed_ranks(texts, votes.term_order, "term_order")
    if key := find(term.name, labels := votes.value_labels or {}):
        return _listed_ranks(texts, list(labels[key]), "value_labels")
    kind = term.values.dtype
    # An enum in alphabetical order may be no choice of order, as with wave 10 before wave 9.
    is_chosen = isinstance(kind, pl.Enum) and not kind.categories.is_sorted()
    if not is_chosen and (ranks := _evident_ranks(texts)) is not None:
        return ranks
    if isinstance(kind, pl.Enum):
        return _listed_ranks(texts, spell(kind.categories).to_list(), "the enum")
    remedy = "List them, earliest first, in term_order (--term-order), or cast them to a DATE."
    raise _no_order(f"terms in {term.name!r}", texts, remedy)


def _listed_ranks(texts: pl.Series, order: Sequence[str], setting: str) -> Counts:
    place = {text: index for index, text in enumerate(order)}
    if unlisted := [text for text in texts if text not in place]:
        raise SqlirtError(
            f"{setting} gives the order of the terms, and lacks {listed(unlisted)}. Add them."
        )
    return np.array([place[text] for text in texts], np.int64)


def _no_order(what: str, texts: pl.Series, remedy: str) -> SqlirtError:
    cause = "may have the day or the month first" if read_dates(texts) else "have no evident order"
    return SqlirtError(f"The {what}, such as {listed(texts, 4)}, {cause}. {remedy}")


def _evident_ranks(texts: pl.Series) -> Counts | None:
    """By number, by date, or by the numbers or the letter in a label. None where none is sure."""
    texts = texts.str.strip_chars()
    if len(texts) < 2:
        return np.zeros(len(texts), np.int64)
    for kind in (pl.Int64, pl.Float64):
        if not (numbers := texts.cast(kind, strict=False)).has_nulls():
            return _ranks(numbers)
    if readings := [_ranks(dates) for dates in read_dates(texts, with_months=True)]:
        return readings[0] if all(np.array_equal(readings[0], r) for r in readings) else None
    lowered = texts.str.to_lowercase()
    if lowered.str.contains(r"\b[a-z]$").all() and lowered.str.head(-1).n_unique() == 1:
        return _ranks(lowered)
    labels = [_Label.of(text) for text in lowered]
    order = sorted(range(len(labels)), key=lambda index: labels[index].numbers)
    if all(labels[one].precedes(labels[other]) for one, other in pairwise(order)):
        return np.argsort(order)
    return None


class _Label(NamedTuple):
    """A text such as `wave 9` or `Q3 2020`: its numbers, with any year first, and its words."""

    numbers: list[int]
    words: list[str]
    has_year: bool

    @classmethod
    def of(cls, text: str) -> "_Label":
        pieces = re.split(r"([0-9]{1,18})(?:(?:st|nd|rd|th)\b)?", text)
        numbers = [int(digits) for digits in pieces[1::2]]
        year = next((number for number in numbers if number in _YEARS), None)
        if year:
            numbers.insert(0, numbers.pop(numbers.index(year)))
        return cls(numbers, [re.sub(r"[\W_]", "", word) for word in pieces[::2]], bool(year))

    def precedes(self, other: "_Label") -> bool:
        if not (self.numbers and other.numbers) or self.numbers == other.numbers:
            return False
        if self.has_year and other.has_year and self.numbers[0] < other.numbers[0]:
            return True
        rest = self.numbers[self.has_year :]
        if self.words == other.words:
            # 31/1 may be a day and a month.
            return any(self.words) or len(rest) < 2 or max(rest[:2]) > 31
        # Labels that the user has numbered, as in `1 pre` and `2 post`.
        is_numbered = not self.words[0] and not other.words[0] and not self.has_year
        return is_numbered and other.numbers[0] == self.numbers[0] + 1


def _ranks(values: pl.Series) -> Counts:
    return values.rank("dense").to_numpy().astype(np.int64)
