"""What plots read: queries over one version, each run once and kept for display.

A figure that is shown comes from a macro. What only decides the layout is read from the tables,
since a macro takes far longer to plan.
"""

import copy
import threading
from collections.abc import Callable, Iterable
from textwrap import dedent
from typing import Any, Protocol, TypeVar

import polars as pl

from sqlirt.database.connection import Database
from sqlirt.database.history import VersionRecord, are_comparable, is_reduced, published, records
from sqlirt.database.interim import current_frame
from sqlirt.database.schema import Schema
from sqlirt.database.session import Session, identifier, literal
from sqlirt.database.sources import read_sources, relation_of
from sqlirt.errors import SqlirtError, listed
from sqlirt.outputs.plots.wording import Wording, wording
from sqlirt.spec.values import key_text, whole_number
from sqlirt.spec.votes import code_text

Result = TypeVar("Result")

# Item attributes that say what an item is about, as the publishers and most users name them.
_WORDINGS = ("caseName", "comment_body", "vote_desc", "description", "title", "text", "label")
_PREFIXES = ("bill_number", "vote_question")
_LONGEST_LABEL = 200  # letters of an item's text; the report's table of items has them all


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

    def ends_against_middle(self) -> pl.DataFrame: ...


class Source:
    """Groups, bins and cells of fewer than `fewest` subjects are left out of summaries."""

    def __init__(self, version: Fitted, fewest: int = 1) -> None:
        self.version = version
        self.record = version.record
        self.fewest = fewest
        self.statements: list[str] = []
        self._running: set[Session] = set()
        self._results: dict[str, Any] = {}
        self._turns: dict[str, threading.Lock] = {}

    def branch(self) -> "Source":
        """For another thread: it shares every result, and lists its own statements."""
        other = copy.copy(self)
        other.statements = []
        return other

    def other(self, model: str) -> "Source":
        """The same for the published version of another model. Its statements are listed here."""
        with self.version.database.read() as session:
            record = published(Schema(session), model)
        if record is None:
            raise SqlirtError(f"The model {model!r} has no published version. Name one that has.")
        other = copy.copy(self)
        other.record, other._results, other._turns = record, {}, {}
        return other

    def compares_with(self, number: int) -> bool:
        with self.version.database.read() as session:
            db = Schema(session)
            other = next(r for r in records(db, self.record.model) if r.number == number)
            return are_comparable(db, self.record, other)

    def interrupt(self) -> None:
        """Stop the queries of every branch, which Ctrl-C does not reach."""
        for session in list(self._running):
            session.connection.interrupt()

    def once(self, key: str, compute: Callable[[], Result]) -> Result:
        with self._turns.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = compute()
        return self._results[key]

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

    def own(self, table: str, dim: int | None = 1) -> str:
        """The end of a query for this version's lines of a table."""
        here = f"model = {literal(self.record.model)} AND version = {self.record.number}"
        return f"{self.table(table)} WHERE {here}" + ("" if dim is None else f" AND dim = {dim}")

    def points(self, dim: int = 1) -> str:
        """The same for its ideal points."""
        rows = self.own("ideal_points", dim)
        if not self.value(f"SELECT EXISTS (FROM {rows})"):
            raise SqlirtError(
                "This file holds no individuals of that version, as when an export withholds them. "
                "Use the database that it came from."
            )
        return rows

    def frame(self, query: str, *, is_shown: bool = True) -> pl.DataFrame:
        query = dedent(query).strip()
        found = self.once(query, lambda: self._run(query))
        if is_shown and query not in self.statements:
            self.statements.append(query)
        return found

    def _run(self, query: str) -> pl.DataFrame:
        with self.version.database.read() as session:
            self._running.add(session)
            try:
                return current_frame(Schema(session), query)
            finally:
                self._running.discard(session)

    def value(self, query: str) -> Any:
        return self.frame(query, is_shown=False).item()

    @property
    def likelihood(self) -> str:
        return self.record.specification["model"].get("likelihood", "cumulative")

    @property
    def individuals(self) -> bool:
        return self.fewest == 1

    @property
    def has_votes(self) -> bool:
        """An export holds none, and neither does a version that was pruned."""
        return self.once("has_votes", self._has_votes)

    def _has_votes(self) -> bool:
        with self.version.database.read() as session:
            db = Schema(session)
            is_export = db.value("SELECT is_export FROM {irt}.store")
            return not (is_export or is_reduced(db, self.record))

    @property
    def by_term(self) -> str:
        """The end of a query for a line for each subject and term."""
        return self.points() if self.record.dynamic else self.own("term_labels", None)

    @property
    def terms(self) -> list[str]:
        query = (
            f"SELECT term FROM {self.by_term} AND term IS NOT NULL "
            "AND n_votes > 0 GROUP BY term ORDER BY min(term_order)"
        )
        return self.frame(query, is_shown=False)["term"].to_list()

    @property
    def words(self) -> Wording:
        return self.once("words", self._words)

    def _words(self) -> Wording:
        votes = self.record.specification.get("votes", {})
        chamber = None
        if votes.get("item") == ["congress", "chamber", "rollnumber"]:
            chamber = self.value(
                "SELECT string_agg(DISTINCT split_part(item, '/', 2)) "
                f"FROM {self.own('item_estimates')}"
            )
        with self.version.database.read() as session:
            loaded = read_sources(session).values()
        labels = [s.value_labels for s in loaded if relation_of(s) == votes.get("source")]
        columns = {votes.get("response")}
        if votes.get("wide"):
            query = f"SELECT item FROM {self.own('item_estimates')}"
            columns = set(self.frame(query, is_shown=False)["item"])
        found: dict[str, set[str]] = {}
        for by_column in (*labels, votes.get("value_labels") or {}):
            for column in columns & by_column.keys():
                for code, text in by_column[column].items():
                    found.setdefault(code_text(code), set()).add(text)
        # A code whose meaning differs between items has none to give.
        agreed = {code: texts.pop() for code, texts in found.items() if len(texts) == 1}
        return wording(self.record, chamber, agreed)

    def term(self, given: Any) -> str | None:
        """The term asked for. A dynamic model shows its last unless told otherwise."""
        if given is None:
            return self.terms[-1] if self.record.dynamic and self.terms else None
        if key_text(given) not in self.terms:
            remedy = f"Use one of {listed(self.terms)}." if self.terms else "It has no terms."
            raise SqlirtError(f"This version has no term {key_text(given)!r}. {remedy}")
        return key_text(given)

    @property
    def dimensions(self) -> list[str]:
        """Their names, where the model has `loadings`."""
        if not self.record.specification["model"].get("loadings"):
            return []
        query = f"SELECT name FROM {self.own('dimensions', None)} ORDER BY dim"
        return self.frame(query, is_shown=False)["name"].to_list()

    def dim(self, given: int | str) -> int:
        if given in self.dimensions:
            return self.dimensions.index(str(given)) + 1
        if isinstance(given, str) and given.isdecimal():
            given = int(given)
        elif isinstance(given, str) and self.dimensions:
            raise SqlirtError(
                f"This version has no dimension {given!r}. Use one of {listed(self.dimensions)}."
            )
        return whole_number("dim", given, 1, self.record.dims)

    @property
    def main_dims(self) -> range:
        """Named dimensions are equals. Of principal axes, the first is the answer."""
        return range(1, 1 + (len(self.dimensions) or 1))

    def dimension(self, dim: int) -> str:
        return f"dimension “{self.dimensions[dim - 1]}”" if self.dimensions else f"dimension {dim}"

    def on(self, dim: int) -> str:
        """What a sentence adds about the dimension, where there are several."""
        return f" on {self.dimension(dim)}" if self.record.dims > 1 else ""

    def has(self, label: str) -> bool:
        """Whether any subject has a name, a party, or an ideology."""
        return self.value(f"SELECT count({label}) > 0 FROM {self.points()}")

    def has_check(self, kind: str) -> bool:
        checks = f"FROM {self.table('_checks')} WHERE serial = {self.record.serial}"
        return self.value(f"SELECT EXISTS ({checks} AND kind = {literal(kind)})")

    def count(self, term: str | None) -> int:
        """The subjects who voted in a term, or at all."""
        rows = self.points()
        if term is not None:
            rows = f"{self.by_term} AND {among('term', [term])}"
        return self.value(f"SELECT count(DISTINCT subject) FROM {rows} AND n_votes > 0")

    def subjects(self, given: Any, most: int) -> list[str]:
        """The keys of subjects that are given by key or by name."""
        wanted = several("subjects", given, most)
        query = f"SELECT subject FROM {self.points()} AND {among('subject', wanted)}"
        keys = set(self.frame(query, is_shown=False)["subject"])
        named = "SELECT any_value(subject) FROM {}"
        return [
            key if key in keys else self.value(named.format(self.call("trajectory", key)))
            for key in wanted
        ]

    def named(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Add `label`: the `name`, with the key where another subject of the version has it too."""
        shared = self.frame(
            "SELECT unnest(list(DISTINCT subject)) AS subject "
            f"FROM {self.points()} "
            r"GROUP BY regexp_replace(nfc_normalize(coalesce(name, subject)), '\s', '', 'g') "
            "HAVING min(subject) <> max(subject)",
            is_shown=False,
        )["subject"]
        noun = f"{self.words.subject.capitalize()} "
        name = pl.coalesce("name", pl.col("subject").str.replace(r"^\d+$", f"{noun}$0"))
        is_shared = pl.col("subject").is_in(shared.implode())
        keyed = pl.format("{} ({})", name, "subject")
        return frame.with_columns(label=pl.when(is_shared).then(keyed).otherwise(name))

    @property
    def item_text(self) -> str:
        """SQL for what an item is about, from the attributes that this version has."""
        held = self.frame(
            "SELECT DISTINCT unnest(map_keys(attributes)) AS name "
            f"FROM {self.own('item_estimates')}",
            is_shown=False,
        )["name"]
        first, texts = (
            [f"attributes['{n}']" for n in ns if n in held] for ns in (_PREFIXES, _WORDINGS)
        )
        parts = first + ([f"coalesce({', '.join(texts)})"] if len(texts) > 1 else texts)
        if len(parts) < 2:
            return parts[0] if parts else "NULL::VARCHAR"
        return f"nullif(concat_ws(': ', {', '.join(parts)}), '')"

    def all_items(self, dim: int = 1, term: str | None = None) -> pl.DataFrame:
        """Each with a `label` that ends in its key, so that no two are alike."""
        items = self.own("item_estimates") + " ORDER BY item_index"  # latent classes have no macro
        items = self.call("items", dim=dim, term=term) if self.record.dims else items
        found = self.frame(
            f"SELECT item, {self.item_text} AS text,\n"
            "    term, n_levels, n_votes, beta, beta_lower AS lower, beta_upper AS upper, rhat\n"
            f"FROM {items}"
        )
        text = pl.col("text").str.strip_chars()
        short = pl.format("{}…", text.str.head(_LONGEST_LABEL).str.replace(r"\s+\S{0,20}$", ""))
        text = pl.when(text.str.len_chars() > _LONGEST_LABEL).then(short).otherwise(text)
        key = pl.col("item")
        if found["item"].str.contains(r"^\d+$").all():
            key = pl.lit(f"{self.words.item.capitalize()} ") + key
        return found.with_columns(label=pl.coalesce(pl.format("{} ({})", text, "item"), key))

    def measuring(self, dim: int, term: str | None = None) -> pl.DataFrame:
        """`all_items`, but for those that belong to another named dimension."""
        found = self.all_items(dim, term)
        return found.filter(pl.col("upper") > pl.col("lower")) if self.dimensions else found

    def check_measured(self, keys: Iterable[str], *dims: int) -> None:
        """On a named dimension that is not its own, an item has nothing to draw."""
        for other in (dim for dim in self.main_dims if self.dimensions and dim not in dims):
            if astray := [key for key in keys if key in self.measuring(other)["item"]]:
                raise SqlirtError(
                    f"The item {listed(astray)} measures {self.dimension(other)}. Name that one "
                    f"in {'dim' if len(dims) == 1 else 'dims'}, or give other items."
                )

    def items(self, given: Any, most: int, dim: int = 1) -> pl.DataFrame:
        """Those items, in the order given."""
        keys, found = several("items", given, most), self.all_items(dim)
        if absent := [key for key in keys if key not in found["item"]]:
            raise SqlirtError(
                f"This version has no item {listed(absent)}. Give a key from its items; "
                "the table dropped lists those left out."
            )
        return pl.DataFrame({"item": keys}).join(found, on="item", maintain_order="left")

    @property
    def is_sample(self) -> bool:
        """A survey's subjects are a sample, while a legislature's are the very ones of interest."""
        return self.record.weighted or self.record.n_subjects > 2 * self.record.n_items

    def bounds(self, centre: str, exact: str) -> str:
        """The columns `lower` and `upper` of a summary."""
        sampled = f"{centre} - 1.96 * se AS lower, {centre} + 1.96 * se AS upper"
        return sampled if self.is_sample else exact

    @property
    def intervals(self) -> str:
        return "95% intervals" + " that allow for sampling error" * self.is_sample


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


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    return str(value) if type(value) is int else literal(key_text(value))
