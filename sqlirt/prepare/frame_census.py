"""Reads votes from a frame in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from sqlirt.data import Dataset
from sqlirt.errors import SqlirtError
from sqlirt.prepare import _distinct, _sorting, columns
from sqlirt.prepare.assemble import assemble
from sqlirt.prepare.blocks import BLOCK_VOTES
from sqlirt.prepare.census import Batch, Census, Counts, Indices, Mask, Side
from sqlirt.prepare.chronology import recency
from sqlirt.prepare.frames import long_frame, unpivot
from sqlirt.prepare.keys import check_plain
from sqlirt.spec import Model, Votes
from sqlirt.spec.votes import ROLES

_NEED_SQL = ("source", "where", "subjects", "items")
_MOST_VOTES = np.iinfo(np.int32).max


def read_frame(data: Any, model: Model, keywords: Mapping[str, Any], **resources: Any) -> Dataset:
    """`keywords` are those of `Votes`, and `resources` those of `assemble`."""
    if needs_sql := [name for name in _NEED_SQL if keywords.get(name)]:
        raise SqlirtError(
            f"{needs_sql[0]} needs a database. Filter or join the frame first, or use Store.fit."
        )
    frame = long_frame(data)
    votes = Votes.from_dict({**keywords, "source": "frame"})
    named = [*votes.subject_columns, *votes.item_columns, votes.response, *(votes.wide or ())]
    by_name = {
        role: role
        for role in ("term", "weight", *ROLES)
        if role in frame.columns and role not in keywords and (role == "term" or role not in named)
    }
    votes = replace(votes, **by_name)  # type: ignore[arg-type]
    return assemble(_take_census(frame, votes, model), votes, model, **resources)


def _take_census(frame: pl.DataFrame, votes: Votes, model: Model) -> Census:
    labels = columns.subject_labels(votes, model)
    term_name = columns.term_column(votes, model, frame.columns)
    if votes.wide:
        others = [*votes.subject_columns, *labels.values(), term_name, votes.weight, votes.latest]
        frame = _lengthen(frame, votes, model, [name for name in others if name])
    if len(frame) > _MOST_VOTES:
        raise SqlirtError(f"A frame may hold {_MOST_VOTES:,} votes. Fit more from a database.")

    def column(name: str, purpose: str) -> pl.Series:
        return frame[columns.require(name, purpose, frame.columns)]

    term = column(term_name, "term") if term_name else None
    voter_of, voters = _distinct_lines(
        [column(name, "subject") for name in votes.subject_columns],
        term,
        {label: column(name, label) for label, name in labels.items()},
        weight=column(votes.weight, "weight") if votes.weight else None,
    )
    answer_of, answers = _distinct_lines(
        [column(name, "item") for name in votes.item_columns],
        term,
        {name: column(name, "an item attribute") for name in votes.item_attributes or ()},
        response=column(votes.response, "response"),
    )
    latest = recency(column(votes.latest, "latest")) if votes.latest else None

    def batches(_: Mask) -> Iterator[Batch]:
        for start in range(0, len(frame), BLOCK_VOTES):
            part = slice(start, start + BLOCK_VOTES)
            yield Batch(voter_of[part], answer_of[part], None if latest is None else latest[part])

    return Census(voters, answers, batches, columns.roles(votes))


def _lengthen(frame: pl.DataFrame, votes: Votes, model: Model, others: list[str]) -> pl.DataFrame:
    layout = columns.wide_layout(votes, model, frame.columns)
    if layout.is_numbered:
        frame = frame.with_row_index("subject", offset=1)
    kept = dict.fromkeys(columns.require(name, "a label or key", frame.columns) for name in others)
    return unpivot(frame, layout.items, list(kept), columns.long_names(votes, kept))


def _distinct_lines(
    keys: list[pl.Series],
    term: pl.Series | None,
    labels: dict[str, pl.Series],
    weight: pl.Series | None = None,
    response: pl.Series | None = None,
) -> tuple[Indices, Side]:
    """Each vote's place among the distinct combinations of these columns, and those."""
    given = [column for column in (*keys, term, response) if column is not None]
    numbers, firsts = _number(given)
    # A label nearly always follows from the key, which is quicker to check than to number.
    for label in (*labels.values(), weight):
        if label is not None and not _follows(label, numbers, firsts):
            numbers, firsts = _number([pl.Series(numbers), label])

    def distinct(column: pl.Series | None) -> pl.Series | None:
        return None if column is None else column.gather(firsts)

    return numbers, Side(
        [key.gather(firsts) for key in keys],
        distinct(term),
        {name: label.gather(firsts) for name, label in labels.items()},
        _sorting.tally(numbers, len(firsts)),
        distinct(weight),
        distinct(response),
    )


