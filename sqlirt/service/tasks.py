"""What a refresh has to look at: models, new groups of families, and rows that no version meets.

One that cannot be planned gives an outcome in place of its task, and the others go on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from sqlirt.database import declarations, history
from sqlirt.database.schema import Schema
from sqlirt.errors import LockedError, SqlirtError
from sqlirt.service.declaration import Declaration, in_force
from sqlirt.service.fitting import refuse_splitting
from sqlirt.service.job import Frames, JobContext
from sqlirt.service.outcome import Outcome, now
from sqlirt.service.request import Request
from sqlirt.service.specification import Family, Specification, changed
from sqlirt.service.state import ModelState, families, members, no_such_model
from sqlirt.spec import Policy


@dataclass(frozen=True)
class Task:
    """A model to look at. With `is_declared`, its row asks for another specification."""

    state: ModelState
    specification: Specification
    is_declared: bool = False


class _FramesLacking(SqlirtError):
    """The call itself is at fault."""


@dataclass
class _Group:
    """A model or a family, under the name that its row has.

    `behind` has what is in force for each of the `states` that does not meet the row.
    """

    name: str
    states: list[ModelState] = field(default_factory=list)
    row: Declaration | None = None
    behind: dict[str, Specification | None] = field(default_factory=dict)
    policies: dict[str, dict[str, Any]] = field(default_factory=dict)


class Plan:
    """What one look at the store shows of a model, a family or, with no name, all of them."""

    def __init__(self, context: JobContext, name: str | None, frames: Frames) -> None:
        if frames and name is None:
            raise SqlirtError("Name the model that these votes are for.")
        self._context, self._name, self._frames = context, name, frames
        with context.writer.reading() as db:
            db.refuse_export()
            self._taken = set(history.models(db))
            self._groups, self._failures = _groups(db, name, self._taken)

    @property
    def policies(self) -> dict[str, dict[str, Any]]:
        """What its row says of the policy, for each model that has another."""
        return {model: keys for group in self._groups for model, keys in group.policies.items()}

    def tasks(self) -> Iterator[Task | Outcome]:
        return chain.from_iterable(self.by_family())

    def by_family(self) -> Iterator[Sequence[Task | Outcome]]:
        """A model outside of any family stands alone."""
        yield self._failures
        for group in self._groups:
            try:
                planned = list(_tasks(self._context, group, self._name, self._frames, self._taken))
            except (LockedError, _FramesLacking):
                raise
            except BaseException as error:
                planned = [Outcome.of_failure(group.name, error)]
            yield planned


def _groups(db: Schema, name: str | None, taken: set[str]) -> tuple[list[_Group], list[Outcome]]:
    rows = declarations.read(db)
    kin = {} if name is None or name in taken else {s.model: s for s in members(db, name)}
    models = sorted(taken) if name is None else [name] if name in taken else [*kin]
    if name is not None and not (models or name in rows):
        raise no_such_model(name, sorted(taken))
    groups: dict[str, _Group] = {}
    failures: dict[str, Outcome] = {}
    for model in models:
        try:
            state = kin.get(model) or ModelState.read(db, model)
            owner = state.to_refresh.owners(model)[-1]
            groups.setdefault(owner, _Group(owner)).states.append(state)
        except BaseException as error:
            failures[model] = Outcome.of_failure(model, error)
    for each in (each for each in rows if each in groups or name in (None, each)):
        try:
            if each not in failures:
                _compare(db, groups.setdefault(each, _Group(each)), rows[each], taken)
        except BaseException as error:
            failures[each] = Outcome.of_failure(each, error)
    return [group for key, group in groups.items() if key not in failures], [*failures.values()]


def _compare(db: Schema, group: _Group, text: str, taken: set[str]) -> None:
    if not group.states and group.name in taken:
        raise SqlirtError(
            "It has a row in irt.specifications, and is a member of a family. "
            "Delete that row, and change the family's."
        )
    group.row = row = Declaration.parse(group.name, text)
    outdated = (s for s in group.states if changed(s.policy, row.policy) != s.policy)
    group.policies = {state.model: row.policy for state in outdated}
    group.states = [replace(s, policy=changed(s.policy, row.policy)) for s in group.states]
    for state in group.states:
        if not (state.published and row.is_met_by(state.to_refresh)):
            live = in_force(db, state.published) if state.published else None
            group.behind |= {} if row.is_met_by(live) else {state.model: live}


def _tasks(
    context: JobContext, group: _Group, name: str | None, frames: Frames, taken: set[str]
) -> Iterator[Task | Outcome]:
    row, states = group.row, group.states
    if row and not states:
        states = [ModelState(group.name, policy=changed(Policy(), row.policy))]
    active = [state for state in states if not state.policy.paused or state.model == name]
    is_due = row and any(state.model in group.behind or not state.newest for state in active)
    parts = _declared(context, group, row, frames) if row and is_due else {}
    live = []
    for state in states:
        declared, current = parts.get(state.model), group.behind.get(state.model)
        is_behind = state.model in group.behind or not state.newest
        if state not in active:
            yield Outcome(state.model, "skipped", "It is paused.")
        elif declared and is_behind and declared.keywords != (current and current.keywords):
            yield Task(state, declared, is_declared=True)
        elif state.newest and (reason := _reason_to_skip(state, name, frames)):
            yield Outcome(state.model, "skipped", reason)
        elif state.newest:
            live.append(state)
            yield Task(state, state.to_refresh)
    if name not in (None, group.name):  # one member was named
        return
    if not parts and (family := families(live).get(group.name)):
        try:
            parts = context.split(family, frames)
        except BaseException as error:
            yield Outcome.of_failure(group.name, error)
    for model in (model for model in parts if model not in taken and model != group.name):
        yield Task(ModelState(model, policy=active[0].policy), parts[model])


def _declared(
    context: JobContext, group: _Group, row: Declaration, frames: Frames
) -> dict[str, Specification]:
    """Each model that a row asks for, by name."""
    family = families(group.states).get(group.name)
    request = Request.of(row, family.column if family else None)
    whole, by = request.resolve(context.writer.database, None)
    whole = replace(whole, declared=row.digest)
    if by is None:
        return {group.name: whole}
    for state in () if family else group.states:
        refuse_splitting(state, by)
    return context.split(Family(group.name, by, whole, now().isoformat()), frames)


def _reason_to_skip(state: ModelState, name: str | None, frames: Frames) -> str | None:
    if lacking := [key for key in state.to_refresh.frames if key not in frames]:
        given = ", ".join(f"{'votes' if key == 'source' else key}=..." for key in lacking)
        reason = f"It was fitted to a frame, which is not stored. Call refresh(name, {given})."
        if state.model == name or frames:
            raise _FramesLacking(f"{name!r} cannot be refreshed. {reason}")
        return reason
    return None if state.attempt else "It has only trial versions. Publish one first."
