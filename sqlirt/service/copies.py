"""The local copy of votes that are in a warehouse.

It is kept from a refresh's look for changes to its fit, and from one member of a family to the
next, since each would otherwise fetch the whole table.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

from sqlirt.database.connection import Database
from sqlirt.database.tokens import tokens, words
from sqlirt.outputs.warehouse import Warehouse
from sqlirt.outputs.warehouse.kinds import remote_relations
from sqlirt.service.outcome import now
from sqlirt.spec import Votes


class Copy:
    """A model's state must be read before its votes, so `close` it before reading one anew."""

    def __init__(self) -> None:
        self.made_at: datetime | None = None
        self._files = ExitStack()
        self._serves: object = None
        self._local: Votes | None = None

    def of(
        self,
        votes: Votes,
        columns: Sequence[str | None],
        warehouses: Sequence[Warehouse],
        database: Database,
    ) -> Votes:
        """The same votes, where DuckDB can read them and these further columns."""
        if not any(remote_relations(votes, each.kind) for each in warehouses):
            self.close()
            return votes
        # Members differ only in the values that `where` picks, and it applies to the copy.
        # Its other words may name columns, which the copy must have.
        named = {
            word for word in words(tokens(votes.where or "")) if word[0] not in "'-,0123456789"
        }
        wanted = replace(votes, where=None), named, columns
        if not (self._local and wanted == self._serves):
            self.close()
            database.let_go()
            self.made_at, local = now(), votes
            for warehouse in warehouses:
                local = self._files.enter_context(warehouse.fetched(local, extra_columns=columns))
            self._serves, self._local = wanted, local
        return replace(self._local, where=votes.where)

    def close(self) -> None:
        self.made_at = self._local = None
        self._files.close()
