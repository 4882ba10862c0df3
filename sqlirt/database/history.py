"""Which versions there are, which is published, and the log of runs.

Reading works on a database with no store. Writing belongs inside `Schema.transaction`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from sqlirt.database.contents import is_bulk, is_working_state
from sqlirt.database.intent import Intent
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError, listed
from sqlirt.likelihoods import OCCURRENCES, Occurrence
from sqlirt.spec.values import whole_number

FIRST_RELEASE = "0.1.0"
JSON_COLUMNS = ("scale_link", "specification", "notes")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_COLUMNS = {"number": "version", "intent": "notes"}  # where they are not named as their fields
# A base's lines in these tables stay until the last version that rests on them is pruned.
_SHARED = {"_votes": "_vote_bases", "_rounded_draws": "_draw_bases"}
_RUN_TIMES = ("started_at", "finished_at")


@dataclass(frozen=True, kw_only=True)
class VersionRecord:
    """A line of `irt.history`. The fields with defaults are set when it is written."""

    model: str
    number: int = 0
    published: bool = False
    pinned: bool = False
    created_at: datetime
    converged: bool
    convergence: str
    held_reason: str | None = None
    method: str
    link: str
    dims: int
    dynamic: bool
    ordinal: bool
    weighted: bool
    n_subjects: int
    n_rows: int
    n_items: int
    n_terms: int
    n_votes: int
    n_dropped: int
    log_likelihood: float
    accuracy: float | None  # follows and counts have none of these three
    apre: float | None
    gmp: float | None
    max_rhat: float | None
    min_ess: float | None
    sweeps: int
    draws_stored: bool
    n_chains: int
    n_draws: int
    read_at: datetime
    read_seconds: float
    engine_seconds: float
    write_seconds: float = 0.0
    linked_to: int | None
    scale_link: dict[str, Any] | None
    fingerprint: str
    specification: dict[str, Any]
    intent: Intent | None  # an export may leave it out
    sqlirt_version: str
    fit_id: str
    serial: int = 0

    @property
    def is_mixture(self) -> bool:
        model = self.specification.get("model", {})
        return bool(model.get("classes") or model.get("inattentive"))

    @property
    def occurrence(self) -> Occurrence | None:
        return OCCURRENCES.get(self.specification["model"].get("likelihood"))

    def to_dict(self) -> dict[str, Any]:
        """As plain JSON."""
        plain = dict(vars(self))
        intent = plain.pop("intent")
        times = {name: plain[name].isoformat() for name in ("created_at", "read_at")}
        return plain | times | {"notes": intent.to_dict() if intent else {}}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> "VersionRecord":
        facts = dict(plain)
        facts["intent"] = _intent(facts.pop("notes"))
        times = {name: datetime.fromisoformat(facts[name]) for name in ("created_at", "read_at")}
        facts.update(times)
        return cls(**facts)


@dataclass(frozen=True)
class Run:
    """A line of `irt.runs`."""

    model: str | None
    command: str
    started_at: datetime
    finished_at: datetime
    outcome: str
    version: int | None
    message: str | None

    def to_dict(self) -> dict[str, Any]:
        """As plain JSON."""
        return vars(self) | {name: getattr(self, name).isoformat() for name in _RUN_TIMES}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> "Run":
        times = {name: datetime.fromisoformat(plain[name]) for name in _RUN_TIMES}
        return cls(**{**plain, **times})


Line = TypeVar("Line", VersionRecord, Run)


def models(db: Schema) -> list[str]:
    if not db.exists():
        return []
    return [name for (name,) in db.rows("SELECT DISTINCT model FROM {irt}.versions ORDER BY 1")]


def models_that_name(db: Schema, setting: str, source: str) -> list[str]:
    """Those that state this setting, or have a version with this text in its `source`."""
    found = db.exists() and db.rows(
        "SELECT DISTINCT model FROM {irt}.versions LEFT JOIN {irt}.settings USING (model) "
        "WHERE (settings ->> ?) IS NOT NULL "
        "OR contains(lower(specification ->> '$.votes.source'), ?) ORDER BY 1",
        [setting, source],
    )
    return [name for (name,) in found or ()]


def records(db: Schema, model: str | None = None) -> list[VersionRecord]:
    """The versions of one model or of all, oldest first."""
    return _records(db, "$1 IS NULL OR model = $1 ORDER BY model, version", model)


def record(db: Schema, model: str, number: int) -> VersionRecord:
    number = whole_number("The version", number, 1, 2**31 - 1)
    if found := _records(db, "model = $1 AND version = $2", model, number):
        return found[0]
    numbers = [entry.number for entry in records(db, model)]
    if not numbers:
        raise no_version(model, models(db))
    raise SqlirtError(
        f"The model {model!r} has no version {number}. Use one of {listed(numbers[::-1])}."
    )


def published(db: Schema, model: str) -> VersionRecord | None:
    return next(iter(_records(db, "model = $1 AND published", model)), None)


def latest(db: Schema, model: str) -> VersionRecord | None:
    return next(iter(_records(db, "model = $1 ORDER BY version DESC LIMIT 1", model)), None)


def withdrawn(db: Schema, model: str) -> VersionRecord | None:
    """The version that a rollback went back from."""
    found = _records(
        db,
        "model = $1 AND NOT published AND version = "
        "(SELECT max(version) FROM {irt}.publications WHERE model = $1)",
        model,
    )
    return found[0] if found else None


def ever_published(db: Schema, model: str) -> list[VersionRecord]:
    """The versions that are or were published, oldest first."""
    once_live = _published_numbers(db, model)
    return [entry for entry in records(db, model) if entry.number in once_live]


def last_not_on_trial(db: Schema, model: str) -> VersionRecord | None:
    """The newest version but for those that were fitted to stay unpublished, and have."""
    once_live = _published_numbers(db, model)
    for entry in reversed(records(db, model)):
        if entry.number in once_live or not (entry.intent and entry.intent.is_trial):
            return entry
    return None


def last_of_release(db: Schema, model: str, release: str) -> VersionRecord | None:
    condition = "model = $1 AND sqlirt_version = $2 ORDER BY published DESC, version DESC LIMIT 1"
    return next(iter(_records(db, condition, model, release)), None)


def is_reduced(db: Schema, record: VersionRecord) -> bool:
    """Whether `prune` has dropped its bulk, or an export its individuals."""
    query = "FROM {irt}._reduced WHERE serial = ?"
    return db.has_table("_reduced") and bool(db.rows(query, [record.serial]))


def publish(db: Schema, model: str, number: int, note: str | None = None) -> VersionRecord:
    """Make a version the one that macros read, and return it. An earlier number rolls back."""
    if (found := record(db, model, number)).published:
        return found
    db.mark_changed()
    # The log stays in order of time even where the clock was set back.
    db.execute(
        "INSERT INTO {irt}.publications SELECT ?, ?, greatest(?::TIMESTAMPTZ, max(published_at) "
        "FILTER (model = ?)), ?, coalesce(max(sequence), 0) + 1 FROM {irt}.publications",
        [model, int(number), datetime.now(UTC).isoformat(), model, note],
    )
    return replace(found, published=True)


def pin(db: Schema, model: str, number: int, pinned: bool = True) -> None:
    """Keep a version from being pruned, or let it go again."""
    key = {"model": model, "version": record(db, model, number).number}
    db.execute("DELETE FROM {irt}.pins WHERE model = $model AND version = $version", key)
    if pinned:
        db.insert("pins", key)


def prune(db: Schema, model: str, keep: int) -> list[int]:
    """Prune all but the newest `keep` versions, the published one and the pinned ones.

    One that was ever published loses only its bulk. The very newest always stays, which is why no
    number is ever used again, and so does one that was rolled back, to know its votes by.
    """
    keep = max(whole_number("keep", keep, 0), 1)
    if not (everything := records(db, model)):
        raise no_version(model, models(db))
    spared = {serial for (serial,) in db.rows("SELECT serial FROM {irt}._reduced")}
    spared |= {entry.serial for entry in everything if entry.published or entry.pinned}
    spared |= {rolled_back.serial} if (rolled_back := withdrawn(db, model)) else set()
    doomed = [entry for entry in everything[:-keep] if entry.serial not in spared]
    once_live = _published_numbers(db, model)
    remove_versions(db, [entry for entry in doomed if entry.number not in once_live])
    _drop_bulk(db, [entry for entry in doomed if entry.number in once_live])
    for table, bases in _SHARED.items():
        db.execute(
            f"DELETE FROM {{irt}}.{table} WHERE serial IN "
            f"(SELECT serial FROM {{irt}}._reduced EXCEPT SELECT base FROM {{irt}}.{bases})"
        )
    return [entry.number for entry in doomed]


def retire(db: Schema, replaced: VersionRecord) -> None:
    """Drop the working state of the nightly versions before the one that was just `replaced`.

    It is many times the size of their results. Pinned versions and those of `Gibbs` keep it.
    """
    due = db.rows(
        "SELECT serial FROM {irt}.versions ANTI JOIN {irt}.pins USING (model, version) "
        "WHERE model = ? AND serial < ? AND linked_to IS NOT NULL AND sqlirt_version <> ? "
        "AND (specification ->> '$.method.method') <> 'gibbs' "
        "AND serial IN (SELECT serial FROM {irt}._item_states)",
        [replaced.model, replaced.serial, FIRST_RELEASE],
    )
    for table, columns in db.tables().items() if due else ():
        if is_working_state(columns):
            serials = ", ".join(str(serial) for (serial,) in due)
            db.execute(f"DELETE FROM {{irt}}.{table} WHERE serial IN ({serials})")


def remove_versions(db: Schema, doomed: list[VersionRecord]) -> None:
    for table, columns in db.tables().items() if doomed else ():
        if "serial" in columns:
            db.mark_changed()
            db.execute(f"DELETE FROM {{irt}}.{table} WHERE {among(doomed)}")


def among(chosen: list[VersionRecord]) -> str:
    """The condition that picks these versions' lines from a table."""
    return f"serial IN ({', '.join(str(entry.serial) for entry in chosen) or 'NULL'})"


