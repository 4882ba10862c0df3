"""Statements on an open DuckDB connection, with failures in the user's terms."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import duckdb

from sqlirt.errors import DatabaseError, StorageError

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

Parameters = Sequence[Any] | Mapping[str, Any] | None

_OUT_OF_SPACE = re.compile("No space left on device|Disk quota exceeded|File too large")


def is_frame(name: str) -> bool:
    """Whether `Session.registered` gave the name, which then means nothing to a user."""
    return bool(re.fullmatch("sqlirt_[0-9a-f]{32}", name))


def identifier(*parts: str) -> str:
    """Quote a name, or the parts of a qualified one."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def literal(value: str | float | None) -> str:
    """Spell a value as SQL, for the places that take no parameter."""
    if value is None:
        return "NULL"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return f"'{value}'::DOUBLE"
    quoted = "'" + value.replace("'", "''") + "'"
    # A NUL would end the statement.
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in value else quoted


@contextmanager
def explained(statement: str | None = None) -> Iterator[None]:
    """Turn DuckDB's failures into sqlirt's, and its report of Ctrl-C back into Python's."""
    try:
        yield
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except RuntimeError as error:
        if "Query interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise
    except duckdb.Error as error:
        raise _explanation(error, statement) from error


def is_refusal(error: DatabaseError) -> bool:
    """Whether a macro raised it, to say that it does not apply."""
    return isinstance(error.__cause__, duckdb.InvalidInputException)


def _explanation(error: duckdb.Error, statement: str | None) -> DatabaseError:
    # The excerpt that DuckDB appends is mostly of SQL that the user never wrote.
    message = str(error).partition("\n\nLINE ")[0].removeprefix("Invalid Input Error: ").strip()
    if "KeyboardInterrupt" in message.partition("\n")[0].split(": "):
        raise KeyboardInterrupt from None
    is_about_files = isinstance(error, duckdb.OperationalError | duckdb.FatalException)
    if is_about_files and _OUT_OF_SPACE.search(message):
        return StorageError(f"The disk is full. Free some space and try again. ({message})")
    return DatabaseError(message, statement)


class Session:
    """An open connection. `schema` is the store's schema, unquoted.

    Use `connection` itself only under `explained`.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, schema: str = "irt") -> None:
        self.connection = connection
        self.schema = schema
        self.has_store_table = False  # once it has been seen, since to look takes a millisecond
        self._in_transaction = False

    def execute(self, statement: str, parameters: Parameters = None) -> None:
        with explained(statement):
            self.connection.execute(statement, parameters)

    def rows(self, statement: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        with explained(statement):
            return self.connection.execute(statement, parameters).fetchall()

    def first_rows(
        self, statement: str, parameters: Parameters, most: int
    ) -> list[tuple[Any, ...]]:
        with explained(statement):
            return self.connection.execute(statement, parameters).fetchmany(most)

    def value(self, statement: str, parameters: Parameters = None) -> Any:
        """The first column of the first row, or None where there is no row."""
        rows = self.rows(statement, parameters)
        return rows[0][0] if rows else None

    def frame(self, statement: str, parameters: Parameters = None) -> "pl.DataFrame":
        import polars as pl

        with explained(statement):
            result = self.connection.sql(statement, params=parameters)
            return pl.DataFrame() if result is None else result.pl()

    def batches(self, statement: str) -> list["pa.RecordBatch"]:
        """For many rows, which a frame would copy again."""
        with explained(statement):
            return list(self.connection.sql(statement).to_arrow_table().to_batches())

    @contextmanager
    def registered(self, frame: Any) -> Iterator[str]:
        """Show a Polars, pandas or Arrow frame to SQL, under the name that is yielded."""
        name = f"sqlirt_{uuid4().hex}"
        with explained():
            self.connection.register(name, frame)
        try:
            yield name
        finally:
            # A failed transaction takes no statement, and its rollback drops the view.
            with suppress(duckdb.Error):
                self.connection.unregister(name)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One snapshot, and all or nothing. An inner call joins the outer one."""
        if self._in_transaction:
            yield
            return
        try:
            self._in_transaction = True
            self.execute("BEGIN")
            yield
            self.execute("COMMIT")
        except BaseException:
            self.has_store_table = False
            # A failed COMMIT has rolled back already.
            with suppress(duckdb.Error):
                self.connection.execute("ROLLBACK")
            raise
        finally:
            self._in_transaction = False
