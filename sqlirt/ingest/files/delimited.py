"""CSV and its kin. Arrow parses; every cell stays text, and a broken row is never skipped."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice

import polars as pl
import pyarrow as pa
import pyarrow.csv

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.sheet import (
    HEAD_ROWS,
    Sheet,
    check_shape,
    from_grid,
    header_position,
    no_rows,
)

_SEPARATORS = ",\t;|"
_HEAD_CHARACTERS = 1 << 22
_WRAPPING = re.compile(r"\s*(```\w*|\"?sep=.\"?)[\r\n]+")  # a code fence, or Excel's hint


def read_delimited(label: str, text: str) -> Sheet:
    if wrapping := _WRAPPING.match(text):
        text = text[wrapping.end() :].rstrip().removesuffix("```")
    try:
        separator, start, width = _layout(label, text[:_HEAD_CHARACTERS])
        lines_above = len(text[:start].splitlines())
        text = text[start:]
        if f'{separator} "' in text[:_HEAD_CHARACTERS] and f"{separator} " in _first_line(text):
            text = _without_spaces_before_quotes(text, separator)
        grid = _parse(label, text, separator, width, lines_above)
        if '"' in text and any(column.str.contains("[\r\n]").any() for column in grid):
            _check_quotes(label, text, separator, lines_above)
    except (csv.Error, pa.ArrowException) as error:
        raise SqlirtError(
            f"{label} cannot be read as a table ({error}). Look for a quote that is never closed."
        ) from error
    return replace(from_grid(label, grid), decimal_comma=separator != ",")


def _layout(label: str, head: str) -> tuple[str, int, int]:
    """The separator, where the header starts, and its count of fields."""
    check_shape(label, 1, 1 + max(map(_first_line(head).count, _SEPARATORS)))
    separator = max(_SEPARATORS, key=lambda separator: _regularity(_records(head, separator)))
    records = _records(head, separator)
    if not records:
        raise no_rows(label)
    # Rows with a stray separator are errors, and must not outvote the header.
    usual = _usual_width(records)
    start, header = records[header_position([cells[:usual] for _, cells in records])]
    check_shape(label, 1, len(header))
    return separator, start, len(header)


def _records(head: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first records that hold anything, each with its offset."""
    stream = io.StringIO(head, newline="")
    reader = csv.reader(iter(stream.readline, ""), delimiter=separator, skipinitialspace=True)
    records, start = [], 0
    try:
        for cells in islice(reader, HEAD_ROWS):
            if any(cell.strip() for cell in cells):
                records.append((start, cells))
            start = stream.tell()
    except csv.Error:
        pass  # Under the wrong separator a whole row is one field, which may be too long.
    return records


def _usual_width(records: list[tuple[int, list[str]]]) -> int:
    counts = Counter(len(cells) for _, cells in records)
    return max(counts, key=lambda width: (width > 1, counts[width], width), default=1)


def _regularity(records: list[tuple[int, list[str]]]) -> tuple[float, int]:
    """The right separator gives the largest share of rows one width above 1."""
    width = _usual_width(records)
    if width == 1:
        return 0, 0
    return sum(len(cells) == width for _, cells in records) / len(records), width


def _first_line(text: str) -> str:
    return re.split("[\r\n]", text[:_HEAD_CHARACTERS], maxsplit=1)[0]


def _without_spaces_before_quotes(text: str, separator: str) -> str:
    """Arrow takes a quote for plain text once a space has come before it."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    tidy = io.StringIO()
    csv.writer(tidy, delimiter=separator).writerows(rows)
    return tidy.getvalue()


def _parse(label: str, text: str, separator: str, width: int, lines_above: int) -> pl.DataFrame:
    broken = []

    def skip_if_empty(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip(' \t"\x1a'):
            return "skip"
        broken.append(row)
        return "error"

    names = [f"column_{position}" for position in range(1, width + 1)]
    try:
        batches = pyarrow.csv.open_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_empty,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return pl.concat([pl.DataFrame(batch) for batch in batches], rechunk=False)
    except pa.ArrowInvalid as error:
        if not broken:
            raise
        row = broken[0]
        raise SqlirtError(
            f"Row {row.number + lines_above} of {label} has {row.actual_columns} field(s), and the "
            f"header has {width}: {row.text[:120]!r}. Put quotes around a value that holds "
            f"{separator!r}, fill in a row that is cut short, or delete a row that is not data."
        ) from error


def _check_quotes(label: str, text: str, separator: str, lines_above: int) -> None:
    """A stray quote swallows the rows after it, as one cell with line breaks."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    last_whole = 0
    try:
        for _ in reader:
            last_whole = reader.line_num
    except csv.Error as error:
        raise SqlirtError(
            f"Line {last_whole + lines_above + 1} of {label} opens a quote that is not closed "
            'where the value ends. Close it, and write a quote inside a value as "".'
        ) from error
