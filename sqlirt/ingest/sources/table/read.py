"""A table, view or SELECT as a source: one scan gives its batches and its fingerprint."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from sqlirt.data import Dataset
from sqlirt.database.session import Session, explained, identifier
from sqlirt.errors import DatabaseError, SqlirtError
from sqlirt.ingest.encode.assembly import Reading, assemble
from sqlirt.ingest.encode.source import Join, SideColumns, Source
from sqlirt.ingest.sources.table import fingerprints
from sqlirt.ingest.sources.table.binding import Binding, Lookup, bind
from sqlirt.ingest.sources.table.relations import (
    Connection,
    Relation,
    SqlType,
    enum_values,
    plain,
    session_of,
)
from sqlirt.ingest.sources.table.settings import limited_memory
from sqlirt.spec import Model, Votes

# Two million votes with a subject, an item, a response and a hash. Larger batches leave less to
# merge, so only a memory limit makes them smaller.
_BATCH_CELLS = 8_000_000
_SHARE_UNDER_A_LIMIT = 4


def read_dataset(connection: Connection, votes: Votes, model: Model, **reading: Any) -> Dataset:
    """The keywords are those of `Reading`."""
    session, how = session_of(connection), Reading(**reading)
    if how.progress:
        how.progress("read", 0, None)
    binding = bind(session, votes, model)
    cells = _BATCH_CELLS // (_SHARE_UNDER_A_LIMIT if how.memory_bytes else 1)
    with limited_memory(session, how.memory_bytes):
        # Hashed before they are read, so that a refresh sees a file that changes in between.
        of_labels = fingerprints.sums_of_labels(session, binding)
        if binding.wide:
            of_votes = fingerprints.sum_of_votes(session, binding)
            batches = _wide_batches(session, binding, cells)
        else:
            of_votes = fingerprints.HashSum()
            batches = _batches(session, binding, cells, of_votes)
        source = Source(
            binding.roles,
            batches,
            binding.wide.items if binding.wide else [],
            _join(session, binding.votes, binding.roles.voters, binding.subjects),
            _join(session, binding.votes, binding.roles.answers, binding.items),
        )
        with closing(batches):
            dataset = assemble(source, votes, model, how)
    return replace(dataset, fingerprint=fingerprints.digest(of_votes, of_labels))


def _batches(
    session: Session, binding: Binding, cells: int, hashes: fingerprints.HashSum
) -> Generator[pl.DataFrame, None, None]:
    names = binding.roles.in_votes
    for frame in _scan(session, binding.votes, names, cells, fingerprints.vote_hash(binding)):
        hashes.add(frame.to_series(-1).to_numpy())
        yield _named(frame, names, binding.votes.types)


def _wide_batches(
    session: Session, binding: Binding, cells: int
) -> Generator[pl.DataFrame, None, None]:
    assert binding.wide
    (rows, items), answers = binding.wide, binding.roles.answers
    kept = [
        name for name in binding.roles.in_votes if name not in (*answers.keys, answers.response)
    ]
    names = list(dict.fromkeys([*kept, *items]))
    for frame in _scan(session, rows, names, cells):
        yield _named(frame, names, rows.types)


def _scan(
    session: Session, relation: Relation, names: list[str], cells: int, *more: str
) -> Iterator[pl.DataFrame]:
    values = [*(plain(identifier(name), relation.types[name]) for name in names), *more]
    selected = ", ".join(f"{value} AS c{place}" for place, value in enumerate(values))
    with explained(query := f"SELECT {selected} FROM {relation.sql}"):
        reader = session.connection.sql(query).arrow(max(cells // len(values), 1))
    with reader:
        try:
            for batch in reader:
                yield pl.DataFrame(batch)
        except OSError as error:
            # Arrow reports DuckDB's failures in mid-stream as its own.
            if "interrupt" in str(error).lower():
                raise KeyboardInterrupt from None
            raise DatabaseError(str(error), query) from error


def _named(frame: pl.DataFrame, names: list[str], types: dict[str, SqlType]) -> pl.DataFrame:
    columns = zip(names, frame.get_columns(), strict=False)
    return pl.DataFrame([_typed(values, types[name]).alias(name) for name, values in columns])


def _typed(values: pl.Series, kind: SqlType) -> pl.Series:
    """Arrow does not carry an enum's order."""
    return values.cast(pl.Enum(order)) if (order := enum_values(kind)) else values


def _join(
    session: Session, votes: Relation, side: SideColumns, lookup: Lookup | None
) -> Join | None:
    return (
        partial(_matches, session, votes, side.extras(is_joined=True), lookup) if lookup else None
    )


def _matches(
    session: Session, votes: Relation, names: list[str], lookup: Lookup, lines: dict[str, pl.Series]
) -> pl.DataFrame:
    keys = {key: f"k{place}" for place, key in enumerate(lookup.keys)}
    ours = pl.DataFrame({alias: lines[key] for key, alias in keys.items()})
    ours = ours.with_columns(line=np.arange(len(ours), dtype=np.int32))
    types = [lookup.table.types[name] for name in names]
    values = ", ".join(
        f"{plain(identifier('joined', name), kind)} AS c{place}"
        for place, (name, kind) in enumerate(zip(names, types, strict=True))
    )
    on = lookup.match(votes, {key: f"ours.{alias}" for key, alias in keys.items()})
    their_key = identifier("joined", next(iter(lookup.keys.values())))
    with session.registered(ours) as shown:
        found = session.frame(
            f"SELECT DISTINCT ours.line, {values}, {their_key} IS NOT NULL AS is_matched "
            f"FROM {shown} AS ours LEFT JOIN {lookup.table.sql} AS joined ON {on}"
        )
    if not found["is_matched"].any():
        raise SqlirtError(
            f"No line of {lookup.table.place} matches a vote on {', '.join(lookup.keys)}. "
            "Check that both hold the same keys."
        )
    return pl.DataFrame([found["line"], *map(_typed, found.get_columns()[1:], types)])
