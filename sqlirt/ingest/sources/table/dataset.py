"""Encodes the keys in DuckDB, so that only two integers cross for each observed vote."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import numpy as np
import polars as pl

from sqlirt.data import Dataset, Progress
from sqlirt.database.session import Session, explained, identifier
from sqlirt.errors import DatabaseError, SqlirtError
from sqlirt.ingest.encode.assemble import assemble
from sqlirt.ingest.encode.chronology import recency
from sqlirt.ingest.encode.columns import roles
from sqlirt.ingest.encode.dictionary import Batch, DictionaryEncoding, Mask, Side
from sqlirt.ingest.encode.memory import check_encoding
from sqlirt.ingest.encode.subjects import KeptOut
from sqlirt.ingest.sources.table.fingerprints import digest
from sqlirt.ingest.sources.table.relations import Connection, is_number_or_time, plain, session_of
from sqlirt.ingest.sources.table.settings import limited_memory
from sqlirt.ingest.sources.table.source import Field, SideColumns, Source, bind
from sqlirt.spec import Model, Votes

_BATCH_VOTES = 1_000_000


def read_dataset(
    connection: Connection,
    votes: Votes,
    model: Model,
    *,
    slices_to: Path | None = None,
    memory_bytes: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    kept_out: KeptOut | None = None,
) -> Dataset:
    """Read votes into memory or, with `slices_to`, into Parquet files in that folder."""
    session = session_of(connection)
    source = bind(session, votes, model)
    if progress:
        progress("read", 0, None)
    with ExitStack() as cleanup:
        cleanup.enter_context(limited_memory(session, memory_bytes))
        return assemble(
            _Reader(session, source, cleanup, memory_bytes).encoding(votes),
            votes,
            model,
            slices_to=slices_to,
            memory_bytes=memory_bytes,
            threads=threads,
            progress=progress,
            kept_out=kept_out,
        )


class _Reader:
    def __init__(
        self, session: Session, source: Source, cleanup: ExitStack, memory_bytes: int | None
    ) -> None:
        self._session, self._source, self._cleanup = session, source, cleanup
        self._memory_bytes = memory_bytes

    def encoding(self, votes: Votes) -> DictionaryEncoding:
        source = self._source
        fingerprint = digest(self._session, source)
        answer_table, answers = self._side(source.answers)
        voter_table, voters = self._side(source.voters)

        def batches(is_needed: Mask) -> Iterator[Batch]:
            # Closed before the tables are dropped, also where the reader of it fails.
            stream = closing(self._stream(voter_table, answer_table, is_needed))
            return self._cleanup.enter_context(stream)

        return DictionaryEncoding(voters, answers, batches, roles(votes), fingerprint)

    def _side(self, side: SideColumns) -> tuple[str, Side]:
        """A table of distinct lines, with `id` from 0, `n`, and columns `c0` and on."""
        relation, lookup = self._source.votes, side.lookup
        own = list(dict.fromkeys([*side.identity, *side.extras(is_listed=False)]))
        types = {Field(name): relation.types[name] for name in own}
        selected = ", ".join(f"{self._source.column(name)} AS c{k}" for k, name in enumerate(own))
        lines = f"SELECT {selected}, count(*) AS n FROM {relation.sql} AS votes GROUP BY ALL"
        if lookup and (listed := side.extras(is_listed=True)):
            types |= {Field(name, True): lookup.table.types[name] for name in listed}
            values = ", ".join(
                f"{plain(identifier('listed', name), lookup.table.types[name])} AS c{k}"
                for k, name in enumerate(listed, len(own))
            )
            on = lookup.match(relation, {name: f"ours.c{k}" for k, name in enumerate(own)})
            ours = ", ".join(f"c{k}" for k in range(len(own)))
            key = identifier("listed", next(iter(lookup.keys.values())))
            # A key with several lines in the lookup has its votes counted on the first alone.
            lines = (
                f"SELECT * REPLACE (if(row_number() OVER (PARTITION BY {ours}) = 1, n, 0) AS n) "
                f"FROM (SELECT DISTINCT ours.*, {values}, {key} IS NOT NULL AS is_listed "
                f"FROM ({lines}) AS ours "
                f"LEFT JOIN {lookup.table.sql} AS listed ON {on})"
            )
        table, frame = self._numbered(lines)
        if lookup and "is_listed" in frame and len(frame) and not frame["is_listed"].any():
            raise SqlirtError(
                f"No line of {lookup.table.place} matches a vote on {', '.join(lookup.keys)}. "
                "Check that both hold the same keys."
            )
        if side.labels or side.weight:
            # Lines that differ only in their labels are one to a vote.
            identity = ", ".join(f"c{k}" for k in range(len(side.identity)))
            self._session.execute(
                f"DELETE FROM {table} WHERE id NOT IN "
                f"(SELECT min(id) FROM {table} GROUP BY {identity})"
            )
        series = {
            field: self._typed(frame[f"c{k}"], kind).alias(field.column)
            for k, (field, kind) in enumerate(types.items())
        }
        return table, Side(
            [series[Field(name)] for name in side.keys],
            series[Field(side.term)] if side.term else None,
            {label: series[field] for label, field in side.labels.items()},
            frame["n"].to_numpy(),
            series[side.weight] if side.weight else None,
            series[Field(side.response)] if side.response else None,
        )

    def _typed(self, values: pl.Series, kind: str) -> pl.Series:
        if not (kind.startswith("ENUM") and kind.endswith(")")):
            return values
        order = self._session.value(f"SELECT enum_range(NULL::{kind})")
        return values.cast(pl.String).cast(pl.Enum(order))

    def _numbered(self, lines: str) -> tuple[str, pl.DataFrame]:
        table = self._cleanup.enter_context(
            _temporary(
                self._session, f"SELECT (row_number() OVER () - 1)::INT AS id, * FROM ({lines})"
            )
        )
        check_encoding(self._session.value(f"SELECT count(*) FROM {table}"), self._memory_bytes)
        frame = self._session.frame(f"FROM {table}")
        return table, frame if frame["id"].is_sorted() else frame.sort("id")

    def _stream(self, voters: str, answers: str, is_needed: Mask) -> Generator[Batch, None, None]:
        source, session = self._source, self._session
        unneeded = pl.DataFrame({"id": np.flatnonzero(~is_needed)})
        if len(unneeded):
            with session.registered(unneeded) as name:
                session.execute(f"DELETE FROM {answers} WHERE id IN (FROM {name})")
        sides = (source.voters, source.answers)
        names = [*(name for side in sides for name in side.identity), source.latest]
        alias = {name: f"v{k}" for k, name in enumerate(dict.fromkeys(filter(None, names)))}
        voter, answer = (
            _id_in(table, [alias[name] for name in side.identity])
            for table, side in zip((voters, answers), sides, strict=True)
        )
        selected = ["answer", f"{voter} AS voter"]
        ranks = None
        if source.latest and is_number_or_time(source.votes.types[source.latest]):
            selected.append(f"{alias[source.latest]} AS latest")
        elif source.latest:
            # Texts have an order only as a whole, so they too cross as positions.
            table, stamps = self._numbered(
                f"SELECT DISTINCT {source.column(source.latest)} AS c0 "
                f"FROM {source.votes.sql} AS votes"
            )
            ranks = recency(self._typed(stamps["c0"], source.votes.types[source.latest]))
            selected.append(f"{_id_in(table, [alias[source.latest]])} AS latest")
        columns = ", ".join(f"{source.column(name)} AS {short}" for name, short in alias.items())
        query = (
            f"SELECT {', '.join(selected)} FROM (SELECT *, {answer} AS answer "
            f"FROM (SELECT {columns} FROM {source.votes.sql} AS votes)) WHERE answer IS NOT NULL"
        )
        for fetched in _frames(session, query):
            # Only a source that changes has votes with no id, and their count then falls short.
            frame = fetched.drop_nulls(["voter"] if ranks is None else ["voter", "latest"])
            latest = None
            if source.latest:
                latest = recency(frame["latest"]) if ranks is None else ranks[frame["latest"]]
            yield Batch(frame["voter"].to_numpy(), frame["answer"].to_numpy(), latest)


def _id_in(table: str, values: list[str]) -> str:
    """A subquery, since in a join DuckDB may misjudge the sizes and hold the votes in memory."""
    matches = (f"c{k} IS NOT DISTINCT FROM {value}" for k, value in enumerate(values))
    return f"(SELECT id FROM {table} WHERE {' AND '.join(matches)})"


def _frames(session: Session, query: str) -> Iterator[pl.DataFrame]:
    with explained(query):
        reader = session.connection.sql(query).arrow(_BATCH_VOTES)
    with reader:
        try:
            for batch in reader:
                yield pl.DataFrame(batch)
        except OSError as error:
            # Arrow reports DuckDB's failures in mid-stream as its own.
            if "interrupt" in str(error).lower():
                raise KeyboardInterrupt from None
            raise DatabaseError(str(error), query) from error


@contextmanager
def _temporary(session: Session, query: str) -> Iterator[str]:
    table = identifier("temp", "main", f"sqlirt_{uuid4().hex}")
    session.execute(f"CREATE TEMP TABLE {table} AS {query}")
    try:
        yield table
    finally:
        # A failed transaction takes no statement, and its rollback drops the table.
        with suppress(DatabaseError):
            session.execute(f"DROP TABLE {table}")
