"""Reads votes from a frame in memory."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call
from typing import Any

import numpy as np
import polars as pl

from sqlirt.data import Dataset
from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode import columns
from sqlirt.ingest.encode.assemble import assemble
from sqlirt.ingest.encode.blocks import BLOCK_VOTES
from sqlirt.ingest.encode.chronology import recency
from sqlirt.ingest.encode.dictionary import Batch, DictionaryEncoding, Indices, Mask, Side
from sqlirt.ingest.encode.keys import take
from sqlirt.ingest.sources.frame.convert import long_frame, unpivot
from sqlirt.ingest.sources.frame.distinct import MOST_LINES, Combinations, follows
from sqlirt.spec import Model, Votes
from sqlirt.threads import available_threads

_NEED_SQL = ("source", "where", "subjects", "items")
_BATCH_VOTES = BLOCK_VOTES // 2


def read_frame(data: Any, model: Model, keywords: Mapping[str, Any], **resources: Any) -> Dataset:
    """`keywords` are those of `Votes`, and `resources` those of `assemble`."""
    if needs_sql := [name for name in _NEED_SQL if keywords.get(name)]:
        raise SqlirtError(
            f"{needs_sql[0]} needs a database. Filter or join the frame first, or use Store.fit."
        )
    frame = long_frame(data)
    votes = Votes.from_dict({**keywords, "source": "frame"})
    votes = columns.with_roles_by_name(votes, frame.columns, keywords)
    encoding = _encode(frame, votes, model, resources.get("threads") or available_threads())
    return assemble(encoding, votes, model, **resources)


def _encode(frame: pl.DataFrame, votes: Votes, model: Model, threads: int) -> DictionaryEncoding:
    labels = columns.subject_labels(votes, model)
    term_name = columns.term_column(votes, model, frame.columns)
    columns.check_value_labels(votes, frame.columns)
    if votes.wide:
        others = [*votes.subject_columns, *labels.values(), term_name, votes.weight, votes.latest]
        frame = _lengthen(frame, votes, model, [name for name in others if name])
    if len(frame) > MOST_LINES:
        raise SqlirtError(f"A frame may hold {MOST_LINES:,} votes. Fit more from a database.")

    def column(name: str, purpose: str) -> pl.Series:
        return frame[columns.require(name, purpose, frame.columns)]

    term = column(term_name, "term") if term_name else None
    voter_of, answer_of = np.empty((2, len(frame)), np.int32)
    voter_side = partial(
        _side,
        voter_of,
        [column(name, "subject") for name in votes.subject_columns],
        term,
        {label: column(name, label) for label, name in labels.items()},
        weight=column(votes.weight, "weight") if votes.weight else None,
    )
    answer_side = partial(
        _side,
        answer_of,
        [column(name, "item") for name in votes.item_columns],
        term,
        {name: column(name, "an item attribute") for name in votes.item_attributes or ()},
        response=column(votes.response, "response"),
    )
    if threads > 1 and len(frame) > _BATCH_VOTES:
        with ThreadPoolExecutor(2) as pool:
            voters, answers = pool.map(call, (voter_side, answer_side))
    else:
        voters, answers = voter_side(), answer_side()
    latest = recency(column(votes.latest, "latest")) if votes.latest else None

    def batches(_: Mask) -> Iterator[Batch]:
        for start in range(0, len(frame), _BATCH_VOTES):
            part = slice(start, start + _BATCH_VOTES)
            yield Batch(voter_of[part], answer_of[part], None if latest is None else latest[part])

    return DictionaryEncoding(voters, answers, batches, columns.roles(votes))


def _lengthen(frame: pl.DataFrame, votes: Votes, model: Model, others: list[str]) -> pl.DataFrame:
    layout = columns.wide_layout(votes, model, frame.columns)
    if layout.is_numbered:
        frame = frame.with_row_index("subject", offset=1)
    kept = dict.fromkeys(columns.require(name, "a label or key", frame.columns) for name in others)
    return unpivot(frame, layout.items, list(kept), columns.long_names(votes, kept))


def _side(
    codes_out: Indices,
    keys: list[pl.Series],
    term: pl.Series | None,
    labels: dict[str, pl.Series],
    weight: pl.Series | None = None,
    response: pl.Series | None = None,
) -> Side:
    """The distinct combinations of these columns. Each vote's place goes to `codes_out`."""
    combinations = Combinations(codes_out)
    for column in (*keys, term, response):
        if column is not None:
            combinations.add(column)
    positions, counts = combinations.number()
    # A label nearly always follows from the key, which is quicker to check than to number.
    for label in (*labels.values(), weight):
        if label is not None and not follows(label, codes_out, positions):
            combinations.add(label)
            positions, counts = combinations.number()

    def distinct(column: pl.Series | None) -> pl.Series | None:
        return None if column is None else take(column, positions)

    return Side(
        [take(key, positions) for key in keys],
        distinct(term),
        {name: take(label, positions) for name, label in labels.items()},
        counts.astype(np.int64),
        distinct(weight),
        distinct(response),
    )
