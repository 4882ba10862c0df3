"""Splits votes by the values of a column, for one model each."""

from dataclasses import replace

from sqlirt.database.session import Session, identifier, literal
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.columns import find, require
from sqlirt.ingest.sources.table.binding import Binding, bind
from sqlirt.ingest.sources.table.relations import (
    Connection,
    SqlType,
    is_integer,
    open_relation,
    session_of,
    spelt,
)
from sqlirt.limits import MAX_GROUPS
from sqlirt.spec import Model, Votes


def split_by(connection: Connection, votes: Votes, column: str) -> dict[str, Votes]:
    """The votes under each value of a column of the votes, the subjects or the items."""
    session = session_of(connection)
    if not isinstance(column, str):
        raise SqlirtError(f"by is {column!r}. Give the name of one column.")
    votes = _without_item_column(session, votes, column)
    binding = bind(session, votes, Model())
    reference, kind, lines = locate(binding, column)
    counted = session.rows(
        f"SELECT {spelt('value', kind)}, sum(n) FROM (SELECT value, count(*) AS n FROM {lines} "
        f"GROUP BY ALL) GROUP BY ALL ORDER BY min(value) LIMIT {MAX_GROUPS + 1}"
    )
    _check_groups(session, binding, column, dict(counted))
    given = votes.value_labels or {}
    texts = given[key] if (key := find(column, given)) else {}
    names = {value: texts.get(value, value) for value, _ in counted}
    groups: dict[str, list[str]] = {}
    for value, name in names.items():
        groups.setdefault(name, []).append(value if is_integer(kind) else literal(value))
    subject = reference if is_integer(kind) else spelt(reference, kind)
    earlier = f"(\n{votes.where}\n) AND " if votes.where else ""
    return {
        name: replace(votes, where=f"{earlier}{subject} IN ({', '.join(values)})")
        for name, values in groups.items()
    }


def _without_item_column(session: Session, votes: Votes, column: str) -> Votes:
    """A pattern of wide items must pass over the column, which it does for an attribute."""
    if not votes.wide or find(column, votes.attributes or ()):
        return votes
    if not open_relation(session, votes.source, "votes").find(column):
        return votes
    return replace(votes, attributes=[*(votes.attributes or ()), column])


def locate(binding: Binding, column: str) -> tuple[str, SqlType, str]:
    """How `where` spells the column, its type, and a relation with its `value` for each vote."""
    votes = binding.votes
    if found := votes.find(column):
        lines = f"(SELECT {identifier(found)} AS value FROM {votes.sql})"
        return identifier(found), votes.types[found], lines
    lookups = list(filter(None, (binding.subjects, binding.items)))
    everything = [*votes.types, *(name for lookup in lookups for name in lookup.table.types)]
    found = require(column, "by", everything, "the votes, subjects or items")
    lookup = next(lookup for lookup in lookups if found in lookup.table.types)
    values = lookup.completed(votes, {"value": identifier("joined", found)})
    lines = (
        f"(SELECT keyed.value FROM {votes.sql} AS votes "
        f"JOIN {values} AS keyed ON {lookup.rejoin('keyed')})"
    )
    return f"{lookup.name}.{identifier(found)}", lookup.table.types[found], lines


def _check_groups(
    session: Session, binding: Binding, column: str, counts: dict[str | None, int]
) -> None:
    if not counts:
        raise SqlirtError("There are no votes to fit. Check the source, and where.")
    if len(counts) > MAX_GROUPS:
        raise SqlirtError(
            f"by={column!r} has more than {MAX_GROUPS:,} values, such as "
            f"{listed(list(counts)[:3])}. Name a column with fewer."
        )
    if homeless := sum(n for value, n in counts.items() if not (value or "").strip()):
        raise SqlirtError(
            f"{homeless:,} votes have no value of {column!r}, so they would be in no model. "
            "Fill it in, or leave them out with where."
        )
    if extra := sum(counts.values()) - session.value(f"SELECT count(*) FROM {binding.votes.sql}"):
        raise SqlirtError(
            f"A subject or item has several values of {column!r}, so {extra:,} votes would be in "
            "two models. Split by a column of the votes, or keep one line for each."
        )
