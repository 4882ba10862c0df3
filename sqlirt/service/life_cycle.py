"""What a user does to a fitted model, from publishing to dropping. Each is one transaction."""

import json
from collections.abc import Iterable
from typing import Any

from sqlirt.database import declarations, erasure, history
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError, listed
from sqlirt.outputs.warehouse.kinds import KINDS
from sqlirt.service import declaration
from sqlirt.service.outcome import Kind, Outcome, now
from sqlirt.service.pushing import goes_to
from sqlirt.service.specification import changed, check_name
from sqlirt.service.state import ModelState, members, select
from sqlirt.spec import Policy
from sqlirt.spec.values import key_text

# A dropped model's runs are history, and whoever it forgot stays out of a successor of its name.
_OUTLIVE_A_MODEL = ("runs", "_forgotten")


def drop(db: Schema, name: str) -> list[str]:
    is_declared = name in declarations.read(db)
    declarations.remove(db, name)
    if is_declared and name not in history.models(db) and not members(db, name):
        _record(db, name, "drop", "dropped", "It was dropped before its first fit.")
        return [name]
    states = select(db, name)
    versions = [record for state in states for record in history.records(db, state.model)]
    if pinned := next((record for record in versions if record.pinned), None):
        raise SqlirtError(
            f"Version {pinned.number} of {pinned.model!r} is pinned. Unpin it to drop the model."
        )
    history.remove_versions(db, versions)
    for state in states:
        for table, columns in db.tables().items():
            if "model" in columns and table not in _OUTLIVE_A_MODEL:
                db.execute(f"DELETE FROM {{irt}}.{table} WHERE model = ?", [state.model])
        for kind in (kind for kind in KINDS if goes_to(kind, state) is not None):
            db.insert("_recalled", {"name": state.model, "kind": kind.name})
        _record(db, state.model, "drop", "dropped", "It was dropped.")
    return [state.model for state in states]


def rename(db: Schema, old: str, new: str) -> dict[str, str]:
    check_name(new)
    states = select(db, old)
    is_family = states[0].model != old
    if not is_family and (family := states[0].to_refresh.family):
        raise SqlirtError(f"{old!r} is named by its family. Rename the family, {family.name!r}.")
    names = {state.model: new + state.model.removeprefix(old) for state in states}
    known = {*history.models(db), *declarations.read(db)}
    if taken := sorted(known & {new, *names.values()}) or [s.model for s in members(db, new)]:
        raise SqlirtError(f"There is a model {listed(taken)}. Choose another name, or drop it.")
    db.mark_changed()
    for record in (r for model in names if is_family for r in history.records(db, model)):
        if stored := record.specification.get("family"):
            renamed = record.specification | {"family": stored | {"name": new}}
            db.execute(
                "UPDATE {irt}.versions SET specification = ? WHERE serial = ?",
                [json.dumps(renamed), record.serial],
            )
    for table in (table for table, columns in db.tables().items() if "model" in columns):
        for before, after in (names | {old: new}).items():
            db.execute(f"UPDATE {{irt}}.{table} SET model = ? WHERE model = ?", [after, before])
    for before, after in names.items():
        _record(db, after, "rename", "renamed", f"It was named {before!r}.")
    return names


def publish(db: Schema, model: str, number: int, note: str | None) -> None:
    before = history.published(db, model)
    declaration.follow(db, history.publish(db, model, number, note), before, False)


def configure(db: Schema, name: str, changes: dict[str, Any]) -> dict[str, Policy]:
    states = select(db, name)
    for owner in {owner for state in states for owner in _owners(state)}:
        if row := declaration.Declaration.find(db, owner):
            row.refuse_overriding(changes)
    policies = {state.model: changed(state.policy, changes) for state in states}
    for model, policy in policies.items() if changes else ():
        db.mark_changed()
        history.save_settings(db, model, policy.to_dict())
    return policies


def forget(db: Schema, name: str, subjects: Any) -> dict[str, int]:
    """How many of the subjects each model had."""
    is_one = isinstance(subjects, str | tuple) or not isinstance(subjects, Iterable)
    given = [subjects] if is_one else list(subjects)
    if not given or any(subject is None for subject in given):
        raise SqlirtError("Give the key of each subject to forget.")
    keys = list(dict.fromkeys(map(key_text, given)))
    states, found, unknown = select(db, name), {}, set(keys)
    for state in states:
        unknown -= set(erasure.forgotten_among(db, _owners(state), keys))
    erasure.remember(db, name, keys)
    for state in states:
        erased: set[str] = set()
        for record in history.records(db, state.model):
            erased |= erasure.erase(db, record, keys)
        erasure.erase_mentions(db, state.model, keys)
        for owner in _owners(state):
            declaration.erase_mentions(db, owner, keys)
        found[state.model] = len(erased)
        unknown -= erased
        _record(db, state.model, "forget", "erased", f"{len(erased):,} subject(s) were erased.")
    if unknown:
        raise SqlirtError(
            f"No version of {name!r} has the subject {listed(sorted(unknown))}, so nobody was "
            "forgotten. Give keys as the column subject of its scores has them."
        )
    return found


def _owners(state: ModelState) -> list[str]:
    return state.to_refresh.owners(state.model)


def _record(db: Schema, model: str, command: str, outcome: Kind, message: str) -> None:
    started_at = now()
    history.record_run(db, Outcome(model, outcome, message).to_run(command, started_at))
