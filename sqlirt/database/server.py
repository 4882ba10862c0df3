"""One transaction on a PostgreSQL server. This is the only module that knows the driver."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from sqlirt.errors import SqlirtError, WarehouseError

try:
    from adbc_driver_manager import Error as DriverError
    from adbc_driver_postgresql import dbapi
except ImportError as error:
    raise SqlirtError(
        'PostgreSQL needs its driver. Install the extra, as in pip install ".[postgres]".'
    ) from error

_CONNECT_SECONDS = 30
_QUERY = re.compile(r"(select|with|values|table)\s|\(|--|/\*", re.IGNORECASE)

# The driver quotes pieces of an address that it cannot parse, and so of the password. Its
# message is therefore never shown, only matched.
_WHY_NO_CONNECTION = {
    "authentication failed": "the server refused the user or the password",
    "no password supplied": "the server wants a password",
    r"(role|database) .* does not exist": "the user or the database does not exist",
    "pg_hba.conf": "the server's pg_hba.conf does not admit this host, user or database",
    "Connection refused|No such file or directory": "no server is listening at that host and port",
    "could not translate host name": "the host is unknown",
    "timeout expired|timed out": "the server did not answer in time",
    "too many|starting up|shutting down": "the server takes no connection at present",
    "SSL|certificate": "the encrypted connection could not be set up",
}


class Server:
    def __init__(self, connection: dbapi.Connection) -> None:
        self._connection = connection

    def execute(self, statement: str, parameters: Sequence[Any] | None = None) -> None:
        with self._connection.cursor() as cursor:
            cursor.execute(statement, parameters)

    def rows(self, query: str, parameters: Sequence[Any] | None = None) -> list[tuple[Any, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(query, parameters)
            return cursor.fetchall()

    @contextmanager
    def batches(self, query: str) -> Iterator[pa.RecordBatchReader]:
        with self._connection.cursor() as cursor:
            cursor.execute(query)
            yield cursor.fetch_record_batch()

    def attempt(self, statement: str) -> bool:
        """Whether a statement ran. Its failure leaves the transaction as it was."""
        # The driver takes no ROLLBACK TO after an error, so the server must catch it.
        self.rows("SELECT set_config('sqlirt.attempt', $1, true)", [statement])
        self.execute(
            "DO $$ BEGIN EXECUTE current_setting('sqlirt.attempt'); "
            "PERFORM set_config('sqlirt.attempt', '', true); EXCEPTION WHEN OTHERS THEN END $$"
        )
        return self.rows("SELECT current_setting('sqlirt.attempt')") == [("",)]

    def append(self, schema: str, table: str, rows: pa.Table) -> None:
        """The rows must have the table's own types: the driver copies bits, and casts nothing."""
        with self._connection.cursor() as cursor:
            cursor.adbc_ingest(table, rows, mode="append", db_schema_name=schema)


def as_source(relation: str) -> str:
    """A table or a query, fit to follow FROM."""
    relation = relation.rstrip("; \t\r\n")
    return f"({relation}\n) AS given" if _QUERY.match(relation) else relation


@contextmanager
def transaction(address: str, failure: str) -> Iterator[Server]:
    """Commit at the end, or not at all. `failure` says what an error leaves undone."""
    connection = _connect(address)
    if isinstance(connection, str):
        raise WarehouseError(f"{failure} There is no connection to PostgreSQL: {connection}.")
    try:
        yield Server(connection)
        connection.commit()
    # An error in the middle of a stream comes through Arrow.
    except (DriverError, pa.ArrowException, OSError) as error:
        raise WarehouseError(f"{failure} {_reason(error)}") from error
    finally:
        with suppress(DriverError):
            connection.close()


def _connect(address: str) -> dbapi.Connection | str:
    """Return a connection or the reason, so that no exception is chained to the driver's."""
    try:
        return dbapi.connect(_with_timeout(address.strip()))
    except (DriverError, UnicodeError) as error:
        known = (why for sign, why in _WHY_NO_CONNECTION.items() if re.search(sign, str(error)))
        return next(known, "check the address, and percent-encode any @ / : or % in the password")


def _with_timeout(address: str) -> str:
    if "connect_timeout" in address:
        return address
    joint = " " if "://" not in address else "&" if "?" in address else "?"
    return f"{address}{joint}connect_timeout={_CONNECT_SECONDS}"


def _reason(error: Exception) -> str:
    said = re.search(r"(?:ERROR|FATAL): +(.*)", str(error))
    return f"PostgreSQL said: {said[1]}." if said else str(error).partition("\n")[0]
