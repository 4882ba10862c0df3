"""A copy as plain tables and views, in SQL that any database takes.

Nothing there can hide a row, so a model without individuals gets only what an export of it has.
Databases differ in how they quote a text and mark a parameter, so no statement holds a user's
text: a version's rows go by a `copy_id` in hexadecimal. Some commit each statement by itself, so
the line in `versions`, which the views join, is the last to come and the first to go.
"""

import logging
from collections.abc import Iterable
from uuid import uuid4

import polars as pl

from sqlirt.database import published
from sqlirt.database.answers import Answers
from sqlirt.database.published import SHOWN_TO, Columns, Publication
from sqlirt.database.server import Server
from sqlirt.errors import WarehouseError, listed
from sqlirt.outputs.warehouse.kinds import ANY
from sqlirt.outputs.warehouse.mirror import Copies, Copy, Mirror, as_arrow

log = logging.getLogger(__name__)

_VERSIONS = {
    "model": "text",
    "version": "bigint",
    "published": "boolean",
    "dims": "bigint",
    "individuals": "boolean",
    "fit_id": "text",
    "revision": "text",
    "copy_id": "text",
}
_LOGS = ("publications", "runs")


class PlainMirror(Mirror):
    kind = ANY
    names = (*published.MACROS, "crosstabs")

    def __init__(self, server: Server, schema: str) -> None:
        super().__init__(server, schema)
        if not (schema.isascii() and schema.isidentifier()):
            raise WarehouseError(
                f"{self.failure} The tables there are named after the store's schema, {schema!r}. "
                "Give it a name of letters, digits and underscores."
            )
        self._prefix = f"{schema.lower()}_"
        self.publisher_table = self._table("publisher")
        found = server.tables(self._prefix)
        self._present = {name.removeprefix(self._prefix) for name in found}
        self._columns: dict[str, list[str]] = {}

    def lock(self, seconds: float) -> None:
        if self._server.vendor == "sqlite":
            self._server.execute(f"PRAGMA busy_timeout = {min(round(1000 * seconds), 2**31 - 1)}")
        if "publisher" in self._present:
            self._execute("UPDATE {publisher} SET [stamp] = [stamp] WHERE 1 = 1")

    def publisher(self) -> str | None:
        if "publisher" not in self._present:
            return None
        stamps = self._server.rows(self._spelt("SELECT max([stamp]) FROM {publisher}"))
        return str(stamps[0][0]) if stamps[0][0] else None

    def versions(self) -> Copies:
        return {key: copy for key, copy, _ in self._copies()}

    def takes(self, one: Publication) -> bool:
        # Two versions of one group could be compared, to learn about the few between them.
        return one.individuals or one.record.published

    def prepare(self, layout: dict[str, Columns]) -> None:
        tables = {"publisher": {"stamp": "text"}, "versions": _VERSIONS}
        tables |= {f"all_{name}": _stored(name, columns) for name, columns in layout.items()}
        if "publisher" not in self._present and (
            taken := sorted(self._present & {*tables, *layout, *_LOGS})
        ):
            raise WarehouseError(
                f"{self.failure} It has {listed(self._prefix + name for name in taken)}, which "
                "sqlirt did not make. Rename them, or give the store another schema."
            )
        for table, columns in tables.items():
            empty = pl.DataFrame(schema={n: published.TYPES[kind] for n, kind in columns.items()})
            self._create_or_check(table, empty)
        for name in (name for name in layout if name not in self._present):
            shown = (column for column in self._columns[f"all_{name}"] if column != "copy_id")
            self._execute(
                f"CREATE VIEW {{{name}}} AS SELECT {', '.join(f'a.[{c}]' for c in shown)} "
                f"FROM {{all_{name}}} a JOIN {{versions}} v ON v.[copy_id] = a.[copy_id] "
                "WHERE v.[published]"
            )

    def remove(self, keys: Iterable[tuple[str, int]]) -> None:
        """Along with whatever an interrupted push has left."""
        gone = set(keys)
        if doomed := [copy_id for key, _, copy_id in self._copies() if key in gone]:
            self._execute(f"DELETE FROM {{versions}} WHERE [copy_id] IN {_listed_ids(doomed)}")
        for name in (name for name in self.names if f"all_{name}" in self._present):
            kept = "SELECT [copy_id] FROM {versions}"
            self._execute(f"DELETE FROM {{all_{name}}} WHERE [copy_id] NOT IN ({kept})")

    def add(self, one: Publication, answers: Answers) -> None:
        copy_id, record = uuid4().hex, one.record
        for name, frame in answers.frames.items():
            is_open = pl.col(SHOWN_TO) != "readers" if SHOWN_TO in frame else pl.lit(True)
            self._append(f"all_{name}", frame.filter(is_open).with_columns(copy_id=pl.lit(copy_id)))
        line = (*one.key, False, record.dims, one.individuals, record.fit_id, one.revision, copy_id)
        self._append("versions", pl.DataFrame([line], list(_VERSIONS), orient="row"))

    def mark(self, stamp: str, current: list[Publication]) -> None:
        keys = {one.key for one in current}
        ids = _listed_ids([copy_id for key, _, copy_id in self._copies() if key in keys])
        self._execute(f"UPDATE {{versions}} SET [published] = ([copy_id] IN {ids}) WHERE 1 = 1")
        self._replace("publisher", pl.DataFrame({"stamp": [stamp]}))

    def write_logs(self, logs: dict[str, pl.DataFrame]) -> None:
        for table, frame in logs.items():
            self._replace(table, frame)

    def _copies(self) -> list[tuple[tuple[str, int], Copy, str]]:
        if not {"publisher", "versions"} <= self._present:
            return []
        columns = "[model], [version], [fit_id], [revision], [published], [copy_id]"
        rows = self._server.rows(self._spelt(f"SELECT {columns} FROM {{versions}}"))
        return [
            ((model, int(number)), Copy(fit_id, revision, bool(is_published)), copy_id)
            for model, number, fit_id, revision, is_published, copy_id in rows
        ]

    def _create_or_check(self, table: str, like: pl.DataFrame) -> None:
        """A table keeps its columns, since no one statement adds a column in every database."""
        if table not in self._present:
            self._server.ingest(self._prefix + table, as_arrow(like.clear()), "create")
            self._present.add(table)
        found = self._server.schema_of(self._table(table))
        self._columns[table] = [name for name in like.columns if name in found.names]
        if lacking := [name for name in like.columns if name not in found.names]:
            log.warning(
                "%s in the warehouse lacks %s. To get them, drop all of sqlirt's tables there.",
                *(self._table(table), listed(lacking)),
            )
        if self._server.vendor == "postgresql":  # whose driver would copy the bits as they are
            types = pl.DataFrame(found.empty_table()).schema
            if changed := [
                name for name in self._columns[table] if types[name] != like[name].dtype
            ]:
                raise WarehouseError(
                    f"{self.failure} The type of {listed(changed)} in {self._table(table)} was "
                    "changed. Change it back, or drop all of sqlirt's tables there."
                )

    def _append(self, table: str, frame: pl.DataFrame) -> None:
        if len(frame):
            rows = as_arrow(frame.select(self._columns[table]))
            self._server.ingest(self._prefix + table, rows, "append")

    def _replace(self, table: str, frame: pl.DataFrame) -> None:
        self._create_or_check(table, frame)
        self._execute(f"DELETE FROM {{{table}}} WHERE 1 = 1")
        self._append(table, frame)

    def _table(self, name: str) -> str:
        return self._server.quoted(self._prefix + name)

    def _execute(self, statement: str) -> None:
        self._server.execute(self._spelt(statement))

    def _spelt(self, statement: str) -> str:
        """In these statements a {table} and a [column] are quoted as the database wants."""
        quote = self._server.quoted("")[0]
        marks = {"{": quote + self._prefix, "}": quote, "[": quote, "]": quote}
        return statement.translate(str.maketrans(marks))


def _stored(name: str, columns: Columns) -> Columns:
    return published.keys_of(name, columns) | columns | {"copy_id": "text"}


def _listed_ids(ids: list[str]) -> str:
    return "(" + ", ".join(f"'{bytes.fromhex(each).hex()}'" for each in ids or [""]) + ")"