def _drop_bulk(db: Schema, doomed: list[VersionRecord]) -> None:
    if not doomed:
        return
    db.mark_changed()
    these = among(doomed)
    for table, columns in db.tables().items():
        if is_bulk(columns) and table not in _SHARED:
            db.execute(f"DELETE FROM {{irt}}.{table} WHERE {these}")
    db.execute(f"UPDATE {{irt}}.versions SET draws_stored = false WHERE {these}")
    db.execute(
        f"INSERT INTO {{irt}}._reduced SELECT serial, 'bulk' FROM {{irt}}.versions WHERE {these}"
    )
    db.specialise()


def settings(db: Schema, model: str) -> dict[str, Any]:
    text = db.exists() and db.value("SELECT settings FROM {irt}.settings WHERE model = ?", [model])
    return json.loads(text) if text else {}


def save_settings(db: Schema, model: str, values: Mapping[str, Any]) -> None:
    db.execute("DELETE FROM {irt}.settings WHERE model = ?", [model])
    db.insert("settings", {"model": model, "settings": json.dumps(dict(values))})


def record_run(db: Schema, run: Run) -> None:
    db.insert("runs", run.to_dict())


def runs(db: Schema, model: str | None = None) -> list[Run]:
    """The runs of one model or of all, oldest first."""
    return _lines(db, Run, "runs WHERE $1 IS NULL OR model = $1 ORDER BY finished_at", model)


