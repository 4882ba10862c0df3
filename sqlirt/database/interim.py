"""Today's summaries of groups for a store of format 1, whose own macros give shrunken ones.

Its first write replaces those macros. Until then a reader, who may not write, defines temporary
copies of the new ones over the store's own tables and lookups.
"""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from sqlirt.database.definitions import Statement, statements
from sqlirt.database.placement import STAMP
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier
from sqlirt.database.tokens import renamed, tokens

if TYPE_CHECKING:
    import polars as pl

_MACROS = (
    "evidence",
    "group_distributions",
    "group_fit",
    "group_means",
    "group_medians",
    "groups",
    "polarization",
)
_FILES = ("formats/2/evidence.sql", *(f"macros/{name}.sql" for name in _MACROS))
_PREFIX = "sqlirt_interim_"


def current_frame(db: Schema, query: str) -> "pl.DataFrame":
    """The result of a query that sqlirt wrote, which names each macro with its schema."""
    if db.value("SELECT format FROM {irt}.store") > 1:
        return db.session.frame(query)
    written = [statement for file in _FILES for statement in statements(file) if statement.kind]
    own = {statement.name: _PREFIX + statement.name for statement in written}
    asked = tokens(query)
    interim = renamed(asked, db.name, lambda name, is_called: own.get(name) if is_called else None)
    if interim == asked:
        return db.session.frame(query)
    with ExitStack() as stack:
        for statement in written:
            db.session.execute(_temporary(db, statement, own))
            stack.callback(db.session.execute, f"DROP {statement.kind} {own[statement.name]}")
        return db.session.frame("".join(interim))


def _temporary(db: Schema, statement: Statement, own: dict[str, str]) -> str:
    sql = renamed(statement.tokens, "irt", lambda name, _: own.get(name, identifier(db.name, name)))
    rest = "".join(sql[statement.tokens.index("irt") :]).replace(STAMP, db.stamp() or "")
    return f"CREATE TEMPORARY {statement.kind.split()[0]} {rest}"
