"""A user's table, view or SELECT as SQL, with its columns and their types."""

import re
from dataclasses import dataclass

import duckdb

from sqlirt.database.session import Session, explained, identifier
from sqlirt.errors import DatabaseError, SqlirtError
from sqlirt.ingest.encode.columns import find, require
from sqlirt.ingest.encode.keys import WHOLE_NUMBER

Connection = Session | duckdb.DuckDBPyConnection

_QUERY = re.compile(r"\(|--|/\*|(select|with|from|values|pivot|unpivot|table)[\s(*]", re.IGNORECASE)
_PART = r'"(?:[^"]|"")+"|[^."\'()]+'
_NAME = re.compile(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}")
_INTEGER = re.compile("U?(TINY|SMALL|BIG)INT|U?INTEGER")
_NUMBER_OR_TIME = re.compile(
    rf"{_INTEGER.pattern}|FLOAT|DOUBLE|DECIMAL\(.*\)|DATE|TIMESTAMP[ _A-Z]*"
)


@dataclass(frozen=True)
class Relation:
    sql: str  # fit to follow FROM
    types: dict[str, str]
    place: str  # what a message calls it

    def find(self, name: str) -> str | None:
        return find(name, self.types)

    def require(self, name: str, purpose: str) -> str:
        return require(name, purpose, self.types, self.place)


def session_of(connection: Connection) -> Session:
    return connection if isinstance(connection, Session) else Session(connection)


def open_relation(session: Session, text: str, setting: str) -> Relation:
    text = text.strip().rstrip("; \t\r\n")
    if _is_bare_name(session, text):
        query = f"FROM {identifier(text)}"
    elif _QUERY.match(text):
        query = text
    elif _NAME.fullmatch(text):
        parts = [part if part[0] == '"' else identifier(part) for part in re.findall(_PART, text)]
        query = f"FROM {'.'.join(parts)}"
    else:
        query = f"FROM {text}"
    place = f"the {setting}" if _QUERY.match(text) else f"the {setting} table {text!r}"
    try:
        check_one_select(session, query)
        return describe(session, f"(\n{query}\n)", place)
    except DatabaseError as error:
        raise DatabaseError(f"Cannot read {place}: {error}", query) from error


def check_one_select(session: Session, query: str) -> None:
    with explained(query):
        statements = session.connection.extract_statements(query)
    if len(statements) != 1:
        raise SqlirtError(
            f"{query!r} is not one SELECT. Give a table, a view or one query, and to PIVOT, "
            "list the values with IN."
        )


def describe(session: Session, sql: str, place: str) -> Relation:
    lines = session.rows(f"DESCRIBE SELECT * FROM {sql}")
    return Relation(sql, {name: kind for name, kind, *_ in lines}, place)


def _is_bare_name(session: Session, text: str) -> bool:
    """Whether a table is called just so, although the text looks qualified or like SQL."""
    if re.fullmatch(r"\w+", text):
        return True
    return bool(
        session.value(
            "SELECT count(*) FROM information_schema.tables WHERE lower(table_name) = lower(?)",
            [text],
        )
    )


def is_integer(kind: str) -> bool:
    return bool(_INTEGER.fullmatch(kind))


def is_number_or_time(kind: str) -> bool:
    return bool(_NUMBER_OR_TIME.fullmatch(kind))


def plain(column: str, kind: str) -> str:
    """The column in a type that Polars reads, and that compares exactly, without a collation."""
    if is_number_or_time(kind) or kind == "BOOLEAN" or kind.startswith("ENUM"):
        return column
    return f'CAST({column} AS VARCHAR) COLLATE "binary"'


def spelt(column: str, kind: str) -> str:
    """The column's text as a key, for matching columns of different types."""
    text = f"CAST({column} AS VARCHAR)"
    if is_integer(kind):
        return text
    if kind.startswith("TIMESTAMP"):
        return f"regexp_replace({text}, ' 00:00:00$', '')"
    return f"regexp_replace({text}, '{WHOLE_NUMBER}', '\\1')"
