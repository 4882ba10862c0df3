"""A specification bound to a database: the votes as one long relation, and where each label is."""

import re
from dataclasses import dataclass

from sqlirt.database.session import Session, identifier, literal
from sqlirt.errors import DatabaseError, SqlirtError
from sqlirt.ingest.encode import columns
from sqlirt.ingest.sources.table.relations import (
    Relation,
    check_one_select,
    describe,
    is_integer,
    open_relation,
    plain,
    spelt,
)
from sqlirt.spec import Model, Votes


@dataclass(frozen=True)
class Lookup:
    """The table of subjects or of items. `keys` maps columns of the votes to its own."""

    name: str
    table: Relation
    keys: dict[str, str]

    def match(self, votes: Relation, ours: dict[str, str]) -> str:
        """The condition that joins it as `listed`, where `ours` has the SQL of the votes' keys."""
        conditions = []
        for key, own in self.keys.items():
            sides = [(ours[key], votes.types[key])]
            sides.append((identifier("listed", own), self.table.types[own]))
            are_integers = all(is_integer(kind) for _, kind in sides)
            conditions.append(" = ".join(s if are_integers else spelt(s, k) for s, k in sides))
        return " AND ".join(conditions)

    def completed(self, votes: Relation, wanted: dict[str, str]) -> str:
        """Each key in the votes, as `sqlirt_key_0` and on, with the `wanted` SQL over its lines."""
        aliases = {key: f"sqlirt_key_{place}" for place, key in enumerate(self.keys)}
        keys = ", ".join(f"{identifier(key)} AS {alias}" for key, alias in aliases.items())
        values = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in wanted.items())
        on = self.match(votes, {key: f"ours.{alias}" for key, alias in aliases.items()})
        return (
            f"(SELECT DISTINCT ours.*, {values} FROM (SELECT DISTINCT {keys} FROM {votes.sql}) "
            f"AS ours LEFT JOIN {self.table.sql} AS listed ON {on})"
        )

    def rejoin(self, alias: str) -> str:
        """The condition that joins `completed`, under `alias`, to `votes`."""
        return " AND ".join(
            f"{alias}.sqlirt_key_{place} IS NOT DISTINCT FROM {identifier('votes', key)}"
            for place, key in enumerate(self.keys)
        )


@dataclass(frozen=True)
class Field:
    """A column of the votes or, where `is_listed`, of the side's lookup."""

    column: str
    is_listed: bool = False


@dataclass(frozen=True)
class SideColumns:
    """The columns that make up the voters or the answers of an encoding."""

    keys: list[str]
    term: str | None
    labels: dict[str, Field]
    lookup: Lookup | None
    weight: Field | None = None
    response: str | None = None

    @property
    def identity(self) -> list[str]:
        """The columns by which a vote finds its line."""
        return list(dict.fromkeys(filter(None, (*self.keys, self.term, self.response))))

    def extras(self, *, is_listed: bool) -> list[str]:
        fields = filter(None, (*self.labels.values(), self.weight))
        return list(dict.fromkeys(f.column for f in fields if f.is_listed == is_listed))


@dataclass(frozen=True)
class Source:
    votes: Relation  # long, and filtered
    voters: SideColumns
    answers: SideColumns
    latest: str | None

    def column(self, name: str) -> str:
        return plain(identifier("votes", name), self.votes.types[name])


def bind(session: Session, votes: Votes, model: Model) -> Source:
    relation = open_relation(session, votes.source, "votes")
    subjects = open_relation(session, votes.subjects, "subjects") if votes.subjects else None
    items = open_relation(session, votes.items, "items") if votes.items else None
    term = columns.term_column(votes, model, [*relation.types, *(items.types if items else ())])
    labels = columns.subject_labels(votes, model)
    tables = filter(None, (relation, subjects, items))
    columns.check_value_labels(votes, [name for table in tables for name in table.types])
    if votes.wide:
        in_use = [*votes.subject_columns, *labels.values(), term, votes.weight, votes.latest]
        relation = _lengthened(session, relation, votes, model, list(filter(None, in_use)))
    subject_keys = [relation.require(name, "subject") for name in votes.subject_columns]
    item_keys = [relation.require(name, "item") for name in votes.item_columns]
    if term and items and not relation.find(term) and (listed_term := items.find(term)):
        relation = _with_term(relation, _lookup("items", items, item_keys, None), listed_term)
    term = relation.require(term, "term") if term else None

    of_subjects = _lookup("subjects", subjects, subject_keys, term) if subjects else None
    of_items = _lookup("items", items, item_keys, term) if items else None
    if votes.where:
        relation = _filtered(session, relation, votes.where, [of_subjects, of_items])

    def field(name: str, purpose: str, lookup: Lookup | None) -> Field:
        if lookup is None or relation.find(name):
            return Field(relation.require(name, purpose))
        place = f"{relation.place} or {lookup.table.place}"
        both = relation.types | lookup.table.types
        return Field(columns.require(name, purpose, both, place), is_listed=True)

    voters = SideColumns(
        subject_keys,
        term,
        {label: field(name, label, of_subjects) for label, name in labels.items()},
        of_subjects,
        weight=field(votes.weight, "weight", of_subjects) if votes.weight else None,
    )
    answers = SideColumns(
        item_keys,
        term,
        {name: field(name, "an item attribute", of_items) for name in votes.item_attributes or ()},
        of_items,
        response=relation.require(votes.response, "response"),
    )
    latest = relation.require(votes.latest, "latest") if votes.latest else None
    return Source(relation, voters, answers, latest)


