"""Another database that votes are read from and results are published to, through ADBC."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlirt.database.connection import Database
from sqlirt.database.drivers import Address
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError
from sqlirt.outputs.warehouse.kinds import POSTGRES, Kind, remote_relations
from sqlirt.spec import Votes


class Warehouse:
    """The address may hold a password, so it stays in this object and appears in no text."""

    def __init__(
        self,
        address: str | Callable[[], Any] | None = None,
        *,
        push: bool = True,
        kind: Kind = POSTGRES,
    ) -> None:
        if not (address is None or isinstance(address, str) or callable(address)):
            raise SqlirtError(
                f"{kind.name} is a {type(address).__name__}. Give an address, as in "
                f"{kind.example}, or a function that opens an ADBC connection."
            )
        given = os.environ.get(kind.variable) if address is None else address
        self._address = Address(given, kind == POSTGRES) if given else None
        self.kind = kind
        self.has_address = bool(given)
        self.is_named_in_call = bool(address)
        self.pushes = push

    @contextmanager
    def fetched(self, votes: Votes, extra_columns: Iterable[str | None] = ()) -> Iterator[Votes]:
        """The same votes, with each relation that is there copied to a temporary file."""
        kind = self.kind
        if not (remote := remote_relations(votes, kind)):
            yield votes
            return
        if not self._address:
            raise SqlirtError(
                f"The votes are in {kind.title}, and no connection is given. Set {kind.variable}, "
                f"or pass {kind.name}, as in {kind.example}."
            )
        from sqlirt.ingest.sources.adbc import copied

        with copied(self._address, votes, remote, extra_columns) as local:
            yield local

    def push(
        self, database: Database, chosen: Callable[[Schema], Iterable[str]]
    ) -> list[tuple[str, int]]:
        """Bring it level with the `chosen` models. Returns the versions that it lacked."""
        assert self._address
        from sqlirt.outputs.warehouse.mirror import push
        from sqlirt.outputs.warehouse.plain import PlainMirror
        from sqlirt.outputs.warehouse.postgres.mirror import PostgresMirror

        mirrors = {each.kind: each for each in (PostgresMirror, PlainMirror)}
        return push(mirrors[self.kind], self._address, database, chosen)
