"""Storing a version's rounded draws as their difference from those of an earlier one, its base.

The draws after EM come from the same seeded normals each time. Counted in posterior SDs and
rounded, most of them therefore stay as they were when a few votes change.
"""

import numpy as np
import polars as pl

from sqlirt.database.history import VersionRecord
from sqlirt.database.schema import Schema
from sqlirt.database.shared_votes import Renumberings

_MOST_CHANGED = 0.25  # a changed draw takes twice the space of one among all the others


def changed_draws(
    db: Schema, record: VersionRecord, renumberings: Renumberings, draws: pl.DataFrame
) -> tuple[int, pl.DataFrame] | None:
    """The base's serial and the lines' differences, or None where they are better stored whole.

    The two must have the same subjects, so that erasing one takes the same lines from both.
    """
    base = db.value(
        "SELECT coalesce(b.base, h.serial) FROM {irt}.history h LEFT JOIN {irt}._draw_bases b "
        "USING (serial) WHERE published AND model = ? AND method = 'em' AND draws_stored "
        "AND (n_rows, dims, n_draws) = (?, ?, ?)",
        [record.model, record.n_rows, record.dims, record.n_draws],
    )
    if base is None or record.method != "em":
        return None
    old = db.frame(f"SELECT counter, steps FROM {{irt}}._rounded_draws WHERE serial = {base}")
    if not old["counter"].is_sorted():
        old = old.sort("counter")
    if not old["counter"].equals(draws["counter"]):  # as after an erasure
        return None
    changed = draws.with_columns(draws["steps"] - old["steps"]).filter(pl.col("steps") != 0)
    if len(changed) > _MOST_CHANGED * len(draws) or not np.array_equal(
        renumberings.of(base, "points"), np.arange(record.n_rows)
    ):
        return None
    return base, changed.drop("dim")
