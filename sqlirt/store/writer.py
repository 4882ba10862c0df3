"""Every write of a fit or a run, and what becomes of one that the file will not take.

A fit carries the mark of its model as it stood before the votes were read. If the mark still
holds under the write lock, nothing newer can have been published, whatever the clocks say.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from polars.exceptions import PolarsError

from sqlirt.api.version import Version
from sqlirt.database import history
from sqlirt.database.connection import Database
from sqlirt.database.history import VersionRecord
from sqlirt.database.schema import Schema
from sqlirt.database.version_tables import VersionTables
from sqlirt.database.write import append_version
from sqlirt.errors import DatabaseError, LockedError, SqlirtError, StorageError
from sqlirt.ingest.sources.table.settings import limited_memory
from sqlirt.store.outcome import Outcome
from sqlirt.store.pending import Pending
from sqlirt.store.state import ModelState

log = logging.getLogger(__name__)

# A line of the run history is not worth a long wait, since it can be written later.
_PATIENCE_FOR_RUNS = 1.0


class VersionWriter:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.pending = Pending(database.path, database.schema)

    @contextmanager
    def reading(self) -> Iterator[Schema]:
        with self.database.read() as session, session.transaction():
            yield Schema(session)

    @contextmanager
    def writing(self) -> Iterator[Schema]:
        """One transaction, after what was waiting, so that the log stays in order."""
        with self.database.write() as session:
            self._drain(db := Schema(session))
            with db.transaction():
                yield db

    def deliver(self, packed: VersionTables) -> Outcome | None:
        """Write a finished fit, or keep it. None says that another run overtook a refresh."""
        try:
            with self.database.write(create=True) as session:
                db = Schema(session)
                if packed.record.notes["command"] == "fit":
                    self._drain(db)
                return self._write(db, packed)
        except (LockedError, StorageError) as refusal:
            return self._keep(packed, refusal)

    def catch_up(self) -> tuple[list[Outcome], DatabaseError | None]:
        """Write what is waiting. Returns the outcomes of the fits, or why they wait on."""
        self.pending.tidy()
        if not (self.database.exists and (entries := self.pending.entries())):
            return [], None
        patience = None if any(entry.fit for entry in entries) else 0
        try:
            with self.database.write(patience=patience) as session:
                return self._drain(Schema(session)), None
        except (LockedError, StorageError) as refusal:
            log.info("What waits in %s cannot be written yet. %s", self.pending.folder, refusal)
            return [], refusal

    def record(self, runs: Sequence[dict[str, Any]]) -> None:
        """Add to the run history, now or later. Its failure must not hide the run's own result."""
        try:
            try:
                with self.database.write(patience=_PATIENCE_FOR_RUNS) as session:
                    _record(Schema(session), runs)
            except DatabaseError:
                self.pending.keep_runs(runs)
        except (SqlirtError, OSError) as error:
            log.warning("The run could not be recorded: %s", error)

    def outcome_of(self, record: VersionRecord) -> Outcome:
        version = Version(record, self.database)
        if record.published:
            size = f"{record.n_subjects:,} subjects, {record.n_items:,} items"
            message = f"Version {record.number} is published ({size}, {record.n_votes:,} votes)."
            return Outcome(record.model, "published", message, version)
        message = f"Version {record.number} is stored and held back. {record.held_reason}"
        return Outcome(record.model, "held", message, version)

    def _write(self, db: Schema, packed: VersionTables) -> Outcome | None:
        record, notes = packed.record, packed.record.notes
        model, held_reason = record.model, notes["held_reason"]
        state = ModelState.read(db, model)
        if state.mark != notes["mark"]:
            if notes["command"] == "refresh":
                return None
            held_reason = held_reason or _overtaken(record, state.published)
        with limited_memory(db.session, notes["memory_bytes"]), db.transaction():
            number = append_version(db, packed, held_reason)
            if state.newest and number <= state.newest.number:
                return None  # written by a run that died before it removed the entry
            if notes["policy"]:
                history.save_settings(db, model, state.policy.to_dict() | notes["policy"])
            if not held_reason:
                history.publish(db, model, number, note=notes["command"])
            outcome = self.outcome_of(history.record(db, model, number))
            started_at = datetime.fromisoformat(notes["started_at"])
            history.record_run(db, **outcome.to_run(notes["command"], started_at))
        return outcome

    def _keep(self, packed: VersionTables, refusal: DatabaseError) -> Outcome:
        model = packed.record.model
        try:
            self.pending.keep_fit(packed)
        except (OSError, PolarsError) as error:
            # Polars reports a full disk as a fault in the Parquet format, so its words stay out.
            cause = f": {error}" if isinstance(error, OSError) else ""
            message = f"{refusal} The fit could not be kept for later either{cause}."
            return Outcome.of_failure(model, type(refusal)(message))
        return self.waiting(model, refusal)

    def waiting(self, model: str, refusal: DatabaseError) -> Outcome:
        message = (
            f"{refusal} The finished fit waits in {self.pending.folder}, "
            "and the next refresh writes it."
        )
        return Outcome(model, "waiting", message, error=type(refusal)(message))

    def _drain(self, db: Schema) -> list[Outcome]:
        outcomes = []
        for entry in self.pending.entries():
            _record(db, entry.runs)
            if entry.fit:
                try:
                    packed = VersionTables.load(entry.folder)
                    outcome = self._write(db, packed)
                except DatabaseError:
                    raise
                except (SqlirtError, OSError, PolarsError) as error:
                    entry.set_aside(error)
                    continue
                if outcome:
                    outcomes.append(outcome.logged())
            entry.remove()
        return outcomes


def _record(db: Schema, runs: Sequence[dict[str, Any]]) -> None:
    if runs and db.exists():
        with db.transaction():
            for run in runs:
                history.record_run(db, **run)


def _overtaken(record: VersionRecord, published: VersionRecord | None) -> str | None:
    if not published or published.read_at <= record.read_at:
        return None
    if published.fingerprint == record.fingerprint:
        return None
    return f"Version {published.number} was published meanwhile, from votes read later. Fit again."
