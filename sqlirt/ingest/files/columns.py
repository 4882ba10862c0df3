"""Types for columns that were read as text.

A column of plain numerals or ISO dates takes that type, which changes no value. Any other spelling
is converted only where the column's role needs a number or a date.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np
import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.sheet import Sheet
from sqlirt.ingest.text.dates import read_dates
from sqlirt.ingest.text.numbers import read_numbers

# How R, pandas, Stata, databases and spreadsheets write that there is no value.
NO_VALUE = ["na", "n/a", "nan", "null", ".", "<na>", "\\n", "0000-00-00"]

_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
_WHOLE = r"^(0|-?[1-9][0-9]{0,17})(\.0+)?$"
_DECIMAL = r"^[-+]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?$"
_ISO_DAY = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}( 00:00:00)?$"
_LARGEST_EXACT = 2**53
_CELLS_AT_ONCE = 1 << 18

Conversion = Callable[[pl.Series], pl.Series]


def distinct(cells: pl.Series) -> pl.Series:
    if (texts := _categories(cells)) is None:
        return cells.alias("").unique(maintain_order=True).drop_nulls().cast(pl.String)
    return texts.filter(_is_used(cells, len(texts)))


def _categories(cells: pl.Series) -> pl.Series | None:
    """An enum's. Polars copies them all whenever it is asked for the type."""
    return kind.categories.alias("") if isinstance(kind := cells.dtype, pl.Enum) else None


def _is_used(cells: pl.Series, n_categories: int) -> np.ndarray:
    """Ticking off an enum's cells is several times quicker than hashing them."""
    is_used, codes = np.zeros(n_categories, bool), cells.alias("").to_physical()
    for first in range(0, len(codes), _CELLS_AT_ONCE):
        is_used[codes.slice(first, _CELLS_AT_ONCE).drop_nulls().to_numpy()] = True
    return is_used


def may_hold(cells: pl.Series, pattern: str) -> bool:
    """False says that no cell matches. An enum's cells need no look."""
    texts = _categories(cells)
    return (distinct(cells) if texts is None else texts).str.contains(pattern).any()


def recode(cells: pl.Series, convert: Conversion) -> pl.Series:
    """Convert each distinct text of a column once. An enum stays one, if the result is text."""
    name, cells = cells.name, cells.alias("")
    if (texts := _categories(cells)) is None:
        used = cells.unique(maintain_order=True).drop_nulls()
    else:
        used = texts.filter(is_used := _is_used(cells, len(texts)))
    new = convert(used.cast(pl.String))
    if used.is_empty():
        return new.clear(len(cells)).alias(name)
    if texts is None:
        return cells.replace_strict(used, new, default=None, return_dtype=new.dtype).alias(name)
    if new.dtype == pl.String:
        if new.equals(used):
            return cells.alias(name)
        new = new.cast(pl.Enum(new.unique().drop_nulls()))
    place = np.maximum(is_used.cumsum() - 1, 0).astype(np.uint32)
    return new.gather(place).gather(cells.to_physical()).alias(name)


def typed(
    sheet: Sheet,
    keys: Collection[str] = (),
    numbers: Collection[str] = (),
    dates: Collection[str] = (),
) -> pl.DataFrame:
    """Give each column its type. Keys stay as written unless all are plain whole numbers."""
    if not sheet.is_text:
        return pl.DataFrame([_whole_if_exact(c.alias("")).alias(c.name) for c in sheet.frame])

    def convert(name: str, texts: pl.Series) -> pl.Series:
        by_role = read_numbers if name in numbers else _as_days if name in dates else None
        values = _as_key(texts) if name in keys else _as_written(texts, by_role)
        # Codes take a byte or two each until the database widens them.
        small = values.shrink_dtype() if values.dtype.is_integer() else values
        return small if small.dtype in (pl.Int8, pl.Int16) else values

    return pl.DataFrame([recode(cells, partial(convert, cells.name)) for cells in sheet.frame])


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """By column name. A column that is an enum wherever it is stays one."""
    if len(frames) == 1:
        return frames[0]
    found: dict[str, list[pl.DataType]] = {}
    for frame in frames:
        for name, kind in frame.schema.items():
            found.setdefault(name, []).append(kind)
    common = {}
    for name, kinds in found.items():
        if texts := [kind.categories for kind in kinds if isinstance(kind, pl.Enum)]:
            is_always = len(texts) == len(kinds)
            common[name] = pl.Enum(pl.concat(texts).unique()) if is_always else pl.String()

    def cast(cells: pl.Series) -> pl.Series:
        is_enum = isinstance(cells.dtype, pl.Enum)
        return cells.alias("").cast(common[cells.name]).alias(cells.name) if is_enum else cells

    return pl.concat([pl.DataFrame(list(map(cast, f))) for f in frames], how="diagonal_relaxed")


