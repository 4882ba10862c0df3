"""A push: compare another database with the store, and make up the difference in one transaction.

No record is kept of what has been pushed, so there is none to go wrong. Whatever a failed push
left out is a difference that the next one finds. The copy keeps the store's stamp, so that only
a store which has been through that very state can push again.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple

import polars as pl
import pyarrow as pa

from sqlirt.database import published
from sqlirt.database.answers import Answers, answers
from sqlirt.database.connection import Database
from sqlirt.database.drivers import Address
from sqlirt.database.published import Columns, Publication
from sqlirt.database.schema import Schema
from sqlirt.database.server import Server, transaction
from sqlirt.errors import WarehouseError
from sqlirt.outputs.warehouse.kinds import Kind

log = logging.getLogger(__name__)


class Copy(NamedTuple):
    fit_id: str
    revision: str | None  # the first release kept none
    is_published: bool


Copies = dict[tuple[str, int], Copy]


class Mirror(ABC):
    """The copy in one kind of database. `push` calls these methods in the order they stand in."""

    kind: ClassVar[Kind]
    names: ClassVar[tuple[str, ...]]  # of the answers that it holds
    publisher_table: str

    def __init__(self, server: Server, schema: str) -> None:
        self._server = server
        self._schema = schema
        self.failure = _failure(self.kind)

    @abstractmethod
    def lock(self, seconds: float) -> None:
        """Keep other pushes out until the transaction ends."""

    @abstractmethod
    def publisher(self) -> str | None:
        """The stamp of the store at its last push."""

    @abstractmethod
    def versions(self) -> Copies: ...

    def takes(self, one: Publication) -> bool:
        return True

    def begin(self, lacking: list[Publication]) -> None:  # noqa: B027 (it is optional)
        """Get ready to write."""

    @abstractmethod
    def prepare(self, layout: dict[str, Columns]) -> None:
        """Make the tables and views, or bring them up to date."""

    @abstractmethod
    def remove(self, keys: Iterable[tuple[str, int]]) -> None: ...

    def follow_renames(self, present: Copies, wanted: list[Publication]) -> None:  # noqa: B027
        """Move what is kept under a model's name."""

    @abstractmethod
    def add(self, one: Publication, answers: Answers) -> None: ...

    @abstractmethod
    def mark(self, stamp: str, current: list[Publication]) -> None:
        """Say whose copy this is, and which versions are the published ones."""

    @abstractmethod
    def write_logs(self, logs: dict[str, pl.DataFrame]) -> None: ...


def push(
    target: type[Mirror],
    address: Address,
    database: Database,
    chosen: Callable[[Schema], Iterable[str]],
) -> list[tuple[str, int]]:
    with database.read() as session:
        if not Schema(session).exists():
            return []
    with transaction(address, _failure(target.kind)) as server:
        mirror = target(server, database.schema)
        # The store is read after the lock is taken, so that of two pushes the later knows more.
        mirror.lock(database.lock_timeout)
        publisher, present = mirror.publisher(), mirror.versions()
        with database.read() as session, session.transaction():
            stamp = (db := Schema(session)).stamp()
            wanted = list(filter(mirror.takes, published.publications(db, chosen(db))))
            is_ours = publisher is not None and _continues(db, publisher, present)
            logs = published.logs(db, wanted)
        if not (wanted or is_ours):
            return []
        if publisher and not is_ours:
            raise _refusal(mirror)
        # Whoever takes over trusts nothing that is there.
        kept = {key: copy.revision for key, copy in present.items() if is_ours}
        lacking = [one for one in wanted if kept.get(one.key) != one.revision]
        stale = present.keys() - ({one.key for one in wanted} - {one.key for one in lacking})
        current = [one for one in wanted if one.record.published]
        was_current = {key for key, copy in present.items() if copy.is_published}

        mirror.begin(lacking)
        if lacking:
            with database.read() as session:
                layout = published.layouts(Schema(session), mirror.names)
            mirror.prepare(layout)
        mirror.remove(stale)
        mirror.follow_renames(present, wanted)
        for one in lacking:
            with database.read() as session:
                found = answers(Schema(session), layout, one)
            mirror.add(one, found)
        # A copy of the store that only adds to the run history does not become the publisher.
        if lacking or stale or {one.key for one in current} != was_current:
            mirror.mark(str(stamp), current)
        mirror.write_logs(logs)
    for one in lacking:
        log.info("Pushed version %d of %s to %s", *one.key[::-1], target.kind.title)
    return [one.key for one in lacking]


def as_arrow(frame: pl.DataFrame) -> pa.Table:
    """Without the newer layouts of strings, which not every driver takes."""
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())


def _failure(kind: Kind) -> str:
    return (
        f"Nothing was pushed to {kind.title}. "
        "The store keeps its versions, for the next run to push."
    )


def _refusal(mirror: Mirror) -> WarehouseError:
    return WarehouseError(
        f"{mirror.failure} Another DuckDB store publishes there under this schema's name, or this "
        "one is a copy or a backup that lacks what was pushed last. Give this store another "
        "schema, or pass --no-push. To take over, and replace all that is there, run "
        f"DELETE FROM {mirror.publisher_table} in {mirror.kind.title}."
    )


def _continues(db: Schema, publisher: str, present: Copies) -> bool:
    """The first release left a mark that a store's copies share, so there its fits must tell."""
    once_live = set(db.rows("SELECT model, version FROM {irt}.publications"))
    pruned = once_live - set(db.rows("SELECT model, version FROM {irt}.versions"))
    early = [c.fit_id for key, c in present.items() if c.revision is None and key not in pruned]
    return all(map(db.continues, [publisher, *early]))
