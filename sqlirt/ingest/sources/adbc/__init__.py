"""Votes out of another database: one snapshot, batch by batch, into files that DuckDB reads."""

import glob
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import polars as pl
import pyarrow.parquet

from sqlirt.database.drivers import Address
from sqlirt.database.server import Server, as_source, transaction
from sqlirt.database.session import identifier, literal
from sqlirt.errors import WarehouseError
from sqlirt.folders import working_folder
from sqlirt.ingest.encode.columns import find, matches
from sqlirt.ingest.sources.adbc.dialects import DIALECTS, Dialect, Reading
from sqlirt.spec import Votes
from sqlirt.spec.columns import named_columns

# The decimal digits that each type keeps apart.
_DOUBLE_DIGITS, _DECIMAL_DIGITS = 15, 38


@contextmanager
def copied(
    address: Address, votes: Votes, remote: dict[str, str], extra_columns: Iterable[str | None]
) -> Iterator[Votes]:
    if address.is_missing_file:
        raise WarehouseError(
            "The votes could not be read. The warehouse's address names no file. Check its path."
        )
    with working_folder(Path(gettempdir()), is_private=True) as folder:
        local: dict[str, Any] = {}
        with transaction(address, "The votes could not be read.") as server:
            dialect = DIALECTS.get(server.vendor, Dialect)(server)
            dialect.begin()
            sources = {setting: as_source(relation) for setting, relation in remote.items()}
            schemas = {setting: server.schema_of(source) for setting, source in sources.items()}
            needed = _needed(votes, extra_columns, [n for s in schemas.values() for n in s.names])
            keys = {name.lower() for name in (*votes.subject_columns, *votes.item_columns)}
            for setting, source in sources.items():
                columns = [c for c in schemas[setting] if c.name in needed] or [*schemas[setting]]
                reading = dialect.reading(source, columns, keys)
                local[setting] = _copy(server, reading, folder / f"{setting}.parquet")
        yield replace(votes, **local)


def _needed(votes: Votes, extra_columns: Iterable[str | None], columns: list[str]) -> set[str]:
    """All where one is misspelt, so that the reader's message can list them."""
    named = named_columns(votes.to_dict())
    if not votes.wide and not all(find(name, columns) for name in named):
        return set(columns)
    for name in filter(None, extra_columns):
        named += [name, name.rpartition(".")[2]]  # as in subjects.chamber
    named += ["term", *(votes.value_labels or ())]  # the first is a dynamic model's default
    where = (votes.where or "").lower()
    return {
        column
        for column in columns
        if find(column, [*named, *(votes.wide or ())])
        or any(matches(column, pattern) for pattern in votes.wide or ())
        or identifier(column.lower())[1:-1] in where
    }


@dataclass
class _Digits:
    """The most that a column of decimals has before and after the point."""

    before: int = 0
    after: int = 0
    is_finite: bool = True

    def count(self, texts: pl.Series) -> None:
        parts = texts.drop_nulls().str.extract_groups(r"^-?0*(\d*)\.?(\d*?)0*$").struct.unnest()
        lengths = parts.select(pl.all().str.len_bytes())
        before, after = lengths.max().fill_null(0).row(0)
        self.before, self.after = max(self.before, before), max(self.after, after)
        self.is_finite &= not lengths.to_series().has_nulls()

    @property
    def sql_type(self) -> str:
        is_long = _DOUBLE_DIGITS < self.before + self.after <= _DECIMAL_DIGITS
        return f"DECIMAL(38, {self.after})" if is_long and self.is_finite else "DOUBLE"


def _copy(server: Server, reading: Reading, path: Path) -> str:
    """Returns the query that reads the copy."""
    digits, to_skip = {name: _Digits() for name in reading.numbers}, reading.rows_to_skip
    with (
        server.batches(reading.query) as batches,
        pyarrow.parquet.ParquetWriter(path, batches.schema) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch.slice(to_skip))
            to_skip = 0
            for name, found in digits.items():
                found.count(pl.Series(batch[name]))
    types = {name: found.sql_type for name, found in digits.items()}
    types |= {name: f"ENUM({', '.join(map(literal, v))})" for name, v in reading.enums.items()}
    casts = ", ".join(f"{identifier(n)}::{kind} AS {identifier(n)}" for n, kind in types.items())
    file = f"read_parquet({literal(glob.escape(str(path)))}, hive_partitioning = false)"
    return f"SELECT * REPLACE ({casts}) FROM {file}" if casts else f"SELECT * FROM {file}"
