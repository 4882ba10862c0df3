"""A specification bound to a database: the votes as one long relation, and where each label is."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlirt.database.session import Session, identifier, literal
from sqlirt.errors import DatabaseError, SqlirtError
from sqlirt.ingest.encode import columns
from sqlirt.ingest.encode.source import Roles
from sqlirt.ingest.sources.table.relations import (
    Relation,
    check_one_select,
    column_references,
    describe,
    is_integer,
    open_relation,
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
        """The condition that joins it as `joined`, where `ours` has the SQL of the votes' keys."""
        conditions = []
        for key, own in self.keys.items():
            sides = [(ours[key], votes.types[key])]
            sides.append((identifier("joined", own), self.table.types[own]))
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
            f"AS ours LEFT JOIN {self.table.sql} AS joined ON {on})"
        )

    def rejoin(self, alias: str) -> str:
        """The condition that joins `completed`, under `alias`, to `votes`."""
        return " AND ".join(
            f"{alias}.sqlirt_key_{place} IS NOT DISTINCT FROM {identifier('votes', key)}"
            for place, key in enumerate(self.keys)
        )


class WideRows(NamedTuple):
    rows: Relation  # filtered
    items: list[str]


@dataclass(frozen=True)
class Binding:
    votes: Relation  # long, and filtered
    roles: Roles
    subjects: Lookup | None
    items: Lookup | None
    wide: WideRows | None  # the same votes, where they can be read without being made long


def bind(session: Session, votes: Votes, model: Model) -> Binding:
    relation = open_relation(session, votes.source, "votes")
    subjects = open_relation(session, votes.subjects, "subjects") if votes.subjects else None
    items = open_relation(session, votes.items, "items") if votes.items else None
    term = columns.term_column(votes, model, [*relation.types, *(items.types if items else ())])
    tables = filter(None, (relation, subjects, items))
    columns.check_value_labels(votes, [name for table in tables for name in table.types])
    wide = None
    if votes.wide:
        wide = _wide_rows(session, relation, votes, model)
        relation = _lengthened(session, wide, columns.long_names(votes, model, term))
    subject_keys = [relation.require(name, "subject") for name in votes.subject_columns]
    item_keys = [relation.require(name, "item") for name in votes.item_columns]
    if term and items and not relation.find(term) and (own_term := items.find(term)):
        relation = _with_term(relation, _lookup("items", items, item_keys, None), own_term)
        wide = None
    headers = [table.header if table else None for table in (subjects, items)]
    roles = Roles.of(votes, model, term, relation.header, *headers)

    term = roles.voters.term
    of_subjects = _lookup("subjects", subjects, subject_keys, term) if subjects else None
    of_items = _lookup("items", items, item_keys, term) if items else None
    if votes.where:
        references = column_references(session, votes.where)
        relation = _filtered(session, relation, votes.where, references, [of_subjects, of_items])
        cell_names = {votes.item_columns[0].lower(), votes.response.lower()}
        if wide and not items and all(map(cell_names.isdisjoint, references)):
            rows = _filtered(session, wide.rows, votes.where, references, [of_subjects])
            wide = WideRows(rows, wide.items)
        else:
            wide = None
    return Binding(relation, roles, of_subjects, of_items, wide)


def _lookup(name: str, table: Relation, keys: list[str], term: str | None) -> Lookup:
    own = {key: table.require(key, "the join to the votes") for key in keys}
    if term and (own_term := table.find(term)):
        own[term] = own_term
    return Lookup(name, table, own)


def _wide_rows(session: Session, table: Relation, votes: Votes, model: Model) -> WideRows:
    layout = columns.wide_layout(votes, model, table.types)
    if layout.is_numbered:
        numbered = f"(SELECT row_number() OVER () AS subject, * FROM {table.sql})"
        table = describe(session, numbered, table.place)
    return WideRows(table, layout.items)


def _lengthened(session: Session, table: WideRows, names: list[str]) -> Relation:
    """One line a cell. The other columns stay, for labels and for `where`."""
    wide, items = table
    cells = [identifier(item) for item in items]
    if len({str(wide.types[item]) for item in items}) > 1:
        cells = [f"CAST({cell} AS VARCHAR)" for cell in cells]
    clashes = ", ".join(identifier(found) for name in names if (found := wide.find(name)))
    item, response = map(identifier, names)
    sql = (
        f"(SELECT *{f' EXCLUDE ({clashes})' if clashes else ''}, "
        f"unnest([{', '.join(map(literal, items))}]) AS {item}, "
        f"unnest([{', '.join(cells)}]) AS {response} FROM {wide.sql})"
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
        f"FROM {items.completed(votes, {term: f'joined.{column}'})} GROUP BY ALL)"
    )
    own = f"SELECT terms.{column} FROM {terms} AS terms WHERE {items.rejoin('terms')}"
    sql = f"(SELECT votes.*, ({own}) AS {column} FROM {votes.sql} AS votes)"
    return Relation(sql, votes.types | {term: items.table.types[term]}, votes.place)


def _filtered(
    session: Session,
    votes: Relation,
    where: str,
    references: list[list[str]],
    lookups: list[Lookup | None],
) -> Relation:
    """A vote passes if it does with any of its subject's and item's lines, so none is doubled.

    A bare name is a column of the votes, else of the subjects, else of the items. Each table also
    shows as a struct, which is how `subjects.chamber` is told from `chamber`.
    """
    condition = f"(\n{where}\n)"
    tables, joins, taken = [], [], set(votes.types)
    for lookup in filter(None, lookups):
        is_named = any(lookup.name in parts[:-1] for parts in references)
        mentioned = [
            n for n in lookup.table.types if any(n.lower() in parts for parts in references)
        ]
        wanted = {n: identifier("joined", n) for n in mentioned if not columns.find(n, taken)}
        taken.update(wanted)
        if is_named and mentioned:
            fields = ", ".join(f"{identifier(n)} := {identifier('joined', n)}" for n in mentioned)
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