def _follows(values: pl.Series, numbers: Indices, firsts: Counts) -> bool:
    check_plain(values)
    return values.gather(firsts).gather(numbers.view(np.uint32)).equals(values)


def _number(parts: list[pl.Series]) -> tuple[Indices, Counts]:
    """Number the distinct combinations as they first appear, and give their first positions."""
    values, lowest, span = _bounded(parts[0])
    for part in parts[1:]:
        digits, digit_lowest, base = _bounded(part)
        if span * base > _MOST_VOTES:
            values, firsts = _number_bounded(values, lowest, span)
            lowest, span = 0, len(firsts)
        kind = np.int32 if span * base <= _MOST_VOTES else np.int64
        # Wrapping arithmetic gives the right result, which fits.
        combined = np.subtract(values, values.dtype.type(lowest), dtype=kind, casting="unsafe")
        combined *= base
        np.add(combined, digits, out=combined, dtype=kind, casting="unsafe")
        combined -= np.int64(digit_lowest).astype(kind)
        values, lowest, span = combined, 0, span * base
    return _number_bounded(values, lowest, span)


def _number_bounded(values: np.ndarray, lowest: int, span: int) -> tuple[Indices, Counts]:
    if span > _widest(values):
        return _distinct.number_by_hash(values.astype(np.int64, copy=False))
    if values.dtype not in (np.int32, np.int64):
        values = values.astype(np.int32)
    return _distinct.number_in_range(values, lowest, span)


def _widest(values: np.ndarray) -> int:
    """The widest range for which a direct table costs less than hashing."""
    return min(2 * len(values) + 1024, _MOST_VOTES)


def _bounded(column: pl.Series) -> tuple[np.ndarray, int, int]:
    """Integers that are equal where the values are, with their lowest and their narrow span."""
    check_plain(column)
    if column.null_count() == len(column):
        return np.zeros(len(column), np.int32), 0, 1
    column = column.to_physical()
    if column.dtype.is_float():
        floats = column.cast(pl.Float64).to_numpy()
        return _hashed(np.ascontiguousarray(floats).view(np.int64))
    if column.dtype in (pl.String, pl.Int128, pl.UInt64):
        return _by_value(column)
    if column.dtype in (pl.Boolean, pl.UInt32):
        column = column.cast(pl.Int8 if column.dtype == pl.Boolean else pl.Int64)
    values = (column.fill_null(0) if column.null_count() else column).to_numpy()
    lowest = int(values.min())
    span = int(values.max()) - lowest + 1
    if span > _widest(values):
        values, lowest, span = _hashed(values.astype(np.int64, copy=False))
    if column.null_count():
        digits = np.subtract(values, values.dtype.type(lowest), dtype=np.int32, casting="unsafe")
        return np.where(column.is_null().to_numpy(), np.int32(span), digits), 0, span + 1
    return values, lowest, span


def _hashed(values: Counts) -> tuple[Indices, int, int]:
    numbers, firsts = _distinct.number_by_hash(values)
    return numbers, 0, len(firsts)


def _by_value(column: pl.Series) -> tuple[Indices, int, int]:
    """By hash, with another seed in the unlikely case that two values share one."""
    seed = 0
    while True:
        numbers, firsts = _distinct.number_by_hash(column.hash(seed).to_numpy().view(np.int64))
        if _follows(column, numbers, firsts):
            return numbers, 0, len(firsts)
        seed += 1
