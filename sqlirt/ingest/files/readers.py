"""The registry of readers. A file goes to the first that recognises its bytes."""

from dataclasses import replace

import chardet

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files import delimited, json_lines, labelled, ord, parquet, r_data, workbook
from sqlirt.ingest.files.sheet import ReadOptions, Sheet
from sqlirt.ingest.files.unpack import File

BINARY_READERS = (workbook.READER, parquet.READER, labelled.STATA, labelled.SPSS, r_data.READER)

# These are given UTF-8. The last takes any text.
TEXT_READERS = (ord.READER, json_lines.READER, delimited.READER)

# A few accented names are too little to tell code pages apart, so only the usual ones compete.
_USUAL_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]


def read_file(file: File, options: ReadOptions) -> tuple[Sheet, set[str]]:
    """The file's table, and the options that had a meaning for it."""
    if reader := next((r for r in BINARY_READERS if r.recognises(file.data)), None):
        return reader.read(file, options), set(reader.takes)
    file, encoding = _in_utf8(file, options.encoding)
    reader = next(r for r in TEXT_READERS if r.recognises(file.data))
    sheet = reader.read(file, options)
    if encoding == "Windows-1252" and not options.encoding:
        note = f"{file.label} was read as Windows-1252. --encoding names another."
        sheet = replace(sheet, notes=(note, *sheet.notes))
    return sheet, {"encoding", *reader.takes}


def _in_utf8(file: File, encoding: str | None) -> tuple[File, str]:
    is_found = not encoding
    size = max(len(file.data), 1)  # the first accent may come late
    encoding = (
        encoding
        or chardet.detect(file.data, max_bytes=size, include_encodings=_USUAL_ENCODINGS)["encoding"]
    )
    remedy = "If it is text, name its encoding, as in --encoding cp932."
    if encoding is None:
        raise SqlirtError(
            f"{file.label} is not Parquet, Excel, Stata, SPSS or R, nor text in UTF-8, UTF-16 or "
            f"Windows-1252. {remedy}"
        )
    if is_found and encoding in ("ascii", "utf-8"):  # a large file is not copied for nothing
        return file, encoding
    try:
        text = file.data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise SqlirtError(
            f"{file.label} cannot be read as {encoding} ({error}). {remedy}"
        ) from error
    return replace(file, data=text.removeprefix("\ufeff").encode()), encoding
