"""One model's way from votes to a version: read a snapshot, let go of the file, fit, deliver."""

import logging
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from sqlirt.data import Dataset, Progress
from sqlirt.database.connection import Database, Session
from sqlirt.database.erasure import forgotten_among, has_forgotten
from sqlirt.database.history import VersionRecord
from sqlirt.database.intent import Command, Intent, Origin
from sqlirt.database.previous import Earlier, read_earlier
from sqlirt.database.schema import Schema
from sqlirt.database.stored_fit import holds_these_votes
from sqlirt.database.version_tables import VersionTables, pack
from sqlirt.errors import SqlirtError
from sqlirt.folders import remove_abandoned, remove_if_empty, working_folder
from sqlirt.ingest.sources.table import fingerprint, read_dataset, split_by
from sqlirt.ingest.sources.table.settings import limited_memory
from sqlirt.outputs.warehouse import Warehouse
from sqlirt.service.assumptions import assumptions
from sqlirt.service.copies import Copy
from sqlirt.service.gates import reason_to_hold
from sqlirt.service.gates.baseline import Baseline
from sqlirt.service.origin import origin_of
from sqlirt.service.outcome import Outcome, now
from sqlirt.service.specification import Family, Specification, changed
from sqlirt.service.state import ModelState
from sqlirt.service.writer import VersionWriter
from sqlirt.spec import Method, Votes

log = logging.getLogger(__name__)

# By the setting of `Votes` that each stands for.
Frames = Mapping[str, pl.DataFrame]

_TABLES = ("source", "subjects", "items")


@dataclass(frozen=True)
class JobContext:
    """What every job of one store works with. `scratch` is the user's choice of folder."""

    writer: VersionWriter
    warehouses: tuple[Warehouse, ...]
    scratch: Path | None
    copy: Copy = field(default_factory=Copy)

    @contextmanager
    def for_one_call(self) -> Iterator["JobContext"]:
        """With a copy of its own, since threads may share a store."""
        with self.writer.database.lingering(), closing(Copy()) as copy:
            yield replace(self, copy=copy)

    @contextmanager
    def snapshot(
        self, specification: Specification, frames: Frames, by: str | None = None
    ) -> Iterator[tuple[Session, Votes]]:
        """A transaction in which the votes can be read, wherever they are."""
        database, family = self.writer.database, specification.family
        model = specification.model
        columns = [
            *model.label_names,
            *model.item_label_names,
            by or (family.column if family else None),
        ]
        votes = changed(specification.votes, dict.fromkeys(frames, "frame"))
        database.let_go(unless_shared=True)
        votes = self.copy.of(votes, columns, self.warehouses, database)
        with ExitStack() as stack:
            # Frames, files and warehouses can feed a store whose file is still to be made.
            if not database.exists and (frames or not votes.source.isidentifier()):
                database = Database(":memory:", database.schema)
            session = stack.enter_context(database.read())
            shown = {key: stack.enter_context(session.registered(frames[key])) for key in frames}
            stack.enter_context(session.transaction())
            yield session, changed(votes, shown)

    def split(self, family: Family, frames: Frames) -> dict[str, Specification]:
        """The family's members as the votes stand now, by name."""
        with self.snapshot(family.whole, frames, family.column) as (session, votes):
            parts = split_by(session, votes, family.column)
        tables = {key: getattr(family.whole.votes, key) for key in _TABLES}
        return dict(family.member(value, replace(part, **tables)) for value, part in parts.items())

    @contextmanager
    def slices_folder(self, method: Method) -> Iterator[Path | None]:
        """Beside the file, as a temporary folder is often in memory and out of workers' reach."""
        if not method.resources.streams:
            yield None
            return
        with ExitStack() as stack:
            stack.callback(self.tidy)
            try:
                folder = stack.enter_context(working_folder(self._scratch_parent()))
            except OSError as error:
                raise SqlirtError(
                    f"The folder {self._scratch_parent()} cannot take slices of the votes "
                    f"({error.strerror}). Name another with scratch."
                ) from error
            yield folder

    def tidy(self) -> None:
        """Remove the slices that killed runs left."""
        remove_abandoned(self._scratch_parent())
        if self.writer.database.path and not self.scratch:
            remove_if_empty(self._scratch_parent())

    def _scratch_parent(self) -> Path:
        path = self.writer.database.path
        return self.scratch or Path(f"{path}.scratch" if path else tempfile.gettempdir())


class Input(NamedTuple):
    """All that a fit needs from one snapshot."""

    dataset: Dataset
    earlier: Earlier | None
    baseline: Baseline | None
    origin: Origin
    read_at: datetime
    seconds: float


class Finished(NamedTuple):
    packed: VersionTables
    assumed: tuple[str, ...]


def deliver(writer: VersionWriter, fits: Sequence[Finished]) -> list[Outcome | None]:
    outcomes = writer.deliver([fit.packed for fit in fits])
    return [o and replace(o, assumed=fit.assumed) for o, fit in zip(outcomes, fits, strict=True)]


