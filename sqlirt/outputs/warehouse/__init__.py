"""A PostgreSQL database that votes are read from and results are published to, through ADBC."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlirt.errors import SqlirtError
from sqlirt.spec import Votes

if TYPE_CHECKING:
    from sqlirt.database.connection import Database
    from sqlirt.database.schema import Schema

VARIABLE = "SQLIRT_POSTGRES"
PREFIX = "postgres:"


class Warehouse:
    """The address may hold a password, so it stays in this object and appears in no text."""

    def __init__(self, address: str | None = None, *, push: bool = True) -> None:
        if address is not None and not isinstance(address, str):
            raise SqlirtError(
                f"postgres is a {type(address).__name__}. "
                "Give an address, as in postgresql://user@host/database."
            )
        self._address = os.environ.get(VARIABLE) if address is None else address
        self.has_address = bool(self._address)
        self.is_named_in_call = bool(address)
        self.pushes = push

    @contextmanager
    def fetched(self, votes: Votes, extra_columns: Iterable[str | None] = ()) -> Iterator[Votes]:
        """The same votes, with each `postgres:` relation copied to a temporary file."""
        remote = remote_relations(votes)
        if not remote:
            yield votes
            return
        if not self._address:
            raise SqlirtError(
                f"The votes are in PostgreSQL, and no connection is given. Set {VARIABLE}, "
                "or pass postgres, as in postgresql://user@host/database."
            )
        from sqlirt.ingest.sources.postgres import copied

        with copied(self._address, votes, remote, extra_columns) as local:
            yield local

    def push(
        self, database: "Database", chosen: Callable[["Schema"], Iterable[str]]
    ) -> list[tuple[str, int]]:
        """Bring PostgreSQL level with the `chosen` models. Returns the versions that it lacked."""
        assert self._address
        from sqlirt.outputs.warehouse.mirror import push

        return push(self._address, database, chosen)


def remote_relations(votes: Votes) -> dict[str, str]:
    """The settings of `votes` that name PostgreSQL, each with its table or query."""
    remote = {}
    for setting in ("source", "subjects", "items"):
        relation = (getattr(votes, setting) or "").strip()
        if relation.lower().startswith(("postgres://", "postgresql://")):
            raise SqlirtError(
                f"An address cannot stand for a table, since it would be stored. Put it in "
                f"{VARIABLE}, and name the table as in {PREFIX}votes."
            )
        if relation.lower().startswith(PREFIX):
            remote[setting] = relation[len(PREFIX) :].strip()
    return remote
