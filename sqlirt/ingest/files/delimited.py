"""CSV and its kin. Arrow parses; every cell stays text, and a broken row is never skipped."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files import grid
from sqlirt.ingest.files.columns import may_hold
from sqlirt.ingest.files.sheet import Reader, ReadOptions, Sheet, check_shape, no_rows
from sqlirt.ingest.files.unpack import File
from sqlirt.ingest.pipeline import map_ahead
from sqlirt.threads import available_threads

_SEPARATORS = ",\t;|"
_HEAD_BYTES = 1 << 22
_BLOCK_BYTES = 1 << 22  # a row must fit in one
_BLOCK_BYTES_A_COLUMN = 1 << 12  # so that a very wide block has enough rows to encode
_PARTS_A_RELEASE = 16
_THREADS = 4  # more would wait for the parser
_WRAPPING = re.compile(rb"\s*(```\w*|\"?sep=.\"?)[\r\n]+")  # a code fence, or Excel's hint

Records = list[tuple[int, list[str]]]


class _Part(NamedTuple):
    """One column of one block: its distinct texts, null among them, and each cell's place."""

    texts: pa.Array
    codes: pa.Array  # in Arrow's pool, which unlike the heap gives back what is freed


def _read(file: File, options: ReadOptions) -> Sheet:
    label, data = file.label, file.data
    if wrapping := _WRAPPING.match(data):
        data = data[wrapping.end() :].rstrip().removesuffix(b"```")
    try:
        if options.separator == " ":
            data, options = _from_spaces(data), replace(options, separator=",")
        head = data[:_HEAD_BYTES].decode(errors="ignore")
        separator, start, width = _layout(label, head, options)
        above, head = head[:start], head[start:]
        data, lines_above = data[len(above.encode()) :], len(above.splitlines())
        if f'{separator} "' in head and f"{separator} " in _first_line(head):
            # Arrow takes a quote for plain text once a space has come before it.
            data = _written(
                csv.reader(_lines(data), delimiter=separator, skipinitialspace=True), separator
            )
        cells = _parse(label, data, separator, width, lines_above)
        if b'"' in data and any(may_hold(column, "[\r\n]") for column in cells):
            _check_quotes(label, data, separator, lines_above)
    except (csv.Error, pa.ArrowException) as error:
        raise SqlirtError(
            f"{label} cannot be read as a table ({error}). Look for a quote that is never closed."
        ) from error
    return grid.from_grid(label, cells, options)


def _layout(label: str, head: str, options: ReadOptions) -> tuple[str, int, int]:
    """The separator, where the header starts, and its count of fields."""
    signs = options.separator or _SEPARATORS
    check_shape(label, 1, 1 + max(map(_first_line(head).count, signs)))
    separator = max(signs, key=lambda separator: _regularity(_records(head, separator)))
    records = _records(head, separator)
    if not records:
        raise no_rows(label)
    # Rows with a stray separator are errors, and must not outvote the header.
    usual = _usual_width(records)
    start, header = records[grid.header_position([row[:usual] for _, row in records], options)]
    check_shape(label, 1, len(header))
    return separator, start, len(header)


def _records(head: str, separator: str) -> Records:
    """The first records that hold anything, each with its offset."""
    stream = io.StringIO(head, newline="")
    reader = csv.reader(iter(stream.readline, ""), delimiter=separator, skipinitialspace=True)
    records, start = [], 0
    try:
        for cells in islice(reader, grid.HEAD_ROWS):
            if any(cell.strip() for cell in cells):
                records.append((start, cells))
            start = stream.tell()
    except csv.Error:
        pass  # Under the wrong separator a whole row is one field, which may be too long.
    return records


def _usual_width(records: Records) -> int:
    counts = Counter(len(cells) for _, cells in records)
    return max(counts, key=lambda width: (width > 1, counts[width], width), default=1)


