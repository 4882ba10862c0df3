"""Files read as `load` reads them, with no database."""

from sqlirt.ingest.files.columns import typed
from sqlirt.ingest.files.delimited import read_delimited
from sqlirt.ingest.files.readers import decode, read_binary
from sqlirt.ingest.files.unpack import File, unpack


def sheet_of(content, *, sheet=None, encoding=None, wanted=()):
    if isinstance(content, str):
        content = content.encode()
    [file] = [File("sample", content)] if isinstance(content, bytes) else unpack(content)
    return read_binary(file, sheet, wanted) or read_delimited(file.label, decode(file, encoding)[0])


def table_of(content, keys=(), **options):
    return typed(sheet_of(content, **options), keys).to_dict(as_series=False)
