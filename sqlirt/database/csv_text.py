"""Results as CSV in which users' text stays text."""

from pathlib import Path
from typing import BinaryIO

import polars as pl
import polars.selectors as cs


def write_csv(frame: pl.DataFrame, file: Path | BinaryIO, include_bom: bool) -> None:
    """Write CSV in which no text runs as a formula. The BOM tells Excel that it is UTF-8."""
    inert = frame.with_columns(_inert(pl.col(name)) for name in frame.select(cs.string()).columns)
    inert.columns = pl.select(_inert(pl.lit(pl.Series(frame.columns)))).to_series().to_list()
    # Quotes keep a semicolon from starting a cell.
    inert.write_csv(file, include_bom=include_bom, quote_style="non_numeric")


def _inert(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = text.str.contains(r"^(\s*[=+\-@]|[\t\r\n])") & ~text.str.contains(
        r"^-\d+(\.\d+)?$"
    )
    return pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text)
