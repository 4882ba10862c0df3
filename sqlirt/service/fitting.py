"""A fit that the user asked for, of one model or of each member of a family."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sqlirt.data import Progress
from sqlirt.database import declarations
from sqlirt.errors import SqlirtError, listed
from sqlirt.service.batches import run_in_batches
from sqlirt.service.declaration import Declaration, in_force
from sqlirt.service.gates.assertions import check_form
from sqlirt.service.job import Job, JobContext
from sqlirt.service.outcome import Outcome, now
from sqlirt.service.request import Request
from sqlirt.service.specification import Family, Specification, changed
from sqlirt.service.state import ModelState, families, members
from sqlirt.spec.policy import Policy


def fit(context: JobContext, request: Request, progress: Progress | None) -> list[Outcome]:
    """Settings that cannot be used raise. A group whose fit fails does not stop the others."""
    writer = context.writer
    writer.database.check_writable()
    writer.catch_up()
    context.tidy()
    state, kin, row = ModelState(request.name), [], None
    live: list[Specification] = []
    if writer.database.exists:
        with writer.reading() as db:
            state, kin = ModelState.read(db, request.name), members(db, request.name)
            live = [in_force(db, each.published) for each in (state, *kin) if each.published]
            if (text := declarations.read(db).get(request.name)) is not None:
                # A fit that inherits nothing may replace a bad row.
                read = Declaration.parse if request.inherit else Declaration.if_sound
                row = read(request.name, text)
    whole, by = _specification(context, request, state, kin, row, live)
    policy = changed(Policy(), request.settings.policy).to_dict()
    check_form(policy["assertions"])
    policy = {key: policy[key] for key in request.settings.policy}
    if row:
        row.refuse_overriding(policy)
        policy = (row.policy if request.publish else {}) | policy

    def job(state: ModelState, specification: Specification, policy: dict[str, Any]) -> Job:
        method = specification.method
        if not request.publish and state.newest and changed(state.policy, policy) != state.policy:
            raise SqlirtError(
                f"{listed(policy)} would change the settings of {state.model!r}, and a trial "
                "changes nothing. Leave that out, or set it with configure."
            )
        job = Job(context, "fit", state, specification, method, progress, request.frames, policy)
        return replace(job, is_trial=not request.publish)

    if by is None:
        family = stored.family if (stored := state.to_build_on) else None
        outcomes: Iterable[Outcome | None] = [
            job(state, replace(whole, family=family), policy).run()
        ]
    else:
        refuse_splitting(state, by)
        known = {entry.model: entry for entry in kin}
        parts = context.split(Family(request.name, by, whole, now().isoformat()), request.frames)
        jobs = []
        for name, specification in parts.items():
            inherited = kin[0].policy.inheritance if kin and name not in known else {}
            jobs.append(job(known.get(name, ModelState(name)), specification, inherited | policy))
        outcomes = run_in_batches(jobs)
    return [outcome.logged() for outcome in outcomes if outcome]  # only a refresh is overtaken


def refuse_splitting(state: ModelState, by: str) -> None:
    if state.newest:
        raise SqlirtError(
            f"{state.model!r} is one model already, and by={by!r} would make it a family of "
            "several. Give the family another name."
        )


def _specification(
    context: JobContext,
    request: Request,
    state: ModelState,
    kin: list[ModelState],
    row: Declaration | None,
    live: list[Specification],
) -> tuple[Specification, str | None]:
    """A fit builds on a row that no version meets yet, and otherwise on what is stored."""
    database, family = context.writer.database, families(kin).get(request.name)
    stored, by = (family.whole, family.column) if family else (state.to_build_on, None)
    if not request.inherit:
        stored = None
    elif row and not any(map(row.is_met_by, (stored, *live))):
        stored, by = Request.of(row, by).resolve(database, None)
        stored = replace(stored, declared=row.digest)
    whole, split_by = replace(request, by=request.by or by).resolve(database, stored)
    is_as_declared = stored and split_by == by and whole.keywords == stored.keywords
    return replace(whole, declared=stored.declared if stored and is_as_declared else None), split_by
