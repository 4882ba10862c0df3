"""A digest of all that a read would use, which does not depend on the order of rows."""

from hashlib import sha256

from sqlirt.database.session import Session, identifier
from sqlirt.ingest.sources.table.relations import Connection, session_of
from sqlirt.ingest.sources.table.settings import limited_memory
from sqlirt.ingest.sources.table.source import Source, bind
from sqlirt.spec import Model, Votes


def fingerprint(
    connection: Connection, votes: Votes, model: Model, *, memory_bytes: int | None = None
) -> str:
    """The `fingerprint` of the dataset that `read_dataset` would give."""
    session = session_of(connection)
    with limited_memory(session, memory_bytes):
        return digest(session, bind(session, votes, model))


def digest(session: Session, source: Source) -> str:
    sides = (source.voters, source.answers)
    used = [name for side in sides for name in (*side.identity, *side.extras(is_listed=False))]
    used = list(dict.fromkeys(filter(None, (*used, source.latest))))
    values = [_hashable(identifier(name), source.votes.types[name]) for name in used]
    parts = [_sum_of_hashes(session, source.votes.sql, ", ".join(values))]
    for side in sides:
        # Only the lines that have votes count, so another congress's members change nothing.
        if side.lookup and (listed := side.extras(is_listed=True)):
            types = side.lookup.table.types
            wanted = {name: _hashable(identifier("listed", name), types[name]) for name in listed}
            lines = side.lookup.completed(source.votes, wanted)
            parts.append(_sum_of_hashes(session, lines, "*COLUMNS(*)"))
    return sha256(repr(parts).encode()).hexdigest()[:32]


def _hashable(column: str, kind: str) -> str:
    # An enum would be hashed by its position, and not by its text.
    return f"CAST({column} AS VARCHAR)" if kind.startswith("ENUM") else column


def _sum_of_hashes(session: Session, relation: str, values: str) -> tuple[int, int]:
    # A sum, as equal rows would cancel in an XOR. The last column enters a hash unmixed, so two
    # votes could swap it unnoticed without the second hash.
    [(n_rows, total)] = session.rows(f"SELECT count(*), sum(hash(hash({values}))) FROM {relation}")
    return n_rows, total
