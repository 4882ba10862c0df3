"""The tables that `load` makes, and the record of where they came from.

A table is load's own where its comment says so. A list of names would not do: a user may drop a
loaded table and make another of the same name.
"""

import json
from dataclasses import replace
from itertools import islice

import polars as pl

from sqlirt.data.delivery import Delivery, Loaded, Source, Table
from sqlirt.database.appending import append_rows
from sqlirt.database.schema import Schema
from sqlirt.database.session import Session, identifier, literal
from sqlirt.errors import SqlirtError

_HOME = "main"
_LEAST_CONTINUITY = 2 / 3
_MOST_COMMENTS = 500  # DuckDB copies the table's whole definition for each


def read_sources(session: Session) -> dict[str, Source]:
    """By name in lower case, since DuckDB's table names have no case."""
    if _comment_on(session, session.schema, "sources") is None or not Schema(session).exists():
        return {}
    rows = session.rows(
        "SELECT source, format, relation, mapping, value_labels, positive, lean, by_column, files "
        f"FROM {identifier(session.schema)}.sources ORDER BY source"
    )
    sources = {}
    for name, kind, relation, *texts, lean, by, files in rows:
        mapping, labels, positive = map(json.loads, texts)
        source = Source(name, kind, relation, mapping, labels, positive, lean, by, tuple(files))
        sources[name.lower()] = source
    return sources


def relation_of(source: Source) -> str:
    """The table or view to fit, spelled as SQL."""
    return _qualified(source.name_of(source.relation))


def has_relation(session: Session, source: Source) -> bool:
    return _comment_on(session, _HOME, source.name_of(source.relation)) is not None


def write_deliveries(session: Session, deliveries: list[Delivery], replacing: bool) -> list[Loaded]:
    """All of them or none. With `replacing`, each source keeps none of its earlier rows."""
    with (db := Schema(session)).transaction():
        _note_a_restore(db)
        return [done for one in deliveries for done in _write(session, one, replacing)]


def _note_a_restore(db: Schema) -> None:
    """IMPORT DATABASE brings back no comment, so the record alone vouches for the next load."""
    if not _comment_on(db.session, db.name, "_restored_sources"):
        db.execute("INSERT INTO {irt}._restored_sources SELECT lower(source) FROM {irt}.sources")
        db.execute("COMMENT ON TABLE {irt}._restored_sources IS 'Kept by sqlirt load.'")


def _write(session: Session, delivery: Delivery, replacing: bool) -> list[Loaded]:
    source = delivery.source
    parts = [table.part for table in delivery.tables] + [view.part for view in delivery.views]
    stored = {part for part in parts if _is_there_and_ours(session, source, part)}
    tables = delivery.tables
    if replacing:
        stored = set()
    elif delivery.same_data_set and tables[0].part in stored:
        tables = _renumbered(session, source, tables, delivery.same_data_set)
    loaded = [_write_table(session, source, table, table.part in stored) for table in tables]

    names = {part: _qualified(source.name_of(part)) for part in parts}
    for view in delivery.views:
        session.execute(
            f"CREATE OR REPLACE VIEW {names[view.part]} AS {view.query.format(**names)}"
        )
        session.execute(f"COMMENT ON VIEW {names[view.part]} IS {_signed(source, view.comment)}")
    _record(session, source)
    return [done for done in loaded if done.rows_loaded]


def _is_there_and_ours(session: Session, source: Source, part: str) -> bool:
    name = source.name_of(part)
    comment = _comment_on(session, _HOME, name)
    is_restored = comment == "" and Schema(session).rows(
        "FROM {irt}._restored_sources WHERE source = lower(?)", [source.name]
    )
    if comment is not None and not (is_restored or comment.endswith(_signature(source))):
        raise SqlirtError(
            f"The database has a table or view {name!r} that load did not make for this source, "
            "and it will not be overwritten. Choose another name with --source."
        )
    return comment is not None


def _write_table(session: Session, source: Source, table: Table, is_stored: bool) -> Loaded:
    name = source.name_of(table.part)
    target = _qualified(name)
    before = session.value(f"SELECT count(*) FROM {target}") if is_stored else 0
    added = table.rows.height
    with session.registered(table.rows) as shown:
        new = _widened(shown, table.rows)
        if not is_stored:
            session.execute(f"CREATE OR REPLACE TABLE {target} AS FROM {new}")
        elif table.is_appended:
            added = append_rows(session, _HOME, name, new, table.earlier_file)
        else:
            _check_continuity(session, source, table, new)
            _update(session, target, new, table.scope, is_empty=not added)
    session.execute(f"COMMENT ON TABLE {target} IS {_signed(source, table.comment)}")
    for column, comment in islice(table.column_comments.items(), _MOST_COMMENTS):
        text = literal(comment.replace("\0", ""))
        session.execute(f"COMMENT ON COLUMN {target}.{identifier(column)} IS {text}")
    now = session.value(f"SELECT count(*) FROM {target}")
    return Loaded(source.name, source.format, name, added, before + added - now, now)


