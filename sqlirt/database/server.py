"""One transaction on another database, through any ADBC driver."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from sqlirt.database.drivers import Address
from sqlirt.database.session import identifier
from sqlirt.database.tokens import tokens, words
from sqlirt.errors import WarehouseError

_NO_TABLE = re.compile(r'no such table|relation ".*" does not exist')
_QUERY_STARTS = ("select", "with", "values", "table", "(")
_QUOTE_WITH_BACKTICKS = ("bigquery", "mysql", "mariadb", "databricks", "spark")


class Server:
    """`vendor` is what the driver calls its database, in lower case."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.vendor = str(connection.adbc_get_info().get("vendor_name", "")).lower()

    def quoted(self, name: str) -> str:
        if any(vendor in self.vendor for vendor in _QUOTE_WITH_BACKTICKS):
            return "`" + name.replace("`", "``") + "`"
        return identifier(name)

    def execute(self, statement: str, parameters: Sequence[Any] | None = None) -> None:
        with self._connection.cursor() as cursor:
            cursor.execute(statement, parameters)
            if cursor.description:  # some drivers run a statement only as its result is read
                cursor.fetchall()

    def rows(self, query: str, parameters: Sequence[Any] | None = None) -> list[tuple[Any, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(query, parameters)
            return list(cursor.fetchall())

    @contextmanager
    def batches(self, query: str) -> Iterator[pa.RecordBatchReader]:
        with self._connection.cursor() as cursor:
            cursor.execute(query)
            yield cursor.fetch_record_batch()

    def schema_of(self, source: str) -> pa.Schema:
        with self.batches(f"SELECT * FROM {source} WHERE 1 = 0") as nothing:
            return nothing.read_all().schema

    def tables(self, prefix: str) -> set[str]:
        """The tables and views of the connection's own schema whose names start so."""
        from adbc_driver_manager import Error

        filters = {}
        for level in ("catalog", "db_schema"):
            with suppress(Error):  # not every database has them
                filters[level] = getattr(self._connection, f"adbc_current_{level}")
        catalogs = self._connection.adbc_get_objects(
            depth="tables",
            table_name_filter=f"{prefix}%",
            **{f"{level}_filter": name for level, name in filters.items() if name},
        )
        return {
            table["table_name"]
            for catalog in catalogs.read_all().to_pylist()
            for schema in catalog["catalog_db_schemas"] or ()
            if not filters.get("db_schema") or schema["db_schema_name"] == filters["db_schema"]
            for table in schema["db_schema_tables"] or ()
        }

    def attempt(self, statement: str) -> bool:
        """Whether a statement ran in PostgreSQL. Its failure leaves the transaction as it was."""
        # The driver takes no ROLLBACK TO after an error, so the server must catch it.
        self.rows("SELECT set_config('sqlirt.attempt', $1, true)", [statement])
        self.execute(
            "DO $$ BEGIN EXECUTE current_setting('sqlirt.attempt'); "
            "PERFORM set_config('sqlirt.attempt', '', true); EXCEPTION WHEN OTHERS THEN END $$"
        )
        return self.rows("SELECT current_setting('sqlirt.attempt')") == [("",)]

    def ingest(self, table: str, rows: pa.Table, mode: str, schema: str | None = None) -> None:
        """To append, the rows must have the table's own types: a driver may copy their bits."""
        with self._connection.cursor() as cursor:
            cursor.adbc_ingest(table, rows, mode=mode, db_schema_name=schema)


def as_source(relation: str) -> str:
    """A table or a query, fit to follow FROM."""
    relation = relation.rstrip("; \t\r\n")
    is_query = next(words(tokens(relation)), "").lower() in _QUERY_STARTS
    return f"({relation}\n) AS given" if is_query else relation


@contextmanager
def transaction(address: Address, failure: str) -> Iterator[Server]:
    """Commit at the end, or not at all. `failure` says what an error leaves undone."""
    title = "PostgreSQL" if address.is_postgres else "the warehouse"
    connection = address.connect()
    if isinstance(connection, str):
        raise WarehouseError(f"{failure} There is no connection to {title}: {connection}.")
    from adbc_driver_manager import Error

    try:
        server = Server(connection)
        if server.vendor == "postgresql":  # the driver copies text as bytes
            server.execute("SET client_encoding = 'UTF8'")
        yield server
        connection.commit()
    # An error in the middle of a stream comes through Arrow.
    except (Error, pa.ArrowException, OSError) as error:
        said = re.search(r"(?:ERROR|FATAL): +(.*)", text := str(error))
        reason = f"The server said: {said[1]}." if said else text.partition("\n")[0]
        if _NO_TABLE.search(reason):
            reason = f"{reason.rstrip('.')}. Check the table's name, and the address's database."
        raise WarehouseError(f"{failure} {address.without_secrets(reason)}") from None
    finally:
        with suppress(Error):
            connection.close()
