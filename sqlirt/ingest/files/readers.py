"""One reader for each kind of file, chosen by its first bytes."""

import io
import re
from collections.abc import Collection

import chardet
import polars as pl
import pyarrow as pa
import pyarrow.parquet

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.libraries import damaged, reader_for
from sqlirt.ingest.files.sheet import (
    Sheet,
    check_names,
    check_shape,
    no_rows,
)
from sqlirt.ingest.files.unpack import File
from sqlirt.ingest.files.workbook import read_workbook
from sqlirt.spec.values import key_text

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STATA = re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01")
_SPSS = (b"$FL2", b"$FL3")

# A few accented names are too little to tell code pages apart, so only the usual ones compete.
_USUAL_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]


def read_binary(file: File, sheet: str | None, wanted: Collection[str]) -> Sheet | None:
    """The table in a Parquet, Excel, Stata or SPSS file. None for any other file."""
    if file.data.startswith(_WORKBOOK):
        return read_workbook(file, sheet, wanted)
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
    with damaged(file, "Parquet", pa.ArrowException, OSError, pl.exceptions.PolarsError):
        parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(file.data))
        check_shape(file.label, parquet.metadata.num_rows, parquet.metadata.num_columns)
        check_names(file.label, parquet.schema_arrow.names)
        table = parquet.read().unify_dictionaries()
        frame = pl.DataFrame(table)
    if frame.is_empty():
        raise no_rows(file.label)
    # A factor's levels have an order, which plain text would lose.
    inputs = {
        column.name: {str(level): str(level) for level in values.chunk(0).dictionary.to_pylist()}
        for column, values in zip(table.schema, table.columns, strict=True)
        if pa.types.is_dictionary(column.type) and column.type.ordered
    }
    as_text = pl.selectors.categorical() | pl.selectors.enum() | pl.selectors.by_dtype(pl.Null)
    return Sheet(file.label, frame.with_columns(as_text.cast(pl.String)), value_labels=inputs)


def _read_labelled(file: File, kind: str, function: str) -> Sheet:
    pyreadstat = reader_for("pyreadstat", file, kind)
    read = getattr(pyreadstat, function)
    failures = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError)
    with damaged(file, kind, *failures):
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
