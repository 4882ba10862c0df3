"""The registry of readers. A file goes to the first that recognises its bytes."""

import re
from dataclasses import replace

import chardet

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files import (
    delimited,
    grid,
    json_lines,
    labelled,
    ord,
    parquet,
    r_data,
    workbook,
)
from sqlirt.ingest.files.sheet import ReadOptions, Sheet
from sqlirt.ingest.files.unpack import File

BINARY_READERS = (workbook.READER, parquet.READER, labelled.STATA, labelled.SPSS, r_data.READER)

# These are given UTF-8. The last takes any text.
TEXT_READERS = (ord.READER, json_lines.READER, delimited.READER)

# A few accented names are too little to tell code pages apart, so only the usual ones compete.
_USUAL_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]


def read_file(file: File, options: ReadOptions) -> tuple[Sheet, set[str]]:
    """The file's table, and the options that had a meaning for it."""
    taken: set[str] = set()
    notes: list[str] = []
    if not (reader := next((r for r in BINARY_READERS if r.recognises(file.data)), None)):
        file, notes = _in_utf8(file, options.encoding)
        reader = next(r for r in TEXT_READERS if r.recognises(file.data))
        taken.add("encoding")
    sheet = reader.read(file, options)
    if options.subjects_in_columns and grid.can_turn(sheet):
        sheet = grid.turned(sheet, options)
        taken.update(grid.OPTIONS)
    return replace(sheet, notes=(*notes, *sheet.notes)), {*taken, *reader.takes}


def _in_utf8(file: File, given: str | None) -> tuple[File, list[str]]:
    """Every text is decoded here, whole and strictly. A code page comes with a note."""
    size = max(len(file.data), 1)  # the first accent may come late
    encoding = (
        given
        or chardet.detect(file.data, max_bytes=size, include_encodings=_USUAL_ENCODINGS)["encoding"]
    )
    remedy = "If it is text, name its encoding, as in --encoding cp932."
    if encoding is None:
        raise SqlirtError(
            f"{file.label} is not Parquet, Excel, Stata, SPSS or R, nor text in UTF-8, UTF-16 or "
            f"Windows-1252. {remedy}"
        )
    if encoding == "ascii" and not given:  # a large file is not copied
        return file, []
    try:
        text = file.data.decode(encoding).removeprefix("\ufeff")
        data = file.data if encoding == "utf-8" and not given else text.encode()
    except (LookupError, UnicodeError) as error:
        raise SqlirtError(
            f"{file.label} cannot be read as {encoding} ({error}). {remedy}"
        ) from error
    notes = []
    if encoding == "Windows-1252" and not given and (accent := re.search(r"[^\x00-\x7f]", text)):
        sample = text[max(accent.start() - 12, 0) : accent.end() + 12]
        notes.append(
            f"{file.label} was read as Windows-1252, which gives {sample!r}. "
            "If that is garbled, name its encoding, as in --encoding cp1251."
        )
    return replace(file, data=data), notes
