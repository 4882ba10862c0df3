"""The tables that have a line for each ideal point, a slice of subjects at a time.

As frames they take several times the memory of the posterior, so they are never all made at once.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from sqlirt.data import Dataset, Estimates, FitCounts, Posterior
from sqlirt.data.mixture import membership_table
from sqlirt.data.pages import row_slices
from sqlirt.data.tables import intercept_table, score_table

Frames = dict[str, pl.DataFrame]  # by table, without the columns that name the version


def point_slices(dataset: Dataset, posterior: Posterior, dynamic: bool) -> Iterator[Frames]:
    term_order = pl.lit(None, pl.Int32)
    if dataset.terms is not None:
        terms = dataset.terms["term"]
        places = pl.int_range(len(terms), dtype=pl.Int32, eager=True)
        term_order = pl.col("term").replace_strict(terms, places, default=None)
    keys, dims = dataset.rows["subject"], posterior.theta.mean.shape[1]
    subjects = np.zeros(1, np.uint32)
    for rows in row_slices(len(keys)):
        first, overlap = rows.start, min(rows.start, 1)
        subjects = subjects[-1] + keys[first - overlap : rows.stop].rle_id().to_numpy()[overlap:]
        theta = {name: v[rows] for name, v in vars(posterior.theta).items() if v is not None}
        fit = FitCounts(
            **{name: v[rows] for name, v in vars(posterior.row_fit).items() if v is not None}
        )
        scores = score_table(
            replace(dataset, rows=dataset.rows[rows]), replace(posterior, theta=Estimates(**theta))
        )
        yield {
            "ideal_points": indexed(scores, "point", fit, first).with_columns(
                subject_index=subjects.repeat(dims), term_order=term_order
            ),
            "_point_states": states("point", posterior.row_state[rows], first),
        }
        if posterior.occurrences:
            yield {"_intercepts": intercept_table(posterior, rows).with_row_index("point", first)}
        if posterior.mixture:
            yield {"_memberships": membership_table(posterior.mixture, rows)}
    if dataset.term_labels is not None and not dynamic:
        for rows in row_slices(len(dataset.term_labels)):
            named = dataset.term_labels[rows].drop("time", strict=False).rename({"row": "point"})
            yield {"term_labels": named.with_columns(term_order=term_order)}


def indexed(table: pl.DataFrame, index: str, fit: FitCounts, first: int = 0) -> pl.DataFrame:
    """Number the rows or items of a table with a line for each dimension, and add their fit."""
    count = len(fit.log_likelihood)
    columns = {index: np.arange(first, first + count, dtype=np.int32)} | vars(fit)
    dims = len(table) // count
    return table.with_columns(**{k: v.repeat(dims) for k, v in columns.items() if v is not None})


def states(index: str, values: np.ndarray, first: int = 0) -> pl.DataFrame:
    if not values.size:
        return pl.DataFrame()
    return pl.DataFrame({"state": values}).with_row_index(index, first)
