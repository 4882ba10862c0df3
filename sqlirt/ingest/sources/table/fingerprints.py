"""A digest of all that a read would use, which does not depend on the order of rows."""

import sys
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from sqlirt.database.session import Session, identifier
from sqlirt.ingest.sources.table.binding import Binding, Lookup, bind
from sqlirt.ingest.sources.table.relations import Connection, Relation, SqlType, session_of
from sqlirt.ingest.sources.table.settings import limited_memory
from sqlirt.spec import Model, Votes


@dataclass
class HashSum:
    """The count and the exact sum of rows' hashes. Equal rows would cancel in an XOR."""

    n_rows: int = 0
    total: int = 0

    def add(self, hashes: NDArray[np.uint64]) -> None:
        # The plain sum wraps at 2^64. That of the upper halves does not, and gives back the rest.
        upper = (
            int(hashes.view(np.uint32)[sys.byteorder == "little" :: 2].sum(dtype=np.uint64)) << 32
        )
        self.total += upper + (int(hashes.sum()) - upper) % 2**64
        self.n_rows += len(hashes)


def fingerprint(
    connection: Connection, votes: Votes, model: Model, *, memory_bytes: int | None = None
) -> str:
    """The `fingerprint` of the dataset that `read_dataset` would give."""
    session = session_of(connection)
    with limited_memory(session, memory_bytes):
        binding = bind(session, votes, model)
        return digest(sum_of_votes(session, binding), sums_of_labels(session, binding))


def digest(of_votes: HashSum, of_labels: list[HashSum]) -> str:
    parts = [(part.n_rows, part.total) for part in (of_votes, *of_labels)]
    return sha256(repr(parts).encode()).hexdigest()[:32]


def sum_of_votes(session: Session, binding: Binding) -> HashSum:
    return _sum(session, binding.votes.sql, vote_hash(binding))


def sums_of_labels(session: Session, binding: Binding) -> list[HashSum]:
    """Of the tables of subjects and of items."""
    sides = ((binding.roles.voters, binding.subjects), (binding.roles.answers, binding.items))
    return [
        sum_of_labels(session, binding.votes, lookup, joined)
        for side, lookup in sides
        if lookup and (joined := side.extras(is_joined=True))
    ]


def sum_of_labels(session: Session, votes: Relation, lookup: Lookup, names: list[str]) -> HashSum:
    """Only the lines that have votes count, so another congress's members change nothing."""
    types = lookup.table.types
    wanted = {name: _hashable(identifier("joined", name), types[name]) for name in names}
    return _sum(session, lookup.completed(votes, wanted), _row_hash("*COLUMNS(*)"))


def vote_hash(binding: Binding) -> str:
    types = binding.votes.types
    return _row_hash(", ".join(_hashable(identifier(n), types[n]) for n in binding.roles.in_votes))


def _row_hash(values: str) -> str:
    # The last column enters a hash unmixed, so two votes could swap it unnoticed without the
    # second hash.
    return f"hash(hash({values}))"


def _hashable(column: str, kind: SqlType) -> str:
    # An enum would be hashed by its position, and not by its text.
    return f"CAST({column} AS VARCHAR)" if kind.id == "enum" else column


def _sum(session: Session, relation: str, row_hash: str) -> HashSum:
    [(n_rows, total)] = session.rows(f"SELECT count(*), sum({row_hash}) FROM {relation}")
    return HashSum(n_rows, total)
