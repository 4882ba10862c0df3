"""What plots read: queries over one version's macros, each run once and kept for display."""

from collections.abc import Iterable
from functools import cached_property
from textwrap import dedent
from typing import Any, Protocol

import polars as pl

from sqlirt.database.connection import Database
from sqlirt.database.history import VersionRecord
from sqlirt.database.interim import current_frame
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier, literal
from sqlirt.errors import SqlirtError, listed
from sqlirt.spec.values import key_text, whole_number

# Item attributes that say what an item is about, as the publishers and most users name them.
_WORDINGS = ("caseName", "comment_body", "vote_desc", "description", "title", "text", "label")
_WORDING = ", ".join(f"attributes['{name}']" for name in _WORDINGS)
ITEM_LABEL = (
    f"coalesce(coalesce({_WORDING}) || ' (' || item || ')', "
    r"regexp_replace(item, '^\d+$', 'Item \0'))"
)


class Unsuited(SqlirtError):
    """The plot has nothing to show for this version, or too much."""


class Fitted(Protocol):
    """What plots and the report need of a `Version`."""

    record: VersionRecord
    database: Database

    @property
    def model(self) -> str: ...

    @property
    def published(self) -> bool: ...

    def item_pairs(self, *, items: Any = None, term: Any = None) -> pl.DataFrame: ...


class Source:
    """Groups, bins and cells of fewer than `fewest` subjects are left out of summaries."""

    def __init__(self, version: Fitted, fewest: int = 1) -> None:
        self.version = version
        self.record = version.record
        self.fewest = fewest
        self.statements: list[str] = []
        self._frames: dict[str, pl.DataFrame] = {}

    def call(self, macro: str, *arguments: Any, **keywords: Any) -> str:
        """A macro's call for this version, as a reader would type it."""
        spelled = [
            *(_spelled(value) for value in (self.record.model, *arguments)),
            *(
                f"{identifier(name) if name in ('left', 'right') else name} := {_spelled(value)}"
                for name, value in keywords.items()
                if value is not None and (name, value) != ("dim", 1)
            ),
            f"version := {self.record.number}",
        ]
        return f"{self.table(macro)}({', '.join(spelled)})"

    def table(self, name: str) -> str:
        schema = self.version.database.schema
        return f"{schema if schema == 'irt' else identifier(schema)}.{name}"

    def frame(self, query: str, *, is_shown: bool = True) -> pl.DataFrame:
        query = dedent(query).strip()
        if query not in self._frames:
            with self.version.database.read() as session:
                self._frames[query] = current_frame(Schema(session), query)
        if is_shown and query not in self.statements:
            self.statements.append(query)
        return self._frames[query]

    def item_pairs(self, items: tuple[str, ...] | None, term: str | None) -> pl.DataFrame:
        """They are simulated in Python, unless a check has stored them."""
        key = repr((items, term))
        if key not in self._frames:
            self._frames[key] = self.version.item_pairs(items=items, term=term)
        return self._frames[key]

    def value(self, query: str) -> Any:
        return self.frame(query, is_shown=False).item()

    @property
    def here(self) -> str:
        """The condition that picks this version's lines from a table."""
        return f"model = {literal(self.record.model)} AND version = {self.record.number}"

    @cached_property
    def has_votes(self) -> bool:
        """An export holds none."""
        return not self.value(f"SELECT is_export FROM {self.table('store')}")

    @cached_property
    def terms(self) -> list[str]:
        table = self.table("ideal_points" if self.record.dynamic else "term_labels")
        query = (
            f"SELECT term FROM {table} WHERE {self.here} AND term IS NOT NULL "
            "AND n_votes > 0 GROUP BY term ORDER BY min(term_order)"
        )
        return self.frame(query, is_shown=False)["term"].to_list()

    def term(self, given: Any) -> str | None:
        """The term asked for. A dynamic model shows its last unless told otherwise."""
        if given is None:
            return self.terms[-1] if self.record.dynamic and self.terms else None
        if key_text(given) not in self.terms:
            remedy = f"Use one of {listed(self.terms)}." if self.terms else "It has no terms."
            raise SqlirtError(f"This version has no term {key_text(given)!r}. {remedy}")
        return key_text(given)

    def dim(self, given: int) -> int:
        return whole_number("dim", given, 1, self.record.dims)

    def has(self, label: str) -> bool:
        """Whether any subject has a party, or an ideology."""
        return self.value(f"SELECT count({label}) > 0 FROM {self.call('scores')}")

    def subjects(self, given: Any, most: int) -> list[str]:
        """The keys of subjects that are given by key or by name."""
        return [
            self.value(f"SELECT any_value(subject) FROM {self.call('trajectory', subject)}")
            for subject in several("subjects", given, most)
        ]

    def items(self, given: Any, most: int, dim: int = 1) -> pl.DataFrame:
        """Those items, in the order given."""
        keys = several("items", given, most)
        found = self.frame(
            f"SELECT item, {ITEM_LABEL} AS label, term, n_levels "
            f"FROM {self.call('items', dim=dim)} WHERE {among('item', keys)}",
            is_shown=False,
        )
        if absent := [key for key in keys if key not in found["item"]]:
            raise SqlirtError(
                f"This version has no item {listed(absent)}. Give a key from its items; "
                "the table dropped lists those left out."
            )
        return pl.DataFrame({"item": keys}).join(found, on="item", maintain_order="left")

    def interval(self, centre: str, exact: str) -> tuple[str, str]:
        """The columns `lower` and `upper` of a summary, and their name.

        A survey's subjects are a sample, while a legislature's are the very ones of interest.
        """
        if self.record.weighted or self.record.n_subjects > 2 * self.record.n_items:
            bounds = f"{centre} - 1.96 * se AS lower, {centre} + 1.96 * se AS upper"
            return bounds, "95% intervals that allow for sampling error"
        return exact, "95% intervals"

    def scale_title(self, dim: int) -> str:
        return "Ideal point" if self.record.dims == 1 else f"Ideal point, dimension {dim}"


def several(name: str, given: Any, most: int) -> list[str]:
    """One key or several, without repeats. A tuple is one compound key."""
    is_one = isinstance(given, str | tuple) or not isinstance(given, Iterable)
    keys = list(dict.fromkeys(map(key_text, [given] if is_one else given)))
    if not 1 <= len(keys) <= most:
        wanted = "one" if most == 1 else f"from 1 to {most}"
        raise SqlirtError(f"{len(keys):,} {name} are given. Give {wanted}.")
    return keys


def among(column: str, keys: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(literal, keys))})"


def in_term(term: str | None) -> str:
    return "" if term is None else f", term {term}"


def _spelled(value: Any) -> str:
    return str(value) if type(value) is int else literal(key_text(value))
