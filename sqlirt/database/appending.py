"""Adds a new wave's rows to a loaded table, by column name."""

from sqlirt.database.session import Session, identifier, literal
from sqlirt.errors import SqlirtError


def append_rows(session: Session, schema: str, table: str, new: str, earlier_file: str) -> int:
    """Returns the rows added. `earlier_file` names a loaded file that is called as the new one."""
    target = identifier(schema, table)
    stored = {name.lower() for name in _column_types(session, f"FROM {target}")}
    filled = _filled_columns(session, new)
    [(n_rows,)] = session.rows(f"SELECT count(*) FROM {new}")
    if earlier_file:
        shared = ", ".join(identifier(name) for name in filled if name.lower() in stored) or "NULL"
        n_known = session.value(
            f"SELECT count(*) FROM (SELECT {shared} FROM {new} "
            f"INTERSECT ALL SELECT {shared} FROM {target})"
        )
        if n_known == n_rows and all(name.lower() in stored for name in filled):
            return 0
        if 2 * n_known > n_rows:
            raise SqlirtError(
                f"{n_known:,} of the {n_rows:,} new rows were loaded before, from {earlier_file}, "
                "so this is a newer edition of that file. Load all of the source's files with "
                "--replace or, if it is a new wave, give the file another name."
            )
    # A column without a value has no type of its own, and must not turn numbers into text.
    typed = {name.lower() for name in filled}
    had_values = {name.lower() for name in _filled_columns(session, target)}
    old_rows = _with_untyped(session, target, typed - had_values)
    new_rows = _with_untyped(session, new, stored - typed)
    both = f"{old_rows} UNION ALL BY NAME {new_rows}"
    if _column_types(session, both) == _column_types(session, f"FROM {target}"):
        session.execute(f"INSERT INTO {target} BY NAME {new_rows}")
        return n_rows
    comments = session.rows(
        "SELECT column_name, comment FROM duckdb_columns() WHERE comment IS NOT NULL "
        "AND database_name = current_database() AND schema_name = ? "
        "AND lower(table_name) = lower(?)",
        [schema, table],
    )
    session.execute(f"CREATE OR REPLACE TABLE {target} AS {both}")
    for column, comment in comments:
        session.execute(f"COMMENT ON COLUMN {target}.{identifier(column)} IS {literal(comment)}")
    return n_rows


def _column_types(session: Session, query: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in session.rows(f"DESCRIBE {query}")}


def _filled_columns(session: Session, relation: str) -> list[str]:
    [counts] = session.rows(f"SELECT count(COLUMNS(*)) FROM {relation}")
    names = _column_types(session, f"FROM {relation}")
    return [name for name, count in zip(names, counts, strict=True) if count]


def _with_untyped(session: Session, relation: str, empty: set[str]) -> str:
    columns = (
        f"NULL AS {identifier(name)}" if name.lower() in empty else identifier(name)
        for name in _column_types(session, f"FROM {relation}")
    )
    return f"SELECT {', '.join(columns)} FROM {relation}"
