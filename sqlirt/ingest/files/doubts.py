"""Signs that a grid was not read as its author laid it out."""

import re
from collections.abc import Sequence

import polars as pl

from sqlirt.errors import listed
from sqlirt.ingest.files.columns import NO_VALUE

NUMBER = re.compile(r"[-+]?[\d.,]+")

LAYOUT_OPTIONS = (
    "If the file has no header, give --header-rows 0; if its header has two rows, --header-rows 2; "
    "and if each subject is a column, --subjects-in-columns."
)

_ROWS_SEEN, _COLUMNS_SEEN = 300, 100
_FEWEST_ROWS = 4
_NEARLY_ALL = 0.8


def doubt_about(
    label: str, names: Sequence[str], body: pl.DataFrame, is_header_known: bool
) -> str | None:
    """A message with the cause and the remedy, or None where the table looks sound."""
    if len(names) == 1:
        return (
            f"{label} has one column: no comma, semicolon, tab or bar parts {names[0][:60]!r}. "
            "Name another sign with --separator, as in --separator space. A file of fixed-width "
            "fields, other than .ord, must first be saved as CSV."
        )
    if is_header_known or body.is_empty():
        return None
    seen = range(0, len(names), -(-len(names) // _COLUMNS_SEEN))
    columns = {names[k]: body.to_series(k).head(_ROWS_SEEN).to_list() for k in seen}
    if _header_is_data(columns):
        return (
            f"The first row of {label}, {listed(names, 5)}, is data, as its cells recur below it. "
            "Give --header-rows 0 for a file with no header, or --header-rows 1 if that is one."
        )
    if texts := _header_texts_below(columns):
        return (
            f"The row under the header of {label} is no data: it has {listed(texts, 3)} where the "
            "other rows have codes. Give --header-rows 2 (or more) if the header goes on, "
            "--subjects-in-columns if each subject is a column, or --header-rows 1 if it is data."
        )
    return None


def _header_is_data(columns: dict[str, list[str | None]]) -> bool:
    numbers = [int(name) for name in columns if re.fullmatch("[0-9]{1,9}", name)]
    if len(numbers) > 2 and numbers == sorted(numbers):
        return False  # items are often numbered as their codes are
    return 2 * sum(name in cells for name, cells in columns.items()) > len(columns)


def _header_texts_below(columns: dict[str, list[str | None]]) -> list[str]:
    """The first row's texts, where nearly every column of codes or numbers has one of its own."""
    n_coded, texts = 0, []
    for first, *below in columns.values():
        rest = [cell for cell in below if cell and cell.lower() not in NO_VALUE]
        values = set(rest)
        if not first or len(rest) < _FEWEST_ROWS:
            continue
        if 2 * len(values) <= len(rest) or all(map(NUMBER.fullmatch, values)):
            n_coded += 1
            if not (first in values or NUMBER.fullmatch(first) or first.lower() in NO_VALUE):
                texts.append(first)
    return texts if len(set(texts)) > 1 and len(texts) >= _NEARLY_ALL * n_coded else []
