"""The results of checks, kept beside their version. A new run is appended, and hides the last."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import polars as pl

from sqlirt.database import history
from sqlirt.database.history import VersionRecord
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier, literal
from sqlirt.database.stored_fit import sampled
from sqlirt.errors import SqlirtError


@dataclass(frozen=True)
class CheckRun:
    kind: str  # the name of the macro that reads it
    settings: Mapping[str, Any]
    frames: Mapping[str, pl.DataFrame]  # by table
    n_checked: int | None = None
    n_flagged: int | None = None


class Findings(NamedTuple):
    worst: pl.DataFrame  # flagged lines
    n_checked: int
    n_flagged: int


def dif_kind(label: str | None) -> str:
    """As `irt.dif` spells it."""
    return f"dif by {label}"


def sampled_call(
    db: Schema, record: VersionRecord, macro: str, share: float, **keywords: int
) -> str:
    """A check in SQL, fit to follow FROM, on the votes of a share of the subjects."""
    model, given = literal(record.model), "".join(f", {k} := {v}" for k, v in keywords.items())
    if share >= 1 or not db.has_table("_vote_bases"):
        return f"{identifier(db.name, macro)}({model}, version := {record.number}{given})"
    find, residuals, check = map(db.helper, ("_find", "_residuals", f"_{macro}"))
    return (
        f"(WITH _fit AS MATERIALIZED (FROM {find}({model}, {record.number}, NULL, NULL, NULL)), "
        f"_each_vote AS (FROM {residuals}('_fit', sampled := {sampled(share)})) "
        f"FROM {check}('_fit', '_each_vote'{given}))"
    )


def findings(
    db: Schema, record: VersionRecord, macro: str, flag: str, top: int, share: float = 1
) -> Findings:
    """The `top` lines of a check in SQL that have its `flag`, and its counts, in one pass."""
    call = sampled_call(db, record, macro, share)
    lines = db.session.frame(
        f"SELECT *, count(*) OVER () AS n_checked, count(*) FILTER ({flag}) OVER () AS n_flagged "
        f"FROM {call} ORDER BY {flag} DESC, z DESC LIMIT {top}"
    )
    counts = lines["n_checked", "n_flagged"]
    worst = lines.filter(flag).drop(flag, *counts.columns)
    return Findings(worst, *(counts.row(0) if len(counts) else (0, 0)))


def stored_counts(db: Schema, record: VersionRecord) -> list[tuple[Any, ...]]:
    """Of each stored check that flags: its kind, how much it looked at, and how much it flagged."""
    return db.rows(
        "SELECT kind, arg_max(n_checked, run), arg_max(n_flagged, run) FROM {irt}._checks "
        "WHERE serial = ? AND n_checked IS NOT NULL GROUP BY kind ORDER BY kind DESC",
        [record.serial],
    )


def stored_settings(db: Schema, record: VersionRecord) -> dict[str, dict[str, Any]]:
    """Those of the latest run of each kind."""
    latest = db.rows(
        "SELECT kind, arg_max(settings, run) FROM {irt}._checks WHERE serial = ? GROUP BY kind",
        [record.serial],
    )
    return {kind: json.loads(settings) for kind, settings in latest}


def append_check(db: Schema, record: VersionRecord, check: CheckRun) -> None:
    """Inside `Schema.transaction`."""
    if history.record(db, record.model, record.number).fit_id != record.fit_id:
        raise SqlirtError("The database was replaced while the check ran. Run the check again.")
    db.mark_changed()
    run = db.value(
        "SELECT coalesce(max(run), 0) + 1 FROM {irt}._checks WHERE serial = ?", [record.serial]
    )
    for table, frame in check.frames.items():
        with db.session.registered(frame) as source:
            db.execute(
                f"INSERT INTO {{irt}}.{table} BY NAME "
                f"SELECT {record.serial} AS serial, {run} AS run, * FROM {source}"
            )
    line = {"serial": record.serial, "run": run, "kind": check.kind}
    line |= {"computed_at": datetime.now(UTC).isoformat(), "settings": json.dumps(check.settings)}
    db.insert("_checks", line | {"n_checked": check.n_checked, "n_flagged": check.n_flagged})


def stored_held_votes(db: Schema, record: VersionRecord) -> pl.DataFrame:
    """The held-out votes by their keys, as `paired` takes them."""
    return db.frame(
        "WITH _fit AS MATERIALIZED (SELECT serial, model, version AS number, is_export "
        f"FROM {{irt}}.versions, {{irt}}.store WHERE serial = {record.serial}) "
        f"FROM {db.helper('_held_votes')}('_fit')"
    )


def paired(db: Schema, ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
    """What `irt.compare_held_out` gives, for votes that need not be stored."""
    with ExitStack() as stack:
        names = [stack.enter_context(db.session.registered(frame)) for frame in (ours, theirs)]
        return db.frame(f"FROM {db.helper('_paired')}({', '.join(map(literal, names))})")
