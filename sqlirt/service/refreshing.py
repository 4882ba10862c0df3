"""Bring models up to date with their votes, and say which are not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sqlirt.data import Progress
from sqlirt.database import history
from sqlirt.database.history import VersionRecord
from sqlirt.errors import DatabaseError, LockedError, SqlirtError
from sqlirt.service.job import Job, JobContext
from sqlirt.service.outcome import Outcome, now
from sqlirt.service.specification import Specification, chosen_method
from sqlirt.service.state import ModelState, families, select
from sqlirt.spec import Gibbs

# Each time that a refresh is overtaken, another has finished, so few rounds are ever needed.
_ROUNDS = 5


@dataclass(frozen=True)
class Task:
    """A model to look at. `newcomer` is the specification of a group that has no model yet."""

    state: ModelState
    newcomer: Specification | None = None

    @property
    def specification(self) -> Specification:
        if self.newcomer and not self.state.newest:
            return self.newcomer
        return self.state.to_refresh


def tasks(context: JobContext, name: str | None) -> Iterator[Task | Outcome]:
    """The models that `name` stands for, then the new groups of their families."""
    with context.writer.reading() as db:
        db.refuse_export()
        states, taken = select(db, name), set(history.models(db))
    active = []
    for state in states:
        is_named = state.model == name
        if state.to_refresh.frames:
            message = "It was fitted to a frame, which is not stored. Fit it again with the frame."
            if is_named:
                raise SqlirtError(f"{name!r} cannot be refreshed. {message}")
            yield Outcome(state.model, "skipped", message)
        elif not state.attempt:
            yield Outcome(state.model, "skipped", "It has only trial versions. Publish one first.")
        elif state.policy.paused and not is_named:
            yield Outcome(state.model, "skipped", "It is paused.")
        else:
            active += [] if is_named else [state]
            yield Task(state)
    for family in families(active).values():
        elder = next(entry for entry in active if family.name in families([entry]))
        try:
            parts = context.split(family, {})
        except SqlirtError as error:
            yield Outcome.of_failure(family.name, error)
            continue
        for model in (model for model in parts if model not in taken):
            yield Task(ModelState(model, policy=elder.policy), parts[model])


@dataclass
class Refresh:
    """One run. `changes` are settings of the method for this run alone."""

    context: JobContext
    force: bool
    changes: dict[str, Any]
    progress: Progress | None
    refusal: DatabaseError | None = None  # why the fits that were waiting still do

    def run(self, name: str | None) -> list[Outcome]:
        writer, started_at = self.context.writer, now()
        writer.database.check_writable()
        caught_up, self.refusal = writer.catch_up()
        written = {outcome.model: outcome for outcome in caught_up}
        self.context.tidy()
        outcomes, runs = [], []
        try:
            for task in tasks(self.context, name):
                outcome, is_recorded = (
                    self._attempt(task, name) if isinstance(task, Task) else (task, False)
                )
                if outcome.model in written and _adds_nothing(outcome, written[outcome.model]):
                    outcome = written[outcome.model]
                else:
                    outcome.logged()
                    runs += [] if is_recorded else [outcome.to_run("refresh", started_at)]
                outcomes.append(outcome)
                started_at = now()
        except LockedError as error:
            runs.append(Outcome.of_failure(name, error).logged().to_run("refresh", started_at))
            raise
        finally:
            if runs:
                writer.record(runs)
        return outcomes

    def _attempt(self, task: Task, name: str | None) -> tuple[Outcome, bool]:
        """The outcome, and whether it went into the run history along with a version."""
        model, writer = task.state.model, self.context.writer
        try:
            for _ in range(_ROUNDS):
                job = self._job(task, is_named=model == name)
                if found := self._without_fitting(job):
                    return found, False
                if outcome := job.run():
                    return outcome, outcome.version is not None
                with writer.reading() as db:
                    task = replace(task, state=ModelState.read(db, model))
                if not (task.state.newest or task.newcomer):
                    raise SqlirtError("It was dropped or renamed, or its database was replaced.")
        except Exception as error:  # whatever it is, the other models still get their turn
            return Outcome.of_failure(model, error), False
        return Outcome(model, "skipped", "Other refreshes of it kept finishing first."), False

    def _job(self, task: Task, is_named: bool) -> Job:
        specification, state = task.specification, task.state
        changes = self.changes
        # In a run over many models, Gibbs is spared the resources that it cannot use.
        if not is_named and isinstance(specification.method, Gibbs):
            changes = {key: value for key, value in changes.items() if key == "threads"}
        method = chosen_method(specification.method, None, changes)
        policy = {} if state.newest else state.policy.inheritance
        return Job(self.context, "refresh", state, specification, method, self.progress, {}, policy)

    def _without_fitting(self, job: Job) -> Outcome | None:
        state, writer = job.state, self.context.writer
        kept = [entry.fit for entry in writer.pending.fits(state.model) if entry.fit]
        if self.force or not (state.newest or kept):
            return None
        fingerprint = job.fingerprint()
        is_kept = any((fit.mark, fit.fingerprint) == (state.mark, fingerprint) for fit in kept)
        if is_kept and self.refusal:
            return writer.waiting(state.model, self.refusal)
        if not (record := job.fitted_to(fingerprint)):
            return None
        if record.held_reason and not record.published:
            return writer.outcome_of(record)
        return Outcome(state.model, "unchanged", describe_match(state, record))


def describe_match(state: ModelState, record: VersionRecord) -> str:
    if not record.published:
        return f"The votes are those of version {record.number}, which was rolled back."
    message = f"Nothing changed since version {record.number}."
    if state.attempt and state.attempt.held_reason and not state.attempt.published:
        message += f" Version {state.attempt.number} stays held."
    return message


def _adds_nothing(outcome: Outcome, written: Outcome) -> bool:
    """Whether a fit that had waited, and was written just now, is all the news there is."""
    if outcome.version and written.version:
        return outcome.version.number == written.version.number
    return outcome.outcome == "unchanged"
