"""Which models go to PostgreSQL. An address alone sends none: scores can be personal data."""

import logging

from sqlirt.database.schema import Schema
from sqlirt.errors import listed
from sqlirt.outputs.warehouse import VARIABLE, remote_relations
from sqlirt.store.job import JobContext
from sqlirt.store.state import select

log = logging.getLogger(__name__)


def push(context: JobContext) -> None:
    """Bring PostgreSQL level with the models that belong there."""
    warehouse, database = context.warehouse, context.writer.database
    if not (warehouse.pushes and database.exists):
        return
    with context.writer.reading() as db:
        choices = _choices(db)
    if choices and warehouse.has_address:
        warehouse.push(database, _chosen)
    elif any(choices.values()):
        log.warning(
            "PostgreSQL was not brought up to date with %s. Set %s, or pass --no-push.",
            listed(model for model, goes in choices.items() if goes),
            VARIABLE,
        )
    elif not choices and warehouse.is_named_in_call:
        log.warning("No model was pushed to PostgreSQL. Fit or configure one with --to-postgres.")


def _choices(db: Schema) -> dict[str, bool]:
    """Whether each model goes. One that has nothing to do with PostgreSQL is left out."""
    choices = {}
    for state in select(db, None):
        if state.policy.to_postgres is not None:
            choices[state.model] = state.policy.to_postgres
        elif "source" in remote_relations(state.to_refresh.votes):
            choices[state.model] = True
    return choices


def _chosen(db: Schema) -> set[str]:
    return {model for model, goes in _choices(db).items() if goes}
