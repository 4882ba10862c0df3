"""A grid of text cells as a table: where its header is, what it names, and what is no data."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import polars as pl

from sqlirt.ingest.files.columns import distinct, may_hold, recode, typed
from sqlirt.ingest.files.doubts import LAYOUT_OPTIONS, NUMBER, doubt_about
from sqlirt.ingest.files.sheet import (
    MOST_HEADER_ROWS,
    ReadOptions,
    Sheet,
    check_names,
    check_shape,
    no_rows,
    repeated_names,
)

HEAD_ROWS = 50  # how far down the header may stand
OPTIONS = ("header_rows", "subjects_in_columns")

_TOTAL = r"(?i)^((grand )?totals?|sum):?$"
_QUALTRICS = re.compile(r"\{.ImportId.:")  # the third row of its header, under the questions
_ERROR_CELL = r"^#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|DATA!|#{3,})$"

Row = Sequence[str | None]


def header_position(rows: Sequence[Row], options: ReadOptions) -> int:
    """The first row that names most columns, or where a layout is given, that is no title."""
    filled = [[cell.strip() for cell in row if cell and cell.strip()] for row in rows]
    if not options.given.isdisjoint(OPTIONS):
        least = 1 if options.header_rows == 0 else 2
        return next((position for position, cells in enumerate(filled) if len(cells) >= least), 0)
    width = max(map(len, filled), default=0)
    for position, cells in enumerate(filled):
        # Titles and rows of group names fill too few cells, or repeat them.
        if len(cells) <= 0.6 * width:
            continue
        below = filled[position + 1] if position + 1 < len(filled) else []
        repeats_groups = len(set(cells)) <= 0.6 * len(cells)
        if not (repeats_groups and _could_be_names(below, len(cells))):
            return position
    return 0


def _could_be_names(cells: Sequence[str], width: int) -> bool:
    return len(set(cells)) == len(cells) >= width and not any(map(NUMBER.fullmatch, cells))


def from_grid(label: str, grid: pl.DataFrame, options: ReadOptions, *notes: str) -> Sheet:
    """`grid` starts with its header."""
    grid = pl.DataFrame([_tidy(column) for column in grid])
    if all(column.has_nulls() for column in grid):
        grid = grid.filter(pl.any_horizontal(pl.all().is_not_null()))
    if grid.is_empty():
        raise no_rows(label)
    if options.subjects_in_columns:
        check_shape(label, grid.width, grid.height)
        grid = pl.DataFrame([c.cast(pl.String) for c in grid if c.count()]).transpose()
    n_header_rows = _count_header_rows(grid, options)
    header, body = grid.head(n_header_rows).rows(), grid.slice(n_header_rows)
    kept = [k for k, c in enumerate(body) if c.count() or any(row[k] for row in header)]
    header, body = [tuple(row[k] for k in kept) for row in header], body[:, kept]
    names = _column_names(header, kept)
    check_names(label, names, LAYOUT_OPTIONS)

    body, left_out = _without_other_rows(label, body, header)
    doubt = doubt_about(label, names, body, is_header_known=options.header_rows is not None)
    columns, error_cells = [], {}
    for name, cells in zip(names, body, strict=True):
        cells, error_cell = _without_errors(cells)
        columns.append(cells.alias(name))
        if error_cell:
            error_cells[name] = error_cell
            left_out.append(f"{label}: {error_cell} in {name!r} was read as an empty cell.")
    questions = {
        name: text
        for name, *cells in zip(names, *header, strict=True)
        if (text := " ".join(c for c in cells if c and c not in name and not _QUALTRICS.match(c)))
    }
    return Sheet(
        label,
        pl.DataFrame(columns),
        is_text=True,
        column_comments=questions,
        error_cells=error_cells,
        notes=(*notes, *left_out),
        doubt=doubt,
    )


def can_turn(sheet: Sheet) -> bool:
    """Whether it is a table of plain values that has its types, and does not say what they mean."""
    is_plain = not any(kind.is_nested() or kind == pl.Binary for kind in sheet.frame.dtypes)
    return is_plain and not sheet.is_text and sheet.mapping.keys() <= {"user_missing"}


def turned(sheet: Sheet, options: ReadOptions) -> Sheet:
    """A typed table with its subjects in columns, read as the same cells of a CSV file are."""
    columns = [
        pl.concat([pl.Series([cells.name]), cells.alias("").cast(pl.String)]).alias(str(position))
        for position, cells in enumerate(typed(sheet))
    ]
    return from_grid(sheet.label, pl.DataFrame(columns), options, *sheet.notes)


def _tidy(cells: pl.Series) -> pl.Series:
    """No spaces around a value, and one spelling of each accent and digit."""
    if not may_hold(cells, r"^\s|\s$|^$|[^\x01-\x7f]"):
        return cells

    def tidy(texts: pl.Series) -> pl.Series:
        texts = texts.str.replace_all("[\x00\xa0\u202f]", " ")  # padding, and no-break spaces
        texts = texts.str.replace_all("[\u200b\ufeff]", "").str.strip_chars().str.normalize("NFC")
        plain = texts.str.normalize("NFKC")
        is_wide_number = texts.str.contains("^[\uff0b-\uff19+-9]+$")
        return plain.zip_with(is_wide_number, texts).replace("", None)

    return recode(cells, tidy)


def _without_errors(cells: pl.Series) -> tuple[pl.Series, str | None]:
    texts = distinct(cells if may_hold(cells, _ERROR_CELL) else cells.clear())
    if (errors := texts.filter(texts.str.contains(_ERROR_CELL))).is_empty():
        return cells, None
    blanks = dict.fromkeys(errors)
    return recode(cells, lambda texts: texts.replace(blanks)), errors.sort()[0]


def _count_header_rows(grid: pl.DataFrame, options: ReadOptions) -> int:
    if options.header_rows is not None:
        return options.header_rows
    if options.subjects_in_columns:
        # A date may stand before each item's number, and a bare matrix has neither.
        rows = grid.head(MOST_HEADER_ROWS).rows()
        is_bare = set(rows[0][1:]) <= {None, *chain(*rows[1:])}
        naming = (count for count, row in enumerate(rows, 1) if _names_all(row))
        return next(naming, 0 if is_bare else 1)
    is_qualtrics = grid.height > 2 and all(_QUALTRICS.match(cell or "") for cell in grid.row(2))
    return 3 if is_qualtrics else 1


def _names_all(row: Row) -> bool:
    """The first column may hold row names, and have no name itself."""
    return all(row[1:]) and not repeated_names([cell for cell in row if cell])


def _column_names(header: Sequence[Row], positions: Sequence[int]) -> list[str]:
    """The first or the last row where it names every column, and else their parts joined."""
    names: Row = [None] * len(positions)
    if len(header) == 1 or (header and _names_all(header[0])):
        names = header[0]
    elif header and _names_all(header[-1]) and header[-1][0]:
        names = header[-1]
    elif header:
        # A question stands once, over the first of its columns.
        upper = [_filled_rightward(row) for row in header[:-1]]
        n_columns = Counter(upper[0])
        names = [
            top if top and n_columns[top] == 1 else " ".join(filter(None, (top, *rest)))
            for top, *rest in zip(*upper, header[-1], strict=True)
        ]
    return [name or f"column_{k + 1}" for name, k in zip(names, positions, strict=True)]


def _filled_rightward(row: Row) -> list[str]:
    filled: list[str] = []
    for cell in row:
        filled.append(cell or (filled[-1] if filled else ""))
    return filled


def _without_other_rows(
    label: str, body: pl.DataFrame, header: Sequence[Row]
) -> tuple[pl.DataFrame, list[str]]:
    """Joined files repeat their header, and a spreadsheet may end in totals."""
    notes = []
    if header and not body.is_empty() and header[0][-1] in distinct(body.to_series(-1)):
        cells = zip(body.columns, header[0], strict=True)
        same = (pl.col(column).cast(pl.String).eq_missing(cell) for column, cell in cells)
        if n_repeats := (is_header := body.select(pl.all_horizontal(same)).to_series()).sum():
            body = body.filter(~is_header)
            notes.append(f"{label}: {n_repeats} row(s) that repeat the header were left out.")
    if body.height > 1:
        column, cell = next((c, v) for c, v in body.row(-1, named=True).items() if v is not None)
        if re.match(_TOTAL, cell) and not distinct(body[column][:-1]).str.contains(_TOTAL).any():
            body = body.head(-1)
            notes.append(f"{label}: the last row, {cell!r}, was left out.")
    return body, notes
