"""Bring models up to date with their votes and their rows in `irt.specifications`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlirt.data import Progress
from sqlirt.database import history
from sqlirt.database.history import VersionRecord
from sqlirt.errors import DatabaseError, LockedError, SqlirtError
from sqlirt.service.batches import run_in_batches
from sqlirt.service.job import Frames, Job, JobContext
from sqlirt.service.outcome import Outcome, is_failure, now
from sqlirt.service.specification import changed, chosen_method
from sqlirt.service.state import ModelState
from sqlirt.service.tasks import Plan, Task
from sqlirt.spec import Gibbs

# Each time that a refresh is overtaken, another has finished, so few rounds are ever needed.
_ROUNDS = 5


@dataclass
class Refresh:
    """One run. `changes` are settings of the method, and `frames` its input, for this run alone."""

    context: JobContext
    force: bool
    changes: dict[str, Any]
    frames: Frames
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
            plan = Plan(self.context, name, self.frames)
            if plan.policies:
                self._adopt(plan.policies)
            for tasks in plan.by_family():
                for outcome, begun_at in self._attempts(tasks, name):
                    if outcome.model in written and _adds_nothing(outcome, written[outcome.model]):
                        outcome = written[outcome.model]
                    else:
                        outcome.logged()
                        runs += [outcome.to_run("refresh", begun_at)] if begun_at else []
                    outcomes.append(outcome)
                    started_at = now()
                self.context.copy.close()  # the next model gets the votes as they are by then
        except LockedError as error:
            runs.append(Outcome.of_failure(name, error).logged().to_run("refresh", started_at))
            raise
        except BaseException as error:
            if is_failure(error) and not isinstance(error, SqlirtError):  # which refuses the call
                runs.append(Outcome.of_failure(name, error).to_run("refresh", started_at))
            raise
        finally:
            if runs:
                writer.record(runs)
        return outcomes

    def _adopt(self, policies: dict[str, dict[str, Any]]) -> None:
        with self.context.writer.writing() as db:
            db.mark_changed()
            for model, keywords in policies.items():
                if (state := ModelState.read(db, model)).newest:
                    history.save_settings(db, model, changed(state.policy, keywords).to_dict())

    def _attempts(
        self, tasks: Sequence[Task | Outcome], name: str | None, rounds: int = _ROUNDS
    ) -> Iterator[tuple[Outcome, datetime | None]]:
        """Each outcome and its start, which is None where it is recorded along with a version."""
        looked_at = [(now(), self._due(task, name)) for task in tasks]
        ran = run_in_batches([due for _, due in looked_at if isinstance(due, Job)])
        for task, (begun_at, due) in zip(tasks, looked_at, strict=True):
            if isinstance(due, Outcome):
                yield due, min(begun_at, due.finished_at)
            elif outcome := next(ran):
                yield outcome, None if outcome.version else begun_at
            elif rounds == 1:
                message = "Other refreshes of it kept finishing first."
                yield Outcome(due.state.model, "skipped", message), begun_at
            else:
                assert isinstance(task, Task)
                yield from self._attempts([self._planned_again(task)], name, rounds - 1)

    def _due(self, task: Task | Outcome, name: str | None) -> Job | Outcome:
        """The job, or why none is to run."""
        if isinstance(task, Outcome):
            return task
        try:
            job = self._job(task, is_named=task.state.model == name)
            return self._without_fitting(job) or job
        except BaseException as error:  # whatever it is, the other models still get their turn
            return Outcome.of_failure(task.state.model, error)

    def _planned_again(self, task: Task) -> Task | Outcome:
        """After another run has overtaken this one."""
        model = task.state.model
        self.context.copy.close()
        try:
            with self.context.writer.reading() as db:
                state = ModelState.read(db, model)
            if state.newest:
                return next(Plan(self.context, model, self.frames).tasks())
            if task.state.newest:
                raise SqlirtError("It was dropped or renamed, or its database was replaced.")
        except BaseException as error:
            return Outcome.of_failure(model, error)
        return replace(task, state=replace(state, policy=task.state.policy))

    def _job(self, task: Task, is_named: bool) -> Job:
        specification, state = task.specification, task.state
        changes = self.changes
        # In a run over many models, those that cannot stream are spared the other resources.
        cannot_stream = isinstance(specification.method, Gibbs) or specification.model.loadings
        if not is_named and cannot_stream:
            changes = {key: value for key, value in changes.items() if key == "threads"}
        method = chosen_method(specification.method, None, changes)
        policy = {} if state.newest else state.policy.to_dict()
        job = Job(self.context, "refresh", state, specification, method, self.progress)
        return replace(job, frames=self.frames, policy=policy, is_declared=task.is_declared)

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
