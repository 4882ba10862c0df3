"""The statements that make a store, read from the files of `sql/`.

The files of `sql/formats/N` take the tables from format N - 1 to N. Those of `sql/macros` hold
definitions, which are replaced whenever their text changes. All are written for a schema named
`irt`, and end each statement with a semicolon at the end of a line.
"""

import hashlib
import re
from functools import cache
from importlib import resources
from typing import NamedTuple

# DuckDB wants a macro's helpers to exist first. Files that are not named here follow.
_HELPERS_FIRST = ("lookup.sql", "distributions.sql", "draws.sql", "posterior.sql", "residuals.sql")

_CREATES = re.compile(r"CREATE (?:OR REPLACE )?(\w+) (?:IF NOT EXISTS )?irt\.(\w+)")


class Statement(NamedTuple):
    kind: str  # TABLE, VIEW, MACRO or MACRO TABLE; empty where it creates nothing
    name: str
    text: str

    @property
    def is_public_macro(self) -> bool:
        return self.kind == "MACRO TABLE" and self.name[0].isalpha()


Statements = tuple[Statement, ...]


def statements(file: str) -> Statements:
    source = resources.files("sqlirt.sql").joinpath(file).read_text(encoding="utf-8")
    found = []
    for part in re.split(r";$", re.sub(r"(?m)^\s*--.*$", "", source), flags=re.MULTILINE):
        if text := part.strip():
            kind, name = created.groups() if (created := _CREATES.match(text)) else ("", "")
            returns_table = kind == "MACRO" and re.search(r"\) AS TABLE\b", text)
            found.append(Statement("MACRO TABLE" if returns_table else kind, name, text))
    return tuple(found)


@cache
def steps(to_format: int) -> Statements:
    folder = f"formats/{to_format}"
    return tuple(step for file in _files(folder) for step in statements(f"{folder}/{file}"))


@cache
def definitions() -> Statements:
    ordered = dict.fromkeys([*_HELPERS_FIRST, *_files("macros")])
    return tuple(statement for file in ordered for statement in statements(f"macros/{file}"))


@cache
def numbered(written: Statements) -> Statements:
    """As they are stored: a private macro's name starts with its place, as in `004_find`.

    EXPORT DATABASE writes scalar macros, table macros and views, each kind in the order of their
    names, and IMPORT DATABASE fails at a call of what comes later. DuckDB can record the calls as
    dependencies, but a restored database has lost them, and its own backup would fail. So helpers
    sort before their callers, no macro calls a public one, and no view reads another.
    """
    private = [s.name for s in written if s.kind.startswith("MACRO") and s.name.startswith("_")]
    names = {name: f"{place:03}{name}" for place, name in enumerate(private)}

    def stored(text: str) -> str:
        for name, new in names.items():
            text = text.replace(f"irt.{name}(", f'irt."{new}"(')
        return text

    return tuple(Statement(s.kind, names.get(s.name, s.name), stored(s.text)) for s in written)


@cache
def digest(written: Statements) -> str:
    return hashlib.sha256(repr(written).encode()).hexdigest()[:16]


def _files(folder: str) -> list[str]:
    return sorted(entry.name for entry in resources.files("sqlirt.sql").joinpath(folder).iterdir())
