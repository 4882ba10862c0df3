"""The tables, views and functions that stand for the macros in PostgreSQL."""

import re
from importlib import resources

from sqlirt.database.published import PERSONAL, SHOWN_TO, Columns, keys_of
from sqlirt.database.session import identifier

_TAKE_A_TERM = ("scores", "items")
_VIEWS = {"current_scores": "scores", "current_items": "items"}


def table_of(name: str) -> str:
    return f"all_{name}"


def table_columns(name: str, columns: Columns) -> Columns:
    return keys_of(name, columns) | columns


def placed(statement: str, schema: str) -> str:
    return re.sub(r"\birt\.", lambda _: f"{identifier(schema)}.", statement)


def tables(layout: dict[str, Columns]) -> list[str]:
    made = statements("tables.sql")
    for name, columns in layout.items():
        table = f"irt.{table_of(name)}"
        made += [
            f"CREATE TABLE {table} ({_declared(table_columns(name, columns))})",
            f"CREATE INDEX ON {table} (model, version)",
        ]
    return made


def addition(name: str, column: str, kind: str) -> str:
    return f"ALTER TABLE irt.{table_of(name)} ADD COLUMN {_declared({column: kind})}"


def row_security(name: str) -> list[str]:
    """It is forced, so that it also holds in a view that the table's owner has made."""
    table = f"irt.{table_of(name)}"
    return [
        f"ALTER TABLE {table} ADD COLUMN {SHOWN_TO} text NOT NULL DEFAULT 'all'",
        f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
        f"CREATE POLICY individuals ON {table} USING ({_is_readable(table_of(name))})",
    ]


def views(layout: dict[str, Columns]) -> list[str]:
    """What follows CREATE. They filter for themselves, since no policy binds a superuser's view."""
    return [
        f"VIEW irt.{view} WITH (security_barrier) AS "
        f"SELECT a.model, a.version, {_selected(layout[macro])} "
        f"FROM irt.{table_of(macro)} a JOIN irt.versions v USING (model, version) "
        f"WHERE v.published AND ({_is_readable('a')})"
        for view, macro in _VIEWS.items()
    ]


def _is_readable(row: str) -> str:
    return (
        f"{row}.{SHOWN_TO} <> 'readers' OR ({row}.model, {row}.version) IN "
        "(SELECT r.model, r.version FROM irt._readable(current_user) r)"
    )


def function(macro: str, layout: dict[str, Columns]) -> str:
    """What follows CREATE. A parameter is qualified, since a column of its name would win."""
    columns = layout[macro]
    parameters = ["m text", *(["attribute text"] if macro == "scores_by" else [])]
    parameters += ["version bigint DEFAULT NULL", "dim bigint DEFAULT 1"]
    version = f"irt._find({macro}.m, {macro}.version, {macro}.dim, '{macro}')"
    audience = f"irt._audience({macro}.m, {version}, {macro in PERSONAL})"
    checks = [audience]
    rows = f"irt.{table_of(macro)}"
    filters = [f"a.model = {macro}.m", f"a.version = (SELECT {version})"]
    filters.append(f"a.{SHOWN_TO} IN ('all', (SELECT {audience}))")
    filters.append(f"a.dim = {macro}.dim" + f" OR {macro}.dim IS NULL" * ("dim" in columns))
    if macro == "scores_by":
        checks.append(f"irt._label({macro}.m, {version}, {macro}.attribute)")
        filters.append(f"a.attribute = (SELECT {checks[-1]})")
    if macro in _TAKE_A_TERM:
        parameters.append("term anycompatible DEFAULT NULL::text")
        filters.append(f"{macro}.term IS NULL OR a.term = {macro}.term::text")
    if macro == "scores":
        rows = _with_terms(layout)
        for label in ("party", "ideology"):
            parameters.append(f"{label} text DEFAULT NULL")
            value = f"(SELECT irt._value(scores.m, {version}, '{label}', scores.{label}))"
            filters.append(f"scores.{label} IS NULL OR a.{label} = {value}")
    return f"""
FUNCTION irt.{macro}({", ".join(parameters)})
RETURNS TABLE ({_declared(columns, json="jsonb")}) LANGUAGE sql STABLE AS $body$
    SELECT {", ".join(checks)};
    SELECT {_selected(columns)} FROM {rows} a
    WHERE ({") AND (".join(filters)})
    ORDER BY a.position, a.dim
$body$;"""


def _with_terms(layout: dict[str, Columns]) -> str:
    """Asked for a term, a static model gives those who voted in it, with that term's labels."""
    columns = [*table_columns("scores", layout["scores"]), SHOWN_TO]
    by_term = ", ".join(
        identifier("t" if name in layout["term_labels"] else "s", name) for name in columns
    )
    own = ", ".join(identifier("s", name) for name in columns)
    return (
        f"(SELECT {own} FROM irt.all_scores s WHERE scores.term IS NULL OR s.term IS NOT NULL "
        f"UNION ALL SELECT {by_term} FROM irt.all_scores s "
        "JOIN irt.all_term_labels t USING (model, version, subject) WHERE scores.term IS NOT NULL)"
    )


def _declared(columns: Columns, json: str = "json") -> str:
    """The driver can copy text into json, but not into jsonb."""
    return ", ".join(
        f"{identifier(name)} {json if kind == 'json' else kind}" for name, kind in columns.items()
    )


def _selected(columns: Columns) -> str:
    return ", ".join(
        identifier("a", name) + "::jsonb" * (kind == "json") for name, kind in columns.items()
    )


def statements(file: str) -> list[str]:
    """A function's body has semicolons of its own, so an empty line ends each statement."""
    text = resources.files("sqlirt.sql").joinpath("postgres", file).read_text(encoding="utf-8")
    return text.split(";\n\n")
