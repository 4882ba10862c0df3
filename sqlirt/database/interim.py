"""Today's summaries of groups for a store of format 1, whose own macros give shrunken ones.

Its first write replaces those macros. Until then a reader, who may not write, defines temporary
copies of the new ones over the store's own tables and lookups.
"""

import re
from contextlib import ExitStack
from typing import TYPE_CHECKING

from sqlirt.database.definitions import statements
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier

if TYPE_CHECKING:
    import polars as pl

_MACROS = ("evidence", "group_fit", "group_means", "group_medians", "groups", "polarization")
_FILES = ("formats/2/evidence.sql", *(f"macros/{name}.sql" for name in _MACROS))
_PREFIX = "sqlirt_interim_"


def current_frame(db: Schema, query: str) -> "pl.DataFrame":
    """The result of a query that sqlirt wrote, which names each macro with its schema."""
    schema = identifier(db.name)
    calls = rf"""'[^']*'|(?:{re.escape(schema)}|\birt)\."?(scores_by\w*|polarization)"?\("""
    interim = re.sub(calls, lambda call: f"{_PREFIX}{call[1]}(" if call[1] else call[0], query)
    if interim == query or not db.exists() or db.has_table("_evidence"):
        return db.session.frame(query)
    written = [statement for file in _FILES for statement in statements(file)]
    own, stamp = {statement.name for statement in written}, db.stamp() or ""

    def placed(name: re.Match[str]) -> str:
        return _PREFIX + name[1] if name[1] in own else f"{schema}.{name[1]}"

    with ExitStack() as stack:
        for kind, name, text in written:
            temporary = re.sub(r"CREATE (OR REPLACE )?", "CREATE TEMPORARY ", text, count=1)
            db.session.execute(re.sub(r"\birt\.(\w+)", placed, temporary.replace("{stamp}", stamp)))
            stack.callback(db.session.execute, f"DROP {kind} {_PREFIX}{name}")
        return db.session.frame(interim)
