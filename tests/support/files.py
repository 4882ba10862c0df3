"""Files read as `load` reads them, with no database."""

from sqlirt.ingest.files.columns import typed
from sqlirt.ingest.files.readers import read_file
from sqlirt.ingest.files.sheet import ReadOptions
from sqlirt.ingest.files.unpack import File, unpack


def sheet_of(content, **options):
    if isinstance(content, str):
        content = content.encode()
    [file] = [File("sample", content)] if isinstance(content, bytes) else unpack(content)
    sheet, _ = read_file(file, ReadOptions(**options))
    sheet.check_is_table()
    return sheet


def table_of(content, keys=(), numbers=(), dates=(), **options):
    return typed(sheet_of(content, **options), keys, numbers, dates).to_dict(as_series=False)