@dataclass(frozen=True)
class Job:
    """`state` was read before the votes will be. `method` is this run's form of the stored one.

    `policy` holds the settings of the model that change when the version is written. A refresh
    that `is_declared` fits a changed row of `irt.specifications`, and sets the scale afresh.
    """

    context: JobContext
    command: Command
    state: ModelState
    specification: Specification
    method: Method
    progress: Progress | None = None
    frames: Frames = field(default_factory=dict)
    policy: Mapping[str, Any] = field(default_factory=dict)
    is_trial: bool = False
    is_declared: bool = False
    is_followed: bool = False  # by another member of its family
    started_at: datetime = field(default_factory=now)

    def fingerprint(self) -> str:
        self._tell("checking for changes", 0, None)
        with self.context.snapshot(self.specification, self.frames) as (session, votes):
            model = self.specification.model
            return fingerprint(session, votes, model, memory_bytes=self.method.resources.budget)

    def fitted_to(self, fingerprint: str) -> VersionRecord | None:
        """The version that this input would only make again.

        DuckDB's hash may change with its release. That costs one needless fit, but must not bring
        back what was rolled back, so those votes are compared themselves.
        """
        if self.is_declared:
            return self.state.held(self.specification, fingerprint, None)
        record, withdrawn = self.state.fitted_to(fingerprint), self.state.not_to_repeat
        if record or not withdrawn:
            return record
        as_then = replace(self, specification=Specification.from_dict(withdrawn.specification))
        with (
            self.context.slices_folder(self.method) as folder,
            self.context.snapshot(as_then.specification, self.frames) as (session, votes),
        ):
            dataset = as_then._read(session, votes, folder)
            with limited_memory(session, self.method.resources.budget):
                return withdrawn if holds_these_votes(Schema(session), withdrawn, dataset) else None

    def run(self) -> Outcome | None:
        """None says that another run overtook this refresh."""
        with self.context.slices_folder(self.method) as folder:
            if not (given := self.read(folder)):
                return None
            return deliver(self.context.writer, [self.fit(given)])[0]

    def read(self, folder: Path | None = None) -> Input | None:
        """None where it was overtaken."""
        state = self.state
        read_at, started = now(), time.perf_counter()
        with self.context.snapshot(self.specification, self.frames) as (session, votes):
            db, earlier, baseline = Schema(session), None, None
            origin = origin_of(db, self.context.writer.database.path)
            if follows := self._follows:
                if ModelState.read(db, state.model).mark != state.mark:
                    return None
                with limited_memory(session, self.method.resources.budget):
                    earlier = read_earlier(db, state.model, follows.number, folder)
                    baseline = Baseline.read(db, follows, folder)
            dataset = self._read(session, votes, folder)
        read_at = min(read_at, self.context.copy.made_at or read_at)
        if not self.is_followed:
            self.context.copy.close()
        seconds = time.perf_counter() - started
        log.info("%s: Read the votes in %.2f s.", state.model, seconds)
        return Input(dataset, earlier, baseline, origin, read_at, seconds)

    def fit(self, given: Input) -> Finished:
        self.context.writer.database.let_go()
        from sqlirt import engine  # most refreshes find nothing to fit

        state, model, follows = self.state, self.specification.model, self._follows
        dataset, baseline = given.dataset, given.baseline
        previous = given.earlier.line_up(dataset) if given.earlier else None
        if previous and baseline and baseline.growth_while_young(dataset):
            previous = replace(previous, settles=True)
        posterior = engine.fit(
            dataset, model, self.method, previous=previous, progress=self._tell, em_draws=True
        )
        log.info("%s: Fitted in %.2f s.", state.model, posterior.engine_seconds)

        self._tell("writing", 0, None)
        held_reason = reason_to_hold(state.policy, dataset, posterior, baseline, previous)
        packed = pack(
            state.model,
            dataset,
            posterior,
            self.specification.to_dict(),
            read_at=given.read_at,
            read_seconds=given.seconds,
            linked_to=follows.number if follows else None,
            intent=self._intent(held_reason, given.origin),
        )
        # A refresh keeps the sign that it follows.
        return Finished(packed, () if follows else assumptions(dataset, model))

    @property
    def _follows(self) -> VersionRecord | None:
        return self.state.published if self.command == "refresh" and not self.is_declared else None

    def _read(self, session: Session, votes: Votes, folder: Path | None) -> Dataset:
        db, owners = Schema(session), self.specification.owners(self.state.model)
        return read_dataset(
            session,
            votes,
            self.specification.model,
            slices_to=folder,
            memory_bytes=self.method.resources.memory_bytes,
            threads=self.method.resources.threads,
            progress=self._tell,
            kept_out=partial(forgotten_among, db, owners) if has_forgotten(db, owners) else None,
        )

    def _intent(self, held_reason: str | None, origin: Origin) -> Intent:
        return Intent(
            command=self.command,
            started_at=self.started_at,
            mark=self.state.mark,
            held_reason=held_reason,
            thresholds=changed(self.state.policy, self.policy).thresholds,
            policy=dict(self.policy),
            memory_bytes=self.method.resources.budget,
            is_trial=self.is_trial,
            origin=origin,
        )

    def _tell(self, stage: str, done: int, total: int | None) -> None:
        if self.progress:
            self.progress(f"{self.state.model}: {stage}", done, total)
