"""Puts terms, and the values of `latest`, in order of time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.dictionary import Counts, Indices
from sqlirt.ingest.encode.keys import check_plain, number_keys, spell, take

_EARLIEST = np.iinfo(np.int64).min

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
# Dates that would come out wrongly in the order of their digits and letters.
_OUT_OF_ORDER = (
    rf"(?i)^\d\d?[-/.]\d\d?[-/.]\d\d|^(\d\d?|q\d)[-/ ]\d{{4}}$"
    rf"|(\b|\d)({_MONTH}|spring|summer|autumn|fall|winter)(\b|\d)"
)
_DAYS = ("%d %m %Y", "%m %d %Y", "%d %B %Y", "%B %d %Y", "%Y %B %d")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_MONTHS = ("%d %m %Y", "%d %B %Y", "%d %Y %B")  # read with a first of the month before them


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


def number_terms(values: pl.Series, given_order: Sequence[str] = ()) -> tuple[Indices, Terms]:
    """Each value's place among the terms."""
    numbers, texts = number_keys([values])
    if isinstance(values.dtype, pl.Enum) and not values.dtype.categories.is_sorted():
        given_order = given_order or spell(values.dtype.categories).to_list()
    times = texts.cast(pl.Int64, strict=False)
    if not times.null_count() and times.n_unique() == len(times):
        order = times.arg_sort().to_numpy()
        times = take(times, order)
    else:
        order = np.argsort(_places(texts, given_order), kind="stable")
        times = pl.Series(np.arange(len(texts)))
    places = np.zeros(len(texts) + 1, np.int32)
    places[order.astype(np.int64) + 1] = np.arange(1, len(texts) + 1)
    terms = Terms(
        pl.concat([NO_TERMS.texts, take(texts, order)]),
        pl.concat([NO_TERMS.times, times.cast(pl.Float64)]),
    )
    return places[numbers + 1], terms


def recency(values: pl.Series) -> Counts:
    """Integers in the order of `values`, with null first. Texts are ranked among themselves."""
    check_plain(values)
    kind = values.dtype
    if kind.is_float() or kind.is_decimal() or kind in (pl.UInt64, pl.Int128):
        floats = values.cast(pl.Float64).fill_nan(None).fill_null(-np.inf).to_numpy() + 0.0
        bits = floats.view(np.int64)
        return np.where(bits < 0, ~bits + _EARLIEST, bits)
    if kind in (pl.String, pl.Categorical):
        numbers, texts = number_keys([values])
        return np.append(_text_ranks(texts, "latest", "Cast it to a TIMESTAMP."), -1)[numbers]
    return values.to_physical().cast(pl.Int64).fill_null(_EARLIEST).to_numpy()


def _places(texts: pl.Series, given_order: Sequence[str]) -> Counts:
    if not given_order:
        remedy = "Cast it to a DATE, or list its values in order in value_labels."
        return _text_ranks(texts, "term", remedy)
    place = {text: index for index, text in enumerate(given_order)}
    if unlisted := [text for text in texts if text not in place]:
        raise SqlirtError(
            f"value_labels gives the order of the terms, and lacks {listed(unlisted)}. Add them."
        )
    return np.array([place[text] for text in texts], np.int64)


def _text_ranks(texts: pl.Series, purpose: str, remedy: str) -> Counts:
    texts = texts.str.strip_chars()
    for kind in (pl.Int64, pl.Float64):
        if not (numbers := texts.cast(kind, strict=False)).null_count():
            return _ranks(numbers)
    if texts.str.contains(r"^\d{4}-\d\d-\d\d.+(Z|[-+]\d\d(:?\d\d)?)$").all():
        stamps = texts.str.replace("T", " ").str.to_datetime("%F %T%.f%#z", strict=False)
        if not stamps.null_count():
            return _ranks(stamps)
    if not texts.str.contains(_OUT_OF_ORDER).any():
        padded = texts.str.replace(r"^(\d{4}-\d\d-\d\d)T", "$1 ").str.to_lowercase()
        padded = padded.str.replace_all(r"(^|[^\d:])(\d+(:[\d:.]+)?)", "${1}" + "0" * 20 + "$2")
        return _ranks(padded.str.replace_all(r"0*(\d{20})", "$1"))
    readings = [_ranks(dates) for dates in _readings(texts) if not dates.null_count()]
    if readings and all(np.array_equal(readings[0], other) for other in readings):
        return readings[0]
    cause = "may have the day or the month first" if readings else "are in no known order"
    raise SqlirtError(f"The dates in {purpose}, such as {listed(texts[:4], 4)}, {cause}. {remedy}")


def _readings(texts: pl.Series) -> list[pl.Series]:
    words = texts.str.replace_all(r"[-/.,\s]+", " ")
    year = "%Y" if words.str.contains(r"\d{4}").all() else "%y"
    attempts = [(words, day.replace("%Y", year) + clock) for day in _DAYS for clock in _CLOCKS]
    if year == "%Y":
        attempts += [("1 " + words, month) for month in _MONTHS]
    return [
        text.str.to_datetime(form, strict=False)
        for text, form in attempts
        if not text[:1].str.to_datetime(form, strict=False).null_count()
    ]


def _ranks(values: pl.Series) -> Counts:
    return values.rank("dense").to_numpy().astype(np.int64)
