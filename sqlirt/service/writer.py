"""Every write of a fit or a run, and what becomes of one that the file will not take.

A fit carries the mark of its model as it stood before the votes were read. If the mark still
holds under the write lock, nothing newer can have been published, whatever the clocks say.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from polars.exceptions import PolarsError

from sqlirt.api.version import Version
from sqlirt.database import erasure, history
from sqlirt.database.connection import Database
from sqlirt.database.history import Run, VersionRecord
from sqlirt.database.intent import Intent
from sqlirt.database.privacy import model_settings
from sqlirt.database.schema import Schema
from sqlirt.database.version_tables import VersionTables
from sqlirt.database.write import append_version
from sqlirt.errors import DatabaseError, LockedError, SqlirtError, StorageError
from sqlirt.ingest.sources.table.settings import limited_memory
from sqlirt.service import declaration
from sqlirt.service.gates.assertions import AssertionFailed, enforce
from sqlirt.service.origin import was_made_for
from sqlirt.service.outcome import Outcome, is_failure
from sqlirt.service.pending import Pending
from sqlirt.service.specification import Specification
from sqlirt.service.state import ModelState
from sqlirt.spec.policy import Policy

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
    def writing(self, create: bool = False) -> Iterator[Schema]:
        """One transaction, after what was waiting, so that the log stays in order."""
        with self.database.write(create=create) as session:
            self._drain(db := Schema(session))
            with db.transaction():
                yield db
                declaration.fill_in(db)

    def deliver(self, fits: Sequence[VersionTables]) -> list[Outcome | None]:
        """Write finished fits, or keep them. None says that another run overtook a refresh.

        Several are written all or none, so among them an assertion that fails is an error.
        """
        intent = _intent_of(fits[0])
        may_create = bool(intent.origin and intent.origin.file is None)
        try:
            if not (may_create or self.database.exists):
                raise self._misplaced()
            with self.database.write(create=may_create) as session:
                db = Schema(session)
                if intent.command == "fit":
                    self._drain(db)
                with db.transaction() if len(fits) > 1 else nullcontext():
                    return [self._write(db, packed) for packed in fits]
        except (LockedError, StorageError) as refusal:
            return [self._keep(packed, refusal) for packed in fits]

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

    def record(self, runs: Sequence[Run]) -> None:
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
        if not record.held_reason:
            message = f"Version {record.number} is stored, and not published."
            return Outcome(record.model, "stored", message, version)
        message = f"Version {record.number} is stored and held back. {record.held_reason}"
        return Outcome(record.model, "held", message, version)

    def _write(self, db: Schema, packed: VersionTables) -> Outcome | None:
        record, intent = packed.record, _intent_of(packed)
        if not was_made_for(db, self.database.path, record, intent):
            raise self._misplaced()
        state, held_reason = ModelState.read(db, record.model), intent.held_reason
        if state.mark != intent.mark:
            if intent.command == "refresh":
                return None
            if not state.newest:
                raise SqlirtError(
                    f"{record.model!r} was dropped or renamed while it was fitted. Fit it again."
                )
            held_reason = held_reason or _overtaken(record, state.published)
        with limited_memory(db.session, intent.memory_bytes):
            try:
                outcome = self._commit(db, packed, intent, state, held_reason)
            except AssertionFailed as failure:
                if db.is_writing:  # with others, under an assertion that was set meanwhile
                    raise
                outcome = self._commit(db, packed, intent, state, str(failure))
            if intent.memory_bytes:  # closing the file would do it with no limit
                with suppress(DatabaseError):
                    db.execute("CHECKPOINT")
        return outcome

    def _commit(
        self,
        db: Schema,
        packed: VersionTables,
        intent: Intent,
        state: ModelState,
        held_reason: str | None,
    ) -> Outcome | None:
        model = packed.record.model
        with db.transaction():
            number = append_version(db, packed, held_reason)
            if state.newest and number <= state.newest.number:
                return None  # written by a run that died before it removed the entry
            _erase_forgotten(db, packed.record, number)
            policy = Policy.from_dict(model_settings(db, model) | intent.policy)
            history.save_settings(db, model, policy.to_dict())
            if held_reason or intent.is_trial:
                written = history.record(db, model, number)
            else:
                written = history.publish(db, model, number, note=intent.command)
                previous = state.published.number if state.published else None
                enforce(db, policy.assertions, model, number, previous)
                if intent.command == "fit":
                    declaration.follow(db, written, state.published, True)
                elif state.published:
                    history.retire(db, state.published)
            declaration.fill_in(db)
            outcome = self.outcome_of(written)
            history.record_run(db, outcome.to_run(intent.command, intent.started_at))
        return outcome

    def _misplaced(self) -> SqlirtError:
        return SqlirtError(
            f"{self.database} is not the database that the fit was made for, which has been moved, "
            "replaced or restored since. The fit was not written. Run it again."
        )

    def _keep(self, packed: VersionTables, refusal: DatabaseError) -> Outcome:
        model = packed.record.model
        try:
            self.pending.keep_fit(packed, _intent_of(packed))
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
            try:
                entry.verify()
                _record(db, entry.runs)
                outcome = self._write(db, VersionTables.load(entry.folder)) if entry.fit else None
            except (LockedError, StorageError, MemoryError):
                raise
            except BaseException as error:  # whatever it is, one entry must not block every write
                if not is_failure(error):
                    raise
                entry.set_aside(error)
                continue
            outcomes += [outcome.logged()] if outcome else []
            entry.remove()
        return outcomes


def _intent_of(packed: VersionTables) -> Intent:
    if packed.record.intent is None:
        raise ValueError("the fit does not say what it was made for")
    return packed.record.intent


def _erase_forgotten(db: Schema, fit: VersionRecord, number: int) -> None:
    """Subjects may have been forgotten since the fit read its votes."""
    owners = Specification.from_dict(fit.specification).owners(fit.model)
    if erasure.has_forgotten(db, owners):
        record = history.record(db, fit.model, number)
        if keys := erasure.forgotten_among(db, owners, erasure.subjects_of(db, record)):
            erasure.erase(db, record, keys)


def _record(db: Schema, runs: Sequence[Run]) -> None:
    if runs and db.exists():
        with db.transaction():
            for run in runs:
                history.record_run(db, run)
            declaration.fill_in(db)


def _overtaken(record: VersionRecord, published: VersionRecord | None) -> str | None:
    if not published or published.read_at <= record.read_at:
        return None
    if published.fingerprint == record.fingerprint:
        return None
    return f"Version {published.number} was published meanwhile, from votes read later. Fit again."
