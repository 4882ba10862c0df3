"""Today's summaries of groups for a store of format 1, whose own macros give shrunken ones.

Its first write replaces those macros. Until then a reader, who may not write, defines temporary
copies of the new ones over the store's own tables.
"""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from sqlirt.database.definitions import Statement, definitions, steps
from sqlirt.database.placement import STAMP
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier
from sqlirt.database.specialisation import specialised
from sqlirt.database.tokens import Tokens, renamed, tokens

if TYPE_CHECKING:
    import polars as pl

_GROUP_MACROS = ("scores_by", "polarization", "difference", "reliability", "_")  # as names start
_PREFIX = "sqlirt_interim_"


def current_frame(db: Schema, query: str) -> "pl.DataFrame":
    """The result of a query that sqlirt wrote, which names each macro with its schema."""
    if db.value("SELECT format FROM {irt}.store") > 1:
        return db.session.frame(query)
    asked = tokens(query)
    needed = {name for name in _called(asked, db.name) if name.startswith(_GROUP_MACROS)}
    if not needed:
        return db.session.frame(query)
    needed.add("_recovered_evidence")
    written = [s for s in steps(2) if s.kind == "TABLE" and "serial" in s.entries]
    for macro in reversed(definitions()):
        if macro.kind.startswith("MACRO") and macro.name in needed:
            needed |= _called(macro.body, "irt")
    needed.discard("_stored_evidence")
    written += [s for s in definitions() if s.kind.startswith("MACRO") and s.name in needed]
    own = {statement.name: _PREFIX + statement.name for statement in written}
    own["_stored_evidence"] = own["_recovered_evidence"]
    interim = renamed(asked, db.name, lambda name, is_called: own.get(name) if is_called else None)
    with ExitStack() as stack:
        for statement in written:
            db.session.execute(_temporary(db, statement, own))
            stack.callback(db.session.execute, f"DROP {statement.kind} {own[statement.name]}")
        return db.session.frame("".join(interim))


def _called(sql: Tokens, schema: str) -> set[str]:
    names: set[str] = set()
    renamed(sql, schema, lambda name, is_called: names.add(name) if is_called else None)
    return names


def _temporary(db: Schema, statement: Statement, own: dict[str, str]) -> str:
    sql = renamed(statement.tokens, "irt", lambda name, _: own.get(name, identifier(db.name, name)))
    rest = "".join(sql[statement.tokens.index("irt") :]).replace(STAMP, db.stamp() or "")
    return f"CREATE TEMPORARY {statement.kind.split()[0]} {specialised(rest)}"
