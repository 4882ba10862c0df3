"""One published version's rows for each table of a copy, as the store's macros give them.

A filter keeps cells of a crosstab, so each set of labels is summarised once and serves every call
that uses those labels. Planning a summary takes longer than running it, so none is repeated.
"""

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations

import polars as pl

from sqlirt.database.audiences import for_whom
from sqlirt.database.cells import FILTERS, Cells
from sqlirt.database.history import are_comparable
from sqlirt.database.published import (
    OF_CLASSES,
    OF_GROUPS,
    OF_SCALES,
    TYPES,
    Columns,
    Publication,
    as_plain,
    keys_of,
)
from sqlirt.database.results import spelt
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier, is_refusal, literal
from sqlirt.database.side_by_side import side_by_side
from sqlirt.errors import DatabaseError

# These bound the time of a push. A summary takes about half a second of one core for a
# legislature, and a ranking or a term's items a tenth.
_MOST_CROSSTABS = 32
_MOST_VALUES_CROSSED = 250  # of a label that is no filter
_MOST_FILTERED_CALLS = 50  # of `ranks`, and of `items`
_MOST_ROWS_RANKED = 20_000  # under a filter
_MOST_PARTIES_PAIRED = 3

# Each value that a subject has of a label, with its codes, in the order of the summaries.
_VALUES = """
    SELECT label, code, value FROM (
        SELECT label, value, min(term_order) FILTER (label = 'term') AS term_order FROM (
            SELECT
                term_order, unnest(map_keys(labels)) AS label, unnest(map_values(labels)) AS value
            FROM (
                SELECT term_order, map_concat(coalesce(attributes, MAP {}),
                    MAP {'term': term, 'party': party, 'ideology': ideology}) AS labels
                FROM (FROM {irt}.ideal_points UNION ALL BY NAME FROM {irt}.term_labels)
                WHERE serial = $serial
            )
        )
        WHERE value IS NOT NULL GROUP BY label, value
        QUALIFY label IN ('term', 'party', 'ideology')
            OR count(*) OVER (PARTITION BY label) <= $most
    ) LEFT JOIN (FROM {irt}.value_labels WHERE serial = $serial) USING (label, value)
    ORDER BY label, term_order, min(position) OVER (PARTITION BY label, value),
        try_cast(value AS DOUBLE), value, code
"""


@dataclass(frozen=True)
class Answers:
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)  # by each macro that does not apply


def answers(db: Schema, layout: dict[str, Columns], one: Publication) -> Answers:
    """For the tables of `layout`."""
    found = _Gathering(db, layout, one).everything()
    if one.individuals:
        return found
    cells = Cells.of(db, one.record)
    frames = {name: for_whom(name, frame, cells) for name, frame in found.frames.items()}
    return Answers(frames, found.refusals)


