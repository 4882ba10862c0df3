"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
import zlib
from typing import TYPE_CHECKING

import polars as pl

from sqlirt import limits
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.files import grid
from sqlirt.ingest.files.libraries import damaged, reader_for
from sqlirt.ingest.files.sheet import Reader, ReadOptions, Sheet, check_shape, folded, no_rows
from sqlirt.ingest.files.unpack import File
from sqlirt.spec.values import key_text

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_CELL = rb"([A-Z]{1,3})([0-9]{1,9})"
_STATED_END = re.compile(rb'dimension ref="[A-Z]+[0-9]+:' + _CELL)
_FILLED_CELL = re.compile(rb'c [^>]*?\br="' + _CELL + rb'"[^>/]*>\s*<[^/]')


def _read(file: File, options: ReadOptions) -> Sheet:
    calamine = reader_for("python_calamine", file, "Excel")
    chosen, grids = options.sheet, {}
    with damaged(file, "Excel", calamine.CalamineError, zipfile.BadZipFile, zlib.error):
        _check_extents(file)
        book = calamine.load_workbook(io.BytesIO(file.data))
        if chosen not in (None, *book.sheet_names):
            raise SqlirtError(
                f"{file.label} has no sheet {chosen!r}. It has {listed(book.sheet_names)}."
            )
        for name in book.sheet_names if chosen is None else [chosen]:
            try:
                cells = book.get_sheet_by_name(name, load_merged_cells=True)
                merged = cells.merged_cell_ranges
            except calamine.MergedCellsNotSupported:
                cells, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
            check_shape(file.label, cells.height, cells.width)
            if cells.height > 1 and cells.width > 1:
                grids[name] = _grid(cells, merged, options)
    if not grids:
        raise no_rows(file.label)
    needed = set(map(folded, options.wanted))
    fitting = [name for name, cells in grids.items() if needed <= set(map(folded, cells.row(0)))]
    if len(grids) > 1 and len(fitting) != 1:
        raise SqlirtError(
            f"{file.label} has tables on the sheets {listed(grids)}. Choose one with --sheet."
        )
    [name] = fitting or grids
    notes = [f"{file.label}: read the sheet {name!r}."] if len(grids) > 1 else []
    return grid.from_grid(file.label, grids[name], options, *notes)


def _grid(
    cells: "CalamineSheet",
    merged: list[tuple[tuple[int, int], tuple[int, int]]],
    options: ReadOptions,
) -> pl.DataFrame:
    """From the header down. A merged cell's value is in each cell that it covers."""
    rows = [list(map(_cell_text, row)) for row in cells.to_python(preserve_errors=True)]
    header = grid.header_position(rows[: grid.HEAD_ROWS], options)
    below = header + (1 if options.header_rows is None else options.header_rows)
    first_row, first_column = cells.start or (0, 0)
    for (top, left), (bottom, right) in merged:
        top, left = top - first_row, left - first_column
        if 0 <= top < len(rows) and 0 <= left < cells.width:
            # In the header, a name that spans columns is told by the blanks after it.
            end = min(right - first_column + 1, cells.width) if top >= below else left + 1
            last = bottom - first_row + 1
            for row in rows[top : last if top >= below else min(last, below)]:
                row[left:end] = [rows[top][left]] * (end - left)
    return pl.DataFrame(rows[header:], orient="row")


def _check_extents(file: File) -> None:
    """The reader sets memory aside for every cell up to the last value, and aborts if it cannot."""
    if not file.data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
        for name in archive.namelist():
            with archive.open(name) as part:
                stated = _STATED_END.findall(part.read(4096))
            # The stated end also counts empty cells that only have a colour.
            if _is_too_far(stated) and _is_too_far(
                filled := _FILLED_CELL.findall(archive.read(name))
            ):
                last = b"".join(max(filled, key=lambda cell: _column(cell[0]) * int(cell[1])))
                raise SqlirtError(
                    f"A sheet of {file.label} reaches to the cell {last.decode()}, past the "
                    f"limit of {limits.MAX_WORKBOOK_CELLS:,} cells. Delete any stray cells, "
                    "or save it as CSV."
                )


def _is_too_far(cells: list[tuple[bytes, bytes]]) -> bool:
    n_columns = max(map(_column, {letters for letters, _ in cells}), default=0)
    return n_columns * max((int(row) for _, row in cells), default=0) > limits.MAX_WORKBOOK_CELLS


def _column(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))


def _cell_text(value: object) -> str:
    """One column may mix numbers, text and dates, so all are typed later, as a CSV file's are."""
    if isinstance(value, bool | float):
        return key_text(value)
    return str(getattr(value, "value", value))  # an error has its text there, such as #REF!


READER = Reader(re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0").match, _read, ["sheet", *grid.OPTIONS])
