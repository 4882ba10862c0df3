"""Which models go to a warehouse. An address alone sends none: scores can be personal data."""

import logging
from collections.abc import Collection

from sqlirt.database import history
from sqlirt.database.schema import Schema
from sqlirt.errors import WarehouseError, listed
from sqlirt.outputs.warehouse import Warehouse
from sqlirt.outputs.warehouse.kinds import KINDS, Kind, remote_relations
from sqlirt.service.job import JobContext
from sqlirt.service.state import ModelState, members, select

log = logging.getLogger(__name__)

# A model, and a kind of warehouse that it goes to.
Destination = tuple[str, Kind]


def push(context: JobContext, must_reach: Collection[Destination] = ()) -> None:
    """Bring each warehouse level with the models that belong there, even if another fails.

    A missing address is an error where it keeps a change from one of `must_reach`.
    """
    warehouses = [warehouse for warehouse in context.warehouses if warehouse.pushes]
    if not (warehouses and context.writer.database.exists):
        return
    with context.writer.reading() as db:
        choices = {each.kind: _choices(db, each.kind) for each in warehouses}
    failures = []
    for warehouse in warehouses:
        owed = [model for model, kind in must_reach if kind == warehouse.kind]
        try:
            with context.writer.database.lingering(False):
                _push_to(context, warehouse, choices[warehouse.kind], owed)
        except WarehouseError as error:
            failures.append(str(error))
    if failures:
        raise WarehouseError(" ".join(failures))


def goes_to(kind: Kind, state: ModelState) -> bool | None:
    """None where the model has nothing to do with that kind of warehouse."""
    stated: bool | None = getattr(state.policy, kind.setting)
    if stated is not None:
        return stated
    return "source" in remote_relations(state.to_refresh.votes, kind) or None


def destinations(db: Schema, name: str) -> list[Destination]:
    states = select(db, name) if name in history.models(db) else members(db, name)
    return [(state.model, kind) for state in states for kind in KINDS if goes_to(kind, state)]


def _push_to(
    context: JobContext, warehouse: Warehouse, choices: dict[str, bool], owed: list[str]
) -> None:
    kind = warehouse.kind

    def chosen(db: Schema) -> set[str]:
        return {model for model, goes in _choices(db, kind).items() if goes}

    if choices and warehouse.has_address:
        warehouse.push(context.writer.database, chosen)
    elif owed:
        raise WarehouseError(
            f"The store is changed, but not the copy of {listed(owed)} in {kind.title}. "
            f"Set {kind.variable}, and run `sqlirt refresh`."
        )
    elif behind := [model for model, goes in choices.items() if goes]:
        log.warning(
            "The copy in %s was not brought up to date with %s. Set %s, or pass --no-push.",
            *(kind.title, listed(behind), kind.variable),
        )
    elif not choices and warehouse.is_named_in_call:
        log.warning(
            "No model was pushed to %s. Fit or configure one with --to-%s.", kind.title, kind.name
        )


def _choices(db: Schema, kind: Kind) -> dict[str, bool]:
    """Whether each model goes that has, or had, to do with this kind of warehouse."""
    query = "SELECT name FROM {irt}._recalled WHERE kind = ?"
    recalled = db.rows(query, [kind.name]) if db.has_table("_recalled") else []
    concerned = history.models_that_name(db, kind.setting, f"{kind.name}:")
    choices = {model: goes_to(kind, ModelState.read(db, model)) for model in concerned}
    stated = {model: goes for model, goes in choices.items() if goes is not None}
    return {model: False for (model,) in recalled} | stated