class _Gathering:
    def __init__(self, db: Schema, layout: dict[str, Columns], one: Publication) -> None:
        self._db, self._layout, self._one, self._record = db, layout, one, one.record
        self._parts: dict[str, list[pl.DataFrame]] = {name: [] for name in layout}
        self._refusals: dict[str, str] = {}
        self._calls: list[tuple[str, str]] = []
        here = f"WHERE serial = {one.record.serial}"
        # Groups of one subject would only repeat the scores.
        self._names = self._query(
            "label_names", f"FROM {{irt}}._label_names {here} AND label NOT IN ('subject', 'name')"
        )
        query = _VALUES.replace("$serial", str(one.record.serial))
        self._values = self._query(
            "value_labels", query.replace("$most", str(_MOST_VALUES_CROSSED))
        )
        self._by_term = self._query(
            "term_labels",
            "SELECT *, try_cast(term AS DOUBLE) AS term_number, CASE WHEN term LIKE '____-__-__%' "
            f"THEN try_cast(term AS TIMESTAMP) END AS term_date FROM {{irt}}.term_labels {here} "
            "ORDER BY point, term_order",
        )
        self._labels = self._names["label"].unique().sort().to_list()
        self._filters = [label for label in FILTERS if label in self._labels]

    def everything(self) -> Answers:
        for label in (label for label in FILTERS if label not in self._labels):
            for macro in (f"scores_by_{label}", *(["polarization"] if label == "party" else [])):
                self._refusals[macro] = (
                    f"This version has no attribute '{label}'. Name the column when you fit."
                )
        if not self._record.dims:
            with self._unless_refused(*OF_SCALES, "trajectory", "changes"):
                self._macro("scores", "scores", 1)
        elif self._record.is_mixture:
            with self._unless_refused(*OF_GROUPS, "polarization", "ranks"):
                self._macro("ranks", "ranks", 1)
        tasks: list[_Task] = []
        for dim in range(1, self._record.dims + 1):
            scores = self._keep("scores", self._macro("scores", "scores", dim), dim)
            tasks += [] if self._record.is_mixture else self._summaries(dim, scores)
            tasks.append(partial(_Gathering._items, dim=dim))
            if "own_votes" in self._layout:
                tasks.append(partial(_Gathering._own_votes, dim=dim))
        tasks.append(_Gathering._classes)
        for branch in side_by_side(self._db, self._branch, tasks, self._record.n_rows):
            for name, parts in branch._parts.items():
                self._parts[name] += parts
            self._refusals |= branch._refusals
            self._calls += branch._calls
        if "calls" in self._layout:
            self._keep("label_names", self._names)
            self._keep("value_labels", self._values)
            self._keep("term_labels", self._by_term)
            calls = list(dict.fromkeys(self._calls))
            self._keep("calls", pl.DataFrame(calls, self._types("calls"), orient="row"))
        frames = {name: pl.concat(parts) for name, parts in self._parts.items() if parts}
        return Answers(frames, self._refusals)

    def _branch(self, db: Schema, task: "_Task") -> "_Gathering":
        """What one task gathers."""
        branch = copy.copy(self)
        branch._db, branch._refusals, branch._calls = db, {}, []
        branch._parts = {name: [] for name in self._layout}
        task(branch)
        return branch

    def _classes(self) -> None:
        with self._unless_refused(*OF_CLASSES):
            for macro in (macro for macro in OF_CLASSES if macro != "classes_by"):
                self._keep(macro, self._macro(macro, macro, None))
            for label in self._labels:
                shares = self._macro("classes_by", "classes_by", None, label)
                self._keep("classes_by", shares, attribute=label)

    def _summaries(self, dim: int, scores: pl.DataFrame) -> list["_Task"]:
        """The longest first."""
        longest = [_Gathering._polarization] if "party" in self._labels else []
        longest.append(_Gathering._ranks)
        return [
            *(partial(task, dim=dim, scores=scores) for task in longest),
            *(partial(_Gathering._groups, dim=dim, labels=each) for each in self._label_sets()),
        ]

    def _groups(self, dim: int, labels: tuple[str, ...]) -> None:
        cells = self._macro("scores_by", "scores_by", dim, list(labels))
        pooled = cells.with_columns(pooled=not self._record.dynamic)
        self._keep("crosstabs", pooled, dim)
        self._note("scores_by", labels)
        if len(labels) == 1:
            self._keep("scores_by", cells, dim, attribute=labels[0])
        if len(labels) == 1 and labels[0] in FILTERS:
            self._keep(f"scores_by_{labels[0]}", pooled.rename({"value": labels[0]}), dim)

    def _label_sets(self) -> list[tuple[str, ...]]:
        """Each label, then each with any of the filters, then the pairs of other labels."""
        crossed = set(self._values["label"])
        others = [label for label in self._labels if label in crossed - set(FILTERS)]
        subsets = _subsets(self._filters)
        sets = [each for each in subsets if len(each) > 1]
        sets += [(label, *each) for each in subsets for label in others]
        sets += combinations(others, 2)
        return [(label,) for label in self._labels] + sorted(sets, key=len)[:_MOST_CROSSTABS]

    def _polarization(self, dim: int, scores: pl.DataFrame) -> None:
        with self._unless_refused("polarization"):
            usual = self._macro("polarization", "polarization", dim)
            self._keep("polarization", usual, dim)
            if "gaps" in self._layout:
                self._gaps(dim, scores, usual)

    def _gaps(self, dim: int, scores: pl.DataFrame, usual: pl.DataFrame) -> None:
        members = self._by_term if len(self._by_term) else scores
        sizes = (
            members["party"].drop_nulls().value_counts().sort(["count", "party"], descending=True)
        )
        for pair in combinations(sizes["party"].head(_MOST_PARTIES_PAIRED), 2):
            sides = usual.select("left", "right").unique().rows()
            if sides in ([pair], [pair[::-1]]):
                gaps = usual
            else:
                gaps = self._macro("polarization", "polarization", dim, *pair)
            self._keep("gaps", pl.concat([gaps, _from_the_other_side(gaps)]), dim)
            self._note("polarization", pair)

    def _ranks(self, dim: int, scores: pl.DataFrame) -> None:
        with self._unless_refused("ranks"):
            self._keep("ranks", self._macro("ranks", "ranks", dim), dim)
            if "ranks_within" in self._layout:
                self._ranks_within(dim, scores)

    def _ranks_within(self, dim: int, scores: pl.DataFrame) -> None:
        """A dynamic model ranks within each term, so there the filter on terms only picks rows."""
        is_ranked_by_term = self._record.dynamic
        self._note("ranks", ["term"] if is_ranked_by_term else [])
        budget = _MOST_FILTERED_CALLS if len(scores) <= _MOST_ROWS_RANKED else 0
        usable = [label for label in self._filters if not (label == "term" and is_ranked_by_term)]
        for labels in _subsets(usable):
            members = self._by_term if "term" in labels else scores
            combined = members.select(labels).drop_nulls().unique(maintain_order=True).to_dicts()
            if len(combined) > budget:
                continue
            budget -= len(combined)
            for filters in combined:
                ranks = self._macro("ranks", "ranks", dim, **filters)
                self._keep("ranks_within", ranks.with_columns(filters=_json(filters)), dim)
            self._note("ranks", labels)
            self._note("ranks", [*labels, "term"] if is_ranked_by_term else labels)

    def _own_votes(self, dim: int) -> None:
        since, record = self._one.since, self._record
        if since and are_comparable(self._db, since, record):
            changes = self._macro("own_votes", "changes", dim, since.number)
            self._keep("own_votes", changes.drop_nulls("own_votes"), dim)

    def _items(self, dim: int) -> None:
        items = self._keep("items", self._macro("items", "items", dim), dim)
        if "calls" in self._layout and dim == self._record.dims:
            self._item_terms(items)

    def _item_terms(self, items: pl.DataFrame) -> None:
        """An item that recurs has no term of its own."""
        terms = self._values.filter(label="term")["value"].unique(maintain_order=True)
        if items["term"].has_nulls():
            if len(terms) > _MOST_FILTERED_CALLS:
                return
            with self._unless_refused():
                for term in terms:
                    asked = self._macro("item_terms", "items", 1, term=term)
                    self._keep("item_terms", asked.with_columns(term=pl.lit(term)))
                self._note("items", ["term"])
        else:
            self._note("items", ["term"])

    def _macro(
        self, like: str, macro: str, dim: int | None, *given: object, **named: str
    ) -> pl.DataFrame:
        """A macro's answer, with the columns of the table `like`."""
        named_too = named | {"version": self._record.number} | ({"dim": dim} if dim else {})
        arguments = [literal(self._record.model), *map(spelt, given)]
        arguments += [f"{identifier(key)} := {spelt(value)}" for key, value in named_too.items()]
        call = f"{identifier(self._db.name, macro)}({', '.join(arguments)})"
        return self._db.session.frame(f"SELECT {as_plain(self._layout[like])} FROM {call}")

    def _query(self, like: str, query: str) -> pl.DataFrame:
        selected = as_plain(self._layout[like]) if like in self._layout else "*"
        return self._db.frame(f"SELECT {selected} FROM ({query})")

    def _keep(self, name: str, rows: pl.DataFrame, dim: int = 0, **keys: str) -> pl.DataFrame:
        known = {"model": self._record.model, "version": self._record.number, "dim": dim} | keys
        wanted = keys_of(name, self._layout[name])
        added = {key: pl.lit(known[key]) for key in wanted if key != "position"}
        keyed = rows.with_columns(position=pl.int_range(pl.len()), **added)
        self._parts[name].append(
            keyed.select(*wanted, *self._layout[name]).cast({pl.Int32: pl.Int64})
        )
        return rows

    def _note(self, macro: str, names: Sequence[str]) -> None:
        self._calls += [(macro, json.dumps(list(names)))] if names else []

    def _types(self, name: str) -> dict[str, pl.DataType]:
        return {column: TYPES[kind] for column, kind in self._layout[name].items()}

    @contextmanager
    def _unless_refused(self, *macros: str) -> Iterator[None]:
        """A macro that does not apply to the version says so, and the copy repeats its words."""
        try:
            yield
        except DatabaseError as error:
            if not is_refusal(error):
                raise
            self._refusals |= dict.fromkeys(macros, str(error))


_Task = Callable[[_Gathering], None]


def _subsets(labels: list[str]) -> list[tuple[str, ...]]:
    return [each for size in range(len(labels)) for each in combinations(labels, size + 1)]


def _json(filters: dict[str, str]) -> pl.Expr:
    return pl.lit(json.dumps(filters))


def _from_the_other_side(gaps: pl.DataFrame) -> pl.DataFrame:
    pairs = (("left", "right"), ("left_mean", "right_mean"), ("n_left", "n_right"))
    swapped = {a: pl.col(b) for pair in pairs for a, b in (pair, pair[::-1])}
    negated = {"gap": -pl.col("gap"), "lower": -pl.col("upper"), "upper": -pl.col("lower")}
    return gaps.with_columns(**swapped, **negated)
