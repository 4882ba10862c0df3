"""Appending a fit to the store as a new version."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import polars as pl

from sqlirt.data import SparseVotes
from sqlirt.database.history import JSON_COLUMNS, VersionRecord
from sqlirt.database.numbering import Numbering
from sqlirt.database.schema import Schema
from sqlirt.database.shared_draws import changed_draws
from sqlirt.database.shared_votes import Numbers, Renumberings, from_base
from sqlirt.database.version_tables import VersionTables


def append_version(db: Schema, packed: VersionTables, held_reason: str | None = None) -> int:
    """Write a version, unpublished, inside `Schema.transaction`, and return its number.

    A fit that was written before keeps the number that it has.
    """
    started = time.perf_counter()
    db.mark_changed()
    [(written, number, serial)] = db.rows(
        "SELECT max(version) FILTER (fit_id = ?), coalesce(max(version) FILTER (model = ?), 0) + 1,"
        " coalesce(max(serial), 0) + 1 FROM {irt}.versions",
        [packed.record.fit_id, packed.record.model],
    )
    if written:
        return int(written)
    record = replace(packed.record, number=number, serial=serial, held_reason=held_reason)
    renumberings = Renumberings(db, serial)
    for table, frame in packed.frames():
        if table == "_rounded_draws" and (shared := changed_draws(db, record, renumberings, frame)):
            db.insert("_draw_bases", {"serial": serial, "base": shared[0]})
            _append(db, "_changed_draws", shared[1], record)
        else:
            _append(db, table, frame, record)
        if table == "_item_parameters":
            numbering = Numbering.of(frame["codes"], record.link == "log")
    _append_votes(db, packed, numbering, renumberings, record)
    seconds = time.perf_counter() - started
    db.insert(
        "versions", _line(replace(record, created_at=datetime.now(UTC), write_seconds=seconds))
    )
    db.specialise()
    return record.number


def _append_votes(
    db: Schema,
    packed: VersionTables,
    numbering: Numbering,
    renumberings: Renumberings,
    record: VersionRecord,
) -> None:
    def slices() -> Iterator[tuple[int, SparseVotes, Numbers]]:
        for first, votes in packed.vote_slices():
            yield first, votes, numbering.answers(votes.items, votes.values)

    if not (difference := from_base(db, record, renumberings, slices())):
        for first, votes, answers in slices():
            _append(
                db, "_votes", pl.DataFrame({"point": votes.rows(first), "answer": answers}), record
            )
        return
    db.insert("_vote_bases", {"serial": record.serial, "base": difference.base})
    for table, lines in (("_votes", difference.added), ("_removed_votes", difference.removed)):
        if len(lines):
            _append(db, table, lines, record)


def _append(db: Schema, table: str, frame: pl.DataFrame, record: VersionRecord) -> None:
    columns = [f"{record.serial} AS serial", "*"]
    parameters: list[Any] = []
    if "attributes" in frame.columns:
        columns[1] = "* REPLACE (MAP(?::VARCHAR[], attributes) AS attributes)"
        parameters.append(frame["attributes"].struct.fields)
        frame = frame.with_columns(attributes=pl.concat_list(pl.col("attributes").struct.unnest()))
    if not table.startswith("_"):
        columns.append(f"? AS model, {record.number} AS version")
        parameters.append(record.model)
    # A stream lets go of its data once read. A registered frame would stay until the commit.
    with db.session.registered(frame.__arrow_c_stream__()) as source:
        selected = ", ".join(columns)
        db.execute(
            f"INSERT INTO {{irt}}.{table} BY NAME SELECT {selected} FROM {source}", parameters
        )


def _line(record: VersionRecord) -> dict[str, Any]:
    line = record.to_dict() | {"version": record.number}
    del line["number"], line["published"], line["pinned"]
    return line | {name: json.dumps(line[name]) for name in JSON_COLUMNS if line[name] is not None}
