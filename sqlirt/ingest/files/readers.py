"""The registry of readers. A file goes to the first that recognises its bytes."""

import codecs
import re
from collections import deque
from dataclasses import replace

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
_PIECE_BYTES = 1 << 20
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # as in UTF-16, and in files that are no text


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


def _is_utf8(data: bytes) -> bool:
    """Plainly so, as most files are. That is far quicker to see than to guess at an encoding."""
    pieces = (data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES))
    try:
        deque(() if data.isascii() else codecs.iterdecode(pieces, "utf-8"), maxlen=0)
    except UnicodeError:
        return False
    return not _CONTROL.search(data, 0, _PIECE_BYTES)


def _detected(data: bytes) -> str | None:
    import chardet

    # From all of it, since the first accent may come late.
    found = chardet.detect(data, max_bytes=len(data), include_encodings=_USUAL_ENCODINGS)
    return found["encoding"]


def _in_utf8(file: File, given: str | None) -> tuple[File, list[str]]:
    """Every text is decoded here, whole and strictly. A code page comes with a note."""
    if not given and _is_utf8(file.data):
        return replace(file, data=file.data.removeprefix(codecs.BOM_UTF8)), []
    encoding = given or _detected(file.data)
    remedy = "If it is text, name its encoding, as in --encoding cp932."
    if encoding is None:
        raise SqlirtError(
            f"{file.label} is not Parquet, Excel, Stata, SPSS or R, nor text in UTF-8, UTF-16 or "
            f"Windows-1252. {remedy}"
        )
    try:
        text = file.data.decode(encoding).removeprefix("\ufeff")
        data = text.encode()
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
