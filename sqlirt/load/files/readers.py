"""One reader for each kind of file, chosen by its first bytes."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import chardet
import polars as pl
import pyarrow as pa
import pyarrow.parquet

from sqlirt.errors import SqlirtError, listed
from sqlirt.load.files.sheet import (
    HEAD_ROWS,
    Sheet,
    check_names,
    check_shape,
    folded,
    from_grid,
    header_position,
    no_rows,
)
from sqlirt.load.files.unpack import File
from sqlirt.spec.values import key_text

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STATA = re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01")
_SPSS = (b"$FL2", b"$FL3")

# A few accented names are too little to tell code pages apart, so only the usual ones compete.
_USUAL_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]


def read_binary(file: File, sheet: str | None, wanted: Collection[str]) -> Sheet | None:
    """The table in a Parquet, Excel, Stata or SPSS file. None for any other file."""
    if file.data.startswith(_WORKBOOK):
        return _read_workbook(file, sheet, wanted)
    if sheet is not None and not file.is_packed:
        raise SqlirtError(f"{file.label} is not a workbook, so it has no sheets. Leave out sheet.")
    if file.data.startswith(b"PAR1") and b"\0" in file.data[:4096]:
        return _read_parquet(file)
    if _STATA.match(file.data):
        return _read_labelled(file, "Stata", "read_dta")
    if file.data.startswith(_SPSS):
        return _read_labelled(file, "SPSS", "read_sav")
    return None


def decode(file: File, encoding: str | None) -> tuple[str, str]:
    """The text of a file, and the encoding in which it was read."""
    size = max(len(file.data), 1)  # the first accent may come late
    encoding = (
        encoding
        or chardet.detect(file.data, max_bytes=size, include_encodings=_USUAL_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise SqlirtError(
            f"{file.label} is not Parquet, Excel, Stata or SPSS, nor text in UTF-8, UTF-16 or "
            "Windows-1252. If it is text, name its encoding, as in --encoding cp932."
        )
    try:
        return file.data.decode(encoding).removeprefix("\ufeff"), encoding
    except (LookupError, UnicodeError) as error:
        raise SqlirtError(
            f"{file.label} cannot be read as {encoding} ({error}). "
            "If it is text, name its encoding, as in --encoding cp932."
        ) from error


def _read_parquet(file: File) -> Sheet:
    with _damaged(file, "Parquet", pa.ArrowException, OSError, pl.exceptions.PolarsError):
        parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(file.data))
        check_shape(file.label, parquet.metadata.num_rows, parquet.metadata.num_columns)
        check_names(file.label, parquet.schema_arrow.names)
        table = parquet.read().unify_dictionaries()
        frame = pl.DataFrame(table)
    if frame.is_empty():
        raise no_rows(file.label)
    # A factor's levels have an order, which plain text would lose.
    orders = {
        column.name: {str(level): str(level) for level in values.chunk(0).dictionary.to_pylist()}
        for column, values in zip(table.schema, table.columns, strict=True)
        if pa.types.is_dictionary(column.type) and column.type.ordered
    }
    as_text = pl.selectors.categorical() | pl.selectors.enum() | pl.selectors.by_dtype(pl.Null)
    return Sheet(file.label, frame.with_columns(as_text.cast(pl.String)), value_labels=orders)


def _read_labelled(file: File, kind: str, function: str) -> Sheet:
    pyreadstat = _reader("pyreadstat", file, kind)
    read = getattr(pyreadstat, function)
    failures = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError)
    with _damaged(file, kind, *failures):
        _, about = read(io.BytesIO(file.data), metadataonly=True, output_format="dict")
        check_shape(file.label, about.number_rows or 0, about.number_columns)
        check_names(file.label, about.column_names)
        frame, about = read(io.BytesIO(file.data), output_format="polars")
    if frame.is_empty():
        raise no_rows(file.label)
    # These formats cannot leave a text out, only make it empty.
    frame = frame.with_columns(
        pl.col(pl.String).str.strip_chars().replace("", None), pl.col(pl.Null).cast(pl.String)
    )
    return Sheet(
        file.label,
        frame,
        value_labels={
            column: {key_text(code): labels[code] for code in sorted(labels, key=_code_order)}
            for column, labels in about.variable_value_labels.items()
        },
        column_comments={name: text for name, text in about.column_names_to_labels.items() if text},
    )


def _code_order(code: float | str) -> tuple[bool, float | str]:
    """Stata's missing codes are letters among numbers."""
    return isinstance(code, str), code


def _read_workbook(file: File, chosen: str | None, wanted: Collection[str]) -> Sheet:
    fastexcel = _reader("fastexcel", file, "Excel")
    with _damaged(file, "Excel", fastexcel.FastExcelError):
        book = fastexcel.read_excel(file.data)
        names = [name for name in book.sheet_names if chosen in (None, name)]
        if not names:
            raise SqlirtError(
                f"{file.label} has no sheet {chosen!r}. It has {listed(book.sheet_names)}."
            )
        grids = {}
        for name in names:
            cells = book.load_sheet(name, header_row=None, dtypes="string")
            check_shape(file.label, cells.height, cells.width)
            if cells.height > 1 and cells.width > 1:
                grid = cells.to_polars()
                grids[name] = grid.slice(header_position(grid.head(HEAD_ROWS).rows()))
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


def _reader(module: str, file: File, kind: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SqlirtError(
            f"{file.label} is a {kind} file, and reading it needs {module}. "
            'Install the extra `files`, as in pip install ".[files]".'
        ) from error


@contextmanager
def _damaged(file: File, kind: str, *failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failures as error:
        reason = str(error).partition("\n")[0]
        raise SqlirtError(
            f"{file.label} cannot be read as {kind} ({reason}). Download or save it again."
        ) from error
