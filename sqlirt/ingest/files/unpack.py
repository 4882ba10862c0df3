"""The files behind a path, out of their folders, zip archives and compression."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from sqlirt import limits
from sqlirt.errors import SqlirtError

_COMPRESSIONS = (
    (re.compile(rb"\x1f\x8b"), gzip),
    (re.compile(rb"BZh[1-9]1AY&SY"), bz2),
    (re.compile(rb"\xfd7zXZ\x00"), lzma),
)
_ZIP = b"PK\x03\x04"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_CHUNK_BYTES = 1 << 24

# What publishers and operating systems pack beside the data.
_PAPERWORK = re.compile(r"(licen[cs]e|readme)(\.(txt|md))?|.*\.(md5|pdf)|\..*|~\$.*", re.IGNORECASE)


@dataclass(frozen=True)
class File:
    label: str  # the path as given, and the path inside an archive
    data: bytes
    is_packed: bool = False  # found in a folder or an archive, and not named by the user


def stem_of(label: str) -> str:
    """The name with no folder and no ending, which all editions of a file share."""
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", label, flags=re.IGNORECASE)).stem


def unpack(path: Path) -> Iterator[File]:
    """Each file in turn, so that only one is in memory at a time."""
    with _explained(path):
        if path.is_dir():
            for inner in _files_in(path):
                yield from _unpack_file(inner, is_packed=True)
        elif not (path.exists() and _PAPERWORK.fullmatch(path.name)):
            yield from _unpack_file(path, is_packed=False)


def _files_in(folder: Path) -> list[Path]:
    """Its own files or, where it has none, those of its folders, as in an unpacked archive."""
    entries = sorted(entry for entry in folder.iterdir() if not _PAPERWORK.fullmatch(entry.name))
    folders = (entry for entry in entries if entry.is_dir() and not entry.is_symlink())
    files = [entry for entry in entries if entry.is_file()]
    return files or [file for inner in folders for file in _files_in(inner)]


def _unpack_file(path: Path, is_packed: bool) -> Iterator[File]:
    label = str(path)
    _check_size(label, path.stat().st_size)
    with path.open("rb") as stream:
        data = _decompressed(label, stream.read() if path.is_file() else _read_pipe(label, stream))
    if not data.startswith(_ZIP):
        yield File(label, data, is_packed)
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # zipfile never gives more of a member than its stated size.
        _check_size(label, sum(member.file_size for member in archive.infolist()))
        if _WORKBOOK_PARTS & set(archive.namelist()):
            yield File(label, data, is_packed)
            return
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            if member.is_dir() or _PAPERWORK.fullmatch(PurePosixPath(member.filename).name):
                continue
            inner = f"{label}/{member.filename}"
            content = _decompressed(inner, archive.read(member))
            if content.startswith(_ZIP):
                with zipfile.ZipFile(io.BytesIO(content)) as workbook:
                    _check_size(inner, sum(part.file_size for part in workbook.infolist()))
            yield File(inner, content, is_packed=True)


def _decompressed(label: str, data: bytes) -> bytes:
    codec = next((codec for start, codec in _COMPRESSIONS if start.match(data)), None)
    if codec is None:
        return data
    try:
        # Measured first, so that a file past the limit takes no memory.
        with codec.open(io.BytesIO(data)) as stream:
            while stream.read(_CHUNK_BYTES):
                _check_size(label, stream.tell())
        return codec.decompress(data)
    except OSError as error:  # how gzip and bz2 report damage
        raise EOFError(error) from error


def _read_pipe(label: str, stream: IO[bytes]) -> bytes:
    """A pipe states no size."""
    kept = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        kept.write(chunk)
        _check_size(label, kept.tell())
    return kept.getvalue()


def _check_size(label: str, size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise SqlirtError(
            f"{label} unpacks to more than the limit of {limits.MAX_FILE_BYTES:,} bytes. "
            "Split it, or read it into a table with DuckDB and fit that table."
        )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise SqlirtError(f"There is no file at {path}. Check the path.") from error
    except OSError as error:
        raise SqlirtError(f"{path} cannot be read: {error.strerror or error}.") from error
    # zipfile reports a password as a RuntimeError, and broken offsets or names as a ValueError.
    except (
        EOFError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
        RuntimeError,
        ValueError,
    ) as error:
        raise SqlirtError(
            f"{path} cannot be unpacked ({error}). Download it again, or unpack it yourself."
        ) from error
