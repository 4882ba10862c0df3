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
    is_integer,
    plain,
    session_of,
)
from sqlirt.ingest.sources.table.settings import limited_memory
from sqlirt.spec import Model, Votes
from sqlirt.spec.resources import COORDINATOR_BYTES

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
    budget = how.memory_bytes or (COORDINATOR_BYTES if how.slices_to else None)
    cells = _BATCH_CELLS // (_SHARE_UNDER_A_LIMIT if budget else 1)
    with limited_memory(session, budget):
        of_labels: list[fingerprints.HashSum] = []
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
            _join(session, binding.votes, binding.roles.voters, binding.subjects, of_labels),
            _join(session, binding.votes, binding.roles.answers, binding.items, of_labels),
        )
        with closing(batches):
            dataset = assemble(source, votes, model, how)
    return replace(dataset, fingerprint=fingerprints.digest(of_votes, of_labels))


def _batches(
    session: Session, binding: Binding, cells: int, hashes: fingerprints.HashSum
) -> Generator[pl.DataFrame, None, None]:
    names = binding.roles.in_votes
    for frame in _scan(session, binding.votes, names, cells, fingerprints.vote_hash(binding)):
        for chunk in frame.to_series(-1).get_chunks():
            hashes.add(chunk.to_numpy())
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
        reader = session.connection.sql(query).arrow(size := max(cells // len(values), 1))
    with reader:
        try:
            # DuckDB ends a batch with each row group, however many rows are asked for.
            parts: list[pl.DataFrame] = []
            for batch in reader:
                if parts and sum(map(len, parts)) + len(batch) > size:
                    yield pl.concat(parts, rechunk=False)
                    parts = []
                parts.append(pl.DataFrame(batch))
            if parts:
                yield pl.concat(parts, rechunk=False)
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
    session: Session,
    votes: Relation,
    side: SideColumns,
    lookup: Lookup | None,
    hashes: list[fingerprints.HashSum],
) -> Join | None:
    names = side.extras(is_joined=True)
    return partial(_matches, session, votes, names, lookup, hashes) if lookup else None


def _matches(
    session: Session,
    votes: Relation,
    names: list[str],
    lookup: Lookup,
    hashes: list[fingerprints.HashSum],
    lines: dict[str, pl.Series],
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
        # Integers come back from a frame as they were, which saves a scan of the votes for them.
        voted = votes
        if all(is_integer(votes.types[key]) for key in keys):
            casts = (
                f"{alias}::{votes.types[key]} AS {identifier(key)}" for key, alias in keys.items()
            )
            voted = replace(votes, sql=f"(SELECT {', '.join(casts)} FROM {shown})")
        # Hashed before they are read, so that a refresh sees a file that changes in between.
        hashes.append(fingerprints.sum_of_labels(session, voted, lookup, names))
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
