"""What a source hands to the encoder: Polars batches, and which of their columns has each role."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from sqlirt.ingest.encode import columns
from sqlirt.spec import Model, Votes


class Header(NamedTuple):
    """A table's columns, and what a message calls it."""

    names: Collection[str]
    place: str


@dataclass(frozen=True)
class Field:
    """A column of the votes or, where `is_joined`, of the table of subjects or of items."""

    column: str
    is_joined: bool = False


@dataclass(frozen=True)
class SideColumns:
    """The columns that make up the voters or the answers."""

    keys: list[str]
    term: str | None
    labels: dict[str, Field]
    weight: Field | None = None  # voters only
    response: str | None = None  # answers only
    drop_reason: Field | None = None  # answers only

    @property
    def identity(self) -> list[str]:
        """The columns that tell one line from another, where each label follows from them."""
        return list(dict.fromkeys(filter(None, (*self.keys, self.term, self.response))))

    def extras(self, *, is_joined: bool) -> list[str]:
        fields = filter(None, (*self.labels.values(), self.weight, self.drop_reason))
        return list(dict.fromkeys(f.column for f in fields if f.is_joined == is_joined))

    @property
    def in_votes(self) -> list[str]:
        return list(dict.fromkeys([*self.identity, *self.extras(is_joined=False)]))


@dataclass(frozen=True)
class Roles:
    """Each role's column, spelt as the source spells it."""

    voters: SideColumns
    answers: SideColumns
    latest: str | None

    @classmethod
    def of(
        cls,
        votes: Votes,
        model: Model,
        term: str | None,
        own: Header,
        subjects: Header | None = None,
        items: Header | None = None,
    ) -> "Roles":
        """`own` is the header of the votes, with a wide table's item and response."""

        def column(name: str, purpose: str) -> str:
            return columns.require(name, purpose, *own)

        def field(name: str, purpose: str, joined: Header | None) -> Field:
            if joined is None or columns.find(name, own.names):
                return Field(column(name, purpose))
            both = [*own.names, *joined.names]
            return Field(
                columns.require(name, purpose, both, f"{own.place} or {joined.place}"), True
            )

        subject_keys = [column(name, "subject") for name in votes.subject_columns]
        item_keys = [column(name, "item") for name in votes.item_columns]
        term = column(term, "term") if term else None
        labels = columns.subject_labels(votes, model)
        voters = SideColumns(
            subject_keys,
            term,
            {label: field(name, label, subjects) for label, name in labels.items()},
            weight=field(votes.weight, "weight", subjects) if votes.weight else None,
        )
        # A row is a follow, unless there is a response to say that it is not.
        is_implied = (
            model.occurrence
            and not model.occurrence.is_count
            and votes.response == "response"
            and not votes.yes
            and not columns.find(votes.response, own.names)
        )
        attributes = list(votes.item_attributes or ())
        attributes += [
            name for name in model.item_label_names if not columns.find(name, attributes)
        ]
        answers = SideColumns(
            item_keys,
            term,
            {name: field(name, "an item attribute", items) for name in attributes},
            response=None if is_implied else column(votes.response, "response"),
            drop_reason=field(votes.drop_items, "drop_items", items) if votes.drop_items else None,
        )
        return cls(voters, answers, column(votes.latest, "latest") if votes.latest else None)

    @property
    def in_votes(self) -> list[str]:
        names = (*self.voters.in_votes, *self.answers.in_votes, self.latest)
        return list(dict.fromkeys(filter(None, names)))


# Given the columns of a side's distinct lines, it returns a row for each line and each of its
# matches in the joined table: the line's number, and then the joined columns in order.
Join = Callable[[dict[str, pl.Series]], pl.DataFrame]


@dataclass(frozen=True)
class Source:
    """`batches` is read once. A wide batch has `wide_items` in place of an item and a response."""

    roles: Roles
    batches: Iterable[pl.DataFrame]
    wide_items: list[str]
    join_subjects: Join | None = None
    join_items: Join | None = None
