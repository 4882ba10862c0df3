"""The group macros' answers for versions whose individuals are withheld, less the small cells."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import permutations

import polars as pl

from sqlirt.database.cells import FILTERS, Cells, protected
from sqlirt.database.history import VersionRecord
from sqlirt.database.interim import current_frame
from sqlirt.database.results import TYPED_TERMS, macro_frame
from sqlirt.database.schema import Schema
from sqlirt.database.session import identifier

# Each value of a filter, and each pair of parties, costs a query.
_MOST_FILTER_VALUES = 50
_MOST_PARTIES_PAIRED = 3

_GROUP_CALL = {"serial": pl.Int32, "label": pl.String, "within": pl.String}
_GAP_CALL = {"serial": pl.Int32, "left_given": pl.String, "right_given": pl.String}


@dataclass(frozen=True)
class Summaries:
    tables: dict[str, pl.DataFrame]  # as `sql/export/groups.sql` reads them
    values: dict[int, set[tuple[str, str | None]]]  # the labels and values shown, by serial


def summarise(db: Schema, records: list[VersionRecord]) -> Summaries:
    groups, gaps = (_no_lines(db, call) for call in ("scores_by('', '')", "polarization('')"))
    place = {"dim": pl.Int32, "position": pl.UInt32}
    answers = [pl.DataFrame(schema=_GROUP_CALL | {"kept": pl.String} | place | groups)]
    gap_answers = [pl.DataFrame(schema=_GAP_CALL | place | gaps)]
    calls, gap_calls, values = set(), [], {}
    for record in records:
        cells, serial = Cells.of(db, record), record.serial
        values[serial] = {entry for cell in cells.shown() for entry in cell.items()}
        filters, pairs = _filters(cells), _pairs(cells)
        calls |= {(serial, label, within) for label, within, _ in filters}
        gap_calls += [(serial, *pair) for pair in pairs]
        for dim in range(1, record.dims + 1):
            for label, within, kept in filters:
                given = {within: kept} if within else {}
                frame = macro_frame(db, record, "scores_by", [label], given | {"dim": dim})
                frame = protected(
                    frame, cells.steps_of_groups(frame["value"], label, *given.items())
                )
                answers.append(_keyed(frame, answers[0], serial, label, within, kept, dim))
            for left, right in pairs:
                sides = {"left": left, "right": right, "dim": dim}
                frame = macro_frame(db, record, "polarization", [], sides)
                frame = protected(frame, cells.steps_of_gaps(frame))
                gap_answers.append(_keyed(frame, gap_answers[0], serial, left, right, dim))
    tables = {
        "_group_calls": pl.DataFrame(list(calls), _GROUP_CALL, orient="row"),
        "_group_answers": pl.concat(answers),
        "_gap_calls": pl.DataFrame(gap_calls, _GAP_CALL, orient="row"),
        "_gap_answers": pl.concat(gap_answers),
    }
    return Summaries(tables, values)


def _filters(cells: Cells) -> list[tuple[str, str | None, str | None]]:
    """Each label with no filter, and with each filter and value under which it shows a cell."""
    kept: dict[tuple[str, str | None], set[str | None]] = defaultdict(set)
    for cell in cells.shown():
        if len(cell) == 1:
            kept[next(iter(cell)), None].add(None)
        for label, within in permutations(cell, 2):
            if within in FILTERS and cell[within] is not None:
                kept[label, within].add(cell[within])
    few = {call: found for call, found in kept.items() if len(found) <= _MOST_FILTER_VALUES}
    return sorted(((*call, value) for call, found in few.items() for value in found), key=str)


def _pairs(cells: Cells) -> list[tuple[str | None, ...]]:
    """The default sides, and each ordered pair of the largest parties."""
    parties = [cell["party"] for cell in cells.shown() if len(cell) == 1 and cell.get("party")]
    parties.sort(key=lambda party: (-cells.sizes[frozenset([("party", party)])], party))
    pairs: list[tuple[str | None, ...]] = list(permutations(parties[:_MOST_PARTIES_PAIRED], 2))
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
