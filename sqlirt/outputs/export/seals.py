"""How an export knows its own files, and that nobody has changed them since."""

import csv
import hashlib
import os
from collections.abc import Callable, Set
from pathlib import Path

import polars as pl

from sqlirt.database.csv_text import write_csv

_MARK = "sqlirt export"
_DUCKDB_HEADERS = 3 * 4096
_UNSEALED = "1"  # the mark in a Parquet file of the first release
_LONGEST_HEADER = 1 << 22

# The columns that an export could have. Files from before there were seals are judged by them.
Known = Callable[[], Set[str]]


def seal_database(draft: Path) -> None:
    with draft.open("rb+") as file:
        seal = _database_seal(file.read(_DUCKDB_HEADERS))
        file.seek(0, os.SEEK_END)
        file.write(seal)


def write_sealed(frame: pl.DataFrame, draft: Path, format: str) -> None:
    if format == "parquet":
        frame.write_parquet(draft, metadata={_MARK: _shape(frame.columns, len(frame))})
    else:
        write_csv(frame, draft, include_bom=True)


def announce_csv(draft: Path, file: Path) -> None:
    """A CSV has no room for a seal, so it goes beside it. The old one holds until the swap."""
    seals = [_checksum(each) for each in (draft, file) if each.exists()]
    (note := draft.with_suffix(".seal")).write_text("\n".join(seals) + "\n")
    note.replace(_beside(file))


def is_export(file: Path, format: str, known: Known) -> bool:
    if format == "parquet":
        return _is_parquet_export(file, known)
    if format == "csv":
        return _is_csv_export(file, known)
    with file.open("rb") as opened:
        seal = _database_seal(opened.read(_DUCKDB_HEADERS))
        opened.seek(max(file.stat().st_size - len(seal), 0))
        return opened.read() == seal and not Path(f"{file}.wal").exists()


def _is_parquet_export(file: Path, known: Known) -> bool:
    try:
        with file.open("rb") as opened:  # Polars would take a path for a pattern
            mark = pl.read_parquet_metadata(opened).get(_MARK)
        lines = pl.scan_parquet(file, glob=False)
        columns = lines.collect_schema().names()
        if mark == _UNSEALED:
            return set(columns) <= known()
        return mark == _shape(columns, lines.select(pl.len()).collect().item())
    except pl.exceptions.PolarsError:
        return False


def _is_csv_export(file: Path, known: Known) -> bool:
    if _beside(file).exists():
        return _checksum(file) in _beside(file).read_text(errors="replace").split()
    with file.open(encoding="utf-8", errors="replace") as opened:
        header = opened.readline(_LONGEST_HEADER)
    if not header.startswith('\ufeff"model","version"'):
        return False
    return {name.removeprefix("'") for name in next(csv.reader([header[1:]]))} <= known()


def _database_seal(headers: bytes) -> bytes:
    """What follows the last block of an exported database, where DuckDB does not look.

    It can be read while a dashboard locks the file, and any later write changes the headers.
    """
    return _MARK.encode() + hashlib.sha256(headers).digest()


def _shape(columns: list[str], n_rows: int) -> str:
    """A tool that rewrites a Parquet file may keep its metadata."""
    return hashlib.sha256(repr((columns, n_rows)).encode()).hexdigest()


def _checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _beside(file: Path) -> Path:
    return file.with_name(f".{file.name}.sqlirt")
