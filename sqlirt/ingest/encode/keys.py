"""Spells keys as text and numbers them, in an order that depends on that text alone."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data.pages import row_slices, stacked_series
from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode.encoding import Counts, Indices
from sqlirt.ingest.kernels import _distinct
from sqlirt.limits import MAX_IDEAL_POINTS

WHOLE_NUMBER = r"^(-?\d+)\.0+$"


def spell(values: pl.Series) -> pl.Series:
    """`key_text` for a column. Blank text and NaN become null."""
    kind = values.dtype
    if kind.is_integer() or kind in (pl.Boolean, pl.Null):
        return values.cast(pl.String)
    column: pl.Expr = pl.first()
    if kind.is_float():
        # Large whole numbers would print with an exponent.
        whole = column.cast(pl.Int64, strict=False)
        digits = pl.when(whole == column).then(whole.cast(pl.String))
        column = digits.otherwise(column.fill_nan(None).cast(pl.String))
    elif kind in (pl.Date, pl.Datetime):
        column = _spell_time(column, kind)
    elif kind == pl.Duration:
        column = column.dt.to_string()
    else:
        text = column.cast(pl.String)
        column = pl.when(text.str.strip_chars() != "").then(text.str.replace(WHOLE_NUMBER, "$1"))
    return values.to_frame().select(column).to_series()


def _spell_time(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """DuckDB's `infinity` is the type's largest number, which Polars cannot print."""
    ticks = column.to_physical()
    largest = np.iinfo(np.int32 if kind == pl.Date else np.int64).max
    finite = pl.when(ticks.is_between(-largest, largest, closed="none")).then(column)
    if isinstance(kind, pl.Datetime):
        instant = finite.dt.convert_time_zone("UTC") if kind.time_zone else finite
        text = instant.dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
    else:
        text = finite.cast(pl.String)
    infinite = pl.when(ticks > 0).then(pl.lit("infinity")).when(ticks < 0).then(pl.lit("-infinity"))
    return pl.coalesce(text, infinite)


def check_plain(name: str, values: pl.Series) -> None:
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
        raise SqlirtError(
            f"The column {name!r} is of type {values.dtype}. "
            "Give a column of numbers, texts, booleans or dates."
        )


def take(values: pl.Series, positions: NDArray[np.integer]) -> pl.Series:
    """`values[positions]`, with no search for negative positions."""
    return values[pl.Series(positions.astype(np.uint32))]


def take_paged(folder: Path | None, values: pl.Series, positions: NDArray[np.integer]) -> pl.Series:
    """The same, a slice at a time and paged where there is a folder."""
    if folder is None:
        return take(values, positions)
    return stacked_series(
        folder, (take(values, positions[at]) for at in row_slices(len(positions)))
    )


def mapped(
    folder: Path | None, function: Callable[[pl.Series], pl.Series], values: pl.Series
) -> pl.Series:
    """`function(values)`, which goes value by value, paged where there is a folder."""
    if folder is None:
        return function(values)
    return stacked_series(folder, (function(values[at]) for at in row_slices(len(values))))


def rank(values: NDArray[np.integer]) -> tuple[Indices, Counts]:
    """Each value's place among the distinct ones, and a position at which each of those stands."""
    rises = values[1:] > values[:-1]
    if rises.all():
        return np.arange(len(values), dtype=np.int32), np.arange(len(values))
    lowest = int(values.min())
    if (span := int(values.max()) - lowest + 1) <= min(4 * len(values), MAX_IDEAL_POINTS):
        places = (values.astype(np.int64) - lowest).astype(np.int32)
        return places, _distinct.number_in_range(places, span)[0].astype(np.int64)
    order = np.argsort(values)
    ordered = values[order]
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    places = np.empty(len(values), np.int32)
    places[order] = np.cumsum(is_new, dtype=np.int32) - 1
    return places, order[is_new]


def rank_where(values: NDArray[np.integer], valid: NDArray[np.bool_]) -> tuple[Indices, Counts]:
    """The same, with -1 as the place of what is not valid."""
    if valid.all():
        return rank(values)
    places = np.full(len(values), -1, np.int32)
    places[valid], positions = rank(values[valid])
    return places, np.flatnonzero(valid)[positions]


def number_keys(parts: list[pl.Series], folder: Path | None = None) -> tuple[Indices, pl.Series]:
    """Each key's number, or -1 where a part is null, and the distinct keys as text."""
    parts = [_sortable(part, folder) for part in parts]
    valid = np.ones(len(parts[0]), bool)
    for part in parts:
        if part.null_count():
            valid &= part.is_not_null().to_numpy()
    numbers, positions = rank_where(_order(parts[0]), valid)
    for part in parts[1:]:
        within = rank(_order(part))[0]
        numbers, positions = rank_where(numbers.astype(np.int64) * len(part) + within, valid)
    parts = [take_paged(folder, part, positions) for part in parts]
    return numbers, _joined([mapped(folder, _as_text, part) for part in parts], folder)


def _as_text(values: pl.Series) -> pl.Series:
    return values.cast(pl.String)


def _sortable(part: pl.Series, folder: Path | None) -> pl.Series:
    """Whole numbers, where all the keys are, however they are stored; otherwise text."""
    if part.dtype in (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32):
        return part
    text = mapped(folder, spell, part)
    numbers = text.cast(pl.Int64, strict=False)
    is_whole = numbers.null_count() == text.null_count() and all(
        _as_text(numbers[rows]).equals(text[rows]) for rows in row_slices(len(text))
    )
    return numbers if is_whole else text


def _order(part: pl.Series) -> NDArray[np.integer]:
    numbers = part.rank("dense") if part.dtype == pl.String else part
    return (numbers.fill_null(0) if numbers.null_count() else numbers).to_numpy()


def _joined(parts: list[pl.Series], folder: Path | None) -> pl.Series:
    if len(parts) == 1:
        return parts[0]
    frame = pl.DataFrame({str(place): part for place, part in enumerate(parts)})

    def joined(texts: pl.Expr) -> pl.Series:
        key = pl.concat_str(texts, separator="/")
        slices = (frame[rows].select(key).to_series() for rows in row_slices(len(frame)))
        return stacked_series(folder, slices)

    keys = joined(pl.all())
    if keys.n_unique() == len(keys):
        return keys
    # ("a/b", "c") and ("a", "b/c") are both there, and must stay two keys.
    return joined(pl.all().str.replace_all(r"[\\/]", r"\$0"))
