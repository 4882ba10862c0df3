"""The group macros' answers, less the small cells where a version's individuals are withheld."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import polars as pl

from sqlirt.database.cells import FILTERS, Cells, protected
from sqlirt.database.history import VersionRecord
from sqlirt.database.interim import current_frame
from sqlirt.database.results import TYPED_TERMS, macro_frame
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier

_MOST_FILTER_VALUES = 50
_MOST_PARTIES_PAIRED = 3  # each pair costs a query

_GROUP_CALL = {"serial": pl.Int32, "label": pl.String, "within": pl.String}
_GAP_CALL = {"serial": pl.Int32, "left_given": pl.String, "right_given": pl.String}

# Those of `classes_by`, which a store of format 1 has no macro to describe.
_CLASS_COLUMNS = {"value": pl.String, "class": pl.Int32, "kind": pl.String, "share": pl.Float64}
_CLASS_COLUMNS |= {"se": pl.Float64, "n": pl.Int64, "n_effective": pl.Float64}

# The first two arguments of each call: a label and its filter, or two parties.
Calls = list[tuple[Any, Any]]


@dataclass(frozen=True)
class Summaries:
    tables: dict[str, pl.DataFrame]  # as `sql/export/groups.sql` reads them
    values: dict[int, set[tuple[str, str | None]]]  # the labels and values shown, by serial


def summarise(db: Schema, withheld: list[VersionRecord], public: list[VersionRecord]) -> Summaries:
    """All that may be shown of the `withheld` versions, and the parties of the `public` ones."""
    groups, gaps = (_no_lines(db, call) for call in ("scores_by('', '')", "polarization('')"))
    place = {"dim": pl.Int32, "position": pl.UInt32}
    answers = [pl.DataFrame(schema=_GROUP_CALL | {"kept": pl.String} | place | groups)]
    gap_answers = [pl.DataFrame(schema=_GAP_CALL | place | gaps)]
    class_call = _GROUP_CALL | {"kept": pl.String, "position": pl.UInt32}
    class_answers = [pl.DataFrame(schema=class_call | _CLASS_COLUMNS)]
    calls, gap_calls, values = set(), [], {}
    for record in (*withheld, *public):
        serial, cells = record.serial, Cells.of(db, record) if record in withheld else None
        if cells:
            values[serial] = {entry for cell in cells.shown() for entry in cell.items()}
        filters, pairs = (_filters(cells), _pairs(cells)) if cells else _of_parties(db, record)
        calls |= {(serial, *call) for call in filters}
        if record.is_mixture:
            for call, frame in _groups(db, record, "classes_by", filters, cells):
                class_answers.append(_keyed(frame, class_answers[0], serial, *call))
            continue
        gap_calls += [(serial, *pair) for pair in pairs]
        for dim in range(1, record.dims + 1):
            for call, frame in _groups(db, record, "scores_by", filters, cells, dim=dim):
                answers.append(_keyed(frame, answers[0], serial, *call, dim))
            for left, right in pairs:
                found = macro_frame(db, record, "polarization", [left, right], {"dim": dim})
                found = protected(found, cells.steps_of_gaps(found)) if cells else found
                gap_answers.append(_keyed(found, gap_answers[0], serial, left, right, dim))
    tables = {
        "_group_calls": pl.DataFrame(list(calls), _GROUP_CALL, orient="row"),
        "_group_answers": pl.concat(answers),
        "_gap_calls": pl.DataFrame(gap_calls, _GAP_CALL, orient="row"),
        "_gap_answers": pl.concat(gap_answers),
        "_class_answers": pl.concat(class_answers),
    }
    return Summaries(tables, values)


def _of_parties(db: Schema, record: VersionRecord) -> tuple[Calls, Calls]:
    """The filters and the pairs that a version can answer for: none where it has no parties."""
    table = "term_labels" if record.n_terms and not record.dynamic else "ideal_points"
    n_parties = db.value(
        f"SELECT count(DISTINCT party) FROM {{irt}}.{table} "
        "WHERE serial = ? AND n_votes > 0 AND coalesce(weight, 1) > 0",
        [record.serial],
    )
    filters: Calls = [("party", None), ("party", "term")][: 2 if record.n_terms else 1]
    return filters if n_parties else [], [(None, None)] if n_parties > 1 else []


def _groups(
    db: Schema, record: VersionRecord, macro: str, calls: Calls, cells: Cells | None, **dim: int
) -> Iterator[tuple[tuple[str | None, ...], pl.DataFrame]]:
    """What may be shown of each call, by its label, its filter and that one's value."""
    for label, within in calls:
        crosstab = macro_frame(db, record, macro, [[within, label] if within else label], dim)
        for kept, frame in _by_filter(crosstab, label, within):
            given = [(within, kept)] if within else []
            if cells:
                frame = protected(frame, cells.steps_of_groups(frame["value"], label, *given))
            yield (label, within, kept), frame


def _by_filter(
    cells: pl.DataFrame, label: str, within: str | None
) -> Iterator[tuple[str | None, pl.DataFrame]]:
    """A label's groups under each value of the filter `within`, all from one crosstab."""
    if not within:
        yield None, cells
    else:
        parts = cells["labels"].struct.unnest()
        cells = cells.with_columns(value=parts[label], kept=parts[within]).drop_nulls("kept")
        for (kept,), part in cells.partition_by("kept", as_dict=True).items():
            yield kept, part


def _filters(cells: Cells) -> Calls:
    """Each label with no filter, and with each filter under which it shows a cell."""
    kept: dict[tuple[str, str | None], set[str | None]] = defaultdict(set)
    for cell in cells.shown():
        if len(cell) == 1:
            kept[next(iter(cell)), None].add(None)
        for label, within in permutations(cell, 2):
            if within in FILTERS and cell[within] is not None:
                kept[label, within].add(cell[within])
    return sorted((call for call in kept if len(kept[call]) <= _MOST_FILTER_VALUES), key=str)


def _pairs(cells: Cells) -> Calls:
    """The default sides, and each ordered pair of the largest parties."""
    parties = [cell["party"] for cell in cells.shown() if len(cell) == 1 and cell.get("party")]
    parties.sort(key=lambda party: (-cells.sizes[frozenset([("party", party)])], party))
    pairs = list(permutations(parties[:_MOST_PARTIES_PAIRED], 2))
    return [(None, None), *pairs] if pairs else []


def _no_lines(db: Schema, call: str) -> dict[str, pl.DataType]:
    described = current_frame(db, f"DESCRIBE FROM {identifier(db.name)}.{call}").rows()
    columns = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind, *_ in described)
    # The export's macros make these again from the others.
    return dict(db.frame(f"SELECT {columns}").drop("labels", *TYPED_TERMS, strict=False).schema)


def _keyed(frame: pl.DataFrame, like: pl.DataFrame, *keys: str | int | None) -> pl.DataFrame:
    named = {name: pl.lit(key) for name, key in zip(like.columns, keys, strict=False)}
    return (
        frame.with_row_index("position")
        .with_columns(**named)
        .select(like.columns)
        .cast(like.schema)
    )