def required(
    sheet: Sheet, column: pl.Series, dtype: type[pl.DataType], is_month_first: bool = False
) -> pl.Series:
    """Cast a column whose type a published format fixes, or name the value that does not fit.

    `pl.Enum` is for text that fills many rows, and is left as it was read.
    """
    text = column if sheet.is_text else column.cast(pl.String)
    if dtype is pl.Enum:
        return text
    if dtype is pl.String:
        return text.cast(pl.String)

    def convert(texts: pl.Series) -> pl.Series:
        values = _without_markers(texts)
        cast, expected = _cast(values, dtype, is_month_first)
        if len(unread := texts.filter(cast.is_null() & values.is_not_null())):
            row = text.cast(pl.String).eq(unread[0]).arg_true()[0]
            raise SqlirtError(
                f"Data row {row + 1} of {sheet.label} has {text[row]!r} in the column "
                f"{column.name!r}, which holds {expected}. Correct it, or download the file again."
            )
        return cast

    return recode(text, convert)


def _cast(
    values: pl.Series, dtype: type[pl.DataType], is_month_first: bool
) -> tuple[pl.Series, str]:
    """Null where a value does not fit, and what would have."""
    if dtype is pl.Date:
        return _as_days(values, is_month_first), "dates such as 2024-01-31"
    if dtype is pl.Boolean:
        truth = {"true": True, "false": False, "1": True, "0": False}
        cast = values.str.to_lowercase().replace_strict(truth, default=None, return_dtype=dtype)
        return cast, "true or false"
    numbers = read_numbers(values)
    if dtype.is_float():
        return numbers.set(~numbers.is_finite().fill_null(False), None), "numbers"
    is_whole = (numbers == numbers.round()) & (numbers.abs() < _LARGEST_EXACT)
    return numbers.set(~is_whole.fill_null(False), None).cast(dtype, strict=False), "whole numbers"


def _as_days(values: pl.Series, is_month_first: bool = False) -> pl.Series:
    """Where the column has no one reading as days, null begins at the value that rules it out."""
    present = values.drop_nulls()
    readings = read_dates(present) if len(present) else []
    if not readings:
        n_read = bisect_left(
            range(len(present)), True, key=lambda k: not read_dates(present[: k + 1])
        )
        present = present[:n_read]
        readings = read_dates(present)[:1] if n_read else []
    if readings and (len(readings) == 1 or is_month_first):
        days = readings[0].dt.date()
        if (readings[0] == days.cast(pl.Datetime)).all():
            return values.replace_strict(present, days, default=None, return_dtype=pl.Date)
    return pl.Series(dtype=pl.Date).clear(len(values))


def _as_key(texts: pl.Series) -> pl.Series:
    return _as_integers(texts) if len(texts) and texts.str.contains(_WHOLE).all() else texts


def _as_integers(texts: pl.Series) -> pl.Series:
    return texts.str.replace(r"\..*", "").cast(pl.Int64)


def _as_written(texts: pl.Series, by_role: Conversion | None) -> pl.Series:
    if len(texts) and texts.str.contains(_INTEGER).all():  # most columns, and the quickest
        return texts.cast(pl.Int64)
    values = _without_markers(texts).str.replace("^\u2212", "-")
    if not values.count():
        return values
    if values.str.contains(_WHOLE).all():
        return _as_integers(values)
    if values.str.contains(_DECIMAL).all():
        numbers = _whole_if_exact(values.cast(pl.Float64))
        # 1.1 and 1.10 may be two questions, but -0.0 is only what rounding leaves.
        nonzero = numbers != 0
        is_merged = numbers.dtype.is_float() and (
            numbers.filter(nonzero).n_unique() < values.filter(nonzero).n_unique()
        )
        return values if is_merged and by_role is not read_numbers else numbers
    if convert := by_role or (_as_days if values.str.contains(_ISO_DAY).all() else None):
        converted = convert(values)
        return converted if converted.count() == values.count() else texts
    return texts


def _without_markers(texts: pl.Series) -> pl.Series:
    return texts.set(texts.str.to_lowercase().is_in(NO_VALUE), None)


def _whole_if_exact(column: pl.Series) -> pl.Series:
    """Stata, SPSS, R and pandas hold codes and ids as floating-point numbers."""
    if not column.dtype.is_float():
        return column
    column = column.fill_nan(None)
    is_whole = ((column == column.round()) & (column.abs() < _LARGEST_EXACT)).all()
    return column.cast(pl.Int64) if is_whole else column
