"""The tables and views of the copy in PostgreSQL. `{irt}` stands for their schema."""

from importlib import resources

from sqlirt.database.published import ACCOUNT_POSITION, SHOWN_TO, Columns, keys_of
from sqlirt.database.session import identifier

VIEWS = {"current_scores": "scores", "current_items": "items"}


def table_of(name: str) -> str:
    return f"all_{name}"


def table_columns(name: str, columns: Columns) -> Columns:
    return keys_of(name, columns) | columns


def table(name: str, columns: Columns) -> list[str]:
    placed = f"{{irt}}.{table_of(name)}"
    return [
        f"CREATE TABLE {placed} ({declared(table_columns(name, columns))})",
        f"CREATE INDEX ON {placed} (model, version)",
    ]


def addition(name: str, column: str, kind: str) -> str:
    return f"ALTER TABLE {{irt}}.{table_of(name)} ADD COLUMN {declared({column: kind})}"


def row_security(name: str) -> list[str]:
    """It is forced, so that it also holds in a view that the table's owner has made."""
    table = f"{{irt}}.{table_of(name)}"
    return [
        f"ALTER TABLE {table} ADD COLUMN {SHOWN_TO} text NOT NULL DEFAULT 'all'",
        f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
        f"CREATE POLICY individuals ON {table} USING ({_is_readable(table_of(name))})",
    ]


def views(layout: dict[str, Columns], present: dict[str, Columns]) -> list[str]:
    """What follows CREATE. They filter for themselves, since no policy binds a superuser's view."""
    made = []
    for view, macro in VIEWS.items():
        wanted = {"model": "text", "version": "bigint"} | layout[macro]
        wanted, renamed = as_in_macro(wanted)
        # A view that is replaced can gain columns only at its end.
        ordered = {name: wanted[name] for name in (*present.get(view, ()), *wanted)}
        made.append(
            f"VIEW {{irt}}.{view} WITH (security_barrier) AS SELECT {selected(ordered, renamed)} "
            f"FROM {{irt}}.{table_of(macro)} a JOIN {{irt}}.versions v USING (model, version) "
            f"WHERE v.published AND ({_is_readable('a')})"
        )
    return made


def _is_readable(row: str) -> str:
    return (
        f"{row}.{SHOWN_TO} <> 'readers' OR ({row}.model, {row}.version) IN "
        "(SELECT r.model, r.version FROM {irt}._readable(current_user) r)"
    )


def declared(columns: Columns, json: str = "json") -> str:
    """The driver can copy text into json, but not into jsonb."""
    return ", ".join(
        f"{identifier(name)} {json if kind == 'json' else kind}" for name, kind in columns.items()
    )


def as_in_macro(columns: Columns) -> tuple[Columns, dict[str, str]]:
    """The columns by their macro's names, and how to select any that the table names otherwise."""
    if ACCOUNT_POSITION not in columns:
        return columns, {}
    named = {"position" if name == ACCOUNT_POSITION else name: t for name, t in columns.items()}
    return named, {"position": f"a.{ACCOUNT_POSITION} AS position"}


def selected(columns: Columns, computed: dict[str, str]) -> str:
    return ", ".join(
        computed.get(name) or identifier("a", name) + "::jsonb" * (kind == "json")
        for name, kind in columns.items()
    )


def statements(file: str) -> list[str]:
    """A function's body has semicolons of its own, so an empty line ends each statement."""
    text = resources.files("sqlirt.sql").joinpath("postgres", file).read_text(encoding="utf-8")
    return text.split(";\n\n")