def _lookup(name: str, table: Relation, keys: list[str], term: str | None) -> Lookup:
    own = {key: table.require(key, "the join to the votes") for key in keys}
    if term and (listed_term := table.find(term)):
        own[term] = listed_term
    return Lookup(name, table, own)


def _lengthened(
    session: Session, wide: Relation, votes: Votes, model: Model, in_use: list[str]
) -> Relation:
    """One line a cell. The other columns stay, for labels and for `where`."""
    layout = columns.wide_layout(votes, model, wide.types)
    names = columns.long_names(votes, in_use)
    cells = [identifier(item) for item in layout.items]
    if len({wide.types[item] for item in layout.items}) > 1:
        cells = [f"CAST({cell} AS VARCHAR)" for cell in cells]
    rows = wide.sql
    if layout.is_numbered:
        rows = f"(SELECT row_number() OVER () AS subject, * FROM {rows})"
    clashes = ", ".join(identifier(found) for name in names if (found := wide.find(name)))
    item, response = map(identifier, names)
    sql = (
        f"(SELECT *{f' EXCLUDE ({clashes})' if clashes else ''}, "
        f"unnest([{', '.join(map(literal, layout.items))}]) AS {item}, "
        f"unnest([{', '.join(cells)}]) AS {response} FROM {rows})"
    )
    return describe(session, sql, wide.place)


def _with_term(votes: Relation, items: Lookup, term: str) -> Relation:
    column = identifier(term)
    problem = literal(
        f"An item has several values of {term!r} in {items.table.place}. "
        "Keep one line for each item, or put the term in the votes."
    )
    terms = (
        f"(SELECT * EXCLUDE ({column}), CASE WHEN count({column}) > 1 THEN error({problem}) "
        f"ELSE min({column}) END AS {column} "
        f"FROM {items.completed(votes, {term: f'listed.{column}'})} GROUP BY ALL)"
    )
    own = f"SELECT terms.{column} FROM {terms} AS terms WHERE {items.rejoin('terms')}"
    sql = f"(SELECT votes.*, ({own}) AS {column} FROM {votes.sql} AS votes)"
    return Relation(sql, votes.types | {term: items.table.types[term]}, votes.place)


def _filtered(
    session: Session, votes: Relation, where: str, lookups: list[Lookup | None]
) -> Relation:
    """A vote passes if it does with any of its subject's and item's lines, so none is doubled.

    A bare name is a column of the votes, else of the subjects, else of the items. Each table also
    shows as a struct, which is how `subjects.chamber` is told from `chamber`.
    """
    condition = f"(\n{where}\n)"
    tables, joins, taken = [], [], set(votes.types)
    for lookup in filter(None, lookups):
        is_named = _mentions(where, lookup.name, then=r'"?\s*\.')
        mentioned = [name for name in lookup.table.types if _mentions(where, name)]
        wanted = {n: identifier("listed", n) for n in mentioned if not columns.find(n, taken)}
        taken.update(wanted)
        if is_named and mentioned:
            fields = ", ".join(f"{identifier(n)} := {identifier('listed', n)}" for n in mentioned)
            wanted[lookup.name] = f"struct_pack({fields})"
        if wanted:
            tables.append(f"{lookup.completed(votes, wanted)} AS sqlirt_{lookup.name}")
            joins.append(lookup.rejoin(f"sqlirt_{lookup.name}"))
    if tables:
        condition = f"EXISTS (FROM {', '.join(tables)} WHERE {' AND '.join([*joins, condition])})"
    query = f"SELECT * FROM {votes.sql} AS votes WHERE {condition}"
    try:
        check_one_select(session, query)
        return describe(session, f"({query})", votes.place)
    except DatabaseError as error:
        raise SqlirtError(f"where={where!r} is no condition on the votes: {error}") from error


def _mentions(where: str, name: str, then: str = r"(?!\w)") -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(identifier(name)[1:-1])}{then}", where, re.I))
