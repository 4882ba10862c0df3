"""A file's table, and where it stands among titles, empty rows and totals."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from sqlirt import limits
from sqlirt.errors import SqlirtError, listed

HEAD_ROWS = 50  # how far down the header may stand

_TOTAL = r"(?i)^((grand )?totals?|sum):?$"
_QUALTRICS = '{"ImportId":'  # its header goes on for two more rows: the questions, then these
_NUMBER = re.compile(r"[-+]?[\d.,]+")


@dataclass(frozen=True)
class Sheet:
    label: str
    frame: pl.DataFrame
    is_text: bool = False  # the columns have no types yet
    decimal_comma: bool = False
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    column_comments: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # what the reader decided, for the user to see


def folded(name: str) -> str:
    """What `comment-id`, `Comment ID` and `commentId` have in common."""
    return re.sub(r"[\W_]", "", name.casefold())


def check_shape(label: str, n_rows: int, n_columns: int) -> None:
    if n_columns > limits.MAX_FILE_COLUMNS:
        raise SqlirtError(
            f"{label} has {n_columns:,} columns, and the limit is {limits.MAX_FILE_COLUMNS:,}. "
            "Save fewer columns, or one row for each vote."
        )
    if n_rows * n_columns > limits.MAX_FILE_CELLS:
        raise SqlirtError(
            f"{label} has {n_rows * n_columns:,} cells, and the limit is "
            f"{limits.MAX_FILE_CELLS:,}. Fit it in place, as a view in DuckDB."
        )


def header_position(rows: Sequence[Sequence[str | None]]) -> int:
    """The first row that names most columns. Titles and rows of group names fill too few."""
    filled = [[cell.strip() for cell in row if cell and cell.strip()] for row in rows]
    width = max(map(len, filled), default=0)
    for position, cells in enumerate(filled):
        if len(cells) <= 0.6 * width:
            continue
        below = filled[position + 1] if position + 1 < len(filled) else []
        repeats_groups = len(set(cells)) <= 0.6 * len(cells)
        if not (repeats_groups and _could_be_names(below, len(cells))):
            return position
    return 0


def _could_be_names(cells: Sequence[str], width: int) -> bool:
    return len(set(cells)) == len(cells) >= width and not any(map(_NUMBER.fullmatch, cells))


def from_grid(label: str, grid: pl.DataFrame, notes: Sequence[str] = ()) -> Sheet:
    """Make a table of text cells whose first row is the header."""
    grid = pl.DataFrame([_tidy(column) for column in grid])
    if all(column.has_nulls() for column in grid):
        grid = grid.filter(pl.any_horizontal(pl.all().is_not_null()))
    if grid.height < 2:
        raise no_rows(label)
    body = grid.slice(1)
    names = {
        column: name or f"column_{position}"
        for position, (column, name) in enumerate(grid.row(0, named=True).items(), 1)
        if name or body[column].count()
    }
    check_names(label, list(names.values()))
    body = body.select(*names).rename(names)
    questions = {}
    if body.height > 1 and all(cell and cell.startswith(_QUALTRICS) for cell in body.row(1)):
        questions = {name: text for name, text in body.row(0, named=True).items() if text}
        body = body.slice(2)
        if body.is_empty():
            raise no_rows(label)
    if total := _total_label(body):
        body = body.head(-1)
        notes = (*notes, f"{label}: the last row, {total!r}, was left out.")
    return Sheet(label, body, is_text=True, column_comments=questions, notes=tuple(notes))


def _tidy(cells: pl.Series) -> pl.Series:
    """No spaces around a value, and one spelling of each accent. Most columns need neither."""
    if not cells.unique().str.contains(r"^\s|\s$|^$|[^\x01-\x7f]").any():
        return cells
    spaced = cells.str.replace_all("[\x00\xa0\u202f]", " ")  # padding, and no-break spaces
    return spaced.str.strip_chars().str.normalize("NFC").replace("", None)


def check_names(label: str, names: Sequence[str]) -> None:
    counts = Counter(name.casefold() for name in names)
    if repeated := sorted({name for name in names if counts[name.casefold()] > 1}):
        raise SqlirtError(
            f"The header of {label} repeats {listed(repeated)}. "
            "Its first row must give each column a name of its own, whatever the letter case."
        )
    # DuckDB, Polars and Arrow each take such a name for something else.
    if odd := [name for name in names if "\0" in name or re.fullmatch(r"\*|\^.*\$", name, re.S)]:
        raise SqlirtError(f"{label} has a column named {listed(odd)}. Give it a plainer name.")


def no_rows(label: str) -> SqlirtError:
    return SqlirtError(f"{label} has no rows of data under a header. Export it again.")


def _total_label(body: pl.DataFrame) -> str | None:
    last = body.row(-1, named=True)
    column = next(name for name, cell in last.items() if cell is not None)
    is_total = re.match(_TOTAL, last[column]) and body[column].str.contains(_TOTAL).sum() == 1
    return last[column] if is_total and body.height > 1 else None
