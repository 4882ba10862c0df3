"""Reads the same votes from a frame and from DuckDB, and shows a dataset as plain values."""

import duckdb
import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from sqlirt import Model, Votes
from sqlirt.data import SparseVotes
from sqlirt.ingest.sources.frame.read import read_frame
from sqlirt.ingest.sources.table import read_dataset

_CONNECTION = duckdb.connect()


def from_frame(frame, model=None, **keywords):
    resources = {k: keywords.pop(k) for k in ("slices_to", "threads") if k in keywords}
    return read_frame(frame, model or Model(), keywords, **resources)


def from_database(frame, model=None, **keywords):
    resources = {k: keywords.pop(k) for k in ("slices_to", "threads") if k in keywords}
    _CONNECTION.register("cast_votes", frame)
    return read_dataset(_CONNECTION, Votes("cast_votes", **keywords), model or Model(), **resources)


def ballots(rows, columns=("subject", "item", "response")):
    return pl.DataFrame(rows, schema=list(columns), orient="row", infer_schema_length=None)


def body(subjects, items, seed=0):
    """Everybody votes on everything at random, and the first two always differ."""
    subjects, items = list(subjects), list(items)
    responses = np.random.default_rng(seed).integers(0, 2, (len(subjects), len(items)))
    responses[0], responses[1] = 0, 1
    return ballots(
        [(s, j, int(y)) for s, row in zip(subjects, responses, strict=True)
         for j, y in zip(items, row, strict=True)]
    )  # fmt: skip


def whole(dataset):
    """The votes in one piece, whether or not they are in slices."""
    if isinstance(dataset.votes, SparseVotes):
        return dataset.votes
    parts = [piece.load() for piece in dataset.votes]
    counts = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
    return SparseVotes(
        counts.cumsum(),
        np.concatenate([part.items for part in parts]),
        np.concatenate([part.values for part in parts]),
    )


def cells(dataset):
    """{(subject, item): level}, with the term between them in a dynamic model."""
    votes = whole(dataset)
    rows = dataset.rows[np.repeat(np.arange(votes.n_rows), np.diff(votes.offsets))]
    keys = [rows["subject"], rows["term"], dataset.items["item"].gather(votes.items)]
    keys = [key for key in keys if not key.null_count()]
    return dict(zip(zip(*keys, strict=True), votes.values.tolist(), strict=True))


def dropped(dataset):
    return dict(dataset.dropped.group_by("reason").agg(pl.sum("n_votes")).rows())


def assert_same(one, other):
    for name in ("offsets", "items", "values"):
        np.testing.assert_array_equal(getattr(whole(one), name), getattr(whole(other), name))
    for name in ("rows", "items", "term_labels", "terms", "dropped"):
        if getattr(one, name) is None:
            assert getattr(other, name) is None
        else:
            assert_frame_equal(getattr(one, name), getattr(other, name))
