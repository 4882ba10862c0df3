"""The history in an export: earlier published versions, and what has changed since each."""

import polars as pl

from sqlirt.database import history
from sqlirt.database.history import VersionRecord
from sqlirt.database.privacy import shows_individuals
from sqlirt.database.results import macro_frame
from sqlirt.database.schema import Schema


def earlier_versions(db: Schema, current: VersionRecord, count: int) -> list[VersionRecord]:
    """The `count` that were published last before it, in the order written.

    Without individuals there are none: two versions of a group would tell about the few between.
    """
    if not shows_individuals(db, current):
        return []
    query = (
        "SELECT version FROM {irt}.publications WHERE model = ? AND version <> ? "
        "GROUP BY version ORDER BY max(sequence) DESC LIMIT ?"
    )
    numbers = {number for (number,) in db.rows(query, [current.model, current.number, count])}
    records = history.records(db, current.model) if numbers else []
    return [each for each in records if each.number in numbers and shows_individuals(db, each)]


def changes_since(db: Schema, current: VersionRecord, earlier: VersionRecord) -> list[pl.DataFrame]:
    """For each dimension, and for none where the two are different kinds of model."""
    if not history.are_comparable(db, earlier, current):
        return []
    return [
        macro_frame(db, current, "changes", [], {"since": earlier.number, "dim": dim}).select(
            pl.lit(earlier.number, pl.Int32).alias("since"),
            pl.lit(dim, pl.Int32).alias("dim"),
            pl.all(),
        )
        for dim in range(1, current.dims + 1)
    ]