def _regularity(records: Records) -> tuple[float, int]:
    """The right separator gives the largest share of rows one width above 1."""
    width = _usual_width(records)
    if width == 1:
        return 0, 0
    return sum(len(cells) == width for _, cells in records) / len(records), width


def _first_line(head: str) -> str:
    return re.split("[\r\n]", head, maxsplit=1)[0]


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _written(rows: Iterable[list[str]], separator: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue().encode()


def _from_spaces(data: bytes) -> bytes:
    """Any run of spaces is one separator. R's write.table gives its row names no header."""
    lines = (line.strip().expandtabs(1) + "\n" for line in _lines(data))
    rows = list(csv.reader(lines, delimiter=" ", skipinitialspace=True))
    if len(rows) > 1 and {len(row) for row in rows[1:] if row} == {len(rows[0]) + 1}:
        rows[0].insert(0, "")
    return _written(rows, ",")


def _parse(label: str, data: bytes, separator: str, width: int, lines_above: int) -> pl.DataFrame:
    """Votes have few distinct cells, so as enums they take a byte or two each."""
    broken = []

    def skip_if_empty(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip(' \t"\x1a'):
            return "skip"
        broken.append(row)
        return "error"

    names = [f"column_{position}" for position in range(1, width + 1)]
    try:
        reader = pyarrow.csv.open_csv(
            pa.BufferReader(data),
            # With its own threads, Arrow does not know a broken row's number.
            pyarrow.csv.ReadOptions(
                column_names=names,
                use_threads=False,
                block_size=max(_BLOCK_BYTES, width * _BLOCK_BYTES_A_COLUMN),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in data,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_empty,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,  # `read_file` has
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        batches = list(map_ahead(_encoded, reader, min(available_threads(), _THREADS)))
    except pa.ArrowInvalid as error:
        if not broken:
            raise
        row = broken[0]
        raise SqlirtError(
            f"Row {row.number + lines_above} of {label} has {row.actual_columns} field(s), and the "
            f"header has {width}: {row.text[:120]!r}. Put quotes around a value that holds "
            f"{separator!r}, fill in a row that is cut short, or delete a row that is not data."
        ) from error
    del reader
    pa.default_memory_pool().release_unused()
    # Each column's parts are freed as they are joined.
    columns = [_as_enum([batch.pop() for batch in batches]).alias(name) for name in names[::-1]]
    pa.default_memory_pool().release_unused()
    return pl.DataFrame(columns[::-1])


def _encoded(batch: pa.RecordBatch) -> list[_Part]:
    parts = []
    for column in batch.columns:
        cells = column.dictionary_encode(null_encoding="encode")
        small = pa.from_numpy_dtype(np.min_scalar_type(len(cells.dictionary)))
        parts.append(_Part(cells.dictionary, cells.indices.cast(small)))
    return parts


def _as_enum(parts: list[_Part]) -> pl.Series:
    texts = pl.Series(pa.concat_arrays([part.texts for part in parts]))
    texts = texts.cast(pl.Enum(texts.drop_nulls().unique(maintain_order=True)))
    cells, start = [], 0
    while parts:
        part = parts.pop(0)
        cells.append(texts.slice(start, len(part.texts)).gather(pl.Series(part.codes)))
        start += len(part.texts)
        if len(cells) % _PARTS_A_RELEASE == 0:
            pa.default_memory_pool().release_unused()
    return pl.concat(cells, rechunk=False)


def _check_quotes(label: str, data: bytes, separator: str, lines_above: int) -> None:
    """A stray quote swallows the rows after it, as one cell with line breaks."""
    reader = csv.reader(_lines(data), delimiter=separator, strict=True)
    last_whole = 0
    try:
        for _ in reader:
            last_whole = reader.line_num
    except csv.Error as error:
        raise SqlirtError(
            f"Line {last_whole + lines_above + 1} of {label} opens a quote that is not closed "
            'where the value ends. Close it, and write a quote inside a value as "".'
        ) from error


READER = Reader(lambda _: True, _read, ["separator", *grid.OPTIONS])
