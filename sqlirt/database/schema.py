"""The store's schema: its tables, their format, and the macros and views over them.

The files of `sql/formats/N` take the tables from format N - 1 to N. Those of `sql/macros` hold
definitions, which are replaced whenever their text changes. All are written for a schema named
`irt`, and end each statement with a semicolon at the end of a line.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from sqlirt.database.session import Parameters, Session, identifier, literal
from sqlirt.errors import SqlirtError, listed

if TYPE_CHECKING:
    import polars as pl

FORMAT = 2

# DuckDB wants a macro's helpers to exist first. Files that are not named here follow.
_HELPERS_FIRST = ("lookup.sql", "distributions.sql", "draws.sql", "posterior.sql", "residuals.sql")

_CREATES = re.compile(r"CREATE (?:OR REPLACE )?(\w+) (?:IF NOT EXISTS )?irt\.(\w+)")


class _Statement(NamedTuple):
    kind: str  # TABLE, VIEW, MACRO or MACRO TABLE; empty where it creates nothing
    name: str
    text: str


class _State(NamedTuple):
    format: int
    is_export: bool
    definitions_hash: str
    definitions: list[str]


class Schema:
    """The store in one session. In its statements, `{irt}` stands for the quoted schema."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.name = session.schema
        self._quoted = identifier(self.name)
        self._is_known = False
        self._is_changed = False

    def execute(self, statement: str, parameters: Parameters = None) -> None:
        self.session.execute(self._placed(statement), parameters)

    def rows(self, statement: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        return self.session.rows(self._placed(statement), parameters)

    def value(self, statement: str, parameters: Parameters = None) -> Any:
        return self.session.value(self._placed(statement), parameters)

    def frame(self, statement: str, parameters: Parameters = None) -> "pl.DataFrame":
        return self.session.frame(self._placed(statement), parameters)

    def insert(self, table: str, values: Mapping[str, Any]) -> None:
        """Append one line."""
        columns, marks = ", ".join(map(identifier, values)), ", ".join("?" * len(values))
        self.execute(
            f"INSERT INTO {{irt}}.{table} ({columns}) VALUES ({marks})", [*values.values()]
        )

    def exists(self) -> bool:
        """Whether there is a store. One that this sqlirt cannot read is an error."""
        self._is_known = self._is_known or self._state() is not None
        return self._is_known

    def is_current(self) -> bool:
        """Whether there is a store with this sqlirt's format and macros."""
        state = self._state()
        return bool(state and (state.format, state.definitions_hash) == (FORMAT, _hash()))

    def refuse_export(self) -> None:
        _refuse_export(self._state())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Write all or nothing, to a store that is made or brought up to date first."""
        try:
            with self.session.transaction():
                self._install()
                yield
                if self._is_changed:
                    self._define(stamped_only=True)
        finally:
            self._is_known = self._is_changed = False

    def mark_changed(self) -> None:
        """Give the store a new stamp, which the macros take on when the transaction ends.

        Copies of one file thus share a stamp only while they give the same answers. Of two
        transactions that overlap, the second fails here, before it has chosen any number.
        """
        if not self._is_changed:
            self.execute("UPDATE {irt}.store SET stamp = ?", [uuid4().hex])
            self._is_changed = True

    def _placed(self, statement: str) -> str:
        return statement.replace("{irt}", self._quoted)

    def _state(self) -> _State | None:
        [(is_ambiguous, has_marker)] = self.session.rows(
            "SELECT EXISTS (FROM duckdb_databases() WHERE lower(database_name) = $name), "
            "EXISTS (FROM duckdb_columns() WHERE database_name = current_database() "
            "AND lower(schema_name) = $name AND table_name = 'store' "
            "AND column_name = 'definitions_hash')".replace("$name", f"lower({literal(self.name)})")
        )
        if is_ambiguous:
            raise SqlirtError(
                f"A database and the store's schema are both named {self.name!r}, which DuckDB "
                "cannot tell apart. Rename the file, or choose another schema."
            )
        if not has_marker:
            return None
        # The format is read alone, since a newer one may have other columns.
        if (found := self.value("SELECT format FROM {irt}.store")) > FORMAT:
            raise SqlirtError(
                f"The store {self.name!r} has format {found}, and this sqlirt knows formats up to "
                f"{FORMAT}. Upgrade sqlirt to use it."
            )
        return _State(*self.rows(f"SELECT {', '.join(_State._fields)} FROM {{irt}}.store")[0])

    def _install(self) -> None:
        old = self._state()
        _refuse_export(old)
        self._is_known = True
        if old and (old.format, old.definitions_hash) == (FORMAT, _hash()):
            return
        state = old or _State(0, False, "", [])
        steps = [step for number in range(state.format, FORMAT) for step in _steps(number + 1)]
        defined = [f"{statement.kind} {statement.name}" for statement in _definitions()]
        is_new = {entry.rpartition(" ")[2] for entry in set(defined) - set(state.definitions)}
        self._refuse_takeover(is_new | {step.name for step in steps}, state.definitions)
        self.execute("CREATE SCHEMA IF NOT EXISTS {irt}")
        self._run(steps, "")
        for entry in set(state.definitions) - set(defined):
            kind, _, name = entry.rpartition(" ")
            if kind != "TABLE":
                self.execute(f"DROP {kind} IF EXISTS {{irt}}.{identifier(name)}")
        self.execute("DELETE FROM {irt}.store")
        self.execute(
            "INSERT INTO {irt}.store VALUES (?, false, ?, ?, ?)",
            [FORMAT, uuid4().hex, _hash(), defined],
        )
        self._define(stamped_only=False)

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
        ours = {entry.rpartition(" ")[2] for entry in own}
        if taken := sorted(name for (name,) in present if name.lower() in new_names - ours):
            raise SqlirtError(
                f"The schema {self.name!r} holds {listed(taken)}, which sqlirt did not make and "
                "will not replace. Rename them, or choose another schema for the store."
            )

    def _define(self, stamped_only: bool) -> None:
        chosen = [entry for entry in _definitions() if not stamped_only or "{stamp}" in entry.text]
        self._run(chosen, self.value("SELECT stamp FROM {irt}.store"))

    def _run(self, statements: list[_Statement], stamp: str) -> None:
        text = ";\n".join(statement.text for statement in statements).replace("{stamp}", stamp)
        if text:
            self.session.execute(re.sub(r"\birt\.", lambda _: f"{self._quoted}.", text))


def versioned_tables() -> list[str]:
    """The tables that hold the parts of versions, each line under its version's `serial`."""
    steps = (step for number in range(FORMAT) for step in _steps(number + 1))
    return [step.name for step in steps if step.kind == "TABLE" and "serial INTEGER" in step.text]


def macro_parameters(name: str) -> list[str]:
    """The names of a public macro's parameters."""
    macros = {
        s.name: s.text for s in _definitions() if s.kind == "MACRO TABLE" and s.name[0] != "_"
    }
    if name not in macros:
        raise SqlirtError(f"There is no macro {name!r}. Use one of {listed(sorted(macros), 50)}.")
    return re.findall(r'[(,]\s*"?(\w+)', macros[name].partition(") AS TABLE")[0])


def _files(folder: str) -> list[str]:
    return sorted(entry.name for entry in resources.files("sqlirt.sql").joinpath(folder).iterdir())


def _statements(file: str) -> list[_Statement]:
    source = resources.files("sqlirt.sql").joinpath(file).read_text(encoding="utf-8")
    statements = []
    for part in re.split(r";$", re.sub(r"(?m)^\s*--.*$", "", source), flags=re.MULTILINE):
        if text := part.strip():
            kind, name = found.groups() if (found := _CREATES.match(text)) else ("", "")
            returns_table = kind == "MACRO" and re.search(r"\) AS TABLE\b", text)
            statements.append(_Statement("MACRO TABLE" if returns_table else kind, name, text))
    return statements


@cache
def _steps(to_format: int) -> list[_Statement]:
    folder = f"formats/{to_format}"
    return [step for file in _files(folder) for step in _statements(f"{folder}/{file}")]


@cache
def _definitions() -> list[_Statement]:
    ordered = dict.fromkeys([*_HELPERS_FIRST, *_files("macros")])
    return [statement for file in ordered for statement in _statements(f"macros/{file}")]


@cache
def _hash() -> str:
    return hashlib.sha256(repr(_definitions()).encode()).hexdigest()[:16]


def _refuse_export(state: _State | None) -> None:
    if state and state.is_export:
        raise SqlirtError(
            "This file is an export, which the next export replaces. "
            "Use the database that it came from."
        )
