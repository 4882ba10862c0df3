"""Makes the tables and functions in PostgreSQL, or brings them up to date, and spares the rest."""

import hashlib
import logging

from sqlirt.database.published import MACROS, SHOWN_TO, Columns
from sqlirt.database.server import Server
from sqlirt.database.session import identifier
from sqlirt.errors import WarehouseError
from sqlirt.outputs.warehouse.postgres import definitions
from sqlirt.outputs.warehouse.postgres.definitions import placed, table_columns, table_of

log = logging.getLogger(__name__)


def tables_in(server: Server, schema: str) -> dict[str, Columns]:
    tables: dict[str, Columns] = {}
    for table, column, kind in server.rows(
        "SELECT table_name::text, column_name::text, data_type::text "
        "FROM information_schema.columns WHERE table_schema = $1",
        [schema],
    ):
        tables.setdefault(table, {})[column] = kind
    return tables


def prepare(server: Server, schema: str, layout: dict[str, Columns], failure: str) -> None:
    """What is made for the first time replaces nothing, so a user's own objects are safe."""

    def run(*statements: str) -> None:
        for statement in statements:
            server.execute(placed(statement, schema))

    tables = tables_in(server, schema)
    if is_new := "publisher" not in tables:
        # IF NOT EXISTS would need the right to create schemas, even where this one is there.
        if not server.rows("SELECT 1 FROM pg_namespace WHERE nspname = $1", [schema]):
            server.execute(f"CREATE SCHEMA {identifier(schema)}")
        run(*definitions.tables(layout), *definitions.statements("lookup.sql"))
        tables = tables_in(server, schema)
    if "_layout" not in tables:
        run(*definitions.statements("access.sql"))
    for name, columns in layout.items():
        found, wanted = tables.get(table_of(name), {}), table_columns(name, columns)
        if not found or any(found.get(column, kind) != kind for column, kind in wanted.items()):
            raise WarehouseError(
                f"{failure} The table {schema}.{table_of(name)} there does not have the "
                "columns that sqlirt writes. Drop that schema, and the next run makes it anew."
            )
        run(*(definitions.addition(name, c, kind) for c, kind in wanted.items() if c not in found))
        if SHOWN_TO not in found:
            run(*definitions.row_security(name))

    functions = {macro: definitions.function(macro, layout) for macro in MACROS}
    views = definitions.views(layout)
    digest = hashlib.sha256(repr((functions, views)).encode()).hexdigest()
    if server.rows(placed("SELECT digest FROM irt._layout", schema)) == [(digest,)]:
        return
    for macro, text in functions.items():
        if is_new:
            run(f"CREATE {text}")
        elif not server.attempt(placed(f"CREATE OR REPLACE {text}", schema)):
            run(f"CREATE OR REPLACE {_widened(server, schema, macro, layout)}")
    run(*(f"CREATE {'' if is_new else 'OR REPLACE '}{view}" for view in views))
    run("DELETE FROM irt._layout", f"INSERT INTO irt._layout VALUES ('{digest}')")


def _widened(server: Server, schema: str, macro: str, layout: dict[str, Columns]) -> str:
    """Only a new function can have more columns, and the old one takes views and grants with it."""
    [(signature, has_grants, names)] = server.rows(
        "SELECT p.oid::regprocedure::text, p.proacl IS NOT NULL, "
        "p.proargnames[p.pronargs + 1:] FROM pg_proc p JOIN pg_namespace n "
        "ON n.oid = p.pronamespace WHERE n.nspname = $1 AND p.proname = $2 ORDER BY p.oid LIMIT 1",
        [schema, macro],
    )
    if not has_grants and server.attempt(f"DROP FUNCTION {signature}"):
        return definitions.function(macro, layout)
    log.warning(
        "In PostgreSQL, %s.%s keeps its old columns, since views or grants depend on it. "
        "The table %s has the new ones.",
        *(schema, macro, table_of(macro)),
    )
    old = {name: layout[macro][name] for name in names}
    return definitions.function(macro, layout | {macro: old})
