"""A push: compare PostgreSQL with the store, and make up the difference in one transaction.

No record is kept of what has been pushed, so there is none to go wrong. Whatever a failed push
left out is a difference that the next one finds. PostgreSQL keeps the store's stamp, so that only
a store which has been through that very state can push again.
"""

import json
import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

import polars as pl

from sqlirt.database import published
from sqlirt.database.connection import Database
from sqlirt.database.published import Publication
from sqlirt.database.schema import Schema
from sqlirt.database.server import Server, transaction
from sqlirt.database.session import identifier
from sqlirt.errors import WarehouseError
from sqlirt.outputs.warehouse import remote_relations
from sqlirt.outputs.warehouse.definitions import table_of
from sqlirt.outputs.warehouse.layout import prepare, tables_in
from sqlirt.outputs.warehouse.sources import relations_behind
from sqlirt.spec import Votes

log = logging.getLogger(__name__)

_FAILURE = (
    "Nothing was pushed to PostgreSQL. The store keeps its versions, for the next run to push."
)


class _Copy(NamedTuple):
    fit_id: str
    revision: str | None  # the first release kept none
    is_published: bool


Copies = dict[tuple[str, int], _Copy]


def push(
    address: str, database: Database, chosen: Callable[[Schema], Iterable[str]]
) -> list[tuple[str, int]]:
    with database.read() as session:
        if not Schema(session).exists():
            return []
    with transaction(address, _FAILURE) as server:
        mirror = _Mirror(server, database.schema)
        # The store is read after the lock is taken, so that of two pushes the later knows more.
        mirror.lock(database.lock_timeout)
        publisher, present = mirror.publisher(), mirror.versions()
        with database.read() as session, session.transaction():
            stamp = (db := Schema(session)).stamp()
            wanted = published.publications(db, chosen(db))
            is_ours = publisher is not None and _continues(db, publisher, present)
        if not (wanted or is_ours):
            return []
        if publisher and not is_ours:
            raise mirror.refusal()
        # Whoever takes over trusts nothing that is there.
        kept = {key: copy.revision for key, copy in present.items() if is_ours}
        lacking = [one for one in wanted if kept.get(one.key) != one.revision]
        stale = present.keys() - ({one.key for one in wanted} - {one.key for one in lacking})
        current = {one.key for one in wanted if one.record.published}
        if not (lacking or stale) and current == {k for k, c in present.items() if c.is_published}:
            return []

        origins = {one.key: () if one.individuals else _origins(one) for one in lacking}
        sources = {each: relations_behind(server, each) for each in set(origins.values())}
        mirror.act_as_owner()
        if lacking:
            with database.read() as session:
                layout = published.layouts(Schema(session))
            prepare(server, database.schema, layout, _FAILURE)
        mirror.remove(stale)
        mirror.carry_grants(present, wanted)
        for one in lacking:
            with database.read() as session:
                answers = published.answers(Schema(session), layout, one)
            mirror.add(one, answers, sources[origins[one.key]])
        mirror.mark(str(stamp), [one for one in wanted if one.record.published])
    for one in lacking:
        log.info("Pushed version %d of %s to PostgreSQL", one.record.number, one.record.model)
    return [one.key for one in lacking]


def _continues(db: Schema, publisher: str, present: Copies) -> bool:
    """The first release left a mark that a store's copies share, so there its fits must tell."""
    told = set(db.rows("SELECT model, version FROM {irt}.publications"))
    pruned = told - set(db.rows("SELECT model, version FROM {irt}.versions"))
    early = [c.fit_id for key, c in present.items() if c.revision is None and key not in pruned]
    return all(map(db.continues, [publisher, *early]))


