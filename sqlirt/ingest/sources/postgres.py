"""Votes out of PostgreSQL: one snapshot, batch by batch, into Parquet files that DuckDB reads."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from sqlirt.database.server import Server, as_source, transaction
from sqlirt.database.session import identifier, literal
from sqlirt.folders import working_folder
from sqlirt.ingest.encode.columns import find, matches
from sqlirt.spec import Votes
from sqlirt.spec.columns import named_columns

_KEPT_AS_IS = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_date,
    pa.types.is_timestamp,
)


@contextmanager
def copied(
    address: str, votes: Votes, remote: dict[str, str], extra_columns: Iterable[str | None]
) -> Iterator[Votes]:
    with working_folder(Path(gettempdir()), is_private=True) as folder:
        local: dict[str, Any] = {}
        with transaction(address, "The votes could not be read.") as server:
            server.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            sources = {setting: as_source(relation) for setting, relation in remote.items()}
            schemas = {setting: _schema(server, source) for setting, source in sources.items()}
            needed = _needed(votes, extra_columns, [n for s in schemas.values() for n in s.names])
            keys = {name.lower() for name in (*votes.subject_columns, *votes.item_columns)}
            for setting, source in sources.items():
                columns = [c for c in schemas[setting] if c.name in needed] or schemas[setting]
                selected = ", ".join(_readable(c, c.name.lower() in keys) for c in columns)
                path = Path(folder, f"{setting}.parquet")
                _copy(server, f"SELECT {selected} FROM {source}", path)
                local[setting] = f"SELECT * FROM read_parquet({literal(str(path))})"
        yield replace(votes, **local)


def _schema(server: Server, source: str) -> pa.Schema:
    with server.batches(f"SELECT * FROM {source} LIMIT 0") as nothing:
        return nothing.read_all().schema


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


def _readable(column: pa.Field, is_key: bool) -> str:
    """The driver gives NUMERIC as text, and UUIDs and other types as their raw bytes."""
    name = identifier(column.name)
    if any(is_plain(column.type) for is_plain in _KEPT_AS_IS):
        return name
    is_numeric = "numeric" in f"{column.type} {column.metadata}"
    return f"{name}::{'float8' if is_numeric and not is_key else 'text'} AS {name}"


def _copy(server: Server, query: str, path: Path) -> None:
    with (
        server.batches(query) as batches,
        pyarrow.parquet.ParquetWriter(path, batches.schema) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)
