"""The store's schema: its tables, their format, and the macros and views over them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from sqlirt.database.comments import relation_comments
from sqlirt.database.definitions import Statements, definitions, digest, steps, without_help
from sqlirt.database.placement import Placed, placed, private_schema, qualified, script
from sqlirt.database.session import Parameters, Session, identifier, literal
from sqlirt.database.specialisation import CONDITIONS, MET, specialised
from sqlirt.errors import SqlirtError, listed

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

FORMAT = 2

# Format 1 kept no lineage. It knew its own by its stamp, its fits and its first publication.
_FIRST_LINEAGE = (
    "(SELECT stamp FROM {irt}.store UNION ALL SELECT fit_id FROM {irt}.versions UNION ALL "
    "(SELECT md5(concat(model, '/', version, '/', epoch_us(published_at))) "
    "FROM {irt}.publications ORDER BY sequence LIMIT 1))"
)


class _State(NamedTuple):
    format: int
    is_export: bool
    definitions_hash: str
    definitions: list[str]


class Schema:
    """The store in one session. In its statements, `{irt}` stands for the quoted schema.

    `written` are the macros and views that it is to have, where they are not the usual ones.
    """

    def __init__(self, session: Session, written: Statements | None = None) -> None:
        self._written = written
        self.session = session
        self.name = session.schema
        self.is_writing = False
        self._quoted = identifier(self.name)
        self._known: _State | None = None
        self._is_changed = False
        self._are_macros_behind = False
        self._are_macros_missing = False

    def execute(self, statement: str, parameters: Parameters = None) -> None:
        self.session.execute(self._placed(statement), parameters)

    def rows(self, statement: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        return self.session.rows(self._placed(statement), parameters)

    def value(self, statement: str, parameters: Parameters = None) -> Any:
        return self.session.value(self._placed(statement), parameters)

    def frame(self, statement: str, parameters: Parameters = None) -> "pl.DataFrame":
        return self.session.frame(self._placed(statement), parameters)

    def batches(self, statement: str) -> list["pa.RecordBatch"]:
        return self.session.batches(self._placed(statement))

    def insert(self, table: str, values: Mapping[str, Any]) -> None:
        """Append one line."""
        columns, marks = ", ".join(map(identifier, values)), ", ".join("?" * len(values))
        self.execute(
            f"INSERT INTO {{irt}}.{table} ({columns}) VALUES ({marks})", [*values.values()]
        )

    def exists(self) -> bool:
        """Whether there is a store. One that this sqlirt cannot read is an error."""
        self._known = self._known or self._state()
        return self._known is not None

    def is_current(self) -> bool:
        """Whether there is a store with this sqlirt's format and macros."""
        state = self._state()
        return bool(state and (state.format, state.definitions_hash) == (FORMAT, self._hash()))

    def has_table(self, name: str) -> bool:
        """A store is upgraded by its first write, and until then lacks the newer tables."""
        return self.exists() and name in _tables(self._found().format)

    def tables(self) -> dict[str, set[str]]:
        """The columns of each of the store's own tables, which say what a table is about."""
        own = _tables(self._found().format)
        return {table: columns for table, columns in self._columns().items() if table in own}

    def _columns(self) -> dict[str, set[str]]:
        found = self.session.rows(
            "SELECT table_name, list(column_name) FROM duckdb_columns() "
            "WHERE database_name = current_database() AND lower(schema_name) = lower(?) "
            "GROUP BY table_name ORDER BY table_name",
            [self.name],
        )
        return {table: set(columns) for table, columns in found}

    def helper(self, name: str) -> str:
        """How to call one of the store's private macros."""
        if self._are_macros_missing:
            self.restamp_macros()
        stored = (_kind_and_name(entry)[1] for entry in self._found().definitions)
        return qualified(self.name, next(n for n in stored if n.lstrip("0123456789") == name))

    def stamp(self) -> str | None:
        """The last point of the store's history, or None where there is no store."""
        return self.value("SELECT stamp FROM {irt}.store") if self.exists() else None

    def continues(self, stamp: str) -> bool:
        """Whether that stamp is a point of this store's history."""
        lineage = "{irt}._lineage" if self.has_table("_lineage") else _FIRST_LINEAGE
        return self.exists() and bool(self.rows(f"FROM {lineage} WHERE stamp = ?", [stamp]))

    def refuse_export(self) -> None:
        _refuse_export(self._state())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Write all or nothing, to a store that is made or brought up to date first.

        An inner call joins the outer one.
        """
        if self.is_writing:
            yield
            return
        try:
            self.is_writing = True
            with self.session.transaction():
                self._install()
                yield
                self.restamp_macros()
        finally:
            self._known = None
            self.is_writing = self._is_changed = False
            self._are_macros_behind = self._are_macros_missing = False

    def mark_changed(self) -> None:
        """Give the store a new stamp, which the macros take on when the transaction ends.

        Copies of one file thus share a stamp only while they give the same answers. Of two
        transactions that overlap, the second fails here, before it has chosen any number.
        """
        if not self._is_changed:
            self._stamp_anew()
            self._is_changed = self._are_macros_behind = True

    def restamp_macros(self) -> None:
        """Let the macros answer inside a transaction that has changed the store."""
        if self._are_macros_missing:
            self._define()
        elif self._are_macros_behind:
            written = self._written or without_help()
            self._run(placed(written, self.name, stamped_only=True), self.stamp())
            self._are_macros_behind = False

    def specialise(self) -> None:
        """Fit the macros to the versions. Whatever adds or prunes one must call this."""
        met = {name for name, is_met in zip(CONDITIONS, self.rows(MET)[0], strict=True) if is_met}
        if met != self._conditions():
            self.execute("DELETE FROM {irt}._conditions")
            self.execute("INSERT INTO {irt}._conditions SELECT unnest(?::VARCHAR[])", [sorted(met)])
            # All of them, since a backup from this connection has them in the order of making.
            if not self._are_macros_missing:
                self._define()

    def _conditions(self) -> set[str]:
        return {name for (name,) in self.rows("FROM {irt}._conditions")}

    def _stamp_anew(self) -> None:
        stamp = uuid4().hex
        self.execute("UPDATE {irt}.store SET stamp = ?", [stamp])
        self.insert("_lineage", {"stamp": stamp})

    def _hash(self) -> str:
        return digest(self._written)

    def _definitions(self) -> tuple[Placed, ...]:
        return placed(self._written or definitions(), self.name)

    def _placed(self, statement: str) -> str:
        return statement.replace("{irt}", self._quoted)

    def _found(self) -> _State:
        self.exists()
        assert self._known
        return self._known

    def _has_store_table(self) -> bool:
        [(is_ambiguous, has_table)] = self.session.rows(
            "SELECT EXISTS (FROM duckdb_databases() WHERE lower(database_name) = $name), "
            "EXISTS (FROM duckdb_tables() WHERE database_name = current_database() "
            "AND lower(schema_name) = $name AND table_name = 'store')".replace(
                "$name", f"lower({literal(self.name)})"
            )
        )
        if is_ambiguous:
            raise SqlirtError(
                f"A database and the store's schema are both named {self.name!r}, which DuckDB "
                "cannot tell apart. Rename the file, or choose another schema."
            )
        return bool(has_table)

    def _state(self) -> _State | None:
        session = self.session
        session.has_store_table = session.has_store_table or self._has_store_table()
        # The table may be a user's own, or have the columns of a newer format.
        line = session.has_store_table and self.value("SELECT s FROM {irt}.store s LIMIT 1")
        if not (isinstance(line, dict) and "definitions_hash" in line):
            return None
        if (found := line["format"]) > FORMAT:
            raise SqlirtError(
                f"The store {self.name!r} has format {found}, and this sqlirt knows formats up to "
                f"{FORMAT}. Upgrade sqlirt to use it."
            )
        return _State(*(line[name] for name in _State._fields))

    def _install(self) -> None:
        self._known = old = self._state()
        _refuse_export(old)
        if old and (old.format, old.definitions_hash) == (FORMAT, self._hash()):
            if not self._has_comments():  # a backup keeps none
                self._stamp_anew()
                self._define()
            return
        state = old or _State(0, False, "", [])
        due = tuple(step for number in range(state.format, FORMAT) for step in steps(number + 1))
        defined = [f"{entry.kind} {entry.name}" for entry in self._definitions() if entry.kind]
        is_new = {_kind_and_name(entry)[1] for entry in set(defined) - set(state.definitions)}
        self._refuse_takeover(is_new | {step.name for step in due}, state.definitions)
        self.execute("CREATE SCHEMA IF NOT EXISTS {irt}")
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {identifier(private_schema(self.name))}")
        self._run(placed(due, self.name))
        if state.format == 1:
            self.execute(f"INSERT INTO {{irt}}._lineage FROM {_FIRST_LINEAGE}")
        for entry in set(state.definitions) - set(defined):
            kind, name = _kind_and_name(entry)
            if kind != "TABLE":
                self.session.execute(f"DROP {kind} IF EXISTS {qualified(self.name, name)}")
        self.execute("DELETE FROM {irt}.store")
        self.execute(
            "INSERT INTO {irt}.store VALUES (?, false, '', ?, ?)", [FORMAT, self._hash(), defined]
        )
        self._known = _State(FORMAT, False, self._hash(), defined)
        self._stamp_anew()
        if not old:  # its macros are defined once, when their stamp and conditions are known
            self._run(entry for entry in self._definitions() if entry.kind in ("TABLE", "VIEW"))
            self._are_macros_missing = True
            return
        self._define()
        if state.format == 1:
            self.specialise()
            self._recover_evidence()
        self.specialise()

    def _recover_evidence(self) -> None:
        lacking = self.rows(
            "SELECT serial, unnest(range(1, dims + 1)) FROM {irt}.versions WHERE dynamic OR serial "
            "IN (SELECT serial FROM {irt}.hyperparameters WHERE covariate IS NOT NULL)"
        )
        for serial, dim in lacking:
            self.execute(
                "INSERT INTO {irt}._evidence BY NAME WITH _fit AS MATERIALIZED (SELECT serial, "
                f"dims, dynamic, {dim} AS dim FROM {{irt}}.versions WHERE serial = {serial}) "
                f"SELECT {serial} AS serial, {dim} AS dim, * "
                f"FROM {self.helper('_recovered_evidence')}('_fit')"
            )

    def _refuse_takeover(self, new_names: set[str], own: list[str]) -> None:
        here = "WHERE database_name = current_database() AND lower(schema_name) = lower($1)"
        if not self.session.value(f"SELECT count(*) FROM duckdb_schemas() {here}", [self.name]):
            return
        present = self.session.rows(
            f"SELECT table_name FROM duckdb_tables() {here} "
            f"UNION SELECT view_name FROM duckdb_views() {here} "
            f"UNION SELECT function_name FROM duckdb_functions() {here}",
            [self.name],
        )
        ours = {_kind_and_name(entry)[1] for entry in own}
        if taken := sorted(name for (name,) in present if name.lower() in new_names - ours):
            raise SqlirtError(
                f"The schema {self.name!r} holds {listed(taken)}, which sqlirt did not make and "
                "will not replace. Rename them, or choose another schema for the store."
            )

    def _define(self) -> None:
        self._run(self._definitions(), self.stamp(), self._conditions())
        self.session.execute(";\n".join(relation_comments(self.name, self._columns())))
        self._are_macros_behind = self._are_macros_missing = False

    def _has_comments(self) -> bool:
        query = (
            "FROM duckdb_tables() WHERE database_name = current_database() "
            "AND lower(schema_name) = lower(?) AND table_name = 'store' AND comment IS NOT NULL"
        )
        return bool(self.session.rows(query, [self.name]))

    def _run(
        self, statements: Iterable[Placed], stamp: str | None = None, met: Collection[str] = ()
    ) -> None:
        texts = (
            specialised(entry.text, met)
            or f"DROP {entry.kind} IF EXISTS {qualified(self.name, entry.name)}"
            for entry in statements
        )
        self.session.execute(script(texts, stamp or ""))


def versioned_tables() -> list[str]:
    """The tables that hold the parts of versions, each line under its version's `serial`."""
    made = (step for number in range(FORMAT) for step in steps(number + 1))
    return [step.name for step in made if step.kind == "TABLE" and "serial" in step.entries]


def macro_parameters(name: str) -> list[str]:
    """The names of a public macro's parameters."""
    macros = {s.name: s for s in without_help() if s.is_public_macro}
    if name not in macros:
        macros = {s.name: s for s in definitions() if s.is_public_macro}
    if name not in macros:
        raise SqlirtError(f"There is no macro {name!r}. Use one of {listed(sorted(macros), 50)}.")
    return macros[name].entries


def _kind_and_name(entry: str) -> tuple[str, str]:
    """Of an entry in `irt.store.definitions`."""
    kind = "MACRO TABLE" if entry.startswith("MACRO TABLE ") else entry.partition(" ")[0]
    return kind, entry[len(kind) + 1 :]


@cache
def _tables(format: int) -> set[str]:
    return {s.name for number in range(format) for s in steps(number + 1) if s.kind == "TABLE"}


def _refuse_export(state: _State | None) -> None:
    if state and state.is_export:
        raise SqlirtError(
            "This file is an export, which the next export replaces. "
            "Use the database that it came from."
        )