def _origins(one: Publication) -> tuple[str, ...]:
    """The tables and queries of a model whose votes come from PostgreSQL."""
    remote = remote_relations(Votes.from_dict(one.record.specification["votes"]))
    return tuple(
        remote[part] for part in ("source", "subjects") if part in remote and "source" in remote
    )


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
        rows = self._has("publisher") and self._server.rows(f"SELECT * FROM {self._home}.publisher")
        return rows[0][0] if rows else None

    def refusal(self) -> WarehouseError:
        return WarehouseError(
            f"{_FAILURE} Another DuckDB store publishes to the schema {self._schema!r} there, or "
            "this one is a copy or a backup that lacks what was pushed last. Give this store "
            "another schema, or pass --no-push. To take over, and replace all that is there, "
            f"run DELETE FROM {self._home}.publisher in PostgreSQL."
        )

    def versions(self) -> Copies:
        if not self._has("publisher"):
            return {}
        rows = self._server.rows(
            "SELECT model, version, fit_id, to_jsonb(v) ->> 'revision', published "
            f"FROM {self._home}.versions v"
        )
        return {(model, version): _Copy(*rest) for model, version, *rest in rows}

    def act_as_owner(self) -> None:
        """Any other role would not see the rows of individuals, and would leave them behind."""
        for owner, may in self._server.rows(
            "SELECT tableowner::text, pg_has_role(tableowner, 'MEMBER') FROM pg_tables "
            "WHERE schemaname = $1 AND tablename = 'publisher'",
            [self._schema],
        ):
            if not may:
                raise WarehouseError(
                    f"{_FAILURE} The tables there belong to the role {owner!r}. "
                    "Connect as that role, or as a member of it."
                )
            self._server.execute(f"SET LOCAL ROLE {identifier(owner)}")

    def remove(self, keys: Iterable[tuple[str, int]]) -> None:
        # `versions` goes last, since the policies of the others read it.
        tables = [*map(table_of, published.NAMES), "_refusals", "_sources", "versions"]
        found = tables_in(self._server, self._schema)
        for key in keys:
            for table in filter(found.__contains__, tables):
                self._server.execute(
                    f"DELETE FROM {self._home}.{table} WHERE model = $1 AND version = $2", key
                )

    def carry_grants(self, present: Copies, wanted: list[Publication]) -> None:
        """A grant follows its model to a new name, and does not pass to another of its old one."""
        names = {one.record.fit_id: one.record.model for one in wanted}
        fates: dict[str, str | None] = {}
        for (model, _), copy in present.items():
            fates[model] = fates.get(model) or names.get(copy.fit_id)
        moved = {old: new for old, new in fates.items() if old != new}
        if moved and self._has("readers"):
            table, text = f"{self._home}.readers", json.dumps(moved)
            self._server.execute(
                f"WITH gone AS (DELETE FROM {table} WHERE jsonb_exists($1::jsonb, model) "
                f"RETURNING $1::jsonb ->> model AS model, role) "
                f"INSERT INTO {table} SELECT model, role FROM gone WHERE model IS NOT NULL",
                [text],
            )

    def add(
        self, one: Publication, answers: published.Answers, sources: set[tuple[str, str]]
    ) -> None:
        self._server.execute(
            f"INSERT INTO {self._home}.versions "
            "(model, version, published, dims, fit_id, individuals, revision) "
            "VALUES ($1, $2, false, $3, $4, $5, $6)",
            [*one.key, one.record.dims, one.record.fit_id, one.individuals, one.revision],
        )
        for table, pairs in {"_refusals": answers.refusals.items(), "_sources": sources}.items():
            for pair in pairs:
                statement = f"INSERT INTO {self._home}.{table} VALUES ($1, $2, $3, $4)"
                self._server.execute(statement, [*one.key, *pair])
        for name, frame in answers.frames.items():
            self._append(table_of(name), frame)

    def mark(self, stamp: str, current: list[Publication]) -> None:
        """Say whose copy this is, and which versions are the published ones."""
        self._server.execute(f"DELETE FROM {self._home}.publisher")
        self._server.execute(f"INSERT INTO {self._home}.publisher VALUES ($1)", [stamp])
        is_current = "(fit_id = ANY (string_to_array($1, ',')))"
        self._server.execute(
            f"UPDATE {self._home}.versions SET published = {is_current} "
            f"WHERE published <> {is_current}",
            [",".join(one.record.fit_id for one in current)],
        )

    def _append(self, table: str, frame: pl.DataFrame) -> None:
        """By way of another table, since PostgreSQL refuses COPY into one with row security."""
        target, staging = f"{self._home}.{table}", f"{self._home}._arriving"
        columns = ", ".join(map(identifier, frame.columns))
        self._server.execute(
            f"CREATE UNLOGGED TABLE {staging} AS SELECT {columns} FROM {target} WITH NO DATA"
        )
        rows = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
        self._server.append(self._schema, "_arriving", rows)
        self._server.execute(f"INSERT INTO {target} ({columns}) SELECT * FROM {staging}")
        self._server.execute(f"DROP TABLE {staging}")

    def _has(self, table: str) -> bool:
        return table in tables_in(self._server, self._schema)
