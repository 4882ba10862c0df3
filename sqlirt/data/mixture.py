"""What a fit of latent classes or types adds to a posterior.

A *class* is any component of the mixture: the latent classes first, then the spatial type and the
inattentive one, where the model has them. An *answer* is one level of one item.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.data.dataset import Dataset
from sqlirt.data.posterior import Estimates, Floats

Indices = NDArray[np.integer]

_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class NodeTable:
    """A mixture as a table. A class is one node, but the spatial type has one an ideal point."""

    classes: Indices  # by node, from 0
    log_weights: Floats  # by node
    log_p: Floats  # [items, levels, nodes], very low past an item's own levels

    def by_class(self, by_node: Floats) -> Floats:
        return np.add.reduceat(by_node, np.flatnonzero(np.diff(self.classes, prepend=-1)), axis=-1)

    def predicted(self, shares: Floats, rows: Indices, items: Indices) -> Floats:
        """[votes, levels], for ascending rows that have these `shares` [rows, nodes]."""
        n_items, levels, nodes = self.log_p.shape
        table = np.exp(self.log_p).reshape(-1, nodes).T.astype(np.float32)
        found, size = np.empty((len(rows), levels)), max(_CELLS_AT_ONCE // (n_items * levels), 1)
        for first in range(0, len(shares), size):
            part = slice(*np.searchsorted(rows, [first, first + size]))
            dense = (shares[first : first + size] @ table).reshape(-1, n_items, levels)
            found[part] = dense[rows[part] - first, items[part]]
        return found


@dataclass(frozen=True)
class Criteria:
    log_likelihood: float  # the marginal maximum
    parameters: int
    aic: float
    bic: float
    entropy: float | None  # 1 where every membership is certain; None for a single class
    starts: int
    starts_at_best: int


@dataclass(frozen=True)
class Mixture:
    kinds: tuple[str, ...]  # by class: "class", "spatial" or "inattentive"
    shares: Estimates  # [classes]
    rates: Estimates  # [classes, answers]
    memberships: Floats  # [rows, classes]
    table: NodeTable
    criteria: Criteria

    # The part of each share's SD that comes of not knowing the rates, and that all groups share.
    common_sd: Floats


@dataclass(frozen=True)
class EarlierClasses:
    """Those of an earlier version, lined up with a new dataset: NaN marks what is new."""

    shares: Floats  # [classes]
    rates: Floats  # [classes, answers]
    memberships: Floats  # [rows, classes]


def is_answer(n_levels: Indices) -> NDArray[np.bool_]:
    """[items, levels]: true for the levels that the item has."""
    return np.asarray(np.arange(n_levels.max()) < n_levels[:, None])


def class_table(mixture: Mixture) -> pl.DataFrame:
    """One line a class. This and the next have the columns of the macros of the same names."""
    columns = {"class": _numbers(mixture), "kind": mixture.kinds}
    return pl.DataFrame(columns | _summaries(mixture.shares, "share"), nan_to_null=True)


def class_item_table(dataset: Dataset, mixture: Mixture) -> pl.DataFrame:
    """One line for each class and answer, with `item_index` at the end."""
    answers = (
        dataset.items.with_row_index("item_index")
        .select(
            "item",
            "item_index",
            response=pl.col("codes").list.eval(pl.element().list.first()),
            level=pl.int_ranges("n_levels", dtype=pl.Int32),
        )
        .explode("response", "level")
    )
    lines = pl.concat([answers] * len(mixture.kinds))
    numbers = pl.DataFrame(_summaries(mixture.rates, "probability"), nan_to_null=True)
    return lines.select(
        pl.Series("class", _numbers(mixture).repeat(len(answers))),
        *("item", "response", "level", *numbers, "item_index"),
    )


def membership_table(mixture: Mixture, rows: slice = slice(0, None)) -> pl.DataFrame:
    """One line for each class and `point`, which is a row of the dataset."""
    count, classes = mixture.memberships[rows].shape
    return pl.DataFrame(
        {
            "point": np.arange(rows.start, rows.start + count, dtype=np.int32).repeat(classes),
            "class": np.tile(_numbers(mixture), count),
            "probability": mixture.memberships[rows].ravel(),
        }
    )


def criteria_table(mixture: Mixture) -> pl.DataFrame:
    return pl.DataFrame([vars(mixture.criteria)], schema_overrides={"entropy": pl.Float64})


def _numbers(mixture: Mixture) -> Indices:
    return np.arange(1, len(mixture.kinds) + 1, dtype=np.int32)


def _summaries(estimates: Estimates, name: str) -> dict[str, Floats]:
    parts = {name: estimates.mean, "sd": estimates.sd, "lower": estimates.lower}
    parts |= {"upper": estimates.upper}
    for column, values in (("rhat", estimates.rhat), ("ess", estimates.ess_bulk)):
        parts[column] = np.full(estimates.mean.shape, np.nan) if values is None else values
    return {column: values.ravel().astype(float) for column, values in parts.items()}
