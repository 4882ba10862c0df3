"""Types for columns that were read as text. A cast that would change a value is not made."""

import re
from collections.abc import Collection

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.sheet import Sheet

# How R, pandas, Stata, databases and spreadsheets write that there is no value.
NO_VALUE = ["na", "n/a", "#n/a", "nan", "null", ".", "<na>", "\\n", "0000-00-00"]

_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
_WHOLE = r"^(0|-?[1-9][0-9]{0,17})(\.0+)?$"
_DECIMAL = r"^[-+]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?$"
_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}(,[0-9]{3})?$"
_YEAR_FIRST = r"^([0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2})(?:[ T]00:00:00(?:\.0+)?)?$"
_YEAR_LAST = r"^([0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4})$"
_DATE_SPELLINGS = ((_YEAR_FIRST, "%Y-%m-%d"), (_YEAR_LAST, "%m-%d-%Y"), (_YEAR_LAST, "%d-%m-%Y"))
_LARGEST_EXACT = 2**53


def typed(sheet: Sheet, keys: Collection[str] = ()) -> pl.DataFrame:
    """Give each column its type. Keys stay as written unless all are plain whole numbers."""
    if not sheet.is_text:
        return pl.DataFrame([_whole_if_exact(column) for column in sheet.frame])
    return pl.DataFrame([_from_text(c, c.name in keys, sheet.decimal_comma) for c in sheet.frame])


def required(sheet: Sheet, column: pl.Series, dtype: type[pl.DataType]) -> pl.Series:
    """Cast a column whose type a published format fixes, or name the value that does not fit."""
    text = column.cast(pl.String)
    if dtype is pl.String:
        return text
    values = _values(text.drop_nulls().unique())
    cast, expected = _cast(values, dtype, sheet.decimal_comma)
    if cast.has_nulls():
        row = text.is_in(values.filter(cast.is_null()).implode()).arg_true()[0]
        raise SqlirtError(
            f"Data row {row + 1} of {sheet.label} has {text[row]!r} in the column "
            f"{column.name!r}, which holds {expected}. Correct it, or download the file again."
        )
    return _replaced(text, values, cast)


def _cast(
    values: pl.Series, dtype: type[pl.DataType], decimal_comma: bool
) -> tuple[pl.Series, str]:
    """Null where a value does not fit, and what would have."""
    if dtype is pl.Date:
        return _dates(values), "dates such as 2024-01-31"
    if dtype is pl.Boolean:
        truth = {"true": True, "false": False}
        return values.replace_strict(truth, default=None, return_dtype=dtype), "true or false"
    numbers = _plain_digits(values, decimal_comma).cast(pl.Float64, strict=False)
    if dtype.is_float():
        return numbers.set(~numbers.is_finite().fill_null(False), None), "numbers"
    is_whole = (numbers == numbers.round()) & (numbers.abs() < _LARGEST_EXACT)
    return numbers.set(~is_whole.fill_null(False), None).cast(dtype, strict=False), "whole numbers"


def _dates(values: pl.Series) -> pl.Series:
    """Spreadsheets write 1/31/2024 or 31.1.2024, and only a day past 12 tells which is meant."""
    readings = [
        values.str.extract(pattern).str.replace_all("[./]", "-").str.to_date(order, strict=False)
        for pattern, order in _DATE_SPELLINGS
    ]
    whole = [dates for dates in readings if not dates.has_nulls()]
    return whole[0] if whole and whole[0].equals(whole[-1]) else readings[0]


def _from_text(text: pl.Series, is_key: bool, decimal_comma: bool) -> pl.Series:
    distinct = text.drop_nulls().unique()
    if distinct.str.contains(_INTEGER).all() and len(distinct):  # most columns, and the quickest
        return text.cast(pl.Int64)
    values = distinct if is_key else _values(distinct)
    if values.is_empty():
        return text if is_key else _replaced(text, values, values)
    if is_key and not values.str.contains(_WHOLE).all():
        return text
    if re.match("[0-9]+[-/.][0-9]+[-/.]", values[0]) and not (dates := _dates(values)).has_nulls():
        return _replaced(text, values, dates)
    # 1,234 alone may be a thousand and more, or one and a bit.
    digits = _plain_digits(values, decimal_comma and not values.str.contains(_THOUSANDS).all())
    if digits.str.contains(_WHOLE).all():
        return _replaced(text, values, digits.str.replace(r"\..*", "").cast(pl.Int64))
    if not digits.str.contains(_DECIMAL).all():
        return text
    numbers = _whole_if_exact(digits.cast(pl.Float64))
    # 1.1 and 1.10 may be two questions.
    if numbers.dtype.is_float() and numbers.n_unique() < len(values):
        return _replaced(text, values, digits)
    return _replaced(text, values, numbers)


def _values(distinct: pl.Series) -> pl.Series:
    return distinct.filter(~distinct.str.to_lowercase().is_in(NO_VALUE))


def _plain_digits(values: pl.Series, decimal_comma: bool) -> pl.Series:
    digits = values.str.normalize("NFKC").str.replace("\u2212", "-", literal=True)
    return digits.str.replace(",", ".", literal=True) if decimal_comma else digits


def _replaced(text: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    if old.is_empty():
        return pl.repeat(None, len(text), dtype=new.dtype, eager=True).alias(text.name)
    return text.replace_strict(old, new, default=None, return_dtype=new.dtype)


def _whole_if_exact(column: pl.Series) -> pl.Series:
    """Stata, SPSS and pandas hold codes and ids as floating-point numbers."""
    if not column.dtype.is_float():
        return column
    column = column.fill_nan(None)
    is_whole = ((column == column.round()) & (column.abs() < _LARGEST_EXACT)).all()
    return column.cast(pl.Int64) if is_whole else column