def _widened(shown: str, rows: pl.DataFrame) -> str:
    """Codes are small only to save memory. In a table, sums of them must not overflow."""
    small = (identifier(name) for name, kind in rows.schema.items() if kind in (pl.Int8, pl.Int16))
    casts = ", ".join(f"{name}::BIGINT AS {name}" for name in small)
    return f"(SELECT * REPLACE ({casts}) FROM {shown})" if casts else shown


def _update(
    session: Session, target: str, new: str, scope: tuple[str, ...], is_empty: bool
) -> None:
    """With no new rows, the table only gains the columns that a newer release reads."""
    same = [f"old.{column} IS NOT DISTINCT FROM new.{column}" for column in map(identifier, scope)]
    parts = f"SELECT DISTINCT {', '.join(map(identifier, scope))} FROM {new}"
    using = f"USING ({parts}) new WHERE {' AND '.join(same)}" if scope else ""
    if not is_empty:
        session.execute(f"DELETE FROM {target} old {using}")
    both = f"FROM {target} UNION ALL BY NAME FROM {new}"
    result = both if session.value(f"SELECT count(*) FROM {target}") else f"FROM {new}"
    # In place where the columns allow it, so that other congresses' rows are not written again.
    if _columns(session, result) == _columns(session, f"FROM {target}"):
        session.execute(f"INSERT INTO {target} BY NAME FROM {new}")
    else:
        session.execute(f"CREATE OR REPLACE TABLE {target} AS {result}")


def _columns(session: Session, query: str) -> list[tuple[str, str]]:
    return [(name, kind) for name, kind, *_ in session.rows(f"DESCRIBE {query}")]


def _check_continuity(session: Session, source: Source, table: Table, new: str) -> None:
    if not table.continuity:
        return
    columns = ", ".join(map(identifier, table.continuity))
    older, newer = (
        f"SELECT DISTINCT {columns} FROM {relation}"
        for relation in (_qualified(source.name_of(table.part)), new)
    )
    *sizes, shared = (
        session.value(f"SELECT count(*) FROM ({query})")
        for query in (older, newer, f"{older} INTERSECT {newer}")
    )
    if shared < _LEAST_CONTINUITY * min(sizes):
        raise SqlirtError(
            f"Only {shared:,} of the {table.part} in {source.name!r} are among the new ones, so "
            "these files are no newer edition of it. Name another source with --source, "
            "or overwrite this one with --replace."
        )


def _renumbered(session: Session, source: Source, tables: list[Table], key: str) -> list[Table]:
    """Give each data set the number of the stored one with which it shares a key."""
    [number] = tables[0].scope
    with session.registered(tables[0].rows.select(number, key).unique()) as new:
        earlier = session.rows(
            f"SELECT new.{identifier(number)}, min(old.{identifier(number)}) FROM {new} new "
            f"JOIN {_qualified(source.name_of(tables[0].part))} old USING ({identifier(key)}) "
            "GROUP BY 1"
        )
    renumber = pl.col(number).replace(dict(earlier))
    return [replace(table, rows=table.rows.with_columns(renumber)) for table in tables]


def _record(session: Session, source: Source) -> None:
    sources = identifier(session.schema, "sources")
    for table in (sources, identifier(session.schema, "_restored_sources")):
        session.execute(f"DELETE FROM {table} WHERE lower(source) = lower(?)", [source.name])
    session.execute(
        f"INSERT INTO {sources} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, now() AT TIME ZONE 'UTC')",
        [
            source.name,
            source.format,
            source.relation,
            json.dumps(source.mapping),
            json.dumps(source.value_labels),
            json.dumps(source.positive),
            source.lean,
            source.by,
            list(source.files),
        ],
    )


def _comment_on(session: Session, schema: str, name: str) -> str | None:
    """None where there is no such table or view, and "" where it has no comment."""
    return session.value(
        "SELECT coalesce(table_comment, '') FROM information_schema.tables "
        "WHERE table_catalog = current_database() "
        "AND lower(table_schema) = lower(?) AND lower(table_name) = lower(?)",
        [schema, name],
    )


def _signature(source: Source) -> str:
    return f"Made by sqlirt load, for the {source.format} source {source.name.lower()}."


def _signed(source: Source, comment: str) -> str:
    return literal(f"{comment}. {_signature(source)}")


def _qualified(name: str) -> str:
    return f"{_HOME}.{identifier(name)}"
