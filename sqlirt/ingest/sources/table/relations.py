"""A user's table, view or SELECT as SQL, with its columns and their types. DuckDB parses it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import duckdb
from duckdb.sqltypes import DuckDBPyType

from sqlirt.database.session import Session, explained, identifier, is_frame
from sqlirt.errors import DatabaseError
from sqlirt.ingest.encode.columns import find, require
from sqlirt.ingest.encode.keys import WHOLE_NUMBER
from sqlirt.ingest.encode.source import Header

Connection = Session | duckdb.DuckDBPyConnection
SqlType = DuckDBPyType

_INTEGERS = frozenset(
    f"{unsigned}{size}"
    for unsigned in ("", "u")
    for size in ("tinyint", "smallint", "integer", "bigint")
)
_READ_AS_IS = _INTEGERS | {"float", "double", "decimal", "date", "boolean", "enum"}

# A name may lack the quotes that SQL would need, as raw.roll-calls does.
_NAME_IN_CATALOG = """
SELECT parts FROM (
    SELECT unnest([[table_name], [table_schema, table_name], [table_catalog, table_name],
                   [table_catalog, table_schema, table_name]]) AS parts
    FROM information_schema.tables
) WHERE lower(array_to_string(parts, '.')) = lower(?) ORDER BY len(parts) LIMIT 1
"""


@dataclass(frozen=True)
class Relation:
    sql: str  # fit to follow FROM
    types: dict[str, SqlType]
    place: str  # what a message calls it

    @property
    def header(self) -> Header:
        return Header(self.types, self.place)

    def find(self, name: str) -> str | None:
        return find(name, self.types)

    def require(self, name: str, purpose: str) -> str:
        return require(name, purpose, self.types, self.place)


def session_of(connection: Connection) -> Session:
    return connection if isinstance(connection, Session) else Session(connection)


def open_relation(session: Session, text: str, setting: str) -> Relation:
    text = text.strip().rstrip("; \t\r\n")
    query = _as_query(session, text)
    place = f"the {setting}" if query == text else f"the {setting} table {text!r}"
    if is_frame(text):
        place = f"the frame of {setting}"
    try:
        check_one_select(session, query)
        return describe(session, f"(\n{query}\n)", place)
    except DatabaseError as error:
        raise DatabaseError(f"Cannot read {place}: {error}", query) from error


def _as_query(session: Session, text: str) -> str:
    if text.replace("_", "").isalnum():
        return f"FROM {identifier(text)}"
    if parts := session.value(_NAME_IN_CATALOG, [text]):
        return f"FROM {identifier(*parts)}"
    for query in (text, f"FROM {text}"):
        try:
            session.connection.extract_statements(query)
        except duckdb.Error:
            continue
        return query
    # Several words are a query with a mistake, which DuckDB will point out. One may be a file.
    return text if len(text.split()) > 1 else f"FROM {identifier(text)}"


def check_one_select(session: Session, query: str) -> None:
    with explained(query):
        statements = session.connection.extract_statements(query)
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise DatabaseError(
            f"{query!r} is not one SELECT. Give a table, a view or one query, and to PIVOT, "
            "list the values with IN."
        )


def describe(session: Session, sql: str, place: str) -> Relation:
    session.rows(f"SELECT * FROM {sql} LIMIT 0")
    return Relation(sql, {name: kind for name, kind, *_ in session.connection.description}, place)


def column_references(session: Session, condition: str) -> list[list[str]]:
    """The parts of each column name in a condition, in lower case. Bad SQL has none."""
    tree = session.value("SELECT json_serialize_sql(?::VARCHAR)", [f"SELECT (\n{condition}\n)"])
    return [[part.lower() for part in names] for names in _references(json.loads(tree))]


def _references(node: object) -> Iterator[list[str]]:
    if isinstance(node, dict) and node.get("class") == "COLUMN_REF":
        yield node["column_names"]
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _references(child)


def is_integer(kind: SqlType) -> bool:
    return kind.id in _INTEGERS


def enum_values(kind: SqlType) -> list[str] | None:
    return cast(list[str], kind.children[0][1]) if kind.id == "enum" else None


def plain(column: str, kind: SqlType) -> str:
    """The column in a type that Polars reads, and that compares exactly, without a collation."""
    if kind.id in _READ_AS_IS or kind.id.startswith("timestamp"):
        return column
    return f'CAST({column} AS VARCHAR) COLLATE "binary"'


def spelt(column: str, kind: SqlType) -> str:
    """The column's text as a key, for matching columns of different types."""
    text = f"CAST({column} AS VARCHAR)"
    if is_integer(kind):
        return text
    if kind.id.startswith("timestamp"):
        return f"regexp_replace({text}, ' 00:00:00$', '')"
    return f"regexp_replace({text}, '{WHOLE_NUMBER}', '\\1')"
