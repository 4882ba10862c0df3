"""Which models go to PostgreSQL. An address alone sends none: scores can be personal data."""

import logging
from collections.abc import Collection

from sqlirt.database import history
from sqlirt.database.schema import Schema
from sqlirt.errors import WarehouseError, listed
from sqlirt.outputs.warehouse import VARIABLE, remote_relations
from sqlirt.service.job import JobContext
from sqlirt.service.state import ModelState, select

log = logging.getLogger(__name__)


def push(context: JobContext, must_reach: Collection[str] = ()) -> None:
    """Bring PostgreSQL level with the models that belong there.

    A missing address is an error where one of `must_reach` goes there, or has been dropped.
    """
    warehouse, database = context.warehouse, context.writer.database
    if not (warehouse.pushes and database.exists):
        return
    with context.writer.reading() as db:
        choices, dropped = _choices(db), set(must_reach) - set(history.models(db))
    if choices and warehouse.has_address:
        warehouse.push(database, chosen)
    elif owed := [model for model in must_reach if choices.get(model) or model in dropped]:
        raise WarehouseError(
            f"The store is changed, but not the copy of {listed(owed)} in PostgreSQL. "
            f"Set {VARIABLE}, and run `sqlirt refresh`."
        )
    elif any(choices.values()):
        log.warning(
            "PostgreSQL was not brought up to date with %s. Set %s, or pass --no-push.",
            listed(model for model, goes in choices.items() if goes),
            VARIABLE,
        )
    elif not choices and warehouse.is_named_in_call:
        log.warning("No model was pushed to PostgreSQL. Fit or configure one with --to-postgres.")


def goes_to_postgres(state: ModelState) -> bool | None:
    """None where the model has nothing to do with PostgreSQL."""
    if state.policy.to_postgres is not None:
        return state.policy.to_postgres
    return "source" in remote_relations(state.to_refresh.votes) or None


def _choices(db: Schema) -> dict[str, bool]:
    """Whether each model goes that has, or had, to do with PostgreSQL."""
    recalled = db.rows("SELECT name FROM {irt}._recalled") if db.has_table("_recalled") else []
    choices = {state.model: goes_to_postgres(state) for state in select(db, None)}
    stated = {model: goes for model, goes in choices.items() if goes is not None}
    return {model: False for (model,) in recalled} | stated


def chosen(db: Schema) -> set[str]:
    return {model for model, goes in _choices(db).items() if goes}
