"""Which models are behind their votes. It scans each input once and writes nothing."""

from dataclasses import replace
from typing import Any

import polars as pl

from sqlirt.database import history
from sqlirt.errors import LockedError
from sqlirt.service.job import Job, JobContext
from sqlirt.service.outcome import Outcome
from sqlirt.service.refreshing import describe_match
from sqlirt.service.tasks import Plan, Task

_TIME = pl.Datetime("us", "UTC")
_COLUMNS: dict[str, Any] = {
    "model": pl.String,
    "state": pl.String,
    "published": pl.Int32,
    "newest": pl.Int32,
    "fitted_at": _TIME,
    "last_run": pl.String,
    "last_run_at": _TIME,
    "detail": pl.String,
}


def status(context: JobContext, name: str | None) -> pl.DataFrame:
    states, known = {}, {}
    for task in Plan(context, name, {}).tasks():
        if isinstance(task, Task):
            states[task.state.model] = _state(context, task)
            known[task.state.model] = task.state
        else:
            states[task.model or ""] = ("broken" if task.error else "skipped", task.message)
    waiting = (entry.fit.model for entry in context.writer.pending.entries() if entry.fit)
    for model in waiting:
        if name is None or model in states:
            states[model] = "waiting", f"A finished fit waits in {context.writer.pending.folder}."
    lines = []
    with context.writer.reading() as db:
        for model, (freshness, detail) in states.items():
            state = known.get(model)
            published = state.published if state else history.published(db, model)
            newest = state.newest if state else history.latest(db, model)
            run = history.last_run(db, model)
            numbers = (published and published.number, newest and newest.number)
            last = (run.outcome, run.finished_at) if run else (None, None)
            lines.append(
                (model, freshness, *numbers, published and published.created_at, *last, detail)
            )
    return pl.DataFrame(lines, _COLUMNS, orient="row")


def _state(context: JobContext, task: Task) -> tuple[str, str | None]:
    state, specification = task.state, task.specification
    if not state.newest:
        what = "Its row in irt.specifications" if task.is_declared else "This group"
        return "stale", f"{what} is new, and has no model yet."
    try:
        job = Job(context, "refresh", state, specification, specification.method)
        record = replace(job, is_declared=task.is_declared).fitted_to(job.fingerprint())
    except LockedError:
        raise
    except BaseException as error:
        return "broken", Outcome.of_failure(state.model, error).message
    if record is None and task.is_declared:
        return "stale", "Its row in irt.specifications has changed."
    if record is None:
        return "stale", "The votes or their labels have changed."
    if record.published:
        return "fresh", describe_match(state, record)
    if record.held_reason:
        return "held", record.held_reason
    return "rolled back", describe_match(state, record)
