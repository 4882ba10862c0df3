"""The fixed part of the subjects' prior: who follows whom, and how tightly."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import polars as pl

from sqlirt.data import Dataset
from sqlirt.data.pages import ones, paged
from sqlirt.engine.arrays import Array
from sqlirt.engine.naming import placed
from sqlirt.errors import SqlirtError, listed
from sqlirt.spec import Model

_FEWEST_EFFECTIVE = 10


@dataclass(frozen=True)
class Careers:
    """Arrays by row. With u = theta - prior_mean, u has the `prior_precision` in a subject's first
    row, and u - (the row before) has it in each row that follows."""

    follows: Array
    prior_precision: Array
    prior_mean: Array  # [rows, dims]
    weights: Array  # how much the row counts toward the items and the hyperparameters
    has_own_prior: Array

    @cached_property
    def starts(self) -> Array:
        """Each subject's first row, and the end."""
        return np.append(np.flatnonzero(~self.follows), len(self.follows))

    def take(self, rows: slice | Array) -> "Careers":
        return Careers(*(getattr(self, field.name)[rows] for field in fields(self)))

    def steps(self, by_row: Array) -> Array:
        """Each row less the one that it follows."""
        steps = by_row.copy()
        steps[1:] -= by_row[:-1] * self.follows[1:, None]
        return steps


def careers_of(dataset: Dataset, model: Model) -> Careers:
    rows = dataset.rows
    count = len(rows)
    follows, prior_precision = np.zeros(count, bool), ones(dataset.folder, count)
    prior_mean, has_own_prior = np.zeros((count, model.dims)), np.zeros(count, bool)
    if model.is_dynamic:
        follows = (rows["subject"] == rows["subject"].shift()).fill_null(False).to_numpy()
        elapsed = np.diff(rows["time"].to_numpy(), prepend=0)
        prior_precision[follows] = 1 / (_walk_variances(rows, model) * elapsed)[follows]
    if priors := model.subject_priors:
        firsts, values = placed(dataset, "subject", priors, "subject_priors")
        means, variances = np.transpose(values)
        prior_precision[firsts], prior_mean[firsts, 0], has_own_prior[firsts] = (
            1 / variances,
            means,
            True,
        )
        first_row = np.maximum.accumulate(np.where(follows, 0, np.arange(count)))
        prior_mean, has_own_prior = prior_mean[first_row], has_own_prior[first_row]
    return Careers(follows, prior_precision, prior_mean, _weights(dataset), has_own_prior)


def _walk_variances(rows: pl.DataFrame, model: Model) -> Array | float:
    given = model.walk_variance
    if not isinstance(given, dict):
        return given if isinstance(given, float) else 1.0  # a learned variance scales this
    subjects = rows["subject"]
    variances = subjects.replace_strict(given, default=None, return_dtype=pl.Float64)
    if lacking := subjects.filter(variances.is_null() & subjects.is_duplicated()).to_list():
        raise SqlirtError(
            f"walk_variance has no value for {listed(dict.fromkeys(lacking))}. "
            "Give one for every subject with several terms, or one number for all."
        )
    return variances.fill_null(1.0).to_numpy()


def _weights(dataset: Dataset) -> Array:
    """Each term's sum to its Kish effective sample size, so that their unit does not matter."""
    rows, cells = dataset.rows, dataset.term_labels
    if rows["weight"].null_count() == len(rows):
        return ones(dataset.folder, len(rows))
    share = pl.col("weight") / pl.col("weight").max()
    scaled = (share * share.sum() / share.pow(2).sum()).fill_nan(0)
    given = rows["weight"].forward_fill()  # a gap in a career has none of its own
    weights = given.to_frame().select(scaled).to_series().to_numpy().copy()
    if rows["term"].null_count() < len(rows):
        cells = rows.with_row_index("row").filter(pl.col("n_votes") > 0)
    if cells is not None:
        # A row has the weight of its last term, and a gap that of the row before.
        by_term = cells.select("row", scaled.over("term")).unique("row", keep="last")
        weights[by_term["row"].to_numpy()] = by_term["weight"].to_numpy()
        has_votes = rows["n_votes"].to_numpy() > 0
        weights = weights[np.maximum.accumulate(np.arange(len(rows)) * has_votes)]
    effective = weights.sum() ** 2 / np.square(weights).sum()
    if effective < min(_FEWEST_EFFECTIVE, len(weights) / 5):
        raise SqlirtError(
            f"The weights are so uneven that {len(weights):,} subjects count as {effective:.1f}, "
            f"too few to learn the items. Subject {rows['subject'][int(weights.argmax())]!r} "
            "has the largest. Trim the weights, or fit without them."
        )
    return paged(dataset.folder, weights)
