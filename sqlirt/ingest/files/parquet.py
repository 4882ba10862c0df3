"""Parquet files."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from sqlirt.ingest.files.libraries import damaged
from sqlirt.ingest.files.sheet import Reader, ReadOptions, Sheet, check_names, check_shape
from sqlirt.ingest.files.unpack import File


def _read(file: File, _: ReadOptions) -> Sheet:
    with damaged(file, "Parquet", pa.ArrowException, OSError, pl.exceptions.PolarsError):
        parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(file.data))
        check_shape(file.label, parquet.metadata.num_rows, parquet.metadata.num_columns)
        check_names(file.label, parquet.schema_arrow.names)
        table = parquet.read().unify_dictionaries()
        frame = pl.DataFrame(table)
    # A factor's levels have an order, which plain text would lose.
    levels = {
        column.name: {str(level): str(level) for level in values.chunk(0).dictionary.to_pylist()}
        for column, values in zip(table.schema, table.columns, strict=True)
        if pa.types.is_dictionary(column.type) and column.type.ordered and len(values)
    }
    as_text = pl.selectors.categorical() | pl.selectors.enum() | pl.selectors.by_dtype(pl.Null)
    return Sheet(file.label, frame.with_columns(as_text.cast(pl.String)), value_labels=levels)


READER = Reader(lambda data: data.startswith(b"PAR1") and b"\0" in data[:4096], _read)
