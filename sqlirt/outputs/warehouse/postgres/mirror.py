"""How PostgreSQL is locked, read and written in a push."""

import json
from collections.abc import Iterable

import polars as pl

from sqlirt.database import published
from sqlirt.database.answers import Answers
from sqlirt.database.published import Columns, Publication
from sqlirt.database.server import Server
from sqlirt.database.session import identifier
from sqlirt.errors import WarehouseError
from sqlirt.outputs.warehouse.kinds import POSTGRES, remote_relations
from sqlirt.outputs.warehouse.mirror import Copies, Copy, Mirror, as_arrow
from sqlirt.outputs.warehouse.postgres.definitions import table_of
from sqlirt.outputs.warehouse.postgres.layout import Layout, tables_in
from sqlirt.outputs.warehouse.postgres.sources import relations_behind
from sqlirt.spec import Votes


def _origins(one: Publication) -> tuple[str, ...]:
    """The tables and queries of a model whose votes come from PostgreSQL."""
    remote = remote_relations(Votes.from_dict(one.record.specification["votes"]), POSTGRES)
    is_guarded = "source" in remote and not one.individuals
    return tuple(remote[part] for part in ("source", "subjects") if part in remote and is_guarded)


class PostgresMirror(Mirror):
    kind = POSTGRES
    names = (*published.TABLES, "trajectory", "changes")

    def __init__(self, server: Server, schema: str) -> None:
        super().__init__(server, schema)
        self._home = identifier(schema)
        self.publisher_table = f"{self._home}.publisher"
        self._sources: dict[tuple[str, ...], set[tuple[str, str]]] = {}

    def lock(self, seconds: float) -> None:
        self._server.execute(f"SET LOCAL lock_timeout = {max(1, round(1000 * seconds))}")
        self._server.rows(
            "SELECT 1 FROM pg_advisory_xact_lock(hashtext($1))", [f"sqlirt {self._schema}"]
        )

    def publisher(self) -> str | None:
        rows = self._has("publisher") and self._server.rows(f"SELECT * FROM {self._home}.publisher")
        return rows[0][0] if rows else None

    def versions(self) -> Copies:
        if not self._has("publisher"):
            return {}
        rows = self._server.rows(
            "SELECT model, version, fit_id, to_jsonb(v) ->> 'revision', published "
            f"FROM {self._home}.versions v"
        )
        return {(model, version): Copy(*rest) for model, version, *rest in rows}

    def begin(self, lacking: list[Publication]) -> None:
        origins = {_origins(one) for one in lacking}
        self._sources = {each: relations_behind(self._server, each) for each in origins}
        self._act_as_owner()

    def prepare(self, layout: dict[str, Columns]) -> None:
        Layout(self._server, self._schema, layout).prepare(self.failure)

    def _act_as_owner(self) -> None:
        """Any other role would not see the rows of individuals, and would leave them behind."""
        for owner, may in self._server.rows(
            "SELECT tableowner::text, pg_has_role(tableowner, 'MEMBER') FROM pg_tables "
            "WHERE schemaname = $1 AND tablename = 'publisher'",
            [self._schema],
        ):
            if not may:
                raise WarehouseError(
                    f"{self.failure} The tables there belong to the role {owner!r}. "
                    "Connect as that role, or as a member of it."
                )
            self._server.execute(f"SET LOCAL ROLE {identifier(owner)}")

    def remove(self, keys: Iterable[tuple[str, int]]) -> None:
        # `versions` goes last, since the policies of the others read it.
        tables = [*map(table_of, published.TABLES), "_refusals", "_sources", "versions"]
        found = tables_in(self._server, self._schema)
        for key in keys:
            for table in filter(found.__contains__, tables):
                self._server.execute(
                    f"DELETE FROM {self._home}.{table} WHERE model = $1 AND version = $2", key
                )

    def follow_renames(self, present: Copies, wanted: list[Publication]) -> None:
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

    def add(self, one: Publication, answers: Answers) -> None:
        sources = self._sources[_origins(one)]
        record, since = one.record, one.since.number if one.since else 0
        self._server.execute(
            f"INSERT INTO {self._home}.versions "
            "(model, version, published, dims, fit_id, individuals, revision, dynamic, since, "
            "dimensions) "
            "VALUES ($1, $2, false, $3, $4, $5, $6, $7, nullif($8::bigint, 0), $9::jsonb)",
            [
                *one.key,
                record.dims,
                record.fit_id,
                one.individuals,
                one.revision,
                record.dynamic,
                since,
                json.dumps(one.dimensions),
            ],
        )
        for table, pairs in {"_refusals": answers.refusals.items(), "_sources": sources}.items():
            for pair in pairs:
                statement = f"INSERT INTO {self._home}.{table} VALUES ($1, $2, $3, $4)"
                self._server.execute(statement, [*one.key, *pair])
        for name, frame in answers.frames.items():
            if len(frame):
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

    def write_logs(self, logs: dict[str, pl.DataFrame]) -> None:
        if self._has("_layout"):  # the first release pushed none
            for table, frame in logs.items():
                self._server.execute(f"DELETE FROM {self._home}.{table}")
                self._append(table, frame)

    def _append(self, table: str, frame: pl.DataFrame) -> None:
        """By way of another table, since PostgreSQL refuses COPY into one with row security."""
        target, staging = f"{self._home}.{table}", f"{self._home}._arriving"
        columns = ", ".join(map(identifier, frame.columns))
        self._server.execute(
            f"CREATE UNLOGGED TABLE {staging} AS SELECT {columns} FROM {target} WITH NO DATA"
        )
        self._server.ingest("_arriving", as_arrow(frame), "append", self._schema)
        self._server.execute(f"INSERT INTO {target} ({columns}) SELECT * FROM {staging}")
        self._server.execute(f"DROP TABLE {staging}")

    def _has(self, table: str) -> bool:
        return table in tables_in(self._server, self._schema)