def last_run(db: Schema, model: str) -> Run | None:
    found = _lines(db, Run, "runs WHERE model = $1 ORDER BY finished_at DESC LIMIT 1", model)
    return found[0] if found else None


def _published_numbers(db: Schema, model: str) -> set[int]:
    log = db.rows("SELECT version FROM {irt}.publications WHERE model = ?", [model])
    return {number for (number,) in log}


def no_version(model: str, known: list[str]) -> SqlirtError:
    remedy = f"Fit it, or use one of {listed(known)}." if known else "Fit it first."
    return SqlirtError(f"The model {model!r} has no version. {remedy}")


def _records(db: Schema, condition: str, *parameters: Any) -> list[VersionRecord]:
    return _lines(db, VersionRecord, f"history WHERE {condition}", *parameters)


def _lines(db: Schema, kind: type[Line], source: str, *parameters: Any) -> list[Line]:
    if not db.exists():
        return []
    names = [field.name for field in fields(kind)]
    selected = ", ".join(
        f"epoch_us({name})" if name.endswith("_at") else _COLUMNS.get(name, name) for name in names
    )
    return [
        kind(**{name: _decoded(name, value) for name, value in zip(names, row, strict=True)})
        for row in db.rows(f"SELECT {selected} FROM {{irt}}.{source}", parameters)
    ]


def _decoded(name: str, value: Any) -> Any:
    if name.endswith("_at"):
        return _EPOCH + timedelta(microseconds=value)
    if name == "intent":
        return _intent(json.loads(value or "{}"))
    return json.loads(value) if name in JSON_COLUMNS and value is not None else value


def _intent(notes: Mapping[str, Any]) -> Intent | None:
    return Intent.from_dict(notes) if notes else None


def dimensions(db: Schema, record: VersionRecord) -> tuple[str, ...]:
    """Their names, where the model has `loadings`."""
    if not record.specification["model"].get("loadings"):
        return ()
    query = "SELECT name FROM {irt}.dimensions WHERE serial = ? ORDER BY dim"
    return tuple(name for (name,) in db.rows(query, [record.serial]))


def are_comparable(db: Schema, one: VersionRecord, other: VersionRecord) -> bool:
    """Whether `irt.changes` takes the two."""
    kinds = {(each.dims, each.dynamic, dimensions(db, each)) for each in (one, other)}
    return len(kinds) == 1
