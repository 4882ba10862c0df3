"""JSON Lines, and a JSON list of the same records. A record is a row."""

import io
import re

import polars as pl

from sqlirt import limits
from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.sheet import (
    Reader,
    ReadOptions,
    Sheet,
    check_names,
    check_shape,
    repeated_names,
)
from sqlirt.ingest.files.unpack import File

# The layout of py-irt: a subject, and an object of its responses by item.
_SUBJECT, _RESPONSES = "subject_id", "responses"


def _read(file: File, _: ReadOptions) -> Sheet:
    read = pl.read_json if file.data.lstrip().startswith(b"[") else pl.read_ndjson
    try:
        records = read(io.BytesIO(file.data), infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0][:200]
        raise SqlirtError(
            f"{file.label} cannot be read as JSON Lines ({reason}). Write each record as one "
            "object on a line of its own. Of LegiScan's data sets, load those in CSV."
        ) from error
    is_by_item = _SUBJECT in records and records.schema.get(_RESPONSES) == pl.Struct
    columns = [leaf for column in records for leaf in _leaves(column)]
    names = [column.name for column in columns]
    if is_by_item and (repeated_names(names) or len(names) > limits.MAX_FILE_COLUMNS):
        return _long(file, records)
    if repeated_names(names):
        columns = [leaf for column in records for leaf in _leaves(column, is_qualified=True)]
    check_names(file.label, [column.name for column in columns])
    check_shape(file.label, records.height, len(columns))
    mapping = {}
    if is_by_item:
        items = ["*"] if records.width == 2 else records[_RESPONSES].struct.fields
        mapping = {"subject": _SUBJECT, "wide": items}
    doubt = f"{file.label} is one JSON document, and no table. Write a record for each row."
    return Sheet(
        file.label,
        pl.DataFrame(columns),
        mapping=mapping,
        doubt=doubt if len(records) < 2 else None,
    )


def _leaves(column: pl.Series, is_qualified: bool = False) -> list[pl.Series]:
    """The keys of an inner object are columns of their own."""
    if column.dtype != pl.Struct:
        return [column.cast(pl.String) if column.dtype == pl.Null else column]
    prefix = f"{column.name}." if is_qualified else ""
    fields = (inner.alias(prefix + inner.name) for inner in column.struct.unnest())
    return [leaf for inner in fields for leaf in _leaves(inner, is_qualified)]


def _long(file: File, records: pl.DataFrame) -> Sheet:
    """For items that cannot all be columns."""
    subjects = records[_SUBJECT]
    votes = pl.concat(
        (
            pl.DataFrame({_SUBJECT: subjects, "item": responses.name, "response": responses})
            for responses in _leaves(records[_RESPONSES])
            if responses.null_count() < len(responses)
        ),
        how="vertical_relaxed",
    )
    return Sheet(file.label, votes.drop_nulls("response"), mapping={"subject": _SUBJECT})


READER = Reader(re.compile(rb'\s*(\[\s*)?\{\s*"(\\.|[^"\\])*"\s*:').match, _read)
