"""A push: compare PostgreSQL with the store, and make up the difference in one transaction.

No record is kept of what has been pushed, so there is none to go wrong. Whatever a failed push
left out is a difference that the next one finds.
"""

import logging
from collections.abc import Callable, Iterable

import polars as pl

from sqlirt.database import published
from sqlirt.database.connection import Database
from sqlirt.database.published import Columns, Publication
from sqlirt.database.schema import Schema
from sqlirt.database.server import Server, transaction
from sqlirt.database.session import identifier
from sqlirt.errors import WarehouseError
from sqlirt.outputs.warehouse.definitions import definitions, table_columns, table_of

log = logging.getLogger(__name__)

_FAILURE = (
    "Nothing was pushed to PostgreSQL. The store keeps its versions, for the next run to push."
)


def push(
    address: str, database: Database, chosen: Callable[[Schema], Iterable[str]]
) -> list[tuple[str, int]]:
    with database.read() as session:
        db = Schema(session)
        identity = published.identity(db) if db.exists() else None
    if identity is None:
        return []
    with transaction(address, _FAILURE) as server:
        mirror = _Mirror(server, database.schema)
        # The store is read after the lock is taken, so that of two pushes the later knows more.
        mirror.lock(database.lock_timeout)
        with database.read() as session:
            models = set(chosen(db := Schema(session)))
            wanted = [one for one in published.publications(db) if one.model in models]
        if not wanted and mirror.publisher() != identity:
            return []
        mirror.check_publisher(identity)
        present = mirror.versions()
        lacking = [one for one in wanted if present.get((one.model, one.version)) != one.fit_id]
        if lacking:
            with database.read() as session:
                layout = published.layouts(Schema(session))
            mirror.prepare(layout)
        kept = {(one.model, one.version) for one in wanted if one not in lacking}
        for model, version in present.keys() - kept:
            mirror.remove(model, version)
        for one in lacking:
            with database.read() as session:
                answers = published.answers(Schema(session), layout, one.model, one.version)
            mirror.add(one, answers)
        mirror.mark(identity, [one for one in wanted if one.is_current])
    for one in lacking:
        log.info("Pushed version %d of %s to PostgreSQL", one.version, one.model)
    return [(one.model, one.version) for one in lacking]


class _Mirror:
    def __init__(self, server: Server, schema: str) -> None:
        self._server = server
        self._schema = schema
        self._home = identifier(schema)

    def lock(self, seconds: float) -> None:
        self._server.execute(f"SET LOCAL lock_timeout = {max(1, round(1000 * seconds))}")
        self._server.rows(
            "SELECT 1 FROM pg_advisory_xact_lock(hashtext($1))", [f"sqlirt {self._schema}"]
        )

    def publisher(self) -> str | None:
        if "publisher" not in self._tables():
            return None
        rows = self._server.rows(f"SELECT * FROM {self._home}.publisher")
        return rows[0][0] if rows else None

    def check_publisher(self, identity: str) -> None:
        if self.publisher() not in (None, identity):
            raise WarehouseError(
                f"{_FAILURE} Another DuckDB store publishes to the schema {self._schema!r} there. "
                "Give this store another schema, or pass --no-push. To replace the other's "
                f"results, run DELETE FROM {self._home}.publisher in PostgreSQL."
            )

    def versions(self) -> dict[tuple[str, int], str]:
        if "publisher" not in self._tables():
            return {}
        rows = self._server.rows(f"SELECT model, version, fit_id FROM {self._home}.versions")
        return {(model, version): fit_id for model, version, fit_id in rows}

    def prepare(self, layout: dict[str, Columns]) -> None:
        tables = self._tables()
        if "publisher" not in tables:
            # IF NOT EXISTS would need the right to create schemas, even where this one is there.
            if not self._server.rows(
                "SELECT 1 FROM pg_namespace WHERE nspname = $1", [self._schema]
            ):
                self._server.execute(f"CREATE SCHEMA {self._home}")
            for statement in definitions(self._schema, layout):
                self._server.execute(statement)
            return
        for name, columns in layout.items():
            found = tables.get(table_of(name), {})
            if not table_columns(name, columns).items() <= found.items():
                raise WarehouseError(
                    f"{_FAILURE} The table {self._schema}.{table_of(name)} there does not have the "
                    "columns that sqlirt writes. Drop that schema, and the next run makes it anew."
                )

    def remove(self, model: str, version: int) -> None:
        ours = [table_of(name) for name in published.NAMES]
        for table in ("versions", "_refusals", *ours):
            self._server.execute(
                f"DELETE FROM {self._home}.{table} WHERE model = $1 AND version = $2",
                [model, version],
            )

    def add(self, one: Publication, answers: published.Answers) -> None:
        self._server.execute(
            f"INSERT INTO {self._home}.versions VALUES ($1, $2, false, $3, $4)",
            [one.model, one.version, one.dims, one.fit_id],
        )
        for macro, message in answers.refusals.items():
            self._server.execute(
                f"INSERT INTO {self._home}._refusals VALUES ($1, $2, $3, $4)",
                [one.model, one.version, macro, message],
            )
        for name, frame in answers.frames.items():
            rows = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
            self._server.append(self._schema, table_of(name), rows)

    def mark(self, identity: str, current: list[Publication]) -> None:
        """Say whose copy this is, and which versions are the published ones."""
        self._server.execute(
            f"INSERT INTO {self._home}.publisher "
            f"SELECT $1 WHERE NOT EXISTS (SELECT FROM {self._home}.publisher)",
            [identity],
        )
        is_current = "(fit_id = ANY (string_to_array($1, ',')))"
        self._server.execute(
            f"UPDATE {self._home}.versions SET published = {is_current} "
            f"WHERE published <> {is_current}",
            [",".join(one.fit_id for one in current)],
        )

    def _tables(self) -> dict[str, Columns]:
        tables: dict[str, Columns] = {}
        for table, column, kind in self._server.rows(
            "SELECT table_name::text, column_name::text, data_type::text "
            "FROM information_schema.columns WHERE table_schema = $1",
            [self._schema],
        ):
            tables.setdefault(table, {})[column] = kind
        return tables
