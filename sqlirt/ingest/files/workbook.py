"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection

import polars as pl

from sqlirt import limits
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.files.libraries import damaged, reader_for
from sqlirt.ingest.files.sheet import (
    HEAD_ROWS,
    Sheet,
    check_shape,
    folded,
    from_grid,
    header_position,
    no_rows,
)
from sqlirt.ingest.files.unpack import File
from sqlirt.spec.values import key_text

_EXTENT = re.compile(r'dimension ref="[A-Z]+[0-9]+:([A-Z]{1,3})([0-9]{1,9})"')


def read_workbook(file: File, chosen: str | None, wanted: Collection[str]) -> Sheet:
    calamine = reader_for("python_calamine", file, "Excel")
    grids = {}
    with damaged(file, "Excel", calamine.CalamineError, zipfile.BadZipFile, zlib.error):
        _check_extents(file)
        book = calamine.load_workbook(io.BytesIO(file.data))
        if chosen not in (None, *book.sheet_names):
            raise SqlirtError(
                f"{file.label} has no sheet {chosen!r}. It has {listed(book.sheet_names)}."
            )
        for name in book.sheet_names if chosen is None else [chosen]:
            cells = book.get_sheet_by_name(name, load_merged_cells=False)
            check_shape(file.label, cells.height, cells.width)
            if cells.height > 1 and cells.width > 1:
                rows = [list(map(_cell_text, row)) for row in cells.to_python()]
                grids[name] = pl.DataFrame(rows[header_position(rows[:HEAD_ROWS]) :], orient="row")
    if not grids:
        raise no_rows(file.label)
    needed = set(map(folded, wanted))
    fitting = [
        name for name, grid in grids.items() if needed <= {folded(c or "") for c in grid.row(0)}
    ]
    if len(grids) > 1 and len(fitting) != 1:
        raise SqlirtError(
            f"{file.label} has tables on the sheets {listed(grids)}. Choose one with --sheet."
        )
    [name] = fitting or grids
    notes = [f"{file.label}: read the sheet {name!r}."] if len(grids) > 1 else []
    return from_grid(file.label, grids[name], notes)


def _check_extents(file: File) -> None:
    """The reader sets memory aside for every cell up to the last, and aborts where it cannot."""
    if not file.data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
        for name in archive.namelist():
            with archive.open(name) as part:
                if not (extent := _EXTENT.search(part.read(4096).decode("latin-1"))):
                    continue
            letters, n_rows = extent.groups()
            n_columns = sum((ord(c) - ord("@")) * 26**i for i, c in enumerate(reversed(letters)))
            if int(n_rows) * n_columns > limits.MAX_WORKBOOK_CELLS:
                raise SqlirtError(
                    f"A sheet of {file.label} reaches to the cell {letters}{n_rows}, past the "
                    f"limit of {limits.MAX_WORKBOOK_CELLS:,} cells. Delete any stray cells, "
                    "or save it as CSV."
                )


def _cell_text(value: object) -> str:
    """One column may mix numbers, text and dates, so all are typed later, as a CSV file's are."""
    return key_text(value) if isinstance(value, bool | float) else str(value)
