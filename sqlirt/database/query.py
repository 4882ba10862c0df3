"""A user's own SQL. A query that only reads shares the file with other readers."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

import duckdb

from sqlirt.database.connection import Database
from sqlirt.database.session import Parameters, explained, identifier
from sqlirt.errors import SqlirtError

if TYPE_CHECKING:
    import polars as pl

_WRITING = {"INSERT", "UPDATE", "DELETE", "MERGE_INTO", "CREATE", "DROP", "ALTER", "VACUUM"}
_WRITING |= {"IMPORT"}
_ONE_QUERY = re.compile(r"\s*(SELECT|FROM)\s[^;]*(;\s*)?", re.IGNORECASE)
_NESTED = {"list", "array", "struct", "map"}
_PLAIN = {"boolean", "varchar", "float", "double", "decimal"} | {
    sign + size
    for sign in ("", "u")
    for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")
}


@dataclass(frozen=True)
class Rows:
    """A result as numbers, texts, lists and dicts. `is_cut` says that more rows followed."""

    columns: list[str]
    values: list[tuple[Any, ...]]
    is_cut: bool = False

    @property
    def keys(self) -> list[str]:
        """The columns' names, where a repeated one gains a suffix."""
        keys: list[str] = []
        for name in self.columns:
            suffixed = (f"{name}_{n}" if n else name for n in range(len(self.columns)))
            keys.append(next(key for key in suffixed if key not in keys))
        return keys


def query_frame(database: Database, query: str, parameters: Parameters = None) -> "pl.DataFrame":
    import polars as pl

    with _result(database, query, parameters) as result:
        if result is None:
            return pl.DataFrame()
        # Polars has no type for DuckDB's intervals, which count months and days apart.
        spans = [place for place, kind in enumerate(result.types) if kind.id == "interval"]
        if not spans:
            return result.pl()
        frame = _converted(result, dict.fromkeys(spans, "epoch_us({})")).pl()
        return frame.with_columns(pl.nth(spans).cast(pl.Duration("us")))


def query_rows(database: Database, query: str, limit: int | None = None) -> Rows:
    """Run a query without loading a frame library."""
    with _result(database, query, None) as result:
        if result is None:
            return Rows([], [])
        kinds = [kind.id for kind in result.types]
        plain = _plain(result)
        values = (plain if limit is None else plain.limit(limit + 1)).fetchall()
        if _NESTED.intersection(kinds):
            values = [tuple(map(_parsed, row, kinds)) for row in values]
        return Rows(result.columns, values[:limit], limit is not None and len(values) > limit)


def query_to_csv(database: Database, query: str, file: BinaryIO, limit: int | None = None) -> None:
    from sqlirt.database.csv_text import write_csv

    with _result(database, query, None) as result:
        if result is None:
            return
        frame = _plain(result if limit is None else result.limit(limit)).pl()
    write_csv(frame, file, include_bom=False)


def parameters_of(query: str, what: str) -> set[str]:
    """The names of the parameters of a query, which must be one SELECT."""
    with explained(query), duckdb.connect() as parser:
        statements = parser.extract_statements(query)
        if [statement.type.name for statement in statements] != ["SELECT"]:
            raise SqlirtError(f"{what} is {query!r}. Give one SELECT.")
        return set(statements[0].named_parameters)


def _plain(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Numbers, booleans and texts only, with lists and structs as JSON."""
    spellings = {
        place: "to_json({})::VARCHAR" if kind.id in _NESTED else "{}::VARCHAR"
        for place, kind in enumerate(result.types)
        if kind.id not in _PLAIN
    }
    return _converted(result, spellings) if spellings else result


def _parsed(value: Any, kind: str) -> Any:
    return json.loads(value) if kind in _NESTED and value is not None else value


def _converted(result: duckdb.DuckDBPyRelation, how: dict[int, str]) -> duckdb.DuckDBPyRelation:
    # By position, since two columns may share a name.
    return result.project(
        ", ".join(
            f"{how.get(place, '{}').format(f'#{place + 1}')} AS {identifier(name)}"
            for place, name in enumerate(result.columns)
        )
    )


def _kinds(query: str) -> set[str]:
    """A plain query is known without the parser, whose database takes 10 ms to start."""
    if _ONE_QUERY.fullmatch(query):
        return {"SELECT"}
    with explained(query), duckdb.connect() as parser:
        return set(map(_kind, parser.extract_statements(query)))


def _kind(statement: duckdb.Statement) -> str:
    """DuckDB counts IMPORT DATABASE among the pragmas, most of which only read."""
    is_import = statement.type.name == "PRAGMA" and "import" in statement.query.lower()
    return "IMPORT" if is_import else statement.type.name


@contextmanager
def _result(
    database: Database, query: str, parameters: Parameters
) -> Iterator[duckdb.DuckDBPyRelation | None]:
    if not isinstance(query, str):
        raise SqlirtError(f"The query is a {type(query).__name__}. Give SQL as text.")
    if not (kinds := _kinds(query)):
        raise SqlirtError("The query is empty. Try: FROM irt.models")
    writes = bool(kinds & _WRITING)
    with database.write(create=True) if writes else database.read() as session:
        is_ours = writes and "TRANSACTION" not in kinds
        with session.transaction() if is_ours else nullcontext(), explained(query):
            yield session.connection.sql(query, params=parameters)
